//! Acts on the audit of a sandboxed command: it keeps what is vouched for, asks about the rest, and undoes that if
//! nobody agrees.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcode_agent::{Access, FileChange, Gate, Intent, MessageId, Request, Severity, ToolFailure, ToolKind};
use mcode_audit::SettingChange;
use mcode_sandbox::Shell;
use mcode_session::blocking;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::Confined;
use crate::job::unattended_in;

/// A command that runs on is checked once its changes have paused for this long, so as not to catch git half way.
const QUIET: Duration = Duration::from_secs(1);
const LIST_REMOTE_TIPS: &str = r#"git remote | head -n 4 | while read -r name; do git ls-remote -- "$name"; done"#;
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LISTING_BYTES: u64 = 32 << 20;

impl Confined {
    /// Checks the changes of a command that goes on running. It costs nothing while there are none.
    pub async fn keep_checking(self: &Arc<Self>) -> ! {
        let mut changes = self.has_unchecked.subscribe();
        loop {
            let _ = changes.wait_for(|has_unchecked| *has_unchecked).await;
            while timeout(QUIET, changes.changed()).await.is_ok() {}
            // A task of its own, since a check that was dropped half way would leave a change unchecked.
            let confined = self.clone();
            let _ = tokio::spawn(async move { confined.check_changes().await }).await;
        }
    }

    pub async fn check_changes(self: &Arc<Self>) {
        let _checking = self.checking.lock().await;
        let has_unchecked = self.has_unchecked.send_replace(false);
        if !has_unchecked && !self.may_have_new_commits() {
            return;
        }
        let findings = self.with_audit(mcode_audit::Audit::check).await;
        if findings.has_new_checkout {
            self.permissions.forget_confinement();
        }
        for undone in findings.undone {
            self.tell(undone.replace(&format!("{}/", self.session.cwd.display()), ""));
        }
        let mut has_asked_remotes = false;
        for change in findings.settings.into_iter().map(Arc::new) {
            let mut is_vouched_for = self.is_vouched_for(&change).await;
            if !is_vouched_for && !std::mem::replace(&mut has_asked_remotes, true) {
                self.credit_remotes(&change.path).await;
                is_vouched_for = self.is_vouched_for(&change).await;
            }
            self.settle(change, is_vouched_for).await;
        }
    }

    /// The broker tells of a command's references only once, however many commits follow.
    fn may_have_new_commits(&self) -> bool {
        self.audit.try_lock().is_none_or(|audit| audit.watches_references())
    }

    async fn is_vouched_for(&self, change: &Arc<SettingChange>) -> bool {
        let change = change.clone();
        self.with_audit(move |audit| audit.is_vouched_for(&change)).await
    }

    /// A commit that the sandbox fetched looks like one that it made, so the remotes are asked what they have. That
    /// runs in the sandbox, with the hosts that the command was allowed.
    async fn credit_remotes(self: &Arc<Self>, setting: &Path) {
        let Some(checkout) = mcode_host::git::root(setting).map(Path::to_owned) else { return };
        let program = unattended_in(Shell::program(LIST_REMOTE_TIPS), &checkout);
        let earlier_notes = self.connections.take_notes();
        let mut listing = String::new();
        let list = async {
            let mut child =
                self.session.sandbox().spawn_supervised(program, &self.confinement, self.clone()).await.ok()?;
            child.stdout.take()?.take(MAX_LISTING_BYTES).read_to_string(&mut listing).await.ok()
        };
        let _ = self.session.closing.run_until_cancelled(timeout(LISTING_TIMEOUT, list)).await;
        // What this listing was refused is not the command's doing.
        self.connections.take_notes();
        earlier_notes.into_iter().for_each(|note| self.note(note));
        self.with_audit(move |audit| {
            let tips: Vec<_> = listing.lines().filter_map(|line| line.split('\t').next()).collect();
            audit.credit_remote(&checkout, &tips);
        })
        .await;
    }

    async fn settle(&self, change: Arc<SettingChange>, is_vouched_for: bool) {
        let name = self.name(&change.path);
        let texts = change.texts();
        let title = format!("Keep the change that a command made to {name}");
        let verdict = if is_vouched_for { Ok(()) } else { self.ask_about(title, &change.path, texts.clone()).await };
        let Err(reason) = verdict else {
            // The rules may have been read, and so let go of, between the broker's word and the change itself.
            if let Some(before) = &texts[0] {
                let _ = self.permissions.hold_rules(&change.path, before);
            }
            return self.with_audit(move |audit| audit.accept(&change)).await;
        };
        let fate = match blocking(move || change.undo()).await {
            Ok(()) => "That was undone, and what the command wrote is in the trash".to_owned(),
            Err(error) => format!("That could not be undone ({error}), so check the file"),
        };
        self.tell(format!("A command changed {name} to something that is in no commit of yours. {fate}."));
        self.note(reason);
    }

    /// Puts a change to a protected file through the gate, as if the model had asked to edit it.
    pub(super) async fn ask_about(&self, title: String, path: &Path, texts: [Option<String>; 2]) -> Result<(), String> {
        let [before, after] = texts.map(|text| text.map(|text| self.session.secrets().mask(&text).into()));
        let intent =
            Intent::new(ToolKind::Edit, title, [Access::Change(FileChange { path: path.to_owned(), before, after })]);
        let request = Request::new(
            format!("review_{}", MessageId::random().0),
            "edit",
            serde_json::json!({"path": path.display().to_string()}),
        );
        let answer = tokio::select! {
            biased;
            answer = self.permissions.permit(&request, &intent) => answer,
            () = self.stop.cancelled() => return Err("The command was stopped before anyone had answered.".to_owned()),
        };
        answer.map(drop).map_err(|failure| match failure {
            ToolFailure::Refused(reason) | ToolFailure::Recoverable(reason) => reason,
            ToolFailure::Abort(failure) => failure.message,
        })
    }

    /// Tells both the user and the model.
    fn tell(&self, news: String) {
        self.session.notify(Severity::Warning, &news);
        self.note(news);
    }
}

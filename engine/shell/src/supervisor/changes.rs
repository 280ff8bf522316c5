//! Decides what becomes of a sandboxed command's changes to a project's settings files.
//!
//! A change stays if it matches a commit that the sandbox did not make. The user is asked about any other, and it is
//! undone if nobody agrees.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcode_agent::{Access, FileChange, Intent, MessageId, Severity, ToolFailure, ToolKind, ToolRequest};
use mcode_audit::SettingChange;
use mcode_host::text::one_line;
use mcode_sandbox::{Shell, Touch, TouchKind};
use mcode_session::blocking;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::CommandSupervisor;
use crate::job::non_interactive;

/// A running command is checked once it has changed nothing for this long, so that git is not caught half way.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
const LIST_REMOTE_TIPS: &str = r#"git remote | head -n 4 | while read -r name; do git ls-remote -- "$name"; done"#;
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LISTING_BYTES: u64 = 32 << 20;

impl CommandSupervisor {
    /// Checks a running command's changes whenever they pause. This never returns, and is idle while there are none.
    pub async fn keep_checking_changes(self: &Arc<Self>) -> ! {
        let mut changes = self.has_unchecked_changes.subscribe();
        loop {
            let _ = changes.wait_for(|has_unchecked_changes| *has_unchecked_changes).await;
            while timeout(QUIET_PERIOD, changes.changed()).await.is_ok() {}
            // The check is spawned, because dropping this future in the middle of it would leave a change unchecked.
            let supervisor = self.clone();
            let _ = tokio::spawn(async move { supervisor.check_changes().await }).await;
        }
    }

    /// Audits what the command has changed since the last check, and keeps, asks about or undoes each change.
    pub async fn check_changes(self: &Arc<Self>) {
        let _checking = self.checking.lock().await;
        let has_unchecked_changes = self.has_unchecked_changes.send_replace(false);
        if !has_unchecked_changes && !self.may_have_unannounced_changes() {
            return;
        }
        let findings = self.with_audit(mcode_audit::Audit::check).await;
        if findings.has_open_setting {
            self.has_unchecked_changes.send_replace(true);
        }
        if findings.has_new_checkout {
            self.permissions.forget_confinement();
        }
        for undone in findings.undone {
            self.give_up_touch_list();
            self.warn_user_and_model(undone.replace(&format!("{}/", self.session.cwd.display()), ""));
        }
        let mut unverified = self.accept_verified(findings.settings).await;
        if let Some(first) = unverified.first() {
            self.trust_commits_on_remotes(&first.path).await;
            unverified = self.accept_verified(unverified).await;
        }
        if !unverified.is_empty() {
            self.ask_or_undo(unverified).await;
        }
    }

    fn may_have_unannounced_changes(&self) -> bool {
        self.audit.try_lock().is_none_or(|audit| audit.may_have_unannounced_changes())
    }

    /// Accepts the changes that match a commit which the sandbox did not make, and returns the others.
    async fn accept_verified(&self, changes: Vec<SettingChange>) -> Vec<SettingChange> {
        if changes.is_empty() {
            return changes;
        }
        let sorted = self.with_audit(|audit| changes.into_iter().partition(|change| audit.has_trusted_origin(change)));
        let (verified, unverified) = sorted.await;
        self.accept(verified).await;
        unverified
    }

    /// Lets `changes` stay. The deny and ask rules that they remove remain in force until the user agrees.
    async fn accept(&self, changes: Vec<SettingChange>) {
        let permissions = self.permissions.clone();
        self.with_audit(move |audit| {
            for change in changes {
                // `will_change` has retained these rules already, but loading the rules before the change was made
                // would have released them again.
                if let [Some(before), _] = change.texts() {
                    let _ = permissions.retain_removed_rules(&change.path, &before);
                }
                audit.accept(&change);
            }
        })
        .await;
    }

    /// Asks the remotes of the checkout that holds `setting` which commits they have, and tells the audit to trust those.
    ///
    /// Without this, a commit that the sandbox fetched looks like one that it made. Git runs in the sandbox, and reaches
    /// only the hosts that the command was allowed.
    async fn trust_commits_on_remotes(self: &Arc<Self>, setting: &Path) {
        let Some(checkout) = mcode_host::git::root(setting).map(Path::to_owned) else { return };
        let program = non_interactive(Shell::program(LIST_REMOTE_TIPS), &checkout);
        let earlier_notes = self.connections.take_notes();
        let mut listing = String::new();
        let list = async {
            let mut child =
                self.session.sandbox().spawn_supervised(program, &self.confinement, self.clone()).await.ok()?;
            child.stdout.take()?.take(MAX_LISTING_BYTES).read_to_string(&mut listing).await.ok()
        };
        let _ = self.session.closing.run_until_cancelled(timeout(LISTING_TIMEOUT, list)).await;
        // Connections that were refused to this listing are not the command's, so the model is not told of them.
        self.connections.take_notes();
        earlier_notes.into_iter().for_each(|note| self.add_note(note));
        self.with_audit(move |audit| {
            let tips: Vec<_> = listing.lines().filter_map(|line| line.split('\t').next()).collect();
            audit.mark_as_fetched(&checkout, &tips);
        })
        .await;
    }

    /// Asks whether `changes` may stay, and undoes them if the answer is not yes.
    async fn ask_or_undo(&self, changes: Vec<SettingChange>) {
        let names = changes.iter().map(|change| self.display_path(&change.path)).collect::<Vec<_>>().join(", ");
        let names = one_line(&names, 500);
        let shown = changes.iter().map(|change| self.masked_change(&change.path, change.texts())).collect();
        let Err(reason) = self.ask_to_allow(format!("Keep what a command did to {names}"), shown).await else {
            return self.accept(changes).await;
        };
        let touch_list = self.touch_list.clone();
        let undo = move |change: &SettingChange| {
            let touch = Touch::start(&change.path, TouchKind::Moved);
            let outcome = change.undo();
            if let Some(list) = &touch_list {
                list.add(touch);
            }
            outcome
        };
        let outcomes: Vec<_> = blocking(move || changes.iter().map(undo).collect()).await;
        let outcome = match outcomes.into_iter().find_map(Result::err) {
            None => "That was undone, and what the command wrote is in the trash".to_owned(),
            Some(error) => format!("Not all of that could be undone ({error}), so check it"),
        };
        self.warn_user_and_model(format!(
            "A command changed {names} to something that is in no commit of the user's. {outcome}."
        ));
        self.add_note(reason);
    }

    /// A change as the user is shown it. `texts` are the file's text before and after, or `None` where it is absent.
    pub(super) fn masked_change(&self, path: &Path, texts: [Option<String>; 2]) -> FileChange {
        let [before, after] = texts.map(|text| text.map(|text| self.session.secrets().mask(&text).into()));
        FileChange { path: path.to_owned(), before, after }
    }

    /// Puts changes to protected files through the gate, as if the model had asked to edit them. The error is the
    /// reason for a refusal.
    pub(super) async fn ask_to_allow(&self, title: String, changes: Vec<FileChange>) -> Result<(), String> {
        let intent = Intent::new(ToolKind::Edit, title, changes.into_iter().map(Access::Change));
        let request = ToolRequest::new(format!("review_{}", MessageId::random().0), "edit", serde_json::json!({}));
        let answer = tokio::select! {
            biased;
            answer = self.connections.while_open(self.permissions.permit_once(&request, &intent)) => answer,
            () = self.stop.cancelled() => return Err("The command was stopped before anyone had answered.".to_owned()),
        };
        answer.map_err(|failure| match failure {
            ToolFailure::Refused(reason) | ToolFailure::Recoverable(reason) => reason,
            ToolFailure::Abort(failure) => failure.message,
        })
    }

    fn warn_user_and_model(&self, warning: String) {
        self.session.notify(Severity::Warning, &warning);
        self.add_note(warning);
    }
}

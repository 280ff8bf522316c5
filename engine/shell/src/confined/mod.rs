//! What the engine does for a sandboxed command while it runs: it answers the sandbox's questions, and keeps what the
//! model has to hear.

mod refusals;
mod review;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcode_agent::{Failure, async_trait};
use mcode_audit::{Audit, ConfigChange};
use mcode_host::path::name_from;
use mcode_net::{Connection, Destination, Gateway, Policy};
use mcode_permissions::{Connections, Permissions};
use mcode_sandbox::{Confinement, Refusal, Supervisor, TouchList, Watched};
use mcode_session::{Session, blocking};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) struct Confined {
    session: Arc<Session>,
    permissions: Arc<Permissions>,
    confinement: Arc<Confinement>,
    line: String,
    /// Cancelled when the command is told to stop.
    stop: CancellationToken,
    connections: Arc<Connections>,
    gateway: Arc<Gateway>,
    audit: Arc<Mutex<Audit>>,
    /// Whether the audit has heard of a change since its last check.
    has_unchecked: watch::Sender<bool>,
    /// Held during a check, so that the last one waits for any before it.
    checking: tokio::sync::Mutex<()>,
    refusals: Mutex<Vec<Refusal>>,
    notes: Mutex<Vec<String>>,
    touch_list: Option<Arc<TouchList>>,
}

impl Confined {
    pub fn new(
        session: Arc<Session>,
        confinement: Arc<Confinement>,
        line: &str,
        stop: CancellationToken,
        touch_list: Option<Arc<TouchList>>,
    ) -> Result<Arc<Self>, Failure> {
        let connections = Arc::new(Connections::of_command(&session, line)?);
        let records = session.engine.paths.state.join("audit").join(session.workspace.project.id());
        Ok(Arc::new(Self {
            permissions: Permissions::of(&session)?,
            session,
            audit: Arc::new(Mutex::new(Audit::new(confinement.clone(), records))),
            confinement,
            line: line.to_owned(),
            stop,
            gateway: Gateway::new(connections.clone()),
            connections,
            has_unchecked: watch::Sender::default(),
            checking: tokio::sync::Mutex::default(),
            refusals: Mutex::default(),
            notes: Mutex::default(),
            touch_list,
        }))
    }

    /// Sleeps for `duration`, not counting the time in which the command waits for the user.
    pub async fn sleep_while_working(&self, mut duration: Duration) {
        let mut questions = self.connections.open_questions();
        while questions.wait_for(|count| *count == 0).await.is_ok() {
            let start = Instant::now();
            if timeout(duration, questions.wait_for(|count| *count > 0)).await.is_err() {
                return;
            }
            duration = duration.saturating_sub(start.elapsed());
        }
    }

    /// The command and all that it started have ended.
    pub async fn finish(self: &Arc<Self>) {
        self.connections.stop_asking().await;
        self.check_changes().await;
    }

    /// What the model has not yet been told, each as a line in brackets.
    pub fn take_notes(&self, has_failed: bool) -> Vec<String> {
        let mut notes = self.connections.take_notes();
        notes.append(&mut self.notes.lock());
        notes.extend(self.describe_refusals(has_failed));
        notes.iter().map(|note| format!("[Sandbox: {note}]")).collect()
    }

    /// Files may change for this command out of the broker's sight.
    fn give_up_touch_list(&self) {
        self.touch_list.iter().for_each(|list| list.give_up());
    }

    fn name(&self, path: &Path) -> String {
        mcode_host::text::one_line(&name_from(&self.session.cwd, path), 300)
    }

    fn note(&self, note: String) {
        const MAX_NOTES: usize = 20;
        let mut notes = self.notes.lock();
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// The audit runs git and reads files, so it works off the engine's thread.
    async fn with_audit<T: Send + 'static>(&self, work: impl FnOnce(&mut Audit) -> T + Send + 'static) -> T {
        let audit = self.audit.clone();
        blocking(move || work(&mut audit.lock())).await
    }
}

#[async_trait]
impl Supervisor for Confined {
    fn gateway(&self) -> Arc<Gateway> {
        self.gateway.clone()
    }

    async fn may_use_socket(&self, path: &Path) -> bool {
        let connection = Connection { destination: Destination::Socket(path.to_owned()), resolved_from: None };
        let is_permitted = self.connections.permit(&connection).await.is_ok();
        if is_permitted {
            self.give_up_touch_list();
        }
        is_permitted
    }

    async fn may_replace_git_config(&self, path: &Path, old: &[u8], new: &[u8]) -> bool {
        let texts = [old, new].map(<[u8]>::to_vec);
        let file = path.to_owned();
        let refusal = match self.with_audit(move |audit| audit.judge_config(&file, &texts[0], &texts[1])).await {
            ConfigChange::Inert => return true,
            ConfigChange::Refused(fault) => {
                format!("{fault}. If it is needed, set it by a command of its own, with leave_sandbox.")
            }
            ConfigChange::NewAddress => {
                let texts = [old, new].map(|text| Some(String::from_utf8_lossy(text).into_owned()));
                match self
                    .ask_about(
                        format!("Let git add an address to {}", self.name(path)),
                        vec![self.file_change(path, texts)],
                    )
                    .await
                {
                    Ok(()) => return true,
                    Err(reason) => format!("a new address needs approval. {reason}"),
                }
            }
        };
        self.note(format!("{} was not changed: {refusal}", self.name(path)));
        false
    }

    async fn will_change(&self, change: Watched) -> bool {
        let permissions = self.permissions.clone();
        let watched = self.with_audit(move |audit| {
            if let Watched::Setting(path) = &change
                && let Some(before) = mcode_host::git::read_regular(path)
            {
                permissions.hold_rules(path, &before)?;
            }
            audit.watch(change)
        });
        let is_watched = watched.await.is_ok();
        self.has_unchecked.send_replace(true);
        is_watched
    }

    fn refused(&self, refusal: Refusal) {
        self.refusals.lock().push(refusal);
    }
}

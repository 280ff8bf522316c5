//! Starts a session's subagents, and passes messages to them.

use std::sync::Arc;

use futures_util::future::join_all;
use mcode_agent::{Extension, Failure, Prompt, Stop, async_trait};
use mcode_host::text::one_line;
use mcode_model::Content;
use mcode_session::{Delivery, Session, Submission};
use mcode_tasks::{Task, Tasks};
use tokio::sync::Semaphore;

use crate::run;
use crate::subagent::{Assignment, Outcome, Status, Subagent};

/// The key under which the session stores the number of its latest subagent.
const LAST_NUMBER_KEY: &str = "subagents";
/// How many subagents may be running or waiting to run.
const MAX_UNFINISHED: usize = 256;

pub struct Subagents {
    pub(crate) parent: Arc<Session>,
    pub(crate) tasks: Arc<Tasks>,
    /// Each running subagent holds a permit, which limits how many run at once.
    pub(crate) slots: Semaphore,
}

/// The key under which the parent's session stores the [`Assignment`] of the subagent `id`.
fn assignment_key(id: &str) -> String {
    format!("own/{id}")
}

impl Subagents {
    pub(crate) fn new(parent: Arc<Session>, tasks: Arc<Tasks>) -> Self {
        let slots = parent.config().subagent.max_concurrent_per_session.get().min(MAX_UNFINISHED);
        Self { parent, tasks, slots: Semaphore::new(slots) }
    }

    /// Fails if `session` has closed, or is itself a subagent's.
    pub fn of(session: &Session) -> Result<Arc<Self>, Failure> {
        session.feature_state.get().ok_or_else(|| session.id.not_found())
    }

    /// Those that have been started since the session was opened, oldest first.
    pub fn list(&self) -> Vec<Arc<Subagent>> {
        self.tasks.list()
    }

    /// Those that are running, or waiting to run.
    pub fn unfinished(&self) -> Vec<Arc<Subagent>> {
        self.list().into_iter().filter(|subagent| !subagent.has_ended()).collect()
    }

    pub fn get(&self, id: &str) -> Result<Arc<Subagent>, Failure> {
        let found = self.list().into_iter().find(|subagent| subagent.id() == id);
        found.ok_or_else(|| Failure::invalid(format!("no subagent `{id}` has run since this session was opened")))
    }

    /// Gives `prompt` to a new subagent.
    pub(crate) fn create(self: &Arc<Self>, assignment: Assignment, prompt: String) -> Result<Arc<Subagent>, Failure> {
        let number = self.parent.state::<u64>(LAST_NUMBER_KEY).unwrap_or(0) + 1;
        self.parent.save_state(LAST_NUMBER_KEY, &number)?;
        self.start_run(format!("agent_{number}"), assignment, prompt)
    }

    /// Steers a subagent that is working, or starts a new run of one that has ended.
    pub fn send_message(self: &Arc<Self>, id: &str, text: String) -> Result<Arc<Subagent>, Failure> {
        let Some(subagent) = self.unfinished().into_iter().find(|subagent| subagent.id() == id) else {
            let stored = self.parent.state(&assignment_key(id));
            let assignment =
                stored.ok_or_else(|| Failure::invalid(format!("there is no subagent `{}`", one_line(id, 80))))?;
            return self.start_run(id.to_owned(), assignment, text);
        };
        let open_session = subagent.open_session.lock().clone();
        match open_session.filter(|child| child.is_running()) {
            Some(child) => child.enqueue(Submission::new(Prompt::new(vec![Content::Text(text)]), Delivery::Steer))?,
            None => subagent.pending_messages.lock().push(text),
        }
        Ok(subagent)
    }

    fn start_run(
        self: &Arc<Self>,
        id: String,
        assignment: Assignment,
        prompt: String,
    ) -> Result<Arc<Subagent>, Failure> {
        if self.unfinished().len() >= MAX_UNFINISHED {
            return Err(Failure::invalid(format!("{MAX_UNFINISHED} subagents are at work or waiting; let some end")));
        }
        let subagent = Arc::new(Subagent::new(id, assignment, prompt, self.parent.closing.child_token()));
        self.tasks.add(subagent.clone());
        // The run is spawned apart from the code that awaits it, so that even a panic in it ends in a report.
        let run = tokio::spawn(run::run(self.clone(), subagent.clone()));
        let running = subagent.clone();
        tokio::spawn(async move {
            let outcome = run.await.unwrap_or_else(|_| Outcome::new(Status::Failed, "mcode failed inside."));
            running.finish(outcome);
        });
        Ok(subagent)
    }

    pub(crate) fn save_assignment(&self, subagent: &Subagent) -> Result<(), Failure> {
        self.parent.save_state(&assignment_key(subagent.id()), &*subagent.assignment.lock())
    }
}

#[async_trait]
impl Extension for Subagents {
    /// Interrupting the parent's turn stops all of its subagents.
    async fn after_turn(&self, stop: &Stop) {
        if *stop == Stop::Cancelled {
            join_all(self.unfinished().iter().map(|subagent| subagent.stop())).await;
        }
    }
}

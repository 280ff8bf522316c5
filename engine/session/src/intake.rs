//! Moves prompts and reminders from the inbox into the history of a turn, and runs slash commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use mcode_agent::{Entry, Extension, Failure, MessageId, Prompt, Severity, Stop, Turn};
use mcode_model::{Content, Reply};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::command::CommandAction;
use crate::inbox::{PendingPrompt, PromptSender};
use crate::prompting::QUEUE_KEY;
use crate::{AfterCommand, Session, SessionEvent, TurnEnd};

const MAX_TITLE_BYTES: usize = 80;

/// The text that a slash command such as `/review` adds to what the user typed.
type Expansion = BoxFuture<'static, Result<Vec<Content>, Failure>>;

/// In the feature state of a session that has taken its title from its first prompt since it was opened.
pub struct FirstPrompt {
    pub title: String,
    /// Whoever looks for a better title takes this, so that it is done only once.
    pub text: Mutex<Option<String>>,
}

/// Each turn has a new one.
pub(crate) struct Intake {
    session: Arc<Session>,
    /// One for each prompt of this turn whose sender is waiting for the turn to end.
    waiting_for_end: Mutex<Vec<oneshot::Sender<TurnEnd>>>,
    /// Whether clients have been told that a turn is running. A prompt that is refused starts no turn.
    begun: AtomicBool,
}

impl Intake {
    pub(crate) fn new(session: Arc<Session>) -> Arc<Self> {
        Arc::new(Self { session, waiting_for_end: Mutex::default(), begun: AtomicBool::new(false) })
    }

    /// Tells the clients that a turn is running, unless they know already.
    pub(crate) fn begin(&self) {
        if !self.begun.swap(true, Relaxed) {
            self.session.report_state();
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    pub(crate) fn notify_senders(&self, end: &TurnEnd) {
        for sender in self.waiting_for_end.lock().drain(..) {
            let _ = sender.send(end.clone());
        }
    }

    /// Puts a prompt in the history, or runs it if it is a slash command.
    pub(crate) async fn admit(&self, pending: PendingPrompt, turn: &mut Turn<'_>) -> Result<AfterCommand, Stop> {
        let PendingPrompt { submission, sender } = pending;
        let key = submission.key.map(|key| format!("own/prompt/{key}"));
        // A client that lost its connection may send a prompt again, with the same key.
        if let Some(earlier_id) = key.as_ref().and_then(|key| self.session.state(key))
            && let Some(sender) = sender
        {
            let _ = sender.entered.send(Ok(earlier_id));
            return Ok(AfterCommand::Done);
        }
        let id = submission.prompt.id.clone();
        let prompt = submission.prompt;
        let command = self.session.command_in(&prompt);
        let entered = match &command {
            None => self.record_prompt(prompt, None, key, turn).await,
            Some((CommandAction::Prompt(expand), text)) => {
                self.record_prompt(prompt, Some(expand(text.clone())), key, turn).await
            }
            Some(_) => self.echo(&prompt),
        };
        match entered {
            Ok(()) => self.accept(sender, id),
            Err(stop) => return Err(self.refuse(sender, stop)),
        }
        let Some((action, arguments)) = command else { return Ok(AfterCommand::AskModel) };
        self.run_command(action, arguments, turn).await.map_err(|stop| match stop {
            Stop::Failed(failure) => Failure { from_command: true, ..failure }.into(),
            stop => stop,
        })
    }

    async fn run_command(
        &self,
        action: CommandAction,
        arguments: String,
        turn: &mut Turn<'_>,
    ) -> Result<AfterCommand, Stop> {
        match action {
            CommandAction::Prompt(_) => Ok(AfterCommand::AskModel),
            CommandAction::Work(work) => work.run(&arguments, turn).await,
            CommandAction::Reply(reply) => {
                let answer = turn.cancel.run_until_cancelled(reply(arguments)).await.ok_or(Stop::Cancelled)??;
                self.session.say(&answer);
                Ok(AfterCommand::Done)
            }
        }
    }

    /// Lets the extensions add to the prompt or refuse it, and then stores it after any pending reminders.
    async fn record_prompt(
        &self,
        mut prompt: Prompt,
        expansion: Option<Expansion>,
        key: Option<String>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Stop> {
        let prepare = async {
            if let Some(expansion) = expansion {
                prompt.context.extend(expansion.await?);
            }
            for extension in &turn.toolbox.extensions {
                extension.on_prompt(&mut prompt).await?;
            }
            Ok::<_, Stop>(())
        };
        // `prepare` is polled first, so a prompt that needs no waiting is stored even if a cancel came right after it.
        tokio::select! {
            biased;
            prepared = prepare => prepared?,
            () = turn.cancel.cancelled() => return Err(Stop::Cancelled),
        }
        let session = &self.session;
        session.update_preamble(turn)?;
        self.record_reminders(turn)?;
        if session.title().is_none() {
            let title = title_of(&prompt);
            session.set_title(&title)?;
            let text = Mutex::new(Some(prompt.text()));
            session.feature_state.put(Arc::new(FirstPrompt { title, text }));
        }
        if let Some(key) = key {
            session.stage_state(&key, &prompt.id);
        }
        self.stage_queue_without_prompt();
        turn.history.record(Entry::Prompt(prompt))?;
        Ok(())
    }

    /// Makes a queued prompt leave the stored queue in the same write that puts it in the history.
    fn stage_queue_without_prompt(&self) {
        if let Some(queue) = self.session.inbox.queue_after_entering() {
            self.session.stage_state(QUEUE_KEY, &queue);
        }
    }

    /// Shows the clients a slash command that the session answers itself. It is not stored.
    fn echo(&self, prompt: &Prompt) -> Result<(), Stop> {
        self.stage_queue_without_prompt();
        self.session.save_staged_state()?;
        self.session.emit(SessionEvent::UnstoredPrompt(prompt));
        Ok(())
    }

    /// Tells the sender of a prompt that it has entered, or takes it off the queue if it came from there.
    fn accept(&self, sender: Option<PromptSender>, id: MessageId) {
        match sender {
            Some(PromptSender { entered, ended }) => {
                let _ = entered.send(Ok(id));
                self.waiting_for_end.lock().push(ended);
            }
            None => {
                self.session.inbox.finish_entering();
                self.session.emit(SessionEvent::Queue);
            }
        }
        self.begin();
    }

    /// Tells the sender of a prompt why it did not enter the history. Returns `stop`, for the caller to pass on.
    pub(crate) fn refuse(&self, sender: Option<PromptSender>, stop: Stop) -> Stop {
        match (sender, &stop) {
            (Some(sender), _) => {
                let _ = sender.entered.send(Err(stop.clone()));
            }
            (None, Stop::Failed(failure)) => self.session.notify(Severity::Error, &failure.message),
            (None, _) => {}
        }
        self.session.requeue_entering();
        stop
    }

    fn record_reminders(&self, turn: &mut Turn<'_>) -> Result<(), Failure> {
        self.session.inbox.take_reminders().into_iter().try_for_each(|text| turn.history.remind(text))
    }

    async fn admit_steering(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        // A command that the session answers itself has to wait for a turn of its own.
        let is_prompt = |it: &Prompt| matches!(self.session.command_in(it), None | Some((CommandAction::Prompt(_), _)));
        while let Some(pending) = self.session.inbox.take_steering(is_prompt) {
            // If the prompt is refused, its sender is told, and the turn that it meant to steer goes on.
            if self.admit(pending, turn).await == Err(Stop::Cancelled) {
                return Err(Stop::Cancelled);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Extension for Intake {
    async fn before_model(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        self.record_reminders(turn)?;
        self.admit_steering(turn).await?;
        self.session.mark_settled();
        Ok(())
    }

    /// Steering that arrived during the last reply keeps the turn going, and so does a reminder that needs a reply.
    async fn after_model(&self, turn: &mut Turn<'_>, _reply: &Reply) -> Result<(), Stop> {
        if self.session.inbox.needs_reply() {
            self.record_reminders(turn)?;
        }
        self.admit_steering(turn).await
    }
}

/// The title that a session gets from its first prompt.
pub fn title_of(prompt: &Prompt) -> String {
    let title = mcode_host::text::one_line(mcode_host::text::head(&prompt.text(), 4096), MAX_TITLE_BYTES);
    if title.is_empty() { "Attachment".to_owned() } else { title }
}

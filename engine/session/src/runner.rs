//! Runs a session's turns, one after another.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use mcode_agent::{
    Continuation, DefectiveReplyRetry, Extension, Failure, FailureKind, History, MessageId, RepetitionGuard, Stop, Turn,
};
use mcode_model::{Finish, Message, Options};

use crate::budget::LimitCheck;
use crate::fallback::ModelFallback;
use crate::inbox::NextTurn;
use crate::intake::Intake;
use crate::preamble::PreambleUpdate;
use crate::{AfterCommand, Command, Registry, Session, SessionEvent, SessionState, TurnCommand, TurnEnd};

pub(crate) fn register(registry: &mut Registry) {
    registry.command(Command::work("retry", "Send the request that failed again", Retry));
    registry.extension(RepetitionGuard::default());
}

impl Session {
    /// Runs `first`, and then each turn that the inbox calls for, until the session is idle.
    pub(crate) async fn run_turns(self: Arc<Self>, first: NextTurn) {
        let mut next = Some(first);
        while let Some(next_turn) = next {
            let mut history = self.history.lock().await;
            let intake = Intake::new(self.clone());
            let turn = AssertUnwindSafe(self.run_turn(next_turn, &intake, history.as_mut())).catch_unwind();
            let outcome = if let Ok(outcome) = turn.await {
                outcome
            } else {
                // The turn may have left calls unanswered, which reading the history again puts right.
                *history = self.restore_history().await.ok();
                let message = "mcode failed inside; the session is saved, and its log has the details";
                Err(Failure::new(FailureKind::Internal, message).into())
            };
            if let Some(history) = &*history {
                self.spending.set_context_tokens(history.context_tokens());
            }
            self.finish_turn(&intake, outcome.err().unwrap_or(Stop::Finished)).await;
            next = self.inbox.begin_turn(&self.closing);
        }
    }

    async fn run_turn(
        self: &Arc<Self>,
        NextTurn { prompt, cancel }: NextTurn,
        intake: &Arc<Intake>,
        history: Option<&mut History>,
    ) -> Result<(), Stop> {
        self.spending.start_turn(prompt.as_ref().map(|it| it.submission.options.clone()).unwrap_or_default());
        if prompt.is_none() {
            // No sender is waiting for this turn, so clients can learn of a failure only as the turn's end.
            intake.begin();
        }
        let prepare = || Ok((self.features()?, history.ok_or_else(|| self.id.not_found())?, self.refresh_model()?));
        let (features, history, model) = match prepare() {
            Ok(prepared) => prepared,
            Err(stop) if intake.has_begun() => return Err(stop),
            Err(stop) => return Err(intake.refuse(prompt.and_then(|prompt| prompt.sender), stop)),
        };
        let model = self.fallback_model().unwrap_or(model);
        let options = Options {
            output_schema: self.spending.turn_options().output_schema,
            workarounds: self.workarounds(),
            ..Options::default()
        };
        let mut turn =
            Turn { model, options, history, toolbox: &features.toolbox, cancel, reply_id: MessageId::random() };
        self.refresh_system_prompt();
        if let Some(prompt) = prompt
            && intake.admit(prompt, &mut turn).await? == AfterCommand::Done
        {
            return Ok(());
        }
        // These live for one turn, and run before the features' extensions. They receive no tool calls.
        let per_turn: [Arc<dyn Extension>; 6] = [
            Arc::new(ModelFallback::new(self.clone())),
            Arc::new(LimitCheck(self.clone())),
            Arc::new(PreambleUpdate(self.clone())),
            Arc::new(Continuation::default()),
            Arc::new(DefectiveReplyRetry::default()),
            intake.clone(),
        ];
        turn.run(&[&per_turn[..], &features.registry.extensions].concat()).await
    }

    /// Lets the extensions clean up, and reports the end of the turn to the clients and to the senders of its prompts.
    async fn finish_turn(&self, intake: &Intake, stop: Stop) {
        self.mark_settled();
        self.save_workarounds();
        if stop != Stop::Finished {
            // A queued prompt may have been on its way in.
            self.requeue_entering();
            self.pause_queue();
        }
        if !intake.has_begun() {
            return self.inbox.end_turn();
        }
        if let Ok(features) = self.features() {
            for extension in &features.registry.extensions {
                // A panic in one feature's clean-up must not leave the session running for ever.
                let _ = AssertUnwindSafe(extension.after_turn(&stop)).catch_unwind().await;
            }
        }
        if let Err(error) = self.save_staged_state() {
            tracing::warn!(%error, "the session's totals were not saved");
        }
        let end = TurnEnd { stop, spent: self.spending.in_turn() };
        self.inbox.end_turn();
        self.emit(SessionEvent::Usage);
        self.emit(SessionEvent::State(&SessionState::Idle(Some(end.clone()))));
        intake.notify_senders(&end);
    }

    /// Waits until the turn that has started has ended. It returns at once if none has.
    pub async fn wait_for_turn_end(&self) {
        drop(self.history.lock().await);
    }

    /// The text of the model's last answer. If the output limit split that over several replies, they are joined.
    /// This waits for the running turn to end.
    pub async fn last_answer(&self) -> String {
        let history = self.history.lock().await;
        let messages = history.iter().flat_map(|history| history.conversation().messages().iter().rev());
        let mut replies = messages.filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        let last = replies.next();
        let earlier_parts =
            replies.take_while(|reply| reply.finish == Finish::OutputLimit && reply.calls().next().is_none());
        let newest_first: Vec<_> = last.into_iter().chain(earlier_parts).collect();
        newest_first.iter().rev().map(|reply| reply.text()).collect()
    }
}

struct Retry;

#[async_trait]
impl TurnCommand for Retry {
    async fn run(&self, _arguments: &str, turn: &mut Turn<'_>) -> Result<AfterCommand, Stop> {
        if turn.history.conversation().messages().is_empty() {
            return Err(Failure::invalid("there is nothing to retry yet").into());
        }
        if !turn.history.awaits_reply() {
            turn.history.remind("Your last reply did not finish the work. Carry on with it.")?;
        }
        Ok(AfterCommand::AskModel)
    }
}

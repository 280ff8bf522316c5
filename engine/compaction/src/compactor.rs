//! Runs one compaction: plans the new context, gets a summary if one is needed, and stores the result.

use mcode_agent::{CompactionTrigger, Failure, KeptMessage, MessageId, Turn};
use mcode_model::Message;
use mcode_session::{CompactionStatus, Session, SessionEvent};
use mcode_side_question::Transcript;

use crate::archive::Archive;
use crate::budget::{self, TokenBudget};
use crate::planner::Planner;
use crate::recap;
use crate::summary::Summariser;

/// Why a compaction runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason<'a> {
    /// The context has grown past the compaction threshold.
    OverThreshold,
    /// The provider refused a request as too large.
    Overflow,
    /// The user ran `/compact`. `focus` is what they want the summary to attend to, and may be empty.
    Manual { focus: &'a str },
}

pub enum Outcome {
    Compacted,
    /// It compacted, but the prompt that awaits an answer fits only in part. A file holds all of it.
    PromptCut,
    NothingToFree,
    /// A hook prevented the compaction for now, and gave this reason.
    Deferred(String),
}

pub struct Compactor<'a> {
    pub session: &'a Session,
    pub reason: Reason<'a>,
}

/// A new context that is ready to be stored, and the files that it refers to.
struct NewContext {
    messages: Vec<KeptMessage>,
    /// `None` if archiving alone freed enough.
    summary: Option<String>,
    archive: Archive,
}

impl Compactor<'_> {
    /// Compacts the history of `turn`. Dropping the future cancels that, and leaves the history unchanged.
    pub async fn run(self, turn: &mut Turn<'_>) -> Result<Outcome, Failure> {
        turn.history.flush().await?;
        let mut planner = self.planner(turn);
        let archived = planner.plan_archiving();
        if !planner.has_replies() && archived.freed_tokens == 0 {
            return Ok(Outcome::NothingToFree);
        }
        let tokens_after_archiving = turn.history.context_tokens().saturating_sub(archived.freed_tokens);
        let archiving_is_enough =
            self.reason == Reason::OverThreshold && tokens_after_archiving <= planner.budget.archiving_target();
        let needs_summary = planner.has_replies() && !archiving_is_enough;
        let archive = planner.archive;

        let trigger = match self.reason {
            Reason::Manual { .. } => CompactionTrigger::Manual,
            Reason::OverThreshold | Reason::Overflow => CompactionTrigger::Automatic,
        };
        for extension in &turn.toolbox.extensions {
            if let Err(reason) = extension.before_compaction(trigger).await {
                return Ok(Outcome::Deferred(reason));
            }
        }
        let progress = ProgressReport::start(self.session);
        let compaction = async {
            let context = if needs_summary {
                self.plan_with_summary(turn).await?
            } else {
                NewContext { messages: archived.messages, summary: None, archive }
            };
            let summary = context.summary.clone();
            let outcome = self.store(context, &progress.id, turn).await?;
            Ok((outcome, summary))
        };
        let result = compaction.await;
        progress.finish(result.as_ref().err());
        let (outcome, summary) = result?;
        for extension in &turn.toolbox.extensions {
            extension.after_compaction(trigger, summary.as_deref().unwrap_or_default()).await;
        }
        Ok(outcome)
    }

    /// Writes the archive's files, and then replaces the model's context with `context`.
    async fn store(&self, context: NewContext, id: &MessageId, turn: &mut Turn<'_>) -> Result<Outcome, Failure> {
        let NewContext { messages, summary, archive } = context;
        archive.write_files(self.session).await?;
        let shortens_latest_prompt =
            matches!(messages.last(), Some(KeptMessage::New(Message::User(content))) if !recap::is_recap(content));
        turn.history.compact(id.clone(), summary, messages).await?;
        // Reminders that had updated a part of the system prompt were dropped with the other messages. Repeat them.
        turn.history.update_preamble(&self.session.preamble(&turn.model)?)?;
        Ok(if shortens_latest_prompt { Outcome::PromptCut } else { Outcome::Compacted })
    }

    /// Asks a model for a summary of the conversation, and plans a context around it.
    async fn plan_with_summary(&self, turn: &Turn<'_>) -> Result<NewContext, Failure> {
        let mut planner = self.planner(turn);
        let budget = planner.budget;
        let transcript = Transcript::of(turn.history);
        let summariser = Summariser { session: self.session, turn, reason: self.reason, budget };
        let summary = summariser.summarise(&transcript).await?;
        let transcript_file = planner.archive.add_text("transcript", &transcript.whole());
        let recap = recap::build(self.session, &summary, &transcript_file, budget);
        // After an overflow there is only one more attempt, so it keeps as little as it can.
        let max_recent_tokens = if self.reason == Reason::Overflow { 0 } else { budget.for_recent_messages() };
        let messages = planner.plan_with_summary(recap, max_recent_tokens);
        Ok(NewContext { messages, summary: Some(summary), archive: planner.archive })
    }

    fn planner<'t>(&self, turn: &'t Turn<'_>) -> Planner<'t> {
        let history = &*turn.history;
        let mut context_window = turn.model.context_window;
        let mut threshold = budget::compaction_threshold(self.session, &turn.model);
        let has_images = history.conversation().messages().iter().any(Message::has_image);
        if self.reason == Reason::Overflow && !has_images {
            // Only text was refused, so the real window is smaller than this context, whatever the settings say.
            context_window = context_window.min(history.context_tokens());
            threshold = threshold.min(budget::default_threshold(context_window));
        }
        Planner {
            history,
            budget: TokenBudget::new(&turn.model, context_window, threshold, history.conversation()),
            archive: Archive::new(self.session),
            drops_reasoning: turn.model.quirks.prefix_bound_reasoning,
            drops_images: self.reason == Reason::Overflow && has_images,
        }
    }
}

/// Reports to clients that a compaction has started. If it is dropped before [`Self::finish`], it reports a
/// cancellation.
struct ProgressReport<'a> {
    session: &'a Session,
    id: MessageId,
    is_finished: bool,
}

impl<'a> ProgressReport<'a> {
    fn start(session: &'a Session) -> Self {
        let id = MessageId::random();
        session.emit(SessionEvent::Compaction(&id, CompactionStatus::Started));
        Self { session, id, is_finished: false }
    }

    /// Reports `failure`, if there is one. Clients learn of a success from the stored entry.
    fn finish(mut self, failure: Option<&Failure>) {
        self.is_finished = true;
        if let Some(failure) = failure {
            self.session.emit(SessionEvent::Compaction(&self.id, CompactionStatus::Failed(&failure.message)));
        }
    }
}

impl Drop for ProgressReport<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.session.emit(SessionEvent::Compaction(&self.id, CompactionStatus::Cancelled));
        }
    }
}

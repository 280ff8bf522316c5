//! Sends the model back to work each time it stops short of the goal.

use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{Extension, Failure, Severity, Stop, Turn};
use mcode_model::Reply;
use mcode_session::BackgroundWork;
use parking_lot::Mutex;

use crate::check::{Verdict, check};
use crate::{GoalTracker, Status};

/// This many rounds in a row that use no tool, or that end in the same words, are taken for no progress.
const MAX_STALLED: u32 = 3;

pub struct GoalExtension {
    tracker: Arc<GoalTracker>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    used_tool: bool,
    idle_rounds: u32,
    last_answer: String,
    same_answers: u32,
}

impl Progress {
    /// Ends a round with `answer`, and returns whether the work has stalled.
    fn end_round(&mut self, answer: String) -> bool {
        self.idle_rounds = if std::mem::take(&mut self.used_tool) { 0 } else { self.idle_rounds + 1 };
        self.same_answers = if answer == self.last_answer { self.same_answers + 1 } else { 1 };
        self.last_answer = answer;
        self.idle_rounds.max(self.same_answers) >= MAX_STALLED
    }
}

impl GoalExtension {
    pub fn new(tracker: Arc<GoalTracker>) -> Self {
        Self { tracker, progress: Mutex::default() }
    }

    /// Whether subagents are still running. Their reports will wake the session, and the work cannot be judged before
    /// that.
    fn awaits_subagents(&self) -> bool {
        self.tracker.session.background_work().iter().any(|work| matches!(work, BackgroundWork::Subagent(_)))
    }

    /// Gives the goal a status other than active, and tells the user why.
    fn deactivate(&self, status: Status, reason: String) -> Result<(), Failure> {
        let notice = format!("The goal is {status}. {reason}");
        let goal = self.tracker.change(|goal| {
            goal.status = status;
            goal.reason = Some(reason);
            Ok(())
        })?;
        match status {
            Status::Met => self.tracker.session.record_notice(Severity::Info, format!("{notice}\n{}", goal.cost())),
            _ => self.tracker.session.record_notice(Severity::Warning, notice),
        }
    }
}

#[async_trait]
impl Extension for GoalExtension {
    async fn before_model(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        let Some(goal) = self.tracker.start_charging()? else { return Ok(()) };
        if let Some((limit, sentence)) = goal.reached_limit() {
            self.deactivate(Status::BudgetSpent, sentence)?;
            return Err(Stop::Limit(limit));
        }
        // A goal that was set during the turn may be newer than this request's system prompt.
        Ok(turn.history.update_section(crate::SECTION, &self.tracker.section())?)
    }

    async fn after_model(&self, turn: &mut Turn<'_>, reply: &Reply) -> Result<(), Stop> {
        let Some(goal) = self.tracker.active() else { return Ok(()) };
        self.progress.lock().used_tool |= reply.calls().next().is_some();
        if turn.history.awaits_reply() || self.awaits_subagents() {
            return Ok(());
        }
        self.tracker.start_charging()?;
        let verdict = check(&self.tracker.session, turn, &goal.objective, reply).await?;
        // The user may have paused or changed the goal while it was being checked.
        let Some(now) = self.tracker.active() else { return Ok(()) };
        self.tracker.change(|goal| {
            goal.spent.rounds += 1;
            Ok(())
        })?;
        let missing = match verdict {
            _ if now.objective != goal.objective => "The user has changed it.".to_owned(),
            Verdict::Met(reason) => return Ok(self.deactivate(Status::Met, reason)?),
            Verdict::Blocked(reason) => return Ok(self.deactivate(Status::Blocked, reason)?),
            Verdict::Unmet(missing) => missing,
        };
        if self.progress.lock().end_round(reply.text()) {
            let reason = format!("{MAX_STALLED} rounds made no progress. {missing} To go on: /goal resume");
            return Ok(self.deactivate(Status::Paused, reason)?);
        }
        self.tracker.session.record_notice(Severity::Info, format!("The goal is not met yet. {missing}"))?;
        Ok(turn.history.remind(format!("The goal is not met yet. {missing}\nKeep working on it."))?)
    }

    async fn after_turn(&self, stop: &Stop) {
        *self.progress.lock() = Progress::default();
        let cause = match stop {
            Stop::Finished if !self.tracker.is_charging() || self.awaits_subagents() => return,
            Stop::Cancelled => "You stopped it.",
            Stop::Failed(_) => "The turn failed.",
            _ => "The turn ended early.",
        };
        if self.tracker.active().is_some()
            && let Err(failure) = self.deactivate(Status::Paused, format!("{cause} To go on: /goal resume"))
        {
            self.tracker.session.notify(Severity::Error, failure.message);
        }
    }
}

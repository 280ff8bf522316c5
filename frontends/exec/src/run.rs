//! Drives a job through the engine.

use std::time::Duration;

use mcode_client::{Client, Event as EngineEvent, Events, Forms};
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::attempts::AttemptsOutcome;
use mcode_protocol::ext::goal::GoalStatus;
use mcode_protocol::ext::review::{Review, ReviewVerdict};
use mcode_protocol::ext::session::{self, Limit, TurnMeta};
use mcode_protocol::v2::{
    AbsolutePath, CancelSessionNotification, ContentBlock, IdleStateUpdate, NewSessionRequest, PromptRequest,
    ResumeSessionRequest, SessionId, SessionUpdate, StopReason,
};
use mcode_protocol::{Error, ErrorKind, acp, meta};
use tokio::time::Instant;

use crate::diagnostics::{Diagnostics, EngineStop};
use crate::events::Event;
use crate::interrupts::Interrupts;
use crate::job::{Job, JobKind, SessionChoice};
use crate::outcome::{Answer, Outcome};
use crate::reporter::Reporter;
use crate::turn::Turn;

/// How long a cancelled turn may take to stop its commands.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

struct Run<'a> {
    job: &'a Job,
    client: &'a Client,
    events: Events,
    reporter: &'a mut Reporter,
}

/// Starts an engine, runs `job` in it, and shuts the engine down.
pub async fn run_job(job: &Job, reporter: &mut Reporter, interrupts: &mut Interrupts) -> Outcome {
    reporter.answer_file.clone_from(&job.answer_file);
    reporter.diagnostics = Diagnostics::start(job, interrupts.deadline);
    let (client, events) = match Client::start(&job.launch, "mcode-exec", Forms::Unsupported) {
        Ok(started) => started,
        Err(error) => return error.into(),
    };
    let outcome = Run { job, client: &client, events, reporter }.run_rounds(interrupts).await;
    // The next command of a script may resume the session, so the engine has to release it before we exit.
    if let Ok(true) = interrupts.run_until(None, client.shut_down()).await {
        reporter.engine_stop = EngineStop::Confirmed;
    }
    outcome
}

/// How one prompt's turn ended.
struct Round {
    outcome: Outcome,
    /// Whether the engine reported the end of the turn, so that the session is free for another prompt.
    has_turn_ended: bool,
}

impl Run<'_> {
    /// Opens the session and sends the prompt. If that times out and the job has a recovery, sends its prompt too.
    async fn run_rounds(mut self, interrupts: &mut Interrupts) -> Outcome {
        let job = self.job;
        let deadline = interrupts.deadline;
        let session = match interrupts.run(self.open_session()).await {
            Ok(Ok(session)) => session,
            Ok(Err(error)) => return error.into(),
            Err(interruption) => return interruption,
        };
        let Some(recovery) = &job.recovery else {
            return self.run_round(&session, &job.prompt, deadline, interrupts).await.outcome;
        };
        let first_deadline = deadline.map(|deadline| deadline - recovery.reserve);
        let first = self.run_round(&session, &job.prompt, first_deadline, interrupts).await;
        let can_recover = matches!(first.outcome, Outcome::Timeout) && first.has_turn_ended;
        if !can_recover {
            return first.outcome;
        }
        self.reporter.start_next_round(&first.outcome);
        match self.run_round(&session, &recovery.prompt, deadline, interrupts).await.outcome {
            Outcome::Answered(answer) | Outcome::ReviewFailed(answer) => Outcome::BudgetLimited(answer),
            // The engine refuses to wrap up a review that ran out of time before it had begun.
            Outcome::Failed { error, .. } if error.code == "INVALID_INPUT" => Outcome::Timeout,
            outcome => outcome,
        }
    }

    /// Creates or resumes the job's session, and reports the first events of the run.
    async fn open_session(&mut self) -> Result<SessionId, Error> {
        let job = self.job;
        let client = self.client;
        let open_meta = meta::of(&job.open_meta);
        let directories: Vec<_> = job.directories.iter().map(AbsolutePath::new).collect();
        let opened = async {
            let session_id = match &job.session {
                SessionChoice::New => {
                    let request = NewSessionRequest::new(&job.cwd).additional_directories(directories).meta(open_meta);
                    return Ok(client.call(acp::NEW_SESSION, &request).await?.session_id);
                }
                SessionChoice::Latest => latest_session(client, job).await?,
                SessionChoice::Named(id) => id.clone(),
            };
            let request = ResumeSessionRequest::new(session_id.clone(), &job.cwd).additional_directories(directories);
            client.call(acp::RESUME_SESSION, &request.meta(open_meta)).await.map(|_| session_id)
        };
        let mut early_events = Vec::new();
        let session_id = self.events.during(opened, |event| early_events.push(event)).await?;
        if self.reporter.needs_model_name() || job.open_meta.worktree.is_some() {
            let status = client.call(session::STATUS, &InSession { session_id: session_id.clone() });
            let status = self.events.during(status, |event| early_events.push(event)).await?;
            self.reporter.requested_model = status.model.map(Into::into);
            self.reporter.worktree = status.worktree;
        }
        self.reporter.ids.session_id = Some(session_id.0.to_string());
        self.reporter.report(&Event::ExecStarted);
        self.reporter.report(&if matches!(job.session, SessionChoice::New) {
            Event::SessionStarted
        } else {
            Event::SessionResumed
        });
        // A turn that has not begun reports only notices, such as warnings about the config.
        let mut turn = Turn::new(session_id.clone());
        early_events.into_iter().for_each(|event| turn.on_event(event, self.reporter));
        Ok(session_id)
    }

    /// Sends one prompt and follows its turn. If a signal, `deadline` or a closed stdout comes first, cancels the turn.
    async fn run_round(
        &mut self,
        session: &SessionId,
        prompt: &[ContentBlock],
        deadline: Option<Instant>,
        interrupts: &mut Interrupts,
    ) -> Round {
        let mut turn = Turn::new(session.clone());
        self.reporter.report(&Event::TurnStarted);
        let early_outcome = match interrupts.run_until(deadline, self.send_and_follow(session, prompt, &mut turn)).await
        {
            Ok(early_outcome) => early_outcome,
            Err(interruption) => Some(interruption),
        };
        let was_interrupted =
            matches!(early_outcome, Some(Outcome::Timeout | Outcome::Cancelled | Outcome::StdoutClosed));
        if was_interrupted && turn.has_begun() {
            self.reporter.on_interrupted();
            let _ =
                interrupts.run_until(Some(Instant::now() + STOP_TIMEOUT), self.cancel_turn(session, &mut turn)).await;
        }
        let has_turn_ended = matches!(turn.end, Some(Ok(_)));
        // This also counts what the turn spent, so it is called even if its result is not used.
        let turn_outcome = self.finish_turn(turn);
        Round { outcome: early_outcome.unwrap_or(turn_outcome), has_turn_ended }
    }

    /// Asks the engine to cancel the turn. The returned future follows the turn until it has ended.
    fn cancel_turn(&mut self, session: &SessionId, turn: &mut Turn) -> impl Future<Output = ()> {
        self.client.notify(acp::CANCEL, &CancelSessionNotification::new(session.clone()));
        async {
            while turn.end.is_none()
                && let Some(event) = self.events.next().await
            {
                turn.on_event(event, self.reporter);
            }
        }
    }

    /// Sends `prompt`, and reports the events of its turn. Returns `None` once the turn has ended, or an outcome if the
    /// run ends before that: the prompt is refused, the run detaches, or stdout closes.
    async fn send_and_follow(
        &mut self,
        session: &SessionId,
        prompt: &[ContentBlock],
        turn: &mut Turn,
    ) -> Option<Outcome> {
        // The prompt may have to wait for another client's turn, so any warnings from opening the session go out first.
        if self.reporter.flush().await.is_err() {
            return Some(Outcome::StdoutClosed);
        }
        let request = PromptRequest::new(session.clone(), prompt.to_vec()).meta(meta::of(&self.job.prompt_meta));
        let entered = self.client.call(acp::PROMPT, &request);
        // Our turn begins with the engine's echo of our prompt. Only the response has that prompt's id, and the first
        // events may come before it, so they are held until then.
        let mut held_events = Vec::new();
        let entered = self.events.during(entered, |event| held_events.push(event)).await;
        for event in held_events {
            if entered.as_ref().is_ok_and(|entered| is_echo_of_prompt(&event, &entered.message_id.0)) {
                turn.begin();
            }
            turn.on_event(event, self.reporter);
        }
        if let Err(error) = entered {
            return Some(error.into());
        }
        turn.begin();
        if self.job.kind == JobKind::Detached {
            let detached = self.client.call(session::DETACH, &InSession { session_id: session.clone() });
            return Some(self.events.during(detached, |_| {}).await.map_or_else(Outcome::from, |_| Outcome::Detached));
        }
        while turn.end.is_none() {
            // Output is flushed whenever no event is waiting, so that a burst of events costs one write.
            let event = match self.events.try_next() {
                Some(event) => event,
                None if self.reporter.flush().await.is_err() => return Some(Outcome::StdoutClosed),
                None => self.events.next().await?,
            };
            turn.on_event(event, self.reporter);
            if self.reporter.is_full() && self.reporter.flush().await.is_err() {
                return Some(Outcome::StdoutClosed);
            }
        }
        None
    }

    /// Adds what `turn` spent to the run's totals, and returns the outcome that its end amounts to.
    fn finish_turn(&mut self, turn: Turn) -> Outcome {
        if let Some(diagnostics) = &mut self.reporter.diagnostics {
            diagnostics.last_answer.clone_from(&turn.answer);
        }
        let IdleStateUpdate { stop_reason, meta, .. } = match turn.end {
            Some(Ok(idle)) => idle,
            Some(Err(error)) => return error.into(),
            None => return Error::internal("the engine never ended the turn").into(),
        };
        let TurnMeta { limit, spent, model } = meta::read(meta.as_ref()).unwrap_or_default();
        self.reporter.add_spending(spent, model);
        if let Some(goal) = turn.goal {
            if goal.status == GoalStatus::BudgetSpent {
                return Outcome::GoalBudgetSpent;
            }
            if goal.status != GoalStatus::Met && stop_reason == Some(StopReason::EndTurn) {
                let message = format!("the goal is not met. {}", goal.reason.unwrap_or_default());
                return Outcome::no_usable_answer("GOAL_UNMET", &message);
            }
        }
        let ended_well = stop_reason == Some(StopReason::EndTurn);
        match self.reporter.attempts.as_ref().and_then(|run| run.outcome) {
            Some(AttemptsOutcome::NonePassed) if ended_well => {
                return Outcome::no_usable_answer("NO_ATTEMPT_PASSED", "no attempt passed the check");
            }
            Some(AttemptsOutcome::NotApplied) => {
                return Outcome::no_usable_answer("APPLY_CONFLICT", "the attempt that passed could not be applied");
            }
            _ => {}
        }
        match stop_reason {
            Some(StopReason::EndTurn) => completed_turn_outcome(self.job, turn.answer, turn.review),
            Some(StopReason::Error(stop)) => {
                let error = stop.error.map_or_else(|| Error::internal("the turn failed"), |error| Error::from(*error));
                failed_turn_outcome(self.job, error)
            }
            Some(StopReason::MaxTokens) => Outcome::no_usable_answer(
                "OUTPUT_LIMIT",
                "the output limit cut the answer; raise the model's limit.output",
            ),
            Some(StopReason::MaxTurnRequests) => Outcome::Limit(limit.unwrap_or(Limit::Steps)),
            Some(StopReason::Refusal) => Outcome::no_usable_answer("REFUSED", "the model or a hook refused the task"),
            Some(StopReason::Cancelled) => Outcome::Cancelled,
            other => Error::internal(format!("the turn ended with {other:?}")).into(),
        }
    }
}

/// Returns the outcome of a turn that ended normally, after checking that its answer is of the kind that `job` asked
/// for.
fn completed_turn_outcome(job: &Job, answer: String, review: Option<Review>) -> Outcome {
    if let JobKind::Review { fail_on } = job.kind {
        let Some(review) = review else { return invalid_answer(job, "no review came") };
        // The most urgent priority, P0, is the lowest.
        let has_urgent_finding = fail_on.is_some_and(|limit| review.findings.iter().any(|it| it.priority <= limit));
        return match review.verdict {
            ReviewVerdict::BudgetLimited => Outcome::BudgetLimited(Answer::Review(review)),
            _ if has_urgent_finding => Outcome::ReviewFailed(Answer::Review(review)),
            _ => Outcome::Answered(Answer::Review(review)),
        };
    }
    if job.prompt_meta.output_schema.is_none() {
        return Outcome::Answered(Answer::Text(answer));
    }
    match serde_json::from_str(&answer) {
        Ok(value) => Outcome::Answered(Answer::Structured(value, answer)),
        Err(error) => invalid_answer(job, &format!("the answer is not JSON: {error}")),
    }
}

/// Returns the outcome of a turn that failed. A malformed review or JSON answer has an error code of its own.
fn failed_turn_outcome(job: &Job, error: Error) -> Outcome {
    let expects_structure = job.prompt_meta.output_schema.is_some() || job.kind != JobKind::Task;
    if expects_structure && error.kind() == ErrorKind::Answer {
        invalid_answer(job, &error.message)
    } else {
        error.into()
    }
}

fn invalid_answer(job: &Job, message: &str) -> Outcome {
    let code =
        if job.prompt_meta.output_schema.is_some() { "STRUCTURED_OUTPUT_INVALID" } else { "REVIEW_RESULT_INVALID" };
    Outcome::no_usable_answer(code, message)
}

/// Returns whether `event` is the engine's report that the prompt with this id has entered the conversation.
fn is_echo_of_prompt(event: &EngineEvent, prompt_id: &str) -> bool {
    let EngineEvent::Update(notification) = event else { return false };
    matches!(&notification.update, SessionUpdate::UserMessage(message) if *message.message_id.0 == *prompt_id)
}

async fn latest_session(client: &Client, job: &Job) -> Result<SessionId, Error> {
    let latest = mcode_client::worktree::latest_session(client, &job.cwd, job.open_meta.worktree.as_ref()).await?;
    latest.ok_or_else(|| {
        Error::new(ErrorKind::UnknownSession, format!("no session to continue in {}", job.cwd.display()))
    })
}

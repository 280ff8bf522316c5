//! One attempt, from its worktree to its check.

use std::sync::Arc;
use std::time::Instant;

use mcode_agent::{Failure, Limit, MessageId, Prompt, Severity, Stop};
use mcode_host::text::{fenced, head};
use mcode_permissions::Permissions;
use mcode_session::{Delivery, OpenRequest, Session, SessionKind, SessionOptions, Submission, TurnOptions};
use mcode_worktrees::apply;
use mcode_worktrees::{Prepared, Worktree};

use crate::race::{ModelChoice, Race};
use crate::relay::Relay;
use crate::test_files::is_test_file;
use crate::{Attempt, ChangedFile, Status, check};

const MAX_SHOWN_ANSWER_BYTES: usize = 2000;
const MAX_LISTED_FILES: usize = 100;

/// An attempt whose session has closed.
pub(crate) struct Ended {
    /// `None` if it never started.
    pub worktree: Option<Worktree>,
    /// How its turn ended.
    pub stop: Stop,
    pub answer: String,
}

pub(crate) async fn run(race: &Arc<Race>, number: usize) -> Ended {
    let started = Instant::now();
    let mut ended = Ended { worktree: None, stop: Stop::Finished, answer: String::new() };
    match open(race, number).await {
        Ok((session, prepared)) => {
            ended.stop = work(race, number, &session).await.err().unwrap_or(Stop::Finished);
            ended.answer = session.last_answer().await;
            let spent = session.spending.total();
            race.attempts.update_attempt(number, |attempt| {
                attempt.answer = head(ended.answer.trim(), MAX_SHOWN_ANSWER_BYTES).to_owned();
                attempt.spent = spent;
            });
            if ended.stop == Stop::Finished {
                judge(race, number, &session, &prepared.worktree).await;
            }
            // This also ends its servers and other commands, so its files stand still from here on.
            session.close().await;
            list_changes(race, number, &prepared.worktree).await;
            ended.worktree = Some(prepared.worktree);
        }
        Err(stop) => ended.stop = stop,
    }
    let problem = describe_failure(&ended.stop);
    if let Some(cause) = &problem {
        race.attempts.session.notify(Severity::Warning, format!("Attempt {number} failed: {cause}"));
    }
    race.attempts.update_attempt(number, |attempt| {
        attempt.duration_ms = Some(started.elapsed().as_millis() as u64);
        if problem.is_some() {
            attempt.status = Status::Failed;
            attempt.problem = problem;
        } else if matches!(attempt.status, Status::Starting | Status::Working | Status::Checking) {
            attempt.status = Status::Stopped;
        }
    });
    ended
}

/// Makes the attempt's worktree, and opens its session there.
async fn open(race: &Arc<Race>, number: usize) -> Result<(Arc<Session>, Prepared), Stop> {
    let parent = &race.attempts.session;
    let ModelChoice { model, effort } = race.task.models[number - 1].clone();
    let options = SessionOptions {
        model: Some(model),
        effort,
        mode: Some(Permissions::of(parent)?.mode().id().to_owned()),
        directories: parent.directories(),
        ..parent.options.clone()
    };
    let copying = race.stop.run_until_cancelled(race.copying.lock()).await.ok_or(Stop::Cancelled)?;
    let mut prepared = mcode_worktrees::prepare(&parent.engine, &parent.cwd, None).await?;
    drop(copying);
    let cwd = Some(prepared.cwd.clone());
    let fork =
        OpenRequest::Fork { source: parent.id.clone(), at: Some(race.task.fork_at), cwd, kind: SessionKind::Main };
    let opened = match race.stop.is_cancelled() {
        true => Err(Stop::Cancelled),
        false => parent.engine.open(fork, options).await.map_err(Stop::from),
    };
    match opened {
        Ok(session) => {
            prepared.report_to(&session);
            Ok((session, prepared))
        }
        Err(stop) => {
            prepared.abandon().await;
            Err(stop)
        }
    }
}

/// Gives the task to the attempt's session, and waits for the end of its turn.
async fn work(race: &Arc<Race>, number: usize, session: &Arc<Session>) -> Result<(), Stop> {
    let parent = &race.attempts.session;
    race.attempts.update_attempt(number, |attempt| {
        attempt.status = Status::Working;
        attempt.session = Some(session.id.to_string());
        attempt.folder = Some(session.cwd.clone());
    });
    session.spending.share_limits_of(parent.spending.clone());
    session.attach(Arc::new(Relay { race: race.clone(), number }));
    session.set_title(&format!("Attempt {number}: {}", mcode_session::title_of(&race.task.prompt)))?;
    if race.task.fork_at.is_some() {
        let old = parent.cwd.display();
        let new = session.cwd.display();
        session.inbox.remind(format!("You now work in {new}, a copy of {old}. Change no file in {old} any more."));
    }
    if let Some(check) = &race.task.check {
        let check = fenced("sh", check);
        session
            .inbox
            .remind(format!("Your work is used only if this command succeeds once you have finished:\n{check}"));
    }
    let prompt = Prompt { id: MessageId::random(), ..race.task.prompt.clone() };
    let options = TurnOptions { output_schema: parent.spending.turn_options().output_schema, ..TurnOptions::default() };
    let handle = session.submit(Submission { options, ..Submission::new(prompt, Delivery::Queue) })?;
    let turn = async {
        handle.entered.await.unwrap_or(Err(Stop::Cancelled))?;
        match handle.ended.await.map_or(Stop::Cancelled, |end| end.stop) {
            Stop::Finished => Ok(()),
            stop => Err(stop),
        }
    };
    race.stop.run_until_cancelled(turn).await.unwrap_or_else(|| {
        session.cancel();
        Err(Stop::Cancelled)
    })
}

/// Runs the check, if there is one. The first attempt to pass it wins, and stops the others.
async fn judge(race: &Race, number: usize, session: &Arc<Session>, worktree: &Worktree) {
    let attempts = &race.attempts;
    let Some(command) = &race.task.check else {
        return attempts.update_attempt(number, |attempt| attempt.status = Status::Finished);
    };
    attempts.update_attempt(number, |attempt| attempt.status = Status::Checking);
    let verdict = check::run(session, worktree, command, &race.stop).await;
    if race.stop.is_cancelled() {
        return;
    }
    match verdict {
        Ok(()) => {
            race.stop.cancel();
            attempts.update(|run| {
                run.winner = Some(number);
                run.attempts[number - 1].status = Status::Passed;
            });
        }
        Err(output) => {
            let cause = check::end_on_one_line(&output);
            attempts.session.notify(Severity::Info, format!("Attempt {number} failed the check: {cause}"));
            attempts.update_attempt(number, |attempt| {
                attempt.status = Status::CheckFailed;
                attempt.problem = Some(output);
            });
        }
    }
}

async fn list_changes(race: &Race, number: usize, worktree: &Worktree) {
    match apply::list_changes(worktree.clone()).await {
        Ok(files) => {
            race.attempts.update_attempt(number, |attempt| attempt.set_files(files, race.task.check.as_deref()))
        }
        Err(Failure { message: cause, .. }) => {
            race.attempts
                .session
                .notify(Severity::Warning, format!("The changes of attempt {number} cannot be read: {cause}"));
        }
    }
}

impl Attempt {
    fn set_files(&mut self, files: Vec<apply::ChangedFile>, check: Option<&str>) {
        self.file_count = files.len();
        self.added_lines = files.iter().map(|file| file.added_lines).sum();
        self.removed_lines = files.iter().map(|file| file.removed_lines).sum();
        let changed = |apply::ChangedFile { path, added_lines, removed_lines }| ChangedFile {
            is_test: is_test_file(&path, check),
            path,
            added_lines,
            removed_lines,
        };
        self.files = files.into_iter().map(changed).collect();
        self.files.sort_by_key(|file| !file.is_test);
        self.files.truncate(MAX_LISTED_FILES);
    }
}

/// Returns `None` for a turn that has finished or was stopped.
fn describe_failure(stop: &Stop) -> Option<String> {
    let cause = match stop {
        Stop::Finished | Stop::Cancelled => return None,
        Stop::Failed(failure) => &failure.message,
        Stop::Refusal => "the model or a hook refused the task",
        Stop::OutputLimit => "the output limit cut its answer",
        Stop::Limit(Limit::Steps) => "the attempts have used up their steps",
        Stop::Limit(Limit::Tokens) => "the attempts have used up their tokens",
        Stop::Limit(Limit::Cost) => "the attempts have used up their money",
    };
    Some(cause.to_owned())
}

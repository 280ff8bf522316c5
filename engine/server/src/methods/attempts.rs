//! `_mcode/attempts/*`.

use mcode_attempts::{ChangedFile, Outcome, Status};
use mcode_protocol::ext::attempts::*;
use mcode_protocol::{Router, v2};
use mcode_session::{Session, SessionEvent, SessionId};
use mcode_worktrees::apply::Request;

use super::worktree::{on_conflict, wire_report};
use crate::link::{Link, wire_error, wire_id};
use crate::{acp, joining};

pub(super) fn register(router: &mut Router<Link>) {
    router.on(GET, async |link, request| {
        let session = link.session(&request.session_id)?;
        Ok(describe(&session, &*mcode_attempts::Attempts::of(&session).map_err(wire_error)?))
    });
    router.on(PICK, async |link, request| {
        let attempts = mcode_attempts::Attempts::of(&*link.session(&request.session_id)?).map_err(wire_error)?;
        let Pick { number, preview, conflicts, confirmed, .. } = request;
        let request =
            Request { is_preview: preview, on_conflict: on_conflict(conflicts), confirmed, ..Request::default() };
        attempts.pick(number, request).await.map(wire_report).map_err(wire_error)
    });
}

pub(super) fn forward_event(link: &Link, session: &Session, event: SessionEvent<'_>) {
    if let SessionEvent::Feature(news) = event
        && let Some(attempts) = news.downcast_ref::<mcode_attempts::Attempts>()
    {
        let update = describe(session, attempts);
        // No client has opened these sessions, but one of another engine may want to watch or stop them.
        for id in update.run.iter().flat_map(|run| &run.attempts).filter_map(|attempt| attempt.session_id.as_ref()) {
            if let Some(open) = crate::lifetime::find_live(link.engine(), &SessionId(id.0.clone())) {
                joining::listen(&link.server, &open);
            }
        }
        link.notify_extension(UPDATE, &update);
    }
}

fn describe(session: &Session, attempts: &mcode_attempts::Attempts) -> Attempts {
    let run = attempts.latest().map(|run| AttemptRun {
        check: run.check,
        attempts: run.attempts.into_iter().map(describe_attempt).collect(),
        winner: run.winner,
        outcome: run.outcome.map(|outcome| match outcome {
            Outcome::Applied => AttemptsOutcome::Applied,
            Outcome::NotApplied => AttemptsOutcome::NotApplied,
            Outcome::NonePassed => AttemptsOutcome::NonePassed,
            Outcome::AwaitsPick => AttemptsOutcome::AwaitsPick,
            Outcome::Stopped => AttemptsOutcome::Stopped,
        }),
    });
    Attempts { session_id: wire_id(session), run }
}

fn describe_attempt(attempt: mcode_attempts::Attempt) -> Attempt {
    let file = |ChangedFile { path, added_lines, removed_lines, is_test }| AttemptFile {
        path,
        added_lines,
        removed_lines,
        test: is_test,
    };
    Attempt {
        number: attempt.number,
        model: attempt.model,
        status: match attempt.status {
            Status::Starting => AttemptStatus::Starting,
            Status::Working => AttemptStatus::Working,
            Status::Checking => AttemptStatus::Checking,
            Status::Finished => AttemptStatus::Finished,
            Status::Passed => AttemptStatus::Passed,
            Status::CheckFailed => AttemptStatus::CheckFailed,
            Status::Failed => AttemptStatus::Failed,
            Status::Stopped => AttemptStatus::Stopped,
        },
        session_id: attempt.session.map(v2::SessionId::new),
        step: attempt.step,
        answer: attempt.answer,
        problem: attempt.problem,
        files: attempt.files.into_iter().map(file).collect(),
        file_count: attempt.file_count,
        added_lines: attempt.added_lines,
        removed_lines: attempt.removed_lines,
        spent: acp::spent(&attempt.spent),
        duration_ms: attempt.duration_ms,
    }
}

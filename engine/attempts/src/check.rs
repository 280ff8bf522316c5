//! Runs the user's check in an attempt's worktree.

use std::sync::Arc;

use mcode_agent::{CallOutcome, CancellationToken};
use mcode_host::text::{one_line, tail};
use mcode_model::Content;
use mcode_session::Session;
use mcode_worktrees::Worktree;
use serde_json::json;

use crate::Attempts;

const TIME_LIMIT_MS: u64 = 60 * 60 * 1000;
const MAX_OUTPUT_BYTES: usize = 2000;
/// The last line is the exit code, so one line would say little.
const LAST_LINES: usize = 3;

/// Runs `command` as one of the model's own, so that the same sandbox, rules and hooks hold for it. If it does not
/// succeed, the error is the end of its output.
pub(crate) async fn run(
    session: &Arc<Session>,
    worktree: &Worktree,
    command: &str,
    stop: &CancellationToken,
) -> Result<(), String> {
    let added_by_attempt = worktree.added_files().await.map_err(|error| error.to_string())?;
    let verdict = run_command(session, command, stop).await;
    // A report or a cache that the check has left behind is no part of the attempt's work.
    worktree.delete_added_files_except(added_by_attempt).await.map_err(|error| error.to_string())?;
    verdict.map_err(|output| tail(output.trim_end(), MAX_OUTPUT_BYTES).to_owned())
}

async fn run_command(session: &Arc<Session>, command: &str, stop: &CancellationToken) -> Result<(), String> {
    let arguments = json!({"command": command, "timeout_ms": TIME_LIMIT_MS});
    let record = session.call_tool(None, "bash", &arguments, stop).await.map_err(|failure| failure.message)?.record;
    let has_ended = !record.details["processOutput"]["exitCode"].is_null();
    let running_task = if has_ended { None } else { record.details["taskId"].as_str() };
    let Some(task) = running_task else {
        let has_passed = record.outcome == CallOutcome::Succeeded && has_ended;
        return if has_passed {
            Ok(())
        } else {
            Err(without_advice_on_tasks(&Content::text_of(&record.result.content)))
        };
    };
    // A long command goes on in the background.
    let waiter = Attempts::of(session).map_err(|failure| failure.message)?.tasks.waiter(task)?;
    stop.run_until_cancelled(waiter.task().wait_for_end()).await;
    let has_passed = waiter.task().status() == mcode_tasks::Status::Succeeded;
    let output = Content::text_of(&waiter.report(None).await.content);
    if has_passed { Ok(()) } else { Err(session.secrets().mask(&output).into_owned()) }
}

/// A result may end with a note for the model, on the processes that the command has left running.
fn without_advice_on_tasks(result: &str) -> String {
    let is_advice = |line: &&str| line.starts_with('[') && line.contains("task_output");
    result.lines().filter(|line| !is_advice(line)).collect::<Vec<_>>().join("\n")
}

/// The end of a check's output, on one line.
pub(crate) fn end_on_one_line(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    one_line(tail(&lines[lines.len().saturating_sub(LAST_LINES)..].join(" "), 300), 300)
}

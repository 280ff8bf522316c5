//! One run of a subagent, from waiting for a free slot to its report.

use std::path::PathBuf;
use std::sync::Arc;

use mcode_agent::{Failure, FailureKind, Prompt, Severity, Stop};
use mcode_host::text::head;
use mcode_model::Content;
use mcode_session::{
    Delivery, OpenRequest, Session, SessionEvent, SessionId, SessionOptions, Submission, SystemPrompt,
};
use mcode_tasks::Task;
use mcode_worktrees::{Checkout, FilterRunner};

use crate::agent_types;
use crate::interrupted;
use crate::subagent::{Assignment, Outcome, Status, Subagent};
use crate::subagents::Subagents;
use crate::worktree::commit_and_clean_up;

const MAX_REPORT_BYTES: usize = 32 * 1024;

pub(crate) async fn run(subagents: Arc<Subagents>, subagent: Arc<Subagent>) -> Outcome {
    let Some(_slot) = subagent.stop.run_until_cancelled(subagents.slots.acquire()).await else {
        return Outcome::new(Status::Stopped, "It was stopped before it began.");
    };
    loop {
        let worktree = subagent.assignment.lock().worktree.clone();
        let outcome = match worktree {
            Some(worktree) => work_in_worktree(&subagents, &subagent, &worktree).await,
            None => work_in(&subagents, &subagent, subagents.parent.cwd.clone()).await.unwrap_or_else(could_not_run),
        };
        // A message that came while the subagent's session was closing still gets its answer.
        if outcome.status != Status::Finished || subagent.pending_messages.lock().is_empty() {
            return outcome;
        }
    }
}

fn could_not_run(failure: Failure) -> Outcome {
    Outcome::new(Status::Failed, format!("It could not run: {failure}"))
}

/// Checks `worktree` out, has the subagent work there, and commits its changes. The report says where they are.
async fn work_in_worktree(subagents: &Subagents, subagent: &Subagent, worktree: &Checkout) -> Outcome {
    let parent = &subagents.parent;
    let filters = FilterRunner::new(parent.clone(), worktree.folder.clone(), subagent.stop.clone());
    let mut notes = Vec::new();
    let work = async {
        let checkout = worktree.fill_from_branch(&filters).await.map_err(Failure::invalid)?;
        interrupted::mark_in_use(parent, subagent.id(), worktree)?;
        notes = checkout.warnings;
        subagent.pending_messages.lock().extend(notes.iter().map(|warning| format!("[{warning}]")));
        work_in(subagents, subagent, checkout.cwd).await
    };
    let Outcome { status, report } = work.await.unwrap_or_else(could_not_run);
    notes.push(commit_and_clean_up(worktree, subagent.description(), &filters).await);
    let notes = notes.join(" ");
    if status != Status::Finished {
        // The user is told directly, because the model may get no turn in which to pass this on.
        let text = format!("The subagent “{}” did not finish. {notes}", subagent.description());
        let _ = parent.record_notice(Severity::Warning, text);
    }
    // If this fails, the only harm is that the worktree is mentioned again when the session is resumed.
    let _ = interrupted::mark_reported(parent, subagent.id());
    Outcome::new(status, format!("{report}\n\n[{notes}]"))
}

/// Opens the subagent's session in `folder`, runs one turn there, and closes the session again.
async fn work_in(subagents: &Subagents, subagent: &Subagent, folder: PathBuf) -> Result<Outcome, Failure> {
    let assignment = subagent.assignment.lock().clone();
    let child = open_session(&subagents.parent, &assignment, folder).await?;
    subagent.assignment.lock().session_id = Some(child.id.0.clone());
    *subagent.open_session.lock() = Some(child.clone());
    let (Ok(stop) | Err(stop)) = run_turn(subagents, subagent, &child).await;
    if stop != Stop::Finished {
        child.cancel();
    }
    let answer = child.last_answer().await;
    child.close().await;
    Ok(outcome_of_turn(&stop, &answer))
}

/// Submits the subagent's pending messages to its session `child`. Returns why the turn ended, or why it did not start.
async fn run_turn(subagents: &Subagents, subagent: &Subagent, child: &Arc<Session>) -> Result<Stop, Stop> {
    subagents.save_assignment(subagent)?;
    let prompt = std::mem::take(&mut *subagent.pending_messages.lock()).join("\n\n");
    let mut handle = child.submit(Submission::new(Prompt::new(vec![Content::Text(prompt)]), Delivery::Queue))?;
    subagents.tasks.notify_clients(subagent);
    if !subagent.stop.is_cancelled()
        && let Some(call) = subagent.waiting_call.lock().as_deref()
    {
        subagents.parent.emit(SessionEvent::Delegated { call, to: &child.id });
    }
    let ended = async {
        handle.entered.await.unwrap_or(Err(Stop::Cancelled))?;
        Ok((&mut handle.ended).await.map_or(Stop::Cancelled, |end| end.stop))
    };
    subagent.stop.run_until_cancelled(ended).await.unwrap_or(Ok(Stop::Cancelled))
}

/// Creates the subagent's session, or resumes it for a follow-up.
///
/// The model and the effort are those that the call named, or else those of the subagent's type, or else the parent's.
async fn open_session(parent: &Arc<Session>, assignment: &Assignment, cwd: PathBuf) -> Result<Arc<Session>, Failure> {
    let agent_type = agent_types::named(parent, &assignment.agent_type).map_err(Failure::invalid)?;
    let parent_model = parent.model()?;
    let options = |model: String, effort: Option<String>| SessionOptions {
        model: Some(model),
        effort,
        mode: agent_type.is_read_only.then(|| "plan".to_owned()),
        system_prompt: SystemPrompt { replace: None, append: Some(agent_types::instructions(parent, &agent_type)) },
        unattended: parent.options.unattended,
        ..SessionOptions::default()
    };
    let request = || match &assignment.session_id {
        Some(id) => OpenRequest::Resume(SessionId(id.clone())),
        None => {
            OpenRequest::Subagent { parent: parent.clone(), cwd: cwd.clone(), title: assignment.description.clone() }
        }
    };
    let inherited =
        options(parent_model.reference(), assignment.effort.clone().or_else(|| parent_model.effort.clone()));
    let model = assignment.model.clone().or_else(|| agent_type.model.clone());
    let effort = assignment.effort.clone().or_else(|| agent_type.effort.clone());
    let preferred = match model {
        Some(model) => options(model, effort),
        None => SessionOptions { effort: effort.or_else(|| inherited.effort.clone()), ..inherited.clone() },
    };
    let child = match parent.engine.open(request(), preferred).await {
        // A type that was written for another product may name a model or an effort that does not exist here.
        Err(failure) if assignment.model.is_none() && failure.kind != FailureKind::Storage => {
            parent.engine.open(request(), inherited).await?
        }
        opened => opened?,
    };
    child.feature_state.put(Arc::new(agent_type));
    Ok(child)
}

/// The outcome of a subagent's turn that ended with `stop`, where `answer` is the last text that its model wrote.
fn outcome_of_turn(stop: &Stop, answer: &str) -> Outcome {
    let cut_note =
        if answer.len() > MAX_REPORT_BYTES { "\n[The report is cut here. Ask it for the rest.]" } else { "" };
    let answer = format!("{}{cut_note}", head(answer.trim(), MAX_REPORT_BYTES));
    let (status, cause) = match stop {
        Stop::Finished if answer.is_empty() => return Outcome::new(Status::Finished, "It gave no report."),
        Stop::Finished => return Outcome::new(Status::Finished, answer),
        Stop::Cancelled => (Status::Stopped, "It was stopped".to_owned()),
        Stop::Refusal => (Status::Failed, "The task was refused".to_owned()),
        Stop::OutputLimit | Stop::Limit(_) => (Status::Failed, "It reached a limit".to_owned()),
        Stop::Failed(failure) => (Status::Failed, format!("It failed ({failure})")),
    };
    let partial_answer = if answer.is_empty() { answer } else { format!(" Its last words:\n{answer}") };
    Outcome::new(status, format!("{cause}, and may have done part of the work.{partial_answer}"))
}

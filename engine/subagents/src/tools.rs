//! The `task` and `task_append` tools.

use std::sync::Arc;

use mcode_agent::{Access, Action, CallContext, Intent, Tool, ToolFailure, ToolKind, ToolOutput};
use mcode_agent::{async_trait, parse_arguments, tool_spec};
use mcode_host::text::one_line;
use mcode_model::ToolSpec;
use mcode_session::Registry;
use mcode_tasks::{SENT_TO_BACKGROUND, Task};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::agent_types;
use crate::subagent::{Assignment, Status, Subagent};
use crate::subagents::Subagents;
use crate::worktree::describe_plan;

const NEEDS_REPOSITORY: &str = "A worktree needs a git repository. Leave `worktree` out.";

const TASK_DESCRIPTION: &str = "Hand a self-contained task to a subagent and get its report. It sees none of this \
                                conversation.";

pub(crate) fn register(subagents: &Arc<Subagents>, registry: &mut Registry) {
    registry.tool(StartTask(subagents.clone()));
    registry.tool(TaskAppend(subagents.clone()));
}

struct StartTask(Arc<Subagents>);

#[derive(Deserialize, JsonSchema)]
struct TaskArguments {
    description: String,
    prompt: String,
    /// explore (read-only), worker or verifier
    agent_name: String,
    model: Option<String>,
    effort: Option<String>,
    #[serde(default)]
    run_in_background: bool,
    /// Work on a new git branch off HEAD, apart from your files
    #[serde(default)]
    worktree: bool,
}

#[async_trait]
impl Tool for StartTask {
    fn spec(&self) -> ToolSpec {
        tool_spec::<TaskArguments>("task", TASK_DESCRIPTION)
    }

    fn runs_in_parallel(&self, _arguments: &Value) -> bool {
        true
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let task = parse_arguments::<TaskArguments>(arguments)?;
        let subagents = self.0.clone();
        let parent = &subagents.parent;
        refuse_blank(&task.prompt)?;
        let description = if task.description.trim().is_empty() { &task.prompt } else { &task.description };
        let assignment = Assignment {
            agent_type: agent_types::named(parent, task.agent_name.trim())?.name,
            description: one_line(description, 100),
            model: task.model.filter(|model| !model.is_empty()),
            effort: task.effort.filter(|effort| !effort.is_empty()),
            worktree: if task.worktree {
                Some(mcode_worktrees::Checkout::plan(parent).ok_or(NEEDS_REPOSITORY)?)
            } else {
                None
            },
            session_id: None,
        };
        // The gate judges each call that the subagent makes. So this call needs permission only to create a worktree.
        let access = assignment
            .worktree
            .as_ref()
            .map(|worktree| Access::Internal { tool: "task", effect: describe_plan(worktree) });
        let title = format!("{}: {}", assignment.agent_type, assignment.description);
        Ok(Action::new(Intent::new(ToolKind::Think, title, access), async move |_| {
            let subagent = subagents.create(assignment, task.prompt).map_err(|failure| failure.message)?;
            if task.run_in_background {
                return Ok(started_in_background(&subagent));
            }
            wait_for_report(&subagents, &subagent, &call).await
        }))
    }
}

fn refuse_blank(message: &str) -> Result<(), ToolFailure> {
    if message.trim().is_empty() { Err("Say what the subagent is to do.".into()) } else { Ok(()) }
}

fn started_in_background(subagent: &Subagent) -> ToolOutput {
    ToolOutput::text(works_in_background(subagent))
}

fn works_in_background(subagent: &Subagent) -> String {
    format!("[{} works in the background. You will get its report when it ends.]", subagent.id())
}

/// Waits for `subagent` to end, and returns its report as the result of `call`.
async fn wait_for_report(
    subagents: &Subagents,
    subagent: &Subagent,
    call: &CallContext,
) -> Result<ToolOutput, ToolFailure> {
    let waiter = subagents.tasks.waiter(subagent.id())?;
    *subagent.waiting_call.lock() = Some(call.request.id.clone());
    // When the user interrupts the call, this future is dropped, and the subagent has to stop too.
    let stop_on_drop = subagent.stop.clone().drop_guard();
    let has_ended = tokio::select! {
        biased;
        _ = subagent.wait_for_end() => true,
        // A program cannot go on without the report.
        () = subagents.tasks.sent_to_background(), if !call.request.from_program => false,
    };
    stop_on_drop.disarm();
    if !has_ended {
        *subagent.waiting_call.lock() = None;
        return Ok(ToolOutput::text(format!("{SENT_TO_BACKGROUND}\n{}", works_in_background(subagent))));
    }
    Ok(ToolOutput { is_error: subagent.detailed_status() != Status::Finished, ..waiter.report(None).await })
}

struct TaskAppend(Arc<Subagents>);

#[derive(Deserialize, JsonSchema)]
struct AppendArguments {
    task_id: String,
    content: String,
    #[serde(default)]
    run_in_background: bool,
}

#[async_trait]
impl Tool for TaskAppend {
    fn spec(&self) -> ToolSpec {
        tool_spec::<AppendArguments>("task_append", "Message a subagent, working or ended.")
    }

    fn runs_in_parallel(&self, _arguments: &Value) -> bool {
        true
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let AppendArguments { task_id, content, run_in_background } = parse_arguments(arguments)?;
        let subagents = self.0.clone();
        refuse_blank(&content)?;
        let intent = Intent::new(ToolKind::Think, format!("Message {}", one_line(&task_id, 80)), []);
        Ok(Action::new(intent, async move |_| {
            let subagent = subagents.send_message(task_id.trim(), content).map_err(|failure| failure.message)?;
            if run_in_background {
                return Ok(started_in_background(&subagent));
            }
            wait_for_report(&subagents, &subagent, &call).await
        }))
    }
}

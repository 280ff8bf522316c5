//! `/tasks`: the subagents and the commands that run in the background.

use std::time::Duration;

use mcode_client::transcript::OutputTail;
use mcode_language::{t, translate};
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::task::{self, InTask, Task, TaskOutputRequest};

use super::refresh::Refresh;
use super::subagents;
use crate::chat::Chat;
use crate::text::{self, span};
use crate::transcript::output;
use crate::widgets::{Body, Item, List, ListEvent, Page};
use crate::{FlowResult, Ui, format, style};

#[derive(Clone)]
enum BackgroundTask {
    Command(InTask),
    Subagent(String),
}

pub async fn browse(ui: Ui, _: String) -> FlowResult {
    let session_id = ui.session_id().await;
    let list = ui.open(
        List::new(t!("Tasks"), [])
            .when_empty(t!("Nothing runs in the background"))
            .enter_label(t!("open"))
            .key("s", t!("stop")),
    );
    loop {
        let refresh = Refresh::begin(&ui);
        let agents = subagents::list(&ui, &session_id).await?;
        let has_running_agent = agents.iter().any(subagents::is_unfinished);
        let agents = agents.into_iter().map(|agent| {
            Item::new(subagents::name(&agent), BackgroundTask::Subagent(agent.id.clone()))
                .detail(subagents::describe_state(&agent))
        });
        let tasks = ui.call(task::LIST, InSession { session_id: session_id.clone() }).await?.tasks;
        let item = |task: &Task| {
            let name = InTask { session_id: session_id.clone(), task_id: task.id.clone() };
            Item::new(text::first_line(&task.command), BackgroundTask::Command(name)).detail(describe_state(task))
        };
        list.update(|list| list.set_items(agents.chain(tasks.iter().map(item))));
        let is_running = has_running_agent || tasks.iter().any(|task| task.end.is_none());
        match refresh.next(&list, is_running).await {
            Ok(None) => return Ok(()),
            Ok(Some(ListEvent::Picked(BackgroundTask::Command(task)))) => watch(&ui, task).await?,
            Ok(Some(ListEvent::Picked(BackgroundTask::Subagent(id)))) => subagents::watch(&ui, &session_id, id).await?,
            Ok(Some(ListEvent::Shortcut(_, Some(BackgroundTask::Command(task))))) => {
                ui.call(task::STOP, task).await?;
            }
            Ok(Some(ListEvent::Shortcut(_, Some(BackgroundTask::Subagent(id))))) => {
                subagents::stop(&ui, &session_id, id).await?
            }
            _ => {}
        }
    }
}

/// Returns whether the chat waits for a command or a subagent that [`send_to_background`] could let go on alone.
pub fn has_foreground_work(chat: &Chat) -> bool {
    const TOOLS: [&str; 3] = ["bash", "task", "task_append"];
    let has_waiting_call = chat.state.transcript.unfinished_calls().any(|call| TOOLS.contains(&&*call.name));
    chat.state.shell_started_at.is_some() || has_waiting_call
}

pub async fn send_to_background(ui: Ui) -> FlowResult {
    let moved = ui.call(task::BACKGROUND, ui.in_session().await).await?;
    let message = match moved.count {
        0 => t!("Nothing is running that could go to the background"),
        _ => t!("Sent to the background · /tasks shows it"),
    };
    ui.with(|app| app.view.flash(message));
    Ok(())
}

/// Shows a command's output, refreshed as it runs, until the user closes it.
async fn watch(ui: &Ui, name: InTask) -> FlowResult {
    let page = ui.open(Page::new(t!("Task {id}", id = name.task_id), "").key("s", t!("stop")).follow_end());
    loop {
        let refresh = Refresh::begin(ui);
        let request =
            TaskOutputRequest { session_id: name.session_id.clone(), task_id: name.task_id.clone(), offset: 0 };
        let mut output = OutputTail::default();
        let read = ui.call(task::OUTPUT, request).await?;
        output.push(&read.text);
        let is_running = read.task.end.is_none();
        let has_failed = read.task.end.as_ref().is_some_and(|end| end.exit_code != Some(0));
        let color = if has_failed { style::BAD } else { style::DIM };
        let draw = move |width| {
            let mut rows =
                text::wrap_with_marker(span("$ ", style::DIM), &text::rows(&read.task.command, style::BOLD), width);
            rows.extend(output::all_rows(&output, &"".into(), style::PLAIN, width));
            rows.push(text::row(describe_state(&read.task), color));
            rows
        };
        page.update(|page| page.set_body(Body::from_fn(draw)));
        match refresh.next(&page, is_running).await {
            Ok(None) => return Ok(()),
            Ok(Some(_)) => {
                ui.call(task::STOP, name.clone()).await?;
            }
            Err(_) => {}
        }
    }
}

fn describe_state(task: &Task) -> String {
    let took = format::duration(Duration::from_millis(task.elapsed_ms));
    format!("{} · {took}", task.end.as_ref().map_or(t!("running").into(), |end| translate(&end.summary)))
}

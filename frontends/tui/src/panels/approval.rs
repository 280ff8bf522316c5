//! A request for permission: the command, diff or plan, the reason, and the choices.

use std::path::PathBuf;

use mcode_protocol::ext::session::DecisionMeta;
use mcode_protocol::meta;
use mcode_protocol::v2::{
    CancelledPermissionOutcome, PermissionOption, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, RequestPermissionSubject, SelectedPermissionOutcome, ToolKind,
};

use crate::diff::Patch;
use crate::text::{self, span};
use crate::transcript::Tool;
use crate::widgets::{Body, Choice, Menu};
use crate::{Ui, style};

const DETACH: &str = "Detach, and answer later";

pub fn is_plan(request: &RequestPermissionRequest) -> bool {
    subject(request).kind == ToolKind::SwitchMode
}

/// Esc refuses and stops the turn, so that the user can say what to do instead.
pub async fn ask(ui: &Ui, mut request: RequestPermissionRequest) -> RequestPermissionResponse {
    refuse_by_third(&mut request.options);
    let menu = ui.open(menu(&request, ui.with(|app| app.cwd.clone())));
    while let Some(answer) = menu.next().await {
        if let Some(option) = answer.chosen.first().and_then(|index| request.options.get(*index)) {
            let selected = RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()));
            let decision = DecisionMeta { guidance: Some(answer.text).filter(|text| !text.is_empty()) };
            return RequestPermissionResponse::new(selected).meta(meta::of(&decision));
        }
        // The question stays unanswered, for whoever attaches.
        if let Err(failure) = super::leaving::detach(ui.clone(), String::new()).await {
            ui.report(failure);
        }
    }
    ui.with(|app| app.interrupt());
    RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled(CancelledPermissionOutcome::new()))
}

/// In MiniMax Code 3 refuses, and a hand that is used to that must not grant something for good.
fn refuse_by_third(options: &mut [PermissionOption]) {
    if let Some(refusal @ 3..) = options.iter().position(|option| option.kind == PermissionOptionKind::RejectOnce) {
        options[2..=refusal].rotate_right(1);
    }
}

fn subject(request: &RequestPermissionRequest) -> Tool {
    let mut tool = Tool::new(String::new());
    match request.subject.clone() {
        Some(RequestPermissionSubject::ToolCall(subject)) => tool.apply(subject.tool_call),
        Some(RequestPermissionSubject::Command(subject)) => {
            (tool.kind, tool.title) = (ToolKind::Execute, subject.command)
        }
        _ => tool.title.clone_from(&request.title),
    }
    tool
}

fn menu(request: &RequestPermissionRequest, cwd: PathBuf) -> Menu {
    let tool = subject(request);
    let tone = if tool.kind == ToolKind::SwitchMode { style::SPECIAL } else { style::WARN };
    let title = match tool.kind {
        ToolKind::Execute => "Run this command?",
        ToolKind::SwitchMode => &request.title,
        _ if !tool.patch.is_empty() => "Make this change?",
        _ if tool.name == "task" => "Start this subagent?",
        _ => "Allow this?",
    };
    let choice = |option: &PermissionOption| match option.kind {
        PermissionOptionKind::RejectOnce => {
            Choice::new(&option.name).with_text("Say what to do instead, or just Enter")
        }
        _ => Choice::new(&option.name),
    };
    Menu::new(title, body(tool, cwd), request.options.iter().map(choice).chain([Choice::new(DETACH)]))
        .footnote(request.description.as_deref().unwrap_or_default())
        .tone(tone)
        .escape("stop")
}

fn body(tool: Tool, cwd: PathBuf) -> Body {
    match tool.kind {
        ToolKind::SwitchMode => Body::markdown(tool.output.text()),
        ToolKind::Execute => Body::drawn(move |width| {
            text::hanging(span("$ ", style::DIM), &text::rows(&tool.title, style::PLAIN), width)
        }),
        _ if !tool.patch.is_empty() => {
            Body::drawn(move |width| Patch::parse(&tool.patch).render(&cwd, width, usize::MAX, true).0)
        }
        _ => [&tool.title, &tool.input, tool.output.text()].join("\n").replace("\n\n", "\n").trim().into(),
    }
}

//! `/btw`: a temporary fork for a question on the side, while the main session keeps working.

use mcode_language::t;
use mcode_protocol::acp;
use mcode_protocol::ext::session::OpenMeta;
use mcode_protocol::v2::{SessionId, StopReason};

use crate::app::App;
use crate::keys::Action;
use crate::text::{self, Row, span};
use crate::{FlowResult, Ui, style};

/// Links a side chat to its main session. One of the two is in view, and the other is in [`App::other_chats`].
#[derive(Clone)]
pub struct SideChat {
    pub id: SessionId,
    main_id: SessionId,
}

/// From the main session, this always makes a new fork, so that the side chat knows everything up to now.
pub async fn btw(ui: Ui, question: String) -> FlowResult {
    let main_id = ui.session_id().await;
    if !ui.with(|app| is_in_view(app)) {
        ui.with(close);
        let request = ui.with(|app| {
            let mode = Some(app.chat.state.options.mode().to_owned());
            app.fork_request(main_id.clone(), &OpenMeta { side: true, mode, ..app.open_meta_without_overrides() })
        });
        let fork = ui.call(acp::FORK_SESSION, request).await?;
        ui.with(|app| {
            app.chat_mut(&fork.session_id).state.set_options_and_commands(fork.config_options, fork.available_commands);
            app.side_chat = Some(SideChat { id: fork.session_id, main_id });
            switch_view(app);
        });
    }
    if !question.is_empty() {
        ui.send_text(question);
    }
    Ok(())
}

pub async fn parent(ui: Ui, _: String) -> FlowResult {
    ui.with(|app| if is_in_view(app) { switch_view(app) } else { app.view.flash(t!("This is the main session")) });
    Ok(())
}

/// Returns whether the chat in view is the side chat.
pub fn is_in_view(app: &App) -> bool {
    app.side_chat.as_ref().is_some_and(|side| app.chat.has_id(&side.id))
}

/// Returns whether `session_id` is the session from which the side chat was started.
pub fn is_main(app: &App, session_id: &SessionId) -> bool {
    app.side_chat.as_ref().is_some_and(|side| side.main_id == *session_id)
}

/// Switches from the main session to the side chat, or back.
pub fn switch_view(app: &mut App) {
    let Some(side) = app.side_chat.clone() else { return app.view.flash(t!("Start a side chat with /btw first")) };
    let (session_id, name) =
        if is_in_view(app) { (side.main_id, t!("Main session")) } else { (side.id, t!("Side chat")) };
    app.switch_to_chat(&session_id);
    app.chat.scrollback.add_heading(text::row(format!("◆ {name}"), style::SPECIAL.patch(style::BOLD)));
}

/// Discards the side chat, if there is one, and leaves the main session in view.
pub fn close(app: &mut App) {
    if is_in_view(app) {
        switch_view(app);
    }
    if let Some(side) = app.side_chat.take() {
        app.close_other_chat(side.id);
    }
}

/// While there is a side chat, returns the row that says what the chat out of view is doing.
pub fn status_rows(app: &App, width: usize) -> Vec<Row> {
    text::wrap_with_marker("  ".into(), status_row(app).as_slice(), width)
}

fn status_row(app: &App) -> Option<Row> {
    let side = app.side_chat.as_ref()?;
    let is_in_side_chat = is_in_view(app);
    let other_id = if is_in_side_chat { &side.main_id } else { &side.id };
    let other = app.other_chats.iter().find(|chat| chat.has_id(other_id))?;
    // Each pair says it of the main session, and of the side chat.
    let (texts, color) = match &other.state.last_stop_reason {
        _ if other.state.turn.is_waiting_for_user => ([t!("main needs you"), t!("side chat needs you")], style::WARN),
        _ if other.is_busy() => ([t!("main is working"), t!("side chat is working")], style::DIM),
        None | Some(StopReason::Cancelled) => ([t!("main is idle"), t!("side chat is idle")], style::DIM),
        Some(StopReason::EndTurn) => ([t!("main has finished"), t!("side chat has finished")], style::GOOD),
        Some(_) => ([t!("main has failed"), t!("side chat has failed")], style::BAD),
    };
    let [of_main, of_side_chat] = texts;
    let (own_name, other_state) = if is_in_side_chat { (t!("Side chat"), of_main) } else { (t!("Main"), of_side_chat) };
    let mut key_hints = vec![t!("{key} switches", key = app.keymap.label(Action::SwitchSide))];
    if is_in_side_chat {
        key_hints.push(t!("{key} discards", key = app.keymap.label(Action::Clear)));
    }
    Some(Row::from(vec![
        span(own_name, style::SPECIAL),
        span(" · ", style::DIM),
        span(other_state, color),
        span(format!(" · {}", key_hints.join(" · ")), style::DIM),
    ]))
}

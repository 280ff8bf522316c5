//! `/quit` and `/detach`, and the question before anything else that would stop the session's work.

use mcode_protocol::ext::session;
use mcode_protocol::ext::subagent::SubagentStatus;

use super::side;
use crate::app::App;
use crate::chat::Chat;
use crate::widgets::{Choice, Menu};
use crate::{Outcome, Ui, style};

#[derive(Clone, Copy)]
enum Way {
    Stop,
    Detach,
    Stay,
}

pub async fn quit(ui: Ui, _: String) -> Outcome {
    let way = if ui.with(|app| has_work(app)) { choose_way(&ui).await } else { Way::Stop };
    match way {
        Way::Stop => ui.with(App::quit),
        Way::Detach => detach(ui, String::new()).await?,
        Way::Stay => {}
    }
    Ok(())
}

pub async fn detach(ui: Ui, _: String) -> Outcome {
    ui.with(side::close);
    ui.call(session::DETACH, ui.in_session().await).await?;
    ui.with(|app| {
        app.chat.transcript.note(&format!("The session works on. `{}` returns to it.", app.command_line(&["attach"])));
        app.is_detached = true;
        app.quit();
    });
    Ok(())
}

/// Whether the session in view may be closed for another.
pub async fn is_allowed(ui: &Ui) -> bool {
    !ui.with(|app| has_work(app))
        || ui.confirm("Leave this session?", "What is running in it will stop.", "Leave").await
}

async fn choose_way(ui: &Ui) -> Way {
    let mut ways =
        vec![(Way::Stop, "Stop it and quit"), (Way::Detach, "Detach, and let it work on"), (Way::Stay, "Stay")];
    let would_go_on = ui.with(|app| would_go_on(app));
    ways.retain(|(way, _)| would_go_on || !matches!(way, Way::Detach));
    let menu = Menu::new("The session is still working", "", ways.iter().map(|(_, label)| Choice::new(*label)));
    ui.choose(menu.tone(style::WARN).escape("stay")).await.map_or(Way::Stay, |index| ways[index].0)
}

fn has_work(app: &App) -> bool {
    app.chats().any(Chat::has_work)
}

/// A detached session lasts as long as its turn and its subagents. A side chat or a command does not keep it open.
fn would_go_on(app: &App) -> bool {
    let is_side = |chat: &Chat| app.side.as_ref().is_some_and(|side| chat.id.as_ref() == Some(&side.id));
    let has_subagent = |chat: &Chat| chat.subagents.iter().any(|agent| agent.status == SubagentStatus::Running);
    app.chats().any(|chat| !is_side(chat) && (chat.is_in_turn() || has_subagent(chat)))
}

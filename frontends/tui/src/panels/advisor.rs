//! `/advisor`: the second model that advises the first.

use mcode_language::t;

use super::options;
use crate::widgets::{Item, List, ListEvent};
use crate::{FlowResult, Ui};

pub const ID: &str = "advisor";
const OFF: &str = "off";

pub async fn command(ui: Ui, argument: String) -> FlowResult {
    ui.session_id().await;
    match argument.split_once(' ').unwrap_or((&argument, "")) {
        ("" | "model", filter) => choose(&ui, filter).await,
        (word @ ("default" | "status"), "") => {
            // The engine's own command reads and writes the config.
            ui.send_text(format!("/advisor {word}"));
            Ok(())
        }
        ("on", "") => match set(&ui, "on").await {
            Ok(()) => Ok(()),
            // The engine refuses `on` if the config names no advisor, so the user has to choose one.
            Err(_) => choose(&ui, "").await,
        },
        _ => set(&ui, &argument).await,
    }
}

/// Lets the user pick the advisor among the models whose id contains `filter`.
async fn choose(ui: &Ui, filter: &str) -> FlowResult {
    let models = ui.with(|app| app.chat.state.options.get("model").map(|it| it.values.clone())).unwrap_or_default();
    let current = current(ui).unwrap_or_else(|| OFF.to_owned());
    let models = models.into_iter().filter(|model| model.id.to_lowercase().contains(&filter.to_lowercase()));
    let item = |name: &str, id: &str| Item::new(name, id.to_owned()).current(id == current);
    let items = models.map(|it| item(&it.name, &it.id).detail(it.description)).chain([item(t!("No advisor"), OFF)]);
    // Enter and Ctrl+S mean what they mean in the list of models.
    let list =
        List::new(t!("Advisor"), items).enter_label(t!("use and make default")).key("ctrl+s", t!("this session only"));
    let list = ui.open(list);
    match list.next().await {
        Some(ListEvent::Picked(id)) => set(ui, &id).await.map(|()| ui.send_text("/advisor default")),
        Some(ListEvent::Shortcut(_, Some(id))) => set(ui, &id).await,
        _ => Ok(()),
    }
}

async fn set(ui: &Ui, value: &str) -> FlowResult {
    options::set(ui, ID, value).await?;
    ui.note(&match current(ui) {
        Some(model) => t!("{model} advises this session, and is sent its conversation.", model = model),
        None => t!("This session has no advisor.").to_owned(),
    });
    Ok(())
}

/// Returns the id of the model that advises the session in view.
pub fn current(ui: &Ui) -> Option<String> {
    ui.with(|app| app.chat.state.options.get(ID).map(|setting| setting.current.clone()))
}

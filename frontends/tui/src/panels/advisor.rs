//! `/advisor`: the second model that advises the first.

use super::options;
use crate::widgets::{Item, List, Picked};
use crate::{Outcome, Ui};

pub const ID: &str = "advisor";
const OFF: &str = "off";

pub async fn command(ui: Ui, words: String) -> Outcome {
    ui.session().await;
    match words.split_once(' ').unwrap_or((&words, "")) {
        ("" | "model", filter) => choose(&ui, filter).await,
        (word @ ("default" | "status"), "") => {
            pass_on(&ui, word);
            Ok(())
        }
        ("on", "") if set(&ui, "on").await.is_ok() => Ok(()),
        ("on", "") => choose(&ui, "").await,
        _ => set(&ui, &words).await,
    }
}

async fn choose(ui: &Ui, filter: &str) -> Outcome {
    let models = ui.with(|app| app.chat.setting("model").map(|it| it.values.clone())).unwrap_or_default();
    let current = current(ui).unwrap_or_else(|| OFF.to_owned());
    let models = models.into_iter().filter(|model| model.id.to_lowercase().contains(&filter.to_lowercase()));
    let item = |name: &str, id: &str| Item::new(name, id.to_owned()).current(id == current);
    let items = models.map(|it| item(&it.name, &it.id).detail(it.description)).chain([item("No advisor", OFF)]);
    let list = ui.open(List::new("Advisor", items).enter("use here").key("ctrl+s", "here and in new sessions"));
    match list.next().await {
        Some(Picked::Item(id)) => set(ui, &id).await,
        Some(Picked::Key(_, Some(id))) => options::set(ui, ID, &id).await.map(|()| pass_on(ui, "default")),
        _ => Ok(()),
    }
}

async fn set(ui: &Ui, value: &str) -> Outcome {
    options::set(ui, ID, value).await?;
    ui.note(&match current(ui) {
        Some(model) => format!("{model} advises this session, and is sent its conversation."),
        None => "This session has no advisor.".to_owned(),
    });
    Ok(())
}

pub fn current(ui: &Ui) -> Option<String> {
    ui.with(|app| app.chat.setting(ID).map(|setting| setting.current.clone()))
}

/// The engine has a command of the same name, and the config is its to write.
fn pass_on(ui: &Ui, word: &str) {
    ui.with(|app| app.send(vec![format!("/advisor {word}").into()]));
}

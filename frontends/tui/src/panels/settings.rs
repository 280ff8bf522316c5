//! `/settings` and `/statusline`, which save their choices in `config.yaml`, and `/reload`.

use mcode_language::{lookup, t};
use mcode_protocol::Empty;
use mcode_protocol::ext::ui::{self, Preference, Preferences, SetPreference};

use super::{hotkeys, theme};
use crate::status_line::{self, ITEMS};
use crate::widgets::{Choice, Item, List, ListEvent, Menu};
use crate::{FlowResult, Ui, format};

const SCREEN_MODE_KEY: &str = "tui.mode";

pub async fn browse(ui: Ui, _: String) -> FlowResult {
    let mut list = ui.open(settings_list(&ui).await?);
    while let Some(ListEvent::Picked(preference)) = list.next().await {
        let language = mcode_language::current();
        change(&ui, preference).await?;
        if mcode_language::current() == language {
            let preferences = ui.call(ui::PREFERENCES, Empty {}).await?.preferences;
            list.update(|list| list.set_items(preferences.into_iter().map(item)));
        } else {
            list = ui.open(settings_list(&ui).await?);
        }
    }
    Ok(())
}

async fn settings_list(ui: &Ui) -> FlowResult<List<Preference>> {
    let Preferences { file, preferences } = ui.call(ui::PREFERENCES, Empty {}).await?;
    let intro = t!("These and all other settings are in {file}.", file = format::home_relative(&file));
    Ok(List::new(t!("Settings"), preferences.into_iter().map(item)).intro(intro).enter_label(t!("change")))
}

/// A setting is also found by its English name, so that whoever has switched the language by accident can switch back.
fn item(preference: Preference) -> Item<Preference> {
    let Preference { name, current, .. } = preference.clone();
    let keywords = if lookup(&name) == name { "" } else { &name };
    Item::new(lookup(&name), preference).detail(lookup(&current)).keywords(keywords)
}

async fn change(ui: &Ui, Preference { key, name, current, values }: Preference) -> FlowResult {
    if key == ui::THEME_KEY {
        return theme::choose(ui.clone(), String::new()).await;
    }
    let items = values
        .into_iter()
        .map(|value| Item::new(lookup(&value), value.clone()).keywords(&value).current(value == current));
    match ui.pick(List::new(format!("{} ({key})", lookup(&name)), items).enter_label(t!("save"))).await {
        Some(value) => save(ui, key, value).await,
        None => Ok(()),
    }
}

/// Saves one setting in `config.yaml`, and applies it.
pub async fn save(ui: &Ui, key: String, value: String) -> FlowResult {
    let is_screen_mode = key == SCREEN_MODE_KEY;
    ui.call(ui::SET_PREFERENCE, SetPreference { key, value }).await?;
    if is_screen_mode {
        // The user's new choice wins over the `--tui-mode` that they started with.
        ui.with(|app| app.options.fullscreen = None);
    }
    ui.reload_settings().await
}

/// `/vim` alone switches Vim's modes on if they are off, and off if they are on.
pub async fn vim(ui: Ui, value: String) -> FlowResult {
    let opposite = if ui.with(|app| app.settings.vim) { "off" } else { "on" };
    save(&ui, "tui.vim".into(), if value.is_empty() { opposite.into() } else { value }).await?;
    if ui.with(|app| app.settings.vim) {
        ui.note(t!("Vim's modes are on. Esc leaves Insert mode, and /vim switches them off."));
    } else {
        ui.note(t!("Vim's modes are off."));
    }
    Ok(())
}

/// Lets the user tick the status line's items. Those that stay keep their order, and new ones go last.
pub async fn status_line(ui: Ui, _: String) -> FlowResult {
    let before: Vec<String> =
        ui.with(|app| status_line::chosen_items(&app.settings).into_iter().map(String::from).collect());
    let ticked = (0..ITEMS.len()).filter(|index| before.iter().any(|id| id == ITEMS[*index].id));
    let choices = ITEMS.iter().map(|item| Choice::new(item.id).detail(lookup(item.summary)));
    let Some(answer) = ui.ask(Menu::new(t!("Status line"), "", choices).multi_select(ticked)).await else {
        return Ok(());
    };
    let mut items: Vec<String> = answer.chosen.iter().map(|index| ITEMS[*index].id.to_owned()).collect();
    items.sort_by_key(|id| before.iter().position(|old| old == id).unwrap_or(usize::MAX));
    ui.call(ui::SET_STATUS_LINE, ui::StatusLine { items }).await?;
    ui.reload_settings().await
}

/// Reloads the keys and the settings, and has the engine's own `/reload` read its skills, hooks and plugins again.
pub async fn reload(ui: Ui, _: String) -> FlowResult {
    ui.with(hotkeys::load_keymap);
    ui.reload_settings().await?;
    ui.send_text("/reload");
    Ok(())
}

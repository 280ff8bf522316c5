//! `/theme`: a list that previews the selected theme.

use mcode_language::{lookup, t};
use mcode_protocol::ext::ui::THEME_KEY;

use super::settings;
use crate::keys::{Key, KeyCode};
use crate::terminal::Size;
use crate::text::{self, Row, span};
use crate::theme::files::ThemeFiles;
use crate::theme::{Appearance, Scheme, Theme};
use crate::widgets::{Item, List, ListEvent, Panel, PanelView};
use crate::{FlowResult, Ui, app, markdown, style};

const SAMPLE_CODE: &str = "```rust\nfn greet(times: u32) -> String { \"hi\".repeat(2) } // a comment\n```";

struct Picker {
    list: List<Theme>,
    appearance: Appearance,
}

enum Event {
    Moved,
    Chosen(String, Appearance),
}

pub async fn choose(ui: Ui, wanted: String) -> FlowResult {
    let folder = ui.with(|app| app.options.themes_folder.clone());
    let current = ui.with(|app| app.theme.name.clone());
    let (themes, problems) = ThemeFiles::list(&folder).load();
    problems.iter().for_each(|problem| ui.warn(problem));
    let chosen = if wanted.is_empty() {
        pick(&ui, themes, &current).await
    } else {
        let (name, appearance) = Appearance::split(&wanted);
        let name = name.unwrap_or(current);
        if themes.iter().all(|theme| theme.name != name) {
            return Err(app::theme::unknown_theme_message(&name, &folder).into());
        }
        Some((name, appearance))
    };
    let saved = match chosen {
        Some((name, Appearance::Auto)) => settings::save(&ui, THEME_KEY.into(), name).await,
        Some((name, appearance)) => {
            settings::save(&ui, THEME_KEY.into(), format!("{name}/{}", Appearance::WORDS[appearance as usize].0)).await
        }
        None => Ok(()),
    };
    ui.with(|app| app.theme.preview = None);
    saved
}

/// Shows the list, and returns the name and the appearance that the user chooses.
async fn pick(ui: &Ui, themes: Vec<Theme>, current: &str) -> Option<(String, Appearance)> {
    let item = |theme: Theme| {
        let only = match (theme.colors.dark, theme.colors.light) {
            (Some(_), None) => t!("(dark only)"),
            (None, Some(_)) => t!("(light only)"),
            _ => "",
        };
        let detail = format!("{only} {}", lookup(&theme.summary)).trim().to_owned();
        Item::new(&theme.name, theme.clone()).detail(detail).current(theme.name == current)
    };
    let list = List::new(t!("Theme"), themes.into_iter().map(item)).enter_label(t!("save"));
    let picker = ui.open(Picker { list, appearance: ui.with(|app| app.settings.theme) });
    loop {
        let preview = picker.update(|picker| picker.scheme());
        ui.with(|app| app.theme.preview = preview);
        if let Event::Chosen(name, appearance) = picker.next().await? {
            return Some((name, appearance));
        }
    }
}

impl Picker {
    fn scheme(&self) -> Option<Scheme> {
        Some(Scheme { colors: self.list.selected_value()?.colors, appearance: self.appearance })
    }
}

impl Panel for Picker {
    type Event = Event;

    fn on_key(&mut self, key: Key) -> Option<Event> {
        let count = Appearance::WORDS.len();
        let cycled_by = |steps: usize| Appearance::WORDS[(self.appearance as usize + steps) % count].1;
        match key.code {
            KeyCode::Left => self.appearance = cycled_by(count - 1),
            KeyCode::Right => self.appearance = cycled_by(1),
            _ => {
                if let Some(ListEvent::Picked(Theme { name, .. })) = self.list.on_key(key) {
                    return Some(Event::Chosen(name, self.appearance));
                }
            }
        }
        Some(Event::Moved)
    }

    fn on_paste(&mut self, text: &str) -> Option<Event> {
        self.list.on_paste(text);
        Some(Event::Moved)
    }

    fn view(&mut self, room: Size) -> PanelView {
        let appearance =
            span(format!("‹ {} ›", lookup(Appearance::WORDS[self.appearance as usize].0)), style::SELECTED);
        let mut below =
            vec![Row::from(vec![span(format!("  {} ", t!("Appearance")), style::DIM), appearance]), Row::default()];
        let sample = format!("## {}\n{SAMPLE_CODE}", t!("A heading, `code` and <https://example.com>"));
        below.extend(markdown::render(&sample, room.width).into_rows().into_iter().filter(|row| row.width() > 0));
        below.push(text::row(t!("+ an added line"), style::GOOD).style(style::ADDED_ROW));
        below.push(text::row(t!("- a removed line"), style::BAD).style(style::REMOVED_ROW));
        below.truncate(room.height / 2);
        let mut view = self.list.view(Size { height: room.height - below.len(), ..room });
        view.rows.extend(below);
        view.hints.insert(0, t!("←/→ appearance").into());
        view
    }
}

//! Panels: what takes the composer's place until it is answered or closed.
//!
//! A panel is pure state. It turns keys into events for the flow that opened it, and does no I/O.

mod choice_rows;
mod form;
mod list;
mod menu;
mod page;
mod stack;

use ratatui::style::Style;

pub use self::choice_rows::ChoiceRows;
pub use self::form::{Field, Form};
pub use self::list::{Item, List, ListEvent, visible_range};
pub use self::menu::{Choice, Menu, MenuAnswer};
pub use self::page::{Body, Page};
pub use self::stack::{AnyPanel, OpenPanel, PanelStack};
use crate::keys::{self, Key};
use crate::style;
use crate::terminal::{Caret, Size};
use crate::text::{self, Row};

/// Something that [`Ui::open`](crate::Ui::open) can show.
pub trait Panel: 'static {
    /// What the panel reports to the flow that opened it.
    type Event;

    /// Handles any key but those that close the panel.
    fn on_key(&mut self, key: Key) -> Option<Self::Event>;

    fn on_paste(&mut self, _text: &str) -> Option<Self::Event> {
        None
    }

    /// Called for Esc or Ctrl+C. Returns `true` if the panel has used the key and stays open.
    fn on_escape(&mut self) -> bool {
        false
    }

    /// Whether it is shown on the alternate screen, where it has all rows and the mouse wheel.
    fn fills_screen(&self) -> bool {
        false
    }

    /// Draws the panel. Rows beyond `size.height` are dropped, and those wider than `size.width` are cut.
    fn view(&mut self, size: Size) -> PanelView;
}

/// What a panel shows. The border that all panels share is added around it.
#[derive(Default)]
pub struct PanelView {
    /// Stands above the rows.
    pub title: String,
    /// The body.
    pub rows: Vec<Row>,
    /// Counted from the first of `rows`.
    pub caret: Option<Caret>,
    /// The keys that work, such as `Enter choose`.
    pub hints: Vec<String>,
    /// The colour of the border, if not the usual one.
    pub border: Option<Style>,
}

/// The keys that a flow has added to a panel: each key's name, and its label. A key with an empty label gets no hint.
#[derive(Default)]
struct Shortcuts(Vec<(&'static str, &'static str)>);

impl Shortcuts {
    /// Returns the name under which `key` was added.
    fn find(&self, key: Key) -> Option<&'static str> {
        self.0.iter().map(|(key_name, _)| *key_name).find(|key_name| key.matches(key_name))
    }

    fn hints(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter(|(_, label)| !label.is_empty())
            .map(|(key_name, label)| format!("{} {label}", keys::label(key_name)))
    }
}

/// Returns the marker that goes before a row of a list or a menu, and the row's style.
pub fn selection_marker(selected: bool) -> (&'static str, Style) {
    if selected { ("› ", style::SELECTED) } else { ("  ", style::PLAIN) }
}

/// Returns the new selection among `count` rows after Up or Down, wrapping round at the ends. Other keys give `None`.
pub fn move_selection(index: usize, count: usize, key: Key) -> Option<usize> {
    let step = match key {
        _ if key.is(keys::Action::Up) => count.saturating_sub(1),
        _ if key.is(keys::Action::Down) => 1,
        _ => return None,
    };
    (index + step).checked_rem(count)
}

/// The most rows that [`in_full`] returns.
const MAX_ROWS_IN_FULL: usize = 3;

/// Returns the rows that go under a list whose selected row had to be cut, with the `text` that is missing from it.
pub fn in_full(text: &str, width: usize) -> Vec<Row> {
    let mut rows = text::wrap_with_marker(text::span("  ↳ ", style::FAINT), &text::rows(text, style::DIM), width);
    if rows.len() > MAX_ROWS_IN_FULL {
        rows.truncate(MAX_ROWS_IN_FULL);
        let last = &mut rows[MAX_ROWS_IN_FULL - 1];
        last.push_span(text::span(" …", style::DIM));
        *last = text::truncate(last, width);
    }
    rows
}

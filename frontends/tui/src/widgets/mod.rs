//! Panels: what takes the composer's place until it is answered or closed.
//!
//! A panel is pure state. It turns keys into events for the flow that opened it, and does no I/O.

mod form;
mod list;
mod menu;
mod page;
mod stack;

use ratatui::style::Style;

pub use self::form::{Field, Form};
pub use self::list::{Item, List, Picked, window};
pub use self::menu::{Answer, Choice, Menu};
pub use self::page::{Body, Page};
pub use self::stack::{Open, Stack};
use crate::keys::{self, Key};
use crate::style;
use crate::terminal::Size;
use crate::text::Row;

/// Something that [`Ui::open`](crate::Ui::open) can show.
pub trait Panel: 'static {
    /// What it reports.
    type Event;

    /// Gets every key but those that close the panel.
    fn on_key(&mut self, key: Key) -> Option<Self::Event>;

    /// Gets pasted text.
    fn on_paste(&mut self, _text: &str) -> Option<Self::Event> {
        None
    }

    /// Esc was pressed. A panel that has something to back out of does so and returns true.
    fn step_back(&mut self) -> bool {
        false
    }

    /// Whether it is shown on the alternate screen, where it has all rows and the mouse wheel.
    fn fills_screen(&self) -> bool {
        false
    }

    /// At most `room.height` rows; those wider than `room.width` are cut.
    fn view(&mut self, room: Size) -> View;
}

/// A panel's looks, without the frame that all panels share.
#[derive(Default)]
pub struct View {
    /// Stands above the rows.
    pub title: String,
    /// The body.
    pub rows: Vec<Row>,
    /// The row and column where text is typed.
    pub caret: Option<(usize, usize)>,
    /// The keys that work, such as `Enter choose`.
    pub hints: Vec<String>,
    /// The colour of the frame, if not the usual one.
    pub tone: Option<Style>,
}

/// Keys that a flow adds to a panel, each as it is written and with what it does.
#[derive(Default)]
struct Shortcuts(Vec<(&'static str, &'static str)>);

impl Shortcuts {
    fn find(&self, key: Key) -> Option<&'static str> {
        self.0.iter().map(|(written, _)| *written).find(|written| key.matches(written))
    }

    fn hints(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .filter(|(_, does)| !does.is_empty())
            .map(|(written, does)| format!("{} {does}", keys::label(written)))
    }
}

/// The mark before a row that can be chosen, and the row's style.
pub fn pointer(selected: bool) -> (&'static str, Style) {
    if selected { ("› ", style::SELECTED) } else { ("  ", style::PLAIN) }
}

/// `index` after the Up or Down key, going round at the ends.
pub fn stepped(index: usize, count: usize, key: Key) -> Option<usize> {
    let step = match key {
        _ if key.is(keys::Action::Up) => count.saturating_sub(1),
        _ if key.is(keys::Action::Down) => 1,
        _ => return None,
    };
    (index + step).checked_rem(count)
}

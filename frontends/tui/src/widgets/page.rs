//! Text that scrolls.

use mcode_language::t;

use super::{Panel, PanelView, Shortcuts};
use crate::keys::{Action, Key, KeyCode};
use crate::markdown::Rendered;
use crate::terminal::Size;
use crate::text::{self, Row};
use crate::{markdown, style};

/// A longer page moves to the alternate screen.
const MAX_INLINE_ROWS: usize = 14;

/// Rows that are laid out again when the width changes, and scroll when they do not fit.
pub struct Body {
    /// Renders the rows for a width. If some come back as live, it is called again for the next frame.
    draw: Box<dyn Fn(usize) -> Rendered>,
    /// The width for which `rows` are final.
    cached_width: Option<usize>,
    rows: Vec<Row>,
    /// The index of the first row in view. It may be past the last page, which is then shown.
    top: usize,
    /// How many rows were in view in the last frame.
    height: usize,
}

impl Body {
    /// Returns a body whose rows `draw` makes for a given width.
    pub fn from_fn(draw: impl Fn(usize) -> Vec<Row> + 'static) -> Self {
        Self::new(move |width| Rendered { finished: draw(width), live: Vec::new() })
    }

    /// Rendered Markdown.
    pub fn markdown(source: impl Into<String>) -> Self {
        let source = source.into();
        Self::new(move |width| markdown::render(&source, width))
    }

    /// Names and values in two columns.
    pub fn table(pairs: Vec<(impl AsRef<str> + 'static, impl AsRef<str> + 'static)>) -> Self {
        Self::from_fn(move |width| text::table(&pairs, width))
    }

    /// Returns a body whose rows may still change after the first frame, as code does when its colours arrive.
    pub fn new(draw: impl Fn(usize) -> Rendered + 'static) -> Self {
        Self { draw: Box::new(draw), cached_width: None, rows: Vec::new(), top: 0, height: 1 }
    }

    /// Scrolls down by `rows`, or up if it is negative. Scrolling past the end is corrected when the body is drawn.
    pub fn scroll(&mut self, rows: isize) {
        if !self.rows.is_empty() {
            self.top = self.top.min(self.rows.len() - self.height);
        }
        self.top = self.top.saturating_add_signed(rows);
    }

    /// Handles Page Up and Page Down. Returns `false` for any other key.
    pub fn try_page_key(&mut self, key: Key) -> bool {
        let page = self.height.saturating_sub(1).max(1).cast_signed();
        match key {
            _ if key.is(Action::PageUp) => self.scroll(-page),
            _ if key.is(Action::PageDown) => self.scroll(page),
            _ => return false,
        }
        true
    }

    /// Returns the rows in view. If not all fit, the last row says which are shown.
    pub fn view(&mut self, size: Size) -> Vec<Row> {
        if self.cached_width != Some(size.width) {
            let rendered = (self.draw)(size.width);
            self.cached_width = rendered.live.is_empty().then_some(size.width);
            self.rows = rendered.into_rows();
        }
        let total = self.rows.len();
        self.height = if total > size.height { size.height.saturating_sub(1) } else { total };
        // A frame may ask for several heights, so the end of one must not limit the others.
        let top = self.top.min(total - self.height);
        let mut rows = self.rows[top..][..self.height].to_vec();
        if self.height < total {
            let place = t!(
                "{first}–{last} of {total} rows · PgUp/PgDn",
                first = top + 1,
                last = top + self.height,
                total = total
            );
            rows.push(text::row(place, style::WARN));
        }
        rows
    }
}

impl Default for Body {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<Row>> for Body {
    fn from(rows: Vec<Row>) -> Self {
        Self::from_fn(move |width| text::wrap_all(&rows, width))
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text::rows(text, style::PLAIN).into()
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

/// A panel of text to read. Its events are the names of the keys that were added with [`Page::key`].
pub struct Page {
    title: String,
    body: Body,
    shortcuts: Shortcuts,
    fullscreen: bool,
    follows_end: bool,
}

impl Page {
    /// `body` is text, rows or a [`Body`].
    pub fn new(title: impl Into<String>, body: impl Into<Body>) -> Self {
        Self {
            title: title.into(),
            body: body.into(),
            shortcuts: Shortcuts::default(),
            fullscreen: false,
            follows_end: false,
        }
    }

    /// Adds a key such as `s` or `enter`, with a word for what it does.
    pub fn key(mut self, key_name: &'static str, label: &'static str) -> Self {
        self.shortcuts.0.push((key_name, label));
        self
    }

    /// Keeps the end of a growing text in view, unless the user has scrolled up.
    pub fn follow_end(self) -> Self {
        Self { follows_end: true, ..self }
    }

    /// Replaces the text, and keeps the place in it.
    pub fn set_body(&mut self, body: impl Into<Body>) {
        let at_end = self.follows_end && self.body.top.saturating_add(self.body.height) >= self.body.rows.len();
        self.body = Body { top: if at_end { usize::MAX } else { self.body.top }, ..body.into() };
    }
}

impl Panel for Page {
    type Event = &'static str;

    fn on_key(&mut self, key: Key) -> Option<Self::Event> {
        match key.code {
            _ if self.body.try_page_key(key) => {}
            _ if key.is(Action::Up) => self.body.scroll(-1),
            _ if key.is(Action::Down) => self.body.scroll(1),
            KeyCode::Home => self.body.scroll(isize::MIN),
            KeyCode::End => self.body.scroll(isize::MAX),
            _ => return self.shortcuts.find(key),
        }
        None
    }

    fn fills_screen(&self) -> bool {
        self.fullscreen
    }

    fn view(&mut self, size: Size) -> PanelView {
        let hints = self.shortcuts.hints().chain([t!("Esc close").into()]).collect();
        let rows = self.body.view(size);
        // On the main screen, a long page would push the transcript out of view, and leave a blank screen when it
        // closes.
        self.fullscreen |= rows.len() > MAX_INLINE_ROWS;
        PanelView { title: self.title.clone(), rows, hints, ..PanelView::default() }
    }
}

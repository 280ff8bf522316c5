//! A list to choose from, narrowed by typing.

use std::ops::Range;

use super::{Body, Panel, Shortcuts, View, pointer, stepped};
use crate::editor::Editor;
use crate::keys::{Action, Key, KeyCode};
use crate::style;
use crate::terminal::Size;
use crate::text::{self, Row, span};

const MAX_ROWS: usize = 12;

/// One row of a [`List`].
pub struct Item<T> {
    label: String,
    detail: String,
    current: bool,
    value: T,
}

impl<T> Item<T> {
    /// `value` is what choosing it gives.
    pub fn new(label: impl Into<String>, value: T) -> Self {
        Self { label: label.into(), detail: String::new(), current: false, value }
    }

    /// A dim second column.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Ticks the item. The list opens on the first that is ticked.
    pub fn current(self, current: bool) -> Self {
        Self { current, ..self }
    }
}

/// What a [`List`] reports.
pub enum Picked<T> {
    /// Enter, on this item.
    Item(T),
    /// A key that was added with [`List::key`], and the item that it was pressed on.
    Key(&'static str, Option<T>),
    /// The [`List::query`] of a [`List::searched_elsewhere`] has changed.
    Query,
}

/// Typing filters it; where letters are keys of their own, `/` starts the filter.
pub struct List<T> {
    title: String,
    intro: Body,
    empty: String,
    items: Vec<Item<T>>,
    /// The indices of the items that match, best first.
    shown: Vec<usize>,
    selected: usize,
    query: Editor,
    filtering: bool,
    searched_elsewhere: bool,
    shortcuts: Shortcuts,
    enter: &'static str,
}

impl<T: Clone> List<T> {
    /// A list of `items`.
    pub fn new(title: impl Into<String>, items: impl IntoIterator<Item = Item<T>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        Self {
            title: title.into(),
            intro: Body::default(),
            empty: "Nothing here".into(),
            shown: (0..items.len()).collect(),
            selected: items.iter().position(|item| item.current).unwrap_or(0),
            items,
            query: Editor::default(),
            filtering: true,
            searched_elsewhere: false,
            shortcuts: Shortcuts::default(),
            enter: "choose",
        }
    }

    /// Text above the items.
    pub fn intro(self, intro: impl Into<Body>) -> Self {
        Self { intro: intro.into(), ..self }
    }

    /// What it says when it has no item.
    pub fn when_empty(self, text: impl Into<String>) -> Self {
        Self { empty: text.into(), ..self }
    }

    /// The word for what Enter does.
    pub fn enter(self, does: &'static str) -> Self {
        Self { enter: does, ..self }
    }

    /// Adds a key such as `r` or `ctrl+d`, with a word for what it does.
    pub fn key(mut self, written: &'static str, does: &'static str) -> Self {
        self.shortcuts.0.push((written, does));
        self.filtering = !self.has_letter_keys();
        self
    }

    /// Opens with `query` typed.
    pub fn searching(self, query: &str) -> Self {
        let mut list = Self { query: Editor::with_text(query), ..self };
        list.filter();
        list
    }

    /// Reports what is typed instead of filtering by it; the flow answers with [`List::set_items`].
    pub fn searched_elsewhere(self) -> Self {
        Self { searched_elsewhere: true, ..self }
    }

    /// Replaces the items, and stays on the same row.
    pub fn set_items(&mut self, items: impl IntoIterator<Item = Item<T>>) {
        self.items = items.into_iter().collect();
        self.filter();
    }

    /// Replaces the title.
    pub fn set_title(&mut self, title: impl Into<String>) {
        self.title = title.into();
    }

    /// What has been typed.
    pub fn query(&self) -> &str {
        self.query.text()
    }

    fn has_letter_keys(&self) -> bool {
        self.shortcuts.0.iter().any(|(written, _)| written.len() == 1 || *written == "space")
    }

    /// The item that Enter would choose.
    pub fn chosen(&self) -> Option<T> {
        self.shown.get(self.selected).map(|index| self.items[*index].value.clone())
    }

    fn filter(&mut self) {
        let query = if self.searched_elsewhere { "" } else { self.query.text() };
        let texts: Vec<_> = self.items.iter().map(|item| format!("{} {}", item.label, item.detail)).collect();
        self.shown = ranked(query, &texts);
        self.selected = self.selected.min(self.shown.len().saturating_sub(1));
    }

    fn edit_query(&mut self, edit: impl FnOnce(&mut Editor)) -> Option<Picked<T>> {
        let before = self.query.text().to_owned();
        edit(&mut self.query);
        if self.query.text() == before {
            return None;
        }
        self.selected = 0;
        self.filter();
        self.searched_elsewhere.then_some(Picked::Query)
    }

    fn item_rows(&self, room: Size) -> Vec<Row> {
        let visible = window(self.selected, self.shown.len(), room.height);
        let items = || self.shown[visible.clone()].iter().map(|index| &self.items[*index]);
        let widest = |part: fn(&Item<T>) -> &str| items().map(|item| text::width(part(item))).max().unwrap_or(0);
        let free = room.width.saturating_sub(6);
        let column = widest(|item| &item.label).min(free - widest(|item| &item.detail).min(free * 2 / 5));
        let row = |(at, item): (usize, &Item<T>)| {
            let (mark, style) = pointer(at == self.selected);
            let mut row =
                text::prefixed(span(mark, style), text::filled(&text::row(item.label.clone(), style), column));
            row.push_span(span(if item.current { " ✓ " } else { "   " }, style::GOOD));
            row.push_span(span(item.detail.clone(), style::DIM));
            row
        };
        visible.clone().zip(items()).map(row).collect()
    }
}

impl<T: Clone + 'static> Panel for List<T> {
    type Event = Picked<T>;

    fn on_key(&mut self, key: Key) -> Option<Self::Event> {
        let types = self.filtering && key.character().is_some();
        if let Some(written) = self.shortcuts.find(key).filter(|_| !types) {
            return Some(Picked::Key(written, self.chosen()));
        }
        let last = self.shown.len().saturating_sub(1);
        match stepped(self.selected, self.shown.len(), key) {
            Some(next) => self.selected = next,
            None if key.code == KeyCode::Enter => return self.chosen().map(Picked::Item),
            None if key.is(Action::PageUp) => self.selected = self.selected.saturating_sub(MAX_ROWS),
            None if key.is(Action::PageDown) => self.selected = last.min(self.selected + MAX_ROWS),
            None if self.filtering => return self.edit_query(|query| _ = query.on_key(key)),
            None => self.filtering = key.character() == Some('/'),
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<Self::Event> {
        self.filtering = true;
        self.edit_query(|query| query.insert_line(text))
    }

    /// Leaves the filter as it is, and makes letters keys again.
    fn step_back(&mut self) -> bool {
        self.has_letter_keys() && std::mem::take(&mut self.filtering)
    }

    fn view(&mut self, room: Size) -> View {
        let mut view = View { title: self.title.clone(), ..View::default() };
        view.rows = self.intro.view(Size { height: room.height / 2, ..room });
        let wants_filter = self.searched_elsewhere || self.items.len() > 6 || self.has_letter_keys();
        if (self.filtering && wants_filter) || !self.query.text().is_empty() {
            let (mut typed, (_, column)) = self.query.view(room.width.saturating_sub(2), 1, &|_| None);
            if self.query.text().is_empty() {
                typed = vec![text::row("Type to search", style::FAINT)];
            }
            view.caret = self.filtering.then_some((view.rows.len(), column + 2));
            view.rows.extend(typed.into_iter().map(|row| text::prefixed(span("/ ", style::DIM), row)));
        }
        let height = room.height.saturating_sub(view.rows.len()).clamp(1, MAX_ROWS);
        view.rows.extend(self.item_rows(Size { height, ..room }));
        if self.shown.is_empty() {
            let why = if self.query.text().is_empty() { &self.empty } else { "No match" };
            view.rows.push(text::row(format!("  {why}"), style::DIM));
        } else {
            view.hints.push(format!("Enter {}", self.enter));
        }
        if self.shown.len() > height {
            view.title += &format!(" ({}/{})", self.selected + 1, self.shown.len());
        }
        view.hints.extend(self.shortcuts.hints());
        view.hints.extend((!self.filtering && self.items.len() > 6).then(|| "/ search".into()));
        view.hints.push("Esc close".into());
        view
    }
}

/// The indices of the `texts` that hold each word of `query`, letter by letter; best first.
fn ranked(query: &str, texts: &[impl AsRef<str>]) -> Vec<usize> {
    let words: Vec<frizbee::Pattern> = query.split_whitespace().map(Into::into).collect();
    if words.is_empty() {
        return (0..texts.len()).collect();
    }
    let mut matcher = frizbee::Matcher::from_patterns(&words, &frizbee::Config::default());
    matcher.match_list(texts).iter().map(|found| found.index as usize).collect()
}

/// At most `height` of `count` rows, around the one that is `selected`.
pub fn window(selected: usize, count: usize, height: usize) -> Range<usize> {
    let start = selected.saturating_sub(height / 2).min(count.saturating_sub(height));
    start..count.min(start + height)
}

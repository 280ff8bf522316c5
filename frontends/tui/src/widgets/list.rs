//! A list to choose from, narrowed by typing.

use std::ops::Range;

use mcode_language::t;

use super::{Body, MAX_ROWS_IN_FULL, Panel, PanelView, Shortcuts, in_full, move_selection, selection_marker};
use crate::editor::{Editor, EditorView};
use crate::keys::{Action, Key, KeyCode};
use crate::style;
use crate::terminal::Size;
use crate::text::{self, Row, span};

const MAX_ROWS: usize = 12;
/// A list with more items than this tells the user that it can be searched.
const LONG_LIST: usize = 6;

/// One row of a [`List`].
pub struct Item<T> {
    label: String,
    detail: String,
    keywords: String,
    current: bool,
    value: T,
}

impl<T> Item<T> {
    /// The list reports `value` when the user picks this item.
    pub fn new(label: impl Into<String>, value: T) -> Self {
        Self { label: label.into(), detail: String::new(), keywords: String::new(), current: false, value }
    }

    /// A dim second column.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Words that find the item, and are not shown.
    pub fn keywords(self, keywords: impl Into<String>) -> Self {
        Self { keywords: keywords.into(), ..self }
    }

    /// Ticks the item. The list opens on the first that is ticked.
    pub fn current(self, current: bool) -> Self {
        Self { current, ..self }
    }
}

/// What a [`List`] reports.
pub enum ListEvent<T> {
    /// Enter was pressed on the item with this value.
    Picked(T),
    /// A key that was added with [`List::key`], and the item that it was pressed on.
    Shortcut(&'static str, Option<T>),
    /// The [`List::query`] of a [`List::filtered_by_caller`] has changed.
    QueryChanged,
}

/// Typing filters the list. If it has letters as shortcuts, the user presses `/` before typing a filter.
pub struct List<T> {
    title: String,
    intro: Body,
    empty_text: String,
    items: Vec<Item<T>>,
    /// The indices of the items that match, best first.
    matches: Vec<usize>,
    selected: usize,
    query: Editor,
    /// Whether letters go into the query, rather than acting as shortcuts.
    is_typing_query: bool,
    filtered_by_caller: bool,
    shortcuts: Shortcuts,
    enter_label: &'static str,
}

impl<T: Clone> List<T> {
    /// A list of `items`.
    pub fn new(title: impl Into<String>, items: impl IntoIterator<Item = Item<T>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        Self {
            title: title.into(),
            intro: Body::default(),
            empty_text: t!("Nothing here").into(),
            matches: (0..items.len()).collect(),
            selected: items.iter().position(|item| item.current).unwrap_or(0),
            items,
            query: Editor::default(),
            is_typing_query: true,
            filtered_by_caller: false,
            shortcuts: Shortcuts::default(),
            enter_label: t!("choose"),
        }
    }

    /// Opens on the item at `index`.
    pub fn selected(self, index: usize) -> Self {
        Self { selected: index, ..self }
    }

    /// Text above the items.
    pub fn intro(self, intro: impl Into<Body>) -> Self {
        Self { intro: intro.into(), ..self }
    }

    /// Sets the text to show while the list has no items.
    pub fn when_empty(self, text: impl Into<String>) -> Self {
        Self { empty_text: text.into(), ..self }
    }

    /// Sets the word after `Enter` in the hints.
    pub fn enter_label(self, label: &'static str) -> Self {
        Self { enter_label: label, ..self }
    }

    /// Adds a key such as `r` or `ctrl+d`, with a word for what it does.
    pub fn key(mut self, key_name: &'static str, label: &'static str) -> Self {
        self.shortcuts.0.push((key_name, label));
        self.is_typing_query = !self.has_letter_keys();
        self
    }

    /// Opens with `query` typed.
    pub fn with_query(self, query: &str) -> Self {
        let mut list = Self { query: Editor::with_text(query), ..self };
        list.filter();
        list
    }

    /// Makes the list report each change of the query instead of filtering. The flow then calls [`List::set_items`].
    pub fn filtered_by_caller(self) -> Self {
        Self { filtered_by_caller: true, ..self }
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
        self.shortcuts.0.iter().any(|(key_name, _)| key_name.len() == 1 || *key_name == "space")
    }

    /// Returns the value of the item that Enter would pick.
    pub fn selected_value(&self) -> Option<T> {
        self.matches.get(self.selected).map(|index| self.items[*index].value.clone())
    }

    fn filter(&mut self) {
        let query = if self.filtered_by_caller { "" } else { self.query.text() };
        let texts: Vec<_> =
            self.items.iter().map(|item| format!("{} {} {}", item.label, item.detail, item.keywords)).collect();
        self.matches = ranked(query, &texts);
        self.selected = self.selected.min(self.matches.len().saturating_sub(1));
    }

    /// Runs `edit` on the query. If that changed it, filters again and selects the first match.
    fn edit_query(&mut self, edit: impl FnOnce(&mut Editor)) -> Option<ListEvent<T>> {
        let before = self.query.text().to_owned();
        edit(&mut self.query);
        if self.query.text() == before {
            return None;
        }
        self.selected = 0;
        self.filter();
        self.filtered_by_caller.then_some(ListEvent::QueryChanged)
    }

    /// Returns the rows of the items in view, and what of the selected item had to be cut from its row.
    fn item_rows(&self, size: Size) -> (Vec<Row>, Option<String>) {
        let visible = visible_range(self.selected, self.matches.len(), size.height);
        let items = || self.matches[visible.clone()].iter().map(|index| &self.items[*index]);
        let widest = |part: fn(&Item<T>) -> &str| items().map(|item| text::width(part(item))).max().unwrap_or(0);
        let free = size.width.saturating_sub(6);
        let column = widest(|item| &item.label).min(free - widest(|item| &item.detail).min(free * 2 / 5));
        let row = |(at, item): (usize, &Item<T>)| {
            let (mark, style) = selection_marker(at == self.selected);
            let mut row =
                text::prefixed(span(mark, style), text::truncate_or_pad(&text::row(item.label.clone(), style), column));
            row.push_span(span(if item.current { " ✓ " } else { "   " }, style::GOOD));
            row.push_span(span(item.detail.clone(), style::DIM));
            row
        };
        let cut_parts = self.matches.get(self.selected).map(|index| {
            let Item { label, detail, .. } = &self.items[*index];
            let parts = [(label, column), (detail, size.width.saturating_sub(column + 5))];
            let cut = parts.into_iter().filter(|(part, room)| text::width(part) > *room);
            cut.map(|(part, _)| part.as_str()).collect::<Vec<_>>().join(" · ")
        });
        (visible.clone().zip(items()).map(row).collect(), cut_parts.filter(|text| !text.is_empty()))
    }
}

impl<T: Clone + 'static> Panel for List<T> {
    type Event = ListEvent<T>;

    fn on_key(&mut self, key: Key) -> Option<Self::Event> {
        let is_query_text = self.is_typing_query && key.character().is_some();
        if !is_query_text && let Some(key_name) = self.shortcuts.find(key) {
            return Some(ListEvent::Shortcut(key_name, self.selected_value()));
        }
        let last = self.matches.len().saturating_sub(1);
        match move_selection(self.selected, self.matches.len(), key) {
            Some(next) => self.selected = next,
            None if key.code == KeyCode::Enter => return self.selected_value().map(ListEvent::Picked),
            None if key.is(Action::PageUp) => self.selected = self.selected.saturating_sub(MAX_ROWS),
            None if key.is(Action::PageDown) => self.selected = last.min(self.selected + MAX_ROWS),
            None if self.is_typing_query => {
                return self.edit_query(|query| {
                    query.on_key(key);
                });
            }
            None => self.is_typing_query = key.ascii_character() == Some('/'),
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<Self::Event> {
        self.is_typing_query = true;
        self.edit_query(|query| query.insert_as_one_line(text))
    }

    /// In a list with letters as shortcuts, Esc first stops the typing of the query, and keeps what was typed.
    fn on_escape(&mut self) -> bool {
        self.has_letter_keys() && std::mem::take(&mut self.is_typing_query)
    }

    fn view(&mut self, size: Size) -> PanelView {
        let mut view = PanelView { title: self.title.clone(), ..PanelView::default() };
        view.rows = self.intro.view(Size { height: size.height / 2, ..size });
        let invites_search = self.filtered_by_caller || self.items.len() > LONG_LIST || self.has_letter_keys();
        let shows_query = (self.is_typing_query && invites_search) || !self.query.text().is_empty();
        if shows_query {
            let EditorView { rows: typed, caret } =
                self.query.view_or_placeholder(t!("Type to search"), size.width.saturating_sub(2), 1);
            view.caret = self.is_typing_query.then_some(caret.offset_by(view.rows.len(), 2));
            view.rows.extend(typed.into_iter().map(|row| text::prefixed(span("/ ", style::DIM), row)));
        }
        let free_rows = size.height.saturating_sub(view.rows.len());
        let kept_for_cut_text = if free_rows > 2 * MAX_ROWS_IN_FULL { MAX_ROWS_IN_FULL } else { 0 };
        let height = (free_rows - kept_for_cut_text).clamp(1, MAX_ROWS);
        let (rows, cut_text) = self.item_rows(Size { height, ..size });
        view.rows.extend(rows);
        view.rows.extend(cut_text.iter().flat_map(|text| in_full(text, size.width)));
        if self.matches.is_empty() {
            let why = if self.query.text().is_empty() { self.empty_text.as_str() } else { t!("No match") };
            view.rows.extend(text::wrap_with_marker("  ".into(), &text::rows(why, style::DIM), size.width));
        } else {
            view.hints.push(format!("Enter {}", self.enter_label));
        }
        if self.matches.len() > height {
            view.title += &format!(" ({}/{})", self.selected + 1, self.matches.len());
        }
        view.hints.extend(self.shortcuts.hints());
        view.hints.extend((!self.is_typing_query && self.items.len() > LONG_LIST).then(|| t!("/ search").into()));
        view.hints.push(t!("Esc close").into());
        view
    }
}

/// Returns the indices of the `texts` that match every word of `query` fuzzily, the best match first.
fn ranked(query: &str, texts: &[impl AsRef<str>]) -> Vec<usize> {
    let words: Vec<_> = query.split_whitespace().collect();
    let texts: Vec<_> = texts.iter().map(AsRef::as_ref).collect();
    let mut matches = mcode_matching::fuzzy_matches(&words, &texts);
    matches.sort_by_key(|found| std::cmp::Reverse(found.score));
    matches.iter().map(|found| found.index).collect()
}

/// Returns which of `count` rows to show in `height` rows, with the `selected` one as near the middle as possible.
pub fn visible_range(selected: usize, count: usize, height: usize) -> Range<usize> {
    let start = selected.saturating_sub(height / 2).min(count.saturating_sub(height));
    start..count.min(start + height)
}

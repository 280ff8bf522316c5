//! A question with numbered answers, which stay in view while the text above them scrolls.

use std::collections::BTreeSet;

use mcode_language::t;
use ratatui::style::Style;

use super::{Body, ChoiceRows, Panel, PanelView, move_selection, selection_marker};
use crate::editor::Editor;
use crate::keys::{Key, KeyCode};
use crate::style;
use crate::terminal::Size;
use crate::text::{self, Row, span};

/// One answer of a [`Menu`].
pub struct Choice {
    label: String,
    detail: String,
    /// If this is set, the user can type text with this choice, and sees this until they do.
    text_placeholder: Option<&'static str>,
}

impl Choice {
    /// An answer that reads `label`.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), detail: String::new(), text_placeholder: None }
    }

    /// Dim words after the label.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Lets the user type while this answer is selected.
    pub fn with_text(self, text_placeholder: &'static str) -> Self {
        Self { text_placeholder: Some(text_placeholder), ..self }
    }
}

/// What a [`Menu`] reports.
#[derive(Default)]
pub struct MenuAnswer {
    /// Indices of choices: exactly one, unless the menu is [`Menu::multi_select`].
    pub chosen: Vec<usize>,
    /// What was typed for a chosen [`Choice::with_text`].
    pub text: String,
}

/// Answered by a number, or by the arrows and Enter.
pub struct Menu {
    title: String,
    body: Body,
    footnote: Vec<Row>,
    choices: Vec<Choice>,
    selected: usize,
    /// `None` unless several choices can be ticked.
    ticked: Option<BTreeSet<usize>>,
    text: Editor,
    border: Option<Style>,
    escape_label: &'static str,
}

impl Menu {
    /// `body` is text, rows or a [`Body`].
    pub fn new(title: impl Into<String>, body: impl Into<Body>, choices: impl IntoIterator<Item = Choice>) -> Self {
        Self {
            title: title.into(),
            body: body.into(),
            footnote: Vec::new(),
            choices: choices.into_iter().collect(),
            selected: 0,
            ticked: None,
            text: Editor::default(),
            border: None,
            escape_label: t!("cancel"),
        }
    }

    /// Text between the body and the choices, which does not scroll away.
    pub fn footnote(self, text: &str) -> Self {
        Self { footnote: text::rows(text, style::WARN), ..self }
    }

    /// Lets Space tick several answers, starting with these.
    pub fn multi_select(self, ticked: impl IntoIterator<Item = usize>) -> Self {
        Self { ticked: Some(ticked.into_iter().collect()), ..self }
    }

    /// Opens with the choice at `index` selected, in place of the first.
    pub fn selected(self, index: usize) -> Self {
        Self { selected: index, ..self }
    }

    /// Sets the colour of the border.
    pub fn border(self, border: Style) -> Self {
        Self { border: Some(border), ..self }
    }

    /// Sets the word after `Esc` in the hints.
    pub fn escape_label(self, label: &'static str) -> Self {
        Self { escape_label: label, ..self }
    }

    /// Returns the placeholder of the selected choice, or `None` if that takes no text.
    fn text_placeholder(&self) -> Option<&'static str> {
        self.choices.get(self.selected)?.text_placeholder
    }

    /// Returns what Enter would report now. Among several choices, one that takes text counts as ticked if it has some.
    fn answer(&self) -> MenuAnswer {
        let typed = self.text.text().trim();
        let takes_text =
            |index: &usize| self.choices.get(*index).is_some_and(|choice| choice.text_placeholder.is_some());
        let chosen: Vec<usize> = match &self.ticked {
            None => vec![self.selected],
            Some(ticked) => {
                let counts = |index: &usize| if takes_text(index) { !typed.is_empty() } else { ticked.contains(index) };
                (0..self.choices.len()).filter(counts).collect()
            }
        };
        MenuAnswer { text: if chosen.iter().any(takes_text) { typed.to_owned() } else { String::new() }, chosen }
    }

    /// Handles a digit or Space: ticks the selected choice, or answers with it.
    /// A choice that takes text waits for Enter.
    fn activate(&mut self) -> Option<MenuAnswer> {
        match (self.text_placeholder(), &mut self.ticked) {
            (Some(_), _) => None,
            (None, None) => Some(self.answer()),
            (None, Some(ticked)) => {
                if !ticked.remove(&self.selected) {
                    ticked.insert(self.selected);
                }
                None
            }
        }
    }

    fn choice_rows(&self, width: usize) -> ChoiceRows {
        let mut shown = ChoiceRows::default();
        let chosen = self.answer().chosen;
        let widest = self.choices.iter().map(|choice| text::width(&choice.label)).max().unwrap_or(0);
        let column = if widest <= width / 3 { widest } else { 0 };
        for (index, choice) in self.choices.iter().enumerate() {
            let (mark, style) = selection_marker(index == self.selected);
            let lead = match self.ticked {
                Some(_) => format!("{mark}[{}] ", if chosen.contains(&index) { 'x' } else { ' ' }),
                None => format!("{mark}{}. ", index + 1),
            };
            let indent = text::width(&lead);
            let label = Row::from(vec![
                span(text::pad(&choice.label, column), style),
                span(format!("  {}", choice.detail), style::DIM),
            ]);
            if index == self.selected {
                shown.selected_row = shown.rows.len();
            }
            shown.rows.extend(text::wrap_with_marker(span(lead, style), &[label], width));
            if index == self.selected
                && let Some(placeholder) = choice.text_placeholder
            {
                shown.add_editor(&self.text, placeholder, indent, width);
            }
        }
        shown
    }
}

impl Panel for Menu {
    type Event = MenuAnswer;

    fn on_key(&mut self, key: Key) -> Option<MenuAnswer> {
        let number = key.ascii_character().and_then(|digit| (digit.to_digit(10)? as usize).checked_sub(1));
        match (move_selection(self.selected, self.choices.len(), key), number) {
            (Some(next), _) => self.selected = next,
            _ if self.body.try_page_key(key) => {}
            _ if key.code == KeyCode::Enter => return Some(self.answer()),
            _ if self.text_placeholder().is_some() => {
                self.text.on_key(key);
            }
            _ if key.ascii_character() == Some(' ') && self.ticked.is_some() => return self.activate(),
            (_, Some(index)) if index < self.choices.len() => {
                self.selected = index;
                return self.activate();
            }
            _ => {}
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<MenuAnswer> {
        if self.text_placeholder().is_some() {
            self.text.insert(text);
        }
        None
    }

    fn view(&mut self, size: Size) -> PanelView {
        let choices = self.choice_rows(size.width);
        let visible = choices.visible(size.height);
        let body_height = size.height.saturating_sub(visible.len() + 1);
        let footnote: Vec<_> = text::wrap_all(&self.footnote, size.width).into_iter().take(body_height / 2).collect();
        let mut rows = self.body.view(Size { height: body_height - footnote.len(), ..size });
        rows.extend(footnote);
        if !rows.is_empty() && body_height > 0 {
            rows.push(Row::default());
        }
        let caret = choices.append_to(&mut rows, visible);
        let first = if self.ticked.is_some() { t!("Space tick") } else { t!("↑↓ or number") };
        let hints = vec![first.into(), t!("Enter confirm").into(), format!("Esc {}", self.escape_label)];
        PanelView { title: self.title.clone(), rows, caret, hints, border: self.border }
    }
}

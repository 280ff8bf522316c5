//! The panel of an approval: what is asked, why, the choices, and what the lasting ones grant.
//!
//! What does not fit under the transcript opens on the whole screen. The order and the keys are the same there, but the
//! choices stand side by side, which leaves the rows and the wheel to the text.

use mcode_language::t;
use mcode_protocol::v2::PermissionOptionId;
use ratatui::style::Style;

use super::choices::Choice;
use crate::editor::Editor;
use crate::keys::{Action, Key, KeyCode};
use crate::markdown::Rendered;
use crate::terminal::Size;
use crate::text::{self, Row, span};
use crate::widgets::{Body, ChoiceRows, Panel, PanelView, move_selection, selection_marker};

/// A longer text would push the whole transcript out of view.
const MAX_INLINE_ROWS: usize = 24;
/// A reason or a grant with more rows than this scrolls with the text, so that none of it is cut.
const MAX_PINNED_ROWS: usize = 4;
/// The cells before a choice's label, as in `› 1. `.
const LABEL_INDENT: usize = 5;

pub struct Content {
    pub title: String,
    pub border: Style,
    /// Renders the command, diff, plan or arguments for a width.
    pub subject: Box<dyn Fn(usize) -> Rendered>,
    pub reason: Vec<Row>,
    pub grant: Vec<Row>,
    pub choices: Vec<Choice>,
}

pub struct Answer {
    /// `None` if the user wants to detach.
    pub option_id: Option<PermissionOptionId>,
    pub guidance: String,
}

pub struct ApprovalPanel {
    title: String,
    border: Style,
    body: Body,
    reason: Vec<Row>,
    grant: Vec<Row>,
    choices: Vec<Choice>,
    selected: usize,
    guidance: Editor,
    /// `None` until the first frame has shown whether the text fits.
    is_fullscreen: Option<bool>,
    fullscreen_key: String,
}

impl ApprovalPanel {
    pub fn new(content: Content, fullscreen_key: String) -> Self {
        let Content { title, border, subject, reason, grant, choices } = content;
        let notes = [reason.clone(), grant.clone()];
        let body = Body::new(move |width| {
            let mut rendered = subject(width);
            let notes = notes.iter().map(|note| text::wrap_all(note, width));
            rendered.finished.splice(0..0, notes.filter(|rows| rows.len() > MAX_PINNED_ROWS).flatten());
            rendered
        });
        let guidance = Editor::default();
        Self { title, border, body, reason, grant, choices, selected: 0, guidance, is_fullscreen: None, fullscreen_key }
    }

    /// On the whole screen, the last choice is left out. It only detaches, and would cost the text a row.
    fn shown_choices(&self) -> &[Choice] {
        &self.choices[..(self.choices.len() - usize::from(self.fills_screen())).max(1)]
    }

    fn is_typing(&self) -> bool {
        self.choices[self.selected].takes_guidance
    }

    fn answer(&self) -> Answer {
        let guidance = if self.is_typing() { self.guidance.text().trim() } else { "" };
        Answer { option_id: self.choices[self.selected].option_id.clone(), guidance: guidance.to_owned() }
    }

    /// Handles the keys that scroll the text or move between the choices. Returns `false` for any other key.
    fn try_moving_key(&mut self, key: Key) -> bool {
        let count = self.shown_choices().len();
        let has_caret_to_move = self.is_typing() && !self.guidance.text().is_empty();
        match key.code {
            _ if self.body.try_page_key(key) => {}
            KeyCode::Tab => self.selected = (self.selected + 1) % count,
            _ if !self.fills_screen() => match move_selection(self.selected, count, key) {
                Some(next) => self.selected = next,
                None => return false,
            },
            _ if key.is(Action::Up) => self.body.scroll(-1),
            _ if key.is(Action::Down) => self.body.scroll(1),
            _ if has_caret_to_move => return false,
            KeyCode::Left => self.selected = (self.selected + count - 1) % count,
            KeyCode::Right => self.selected = (self.selected + 1) % count,
            KeyCode::Home => self.body.scroll(isize::MIN),
            KeyCode::End => self.body.scroll(isize::MAX),
            _ => return false,
        }
        true
    }

    fn choice_rows(&self, width: usize) -> ChoiceRows {
        let mut shown = ChoiceRows::default();
        for (index, choice) in self.shown_choices().iter().enumerate() {
            let (marker, style) = selection_marker(index == self.selected);
            let number = choice.number.map_or("   ".to_owned(), |number| format!("{number}. "));
            let lead = span(format!("{marker}{number}"), style);
            let label = span(choice.label.clone(), style);
            let room_after = |row: &Row| width.saturating_sub(text::spans_width(&row.spans));
            match shown.rows.last_mut() {
                Some(row) if self.fills_screen() && room_after(row) >= LABEL_INDENT + text::width(&choice.label) => {
                    row.extend([lead, label]);
                }
                _ => shown.rows.extend(text::wrap_with_marker(lead, &[label.into()], width)),
            }
            if index == self.selected {
                shown.selected_row = shown.rows.len() - 1;
                if !self.fills_screen() {
                    self.add_guidance(&mut shown, width);
                }
            }
        }
        if self.fills_screen() {
            self.add_guidance(&mut shown, width);
        }
        shown
    }

    /// Adds the rows in which the user types, if the selected choice takes words.
    fn add_guidance(&self, shown: &mut ChoiceRows, width: usize) {
        if self.is_typing() {
            shown.add_editor(&self.guidance, t!("Say what to do instead, or just Enter"), LABEL_INDENT, width);
        }
    }

    fn hints(&self) -> Vec<String> {
        let key = &self.fullscreen_key;
        let (moving, switching) = match self.fills_screen() {
            true => (t!("↑↓ scroll · ←→ or number"), t!("{key} shrink", key = key)),
            false => (t!("↑↓ or number"), t!("{key} full screen", key = key)),
        };
        vec![moving.into(), t!("Enter confirm").into(), t!("Esc stop").into(), switching]
    }
}

impl Panel for ApprovalPanel {
    type Event = Answer;

    fn on_key(&mut self, key: Key) -> Option<Answer> {
        if key.is(Action::Details) {
            self.is_fullscreen = Some(!self.fills_screen());
            if self.selected >= self.shown_choices().len() {
                self.selected = 0;
            }
        } else if key.code == KeyCode::Enter {
            return Some(self.answer());
        } else if self.try_moving_key(key) {
            return None;
        } else if self.is_typing() {
            self.guidance.on_key(key);
        } else {
            let number = key.character()?.to_digit(10)?;
            self.selected = self.choices.iter().position(|choice| choice.number == Some(number))?;
            return (!self.is_typing()).then(|| self.answer());
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<Answer> {
        if self.is_typing() {
            self.guidance.insert(text);
        }
        None
    }

    fn fills_screen(&self) -> bool {
        self.is_fullscreen == Some(true)
    }

    fn view(&mut self, size: Size) -> PanelView {
        let pinned = |note: &[Row]| Some(text::wrap_all(note, size.width)).filter(|rows| rows.len() <= MAX_PINNED_ROWS);
        let mut reason = pinned(&self.reason).unwrap_or_default();
        let mut grant = pinned(&self.grant).unwrap_or_default();
        if self.is_fullscreen.is_none() {
            let text_rows = self.body.view(Size { height: MAX_INLINE_ROWS + 1, ..size }).len();
            let other_rows = reason.len() + 1 + self.choice_rows(size.width).rows.len() + grant.len();
            self.is_fullscreen = Some(text_rows > MAX_INLINE_ROWS || text_rows + other_rows > size.height);
        }

        // On a low screen the choices come first, and the text keeps at least half of what they leave.
        let choices = self.choice_rows(size.width);
        let visible = choices.visible(size.height);
        let gap = usize::from(!self.fills_screen());
        let room = size.height.saturating_sub(visible.len() + gap);
        let notes_room = room.saturating_sub(self.body.view(Size { height: room.div_ceil(2), ..size }).len());
        reason.truncate(notes_room);
        grant.truncate(notes_room - reason.len());

        let mut rows = self.body.view(Size { height: room - reason.len() - grant.len(), ..size });
        rows.extend(reason);
        if room > 0 {
            rows.resize(rows.len() + gap, Row::default());
        }
        let caret = choices.append_to(&mut rows, visible);
        rows.extend(grant);
        PanelView { title: self.title.clone(), rows, caret, hints: self.hints(), border: Some(self.border) }
    }
}

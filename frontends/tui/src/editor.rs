//! A text being typed, with readline's keys and undo.

pub mod words;

use std::collections::VecDeque;
use std::ops::Range;

use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;

use crate::keys::{Action, Key};
use crate::style;
use crate::terminal::Caret;
use crate::text::{self, Row};

const MAX_UNDO: usize = 200;

/// Returns what to draw in place of a grapheme, such as a dot in a password, or `None` to draw the grapheme itself.
pub type Substitution<'a> = &'a dyn Fn(&str) -> Option<Span<'static>>;

/// Text and a caret that moves by whole graphemes.
#[derive(Default)]
pub struct Editor {
    text: String,
    caret: usize,
    undo: VecDeque<Snapshot>,
    redo: Vec<Snapshot>,
    /// Whether the last change was one typed character. A run of those is undone in one step, word by word.
    is_typing_word: bool,
    /// The text that was last cut, which the Yank key inserts.
    cut_text: String,
    undo_step: UndoStep,
}

/// Makes several changes one step of undo.
#[derive(Default, PartialEq)]
enum UndoStep {
    #[default]
    None,
    Begun,
    /// Its first change has been made, and the text before that is saved.
    Saved,
}

struct Snapshot {
    text: String,
    caret: usize,
}

/// The rows of an editor that are in view, and the caret's place among them.
pub struct EditorView {
    pub rows: Vec<Row>,
    pub caret: Caret,
}

impl Editor {
    /// An editor that holds `text`, with the caret at its end.
    pub fn with_text(text: &str) -> Self {
        Self { text: text.to_owned(), caret: text.len(), ..Self::default() }
    }

    /// What has been typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The caret's byte offset.
    pub fn caret(&self) -> usize {
        self.caret
    }

    /// Inserts `text` at the caret.
    pub fn insert(&mut self, text: &str) {
        self.replace(self.caret..self.caret, text);
    }

    /// Inserts pasted `text` into a field of one line.
    pub fn insert_as_one_line(&mut self, text: &str) {
        self.insert(&text.trim().replace('\n', " "));
    }

    /// Replaces everything, as one step of undo.
    pub fn set_text(&mut self, text: &str) {
        self.end_undo_step();
        self.replace(0..self.text.len(), text);
    }

    /// The changes from here to [`Editor::end_undo_step`] are undone together.
    pub fn begin_undo_step(&mut self) {
        self.undo_step = UndoStep::Begun;
        self.is_typing_word = false;
    }

    pub fn end_undo_step(&mut self) {
        self.undo_step = UndoStep::None;
    }

    pub fn undo(&mut self) {
        let replaced = self.undo.pop_back().map(|snapshot| self.restore(snapshot));
        self.redo.extend(replaced);
    }

    pub fn redo(&mut self) {
        let replaced = self.redo.pop().map(|snapshot| self.restore(snapshot));
        self.undo.extend(replaced);
    }

    pub fn can_redo(&self) -> bool {
        !self.redo.is_empty()
    }

    /// Replaces `range`, and puts the caret after the replacement.
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        if range.is_empty() && text.is_empty() {
            return;
        }
        let is_one_character = range.is_empty() && text.chars().count() == 1;
        let continues_word = is_one_character && self.is_typing_word && text != " ";
        if !continues_word && self.undo_step != UndoStep::Saved {
            self.undo.push_back(Snapshot { text: self.text.clone(), caret: self.caret });
            if self.undo.len() > MAX_UNDO {
                self.undo.pop_front();
            }
        }
        if self.undo_step == UndoStep::Begun {
            self.undo_step = UndoStep::Saved;
        }
        self.redo.clear();
        self.is_typing_word = is_one_character;
        self.caret = range.start + text.len();
        self.text.replace_range(range, text);
    }

    /// Handles a key that types, moves or deletes. Returns `false` for any other key.
    pub fn on_key(&mut self, key: Key) -> bool {
        let caret = self.caret;
        let line = self.current_line();
        let before = self.text[..caret].graphemes(true).next_back().map_or(caret, |it| caret - it.len());
        let after = self.text[caret..].graphemes(true).next().map_or(caret, |it| caret + it.len());
        match key {
            _ if key.is(Action::Left) => self.move_to(before),
            _ if key.is(Action::Right) => self.move_to(after),
            _ if key.is(Action::WordLeft) => self.move_to(self.word_start()),
            _ if key.is(Action::WordRight) => self.move_to(self.word_end()),
            _ if key.is(Action::LineStart) => self.move_to(line.start),
            _ if key.is(Action::LineEnd) => self.move_to(line.end),
            _ if key.is(Action::DeleteLeft) => self.replace(before..caret, ""),
            _ if key.is(Action::DeleteRight) => self.replace(caret..after, ""),
            _ if key.is(Action::DeleteWordLeft) => self.cut(self.word_start()..caret),
            _ if key.is(Action::DeleteWordRight) => self.cut(caret..self.word_end()),
            // At the edge of a line, these two take the line break.
            _ if key.is(Action::DeleteToStart) => self.cut(line.start.min(before)..caret),
            _ if key.is(Action::DeleteToEnd) => self.cut(caret..line.end.max(after)),
            _ if key.is(Action::Yank) => self.insert(&self.cut_text.clone()),
            _ if key.is(Action::Undo) => self.undo(),
            _ if key.is(Action::Redo) => self.redo(),
            _ => match key.character() {
                Some(c) => self.insert(&c.to_string()),
                None => return false,
            },
        }
        true
    }

    /// Moves the caret down by `step` rows of the text as it wraps at `width`, or up if `step` is negative.
    ///
    /// Returns `false`, and does not move, if there is no such row.
    pub fn move_caret_by_rows(&mut self, step: isize, width: usize, substitute: Substitution) -> bool {
        let rows = self.row_ranges(width, substitute);
        let Caret { row, column } = self.caret_position(&rows, substitute);
        let Some(target) = row.checked_add_signed(step).filter(|target| *target < rows.len()) else { return false };
        let range = rows[target].clone();
        // The end of a wrapped row is also the start of the next, so the caret has to stop before it.
        let is_wrapped = rows.get(target + 1).is_some_and(|next| next.start == range.end);
        let mut at = range.start;
        let mut used = 0;
        for grapheme in self.text[range.clone()].graphemes(true) {
            used += measure(grapheme, substitute);
            let would_reach_next_row = is_wrapped && at + grapheme.len() == range.end;
            if used > column || would_reach_next_row {
                break;
            }
            at += grapheme.len();
        }
        self.move_to(at);
        true
    }

    /// Returns the text wrapped at `width`, cut to at most `height` rows that include the caret.
    pub fn view(&self, width: usize, height: usize) -> EditorView {
        self.view_selecting(0..0, width, height, &|_| None)
    }

    /// Like [`Editor::view`], but shows `placeholder` while nothing is typed.
    pub fn view_or_placeholder(&self, placeholder: &'static str, width: usize, height: usize) -> EditorView {
        let mut view = self.view(width, height);
        if self.text.is_empty() {
            view.rows = vec![text::row(placeholder, style::FAINT)];
        }
        view
    }

    /// Returns one row, which scrolls sideways to keep the caret in view.
    pub fn view_of_one_line(&self, selected: Range<usize>, width: usize, substitute: Substitution) -> EditorView {
        let mut column = 0;
        let mut start = self.caret;
        for (offset, grapheme) in self.text[..self.caret].grapheme_indices(true).rev() {
            if column + measure(grapheme, substitute) >= width {
                break;
            }
            column += measure(grapheme, substitute);
            start = offset;
        }
        let row = self.draw(start..self.text.len(), &selected, substitute);
        EditorView { rows: vec![row], caret: Caret { row: 0, column } }
    }

    /// Like [`Editor::view`], but marks the `selected` bytes, and draws some graphemes as `substitute` says.
    pub fn view_selecting(
        &self,
        selected: Range<usize>,
        width: usize,
        height: usize,
        substitute: Substitution,
    ) -> EditorView {
        let rows = self.row_ranges(width, substitute);
        let Caret { row, column } = self.caret_position(&rows, substitute);
        let first = (row + 1).saturating_sub(height.max(1));
        let show = |range: &Range<usize>| self.draw(range.clone(), &selected, substitute);
        let rows = rows[first..].iter().take(height.max(1)).map(show).collect();
        EditorView { rows, caret: Caret { row: row - first, column } }
    }

    fn draw(&self, range: Range<usize>, selected: &Range<usize>, substitute: Substitution) -> Row {
        let draw = |(offset, grapheme): (usize, &str)| {
            let span = substitute(grapheme).unwrap_or_else(|| Span::raw(grapheme.to_owned()));
            if selected.contains(&(range.start + offset)) { span.patch_style(style::FOUND) } else { span }
        };
        self.text[range.clone()].grapheme_indices(true).map(draw).collect()
    }

    /// Returns the bytes of each row when the text wraps at `width`. One cell of each row stays free for the caret.
    fn row_ranges(&self, width: usize, substitute: Substitution) -> Vec<Range<usize>> {
        let mut start = 0;
        let mut rows = Vec::new();
        for line in self.text.split('\n') {
            let ranges = text::line_breaks(line, width.saturating_sub(1), |grapheme| measure(grapheme, substitute));
            rows.extend(ranges.into_iter().map(|range| start + range.start..start + range.end));
            start += line.len() + 1;
        }
        rows
    }

    fn caret_position(&self, rows: &[Range<usize>], substitute: Substitution) -> Caret {
        let row = rows.partition_point(|range| range.start <= self.caret) - 1;
        let before_caret = self.text[rows[row].start..self.caret].graphemes(true);
        Caret { row, column: before_caret.map(|grapheme| measure(grapheme, substitute)).sum() }
    }

    /// Puts the caret at the byte `caret`, or as near before it as the text allows.
    pub fn move_to(&mut self, caret: usize) {
        self.caret = self.text.floor_char_boundary(caret);
        self.is_typing_word = false;
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut_text = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    /// Goes back to `snapshot`, and returns the state that it replaced.
    fn restore(&mut self, snapshot: Snapshot) -> Snapshot {
        self.is_typing_word = false;
        self.end_undo_step();
        Snapshot {
            text: std::mem::replace(&mut self.text, snapshot.text),
            caret: std::mem::replace(&mut self.caret, snapshot.caret),
        }
    }

    /// Returns the bytes of the line that the caret is in, without its line break.
    fn current_line(&self) -> Range<usize> {
        let start = self.text[..self.caret].rfind('\n').map_or(0, |at| at + 1);
        start..self.text[self.caret..].find('\n').map_or(self.text.len(), |at| self.caret + at)
    }

    fn word_start(&self) -> usize {
        words::ranges(&self.text[..self.caret]).last().map_or(0, |word| word.start)
    }

    fn word_end(&self) -> usize {
        words::ranges(&self.text[self.caret..]).first().map_or(self.text.len(), |word| self.caret + word.end)
    }
}

/// Returns the number of cells that `grapheme`, or its substitute, takes on the screen.
fn measure(grapheme: &str, substitute: Substitution) -> usize {
    substitute(grapheme).map_or_else(|| text::width(grapheme), |span| text::width(&span.content))
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::keys::Keymap;

    fn ctrl(c: char) -> Key {
        Keymap::default().resolve(KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL))
    }

    #[test]
    fn a_cut_word_can_be_put_back_elsewhere() {
        let mut editor = Editor::with_text("one two👩‍💻");
        for key in "hwayd".chars() {
            editor.on_key(ctrl(key));
        }
        assert_eq!((editor.text(), editor.caret()), ("twone ", 3));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_editing_keeps_the_caret_in_view_and_can_be_undone(
            text in "(ab| |你|👩‍💻|e\u{301}|\n|\t){0,30}", keys in "[abdefhkuwyPN]{0,30}", width in 6usize..20,
        ) {
            let mut editor = Editor::with_text(&text);
            for key in keys.chars() {
                match key {
                    'P' | 'N' => editor.move_caret_by_rows(if key == 'P' { -1 } else { 1 }, width, &|_| None),
                    _ => editor.on_key(ctrl(key)),
                };
                let view = editor.view(width, usize::MAX);
                prop_assert!(view.caret.row < view.rows.len() && view.caret.column <= width);
            }
            for _ in keys.chars() {
                editor.on_key(ctrl('-'));
            }
            prop_assert_eq!(editor.text(), text);
        }
    }
}

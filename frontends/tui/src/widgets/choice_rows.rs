//! The choices of a menu or an approval, once they are rendered.

use std::ops::Range;

use super::visible_range;
use crate::editor::Editor;
use crate::terminal::Caret;
use crate::text::{self, Row};

const MAX_TYPED_ROWS: usize = 3;
/// The text above the choices keeps this many rows, unless that is more than half of the panel.
const ROWS_FOR_TEXT: usize = 4;

#[derive(Default)]
pub struct ChoiceRows {
    pub rows: Vec<Row>,
    /// The row that has to stay in view.
    pub selected_row: usize,
    caret: Option<Caret>,
}

impl ChoiceRows {
    /// Adds the rows in which the user types words for the selected choice.
    pub fn add_editor(&mut self, editor: &Editor, placeholder: &'static str, indent: usize, width: usize) {
        let typed = editor.view_or_placeholder(placeholder, width.saturating_sub(indent), MAX_TYPED_ROWS);
        let caret = typed.caret.offset_by(self.rows.len(), indent);
        self.selected_row = caret.row;
        self.caret = Some(caret);
        self.rows.extend(text::with_marker(" ".repeat(indent).into(), typed.rows));
    }

    /// Returns which rows to show in a panel of this height.
    pub fn visible(&self, height: usize) -> Range<usize> {
        visible_range(self.selected_row, self.rows.len(), height.saturating_sub(ROWS_FOR_TEXT).max(height.div_ceil(2)))
    }

    /// Appends the `visible` rows to those of a panel, and returns the caret's place there.
    pub fn append_to(&self, panel_rows: &mut Vec<Row>, visible: Range<usize>) -> Option<Caret> {
        let caret = self.caret.map(|caret| Caret { row: panel_rows.len() + caret.row - visible.start, ..caret });
        panel_rows.extend_from_slice(&self.rows[visible]);
        caret
    }
}

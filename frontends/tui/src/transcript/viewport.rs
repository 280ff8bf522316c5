//! A scrolling window on the transcript, for the alternate screen.
//!
//! Only the entries in view are laid out, so a frame costs the same in a session of any length. The scrollbar uses an
//! estimate of each entry's height.

mod selection;

use std::ops::Range;

use mcode_client::transcript::{Entry, Transcript};

use self::selection::Selection;
use super::entry::source_texts;
use super::{RenderOptions, is_step, lookups, render_with_gap};
use crate::markdown::StreamPosition;
use crate::style;
use crate::text::{self, Row, span};

/// A row of the transcript: the index of an entry, and a row of that entry as it is rendered.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Position {
    entry: usize,
    row: usize,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Earlier,
    Later,
}

#[derive(Default)]
pub struct Viewport {
    /// The first row in view. `None` while the window follows the end of the transcript.
    top: Option<Position>,
    current_match: Option<Position>,
    /// The number of rows in the last frame.
    height: usize,
    /// The first row of the last frame.
    shown_top: Position,
    selection: Option<Selection>,
}

impl Viewport {
    /// Returns whether newer rows are out of view.
    pub fn is_scrolled_up(&self) -> bool {
        self.top.is_some()
    }

    /// Scrolls to the end, stays there as the transcript grows, and forgets the selection and the current match of a
    /// search.
    pub fn follow_end(&mut self) {
        self.top = None;
        self.current_match = None;
        self.selection = None;
    }

    /// Returns the number of rows that Page Up and Page Down scroll by.
    pub fn page_rows(&self) -> isize {
        self.height.saturating_sub(2).max(1).cast_signed()
    }

    /// Scrolls down by `rows`, or up if it is negative.
    pub fn scroll(&mut self, transcript: &Transcript, options: RenderOptions, rows: isize) {
        let layout = Layout::new(transcript, options);
        let from = self.top.unwrap_or_else(|| layout.top_of_last_page(self.height));
        let distance = rows.unsigned_abs();
        let to = if rows < 0 { layout.move_up(from, distance) } else { layout.move_down(from, distance) };
        self.set_top(&layout, to);
    }

    /// Scrolls as if the scrollbar's thumb were dragged to this row of the screen.
    pub fn drag_scrollbar_to(&mut self, transcript: &Transcript, options: RenderOptions, row: usize) {
        let last_row = self.height.saturating_sub(1);
        if row >= last_row {
            return self.follow_end();
        }
        let layout = Layout::new(transcript, options);
        let max_offset = layout.estimated_offset(layout.top_of_last_page(self.height));
        self.set_top(&layout, layout.position_at_offset(max_offset * row / last_row));
    }

    /// Scrolls to the next match of `query` in this direction, wrapping round at the ends.
    /// Returns `false` if there is none.
    pub fn find(&mut self, transcript: &Transcript, options: RenderOptions, query: &str, direction: Direction) -> bool {
        let layout = Layout::new(transcript, options);
        let query = query.to_ascii_lowercase();
        let count = layout.entries().len();
        let from = self.current_match.unwrap_or(layout.end());
        let matches_in = |entries: Range<usize>| entries.flat_map(|entry| layout.matching_rows(entry, &query));
        self.current_match = match direction {
            Direction::Earlier => {
                let before = matches_in(0..count.min(from.entry + 1)).rfind(|found| *found < from);
                before.or_else(|| matches_in(0..count).next_back())
            }
            Direction::Later => {
                let after = matches_in(from.entry..count).find(|found| *found > from);
                after.or_else(|| matches_in(0..count).next())
            }
        };
        let Some(found) = self.current_match else { return false };
        self.set_top(&layout, layout.move_up(found, self.height / 2));
        true
    }

    fn set_top(&mut self, layout: &Layout, top: Position) {
        self.top = (top < layout.top_of_last_page(self.height)).then_some(top);
    }

    /// Returns exactly `height` rows, with the matches of `query` highlighted, and a scrollbar if not everything fits.
    pub fn render(&mut self, transcript: &Transcript, options: RenderOptions, height: usize, query: &str) -> Vec<Row> {
        self.height = height;
        let layout = Layout::new(transcript, options);
        let query = query.to_ascii_lowercase();
        let last_page = layout.top_of_last_page(height);
        self.top = self.top.filter(|top| *top < last_page);
        let top = self.top.unwrap_or(last_page);
        self.shown_top = top;
        self.selection.take_if(|selection| selection.width != options.width);

        let visible = (top.entry..layout.entries().len()).flat_map(|entry| layout.positioned_rows(entry));
        let highlight = |(position, row)| {
            let is_current = self.current_match == Some(position);
            let row = text::highlight_matches(
                row,
                &query,
                if is_current { style::FOUND.patch(style::WARN) } else { style::FOUND },
            );
            match &self.selection {
                Some(selection) => selection.highlight(position, row),
                None => row,
            }
        };
        let mut rows: Vec<Row> = visible.skip(top.row).take(height).map(highlight).collect();
        rows.resize(height, Row::default());

        let everything_fits = last_page == Position::default();
        if !everything_fits {
            let max_offset = layout.estimated_offset(last_page).max(1);
            let offset = self.top.map_or(max_offset, |top| layout.estimated_offset(top));
            add_scrollbar(&mut rows, options.width, offset, max_offset);
        }
        rows
    }
}

/// A transcript at one width. Entries are rendered on demand, and nothing is cached.
struct Layout<'a> {
    transcript: &'a Transcript,
    options: RenderOptions<'a>,
}

impl<'a> Layout<'a> {
    /// Leaves the last two columns free for the scrollbar.
    fn new(transcript: &'a Transcript, options: RenderOptions<'a>) -> Self {
        Self { transcript, options: RenderOptions { width: options.width.saturating_sub(2).max(2), ..options } }
    }

    fn entries(&self) -> &[Entry] {
        self.transcript.entries()
    }

    /// Returns the position just after the last row.
    fn end(&self) -> Position {
        Position { entry: self.entries().len(), row: 0 }
    }

    /// Renders the entry at this index. There are no rows past the last entry.
    fn rows(&self, entry: usize) -> Vec<Row> {
        if entry >= self.entries().len() {
            return Vec::new();
        }
        render_with_gap(self.transcript, entry, &mut StreamPosition::default(), self.options).into_rows()
    }

    fn positioned_rows(&self, entry: usize) -> impl Iterator<Item = (Position, Row)> {
        self.rows(entry).into_iter().enumerate().map(move |(row, content)| (Position { entry, row }, content))
    }

    /// Returns the position `rows` above `from`, or the start of the transcript.
    fn move_up(&self, from: Position, rows: usize) -> Position {
        let Position { mut entry, mut row } = from;
        while row < rows && entry > 0 {
            entry -= 1;
            row += self.rows(entry).len();
        }
        Position { entry, row: row.saturating_sub(rows) }
    }

    /// Returns the position `rows` below `from`, which may be past the end.
    fn move_down(&self, from: Position, rows: usize) -> Position {
        let mut to = Position { entry: from.entry, row: from.row + rows };
        while to.entry < self.entries().len()
            && let Some(row) = to.row.checked_sub(self.rows(to.entry).len())
        {
            to = Position { entry: to.entry + 1, row };
        }
        to
    }

    fn top_of_last_page(&self, height: usize) -> Position {
        self.move_up(self.end(), height)
    }

    /// Estimates an entry's rows from the length of its text, without rendering it.
    fn estimated_height(&self, entry: &Entry) -> usize {
        const TYPICAL_BYTES_PER_ROW: usize = 50;
        const TYPICAL_STEP_ROWS: usize = 5;
        let bytes: usize = source_texts(entry).iter().map(|text| text.len()).sum();
        let rows = bytes / self.options.width.min(TYPICAL_BYTES_PER_ROW) + 2;
        if is_step(entry) && !self.options.show_details { rows.min(TYPICAL_STEP_ROWS) } else { rows }
    }

    /// Estimates the number of rows above `position`.
    fn estimated_offset(&self, position: Position) -> usize {
        let above: usize = self.entries().iter().take(position.entry).map(|entry| self.estimated_height(entry)).sum();
        let Some(entry) = self.entries().get(position.entry) else { return above };
        above + self.estimated_height(entry) * position.row / self.rows(position.entry).len().max(1)
    }

    /// The inverse of [`Layout::estimated_offset`].
    fn position_at_offset(&self, mut offset: usize) -> Position {
        for (index, entry) in self.entries().iter().enumerate() {
            let height = self.estimated_height(entry);
            if offset < height {
                return Position { entry: index, row: offset * self.rows(index).len() / height };
            }
            offset -= height;
        }
        self.end()
    }

    /// Returns the rows of an entry that contain `query`, which must be in lower case.
    fn matching_rows(&self, entry: usize, query: &str) -> Vec<Position> {
        // Rendering is slow, so the source is checked first. Markup may stand between the query's words there, so only
        // the longest word is looked for.
        let word = query.split_whitespace().max_by_key(|word| word.len()).unwrap_or(query);
        let has_word = source_texts(&self.entries()[entry]).iter().any(|text| text.to_ascii_lowercase().contains(word));
        // The row of a read may stand for the reads after it too.
        if !has_word && lookups::as_lookup(&self.entries()[entry]).is_none() {
            return Vec::new();
        }
        let matching =
            self.positioned_rows(entry).filter(|(_, row)| row.to_string().to_ascii_lowercase().contains(query));
        matching.map(|(position, _)| position).collect()
    }
}

/// Draws a scrollbar in the last column. `offset` is how far the window is scrolled, out of `max_offset`.
fn add_scrollbar(rows: &mut [Row], width: usize, offset: usize, max_offset: usize) {
    let height = rows.len();
    let thumb_size = (height * height / (max_offset + height)).max(1);
    let thumb_start = offset * height.saturating_sub(thumb_size) / max_offset;
    for (index, row) in rows.iter_mut().enumerate() {
        let is_thumb = (thumb_start..thumb_start + thumb_size).contains(&index);
        *row = text::truncate_or_pad(row, width.saturating_sub(1));
        row.push_span(if is_thumb { span("┃", style::ACCENT) } else { span("│", style::FAINT) });
    }
}

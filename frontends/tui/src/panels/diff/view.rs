//! Draws the review screen. Only the lines in view are coloured and wrapped, so a diff's size costs a frame nothing.

use mcode_client::changes::{LineCounts, Place, Sign};
use mcode_language::{t, translate};
use mcode_protocol::ext::changes::{ChangeScope, FileDiff, HunkState};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::screen::{Mode, Purpose, Screen};
use crate::diff::{self, ColoredLine};
use crate::style;
use crate::terminal::{Caret, Size};
use crate::text::{self, Row, span};
use crate::widgets::{PanelView, visible_range};

/// From this width on, the files are listed beside the diff and not above it.
const MIN_WIDTH_FOR_SIDEBAR: usize = 110;
const MAX_SIDEBAR_WIDTH: usize = 40;
const MAX_COMMENT_EDITOR_ROWS: usize = 5;
/// A hunk is coloured in runs of this many lines.
const RUN_LINES: usize = 150;
const MAX_CACHED_RUNS: usize = 100;

impl Screen {
    pub fn draw(&mut self, size: Size) -> PanelView {
        let mut view = PanelView { title: self.title(), hints: self.hints(size), ..PanelView::default() };
        if let Mode::Help(body) = &mut self.mode {
            view.rows = body.view(size);
            return view;
        }
        let (footer, caret) = self.footer(size.width);
        if let Purpose::Review(scope) = self.purpose {
            view.rows.push(scope_tabs(scope));
        }
        let file_count = self.review.files().len();
        let has_sidebar = size.width >= MIN_WIDTH_FOR_SIDEBAR && file_count > 1;
        if !has_sidebar && file_count > 0 {
            view.rows.extend(self.file_list(Size { height: (size.height / 5).max(1), ..size }));
            view.rows.push(text::row("─".repeat(size.width), style::RULE));
        }
        let height = size.height.saturating_sub(view.rows.len() + footer.len()).max(1);
        let mut body = if has_sidebar {
            self.beside_file_list(Size { height, ..size })
        } else {
            self.diff_rows(Size { height, ..size })
        };
        body.resize(height, Row::default());
        view.rows.extend(body);
        // On a very low screen, what is being typed matters more than what is above it.
        view.rows.truncate(size.height.saturating_sub(footer.len()));
        view.caret = caret.map(|caret| caret.offset_by(view.rows.len(), 0));
        view.rows.extend(footer);
        view
    }

    fn title(&self) -> String {
        let mut total = LineCounts::default();
        for summary in &self.summaries {
            total.added += summary.counts.added;
            total.removed += summary.counts.removed;
        }
        let counts = Row::from(diff::count_spans(total)).to_string();
        if let Purpose::Preview { title, .. } = &self.purpose {
            return format!("{title}{counts}");
        }
        let mut parts = vec![format!("{}{counts}", t!("Changes"))];
        let decided = self.review.count(HunkState::Kept) + self.review.count(HunkState::Undone);
        let total = decided + self.review.count(HunkState::Open);
        if total > 0 {
            parts.push(t!("{decided}/{total} reviewed", decided = decided, total = total));
        }
        match self.review.comments().len() {
            0 => {}
            1 => parts.push(t!("1 comment").to_owned()),
            count => parts.push(t!("{count} comments", count = count)),
        }
        parts.join(" · ")
    }

    /// Returns the rows under the diff, and the caret's place in them.
    fn footer(&self, width: usize) -> (Vec<Row>, Option<Caret>) {
        let warning = match self.mode {
            Mode::Confirm(_) => Some(t!("This may hold edits of your own. Undo it all the same?")),
            _ => self.warning.as_deref(),
        };
        let mut rows = text::wrap_all(&text::rows(warning.unwrap_or_default(), style::WARN), width);
        let (mark, editor, height) = match &self.mode {
            Mode::Comment { editor, .. } => (format!("{} › ", t!("Comment")), &**editor, MAX_COMMENT_EDITOR_ROWS),
            Mode::Search { .. } => ("/ ".to_owned(), &self.query, 1),
            _ if !self.query.text().is_empty() => ("/ ".to_owned(), &self.query, 1),
            _ => return (rows, None),
        };
        let indent = text::width(&mark);
        let mut editor = editor.view(width.saturating_sub(indent).max(2), height);
        let is_typing = matches!(self.mode, Mode::Comment { .. } | Mode::Search { .. });
        let caret = is_typing.then(|| editor.caret.offset_by(rows.len(), indent));
        if !matches!(self.mode, Mode::Comment { .. })
            && let Some(row) = editor.rows.last_mut()
        {
            row.push_span(self.match_count());
        }
        rows.extend(text::with_marker(span(mark, style::ACCENT), editor.rows));
        (rows, caret)
    }

    fn match_count(&self) -> Span<'static> {
        match self.matches.len() {
            _ if self.query.text().is_empty() => Span::default(),
            0 => span(format!("  {}", t!("no match")), style::WARN),
            count => {
                let position = self.matches.partition_point(|index| *index <= self.cursor);
                span(format!("  {position}/{count}"), style::DIM)
            }
        }
    }

    /// Lists the files around the cursor's. If not all fit, that one says which of how many it is.
    fn file_list(&self, size: Size) -> Vec<Row> {
        let files = self.review.files();
        let current = self.place().map_or(0, |place| place.file);
        let file_row = |index: usize| {
            let mut details = diff::count_spans(self.summaries[index].counts);
            if index == current && files.len() > size.height {
                details.push(span(format!(" · {}/{}", index + 1, files.len()), style::DIM));
            }
            let room = size.width.saturating_sub(2 + text::spans_width(&details));
            let name_style = if index == current { style::SELECTED } else { style::PLAIN };
            let name = span(end_of_path(&files[index].path, room), name_style);
            [file_mark(&files[index]), name].into_iter().chain(details).collect()
        };
        visible_range(current, files.len(), size.height).map(file_row).collect()
    }

    fn beside_file_list(&mut self, size: Size) -> Vec<Row> {
        let list_width = (size.width / 4).min(MAX_SIDEBAR_WIDTH);
        let mut list = self.file_list(Size { width: list_width, ..size }).into_iter();
        let diff_width = size.width - list_width - 2;
        let mut rows = self.diff_rows(Size { width: diff_width, ..size });
        rows.resize(size.height, Row::default());
        let join = |row: Row| {
            let mut joined = text::truncate_or_pad(&list.next().unwrap_or_default(), list_width);
            joined.push_span(span(" │", style::RULE));
            // A row's own tint would reach under the list, so each span takes it instead.
            let tint = row.style;
            let row = if tint.bg.is_some() { text::truncate_or_pad(&row, diff_width) } else { row };
            joined.extend(row.spans.into_iter().map(|it| span(it.content, tint.patch(it.style))));
            joined
        };
        rows.into_iter().map(join).collect()
    }

    /// Scrolls so that the cursor is in view, and returns the rows from the top of the view on.
    fn diff_rows(&mut self, size: Size) -> Vec<Row> {
        let Some(last) = self.review.places().len().checked_sub(1) else {
            let empty = text::row(t!("Nothing has changed here."), style::DIM);
            return [vec![Row::default(), empty], self.note_rows(size.width)].concat();
        };
        let mut frame = FrameColors::default();
        let lowest = self.reveal.take().unwrap_or(self.cursor).clamp(self.cursor, last);
        let mut top = self.in_view.start.max(self.top_that_shows(lowest, size, &mut frame));
        if last - top.min(last) < size.height {
            top = top.min(self.top_that_shows(last, size, &mut frame));
        }
        top = top.min(self.cursor);
        // A file's name stays above its first hunk.
        if top == self.cursor && self.place().is_some_and(|place| place.hunk == Some(0) && place.line.is_none()) {
            top -= usize::from(size.height > 4);
        }
        let mut rows = Vec::new();
        let mut next = top;
        while next <= last && rows.len() < size.height {
            rows.extend(self.place_rows(next, size.width, &mut frame));
            next += 1;
        }
        self.in_view = top..next;
        rows.truncate(size.height);
        rows
    }

    /// Returns the first place from which everything up to `lowest` fits. It looks no further down than one screen
    /// below the cursor, which has to stay in view in any case.
    fn top_that_shows(&mut self, lowest: usize, size: Size, frame: &mut FrameColors) -> usize {
        let lowest = lowest.min(self.cursor + size.height);
        let mut used = 0;
        for index in (0..=lowest).rev() {
            used += self.place_rows(index, size.width, frame).len();
            if used > size.height {
                return (index + 1).min(lowest);
            }
        }
        0
    }

    /// Renders one heading or line, with its comments. The notes follow the last.
    fn place_rows(&mut self, index: usize, width: usize, frame: &mut FrameColors) -> Vec<Row> {
        let place = self.review.places()[index];
        let inner = width.saturating_sub(2);
        let mut rows = match place.line {
            Some(line) => self.line_rows(index, line, inner, frame),
            None if place.hunk.is_some() => self.hunk_heading(place, inner),
            None => self.file_heading(place, inner),
        };
        for comment in self.review.comments_at(index) {
            let text = text::rows(&comment.text, style::INFO);
            rows.extend(text::wrap_with_marker(span("  ✎ ", style::INFO), &text, inner));
        }
        let covers_place =
            |cursor: Place| cursor.file == place.file && (cursor.hunk.is_none() || cursor.hunk == place.hunk);
        let is_in_current_hunk = self.place().is_some_and(covers_place);
        let rest = match is_in_current_hunk {
            _ if self.selection_start.is_some() && self.selection().contains(&index) => span("█ ", style::ACCENT),
            true => span("▏ ", style::ACCENT),
            false => Span::raw("  "),
        };
        let mut first = (index == self.cursor).then(|| span("› ", style::SELECTED));
        let mut rows: Vec<_> =
            rows.into_iter().map(|row| text::prefixed(first.take().unwrap_or_else(|| rest.clone()), row)).collect();
        match self.review.places().get(index + 1) {
            Some(next) if next.file == place.file => {}
            Some(_) => rows.push(Row::default()),
            None => rows.extend(self.note_rows(width)),
        }
        rows
    }

    fn note_rows(&self, width: usize) -> Vec<Row> {
        let notes =
            self.notes.iter().flat_map(|note| [Row::default(), text::row(translate(note).into_owned(), style::DIM)]);
        text::wrap_with_marker(Span::raw("  "), &notes.collect::<Vec<_>>(), width)
    }

    fn file_heading(&self, place: Place, width: usize) -> Vec<Row> {
        let file = &self.review.files()[place.file];
        let mut title = self.with_matches(text::row(file.path.clone(), style::BOLD));
        title.extend(diff::count_spans(self.summaries[place.file].counts));
        let warning = file.warning.as_deref().map(|warning| text::row(translate(warning).into_owned(), style::WARN));
        text::wrap_all(&[title].into_iter().chain(warning).collect::<Vec<_>>(), width)
    }

    fn hunk_heading(&self, place: Place, width: usize) -> Vec<Row> {
        let file = &self.review.files()[place.file];
        let Some((index, hunk)) = place.hunk.zip(self.review.hunk(place)) else { return Vec::new() };
        let mut row = text::row(format!("── {}/{}", index + 1, file.hunks.len()), style::DIM);
        match hunk.state {
            HunkState::Open => {}
            HunkState::Kept => row.push_span(span(format!(" ✓ {}", t!("kept")), style::GOOD)),
            HunkState::Undone => row.push_span(span(format!(" ✗ {}", t!("undone")), style::BAD)),
        }
        let description = diff::describe(file, hunk);
        if !description.is_empty() {
            row.push_span(span(format!(" · {description}"), style::DIM));
        }
        // In the working tree any hunk may be the user's, so saying it of each would say nothing.
        if hunk.has_other_edits && !matches!(self.purpose, Purpose::Review(ChangeScope::WorkingTree)) {
            row.push_span(span(format!(" · {}", t!("may hold your edits")), style::WARN));
        }
        text::wrap(&row, width)
    }

    fn line_rows(&mut self, index: usize, line: usize, width: usize, frame: &mut FrameColors) -> Vec<Row> {
        let place = self.review.places()[index];
        let Some(hunk) = self.review.hunk(place) else { return Vec::new() };
        let offset = line % RUN_LINES;
        let key = index - offset;
        if !self.colored.contains_key(&key) && !frame.contains_key(&key) {
            let range = line - offset..hunk.lines.len().min(line - offset + RUN_LINES);
            let run = diff::color(diff::language_of(&self.review.files()[place.file].path), hunk, range);
            if self.colored.len() >= MAX_CACHED_RUNS {
                self.colored.clear();
            }
            if run.is_final {
                self.colored.insert(key, run.lines)
            } else {
                frame.insert(key, run.lines)
            };
        }
        let run = self.colored.get(&key).or_else(|| frame.get(&key));
        let Some(mut line) = run.and_then(|run| run.get(offset)).cloned() else { return Vec::new() };
        if hunk.state == HunkState::Undone {
            // The removed lines are back in the file, and the added ones are gone.
            let struck = if line.sign == Sign::Added { Modifier::CROSSED_OUT } else { Modifier::empty() };
            line.body = text::row(line.body.to_string(), style::DIM.add_modifier(struck));
        }
        line.body = self.with_matches(line.body);
        line.rows(self.summaries[place.file].digits, width)
    }

    /// Marks the search's matches in `row`.
    fn with_matches(&self, row: Row) -> Row {
        let query = text::printable(self.query.text()).to_ascii_lowercase();
        text::highlight_matches(row, &query, style::FOUND)
    }
}

/// The runs of lines that still wait for their syntax colours, and so are good for one frame only.
type FrameColors = std::collections::HashMap<usize, Vec<ColoredLine>>;

fn scope_tabs(current: ChangeScope) -> Row {
    let tabs = [
        (ChangeScope::Turn, t!("This turn")),
        (ChangeScope::Session, t!("Whole session")),
        (ChangeScope::WorkingTree, t!("Working tree")),
    ];
    let tab = |(index, (scope, name)): (usize, (ChangeScope, &str))| match scope == current {
        true => span(format!("[{} {name}]", index + 1), style::SELECTED),
        false => span(format!(" {} {name} ", index + 1), style::DIM),
    };
    tabs.into_iter().enumerate().map(tab).collect()
}

/// Shows how far the file has been reviewed, or that it needs attention.
fn file_mark(file: &FileDiff) -> Span<'static> {
    let count = |state| file.hunks.iter().filter(|hunk| hunk.state == state).count();
    let (mark, style): (&str, Style) = match file.hunks.len() {
        _ if file.warning.is_some() => ("! ", style::WARN),
        all if count(HunkState::Open) == all => ("  ", style::PLAIN),
        all if count(HunkState::Undone) == all => ("✗ ", style::BAD),
        _ if count(HunkState::Open) == 0 => ("✓ ", style::GOOD),
        _ => ("◐ ", style::DIM),
    };
    span(mark, style)
}

/// Returns as much of the end of `path` as fits, since the file's name says more than its first folder.
fn end_of_path(path: &str, cells: usize) -> String {
    if text::width(path) <= cells {
        return path.to_owned();
    }
    let mut ends = path.char_indices().map(|(start, _)| &path[start..]);
    format!("…{}", ends.find(|end| text::width(end) < cells).unwrap_or_default())
}

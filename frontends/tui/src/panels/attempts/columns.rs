//! The attempts side by side, a column for each.

use std::time::Duration;

use mcode_client::transcript::translate_title;
use mcode_language::{t, translate};
use mcode_protocol::ext::attempts::{Attempt, AttemptFile, AttemptRun, AttemptStatus, AttemptsOutcome};
use ratatui::style::Style;

use crate::keys::{Key, KeyCode};
use crate::terminal::Size;
use crate::text::{self, Row, span};
use crate::widgets::{Panel, PanelView, selection_marker};
use crate::{format, style};

const MIN_COLUMN_WIDTH: usize = 24;
const DIVIDER: &str = " │ ";
const MAX_ROWS: usize = 18;
const HEADING_ROWS: usize = 4;
const MAX_FILE_ROWS: usize = 6;

pub(super) struct Columns {
    pub run: AttemptRun,
    selected: usize,
    /// The index of the first column in view.
    first: usize,
}

impl Columns {
    pub fn new(run: AttemptRun) -> Self {
        Self { selected: run.winner.unwrap_or(1).saturating_sub(1), first: 0, run }
    }

    fn title(&self, shown: usize) -> String {
        let state = match self.run.outcome {
            None => t!("Attempts at work"),
            Some(AttemptsOutcome::AwaitsPick) => t!("Pick an attempt"),
            Some(AttemptsOutcome::Applied) => t!("An attempt is applied"),
            Some(AttemptsOutcome::NotApplied) => t!("An attempt passed, but was not applied"),
            Some(AttemptsOutcome::NonePassed) => t!("No attempt succeeded"),
            Some(AttemptsOutcome::Stopped) => t!("The attempts were stopped"),
        };
        let count = self.run.attempts.len();
        let place = (shown < count).then(|| format!("{}–{}/{count}", self.first + 1, self.first + shown));
        let check = self.run.check.as_deref().map(text::first_line);
        [state.to_owned()].into_iter().chain(place).chain(check).collect::<Vec<_>>().join(" · ")
    }

    fn column(&self, index: usize, attempt: &Attempt, width: usize) -> Vec<Row> {
        let (marker, name_style) = selection_marker(index == self.selected);
        let model = attempt.model.split_once('/').map_or(attempt.model.as_str(), |(_, name)| name);
        let is_applied = self.run.winner == Some(attempt.number) && self.run.outcome == Some(AttemptsOutcome::Applied);
        let (status, color) = if is_applied { (t!("applied"), style::GOOD) } else { describe_status(attempt.status) };
        let mut rows = vec![
            text::row(format!("{marker}{} {}", attempt.number, text::first_line(model)), name_style),
            text::row(status, color),
            text::row(describe_cost(attempt), style::DIM),
        ];
        if attempt.duration_ms.is_none() {
            let step = text::row(translate_title(&text::first_line(&attempt.step)), style::DIM);
            rows.extend(text::wrap(&step, width).into_iter().take(3));
            return rows;
        }
        let files = span(t!("Files: {count}", count = attempt.file_count), style::PLAIN);
        rows.push(with_line_counts(files.into(), attempt.added_lines, attempt.removed_lines, width));
        rows.extend(attempt.files.iter().take(MAX_FILE_ROWS).map(|file| file_row(file, width)));
        if attempt.file_count > MAX_FILE_ROWS {
            rows.push(text::row("…", style::DIM));
        }
        // The answers start in one row, so that they can be compared.
        let most_files = self.run.attempts.iter().map(|attempt| attempt.file_count).max().unwrap_or_default();
        rows.resize(HEADING_ROWS + most_files.min(MAX_FILE_ROWS + 1) + 1, Row::default());
        if let Some(problem) = &attempt.problem {
            // The end of a check's output says most.
            let problem = text::wrap_all(&text::rows(&translate(problem), style::BAD), width);
            rows.extend_from_slice(&problem[problem.len().saturating_sub(4)..]);
        }
        rows.extend(text::wrap_all(&text::rows(&attempt.answer, style::PLAIN), width));
        rows
    }
}

fn describe_status(status: AttemptStatus) -> (&'static str, Style) {
    match status {
        AttemptStatus::Starting => (t!("copying your files"), style::DIM),
        AttemptStatus::Working => (t!("working"), style::ACCENT),
        AttemptStatus::Checking => (t!("running the check"), style::ACCENT),
        AttemptStatus::Finished => (t!("finished"), style::GOOD),
        AttemptStatus::Passed => (t!("passed the check"), style::GOOD),
        AttemptStatus::CheckFailed => (t!("failed the check"), style::BAD),
        AttemptStatus::Failed => (t!("failed"), style::BAD),
        AttemptStatus::Stopped => (t!("stopped"), style::DIM),
    }
}

fn describe_cost(Attempt { spent, duration_ms, .. }: &Attempt) -> String {
    let tokens = format::count(spent.tokens.total());
    let cost = match spent.cost {
        _ if spent.replies == 0 => None,
        Some(dollars) => Some(format::dollars(dollars)),
        None => Some(t!("{tokens} tokens", tokens = tokens)),
    };
    let time = duration_ms.map(|ms| format::duration(Duration::from_millis(ms)));
    time.into_iter().chain(cost).collect::<Vec<_>>().join(" · ")
}

/// A test file is marked, since changing it may be how an attempt got its result.
fn file_row(file: &AttemptFile, width: usize) -> Row {
    let (marker, color) = if file.test { ("! ", style::WARN) } else { ("  ", style::DIM) };
    let name = text::first_line(file.path.rsplit('/').next().unwrap_or_default());
    with_line_counts(text::row(format!("{marker}{name}"), color), file.added_lines, file.removed_lines, width)
}

fn with_line_counts(label: Row, added: usize, removed: usize, width: usize) -> Row {
    let counts = [span(format!(" +{added}"), style::GOOD), span(format!(" -{removed}"), style::BAD)];
    let mut row = text::truncate_or_pad(&label, width.saturating_sub(text::spans_width(&counts)));
    row.spans.extend(counts);
    row
}

impl Panel for Columns {
    /// The number of the attempt to review.
    type Event = usize;

    fn on_key(&mut self, key: Key) -> Option<usize> {
        let count = self.run.attempts.len().max(1);
        match key.code {
            KeyCode::Left | KeyCode::Up => self.selected = (self.selected + count - 1) % count,
            KeyCode::Right | KeyCode::Down | KeyCode::Tab => self.selected = (self.selected + 1) % count,
            KeyCode::Char(digit @ '1'..='9') => self.selected = (digit as usize - '1' as usize).min(count - 1),
            KeyCode::Enter => {
                let attempt = self.run.attempts.get(self.selected)?;
                return attempt.session_id.is_some().then_some(attempt.number);
            }
            _ => {}
        }
        None
    }

    fn view(&mut self, size: Size) -> PanelView {
        let room = size.width + text::width(DIVIDER);
        let shown = (room / (MIN_COLUMN_WIDTH + text::width(DIVIDER))).min(self.run.attempts.len()).max(1);
        let width = (room / shown).saturating_sub(text::width(DIVIDER)).max(1);
        self.first = self.first.clamp((self.selected + 1).saturating_sub(shown), self.selected);
        self.first = self.first.min(self.run.attempts.len().saturating_sub(shown));
        let in_view = self.run.attempts.iter().enumerate().skip(self.first).take(shown);
        let columns: Vec<_> = in_view.map(|(index, attempt)| self.column(index, attempt, width)).collect();
        let height = columns.iter().map(Vec::len).max().unwrap_or_default().min(size.height).min(MAX_ROWS);
        let row = |line: usize| {
            let cell =
                |column: &Vec<Row>| text::truncate_or_pad(column.get(line).unwrap_or(&Row::default()), width).spans;
            Row::from(columns.iter().map(cell).collect::<Vec<_>>().join(&span(DIVIDER, style::RULE)))
        };
        let hints = match self.run.outcome {
            None => [t!("←→ choose"), t!("Enter see its changes"), t!("Esc hide")].to_vec(),
            Some(_) => [t!("←→ choose"), t!("Enter review and apply"), t!("Esc close")].to_vec(),
        };
        let hints = hints.into_iter().map(str::to_owned).collect();
        PanelView { title: self.title(shown), rows: (0..height).map(row).collect(), hints, ..PanelView::default() }
    }
}

//! Renders a tool call: one row, with its diff or the end of its output below.

use std::time::Duration;

use mcode_client::transcript::{Matches, ToolCall};
use mcode_language::{comma, t};
use mcode_protocol::v2::{ToolCallStatus, ToolKind};
use ratatui::text::Span;

use super::headline::Headline;
use super::plain_words::{self, CommandResult};
use super::{RenderOptions, argument_rows, output};
use crate::diff::Patch;
use crate::text::{self, Row, span};
use crate::{format, markdown, style};

// These limits apply while the details are off.
const MAX_OUTPUT_LINES: usize = 4;
const MAX_NOTE_ROWS: usize = 2;
const MAX_DIFF_LINES: usize = 40;
const MAX_NEW_FILE_LINES: usize = 10;
const MAX_INNER_CALLS: usize = 12;
const SLOW_CALL: Duration = Duration::from_secs(2);
/// A command or a subagent that took this long keeps its time in the transcript.
const LONG_CALL: Duration = Duration::from_secs(10);
const GUTTER: &str = "  │ ";
pub(super) const GUTTER_WIDTH: usize = 4;

pub fn rows(call: &ToolCall, options: RenderOptions) -> Vec<Row> {
    let patch = Patch::parse(if shows_diff(call) { &call.patch } else { "" });
    let mut rows = heading_rows(call, &patch, options);
    rows.extend(diff_rows(&patch, max_diff_lines(call, options), options));
    if options.show_details {
        let arguments = argument_rows(call, options.width.saturating_sub(2));
        rows.extend(indented(arguments.into_iter().map(|row| row.patch_style(style::DIM))));
    }
    rows.extend(subagent_row(call, options));
    rows.extend(inner_call_rows(call, options));
    rows.extend(output_rows(call, options));
    rows
}

/// The transcript shows a diff only once the change is made. Before that, the approval panel shows it.
pub fn shows_diff(call: &ToolCall) -> bool {
    call.status == ToolCallStatus::Completed && !call.patch.is_empty()
}

fn heading_rows(call: &ToolCall, patch: &Patch, options: RenderOptions) -> Vec<Row> {
    let marker = match call.status {
        ToolCallStatus::Completed => span("✓ ", style::GOOD),
        ToolCallStatus::Failed => span("✗ ", style::BAD),
        ToolCallStatus::Cancelled => span("⊘ ", style::DIM),
        ToolCallStatus::InProgress => span("◐ ", style::ACCENT),
        _ => span("○ ", style::DIM),
    };
    let headline = Headline::of_call(call);
    let counts = count_spans(call, patch).into_iter().map(|count| count.patch_style(crate::marks::DECORATION));
    if !options.show_details {
        let row = headline.row();
        let counts: Vec<_> = counts.collect();
        let fits = 2 + text::spans_width(&row.spans) + text::spans_width(&counts) <= options.width;
        // A command that is too long for one row gets a second.
        let rows = if fits || call.kind != ToolKind::Execute {
            vec![with_counts(&row, counts, options.width)]
        } else {
            let (first, rest) = text::split_off_first_row(&row, options.width.saturating_sub(2));
            vec![first, with_counts(&rest.unwrap_or_default(), counts, options.width)]
        };
        return rows.into_iter().zip([marker, "  ".into()]).map(|(row, marker)| text::prefixed(marker, row)).collect();
    }
    let mut rows = headline.rows();
    if let Some(last) = rows.last_mut() {
        last.extend(counts);
    }
    text::wrap_with_marker(marker, &rows, options.width)
}

/// Cuts `headline` so that `counts` fit after it, and a marker before it.
pub(super) fn with_counts(headline: &Row, counts: Vec<Span<'static>>, width: usize) -> Row {
    let mut row = text::truncate(headline, width.saturating_sub(2 + text::spans_width(&counts)));
    row.extend(counts);
    row
}

/// Returns what follows the title: the lines changed or read, the matches, the inner calls made, the exit code or the
/// time.
fn count_spans(call: &ToolCall, patch: &Patch) -> Vec<Span<'static>> {
    let fact = |text: &str, style| span(format!(" · {text}"), style);
    let mut spans = patch.line_counts();
    match call.inner_calls.len() {
        0 => {}
        1 => spans.push(fact(t!("1 call"), style::DIM)),
        count => spans.push(fact(&t!("{count} calls", count = count), style::DIM)),
    }
    let failures = call.inner_calls.iter().filter(|inner| is_failed_or_cancelled(inner)).count();
    if failures > 0 {
        spans.push(span(format!("{}{}", comma(), t!("{count} failed", count = failures)), style::BAD));
    }
    if let Some(matches) = call.matches {
        spans.push(fact(&describe_matches(matches), style::DIM));
    } else if is_successful_read(call) {
        // The last line may be the engine's note on how to read further.
        let lines = call.output.text().lines().filter(|line| !line.starts_with("[Lines ")).count();
        spans.extend((lines > 1).then(|| line_count(lines)));
    }
    if call.kind == ToolKind::Execute
        && call.status == ToolCallStatus::Failed
        && let Some(code) = CommandResult::parse(call.output.text()).take_exit_code()
    {
        spans.push(fact(&t!("exit code {code}", code = code), style::BAD));
    }
    if call.kind == ToolKind::Execute || call.subagent.is_some() {
        let duration = call.duration.filter(|duration| *duration >= LONG_CALL);
        spans.extend(duration.map(|duration| fact(&format::duration(duration), style::DIM)));
    }
    // A running subagent's time is in its own row.
    if call.subagent.is_none() {
        spans.extend(slow_time(call).map(|time| fact(&format::duration(time), style::DIM)));
    }
    spans
}

/// Returns how long the call has been running, if it still is and that is long enough to mention.
pub fn slow_time(call: &ToolCall) -> Option<Duration> {
    let time = call.started_at?.elapsed();
    (!call.is_finished() && time >= SLOW_CALL).then_some(time)
}

pub(super) fn describe_matches(Matches { count, are_files, has_more }: Matches) -> String {
    match count {
        _ if has_more => t!("{count}+ matches", count = count),
        0 => t!("no match").to_owned(),
        1 if are_files => t!("1 file").to_owned(),
        _ if are_files => t!("{count} files", count = count),
        1 => t!("1 match").to_owned(),
        _ => t!("{count} matches", count = count),
    }
}

pub(super) fn line_count(lines: usize) -> Span<'static> {
    span(format!(" · {}", t!("{count} lines", count = lines)), style::DIM)
}

fn more_lines_row(count: usize, options: RenderOptions) -> Option<Row> {
    match count {
        0 => None,
        1 => Some(options.folded_row(t!("1 more line"))),
        _ => Some(options.folded_row(&t!("{count} more lines", count = count))),
    }
}

/// The first lines of a new file show what it is, whereas each line of a change matters.
fn max_diff_lines(call: &ToolCall, options: RenderOptions) -> usize {
    let creates_file = call.name == "write" && call.patch.lines().nth(1) == Some("--- /dev/null");
    if options.show_details {
        usize::MAX
    } else if creates_file {
        MAX_NEW_FILE_LINES
    } else {
        MAX_DIFF_LINES
    }
}

fn diff_rows(patch: &Patch, max_lines: usize, options: RenderOptions) -> Vec<Row> {
    let mut rows = patch.preview_rows(options.cwd, options.width.saturating_sub(2), max_lines);
    rows.extend(more_lines_row(patch.line_count().saturating_sub(max_lines), options));
    indented(rows)
}

/// Says what the subagent is doing, for as long as the call waits for it.
fn subagent_row(call: &ToolCall, options: RenderOptions) -> Option<Row> {
    if call.is_finished() {
        return None;
    }
    let session_id = call.subagent.as_ref()?;
    let branch = text::row("  └ ", style::FAINT);
    let step = options.subagents.iter().find(|step| step.session_id == *session_id);
    Some(step.map_or(branch.clone(), |step| step.row(branch, options.width)))
}

/// Renders the calls that a program has made. Without the details, successful reads are left out, and of the other
/// calls only the first failures and the latest ones are shown.
fn inner_call_rows(call: &ToolCall, options: RenderOptions) -> Vec<Row> {
    let options = RenderOptions { width: options.width.saturating_sub(2), ..options };
    if options.show_details {
        return indented(call.inner_calls.iter().flat_map(|inner| rows(inner, options)));
    }
    let notable: Vec<_> = call.inner_calls.iter().filter(|inner| !is_successful_read(inner)).collect();
    let (earlier, latest) = notable.split_at(notable.len().saturating_sub(MAX_INNER_CALLS));
    let failures: Vec<_> =
        earlier.iter().filter(|inner| inner.status == ToolCallStatus::Failed).take(MAX_INNER_CALLS).collect();
    let hidden = earlier.len() - failures.len();

    let mut shown: Vec<Row> = failures.into_iter().flat_map(|inner| rows(inner, options)).collect();
    match hidden {
        0 => {}
        1 => shown.push(options.folded_row(t!("1 more call"))),
        count => shown.push(options.folded_row(&t!("{count} more calls", count = count))),
    }
    shown.extend(latest.iter().flat_map(|inner| rows(inner, options)));
    indented(shown)
}

fn output_rows(call: &ToolCall, options: RenderOptions) -> Vec<Row> {
    let text = call.output.text();
    let has_failed = is_failed_or_cancelled(call);
    let was_not_run = has_failed && (call.was_refused || text.starts_with("Not run: "));
    let runs_code = call.kind == ToolKind::Execute || call.name == "run_code";
    // Two outputs are always shown in full: the advisor's explains what the model does next, and that of `ask_user` is
    // the user's own answer.
    let rows = if call.name == "advisor" && !has_failed {
        markdown::render(text, options.width.saturating_sub(GUTTER_WIDTH)).into_rows()
    } else if options.show_details || call.name == "ask_user" {
        return output::all_rows(&call.output, &span(GUTTER, style::FAINT), style::DIM, options.width);
    } else if runs_code && !was_not_run {
        command_output_rows(call, options)
    } else if has_failed {
        let mut rows = message_rows(text, options);
        let hidden = rows.split_off(rows.len().min(MAX_OUTPUT_LINES)).len();
        rows.extend(more_lines_row(hidden, options));
        rows
    } else {
        Vec::new()
    };
    in_gutter(rows, options.width)
}

/// The last lines that a command printed, and then the engine's notes in brief, so that they never displace those
/// lines.
fn command_output_rows(call: &ToolCall, options: RenderOptions) -> Vec<Row> {
    let mut result = CommandResult::parse(call.output.text());
    if call.status == ToolCallStatus::Failed {
        // The heading has it.
        result.take_exit_code();
    }
    let last = output::last_lines(result.output, call.output.dropped_lines(), style::DIM, MAX_OUTPUT_LINES);
    let mut rows: Vec<Row> = last.hidden.map(|count| options.folded_row(&count)).into_iter().chain(last.rows).collect();
    for note in result.notes {
        let mut note = message_rows(note, options);
        if note.len() > MAX_NOTE_ROWS {
            note.truncate(MAX_NOTE_ROWS);
            note[MAX_NOTE_ROWS - 1].push_span(span(" …", style::DIM));
        }
        rows.extend(note);
    }
    rows
}

fn message_rows(message: &str, options: RenderOptions) -> Vec<Row> {
    let lines = text::rows(&output::plain(&plain_words::for_person(message)), style::DIM);
    text::wrap_all(&lines, options.width.saturating_sub(GUTTER_WIDTH).max(2))
}

pub(super) fn in_gutter(rows: impl IntoIterator<Item = Row>, width: usize) -> Vec<Row> {
    rows.into_iter().map(|row| text::truncate(&text::prefixed(span(GUTTER, style::FAINT), row), width)).collect()
}

fn is_failed_or_cancelled(call: &ToolCall) -> bool {
    matches!(call.status, ToolCallStatus::Failed | ToolCallStatus::Cancelled)
}

/// A search counts as a read.
fn is_successful_read(call: &ToolCall) -> bool {
    call.status == ToolCallStatus::Completed && matches!(call.kind, ToolKind::Read | ToolKind::Search)
}

fn indented(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    rows.into_iter().map(|row| text::prefixed("  ".into(), row)).collect()
}

/// Returns whether the syntax colours are known for the call's diff, and for those of its latest inner calls.
pub fn has_colors(call: &ToolCall, options: RenderOptions) -> bool {
    let with_diff = std::iter::once(call).chain(call.inner_calls.iter().rev()).filter(|call| shows_diff(call));
    with_diff.take(MAX_INNER_CALLS + 1).all(|call| Patch::parse(&call.patch).has_colors(max_diff_lines(call, options)))
}

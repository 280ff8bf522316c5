//! Folds the reads and searches that follow each other into one row.

use std::collections::HashSet;
use std::path::Path;

use mcode_client::transcript::{Entry, Matches, ToolCall};
use mcode_language::{comma, t};
use mcode_protocol::v2::{ToolCallStatus, ToolKind};
use ratatui::text::Span;

use super::{RenderOptions, entry, tool_call};
use crate::markdown::{Rendered, StreamPosition};
use crate::text::{self, Row, span};
use crate::{links, style};

/// No row has room for more.
const MAX_NAMES: usize = 40;

/// Renders the entry at `index` if it is part of a run. The first entry stands for them all, and the others have no
/// rows.
pub fn render(entries: &[Entry], index: usize, options: RenderOptions) -> Option<Rendered> {
    if options.show_details || as_lookup(&entries[index]).is_none() {
        return None;
    }
    if continues_run(entries, index) {
        return Some(Rendered::default());
    }
    let end = (index + 1..entries.len()).find(|next| !continues_run(entries, *next)).unwrap_or(entries.len());
    let run: Vec<&ToolCall> = entries[index..end].iter().filter_map(as_lookup).collect();
    let rows = match run[..] {
        [_] => entry::render(&entries[index], &mut StreamPosition::default(), options).into_rows(),
        _ => vec![summary_row(&run, options)],
    };
    let is_next_undecided =
        entries.get(end).is_none_or(|next| matches!(next, Entry::ToolCall(_)) && !next.is_finished());
    let may_grow = is_next_undecided && !run.last()?.ends_turn;
    Some(Rendered::whole(rows, !may_grow))
}

/// Returns the index of the entry that shows the one at `index`.
pub fn start_of_run(entries: &[Entry], index: usize) -> usize {
    (0..=index).rfind(|index| !continues_run(entries, *index)).unwrap_or(0)
}

/// Returns the call if `entry` is a read or a search of files that has succeeded.
pub fn as_lookup(entry: &Entry) -> Option<&ToolCall> {
    let Entry::ToolCall(call) = entry else { return None };
    let looks_at_files = matches!(call.kind, ToolKind::Read | ToolKind::Search) && call.location.is_some();
    (looks_at_files && call.status == ToolCallStatus::Completed).then_some(call)
}

fn continues_run(entries: &[Entry], index: usize) -> bool {
    let previous = entries[..index].last().and_then(as_lookup);
    previous.is_some_and(|call| !call.ends_turn) && entries.get(index).and_then(as_lookup).is_some()
}

/// Such as `✓ Read 2 files · 1 search, 3 matches · src/a.rs, src/b.rs, "fn main"`. Paths lose their folders if they do
/// not fit.
fn summary_row(run: &[&ToolCall], options: RenderOptions) -> Row {
    let mut seen = HashSet::new();
    let reads = run.iter().filter(|call| call.kind == ToolKind::Read);
    let files: Vec<&Path> =
        reads.filter_map(|call| call.location.as_deref()).filter(|path| seen.insert(*path)).collect();
    let searches: Vec<_> = run.iter().filter(|call| call.kind == ToolKind::Search).collect();
    let file_count = match files.len() {
        0 => None,
        1 => Some(t!("Read 1 file").to_owned()),
        count => Some(t!("Read {count} files", count = count)),
    };
    let search_count = match searches.len() {
        0 => None,
        1 => Some(t!("1 search").to_owned()),
        count => Some(t!("{count} searches", count = count)),
    };
    let mut counts = file_count.into_iter().chain(search_count).collect::<Vec<_>>().join(" · ");
    if let Some(matches) = total_matches(&searches) {
        counts.extend([comma(), &tool_call::describe_matches(matches)]);
    }

    let row_with = |name_of: &dyn Fn(&Path) -> String| {
        let files = files.iter().map(|path| span(name_of(path), style::DIM.patch(links::to_file(path))));
        let names = files.chain(searches.iter().filter_map(|call| query_of(call))).take(MAX_NAMES);
        let mut row = text::prefixed(span("✓ ", style::GOOD), text::row(counts.clone(), style::BOLD));
        for (index, name) in names.enumerate() {
            row.extend([span(if index == 0 { " · " } else { ", " }, style::DIM), name]);
        }
        row
    };
    let mut row = row_with(&|path| path.strip_prefix(options.cwd).unwrap_or(path).display().to_string());
    if text::spans_width(&row.spans) > options.width {
        row = row_with(&|path| path.file_name().unwrap_or(path.as_os_str()).display().to_string());
    }
    text::truncate(&row, options.width)
}

/// Returns `None` if there is no search, or one without a count.
fn total_matches(searches: &[&&ToolCall]) -> Option<Matches> {
    let (first, others) = searches.split_first()?;
    others.iter().try_fold(first.matches?, |total, search| {
        let matches = search.matches?;
        Some(Matches {
            count: total.count + matches.count,
            are_files: total.are_files && matches.are_files,
            has_more: total.has_more || matches.has_more,
        })
    })
}

fn query_of(search: &ToolCall) -> Option<Span<'static>> {
    let query = search.input["pattern"].as_str().or(search.input["name"].as_str())?;
    Some(span(format!("\"{}\"", text::first_line(query)), style::DIM))
}

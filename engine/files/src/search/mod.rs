//! Walks a tree in parallel, and returns results in an order that does not depend on the threads.

pub mod finder;
pub mod scan;

use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkState};
use mcode_agent::{CancellationToken, Gate, ToolOutput, ToolRequest};
use mcode_host::walk;
use parking_lot::Mutex;
use serde_json::Value;

const MAX_OFFSET: usize = 50_000;
const MAX_LIMIT: usize = 5000;
/// Each part of a glob that has brackets doubles its readings. Past this many, further brackets are only literal.
const MAX_GLOB_READINGS: usize = 64;
/// The limits for a `run_code` program, which gets an error rather than a truncated list.
const MAX_VALUES: usize = 100_000;
const MAX_VALUE_BYTES: usize = 16 << 20;

/// The files that a search covers.
pub struct Scope {
    pub root: PathBuf,
    pub glob: Override,
    pub include_ignored: bool,
    pub gate: Arc<dyn Gate>,
}

/// What a search found.
pub struct SearchResults<T> {
    /// The first results in sorted order. The others were only counted.
    pub first: Vec<T>,
    pub total: usize,
    /// Files and folders that could not be opened.
    pub unreadable: usize,
}

/// The range of results that a call asked for.
#[derive(Clone, Copy)]
pub struct ResultRange {
    pub offset: usize,
    pub limit: usize,
}

impl ResultRange {
    pub fn new(
        request: &ToolRequest,
        offset: Option<usize>,
        limit: Option<usize>,
        default_limit: usize,
    ) -> Result<Self, String> {
        let offset = offset.unwrap_or(0);
        if offset > MAX_OFFSET {
            return Err(format!("offset is at most {MAX_OFFSET}. Narrow the search instead."));
        }
        // A program's limit is one more than it may receive, so that exceeding the maximum can be detected.
        let most = if request.from_program { MAX_VALUES + 1 } else { MAX_LIMIT };
        let default = if request.from_program { most } else { default_limit };
        Ok(Self { offset, limit: limit.filter(|&limit| limit > 0).unwrap_or(default).min(most) })
    }

    pub fn end(self) -> usize {
        self.offset + self.limit
    }
}

/// Collects a search's results as JSON values for a `run_code` program.
pub struct ProgramResults {
    range: ResultRange,
    /// How many results have been pushed, including those before the offset.
    seen: usize,
    bytes: usize,
    items: Vec<Value>,
}

impl ProgramResults {
    pub fn new(range: ResultRange) -> Self {
        Self { range, seen: 0, bytes: 0, items: Vec::new() }
    }

    /// Adds the next result, whose size is about `bytes`.
    pub fn push(&mut self, bytes: usize, item: Value) {
        self.seen += 1;
        if self.seen > self.range.offset {
            self.bytes += bytes;
            self.items.push(item);
        }
    }

    pub fn wants_more(&self) -> bool {
        self.seen < self.range.end() && self.bytes <= MAX_VALUE_BYTES
    }

    pub fn into_output<T>(self, found: &SearchResults<T>) -> Result<ToolOutput, String> {
        if self.items.len() > MAX_VALUES || self.bytes > MAX_VALUE_BYTES {
            let most = format!("{MAX_VALUES} results or {} MiB", MAX_VALUE_BYTES >> 20);
            return Err(format!("There are more than {most}. Narrow the search, or give a limit."));
        }
        let summary = found.with_unreadable_count(format!("[The program got {} results.]", self.items.len()));
        Ok(ToolOutput { value: Some(self.items.into()), ..ToolOutput::text(summary) })
    }
}

/// Compiles a glob as `.gitignore` does: with no slash it matches a name at any depth, and `!` negates it.
pub fn compile_glob(root: &Path, glob: &str) -> Result<Override, String> {
    let anchored = glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob);
    let mut builder = OverrideBuilder::new(root);
    let readings = readings(anchored);
    let mut errors: Vec<_> = readings.iter().filter_map(|reading| builder.add(reading).err()).collect();
    // One valid reading is enough. In `[user-id]`, for example, `r-i` is not a valid range of characters.
    let built = if errors.len() == readings.len() { Err(errors.remove(0)) } else { builder.build() };
    built.map_err(|error| format!("Bad glob: {error}. Escape a literal bracket or brace with a backslash."))
}

/// Returns each way to read `glob`, as a glob of its own.
///
/// Web frameworks give folders and files names such as `[lang]` and `[...slug].tsx`. So the brackets in each part of
/// the path may be a class of characters, or may be literal.
fn readings(glob: &str) -> Vec<String> {
    let mut readings = vec![String::new()];
    for part in glob.split_inclusive('/') {
        let is_ambiguous = part.contains('[') && part.contains(']') && !part.contains('\\');
        let spellings = match is_ambiguous {
            false => vec![part.to_owned()],
            true if readings.len() >= MAX_GLOB_READINGS => vec![part.replace('[', r"\[")],
            true => vec![part.to_owned(), part.replace('[', r"\[")],
        };
        readings = readings.iter().flat_map(|start| spellings.iter().map(move |it| format!("{start}{it}"))).collect();
    }
    readings
}

impl Scope {
    /// Examines every file in parallel, and keeps the first `count` results in sorted order.
    ///
    /// Each thread calls `examiner` once to make its own function, which returns `None` for a file with no result.
    pub fn collect<T: Ord + Send, F: FnMut(&DirEntry) -> std::io::Result<Option<T>> + Send>(
        self,
        count: usize,
        cancel: &CancellationToken,
        examiner: impl Fn() -> F,
    ) -> SearchResults<T> {
        let Self { root, glob, include_ignored, gate } = self;
        let is_dir = |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
        // The glob is applied as a filter. Passed to the walker as an override, it would also include ignored files.
        let mut walk = walk::project(&root, move |entry| {
            !glob.matched(entry.path(), is_dir(entry)).is_ignore() && !gate.hides(entry.path())
        });
        if include_ignored {
            walk.standard_filters(false);
        }
        let first = Mutex::new(BinaryHeap::new());
        let total = AtomicUsize::new(0);
        let unreadable = AtomicUsize::new(0);
        let record = |result: std::io::Result<Option<T>>| match result {
            Ok(Some(result)) => {
                total.fetch_add(1, Relaxed);
                let mut first = first.lock();
                first.push(result);
                if first.len() > count {
                    first.pop();
                }
            }
            Ok(None) => {}
            Err(_) => {
                unreadable.fetch_add(1, Relaxed);
            }
        };
        walk.build_parallel().run(|| {
            let mut examine = examiner();
            Box::new(move |entry| {
                record(match entry {
                    Ok(entry) if is_dir(&entry) => Ok(None),
                    Ok(entry) => examine(&entry),
                    Err(error) if error.is_io() => Err(std::io::Error::other(error)),
                    // Any other error is a bad line in an ignore file, which does not hide a file from the search.
                    Err(_) => Ok(None),
                });
                if cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        SearchResults {
            first: first.into_inner().into_sorted_vec(),
            total: total.into_inner(),
            unreadable: unreadable.into_inner(),
        }
    }
}

impl<T> SearchResults<T> {
    /// Formats one line for each file in `range`, up to `max_bytes`, and then says how to get the rest.
    pub fn list(&self, range: ResultRange, max_bytes: usize, line: impl Fn(&T) -> String) -> String {
        let mut lines = Vec::new();
        let mut bytes = 0;
        for result in self.first.iter().skip(range.offset).take(range.limit) {
            if bytes >= max_bytes {
                break;
            }
            lines.push(line(result));
            bytes += lines[lines.len() - 1].len() + 1;
        }
        let first = range.offset + 1;
        let last = range.offset + lines.len();
        let total = self.total;
        if lines.is_empty() {
            lines.push(format!("[No file is past that offset: there are {total}.]"));
        } else if last < total {
            lines.push(format!("[Files {first}-{last} of {total}. Narrow the search, or go on with offset={last}.]"));
        }
        lines.join("\n")
    }

    /// Appends to `report` the number of files that could not be read, if there were any.
    pub fn with_unreadable_count(&self, report: String) -> String {
        match self.unreadable {
            0 => report,
            count => format!("{report}\n[{count} files or folders could not be read.]"),
        }
    }
}

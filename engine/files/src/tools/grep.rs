use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use ignore::DirEntry;
use mcode_agent::{Access, Action, CallContext, CancellationToken, Intent, Tool, ToolFailure, ToolKind, ToolOutput};
use mcode_agent::{async_trait, parse_arguments, tool_spec};
use mcode_host::naming::Naming;
use mcode_host::path::relative_name;
use mcode_host::text::one_line;
use mcode_model::ToolSpec;
use mcode_secrets::Secrets;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cancel::cancellable;
use crate::search::scan::{Line, Query, Scanner};
use crate::search::{ProgramResults, ResultRange, Scope, SearchResults, compile_glob};
use crate::session_files::SessionFiles;

const DESCRIPTION: &str = "Search files for a regex (ripgrep syntax), skipping ignored and binary files.";
const DEFAULT_LIMIT: usize = 100;
const MAX_CONTEXT: usize = 50;
const MAX_LINE_BYTES: usize = 400;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    /// Only such files, as in *.{ts,tsx}
    glob: Option<String>,
    output_mode: Option<Mode>,
    #[serde(rename = "ignoreCase", alias = "ignore_case")]
    ignore_case: Option<bool>,
    literal: Option<bool>,
    multiline: Option<bool>,
    /// Lines around each match
    context: Option<usize>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Content,
    FilesWithMatches,
    Count,
}

pub struct Grep(pub Arc<SessionFiles>);

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        tool_spec::<Arguments>("grep", DESCRIPTION)
    }

    fn runs_in_parallel(&self, _arguments: &Value) -> bool {
        true
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let target = self.0.locate(arguments.path.as_deref().unwrap_or("."));
        let glob = &Naming::HOST.glob_with_slashes(arguments.glob.as_deref().unwrap_or(""));
        // A glob that contains a folder may be relative to the workspace or to `path`. Models write both.
        let from_workspace = glob.trim_start_matches('!').starts_with(&format!("{}/", target.name));
        let glob = compile_glob(if from_workspace { self.0.root() } else { &target.path }, glob)?;
        let scope = Scope { root: target.path.clone(), glob, include_ignored: false, gate: call.gate };
        let search = Search {
            query: Query {
                matcher: compile(&arguments)?,
                is_multiline: arguments.multiline == Some(true),
                reads_notebook_cells: !call.request.from_program,
            },
            mode: arguments.output_mode.unwrap_or(Mode::Content),
            context: arguments.context.unwrap_or(0).min(MAX_CONTEXT),
            range: ResultRange::new(&call.request, arguments.offset, arguments.limit, DEFAULT_LIMIT)?,
            max_bytes: self.0.output_budget(),
            root: self.0.root().to_owned(),
            secrets: self.0.session.secrets(),
        };
        let title = format!("Search {} in {}", one_line(&arguments.pattern, 80), target.name);
        Ok(Action::new(Intent::new(ToolKind::Search, title, [Access::Read(target.path.clone())]), async move |_| {
            target.path.metadata().map_err(|error| target.explain_error(&error))?;
            let searching = cancellable(move |cancel| {
                let found = search.matching_files(scope, cancel);
                if call.request.from_program {
                    search.program_output(found, cancel)
                } else {
                    Ok(ToolOutput::text(search.report(found, cancel)))
                }
            });
            Ok(searching.await?)
        }))
    }
}

fn compile(arguments: &Arguments) -> Result<RegexMatcher, String> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(arguments.ignore_case.unwrap_or(false)).fixed_strings(arguments.literal.unwrap_or(false));
    builder.multi_line(true).crlf(true).size_limit(10 << 20).dfa_size_limit(4 << 20);
    let hint = if arguments.multiline == Some(true) {
        builder.line_terminator(None).dot_matches_new_line(true);
        ""
    } else {
        builder.line_terminator(Some(b'\n'));
        "A match lies within one line, unless you set multiline. "
    };
    builder
        .build(&arguments.pattern)
        .map_err(|error| format!("Bad pattern: {error}\n{hint}For plain text, set literal."))
}

struct Search {
    query: Query,
    mode: Mode,
    context: usize,
    range: ResultRange,
    max_bytes: usize,
    root: PathBuf,
    secrets: Secrets,
}

impl Search {
    /// Returns the first matching files, each with its number of matches. Only `Mode::Count` counts past the first.
    fn matching_files(&self, scope: Scope, cancel: &CancellationToken) -> SearchResults<(PathBuf, u64)> {
        scope.collect(self.range.end() + 1, cancel, || {
            let mut scanner = Scanner::new(&self.query, None);
            move |entry: &DirEntry| {
                let mut matches = 0_u64;
                if entry.file_type().is_some_and(|kind| kind.is_file()) {
                    scanner.scan(entry.path(), cancel, |_| {
                        matches += 1;
                        self.mode == Mode::Count
                    })?;
                }
                Ok((matches > 0).then(|| (entry.path().to_owned(), matches)))
            }
        })
    }

    /// Builds the result for a `run_code` program, as JSON values.
    fn program_output(
        &self,
        mut found: SearchResults<(PathBuf, u64)>,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let mut values = ProgramResults::new(self.range);
        let mut scanner = Scanner::new(&self.query, Some(self.context));
        for (file, count) in &found.first {
            let path = relative_name(&self.root, file);
            match self.mode {
                _ if !values.wants_more() => break,
                Mode::FilesWithMatches => values.push(path.len(), path.into()),
                Mode::Count => values.push(path.len(), json!({"path": path, "count": count})),
                Mode::Content => {
                    self.secrets.learn_file(file);
                    let scanned = scanner.scan(file, cancel, |line| {
                        let text = String::from_utf8_lossy(line.bytes);
                        let mut item = json!({"path": path, "line": line.number, "text": text});
                        if self.context > 0 {
                            item["isMatch"] = line.is_match.into();
                        }
                        values.push(path.len() + text.len(), item);
                        values.wants_more()
                    });
                    found.unreadable += usize::from(scanned.is_err());
                }
            }
        }
        values.into_output(&found)
    }

    /// Builds the result for the model, as text.
    fn report(&self, mut found: SearchResults<(PathBuf, u64)>, cancel: &CancellationToken) -> String {
        let name = |path: &Path| relative_name(&self.root, path);
        let report = match self.mode {
            _ if found.total == 0 => "No matches. Ignored and binary files were not searched.".into(),
            Mode::Content => self.matching_lines(&mut found, cancel),
            Mode::FilesWithMatches => found.list(self.range, self.max_bytes, |(path, _)| name(path)),
            Mode::Count => found.list(self.range, self.max_bytes, |(path, count)| format!("{}:{count}", name(path))),
        };
        found.with_unreadable_count(report)
    }

    /// Searches the matching files again, in order, and formats their lines until the page is full.
    fn matching_lines(&self, found: &mut SearchResults<(PathBuf, u64)>, cancel: &CancellationToken) -> String {
        let mut scanner = Scanner::new(&self.query, Some(self.context));
        let mut page = String::new();
        let mut seen = 0;
        let mut full = false;
        for (path, _) in &found.first {
            // Context is held back until it is known to belong to a match on this page.
            let mut pending = Vec::new();
            let mut last_match = None;
            self.secrets.learn_file(path);
            let scanned = scanner.scan(path, cancel, |line| {
                self.secrets.learn_file_of(line.bytes, path);
                full = line.is_match && (seen >= self.range.end() || page.len() >= self.max_bytes);
                seen += usize::from(line.is_match && !full);
                let near = |number: u64| line.number - number <= self.context as u64;
                let is_before_page = line.is_match && seen <= self.range.offset;
                if full || is_before_page {
                    pending.clear();
                } else if line.is_match {
                    if last_match.replace(line.number).is_none() {
                        let gap = if page.is_empty() { "" } else { "\n" };
                        let _ = writeln!(page, "{gap}{}", relative_name(&self.root, path));
                    }
                    page.extend(pending.drain(..).filter(|(number, _)| near(*number)).map(|(_, text)| text));
                    page.push_str(&self.format(&line));
                } else if last_match.is_some_and(near) {
                    page.push_str(&self.format(&line));
                } else {
                    pending.push((line.number, self.format(&line)));
                }
                !full
            });
            found.unreadable += usize::from(scanned.is_err());
            if full {
                let files = found.total;
                return format!(
                    "{page}[More follow; {files} files match. Narrow the search, or go on with offset={seen}.]"
                );
            }
        }
        if page.is_empty() {
            return format!("[No match is past that offset: there are {seen}.]");
        }
        page.pop();
        page
    }

    /// Formats a line with its number. A long line is cut to the part around its match.
    fn format(&self, line: &Line) -> String {
        let number = line.number;
        let mark = if line.is_match { ':' } else { '-' };
        if line.bytes.len() <= MAX_LINE_BYTES && line.start == 0 {
            return format!("{number}{mark}{}\n", String::from_utf8_lossy(line.bytes));
        }
        let at = self.query.matcher.find(line.bytes).ok().flatten().map_or(0, |found| found.start());
        let from = at.saturating_sub(MAX_LINE_BYTES / 3);
        let part = self.secrets.mask_part(line.bytes, from..line.bytes.len().min(from + MAX_LINE_BYTES));
        let part = String::from_utf8_lossy(&part);
        let part = part.trim_matches(char::REPLACEMENT_CHARACTER);
        let column = line.start + from as u64 + 1;
        format!("{number}{mark}{part} [Part of a long line. Read it with offset={number} column={column}.]\n")
    }
}

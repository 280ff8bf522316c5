//! Builds the result of `run_code`: what the program printed, how it ended, and which of its calls failed.

use mcode_agent::{CallOutcome, CompletedCall, Failure, ToolFailure, ToolOutput};
use mcode_host::text::{head, one_line, plain, tail};
use mcode_model::Content;
use mcode_secrets::Secrets;
use serde_json::Value;

use crate::interpreter;

const MAX_PRINTED_BYTES: usize = 30_000;
const MAX_IMAGES: usize = 4;
const MAX_LISTED_CALLS: usize = 20;
const NO_OUTPUT_HINT: &str = "The code is the body of an async function: use `return` or console.log at its top level.";
/// For each kind of JavaScript error, a hint about the mistake that usually causes it.
const HINTS: [(&str, &str); 3] = [
    ("SyntaxError", "[Write plain JavaScript, without types or imports. A callback that awaits must be async.]"),
    (
        "ReferenceError",
        "[Beside JavaScript's own, there are only tools.NAME, tools[\"mcp__a-b__c\"], inputs and console.]",
    ),
    ("TypeError", "[read gives a string, glob and grep an array, and bash {stdout, stderr, exitCode}.]"),
];

#[derive(Default)]
pub(crate) struct Report {
    /// The start of what was printed.
    first: String,
    /// The end of what was printed after `first` was full.
    last: String,
    printed_bytes: usize,
    pub calls: usize,
    images: Vec<Content>,
    /// The title and the error of each call that threw, since the program may have swallowed that.
    failed: Vec<(String, String)>,
    /// The title of each call that may have changed something.
    changed: Vec<String>,
    /// Why the turn cannot go on.
    pub abort: Option<Failure>,
    secrets: Secrets,
}

impl Report {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    pub(crate) fn log(&mut self, line: &str) {
        let line = self.secrets.mask(&plain(line)).into_owned() + "\n";
        let room = (MAX_PRINTED_BYTES / 2).saturating_sub(self.printed_bytes);
        let (start, rest) = line.split_at(head(&line, room).len());
        self.printed_bytes += line.len();
        self.first.push_str(start);
        self.last.push_str(rest);
        if self.last.len() > MAX_PRINTED_BYTES {
            self.last = tail(&self.last, MAX_PRINTED_BYTES / 2).to_owned();
        }
    }

    /// Records a finished call. Returns the value that the program receives, or the error that is thrown in it.
    pub(crate) fn record_call(&mut self, answer: Result<CompletedCall, Failure>) -> Result<Option<Value>, String> {
        let CompletedCall { record, value } =
            answer.map_err(|failure| self.abort.get_or_insert(failure).message.clone())?;
        let text = Content::text_of(&record.result.content);
        let title = one_line(&self.secrets.mask(&record.title), 200);
        let has_run = value.is_some() || record.outcome == CallOutcome::Succeeded;
        if has_run && !record.kind.is_read_only() {
            self.changed.push(title.clone());
        }
        let is_only_images = text.is_empty() && !record.result.content.is_empty();
        let text =
            if is_only_images { "[An image, which you get with the program's result.]".to_owned() } else { text };
        self.images.extend(record.result.content.into_iter().filter(|part| part.as_text().is_none()));
        self.images.drain(..self.images.len().saturating_sub(MAX_IMAGES));
        if has_run {
            return Ok(Some(value.unwrap_or(text.into())));
        }
        self.failed.push((title, one_line(&self.secrets.mask(&text), 300)));
        Err(text)
    }

    pub(crate) fn into_output(mut self, outcome: interpreter::Outcome, code: &str) -> Result<ToolOutput, ToolFailure> {
        if let Some(failure) = self.abort {
            return Err(failure.into());
        }
        if let Ok(Some(value)) = &outcome {
            self.log(value);
        }
        let last = tail(&self.last, MAX_PRINTED_BYTES / 2);
        let gap = match self.printed_bytes - self.first.len() - last.len() {
            0 => String::new(),
            bytes => format!("\n[{bytes} bytes are left out. Have the program print less.]\n"),
        };
        let mut parts = vec![format!("{}{gap}{}", self.first, last).trim_end().to_owned()];
        let ending = outcome.as_ref().err().map(|failure| failure.explain(code)).unwrap_or_default();
        let unreported = self.failed.iter().filter(|(_, error)| !ending.contains(error.trim_end_matches('…')));
        let unreported: Vec<_> = unreported.map(|(title, error)| format!("{title}: {error}")).collect();
        parts.push(list("These calls failed", &unreported));
        if let Err(failure) = &outcome {
            parts.push(format!("[The program failed: {ending}]"));
            // After the first call, a SyntaxError comes from parsing data and not from the code, so its hint
            // is skipped.
            let applies = |kind: &str| failure.message.starts_with(kind) && (kind != "SyntaxError" || self.calls == 0);
            parts.extend(HINTS.into_iter().filter(|(kind, _)| applies(kind)).map(|(_, hint)| hint.to_owned()));
            parts.push(list("These calls were made, and are not undone", &self.changed));
        }
        parts.retain(|part| !part.is_empty());
        let text = if parts.is_empty() {
            format!("[It made {} calls, and printed nothing. {NO_OUTPUT_HINT}]", self.calls)
        } else {
            parts.join("\n")
        };
        let content = std::iter::once(Content::Text(text)).chain(self.images).collect();
        Ok(ToolOutput { content, is_error: outcome.is_err(), ..ToolOutput::default() })
    }
}

/// Lists the last few `calls` under `heading`, since they show how far the program got. No calls give an empty text.
fn list(heading: &str, calls: &[String]) -> String {
    let skipped = calls.len().saturating_sub(MAX_LISTED_CALLS);
    let earlier = if skipped > 0 { format!("\n- {skipped} earlier ones") } else { String::new() };
    let lines: String = calls[skipped..].iter().map(|call| format!("\n- {call}")).collect();
    if lines.is_empty() { lines } else { format!("[{heading}:]{earlier}{lines}") }
}

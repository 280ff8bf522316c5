//! What the short commands print. Names, titles and commands may come from a model or a clone, so all text stays text.

use std::io::Write;
use std::process::ExitCode;

use mcode_protocol::Error;
use serde::Serialize;

use crate::exit::{self, Outcome};

/// Prints a command's result.
pub(crate) fn say(text: impl AsRef<str>) -> Outcome {
    match text.as_ref().trim_end() {
        "" => Ok(ExitCode::SUCCESS),
        text => exit::print(visible(text)),
    }
}

/// Prints `value` for `--json`, and otherwise `text`.
pub(crate) fn report(json: bool, value: &impl Serialize, text: impl AsRef<str>) -> Outcome {
    if json { exit::print(serde_json::to_string_pretty(value).map_err(Error::internal)?) } else { say(text) }
}

/// For what goes with a result and is not part of it.
pub(crate) fn remark(text: &str) {
    prompt(&format!("{text}\n"));
}

/// The same, without ending the line.
pub(crate) fn prompt(text: &str) {
    let _ = write!(std::io::stderr(), "{}", visible(text));
}

/// Nothing is dropped, so that a command cannot hide a part of itself from whoever approves it.
fn visible(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

//! Judges a change that happened during a call for which there is no touch list, such as an MCP call or a command
//! outside the sandbox.
//!
//! No system tells an unprivileged process who wrote a file. (Linux's fanotify hides the writer's id from it.) So this
//! goes by what the call says and by when the file changed.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::activity::Interval;
use crate::shell_line::writes_only_named_paths;

/// A program mostly changes source files as it starts or as it finishes, while a person may save at any moment.
const EDGE_OF_CALL: Duration = Duration::from_secs(1);
/// Only this much of a call's text is searched for file names.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_POSSIBLE_PATHS: usize = 500;

/// How sure we are that the session made a change. The variants go from sure to unsure.
///
/// This type is stored, so a change to how it is serialised is a change of storage format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// There is direct evidence of who made it.
    #[default]
    Shown,
    /// Only its timing says that it is the session's. A rewind undoes it, and says that it is assuming so.
    Presumed,
    /// It may as well be the user's. A rewind reports it as a conflict.
    Unknown,
}

impl Confidence {
    pub fn is_shown(&self) -> bool {
        *self == Self::Shown
    }
}

/// What a call says about the files that it may write.
#[derive(Clone)]
pub struct CallText {
    kind: CallKind,
    /// A command's line, or an MCP call's arguments and result.
    text: String,
}

#[derive(Clone, Copy)]
enum CallKind {
    /// A command of programs such as `sed`, `mv` and `sleep`, which write only the paths that they are given.
    PlainCommand,
    /// A command that runs any other program.
    OpaqueCommand(Timing),
    McpCall,
}

/// Whether the time of a change may count as a sign that a command made it.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// No command of the session has a touch list, so without this nearly every rewind would be a conflict.
    Counts,
    /// The sandbox lists what the session's commands change, and one that leaves it is a rare exception.
    Ignored,
}

/// What the file system says about when one path changed.
pub struct ChangeTimes {
    /// `None` if the path's timestamp cannot tell, because it was deleted or came with a renamed folder.
    pub changed: Option<SystemTime>,
    /// Whether nothing was at the path before.
    pub is_new: bool,
}

impl CallText {
    pub fn of_command(line: &str, timing: Timing) -> Self {
        let kind = if writes_only_named_paths(line) { CallKind::PlainCommand } else { CallKind::OpaqueCommand(timing) };
        // A shell removes quotes and backslashes, so that `a\ b` names the file `a b`.
        let line = if cfg!(windows) { line.to_owned() } else { line.replace('\\', "") };
        Self { kind, text: line }
    }

    pub fn of_mcp_call(arguments_and_result: &str) -> Self {
        Self { kind: CallKind::McpCall, text: mcode_host::text::head(arguments_and_result, MAX_TEXT_BYTES).to_owned() }
    }

    /// Returns how sure we can be that this call, which ran during `interval`, changed `path`. The path is relative to
    /// the workspace.
    pub fn confidence(&self, interval: Interval, path: &Path, times: &ChangeTimes) -> Confidence {
        let is_named = path.iter().any(|part| self.names(&part.to_string_lossy()));
        match self.kind {
            // Few MCP servers write files that they neither are given nor report.
            CallKind::PlainCommand | CallKind::McpCall if is_named => Confidence::Shown,
            // An existing file that a program is given may be the one that the user is editing, as when its test runs.
            CallKind::OpaqueCommand(_) if is_named && times.is_new => Confidence::Shown,
            CallKind::OpaqueCommand(Timing::Counts) if times.is_at_edge_of(interval) => Confidence::Presumed,
            _ => Confidence::Unknown,
        }
    }

    /// Returns the first words of the text that could be paths.
    pub fn possible_paths(&self) -> impl Iterator<Item = &Path> {
        let words = self.text.split(|c: char| c.is_whitespace() || "\"'`=,;:()<>|&".contains(c));
        words.filter(|word| !word.is_empty()).take(MAX_POSSIBLE_PATHS).map(Path::new)
    }

    /// Returns whether the text has a path whose last part is `name`. So `src/a.rs` names `a.rs`, but not `src`.
    fn names(&self, name: &str) -> bool {
        let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        self.text.match_indices(name).any(|(start, _)| {
            let before = &self.text[..start];
            // A full stop may end the sentence, and a slash may end a folder's name.
            let after = self.text[start + name.len()..].trim_start_matches(['.', '/', '\\']);
            !before.ends_with(is_in_name) && !after.starts_with(is_in_name)
        })
    }
}

impl ChangeTimes {
    /// A change without a time counts as at the edge. Undoing a deletion or a rename discards nobody's bytes.
    fn is_at_edge_of(&self, interval: Interval) -> bool {
        let Some(changed) = self.changed else { return true };
        let ended = interval.ended.unwrap_or_else(SystemTime::now);
        changed <= interval.started + EDGE_OF_CALL || changed + EDGE_OF_CALL >= ended
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    /// Judges a change `second` seconds into a call of a minute.
    fn judge(call: &CallText, path: &str, second: u64) -> Confidence {
        let interval = Interval { started: UNIX_EPOCH, ended: Some(UNIX_EPOCH + Duration::from_secs(60)) };
        let changed = UNIX_EPOCH + Duration::from_secs(second);
        let times = ChangeTimes { changed: Some(changed), is_new: false };
        call.confidence(interval, Path::new(path), &times)
    }

    #[test]
    fn a_program_is_presumed_to_write_only_as_it_starts_or_ends() {
        let call = CallText::of_command("cargo fmt && pytest tests/a.py", Timing::Counts);
        let verdicts = [0, 30, 60].map(|second| judge(&call, "tests/a.py", second));
        assert_eq!(verdicts, [Confidence::Presumed, Confidence::Unknown, Confidence::Presumed]);
    }

    #[test]
    fn a_call_names_a_file_or_a_whole_folder_but_not_a_folder_on_the_way() {
        let command =
            CallText::of_command("sed -i s/a/b/ src/a.rs 'my notes.txt'; rm -r old/; sleep 30", Timing::Counts);
        let mcp = CallText::of_mcp_call(r#"{"path":"/w/src/a.rs","folder":"old"} Wrote my notes.txt."#);
        for call in [command, mcp] {
            for path in ["src/a.rs", "my notes.txt", "old/deep/x"] {
                assert_eq!(judge(&call, path, 30), Confidence::Shown, "{path}");
            }
            for path in ["src/b.rs", "src/a.r", "bold/x", "my notes"] {
                assert_eq!(judge(&call, path, 0), Confidence::Unknown, "{path}");
            }
        }
    }
}

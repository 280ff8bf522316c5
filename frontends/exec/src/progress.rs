//! What goes to stderr: whatever a log should keep, and on a terminal each step of the work.

use std::io::{self, IsTerminal, Write};

use tokio::io::Stderr;

use crate::events::{Event, Item, OutputPart, Text, ToolCall};
use crate::stream::Stream;

const MAX_LINE_CHARS: usize = 160;

pub struct Progress {
    /// Whether a person is watching.
    verbose: bool,
    /// The latest message, which is only progress if calls follow it.
    said: String,
    stderr: Stream<Stderr>,
}

impl Progress {
    /// A stream of events on the same terminal says it all already.
    pub fn new(streams_events: bool) -> Self {
        Self {
            verbose: io::stderr().is_terminal() && !(streams_events && io::stdout().is_terminal()),
            said: String::new(),
            stderr: Stream::new(tokio::io::stderr()),
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.stderr.unwritten.extend(plain(text).bytes().chain([b'\n']));
    }

    pub fn is_full(&self) -> bool {
        self.stderr.is_full()
    }

    /// A closed stderr is no reason to stop.
    pub async fn flush(&mut self) {
        if self.stderr.flush().await.is_err() {
            self.stderr.unwritten.clear();
        }
    }

    pub fn show(&mut self, event: &Event<'_>) {
        match *event {
            Event::Retry { attempt, max_attempts, delay_ms, reason } => {
                let seconds = delay_ms.div_ceil(1000);
                self.warn(&format!(
                    "mcode exec: attempt {attempt} of {max_attempts} failed; retrying in {seconds} s: {reason}"
                ));
            }
            Event::Denied { title, reason, .. } => {
                self.warn(&format!("mcode exec: denied: {} ({})", one_line(title), one_line(reason)))
            }
            Event::CompactionCompleted => self.warn("mcode exec: the context was compacted"),
            Event::CompactionFailed { reason } => self.warn(&format!("mcode exec: compaction failed: {reason}")),
            Event::Notice { message, .. } => self.warn(&format!("mcode exec: {message}")),
            // Nothing else would tell that the run went unadvised.
            Event::ItemCompleted { item: Item::ToolCall { tool_call, .. } }
                if tool_call.name == "advisor" && tool_call.status == ToolCall::FAILED =>
            {
                let said = tool_call.output.iter().flat_map(|output| &output.content);
                said.for_each(|OutputPart::Text { text }| self.warn(&format!("mcode exec: {}", one_line(text))));
            }
            _ if !self.verbose => {}
            Event::ItemCompleted { item: Item::AgentMessage(Text { content: Some(text), .. }) } => {
                self.said = text.into()
            }
            Event::StepCompleted { tool_calls, .. } => {
                let said = std::mem::take(&mut self.said);
                if tool_calls > 0 && !said.trim().is_empty() {
                    self.warn(said.trim());
                }
            }
            Event::ItemUpdated { item: Item::ToolCall { tool_call, .. } } => match tool_call.status {
                ToolCall::RUNNING => self.warn(&format!("• {}", one_line(&tool_call.title))),
                ToolCall::FAILED => self.warn(&format!("× {}", one_line(&tool_call.title))),
                _ => {}
            },
            Event::SubagentStarted { title, .. } => self.warn(&format!("• Subagent: {}", one_line(title))),
            _ => {}
        }
    }
}

/// For a line outside the run's events. A closed stderr is no reason to stop.
pub fn warn(text: &str) {
    let _ = io::stderr().write_all((plain(text) + "\n").as_bytes());
}

/// `text` with nothing that a terminal would act on.
pub fn plain(text: &str) -> String {
    let printable = anstream::adapter::strip_str(text).flat_map(str::chars);
    printable.filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

/// A CI runner takes some lines as commands, so a model's text never starts one in a log.
fn one_line(text: &str) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let line: String = characters.by_ref().take(MAX_LINE_CHARS).collect();
    if characters.next().is_some() { line + "…" } else { line }
}

//! What goes to stderr: whatever a log should keep, and on a terminal each step of the work.

use std::io::{self, IsTerminal, Write};

use crate::events::{Event, Item, OutputPart, Text, ToolCall};

const MAX_LINE_CHARS: usize = 160;

pub struct Progress {
    /// Whether a person is watching.
    verbose: bool,
    /// The latest message, which is only progress if calls follow it.
    said: String,
}

impl Progress {
    /// A stream of events on the same terminal says it all already.
    pub fn new(streams_events: bool) -> Self {
        Self {
            verbose: io::stderr().is_terminal() && !(streams_events && io::stdout().is_terminal()),
            said: String::new(),
        }
    }

    pub fn show(&mut self, event: &Event<'_>) {
        match *event {
            Event::Retry { attempt, max_attempts, delay_ms, reason } => {
                let seconds = delay_ms.div_ceil(1000);
                warn(&format!(
                    "mcode exec: attempt {attempt} of {max_attempts} failed; retrying in {seconds} s: {reason}"
                ));
            }
            Event::Denied { title, reason, .. } => {
                warn(&format!("mcode exec: denied: {} ({})", one_line(title), one_line(reason)))
            }
            Event::CompactionCompleted => warn("mcode exec: the context was compacted"),
            Event::CompactionFailed { reason } => warn(&format!("mcode exec: compaction failed: {reason}")),
            Event::Notice { message, .. } => warn(&format!("mcode exec: {message}")),
            // Nothing else would tell that the run went unadvised.
            Event::ItemCompleted { item: Item::ToolCall { tool_call, .. } }
                if tool_call.name == "advisor" && tool_call.status == ToolCall::FAILED =>
            {
                let said = tool_call.output.iter().flat_map(|output| &output.content);
                said.for_each(|OutputPart::Text { text }| warn(&format!("mcode exec: {}", one_line(text))));
            }
            _ if !self.verbose => {}
            Event::ItemCompleted { item: Item::AgentMessage(Text { content: Some(text), .. }) } => {
                self.said = text.into()
            }
            Event::StepCompleted { tool_calls, .. } => {
                let said = std::mem::take(&mut self.said);
                if tool_calls > 0 && !said.trim().is_empty() {
                    warn(said.trim());
                }
            }
            Event::ItemUpdated { item: Item::ToolCall { tool_call, .. } } => match tool_call.status {
                ToolCall::RUNNING => warn(&format!("• {}", one_line(&tool_call.title))),
                ToolCall::FAILED => warn(&format!("× {}", one_line(&tool_call.title))),
                _ => {}
            },
            Event::SubagentStarted { title, .. } => warn(&format!("• Subagent: {}", one_line(title))),
            _ => {}
        }
    }
}

/// A closed stderr is no reason to stop.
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

//! The `remember` tool.

use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{
    Access, Action, CallContext, FileChange, Intent, Tool, ToolFailure, ToolKind, ToolOutput, parse_arguments,
    tool_spec,
};
use mcode_host::text::one_line;
use mcode_model::ToolSpec;
use mcode_session::Session;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{MAX_BYTES, Memory, Scope};

const NAME: &str = "remember";
const DESCRIPTION: &str = "Keep a note for later sessions, only if the user says to remember or forget.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    note: Option<String>,
    /// Text of a note to remove
    forget: Option<String>,
    /// Default project
    #[serde(default)]
    scope: Scope,
}

pub struct Remember(pub Arc<Session>);

#[async_trait]
impl Tool for Remember {
    fn spec(&self) -> ToolSpec {
        tool_spec::<Arguments>(NAME, DESCRIPTION)
    }

    async fn prepare(&self, arguments: Value, _call: CallContext) -> Result<Action, ToolFailure> {
        let Arguments { note, forget, scope } = parse_arguments(arguments)?;
        let session = self.0.clone();
        let line = |text: Option<String>| Some(one_line(&text?, MAX_BYTES)).filter(|text| !text.is_empty());
        let note = line(note);
        let forget = line(forget);
        let title = match (&note, &forget) {
            (Some(note), _) => format!("Remember: {note}"),
            (None, Some(old)) => format!("Forget: {old}"),
            (None, None) => return Err("Give `note`, `forget` or both.".into()),
        };
        let memory = Memory::read(&session, scope).map_err(|failure| failure.message)?;
        let text = revised(&memory.text, note.as_deref(), forget.as_deref())?;
        // A project's notes can do no more than its AGENTS.md, which the agent may edit. The user's reach every
        // project.
        let access = match scope {
            Scope::Project => {
                Access::Internal { tool: NAME, effect: "Later sessions of this project start with its notes.".into() }
            }
            Scope::User => {
                let before = memory.path.exists().then(|| memory.text.as_str().into());
                Access::Change(FileChange { path: memory.path.clone(), before, after: Some(text.as_str().into()) })
            }
        };
        let save = async move |_| {
            let path = memory.path.display().to_string();
            memory.replace(session, text).await.map_err(|failure| failure.message)?;
            Ok(ToolOutput::text(format!("Saved in {path}. The user can change it with /memory.")))
        };
        Ok(Action::new(Intent::new(ToolKind::Other, title, [access]), save).awaited_on_cancel())
    }
}

/// `text` without the one line that holds `forget`, and with `note` as its last item. Other lines stay as they are.
fn revised(text: &str, note: Option<&str>, forget: Option<&str>) -> Result<String, String> {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let item = |line: &str| one_line(line, MAX_BYTES).trim_start_matches("- ").to_owned();
    if let Some(old) = forget.map(item) {
        let containing: Vec<usize> = (0..lines.len()).filter(|&index| item(lines[index]).contains(&old)).collect();
        let exact = containing.iter().find(|&&index| item(lines[index]) == old);
        let only = if containing.len() == 1 { containing.first() } else { None };
        let Some(&index) = exact.or(only) else {
            return Err(format!(
                "{} notes in this scope hold that text. Quote one of these:\n{text}",
                containing.len()
            ));
        };
        lines.remove(index);
    }
    let mut revised = lines.concat();
    if let Some(note) = note.map(item).filter(|note| lines.iter().all(|line| item(line) != *note)) {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let gap = if revised.is_empty() || revised.ends_with('\n') { "" } else { newline };
        revised.push_str(&format!("{gap}- {note}{newline}"));
    }
    Ok(revised)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_added_once_and_removed_only_when_it_is_named_clearly() {
        let text = "# 笔记\r\n- Use tabs\r\n- Use tabs in Go";
        assert_eq!(revised(text, Some("No emoji"), None).unwrap(), format!("{text}\r\n- No emoji\r\n"));
        assert_eq!(revised(text, Some("- Use tabs"), None).unwrap(), text);
        assert_eq!(revised(text, None, Some("Use tabs")).unwrap(), "# 笔记\r\n- Use tabs in Go");
        assert_eq!(revised(text, Some("Use gofmt"), Some("in Go")).unwrap(), "# 笔记\r\n- Use tabs\r\n- Use gofmt\r\n");
        assert!(revised(text, None, Some("tabs")).unwrap_err().starts_with("2 notes"));
        assert!(revised(text, None, Some("spaces")).unwrap_err().starts_with("0 notes"));
    }
}

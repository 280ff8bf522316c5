//! A session's earlier prompts, and going back to one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InSession;
use crate::method::methods;
use crate::v2::{ContentBlock, SessionId};

methods! {
    requests {
        /// The prompts of the conversation, oldest first.
        LIST = "_mcode/history/list", InSession => History;
        /// Goes back to just before a prompt, or says what that would do. Only a preview works during a turn.
        REWIND = "_mcode/session/rewind", Rewind => RewindReport;
    }
    notifications {}
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub prompts: Vec<PastPrompt>,
    pub can_undo_rewind: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastPrompt {
    pub entry: i64,
    /// Milliseconds since 1970.
    pub at: i64,
    /// Its start, on one line.
    pub summary: String,
    pub attachments: usize,
    /// How many files changed between it and the next.
    pub changed_files: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rewind {
    pub session_id: SessionId,
    /// The prompt's entry; by default the last.
    pub to: Option<i64>,
    pub scope: RewindScope,
    /// Changes nothing.
    #[serde(default)]
    pub preview: bool,
    #[serde(default)]
    pub conflicts: OnConflict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RewindScope {
    Conversation,
    Files,
    Both,
    /// Takes back whatever the last rewind did, and what came after it. Each further one goes back one more.
    Undo,
}

/// What to do when a file has changes that the session did not make.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    /// Change nothing, and report the conflicts.
    #[default]
    Refuse,
    Keep,
    Overwrite,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RewindReport {
    /// False for a preview, and when a conflict stopped it.
    pub applied: bool,
    /// The prompt with its attachments, to edit and send again.
    pub prompt: Vec<ContentBlock>,
    pub dropped_prompts: usize,
    /// Conflicts first.
    pub files: Vec<RewoundFile>,
    /// Sentences on what may have changed and is not restored.
    pub not_covered: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RewoundFile {
    /// From the working directory, if it is below it.
    pub path: String,
    pub action: RewindAction,
    pub conflict: bool,
    /// The other session in a conflict. Without one, it was the user or a program of theirs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<SessionId>,
    /// Why it is left as it is.
    pub skipped: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RewindAction {
    Restore,
    Recreate,
    Delete,
}

impl RewindReport {
    pub fn conflicts(&self) -> usize {
        self.files.iter().filter(|file| file.conflict).count()
    }
}

impl std::fmt::Display for RewoundFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.action {
            RewindAction::Restore => "restore",
            RewindAction::Recreate => "recreate",
            RewindAction::Delete => "delete",
        };
        // A file's name can hold anything, and this goes to terminals.
        let path = self.path.replace(char::is_control, "\u{FFFD}");
        match &self.skipped {
            Some(reason) => write!(f, "{:<9}{path}: {reason}", "skip"),
            None if self.conflict => {
                let author = self.changed_by.as_ref().map(|id| format!(" by session {id}")).unwrap_or_default();
                write!(f, "{:<9}{path}: it has later edits{author}, which this would discard", "conflict")
            }
            None => write!(f, "{verb:<9}{path}"),
        }
    }
}

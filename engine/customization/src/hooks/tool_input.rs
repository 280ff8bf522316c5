//! Shows a tool call to a hook in the shape that the hook's own agent documents.
//!
//! A guard that looks for a key which is not there lets everything through. So the model's arguments are kept, and the
//! keys that the hook expects are added beside them.

use mcode_agent::{ToolOutput, ToolRequest};
use mcode_files::text::{FilePatch, Operation};
use mcode_model::Content;
use mcode_permissions::rules::BaseFolders;
use mcode_permissions::tool_names;
use serde_json::{Map, Value, json};

use super::codex_call::{CodexCall, PATCH_TOOL, SHELL_TOOL};
use crate::call_filter::{CallFilter, file_patches, is_notebook, paths_of};
use crate::plugins::Dialect;

const FILE_TOOLS: [&str; 5] = ["read", "write", "edit", "grep", "glob"];
/// Each row is a tool, one of its arguments, and Claude Code's name for that argument.
const CLAUDE_CODE_ARGUMENTS: [(&str, &str, &str); 4] = [
    ("bash", "timeout_ms", "timeout"),
    ("grep", "ignoreCase", "-i"),
    ("skill", "name", "skill"),
    ("task", "agent_name", "subagent_type"),
];

/// A tool call, or one file of a patch, as a hook is shown it.
pub(super) struct ToolInput {
    /// The tool's name in the hook's dialect.
    pub tool_name: String,
    pub input: Map<String, Value>,
    added: Vec<AddedKey>,
    /// It is shown as a command that will not run, so a hook's rewriting of that command means nothing.
    pub is_pretended_command: bool,
}

/// A key that a hook is shown, though the tool does not take it.
struct AddedKey {
    key: &'static str,
    /// The argument that it is another name for. `None` if its value was put together from several things.
    stands_for: Option<&'static str>,
}

impl ToolInput {
    /// Returns one input for each time that a hook is to run. That is once, except for a patch of several files.
    pub fn all_of(request: &ToolRequest, dialect: Dialect, bases: &BaseFolders) -> Vec<Self> {
        let tool = request.tool.as_str();
        let unchanged = || Self {
            tool_name: name_in(dialect, tool),
            input: request.arguments.as_object().cloned().unwrap_or_default(),
            added: Vec::new(),
            is_pretended_command: false,
        };
        let mut call = unchanged();
        if tool == "apply_patch" {
            let patches = file_patches(&request.arguments);
            if dialect == Dialect::Codex {
                call.add_alias("command", "input");
                call.add_alias("command", "patch");
            } else if !patches.is_empty() {
                let files = patches.iter().flat_map(|patch| paths_of(patch).map(move |path| (patch, path)));
                return files.map(|(patch, path)| unchanged().for_file(patch, path, dialect, bases)).collect();
            }
        }
        call.add_path_keys(tool, bases);
        // What is typed into a task can be a command, so a guard on commands has to see it.
        if tool == "task_input" {
            call.add_alias("command", "text");
        }
        if tool == "edit" {
            call.add_joined_edits();
        }
        call.add_notebook_keys();
        if dialect == Dialect::ClaudeCode {
            for (_, ours, theirs) in CLAUDE_CODE_ARGUMENTS.into_iter().filter(|(name, ..)| *name == tool) {
                call.add_alias(theirs, ours);
            }
            if tool == "bash" && leaves_sandbox(&request.arguments) {
                call.add("dangerouslyDisableSandbox", true.into(), None);
            }
        }
        vec![call]
    }

    /// Gives this the name and the arguments of the call that Codex would have made.
    pub fn show_as(&mut self, call: &CodexCall) {
        self.tool_name.clone_from(&call.tool);
        self.is_pretended_command = call.is_pretended_command();
        for (key, value) in &call.arguments {
            self.add(key, value.clone(), None);
        }
    }

    /// Gives a path under both of its names. For a file tool, `file_path` is absolute, as it is in Claude Code.
    fn add_path_keys(&mut self, tool: &str, bases: &BaseFolders) {
        if !FILE_TOOLS.contains(&tool) {
            self.add_alias("file_path", "path");
            self.add_alias("path", "file_path");
        } else if let Some(path) = self.input.get("path").or(self.input.get("file_path")).cloned() {
            let absolute = path.as_str().map_or(path.clone(), |path| absolute(path, bases));
            self.input.insert("path".to_owned(), path);
            self.add("file_path", absolute, Some("path"));
        }
    }

    /// For a change to a notebook, adds the keys of Claude Code's `NotebookEdit`.
    fn add_notebook_keys(&mut self) {
        let path = self.input.get("file_path").filter(|path| path.as_str().is_some_and(is_notebook)).cloned();
        let source = self.input.get("new_string").or(self.input.get("content")).cloned();
        if let Some((path, source)) = path.zip(source) {
            self.add("notebook_path", path, None);
            self.add("new_source", source, None);
        }
    }

    /// Joins the texts of all the `edits`, so that a guard on `old_string` or `new_string` sees each of them.
    fn add_joined_edits(&mut self) {
        let Some(Value::Array(edits)) = self.input.get("edits").cloned() else { return };
        if edits.is_empty() {
            return;
        }
        for key in ["old_string", "new_string"] {
            let texts = self.input.get(key).into_iter().chain(edits.iter().map(|edit| &edit[key]));
            let texts: Vec<_> = texts.filter_map(Value::as_str).filter(|text| !text.is_empty()).collect();
            self.add(key, texts.join("\n").into(), None);
        }
    }

    /// Makes this the input for one file of a patch, as if that file were written or edited by a call of its own.
    fn for_file(mut self, patch: &FilePatch, path: &str, dialect: Dialect, bases: &BaseFolders) -> Self {
        self.add("path", path.into(), None);
        self.add("file_path", absolute(path, bases), None);
        let hunks = match &patch.operation {
            Operation::Add(text) => {
                self.add("content", text.as_str().into(), None);
                None
            }
            Operation::Update { hunks, .. } => Some(hunks.as_slice()),
            Operation::Delete => Some(&[][..]),
        };
        if let Some(hunks) = hunks {
            self.add("old_string", hunks.iter().map(|hunk| hunk.old.as_str()).collect::<String>().into(), None);
            self.add("new_string", hunks.iter().map(|hunk| hunk.new.as_str()).collect::<String>().into(), None);
        }
        self.add_notebook_keys();
        if dialect == Dialect::ClaudeCode {
            self.tool_name = if hunks.is_some() { "Edit" } else { "Write" }.to_owned();
        }
        self
    }

    /// Shows `argument` under `key` too, unless the call lacks the one or already has the other.
    fn add_alias(&mut self, key: &'static str, argument: &'static str) {
        if !self.input.contains_key(key)
            && let Some(value) = self.input.get(argument).cloned()
        {
            self.add(key, value, Some(argument));
        }
    }

    fn add(&mut self, key: &'static str, value: Value, stands_for: Option<&'static str>) {
        self.input.insert(key.to_owned(), value);
        self.added.push(AddedKey { key, stands_for });
    }

    /// Whether a hook's `if` may match this input, which is for a call of `tool`.
    pub fn may_match(&self, condition: &CallFilter, tool: &str, bases: &BaseFolders) -> bool {
        let judged_as = match tool {
            "apply_patch" if self.input.contains_key("file_path") => "edit",
            "task_input" => "bash",
            _ => tool,
        };
        condition.may_match(judged_as, &self.input.clone().into(), bases)
    }

    /// Turns a hook's `updatedInput` back into arguments for the tool. `original` has the model's own arguments.
    ///
    /// Returns `None` if the hook changed a key that was put together for it, since that cannot be taken apart again.
    pub fn to_arguments(&self, mut updated: Map<String, Value>, original: &Value) -> Option<Map<String, Value>> {
        for AddedKey { key, stands_for } in &self.added {
            let Some(value) = updated.shift_remove(*key) else { continue };
            let is_changed = self.input.get(*key) != Some(&value);
            match stands_for {
                Some(argument) if is_changed || !updated.contains_key(*argument) => {
                    updated.insert((*argument).to_owned(), value);
                }
                Some(_) => {}
                None if is_changed => return None,
                None => updated.extend(original.get(key).map(|value| ((*key).to_owned(), value.clone()))),
            }
        }
        Some(updated)
    }

    /// The `tool_response` that a `PostToolUse` hook is given for a call of `tool`.
    pub fn response(&self, tool: &str, output: &ToolOutput, dialect: Dialect) -> Value {
        // A `run_code` program gets the value, and the text then only says so.
        let text = match &output.value {
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
            None => Content::text_of(&output.content),
        };
        if dialect == Dialect::Codex && matches!(self.tool_name.as_str(), SHELL_TOOL | PATCH_TOOL) {
            return text.into();
        }
        let mut response = json!({"content": [{"type": "text", "text": text}], "details": output.details});
        let file_path = json!(self.input.get("file_path"));
        match tool {
            "bash" => {
                response["stdout"] = output.details["processOutput"]["stdout"].clone();
                response["stderr"] = output.details["processOutput"]["stderr"].clone();
                response["interrupted"] = false.into();
            }
            "write" | "edit" | "apply_patch" => {
                response["filePath"] = file_path;
                response["success"] = (!output.is_error).into();
            }
            "read" => response["file"] = json!({"filePath": file_path, "content": text}),
            _ => {}
        }
        response
    }
}

/// The text of an `updatedToolOutput`, which has the shape of the `tool_response` that it replaces.
pub(super) fn text_of_response(response: &Value) -> String {
    let of_command = response["stdout"].as_str().map(|stdout| {
        let stderr = response["stderr"].as_str().unwrap_or_default();
        format!("{}\n{stderr}", stdout.trim_end())
    });
    let content = response["file"].get("content").or(response.get("content")).unwrap_or(response);
    of_command.unwrap_or_else(|| match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    })
}

pub(super) fn leaves_sandbox(arguments: &Value) -> bool {
    arguments["leave_sandbox"].as_str().is_some_and(|reason| !reason.is_empty())
}

/// The name by which hooks of `dialect` know `tool`.
pub(super) fn name_in(dialect: Dialect, tool: &str) -> String {
    let foreign_name = if dialect == Dialect::Mcode { None } else { tool_names::foreign(tool).next() };
    foreign_name.unwrap_or(tool).to_owned()
}

fn absolute(path: &str, bases: &BaseFolders) -> Value {
    bases.resolve(path).written.to_string_lossy().into()
}

//! Masks the secrets in a session's entries, and keeps their placeholders out of commands.
//!
//! Every entry passes [`mask_entry`] before it is stored, and the model is sent only what is stored. A tool that cuts
//! its text masks it first as well, since half a secret may not be recognised.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use mcode_agent::{
    Access, AttachmentBody, CallOutcome, CallRecord, CallResult, Entry, Extension, FileChange, Intent, Prompt,
};
use mcode_agent::{Severity, Stop, ToolFailure, ToolKind, ToolRequest, Turn};
use mcode_assets::prompts;
use mcode_config::Paths;
use mcode_model::Content;
use mcode_secrets::{SecretLocations, Secrets, placeholder};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Engine, Registry, Session};

/// These tools may be given a placeholder, because they put the secret back in the file that it came from.
const FILE_TOOLS: [&str; 3] = ["write", "edit", "apply_patch"];
/// These tools only pass text on to a person or a model, so they may mention a placeholder.
const TEXT_ONLY_TOOLS: [&str; 7] = ["task", "task_append", "todowrite", "ask_user", "ExitPlanMode", "advisor", "skill"];
const MAX_TYPED_BYTES: usize = 64 << 10;
/// A shorter secret could be among the user's words by chance.
const MIN_TYPED_SECRET_BYTES: usize = 8;
const MAX_COUNTED_PLACEHOLDERS: usize = 10_000;

/// What a session has masked, and what it must not.
#[derive(Default)]
struct MaskingState {
    /// The user's latest words.
    typed: VecDeque<String>,
    placeholders: HashSet<String>,
    /// How many of them the user has been told of.
    announced: usize,
}

pub(crate) fn register(session: &Arc<Session>, registry: &mut Registry) {
    registry.extension(Masking(session.clone()));
}

fn secrets_for(paths: &Paths, workspace: &Path) -> Secrets {
    Secrets::new(SecretLocations {
        home: paths.home.clone(),
        workspace: workspace.to_owned(),
        files: vec![paths.config_file.clone(), paths.credentials_file(), paths.data.join("mcp.json")],
        key_file: paths.state.join("masking.key"),
    })
}

impl Engine {
    /// The filter for a session in `folder` that is not open.
    pub fn secrets(&self, folder: &Path) -> Secrets {
        let is_off = self.config().is_ok_and(|config| !config.secret_masking.enabled);
        if is_off { Secrets::default() } else { secrets_for(&self.paths, folder) }
    }
}

impl Session {
    /// The filter that a session shares with its subagents. It masks nothing while the user has switched masking off.
    pub fn secrets(&self) -> Secrets {
        if !self.config().secret_masking.enabled {
            return Secrets::default();
        }
        let root = self.root();
        Secrets::clone(&root.feature_state.get_or_insert_with(|| secrets_for(&self.engine.paths, &root.cwd)))
    }

    fn masking_state(&self) -> Arc<Mutex<MaskingState>> {
        self.feature_state.get_or_insert_with(Mutex::default)
    }

    /// Remembers text that the user typed. A secret in it is not masked when a reminder or a tool result quotes it.
    pub(crate) fn remember_typed_text(&self, text: &str) {
        let masking_state = self.masking_state();
        let typed = &mut masking_state.lock().typed;
        typed.push_back(mcode_host::text::head(text, MAX_TYPED_BYTES).to_owned());
        while typed.iter().map(String::len).sum::<usize>() > MAX_TYPED_BYTES {
            typed.pop_front();
        }
    }

    pub(crate) fn mask_entry(&self, entry: &mut Entry) {
        let secrets = self.secrets();
        if !secrets.is_on() {
            return;
        }
        let masking_state = self.masking_state();
        let MaskingState { typed, placeholders, .. } = &mut *masking_state.lock();
        let is_typed =
            |secret: &str| secret.len() >= MIN_TYPED_SECRET_BYTES && typed.iter().any(|it| it.contains(secret));
        mask_entry(entry, &secrets, &is_typed);
        for text in texts_for_model(entry) {
            let found = placeholder::find(text.as_bytes()).map(|span| text[span].to_owned());
            placeholders.extend(found.take(MAX_COUNTED_PLACEHOLDERS.saturating_sub(placeholders.len())));
        }
    }

    /// `intent` as clients are shown it. The gate and the tool have the real one.
    pub(crate) fn masked_intent(&self, intent: &Intent) -> Intent {
        let secrets = self.secrets();
        let mut intent = intent.clone();
        secrets.mask_in_place(&mut intent.title);
        for access in &mut intent.access {
            if let Access::Change(change) = access {
                mask_change(change, &secrets);
            }
        }
        intent
    }
}

/// Masks the secrets in `entry`, except in what the user or the model wrote. In the parts that may quote the user, a
/// secret is left as it is if `is_typed` returns `true` for it.
pub fn mask_entry(entry: &mut Entry, secrets: &Secrets, is_typed: &dyn Fn(&str) -> bool) {
    match entry {
        Entry::Prompt(prompt) => {
            texts_in(&mut prompt.context).for_each(|text| secrets.mask_unless(text, is_typed));
            mask_attachments(prompt, secrets);
        }
        Entry::Reminder { text, .. } => secrets.mask_unless(text, is_typed),
        Entry::Result(record) | Entry::InnerResult(record) => mask_record(record, secrets, is_typed),
        Entry::Notice(notice) => secrets.mask_in_place(&mut notice.text),
        // A program has the real values, and may pass them to a tool.
        Entry::InnerCall { call, .. } => {
            if let Ok(mut arguments) = serde_json::from_str(&call.arguments) {
                secrets.mask_json(&mut arguments);
                call.arguments = arguments.to_string();
            }
        }
        // A preamble is masked before it is compared with the last one, and a compaction is made of masked entries.
        Entry::Preamble(_) | Entry::Reply { .. } | Entry::Compaction(_) => {}
    }
}

fn mask_record(record: &mut CallRecord, secrets: &Secrets, is_typed: &dyn Fn(&str) -> bool) {
    // A refused call's result holds the user's guidance, and a question's result holds their answer.
    let is_conversation = matches!(record.kind, ToolKind::Think | ToolKind::SwitchMode | ToolKind::Other);
    let may_quote_user = is_conversation || record.outcome == CallOutcome::Refused;
    for text in texts_in(&mut record.result.content) {
        secrets.mask_unless(text, |secret| may_quote_user && is_typed(secret));
    }
    secrets.mask_in_place(&mut record.title);
    secrets.mask_json(&mut record.details);
    record.changes.iter_mut().for_each(|change| mask_change(change, secrets));
}

fn mask_change(change: &mut FileChange, secrets: &Secrets) {
    for text in [&mut change.before, &mut change.after].into_iter().flatten() {
        if let std::borrow::Cow::Owned(masked) = secrets.mask(text) {
            *text = masked.into();
        }
    }
}

pub(crate) fn mask_attachments(prompt: &mut Prompt, secrets: &Secrets) {
    for attachment in &mut prompt.attachments {
        match &mut attachment.body {
            AttachmentBody::Link => {}
            AttachmentBody::Text(text) => secrets.mask_in_place(text),
            AttachmentBody::Base64(encoded) => {
                if let Ok(Ok(mut text)) = BASE64_STANDARD.decode(&*encoded).map(String::from_utf8) {
                    secrets.mask_in_place(&mut text);
                    *encoded = BASE64_STANDARD.encode(text);
                }
            }
        }
    }
}

fn texts_in(content: &mut [Content]) -> impl Iterator<Item = &mut String> {
    content.iter_mut().filter_map(|part| match part {
        Content::Text(text) => Some(text),
        Content::Image(_) => None,
    })
}

fn texts_for_model(entry: &Entry) -> Vec<&str> {
    match entry {
        Entry::Preamble(preamble) => preamble.sections.iter().map(|(_, text)| text.as_str()).collect(),
        Entry::Prompt(prompt) => prompt.content.iter().chain(&prompt.context).filter_map(Content::as_text).collect(),
        Entry::Reminder { text, .. } => vec![text],
        Entry::Result(record) => record.result.content.iter().filter_map(Content::as_text).collect(),
        _ => Vec::new(),
    }
}

fn placeholder_in(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => placeholder::find(text.as_bytes()).next().map(|span| &text[span]),
        Value::Array(items) => items.iter().find_map(placeholder_in),
        Value::Object(fields) => fields.values().find_map(placeholder_in),
        _ => None,
    }
}

struct Masking(Arc<Session>);

impl Masking {
    /// Teaches the filter the secrets in the files that a command names, so that they are known in its output.
    fn learn_for_commands(&self, intent: &Intent) {
        for access in &intent.access {
            if let Access::Command { line, .. } = access {
                self.0.secrets().learn_for_command(line, &self.0.cwd);
            }
        }
    }
}

#[async_trait]
impl Extension for Masking {
    async fn on_prompt(&self, prompt: &mut Prompt) -> Result<(), Stop> {
        if self.0.parent.is_none() {
            self.0.remember_typed_text(&prompt.text());
            if let Some(secrets) = self.0.feature_state.get::<Secrets>() {
                secrets.refresh();
            }
        }
        Ok(())
    }

    /// Tells the user of newly masked secrets, and the model what a placeholder is.
    async fn before_model(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        let state = self.0.masking_state();
        let count = state.lock().placeholders.len();
        let announced = std::mem::replace(&mut state.lock().announced, count);
        let new = if count - announced == 1 { "1 secret".to_owned() } else { format!("{} secrets", count - announced) };
        if announced == 0 && count > 0 {
            let how = "Commands and files keep the real values. `secretMasking.enabled` in config.yaml turns this off.";
            self.0.notify(Severity::Info, format!("Masked {new} from the model. {how}"));
        } else if count > announced {
            self.0.notify(Severity::Info, format!("Masked {new} more."));
        }
        if count > 0 {
            turn.history.update_section("masked secrets", prompts::MASKED_SECRETS.trim())?;
        }
        Ok(())
    }

    async fn before_tool(&self, request: &mut ToolRequest) -> Result<(), ToolFailure> {
        let tool = request.tool.as_str();
        if FILE_TOOLS.contains(&tool) || TEXT_ONLY_TOOLS.contains(&tool) {
            return Ok(());
        }
        let Some(placeholder) = placeholder_in(&request.arguments) else { return Ok(()) };
        Err(ToolFailure::Recoverable(format!(
            "Not run: {placeholder} only stands for a secret, and is not its value. Have a command or a program read \
             the value where it is kept, as in \"$NAME\" or `set -a; . ./.env`, or search for the secret's name."
        )))
    }

    async fn before_action(&self, intent: &Intent) {
        self.learn_for_commands(intent);
    }

    async fn after_tool(&self, _request: &ToolRequest, intent: &Intent, result: &mut CallResult) {
        // The command may have written the very file that it printed.
        self.learn_for_commands(intent);
        // A `run_code` program gets this value unmasked, and may print a secret without the name that marks it as one.
        let Ok(output) = result else { return };
        let value = output.value.iter();
        let texts = value.flat_map(|value| [value, &value["stdout"], &value["stderr"]]).filter_map(Value::as_str);
        texts.for_each(|text| self.0.secrets().learn_text(text));
    }
}

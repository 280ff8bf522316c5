//! What `json` and `stream-json` print. `schemas/v1/exec.schema.json` is generated from these types.

use mcode_client::transcript::{MessageKind, ToolCallChange};
use mcode_protocol::ext::attempts::{Attempt, AttemptRun};
use mcode_protocol::ext::session::{Finish, ModelInfo, Spent, Tokens};
use mcode_protocol::ext::worktree::Worktree;
use mcode_protocol::v2::ToolCallStatus;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// Within a version, events and fields are only ever added.
pub const SCHEMA_VERSION: u8 = 1;

/// One line of `mcode exec --output-format stream-json`. `--output-format json` prints only an `ExecResult`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Line<'a> {
    #[schemars(extend("const" = SCHEMA_VERSION))]
    pub schema_version: u8,
    /// From 1.
    pub sequence: u64,
    pub timestamp_ms: u64,
    #[serde(flatten)]
    pub ids: &'a Ids,
    #[serde(flatten)]
    pub event: &'a Event<'a>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ids {
    pub run_id: String,
    /// Absent if the run failed before it had a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub turn_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    #[serde(rename = "exec.started")]
    ExecStarted,
    #[serde(rename = "session.started")]
    SessionStarted,
    #[serde(rename = "session.resumed")]
    SessionResumed,
    #[serde(rename = "turn.started")]
    TurnStarted,
    #[serde(rename = "item.started")]
    ItemStarted { item: Item<'a> },
    #[serde(rename = "item.updated")]
    ItemUpdated { item: Item<'a> },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item<'a> },
    /// A reply of the model is whole. Its tool calls follow.
    #[serde(rename = "step.completed")]
    StepCompleted { finish_reason: Finish, tool_calls: usize, usage: Option<Usage> },
    /// A request failed and will be sent again. The text items that it began are void, and never complete.
    #[serde(rename = "model.retry")]
    Retry { attempt: u32, max_attempts: u32, delay_ms: u64, reason: &'a str },
    /// A rule or a hook refused a call, or it needed an approval that nobody could give.
    #[serde(rename = "permission.denied")]
    Denied { tool_call_id: &'a str, tool_name: &'a str, title: &'a str, reason: &'a str },
    #[serde(rename = "compaction.started")]
    CompactionStarted,
    #[serde(rename = "compaction.completed")]
    CompactionCompleted,
    #[serde(rename = "compaction.failed")]
    CompactionFailed { reason: &'a str },
    #[serde(rename = "subagent.started")]
    SubagentStarted { subagent_id: &'a str, title: &'a str },
    #[serde(rename = "subagent.completed")]
    SubagentCompleted { subagent_id: &'a str },
    /// One of `--attempts` has a new status or step.
    #[serde(rename = "attempt.updated")]
    AttemptUpdated { attempt: &'a Attempt },
    #[serde(rename = "notice")]
    Notice { severity: &'a str, message: &'a str },
    #[serde(rename = "turn.completed")]
    TurnCompleted {
        model: Option<&'a Model>,
        #[serde(flatten)]
        spending: Spending,
        duration_ms: u64,
    },
    #[serde(rename = "turn.failed")]
    TurnFailed {
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a RunError>,
        duration_ms: u64,
    },
    #[serde(rename = "exec.completed")]
    ExecCompleted { result: &'a ExecResult<'a> },
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Item<'a> {
    AgentMessage(Text<'a>),
    Reasoning(Text<'a>),
    ToolCall { id: &'a str, tool_call: &'a ToolCall },
}

impl<'a> Item<'a> {
    pub fn text(kind: MessageKind, text: Text<'a>) -> Self {
        match kind {
            MessageKind::Answer => Self::AgentMessage(text),
            MessageKind::Thought => Self::Reasoning(text),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Text<'a> {
    pub id: &'a str,
    /// While it streams.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_delta: Option<&'a str>,
    /// Once it is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub title: String,
    /// 5 waiting, 1 running, then 2 succeeded, or 3 failed or denied.
    #[schemars(extend("enum" = [1, 2, 3, 5]))]
    pub status: u8,
    pub input: Value,
    /// The `run_code` call whose program made it.
    #[serde(rename = "parentToolCallId", skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<ToolOutput>,
}

impl ToolCall {
    pub const RUNNING: u8 = 1;
    pub const SUCCEEDED: u8 = 2;
    pub const FAILED: u8 = 3;
    pub const WAITING: u8 = 5;

    pub fn status_code(status: &ToolCallStatus) -> u8 {
        match status {
            ToolCallStatus::InProgress => Self::RUNNING,
            ToolCallStatus::Completed => Self::SUCCEEDED,
            ToolCallStatus::Failed | ToolCallStatus::Cancelled => Self::FAILED,
            _ => Self::WAITING,
        }
    }
}

impl From<&ToolCallChange<'_>> for ToolCall {
    fn from(change: &ToolCallChange<'_>) -> Self {
        let call = change.call;
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            title: call.title.clone(),
            status: Self::status_code(&call.status),
            input: call.input.clone(),
            parent: call.parent_id.clone(),
            output: call.is_finished().then(|| ToolOutput::from(change)),
        }
    }
}

impl From<&ToolCallChange<'_>> for ToolOutput {
    fn from(ToolCallChange { call, output, .. }: &ToolCallChange<'_>) -> Self {
        let content = output.texts.iter().map(|text| OutputPart::Text { text: text.clone() }).collect();
        let mut details = output.details.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        if !call.patch.is_empty() {
            details.insert("diff".to_owned(), call.patch.as_str().into());
            details.insert("patch".to_owned(), call.patch.as_str().into());
        }
        Self { content, details }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ToolOutput {
    pub content: Vec<OutputPart>,
    pub details: serde_json::Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OutputPart {
    Text { text: String },
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecResult<'a> {
    #[schemars(extend("const" = SCHEMA_VERSION))]
    pub schema_version: u8,
    #[schemars(extend("const" = "exec.result"))]
    pub r#type: &'static str,
    #[serde(flatten)]
    pub ids: &'a Ids,
    pub status: Status,
    /// The answer: text, the value that `--output-schema` describes, or a review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a RunError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_model: Option<&'a Model>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a Model>,
    #[serde(flatten)]
    pub spending: Spending,
    /// How many tool calls were refused, if any were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied_tool_calls: Option<u64>,
    /// Where the session works, if that is one of mcode's worktrees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<&'a Worktree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<&'a AttemptRun>,
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Timeout,
    Cancelled,
    LimitExceeded,
    BudgetLimited,
    Detached,
}

#[derive(Serialize, JsonSchema)]
pub struct RunError {
    pub category: &'static str,
    pub code: String,
    pub message: String,
    /// Whether the same run might succeed later.
    pub retryable: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    provider_id: String,
    model_id: String,
    variant: &'static str,
    provider_source: &'static str,
    provider_kind: &'static str,
    protocol: String,
}

impl From<ModelInfo> for Model {
    fn from(model: ModelInfo) -> Self {
        let (provider_source, provider_kind) = match model.provider.as_str() {
            "minimax" => ("minimax_api", "minimax-api-key"),
            custom if custom.starts_with("custom_provider:") => ("custom_provider", "custom"),
            _ => ("preset", "preset"),
        };
        let variant = if model.thinking == Some(true) { "thinking" } else { "" };
        let provider_id = model.provider;
        let model_id = model.id;
        let protocol = model.format;
        Self { provider_id, model_id, variant, provider_source, provider_kind, protocol }
    }
}

/// Includes what subagents and compactions spent.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[schemars(extend("enum" = ["completed_responses", "unavailable"]))]
    usage_source: &'static str,
    /// Some request was cut off, or came back without its usage.
    usage_incomplete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_total_includes_cache_read: Option<bool>,
    /// Absent unless every price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
}

impl Spending {
    pub fn new(spent: Spent, status: Status) -> Self {
        let has_usage = spent.replies > spent.uncounted;
        Self {
            usage: has_usage.then(|| spent.tokens.into()),
            usage_source: if has_usage { "completed_responses" } else { "unavailable" },
            usage_incomplete: spent.uncounted > 0 || status != Status::Succeeded,
            usage_total_includes_cache_read: has_usage.then_some(true),
            cost_usd: if has_usage { spent.cost } else { None },
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Without what the cache read or wrote.
    input_tokens: u64,
    output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write_tokens: Option<u64>,
    total_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let Tokens { input, output, cache_read, cache_write } = tokens;
        Self {
            input_tokens: input,
            output_tokens: output,
            cache_read_tokens: (cache_read > 0).then_some(cache_read),
            cache_write_tokens: (cache_write > 0).then_some(cache_write),
            total_tokens: tokens.total(),
        }
    }
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    #[test]
    fn the_stored_schema_is_current() {
        let schema = SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<super::Line>();
        let path = "../../schemas/v1/exec.schema.json";
        let current = format!("{:#}\n", schema.as_value());
        if std::env::var_os("MCODE_REGENERATE").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == current, "run this test with MCODE_REGENERATE=1");
    }
}

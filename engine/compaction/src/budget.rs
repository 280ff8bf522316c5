//! Shares out a context window among the things that a compaction keeps.
//!
//! Every figure is in tokens. Each is a fraction of the window, so that small and large windows work alike.

use mcode_agent::History;
use mcode_model::{Conversation, Model};
use mcode_session::Session;

/// The messages get this much even when the threshold leaves them less, provided that the model's window has it.
const PREFERRED_MIN_MESSAGE_TOKENS: u64 = 3000;
/// The messages get this much even when the system prompt and the tools fill the model's whole window.
const MIN_MESSAGE_TOKENS: u64 = 500;
const MAX_RECENT_MESSAGE_TOKENS: u64 = 20_000;
const MAX_EARLIER_PROMPT_TOKENS: u64 = 20_000;
const MAX_SKILL_TOKENS: u64 = 25_000;
const MAX_SUMMARY_TOKENS: u64 = 8000;

#[derive(Clone, Copy)]
pub struct TokenBudget {
    pub context_window: u64,
    /// What the system prompt and the tool definitions take. No compaction can free it.
    preamble_tokens: u64,
    /// What the messages may take before the next compaction is due.
    message_tokens: u64,
}

impl TokenBudget {
    /// `context_window` may be smaller than the model's, after a refusal. `threshold` is the size of the context at
    /// which a compaction is due.
    pub fn new(model: &Model, context_window: u64, threshold: u64, conversation: &Conversation) -> Self {
        let preamble_tokens = system_prompt_tokens(conversation) + tool_definition_tokens(conversation);
        let free_tokens = model.context_window.saturating_sub(preamble_tokens);
        let min_message_tokens = (free_tokens / 5 * 4).clamp(MIN_MESSAGE_TOKENS, PREFERRED_MIN_MESSAGE_TOKENS);
        let message_tokens = threshold.saturating_sub(preamble_tokens).max(min_message_tokens);
        Self { context_window, preamble_tokens, message_tokens }
    }

    /// Archiving tool output replaces a summary only if it shrinks the context to this size. Freeing less would make
    /// compactions frequent, and each one loses the provider's cache.
    pub fn archiving_target(self) -> u64 {
        self.preamble_tokens + self.message_tokens / 2
    }

    /// The budget for the latest messages, which are kept unchanged.
    pub fn for_recent_messages(self) -> u64 {
        (self.message_tokens / 6).min(MAX_RECENT_MESSAGE_TOKENS)
    }

    /// The budget for what the model has not answered yet: the results of its last calls, or a new prompt.
    pub fn for_unanswered_messages(self) -> u64 {
        self.message_tokens * 2 / 5
    }

    /// The budget for the user's earlier prompts, which are kept word for word.
    pub fn for_earlier_prompts(self) -> u64 {
        (self.message_tokens / 4).min(MAX_EARLIER_PROMPT_TOKENS)
    }

    /// The budget for the instructions of the skills that were loaded.
    pub fn for_skills(self) -> u64 {
        (self.message_tokens / 6).min(MAX_SKILL_TOKENS)
    }

    pub fn for_summary(self) -> u64 {
        (self.message_tokens / 5).min(MAX_SUMMARY_TOKENS)
    }
}

/// The size of the context at which a conversation with `model` is compacted.
pub fn compaction_threshold(session: &Session, model: &Model) -> u64 {
    let configured = session.config().context_management.compaction_trigger_at;
    configured.map_or(default_threshold(model.context_window), |trigger| trigger.tokens(model.context_window))
}

pub fn default_threshold(context_window: u64) -> u64 {
    context_window / 5 * 4
}

/// Says how much of the context the instructions, the tools and the messages take, for an error message.
pub fn describe_context_use(history: &History) -> String {
    let conversation = history.conversation();
    let instructions = system_prompt_tokens(conversation);
    let tools = tool_definition_tokens(conversation);
    let messages: u64 = conversation.messages().iter().map(History::estimate).sum();
    format!(
        "the system prompt and project instructions take about {instructions} tokens, {} tools take {tools} and the \
         conversation {messages}",
        conversation.tools().len()
    )
}

fn system_prompt_tokens(conversation: &Conversation) -> u64 {
    History::estimate_text(conversation.system())
}

fn tool_definition_tokens(conversation: &Conversation) -> u64 {
    let texts = conversation.tools().iter().map(|tool| format!("{}{}{}", tool.name, tool.description, tool.parameters));
    texts.map(|text| History::estimate_text(&text)).sum()
}

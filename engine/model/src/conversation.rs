//! The input of a model: a system prompt, tools and messages.

use std::time::{Duration, SystemTime};

use crate::request::EncodedPrefix;
use crate::truncation::TextSize;
use crate::{Message, Model, ToolSpec, Usage};

/// A system prompt, tools and messages. It only grows, so each request extends the one before.
#[derive(Debug, Clone)]
pub struct Conversation {
    system: String,
    tools: Vec<ToolSpec>,
    cache_key: String,
    messages: Vec<Message>,
    /// The size of the system prompt and the tool definitions.
    preamble_size: TextSize,
    /// The size of the first `measured_messages`. Measuring reads every byte, so it waits until the size is needed.
    messages_size: TextSize,
    measured_messages: usize,
    /// The start of the last request, kept so that the next request has to encode only the new messages.
    pub(crate) encoded_prefix: Option<EncodedPrefix>,
    /// `None` until this process has had a reply to this conversation.
    last_request: Option<AnsweredRequest>,
}

#[derive(Debug, Clone)]
struct AnsweredRequest {
    model_reference: String,
    sent_at: SystemTime,
    /// The tokens of the request and its reply together, if the provider counted them.
    total_tokens: Option<u64>,
}

impl Conversation {
    /// `cache_key` lets a provider route the conversation's requests to one cache.
    pub fn new(system: String, tools: Vec<ToolSpec>, cache_key: String) -> Self {
        let mut preamble_size = TextSize::of_text(&system);
        for tool in &tools {
            preamble_size += TextSize::of_text(&format!("{} {}", tool.description, tool.parameters));
        }
        Self {
            system,
            tools,
            cache_key,
            messages: Vec::new(),
            preamble_size,
            messages_size: TextSize::default(),
            measured_messages: 0,
            encoded_prefix: None,
            last_request: None,
        }
    }

    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The messages after the last reply, which no model has answered yet.
    pub fn unanswered_messages(&self) -> &[Message] {
        self.messages.rsplit(|message| matches!(message, Message::Assistant(_))).next().unwrap_or_default()
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub fn cache_key(&self) -> &str {
        &self.cache_key
    }

    pub(crate) fn preamble_size(&self) -> TextSize {
        self.preamble_size
    }

    /// The size of the system prompt, the tools and the messages together.
    pub(crate) fn size(&mut self) -> TextSize {
        self.messages_size += TextSize::of_messages(&self.messages[self.measured_messages..]);
        self.measured_messages = self.messages.len();
        let mut size = self.preamble_size;
        size += self.messages_size;
        size
    }

    /// Notes that `model` has answered a request for this conversation.
    pub(crate) fn record_request(&mut self, model: &Model, sent_at: SystemTime, usage: Option<Usage>) {
        let total_tokens = usage.map(|usage| usage.total());
        self.last_request = Some(AnsweredRequest { model_reference: model.reference(), sent_at, total_tokens });
    }

    /// How long ago the last request was sent. `None` if that is unknown, or if the request went to another model.
    pub(crate) fn time_since_request_to(&self, model: &Model) -> Option<Duration> {
        self.last_request_to(model)?.sent_at.elapsed().ok()
    }

    /// The provider's count of the conversation up to the end of the last reply, if `model` gave that reply.
    pub(crate) fn counted_tokens_for(&self, model: &Model) -> Option<u64> {
        self.last_request_to(model)?.total_tokens
    }

    fn last_request_to(&self, model: &Model) -> Option<&AnsweredRequest> {
        self.last_request.as_ref().filter(|request| request.model_reference == model.reference())
    }
}

//! Detects a server that cuts a long request without saying so, and would answer from what is left of it.
//!
//! The only evidence is the number of input tokens that the server reports. That is compared with bounds that hold for
//! any tokenizer, so that a request that was read whole is not taken for one that was cut.

use std::ops::AddAssign;

use crate::{Block, Content, Conversation, ErrorKind, Message, Model, ModelError, Reply, ToolResult};

/// No server defaults to a smaller context window, so a lower count of input tokens is not taken as a sign of a cut.
const MIN_CONTEXT_WINDOW: u64 = 2000;
/// A request that was cut to a window is reported within this many tokens of that window.
const WINDOW_TOLERANCE: u64 = 4;
/// What a chat template adds around each message.
const TOKENS_PER_MESSAGE: u64 = 8;

/// The size of some text.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct TextSize {
    bytes: u64,
    /// Tokenizers split text at least between words, so it has no fewer tokens than this.
    words: u64,
}

impl TextSize {
    pub fn of_text(text: &str) -> Self {
        let words = text.as_bytes().split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        // Chinese has no spaces. A token is one or two of its characters, and so less than twelve bytes.
        let word_count = words.map(|word| if word.is_ascii() { word.len().min(1) } else { word.len().div_ceil(12) });
        Self { bytes: text.len() as u64, words: word_count.sum::<usize>() as u64 }
    }

    pub fn of_messages(messages: &[Message]) -> Self {
        let mut size = Self::default();
        for text in messages.iter().flat_map(texts_sent_for) {
            size += Self::of_text(text);
        }
        size
    }

    /// Whether a count of `tokens` is too low for this text under any tokenizer.
    fn has_more_than(self, tokens: u64) -> bool {
        self.words - self.words / 10 > tokens
    }
}

impl AddAssign for TextSize {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.words += other.words;
    }
}

/// The texts of `message` that every server gives to the model. Reasoning is not among them, since many drop it.
fn texts_sent_for(message: &Message) -> Vec<&str> {
    match message {
        Message::User(content) | Message::Result(ToolResult { content, .. }) => {
            content.iter().filter_map(Content::as_text).collect()
        }
        Message::Assistant(reply) => {
            let texts = reply.blocks.iter().filter_map(|block| match block {
                Block::Text { text, .. } => Some(text.as_str()),
                Block::Call(_) | Block::Reasoning { .. } => None,
            });
            texts.collect()
        }
    }
}

/// Fails if the next request to Ollama may not fit its context window.
///
/// Ollama drops the oldest messages until a request fits. If those are short, its count of tokens does not show that
/// afterwards. So the request is measured beforehand, with an estimate that errs on the high side.
pub(crate) fn check_before_sending(model: &Model, conversation: &Conversation) -> Result<(), ModelError> {
    if !model.is_served_by_ollama() {
        return Ok(());
    }
    let tokens = match conversation.counted_tokens_for(model) {
        Some(counted) => counted + high_estimate(conversation.unanswered_messages()),
        None => conversation.preamble_size().bytes / 4 + high_estimate(conversation.messages()),
    };
    if tokens < model.context_window {
        return Ok(());
    }
    let problem =
        format!("the request has up to {tokens} tokens, and {} reads only {}", model.reference(), model.context_window);
    Err(ModelError::new(ErrorKind::Overflow, format!("{problem}; {}", model.how_to_enlarge_context())))
}

/// Estimates the tokens of `messages` for a tokenizer that is poor at numbers, punctuation and other scripts.
fn high_estimate(messages: &[Message]) -> u64 {
    let quarter_tokens = |character: char| match character {
        'a'..='z' | ' ' => 1,
        'A'..='Z' => 2,
        '0'..='9' => 4,
        _ if character.is_ascii() => 3,
        _ => 6,
    };
    let mut texts: Vec<&str> = messages.iter().flat_map(texts_sent_for).collect();
    for message in messages {
        if let Message::Assistant(reply) = message {
            texts.extend(reply.calls().map(|call| call.arguments.as_str()));
        }
    }
    let quarters: u64 = texts.iter().flat_map(|text| text.chars()).map(quarter_tokens).sum();
    quarters / 4 + TOKENS_PER_MESSAGE * messages.len() as u64
}

/// Fails if the usage of `reply` shows that the model read only a part of `conversation`.
pub(crate) fn check_reply(model: &Model, conversation: &mut Conversation, reply: &Reply) -> Result<(), ModelError> {
    let Some(usage) = reply.usage else { return Ok(()) };
    let tokens_read = usage.prompt_tokens();
    if tokens_read < MIN_CONTEXT_WINDOW || !was_cut(model, conversation, tokens_read) {
        return Ok(());
    }
    // The window is at least as large as the last request that fitted it.
    let largest_input = tokens_read.max(conversation.counted_tokens_for(model).unwrap_or_default());
    let context_window = (largest_input - WINDOW_TOLERANCE).checked_next_multiple_of(1024);
    let problem = format!("{} read only {tokens_read} tokens of a longer request", model.reference());
    let message = format!("{problem}, so its answer was discarded; {}", model.how_to_enlarge_context());
    Err(ModelError::new(ErrorKind::Overflow, message).with_context_window(context_window))
}

/// Whether a server that reports `tokens_read` input tokens has cut `conversation`.
fn was_cut(model: &Model, conversation: &mut Conversation, tokens_read: u64) -> bool {
    let is_near = |window: u64| tokens_read.abs_diff(window) <= WINDOW_TOLERANCE;
    if model.is_served_by_ollama() && (is_near(model.context_window) || conversation.size().has_more_than(tokens_read))
    {
        return true;
    }
    // Windows are powers of two, and hardly any text has as many as five bytes for each token.
    let is_at_a_window = is_near(1 << (tokens_read.saturating_add(WINDOW_TOLERANCE)).ilog2());
    if is_at_a_window && conversation.size().bytes / 5 > tokens_read {
        return true;
    }
    // Some gateways do not count the tokens that came from a cache. So a count shows a cut only if it is too low even for
    // what is new in this request, or if it is far too high to be only that.
    let unanswered = conversation.unanswered_messages();
    if TextSize::of_messages(unanswered).has_more_than(tokens_read) {
        return true;
    }
    // A server that drops old messages keeps about as much as it took the last time.
    let Some(previous_tokens) = conversation.counted_tokens_for(model) else { return false };
    let is_more_than_what_is_new = tokens_read > previous_tokens / 2 + high_estimate(unanswered);
    is_more_than_what_is_new && conversation.size().has_more_than(tokens_read)
}

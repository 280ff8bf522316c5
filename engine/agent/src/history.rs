//! The model's view of a session, kept in step with its stored entries.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use mcode_model::{Block, Content, Conversation, Message, ToolCall};

use crate::{CallOutcome, CallRecord, Compaction, Entry, EntryId, Failure, KeptMessage, MessageId, Preamble};

/// Code has three to four bytes a token and Chinese about three, so estimates of tokens err on the high side.
const BYTES_PER_TOKEN: u64 = 3;
const INTERRUPTED: &str = "mcode stopped before this call reported back. It may have taken effect, in whole or in \
                           part, and it was not run again. Check the current state before you repeat it.";

/// Where entries are kept.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Returns once `entry` would survive the end of this process. Its id may be provisional until the next flush.
    fn append(&self, entry: &Entry) -> Result<EntryId, Failure>;

    /// Waits until every entry has its final id.
    async fn flush(&self) -> Result<(), Failure>;

    fn final_id(&self, id: EntryId) -> EntryId;

    /// Fails at once if the store is locked.
    fn entry(&self, id: EntryId) -> Result<Entry, Failure>;

    /// Reads several entries, and waits if the store is locked.
    async fn entries(&self, ids: &[EntryId]) -> Result<HashMap<EntryId, Entry>, Failure>;

    /// `entry` as it may be stored and sent, with placeholders for its secrets.
    fn masked(&self, entry: Entry) -> Entry;
}

/// Where a message of the conversation came from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MessageSource {
    /// The user's own words.
    Prompt(EntryId),
    Entry(EntryId),
    ReplyWithoutReasoning(EntryId),
    /// Written by a compaction.
    Compaction,
}

/// Invariant: between compactions and changes of preamble, the conversation only grows at its end.
pub struct History {
    journal: Arc<dyn Journal>,
    cache_key: String,
    preamble: Option<(EntryId, Preamble)>,
    /// The latest reminder in the conversation on each section. It comes after the preamble, so it overrides that.
    reminded: HashMap<String, String>,
    conversation: Conversation,
    sources: Vec<MessageSource>,
    context_tokens: u64,
    /// The calls that `run_code` programs or mcode made, and that have no result among the entries applied so far.
    inner_calls: Vec<ToolCall>,
    /// The titles of the inner calls since the last ordinary result that may have changed something.
    inner_changes: Vec<String>,
    /// The stored entries that the compaction which is being recorded refers to.
    prefetched: HashMap<EntryId, Entry>,
}

impl History {
    /// Rebuilds the conversation from the entries since the last compaction, that one included.
    pub fn read(
        journal: Arc<dyn Journal>,
        cache_key: String,
        entries: impl IntoIterator<Item = Result<(EntryId, Entry), Failure>>,
    ) -> Result<Self, Failure> {
        let conversation = Conversation::new(String::new(), Vec::new(), cache_key.clone());
        let mut history = Self {
            journal,
            cache_key,
            preamble: None,
            reminded: HashMap::new(),
            conversation,
            sources: Vec::new(),
            context_tokens: 0,
            inner_calls: Vec::new(),
            inner_changes: Vec::new(),
            prefetched: HashMap::new(),
        };
        for entry in entries {
            let (id, entry) = entry?;
            history.apply(id, entry)?;
        }
        Ok(history)
    }

    /// Gives a result to each call that a crash left without one.
    pub fn finish_interrupted_calls(&mut self) -> Result<(), Failure> {
        let interrupted = |call: &ToolCall| CallRecord::unfinished(call, CallOutcome::Cancelled, INTERRUPTED);
        let inner: Vec<_> = self.inner_calls.iter().map(interrupted).map(Entry::InnerResult).collect();
        let outer = self.unanswered_calls().into_iter().map(|call| Entry::Result(interrupted(&call)));
        let was_interrupted = outer.len() > 0;
        let changes = std::mem::take(&mut self.inner_changes);
        for entry in inner.into_iter().chain(outer) {
            self.record(entry)?;
        }
        // The model never sees a program's own calls, so it is told how far an interrupted program got.
        if was_interrupted && let Some(last) = changes.last() {
            let last = mcode_host::text::head(last, 200);
            self.remind(format!(
                "The program had finished {} changes or commands. The last was: {last}",
                changes.len()
            ))?;
        }
        Ok(())
    }

    /// Stores `entry`, and only then lets the model see it.
    pub fn record(&mut self, entry: Entry) -> Result<EntryId, Failure> {
        let entry = self.journal.masked(entry);
        let id = self.journal.append(&entry)?;
        self.apply(id, entry)?;
        Ok(id)
    }

    /// Waits until the ids in [`History::sources`] are final, so that another entry may refer to them.
    pub async fn flush(&mut self) -> Result<(), Failure> {
        self.journal.flush().await?;
        let sources = self.sources.iter_mut().filter_map(|source| match source {
            MessageSource::Prompt(id) | MessageSource::Entry(id) | MessageSource::ReplyWithoutReasoning(id) => Some(id),
            MessageSource::Compaction => None,
        });
        for id in sources.chain(self.preamble.as_mut().map(|(id, _)| id)) {
            *id = self.journal.final_id(*id);
        }
        Ok(())
    }

    /// Appends text that only the model reads.
    pub fn remind(&mut self, text: impl Into<String>) -> Result<(), Failure> {
        self.record(Entry::Reminder { section: None, text: text.into() }).map(drop)
    }

    /// Brings the model up to date with `current`. A changed section is appended as a reminder, which keeps the
    /// provider's cache. Only a change of the tools or of the identity replaces the start of the request.
    pub fn update_preamble(&mut self, current: &Preamble) -> Result<(), Failure> {
        let is_current = |name: &String| current.sections.iter().any(|(current, _)| current == name);
        let gone: Vec<_> = self.sections().map(|(name, _)| name.clone()).filter(|name| !is_current(name)).collect();
        let same_start = |(_, old): &(_, Preamble)| old.identity == current.identity && old.tools == current.tools;
        if !self.preamble.as_ref().is_some_and(same_start) {
            self.record(Entry::Preamble(current.clone()))?;
        }
        gone.iter().try_for_each(|name| self.update_section(name, ""))?;
        current.sections.iter().try_for_each(|(name, text)| self.update_section(name, text))
    }

    fn sections(&self) -> impl Iterator<Item = &(String, String)> {
        self.preamble.iter().flat_map(|(_, preamble)| &preamble.sections)
    }

    /// The names of the sections on which the conversation has a reminder.
    pub fn reminded_sections(&self) -> impl Iterator<Item = &str> {
        self.reminded.keys().map(String::as_str)
    }

    /// Appends a reminder that `section` now reads `text`, unless that is what the model last read for it.
    pub fn update_section(&mut self, section: &str, text: &str) -> Result<(), Failure> {
        let in_preamble = || self.sections().find(|(name, _)| name == section).map(|(_, text)| text);
        if self.reminded.get(section).or_else(in_preamble).map_or("", String::as_str) != text {
            self.record(Entry::Reminder { section: Some(section.to_owned()), text: text.to_owned() })?;
        }
        Ok(())
    }

    /// Replaces the model's context. The replaced entries stay in the journal. Call [`History::flush`] before
    /// building `context`, so that the ids in it are final.
    pub async fn compact(
        &mut self,
        id: MessageId,
        summary: Option<String>,
        context: Vec<KeptMessage>,
    ) -> Result<(), Failure> {
        let Some((preamble, _)) = self.preamble else { return Ok(()) };
        // Everything is read before anything changes, so that a failure or a cancel leaves the history whole.
        let kept_ids = context.iter().filter_map(|kept| match kept {
            KeptMessage::Entry(id) | KeptMessage::WithoutReasoning(id) => Some(*id),
            KeptMessage::New(_) => None,
        });
        let ids: Vec<_> = kept_ids.chain([preamble]).collect();
        self.prefetched = self.journal.entries(&ids).await?;
        self.record(Entry::Compaction(Compaction { id, preamble, summary, context }))?;
        Ok(())
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub(crate) fn conversation_mut(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    /// Where each message of the conversation came from, in the same order.
    pub fn sources(&self) -> &[MessageSource] {
        &self.sources
    }

    /// The size of the next request: the provider's last count, plus an estimate for what came after it.
    pub fn context_tokens(&self) -> u64 {
        self.context_tokens
    }

    /// Whether anything follows the model's last reply.
    pub fn awaits_reply(&self) -> bool {
        !matches!(self.conversation.messages().last(), None | Some(Message::Assistant(_)))
    }

    /// A rough count of tokens, for what no provider has counted yet.
    pub fn estimate(message: &Message) -> u64 {
        match message {
            Message::User(content) | Message::Result(mcode_model::ToolResult { content, .. }) => {
                Self::estimate_content(content)
            }
            Message::Assistant(reply) => {
                let texts = reply.blocks.iter().map(|block| match block {
                    Block::Text { text, .. } | Block::Reasoning { text, .. } => text,
                    Block::Call(call) => &call.arguments,
                });
                texts.map(|text| Self::estimate_text(text)).sum()
            }
        }
    }

    pub fn estimate_content(content: &[Content]) -> u64 {
        const IMAGE_TOKENS: u64 = 1600;
        content.iter().map(|part| part.as_text().map_or(IMAGE_TOKENS, Self::estimate_text)).sum()
    }

    pub fn estimate_text(text: &str) -> u64 {
        text.len() as u64 / BYTES_PER_TOKEN + 4
    }

    /// About how many bytes of text fit in `tokens`.
    pub fn bytes_in(tokens: u64) -> usize {
        usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
    }

    fn unanswered_calls(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for message in self.conversation.messages().iter().rev() {
            match message {
                Message::Result(result) => answered.push(&result.call_id),
                Message::Assistant(reply) => {
                    return reply.calls().filter(|call| !answered.contains(&&call.id)).cloned().collect();
                }
                Message::User(_) => {}
            }
        }
        Vec::new()
    }

    /// Updates the conversation with an entry that has just been stored, or read back.
    fn apply(&mut self, id: EntryId, entry: Entry) -> Result<(), Failure> {
        match entry {
            Entry::Preamble(preamble) => {
                let messages = self.conversation.messages().to_vec();
                let sources = std::mem::take(&mut self.sources);
                self.start_over(id, preamble);
                for (source, message) in sources.into_iter().zip(messages) {
                    self.push(source, message);
                }
            }
            Entry::Compaction(compaction) => self.apply_compaction(compaction)?,
            Entry::Prompt(prompt) => {
                self.push(MessageSource::Prompt(id), Message::User([prompt.content, prompt.context].concat()))
            }
            Entry::Reminder { section, text } => {
                let reminder = match &section {
                    Some(name) if text.is_empty() => format!("The earlier note on {name} no longer applies."),
                    Some(name) => format!("This replaces any earlier note on {name}:\n{text}"),
                    None => text.clone(),
                };
                if let Some(name) = section {
                    self.reminded.insert(name, text);
                }
                // The model trusts a reminder as mcode's own words, so quoted text must not be able to close the tag.
                let reminder = reminder.replace("</reminder", "<\\/reminder");
                let content = Content::Text(format!("<reminder>\n{reminder}\n</reminder>"));
                self.push(MessageSource::Entry(id), Message::User(vec![content]));
            }
            Entry::Reply { reply, .. } => {
                let reported_tokens = reply.usage.map(|usage| usage.total()).filter(|&tokens| tokens > 0);
                self.push(MessageSource::Entry(id), Message::Assistant(reply));
                self.context_tokens = reported_tokens.unwrap_or(self.context_tokens);
            }
            Entry::Result(record) => {
                self.inner_changes.clear();
                self.push(MessageSource::Entry(id), Message::Result(record.result));
            }
            Entry::InnerCall { call, .. } => self.inner_calls.push(call),
            Entry::InnerResult(record) => {
                self.inner_calls.retain(|call| call.id != record.result.call_id);
                let has_acted = record.outcome == CallOutcome::Succeeded && !record.kind.is_read_only();
                if has_acted {
                    self.inner_changes.push(record.title);
                }
            }
            Entry::Notice(_) => {}
        }
        Ok(())
    }

    fn apply_compaction(&mut self, compaction: Compaction) -> Result<(), Failure> {
        let preamble = match self.stored_entry(compaction.preamble)? {
            Entry::Preamble(preamble) => preamble,
            // An unreadable preamble is replaced before the next request.
            _ => Preamble::default(),
        };
        self.start_over(compaction.preamble, preamble);
        self.reminded.clear();
        for kept in compaction.context {
            match kept {
                KeptMessage::New(message) => self.push(MessageSource::Compaction, message),
                // A kept reply's usage counted the old context, so it must not set the size of the new one.
                KeptMessage::Entry(id) | KeptMessage::WithoutReasoning(id) => match self.stored_entry(id)? {
                    Entry::Reply { mut reply, .. } if kept == KeptMessage::WithoutReasoning(id) => {
                        reply.blocks.retain(|block| !matches!(block, Block::Reasoning { .. }));
                        self.push(MessageSource::ReplyWithoutReasoning(id), Message::Assistant(reply));
                    }
                    Entry::Reply { reply, .. } => self.push(MessageSource::Entry(id), Message::Assistant(reply)),
                    entry => self.apply(id, entry)?,
                },
            }
        }
        Ok(())
    }

    fn stored_entry(&mut self, id: EntryId) -> Result<Entry, Failure> {
        self.prefetched.remove(&id).map_or_else(|| self.journal.entry(id), Ok)
    }

    /// Empties the conversation, and begins it again with `preamble`.
    fn start_over(&mut self, id: EntryId, preamble: Preamble) {
        let system = preamble.system_prompt();
        let tools = serde_json::to_string(&preamble.tools).unwrap_or_default();
        self.context_tokens = Self::estimate_text(&system) + Self::estimate_text(&tools);
        self.conversation = Conversation::new(system, preamble.tools.clone(), self.cache_key.clone());
        self.sources.clear();
        self.preamble = Some((id, preamble));
    }

    fn push(&mut self, source: MessageSource, message: Message) {
        self.context_tokens = self.context_tokens.saturating_add(Self::estimate(&message));
        self.sources.push(source);
        self.conversation.push(message);
    }
}

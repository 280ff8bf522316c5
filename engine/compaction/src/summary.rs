//! Gets the summary of a conversation, in the cheapest way that works.
//!
//! The provider has the conversation in its cache. So the summary is best asked for at the end of that conversation,
//! which makes nearly all of the request a cache read. Where that is not possible, a model reads a transcript instead.

use mcode_agent::{Failure, FailureKind, History, Severity, Turn};
use mcode_assets::prompts;
use mcode_config::CompactionModelMode;
use mcode_model::{Content, ErrorKind, Message, Model, Options};
use mcode_session::Session;
use mcode_side_question::{Purpose, Question, Transcript};

use crate::budget::TokenBudget;
use crate::compactor::Reason;

const STOP_WORKING: &str = "This message is from mcode. Pause the work, and call no tool in this reply. The transcript \
                            that the next lines speak of is the conversation above.";
const MAX_OUTPUT_TOKENS: u64 = 32_000;

pub struct Summariser<'a, 'history> {
    pub session: &'a Session,
    pub turn: &'a Turn<'history>,
    pub reason: Reason<'a>,
    pub budget: TokenBudget,
}

impl Summariser<'_, '_> {
    /// `transcript` is the text of the turn's conversation.
    pub async fn summarise(&self, transcript: &Transcript) -> Result<String, Failure> {
        let task = self.task();
        let in_place_prompt = format!("{STOP_WORKING}\n\n{}\n{task}", prompts::SUMMARY);
        let in_place_output = self.output_limit_in_place(&in_place_prompt);
        let is_cached = self.turn.model.has_cached(self.turn.history.conversation(), &self.turn.options);
        let is_cheap_in_place = in_place_output.is_some() && is_cached;
        let uses_compaction_model = match self.session.config().compaction.model_mode {
            CompactionModelMode::Off => false,
            CompactionModelMode::CacheExpired => !is_cheap_in_place,
            CompactionModelMode::Always => true,
        };
        if uses_compaction_model && let Some(model) = self.compaction_model().await? {
            let question = Question {
                purpose: Purpose::Summary,
                system: prompts::SUMMARY,
                ask: &task,
                window: model.context_window,
                max_attempts: None,
            };
            match transcript.ask(self.session, &model, question).await {
                Err(error) if error.is_unavailable() => self.warn_of_own_summary(&error.to_string()),
                summary => return Ok(summary?),
            }
        }
        if let Some(max_output) = in_place_output
            && let Some(summary) = self.ask_in_place(in_place_prompt, max_output).await?
        {
            return Ok(summary);
        }
        let question = Question {
            purpose: Purpose::Summary,
            system: prompts::SUMMARY,
            ask: &task,
            window: self.budget.context_window,
            max_attempts: self.turn.options.max_attempts,
        };
        Ok(transcript.ask(self.session, &self.turn.model, question).await?)
    }

    fn warn_of_own_summary(&self, reason: &str) {
        let text =
            format!("{} writes the summary in place of `compaction.model`: {reason}", self.turn.model.reference());
        self.session.notify(Severity::Warning, text);
    }

    /// The last lines of the request, which give the length of the summary and the user's focus.
    fn task(&self) -> String {
        let mut task = format!("Write the summary, in at most {} words.", self.budget.for_summary() / 3);
        if let Reason::Manual { focus } = self.reason
            && !focus.is_empty()
        {
            task.push_str(&format!(" The user asks that it attend to this above all: {focus}"));
        }
        task
    }

    /// The model that `compaction.model` names. Returns `None` if it names none, the turn's own, or one whose cost
    /// could not be held to the turn's limit.
    async fn compaction_model(&self) -> Result<Option<Model>, Failure> {
        let config = self.session.config();
        let Some(name) = config.compaction.model_with_variant() else { return Ok(None) };
        let resolved = self.session.resolve_model(&name, config.compaction.model_thinking.effort.as_deref());
        let mut model =
            resolved.map_err(|failure| Failure::new(failure.kind, format!("`compaction.model`: {failure}")))?;
        if model.reference() == self.turn.model.reference() {
            return Ok(None);
        }
        if model.price.is_none() && self.session.spending.has_cost_limit() {
            self.warn_of_own_summary("that has no price, and a cost limit is in force");
            return Ok(None);
        }
        if let Some(window) = model.fetch_served_context_window().await {
            model.context_window = model.context_window.min(window);
        }
        Ok(Some(model))
    }

    /// The output limit for a summary that `prompt` asks for at the end of the conversation. Returns `None` if the
    /// window leaves too little for the summary and the reasoning before it.
    fn output_limit_in_place(&self, prompt: &str) -> Option<u64> {
        let input_tokens = self.turn.history.context_tokens() + History::estimate_text(prompt);
        let free_tokens = self.budget.context_window.saturating_sub(input_tokens);
        let fits = self.reason != Reason::Overflow && free_tokens >= 2 * self.budget.for_summary();
        fits.then(|| free_tokens.min(MAX_OUTPUT_TOKENS))
    }

    /// Sends the conversation with `prompt` appended. Its tools stay, since the cache depends on them. Returns `None`
    /// if the model calls one instead of summarising, or if the request is too large after all.
    async fn ask_in_place(&self, prompt: String, max_output: u64) -> Result<Option<String>, Failure> {
        let model = &self.turn.model;
        let mut conversation = self.turn.history.conversation().clone();
        conversation.push(Message::User(vec![Content::Text(prompt)]));
        let max_attempts = self.turn.options.max_attempts;
        let options = Options { max_output: Some(max_output), max_attempts, ..Options::default() };
        let mut report = mcode_side_question::report_to_user(self.session);
        let reply = match mcode_side_question::send(
            self.session,
            model,
            Purpose::Summary,
            &mut conversation,
            &options,
            &mut report,
        )
        .await
        {
            Ok(reply) => reply,
            Err(error) if error.kind() == ErrorKind::Overflow => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let wrote_call_as_text =
            reply.defect(conversation.tools()) == Some(mcode_model::ReplyDefect::CallWrittenAsText);
        if reply.calls().next().is_some() || wrote_call_as_text {
            return Ok(None);
        }
        let summary =
            mcode_side_question::answer_in(&reply).map_err(|error| Failure::new(FailureKind::Provider, error))?;
        Ok(Some(summary))
    }
}

//! Decides when to compact without being asked, and when to stop trying.
//!
//! It acts only before a request. So a final answer that crosses the threshold still ends its turn at once.

use std::sync::Arc;

use async_trait::async_trait;
use mcode_agent::{Extension, Failure, FailureKind, Severity, Stage, Stop, Turn};
use mcode_model::{ErrorKind, ModelError, Reply};
use mcode_session::Session;
use parking_lot::Mutex;

use crate::budget;
use crate::compactor::{Compactor, Outcome, Reason};

const MAX_INEFFECTIVE_COMPACTIONS: u32 = 2;
const MIN_OUTPUT_TOKENS: u64 = 1024;
/// In a smaller window, the instructions and the tools leave little room for work.
const MIN_COMFORTABLE_WINDOW: u64 = 16_000;
const NEXT_STEP: &str = "shorten the instructions, turn off MCP servers, or choose a model with a larger context";

pub struct AutoCompaction {
    session: Arc<Session>,
    turn_state: Mutex<TurnState>,
    /// The model that `turn_state` is about.
    model_reference: Mutex<String>,
    reported_window: Mutex<Option<ReportedWindow>>,
}

/// A context window that a provider reported. It applies if it is smaller than the one in the model's settings.
#[derive(Clone, PartialEq)]
struct ReportedWindow {
    model_reference: String,
    tokens: u64,
}

/// What has happened in the current turn.
#[derive(Clone, Copy, Default)]
struct TurnState {
    has_asked_server_for_window: bool,
    compacted_since_last_reply: bool,
    overflowed_since_last_reply: bool,
    /// The number of compactions in a row after which the next request was still over the threshold.
    ineffective_compactions: u32,
    /// Set when a compaction failed or was deferred. The next is tried only once the whole window is used.
    waits_for_full_window: bool,
}

impl AutoCompaction {
    pub fn new(session: Arc<Session>) -> Self {
        Self {
            session,
            turn_state: Mutex::default(),
            model_reference: Mutex::default(),
            reported_window: Mutex::default(),
        }
    }

    /// Starts afresh when another model has taken over, since its window may differ and it may be able to summarise.
    fn note_model(&self, turn: &Turn<'_>) {
        let model = turn.model.reference();
        let mut previous = self.model_reference.lock();
        if *previous != model {
            *previous = model;
            *self.turn_state.lock() = TurnState::default();
        }
    }

    /// If `error` names a smaller context window than the model's settings do, uses that window from now on and warns
    /// the user. Returns whether it did.
    fn learn_window_from(&self, error: &ModelError, turn: &mut Turn<'_>) -> bool {
        let assumed = turn.model.context_window;
        let Some(tokens) = error.context_window().filter(|&tokens| tokens < assumed) else { return false };
        let model = turn.model.reference();
        let text = format!("{model} has a context of {tokens} tokens, not {assumed}; set its `limit.context` to that.");
        self.session.notify(Severity::Warning, text);
        *self.reported_window.lock() = Some(ReportedWindow { model_reference: model, tokens });
        self.apply_reported_window(turn);
        true
    }

    /// Asks a server that can tell, such as Ollama, for the model's context window. That is done once in each turn,
    /// since the user may have restarted the server with another size.
    async fn learn_window_from_server(&self, turn: &mut Turn<'_>) {
        if std::mem::replace(&mut self.turn_state.lock().has_asked_server_for_window, true) {
            return;
        }
        let Some(tokens) = turn.model.fetch_served_context_window().await else { return };
        let model = turn.model.reference();
        let window = ReportedWindow { model_reference: model.clone(), tokens };
        let is_news = self.reported_window.lock().replace(window.clone()) != Some(window);
        if is_news && tokens < MIN_COMFORTABLE_WINDOW {
            let next_step = turn.model.how_to_enlarge_context();
            self.session
                .notify(Severity::Warning, format!("{model} has a context of only {tokens} tokens; {next_step}."));
        }
    }

    /// Lowers the context window of the turn's model to the one that its provider reported earlier, if any.
    fn apply_reported_window(&self, turn: &mut Turn<'_>) {
        if let Some(reported) = &*self.reported_window.lock()
            && reported.model_reference == turn.model.reference()
            && reported.tokens < turn.model.context_window
        {
            Arc::make_mut(&mut turn.model).context_window = reported.tokens;
        }
    }

    /// Warns that the model gets only a part of the prompt. Fails for Ollama, whose window is mostly too small to read
    /// the rest, and which the user can simply give a larger one.
    fn go_on_with_cut_prompt(&self, turn: &Turn<'_>) -> Result<(), Failure> {
        if turn.model.is_served_by_ollama() {
            let window = turn.model.context_window;
            let next_step = turn.model.how_to_enlarge_context();
            let message = format!("the prompt does not fit a context of {window} tokens; shorten it, or {next_step}");
            return Err(Failure::new(FailureKind::Provider, message));
        }
        let text = "The prompt does not fit this model's context. It got a part, and a file that holds the rest.";
        self.session.notify(Severity::Warning, text);
        self.turn_state.lock().compacted_since_last_reply = true;
        Ok(())
    }

    /// Compacts if the next request would be over the threshold. Fails only if the turn cannot go on.
    async fn compact_if_due(&self, turn: &mut Turn<'_>) -> Result<(), Failure> {
        let tokens = turn.history.context_tokens();
        let threshold = budget::compaction_threshold(&self.session, &turn.model);
        let state = *self.turn_state.lock();
        let is_window_full = tokens >= turn.model.context_window;
        let is_waiting = state.waits_for_full_window && !is_window_full;
        if tokens <= threshold || state.compacted_since_last_reply || is_waiting {
            return Ok(());
        }
        if state.ineffective_compactions >= MAX_INEFFECTIVE_COMPACTIONS {
            let context_use = budget::describe_context_use(turn.history);
            let message =
                format!("compacting does not bring the context under {threshold} tokens: {context_use}; {NEXT_STEP}");
            return Err(Failure::new(FailureKind::Provider, message));
        }
        let compactor = Compactor { session: &self.session, reason: Reason::OverThreshold };
        match compactor.run(turn).await {
            Ok(Outcome::Compacted | Outcome::NothingToFree) => self.turn_state.lock().compacted_since_last_reply = true,
            Ok(Outcome::PromptCut) => self.go_on_with_cut_prompt(turn)?,
            Ok(Outcome::Deferred(reason)) => {
                self.session.notify(Severity::Warning, format!("The compaction was put off: {reason}"));
                self.turn_state.lock().waits_for_full_window = true;
            }
            Err(failure) if is_window_full || failure.kind == FailureKind::Storage => return Err(failure),
            // Clients have been shown the failure, and the request still fits the window.
            Err(_) => self.turn_state.lock().waits_for_full_window = true,
        }
        Ok(())
    }
}

#[async_trait]
impl Extension for AutoCompaction {
    fn stage(&self) -> Stage {
        Stage::Compaction
    }

    async fn before_model(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        self.note_model(turn);
        self.learn_window_from_server(turn).await;
        self.apply_reported_window(turn);
        self.compact_if_due(turn).await?;
        // Some servers refuse a request whose input and output limit together exceed the window.
        let free_tokens = turn.model.context_window.saturating_sub(turn.history.context_tokens());
        let safety_margin = free_tokens / 16;
        turn.options.max_output = Some((free_tokens - safety_margin).max(MIN_OUTPUT_TOKENS));
        Ok(())
    }

    async fn after_model(&self, turn: &mut Turn<'_>, reply: &Reply) -> Result<(), Stop> {
        let mut state = self.turn_state.lock();
        if state.compacted_since_last_reply {
            let input_tokens = reply.usage.map_or(turn.history.context_tokens(), |usage| usage.total() - usage.output);
            let was_ineffective = input_tokens > budget::compaction_threshold(&self.session, &turn.model);
            state.ineffective_compactions = if was_ineffective { state.ineffective_compactions + 1 } else { 0 };
        }
        state.compacted_since_last_reply = false;
        state.overflowed_since_last_reply = false;
        Ok(())
    }

    /// Answers an overflow with one compaction. A second overflow before the next reply ends the turn.
    async fn recover(&self, turn: &mut Turn<'_>, error: &ModelError) -> Result<bool, Stop> {
        if error.kind() != ErrorKind::Overflow {
            return Ok(false);
        }
        let has_overflowed_before = std::mem::replace(&mut self.turn_state.lock().overflowed_since_last_reply, true);
        let has_learned_window = self.learn_window_from(error, turn);
        if !has_overflowed_before {
            let compactor = Compactor { session: &self.session, reason: Reason::Overflow };
            let outcome = compactor.run(turn).await;
            if outcome.is_err() {
                // The turn may wait for the model's limit to reset, and the same overflow then needs its compaction.
                self.turn_state.lock().overflowed_since_last_reply = false;
            }
            match outcome? {
                Outcome::Compacted => {
                    self.turn_state.lock().compacted_since_last_reply = true;
                    return Ok(true);
                }
                Outcome::PromptCut => {
                    self.go_on_with_cut_prompt(turn)?;
                    return Ok(true);
                }
                Outcome::Deferred(_) => return Ok(false),
                // With the smaller window, the next request has a lower output limit, and that alone may make it fit.
                Outcome::NothingToFree if has_learned_window => return Ok(true),
                Outcome::NothingToFree => {}
            }
        }
        let context_use = budget::describe_context_use(turn.history);
        let message = format!("{error}. Compacting cannot help: {context_use}; {NEXT_STEP}");
        Err(Failure::new(FailureKind::Provider, message).into())
    }

    async fn after_turn(&self, _stop: &Stop) {
        *self.turn_state.lock() = TurnState::default();
    }
}

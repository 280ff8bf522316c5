//! Keeps a turn going when its model is out of quota or stays down: the next of the user's `fallbackModels` takes
//! over, and if none is left, the turn waits for the earliest limit to reset.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use mcode_agent::{Extension, Severity, Stop, Turn, TurnEvent};
use mcode_model::{ErrorKind, Model, ModelError, Reply};
use parking_lot::Mutex;

use crate::{Session, SessionEvent};

/// A model that failed is tried again after this long, or when its limit resets if that is sooner.
const PROBE_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// The attempts that a model gets while another could take over. They take about seven seconds.
const ATTEMPTS_BEFORE_FALLBACK: u32 = 5;
/// How long one reply may wait in all, when the client has not said.
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(10 * 60);
/// A rate limit that names a sooner reset is not waited for, because the request's own retries have done that in vain.
const MIN_RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);
/// A provider that keeps naming resets, and still refuses after them, is given up on.
const MAX_WAITS_PER_REPLY: u32 = 3;
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What a session and its subagents have learnt about their models.
#[derive(Default)]
struct Shared {
    /// When each model that failed may be tried again, by its `provider/id`.
    unavailable_until: HashMap<String, SystemTime>,
    /// The entries of `fallbackModels` that the user has been told cannot be used.
    reported_unusable: HashSet<String>,
}

/// What has happened since the last reply.
struct Attempts {
    began: SystemTime,
    /// Each model that has failed, with its error.
    failures: Vec<(String, ModelError)>,
    waits: u32,
}

impl Attempts {
    fn new() -> Self {
        Self { began: SystemTime::now(), failures: Vec::new(), waits: 0 }
    }

    /// The failure whose limit resets first, among those that are worth waiting for.
    fn earliest_reset(&self) -> Option<(SystemTime, &str, &ModelError)> {
        let resets = self.failures.iter().filter_map(|(model, error)| {
            let resets_at = error.resets_at()?;
            let is_worth_waiting = error.kind() == ErrorKind::Quota || time_until(resets_at) >= MIN_RATE_LIMIT_WAIT;
            is_worth_waiting.then_some((resets_at, model.as_str(), error))
        });
        resets.min_by_key(|(resets_at, ..)| *resets_at)
    }
}

/// Each turn has a new one, and so does a command that needs a model's reply.
pub struct ModelFallback {
    session: Arc<Session>,
    shared: Arc<Mutex<Shared>>,
    fallbacks: Vec<Arc<Model>>,
    turn_began: SystemTime,
    attempts: Mutex<Option<Attempts>>,
    /// The fallback that this turn has last announced. `None` while it uses the session's own model.
    announced: Mutex<Option<String>>,
}

impl ModelFallback {
    pub fn new(session: Arc<Session>) -> Self {
        let shared = session.root().feature_state.get_or_insert_with(Mutex::default);
        Self {
            fallbacks: usable_fallbacks(&session, &shared),
            turn_began: SystemTime::now(),
            attempts: Mutex::default(),
            announced: Mutex::default(),
            shared,
            session,
        }
    }

    /// The models that may be asked now, best first.
    fn available_models(&self, selected: &Arc<Model>) -> Vec<Arc<Model>> {
        let shared = self.shared.lock();
        let attempts = self.attempts.lock();
        let is_available = |model: &Arc<Model>| {
            let name = model.reference();
            let is_resting = shared.unavailable_until.get(&name).is_some_and(|&until| until > SystemTime::now());
            let has_failed = attempts.iter().flat_map(|it| &it.failures).any(|(failed, _)| *failed == name);
            !is_resting && !has_failed
        };
        let fallbacks = self.fallbacks.iter().filter(|model| model.reference() != selected.reference());
        std::iter::once(selected).chain(fallbacks).filter(|model| is_available(model)).cloned().collect()
    }

    /// Tells the user that `fallback` answers from here on, or the session's own model on `None`, unless they know.
    fn announce(&self, selected: &Model, fallback: Option<&Model>) -> Result<(), Stop> {
        let name = fallback.map(Model::reference);
        let was_on_fallback = self.session.fallback_model().is_some();
        let is_known = std::mem::replace(&mut *self.announced.lock(), name.clone()) == name;
        let selected = selected.reference();
        match name {
            Some(name) if !is_known => {
                let text = format!("{name} answers, because {selected} is still unavailable.");
                self.session.record_notice(Severity::Warning, text)?;
            }
            None if was_on_fallback => {
                self.session.record_notice(Severity::Info, format!("Trying {selected} again."))?
            }
            _ => {}
        }
        Ok(())
    }

    fn emit_retry(&self, turn: &Turn<'_>, attempt: u32, delay: Duration, error: &ModelError) {
        let reason = &error.to_string();
        let retry = TurnEvent::Retry { message: &turn.reply_id, attempt, max_attempts: attempt + 1, delay, reason };
        self.session.emit(SessionEvent::Turn(retry));
    }

    /// Waits for the earliest reset of a limit. Returns `false` at once if there is none that the client would wait for.
    async fn wait_for_reset(&self, turn: &Turn<'_>, selected: &Model) -> bool {
        let (resets_at, model) = {
            let attempts = self.attempts.lock();
            let Some(attempts) = &*attempts else { return false };
            let Some((resets_at, model, error)) = attempts.earliest_reset() else { return false };
            let (start, max_wait) = match self.session.root().options.max_wait {
                Some(max_wait) => (self.turn_began, max_wait),
                None => (attempts.began, DEFAULT_MAX_WAIT),
            };
            let is_too_late = resets_at.duration_since(start).is_ok_and(|wait| wait > max_wait);
            if is_too_late {
                let minutes = time_until(resets_at).as_secs().div_ceil(60);
                let text =
                    format!("The limit of {model} resets in {minutes} min, which is later than this run may wait.");
                self.session.notify(Severity::Warning, text);
                return false;
            }
            if attempts.waits == MAX_WAITS_PER_REPLY || !mcode_model::are_retries_allowed() {
                return false;
            }
            self.emit_retry(turn, attempts.waits + 1, time_until(resets_at), error);
            (resets_at, model.to_owned())
        };
        // A timer stops while the computer sleeps, so the clock is read again and again. Choosing another model also
        // ends the wait.
        let is_still_selected =
            || self.session.selected_model().is_some_and(|it| it.reference() == selected.reference());
        while resets_at > SystemTime::now() && is_still_selected() {
            tokio::time::sleep(time_until(resets_at).min(CLOCK_CHECK_INTERVAL)).await;
        }
        if let Some(attempts) = &mut *self.attempts.lock() {
            attempts.waits += 1;
            attempts.failures.retain(|(failed, _)| *failed != model);
        }
        true
    }
}

#[async_trait]
impl Extension for ModelFallback {
    /// Chooses the model for this request.
    async fn before_model(&self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        self.attempts.lock().get_or_insert_with(Attempts::new);
        let selected = self.session.model()?;
        let available = self.available_models(&selected);
        // If every model has failed lately, the session's own is as good a guess as any.
        let model = available.first().unwrap_or(&selected);
        let fallback = (!Arc::ptr_eq(model, &selected)).then(|| model.clone());
        self.announce(&selected, fallback.as_deref())?;
        self.session.use_fallback_model(fallback);
        turn.model = model.clone();
        turn.options.max_attempts = (available.len() > 1).then_some(ATTEMPTS_BEFORE_FALLBACK);
        Ok(())
    }

    async fn after_model(&self, turn: &mut Turn<'_>, _reply: &Reply) -> Result<(), Stop> {
        self.shared.lock().unavailable_until.remove(&turn.model.reference());
        *self.attempts.lock() = None;
        Ok(())
    }

    async fn recover(&self, turn: &mut Turn<'_>, error: &ModelError) -> Result<bool, Stop> {
        if !error.is_unavailable() {
            return Ok(false);
        }
        let failed = turn.model.reference();
        let probe_at = SystemTime::now() + PROBE_INTERVAL;
        let until = error.resets_at().map_or(probe_at, |resets_at| resets_at.min(probe_at));
        self.shared.lock().unavailable_until.insert(failed.clone(), until);
        self.attempts.lock().get_or_insert_with(Attempts::new).failures.push((failed.clone(), error.clone()));

        let selected = self.session.model()?;
        let Some(next) = self.available_models(&selected).into_iter().next() else {
            return Ok(self.wait_for_reset(turn, &selected).await);
        };
        // Clients show the error with this, and discard whatever the failed model had streamed.
        self.emit_retry(turn, 1, Duration::ZERO, error);
        let text = format!("{} takes over while {failed} is unavailable.", next.reference());
        self.session.record_notice(Severity::Warning, text)?;
        *self.announced.lock() = Some(next.reference());
        Ok(true)
    }
}

/// Has every model tried again at the next request. Call this when the user chooses a model.
pub(crate) fn forget_failures(session: &Session) {
    if let Some(shared) = session.root().feature_state.get::<Mutex<Shared>>() {
        shared.lock().unavailable_until.clear();
    }
}

/// Resolves `fallbackModels`, and tells the user once about each entry that cannot be used.
fn usable_fallbacks(session: &Session, shared: &Mutex<Shared>) -> Vec<Arc<Model>> {
    // A user who names the model, as with `--model`, wants that one or none.
    if session.root().options.model.is_some() {
        return Vec::new();
    }
    let mut models = Vec::new();
    for name in &session.config().fallback_models {
        let problem = match session.resolve_model(name, None) {
            Err(failure) => failure.message,
            Ok(model) if model.price.is_none() && session.spending.has_cost_limit() => {
                "it has no price, and a cost limit is in force".to_owned()
            }
            Ok(model) => {
                models.push(Arc::new(model));
                continue;
            }
        };
        if shared.lock().reported_unusable.insert(name.clone()) {
            session.root().notify(Severity::Warning, format!("The fallback model `{name}` is passed over: {problem}"));
        }
    }
    models
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

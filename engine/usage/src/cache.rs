//! Detects the requests that the provider's prompt cache did not serve, and names the cause.
//!
//! Each request extends the one before, so the cache should supply all of the previous prompt.

use mcode_model::Usage;

/// Services cache nothing below a threshold, which is as high as this for some models.
const MIN_CACHED_TOKENS: u64 = 4096;
/// Most services keep a prompt for five minutes after its last use, unless they are paid to keep it longer.
const CACHE_LIFETIME_MS: i64 = 5 * 60 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MissCause {
    /// The cache had expired since the previous request.
    Idle,
    ModelSwitch,
    Compaction,
    /// The tools or the system prompt were replaced, and they are at the start of every request.
    ToolsChanged,
    /// The service, or a gateway before it, has reported no use of a cache for this model in this session.
    NotCached,
    /// Nothing changed on our side. The service dropped the prompt, or sent the request to another machine.
    Evicted,
}

impl MissCause {
    pub const ALL: [Self; 6] =
        [Self::Idle, Self::ModelSwitch, Self::Compaction, Self::ToolsChanged, Self::NotCached, Self::Evicted];

    /// The name under which it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::ModelSwitch => "model_switch",
            Self::Compaction => "compaction",
            Self::ToolsChanged => "tools_changed",
            Self::NotCached => "not_cached",
            Self::Evicted => "evicted",
        }
    }
}

pub(crate) struct Miss {
    pub cause: MissCause,
    /// How long the session was idle, or which model it used before.
    pub detail: String,
    /// The tokens of the prompt that were paid for in full, and that a cache could have supplied.
    pub tokens: u64,
}

/// Follows the requests of one conversation.
#[derive(Default)]
pub(crate) struct CacheWatch {
    previous: Option<Request>,
    /// A compaction or a change of tools that has rewritten the prompt since the previous request.
    rewrite: Option<MissCause>,
    /// Whether the present model has reported reading from a cache or writing to one.
    has_used_cache: bool,
    /// Whether the present model has had a miss with the cause [`MissCause::NotCached`].
    seems_not_to_cache: bool,
}

struct Request {
    started: i64,
    model: String,
    prompt_tokens: u64,
}

impl CacheWatch {
    /// Notes that the start of the prompt has been replaced, for the reason `cause`.
    pub fn prompt_was_rewritten(&mut self, cause: MissCause) {
        // A session's first tools replace nothing. But a resumed history may start at its compaction.
        if self.previous.is_some() || cause == MissCause::Compaction {
            self.rewrite.get_or_insert(cause);
        }
    }

    /// Takes the next request, which was sent at the time `started`. Returns a miss if the cache supplied less than
    /// half of what it could have.
    pub fn observe(&mut self, started: i64, model: &str, usage: &Usage) -> Option<Miss> {
        let prompt_tokens = usage.prompt_tokens();
        let rewrite = self.rewrite.take();
        let previous = self.previous.replace(Request { started, model: model.to_owned(), prompt_tokens });
        let previous_model = previous.as_ref().map(|it| &it.model).filter(|previous| *previous != model);
        if previous_model.is_some() {
            self.has_used_cache = false;
            self.seems_not_to_cache = false;
        }
        self.has_used_cache |= usage.cache_read > 0 || usage.cache_write > 0;

        let cacheable = match &previous {
            _ if rewrite == Some(MissCause::Compaction) => prompt_tokens,
            Some(previous) => previous.prompt_tokens.min(prompt_tokens),
            None => 0,
        };
        if cacheable < MIN_CACHED_TOKENS || usage.cache_read >= cacheable / 2 {
            return None;
        }
        let idle_ms = previous.as_ref().map_or(0, |previous| started - previous.started);
        let mut detail = String::new();
        let cause = if let Some(previous_model) = previous_model {
            detail = format!("from {previous_model}");
            MissCause::ModelSwitch
        } else if self.seems_not_to_cache && !self.has_used_cache {
            MissCause::NotCached
        } else if let Some(rewrite) = rewrite {
            rewrite
        } else if idle_ms >= CACHE_LIFETIME_MS {
            detail = describe_duration(idle_ms);
            MissCause::Idle
        } else if self.has_used_cache {
            MissCause::Evicted
        } else {
            self.seems_not_to_cache = true;
            MissCause::NotCached
        };
        Some(Miss { cause, detail, tokens: cacheable - usage.cache_read })
    }
}

fn describe_duration(milliseconds: i64) -> String {
    match milliseconds / 60_000 {
        minutes @ ..120 => format!("{minutes} minutes"),
        minutes @ ..2880 => format!("{} hours", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

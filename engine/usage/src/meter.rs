//! Turns the entries of one session into rows of the usage table.

use std::collections::HashMap;

use mcode_agent::{CallRecord, Entry, History};
use mcode_host::text::one_line;
use mcode_model::{Model, Reply, Usage};
use mcode_store::{Amounts, UsageCategory, UsageRow};

use crate::cache::{CacheWatch, MissCause};
use crate::tool_results::{FollowedResult, ToolResults};
use crate::{PromptPrices, nanodollars_for, to_nanodollars};

/// Requests are summed in periods of this length. Every time zone's days start at a multiple of it.
const PERIOD_MS: i64 = 15 * 60 * 1000;
const MAX_TITLE_BYTES: usize = 120;
/// In a long turn, the costs of tool results are stored after this many requests, and not only at its end.
const REQUESTS_BETWEEN_STORES: u32 = 16;

/// Why a request was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Conversation,
    Subagent,
    Summary,
    Advice,
    GoalCheck,
    Suggestion,
    Title,
    /// A side chat, or any other question that stays out of the conversation.
    SideQuestion,
}

impl Purpose {
    /// The name under which it is stored and shown.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Conversation => "conversation",
            Self::Subagent => "subagents",
            Self::Summary => "summaries",
            Self::Advice => "advisor",
            Self::GoalCheck => "goal checks",
            Self::Suggestion => "suggestions",
            Self::Title => "titles",
            Self::SideQuestion => "side questions",
        }
    }
}

/// Whom a session's requests are charged to.
#[derive(Debug, Clone)]
pub struct Account {
    /// The id of the session that the user opened. A subagent or a side chat has that of the session it came from.
    pub session: String,
    /// The root folder of that session's project.
    pub project: String,
    /// The purpose of the requests whose replies are in this session's own history.
    pub purpose: Purpose,
}

impl Account {
    /// Returns the row for one request at the time `at`.
    pub fn request_row(&self, at: i64, purpose: Purpose, request: Request<'_>) -> UsageRow<'static> {
        let cost = request.model.zip(request.usage).and_then(|(model, usage)| model.cost(&usage));
        let Usage { input, output, cache_read, cache_write, .. } = request.usage.unwrap_or_default();
        let amounts = Amounts {
            requests: 1,
            unpriced: cost.is_none().into(),
            input,
            output,
            cache_read,
            cache_write,
            nanodollars: cost.map_or(0, to_nanodollars),
        };
        let row = self.row(UsageCategory::Requests, start_of_period(at), purpose.as_str(), amounts);
        UsageRow { model: request.model_name.to_owned().into(), ..row }
    }

    /// Returns a row with no model and no detail.
    pub(crate) fn row(&self, category: UsageCategory, at: i64, kind: &str, amounts: Amounts) -> UsageRow<'static> {
        UsageRow {
            category,
            at,
            session: self.session.clone().into(),
            model: "".into(),
            kind: kind.to_owned().into(),
            detail: "".into(),
            project: self.project.clone().into(),
            amounts,
        }
    }
}

/// One answered request to a model.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// `provider/model`.
    pub model_name: &'a str,
    /// The model's settings, for its price. `None` if they cannot be looked up.
    pub model: Option<&'a Model>,
    /// `None` if the provider reported no usage.
    pub usage: Option<Usage>,
}

/// Follows one line of a session's history, from entry to entry.
pub struct Meter {
    pub account: Account,
    cache: CacheWatch,
    tool_results: ToolResults,
    /// The tool of each call in the latest reply, by the call's id.
    tools_called: HashMap<String, String>,
    /// When the latest entry was stored. The next request is sent right after it.
    latest_entry_at: i64,
    /// About how many tokens the conversation has so far.
    context_tokens: u64,
    requests_since_store: u32,
}

impl Meter {
    pub fn new(account: Account) -> Self {
        Self {
            account,
            cache: CacheWatch::default(),
            tool_results: ToolResults::default(),
            tools_called: HashMap::new(),
            latest_entry_at: 0,
            context_tokens: 0,
            requests_since_store: 0,
        }
    }

    /// Takes an entry that was counted earlier, as when a session is resumed, so that the next ones can be explained.
    pub fn replay(&mut self, entry: &Entry, at: i64) {
        self.observe(entry, at, None);
        self.tool_results.forget_unstored();
    }

    /// Takes the next entry, which is stored at the time `at`, and returns the rows to add to the usage table. For a
    /// reply, `model` is the model that gave it.
    pub fn observe(&mut self, entry: &Entry, at: i64, model: Option<&Model>) -> Vec<UsageRow<'static>> {
        let mut rows = Vec::new();
        match entry {
            Entry::Reply { reply, .. } => rows = self.observe_reply(reply, at, model),
            Entry::Result(record) => self.observe_result(record, at),
            Entry::Preamble(_) => self.cache.prompt_was_rewritten(MissCause::ToolsChanged),
            Entry::Compaction(_) => {
                self.cache.prompt_was_rewritten(MissCause::Compaction);
                rows = self.take_tool_result_rows();
                self.tool_results = ToolResults::default();
            }
            _ => {}
        }
        self.latest_entry_at = at;
        rows
    }

    fn observe_reply(&mut self, reply: &Reply, at: i64, model: Option<&Model>) -> Vec<UsageRow<'static>> {
        let request = Request { model_name: &reply.model, model, usage: reply.usage };
        let mut rows = vec![self.account.request_row(at, self.account.purpose, request)];
        self.tools_called = reply.calls().map(|call| (call.id.clone(), call.name.clone())).collect();
        if let Some(usage) = &reply.usage {
            let prices = PromptPrices::of(model, usage);
            rows.extend(self.miss_row(&reply.model, usage, prices, at));
            self.tool_results.charge(usage, prices);
            self.context_tokens = usage.total();
        }
        self.requests_since_store += 1;
        let ends_turn = self.tools_called.is_empty();
        if ends_turn || self.requests_since_store >= REQUESTS_BETWEEN_STORES {
            rows.extend(self.take_tool_result_rows());
        }
        rows
    }

    /// Returns a row if the request was a cache miss. Its cost is what a hit would have saved.
    fn miss_row(
        &mut self,
        model: &str,
        usage: &Usage,
        prices: Option<PromptPrices>,
        at: i64,
    ) -> Option<UsageRow<'static>> {
        let miss = self.cache.observe(self.latest_entry_at, model, usage)?;
        let amounts = Amounts {
            requests: 1,
            unpriced: prices.is_none().into(),
            input: miss.tokens,
            nanodollars: prices.map_or(0, |prices| nanodollars_for(miss.tokens, prices.uncached - prices.cached)),
            ..Amounts::default()
        };
        // Without a cache every request is a miss, so those are summed instead of being listed one by one.
        let at = if miss.cause == MissCause::NotCached { start_of_period(at) } else { at };
        let row = self.account.row(UsageCategory::CacheMiss, at, miss.cause.as_str(), amounts);
        Some(UsageRow { model: model.to_owned().into(), detail: miss.detail.into(), ..row })
    }

    fn observe_result(&mut self, record: &CallRecord, at: i64) {
        let tokens = History::estimate_content(&record.result.content);
        self.tool_results.add(FollowedResult {
            at,
            tool: self.tools_called.get(&record.result.call_id).cloned().unwrap_or_default(),
            title: one_line(mcode_host::text::head(&record.title, 4 * MAX_TITLE_BYTES), MAX_TITLE_BYTES),
            tokens,
            offset: self.context_tokens,
            unstored: Amounts::default(),
        });
        self.context_tokens = self.context_tokens.saturating_add(tokens);
    }

    /// Returns rows for what the costliest tool results have cost since this was last called.
    pub fn take_tool_result_rows(&mut self) -> Vec<UsageRow<'static>> {
        self.requests_since_store = 0;
        let to_row = |(amounts, result): (Amounts, &FollowedResult)| {
            // The key must be the same after a resume, when the result's time is read back from the store.
            let row = self.account.row(UsageCategory::ToolResult, start_of_period(result.at), &result.tool, amounts);
            UsageRow { detail: result.title.clone().into(), ..row }
        };
        self.tool_results.take_costliest().map(to_row).collect()
    }
}

pub(crate) fn start_of_period(time: i64) -> i64 {
    time - time.rem_euclid(PERIOD_MS)
}

//! Accounts for the tokens and money that sessions spend: how much, on what, and what was avoidable.
//!
//! A [`Meter`] watches one session's entries as they are stored, and turns them into rows of the store's usage table.
//! A [`report`] only sums those rows, so it takes no longer for long conversations.
//!
//! Invariant: each request is counted once, at the price that held when it was made.

mod backfill;
mod cache;
mod meter;
mod report;
mod tool_results;

pub use backfill::backfill;
pub use cache::MissCause;
pub use meter::{Account, Meter, Purpose, Request};
pub use report::{Group, Report, ReportScope, report};

fn to_nanodollars(dollars: f64) -> u64 {
    (dollars * 1e9).round() as u64
}

/// Returns the cost of `tokens` at a price in dollars for a million.
fn nanodollars_for(tokens: u64, price: f64) -> u64 {
    to_nanodollars(tokens as f64 * price / 1e6)
}

/// What one request paid for a million tokens of its prompt, in dollars.
#[derive(Clone, Copy)]
struct PromptPrices {
    cached: f64,
    uncached: f64,
}

impl PromptPrices {
    fn of(model: Option<&mcode_model::Model>, usage: &mcode_model::Usage) -> Option<Self> {
        let prices = model?.price.as_ref()?.for_prompt(usage.prompt_tokens());
        // A service that charges for writing to its cache does so for nearly all that it could not read from there.
        let uncached = if usage.cache_write > usage.input { prices.cache_write } else { None };
        Some(Self { cached: prices.cache_read.unwrap_or(prices.input), uncached: uncached.unwrap_or(prices.input) })
    }
}

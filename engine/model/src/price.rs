//! What a model's replies cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Model, Usage};

/// Anthropic charges this multiple of the input price for what it caches for an hour.
const ONE_HOUR_CACHE_WRITE_FACTOR: f64 = 2.0;

/// US dollars for a million tokens. A cache price that is not given is the input price.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// Other prices for long prompts. Each has `above`, a number of tokens, and the same four prices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<PriceTier>,
}

/// The price of a whole request whose prompt, cached or not, has more tokens than `above`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PriceTier {
    pub above: u64,
    pub input: f64,
    pub output: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

impl Price {
    /// The prices that apply to a request whose prompt has this many tokens, cached or not.
    pub fn for_prompt(&self, prompt_tokens: u64) -> PriceTier {
        let Self { input, output, cache_read, cache_write, .. } = *self;
        let base = PriceTier { above: 0, input, output, cache_read, cache_write };
        let exceeded = self.tiers.iter().filter(|tier| prompt_tokens > tier.above);
        exceeded.max_by_key(|tier| tier.above).copied().unwrap_or(base)
    }

    /// The cost in US dollars of one request. A sum of several requests' usage could fall in the wrong tier.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let prices = self.for_prompt(usage.prompt_tokens());
        let short_cache_write = usage.cache_write.saturating_sub(usage.cache_write_1h);
        let millionths = usage.input as f64 * prices.input
            + usage.output as f64 * prices.output
            + usage.cache_read as f64 * prices.cache_read.unwrap_or(prices.input)
            + short_cache_write as f64 * prices.cache_write.unwrap_or(prices.input)
            + usage.cache_write_1h as f64 * prices.input * ONE_HOUR_CACHE_WRITE_FACTOR;
        millionths / 1e6
    }
}

impl Model {
    /// The cost in US dollars of one request: what the provider says that it billed, else what the model's price
    /// gives. Returns `None` if neither is known.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        match usage.billed_nanodollars {
            Some(billed) if self.quirks.reports_cost => Some(billed as f64 / 1e9),
            _ => Some(self.price.as_ref()?.cost(usage)),
        }
    }
}

/// Reads the cost from the `usage` object of a reply, where OpenRouter reports it in US dollars.
pub(crate) fn billed_nanodollars(usage: &serde_json::Value) -> Option<u64> {
    let mut dollars = usage["cost"].as_f64()?;
    // With the user's own key for the model's host, `cost` is only OpenRouter's fee, and the host bills the rest.
    if usage["is_byok"] == true {
        dollars += usage["cost_details"]["upstream_inference_cost"].as_f64().unwrap_or_default();
    }
    (dollars >= 0.0).then(|| (dollars * 1e9).round() as u64)
}

//! What is known of a model: the embedded catalog's facts, with the corrections in the presets' rules laid over them.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::presets::{Access, Preset};
use crate::quirks::apply_overrides;
use crate::{Price, Thinking, snapshot};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Facts {
    pub context_window: Option<u64>,
    /// Lowers `context_window` if that is larger, whichever service hosts the model.
    max_context_window: Option<u64>,
    pub context_windows: Vec<u64>,
    pub max_output: Option<u64>,
    pub images: bool,
    pub max_images: Option<usize>,
    pub max_request_bytes: Option<usize>,
    pub efforts: Vec<String>,
    /// The effort to send when the user chooses none.
    pub default_effort: Option<String>,
    pub thinking: Thinking,
    pub price: Option<Price>,
}

/// The facts that the rules which match one model give, by how they combine with the catalog's.
#[derive(Default)]
pub(crate) struct RuleFacts {
    /// What to assume of a model that the catalog lacks, going by its family.
    pub assumed: Map<String, Value>,
    /// Corrections that hold under any provider.
    pub of_model: Vec<Map<String, Value>>,
    /// Corrections that hold at this one service.
    pub of_service: Vec<Map<String, Value>>,
}

impl Facts {
    /// The facts of the model `id` at the service `preset`, which is `None` for an unknown gateway. `name` is its
    /// [`snapshot::model_name`]. What is particular to the service is laid over what is true of the model anywhere.
    pub fn combine(preset: Option<&Preset>, id: &str, name: &str, rules: RuleFacts) -> Self {
        let at_service = preset.and_then(|preset| snapshot::service_facts(preset.id, id));
        let mut merged = snapshot::general_facts(name).or_else(|| at_service.clone()).unwrap_or(rules.assumed);
        // The catalog says only whether a model thinks. The rules know whether that can be switched off.
        let mut at_service = at_service.unwrap_or_default();
        at_service.shift_remove("thinking");
        for overrides in rules.of_model.iter().chain([&at_service]).chain(&rules.of_service) {
            apply_overrides(&mut merged, overrides);
        }
        let facts: Self = serde_json::from_value(merged.into()).expect("the embedded facts are checked by tests");
        let is_local = preset.is_some_and(|preset| preset.access == Access::Local);
        let facts = if is_local { facts.for_local_server() } else { facts };
        facts.made_consistent()
    }

    /// A local server costs nothing, and its limits depend on how it was started and not on the model.
    fn for_local_server(self) -> Self {
        Self { efforts: self.efforts, default_effort: self.default_effort, thinking: self.thinking, ..Self::default() }
    }

    /// Removes the contradictions that facts from several sources can have.
    fn made_consistent(mut self) -> Self {
        self.context_window = self.context_window.map(|size| size.min(self.max_context_window.unwrap_or(size)));
        if self.context_window.is_none_or(|size| !self.context_windows.contains(&size)) {
            self.context_windows.clear();
        }
        // A model with a thinking switch is offered `off`, which does what the effort `none` would.
        if self.thinking == Thinking::On {
            self.efforts.retain(|effort| effort != "none");
        }
        self.default_effort = self.default_effort.filter(|effort| self.efforts.contains(effort));
        self
    }
}

//! How hard a model thinks. The thinking switch and the effort are one setting to the user.

use mcode_model::{Model, Thinking};

use crate::ResolveError;

pub const OFF: &str = "off";
pub const ON: &str = "on";
/// Leaves the effort to the provider.
const DEFAULT: &str = "default";

/// What `--effort` accepts for `model`, lowest first. Empty when there is nothing to choose.
pub fn effort_choices(model: &Model) -> Vec<String> {
    let switchable = matches!(model.thinking, Thinking::On | Thinking::Off);
    let levels = model.efforts.iter().map(String::as_str).filter(|effort| ![OFF, DEFAULT].contains(effort));
    let first = if model.efforts.is_empty() { switchable.then_some(ON) } else { Some(DEFAULT) };
    switchable.then_some(OFF).into_iter().chain(first).chain(levels).map(str::to_owned).collect()
}

/// The one of [`effort_choices`] that is in force.
pub fn effort_of(model: &Model) -> Option<&str> {
    match model.thinking {
        Thinking::Off => Some(OFF),
        _ if !model.efforts.is_empty() => Some(model.effort.as_deref().unwrap_or(DEFAULT)),
        Thinking::On => Some(ON),
        Thinking::Unknown | Thinking::Always => None,
    }
}

pub fn set_effort(model: &mut Model, wanted: &str) -> Result<(), ResolveError> {
    let choices = effort_choices(model);
    let Some(effort) = choices.iter().find(|choice| choice.eq_ignore_ascii_case(wanted.trim())) else {
        let name = model.reference();
        return Err(ResolveError::UnsupportedEffort(if choices.is_empty() {
            format!("{name} has no effort levels; name none, or list `thinking.effortOptions` in config.yaml")
        } else {
            format!("{name} has no effort `{wanted}`; choose one of {}", choices.join(", "))
        }));
    };
    switch_thinking(model, effort != OFF);
    model.effort = Some(effort.clone()).filter(|effort| ![OFF, ON, DEFAULT].contains(&effort.as_str()));
    Ok(())
}

/// Does nothing to a model without the switch.
pub fn switch_thinking(model: &mut Model, on: bool) {
    if matches!(model.thinking, Thinking::On | Thinking::Off) {
        model.thinking = if on { Thinking::On } else { Thinking::Off };
    }
}

//! `/goal` and its arguments.

use std::future::ready;
use std::sync::Arc;

use mcode_agent::Failure;
use mcode_model::Content;
use mcode_session::Command;

use crate::{Budget, GoalTracker};

pub(crate) const START: &str = "Work on the goal now.";
const NO_GOAL: &str = "There is no goal. Set one with `/goal OBJECTIVE [budget=50K]`.";

pub(crate) fn goal(tracker: &Arc<GoalTracker>) -> Command {
    let prompt_command = |name, description, act: fn(&GoalTracker, &str) -> Result<(), Failure>| {
        let tracker = tracker.clone();
        let start = || vec![Content::Text(format!("<reminder>\n{START}\n</reminder>"))];
        Command::prompt(name, description, move |text| ready(act(&tracker, &text).map(|()| start())))
    };
    let reply_command = |name, act: fn(&GoalTracker, &str) -> Result<String, Failure>| {
        let tracker = tracker.clone();
        Command::reply(name, "", move |text| ready(act(&tracker, &text)))
    };
    let show = |tracker: &GoalTracker, _: &str| Ok(tracker.goal().map_or(NO_GOAL.into(), |goal| goal.to_string()));
    let set = |tracker: &GoalTracker, text: &str| {
        let (objective, budget) = Budget::split_from_objective(text)?;
        tracker.set(objective, budget).map(drop)
    };
    let resume = prompt_command("resume", "", |tracker, text| match Budget::split_from_objective(text)? {
        ("", budget) => tracker.resume(budget).map(drop),
        _ => Err(Failure::invalid("only a budget may follow /goal resume; for a new goal write /goal -- OBJECTIVE")),
    });
    let edit = reply_command("edit", |tracker, text| {
        let (objective, budget) = Budget::split_from_objective(text)?;
        Ok(tracker.edit(objective, budget)?.to_string())
    });
    prompt_command("goal", "Keep working until an objective is checked as met", set)
        .with_hint("OBJECTIVE [budget=50K] | pause | resume | edit | clear")
        .with_subcommand(prompt_command("--", "", set).with_hint("OBJECTIVE [budget=50K]"))
        .with_subcommand(reply_command("", show))
        .with_subcommand(reply_command("status", show))
        .with_subcommand(reply_command("pause", |tracker, _| Ok(tracker.pause()?.to_string())))
        .with_subcommand(reply_command("clear", |tracker, _| tracker.clear().map(|()| "The goal is cleared.".into())))
        .with_subcommand(resume.with_hint("[budget=50K]"))
        .with_subcommand(edit.with_hint("[OBJECTIVE] [budget=50K]"))
}

impl Budget {
    /// Separates `text` into an objective and the limits at its start or its end, such as `budget=50K`.
    pub fn split_from_objective(text: &str) -> Result<(&str, Self), Failure> {
        let mut rest = text.trim();
        let mut budget = Self::default();
        loop {
            let (first_word, after_first) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            let (before_last, last_word) = rest.rsplit_once(char::is_whitespace).unwrap_or(("", rest));
            if budget.set_from_word(last_word)? {
                rest = before_last.trim();
            } else if budget.set_from_word(first_word)? {
                rest = after_first.trim();
            } else {
                return Ok((rest, budget));
            }
        }
    }

    /// If `word` gives a limit, such as `rounds=3`, sets that limit and returns `true`.
    fn set_from_word(&mut self, word: &str) -> Result<bool, Failure> {
        let Some((name, value)) = word.split_once('=') else { return Ok(false) };
        let limit = match name.to_ascii_lowercase().as_str() {
            "budget" => &mut self.tokens,
            "rounds" => &mut self.rounds,
            "seconds" => &mut self.seconds,
            _ => return Ok(false),
        };
        let wrong = || Failure::invalid(format!("`{name}` must be a number above zero, such as 20, 50K or 1.5M"));
        *limit = Some(parse_amount(value).ok_or_else(wrong)?);
        Ok(true)
    }
}

/// Reads a positive number such as `20`, `10,000`, `50K` or `1.5M`.
fn parse_amount(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase().replace(['_', ','], "");
    let scaled =
        [('k', 1e3), ('m', 1e6)].into_iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let (digits, scale) = scaled.unwrap_or((&text, 1.0));
    let amount = (digits.parse::<f64>().ok()? * scale).round();
    (amount.is_finite() && amount >= 1.0).then_some(amount as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_taken_from_either_end_and_never_from_the_middle() {
        let tokens = |tokens| Budget { tokens: Some(tokens), ..Budget::default() };
        let split = |text| Budget::split_from_objective(text).unwrap();
        assert_eq!(split("修好 it\nall budget=50K"), ("修好 it\nall", tokens(50_000)));
        assert_eq!(split("Budget=1.5m fix it rounds=3"), ("fix it", Budget { rounds: Some(3), ..tokens(1_500_000) }));
        assert_eq!(split("set budget=5 in x=1"), ("set budget=5 in x=1", Budget::default()));
        assert_eq!(split("budget=10,000"), ("", tokens(10_000)));
        for wrong in ["budget=", "budget=0", "budget=-5K", "budget=inf", "budget=lots"] {
            assert!(Budget::split_from_objective(wrong).is_err(), "{wrong}");
        }
    }
}

//! What the model is told of this session's permissions: the mode, the sandbox, the rules, and who can answer.

use mcode_assets::prompts;
use mcode_host::text::one_line;

use crate::rules::Effect;
use crate::{Mode, Permissions};

/// For each effect. A longer list is cut, and says so.
const MAX_RULES_BYTES: usize = 400;

impl Permissions {
    pub(crate) fn briefing(&self) -> String {
        let mode = self.mode();
        let is_unattended = self.session.root().options.unattended;
        let mut parts = vec![match mode {
            Mode::Plan if self.session.parent.is_some() => prompts::MODE_READ_ONLY,
            Mode::Plan => prompts::MODE_PLAN,
            Mode::Ask => prompts::MODE_ASK,
            Mode::Auto => prompts::MODE_AUTO,
            Mode::Full => prompts::MODE_FULL,
        }];
        if mode == Mode::Plan && self.session.parent.is_none() && !is_unattended {
            parts.push("Present it with `ExitPlanMode`.");
        }
        if self.policy().has_sandbox(mode) {
            parts.extend(self.describe_sandbox(mode, is_unattended));
        }
        if is_unattended && mode != Mode::Full {
            parts.push(prompts::NOBODY_TO_ASK);
        }
        format!("# Permissions\n{}{}", parts.join(" "), self.describe_rules(mode))
    }

    fn describe_sandbox(&self, mode: Mode, is_unattended: bool) -> Vec<&'static str> {
        if self.lacks_sandbox() {
            return vec![prompts::NO_SANDBOX];
        }
        let places = &self.policy().places;
        let files =
            if mode == Mode::Plan || places.always_read_only() { prompts::SANDBOX_READ_ONLY } else { prompts::SANDBOX };
        let network = if mode == Mode::Plan {
            prompts::NETWORK_CLOSED
        } else if places.gives_machines_network() {
            prompts::NETWORK_OPEN
        } else if is_unattended || mode == Mode::Full {
            prompts::NETWORK_BY_RULE
        } else {
            prompts::NETWORK_ASKS
        };
        vec![files, network]
    }

    fn describe_rules(&self, mode: Mode) -> String {
        let policy = self.policy();
        let mut text = String::new();
        for (effect, heading) in [(Effect::Allow, "Allowed"), (Effect::Ask, "Asks"), (Effect::Deny, "Denied")] {
            let counts =
                mode != Mode::Full || effect == Effect::Deny || effect == Effect::Allow && policy.has_sandbox(mode);
            let mut rules: Vec<_> =
                policy.rules().filter(|rule| rule.effect == effect).map(ToString::to_string).collect();
            // The newest come first, since a flag or an answer is the likeliest to matter to the task.
            rules.reverse();
            rules.dedup();
            if counts && !rules.is_empty() {
                text += &format!("\n{heading} by rule: {}", one_line(&rules.join(", "), MAX_RULES_BYTES));
            }
        }
        text
    }
}

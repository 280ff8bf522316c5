//! A question for the user, and the answers that it offers.

use mcode_agent::{Intent, ToolRequest};
use mcode_session::{Approval, Choice, ChoiceKind};

use crate::Scope;

const FOR_SESSION: &str = "allow-session";
const FOR_PROJECT: &str = "allow-project";
pub(crate) const FOR_EVERY_PROJECT: &str = "allow-everywhere";

/// The scope in which the user chose to remember the answer. Returns `None` for an answer that counts only once.
pub(crate) fn scope_of(choice: &Choice) -> Option<Scope> {
    match choice.id.as_str() {
        FOR_SESSION => Some(Scope::Session),
        FOR_PROJECT => Some(Scope::Project),
        FOR_EVERY_PROJECT => Some(Scope::Everywhere),
        _ => None,
    }
}

/// The sentence that passes on to the model what the user added to an answer. It is empty if they added nothing.
pub(crate) fn quote_guidance(guidance: Option<&str>) -> String {
    guidance.map(|said| format!(" They said: {said}")).unwrap_or_default()
}

#[derive(Debug, PartialEq)]
pub(crate) struct Question {
    pub reason: String,
    /// The allow rules as which a yes can be remembered. It is `None` if no rule could settle this question.
    pub offered_rules: Option<Vec<String>>,
}

impl Question {
    /// Merges two questions about one call. The answer can be remembered only if that holds for both.
    pub fn and(mut self, other: Self) -> Self {
        if !self.reason.contains(&other.reason) {
            self.reason = format!("{}\n{}", self.reason, other.reason);
        }
        self.offered_rules = match (self.offered_rules, other.offered_rules) {
            (Some(first), Some(second)) => Some([first, second].concat()),
            _ => None,
        };
        self
    }

    /// The offered rules, without repeats. The list is empty if the answer cannot be remembered.
    pub fn rules(&self) -> Vec<&str> {
        let Some(rules) = &self.offered_rules else { return Vec::new() };
        let mut seen = std::collections::HashSet::new();
        rules.iter().map(String::as_str).filter(|rule| seen.insert(*rule)).collect()
    }

    /// The question as the client shows it, with its choices.
    pub fn approval(&self, request: &ToolRequest, intent: &Intent) -> Approval {
        let mut choices = vec![Choice::new("allow-once", "Allow once", ChoiceKind::AllowOnce)];
        if self.offered_rules.is_some() {
            choices.push(self.lasting_choice(FOR_SESSION, "Allow for this session"));
            choices.push(self.lasting_choice(FOR_PROJECT, "Allow in this project"));
        }
        choices.push(Choice::new("deny", "Refuse", ChoiceKind::RejectOnce));
        Approval { request: request.clone(), intent: intent.clone(), reason: self.reason.clone(), body: None, choices }
    }

    /// The answer that saves the offered rules. Its label lists them after `action`.
    pub fn lasting_choice(&self, id: &str, action: &str) -> Choice {
        let rules: Vec<_> = self.rules().into_iter().map(str::to_owned).collect();
        let label = format!("{action}: {}", rules.join(", "));
        Choice { rules, ..Choice::new(id, label, ChoiceKind::AllowAlways) }
    }

    /// The `--allow` flags with which the call would run unasked. Returns `None` if no rule is offered.
    pub fn flags(&self) -> Option<String> {
        let flags: Vec<_> = self.rules().iter().map(|rule| format!("--allow {}", quoted(rule))).collect();
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    /// The refusal that the model reads when the run is unattended, so that the question cannot be asked.
    pub fn refusal_when_unattended(&self) -> String {
        let remedy = self.flags().map(|flags| format!(" The user can pass {flags}.")).unwrap_or_default();
        format!("PERMISSION_CONFIRMATION_UNAVAILABLE: nobody is there to approve this.{remedy} {}", self.reason)
    }
}

/// `rule` as one word in the user's own shell.
fn quoted(rule: &str) -> String {
    if cfg!(windows) {
        // Double quotes mean the same in cmd, PowerShell and Git Bash, as long as nothing in them is special to one.
        let has_special = rule.contains(['"', '$', '`', '%', '!', '\u{201c}', '\u{201d}', '\u{201e}']);
        let has_escape = rule.contains(r"\\") || rule.ends_with('\\');
        let language = mcode_host::shell::Language::current();
        return if has_special || has_escape { language.quote(rule) } else { format!("\"{rule}\"") };
    }
    shlex::try_quote(rule).map_or_else(|_| rule.to_owned(), Into::into)
}

//! Rules such as `bash(npm test:*)` and `read(./.env)`: how they are written, and what they match.

mod file;
mod network;
mod path;

use std::fmt;
use std::path::Path;

pub use file::RuleFile;
use mcode_net::Destination;
use network::NetworkPattern;
pub use network::rule_for_destination;
pub use path::{Anchors, PathPattern, Target, Walk};

use crate::command::{CommandLine, Part, WordPattern, reusable_prefix};

const MAX_RULE_BYTES: usize = 4096;
const EDITING_TOOLS: [&str; 3] = ["edit", "write", "apply_patch"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` {fault}")]
pub struct RuleError {
    rule: String,
    fault: String,
}

impl RuleError {
    fn new(rule: &str, fault: impl Into<String>) -> Self {
        Self { rule: mcode_host::text::one_line(rule, 120), fault: fault.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub effect: Effect,
    text: String,
    subject: Subject,
}

#[derive(Debug, Clone)]
enum Subject {
    /// Every call of the tools with these names.
    Tools(Vec<WordPattern>),
    Command {
        words: Vec<WordPattern>,
        takes_more: bool,
    },
    Read(PathPattern),
    Write(PathPattern),
    /// A `web_fetch(…)` rule.
    Host(WordPattern),
    Network(NetworkPattern),
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Rule {
    pub fn parse(effect: Effect, text: &str, anchors: &Anchors) -> Result<Self, RuleError> {
        let text = text.trim();
        let subject = Subject::parse(effect, text, anchors).map_err(|fault| RuleError::new(text, fault))?;
        Ok(Self { effect, text: text.to_owned(), subject })
    }

    pub fn names_tool(&self, tool: &str) -> bool {
        matches!(&self.subject, Subject::Tools(names) if names.iter().any(|name| name.matches(&tool.to_lowercase())))
    }

    pub fn names_host(&self, host: &str) -> bool {
        matches!(&self.subject, Subject::Host(pattern) if pattern.matches(&normal_host(host)))
    }

    pub fn names_destination(&self, destination: &Destination) -> bool {
        matches!(&self.subject, Subject::Network(pattern) if pattern.matches(destination))
    }

    /// Whether this rule could refuse a command's connection, or ask about it.
    pub fn bars_connections(&self) -> bool {
        match self.subject {
            Subject::Network(_) => self.effect != Effect::Allow,
            Subject::Host(_) => self.effect == Effect::Deny,
            _ => false,
        }
    }

    /// Whether this rule covers reading `target`. Leave to edit a file includes leave to read it.
    pub fn names_read(&self, target: &Target) -> bool {
        match &self.subject {
            Subject::Read(pattern) => pattern.matches(target),
            Subject::Write(pattern) => self.effect == Effect::Allow && pattern.matches(target),
            _ => false,
        }
    }

    /// Whether this rule covers changing `target`. An edit shows a file's text, so a bar on reading bars it too.
    pub fn names_write(&self, target: &Target) -> bool {
        match &self.subject {
            Subject::Write(pattern) => pattern.matches(target),
            Subject::Read(pattern) => self.effect != Effect::Allow && pattern.matches(target),
            _ => false,
        }
    }

    /// The pattern of a `read(…)` rule.
    pub fn read_pattern(&self) -> Option<&PathPattern> {
        if let Subject::Read(pattern) = &self.subject { Some(pattern) } else { None }
    }

    /// The pattern of an `edit(…)` rule.
    pub fn write_pattern(&self) -> Option<&PathPattern> {
        if let Subject::Write(pattern) = &self.subject { Some(pattern) } else { None }
    }

    /// Whether judging a command against this rule takes parsing it.
    pub fn inspects_commands(&self) -> bool {
        matches!(self.subject, Subject::Command { .. } | Subject::Read(_) | Subject::Write(_))
    }

    /// The strict match, for an allow rule: `part` starts with the rule's very words.
    pub fn spells(&self, part: &Part) -> bool {
        let Subject::Command { words, takes_more } = &self.subject else { return false };
        part.starts_with(words) && (*takes_more || part.words.len() == words.len())
    }

    /// The generous match, for an ask or deny rule: `line` may run the command, or names the path.
    pub fn catches(&self, line: &CommandLine, anchors: &Anchors) -> bool {
        let writes = || line.outputs().any(|path| self.names_write(&anchors.target(path)));
        match &self.subject {
            Subject::Command { words, .. } => line.may_run(words),
            Subject::Read(_) => line.operands().any(|path| self.names_read(&anchors.target(path))) || writes(),
            Subject::Write(_) => writes(),
            Subject::Tools(_) | Subject::Host(_) | Subject::Network(_) => false,
        }
    }
}

impl Subject {
    fn parse(effect: Effect, text: &str, anchors: &Anchors) -> Result<Self, String> {
        if text.len() > MAX_RULE_BYTES {
            return Err(format!("is longer than {MAX_RULE_BYTES} bytes"));
        }
        let (tool, argument) = match text.split_once('(') {
            Some((tool, rest)) => (tool, rest.strip_suffix(')').ok_or("lacks its closing `)`")?.trim()),
            None => (text, "*"),
        };
        let tool = tool.trim().to_lowercase().replace("webfetch", "web_fetch").replace("multiedit", "edit");
        if tool.is_empty() || !tool.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c)) {
            return Err("must start with a tool's name, as in `bash(npm test:*)` or `read(./.env)`".to_owned());
        }
        let path = || PathPattern::parse(argument, effect, anchors);
        let edits = EDITING_TOOLS.contains(&tool.as_str());
        match (tool.as_str(), argument) {
            (_, "") => Err(format!("has empty brackets; write `{tool}` to mean every call")),
            ("network", _) => NetworkPattern::parse(argument, anchors).map(Self::Network),
            (_, "*") if edits => Ok(Self::Tools(EDITING_TOOLS.map(WordPattern::literal).into())),
            (_, "*") if tool.starts_with("mcp__") => {
                Ok(Self::Tools([tool.clone(), tool + "__*"].map(|name| WordPattern::glob(&name)).into()))
            }
            (_, "*") => Ok(Self::Tools(vec![WordPattern::glob(&tool)])),
            ("bash", _) => Self::command(effect, argument),
            ("read" | "grep" | "glob", _) => path().map(Self::Read),
            _ if edits => path().map(Self::Write),
            ("web_fetch" | "browser", _) => Self::host(argument),
            _ => Err(format!("gives an argument to a tool that takes none; write `{tool}`")),
        }
    }

    fn command(effect: Effect, pattern: &str) -> Result<Self, String> {
        if let Ok(words) = serde_json::from_str::<Vec<String>>(pattern) {
            let words: Vec<_> = words.iter().map(|word| WordPattern::literal(word)).collect();
            return if words.is_empty() {
                Err("names no command".to_owned())
            } else {
                Ok(Self::Command { words, takes_more: false })
            };
        }
        let prefix = pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *"));
        let words = shlex::split(prefix.unwrap_or(pattern)).ok_or("has an unclosed quote")?;
        if words.is_empty() {
            return Err("names no command".to_owned());
        }
        if effect != Effect::Allow && words.iter().any(|word| ["&&", "||", "|", ";"].contains(&word.as_str())) {
            return Err("joins commands, and so would never match; give each its own rule".to_owned());
        }
        if effect != Effect::Allow && pattern.contains(['\u{a0}', '\u{3000}']) {
            return Err("has a no-break or full-width space, and so would never match; use a plain one".to_owned());
        }
        let takes_more = prefix.is_some() || pattern.ends_with('*');
        Ok(Self::Command { words: words.iter().map(|word| WordPattern::glob(word)).collect(), takes_more })
    }

    fn host(pattern: &str) -> Result<Self, String> {
        let host = pattern.strip_prefix("domain:").unwrap_or(pattern).trim();
        if host.is_empty() || host.contains(['/', ' ']) {
            return Err("must name a host, as in `web_fetch(example.com)`".to_owned());
        }
        Ok(Self::Host(WordPattern::glob(&normal_host(host))))
    }
}

fn normal_host(host: &str) -> String {
    host.trim_end_matches('.').to_lowercase()
}

/// The allow rule to offer for `part`, unless its words are not known before it runs.
pub fn rule_for_command(part: &Part) -> Option<String> {
    let known = |count: usize| part.words.get(..count)?.iter().map(|word| word.known()).collect::<Option<Vec<_>>>();
    let spelled = |words: &[&str]| {
        let quote = |word: &&str| match word.chars().all(|c| c.is_alphanumeric() || "-_./=:@+,".contains(c))
            && !word.is_empty()
        {
            true => (*word).to_owned(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
        // In this spelling a star is a wildcard, and a leading bracket starts a list.
        words.iter().all(|word| !word.contains('*')).then(|| words.iter().map(quote).collect::<Vec<_>>().join(" "))
    };
    let pattern = match reusable_prefix(part).and_then(known).and_then(|words| spelled(&words)) {
        Some(prefix) => prefix + ":*",
        None => {
            known(part.words.len()).and_then(|words| spelled(&words).or_else(|| serde_json::to_string(&words).ok()))?
        }
    };
    Some(format!("bash({pattern})")).filter(|rule| rule.len() <= MAX_RULE_BYTES)
}

/// The allow rule to offer for `tool` on `path`: the file itself, or everything in a folder.
pub fn rule_for_path(tool: &str, path: &Path, anchors: &Anchors) -> Option<String> {
    let spelled = match path.strip_prefix(&anchors.workspace) {
        Ok(inside) => Path::new(".").join(inside),
        Err(_) => path.to_owned(),
    };
    let spelled = globset::escape(spelled.to_str()?.trim_end_matches('/'));
    let text = format!("{tool}({spelled}{})", if path.is_dir() { "/**" } else { "" });
    // A rule loses the spaces at its end, and a backslash in it may escape. It would then name some other file.
    let fits = Rule::parse(Effect::Allow, &text, anchors).ok()?.names_read(&anchors.target(path));
    (fits && !spelled.ends_with(char::is_whitespace)).then_some(text)
}

#[cfg(test)]
mod tests;

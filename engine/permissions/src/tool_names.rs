//! The names by which rules, hooks and agents refer to tools, with those that Claude Code and Codex use.

use mcode_host::text::one_line;

/// A guard that names anything else guards nothing, so the user is told of it.
const OWN: [&str; 25] = [
    "advisor",
    "apply_patch",
    "ask_user",
    "bash",
    "browser",
    "edit",
    "ExitPlanMode",
    "glob",
    "grep",
    "mcp_invoke",
    "mcp_resource",
    "network",
    "read",
    "remember",
    "run_code",
    "skill",
    "task",
    "task_append",
    "task_output",
    "task_query",
    "task_stop",
    "todowrite",
    "tool_search",
    "web_fetch",
    "write",
];

/// Other agents' tools that mcode has nothing like. A guard on one of them leaves no gap.
const ABSENT: [&str; 7] =
    ["NotebookEdit", "NotebookRead", "TodoRead", "WebSearch", "web_search", "get_goal", "update_goal"];

/// mcode's name, then theirs. The first row for a tool is the name that it is given.
const NAMES: [(&str, &str); 19] = [
    ("bash", "Bash"),
    ("read", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("edit", "MultiEdit"),
    ("apply_patch", "apply_patch"),
    ("apply_patch", "Edit"),
    ("apply_patch", "Write"),
    ("grep", "Grep"),
    ("glob", "Glob"),
    ("todowrite", "TodoWrite"),
    ("skill", "Skill"),
    ("task", "Task"),
    ("task", "Agent"),
    ("task_output", "BashOutput"),
    ("task_stop", "KillShell"),
    ("ask_user", "AskUserQuestion"),
    ("glob", "LS"),
    ("web_fetch", "WebFetch"),
];

pub fn foreign(own: &str) -> impl Iterator<Item = &str> {
    NAMES.iter().filter(move |(name, _)| *name == own).map(|(_, foreign)| *foreign)
}

/// The tools that `name` stands for.
pub fn own(name: &str) -> Vec<String> {
    let known = NAMES.iter().filter(|(_, foreign)| foreign.eq_ignore_ascii_case(name));
    let known: Vec<_> = known.map(|(own, _)| (*own).to_owned()).collect();
    if known.is_empty() { vec![name.to_owned()] } else { known }
}

/// Every name but those of MCP tools.
pub fn all() -> impl Iterator<Item = &'static str> {
    OWN.into_iter().chain(NAMES.map(|(_, foreign)| foreign)).chain(ABSENT)
}

pub fn is_known(name: &str) -> bool {
    all().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether `written` names `tool`: in full, by its MCP server, or by a start that ends in `*`.
pub fn covers(written: &str, tool: &str) -> bool {
    let written = written.to_lowercase();
    let tool = tool.to_lowercase();
    let is_its_server = written.starts_with("mcp__") && tool.starts_with(&format!("{written}__"));
    is_its_server || written.strip_suffix('*').map_or(written == tool, |start| tool.starts_with(start))
}

/// Says so if `written` can name no tool.
pub fn unknown(written: &str) -> Option<String> {
    let lowercase = written.to_lowercase();
    if lowercase.starts_with("mcp_") && (written.contains("__") || written.ends_with('*')) {
        return None;
    }
    if all().any(|known| covers(written, known)) {
        return None;
    }
    let near = OWN.into_iter().find(|own| strsim::damerau_levenshtein(&own.to_lowercase(), &lowercase) <= 1);
    let hint = near.map(|own| format!("; the nearest is `{own}`")).unwrap_or_default();
    Some(format!("there is no tool `{}`{hint}", one_line(written, 60)))
}

/// Says so if `rule` can match no call. Rules know a tool only by mcode's name for it.
pub(crate) fn idle_rule(rule: &crate::rules::Rule) -> Option<String> {
    let text = rule.to_string();
    let written = text.strip_suffix("(*)").unwrap_or(&text).trim();
    if written.contains('(') || written.starts_with('*') || OWN.iter().any(|own| rule.names_tool(own)) {
        return None;
    }
    match NAMES.iter().find(|(_, foreign)| foreign.eq_ignore_ascii_case(written)) {
        Some((own, _)) => Some(format!("in a rule, that tool is `{own}`")),
        None => unknown(written),
    }
}

//! Custom types of subagent, each defined by a Markdown file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcode_config::ConfigError;
use mcode_permissions::rules::BaseFolders;
use mcode_permissions::tool_names;
use mcode_session::Session;
use serde_json::Value;

use crate::call_filter::{CallFilter, NOTEBOOK_EDIT, changes_notebook};
use crate::front_matter::Document;
use crate::hooks::{Event, HookFile};
use crate::plugins::Plugin;
use crate::source::Source;

/// The front-matter keys that restrict what a subagent may do.
const LIMIT_KEYS: [&str; 4] = ["tools", "allowedTools", "disallowedTools", "mcpServers"];
/// Other coding agents read these keys as restrictions. mcode does not enforce them, so it warns of them.
const UNSUPPORTED_LIMIT_KEYS: [&str; 9] = [
    "blockedTools",
    "deniedTools",
    "excludeTools",
    "isolation",
    "maxTurns",
    "permission",
    "permissionMode",
    "readonly",
    "sandbox_mode",
];

/// The other keys that are read.
const SETTING_KEYS: [&str; 4] = ["effort", "hooks", "model", "skills"];

/// A type of subagent. A subagent's session keeps its type in `feature_state`, where hooks and [`may_use_tool`] find
/// it.
#[derive(Debug, Clone, Default)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    /// The only tools that it may use, by mcode's names. `None` allows every tool.
    pub tools: Option<Vec<String>>,
    /// Tools that it may use for some calls only, as `Bash(git diff:*)` allows. They are not among `tools`.
    pub partly_allowed: Vec<CallFilter>,
    pub disallowed_tools: Vec<String>,
    /// The model as the file names it, which may not be configured. `None` means the parent's model.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The only MCP servers that it may use. With `None`, `tools` decides for MCP tools too.
    pub mcp_servers: Option<Vec<String>>,
    /// The skills whose instructions are in its system prompt from the start.
    pub skills: Vec<String>,
    /// Whether it runs in Plan mode, where the sandbox lets it only read.
    pub is_read_only: bool,
    /// Hooks that run only in a subagent of this type.
    pub hooks: Option<Arc<HookFile>>,
    /// Keys in its file that change nothing here.
    pub ignored_keys: Vec<String>,
    pub file: PathBuf,
}

impl Agent {
    /// Returns the agent, and a warning for each restriction in its file that will not hold as written.
    pub(crate) fn load(
        file: &Path,
        fallback_name: &str,
        source: Source<'_>,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let plugin = source.plugin();
        let document = Document::read(file)?;
        let allowed = document.list("tools").or_else(|| document.list("allowedTools"));
        let disallowed = document.list("disallowedTools").unwrap_or_default();

        let mode = document.word("permissionMode").unwrap_or_default();
        // A subagent never has more than its parent's mode, so the modes that would give it more change nothing.
        let is_mode_honoured = ["plan", "acceptEdits", "auto", "bypassPermissions"].contains(&mode.as_str());
        let mut unsupported_keys = UNSUPPORTED_LIMIT_KEYS.to_vec();
        unsupported_keys.retain(|key| *key != "permissionMode" || !is_mode_honoured);
        let mut warnings = document.limit_warnings(&LIMIT_KEYS, &unsupported_keys);
        let mut hooks = HookFile::of_front_matter(&document, source)?;
        if let Some(file) = &mut hooks {
            warnings.append(&mut file.warnings);
            file.hooks
                .iter_mut()
                .filter(|hook| hook.event == Event::Stop)
                .for_each(|it| it.event = Event::SubagentStop);
        }
        let mut warn = |warning: String| warnings.push(format!("{}: {warning}", file.display()));
        let mut tools = Vec::new();
        let mut partly_allowed = Vec::new();
        for entry in allowed.iter().flatten().filter(|entry| *entry != "*") {
            match CallFilter::parse(entry) {
                Ok(filter) if filter.is_whole_tool() => tools.extend(tool_names::own(filter.tool())),
                Ok(filter) => partly_allowed.push(filter),
                Err(cause) if entry.contains('(') => warn(format!("{cause}, so the agent does not get that tool")),
                Err(cause) => warn(cause),
            }
        }
        disallowed.iter().filter_map(|entry| disallowed_entry_warning(entry)).for_each(warn);

        let servers = document.yaml("mcpServers").ok().flatten().unwrap_or_default();
        if servers.is_object() || servers.as_array().is_some_and(|entries| entries.iter().any(Value::is_object)) {
            let cause = "a server that is defined under `mcpServers` is not started; add it with `mcode mcp add`";
            warnings.push(format!("{}: {cause}", file.display()));
        }

        let has_tool_limit = allowed.is_some_and(|entries| !entries.iter().any(|entry| entry == "*"));
        let whole_tool = |entry: &String| tool_names::own(entry.split('(').next().unwrap_or(entry));
        let agent = Self {
            name: Plugin::qualified_name(plugin, file, document.name(fallback_name)?)?,
            description: document.description()?,
            tools: has_tool_limit.then_some(tools),
            partly_allowed,
            disallowed_tools: disallowed.iter().flat_map(whole_tool).collect(),
            model: document.word("model").filter(|model| model != "inherit"),
            effort: document.word("effort"),
            mcp_servers: document.list("mcpServers"),
            skills: document.list("skills").unwrap_or_default(),
            prompt: match plugin {
                Some(plugin) => plugin.folders.expand(document.body()),
                None => document.body().to_owned(),
            },
            is_read_only: mode == "plan",
            hooks: hooks.map(Arc::new),
            ignored_keys: document.other_keys(&[&LIMIT_KEYS[..], &UNSUPPORTED_LIMIT_KEYS, &SETTING_KEYS].concat()),
            file: file.to_owned(),
        };
        Ok((agent, warnings))
    }

    /// Whether this type allows a tool. `server_names` is empty for a tool that does not come from an MCP server.
    fn allows(&self, server_names: &[&str], tool_names: &[&str]) -> bool {
        let is_listed = match &self.mcp_servers {
            Some(servers) if !server_names.is_empty() => servers.iter().any(|it| server_names.contains(&it.as_str())),
            _ => self.allows_every_call(tool_names) || self.partly_allowed.iter().any(|it| it.names_tool(tool_names)),
        };
        is_listed && !lists_tool(&self.disallowed_tools, tool_names)
    }

    /// Whether `tools` has the tool with these names, with no limit on its arguments.
    fn allows_every_call(&self, tool_names: &[&str]) -> bool {
        self.tools.as_ref().is_none_or(|tools| lists_tool(tools, tool_names))
    }
}

/// Whether any of `entries` stands for the tool that has these names.
fn lists_tool(entries: &[String], names: &[&str]) -> bool {
    entries.iter().any(|entry| names.iter().any(|name| tool_names::covers(entry, name)))
}

/// Returns a warning if an entry of `disallowedTools` will not do what it says.
fn disallowed_entry_warning(entry: &str) -> Option<String> {
    match entry.split_once('(') {
        Some((tool, _)) if tool_names::is_known(tool) => {
            Some(format!("`disallowedTools` names whole tools, so `{entry}` leaves the agent without `{tool}`"))
        }
        _ => tool_names::unknown(entry),
    }
}

/// Whether a built-in tool is allowed by the type of `session` and by the type of every subagent above it.
pub fn may_use_tool(session: &Session, tool: &str) -> bool {
    agent_types(session).all(|agent| agent.allows(&[], &all_names(tool)))
}

/// Refuses a call that goes beyond what a type such as `tools: Bash(git diff:*)` allows. The error is for the model.
pub fn check_tool_arguments(session: &Session, tool: &str, arguments: &Value) -> Result<(), String> {
    let names = all_names(tool);
    let bans_notebooks =
        |agent: Arc<Agent>| agent.disallowed_tools.iter().any(|it| it.eq_ignore_ascii_case(NOTEBOOK_EDIT));
    if agent_types(session).any(bans_notebooks) && changes_notebook(tool, arguments) {
        return Err("A subagent of your type may not change notebooks.".to_owned());
    }
    for agent in agent_types(session).filter(|agent| !agent.allows_every_call(&names)) {
        let bases = BaseFolders::new(&session.cwd, &session.engine.paths.home);
        let filters: Vec<_> = agent.partly_allowed.iter().filter(|filter| filter.names_tool(&names)).collect();
        if !CallFilter::cover_all_of(&filters, tool, arguments, &bases) {
            let allowed = filters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            return Err(format!("A subagent of your type may use `{tool}` only for: {allowed}."));
        }
    }
    Ok(())
}

/// mcode's name for a tool, and then those of other agents.
pub(crate) fn all_names(tool: &str) -> Vec<&str> {
    [tool].into_iter().chain(tool_names::foreign(tool)).collect()
}

/// As [`may_use_tool`], for a tool of an MCP server. The server and the tool are each given by all their names.
pub fn may_use_mcp_tool(session: &Session, server_names: &[&str], tool_names: &[&str]) -> bool {
    agent_types(session).all(|agent| agent.allows(server_names, tool_names))
}

/// The type of `session` if it is a subagent, and then the types of the subagents above it.
pub(crate) fn agent_types(session: &Session) -> impl Iterator<Item = Arc<Agent>> {
    let sessions = std::iter::successors(Some(session), |session| session.parent.as_deref());
    sessions.filter_map(|session| session.feature_state.get::<Agent>())
}

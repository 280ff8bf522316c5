//! Custom subagent types, as `agent.md` defines them.

use std::path::{Path, PathBuf};

use mcode_config::ConfigError;
use mcode_session::Session;

use crate::document::Document;
use crate::plugins::Plugin;
use crate::tool_names;

/// A subagent's session holds its type in [`Session::parts`], where hooks and [`may_use`] find it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    /// The tools that it is limited to, by mcode's names.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// As written, so it may name a model that is not configured. Absent for `inherit`.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The MCP servers that it is limited to.
    pub mcp_servers: Option<Vec<String>>,
    /// The skills that it starts with.
    pub skills: Vec<String>,
    pub file: PathBuf,
}

impl Agent {
    pub(crate) fn load(file: &Path, fallback_name: &str, plugin: Option<&Plugin>) -> Result<Self, ConfigError> {
        let document = Document::read(file)?;
        let tools = |key| document.list(key).map(|names| names.iter().flat_map(|it| tool_names::own(it)).collect());
        Ok(Self {
            name: Plugin::qualify(plugin, file, document.name(fallback_name)?)?,
            description: document.description()?,
            tools: tools("tools").filter(|tools: &Vec<String>| *tools != ["*"]),
            disallowed_tools: tools("disallowedTools").unwrap_or_default(),
            model: document.word("model").filter(|model| model != "inherit"),
            effort: document.word("effort"),
            mcp_servers: document.list("mcpServers"),
            skills: document.list("skills").unwrap_or_default(),
            prompt: plugin.map_or_else(|| document.body().to_owned(), |plugin| plugin.folders.expand(document.body())),
            file: file.to_owned(),
        })
    }
}

/// Whether the types of `session` and of the subagents above it allow `tool`, which `server` provides if it is MCP's.
/// Each is given by all the names that it has.
pub fn may_use(session: &Session, server: &[&str], tool: &[&str]) -> bool {
    let covers = |name: &str, tool: &str| {
        let whole_server = name.starts_with("mcp__") && tool.starts_with(&format!("{name}__"));
        whole_server || name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start))
    };
    let names = |name: &String| tool.iter().any(|tool| covers(name, tool));
    let allows = |agent: &Agent| {
        let listed = match agent.mcp_servers.as_ref().filter(|_| !server.is_empty()) {
            Some(servers) => servers.iter().any(|listed| server.contains(&listed.as_str())),
            None => agent.tools.as_ref().is_none_or(|tools| tools.iter().any(names)),
        };
        listed && !agent.disallowed_tools.iter().any(names)
    };
    session.parts.get::<Agent>().is_none_or(|agent| allows(&agent))
        && session.parent.as_ref().is_none_or(|parent| may_use(parent, server, tool))
}

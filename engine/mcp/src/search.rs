//! `tool_search` finds a tool that is not offered outright, and `mcp_invoke` calls it.

use std::cmp::Reverse;
use std::sync::Arc;

use mcode_agent::{Action, CallContext, Intent, Tool, ToolFailure, ToolKind, ToolOutput, ToolRequest};
use mcode_agent::{async_trait, parse_arguments, tool_spec};
use mcode_host::text::one_line;
use mcode_model::ToolSpec;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::server::{Server, State};
use crate::session_tools::SessionTools;

pub const NAME: &str = "tool_search";
const INVOKE: &str = "mcp_invoke";
const MAX_DESCRIBED: usize = 5;
const MAX_DESCRIBED_BYTES: usize = 16 << 10;
const MAX_NAMED: usize = 100;
const MAX_WORDS: usize = 32;

pub struct SearchTool(pub SessionTools);

#[derive(Deserialize, JsonSchema)]
struct Query {
    #[serde(default)]
    query: String,
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Invocation {
    tool_name: String,
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    arguments: Value,
}

pub fn invoke_spec() -> ToolSpec {
    tool_spec::<Invocation>(INVOKE, "Call a tool found with tool_search.")
}

/// Rewrites a call of `mcp_invoke` into a call of the tool that it names, so that rules and hooks judge the real tool.
pub fn unwrap_invocation(request: &mut ToolRequest) -> Result<(), ToolFailure> {
    if request.tool == INVOKE {
        let Invocation { tool_name, arguments } = parse_arguments(request.arguments.take())?;
        // Some model APIs allow no free-form object, so the arguments may come as JSON in a string.
        let arguments = match arguments {
            Value::Null => json!({}),
            Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
            arguments => arguments,
        };
        if !arguments.is_object() {
            return Err("`arguments` must be a JSON object.".into());
        }
        request.tool = tool_name;
        request.arguments = arguments;
    }
    Ok(())
}

#[async_trait]
impl Tool for SearchTool {
    fn spec(&self) -> ToolSpec {
        tool_spec::<Query>(NAME, "Get the schemas of more tools.")
    }

    fn runs_in_parallel(&self, _arguments: &Value) -> bool {
        true
    }

    async fn prepare(&self, arguments: Value, _: CallContext) -> Result<Action, ToolFailure> {
        let Query { query, namespace } = parse_arguments(arguments)?;
        let session_tools = self.0.clone();
        let intent = Intent::new(ToolKind::Search, format!("Search tools: {}", one_line(&query, 200)), []);
        Ok(Action::new(intent, move |_| async move {
            let namespace = namespace.as_deref().filter(|name| !name.is_empty());
            Ok(ToolOutput::text(search(&session_tools, &query, namespace).await?))
        }))
    }
}

/// Returns the result of `tool_search`. `namespace` limits the search to the server of that name.
async fn search(session_tools: &SessionTools, query: &str, namespace: Option<&str>) -> Result<String, String> {
    let mut servers = session_tools.servers();
    if let Some(namespace) = namespace {
        servers.retain(|server| server.name() == namespace.trim_start_matches("mcp__").trim_end_matches("__"));
        servers.first().ok_or("No MCP server has that name; leave `namespace` out.")?.connection().await?;
    }
    let matches = |servers: &[Arc<Server>]| {
        let own_tools = if namespace.is_none() { session_tools.own_tools() } else { Vec::new() };
        rank(own_tools.into_iter().chain(servers.iter().flat_map(|server| session_tools.tools_of(server))), query)
    };
    let mut found = matches(&servers);
    if found.is_empty() {
        // The tool may belong to a server that is still starting.
        for server in &servers {
            server.wait_while_starting().await;
        }
        found = matches(&servers);
    }
    let mut lines = describe(&found);
    lines.extend(servers.iter().filter_map(|server| match server.state() {
        State::Starting => {
            Some(format!("`{}` is still starting; with it as `namespace`, a search waits.", server.name()))
        }
        State::Failed(_) | State::NeedsLogin => Some(format!("The MCP server `{}` is not running.", server.name())),
        _ => None,
    }));
    Ok(lines.join("\n"))
}

/// How well a tool fits a query. The fields are in order of importance, which is the order that they sort in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Relevance {
    /// The query has the tool's name, with or without its server.
    is_named: bool,
    /// Counts the query's words in the tool's name and description.
    word_score: usize,
}

/// Returns the tools that fit `query`, best first.
///
/// A query that is only tool names finds just those tools, and an empty one finds all.
fn rank(tools: impl Iterator<Item = ToolSpec>, query: &str) -> Vec<ToolSpec> {
    let query = query.to_lowercase();
    let names: Vec<_> = query.split([' ', ',']).filter(|name| !name.is_empty()).take(MAX_WORDS).collect();
    let words: Vec<_> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).take(MAX_WORDS).collect();
    let relevance_of = |tool: &ToolSpec| {
        let name = tool.name.to_lowercase();
        let description = tool.description.to_lowercase();
        let names_tool = |given: &&str| name == *given || name.ends_with(&format!("__{given}"));
        let score = |word: &&str| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word));
        Relevance { is_named: names.iter().any(names_tool), word_score: words.iter().map(score).sum() }
    };
    let mut ranked: Vec<_> = tools.map(|tool| (relevance_of(&tool), tool)).collect();
    let named_count = ranked.iter().filter(|(relevance, _)| relevance.is_named).count();
    let is_only_names = !names.is_empty() && named_count >= names.len();
    if is_only_names {
        ranked.retain(|(relevance, _)| relevance.is_named);
    } else if !words.is_empty() {
        ranked.retain(|(relevance, _)| relevance.is_named || relevance.word_score > 0);
    }
    ranked.sort_by_key(|(relevance, _)| Reverse(*relevance));
    ranked.into_iter().map(|(_, tool)| tool).collect()
}

/// The lines of a search result: the schemas of the best few tools, and then the names of the others.
fn describe(found: &[ToolSpec]) -> Vec<String> {
    if found.is_empty() {
        return vec!["No tool matches. Try other words, or an empty query for all.".to_owned()];
    }
    let mut bytes = 0;
    let fits = |line: &String| {
        let is_first = bytes == 0;
        bytes += line.len();
        is_first || bytes <= MAX_DESCRIBED_BYTES
    };
    let mut lines: Vec<_> = found.iter().take(MAX_DESCRIBED).map(|it| json!(it).to_string()).take_while(fits).collect();
    let others = &found[lines.len()..];
    if !others.is_empty() {
        let names: Vec<_> = others.iter().take(MAX_NAMED).map(|tool| tool.name.as_str()).collect();
        lines.push(format!("{} more match, such as: {}", others.len(), names.join(", ")));
    }
    lines.push(format!("Call one with {INVOKE}."));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(query: &str) -> Vec<String> {
        let tools =
            [("mcp__git__log", "Show commits"), ("mcp__git__commit", "Record changes"), ("mcp__db__run", "执行查询")];
        let spec = |(name, about): (&str, &str)| ToolSpec {
            name: name.into(),
            description: about.into(),
            parameters: json!({}),
        };
        rank(tools.into_iter().map(spec), query).into_iter().map(|tool| tool.name).collect()
    }

    #[test]
    fn a_name_finds_its_tool_and_words_rank_the_rest() {
        assert_eq!(found("mcp__git__log"), ["mcp__git__log"]);
        assert_eq!(found("log, run"), ["mcp__git__log", "mcp__db__run"]);
        assert_eq!(found("Commit everything"), ["mcp__git__commit", "mcp__git__log"]);
        assert_eq!(found("查询"), ["mcp__db__run"]);
        assert_eq!((found("").len(), found("weather").len()), (3, 0));
    }
}

//! The types of subagent: three built in, and those that users define.

use std::sync::Arc;

use mcode_agent::{Action, CallContext, Tool, ToolFailure, async_trait};
use mcode_assets::prompts;
use mcode_customization::{Agent, catalog, check_tool_arguments, may_use_tool};
use mcode_host::text::one_line;
use mcode_model::{Model, ToolSpec};
use mcode_session::{Registry, Session};
use serde_json::Value;

const MAX_DESCRIPTION_BYTES: usize = 300;

/// Finds the type called `name`. One that the user has defined replaces a built-in type of the same name.
pub(crate) fn named(session: &Session, name: &str) -> Result<Agent, String> {
    let catalog = catalog(session);
    if let Some(agent) = catalog.agents.values().find(|agent| agent.name.eq_ignore_ascii_case(name)) {
        return Ok(agent.clone());
    }
    let editing_tools = ["write", "edit", "apply_patch"].map(str::to_owned).to_vec();
    let name = name.to_lowercase();
    let (prompt, disallowed_tools) = match name.as_str() {
        "explore" => (prompts::AGENT_EXPLORE, editing_tools),
        "worker" => (prompts::AGENT_WORKER, Vec::new()),
        "verifier" => (prompts::AGENT_VERIFIER, editing_tools),
        _ => {
            let names = ["explore", "worker", "verifier"].into_iter().chain(catalog.agents.keys().map(|it| &**it));
            return Err(format!("There is no such agent_name. Use one of: {}.", names.collect::<Vec<_>>().join(", ")));
        }
    };
    let is_read_only = name == "explore";
    Ok(Agent { name, prompt: prompt.to_owned(), disallowed_tools, is_read_only, ..Agent::default() })
}

/// The text that is appended to mcode's system prompt for a subagent of `agent_type`.
pub(crate) fn instructions(session: &Session, agent_type: &Agent) -> String {
    let catalog = catalog(session);
    let skills = agent_type.skills.iter().filter_map(|name| catalog.skills.get(name)?.instructions(session).ok());
    let parts = [prompts::SUBAGENT.to_owned(), agent_type.prompt.clone()].into_iter().chain(skills);
    parts.map(|part| session.secrets().mask(part.trim()).into_owned()).collect::<Vec<_>>().join("\n\n")
}

/// The part of the system prompt that lists the types which the user has defined. It is empty if there are none.
pub(crate) fn prompt_section(session: &Session) -> String {
    let describe =
        |agent: &Agent| format!("\n- {}: {}", agent.name, one_line(&agent.description, MAX_DESCRIPTION_BYTES));
    let list: String = catalog(session).agents.values().map(describe).collect();
    if list.is_empty() { list } else { format!("# More values for `task`'s agent_name{list}") }
}

/// Wraps each tool of a subagent's session, so that only the tools which its type allows can be used.
pub(crate) fn restrict_tools(session: &Arc<Session>, registry: &mut Registry) {
    let session = session.clone();
    registry.wrap_tools(move |tool| Arc::new(RestrictedTool { spec: tool.spec(), tool, session: session.clone() }));
}

/// A tool that the subagent has only if its type allows it.
struct RestrictedTool {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
    session: Arc<Session>,
}

#[async_trait]
impl Tool for RestrictedTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn is_offered_to(&self, model: &Model) -> bool {
        self.tool.is_offered_to(model) && may_use_tool(&self.session, &self.spec.name)
    }

    fn runs_in_parallel(&self, arguments: &Value) -> bool {
        self.tool.runs_in_parallel(arguments)
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        if !may_use_tool(&self.session, &self.spec.name) {
            return Err(ToolFailure::Refused(format!("A subagent of your type may not use `{}`.", self.spec.name)));
        }
        check_tool_arguments(&self.session, &self.spec.name, &arguments).map_err(ToolFailure::Refused)?;
        self.tool.prepare(arguments, call).await
    }
}

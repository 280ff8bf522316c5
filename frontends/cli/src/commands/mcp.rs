//! `mcode mcp`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use mcode_client::Client;
use mcode_language::{lookup, t, translate};
use mcode_protocol::Error;
use mcode_protocol::ext::mcp::*;
use mcode_protocol::ext::permissions::{SET_TRUST, SetTrust};
use serde_json::{Map, Value, json};

use crate::ask::confirm;
use crate::commands::absolute;
use crate::exit::CommandResult;
use crate::output::{print_result, print_to_stderr, report};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Add a server: `mcode mcp add NAME URL`, or `mcode mcp add NAME -- COMMAND [ARGS]`
    Add(AddFlags),
    /// Start each server for a moment, and show how it does
    List {
        /// Only show the servers of a project, and start none
        #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
        project: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a server
    Remove {
        /// The server, as `list` names it
        name: String,
        /// From this folder's .mcp.json, not from your own mcp.json
        #[arg(long)]
        project: bool,
    },
    /// Let a server from a project's .mcp.json start
    Approve {
        #[command(flatten)]
        server: ServerFlags,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Withdraw an approval
    #[command(alias = "deny")]
    Revoke(ServerFlags),
    /// Sign in to a remote server
    Login {
        #[command(flatten)]
        server: ServerFlags,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's sign-in
    Logout(ServerFlags),
}

#[derive(Args)]
pub(crate) struct ServerFlags {
    /// The server, as `list` names it
    name: String,
    /// The project's folder
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_value = ".", default_missing_value = ".")]
    project: PathBuf,
}

#[derive(Args)]
pub(crate) struct AddFlags {
    /// What to call it
    name: String,
    /// A URL, or a command and its arguments
    #[arg(required = true)]
    target: Vec<String>,
    /// By default, stdio for a command, sse for a URL that ends in /sse, and http for any other
    #[arg(long, short, value_parser = ["stdio", "http", "sse"])]
    transport: Option<String>,
    /// A variable for the command; write '${NAME}' to keep a key out of the file
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// How long a call may take
    #[arg(long, value_name = "MILLISECONDS")]
    timeout: Option<u32>,
    /// Write to this folder's .mcp.json, not to your own mcp.json
    #[arg(long)]
    project: bool,
}

pub(crate) async fn run(action: Action, client: &Client) -> CommandResult {
    let in_current_folder = |name: &str| ServerFlags { name: name.to_owned(), project: ".".into() }.to_protocol();
    match action {
        Action::Add(flags) => {
            let request =
                McpAdd { server: in_current_folder(&flags.name)?, entry: flags.entry()?, project: flags.project };
            let file = client.call(ADD, &request).await?;
            print_result(t!(
                "Added {name} to {path}. `mcode mcp list` checks it.",
                name = flags.name,
                path = file.path.display()
            ))
        }
        Action::List { project, json } => {
            let place = McpPlace::Cwd(absolute(project.as_deref().unwrap_or(".".as_ref()))?);
            let mut list = client.call(LIST, &McpList { place, check: project.is_none() }).await?;
            list.servers.retain(|server| project.is_none() || server.origin == McpOrigin::Project);
            report(json, &list, table(&list))
        }
        Action::Remove { name, project } => {
            let file = client.call(REMOVE, &McpRemove { server: in_current_folder(&name)?, project }).await?;
            print_result(t!("Removed {name} from {path}.", name = name, path = file.path.display()))
        }
        Action::Approve { server, yes } => {
            let (cwd, approval) = approval(&server, client).await?;
            let warning = t!("{name} acts with your rights, outside the sandbox:", name = server.name);
            print_to_stderr(&format!("{warning}\n  {}", approval.details.join("\n  ")));
            if !yes {
                confirm(t!("Approve it?"))?;
            }
            client.call(SET_TRUST, &SetTrust { cwd, ids: vec![approval.id], approved: true }).await?;
            print_result(t!("Approved {name} until it changes.", name = server.name))
        }
        Action::Revoke(server) => {
            let (cwd, approval) = approval(&server, client).await?;
            client.call(SET_TRUST, &SetTrust { cwd, ids: vec![approval.id], approved: false }).await?;
            print_result(t!("{name} is no longer approved.", name = server.name))
        }
        Action::Login { server, no_browser } => {
            let page = client.call(START_LOGIN, &server.to_protocol()?).await?;
            print_result(format!("{}\n{}", t!("Open this page to sign in:"), page.url))?;
            if !no_browser {
                mcode_client::open_in_browser(&page.url);
            }
            client.call(FINISH_LOGIN, &server.to_protocol()?).await?;
            print_result(t!("Signed in to {name}.", name = server.name))
        }
        Action::Logout(server) => {
            client.call(LOGOUT, &server.to_protocol()?).await?;
            print_result(t!("Signed out of {name}.", name = server.name))
        }
    }
}

/// Finds a server in its project's `.mcp.json`.
/// Returns the project's folder, and what approving the server would allow.
async fn approval(server: &ServerFlags, client: &Client) -> Result<(PathBuf, McpApproval), Error> {
    let list = client.call(LIST, &McpList { place: server.to_protocol()?.place, check: false }).await?;
    let approval = list.servers.into_iter().filter(|it| it.name == server.name).find_map(|it| it.approval);
    let missing = || format!("the .mcp.json of {} has no server `{}`", list.cwd.display(), server.name);
    let approval = approval.ok_or_else(|| Error::invalid(list.problems.first().cloned().unwrap_or_else(missing)))?;
    Ok((list.cwd, approval))
}

fn table(list: &McpServers) -> String {
    let mut lines = Vec::new();
    for server in &list.servers {
        lines.push(format!("{} ({}): {}", server.name, lookup(server.origin.name()), translate(&server.summary())));
        let next_step = match server.state {
            McpState::Unapproved | McpState::Changed => Some(format!("run `mcode mcp approve {}`", server.name)),
            McpState::NeedsLogin => Some(format!("run `mcode mcp login {}`", server.name)),
            _ => None,
        };
        let advice = server.problems.iter().chain(&next_step).map(|note| translate(note));
        let notes = [server.target.as_str().into()].into_iter().chain(advice);
        lines.extend(notes.filter(|note| !note.is_empty()).map(|note| format!("  {note}")));
    }
    lines.extend(list.problems.iter().map(|problem| translate(problem).into_owned()));
    if lines.is_empty() {
        t!("There are no MCP servers. `mcode mcp add` adds one.").to_owned()
    } else {
        lines.join("\n")
    }
}

impl ServerFlags {
    fn to_protocol(&self) -> Result<McpNamed, Error> {
        Ok(McpNamed { place: McpPlace::Cwd(absolute(&self.project)?), name: self.name.clone() })
    }
}

impl AddFlags {
    /// Returns the server's entry for `mcp.json`, without the fields that would be empty.
    fn entry(&self) -> Result<Value, Error> {
        let (first, rest) = self.target.split_first().ok_or_else(|| Error::invalid("give a URL or a command"))?;
        let is_remote = self.transport.as_ref().map_or(first.contains("://"), |transport| transport != "stdio");
        let mut entry = if is_remote {
            if !rest.is_empty() || !self.env.is_empty() {
                return Err(Error::invalid("a URL takes --header, and no --env or arguments"));
            }
            let default_transport = if first.ends_with("/sse") { "sse" } else { "http" };
            let transport = self.transport.as_deref().unwrap_or(default_transport);
            json!({ "type": transport, "url": first, "headers": parse_pairs(&self.header, ':', "--header")? })
        } else {
            if !self.header.is_empty() {
                return Err(Error::invalid("a command takes --env, and no --header"));
            }
            json!({ "command": first, "args": rest, "env": parse_pairs(&self.env, '=', "--env")? })
        };
        entry["timeout"] = self.timeout.into();
        let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|_, value| !is_empty(value));
        }
        Ok(entry)
    }
}

/// Splits each value of `flag` into a name and a value at `separator`.
fn parse_pairs(given: &[String], separator: char, flag: &str) -> Result<Map<String, Value>, Error> {
    let pair = |text: &String| text.split_once(separator).map(|(name, value)| (name.to_owned(), value.trim().into()));
    let pairs: Option<_> = given.iter().map(pair).collect();
    pairs.ok_or_else(|| Error::invalid(format!("write {flag} as NAME{separator}VALUE")))
}

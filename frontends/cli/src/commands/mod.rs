//! The subcommands, a module for each.

mod acp;
mod board;
mod doctor;
mod import;
mod install;
mod login;
mod mcp;
mod plugin;
mod provider;
mod session;
mod setup;
mod trust;
pub(crate) mod tui;
mod usage;
mod web;
mod worktree;

use std::path::{Path, PathBuf};

use clap::Subcommand;
use mcode_client::{Client, Forms, Launch};
use mcode_exec::{ExecFlags, InitFlags, SystemPromptFlags};
use mcode_protocol::Error;
use mcode_protocol::v2::{NoticeSeverity, SessionUpdate};

use crate::exit::CommandResult;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run one task without the interface, for a script or CI
    Exec(Box<ExecFlags>),
    /// Study a project, and write or improve its AGENTS.md
    Init(InitFlags),
    /// Serve the Agent Client Protocol on stdin and stdout, for an editor or another client
    Acp(acp::Flags),
    #[command(flatten)]
    Setup(setup::Command),
    /// Manage plugins and their marketplaces
    #[command(alias = "plugins")]
    Plugin(plugin::Flags),
    /// Approve a project's MCP servers, hooks and allow rules
    Trust(trust::Flags),
    /// Use your instructions, rules, hooks, MCP servers and plugins of Claude Code or Codex
    Import(import::Flags),
    /// Work with stored sessions
    #[command(subcommand, alias = "sessions")]
    Session(session::Command),
    /// List and remove the worktrees that sessions work in
    #[command(subcommand, alias = "worktrees")]
    Worktree(worktree::Command),
    /// Use your sessions from a browser or a phone
    Web(web::Flags),
    /// Show where the tokens and the money went
    Usage(usage::Flags),
    /// The engine runs this for the `read` tool
    #[command(name = mcode_server::pdf::COMMAND, hide = true)]
    ExtractPdf { first_page: u32, last_page: u32 },
    /// Open a session that is running without you
    Attach(tui::AttachFlags),
    /// See all sessions at once; start, answer or stop one
    Board(board::Flags),
    /// Add, check and approve MCP servers
    #[command(subcommand)]
    Mcp(mcp::Action),
    #[command(flatten)]
    Install(install::Command),
    /// Commands of MiniMax Code, which would otherwise be taken for a prompt
    #[command(aliases = ["app-server", "ppt"], hide = true)]
    App {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

impl Command {
    pub(crate) async fn run(self, launch: Launch, system_prompt: SystemPromptFlags) -> CommandResult {
        match self {
            Self::Exec(flags) => Ok(mcode_exec::exec(*flags, launch, system_prompt).await.into()),
            Self::Acp(flags) => acp::run(flags, launch, system_prompt).await,
            _ if system_prompt != SystemPromptFlags::default() => {
                Err(Error::invalid("the system prompt flags are only for the interface, `exec` and `acp`"))
            }
            Self::Init(flags) => Ok(mcode_exec::init(flags, launch).await.into()),
            Self::Attach(flags) => tui::attach(flags, launch).await,
            Self::Board(flags) => board::run(flags, launch).await,
            Self::Web(flags) => web::run(flags, launch).await,
            Self::Setup(command) => setup::run(command, launch).await,
            Self::Plugin(flags) => plugin::run(flags, launch).await,
            Self::Trust(flags) => with_engine(&launch, async |client| trust::run(flags, client).await).await,
            Self::Import(flags) => with_engine(&launch, async |client| import::run(flags, client).await).await,
            Self::Session(command) => with_engine(&launch, async |client| session::run(command, client).await).await,
            Self::ExtractPdf { first_page, last_page } => Ok(mcode_server::pdf::serve(first_page, last_page)),
            Self::Usage(flags) => with_engine(&launch, async |client| usage::run(flags, client).await).await,
            Self::Worktree(command) => with_engine(&launch, async |client| worktree::run(command, client).await).await,
            Self::Install(command) => install::run(command).await,
            Self::Mcp(action) => with_engine(&launch, async |client| mcp::run(action, client).await).await,
            Self::App { .. } => Err(Error::invalid(
                "`app`, `app-server` and `ppt` are for MiniMax Code Desktop; other clients run `mcode acp`",
            )),
        }
    }
}

/// Starts an engine, runs `work` with its client, and shuts it down. Of the engine's events, only warnings are shown.
async fn with_engine(launch: &Launch, work: impl AsyncFnOnce(&Client) -> CommandResult) -> CommandResult {
    let (client, mut events) = Client::start(launch, "mcode", Forms::Unsupported)?;
    let outcome = events.during(work(&client), print_if_warning).await;
    drop(events);
    client.shut_down().await;
    outcome
}

fn print_if_warning(event: mcode_client::Event) {
    if let mcode_client::Event::Update(notification) = event
        && let SessionUpdate::Notice(notice) = notification.update
        && notice.severity == NoticeSeverity::Warning
    {
        crate::output::print_to_stderr(&format!("mcode: {}", mcode_language::translate(&notice.title)));
    }
}

fn absolute(folder: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(folder).map_err(|error| Error::invalid(format!("{}: {error}", folder.display())))
}

//! `mcode session`.

mod apply;
mod import;
mod list;
mod rewind;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use mcode_client::{Client, ExportDetail};
use mcode_language::t;
use mcode_protocol::ext::stored_sessions::{EXPORT, Export};
use mcode_protocol::ext::{InSession, session};
use mcode_protocol::{Error, acp, v2};

use crate::ask::confirm;
use crate::exit::CommandResult;
use crate::output::print_result;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List or search sessions, the latest first
    List(list::Flags),
    /// Print a session, with one line for each tool call
    Show {
        /// The session, from `list`
        id: String,
    },
    /// Print a whole session as Markdown
    Export {
        /// The session, from `list`
        id: String,
        /// Write it to this new file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete a session for good
    Delete {
        /// The session, from `list`
        id: String,
        /// Do it without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// End a live session, wherever it runs
    Stop {
        /// The session, from `list`
        id: String,
    },
    /// Copy in the sessions of Claude Code, Codex or MiniMax Code, which stay as they are
    Import(import::Flags),
    /// Go back to just before an earlier prompt, by default the last
    Rewind(rewind::Flags),
    /// Merge the changes in a session's worktree into your files, or keep them as a branch
    Apply(apply::Flags),
}

pub(super) async fn run(command: Command, client: &Client) -> CommandResult {
    match command {
        Command::List(flags) => list::run(client, flags).await,
        Command::Show { id } => print(client, id, ExportDetail::Brief).await,
        Command::Export { id, output: None } => print(client, id, ExportDetail::Full).await,
        Command::Export { id, output: Some(file) } => {
            client.export_to(id.into(), &file).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Delete { id, yes } => delete(client, id.into(), yes).await,
        Command::Stop { id } => stop(client, id.into()).await,
        Command::Apply(flags) => apply::run(client, flags).await,
        Command::Import(flags) => import::run(client, flags).await,
        Command::Rewind(flags) => rewind::run(client, flags).await,
    }
}

/// Opens a session for a command that works on it and sends it no prompt.
async fn resume_in_place(client: &Client, session_id: v2::SessionId) -> Result<(), Error> {
    // The request needs a folder, but with `keep_folder` the session stays in its own, so any will do.
    let resume = v2::ResumeSessionRequest::new(session_id, v2::AbsolutePath::new(std::env::temp_dir()));
    let options = session::OpenMeta { model_optional: true, unattended: true, keep_folder: true, ..Default::default() };
    client.call(acp::RESUME_SESSION, &resume.meta(mcode_protocol::meta::of(&options))).await.map(drop)
}

async fn print(client: &Client, id: String, detail: ExportDetail) -> CommandResult {
    match client.export(id.into(), detail, &mut std::io::stdout()).await? {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::invalid(format!("cannot write: {error}"))),
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn delete(client: &Client, session_id: v2::SessionId, yes: bool) -> CommandResult {
    // The protocol reports success for deleting an unknown session.
    // Fetching the title first makes a mistyped id an error.
    let page = client.call(EXPORT, &Export { session_id: session_id.clone(), from: 0, brief: true }).await?;
    let title = page.markdown.lines().next().unwrap_or_default().trim_start_matches("# ");
    if !yes {
        confirm(&t!("Delete “{title}” for good?", title = title))?;
    }
    client.call(acp::DELETE_SESSION, &v2::DeleteSessionRequest::new(session_id)).await?;
    print_result(t!("Deleted “{title}”.", title = title))
}

async fn stop(client: &Client, session_id: v2::SessionId) -> CommandResult {
    let was_open = client.call(session::STOP, &InSession { session_id }).await?.was_open;
    print_result(if was_open { t!("Stopped.") } else { t!("It was not running.") })
}

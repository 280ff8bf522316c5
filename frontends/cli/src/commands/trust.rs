//! `mcode trust`.

use std::path::PathBuf;

use clap::Args;
use mcode_client::Client;
use mcode_language::t;
use mcode_protocol::ext::permissions::{Project, ProjectTrust, SET_TRUST, SetTrust, TRUST, TrustStanding};

use crate::ask::confirm;
use crate::commands::absolute;
use crate::exit::CommandResult;
use crate::output::{print_to_stderr, report};

#[derive(Args)]
pub(crate) struct Flags {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Approve without asking
    #[arg(short, long)]
    yes: bool,
    /// Take every approval back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    /// Only show what the project ships
    #[arg(long, conflicts_with_all = ["yes", "revoke"])]
    list: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(flags: Flags, client: &Client) -> CommandResult {
    let cwd = absolute(&flags.dir)?;
    let mut project = client.call(TRUST, &Project { cwd: cwd.clone() }).await?;
    let to_change = project.items.iter().filter(|item| flags.revoke || item.standing != TrustStanding::Approved);
    let ids: Vec<_> = to_change.map(|item| item.id.clone()).collect();
    if !flags.list && !ids.is_empty() {
        if !flags.revoke && !flags.yes {
            print_to_stderr(&describe(&project));
            confirm(t!("These act with your rights, outside the sandbox. Approve them?"))?;
        }
        project = client.call(SET_TRUST, &SetTrust { cwd, ids, approved: !flags.revoke }).await?;
    }
    report(flags.json, &project, describe(&project))
}

fn describe(project: &ProjectTrust) -> String {
    let mut lines: Vec<_> = project.items.iter().map(mcode_client::format::trust_item).collect();
    lines.extend(project.problems.iter().map(|problem| t!("Not read: {problem}", problem = problem)));
    if lines.is_empty() { t!("This folder ships nothing that needs approval.").to_owned() } else { lines.join("\n") }
}

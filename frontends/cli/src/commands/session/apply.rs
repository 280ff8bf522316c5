//! `mcode session apply`.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use mcode_client::Client;
use mcode_client::worktree::{describe_apply, describe_file, describe_kept};
use mcode_language::{t, translate};
use mcode_protocol::ext::worktree::{APPLY, Apply, ApplyReport, KEEP, Keep, OnApplyConflict};
use mcode_protocol::v2::SessionId;

use crate::ask::confirm;
use crate::commands::worktree;
use crate::exit::{self, CommandResult};
use crate::output::{self, print_to_stderr};

#[derive(Args)]
pub(crate) struct Flags {
    /// The session's id, or its worktree's name
    id: String,
    /// Only print the changes, as a patch
    #[arg(long, conflicts_with_all = ["yes", "json"])]
    diff: bool,
    /// Take back the last apply
    #[arg(long)]
    undo: bool,
    /// What to do with files that cannot be merged
    #[arg(long, value_name = "CHOICE")]
    conflicts: Option<Conflicts>,
    /// Do it without asking, but leave out protected paths
    #[arg(short, long)]
    yes: bool,
    /// With --yes, apply protected paths too
    #[arg(long, requires = "yes")]
    protected: bool,
    /// Leave your files alone, and commit the work to this new branch
    #[arg(long, value_name = "NAME", conflicts_with_all = ["diff", "undo", "conflicts", "protected"])]
    branch: Option<String>,
    /// That commit's message [default: the session's title]
    #[arg(short, long, value_name = "TEXT", requires = "branch")]
    message: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Conflicts {
    Keep,
    Markers,
    Overwrite,
}

pub(super) async fn run(client: &Client, flags: Flags) -> CommandResult {
    let session_id = worktree::session_named(client, &flags.id).await?;
    super::resume_in_place(client, session_id.clone()).await?;
    if let Some(branch) = &flags.branch {
        return keep(client, Keep { session_id, branch: branch.clone(), message: flags.message }, flags.json).await;
    }
    let mut request = Apply { undo: flags.undo, conflicts: flags.on_conflict(), ..Apply::new(session_id.clone()) };
    if !flags.yes || flags.protected {
        let preview = client.call(APPLY, &Apply { preview: true, ..request.clone() }).await?;
        if flags.diff {
            return print_patch(&preview);
        }
        if !flags.yes && !preview.files.is_empty() {
            output::report(flags.json, &preview, describe(&preview, &session_id, flags.undo))?;
            if preview.conflicts() > 0 && flags.conflicts.is_none() {
                return Ok(stopped_by_conflicts());
            }
            confirm(t!("Go ahead?"))?;
        }
        request.confirmed = Some(preview.fingerprint);
    }
    let report = client.call(APPLY, &request).await?;
    let printed = output::report(flags.json, &report, describe(&report, &session_id, flags.undo))?;
    if !report.applied {
        return Ok(stopped_by_conflicts());
    }
    if request.confirmed.is_none() && report.files.iter().any(|file| file.protected) {
        print_to_stderr(t!("mcode: protected paths were left out; run it again without --yes, or add --protected"));
        return Ok(ExitCode::FAILURE);
    }
    let is_unresolved = match request.conflicts {
        OnApplyConflict::Markers => report.conflicts() > 0,
        OnApplyConflict::Overwrite => report.files.iter().any(|file| file.left_out),
        OnApplyConflict::Keep | OnApplyConflict::Refuse => false,
    };
    Ok(if is_unresolved { ExitCode::FAILURE } else { printed })
}

impl Flags {
    fn on_conflict(&self) -> OnApplyConflict {
        match self.conflicts {
            None => OnApplyConflict::Refuse,
            Some(Conflicts::Keep) => OnApplyConflict::Keep,
            Some(Conflicts::Markers) => OnApplyConflict::Markers,
            Some(Conflicts::Overwrite) => OnApplyConflict::Overwrite,
        }
    }
}

async fn keep(client: &Client, request: Keep, json: bool) -> CommandResult {
    let kept = client.call(KEEP, &request).await?;
    let printed = output::report(json, &kept, describe_kept(&request.branch, &kept))?;
    Ok(if kept.complete { printed } else { ExitCode::FAILURE })
}

fn print_patch(preview: &ApplyReport) -> CommandResult {
    if preview.truncated {
        print_to_stderr(t!("mcode: the patch is too large, and lacks some files"));
    }
    match preview.patch.strip_suffix('\n') {
        None => Ok(ExitCode::SUCCESS),
        // Tabs and line endings are part of a patch, but on a terminal no file may act as an escape sequence.
        Some(patch) if std::io::stdout().is_terminal() => {
            output::print_result(patch.replace('\t', "    ").replace("\r\n", "\n"))
        }
        Some(patch) => exit::print(patch),
    }
}

fn describe(report: &ApplyReport, session_id: &SessionId, is_undo: bool) -> String {
    let mut lines = vec![describe_apply(report, is_undo)];
    lines.extend(report.files.iter().map(describe_file));
    lines.extend(report.not_covered.iter().map(|sentence| translate(sentence).into_owned()));
    if report.applied && !is_undo && report.files.iter().any(|file| !file.left_out) {
        lines.push(t!("To take it back: mcode session apply {id} --undo", id = session_id));
    }
    lines.join("\n")
}

/// Tells the user how to resolve the conflicts, and returns the exit code for them.
fn stopped_by_conflicts() -> ExitCode {
    print_to_stderr(t!("mcode: nothing was changed; choose --conflicts markers, keep or overwrite"));
    ExitCode::FAILURE
}

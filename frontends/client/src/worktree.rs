//! Finds the session to continue, and describes an apply as people read it.

use std::path::Path;

use mcode_language::{t, translate};
use mcode_protocol::ext::worktree::{
    AppliedFile, ApplyAction, ApplyConflict, ApplyReport, InWorktree, Kept, LIST, ListWorktrees,
};
use mcode_protocol::v2::{ListSessionsRequest, SessionId};
use mcode_protocol::{Error, acp};

use crate::Client;

/// The session to continue in `cwd`. With a `worktree`, it is the one that last worked there, and a worktree without a
/// name is the project's newest.
pub async fn latest_session(
    client: &Client,
    cwd: &Path,
    worktree: Option<&InWorktree>,
) -> Result<Option<SessionId>, Error> {
    let Some(wanted) = worktree else {
        let listed = client.call(acp::LIST_SESSIONS, &ListSessionsRequest::new().cwd(cwd)).await?;
        return Ok(listed.sessions.into_iter().next().map(|latest| latest.session_id));
    };
    let mut all = client.call(LIST, &ListWorktrees { cwd: Some(cwd.to_owned()), skip_counts: true }).await?.worktrees;
    all.retain(|listed| wanted.name.as_ref().is_none_or(|name| *name == listed.worktree.name));
    Ok(all.into_iter().find_map(|listed| listed.session_id))
}

/// The line above the files of an apply or of its undo, which may be only a preview.
pub fn describe_apply(report: &ApplyReport, is_undo: bool) -> String {
    let target = report.target.display();
    match (report.applied, is_undo) {
        _ if report.files.is_empty() => t!("Your files need no change.").to_owned(),
        (false, false) => t!("Applying would change these files in {target}:", target = target),
        (false, true) => t!("Undoing the last apply would change these files in {target}:", target = target),
        (true, false) => t!("Applied to {target}:", target = target),
        (true, true) => t!("Undid the last apply in {target}:", target = target),
    }
}

/// Names the new branch and its commit, with the engine's notes under that.
pub fn describe_kept(branch: &str, kept: &Kept) -> String {
    const SHORT_COMMIT_LENGTH: usize = 10;
    let commit = kept.commit.get(..SHORT_COMMIT_LENGTH).unwrap_or(&kept.commit);
    let mut lines = vec![t!("Kept as the branch {branch}, at {commit}.", branch = branch, commit = commit)];
    lines.extend(kept.notes.iter().map(|note| translate(note).into_owned()));
    lines.join("\n")
}

pub fn describe_conflict(conflict: ApplyConflict) -> &'static str {
    match conflict {
        ApplyConflict::SameLines => t!("both sides changed the same lines"),
        ApplyConflict::NotText => t!("both sides changed it, and it cannot be merged as text"),
        ApplyConflict::DeletedHere => t!("you deleted it, and the other side changed it"),
        ApplyConflict::ChangedHere => t!("you changed it, and the other side deleted it"),
        ApplyConflict::InTheWay => t!("a file, a link or a folder of yours is in its way"),
    }
}

/// One line, such as `merge     src/main.rs  +3 -1`.
pub fn describe_file(file: &AppliedFile) -> String {
    let verb = match file.action {
        _ if file.left_out => t!("left out"),
        _ if file.conflict.is_some() => t!("conflict"),
        ApplyAction::Add => t!("add"),
        ApplyAction::Change => t!("change"),
        ApplyAction::Merge => t!("merge"),
        ApplyAction::Delete => t!("delete"),
    };
    // A file's name can hold anything, and this goes to terminals.
    let mut line = format!("{verb:<10}{}", file.path.replace(char::is_control, "\u{FFFD}"));
    if file.conflict.is_none() && file.added_lines + file.removed_lines > 0 {
        line += &format!("  +{} -{}", file.added_lines, file.removed_lines);
    }
    let remarks = file.conflict.map(describe_conflict).into_iter().chain(file.protected.then(|| t!("protected")));
    for remark in remarks {
        line += &format!("  ({remark})");
    }
    line
}

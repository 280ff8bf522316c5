//! `/apply`: bringing the changes in a session's worktree into the user's files.

use std::collections::HashMap;

use mcode_client::changes::parse_patch;
use mcode_client::worktree::{describe_apply, describe_conflict, describe_file, describe_kept};
use mcode_language::{t, translate};
use mcode_protocol::ext::changes::FileDiff;
use mcode_protocol::ext::session;
use mcode_protocol::ext::worktree::{
    self, AppliedFile, Apply, ApplyReport, Keep, ListWorktrees, ListedWorktree, OnApplyConflict,
};
use mcode_protocol::v2::SessionId;

use super::diff;
use crate::text::{self, Row};
use crate::widgets::{Choice, Item, List, Menu};
use crate::{FlowResult, Ui, style};

#[derive(Clone, Copy, PartialEq)]
enum Action<'a> {
    Apply,
    Undo,
    KeepAsBranch(&'a str),
}

pub async fn command(ui: Ui, argument: String) -> FlowResult {
    let action = match argument.split_whitespace().collect::<Vec<_>>()[..] {
        [] => Action::Apply,
        ["undo"] => Action::Undo,
        ["branch", name] => Action::KeepAsBranch(name),
        _ => return Err(t!("/apply takes nothing, `undo`, or `branch` and a name").into()),
    };
    let Some(session_id) = session_with_worktree(&ui).await? else { return Ok(()) };
    match action {
        Action::KeepAsBranch(name) => keep_as_branch(&ui, session_id, name).await,
        _ => apply(&ui, Apply { undo: action == Action::Undo, ..Apply::new(session_id) }).await,
    }
}

/// Returns the session in view if it has a worktree. Otherwise the user picks one of the project's that does.
async fn session_with_worktree(ui: &Ui) -> FlowResult<Option<SessionId>> {
    let status = ui.call(session::STATUS, ui.in_session().await).await?;
    if status.worktree.is_some() {
        return Ok(Some(ui.session_id().await));
    }
    let cwd = ui.cwd();
    let listed = ui.call(worktree::LIST, ListWorktrees { cwd: Some(cwd), skip_counts: false }).await?;
    let item = |listed: ListedWorktree| {
        let changes = listed.changed_files.map(|count| t!("files to apply: {count}", count = count));
        Some(Item::new(listed.worktree.name, listed.session_id?).detail(changes.unwrap_or_default()))
    };
    let items: Vec<_> = listed.worktrees.into_iter().filter_map(item).collect();
    if items.is_empty() {
        ui.note(t!("This session changes your files directly, so there is nothing to apply. /diff shows its changes."));
        return Ok(None);
    }
    let Some(session_id) = ui.pick(List::new(t!("Choose a worktree"), items)).await else { return Ok(None) };
    ui.open_out_of_view(&session_id).await?;
    Ok(Some(session_id))
}

async fn apply(ui: &Ui, request: Apply) -> FlowResult {
    let preview = ui.call(worktree::APPLY, Apply { preview: true, ..request.clone() }).await?;
    if preview.files.is_empty() {
        note(ui, t!("Your files need no change."), &preview.not_covered);
        return Ok(());
    }
    let is_undo = request.undo;
    let target = preview.target.display();
    let title = match is_undo {
        true => t!("Undo the last apply in {target}", target = target),
        false => t!("Apply to {target}", target = target),
    };
    let Some(conflicts) = review(ui, &title, &preview, true).await else { return Ok(()) };
    let report = ui.call(worktree::APPLY, Apply { conflicts, confirmed: Some(preview.fingerprint), ..request }).await?;
    if !report.applied {
        return Err(t!("A conflict stopped it, and nothing was changed. Try again to see it.").into());
    }
    let mut lines = vec![describe_apply(&report, is_undo)];
    lines.extend(report.files.iter().map(describe_file));
    if !is_undo && report.files.iter().any(|file| !file.left_out) {
        lines.push(t!("/apply undo takes that back.").to_owned());
    }
    note(ui, &lines.join("\n"), &report.not_covered);
    let has_markers = |file: &AppliedFile| file.conflict.is_some() && !file.left_out;
    if conflicts == OnApplyConflict::Markers && report.files.iter().any(has_markers) {
        let warning = t!("The files with conflicts now have markers, such as <<<<<<<, for you to resolve.");
        ui.warn(warning);
    }
    Ok(())
}

/// Shows what an apply would change. If the user goes ahead, returns what they want done with conflicts.
pub async fn review(ui: &Ui, title: &str, preview: &ApplyReport, may_apply: bool) -> Option<OnApplyConflict> {
    let mut notes = preview.not_covered.clone();
    if preview.truncated {
        notes.insert(0, t!("The diff is too large to show all of it.").to_owned());
    }
    let may_apply = may_apply && !preview.files.is_empty();
    let action = may_apply.then(|| if preview.conflicts() > 0 { t!("choose what to do") } else { t!("go ahead") });
    if !diff::preview(ui, title, file_diffs(preview), &notes, action).await {
        return None;
    }
    let protected = file_rows(preview, |file| file.protected);
    if !protected.is_empty() {
        // Cancel comes first, so that a second Enter does not agree unread.
        let choices = [Choice::new(t!("Cancel")), Choice::new(t!("Change them too"))];
        let menu = Menu::new(t!("These files are protected, or decide which programs run"), protected, choices);
        ui.choose(menu.border(style::WARN)).await.filter(|choice| *choice == 1)?;
    }
    if preview.conflicts() == 0 {
        return Some(OnApplyConflict::Refuse);
    }
    let (outcomes, choices): (Vec<_>, Vec<_>) = [
        (OnApplyConflict::Keep, Choice::new(t!("Keep my versions")).detail(t!("change only the other files"))),
        (OnApplyConflict::Markers, Choice::new(t!("Write both sides")).detail(t!("between conflict markers"))),
        (OnApplyConflict::Overwrite, Choice::new(t!("Overwrite my versions"))),
    ]
    .into_iter()
    .unzip();
    let menu =
        Menu::new(t!("These files cannot be merged"), file_rows(preview, |file| file.conflict.is_some()), choices);
    ui.choose(menu.border(style::WARN)).await.map(|choice| outcomes[choice])
}

/// Returns every file of the report, also one that its patch lacks. Those that need attention come first.
fn file_diffs(preview: &ApplyReport) -> Vec<FileDiff> {
    let mut diffs: HashMap<String, FileDiff> = HashMap::new();
    for diff in parse_patch(&preview.patch) {
        // A file that became a link has two parts in a patch.
        diffs.entry(diff.path).or_default().hunks.extend(diff.hunks);
    }
    let with_warning = |file: &AppliedFile| {
        let conflict = file.conflict.map(|conflict| t!("Conflict: {cause}", cause = describe_conflict(conflict)));
        let warning = conflict.or_else(|| file.protected.then(|| t!("protected").to_owned()));
        FileDiff { path: file.path.clone(), warning, ..diffs.remove(&file.path).unwrap_or_default() }
    };
    let mut files: Vec<_> = preview.files.iter().map(with_warning).collect();
    files.sort_by_key(|file| file.warning.is_none());
    files
}

fn file_rows(report: &ApplyReport, is_wanted: fn(&AppliedFile) -> bool) -> Vec<Row> {
    report
        .files
        .iter()
        .filter(|file| is_wanted(file))
        .map(|file| text::row(describe_file(file), style::PLAIN))
        .collect()
}

async fn keep_as_branch(ui: &Ui, session_id: SessionId, branch: &str) -> FlowResult {
    let kept = ui.call(worktree::KEEP, Keep { session_id, branch: branch.to_owned(), message: None }).await?;
    ui.note(&describe_kept(branch, &kept));
    Ok(())
}

/// Adds `text` to the transcript, with the engine's `sentences` under it.
fn note(ui: &Ui, text: &str, sentences: &[String]) {
    let lines: Vec<_> = [text.into()].into_iter().chain(sentences.iter().map(|it| translate(it))).collect();
    ui.note(&lines.join("\n"));
}

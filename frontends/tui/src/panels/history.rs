//! `/history`, `/rewind`, `/fork` and `/edit`: going back to an earlier prompt.

use mcode_client::plain_text;
use mcode_client::rewind::describe_file;
use mcode_language::{t, translate};
use mcode_protocol::acp;
use mcode_protocol::ext::changes::{self, PreviewRewind};
use mcode_protocol::ext::history::{self, OnConflict, PastPrompt, Rewind, RewindReport, RewindScope, RewoundFile};
use mcode_protocol::ext::session::OpenMeta;
use mcode_protocol::v2::{ContentBlock, EmbeddedResourceResource};

use super::diff;
use crate::text::{self, Row};
use crate::widgets::{Choice, Item, List, ListEvent, Menu};
use crate::{FlowResult, SessionChoice, Ui, format, style};

const MAX_PROMPT_ROWS: usize = 6;

#[derive(Clone, Copy)]
enum RewindAction {
    Rewind(RewindScope),
    Fork,
    ShowDiff,
}

/// A point to go back to, or to fork from.
#[derive(Clone, Copy)]
enum HistoryPoint {
    /// Just before the prompt that has this entry id.
    Before(i64),
    Now,
    BeforeLastRewind,
}

pub async fn browse(ui: Ui, _: String) -> FlowResult {
    browse_prompts(&ui, t!("History")).await
}

pub async fn rewind(ui: Ui, argument: String) -> FlowResult {
    match argument.as_str() {
        "" => browse_prompts(&ui, t!("Go back to before")).await?,
        "undo" => {
            undo(&ui).await?;
        }
        _ => return Err(t!("/rewind takes nothing, or `undo`").into()),
    }
    Ok(())
}

pub async fn fork(ui: Ui, _: String) -> FlowResult {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let now = Item::new(t!("Now"), HistoryPoint::Now).detail(t!("keep the whole conversation"));
    let items = [now].into_iter().chain(history.prompts.iter().rev().map(item));
    match ui.pick(List::new(t!("Fork from now, or from before a prompt"), items).enter_label(t!("fork"))).await {
        Some(HistoryPoint::Before(entry)) => {
            let preview = preview(&ui, Some(entry), RewindScope::Conversation).await?;
            fork_before(&ui, Some(entry), &preview.prompt).await
        }
        Some(_) => fork_before(&ui, None, &[]).await,
        None => Ok(()),
    }
}

/// It always asks, because Esc Esc leads here, and people press Esc more often than they mean to.
pub async fn edit(ui: Ui, _: String) -> FlowResult {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let last = history.prompts.last().ok_or(t!("There is no message to edit yet"))?;
    preview_and_ask(&ui, last.entry).await.map(drop)
}

/// Lists the session's prompts, until the user has gone back to one or closes the list.
async fn browse_prompts(ui: &Ui, title: &str) -> FlowResult {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let undoing =
        history.can_undo_rewind.then(|| Item::new(t!("Undo the last rewind"), HistoryPoint::BeforeLastRewind));
    let items = history.prompts.iter().rev().map(item).chain(undoing);
    let list = ui.open(List::new(title, items).enter_label(t!("preview")).when_empty(t!("No message yet")));
    while let Some(picked) = list.next().await {
        let done = match picked {
            ListEvent::Picked(HistoryPoint::Before(entry)) => preview_and_ask(ui, entry).await?,
            ListEvent::Picked(_) => undo(ui).await?,
            _ => false,
        };
        if done {
            break;
        }
    }
    Ok(())
}

fn item(prompt: &PastPrompt) -> Item<HistoryPoint> {
    let time = jiff::Timestamp::from_millisecond(prompt.at).map(|time| format::ago(&time.to_string())).ok();
    let files = (prompt.changed_files > 0).then(|| t!("{files} changed", files = count_files(prompt.changed_files)));
    let attached = match prompt.attachments {
        0 => None,
        1 => Some(t!("1 attachment").to_owned()),
        count => Some(t!("{count} attachments", count = count)),
    };
    let summary = if prompt.summary.is_empty() { t!("(no text)") } else { &prompt.summary };
    Item::new(summary, HistoryPoint::Before(prompt.entry))
        .detail([time, files, attached].into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

fn count_files(count: usize) -> String {
    if count == 1 { t!("1 file").to_owned() } else { t!("{count} files", count = count) }
}

fn count_messages(count: usize) -> String {
    if count == 1 { t!("1 message").to_owned() } else { t!("{count} messages", count = count) }
}

/// Previews going back to before a prompt, and does what the user then chooses. Returns `false` if they back out.
async fn preview_and_ask(ui: &Ui, entry: i64) -> FlowResult<bool> {
    let preview = preview(ui, Some(entry), RewindScope::Both).await?;
    let mut body = text::rows(&plain_text(&preview.prompt), style::PLAIN);
    if body.len() > MAX_PROMPT_ROWS {
        body.splice(MAX_PROMPT_ROWS - 1.., [text::row("…", style::DIM)]);
    }
    body.push(Row::default());
    body.extend(file_rows(&preview));
    if ui.with(|app| app.chat.is_busy()) {
        ui.show(t!("Stop the turn to go back to before this"), body).await;
        return Ok(false);
    }
    loop {
        let (actions, choices): (Vec<_>, Vec<_>) = rewind_choices(&preview).into_iter().unzip();
        let menu = Menu::new(t!("Go back to before this message?"), body.clone(), choices);
        match ui.choose(menu).await.map(|index| actions[index]) {
            Some(RewindAction::Rewind(scope)) => {
                let conflicts = if scope == RewindScope::Conversation { 0 } else { preview.conflicts() };
                return apply_rewind(ui, Some(entry), scope, conflicts).await;
            }
            Some(RewindAction::Fork) => return fork_before(ui, Some(entry), &preview.prompt).await.map(|()| true),
            Some(RewindAction::ShowDiff) => show_diff(ui, Some(entry)).await?,
            None => return Ok(false),
        }
    }
}

fn restores_files(preview: &RewindReport) -> bool {
    preview.files.iter().any(|file| file.skipped.is_none())
}

fn rewind_choices(preview: &RewindReport) -> Vec<(RewindAction, Choice)> {
    let dropped = t!("takes back {messages}", messages = count_messages(preview.dropped_prompts));
    let rewind = |scope, choice| (RewindAction::Rewind(scope), choice);
    let fork = Choice::new(t!("Fork a new session from here")).detail(t!("this one and the files stay"));
    if !restores_files(preview) {
        let edit = Choice::new(t!("Go back and edit this message")).detail(dropped);
        return vec![rewind(RewindScope::Conversation, edit), (RewindAction::Fork, fork)];
    }
    vec![
        rewind(RewindScope::Both, Choice::new(t!("Restore the conversation and the files")).detail(dropped)),
        rewind(RewindScope::Conversation, Choice::new(t!("Restore only the conversation"))),
        rewind(RewindScope::Files, Choice::new(t!("Restore only the files"))),
        (RewindAction::Fork, fork),
        (RewindAction::ShowDiff, Choice::new(t!("Show the diff first"))),
    ]
}

/// Shows what going back to before `entry` would do to the files. With `None`, it is undoing the last rewind.
async fn show_diff(ui: &Ui, entry: Option<i64>) -> FlowResult {
    let request = PreviewRewind { session_id: ui.session_id().await, to: entry, undo: entry.is_none() };
    let planned = ui.call(changes::PREVIEW_REWIND, request).await?;
    diff::preview(ui, t!("What this would change"), planned.files, &planned.not_covered, None).await;
    Ok(())
}

/// Previews undoing the last rewind, and does it if the user agrees. Returns whether it did.
async fn undo(ui: &Ui) -> FlowResult<bool> {
    let preview = preview(ui, None, RewindScope::Undo).await?;
    let mut body = file_rows(&preview);
    if preview.dropped_prompts > 0 {
        let warning = t!("This takes back {messages}.", messages = count_messages(preview.dropped_prompts));
        body.push(text::row(warning, style::WARN));
    }
    loop {
        let show = restores_files(&preview).then(|| Choice::new(t!("Show the diff first")));
        let choices = [Choice::new(t!("Undo")), Choice::new(t!("Cancel"))].into_iter().chain(show);
        match ui.choose(Menu::new(t!("Undo the last rewind?"), body.clone(), choices).border(style::WARN)).await {
            Some(0) => return apply_rewind(ui, None, RewindScope::Undo, preview.conflicts()).await,
            Some(2) => show_diff(ui, None).await?,
            _ => return Ok(false),
        }
    }
}

/// Rewinds to before `entry`, reloads the transcript and reports the result. `entry` is `None` only for an undo.
///
/// `conflicts` counts the files that were edited since. If there are any, the user is asked first, and `false` is
/// returned if they back out.
async fn apply_rewind(ui: &Ui, entry: Option<i64>, scope: RewindScope, conflicts: usize) -> FlowResult<bool> {
    let Some(on_conflict) = ask_about_conflicts(ui, conflicts).await else { return Ok(false) };
    let session_id = ui.session_id().await;
    // This flow reloads the transcript itself, so that the notes below come after the replayed history.
    ui.with(|app| app.chat.is_rewinding = true);
    let rewind_and_reload = async {
        let rewind =
            Rewind { session_id: session_id.clone(), to: entry, scope, preview: false, conflicts: on_conflict };
        let report = ui.call(history::REWIND, rewind).await?;
        ui.open_session(SessionChoice::Existing(ui.session_id().await)).await.map(|()| report)
    };
    let result = rewind_and_reload.await;
    ui.with(|app| app.chat_mut(&session_id).is_rewinding = false);
    let report = result?;
    if !report.applied {
        return Err(t!("A file has changed since the preview, so nothing was rewound. Try again to see it.").into());
    }
    let (skipped, restored): (Vec<_>, Vec<_>) = report.files.iter().partition(|file| file.skipped.is_some());
    ui.note(&outcome(scope, restored.len()));
    if !skipped.is_empty() {
        let lines: Vec<_> = skipped.into_iter().map(describe_file).collect();
        ui.warn(&lines.join("\n"));
    }
    if scope != RewindScope::Files {
        restore_draft(ui, &report.prompt);
    }
    Ok(true)
}

fn outcome(scope: RewindScope, restored_files: usize) -> String {
    let files = count_files(restored_files);
    match scope {
        RewindScope::Undo if restored_files == 0 => t!("The rewind is undone.").to_owned(),
        RewindScope::Undo => t!("The rewind is undone, with {files}.", files = files),
        RewindScope::Files => t!("Restored {files}. /rewind undo takes that back.", files = files),
        _ if restored_files == 0 => t!("Rewound. /rewind undo takes that back.").to_owned(),
        _ => t!("Rewound, with {files}. /rewind undo takes that back.", files = files),
    }
}

/// Asks what to do with the files that were edited since, if there are any. Returns `None` if the user closes the menu.
async fn ask_about_conflicts(ui: &Ui, conflicts: usize) -> Option<OnConflict> {
    if conflicts == 0 {
        return Some(OnConflict::Refuse);
    }
    let title = t!("Later edits conflict in {files}", files = count_files(conflicts));
    let choices = [
        Choice::new(t!("Keep those edits")).detail(t!("restore the other files")),
        Choice::new(t!("Overwrite them")).detail(t!("/rewind undo brings them back")),
    ];
    let chosen = ui.choose(Menu::new(title, "", choices).border(style::WARN)).await?;
    Some(if chosen == 0 { OnConflict::Keep } else { OnConflict::Overwrite })
}

/// Switches to a fork that ends before the entry `before`, or that has everything if it is `None`.
/// `prompt` becomes the draft.
async fn fork_before(ui: &Ui, before: Option<i64>, prompt: &[ContentBlock]) -> FlowResult {
    let source = ui.session_id().await;
    if ui.with(|app| app.chat.is_busy()) {
        return Err(t!("Stop the turn before you fork").into());
    }
    let request = ui.with(|app| app.fork_request(source, &OpenMeta { before, ..app.open_meta_without_overrides() }));
    let fork = ui.call(acp::FORK_SESSION, request).await?;
    ui.open_session(SessionChoice::Existing(fork.session_id)).await?;
    ui.note(t!("This is a fork. The session that it came from is in /sessions, and the two share the files."));
    restore_draft(ui, prompt);
    Ok(())
}

/// Asks the engine what a rewind would do, without doing it.
async fn preview(ui: &Ui, to: Option<i64>, scope: RewindScope) -> FlowResult<RewindReport> {
    let rewind = Rewind { session_id: ui.session_id().await, to, scope, preview: true, conflicts: OnConflict::Refuse };
    Ok(ui.call(history::REWIND, rewind).await?)
}

fn file_rows(report: &RewindReport) -> Vec<Row> {
    let row = |file: &RewoundFile| match file {
        RewoundFile { conflict: true, .. } => text::row(describe_file(file), style::BAD),
        RewoundFile { skipped: Some(_), .. } => text::row(describe_file(file), style::WARN),
        _ => text::row(describe_file(file), style::PLAIN),
    };
    let mut rows: Vec<_> = report.files.iter().map(row).collect();
    if rows.is_empty() {
        rows.push(text::row(t!("No file would change."), style::DIM));
    }
    rows.extend(report.not_covered.iter().map(|warning| text::row(translate(warning).into_owned(), style::DIM)));
    rows
}

/// Puts an earlier prompt back into the composer.
///
/// The composer holds only text and images, so a file that another client attached becomes an `@` mention or its text.
fn restore_draft(ui: &Ui, prompt: &[ContentBlock]) {
    let is_mentioned = |name: &str| {
        prompt
            .iter()
            .any(|block| matches!(block, ContentBlock::Text(it) if it.text.contains('@') && it.text.contains(name)))
    };
    let as_typed = |block: &ContentBlock| match block {
        ContentBlock::ResourceLink(link) => {
            match url::Url::parse(&link.uri).ok().and_then(|url| url.to_file_path().ok()) {
                Some(path) if is_mentioned(&path.file_name()?.to_string_lossy()) => None,
                Some(path) => Some(format!("@\"{}\"", path.display()).into()),
                None => Some(link.uri.clone().into()),
            }
        }
        ContentBlock::Resource(embedded) => match &embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => Some(file.text.clone().into()),
            _ => None,
        },
        other => Some(other.clone()),
    };
    let blocks: Vec<_> = prompt.iter().filter_map(as_typed).collect();
    ui.with(|app| app.restore_draft(&blocks));
}

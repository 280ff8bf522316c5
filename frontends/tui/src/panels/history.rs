//! `/history`, `/rewind`, `/fork` and `/edit`: going back to an earlier prompt.

use mcode_protocol::acp;
use mcode_protocol::ext::history::{self, OnConflict, PastPrompt, Rewind, RewindReport, RewindScope, RewoundFile};
use mcode_protocol::ext::session::OpenMeta;
use mcode_protocol::v2::{ContentBlock, EmbeddedResourceResource};

use super::leaving;
use crate::composer::plain_text;
use crate::text::{self, Row};
use crate::widgets::{Choice, Item, List, Menu, Picked};
use crate::{Opening, Outcome, Ui, format, style};

const MAX_PROMPT_ROWS: usize = 6;

#[derive(Clone, Copy)]
enum Step {
    Rewind(RewindScope),
    Fork,
}

/// A row of the list.
#[derive(Clone, Copy)]
enum Place {
    Before(i64),
    Now,
    BeforeLastRewind,
}

pub async fn browse(ui: Ui, _: String) -> Outcome {
    choose(&ui, "History").await
}

pub async fn rewind(ui: Ui, argument: String) -> Outcome {
    match argument.as_str() {
        "" => choose(&ui, "Go back to before").await,
        "undo" => undo(&ui).await.map(drop),
        _ => Err("/rewind takes nothing, or `undo`".into()),
    }
}

pub async fn fork(ui: Ui, _: String) -> Outcome {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let now = Item::new("Now", Place::Now).detail("keep the whole conversation");
    let items = [now].into_iter().chain(history.prompts.iter().rev().map(item));
    match ui.pick(List::new("Fork from now, or from before a prompt", items).enter("fork")).await {
        Some(Place::Before(entry)) => {
            let preview = preview(&ui, Some(entry), RewindScope::Conversation).await?;
            fork_before(&ui, Some(entry), &preview.prompt).await
        }
        Some(_) => fork_before(&ui, None, &[]).await,
        None => Ok(()),
    }
}

pub async fn edit(ui: Ui, _: String) -> Outcome {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let last = history.prompts.last().ok_or("There is no message to edit yet")?;
    match last.changed_files {
        0 => go_back(&ui, Some(last.entry), RewindScope::Conversation, 0).await.map(drop),
        _ => offer(&ui, last.entry).await.map(drop),
    }
}

async fn choose(ui: &Ui, title: &str) -> Outcome {
    let history = ui.call(history::LIST, ui.in_session().await).await?;
    let undoing = history.can_undo_rewind.then(|| Item::new("Undo the last rewind", Place::BeforeLastRewind));
    let items = history.prompts.iter().rev().map(item).chain(undoing);
    let list = ui.open(List::new(title, items).enter("preview").when_empty("No message yet"));
    while let Some(picked) = list.next().await {
        let done = match picked {
            Picked::Item(Place::Before(entry)) => offer(ui, entry).await?,
            Picked::Item(_) => undo(ui).await?,
            _ => false,
        };
        if done {
            break;
        }
    }
    Ok(())
}

fn item(prompt: &PastPrompt) -> Item<Place> {
    let time = jiff::Timestamp::from_millisecond(prompt.at).map(|time| format::ago(&time.to_string())).ok();
    let files = (prompt.changed_files > 0).then(|| format::plural(prompt.changed_files, "file") + " changed");
    let attached = (prompt.attachments > 0).then(|| format::plural(prompt.attachments, "attachment"));
    let summary = if prompt.summary.is_empty() { "(no text)" } else { &prompt.summary };
    Item::new(summary, Place::Before(prompt.entry))
        .detail([time, files, attached].into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

/// Previews going back to before a prompt, and does what the user then chooses. Returns whether they chose anything.
async fn offer(ui: &Ui, entry: i64) -> Outcome<bool> {
    let preview = preview(ui, Some(entry), RewindScope::Both).await?;
    let mut body = text::rows(&plain_text(&preview.prompt), style::PLAIN);
    if body.len() > MAX_PROMPT_ROWS {
        body.splice(MAX_PROMPT_ROWS - 1.., [text::row("…", style::DIM)]);
    }
    body.push(Row::default());
    body.extend(file_rows(&preview));
    if ui.with(|app| app.chat.is_busy()) {
        ui.show("Stop the turn to go back to before this", body).await;
        return Ok(false);
    }
    let dropped = format!("takes back {}", format::plural(preview.dropped_prompts, "message"));
    let mut steps = vec![
        (Step::Rewind(RewindScope::Both), Choice::new("Restore the conversation and the files").detail(&dropped)),
        (Step::Rewind(RewindScope::Files), Choice::new("Restore only the files")),
    ];
    let restores_files = preview.files.iter().any(|file| file.skipped.is_none());
    let conversation = match restores_files {
        true => Choice::new("Restore only the conversation"),
        false => Choice::new("Go back and edit this message").detail(dropped),
    };
    steps.retain(|_| restores_files);
    steps.insert(usize::from(restores_files), (Step::Rewind(RewindScope::Conversation), conversation));
    steps.push((Step::Fork, Choice::new("Fork a new session from here").detail("this one and the files stay")));
    let (steps, choices): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    match ui.choose(Menu::new("Go back to before this message?", body, choices)).await.map(|index| steps[index]) {
        Some(Step::Rewind(RewindScope::Conversation)) => go_back(ui, Some(entry), RewindScope::Conversation, 0).await,
        Some(Step::Rewind(scope)) => go_back(ui, Some(entry), scope, preview.conflicts()).await,
        Some(Step::Fork) => fork_before(ui, Some(entry), &preview.prompt).await.map(|()| true),
        None => Ok(false),
    }
}

async fn undo(ui: &Ui) -> Outcome<bool> {
    let preview = preview(ui, None, RewindScope::Undo).await?;
    let mut body = file_rows(&preview);
    if preview.dropped_prompts > 0 {
        body.push(text::row(
            format!("This takes back {}.", format::plural(preview.dropped_prompts, "message")),
            style::WARN,
        ));
    }
    match ui.confirm("Undo the last rewind?", body, "Undo").await {
        true => go_back(ui, None, RewindScope::Undo, preview.conflicts()).await,
        false => Ok(false),
    }
}

/// Returns false if the user backs out over a conflict.
async fn go_back(ui: &Ui, entry: Option<i64>, scope: RewindScope, conflicts: usize) -> Outcome<bool> {
    let Some(on_conflict) = decide(ui, conflicts).await else { return Ok(false) };
    // The transcript is reloaded here, and not on the engine's word, so that what is said next comes after it.
    ui.with(|app| app.rewinding = true);
    let done = async {
        let rewind =
            Rewind { session_id: ui.session().await, to: entry, scope, preview: false, conflicts: on_conflict };
        let report = ui.call(history::REWIND, rewind).await?;
        ui.open_session(Opening::Session(ui.session().await)).await.map(|()| report)
    };
    let report = done.await;
    ui.with(|app| app.rewinding = false);
    let report = report?;
    if !report.applied {
        return Err("A file has changed since the preview, so nothing was rewound. Try again to see it.".into());
    }
    let (skipped, restored): (Vec<_>, Vec<_>) = report.files.iter().partition(|file| file.skipped.is_some());
    let files =
        if restored.is_empty() { String::new() } else { format!(", with {}", format::plural(restored.len(), "file")) };
    ui.note(&match scope {
        RewindScope::Undo => format!("The rewind is undone{files}."),
        RewindScope::Files => {
            format!("Restored {}. /rewind undo takes that back.", format::plural(restored.len(), "file"))
        }
        RewindScope::Conversation | RewindScope::Both => format!("Rewound{files}. /rewind undo takes that back."),
    });
    if !skipped.is_empty() {
        let lines: Vec<_> = skipped.iter().map(ToString::to_string).collect();
        ui.with(|app| app.chat.transcript.warn(&lines.join("\n")));
    }
    if scope != RewindScope::Files {
        restore_draft(ui, &report.prompt);
    }
    Ok(true)
}

async fn decide(ui: &Ui, conflicts: usize) -> Option<OnConflict> {
    if conflicts == 0 {
        return Some(OnConflict::Refuse);
    }
    let title = format!("Later edits conflict in {}", format::plural(conflicts, "file"));
    let choices = [
        Choice::new("Keep those edits").detail("restore the other files"),
        Choice::new("Overwrite them").detail("/rewind undo brings them back"),
    ];
    Some([OnConflict::Keep, OnConflict::Overwrite][ui.choose(Menu::new(title, "", choices).tone(style::WARN)).await?])
}

async fn fork_before(ui: &Ui, before: Option<i64>, prompt: &[ContentBlock]) -> Outcome {
    let source = ui.session().await;
    if ui.with(|app| app.chat.is_busy()) {
        return Err("Stop the turn before you fork".into());
    } else if !leaving::is_allowed(ui).await {
        return Ok(());
    }
    let request = ui.with(|app| app.fork_request(source, &OpenMeta { before, ..app.reopening() }));
    let fork = ui.call(acp::FORK_SESSION, request).await?;
    ui.open_session(Opening::Session(fork.session_id)).await?;
    ui.note("This is a fork. The session that it came from is in /sessions, and the two share the files.");
    restore_draft(ui, prompt);
    Ok(())
}

async fn preview(ui: &Ui, to: Option<i64>, scope: RewindScope) -> Outcome<RewindReport> {
    let rewind = Rewind { session_id: ui.session().await, to, scope, preview: true, conflicts: OnConflict::Refuse };
    Ok(ui.call(history::REWIND, rewind).await?)
}

fn file_rows(report: &RewindReport) -> Vec<Row> {
    let row = |file: &RewoundFile| match file {
        RewoundFile { conflict: true, .. } => text::row(file.to_string(), style::BAD),
        RewoundFile { skipped: Some(_), .. } => text::row(file.to_string(), style::WARN),
        _ => text::row(file.to_string(), style::PLAIN),
    };
    let none = report.files.is_empty().then(|| text::row("No file would change.", style::DIM));
    report
        .files
        .iter()
        .map(row)
        .chain(none)
        .chain(report.not_covered.iter().map(|gap| text::row(gap.clone(), style::DIM)))
        .collect()
}

/// The composer holds text and images, so a file that another client attached returns as a mention or as its text.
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

//! Renders a stored session as Markdown.

use mcode_agent::{AttachmentBody, CallOutcome, CallRecord, Entry, Failure, Prompt};
use mcode_host::text::{fenced, one_line, plain};
use mcode_model::Content;
use mcode_session::storage_failure;
use mcode_store::{SessionRow, Store};
use serde_json::Value;

/// A page ends with the entry that takes it past this.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A line for each tool call.
    Brief,
    /// With what each call returned and changed.
    Full,
}

pub struct Page {
    pub markdown: String,
    /// The index of the entry with which the next page starts, or `None` on the last page.
    pub next: Option<usize>,
}

/// Renders one page of the session, starting at its entry with the index `from`. Paging keeps memory bounded for a
/// session of any size.
pub fn export(store: &Store, session: &SessionRow, from: usize, detail: Detail) -> Result<Page, Failure> {
    let mut markdown = if from == 0 { heading(session) } else { String::new() };
    let path = store.branch(session.head, |_| false).map_err(storage_failure)?;
    for (body, index) in store.bodies(path.get(from..).unwrap_or_default()).zip(from..) {
        if markdown.len() > PAGE_BYTES {
            return Ok(Page { markdown, next: Some(index) });
        }
        let text = match body {
            Ok(entry) => render(&entry, detail),
            Err(error) if error.is_lost_record() => "*An entry here is unreadable.*".to_owned(),
            Err(error) => return Err(storage_failure(error)),
        };
        if !text.trim().is_empty() {
            markdown.extend(["\n", plain(&text).trim_end(), "\n"]);
        }
    }
    Ok(Page { markdown, next: None })
}

fn heading(session: &SessionRow) -> String {
    let time = jiff::Timestamp::from_millisecond(session.created_at).unwrap_or_default().strftime("%Y-%m-%d %H:%M UTC");
    let title = session.title.as_deref().unwrap_or("Untitled");
    let model = session.model.as_ref().map(|model| format!("- Model: {}\n", inline_code(model))).unwrap_or_default();
    format!(
        "# {title}\n\n- Session: `{}`\n- Folder: {}\n{model}- Started: {time}\n",
        session.id,
        inline_code(&session.cwd)
    )
}

fn render(entry: &Entry, detail: Detail) -> String {
    match entry {
        Entry::Prompt(prompt) => format!("## User\n\n{}\n\n## mcode", render_prompt(prompt)),
        Entry::Reply { reply, .. } => {
            let programs = reply.calls().filter(|call| call.name == "run_code").filter_map(|call| {
                let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
                Some(format!("\n\n{}", fenced("js", arguments["code"].as_str()?)))
            });
            reply.text() + &programs.collect::<String>()
        }
        Entry::Result(record) => render_call(record, "", detail),
        Entry::InnerResult(record) => render_call(record, "↳ ", detail),
        Entry::Notice(notice) => format!("> {}", one_line(&notice.text, usize::MAX)),
        Entry::Compaction(compaction) if compaction.summary.is_some() => "*The context was compacted here.*".to_owned(),
        _ => String::new(),
    }
}

fn render_prompt(prompt: &Prompt) -> String {
    let named = prompt.attachments.iter().filter(|it| !matches!(it.body, AttachmentBody::Base64(_)));
    let attached = named.filter_map(|it| it.uri.as_deref()).map(|uri| format!("\n\nAttached: {}", inline_code(uri)));
    text_of(&prompt.content) + &attached.collect::<String>()
}

fn text_of(content: &[Content]) -> String {
    content.iter().map(|part| part.as_text().unwrap_or("[image]")).collect::<Vec<_>>().join("\n")
}

fn render_call(record: &CallRecord, prefix: &str, detail: Detail) -> String {
    let outcome = match record.outcome {
        CallOutcome::Succeeded => "",
        CallOutcome::Failed => " (failed)",
        CallOutcome::Refused => " (refused)",
        CallOutcome::Cancelled => " (cancelled)",
    };
    let mut parts = vec![format!("- {prefix}{}{outcome}", inline_code(&record.title))];
    if detail == Detail::Full {
        parts.extend(record.title.trim().contains('\n').then(|| fenced("", &record.title)));
        parts.extend(record.changes.iter().map(|change| fenced("diff", &change.patch())));
        parts.push(fenced("", &text_of(&record.result.content)));
    }
    parts.join("\n\n")
}

/// Formats `text` as inline code on one line, with more backticks around it than it contains in a row.
fn inline_code(text: &str) -> String {
    let text = one_line(text, 2000);
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        run => format!("{0} {text} {0}", "`".repeat(run + 1)),
    }
}

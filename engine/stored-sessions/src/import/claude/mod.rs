//! Claude Code's sessions: `projects/FOLDER/ID.jsonl`.
//!
//! A file is a tree. Each row names its parent, so a rewind leaves a dead branch, and the conversation is the path to
//! the last message. A reply is stored as one row for each block, and the results of its calls branch off that path.

mod rows;
mod user_text;

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::{ControlFlow, Range};
use std::path::Path;

use mcode_agent::{Entry, Failure};
use mcode_model::{Block, Content};
use serde::Deserialize;

use self::rows::{Part, Row};
use self::user_text::UserText;
use super::transcript::{CallOutput, Transcript, messages_of};
use super::{Found, Listing, Source, lines};

pub(super) fn list(folder: &Path) -> Result<Listing, Failure> {
    let projects = folder.join("projects");
    if !projects.is_dir() {
        return Err(Source::Claude.has_no_sessions_in(folder));
    }
    let mut problems = Vec::new();
    let mut files = lines::files_below(&projects, 1, &mut problems);
    // A session that has moved may be in two folders. The later file replaces the other below.
    files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    let mut sessions = HashMap::new();
    for file in files {
        let name = file.file_name().and_then(|name| name.to_str());
        // Older versions keep subagents beside their sessions.
        let Some(id) = name.and_then(|name| name.strip_suffix(".jsonl")).filter(|id| !id.starts_with("agent-")) else {
            continue;
        };
        let id = id.to_owned();
        match working_directory(&file, &mut problems) {
            Ok(Some(cwd)) => {
                sessions.insert(id.clone(), Found { id, cwd, file, ..Found::default() });
            }
            Ok(None) => {}
            Err(cause) => problems.push(lines::cannot_read(&file, cause)),
        }
    }
    Ok(Listing { sessions: sessions.into_values().collect(), problems })
}

/// The folder in which the session began. Returns `None` for a file without messages.
fn working_directory(file: &Path, problems: &mut Vec<String>) -> io::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Place {
        cwd: Option<String>,
    }
    let mut cwd = None;
    let unreadable = lines::read(file, |place: Place| {
        cwd = place.cwd;
        if cwd.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if cwd.is_none() {
        problems.extend(lines::describe_unreadable(file, &unreadable));
    }
    Ok(cwd)
}

pub(super) fn read(found: &Found, transcript: &mut Transcript) -> io::Result<()> {
    let mut tree = Tree::default();
    let mut given_title = None;
    let unreadable = lines::read(&found.file, |mut row: Row| {
        given_title = row.custom_title.take().or(given_title.take());
        transcript.title = row.generated_title().or(transcript.title.take());
        tree.add(row);
        ControlFlow::Continue(())
    })?;
    transcript.title = given_title.or(transcript.title.take());
    transcript.note_unreadable(&found.file, &unreadable);
    let mut reader = Reader { transcript, spans: HashMap::new(), preserved: None, has_bare_command: false };
    for index in tree.conversation() {
        reader.add(&mut tree, index);
    }
    reader.drop_bare_command();
    Ok(())
}

#[derive(Default)]
struct Tree {
    rows: Vec<Row>,
    by_uuid: HashMap<String, usize>,
    steps: Vec<Step>,
    /// For the index of each row of a reply, its step.
    step_of_row: HashMap<usize, usize>,
    step_of_call: HashMap<String, usize>,
    /// What the rows of the last step have in common. It is `None` once a prompt has followed them.
    open_reply: Option<String>,
}

/// A whole reply, and the results of its calls.
#[derive(Default)]
struct Step {
    blocks: Vec<Block>,
    outputs: Vec<CallOutput>,
}

impl Tree {
    fn add(&mut self, mut row: Row) {
        let Some(uuid) = row.uuid.clone() else { return };
        if row.is_sidechain == Some(true) || self.by_uuid.contains_key(&uuid) {
            return;
        }
        if row.is_reply() {
            let key = Some(row.reply_key());
            if self.open_reply != key {
                self.open_reply = key;
                self.steps.push(Step::default());
            }
            let step = self.steps.len() - 1;
            self.step_of_row.insert(self.rows.len(), step);
            for block in row.take_parts().into_iter().filter_map(Part::into_block) {
                if let Block::Call(call) = &block {
                    self.step_of_call.insert(call.id.clone(), step);
                }
                self.steps[step].blocks.push(block);
            }
        } else if row.kind == "user" {
            let outputs = row.take_outputs();
            if outputs.is_empty() {
                self.open_reply = None;
            }
            for output in outputs {
                if let Some(&step) = self.step_of_call.get(&output.call_id) {
                    self.steps[step].outputs.push(output);
                }
            }
        }
        self.by_uuid.insert(uuid, self.rows.len());
        self.rows.push(row);
    }

    /// The indices of the rows on the path to the last message, oldest first.
    fn conversation(&self) -> Vec<usize> {
        let mut path = Vec::new();
        let mut seen = HashSet::new();
        let mut next = self.rows.iter().rposition(|row| matches!(row.kind.as_str(), "user" | "assistant"));
        while let Some(index) = next
            && seen.insert(index)
        {
            path.push(index);
            let row = &self.rows[index];
            let parent = row.parent_uuid.as_ref().or(row.logical_parent_uuid.as_ref());
            // If the parent's line was unreadable, the row before it is the best guess.
            next = parent.and_then(|uuid| self.by_uuid.get(uuid).copied().or(index.checked_sub(1)));
        }
        path.reverse();
        path
    }
}

struct Reader<'a> {
    transcript: &'a mut Transcript,
    /// The entries that each row became, by its uuid. The rows of one reply share theirs.
    spans: HashMap<String, Range<usize>>,
    /// The entries that the compaction which is under way keeps beside its summary.
    preserved: Option<Range<usize>>,
    /// The last entry is a slash command that no reply has followed yet.
    has_bare_command: bool,
}

impl Reader<'_> {
    fn add(&mut self, tree: &mut Tree, index: usize) {
        let row = &mut tree.rows[index];
        self.transcript.note_time(row.timestamp.as_deref());
        let mut start = self.transcript.entries.len();
        if let Some(&step) = tree.step_of_row.get(&index) {
            // The first row of a reply brings all of it.
            let Step { blocks, outputs } = std::mem::take(&mut tree.steps[step]);
            self.has_bare_command = false;
            self.transcript.reply(blocks);
            outputs.into_iter().for_each(|output| self.transcript.result(output));
            self.transcript.close_calls();
            start = self.transcript.entries.iter().rposition(|it| matches!(it, Entry::Reply { .. })).unwrap_or(start);
        } else {
            self.add_other(row);
        }
        self.spans.insert(row.uuid.clone().unwrap_or_default(), start..self.transcript.entries.len());
    }

    fn add_other(&mut self, row: &mut Row) {
        if let Some((head, tail)) = row.preserved_segment() {
            self.preserved = self.spans.get(head).zip(self.spans.get(tail)).map(|(head, tail)| head.start..tail.end);
        }
        let content: Vec<Content> = row.take_parts().into_iter().filter_map(Part::into_content).collect();
        match row.kind.as_str() {
            "user" if row.is_compact_summary == Some(true) => {
                self.drop_bare_command();
                let preserved = self.preserved.take().and_then(|span| self.transcript.entries.get(span));
                let preserved = messages_of(preserved.unwrap_or_default());
                self.transcript.compact(Vec::new(), Content::text_of(&content), preserved);
            }
            "user" => self.add_user_content(content, row.is_meta == Some(true)),
            "assistant" if row.is_api_error_message == Some(true) => {
                self.drop_bare_command();
                self.transcript.warn(Content::text_of(&content));
            }
            "attachment" => {
                self.add_user_content(row.take_queued_prompt(), false);
                self.transcript.aside(row.attached_file().unwrap_or_default());
            }
            _ => {}
        }
    }

    /// `is_meta` marks content that Claude Code added, such as the text of a skill.
    fn add_user_content(&mut self, content: Vec<Content>, is_meta: bool) {
        let mut typed = Vec::new();
        let mut asides = Vec::new();
        let mut is_command = false;
        for part in content {
            let Content::Text(text) = part else {
                typed.push(part);
                continue;
            };
            match UserText::of(text) {
                UserText::Unwanted => {}
                UserText::Typed(text) if !is_meta => typed.push(Content::Text(text)),
                UserText::Typed(text) | UserText::Aside(text) => asides.push(text),
                UserText::Command(line) => {
                    is_command = true;
                    typed.push(Content::Text(line));
                }
            }
        }
        if !typed.is_empty() {
            self.drop_bare_command();
            self.transcript.prompt(typed);
            self.has_bare_command = is_command;
        }
        asides.into_iter().for_each(|text| self.transcript.aside(text));
    }

    /// A command that got no reply, such as `/model`, was for Claude Code and not for the model.
    fn drop_bare_command(&mut self) {
        if std::mem::take(&mut self.has_bare_command) {
            self.transcript.drop_turns(1);
        }
    }
}

//! Codex's sessions: `sessions/YEAR/MONTH/DAY/rollout-TIME-ID.jsonl`.
//!
//! A fork, and a session that was rewound, start a new file that names the part of an earlier file which comes before
//! it. After a rewind the session keeps its id, and the file is `rollout-TIME-ID_PART.jsonl`.

mod items;

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use mcode_agent::Failure;
use serde::Deserialize;
use serde_json::Value;

use super::transcript::Transcript;
use super::{Found, Listing, Source, lines};

const UUID_BYTES: usize = 36;

/// The start of an earlier file, with which a session begins.
pub(super) struct Base {
    /// It is `None` if the file has been deleted.
    file: Option<PathBuf>,
    /// The ordinal of the first line that is not part of it.
    end: u64,
}

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    ordinal: Option<u64>,
    timestamp: Option<String>,
    #[serde(default)]
    payload: Value,
    #[serde(default)]
    metadata: Value,
}

/// What the first lines of a file say about it.
struct Rollout {
    file: PathBuf,
    session: String,
    cwd: String,
    /// The id of the file that comes before it, and where that ends.
    base: Option<(String, u64)>,
    is_subagent: bool,
    archived: bool,
}

pub(super) fn list(folder: &Path) -> Result<Listing, Failure> {
    let places = [(folder.join("sessions"), false), (folder.join("archived_sessions"), true)];
    if !places.iter().any(|(place, _)| place.is_dir()) {
        return Err(Source::Codex.has_no_sessions_in(folder));
    }
    let mut problems = Vec::new();
    let mut rollouts = HashMap::new();
    for (place, archived) in places {
        for file in lines::files_below(&place, 3, &mut problems) {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name.ends_with(".jsonl.zst") && !file.with_extension("").exists() {
                problems.push(lines::cannot_read(&file, "it is compressed; unpack it with `zstd -d`"));
            }
            let Some(stem) = name.strip_suffix(".jsonl") else { continue };
            let id = mcode_host::text::tail(stem, UUID_BYTES).to_owned();
            match Rollout::of(&file, &id, archived) {
                Ok(rollout) => {
                    rollouts.insert(id, rollout);
                }
                Err(cause) => problems.push(lines::cannot_read(&file, cause)),
            }
        }
    }
    // Ids begin with their time, so the greatest among a session's files is its present one.
    let mut in_order: Vec<_> = rollouts.iter().filter(|(_, rollout)| !rollout.is_subagent).collect();
    in_order.sort_by_key(|(id, rollout)| (**id != rollout.session, *id));
    let present: HashMap<_, _> = in_order.into_iter().map(|(_, rollout)| (&rollout.session, rollout)).collect();
    let mut names = session_names(folder);
    let sessions = present.into_values().map(|rollout| Found {
        id: rollout.session.clone(),
        cwd: rollout.cwd.clone(),
        file: rollout.file.clone(),
        bases: bases_of(rollout, &rollouts),
        title: names.remove(&rollout.session),
        archived: rollout.archived,
        times: None,
    });
    Ok(Listing { sessions: sessions.collect(), problems })
}

impl Rollout {
    /// The first line describes the file. If that is unreadable, the first turn still tells the folder.
    fn of(file: &Path, file_id: &str, archived: bool) -> io::Result<Self> {
        let mut found = None;
        lines::read(file, |line: Line| {
            if !matches!(line.kind.as_str(), "session_meta" | "turn_context") {
                return ControlFlow::Continue(());
            }
            let about = &line.payload;
            let base = &about["history_base"];
            found = about["cwd"].as_str().map(|cwd| Self {
                file: file.to_owned(),
                session: about["id"].as_str().unwrap_or(file_id).to_owned(),
                cwd: cwd.to_owned(),
                base: base["thread_id"].as_str().map(str::to_owned).zip(base["end_ordinal_exclusive"].as_u64()),
                is_subagent: about["source"].get("subagent").is_some(),
                archived,
            });
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        found.ok_or_else(|| io::Error::other("no line of it names a working directory"))
    }
}

fn bases_of(rollout: &Rollout, rollouts: &HashMap<String, Rollout>) -> Vec<Base> {
    let mut bases = Vec::new();
    let mut next = rollout.base.as_ref();
    let mut end = u64::MAX;
    // The length is checked in case damaged files name each other.
    while let Some((id, base_end)) = next
        && bases.len() < rollouts.len()
    {
        let base = rollouts.get(id);
        end = end.min(*base_end);
        bases.push(Base { file: base.map(|base| base.file.clone()), end });
        next = base.and_then(|base| base.base.as_ref());
    }
    bases.reverse();
    bases
}

/// The names that the user gave to sessions, by id.
fn session_names(folder: &Path) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct Name {
        id: String,
        thread_name: String,
    }
    let mut names = HashMap::new();
    // The file exists only once a session has been named, and without a name the first prompt is the title.
    let _ = lines::read(&folder.join("session_index.jsonl"), |name: Name| {
        names.insert(name.id, name.thread_name);
        ControlFlow::Continue(())
    });
    names
}

pub(super) fn read(found: &Found, transcript: &mut Transcript) -> io::Result<()> {
    for base in &found.bases {
        match &base.file {
            Some(file) => read_file(file, base.end, transcript)?,
            None => {
                transcript.problems.push(format!("the start of {} is in a file that is gone", found.file.display()))
            }
        }
    }
    read_file(&found.file, u64::MAX, transcript)
}

fn read_file(file: &Path, end: u64, transcript: &mut Transcript) -> io::Result<()> {
    let unreadable = lines::read(file, |line: Line| {
        if line.ordinal.is_some_and(|ordinal| ordinal >= end) {
            return ControlFlow::Break(());
        }
        let payload = &line.payload;
        match line.kind.as_str() {
            // The model's summary is stored again with the compaction that follows.
            "response_item" if line.metadata["compaction_output"] == true => {}
            "response_item" => {
                transcript.note_time(line.timestamp.as_deref());
                items::add(payload, transcript);
            }
            "compacted" => items::add_compaction(payload, transcript),
            "event_msg" if payload["type"] == "thread_rolled_back" => {
                let turns = payload["num_turns"].as_u64().and_then(|turns| usize::try_from(turns).ok());
                transcript.drop_turns(turns.unwrap_or(0));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    transcript.note_unreadable(file, &unreadable);
    Ok(())
}

//! Stores a session of another agent, or adds what is new in it to an earlier import.
//!
//! Invariants: a session is written in one transaction, and what was done with it in mcode is never overwritten. If
//! both agents have gone on with it, the other agent's version becomes a further copy, `ID-2`.

use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use mcode_agent::{Entry, Failure, FailureKind};
use mcode_host::text::{head, one_line};
use mcode_session::{Engine, blocking, storage_failure};
use mcode_store::{NewSession, SessionChange, SessionRow, Store};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cleaning::Cleaner;
use super::transcript::Transcript;
use super::{Found, Source, lines};

const RECEIPT_KEY: &str = "own/imported";
/// Release 0.1.0 left this `true` in a session whose import was interrupted.
const UNFINISHED_KEY: &str = "own/importing";
const MAX_TITLE_BYTES: usize = 300;

pub(super) enum Outcome {
    /// It has no messages, or cannot be read.
    LeftOut,
    Known,
    Written {
        id: String,
        is_new: bool,
        updated_at: i64,
    },
}

/// What an import wrote. It is stored with the session.
#[derive(Serialize, Deserialize)]
struct Receipt {
    file: FileVersion,
    entries: usize,
    /// The hash of the entries, before they were cleaned.
    digest: String,
    updated_at: i64,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct FileVersion {
    bytes: u64,
    modified_ms: i64,
}

/// The latest copy of a session that an earlier import made.
struct EarlierCopy {
    number: usize,
    row: SessionRow,
    /// It is `None` for a copy by release 0.1.0.
    receipt: Option<Receipt>,
}

pub(super) async fn bring_up_to_date(
    engine: &Arc<Engine>,
    source: Source,
    found: Found,
    cleaner: &mut Cleaner,
    problems: &mut Vec<String>,
) -> Result<Outcome, Failure> {
    let earlier = latest_copy(engine, &found.id).await?;
    let found = Arc::new(found);
    let (file, mut transcript) = match read_if_changed(source, &found, earlier.as_ref()).await {
        Ok(Some(read)) => read,
        Ok(None) => return Ok(Outcome::Known),
        Err(cause) => {
            problems.push(lines::cannot_read(&found.file, cause));
            return Ok(Outcome::LeftOut);
        }
    };
    problems.append(&mut transcript.problems);
    if !transcript.has_messages() {
        return Ok(Outcome::LeftOut);
    }
    let (created_at, updated_at) = found.times.or(transcript.times).unwrap_or((file.modified_ms, file.modified_ms));
    let receipt = Receipt { file, entries: transcript.entries.len(), digest: digest(&transcript.entries), updated_at };

    let mut number = 1;
    // The lock of the earlier copy, and how many of its entries stay, if that copy is the one to write to.
    let mut in_place = None;
    if let Some(EarlierCopy { number: latest, row, receipt: Some(old) }) = &earlier {
        if old.digest == receipt.digest {
            return Ok(Outcome::Known);
        }
        let lock = engine.store().try_lock_session(&row.id).map_err(storage_failure)?;
        number = *latest;
        if lock.is_some() && engine.with_store(|store| is_untouched(store, &row.id, old)).await? {
            let only_grew = transcript.entries.get(..old.entries).is_some_and(|start| digest(start) == old.digest);
            in_place = Some((lock, if only_grew { old.entries } else { 0 }));
        } else {
            number += 1;
        }
    }

    transcript.title = found.title.clone().or(transcript.title);
    let transcript = cleaner.clean(transcript, &found.cwd).await;
    let kept = in_place.as_ref().map_or(0, |(_, kept)| *kept);
    let mut changes = changes_for(&transcript, kept, &receipt, created_at)?;
    let id = copy_id(&found.id, number);
    if in_place.is_some() {
        engine.with_store(|store| store.commit(&id, &changes)).await?;
    } else {
        changes.push(SessionChange::Archived(found.archived));
        let title = title_of(&transcript, source);
        let new = NewSession { id: &id, cwd: &found.cwd, title: Some(&title), ..NewSession::default() };
        // Another import may have got there first.
        if !engine.with_store(|store| store.create_unless_present(&new, &changes)).await? {
            return Ok(Outcome::Known);
        }
    }
    Ok(Outcome::Written { id, is_new: in_place.is_none(), updated_at })
}

/// Returns `None` if the session's file cannot have anything that the `earlier` copy lacks.
async fn read_if_changed(
    source: Source,
    found: &Arc<Found>,
    earlier: Option<&EarlierCopy>,
) -> std::io::Result<Option<(FileVersion, Transcript)>> {
    let file = FileVersion::of(&found.file)?;
    let may_have_news = |copy: &EarlierCopy| copy.receipt.as_ref().is_some_and(|receipt| receipt.file != file);
    if !earlier.is_none_or(may_have_news) {
        return Ok(None);
    }
    let found = found.clone();
    let transcript = blocking(move || source.read(&found)).await?;
    Ok(Some((file, transcript)))
}

/// The changes that store `transcript` in a session which has its first `kept` entries already.
fn changes_for(
    transcript: &Transcript,
    kept: usize,
    receipt: &Receipt,
    created_at: i64,
) -> Result<Vec<SessionChange>, Failure> {
    let mut changes = Vec::new();
    if kept == 0 {
        changes.push(SessionChange::Head(None));
    }
    for entry in &transcript.entries[kept..] {
        changes.push(SessionChange::Entry { kind: entry.kind().to_owned(), body: to_json(entry)? });
    }
    changes.push(SessionChange::State { key: RECEIPT_KEY.to_owned(), value: to_json(receipt)? });
    changes.push(SessionChange::Times { created: created_at, updated: receipt.updated_at });
    Ok(changes)
}

fn copy_id(original: &str, number: usize) -> String {
    if number == 1 { original.to_owned() } else { format!("{original}-{number}") }
}

async fn latest_copy(engine: &Arc<Engine>, original: &str) -> Result<Option<EarlierCopy>, Failure> {
    let unfinished = engine.with_store(|store| store.state(original, UNFINISHED_KEY)).await?;
    if unfinished.is_some_and(|value| value == "true") {
        let engine = engine.clone();
        let id = original.to_owned();
        blocking(move || engine.store().delete(&id).map_err(storage_failure)).await?;
    }
    let find = |store: &Store| {
        let mut latest = None;
        for number in 1.. {
            let Some(row) = store.session(&copy_id(original, number))? else { break };
            let receipt = store.state(&row.id, RECEIPT_KEY)?.and_then(|json| serde_json::from_str(&json).ok());
            latest = Some(EarlierCopy { number, row, receipt });
        }
        Ok(latest)
    };
    engine.with_store(find).await
}

/// Whether the session `id` has been neither continued nor rewound since the import that wrote `receipt`.
fn is_untouched(store: &Store, id: &str, receipt: &Receipt) -> mcode_store::Result<bool> {
    let Some(row) = store.session(id)? else { return Ok(false) };
    Ok(row.updated_at == receipt.updated_at && store.branch(row.head, |_| false)?.len() == receipt.entries)
}

fn title_of(transcript: &Transcript, source: Source) -> String {
    let prompts = transcript.entries.iter().filter_map(|entry| match entry {
        Entry::Prompt(prompt) => Some(prompt.text()),
        _ => None,
    });
    let texts = transcript.title.clone().into_iter().chain(prompts);
    let mut titles = texts.map(|text| one_line(head(&text, 4096), MAX_TITLE_BYTES));
    titles.find(|title| !title.is_empty()).unwrap_or_else(|| format!("From {}", source.name()))
}

fn digest(entries: &[Entry]) -> String {
    let mut hasher = Sha256::new();
    for entry in entries {
        hasher.update(serde_json::to_vec(entry).unwrap_or_default());
    }
    hex::encode(hasher.finalize())
}

fn to_json(value: &impl Serialize) -> Result<String, Failure> {
    serde_json::to_string(value).map_err(|cause| Failure::new(FailureKind::Internal, cause))
}

impl FileVersion {
    fn of(path: &Path) -> std::io::Result<Self> {
        let metadata = path.metadata()?;
        let age = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Self { bytes: metadata.len(), modified_ms: i64::try_from(age.as_millis()).unwrap_or(i64::MAX) })
    }
}

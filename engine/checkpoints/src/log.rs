//! The list of a session's checkpoint records, oldest first. Rewinds are recorded in it too.
//!
//! These types are stored, so a change to how one is serialised is a change of storage format.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use mcode_agent::{EntryId, Failure};
use mcode_host::path::resolve;
use mcode_session::{Session, storage_failure};
use mcode_store::Store;
use serde::{Deserialize, Serialize};

use crate::repository::RepositoryChange;
use crate::store::BlobStore;
use crate::unlisted::Confidence;
use crate::version::{FileVersion, involves_file_or_link};

const LENGTH_KEY: &str = "checkpoints";
/// A record with more changed paths than this is updated by amendments, not by storing all of it again.
const MAX_CHANGES_TO_REWRITE: usize = 32;
const MAX_DISPLACED: usize = 8;

/// The file changes of one rewind, or of the work between one prompt and the next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The session's latest history entry when the record began. The record belongs to the last prompt up to that
    /// entry.
    pub entry: Option<EntryId>,
    /// The session's working directory at that time, with symbolic links resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    pub is_rewind: bool,
    pub changes: BTreeMap<PathBuf, Change>,
    /// Sentences for the user about changes that this record may have missed.
    #[serde(rename = "gaps")]
    pub coverage_warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepositoryChange>,
    /// Whether the workspace was scanned before the turn's commands, but has not yet been scanned after them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unfinished: bool,
    /// What release 0.1.0 stored in place of `is_unfinished`: the generation and the time of the first scan.
    #[serde(default, skip_serializing, rename = "awaits_scan")]
    pub legacy_baseline: Option<(i64, SystemTime)>,
    /// How many amendments this value already includes. See [`RecordLog::amend`].
    #[serde(default)]
    pub amendments: usize,
}

/// How one path changed during a record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub before: FileVersion,
    pub after: FileVersion,
    /// Whether part of the change may be the work of the user or of another session.
    #[serde(rename = "foreign", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
    /// The other session that took part in the change, if one is known to have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// How sure it is that the session made the part of the change that nobody else is known to have made.
    #[serde(default, skip_serializing_if = "Confidence::is_shown")]
    pub confidence: Confidence,
    /// Versions between `before` and `after` that held someone else's work. They are kept because the session may have
    /// moved that work to another path, where a rewind must not delete it unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<FileVersion>,
}

impl Change {
    /// Returns a change in which nothing has happened yet.
    pub fn starting_at(version: FileVersion) -> Self {
        Self {
            before: version.clone(),
            after: version,
            is_foreign: false,
            session: None,
            confidence: Confidence::Shown,
            displaced: Vec::new(),
        }
    }

    /// Sets `after` to `next`, and returns the version that it replaces.
    pub fn advance(&mut self, next: FileVersion) -> FileVersion {
        let last = std::mem::replace(&mut self.after, next);
        let may_hold_others_work = self.is_foreign || matches!(self.before, FileVersion::Unsaved { .. });
        let is_intermediate_file = last != self.before && last.hash().is_some();
        if may_hold_others_work && is_intermediate_file {
            let excess = (self.displaced.len() + 1).saturating_sub(MAX_DISPLACED);
            self.displaced.drain(..excess);
            self.displaced.push(last.clone());
        }
        last
    }

    pub fn is_empty(&self) -> bool {
        self.before == self.after && self.displaced.is_empty()
    }

    /// See [`FileVersion::with_current_hash`].
    pub fn with_current_hash(self, store: &mut BlobStore) -> super::Result<Self> {
        Ok(Self { before: self.before.with_current_hash(store)?, after: self.after.with_current_hash(store)?, ..self })
    }
}

impl Record {
    pub fn new(session: &Session, entry: Option<EntryId>) -> Self {
        Self { entry, folder: Some(resolve(&session.cwd)), ..Self::default() }
    }

    /// If the folder in which the record was made no longer exists, rewrites its paths to the session's present folder.
    /// This lets a rewind work after the user has moved the project.
    fn rebase_if_folder_moved(&mut self, session: &Session) {
        let Some(old) = self.folder.take_if(|old| !old.is_dir()) else { return };
        let new = self.folder.insert(resolve(&session.cwd));
        let moved = |path: PathBuf| path.strip_prefix(&old).map(|inner| new.join(inner)).unwrap_or(path);
        self.changes = std::mem::take(&mut self.changes).into_iter().map(|(path, it)| (moved(path), it)).collect();
    }

    pub fn count_changed_files(&self) -> usize {
        self.changes.values().filter(|it| it.before != it.after && involves_file_or_link(&it.before, &it.after)).count()
    }

    pub fn add_coverage_warning(&mut self, warning: String) {
        if !self.coverage_warnings.contains(&warning) {
            self.coverage_warnings.push(warning);
        }
    }
}

/// Reads and writes the records of one session, which are kept in that session's stored state.
#[derive(Clone, Copy)]
pub struct RecordLog<'a>(pub &'a Session);

impl RecordLog<'_> {
    pub fn len(self) -> usize {
        self.0.state(LENGTH_KEY).unwrap_or(0)
    }

    /// Returns the record with all its amendments. One that cannot be read comes back empty, with a warning.
    pub fn get(self, index: usize) -> Record {
        let mut record = self.0.state(&format!("{LENGTH_KEY}/{index}")).unwrap_or_else(|| Record {
            coverage_warnings: vec!["The record of one turn's changes is unreadable.".into()],
            ..Record::default()
        });
        while let Some(Record { changes, .. }) = self.0.state(&amendment_key(index, &record)) {
            record.changes.extend(changes);
            record.amendments += 1;
        }
        record.rebase_if_folder_moved(self.0);
        record
    }

    /// Reads the records from the index `first` on, oldest first.
    pub fn records_from(self, first: usize) -> impl Iterator<Item = Record> {
        (first..self.len()).map(move |index| self.get(index))
    }

    /// Stores the changes of `record` at `paths`. For a long record, only those are written, as an amendment: storing
    /// the whole record after each file would take quadratic time.
    pub fn amend(self, index: usize, record: &mut Record, paths: &[PathBuf]) -> Result<(), Failure> {
        if paths.is_empty() {
            return Ok(());
        }
        if record.changes.len() <= MAX_CHANGES_TO_REWRITE || index >= self.len() {
            return self.put(index, record);
        }
        let changes = paths.iter().filter_map(|path| Some((path.clone(), record.changes.get(path)?.clone())));
        self.0
            .save_state(&amendment_key(index, record), &Record { changes: changes.collect(), ..Record::default() })?;
        record.amendments += 1;
        Ok(())
    }

    /// Stores the whole record at `index`, which either replaces a record or is the next free index.
    pub fn put(self, index: usize, record: &Record) -> Result<(), Failure> {
        self.0.save_state(&format!("{LENGTH_KEY}/{index}"), record)?;
        if index < self.len() { Ok(()) } else { self.0.save_state(LENGTH_KEY, &(index + 1)) }
    }

    /// Returns the index of the first record that was made after `prompt`, or the log's length if there is none.
    pub fn first_after(self, prompt: EntryId) -> usize {
        let length = self.len();
        (0..length).find(|&index| self.get(index).entry >= Some(prompt)).unwrap_or(length)
    }
}

/// Returns the state key of the record's next amendment.
fn amendment_key(index: usize, record: &Record) -> String {
    format!("{LENGTH_KEY}/{index}/{}", record.amendments)
}

/// Visits the records and amendments of every stored session, forks included. This blocks.
pub fn each_record(store: &Store, mut visit: impl FnMut(Record)) -> Result<(), Failure> {
    let read = |json: &str| serde_json::from_str(json).into_iter().for_each(&mut visit);
    store.each_state(&format!("{LENGTH_KEY}/"), read).map_err(storage_failure)
}

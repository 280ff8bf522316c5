//! A session's file changes in the order that they happened, rewinds included.
//!
//! These types are stored, so a change to how one is serialised is a change of storage format.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use mcode_agent::{EntryId, Failure};
use mcode_session::{Session, storage_failure};
use mcode_store::Store;
use serde::{Deserialize, Serialize};

use super::version::{Version, holds_content};

const LENGTH_KEY: &str = "checkpoints";

/// The changes of one stretch of work, between two prompts at most.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The session's head when it began. It follows every prompt that is no newer.
    pub entry: Option<EntryId>,
    pub is_rewind: bool,
    pub changes: BTreeMap<PathBuf, Change>,
    /// Sentences on what may have changed without being recorded.
    pub gaps: Vec<String>,
    /// The generation and time of the scan before its commands, until the scan after them has been made.
    pub awaits_scan: Option<(i64, SystemTime)>,
    /// How many of its amendments are part of it. See [`Log::amend`].
    #[serde(default)]
    pub amendments: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub before: Version,
    pub after: Version,
    /// Part of it was made while no tool or command was running, so probably by the user.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

impl Change {
    pub fn starting_at(version: Version) -> Self {
        Self { before: version.clone(), after: version, foreign: false }
    }
}

impl Record {
    pub fn changed_files(&self) -> usize {
        self.changes.values().filter(|it| it.before != it.after && holds_content(&it.before, &it.after)).count()
    }

    pub fn add_gap(&mut self, gap: String) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Log<'a>(pub &'a Session);

impl Log<'_> {
    pub fn len(self) -> usize {
        self.0.state(LENGTH_KEY).unwrap_or(0)
    }

    pub fn get(self, index: usize) -> Record {
        let mut record = self.0.state(&format!("{LENGTH_KEY}/{index}")).unwrap_or_else(|| Record {
            gaps: vec!["The record of one turn's changes is unreadable.".into()],
            ..Record::default()
        });
        while let Some(Record { changes, .. }) = self.0.state(&amendment_key(index, &record)) {
            record.changes.extend(changes);
            record.amendments += 1;
        }
        record
    }

    /// Stores what has changed in a record that was put before, which is all at `paths`. Putting a long record
    /// again for each file would take time by the square of their number.
    pub fn amend(self, index: usize, record: &mut Record, paths: &[PathBuf]) -> Result<(), Failure> {
        let changes = paths.iter().filter_map(|path| Some((path.clone(), record.changes.get(path)?.clone())));
        self.0
            .save_state(&amendment_key(index, record), &Record { changes: changes.collect(), ..Record::default() })?;
        record.amendments += 1;
        Ok(())
    }

    /// `index` is at most the length.
    pub fn put(self, index: usize, record: &Record) -> Result<(), Failure> {
        self.0.save_state(&format!("{LENGTH_KEY}/{index}"), record)?;
        if index < self.len() { Ok(()) } else { self.0.save_state(LENGTH_KEY, &(index + 1)) }
    }

    /// The index of the first record made after the entry `prompt` was.
    pub fn first_after(self, prompt: EntryId) -> usize {
        let length = self.len();
        (0..length).find(|&index| self.get(index).entry >= Some(prompt)).unwrap_or(length)
    }
}

/// Of the next amendment.
fn amendment_key(index: usize, record: &Record) -> String {
    format!("{LENGTH_KEY}/{index}/{}", record.amendments)
}

/// Visits the records and amendments of every stored session. A fork has its own copy of those that it inherited.
pub fn each_record(store: &Store, mut visit: impl FnMut(Record)) -> Result<(), Failure> {
    let read = |json: &str| serde_json::from_str(json).into_iter().for_each(&mut visit);
    store.each_state(&format!("{LENGTH_KEY}/"), read).map_err(storage_failure)
}

//! The changes that a session made, from its checkpoint records.
//!
//! Other people's edits to the same files are no part of them, so each is also made in the old text where that is
//! possible. One that touches the session's own lines stays in the diff, and marks its hunk.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use mcode_session::Session;

use super::content::Content;
use super::pairs::{Pair, Pairs};
use crate::log::{Change, RecordLog};
use crate::store::{BlobStore, LOCK_WAIT};
use crate::version::{FileVersion, involves_file_or_link};
use crate::{Result, with_blob_store};

/// The edits in a diff that are not known to be the session's.
#[derive(Default)]
pub struct OtherEdits {
    /// They may be anywhere in the file.
    pub are_anywhere: bool,
    pub added_lines: HashSet<Vec<u8>>,
    pub removed_lines: HashSet<Vec<u8>>,
}

impl OtherEdits {
    pub fn anywhere() -> Self {
        Self { are_anywhere: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !self.are_anywhere && self.added_lines.is_empty() && self.removed_lines.is_empty()
    }
}

/// The changes of some records, path by path and oldest first.
#[derive(Default)]
pub struct Recorded {
    pub changes: BTreeMap<PathBuf, Vec<Change>>,
    pub coverage_warnings: Vec<String>,
}

impl Recorded {
    /// Reads the records from index `first` on. This blocks.
    pub fn since(session: &Session, first: usize) -> Self {
        let mut recorded = Self::default();
        for record in RecordLog(session).records_from(first) {
            for (path, change) in record.changes {
                // What the user undid in a file that these turns had not touched is not the turns' work.
                let is_own = !record.is_rewind || recorded.changes.contains_key(&path);
                if is_own && involves_file_or_link(&change.before, &change.after) {
                    recorded.changes.entry(path).or_default().push(change);
                }
            }
            for warning in record.coverage_warnings {
                if !recorded.coverage_warnings.contains(&warning) {
                    recorded.coverage_warnings.push(warning);
                }
            }
        }
        recorded
    }

    /// Compares each path with what is on the disk. This blocks.
    pub fn into_pairs(self, session: &Session) -> Result<Pairs> {
        let mut pairs = Pairs::default();
        if !self.changes.is_empty() {
            pairs = with_blob_store(session, LOCK_WAIT, |store| {
                Pairs::collect(&self.changes, |(path, changes)| {
                    let Some(mut replay) = Replay::of(changes, store)? else { return Ok(None) };
                    if replay.last == replay.first {
                        return Ok(None);
                    }
                    let (version, new) = Content::read(path)?;
                    replay.skip_to(&version, |_| Ok(new.clone()), store)?;
                    Ok(Some(Pair { other_edits: replay.other_edits, ..Pair::new(path.clone(), replay.old, new) }))
                })
            })?;
        }
        pairs.coverage_warnings.extend(self.coverage_warnings);
        Ok(pairs)
    }
}

/// Follows one path through its changes.
pub struct Replay {
    /// What the path would hold without the session's changes.
    pub old: Content,
    /// The latest version that has been followed.
    pub last: FileVersion,
    /// The latest version that had none of the session's changes.
    first: FileVersion,
    other_edits: OtherEdits,
}

impl Replay {
    pub fn of(changes: &[Change], store: &mut BlobStore) -> Result<Option<Self>> {
        let Some(first) = changes.first().map(|change| change.before.clone()) else { return Ok(None) };
        let first = first.with_current_hash(store)?;
        let old = Content::load(&first, store)?;
        let mut replay = Self { old, last: first.clone(), first, other_edits: OtherEdits::default() };
        for change in changes {
            let change = change.clone().with_current_hash(store)?;
            replay.skip_to(&change.before, |store| Content::load(&change.before, store), store)?;
            replay.other_edits.are_anywhere |= change.is_foreign;
            replay.last = change.after;
        }
        Ok(Some(replay))
    }

    /// Moves on to `version`. If that differs from the last one, someone else has edited the file.
    fn skip_to(
        &mut self,
        version: &FileVersion,
        content: impl FnOnce(&mut BlobStore) -> Result<Content>,
        store: &mut BlobStore,
    ) -> Result<()> {
        if *version == self.last {
            return Ok(());
        }
        let last = std::mem::replace(&mut self.last, version.clone());
        let edited = content(store)?;
        if last == self.first {
            self.first = version.clone();
            self.old = edited;
            self.other_edits = OtherEdits::default();
            return Ok(());
        }
        match self.old.merge(&Content::load(&last, store)?, &edited) {
            Some((old, merged)) => {
                self.old = old;
                self.other_edits.added_lines.extend(merged.refused_additions);
                self.other_edits.removed_lines.extend(merged.refused_removals);
            }
            None => self.other_edits.are_anywhere = true,
        }
        Ok(())
    }
}

//! Putting files back as they were before a given record.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mcode_host::path::{name_from, resolve};
use mcode_host::{atomic, platform};
use mcode_session::Session;

use super::log::{Change, Log, Record};
use super::sweep::Lease;
use super::vault::Vault;
use super::version::{MAX_FILE_BYTES, Version, capture, holds_content, is_direct};
use super::{Recorder, Result};

const EXPIRED: &str = "its saved copy is gone";

/// What a rewind does with one file.
#[derive(Debug, Clone, PartialEq)]
pub struct FileStep {
    pub name: String,
    pub action: FileAction,
    /// Something other than the session's tools and commands has changed it, and restoring would discard that.
    pub conflict: bool,
    /// Why it is left as it is.
    pub skipped: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileAction {
    Restore,
    Recreate,
    Delete,
}

pub(crate) struct Restoration {
    vault: Vault,
    /// The present versions are in no log until the moves are made.
    _lease: Option<Lease>,
    /// A folder comes before what is in it.
    moves: Vec<Move>,
    pub gaps: Vec<String>,
}

struct Move {
    path: PathBuf,
    from: Version,
    to: Version,
    step: FileStep,
}

/// One path through a run of records.
struct Trail {
    /// Each version that it has had, and whether that one holds a change by someone else.
    versions: Vec<(Version, bool)>,
}

impl Trail {
    fn follow(&mut self, version: Version, foreign: bool) {
        // Back at an earlier version, as after a rewind, it holds just what it held then.
        let earlier = self.versions.iter().find(|(other, _)| *other == version).map(|(_, foreign)| *foreign);
        let foreign = earlier.unwrap_or(foreign || self.last().1);
        self.versions.push((version, foreign));
    }

    fn last(&self) -> &(Version, bool) {
        &self.versions[self.versions.len() - 1]
    }
}

impl Restoration {
    /// Works out how to undo the records from `first` on. The present versions are saved on the way.
    pub fn plan(recorder: &Recorder, session: &Session, first: usize) -> Result<Self> {
        let (log, mut trails, mut all) = (Log(session), BTreeMap::new(), Record::default());
        for record in (first..log.len()).map(|index| log.get(index)) {
            record.gaps.into_iter().for_each(|gap| all.add_gap(gap));
            for (path, Change { before, after, foreign }) in record.changes {
                let trail = trails.entry(path).or_insert_with(|| Trail { versions: vec![(before.clone(), false)] });
                // A crash cut this change short, so what it left is unknown.
                let after = if after == before { Version::Unsaved { stamp: 0 } } else { after };
                trail.follow(before, true);
                trail.follow(after, foreign);
            }
        }
        let lease = Lease::take(&session.engine.paths.state).ok();
        let (root, mut vault, mut moves) = (resolve(&session.cwd), recorder.vault()?, Vec::new());
        for (path, trail) in trails {
            let (to, (expected, foreign), (from, _)) =
                (&trail.versions[0].0, trail.last(), capture(&path, &mut vault)?);
            if from == *to || expected == to {
                continue;
            }
            let action = match (&from, to) {
                (_, Version::Absent) => FileAction::Delete,
                (Version::Absent, _) => FileAction::Recreate,
                _ => FileAction::Restore,
            };
            let skipped = obstacle(&from, to, &vault)?;
            let conflict = skipped.is_none() && (*foreign || from != *expected) && holds_content(&from, to);
            let step = FileStep { name: name_from(&root, &path), action, conflict, skipped };
            moves.push(Move { path, from, to: to.clone(), step });
        }
        vault.commit()?;
        Ok(Self { vault, _lease: lease, moves, gaps: all.gaps })
    }

    /// Conflicts come first. Folders are left out: one is removed only when it is empty.
    pub fn steps(&self) -> Vec<FileStep> {
        let shown = self.moves.iter().filter(|it| holds_content(&it.from, &it.to));
        let mut steps: Vec<_> = shown.map(|it| it.step.clone()).collect();
        steps.sort_by_key(|step| (!step.conflict, step.skipped.is_none()));
        steps
    }

    pub fn keep_conflicts(&mut self) {
        for step in self.moves.iter_mut().map(|it| &mut it.step).filter(|step| step.conflict) {
            step.skipped = Some("it has later edits, which were kept".into());
        }
    }

    /// Makes the moves, and adds them to the log as the record `index`. One that fails is marked as skipped.
    pub fn apply(&mut self, session: &Session, index: usize, mut record: Record) -> Result<()> {
        let due = self.moves.iter().filter(|it| it.step.skipped.is_none());
        let change = |it: &Move| Change { before: it.from.clone(), after: it.to.clone(), foreign: false };
        record.changes.extend(due.map(|it| (it.path.clone(), change(it))));
        // First, so that a rewind that is cut short can still be undone.
        Log(session).put(index, &record)?;
        for it in self.moves.iter_mut().rev() {
            it.attempt(Move::clear);
        }
        for it in &mut self.moves {
            it.attempt(|it| it.fill(&self.vault));
        }
        for it in self.moves.iter().filter(|it| it.step.skipped.is_some()) {
            let (now, _) = capture(&it.path, &mut self.vault)?;
            record.changes.entry(it.path.clone()).and_modify(|change| change.after = now);
        }
        record.changes.retain(|_, change| change.before != change.after);
        self.vault.commit()?;
        Ok(Log(session).put(index, &record)?)
    }
}

impl Move {
    fn attempt(&mut self, work: impl FnOnce(&Self) -> io::Result<()>) {
        if self.step.skipped.is_none() {
            self.step.skipped = work(self).err().map(|error| error.to_string());
        }
    }

    /// Removes what is in the way.
    fn clear(&self) -> io::Result<()> {
        match (&self.from, &self.to) {
            (Version::Absent, _) | (Version::Folder { .. }, Version::Folder { .. }) => Ok(()),
            (Version::File { .. } | Version::Link { .. }, Version::File { .. }) => Ok(()),
            (Version::Folder { .. }, _) => fs::remove_dir(direct(&self.path)?),
            _ => fs::remove_file(direct(&self.path)?),
        }
    }

    fn fill(&self, vault: &Vault) -> io::Result<()> {
        if self.to == Version::Absent {
            return Ok(());
        }
        let path = direct(&self.path)?;
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        match &self.to {
            Version::Folder { mode } => fs::create_dir_all(path).and_then(|()| platform::set_mode(path, *mode)),
            Version::Link { target } => platform::create_link(Path::new(target), path),
            Version::File { hash, mode } => {
                let bytes = vault.load(hash).map_err(io::Error::other)?.ok_or_else(|| io::Error::other(EXPIRED))?;
                // Replacing keeps a file's owner and hard links, but would write through a symbolic link.
                let replaced = matches!(self.from, Version::File { .. }).then(|| atomic::replace(path, &bytes));
                match replaced {
                    Some(Err(error)) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
                    Some(Ok(())) => {}
                    _ => atomic::write_private(path, &bytes)?,
                }
                platform::set_mode(path, *mode)
            }
            Version::Absent | Version::Unsaved { .. } => Ok(()),
        }
    }
}

/// A rewind runs outside the sandbox, so it must not follow a link that a command put in a folder's place.
fn direct(path: &Path) -> io::Result<&Path> {
    if is_direct(path) { Ok(path) } else { Err(io::Error::other("a folder above it has become a link")) }
}

fn obstacle(from: &Version, to: &Version, vault: &Vault) -> Result<Option<String>> {
    Ok(match (from, to) {
        (_, Version::Unsaved { .. }) => Some("its earlier content was not saved".into()),
        (Version::Unsaved { .. }, _) => {
            Some(format!("it is unreadable or over {} MiB, so this could not be undone", MAX_FILE_BYTES >> 20))
        }
        (_, Version::File { hash, .. }) if !vault.renew(hash)? => Some(EXPIRED.into()),
        _ => None,
    })
}

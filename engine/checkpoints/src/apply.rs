//! Carries out the plan of a rewind.
//!
//! Whatever it replaces is safely in the blob store first, and whatever it deletes also goes to the trash.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcode_host::file_lock::FileLocks;
use mcode_host::{atomic, platform};
use mcode_session::Session;

use crate::activity::PublishedChange;
use crate::log::{Change, Record, RecordLog};
use crate::restore::{PathRestore, RestorePlan, SAVED_COPY_IS_GONE};
use crate::store::BlobStore;
use crate::version::{Copying, FileStat, FileVersion, has_no_link_above, save_version};
use crate::{Recorder, Result};

impl RestorePlan {
    /// Restores the files, and stores what changed in `record`, at `index` of the session's log. A step that fails is
    /// marked as skipped, and the others go on. This blocks.
    pub fn apply(
        &mut self,
        recorder: &mut Recorder,
        session: &Session,
        index: usize,
        mut record: Record,
    ) -> Result<()> {
        let state_dir = &session.engine.paths.state;
        let paths: Vec<_> = self.pending().map(|restore| restore.path.clone()).collect();
        if paths.is_empty() {
            return Ok(RecordLog(session).put(index, &record)?);
        }
        let mut store = BlobStore::open(state_dir)?;
        store.flush()?;
        let _locks = FileLocks::take(state_dir, &paths)?;
        for restore in &mut self.restores {
            restore.run_unless_skipped(PathRestore::check_unchanged);
        }
        // The record is stored before any file changes, so that a rewind that is cut short can still be undone.
        record.changes.extend(self.pending().map(|restore| (restore.path.clone(), restore.change())));
        RecordLog(session).put(index, &record)?;

        let started = recorder.activity.start(&session.workspace.root);
        self.write_files(&mut store);
        let published = |restore: &PathRestore| PublishedChange {
            at: SystemTime::now(),
            path: restore.path.clone(),
            before: restore.from.clone(),
            after: restore.to.clone(),
            is_certain: true,
        };
        recorder.activity.publish(self.pending().map(published).collect());
        recorder.activity.end(started);

        for restore in self.restores.iter().filter(|restore| restore.step.skipped.is_some()) {
            if let Some(change) = record.changes.get_mut(&restore.path) {
                change.after = save_version(&restore.path, Copying::Allowed, &mut store)?.0;
            }
        }
        record.changes.retain(|_, change| change.before != change.after);
        store.commit()?;
        Ok(RecordLog(session).put(index, &record)?)
    }

    /// Returns the steps that are not skipped.
    fn pending(&self) -> impl Iterator<Item = &PathRestore> {
        self.restores.iter().filter(|restore| restore.step.skipped.is_none())
    }

    fn write_files(&mut self, store: &mut BlobStore) {
        self.trash_whole_folders();
        for restore in self.restores.iter_mut().rev() {
            restore.run_unless_skipped(PathRestore::remove_present_version);
        }
        for restore in &mut self.restores {
            restore.run_unless_skipped(|restore| restore.write_earlier_version(store));
        }
    }

    /// Moves to the trash each folder whose entire contents are to be deleted, so that it becomes one item there and
    /// not one for each file.
    fn trash_whole_folders(&self) {
        let deleted = self.pending().filter(|restore| restore.to == FileVersion::Absent);
        let mut to_delete: HashSet<&Path> = deleted.map(|restore| restore.path.as_path()).collect();
        let mut folders = Vec::new();
        // In reverse order, a folder comes after its contents.
        for restore in self.restores.iter().rev().filter(|restore| matches!(restore.from, FileVersion::Folder { .. })) {
            match contents(&restore.path) {
                Ok(inner) if inner.is_empty() => {}
                Ok(inner) if inner.iter().all(|path| to_delete.contains(path.as_path())) => folders.push(&restore.path),
                _ => {
                    to_delete.remove(restore.path.as_path());
                }
            }
        }
        for folder in folders.into_iter().rev() {
            if to_delete.contains(folder.as_path()) && folder.exists() && has_no_link_above(folder) {
                // If this fails, its files are removed one by one.
                let _ = mcode_sandbox::move_to_trash(folder);
            }
        }
    }
}

fn contents(folder: &Path) -> io::Result<Vec<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

impl PathRestore {
    fn change(&self) -> Change {
        Change { after: self.to.clone(), ..Change::starting_at(self.from.clone()) }
    }

    /// Runs `work` if this step is not skipped yet. If `work` fails, the step is skipped from then on, with the error
    /// as the reason.
    fn run_unless_skipped(&mut self, work: impl FnOnce(&Self) -> io::Result<()>) {
        if self.step.skipped.is_none() {
            self.step.skipped = work(self).err().map(|error| error.to_string());
        }
    }

    /// Fails if the path has changed since the plan was made.
    fn check_unchanged(&self) -> io::Result<()> {
        let fingerprint =
            |stat: Option<FileStat>| stat.map(|stat| if stat.kind.is_dir() { 0 } else { stat.fingerprint });
        // If a link above the path is about to be removed, the metadata is that of some other file, and says nothing.
        if has_no_link_above(&self.path) && fingerprint(FileStat::of(&self.path)) != fingerprint(self.stat) {
            return Err(io::Error::other("it changed while the rewind was being prepared"));
        }
        Ok(())
    }

    /// Removes what is at the path, unless the earlier version can simply be written over it.
    fn remove_present_version(&self) -> io::Result<()> {
        let is_gone = || self.path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        match (&self.from, &self.to) {
            (FileVersion::Absent, _) | (FileVersion::Folder { .. }, FileVersion::Folder { .. }) => Ok(()),
            (FileVersion::File { .. } | FileVersion::Link { .. }, FileVersion::File { .. }) => Ok(()),
            _ if is_gone() => Ok(()),
            (FileVersion::Folder { .. }, _) => fs::remove_dir(refuse_link_above(&self.path)?),
            _ => super::discard_saved(refuse_link_above(&self.path)?),
        }
    }

    fn write_earlier_version(&self, store: &mut BlobStore) -> io::Result<()> {
        if self.to == FileVersion::Absent {
            return Ok(());
        }
        let path = refuse_link_above(&self.path)?;
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        match &self.to {
            FileVersion::Folder { mode } => fs::create_dir_all(path).and_then(|()| platform::set_mode(path, *mode)),
            FileVersion::Link { target } => platform::create_link(Path::new(target), path),
            FileVersion::File { hash, mode } => {
                let bytes =
                    store.load(hash).map_err(io::Error::other)?.ok_or_else(|| io::Error::other(SAVED_COPY_IS_GONE))?;
                // Replacing keeps a file's owner and hard links, but would write through a symbolic link.
                if matches!(self.from, FileVersion::File { .. }) {
                    match atomic::replace(path, &bytes) {
                        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                            atomic::write_private(path, &bytes)?
                        }
                        outcome => outcome?,
                    }
                } else {
                    atomic::write_private(path, &bytes)?;
                }
                platform::set_mode(path, *mode)
            }
            FileVersion::Absent | FileVersion::Unsaved { .. } => Ok(()),
        }
    }
}

/// Returns `path`, or fails if a folder above it is a symbolic link. A rewind runs outside the sandbox, so it must not
/// follow a link that a command has put in a folder's place.
fn refuse_link_above(path: &Path) -> io::Result<&Path> {
    if has_no_link_above(path) { Ok(path) } else { Err(io::Error::other("a folder above it has become a link")) }
}

//! Locks files and saves their versions around a file tool's change.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use mcode_host::file_lock::FileLocks;
use mcode_host::path::{resolve, resolve_parent};
use mcode_session::{Session, blocking};
use tokio::sync::OwnedMutexGuard;

use crate::{Recorder, has_checkpoints, lock_recorder};

/// A file tool's exclusive right to change some files. No other session of any process writes them while this lives, so
/// the difference between `begin` and `finish` is exactly the tool's change.
pub struct FileWrite {
    recording: Option<Recording>,
    _locks: FileLocks,
}

struct Recording {
    recorder: OwnedMutexGuard<Recorder>,
    paths: Vec<PathBuf>,
    started: SystemTime,
    /// For each path, the start time that was reported to other sessions. Each is reported as ended on drop.
    activity_starts: Vec<SystemTime>,
}

impl FileWrite {
    /// Waits for other writers of `files`, and saves the files' present versions. This is safe to cancel.
    pub async fn begin(session: &Arc<Session>, files: Vec<PathBuf>) -> io::Result<Self> {
        // A rewind also locks the recorder first and the files second, so the two cannot deadlock.
        let recorder = if has_checkpoints(session) { Some(lock_recorder(session).await) } else { None };
        let state_dir = session.engine.paths.state.clone();
        blocking(move || {
            let locks = FileLocks::take(&state_dir, &files)?;
            let recording = recorder.map(|mut recorder| {
                let paths = affected_paths(&files);
                let started = recorder.before_change(&paths);
                let activity_starts = paths.iter().map(|path| recorder.activity.start(path)).collect();
                Recording { recorder, paths, started, activity_starts }
            });
            Ok(Self { recording, _locks: locks })
        })
        .await
    }

    /// Records the files' new versions and releases the locks. The work starts at once, and runs to its end even if the
    /// returned future is dropped.
    pub fn finish(mut self) -> impl Future<Output = ()> {
        let task = tokio::task::spawn_blocking(move || {
            if let Some(Recording { recorder, paths, started, .. }) = &mut self.recording {
                recorder.after_change(paths, *started);
            }
            drop(self);
        });
        async {
            let _ = task.await;
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.activity_starts.iter().for_each(|started| self.recorder.activity.end(*started));
    }
}

/// Deletes a file of which a checkpoint has a copy. It is moved to the trash if there is one.
pub fn discard_saved(file: &Path) -> io::Result<()> {
    mcode_sandbox::move_to_trash(&resolve_parent(file)).or_else(|_| std::fs::remove_file(file))
}

/// Returns every path that writing `files` may change: each file, the link that leads to it, and the missing folders
/// that would be created for it.
fn affected_paths(files: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for file in files {
        let real = resolve(file);
        paths.extend(real.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
        paths.push(resolve_parent(file));
        paths.push(real);
    }
    // Records are stored as JSON, which cannot hold a name that is not UTF-8.
    paths.retain(|path| path.to_str().is_some());
    paths.sort();
    paths.dedup();
    paths
}

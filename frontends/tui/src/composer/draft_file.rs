//! The unsent draft on the disk. Each interface that is open in a folder has a file of its own, which it holds a lock for.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use mcode_protocol::v2::ContentBlock;

use crate::platform;

/// An interface beyond this many in one folder shares the last file.
const MAX_FILES: usize = 64;

pub struct DraftFile {
    /// The first of the folder's files. The others have a number in their name.
    first: PathBuf,
    /// Taken when there is first something to restore or to save.
    own: Option<Claimed>,
}

struct Claimed {
    path: PathBuf,
    /// `None` on a file system without locks.
    _lock: Option<File>,
}

impl DraftFile {
    pub fn new(first: PathBuf) -> Self {
        Self { first, own: None }
    }

    /// The drafts that no open interface has, the latest first. That one's file becomes this interface's own.
    pub fn left_behind(&mut self) -> Vec<Vec<ContentBlock>> {
        let mut left: Vec<_> = self.paths().filter(|path| path.exists()).filter_map(claim).collect();
        left.sort_by_cached_key(|it| std::cmp::Reverse(fs::metadata(&it.path).and_then(|it| it.modified()).ok()));
        let drafts = left.iter().map(|it| read(&it.path)).collect();
        self.own = left.into_iter().next();
        drafts
    }

    /// A draft is a convenience, so a disk that refuses it is not worth an interruption.
    pub fn save(&mut self, draft: Option<&[ContentBlock]>) {
        if self.own.is_none() && draft.is_some() {
            let unused = self.paths().filter_map(claim).find(|it| !it.path.exists());
            self.own = unused.or_else(|| Some(Claimed { path: self.paths().last()?, _lock: None }));
        }
        let Some(Claimed { path, .. }) = &self.own else { return };
        let _ = match draft {
            Some(draft) => platform::replace_privately(path, &serde_json::to_vec(draft).unwrap_or_default()),
            None => fs::remove_file(path),
        };
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let others = (2..=MAX_FILES).map(|number| self.first.with_extension(format!("{number}.json")));
        std::iter::once(self.first.clone()).chain(others)
    }
}

/// Returns `None` if another interface has the file.
fn claim(path: PathBuf) -> Option<Claimed> {
    let lock = platform::append_privately(&path.with_extension("lock")).ok();
    match lock.as_ref().map(File::try_lock) {
        Some(Err(TryLockError::WouldBlock)) => None,
        _ => Some(Claimed { path, _lock: lock }),
    }
}

fn read(path: &Path) -> Vec<ContentBlock> {
    fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

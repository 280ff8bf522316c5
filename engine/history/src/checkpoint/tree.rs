//! The state of a whole workspace. As in git's index, a file is read again only when its status has changed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use ignore::{DirEntry, WalkState};
use parking_lot::Mutex;

use super::vault::{TreeId, Vault};
use super::version::{MAX_FILE_BYTES, Status, Version, is_not_clearly_before};
use super::{CheckpointError, Result};

pub const MAX_PATHS: usize = 150_000;
/// One scan saves at most this much, the smallest files first.
const MAX_SCAN_BYTES: u64 = 256 << 20;
/// Below this, starting threads costs more than the walk.
const MAX_PATHS_FOR_ONE_THREAD: usize = 1000;

/// A path from the workspace's root.
type Name = Box<str>;

#[derive(Debug, Clone, PartialEq)]
pub struct Tracked {
    /// Nothing for a file that was so new that another change could have left its stamp the same.
    pub stamp: Option<i64>,
    pub inode: i64,
    pub version: Version,
}

pub struct Tree {
    root: PathBuf,
    /// mcode's own state, in case it is inside the workspace.
    skipped: PathBuf,
    pub id: TreeId,
    paths: HashMap<Name, Tracked>,
    pub scanned_at: SystemTime,
}

/// A path whose version may differ from that of the scan before.
pub struct Difference {
    pub path: PathBuf,
    /// Nothing for a path that was there but was not scanned, because it was ignored.
    pub before: Option<Version>,
    /// Nothing for a path that this scan did not see.
    pub after: Option<(Version, Status)>,
}

struct Walked {
    /// Those whose status is not the tracked one.
    changed: Vec<(Name, Status)>,
    gone: Vec<Name>,
}

impl Tree {
    pub fn load(root: &Path, skipped: &Path, session: &str, vault: &mut Vault) -> Result<Self> {
        let (id, paths) = vault.load_tree(root, session)?;
        Ok(Self { root: root.into(), skipped: skipped.into(), id, paths, scanned_at: SystemTime::now() })
    }

    pub fn get(&self, path: &Path) -> Option<&Tracked> {
        self.paths.get(path.strip_prefix(&self.root).ok()?.to_str()?)
    }

    /// Brings the tree up to date with the disk, and adds each difference to `note`.
    pub fn scan(&mut self, vault: &mut Vault, mut note: Option<&mut Vec<Difference>>) -> Result<()> {
        let started = SystemTime::now();
        let Walked { mut changed, gone } = self.walk()?;
        if !changed.is_empty() || !gone.is_empty() {
            vault.next_generation(&mut self.id)?;
        }
        let replaced = changed.iter().map(|(name, _)| name).chain(&gone).filter_map(|name| self.paths.get(name));
        let moved_inodes: HashSet<i64> = replaced.map(|tracked| tracked.inode).collect();

        changed.sort_unstable_by(|a, b| (a.1.size, &a.0).cmp(&(b.1.size, &b.0)));
        let mut spent = 0;
        for (name, status) in changed {
            let (path, inode) = (self.root.join(&*name), status.facts.inode as i64);
            spent += status.size.min(MAX_FILE_BYTES);
            let version = match spent <= MAX_SCAN_BYTES {
                true => status.save(&path, vault)?,
                false => Version::Unsaved { stamp: status.stamp },
            };
            let is_racy = status.may_have_changed_since(started) && matches!(version, Version::File { .. });
            let tracked = Tracked { stamp: (!is_racy).then_some(status.stamp), inode, version: version.clone() };
            vault.store_path(self.id, &name, Some(&tracked))?;
            let old = self.paths.insert(name, tracked).map(|tracked| tracked.version);
            if let Some(differences) = note.as_mut().filter(|_| old.as_ref() != Some(&version)) {
                let is_new = || moved_inodes.contains(&inode) || self.is_born_since_scan(&path, &status);
                let before = old.or_else(|| is_new().then_some(Version::Absent));
                differences.push(Difference { path, before, after: Some((version, status)) });
            }
        }
        for name in gone {
            vault.store_path(self.id, &name, None)?;
            let before = self.paths.remove(&name).map(|tracked| tracked.version);
            if let Some(differences) = &mut note {
                differences.push(Difference { path: self.root.join(&*name), before, after: None });
            }
        }
        self.scanned_at = started;
        vault.commit()
    }

    /// A path that is new to the scan may be an old file that is no longer ignored, which a rewind must not delete.
    fn is_born_since_scan(&self, path: &Path, status: &Status) -> bool {
        let born = path.symlink_metadata().and_then(|metadata| metadata.created()).unwrap_or(status.facts.changed);
        is_not_clearly_before(born, self.scanned_at)
    }

    fn walk(&self) -> Result<Walked> {
        let small = (self.paths.len() < MAX_PATHS_FOR_ONE_THREAD).then(|| self.walk_up_to(MAX_PATHS_FOR_ONE_THREAD));
        small.flatten().or_else(|| self.walk_up_to(MAX_PATHS)).ok_or(CheckpointError::TooLarge)
    }

    fn walk_up_to(&self, max_paths: usize) -> Option<Walked> {
        let (count, changed) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let seen = Mutex::new(Vec::with_capacity(self.paths.len()));
        let visit = |entry: std::result::Result<DirEntry, ignore::Error>| {
            let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else { return WalkState::Continue };
            let name = entry.path().strip_prefix(&self.root).ok().and_then(Path::to_str);
            if let Some((name, metadata)) = name.zip(entry.metadata().ok()) {
                let (status, tracked) = (Status::new(&metadata), self.paths.get_key_value(name));
                seen.lock().extend(tracked.map(|(name, _)| &**name));
                if tracked.is_none_or(|(_, tracked)| tracked.stamp != Some(status.stamp)) {
                    changed.lock().push((name.into(), status));
                }
            }
            if count.fetch_add(1, Ordering::Relaxed) < max_paths { WalkState::Continue } else { WalkState::Quit }
        };
        let skipped = self.skipped.clone();
        let walk = mcode_host::walk::project(&self.root, move |entry| entry.path().as_os_str() != skipped.as_os_str());
        if max_paths <= MAX_PATHS_FOR_ONE_THREAD {
            walk.build().any(|entry| visit(entry) == WalkState::Quit);
        } else {
            walk.build_parallel().run(|| Box::new(visit));
        }
        if count.into_inner() > max_paths {
            return None;
        }
        let (seen, mut gone) = (seen.into_inner(), Vec::new());
        if seen.len() < self.paths.len() {
            let seen: HashSet<&str> = seen.into_iter().collect();
            gone.extend(self.paths.keys().filter(|name| !seen.contains(&***name)).cloned());
        }
        Some(Walked { changed: changed.into_inner(), gone })
    }
}

//! What a confined command may touch, and how much of that this system can enforce.

use std::path::{Path, PathBuf};

use mcode_host::path::resolve;
use serde::{Deserialize, Serialize};

/// Paths are absolute and need not exist. Everything can be read and nothing written, but for these lists.
///
/// Between `writable` and `protected` the longer path decides, and `protected` wins a tie.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    pub writable: Vec<PathBuf>,
    /// Read-only, even inside a writable folder.
    pub protected: Vec<PathBuf>,
    /// Neither read nor written, whatever the other lists say.
    pub unreadable: Vec<PathBuf>,
    /// Without this, commands reach only each other, over loopback.
    pub network: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Enforcement {
    Full,
    /// Writes stay inside the writable folders, and the network is off. The text tells the user what is left open.
    Partial(String),
    /// A confined command does not start. The text says why.
    Unavailable(String),
}

impl Confinement {
    /// Judges `path` by its spelling, so call it on [`Self::resolved`] with a path that has no link in it.
    pub fn may_write(&self, path: &Path) -> bool {
        let longest = |list: &[PathBuf]| {
            list.iter().filter(|entry| path.starts_with(entry)).map(|entry| entry.components().count()).max()
        };
        longest(&self.unreadable).is_none() && longest(&self.writable) > longest(&self.protected)
    }

    /// The same confinement, in the paths that the kernel sees. A guarded link is listed beside its target.
    pub fn resolved(&self) -> Self {
        let writable = self.writable.iter().filter_map(|path| {
            let real = dunce::canonicalize(path).ok()?;
            // A confined command may have made this link, to have its target opened up.
            let planted = real != *path && path.ancestors().skip(1).any(|folder| self.may_write(folder));
            (!planted).then_some(real)
        });
        let guarded = |list: &[PathBuf]| {
            let mut paths: Vec<_> = list.iter().flat_map(|path| [resolve_parent(path), resolve(path)]).collect();
            paths.dedup();
            paths
        };
        // Otherwise a link on the way to a protected file could be replaced by a folder with another in it.
        let links = self.protected.iter().flat_map(|path| path.ancestors().skip(1)).filter(|path| path.is_symlink());
        Self {
            writable: writable.collect(),
            protected: guarded(&self.protected).into_iter().chain(links.map(resolve_parent)).collect(),
            unreadable: guarded(&self.unreadable),
            network: self.network,
        }
    }

    #[cfg(any(unix, test))]
    pub(crate) fn guarded(&self) -> impl Iterator<Item = &PathBuf> {
        self.protected.iter().chain(&self.unreadable)
    }

    /// Whether `path` may be moved away, with all that is in it.
    #[cfg(unix)]
    pub(crate) fn may_remove(&self, path: &Path) -> bool {
        let holds = |entry: &PathBuf| entry.starts_with(path) && entry.symlink_metadata().is_ok();
        path.parent().is_some_and(|parent| self.may_write(parent)) && !self.guarded().chain(&self.writable).any(holds)
    }
}

/// `path` with every link followed but one at its very end.
pub(crate) fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longer_path_decides_and_unreadable_always_wins() {
        let paths = |list: &[&str]| list.iter().map(PathBuf::from).collect();
        let confinement = Confinement {
            writable: paths(&["/t", "/t/home/work", "/t/tie", "/t/keys/sub"]),
            protected: paths(&["/t/home", "/t/home/work/.git/hooks", "/t/tie"]),
            unreadable: paths(&["/t/keys"]),
            network: false,
        };
        for path in ["/t/a", "/t/home/work", "/t/home/work/.git/hooks2", "/t/homely"] {
            assert!(confinement.may_write(Path::new(path)), "{path}");
        }
        for path in ["/", "/tt", "/t/home/a", "/t/home/work/.git/hooks/a", "/t/tie/a", "/t/keys/sub/a"] {
            assert!(!confinement.may_write(Path::new(path)), "{path}");
        }
    }
}

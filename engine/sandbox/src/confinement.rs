//! What a confined command may touch, and how much of that this system can enforce.

use std::path::{Path, PathBuf};

use mcode_host::naming::Naming;
use mcode_host::path::{normalize, resolve, resolve_parent};
use serde::{Deserialize, Serialize};

use crate::Caches;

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
    /// The user's folders. No repository in them gets a hook, or a setting that runs a program.
    pub workspace: Vec<PathBuf>,
    /// The git folders of the workspace itself. These also keep the hooks and the config that they have.
    pub repositories: Vec<PathBuf>,
    /// Checkouts of which only a subfolder is writable. Git may write the rest, or it would switch branches by half.
    pub checkouts: Vec<PathBuf>,
    /// Files and folders that tell an agent or git what to run. Only git may change them, and that is checked.
    pub settings: Vec<PathBuf>,
    /// The folder that `core.hooksPath` names, and the files that hooks link to.
    /// Installers write them too, so any program may, and that is checked.
    pub hook_folders: Vec<PathBuf>,
    pub caches: Caches,
    /// Gives commands the machine's own network. Without it, each connection passes the supervisor.
    pub network: bool,
}

/// Whether commands may write the workspace. They may always write the temporary folders.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkspaceAccess {
    ReadOnly,
    ReadWrite,
}

/// How much of a [`Confinement`] this system can enforce.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Enforcement {
    Full,
    /// Commands are confined and run unasked. The text tells the user what differs, and how to get the rest.
    Partial(String),
    /// A confined command does not start. The text says why.
    Unavailable(String),
}

impl Enforcement {
    pub fn why_unavailable(&self) -> Option<&str> {
        if let Self::Unavailable(reason) = self { Some(reason) } else { None }
    }
}

impl Confinement {
    /// Whether the lists allow a write to `path`.
    ///
    /// This only compares text, so call it on the result of [`Self::resolved`], with a path that has no link in it.
    pub fn may_write(&self, path: &Path) -> bool {
        let key = Naming::HOST.key(path);
        let guards = |entry: &&PathBuf| key.starts_with(Naming::HOST.key(entry));
        if self.unreadable.iter().any(|hidden| guards(&hidden)) {
            return false;
        }
        let depth = |entry: &PathBuf| entry.components().count();
        let writable = self.writable.iter().filter(|entry| path.starts_with(entry)).map(depth).max();
        // `None`, for a list in which no entry holds the path, is less than any depth.
        writable > self.protected.iter().filter(guards).map(depth).max()
    }

    /// Whether a command with this confinement could do something that one with `other` could not.
    pub fn allows_more_than(&self, other: &Self) -> bool {
        let writes_more = self.writable.iter().any(|path| self.may_write(path) && !other.may_write(path));
        let protects_less = other.protected.iter().any(|path| self.may_write(path) && !other.may_write(path));
        let is_hidden = |path: &PathBuf| self.unreadable.iter().any(|hidden| path.starts_with(hidden));
        let hides_less = !other.unreadable.iter().all(is_hidden);
        let connects_more = self.network && !other.network;
        writes_more || protects_less || hides_less || connects_more
    }

    /// Whether `path` is one of the settings or hook folders, or lies in one.
    pub fn is_setting(&self, path: &Path) -> bool {
        self.settings.iter().chain(&self.hook_folders).any(|setting| Naming::HOST.is_within(path, setting))
    }

    /// The same confinement with links followed, as the kernel sees the paths. A guarded link is listed as well as its
    /// target.
    pub fn resolved(&self) -> Self {
        let writable = self.writable.iter().filter_map(|path| {
            let real = normalize(&dunce::canonicalize(path).ok()?);
            // A link in a writable folder may be the work of a command that wants its target to become writable.
            let planted = real != *path && path.ancestors().skip(1).any(|folder| self.may_write(folder));
            (!planted).then_some(real)
        });
        Self {
            writable: writable.collect(),
            protected: with_parent_links(&self.protected),
            unreadable: links_and_targets(&self.unreadable),
            settings: with_parent_links(&self.settings),
            hook_folders: with_parent_links(&self.hook_folders),
            ..self.clone()
        }
    }

    /// The protected paths and the unreadable ones.
    #[cfg(unix)]
    pub(crate) fn guarded(&self) -> impl Iterator<Item = &PathBuf> {
        self.protected.iter().chain(&self.unreadable)
    }

    /// The stricter form for a system that has no broker: what would be checked or granted is simply read-only.
    #[cfg(unix)]
    pub(crate) fn without_broker(&self) -> Self {
        let mut strict = self.clone();
        strict.checkouts.clear();
        strict.protected.extend(self.settings.iter().chain(&self.hook_folders).cloned());
        strict.protected.extend(self.repositories.iter().flat_map(|git_dir| crate::repository::control_files(git_dir)));
        strict
    }

    /// Whether `path` may be moved away, with all that is in it.
    #[cfg(unix)]
    pub(crate) fn may_remove(&self, path: &Path) -> bool {
        let git_controls = self.repositories.iter().flat_map(|git_dir| [git_dir.join("config"), git_dir.join("hooks")]);
        let settings = self.settings.iter().chain(&self.hook_folders).cloned();
        let unremovable: Vec<_> = git_controls.chain(settings).collect();
        if unremovable.iter().any(|entry| Naming::HOST.is_within(path, entry)) {
            return false;
        }
        let would_go_with_it =
            |entry: &PathBuf| Naming::HOST.is_within(entry, path) && entry.symlink_metadata().is_ok();
        if self.guarded().chain(&self.writable).chain(&unremovable).any(would_go_with_it) {
            return false;
        }
        path.parent().is_some_and(|parent| self.may_write(parent))
    }
}

/// Each path of `list` with its links followed. One that is itself a link gives both the link and its target.
fn links_and_targets(list: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths: Vec<_> = list.iter().flat_map(|path| [resolve_parent(path), resolve(path)]).collect();
    paths.dedup();
    paths
}

/// As [`links_and_targets`], plus every link among the paths' parents. If such a link were not guarded, a command could
/// replace it with a folder that has another file in it.
fn with_parent_links(list: &[PathBuf]) -> Vec<PathBuf> {
    let links = list.iter().flat_map(|path| path.ancestors().skip(1)).filter(|path| path.is_symlink());
    links_and_targets(list).into_iter().chain(links.map(resolve_parent)).collect()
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
            ..Confinement::default()
        };
        for path in ["/t/a", "/t/home/work", "/t/home/work/.git/hooks2", "/t/homely"] {
            assert!(confinement.may_write(Path::new(path)), "{path}");
        }
        for path in ["/", "/tt", "/t/home/a", "/t/home/work/.git/hooks/a", "/t/tie/a", "/t/keys/sub/a"] {
            assert!(!confinement.may_write(Path::new(path)), "{path}");
        }
    }
}

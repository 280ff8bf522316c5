//! Keeps hooks, and settings that run a program, out of every repository in the workspace.

use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, fstat, statat, unlinkat};
use rustix::io::Result;

use super::Call;
use super::copy_on_write::replace_file;
use super::guard::{Change, is_within, is_within_any};
use super::listener::errno_of;
use super::resolve::{Entry, read_bounded};
use crate::FileRule;
use crate::linux::message::{FolderId, Request};

const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// What a path is to git.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GitPath {
    /// A git folder, or a file that says where one is.
    DotGit,
    /// The file by which a worktree's git folder names the repository's.
    CommonDir,
    Config,
    HooksFolder,
    Hook,
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

fn is_in_dot_git(path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| is_named(folder, ".git"))
}

/// Whether git would take `folder`, a path from `base`, for a git folder if it also had an entry called `added`.
fn is_git_folder(base: BorrowedFd, folder: &Path, added: &OsStr) -> bool {
    let has =
        |name| added.eq_ignore_ascii_case(name) || statat(base, folder.join(name), AtFlags::SYMLINK_NOFOLLOW).is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}

impl Call<'_> {
    /// What `entry` is to git. Returns `None` if it is outside the workspace, or does not decide what git runs.
    pub(super) fn git_path_of(&self, entry: &Entry) -> Option<GitPath> {
        let path = &entry.path;
        if !is_within_any(path, &self.broker.setup.confinement.workspace) {
            return None;
        }
        for (depth, ancestor) in path.ancestors().enumerate() {
            if is_named(ancestor, "hooks") && self.is_in_git_folder(entry, depth) {
                return Some(if depth == 0 { GitPath::HooksFolder } else { GitPath::Hook });
            }
        }
        let git_path = if is_named(path, ".git") {
            return Some(GitPath::DotGit);
        } else if is_named(path, "config") || is_named(path, "config.worktree") {
            GitPath::Config
        } else if is_named(path, "commondir") {
            GitPath::CommonDir
        } else {
            return None;
        };
        self.is_in_git_folder(entry, 0).then_some(git_path)
    }

    /// Whether the folder that lies `depth` levels above the entry's own is a git folder.
    fn is_in_git_folder(&self, entry: &Entry, depth: usize) -> bool {
        let Some(folder) = entry.path.ancestors().nth(depth + 1) else { return false };
        if is_named(folder, ".git") || self.is_own_repository(folder) {
            return true;
        }
        // Going by the descriptor, a rename of some folder above cannot mislead us.
        match &entry.folder {
            Some(base) => is_git_folder(base.as_fd(), Path::new(&"../".repeat(depth)), OsStr::new("")),
            None => is_git_folder(CWD, folder, OsStr::new("")),
        }
    }

    /// Whether `folder` is the git folder of the workspace itself, as opposed to a nested or new one.
    fn is_own_repository(&self, folder: &Path) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        repositories.iter().any(|own| own.as_os_str().eq_ignore_ascii_case(folder))
    }

    /// Refuses a change in the workspace that could make git run a program, and tells the engine what it has to audit.
    pub(super) fn permit_in_repository(&self, entry: &Entry, change: Change) -> Result<()> {
        let refuse = || Err(self.refuse(&entry.path, FileRule::GitControl));
        if change == Change::Remove && self.belongs_to_outside_worktree(&entry.path) {
            return refuse();
        }
        if let Some(git_path) = self.git_path_of(entry)
            && !self.may_change_git_path(entry, git_path, change)?
        {
            return refuse();
        }
        let will_be_audited = self.announce_new_repository(entry, change)? && self.announce_references(entry);
        if will_be_audited { Ok(()) } else { refuse() }
    }

    /// Whether `change` may be made to `entry`, which is this `git_path` of a repository. The first arm that matches
    /// decides.
    fn may_change_git_path(&self, entry: &Entry, git_path: GitPath, change: Change) -> Result<bool> {
        let repositories = &self.broker.setup.confinement.repositories;
        let in_own_repository = entry.path.parent().is_some_and(|folder| self.is_own_repository(folder));
        let is_own_config = in_own_repository && is_named(&entry.path, "config");
        let in_own_hooks = repositories.iter().any(|own| is_within(&entry.path, &own.join("hooks")));
        let is_sample = entry.path.extension().is_some_and(|extension| extension == "sample");
        let is_new = entry.file.is_none();
        Ok(match (git_path, change) {
            (GitPath::HooksFolder, Change::MakeFolder) => true,
            (GitPath::HooksFolder | GitPath::Hook, _) if in_own_hooks => is_sample && is_new && change == Change::Write,
            (GitPath::HooksFolder | GitPath::Hook, Change::Remove) => true,
            (GitPath::HooksFolder, _) => change == Change::Attributes,
            (GitPath::Hook, _) => is_sample && matches!(change, Change::Write | Change::Attributes),

            // `git init` changes the mode of the config, to learn whether the file system keeps modes.
            (_, Change::Attributes) => true,
            (GitPath::Config, Change::Remove) => !is_own_config,
            // Git itself replaces a config by a rename. A copy of a whole repository writes it in place.
            (GitPath::Config, Change::Write) => {
                is_new && !is_own_config && self.command.engine_agrees(&Request::NewRepository(folder_id(entry)?))
            }
            (GitPath::Config, _) => false,

            (GitPath::CommonDir, _) if in_own_repository => false,
            (GitPath::DotGit | GitPath::CommonDir, Change::Remove) => true,
            (GitPath::DotGit, Change::MakeFolder) => true,
            (GitPath::DotGit, Change::MoveOut) => entry.is_folder(),
            (GitPath::DotGit, Change::Write | Change::MoveIn) => {
                self.command.engine_agrees(&Request::DotGit(folder_id(entry)?))
            }
            (GitPath::CommonDir, Change::Write) => self.command.engine_agrees(&Request::CommonDir(folder_id(entry)?)),
            (GitPath::DotGit | GitPath::CommonDir, _) => false,
        })
    }

    /// Whether `path` is git's record of a worktree that the sandbox cannot write. `git worktree remove` would delete
    /// that worktree's index and `HEAD` although it could not delete its files.
    fn belongs_to_outside_worktree(&self, path: &Path) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        if !is_within_any(path, repositories) {
            return false;
        }
        let is_worktrees = |folder: &Path| repositories.iter().any(|own| folder == own.join("worktrees"));
        let Some(git_dir) = path.ancestors().find(|folder| folder.parent().is_some_and(is_worktrees)) else {
            return false;
        };
        if path.extension().is_some_and(|extension| extension == "lock") || is_named(path, "locked") {
            return false;
        }
        let Some(pointer) = mcode_host::git::read_regular(&git_dir.join("gitdir")) else { return false };
        let dot_git = git_dir.join(pointer.trim_end());
        dot_git.exists() && dot_git.parent().is_some_and(|checkout| self.why_unwritable(checkout).is_some())
    }

    /// If creating `entry` turns its folder into a git folder, has the engine audit that folder, since anything may
    /// have been put in it before. Returns `false` if the engine cannot.
    fn announce_new_repository(&self, entry: &Entry, change: Change) -> Result<bool> {
        if !self.may_complete_repository(entry) || change == Change::Remove {
            return Ok(true);
        }
        let folder = entry.folder()?;
        let name = entry.path.file_name().unwrap_or_default();
        let completes =
            is_git_folder(folder, Path::new(""), name) && !is_git_folder(folder, Path::new(""), "".as_ref());
        Ok(!completes || self.command.engine_agrees(&Request::NewRepository(folder_id(entry)?)))
    }

    /// Whether `entry` is new, and has one of the names by which git recognizes a git folder.
    pub(super) fn may_complete_repository(&self, entry: &Entry) -> bool {
        entry.file.is_none() && ["HEAD", "objects", "commondir"].iter().any(|name| is_named(&entry.path, name))
    }

    /// Before the command's first change to a repository's references, has the engine note its commits, to tell later
    /// which ones the sandbox made. Returns `false` if the engine cannot.
    fn announce_references(&self, entry: &Entry) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        let Some(own) = repositories.iter().find(|own| is_within(&entry.path, own)) else { return true };
        let is_lock = entry.path.extension().is_some_and(|extension| extension == "lock");
        if is_lock || is_named(&entry.path, "index") || entry.path.starts_with(own.join("objects")) {
            return true;
        }
        let mut announced = self.command.announced_references.lock();
        if !announced.contains(own) && self.command.engine_agrees(&Request::References(own.clone().into())) {
            announced.push(own.clone());
        }
        announced.contains(own)
    }

    /// Refuses a link inside a git folder, because it could lead git to an unguarded folder. A link to a name in the
    /// same folder is allowed, since `git init` makes one to test the file system.
    pub(super) fn permit_symlink(&self, entry: &Entry, target: &Path) -> Result<()> {
        let is_neighbour = target.file_name() == Some(target.as_os_str());
        let is_guarded = is_within_any(&entry.path, &self.broker.setup.confinement.workspace);
        if is_guarded && is_in_dot_git(&entry.path) && !is_neighbour {
            return Err(self.refuse(&entry.path, FileRule::GitControl));
        }
        Ok(())
    }

    /// Refuses a move into a git folder that could bring a link along. Only regular files and git's own folders may
    /// enter.
    pub(super) fn permit_move_into_git(&self, source: &Entry, target: &Entry) -> Result<()> {
        let is_guarded = is_within_any(&target.path, &self.broker.setup.confinement.workspace);
        let enters_git = is_in_dot_git(&target.path) || is_named(&target.path, ".git");
        if !is_guarded || !enters_git || source.kind() == Some(rustix::fs::FileType::RegularFile) {
            return Ok(());
        }
        let is_repository = is_git_folder(source.existing()?.handle.as_fd(), Path::new(""), OsStr::new(""));
        if source.is_folder() && (is_repository || is_in_dot_git(&source.path)) {
            return Ok(());
        }
        Err(self.refuse(&target.path, FileRule::GitControl))
    }

    /// Does what git meant by renaming `source` to a config file, if the engine agrees to the new text.
    ///
    /// The text goes into a file of our own, because the command may still have `source` open.
    pub(super) fn replace_config(&self, source: &Entry, config: &Entry) -> Result<()> {
        if let Some(rule) = self.why_unwritable(&config.path) {
            return Err(self.refuse(&config.path, rule));
        }
        let old = if config.file.is_some() { read_bounded(config, MAX_CONFIG_BYTES)? } else { Vec::new() };
        let new = read_bounded(source, MAX_CONFIG_BYTES)?;
        let request = Request::ReplaceConfig { path: config.path.clone().into(), old, new: new.clone() };
        if !self.command.engine_agrees(&request) {
            return Err(rustix::io::Errno::ROFS);
        }
        self.will_touch(config, Change::MoveIn);
        let mode = Mode::from_raw_mode(source.existing()?.metadata.mode());
        let fill = |file: &mut std::fs::File| {
            file.write_all(&new)?;
            Ok(rustix::fs::fchmod(file, mode)?)
        };
        replace_file(config.folder()?, &config.name, Mode::RUSR, fill).map_err(errno_of)?;
        unlinkat(source.folder()?, &source.name, AtFlags::empty())
    }
}

fn folder_id(entry: &Entry) -> Result<FolderId> {
    let stat = fstat(entry.folder()?)?;
    let path = entry.path.parent().unwrap_or(&entry.path);
    Ok(FolderId { path: path.into(), inode: stat.st_ino })
}

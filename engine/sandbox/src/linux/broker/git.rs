//! Keeps hooks, and settings that run a program, out of every repository in the workspace.

use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, fstat, openat, renameat, statat, unlinkat};
use rustix::io::Result;

use super::Call;
use super::copy_on_write::temporary_name;
use super::guard::{Change, is_within, is_within_any};
use super::listener::errno_of;
use super::resolve::{Entry, read_bounded};
use crate::FileRule;
use crate::linux::message::{FolderId, Request};

const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// What a path is to git.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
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

/// Whether git would take `folder` for a git folder, once it also has an entry called `added`.
fn is_git_folder(base: BorrowedFd, folder: &Path, added: &OsStr) -> bool {
    let has =
        |name| added.eq_ignore_ascii_case(name) || statat(base, folder.join(name), AtFlags::SYMLINK_NOFOLLOW).is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}

impl Call<'_> {
    pub(super) fn part_of_repository(&self, entry: &Entry) -> Option<Part> {
        let path = &entry.path;
        if !is_within_any(path, &self.broker.setup.confinement.workspace) {
            return None;
        }
        for (depth, ancestor) in path.ancestors().enumerate() {
            if is_named(ancestor, "hooks") && self.is_in_git_folder(entry, depth) {
                return Some(if depth == 0 { Part::HooksFolder } else { Part::Hook });
            }
        }
        let part = if is_named(path, ".git") {
            return Some(Part::DotGit);
        } else if is_named(path, "config") || is_named(path, "config.worktree") {
            Part::Config
        } else if is_named(path, "commondir") {
            Part::CommonDir
        } else {
            return None;
        };
        self.is_in_git_folder(entry, 0).then_some(part)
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

    fn is_own_repository(&self, folder: &Path) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        repositories.iter().any(|own| own.as_os_str().eq_ignore_ascii_case(folder))
    }

    pub(super) fn permit_in_repository(&self, entry: &Entry, change: Change) -> Result<()> {
        let permitted = match self.part_of_repository(entry) {
            _ if change == Change::Remove && self.belongs_to_outside_worktree(&entry.path) => false,
            Some(part) => self.permit_part(entry, part, change)?,
            None => true,
        };
        if permitted && self.announce_new_repository(entry, change)? && self.announce_references(entry) {
            return Ok(());
        }
        Err(self.refuse(&entry.path, FileRule::GitControl))
    }

    fn permit_part(&self, entry: &Entry, part: Part, change: Change) -> Result<bool> {
        let repositories = &self.broker.setup.confinement.repositories;
        let in_own_repository = entry.path.parent().is_some_and(|folder| self.is_own_repository(folder));
        let in_own_hooks = repositories.iter().any(|own| is_within(&entry.path, &own.join("hooks")));
        let is_sample = entry.path.extension().is_some_and(|extension| extension == "sample");
        let is_new = entry.file.is_none();
        Ok(match (part, change) {
            (Part::HooksFolder, Change::MakeFolder) => true,
            (Part::HooksFolder | Part::Hook, _) if in_own_hooks => is_sample && is_new && change == Change::Write,
            (Part::HooksFolder | Part::Hook, Change::Remove) => true,
            (Part::HooksFolder, _) => change == Change::Attributes,
            (Part::Hook, _) => is_sample && matches!(change, Change::Write | Change::Attributes),

            // `git init` changes the mode of the config, to learn whether the file system keeps modes.
            (_, Change::Attributes) => true,
            (Part::Config, Change::Remove) => !(in_own_repository && is_named(&entry.path, "config")),
            // Git itself replaces a config by a rename. A copy of a whole repository writes it in place.
            (Part::Config, Change::Write) => {
                let is_own_config = in_own_repository && is_named(&entry.path, "config");
                is_new && !is_own_config && self.command.agrees(&Request::NewRepository(folder_id(entry)?))
            }
            (Part::Config, _) => false,

            (Part::CommonDir, _) if in_own_repository => false,
            (Part::DotGit | Part::CommonDir, Change::Remove) => true,
            (Part::DotGit, Change::MakeFolder) => true,
            (Part::DotGit, Change::MoveOut) => entry.is_folder(),
            (Part::DotGit, Change::Write | Change::MoveIn) => self.command.agrees(&Request::DotGit(folder_id(entry)?)),
            (Part::CommonDir, Change::Write) => self.command.agrees(&Request::CommonDir(folder_id(entry)?)),
            (Part::DotGit | Part::CommonDir, _) => false,
        })
    }

    /// `git worktree remove` deletes a worktree's index and `HEAD` even when it could not delete the worktree.
    fn belongs_to_outside_worktree(&self, path: &Path) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        let is_worktrees = |folder: &Path| repositories.iter().any(|own| folder == own.join("worktrees"));
        let Some(git_dir) = path.ancestors().find(|folder| folder.parent().is_some_and(is_worktrees)) else {
            return false;
        };
        if path.extension().is_some_and(|extension| extension == "lock") || is_named(path, "locked") {
            return false;
        }
        let Some(pointer) = mcode_host::git::read_regular(&git_dir.join("gitdir")) else { return false };
        let dot_git = git_dir.join(pointer.trim_end());
        dot_git.exists() && dot_git.parent().is_some_and(|checkout| self.rule_against(checkout).is_some())
    }

    /// A folder becomes a repository with whatever was put in it before, so all of it has to be checked.
    fn announce_new_repository(&self, entry: &Entry, change: Change) -> Result<bool> {
        if !self.may_complete_repository(entry) || change == Change::Remove {
            return Ok(true);
        }
        let folder = entry.folder()?;
        let name = entry.path.file_name().unwrap_or_default();
        let completes =
            is_git_folder(folder, Path::new(""), name) && !is_git_folder(folder, Path::new(""), "".as_ref());
        Ok(!completes || self.command.agrees(&Request::NewRepository(folder_id(entry)?)))
    }

    /// Such entries are made one at a time, so that the one that completes a repository is known.
    pub(super) fn may_complete_repository(&self, entry: &Entry) -> bool {
        entry.file.is_none() && ["HEAD", "objects", "commondir"].iter().any(|name| is_named(&entry.path, name))
    }

    /// The engine notes which commits there were, to tell later which ones the sandbox made.
    fn announce_references(&self, entry: &Entry) -> bool {
        let repositories = &self.broker.setup.confinement.repositories;
        let Some(own) = repositories.iter().find(|own| is_within(&entry.path, own)) else { return true };
        let is_lock = entry.path.extension().is_some_and(|extension| extension == "lock");
        if is_lock || is_named(&entry.path, "index") || entry.path.starts_with(own.join("objects")) {
            return true;
        }
        let mut announced = self.command.announced_references.lock();
        if !announced.contains(own) && self.command.agrees(&Request::References(own.clone().into())) {
            announced.push(own.clone());
        }
        announced.contains(own)
    }

    /// A link inside a git folder could lead git to an unguarded one. `git init` tries a link to a neighbour.
    pub(super) fn permit_symlink(&self, entry: &Entry, target: &Path) -> Result<()> {
        let is_neighbour = target.file_name() == Some(target.as_os_str());
        let is_guarded = is_within_any(&entry.path, &self.broker.setup.confinement.workspace);
        if is_guarded && is_in_dot_git(&entry.path) && !is_neighbour {
            return Err(self.refuse(&entry.path, FileRule::GitControl));
        }
        Ok(())
    }

    /// For the same reason, only git's own folders and regular files are moved into a git folder.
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
        if let Some(rule) = self.rule_against(&config.path) {
            return Err(self.refuse(&config.path, rule));
        }
        let old = if config.file.is_some() { read_bounded(config, MAX_CONFIG_BYTES)? } else { Vec::new() };
        let new = read_bounded(source, MAX_CONFIG_BYTES)?;
        if !self.command.agrees(&Request::ReplaceConfig { path: config.path.clone().into(), old, new: new.clone() }) {
            return Err(rustix::io::Errno::ROFS);
        }
        self.will_touch(config, Change::MoveIn);
        let folder = config.folder()?;
        let temporary = temporary_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = std::fs::File::from(openat(folder, &temporary, flags, Mode::RUSR)?);
        let written = file.write_all(&new).map_err(errno_of).and_then(|()| {
            rustix::fs::fchmod(&file, Mode::from_raw_mode(source.existing()?.stat.st_mode))?;
            renameat(folder, &temporary, folder, &config.name)
        });
        if written.is_err() {
            let _ = unlinkat(folder, &temporary, AtFlags::empty());
        }
        written.and_then(|()| unlinkat(source.folder()?, &source.name, AtFlags::empty()))
    }
}

fn folder_id(entry: &Entry) -> Result<FolderId> {
    let stat = fstat(entry.folder()?)?;
    let path = entry.path.parent().unwrap_or(&entry.path);
    Ok(FolderId { path: path.into(), inode: stat.st_ino })
}

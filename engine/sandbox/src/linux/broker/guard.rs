//! Whether a command may make one change to one file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};

use super::Call;
use super::resolve::Entry;
use crate::linux::message::Request;
use crate::{FileRule, OWN_FILE_PREFIX, Refusal};

/// Programs write these unasked, as they do their own entries in `/proc`, and carry on if they cannot.
const UNIMPORTANT: [&str; 3] = ["/__pycache__", "/go/telemetry", "/.config/configstore"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    /// Creates a regular file, or changes what is in one.
    Write,
    /// Changes the mode, the owner, the times or the extended attributes.
    Attributes,
    MakeFolder,
    /// Makes a link of either kind, or a special file. Its content is out of the broker's sight.
    MakeLink,
    /// Renames something to this path.
    MoveIn,
    /// Gives this file another path, by a rename or a hard link.
    MoveOut,
    Remove,
}

/// Whether `path` is `folder` or lies in it. Letter case is ignored, as some file systems ignore it.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let Some((start, rest)) = path.as_os_str().as_bytes().split_at_checked(folder.len()) else { return false };
    let ends_at_a_name = rest.is_empty() || rest[0] == b'/' || folder == b"/";
    ends_at_a_name && start.eq_ignore_ascii_case(folder)
}

pub(super) fn is_within_any(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| is_within(path, folder))
}

/// The length of the longest of `folders` that holds `path`.
fn nearest(path: &Path, folders: &[PathBuf]) -> Option<usize> {
    folders.iter().filter(|folder| is_within(path, folder)).map(|folder| folder.as_os_str().len()).max()
}

/// Whether `path` is a temporary file that the broker is about to put in some other file's place.
fn is_brokers_own(path: &Path) -> bool {
    let start = path.file_name().and_then(|name| name.as_bytes().get(..OWN_FILE_PREFIX.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(OWN_FILE_PREFIX.as_bytes()))
}

impl Call<'_> {
    /// Reports a refusal to the engine, and returns the error for the command.
    pub(super) fn refuse(&self, path: &Path, rule: FileRule) -> Errno {
        let shown = path.to_string_lossy();
        if !path.starts_with("/proc") && !UNIMPORTANT.iter().any(|part| shown.contains(part)) {
            self.command.report(Refusal::File(shown.into_owned(), rule));
        }
        if matches!(rule, FileRule::Hidden | FileRule::Device) { Errno::ACCESS } else { Errno::ROFS }
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        is_within_any(path, &self.broker.setup.confinement.unreadable)
    }

    /// Succeeds if the change may be made, having told the engine of one that is to be checked afterwards.
    pub(super) fn permit(&self, entry: &Entry, change: Change) -> Result<()> {
        if entry.is_nameless() {
            return Ok(());
        }
        let confinement = &self.broker.setup.confinement;
        let path = &entry.path;
        if let Some(rule) = self.rule_against(path) {
            return Err(self.refuse(path, rule));
        }
        if is_brokers_own(path) && change != Change::Remove {
            return Err(Errno::ROFS);
        }
        self.permit_above_guarded(entry, change)?;
        if is_within_any(path, &confinement.settings) {
            self.permit_setting(entry, change, self.caller_is_git())?;
        } else if is_within_any(path, &confinement.hook_folders) {
            self.permit_setting(entry, change, true)?;
        }
        if is_within_any(path, &confinement.workspace) {
            self.permit_in_repository(entry, change)?;
        }
        self.will_touch(entry, change);
        Ok(())
    }

    /// Returns `None` if `path` is in a folder that the caller may write.
    pub(super) fn rule_against(&self, path: &Path) -> Option<FileRule> {
        let confinement = &self.broker.setup.confinement;
        if self.is_hidden(path) {
            return Some(FileRule::Hidden);
        }
        let protected = nearest(path, &confinement.protected);
        if nearest(path, &confinement.writable) > protected {
            return None;
        }
        if nearest(path, &confinement.checkouts) > protected && self.caller_is_git() {
            return None;
        }
        let is_in_workspace = is_within_any(path, &confinement.workspace);
        Some(if is_in_workspace && protected.is_some() { FileRule::Protected } else { FileRule::Outside })
    }

    /// Rules go by path. So a folder that holds a guarded file stays where it is, and nothing takes its place.
    fn permit_above_guarded(&self, entry: &Entry, change: Change) -> Result<()> {
        if !matches!(change, Change::MoveIn | Change::MoveOut | Change::MakeLink | Change::Remove) {
            return Ok(());
        }
        let confinement = &self.broker.setup.confinement;
        let path = &entry.path;
        let is_at_stake = |guarded: &PathBuf| {
            let is_replacement = matches!(change, Change::MoveIn | Change::MakeLink);
            is_within(guarded, path) && (is_replacement || guarded.symlink_metadata().is_ok())
        };
        if change == Change::Remove {
            // Only an empty folder can be removed, so this matters only for the writable folders themselves.
            let is_root = confinement.writable.contains(path);
            return if is_root { Err(self.refuse(path, FileRule::Protected)) } else { Ok(()) };
        }
        if confinement.guarded().chain(&confinement.writable).chain(&confinement.repositories).any(is_at_stake) {
            return Err(self.refuse(path, FileRule::Protected));
        }
        let mut settings = confinement.settings.iter().chain(&confinement.hook_folders);
        if settings.any(|setting| is_at_stake(setting) && setting != path) {
            return self.permit_setting(entry, change, self.caller_is_git());
        }
        Ok(())
    }

    fn permit_setting(&self, entry: &Entry, change: Change, caller_may: bool) -> Result<()> {
        // A checkout never renames. A file that did come or go that way could be changed under its other name.
        let is_move = matches!(change, Change::MoveIn | Change::MoveOut);
        if !caller_may || is_move {
            return Err(self.refuse(&entry.path, FileRule::Setting));
        }
        if change == Change::MakeFolder || entry.is_folder() {
            return Ok(());
        }
        if self.command.agrees(&Request::Setting(entry.path.clone().into())) {
            return Ok(());
        }
        Err(self.refuse(&entry.path, FileRule::Setting))
    }

    /// This spares other programs a change that would only be undone. It is no proof, since git writes what it is told.
    fn caller_is_git(&self) -> bool {
        let Ok(program) = self.caller.program() else { return false };
        program.ends_with("git") && !self.broker.setup.confinement.may_write(&program)
    }
}

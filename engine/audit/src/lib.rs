//! Checks the changes of a sandboxed command that cannot be judged before they are made.
//!
//! Git has to be able to write its config, to make repositories, and to check out a teammate's `.mcp.json`. None of
//! that may plant something that later runs outside the sandbox. An [`Audit`] is told of each such change before it is
//! made, and looks at the result afterwards.
//!
//! Invariant: whatever is undone here can be had back, from the trash or under the name `NAME.blocked`.
//! Invariant: nothing here asks the user. Every method blocks.

mod config;
mod history;
mod merge;
mod repository;
mod settings;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use config::ConfigChange;
use mcode_sandbox::{AuditedChange, Confinement, Folder};
pub use settings::SettingChange;

use crate::history::{AuditRecords, CommitTracker};
use crate::repository::GitDirFile;
use crate::settings::Version;

/// The most folders that one command can have waiting for a check. Each is held open until then.
const MAX_FOLDERS: usize = 256;
const MAX_SETTINGS: usize = 1000;

/// One command's changes that have not been checked yet.
pub struct Audit {
    confinement: Arc<Confinement>,
    records: AuditRecords,
    settings: Vec<WatchedSetting>,
    commit_trackers: Vec<CommitTracker>,
    new_repositories: Vec<Folder>,
    git_dir_files: Vec<GitDirFile>,
}

struct WatchedSetting {
    path: PathBuf,
    /// What it held before the command.
    before: Version,
    /// Whether the audit is told each time that the command opens it.
    is_guarded: bool,
}

#[derive(Default)]
pub struct Findings {
    /// What was undone in repositories, a sentence each.
    pub undone: Vec<String>,
    /// Whether a folder of the workspace has itself become a repository.
    pub has_new_checkout: bool,
    pub settings: Vec<SettingChange>,
    /// Whether a setting is still open for writing, and so has to be checked again.
    pub has_open_setting: bool,
}

impl Audit {
    /// `records` is a folder of the project's that commands cannot write.
    pub fn new(confinement: Arc<Confinement>, records: PathBuf) -> Self {
        Self {
            confinement,
            records: AuditRecords::new(records),
            settings: Vec::new(),
            commit_trackers: Vec::new(),
            new_repositories: Vec::new(),
            git_dir_files: Vec::new(),
        }
    }

    /// Records the state before `change`, for [`Self::check`]. Fails if the change could not be checked or undone
    /// later, and so must not be made.
    pub fn watch(&mut self, change: AuditedChange) -> io::Result<()> {
        self.new_repositories.retain(|folder| folder.path().is_some());
        self.git_dir_files.retain(|git_dir_file| git_dir_file.folder.path().is_some());
        if self.new_repositories.len() + self.git_dir_files.len() >= MAX_FOLDERS || self.settings.len() >= MAX_SETTINGS
        {
            return Err(io::Error::other("too many repositories or settings in one command"));
        }
        match change {
            AuditedChange::Setting(path) => self.watch_setting(path, true)?,
            AuditedChange::UnguardedSetting(path) => self.watch_setting(path, false)?,
            AuditedChange::References(git_dir) => self.commit_trackers.push(CommitTracker::before_change(git_dir)),
            AuditedChange::NewRepository(folder) if folder.path().is_some_and(|path| self.is_new(&path)) => {}
            AuditedChange::NewRepository(folder) => self.new_repositories.push(folder),
            AuditedChange::GitDirFile(folder, name) => {
                let is_known = |known: &GitDirFile| known.name == name && known.folder.path() == folder.path();
                if !self.git_dir_files.iter().any(is_known) {
                    self.git_dir_files.push(GitDirFile::before_change(folder, name));
                }
            }
        }
        Ok(())
    }

    fn watch_setting(&mut self, path: PathBuf, is_guarded: bool) -> io::Result<()> {
        if self.settings.iter().all(|known| known.path != path) {
            let before = Version::before_change(&path)?;
            self.records.note_accepted(&path, &before);
            self.settings.push(WatchedSetting { path, before, is_guarded });
        }
        Ok(())
    }

    /// Whether the command can have changed something since the last check without the audit being told. Only its first
    /// change to git's references is announced, and no write to a file that it has open.
    pub fn may_have_unannounced_changes(&self) -> bool {
        !self.commit_trackers.is_empty() || !self.settings.is_empty()
    }

    /// Whether this command has created the git folder `git_dir`.
    fn is_new(&self, git_dir: &Path) -> bool {
        self.new_repositories.iter().any(|folder| folder.path().is_some_and(|path| path == git_dir))
    }

    /// What it would mean to replace git's config file at `path`, which holds `old`, by `new`.
    pub fn judge_config(&self, path: &Path, old: &[u8], new: &[u8]) -> ConfigChange {
        let git_dir = path.parent().unwrap_or(path);
        match config::judge(git_dir, &self.confinement, old, new) {
            // A clone has to name where it came from.
            ConfigChange::NewAddress if self.is_new(git_dir) => ConfigChange::Inert,
            change => change,
        }
    }

    /// Checks what has been changed since the last call. Dangerous changes to repositories are undone at once. Changed
    /// settings are only returned, for the caller to accept or undo.
    pub fn check(&mut self) -> Findings {
        let mut findings = Findings::default();
        for folder in std::mem::take(&mut self.new_repositories) {
            findings.undone.extend(repository::sanitize(&folder, &self.confinement));
            if let Some(git_dir) = folder.path()
                && self.confinement.workspace.iter().any(|root| root.join(".git") == git_dir)
            {
                findings.has_new_checkout = true;
                self.commit_trackers.push(CommitTracker::of_new_repository(git_dir));
            }
        }
        for git_dir_file in std::mem::take(&mut self.git_dir_files) {
            findings.undone.extend(git_dir_file.check(&self.confinement));
        }
        for tracker in &mut self.commit_trackers {
            tracker.record_new_commits(&self.records);
        }
        // A folder comes before what is in it, so a link that was put in its place is undone first.
        self.settings.sort_by(|a, b| a.path.cmp(&b.path));
        self.settings.retain(|setting| {
            // This is asked first, or a last write could fall between the comparison and the close.
            let is_open = mcode_sandbox::is_open_for_writing(&setting.path);
            findings.has_open_setting |= is_open;
            findings.settings.extend(SettingChange::since(setting.path.clone(), setting.before.clone()));
            // Any other setting is let go, so that a later edit of the user's is not taken for the command's.
            is_open || !setting.is_guarded
        });
        findings
    }

    /// Whether the new content is the user's or a teammate's: it is in a commit that the sandbox did not make, or is a
    /// merge of such, or was in this file before.
    pub fn has_trusted_origin(&self, change: &SettingChange) -> bool {
        if self.records.was_accepted(&change.path, &change.after) {
            return true;
        }
        let Some(checkout) = mcode_host::git::root(change.path.parent().unwrap_or(&change.path)) else { return false };
        let earlier_tips: Vec<_> = self.commit_trackers.iter().flat_map(CommitTracker::first_tips).cloned().collect();
        history::comes_from_outside_commits(checkout, change, &earlier_tips, &self.records)
    }

    /// Takes `tips`, which a remote of `checkout` has listed, as proof that the commits below them were only fetched.
    pub fn mark_as_fetched(&self, checkout: &Path, tips: &[&str]) {
        history::mark_as_fetched(checkout, tips, &self.records);
    }

    /// Remembers that the file may hold its new content.
    pub fn accept(&self, change: &SettingChange) {
        self.records.note_accepted(&change.path, &change.after);
    }
}

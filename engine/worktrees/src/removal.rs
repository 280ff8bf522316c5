//! Removes worktrees. A removed one keeps its record and its changes for some days, and can be made again from those.

use std::{fs, io};

use mcode_agent::{Failure, FailureKind};
use mcode_config::Paths;
use mcode_host::git;
use mcode_host::text::join_first_names;
use mcode_session::blocking;

use crate::Worktree;
use crate::manifest::Manifest;
use crate::survey::Survey;

pub const DAYS_KEPT: i64 = 7;

pub struct Removal {
    pub is_removed: bool,
    /// A sentence for each kind of work that the worktree holds, or held.
    pub work: Vec<String>,
}

pub(crate) fn expiry_from_now() -> i64 {
    mcode_store::now() + DAYS_KEPT * 24 * 60 * 60 * 1000
}

/// Deletes the worktrees whose time is up, for good. This blocks.
pub(crate) fn delete_expired(paths: &Paths) {
    for mut worktree in Worktree::all(paths, None).into_iter().filter(Worktree::has_expired) {
        if let Err(error) = worktree.delete_if_expired() {
            tracing::warn!(%error, folder = ?worktree.folder, "an expired worktree stays");
        }
    }
}

impl Worktree {
    /// Removes the folder, unless it holds work and `is_forced` is not set.
    pub async fn remove(mut self, is_forced: bool) -> Result<Removal, Failure> {
        blocking(move || {
            let _lock = self.lock().map_err(Failure::invalid)?;
            if self.is_in_use() {
                let message =
                    format!("a session is open in the worktree {}; close it, or `mcode session stop` it", self.name);
                return Err(Failure::new(FailureKind::Busy, message));
            }
            self.remove_unused(is_forced)
                .map_err(|cause| Failure::invalid(format!("cannot remove the worktree: {cause}")))
        })
        .await
    }

    fn remove_unused(&mut self, is_forced: bool) -> io::Result<Removal> {
        if self.is_removed {
            return Ok(Removal { is_removed: true, work: Vec::new() });
        }
        let manifest = self.manifest()?;
        if !self.folder.exists() {
            self.put_away(manifest)?;
            return Ok(Removal { is_removed: true, work: Vec::new() });
        }
        let survey = Survey::of(&self.folder, &manifest, None)?;
        let mut work = Vec::from_iter(unsaved_changes(&survey, &manifest));
        work.extend(survey.other_work(self, &manifest)?.sentences());
        let is_removed = is_forced || work.is_empty();
        if is_removed {
            self.put_away(manifest)?;
        }
        Ok(Removal { is_removed, work })
    }

    /// Removes the folder if the user did not name it, no session has it open, and it holds the only copy of nothing.
    pub async fn remove_if_spare(mut self) {
        blocking(move || {
            if let Err(error) = self.try_remove_if_spare() {
                tracing::warn!(%error, folder = ?self.folder, "a worktree stays");
            }
        })
        .await;
    }

    fn try_remove_if_spare(&mut self) -> io::Result<()> {
        let _lock = self.lock()?;
        if !self.is_named && !self.is_locked_in_git() && !self.is_in_use() {
            self.remove_unused(false)?;
        }
        Ok(())
    }

    /// Lets the folder be deleted after [`DAYS_KEPT`] days, if it has no changes by then but to ignored files.
    pub async fn expire_later(mut self) -> io::Result<()> {
        blocking(move || {
            let _lock = self.lock()?;
            self.expires_at = Some(expiry_from_now());
            self.save()
        })
        .await
    }

    /// Removes the folder with whatever work it has, unless a session has opened there since [`Self::expire_later`].
    pub async fn remove_if_expiring(mut self) -> io::Result<()> {
        blocking(move || {
            let _lock = self.lock()?;
            if self.expires_at.is_some() && !self.is_locked_in_git() && !self.is_in_use() {
                self.remove_unused(true)?;
            }
            Ok(())
        })
        .await
    }

    /// Saves the changes, and deletes the folder. The caller has the project's lock.
    fn put_away(&mut self, manifest: Manifest) -> io::Result<()> {
        let contents = self.contents();
        let saved = match self.folder.exists() {
            true => Survey::of(&self.folder, &manifest, Some(&contents))?.changes,
            false => manifest.saved,
        };
        saved.iter().filter_map(|change| change.to.as_ref()).try_for_each(|version| contents.make_durable(version))?;
        self.save_manifest(&Manifest { saved, ..manifest })?;
        self.is_removed = true;
        self.expires_at = Some(expiry_from_now());
        self.save()?;
        self.delete_checkout()
    }

    /// Deletes the folder, and the branch unless it has commits that no other branch has.
    fn delete_checkout(&self) -> io::Result<()> {
        self.checkout().delete_folder()?;
        let run = |arguments: &[&str]| git::output(git::plumbing(&self.source).args(arguments)).unwrap_or_default();
        let reference = format!("refs/heads/{}", self.branch);
        let tip = String::from_utf8_lossy(&run(&["rev-parse", "--verify", &reference])).trim().to_owned();
        let is_on_other_branch = || {
            let holders = run(&["for-each-ref", "--count=2", "--format=%(refname)", "--contains", &tip, "refs/heads"]);
            String::from_utf8_lossy(&holders).lines().any(|holder| holder != reference)
        };
        if !tip.is_empty() && (self.first_commit.as_ref() == Some(&tip) || is_on_other_branch()) {
            run(&["branch", "--delete", "--force", &self.branch]);
        }
        Ok(())
    }

    /// Deletes the folder and all that is stored. The caller has the project's lock.
    pub(crate) fn delete(&self) {
        if let Err(error) = self.delete_checkout().and_then(|()| fs::remove_dir_all(&self.state_dir)) {
            tracing::warn!(%error, folder = ?self.folder, "a worktree was not deleted");
        }
    }

    /// Deletes a new worktree, unless some session has opened in it. This blocks.
    pub(crate) fn delete_unused(mut self) {
        if let Ok(_lock) = self.lock()
            && self.session.is_none()
            && !self.is_in_use()
        {
            self.delete();
        }
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|time| time <= mcode_store::now())
    }

    fn delete_if_expired(&mut self) -> io::Result<()> {
        let _lock = self.lock()?;
        if !self.has_expired() || self.is_locked_in_git() || self.is_in_use() {
            return Ok(());
        }
        if !self.is_removed && self.folder.exists() {
            let manifest = self.manifest()?;
            let survey = Survey::of(&self.folder, &manifest, None)?;
            let has_changes = unsaved_changes(&survey, &manifest).is_some();
            if has_changes || !survey.other_work(self, &manifest)?.commits.is_empty() {
                self.expires_at = None;
                return self.save();
            }
        }
        self.delete();
        Ok(())
    }

    /// Whether the user has run `git worktree lock` on it.
    fn is_locked_in_git(&self) -> bool {
        git::git_dir(&self.folder).is_some_and(|git_dir| git_dir.join("locked").exists())
    }
}

/// A sentence that names the changes that are neither applied nor saved, if there are any.
fn unsaved_changes(survey: &Survey, manifest: &Manifest) -> Option<String> {
    let saved = |path| manifest.saved.binary_search_by_key(&path, |change| &change.path).map(|at| &manifest.saved[at]);
    let unsaved = survey.changes.iter().filter(|change| !saved(&change.path).is_ok_and(|saved| saved.to == change.to));
    let names: Vec<_> = unsaved.map(|change| change.path.to_string()).collect();
    (!names.is_empty()).then(|| format!("These files have changes that are not applied: {}.", join_first_names(names)))
}

//! Merges a worktree's changes into the user's files, and takes that back.
//!
//! An undo is the same merge, of what the apply wrote in reverse. So it keeps the user's later edits too.

mod merge;
mod patch;
mod plan;
mod renames;
mod write;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use mcode_agent::{Failure, FailureKind};
use mcode_checkpoints::FileWrite;
use mcode_host::file_lock::FileLocks;
use mcode_host::git::GitPath;
use mcode_permissions::Permissions;
use mcode_session::{Session, blocking};

use self::patch::Patch;
use self::plan::{Plan, Planner, Step};
use crate::Worktree;
use crate::manifest::{Change, Manifest, PastApply};
use crate::survey::Survey;

const MAX_UNDOS: usize = 100;

#[derive(Clone, Default)]
pub struct Request {
    pub is_preview: bool,
    pub is_undo: bool,
    pub on_conflict: OnConflict,
    /// The fingerprint of the preview that the user agreed to. Without it, protected paths are left out.
    pub confirmed: Option<String>,
    /// The session of [`apply_for`] has a turn running, whose checkpoint takes the apply for its own work.
    pub is_part_of_turn: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Refuse,
    Keep,
    Markers,
    Overwrite,
}

#[derive(Debug, Clone)]
pub struct Report {
    pub is_applied: bool,
    pub target: PathBuf,
    /// The files with conflicts come first.
    pub files: Vec<FileReport>,
    pub not_covered: Vec<String>,
    /// Empty unless this is a preview.
    pub patch: String,
    pub is_patch_truncated: bool,
    pub fingerprint: String,
    pub can_undo: bool,
}

#[derive(Debug, Clone)]
pub struct FileReport {
    pub path: String,
    pub action: Action,
    pub conflict: Option<Conflict>,
    pub is_protected: bool,
    pub is_left_out: bool,
    pub added_lines: usize,
    pub removed_lines: usize,
}

pub struct ChangedFile {
    pub path: String,
    pub added_lines: usize,
    pub removed_lines: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Add,
    Change,
    Merge,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    SameLines,
    NotText,
    DeletedHere,
    ChangedHere,
    InTheWay,
}

pub fn refuse_during_turn(session: &Session) -> Result<(), Failure> {
    if session.is_running() {
        return Err(Failure::new(
            FailureKind::Busy,
            "the session is still working; wait for its turn to end, or stop it",
        ));
    }
    Ok(())
}

/// Applies the changes in the worktree of `session`, undoes that, or previews either.
pub async fn apply(session: &Arc<Session>, request: Request) -> Result<Report, Failure> {
    let worktree = Worktree::of(session)?;
    if !request.is_preview {
        refuse_during_turn(session)?;
    }
    apply_for(session, worktree, request).await
}

/// What has changed in `worktree`, whatever has become of the user's files.
pub async fn list_changes(worktree: Worktree) -> Result<Vec<ChangedFile>, Failure> {
    let listing = blocking(move || {
        let contents = worktree.contents();
        let changes = Survey::of(&worktree.folder, &worktree.manifest()?, Some(&contents))?.changes;
        let mut patch = Patch::new(false);
        let report = |change: Change| {
            let lines = patch.add(&contents, &change);
            ChangedFile { path: change.path.to_string(), added_lines: lines.added, removed_lines: lines.removed }
        };
        Ok(changes.into_iter().map(report).collect())
    });
    listing.await.map_err(|error: io::Error| Failure::invalid(error))
}

/// Like [`apply`] for any worktree. The rules of `session` say which paths are protected.
pub async fn apply_for(session: &Arc<Session>, worktree: Worktree, request: Request) -> Result<Report, Failure> {
    let permissions = Permissions::of(session)?;
    let is_part_of_turn = request.is_part_of_turn;
    let pending = blocking(move || Pending::plan(worktree, request, &permissions)).await.map_err(Failure::invalid)?;
    if !pending.should_write() {
        return Ok(blocking(move || pending.report(false)).await);
    }
    let files: Vec<_> = pending.writes().iter().map(|change| change.path.below(&pending.worktree.source)).collect();
    let written = match is_part_of_turn {
        true => {
            let recording = FileWrite::begin(session, files).await.map_err(Failure::invalid)?;
            let written = blocking(move || pending.write()).await;
            recording.finish().await;
            written
        }
        false => {
            let state_dir = session.engine.paths.state.clone();
            blocking(move || FileLocks::take(&state_dir, &files).and_then(|_locks| pending.write())).await
        }
    };
    written.map_err(Failure::invalid)
}

/// An apply that has been worked out, and has changed nothing yet.
struct Pending {
    worktree: Worktree,
    manifest: Manifest,
    request: Request,
    plan: Plan,
    not_covered: Vec<String>,
    _project_lock: File,
}

impl Pending {
    fn plan(mut worktree: Worktree, request: Request, permissions: &Permissions) -> io::Result<Self> {
        let project_lock = worktree.lock()?;
        // Without these checks, every file of a missing folder would look deleted.
        for folder in [&worktree.source, &worktree.folder] {
            if !folder.join(".git").exists() {
                return Err(io::Error::other(format!("the checkout {} is gone", folder.display())));
            }
        }
        let manifest = worktree.manifest()?;
        let contents = worktree.contents();
        let mut not_covered = Vec::new();
        let changes = if request.is_undo {
            let last = manifest.applies.last().ok_or_else(|| io::Error::other("there is no apply to undo"))?;
            last.written.iter().map(Change::reversed).collect()
        } else {
            let survey = Survey::of(&worktree.folder, &manifest, Some(&contents))?;
            not_covered = survey.other_work(&worktree, &manifest)?.sentences();
            survey.changes
        };
        let is_protected = |path: &GitPath| {
            let places = [&worktree.source, &worktree.folder];
            // An undo brings back the user's own content.
            !request.is_undo && places.into_iter().any(|root| permissions.is_protected(&path.below(root)))
        };
        let planner =
            Planner { contents: &contents, manifest: &manifest, label: &worktree.name, is_protected: &is_protected };
        let plan = planner.plan(changes)?;
        if request.confirmed.as_ref().is_some_and(|confirmed| *confirmed != plan.fingerprint()) {
            return Err(io::Error::other(
                "nothing was applied, because files have changed since the preview; try again",
            ));
        }
        Ok(Self { worktree, manifest, request, plan, not_covered, _project_lock: project_lock })
    }

    fn is_left_out(&self, step: &Step) -> bool {
        let is_confirmed = self.request.is_preview || self.request.confirmed.is_some();
        let is_unresolved = match (step.conflict, self.request.on_conflict) {
            (None, _) | (Some(_), OnConflict::Refuse) => false,
            (Some(Conflict::InTheWay), _) | (Some(_), OnConflict::Keep) => true,
            (Some(_), OnConflict::Markers) => step.with_markers.is_none(),
            (Some(_), OnConflict::Overwrite) => false,
        };
        is_unresolved || (step.is_protected && !is_confirmed)
    }

    fn taken_steps(&self) -> impl Iterator<Item = &Step> {
        self.plan.steps.iter().filter(|step| !self.is_left_out(step))
    }

    fn should_write(&self) -> bool {
        let refuses = self.request.on_conflict == OnConflict::Refuse;
        let is_stopped = refuses && self.taken_steps().any(|step| step.conflict.is_some());
        !self.request.is_preview && !is_stopped
    }

    /// What `step` does to the user's file. Unless a conflict is to be overwritten, that is the text with markers.
    fn write_of(&self, step: &Step) -> Change {
        let to = match &step.with_markers {
            Some(marked) if self.request.on_conflict != OnConflict::Overwrite => Some(marked.clone()),
            _ => step.result.clone(),
        };
        Change { path: step.path.clone(), from: step.ours.clone(), to }
    }

    fn writes(&self) -> Vec<Change> {
        self.taken_steps().map(|step| self.write_of(step)).collect()
    }

    fn write(mut self) -> io::Result<Report> {
        let written = self.writes();
        let contents = self.worktree.contents();
        write::check_and_make_durable(&contents, &written)?;
        let settled = if self.request.is_undo {
            write::all_or_none(&contents, &written)?;
            let undone = self.manifest.applies.pop().map(|apply| apply.settled).unwrap_or_default();
            self.return_to_worktree(&undone)?;
            undone.iter().map(Change::reversed).collect()
        } else {
            let taken = self.taken_steps().map(|step| step.change.clone());
            let settled: Vec<_> = taken.chain(self.plan.already_there.iter().cloned()).collect();
            if !written.is_empty() {
                self.write_undoably(PastApply { written, settled: settled.clone() })?;
            }
            settled
        };
        for change in settled {
            self.manifest.saved.retain(|saved| saved.path != change.path);
            self.manifest.set_base(&change.path, change.to);
        }
        self.worktree.save_manifest(&self.manifest)?;
        Ok(self.report(true))
    }

    /// If the worktree was removed after the apply and made again, it has the user's versions of these files. It gets
    /// the session's back, except where it has changed since.
    fn return_to_worktree(&mut self, undone: &[Change]) -> io::Result<()> {
        let base_of = |change: &Change| self.manifest.base.get(&change.path).map(|file| &file.version);
        let mut replaced: Vec<_> =
            undone.iter().filter(|change| base_of(change) != change.to.as_ref()).cloned().collect();
        if replaced.is_empty() {
            return Ok(());
        }
        let newer = Survey::of(&self.worktree.folder, &self.manifest, None)?.changes;
        let overlap = |one: &GitPath, other: &GitPath| one == other || one.is_below(other) || other.is_below(one);
        replaced.retain(|change| !newer.iter().any(|newer| overlap(&newer.path, &change.path)));
        self.worktree.put_back(&replaced, &mut self.manifest)
    }

    /// The apply is stored first, and the base moves last. So after a crash it can be either undone or run again.
    fn write_undoably(&mut self, apply: PastApply) -> io::Result<()> {
        let written = apply.written.clone();
        if self.manifest.applies.len() >= MAX_UNDOS {
            self.manifest.applies.remove(0);
        }
        self.manifest.applies.push(apply);
        self.worktree.save_manifest(&self.manifest)?;
        let outcome = write::all_or_none(&self.worktree.contents(), &written);
        if outcome.as_ref().is_err_and(|error| error.has_changed_nothing) {
            self.manifest.applies.pop();
            self.worktree.save_manifest(&self.manifest)?;
        }
        Ok(outcome?)
    }

    fn report(&self, is_applied: bool) -> Report {
        let contents = self.worktree.contents();
        let mut steps: Vec<_> = self.plan.steps.iter().collect();
        steps.sort_by_key(|step| (step.conflict.is_none(), &step.path));
        let mut patch = Patch::new(self.request.is_preview);
        let mut files = Vec::new();
        for step in steps {
            let lines = patch.add(&contents, &self.write_of(step));
            files.push(FileReport {
                path: step.path.to_string(),
                action: step.action(),
                conflict: step.conflict,
                is_protected: step.is_protected,
                is_left_out: self.is_left_out(step),
                added_lines: lines.added,
                removed_lines: lines.removed,
            });
        }
        Report {
            is_applied,
            target: self.worktree.source.clone(),
            files,
            not_covered: self.not_covered.clone(),
            patch: patch.text,
            is_patch_truncated: patch.is_truncated,
            fingerprint: self.plan.fingerprint(),
            can_undo: !self.manifest.applies.is_empty(),
        }
    }
}

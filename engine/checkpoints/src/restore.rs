//! Plans how to put files back as they were before a given record. `apply.rs` carries the plan out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use mcode_host::path::{relative_name, resolve};
use mcode_host::text::join_first_names;
use mcode_session::Session;

use crate::activity::OtherActivity;
use crate::gc::GcGuard;
use crate::log::{Change, Record, RecordLog};
use crate::renames::{self, ProtectedVersion};
use crate::repository::RepositoryChange;
use crate::store::{BlobStore, LOCK_WAIT};
use crate::unlisted::Confidence;
use crate::version::{Copying, FileStat, FileVersion, MAX_FILE_BYTES, involves_file_or_link, save_version};
use crate::{Result, with_blob_store};

pub(crate) const SAVED_COPY_IS_GONE: &str = "its saved copy is gone";

/// What a rewind does with one file.
#[derive(Debug, Clone, PartialEq)]
pub struct FileStep {
    pub name: String,
    pub action: FileAction,
    /// Whether someone other than the session has changed the file, so that restoring it would discard their work.
    pub conflict: bool,
    /// The other session that caused the conflict. With `None`, it was the user or one of their programs.
    pub changed_by: Option<String>,
    /// How sure it is that the session made the change that this step undoes.
    pub confidence: Confidence,
    /// Why the file is left as it is, or `None` if it is restored.
    pub skipped: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileAction {
    Restore,
    Recreate,
    Delete,
}

pub(crate) struct RestorePlan {
    /// Planning saves the files' present versions, but no record names them until the plan is applied. Garbage
    /// collection must not remove them meanwhile.
    _gc_guard: Option<GcGuard>,
    /// Sorted by path, so a folder comes before its contents.
    pub(crate) restores: Vec<PathRestore>,
    pub coverage_warnings: Vec<String>,
    /// Sentences on how git's own state differs from what it was, which a rewind leaves as it is.
    pub git_warnings: Vec<String>,
}

/// The step that takes one path `from` its present version `to` an earlier one.
pub(crate) struct PathRestore {
    pub path: PathBuf,
    pub from: FileVersion,
    /// The path's metadata when `from` was read, by which a later change is detected.
    pub stat: Option<FileStat>,
    pub to: FileVersion,
    pub step: FileStep,
}

/// The versions that one path went through in a series of records.
struct PathHistory {
    first: FileVersion,
    later: Vec<Revision>,
    /// See [`Change::displaced`].
    displaced: Vec<FileVersion>,
    /// The least confidence of any of its changes.
    confidence: Confidence,
    /// The last other session that is known to have changed it.
    session: Option<String>,
}

struct Revision {
    version: FileVersion,
    /// Whether the version contains a change by someone other than this session.
    is_foreign: bool,
}

impl PathHistory {
    fn add(&mut self, change: Change) {
        // A stored change is empty only if a crash came between saving the file and writing it, so the outcome is
        // unknown.
        let after = if change.is_empty() { FileVersion::UNKNOWN } else { change.after };
        // If the change does not start where the previous one ended, someone else edited the file in between.
        self.push_version(Revision { version: change.before, is_foreign: true });
        self.push_version(Revision { version: after, is_foreign: change.is_foreign });
        self.displaced.extend(change.displaced);
        self.confidence = self.confidence.max(change.confidence);
        self.session = change.session.or(self.session.take());
    }

    /// Appends a version. Once someone else has changed the file, every version that builds on theirs is foreign too.
    fn push_version(&mut self, Revision { version, is_foreign }: Revision) {
        // A file can return to an earlier version, as after a rewind. It then contains just what it contained then.
        let is_foreign = match self.later.iter().find(|earlier| earlier.version == version) {
            _ if version == self.first => false,
            Some(earlier) => earlier.is_foreign,
            None => is_foreign || self.is_last_foreign(),
        };
        self.later.push(Revision { version, is_foreign });
    }

    /// Returns the versions whose content a rewind must not delete, even if it has moved to another path. Those are
    /// the ones with someone else's work, or all of them if the path's first version was not saved.
    fn protected_versions(&self, present: &FileVersion) -> impl Iterator<Item = ProtectedVersion> {
        let is_first_unsaved = matches!(self.first, FileVersion::Unsaved { .. });
        let protected = self.later.iter().filter(move |revision| revision.is_foreign || is_first_unsaved);
        protected.map(|revision| &revision.version).chain(&self.displaced).map(|version| ProtectedVersion {
            version: version.clone(),
            present: present.clone(),
            changed_by: self.session.clone(),
        })
    }

    fn last_version(&self) -> &FileVersion {
        self.later.last().map_or(&self.first, |revision| &revision.version)
    }

    fn is_last_foreign(&self) -> bool {
        self.later.last().is_some_and(|revision| revision.is_foreign)
    }
}

impl RestorePlan {
    /// Works out how to undo all records from index `first` on. It also saves the files' present versions, so that the
    /// rewind can be undone. This blocks.
    pub fn plan(session: &Session, first: usize) -> Result<Self> {
        let records: Vec<_> = RecordLog(session).records_from(first).collect();
        let mut summary = Record::default();
        for warning in records.iter().flat_map(|record| &record.coverage_warnings) {
            summary.add_coverage_warning(warning.clone());
        }
        let in_repository = records.iter().filter_map(|record| record.repository.clone());
        let repository = in_repository.reduce(RepositoryChange::merge_later).map(|change| change.describe());

        let mut gc_guard = None;
        let mut restores = Vec::new();
        if records.iter().any(|record| !record.changes.is_empty()) {
            GcGuard::acquire_once(&mut gc_guard, &session.engine.paths.state, LOCK_WAIT)?;
            restores = with_blob_store(session, LOCK_WAIT, |store| {
                plan_restores(session, path_histories(&records, store)?, store)
            })?;
            name_other_sessions(session, &mut restores);
            summary.coverage_warnings.splice(..0, presumption_warning(&restores));
        }
        Ok(Self {
            _gc_guard: gc_guard,
            restores,
            coverage_warnings: summary.coverage_warnings,
            git_warnings: repository.unwrap_or_default(),
        })
    }

    /// Returns a plan of steps that the caller has worked out, and whose versions it has saved under `gc_guard`.
    pub fn of_steps(mut restores: Vec<PathRestore>, gc_guard: Option<GcGuard>) -> Self {
        restores.sort_by(|one, other| one.path.cmp(&other.path));
        Self { _gc_guard: gc_guard, restores, coverage_warnings: Vec::new(), git_warnings: Vec::new() }
    }

    /// Returns the steps to show to the user, conflicts first. Folders are left out, because one is removed only once
    /// it is empty.
    pub fn steps(&self) -> Vec<FileStep> {
        let shown = self.restores.iter().filter(|restore| involves_file_or_link(&restore.from, &restore.to));
        let mut steps: Vec<_> = shown.map(|restore| restore.step.clone()).collect();
        steps.sort_by_key(|step| (!step.conflict, step.skipped.is_none()));
        steps
    }

    pub fn skip_conflicts(&mut self) {
        for step in self.restores.iter_mut().map(|restore| &mut restore.step).filter(|step| step.conflict) {
            step.skipped = Some("it has later edits, which were kept".into());
        }
    }
}

fn path_histories(records: &[Record], store: &mut BlobStore) -> Result<BTreeMap<PathBuf, PathHistory>> {
    let mut histories = BTreeMap::new();
    for (path, change) in records.iter().flat_map(|record| &record.changes) {
        let change = change.clone().with_current_hash(store)?;
        let start = || PathHistory {
            first: change.before.clone(),
            later: Vec::new(),
            displaced: Vec::new(),
            confidence: Confidence::Shown,
            session: None,
        };
        histories.entry(path.clone()).or_insert_with(start).add(change);
    }
    Ok(histories)
}

/// Compares each path's history with what is on the disk, and returns a step for each path that has to change.
fn plan_restores(
    session: &Session,
    histories: BTreeMap<PathBuf, PathHistory>,
    store: &mut BlobStore,
) -> Result<Vec<PathRestore>> {
    let root = resolve(&session.cwd);
    let gate = session.gate()?;
    let mut present = Vec::new();
    let mut protected_versions = Vec::new();
    for (path, history) in histories {
        if *history.last_version() == history.first {
            protected_versions.extend(history.protected_versions(&history.first));
            continue;
        }
        // A file that cannot be restored is not copied either: it may be one that the user keeps out of git.
        let copying = match history.first {
            FileVersion::Unsaved { .. } => Copying::Forbidden,
            _ => Copying::unless_hidden(&*gate, &path),
        };
        present.push((save_version(&path, copying, store)?, path, history));
    }
    // All present versions are saved before any step is judged, because a renamed file supplies the bytes for restoring
    // its old name.
    store.commit()?;
    let mut restores = Vec::new();
    for ((from, stat), path, history) in present {
        protected_versions.extend(history.protected_versions(&from));

        if from == history.first {
            continue;
        }
        let action = match (&from, &history.first) {
            (_, FileVersion::Absent) => FileAction::Delete,
            (FileVersion::Absent, _) => FileAction::Recreate,
            _ => FileAction::Restore,
        };
        let skipped = reason_to_skip(&from, &history.first, store)?;
        let has_work_of_others = history.is_last_foreign() || from != *history.last_version();
        let conflict = skipped.is_none() && has_work_of_others && involves_file_or_link(&from, &history.first);
        let changed_by = if conflict { history.session.clone() } else { None };
        // If the file has changed since the session's last record, that later edit is the reason for any conflict.
        let confidence = if from == *history.last_version() { history.confidence } else { Confidence::Shown };
        let step = FileStep { name: relative_name(&root, &path), action, conflict, changed_by, confidence, skipped };
        restores.push(PathRestore { path, from, stat, to: history.first, step });
    }
    store.commit()?;
    renames::mark_conflicts(&mut restores, protected_versions, store)?;
    Ok(restores)
}

/// Returns why a path cannot safely be taken `from` its present version `to` the earlier one, or `None` if it can.
fn reason_to_skip(from: &FileVersion, to: &FileVersion, store: &mut BlobStore) -> Result<Option<String>> {
    Ok(match (from, to) {
        (_, FileVersion::Unsaved { .. }) => Some("its earlier content was not saved".into()),
        (FileVersion::Unsaved { .. }, _) if store.was_short_of_space => {
            Some("the disk has no room for a copy, so this could not be undone".into())
        }
        (FileVersion::Unsaved { .. }, _) => {
            Some(format!("it is unreadable or over {} MiB, so this could not be undone", MAX_FILE_BYTES >> 20))
        }
        (_, FileVersion::File { hash, .. }) => {
            store.mark_used(hash);
            (!store.contains(hash)?).then(|| SAVED_COPY_IS_GONE.into())
        }
        _ => None,
    })
}

/// Fills in `changed_by` for conflicts that another session caused while this one was between turns.
fn name_other_sessions(session: &Session, restores: &mut [PathRestore]) {
    let is_unexplained = |restore: &PathRestore| restore.step.conflict && restore.step.changed_by.is_none();
    if !restores.iter().any(is_unexplained) {
        return;
    }
    let others = OtherActivity::read(&session.engine.paths.state, session.id.as_str(), UNIX_EPOCH);
    let author_of = |path: &Path, version: &FileVersion| {
        let (author, edit) = others.changes_to(path).last()?;
        if edit.after == *version { author.clone() } else { None }
    };
    for restore in restores.iter_mut().filter(|restore| is_unexplained(restore)) {
        restore.step.changed_by = author_of(&restore.path, &restore.from);
    }
}

/// Returns a sentence that names the files which are restored although nothing shows who changed them, if any.
fn presumption_warning(restores: &[PathRestore]) -> Option<String> {
    let files = restores.iter().filter(|restore| involves_file_or_link(&restore.from, &restore.to));
    let undone = files.map(|restore| &restore.step).filter(|step| !step.conflict && step.skipped.is_none());
    let presumed: Vec<_> =
        undone.filter(|step| step.confidence == Confidence::Presumed).map(|step| &step.name).collect();
    (!presumed.is_empty()).then(|| {
        format!(
            "Only the time of the change says that the session changed {}. If you did, undoing the rewind brings \
             your version back.",
            join_first_names(presumed)
        )
    })
}

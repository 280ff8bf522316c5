//! Reviewing what changed in the files: by the last turn, by the session, or since git's `HEAD`.
//!
//! A listing holds both contents of each file. A choice of hunks is put together from those, so its bytes are exact, and
//! is then merged with whatever has been edited since.
//!
//! Invariant: an edit that was made after a listing is never discarded, and an earlier one only if the user agrees.

pub mod comments;
mod content;
mod counts;
mod decide;
mod file;
mod kept;
mod lines;
mod pairs;
mod recorded;
mod working_tree;

use std::collections::HashMap;
use std::sync::Arc;

use mcode_agent::{EntryId, Failure};
use mcode_host::git;
use mcode_host::path::resolve;
use mcode_session::{Session, blocking, storage_failure};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::content::Content;
pub use self::counts::{LineCounts, line_counts};
pub use self::decide::{Decisions, decide};
use self::file::ChangedFile;
pub use self::file::{FileDiff, Hunk, HunkKind, HunkState};
use self::pairs::{Pair, Pairs};
use self::recorded::Recorded;
use crate::restore::PathRestore;
use crate::rewind::{Destination, checkpoint_failure, resolve_destination};
use crate::store::LOCK_WAIT;
use crate::{RecordLog, RestorePlan, with_blob_store};

/// The lines of one listing take at most this much.
const MAX_SHOWN_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Turn,
    Session,
    WorkingTree,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<FileDiff>,
    /// Sentences about the changes that may be missing.
    pub coverage_warnings: Vec<String>,
}

/// What the changes of a scope are compared with.
#[derive(PartialEq)]
enum Base {
    /// The files before the record with this index.
    Record(usize),
    Commit(Option<String>),
}

/// The latest listing of one scope.
struct Review {
    base: Base,
    files: Vec<ChangedFile>,
}

#[derive(Default)]
struct Reviews(HashMap<Scope, Review>);

impl Reviews {
    async fn lock(session: &Session) -> OwnedMutexGuard<Self> {
        session.feature_state.get_or_insert_with(Mutex::<Self>::default).lock_owned().await
    }

    fn file_mut(&mut self, scope: Scope, name: &str) -> Option<&mut ChangedFile> {
        self.0.get_mut(&scope)?.files.iter_mut().find(|file| file.diff.name == name)
    }

    /// Compares the files of `scope` again. This blocks.
    fn refresh(&mut self, session: &Session, scope: Scope) -> Result<Listing, Failure> {
        let (base, Pairs { mut pairs, coverage_warnings }) = compare(session, scope)?;
        // An undone hunk is in no new diff. Its file is carried over as it was listed, so that it can still be put back.
        let earlier = self.0.remove(&scope).filter(|review| review.base == base);
        let mut files = earlier.map(|review| review.files).unwrap_or_default();
        files.retain(|file| file.states().contains(&HunkState::Undone) && is_on_disk(file));
        let is_carried = |path| files.iter().any(|file| file.pair.path == path || file.pair.old_path == path);
        pairs.retain(|pair| !is_carried(pair.path.clone()) && !is_carried(pair.old_path.clone()));
        files.extend(changed_files(session, pairs));
        files.sort_by(|one, other| one.pair.path.cmp(&other.pair.path));

        let kept = kept::ids(session);
        for hunk in files.iter_mut().flat_map(|file| &mut file.diff.hunks) {
            if hunk.state != HunkState::Undone {
                hunk.state = if kept.contains(&hunk.id) { HunkState::Kept } else { HunkState::Open };
            }
        }
        let listing = Listing { files: files.iter().map(|file| file.diff.clone()).collect(), coverage_warnings };
        self.0.insert(scope, Review { base, files });
        Ok(listing)
    }
}

fn is_on_disk(file: &ChangedFile) -> bool {
    let contents = file.contents(&file.states());
    contents.iter().all(|(path, content)| Content::read(path).is_ok_and(|(_, present)| present == *content))
}

fn changed_files(session: &Session, pairs: Vec<Pair>) -> impl Iterator<Item = ChangedFile> {
    let root = resolve(&session.cwd);
    let mut budget = MAX_SHOWN_BYTES;
    pairs.into_iter().map(move |pair| ChangedFile::new(pair, &root, &mut budget))
}

/// Runs `work` on a blocking thread, once the session's records are stored and any that a crash left open is finished.
/// `work` is told whether a turn is still adding to them.
async fn with_stored_records<T: Send + 'static>(
    session: &Arc<Session>,
    work: impl FnOnce(&Session, bool) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    session.flush().await?;
    let mut recorder = crate::lock_recorder(session).await;
    let session = session.clone();
    blocking(move || {
        recorder.finish_interrupted_record();
        let is_recording = recorder.is_recording();
        // A running turn needs the recorder for each of its calls.
        drop(recorder);
        work(&session, is_recording)
    })
    .await
}

/// Lists the changes of `scope`. With `None`, it is the narrowest scope that has any.
pub async fn list(session: &Arc<Session>, scope: Option<Scope>) -> Result<(Scope, Listing), Failure> {
    let mut reviews = Reviews::lock(session).await;
    with_stored_records(session, move |session, is_recording| {
        let mut list_scope = |scope| {
            let mut listing = reviews.refresh(session, scope)?;
            if is_recording && scope != Scope::WorkingTree {
                listing.coverage_warnings.insert(0, "The turn is still running, so there may be more.".to_owned());
            }
            Ok::<_, Failure>((scope, listing))
        };
        if let Some(scope) = scope {
            return list_scope(scope);
        }
        let mut listed = list_scope(Scope::Turn)?;
        if listed.1.files.is_empty() {
            listed = list_scope(Scope::Session)?;
        }
        if listed.1.files.is_empty() && git::root(&session.cwd).is_some() {
            listed = list_scope(Scope::WorkingTree)?;
        }
        Ok(listed)
    })
    .await
}

fn compare(session: &Session, scope: Scope) -> Result<(Base, Pairs), Failure> {
    let first = match scope {
        Scope::Turn => first_record_of_last_prompt(session)?,
        Scope::Session => 0,
        Scope::WorkingTree => {
            let outside = "this folder is not in a git repository, so only the turn and the session can be reviewed";
            let root = git::root(&session.cwd).ok_or_else(|| Failure::invalid(outside))?;
            let pairs = working_tree::pairs(root, &session.engine.paths.state)
                .map_err(|cause| Failure::invalid(format!("the working tree cannot be compared: {cause}")))?;
            return Ok((Base::Commit(git::head_commit(root)), pairs));
        }
    };
    let pairs = Recorded::since(session, first).into_pairs(session).map_err(checkpoint_failure)?;
    Ok((Base::Record(first), pairs))
}

fn first_record_of_last_prompt(session: &Session) -> Result<usize, Failure> {
    let head = session.head().map(|head| head.0);
    let entries = session.engine.store().branch(head, |entry| entry.kind == "prompt").map_err(storage_failure)?;
    let log = RecordLog(session);
    let prompt = entries.first().filter(|entry| entry.kind == "prompt");
    Ok(prompt.map_or(log.len(), |prompt| log.first_after(EntryId(prompt.id))))
}

/// Lists what a rewind to `destination` would change in the files.
pub async fn preview_rewind(session: &Arc<Session>, destination: Destination) -> Result<Listing, Failure> {
    with_stored_records(session, move |session, _| {
        let (position, _) = resolve_destination(session, destination)?;
        let Some(first) = position.first_undone_record else { return Ok(Listing::default()) };
        let plan = RestorePlan::plan(session, first).map_err(checkpoint_failure)?;
        let pairs = with_blob_store(session, LOCK_WAIT, |store| {
            Pairs::collect(&plan.restores, |restore| {
                let present = Content::load(&restore.from, store)?;
                let is_skipped = restore.step.skipped.is_some();
                let restored = if is_skipped { Content::Unknown } else { Content::load(&restore.to, store)? };
                Ok(Some(Pair {
                    warning: rewind_warning(restore),
                    ..Pair::new(restore.path.clone(), present, restored)
                }))
            })
        });
        let Pairs { pairs, coverage_warnings } = pairs.map_err(checkpoint_failure)?;
        let files = changed_files(session, pairs).map(|mut file| {
            if file.pair.new == Content::Unknown {
                file.diff.hunks.clear();
            }
            file.diff
        });
        let coverage_warnings = [coverage_warnings, plan.git_warnings, plan.coverage_warnings].concat();
        Ok(Listing { files: files.collect(), coverage_warnings })
    })
    .await
}

fn rewind_warning(restore: &PathRestore) -> Option<String> {
    match &restore.step.skipped {
        Some(reason) => Some(format!("It stays as it is: {reason}.")),
        None => restore.step.conflict.then(|| "It may have later edits, which this would discard.".to_owned()),
    }
}

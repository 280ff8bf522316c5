//! Going back to just before an earlier prompt: in the conversation, in the files, or both.

use std::sync::Arc;

use mcode_agent::{Entry, EntryId, Failure, FailureKind, Journal, Prompt};
use mcode_host::text::{head, join_first_names, one_line};
use mcode_session::{Engine, Session, SessionId, blocking, storage_failure};
use mcode_store::StoredEntry;

use crate::undo::{Head, Position, UndoStack};
use crate::{CheckpointError, FileStep, Record, RecordLog, Recorder, RestorePlan};

const MAX_SUMMARY_BYTES: usize = 300;

/// A prompt of the current conversation, to which the user can go back.
#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    pub entry: EntryId,
    /// Milliseconds since 1970.
    pub at: i64,
    /// The start of the prompt's text, on one line.
    pub summary: String,
    pub attachments: usize,
    /// How many files changed between this prompt and the next.
    pub changed_files: usize,
}

#[derive(Debug, Clone, Copy)]
pub enum Destination {
    /// The state just before `prompt`, or before the last prompt if that is `None`. The flags say what goes back.
    Before { prompt: Option<EntryId>, conversation: bool, files: bool },
    /// The state just before the last rewind. Each further undo goes back one more rewind.
    Undo,
}

/// What to do about a file that someone else has changed since.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conflicts {
    Refuse,
    Keep,
    Overwrite,
}

/// What a rewind did, or would do.
#[derive(Debug, Default)]
pub struct Rewind {
    /// `false` for a preview, and when a conflict stopped the rewind.
    pub applied: bool,
    /// The prompt just before which the session ends up.
    pub prompt: Option<Prompt>,
    /// How many prompts leave the conversation.
    pub dropped_prompts: usize,
    pub files: Vec<FileStep>,
    /// Sentences about what the rewind does not restore. Those about git's own state come first.
    pub coverage_warnings: Vec<String>,
}

/// Lists the prompts of the current conversation, oldest first.
pub fn points(session: &Session) -> Result<Vec<Point>, Failure> {
    let mut points = Vec::new();
    for stored in prompts(session)? {
        let Entry::Prompt(prompt) = session.entry(EntryId(stored.id))? else { continue };
        let images = prompt.content.iter().filter(|part| part.as_text().is_none()).count();
        points.push(Point {
            entry: EntryId(stored.id),
            at: stored.at,
            summary: one_line(head(&prompt.text(), MAX_SUMMARY_BYTES * 4), MAX_SUMMARY_BYTES),
            attachments: images + prompt.attachments.len(),
            changed_files: 0,
        });
    }
    let branch = branch(session, session.head())?;
    for record in RecordLog(session).records_from(0).filter(|record| !record.is_rewind) {
        let Some(entry) = record.entry.filter(|entry| branch.binary_search_by_key(&entry.0, |it| it.id).is_ok()) else {
            continue;
        };
        if let Some(point) = points.iter_mut().rfind(|point| point.entry <= entry) {
            point.changed_files += record.count_changed_files();
        }
    }
    Ok(points)
}

/// Returns the entry that precedes `prompt` in a stored session, or `None` if the prompt is its first entry.
pub fn entry_before(engine: &Engine, session: &SessionId, prompt: EntryId) -> Result<Option<EntryId>, Failure> {
    let path = engine.store().branch(engine.stored(session)?.head, |stored| stored.id <= prompt.0);
    let path = path.map_err(storage_failure)?;
    let found = path.first().filter(|stored| stored.id == prompt.0 && stored.kind == "prompt");
    Ok(found.ok_or_else(|| no_such_prompt(session, prompt))?.parent.map(EntryId))
}

pub fn can_undo(session: &Session) -> bool {
    UndoStack::of(session).next().is_some()
}

/// Takes the session to `destination`, and reports what changed. If `conflicts` is `None`, this is a preview: it
/// reports the same, and changes nothing.
pub async fn rewind(
    session: &Arc<Session>,
    destination: Destination,
    conflicts: Option<Conflicts>,
) -> Result<Rewind, Failure> {
    let mut recorder = crate::lock_recorder(session).await;
    let session_for_plan = session.clone();
    let (mut recorder, planned) = blocking(move || {
        recorder.finish_interrupted_record();
        let planned = resolve_destination(&session_for_plan, destination).and_then(|(position, report)| {
            let plan = position.first_undone_record.map(|first| RestorePlan::plan(&session_for_plan, first));
            Ok((position, report, plan.transpose().map_err(checkpoint_failure)?))
        });
        (recorder, planned)
    })
    .await;
    let (position, mut report, mut plan) = planned?;
    let mut git_warnings = Vec::new();
    if let Some(plan) = &mut plan {
        if conflicts == Some(Conflicts::Keep) {
            plan.skip_conflicts();
        }
        git_warnings = plan.git_warnings.clone();
        report.files = plan.steps();
        report.coverage_warnings = [&git_warnings[..], &plan.coverage_warnings].concat();
    }
    if conflicts.is_none() {
        return Ok(report);
    }
    ensure_idle(session, &recorder)?;
    if conflicts == Some(Conflicts::Refuse) && report.files.iter().any(|step| step.conflict) {
        return Ok(report);
    }

    let entry = session.head();
    let index = RecordLog(session).len();
    let current = Position {
        head: position.head.map(|_| Head { entry }),
        first_undone_record: position.first_undone_record.map(|_| index),
    };
    UndoStack::of(session).add(session, current, destination)?;
    match position.head {
        Some(Head { entry }) => {
            session.move_head(entry).await?;
            mcode_session::todos::restore_from_history(session).await?;
            remind_model(session, &[], &git_warnings).await?;
        }
        None => remind_model(session, &report.files, &git_warnings).await?,
    }
    if let Some(mut plan) = plan {
        let session = session.clone();
        // The recorder stays locked, so a turn that starts now cannot change files until they are restored.
        let restored = blocking(move || {
            let record = Record { is_rewind: true, ..Record::new(&session, entry) };
            plan.apply(&mut recorder, &session, index, record).map(|()| plan.steps())
        });
        report.files = restored.await.map_err(checkpoint_failure)?;
    }
    Ok(Rewind { applied: true, ..report })
}

/// Works out the position that `destination` means. Also returns the part of the report that is about the conversation.
pub(crate) fn resolve_destination(session: &Session, destination: Destination) -> Result<(Position, Rewind), Failure> {
    let prompts = prompts(session)?;
    let Destination::Before { prompt, conversation, files } = destination else {
        let position = UndoStack::of(session).next().ok_or_else(|| Failure::invalid("there is no rewind to undo"))?;
        let kept = branch(session, position.head.map_or(session.head(), |head| head.entry))?;
        let dropped = prompts.iter().filter(|prompt| kept.binary_search_by_key(&prompt.id, |it| it.id).is_err());
        return Ok((position, Rewind { dropped_prompts: dropped.count(), ..Rewind::default() }));
    };
    if !conversation && !files {
        return Err(Failure::invalid("a rewind takes back the conversation, the files or both"));
    }
    let found = prompts.iter().rposition(|stored| prompt.is_none_or(|prompt| prompt.0 == stored.id));
    let index = found.ok_or_else(|| match prompt {
        Some(prompt) => no_such_prompt(&session.id, prompt),
        None => Failure::invalid("this session has no prompt to go back to"),
    })?;
    let entry = EntryId(prompts[index].id);
    let parent = prompts[index].parent.map(EntryId);
    let position = Position {
        head: conversation.then_some(Head { entry: parent }),
        first_undone_record: files.then(|| RecordLog(session).first_after(entry)),
    };
    let prompt = if let Entry::Prompt(prompt) = session.entry(entry)? { Some(prompt) } else { None };
    let dropped_prompts = if conversation { prompts.len() - index } else { 0 };
    Ok((position, Rewind { prompt, dropped_prompts, ..Rewind::default() }))
}

pub(crate) fn ensure_idle(session: &Session, recorder: &Recorder) -> Result<(), Failure> {
    if session.is_running() || recorder.is_recording() {
        return Err(Failure::new(FailureKind::Busy, "a turn or a subagent is running; stop it first"));
    }
    Ok(())
}

/// Adds a reminder to the conversation about what it would otherwise get wrong after a rewind: the files in `steps`
/// that were restored, and the changes to git that were not.
async fn remind_model(session: &Arc<Session>, steps: &[FileStep], git_warnings: &[String]) -> Result<(), Failure> {
    let names: Vec<_> = steps.iter().filter(|step| step.skipped.is_none()).map(|step| &step.name).collect();
    let mut sentences = Vec::new();
    if !names.is_empty() {
        let names = join_first_names(names);
        sentences.push(format!("The user put files back as they were at an earlier point: {names}. Read them again."));
    }
    if !git_warnings.is_empty() {
        sentences.push("The user took back some work in the files, but not in git.".to_owned());
        sentences.extend_from_slice(git_warnings);
    }
    if sentences.is_empty() {
        return Ok(());
    }
    let text = session.secrets().mask(&sentences.join(" ")).into_owned();
    let entry = session.append(&Entry::Reminder { section: None, text })?;
    session.move_head(Some(entry)).await
}

/// Returns all entries that lead to `head`, oldest first.
fn branch(session: &Session, head: Option<EntryId>) -> Result<Vec<StoredEntry>, Failure> {
    session.engine.store().branch(head.map(|head| head.0), |_| false).map_err(storage_failure)
}

fn prompts(session: &Session) -> Result<Vec<StoredEntry>, Failure> {
    Ok(branch(session, session.head())?.into_iter().filter(|stored| stored.kind == "prompt").collect())
}

pub(crate) fn checkpoint_failure(cause: CheckpointError) -> Failure {
    Failure::new(FailureKind::Storage, format!("the checkpoints cannot be used: {cause}"))
}

fn no_such_prompt(session: &SessionId, EntryId(id): EntryId) -> Failure {
    Failure::invalid(format!("entry {id} is no prompt of this session; run `mcode session rewind {session} --list`"))
}

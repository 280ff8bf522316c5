//! Finds the errors that a change introduced.
//!
//! The server is first given the new texts. If it then has errors that are not known to be old, it is given the old
//! texts for a moment, and the difference is what the change did. So nothing has to be prepared before an edit, and an
//! error that a command or another session caused is never blamed on it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcode_agent::Gate;
use similar::DiffOp;
use tokio_util::sync::CancellationToken;

use crate::client::Documents;
use crate::connection::ServerError;
use crate::dependents::{self, module_name};
use crate::diagnostics::{Diagnostic, ErrorsByFile};
use crate::new_errors::subtract;
use crate::pool::RunningServer;
use crate::positions::whole_word_offsets;
use crate::source_files::{hash_of, read_text};

/// After this time the diff algorithm gives a coarser result, which is still correct.
const DIFF_TIME: Duration = Duration::from_millis(50);

/// The text of a file on each side of a change. `None` means that the file does not exist on that side.
#[derive(Debug, Clone)]
pub struct Change {
    pub before: Option<Arc<str>>,
    pub after: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewError {
    pub path: PathBuf,
    pub diagnostic: Diagnostic,
}

pub fn line_diff(before: &str, after: &str) -> Vec<DiffOp> {
    let old_lines: Vec<_> = before.lines().collect();
    let new_lines: Vec<_> = after.lines().collect();
    mcode_matching::diff(&old_lines, &new_lines, Some(Instant::now() + DIFF_TIME))
}

pub struct Check {
    pub changes: BTreeMap<PathBuf, Change>,
    /// Files that this hides are neither sent to the server nor reported on.
    pub gate: Arc<dyn Gate>,
    /// Cancelled when nobody needs the result any more.
    pub abandoned: CancellationToken,
}

/// What a server said about some files with the new texts.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It said nothing about them.
    Silent,
    OnlyOldErrors,
    /// There were errors that are not known to be old, though this change may not be what introduced them.
    OtherErrors,
}

impl Check {
    /// Checks the changed files, and then those that may depend on them. `report` receives the new errors of each step.
    /// Returns the verdict on the changed files.
    pub async fn run(
        &self,
        server: &mut RunningServer,
        mut report: impl FnMut(Vec<NewError>),
    ) -> Result<Verdict, ServerError> {
        let changed_on_disk = server.follow_disk().await?;
        self.forget_outdated_history(server, &changed_on_disk);
        let changed_files: Vec<_> = self.documents(|change| change.after.clone()).into_keys().collect();
        let (verdict, errors) = self.examine(server, &changed_files, &Documents::new(), &mut report).await?;
        let mut all_errors = vec![errors];
        let mut has_other_errors = verdict == Verdict::OtherErrors;

        let dependents = self.dependents(server).await;
        if !dependents.is_empty() && !self.abandoned.is_cancelled() {
            let subjects: Vec<_> = dependents.keys().cloned().collect();
            let (verdict, errors) = self.examine(server, &subjects, &dependents, &mut report).await?;
            has_other_errors |= verdict == Verdict::OtherErrors;
            all_errors.push(errors);
        }
        // With no new error that could hide others, an old error that is gone has really been fixed.
        if !has_other_errors {
            for (path, errors) in all_errors.iter().flatten() {
                server.history.forget_old(path);
                server.history.add_old(path, errors);
            }
        }
        Ok(verdict)
    }

    /// An old error that something other than a checked edit has fixed must count as new if it comes back.
    fn forget_outdated_history(&self, server: &mut RunningServer, changed_on_disk: &[PathBuf]) {
        let mut was_changed_by_others = changed_on_disk.iter().any(|path| !self.changes.contains_key(path));
        for (path, change) in &self.changes {
            let hash = |text: &Option<Arc<str>>| text.as_deref().map(hash_of);
            match server.last_checked.insert(path.clone(), hash(&change.after)) {
                Some(last_checked) => was_changed_by_others |= last_checked != hash(&change.before),
                None => server.history.forget_old(path),
            }
        }
        if was_changed_by_others {
            server.history.forget_all_old();
        }
    }

    /// Reports the new errors in `subjects`, while the changed files and `dependents` are open. Returns the verdict,
    /// and all the errors that the server has with the new texts.
    async fn examine(
        &self,
        server: &mut RunningServer,
        subjects: &[PathBuf],
        dependents: &Documents,
        report: &mut impl FnMut(Vec<NewError>),
    ) -> Result<(Verdict, ErrorsByFile), ServerError> {
        let mut new_texts = self.documents(|change| change.after.clone());
        new_texts.extend(dependents.clone());
        let mut after = server.client.errors(&new_texts, subjects, &self.abandoned).await?;
        let is_silent = !subjects.is_empty() && !subjects.iter().any(|path| after.contains_key(path));
        after.retain(|path, _| !self.gate.hides(path));
        let unexplained = after.iter().map(|(path, errors)| (path, server.history.unexplained(path, errors)));
        let suspects: BTreeMap<_, _> = unexplained.filter(|(_, counts)| !counts.is_empty()).collect();
        if suspects.is_empty() {
            return Ok((if is_silent { Verdict::Silent } else { Verdict::OnlyOldErrors }, after));
        }
        let suspect_paths: Vec<_> = suspects.keys().map(|path| path.as_path()).collect();
        let before = self.errors_before(server, &suspect_paths, dependents).await?;
        if self.abandoned.is_cancelled() {
            return Ok((Verdict::OtherErrors, after));
        }

        let mut new_errors = Vec::new();
        for (path, unexplained) in suspects {
            // If the server said nothing about the old text, none of the errors is known to be new.
            let Some(before) = before.get(path) else { continue };
            let introduced = self.introduced(path, &after[path], before, unexplained);
            new_errors.extend(introduced.into_iter().map(|diagnostic| NewError { path: path.clone(), diagnostic }));
        }
        for (path, errors) in &before {
            server.history.add_old(path, errors);
        }
        for error in &new_errors {
            server.history.add_reported(&error.path, &error.diagnostic);
        }
        // The model most needs to hear of the files that it has just changed.
        new_errors.sort_by_key(|error| !self.changes.contains_key(&error.path));
        report(new_errors);
        Ok((Verdict::OtherErrors, after))
    }

    /// Returns the errors of one file that the change introduced. `unexplained` limits how many may have each message.
    fn introduced(
        &self,
        path: &Path,
        after: &[Diagnostic],
        before: &[Diagnostic],
        mut unexplained: HashMap<&str, usize>,
    ) -> Vec<Diagnostic> {
        let diff = self.changes.get(path).map(|change| {
            line_diff(change.before.as_deref().unwrap_or_default(), change.after.as_deref().unwrap_or_default())
        });
        let mut introduced = subtract(after, before, &diff.unwrap_or_default());
        introduced.retain(|error| match unexplained.get_mut(error.message.as_str()) {
            Some(left) if *left > 0 => {
                *left -= 1;
                true
            }
            _ => false,
        });
        introduced.sort_by_key(|error| error.position);
        introduced
    }

    /// Gives the server the old texts, and returns the errors that `suspects` have with them.
    async fn errors_before(
        &self,
        server: &mut RunningServer,
        suspects: &[&Path],
        dependents: &Documents,
    ) -> Result<ErrorsByFile, ServerError> {
        // A created file cannot be hidden from the server, so it is made empty.
        let mut old_texts = self.documents(|change| Some(change.before.clone().unwrap_or_default()));
        let suspect_dependents = dependents.iter().filter(|(path, _)| suspects.contains(&path.as_path()));
        old_texts.extend(suspect_dependents.map(|(path, text)| (path.clone(), text.clone())));
        let created = self.paths_where(|change| change.before.is_none());
        let deleted = self.paths_where(|change| change.after.is_none());
        // The changed files are subjects if the suspects include files that are not open, because the server's report
        // on the changed files shows that it has seen the old texts.
        let has_closed_suspect = suspects.iter().any(|path| !old_texts.contains_key(*path));
        let is_subject =
            |path: &&PathBuf| has_closed_suspect || suspects.contains(&path.as_path()) || deleted.contains(path);
        let subjects: Vec<_> = old_texts.keys().filter(is_subject).cloned().collect();
        let mut before = ErrorsByFile::new();
        if has_closed_suspect || subjects.iter().any(|path| !created.contains(&path)) {
            before = server.client.errors(&old_texts, &subjects, &self.abandoned).await?;
        }
        // A created file may be a deleted one that was moved, and then its old errors have moved with it.
        let moved_errors: Vec<_> = deleted.iter().filter_map(|path| before.get(*path)).flatten().cloned().collect();
        for path in created {
            before.insert(path.clone(), moved_errors.clone());
        }
        // Most servers cannot import a deleted file even while it is open, so that error shows with the old texts too.
        for (path, text) in dependents {
            if let Some(errors) = before.get_mut(path) {
                errors.retain(|error| !deleted.iter().any(|file| is_failed_import_of(file, error, text)));
            }
        }
        Ok(before)
    }

    /// Returns the texts of the other files that the changes most likely affect.
    async fn dependents(&self, server: &mut RunningServer) -> Documents {
        let definition = server.client.launch.definition.clone();
        let mut changes = self.changes.clone();
        changes.retain(|path, change| match (&change.before, &change.after) {
            (None, _) => false,
            // A deletion leaves no document of its own whose errors could be waited for.
            (_, None) => true,
            _ => definition.may_affect_other_files(path),
        });
        if changes.is_empty() || self.abandoned.is_cancelled() {
            return Documents::new();
        }
        let changed_paths: Vec<_> = self.changes.keys().cloned().collect();
        let gate = self.gate.clone();
        let ranking = server.with_source_files(move |files| {
            let is_other_source =
                |path: &Path| definition.language_of(path).is_some() && !changed_paths.iter().any(|it| it == path);
            let candidates = files.words(|path| is_other_source(path) && !gate.hides(path));
            let changes: Vec<_> = changes.iter().map(|(path, change)| (path.as_path(), change)).collect();
            let ranked = dependents::rank(&changes, &candidates);
            ranked.into_iter().filter_map(|path| read_text(&path).map(|text| (path, text))).collect()
        });
        ranking.await
    }

    /// Returns the text that `side` selects of each changed file. A file is left out if that is `None`.
    fn documents(&self, side: impl Fn(&Change) -> Option<Arc<str>>) -> Documents {
        self.changes.iter().filter_map(|(path, change)| Some((path.clone(), side(change)?))).collect()
    }

    fn paths_where(&self, condition: impl Fn(&Change) -> bool) -> Vec<&PathBuf> {
        self.changes.iter().filter(|(_, change)| condition(change)).map(|(path, _)| path).collect()
    }
}

/// Whether both `error` and its line in `text` name the module in the file `imported`.
fn is_failed_import_of(imported: &Path, error: &Diagnostic, text: &str) -> bool {
    let module = module_name(imported);
    let line = text.lines().nth(error.position.line).unwrap_or_default();
    [line, &error.message].iter().all(|text| whole_word_offsets(text, &module).next().is_some())
}

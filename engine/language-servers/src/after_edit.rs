//! Starts a check after each edit, and adds the errors that it finds to that edit's result or to a later one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcode_agent::{
    CallResult, Extension, Intent, Prompt, Severity, Stop, ToolFailure, ToolKind, ToolRequest, async_trait,
};
use mcode_host::path::resolve;
use mcode_host::text::join_first_names;
use mcode_model::Content;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::check::{Change, Check, NewError, Verdict};
use crate::connection::ServerError;
use crate::launch::Launch;
use crate::session_servers::SessionServers;
use crate::source_files::{FileStamp, MAX_FILE_BYTES, read_text};

/// How long an edit's result waits for its errors.
pub const MAX_WAIT: Duration = Duration::from_millis(1500);
/// Once a server has gone this long without finishing a check, edits stop waiting for it until it finishes one.
const STALL_TIME: Duration = Duration::from_secs(10);
const MAX_CHECKED_FILES: usize = 50;
const MAX_SHOWN_ERRORS: usize = 20;
const MAX_SHOWN_MESSAGE_BYTES: usize = 400;

pub struct AfterEdit {
    servers: Arc<SessionServers>,
    /// There is one entry for each server that this session's edits have needed.
    trackers: Mutex<Vec<Tracker>>,
}

/// The edits that one server has yet to finish checking, or whose errors the model has yet to hear of.
struct Tracker {
    launch: Launch,
    edits: BTreeMap<PathBuf, Edit>,
    /// `edits` has changed since `check` was started.
    needs_check: bool,
    check: Option<RunningCheck>,
    /// The errors of `edits` that the model has been told of.
    told: Vec<NewError>,
    /// Errors that a check found before a newer edit replaced it. They are used if the newer check is late too.
    superseded: Vec<NewError>,
    /// When the first check started that the server has not answered.
    unanswered_since: Option<Instant>,
}

struct Edit {
    change: Change,
    /// The file as it was on the disk just after the edit.
    stamp: Option<FileStamp>,
}

struct RunningCheck {
    progress: watch::Receiver<Progress>,
    _abandon_on_drop: DropGuard,
}

#[derive(Default)]
struct Progress {
    errors: Vec<NewError>,
    /// `None` while the check runs.
    outcome: Option<Result<Verdict, ServerError>>,
}

#[async_trait]
impl Extension for AfterEdit {
    async fn on_prompt(&self, _prompt: &mut Prompt) -> Result<(), Stop> {
        self.servers.forget_settings();
        Ok(())
    }

    async fn after_tool(&self, request: &ToolRequest, intent: &Intent, result: &mut CallResult) {
        let deadline = Instant::now() + MAX_WAIT;
        if intent.kind == ToolKind::Execute {
            self.servers.forget_launches();
        }
        if result.as_ref().is_ok_and(|output| !output.is_error) {
            self.record_edits(intent);
        }
        // The edits of a `run_code` program are checked together, when the program's own call ends.
        if !request.from_model {
            return;
        }
        let mut awaited = self.start_checks();
        let finished = awaited.iter_mut().map(|progress| async {
            let _ = progress.wait_for(|progress| progress.outcome.is_some()).await;
        });
        let _ = timeout_at(deadline, join_all(finished)).await;
        let has_waited = !awaited.is_empty();
        for tracker in self.trackers.lock().iter_mut() {
            if has_waited && let Some(note) = tracker.note_lateness(&self.servers) {
                append(result, &note);
            }
            if let Some(report) = tracker.take_report(&self.servers) {
                append(result, &report);
            }
        }
    }
}

impl AfterEdit {
    pub fn new(servers: Arc<SessionServers>) -> Self {
        Self { servers, trackers: Mutex::default() }
    }

    fn record_edits(&self, intent: &Intent) {
        for change in intent.changes().filter(|change| change.before != change.after) {
            let path = resolve(&change.path);
            let is_too_large =
                [&change.before, &change.after].into_iter().flatten().any(|it| it.len() > MAX_FILE_BYTES);
            let Some(launch) = self.servers.launch_for(&path) else { continue };
            if is_too_large {
                continue;
            }
            let mut trackers = self.trackers.lock();
            let index = trackers.iter().position(|tracker| tracker.launch == launch).unwrap_or_else(|| {
                trackers.push(Tracker::new(launch));
                trackers.len() - 1
            });
            trackers[index].add(path, Change { before: change.before.clone(), after: change.after.clone() });
        }
    }

    /// Starts a check for each server that has new edits. Returns the progress of those that are worth waiting for.
    fn start_checks(&self) -> Vec<watch::Receiver<Progress>> {
        let mut awaited = Vec::new();
        for tracker in self.trackers.lock().iter_mut() {
            tracker.follow_disk();
            if std::mem::take(&mut tracker.needs_check) {
                awaited.extend(tracker.start_check(&self.servers));
            }
        }
        awaited
    }
}

impl Tracker {
    fn new(launch: Launch) -> Self {
        Self {
            launch,
            edits: BTreeMap::new(),
            needs_check: false,
            check: None,
            told: Vec::new(),
            superseded: Vec::new(),
            unanswered_since: None,
        }
    }

    /// Adds an edit to those that are not yet reported on. Several edits of one file become one.
    fn add(&mut self, path: PathBuf, mut change: Change) {
        let has_nothing_to_tell = self.check.as_ref().is_some_and(|check| {
            let progress = check.progress.borrow();
            matches!(progress.outcome, Some(Ok(_))) && progress.errors.is_empty()
        });
        if has_nothing_to_tell && !self.needs_check {
            self.edits.clear();
            self.told.clear();
        }
        if let Some(earlier) = self.edits.remove(&path) {
            change.before = earlier.change.before;
        }
        if self.edits.len() < MAX_CHECKED_FILES {
            let stamp = FileStamp::of(&path);
            self.edits.insert(path, Edit { change, stamp });
        }
        self.needs_check = true;
    }

    /// A command or a rewind may have changed an edited file before the model has heard of its errors. Those are then
    /// out of date, and the file is checked again as it is now.
    fn follow_disk(&mut self) {
        for (path, edit) in &mut self.edits {
            let stamp = FileStamp::of(path);
            if stamp != edit.stamp {
                edit.stamp = stamp;
                edit.change.after = read_text(path);
                self.needs_check = true;
                self.check = None;
            }
        }
    }

    /// Replaces the running check, if any, with one of all of `edits`. Returns its progress, unless the server has
    /// stalled and is not worth waiting for.
    fn start_check(&mut self, servers: &Arc<SessionServers>) -> Option<watch::Receiver<Progress>> {
        self.superseded.clear();
        if let Some(earlier) = self.check.take() {
            let progress = earlier.progress.borrow();
            self.superseded.clone_from(&progress.errors);
            if matches!(progress.outcome, Some(Ok(Verdict::OnlyOldErrors | Verdict::OtherErrors))) {
                self.unanswered_since = None;
            }
        }
        let gate = servers.session.gate().ok()?;
        self.edits.retain(|path, edit| edit.change.before != edit.change.after && !gate.hides(path));
        if self.edits.is_empty() {
            self.told.clear();
            return None;
        }
        let changes = self.edits.iter().map(|(path, edit)| (path.clone(), edit.change.clone())).collect();
        let abandoned = CancellationToken::new();
        let (sender, progress) = watch::channel(Progress::default());
        self.check =
            Some(RunningCheck { progress: progress.clone(), _abandon_on_drop: abandoned.clone().drop_guard() });
        let checking = run_check(servers.clone(), self.launch.clone(), Check { changes, gate, abandoned }, sender);
        tokio::spawn(servers.session.closing.clone().run_until_cancelled_owned(checking));
        let has_stalled = self.unanswered_since.get_or_insert_with(Instant::now).elapsed() > STALL_TIME;
        if has_stalled { None } else { Some(progress) }
    }

    /// Called after an edit has waited. The first time that the check is still running then, this tells the user, and
    /// returns a note for the model.
    fn note_lateness(&self, servers: &SessionServers) -> Option<String> {
        if self.check.as_ref()?.progress.borrow().outcome.is_some() {
            return None;
        }
        let name = self.launch.name();
        let notice = format!("{name} is still checking, so the model will hear of any errors with a later result.");
        let is_first = servers.notify_once(&format!("slow {name}"), Severity::Info, &notice);
        is_first.then(|| format!("[{name} is still checking. New errors that it finds will come with a later result.]"))
    }

    /// Returns the list of new errors that the model has not been told of, or `None` if there are none.
    fn take_report(&mut self, servers: &SessionServers) -> Option<String> {
        let check = self.check.as_ref()?;
        let outcome = check.progress.borrow().outcome.clone();
        let mut errors = check.progress.borrow().errors.clone();
        let superseded = std::mem::take(&mut self.superseded);
        let is_superseded = outcome.is_none() && errors.is_empty();
        if is_superseded {
            errors = superseded;
        }
        // Line numbers are not compared, because a later edit may have moved the error.
        let mut told = self.told.clone();
        errors.retain(|error| {
            let is_same = |it: &NewError| it.path == error.path && it.diagnostic.message == error.diagnostic.message;
            told.iter().position(is_same).map(|index| told.swap_remove(index)).is_none()
        });
        let changed = join_first_names(self.edits.keys().map(|path| servers.name_of(path)));
        let name = self.launch.name();
        let heading = match is_superseded {
            true => format!("[{name} found new errors just before this change, which may have moved or fixed them:]"),
            false => format!("[{name} found new errors after the change to {changed}:]"),
        };
        self.told.extend(errors.iter().cloned());
        if let Some(outcome) = outcome {
            let is_silent = matches!(outcome, Ok(Verdict::Silent) | Err(ServerError::TimedOut(_)));
            let unanswered_since = if is_silent { self.unanswered_since } else { None };
            *self = Self { unanswered_since, ..Self::new(self.launch.clone()) };
        }
        if errors.is_empty() { None } else { Some(list_errors(servers, heading, &errors)) }
    }
}

/// Runs in the background. A failure is told to the user at once, and only the first time.
async fn run_check(servers: Arc<SessionServers>, launch: Launch, check: Check, progress: watch::Sender<Progress>) {
    let checking = async {
        let (mut guard, confinement) = servers.acquire(&launch).await?;
        if check.abandoned.is_cancelled() {
            return Ok(Verdict::Silent);
        }
        let server = guard.running(&servers.session, &confinement).await?;
        let report = |errors: Vec<NewError>| {
            progress.send_modify(|progress| {
                let earlier = progress.errors.clone();
                let is_in_project = |error: &NewError| servers.top_folder_of(&error.path).is_some();
                progress.errors.extend(errors.into_iter().filter(|it| is_in_project(it) && !earlier.contains(it)));
            });
        };
        let outcome = check.run(server, report).await;
        guard.finish(outcome).await
    };
    let outcome = checking.await;
    if let Err(error) = &outcome {
        let name = launch.name();
        let notice = format!("Edits are made without the checks of the language server `{name}`, which {error}.");
        servers.notify_once(&format!("broken {name}"), Severity::Warning, &notice);
    }
    progress.send_modify(|progress| progress.outcome = Some(outcome));
}

fn list_errors(servers: &SessionServers, heading: String, errors: &[NewError]) -> String {
    let mut lines = vec![heading];
    for NewError { path, diagnostic } in errors.iter().take(MAX_SHOWN_ERRORS) {
        // A message may quote a secret from its file.
        servers.session.secrets().learn_file(path);
        let message = servers.printable(&diagnostic.message, MAX_SHOWN_MESSAGE_BYTES);
        lines.push(format!("{}:{}: {message}", servers.name_of(path), diagnostic.position.line + 1));
    }
    if let Some(rest @ [_, ..]) = errors.get(MAX_SHOWN_ERRORS..) {
        lines.push(servers.describe_left_out(rest.iter().map(|error| &error.path)));
    }
    lines.join("\n")
}

fn append(result: &mut CallResult, text: &str) {
    match result {
        Ok(output) => output.content.push(Content::Text(format!("\n{text}"))),
        Err(ToolFailure::Recoverable(message) | ToolFailure::Refused(message)) => *message += &format!("\n\n{text}"),
        Err(ToolFailure::Abort(_)) => {}
    }
}

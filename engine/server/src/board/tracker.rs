//! Follows a session's events, and keeps what its row needs of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcode_agent::{Entry, Extension, Prompt, Stop, TurnEvent};
use mcode_host::text::{head, one_line};
use mcode_protocol::ext::board::{BoardState, ChangedLines, SessionServer};
use mcode_session::{Registry, Session, SessionEvent, SessionKind, SessionState, Workspace};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Board, exchange};

pub(super) const SUMMARY_KEY: &str = "own/board";
const MAX_STEP_BYTES: usize = 240;
/// Counting compares files, so a session that edits without a pause is counted no more often than this.
const COUNT_INTERVAL: Duration = Duration::from_millis(500);
/// A session that is closing waits this long for its last count.
const LAST_COUNT_TIMEOUT: Duration = Duration::from_millis(250);

/// What a row still says once its session has closed. It is stored, so fields may only be added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    /// How the last turn ended. While one runs this says `Stopped`, which is right if the engine dies.
    pub outcome: BoardState,
    pub ended_at: Option<i64>,
    pub step: Option<String>,
    pub place: Option<Place>,
    pub lines: Option<ChangedLines>,
}

impl Summary {
    fn for_new_turn(&self, session: &Session) -> Self {
        let place = Some(Place::of(&session.workspace));
        Self { outcome: BoardState::Stopped, ended_at: None, step: None, place, lines: self.lines }
    }
}

/// It is kept, since a worktree may be gone by the time that its session is listed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    pub project: PathBuf,
    pub worktree: Option<String>,
    pub branch: Option<String>,
}

impl Place {
    pub fn of(workspace: &Workspace) -> Self {
        let is_worktree = workspace.root != workspace.project.root;
        let name = workspace.root.file_name().unwrap_or_default().to_string_lossy();
        Self {
            project: with_unicode_name(&workspace.project.root),
            worktree: is_worktree.then(|| name.into_owned()),
            branch: mcode_host::git::branch(&workspace.root),
        }
    }
}

/// JSON cannot hold any other path, and one such row would keep all the others from being sent.
fn with_unicode_name(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

/// In the feature state of a session that has a row.
pub(super) struct Tracker {
    pub tracked: Mutex<Tracked>,
    files_changed: Notify,
}

pub(super) struct Tracked {
    pub summary: Summary,
    pub opened_at: i64,
    pub turn_started_at: Option<i64>,
    /// Whether the running turn has stored a prompt or a reply. One that only ran a slash command leaves the row alone.
    has_worked: bool,
    /// How many times files may have changed since the last count began.
    uncounted_changes: usize,
    pub servers: Vec<SessionServer>,
}

pub(crate) fn register_in_session(session: &Arc<Session>, registry: &mut Registry) {
    if session.kind != SessionKind::Main || session.parent.is_some() {
        return;
    }
    let mut summary: Summary = session.state(SUMMARY_KEY).unwrap_or_default();
    let has_row = session.title().is_some();
    if has_row {
        summary.place = Some(Place::of(&session.workspace));
    }
    let tracked = Tracked {
        summary,
        opened_at: mcode_store::now(),
        turn_started_at: None,
        has_worked: false,
        uncounted_changes: 0,
        servers: Vec::new(),
    };
    let tracker = Arc::new(Tracker { tracked: Mutex::new(tracked), files_changed: Notify::new() });
    session.feature_state.put(tracker.clone());
    registry.extension(TurnBounds { session: session.clone(), tracker: tracker.clone() });
    let following = follow_files_and_servers(session.clone(), tracker.clone());
    tokio::spawn(session.closing.clone().run_until_cancelled_owned(following));
    let closing = session.clone();
    registry.on_close(move || count_for_the_last_time(closing.clone(), tracker.clone()));
    if has_row {
        exchange::publish(&session.engine);
        Board::of(&session.engine).mark_changed();
    }
}

/// Call this with each event of a session and of its subagents.
pub(crate) fn observe(session: &Session, event: SessionEvent<'_>) {
    // Nearly all events are pieces of text, which change no row.
    if let SessionEvent::Turn(
        TurnEvent::Text { .. } | TurnEvent::Thought { .. } | TurnEvent::CallDelta { .. } | TurnEvent::CallOutput { .. },
    ) = event
    {
        return;
    }
    let Some(tracker) = session.root().feature_state.get::<Tracker>() else { return };
    let board = Board::of(&session.engine);
    if let SessionEvent::Title(_) | SessionEvent::State(SessionState::RequiresAction) = event {
        exchange::publish(&session.engine);
    }
    match event {
        SessionEvent::Turn(TurnEvent::CallPending { intent, .. }) => tracker.set_step(&intent.title),
        SessionEvent::Turn(TurnEvent::Retry { reason, .. }) => tracker.set_step(&session.secrets().mask(reason)),
        SessionEvent::Recorded(_, Entry::Result(call) | Entry::InnerResult(call)) if !call.changes.is_empty() => {
            tracker.mark_lines_stale();
        }
        _ if session.parent.is_some() => {}
        SessionEvent::Recorded(_, Entry::Prompt(_)) => tracker.on_work(session),
        SessionEvent::Recorded(_, Entry::Reply { reply, .. }) => {
            tracker.on_work(session);
            if let Some(line) = reply.text().lines().find(|line| !line.trim().is_empty()) {
                tracker.set_step(line);
            }
        }
        SessionEvent::State(SessionState::Idle(_)) => tracker.tracked.lock().turn_started_at = None,
        SessionEvent::State(_) => {
            tracker.tracked.lock().turn_started_at.get_or_insert_with(mcode_store::now);
        }
        SessionEvent::Rewound => {
            tracker.tracked.lock().summary.step = None;
            tracker.save(session);
        }
        SessionEvent::Closed => board.mark_stored_changed(),
        _ => {}
    }
    board.mark_changed();
}

impl Tracker {
    /// `text` must have its secrets masked.
    fn set_step(&self, text: &str) {
        self.tracked.lock().summary.step = Some(as_step(text));
    }

    fn on_work(&self, session: &Session) {
        let mut tracked = self.tracked.lock();
        if std::mem::replace(&mut tracked.has_worked, true) {
            return;
        }
        tracked.summary = tracked.summary.for_new_turn(session);
        drop(tracked);
        self.stage(session);
    }

    fn mark_lines_stale(&self) {
        self.tracked.lock().uncounted_changes += 1;
        self.files_changed.notify_one();
    }

    async fn recount(&self, session: &Arc<Session>) {
        let covered = self.tracked.lock().uncounted_changes;
        if covered > 0 {
            let counts = mcode_checkpoints::changes::line_counts(session).await;
            let mut tracked = self.tracked.lock();
            tracked.uncounted_changes = tracked.uncounted_changes.saturating_sub(covered);
            drop(tracked);
            self.set_lines(session, Some(ChangedLines { added: counts.added, removed: counts.removed }));
        }
    }

    fn set_lines(&self, session: &Session, lines: Option<ChangedLines>) {
        let before = std::mem::replace(&mut self.tracked.lock().summary.lines, lines);
        // Most turns change no file, and those must cost no write.
        if before.unwrap_or_default() != lines.unwrap_or_default() {
            self.save(session);
        }
        Board::of(&session.engine).mark_changed();
    }

    /// During a turn, the turn's next write takes the summary along.
    fn save(&self, session: &Session) {
        self.stage(session);
        if !session.is_running()
            && let Err(failure) = session.save_staged_state()
        {
            tracing::warn!(%failure, "a session's row on the board was not saved");
        }
    }

    fn stage(&self, session: &Session) {
        let summary = self.tracked.lock().summary.clone();
        session.stage_state(SUMMARY_KEY, &summary);
    }
}

pub(super) fn as_step(text: &str) -> String {
    one_line(head(text, 4 * MAX_STEP_BYTES), MAX_STEP_BYTES)
}

/// Stages the summary in time for the writes that begin and end a turn, so that it needs none of its own.
struct TurnBounds {
    session: Arc<Session>,
    tracker: Arc<Tracker>,
}

#[async_trait]
impl Extension for TurnBounds {
    async fn on_prompt(&self, _: &mut Prompt) -> Result<(), Stop> {
        let summary = self.tracker.tracked.lock().summary.for_new_turn(&self.session);
        self.session.stage_state(SUMMARY_KEY, &summary);
        Ok(())
    }

    async fn after_turn(&self, stop: &Stop) {
        let Self { session, tracker } = self;
        if !std::mem::take(&mut tracker.tracked.lock().has_worked) {
            return;
        }
        let outcome = match stop {
            Stop::Finished => BoardState::Finished,
            Stop::Cancelled | Stop::Limit(_) | Stop::OutputLimit => BoardState::Stopped,
            Stop::Refusal => BoardState::Failed,
            Stop::Failed(failure) => {
                tracker.set_step(&session.secrets().mask(&failure.message));
                BoardState::Failed
            }
        };
        let mut tracked = tracker.tracked.lock();
        tracked.summary.outcome = outcome;
        tracked.summary.ended_at = Some(mcode_store::now());
        tracked.summary.place = Some(Place::of(&session.workspace));
        drop(tracked);
        tracker.stage(session);
        tracker.mark_lines_stale();
    }
}

/// Call this after the user has changed what the session did to files, as by undoing a hunk.
pub(crate) fn files_changed(session: &Session) {
    if let Some(tracker) = session.feature_state.get::<Tracker>() {
        tracker.mark_lines_stale();
    }
}

async fn follow_files_and_servers(session: Arc<Session>, tracker: Arc<Tracker>) {
    let files = async {
        loop {
            tracker.files_changed.notified().await;
            tracker.recount(&session).await;
            tokio::time::sleep(COUNT_INTERVAL).await;
        }
    };
    let mut ports = session.sandbox().forwarded_ports();
    let servers = async {
        while ports.changed().await.is_ok() {
            tracker.tracked.lock().servers =
                ports.borrow().iter().map(|it| SessionServer { port: it.inside, local_port: it.outside }).collect();
            Board::of(&session.engine).mark_changed();
        }
    };
    tokio::join!(files, servers);
}

async fn count_for_the_last_time(session: Arc<Session>, tracker: Arc<Tracker>) {
    if tokio::time::timeout(LAST_COUNT_TIMEOUT, tracker.recount(&session)).await.is_err() {
        tracker.set_lines(&session, None);
    }
}

//! When a session closes: with its last client, unless that client detached it.

use std::sync::Arc;

use futures_util::future::join_all;
use mcode_session::{BackgroundWork, Client, Engine, Session, SessionEvent, SessionId};
use mcode_subagents::Subagents;
use mcode_tasks::Task;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use crate::link::Link;

/// A marker in a session's feature state: the user detached it, so it keeps working when its last client leaves.
pub(crate) struct Detached;

/// In the feature state of a session that is waited for. It is notified when the session's state changes.
#[derive(Default)]
struct StateChanged(Notify);

/// Call this with each event of a session.
pub(crate) fn observe(session: &Session, event: SessionEvent<'_>) {
    if let SessionEvent::State(_) | SessionEvent::Closed = event
        && let Some(changed) = session.feature_state.get::<StateChanged>()
    {
        changed.0.notify_waiters();
    }
}

/// Returns the session if this engine has it open, and has not begun to close it.
pub(crate) fn find_live(engine: &Engine, id: &SessionId) -> Option<Arc<Session>> {
    engine.find_open_session(id).filter(|session| !session.closing.is_cancelled())
}

/// Closes `session` for this client. If another client is attached, the session stays open for that one.
pub(crate) async fn close(link: &Link, session: &Arc<Session>) {
    if session.audience.contains_other_than(link.id()) {
        return session.audience.detach(link.id());
    }
    link.sent(session).is_closed_by_client = true;
    session.close().await;
}

/// Call this when the client has disconnected.
pub(crate) async fn leave_all(link: &Arc<Link>) {
    let mut sessions = link.engine().open_sessions();
    sessions.retain(|session| session.parent.is_none() && session.audience.contains(link.id()));
    join_all(sessions.into_iter().map(|session| leave(link.clone(), session))).await;
}

/// Takes a disconnected client out of `session`. A detached session finishes its work first, and any other closes now.
pub(crate) async fn leave(link: Arc<Link>, session: Arc<Session>) {
    if session.feature_state.get::<Detached>().is_none() {
        return close(&link, &session).await;
    }
    session.audience.detach(link.id());
    link.server.tasks.spawn(close_once_idle(session));
}

/// Hold this while a client uses a session without being attached for good, as while it reads a replay. If no client
/// is attached when this is dropped, the session closes once it is idle, rather than stay open for ever.
pub(crate) struct VisitGuard {
    tasks: TaskTracker,
    session: Arc<Session>,
}

impl VisitGuard {
    pub(crate) fn new(link: &Link, session: &Arc<Session>) -> Self {
        Self { tasks: link.server.tasks.clone(), session: session.clone() }
    }
}

impl Drop for VisitGuard {
    fn drop(&mut self) {
        self.tasks.spawn(close_once_idle(self.session.clone()));
    }
}

/// Closes `session` when its turn and its subagents have ended, unless a client attaches before that.
async fn close_once_idle(session: Arc<Session>) {
    let is_subagent = |work: &BackgroundWork| matches!(work, BackgroundWork::Subagent(_));
    while session.audience.is_empty() {
        if session.is_running() {
            // A turn that has only just been spawned has to start before it can be waited for.
            tokio::task::yield_now().await;
            // Unlike an event, this also tells of the end of a turn whose prompt was refused.
            session.wait_for_turn_end().await;
        } else if let Some(subagent) = Subagents::of(&session).ok().and_then(|all| all.unfinished().pop()) {
            subagent.wait_for_end().await;
        } else if session.background_work().iter().any(is_subagent) {
            // A subagent has ended, and its report is about to start a turn.
            session.feature_state.get_or_insert_with(StateChanged::default).0.notified().await;
        } else {
            return session.close().await;
        }
    }
}

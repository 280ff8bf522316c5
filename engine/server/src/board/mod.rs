//! The board: a row for each live session of every engine, and for the recent ones.
//!
//! `tracker` follows an open session, `rows` makes the rows, `exchange` passes them between engines, `subscription`
//! sends them to a client, and `actions` lets a client act on a session that it has not joined.
//!
//! Invariant: nothing here polls. Every task sleeps until a session's event or another engine's message wakes it.
//! Invariant: a slow or suspended reader holds up nobody, and is sent only the latest state once it reads again.

mod actions;
mod exchange;
mod rows;
mod subscription;
mod tracker;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use mcode_protocol::ext::board::{self, BoardChange, BoardRow};
use mcode_protocol::{Router, v2};
use mcode_session::Engine;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::exchange::Exchange;
pub(crate) use self::subscription::Subscription;
pub(crate) use self::tracker::{files_changed, observe, register_in_session};
use crate::link::Link;

/// Changes that follow one another faster than this are sent together.
const SEND_INTERVAL: Duration = Duration::from_millis(50);

type Rows = HashMap<v2::SessionId, BoardRow>;

/// One for each engine.
#[derive(Default)]
struct Board {
    /// Marked whenever a row may have changed, in this engine or in another.
    changed: watch::Sender<()>,
    /// Goes up whenever the rows of closed sessions have to be read again.
    stored_version: AtomicU64,
    /// The rows of other engines, by the number of the connection that brought them.
    remote: Mutex<HashMap<u64, Rows>>,
    exchange: Exchange,
}

impl Board {
    fn of(engine: &Engine) -> Arc<Self> {
        engine.feature_state.get_or_insert_with(Self::default)
    }

    fn mark_changed(&self) {
        self.changed.send_replace(());
    }

    fn mark_stored_changed(&self) {
        self.stored_version.fetch_add(1, Relaxed);
        self.mark_changed();
    }

    fn live_rows(&self, engine: &Engine) -> Rows {
        let mut rows: Rows = self.remote.lock().values().flatten().map(|(id, row)| (id.clone(), row.clone())).collect();
        rows.extend(rows::open_rows(engine));
        rows
    }
}

pub(crate) fn register(router: &mut Router<Link>) {
    router.on(board::LIST, subscription::list);
    router.on(board::WATCH, subscription::watch);
    router.on(board::ANSWER, actions::answer);
    router.on(board::SEND, actions::send);
    router.on(board::INTERRUPT, actions::interrupt);
}

/// Call this after a closed session was renamed, archived or deleted.
pub(crate) fn stored_sessions_changed(engine: &Engine) {
    Board::of(engine).mark_stored_changed();
}

/// Call this when the engine exits.
pub(crate) fn remove_sockets(engine: &Engine) {
    Board::of(engine).exchange.remove_sockets();
}

/// The rows that one reader has been sent.
#[derive(Default)]
struct SentRows(Rows);

impl SentRows {
    /// Returns what the reader must be told in order to have `rows`, and takes it as sent.
    fn change_to(&mut self, rows: Rows) -> BoardChange {
        let change = BoardChange {
            rows: rows.values().filter(|row| self.0.get(&row.session_id) != Some(*row)).cloned().collect(),
            removed: self.0.keys().filter(|id| !rows.contains_key(*id)).cloned().collect(),
            now: mcode_store::now(),
        };
        self.0 = rows;
        change
    }
}

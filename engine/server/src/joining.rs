//! Lets a client join a session that another engine has open.
//!
//! The engine that owns a session listens on a socket named after it. Any other engine connects there, repeats its
//! client's `initialize`, and from then on passes that session's messages through unread, in both directions.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::{BoxFuture, join_all};
use mcode_protocol::ext::{self, InSession};
use mcode_protocol::{Error, ErrorKind, Handler, Peer, Reply, acp, v2};
use mcode_session::{Engine, Session, SessionId};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use crate::Server;
use crate::acp::updates;
use crate::connection::{Connection, Initialized};
use crate::link::Link;
use crate::owner::Owner;
use crate::platform::{self, Listener};

const RESUME_METHODS: [&str; 2] = [acp::RESUME_SESSION.name, acp::legacy::LOAD_SESSION.name];
/// These methods need no joining, but if an engine has the session open, that engine must run them.
const OWNER_METHODS: [&str; 7] = [
    acp::DELETE_SESSION.name,
    acp::ARCHIVE_SESSION.name,
    acp::SET_TITLE.name,
    ext::session::STOP.name,
    ext::board::ANSWER.name,
    ext::board::SEND.name,
    ext::board::INTERRUPT.name,
];
/// How long to wait for an engine that is closing a session. It has stopped listening, but keeps the session locked
/// until its commands and hooks end.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);
const HANDOVER_POLL: Duration = Duration::from_millis(10);

fn socket_of(engine: &Engine, session: &str) -> PathBuf {
    engine.paths.state.join("locks").join(format!("{}.sock", &mcode_host::content_hash(session.as_bytes())[..16]))
}

/// Whether any engine has `session` open, judging by whether its socket is listened on.
pub(crate) fn is_live(engine: &Engine, session: &str) -> bool {
    match platform::connect(&socket_of(engine, session)) {
        Ok(_) => true,
        Err(error) => error.kind() == std::io::ErrorKind::WouldBlock,
    }
}

/// Marks a session whose socket is listened on.
struct Listening;

/// Accepts other engines' clients until `session` closes.
pub(crate) fn listen(server: &Arc<Server>, session: &Arc<Session>) {
    if session.feature_state.get::<Listening>().is_some() {
        return;
    }
    session.feature_state.put(Arc::new(Listening));
    let server = server.clone();
    let closing = session.closing.clone();
    let id = session.id.clone();
    let path = socket_of(&server.engine, session.id.as_str());
    let Ok(listener) = Listener::bind(&path).inspect_err(|error| tracing::warn!(%error, "a session cannot be joined"))
    else {
        return;
    };
    tokio::spawn(async move {
        while let Some(Ok((input, output))) = closing.run_until_cancelled(listener.accept()).await {
            server.tasks.spawn(Connection::serve(server.clone(), input, Peer::new(output)));
        }
        let is_open_again = crate::lifetime::find_live(&server.engine, &id).is_some();
        if !is_open_again {
            let _ = std::fs::remove_file(path);
        }
    });
}

/// The engines that one client reaches through this one.
pub(crate) struct Owners {
    initialize_params: Box<RawValue>,
    /// By the id of a joined session, or of one of its subagents.
    joined: Mutex<HashMap<v2::SessionId, Owner>>,
}

/// Reads `sessionId` from a message's parameters.
fn session_in(params: Option<&RawValue>) -> Option<v2::SessionId> {
    serde_json::from_str::<InSession>(params?.get()).ok().map(|params| params.session_id)
}

impl Owners {
    pub(crate) fn new(initialize_params: Box<RawValue>) -> Self {
        Self { initialize_params, joined: Mutex::default() }
    }

    /// The other engine that owns the session named in `params`. Returns `None` if our client has not joined that
    /// session.
    pub(crate) fn owner_for(&self, params: Option<&RawValue>) -> Option<Owner> {
        let joined = self.joined.lock();
        // Most clients join nothing, and their messages need not be read twice.
        if joined.is_empty() {
            return None;
        }
        Some(joined.get(&session_in(params)?)?.clone())
    }

    /// Removes the session that was joined through `owner`, and its subagents. Returns whether there was one.
    fn forget(&self, owner: &Owner) -> bool {
        self.joined.lock().extract_if(|_, joined| joined.is_same_connection(owner)).count() > 0
    }

    pub(crate) async fn hang_up(&self) {
        let owners: Vec<_> = self.joined.lock().drain().map(|(_, owner)| owner).collect();
        join_all(owners.iter().map(Owner::leave)).await;
    }
}

impl Initialized {
    /// Sends a request to the engine that owns its session, or answers it here.
    pub(crate) fn route(self: &Arc<Self>, method: &str, params: Option<&RawValue>) -> Reply {
        // A fork is a new session, and belongs to the engine of the client that made it.
        if method != acp::FORK_SESSION.name
            && let Some(owner) = self.owners.owner_for(params)
        {
            let reply = owner.call(method, params);
            if method != acp::CLOSE_SESSION.name {
                return reply;
            }
            if session_in(params).as_ref() != Some(&owner.session) {
                // Closing a subagent is refused, and must not end the connection that its parent uses.
                return reply;
            }
            self.owners.forget(&owner);
            return Box::pin(async move {
                let outcome = reply.await;
                owner.leave().await;
                outcome
            });
        }
        if let Some(method) = RESUME_METHODS.into_iter().chain(OWNER_METHODS).find(|name| *name == method)
            && let Some((params, session)) = params.zip(session_in(params))
        {
            return Box::pin(self.clone().route_to_owner(method, params.to_owned(), session));
        }
        self.route_here(method, params)
    }

    /// Sends a request to whichever engine has `session` open, or answers it here if none does. It tries again while an
    /// owner is closing the session: that owner has disconnected, or still holds the lock.
    async fn route_to_owner(
        self: Arc<Self>,
        method: &'static str,
        params: Box<RawValue>,
        session: v2::SessionId,
    ) -> Result<Box<RawValue>, Error> {
        let deadline = Instant::now() + HANDOVER_TIMEOUT;
        loop {
            let is_open_here = self.link.engine().find_open_session(&SessionId(session.0.clone())).is_some();
            let owner = if is_open_here { None } else { self.connect(&session) };
            let (outcome, error_during_handover) = match owner {
                Some(owner) => (self.ask_owner(owner, method, &params).await, ErrorKind::Disconnected),
                None => (self.route_here(method, Some(&params)).await, ErrorKind::Busy),
            };
            match outcome {
                Err(error) if error.kind() == error_during_handover && !is_open_here && Instant::now() < deadline => {
                    sleep(HANDOVER_POLL).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Initializes a new connection to `owner`, and sends it one request. The connection is kept only after a
    /// successful resume.
    async fn ask_owner(&self, owner: Owner, method: &str, params: &RawValue) -> Result<Box<RawValue>, Error> {
        let initialized = owner.call(acp::INITIALIZE.name, Some(&self.owners.initialize_params));
        if !RESUME_METHODS.contains(&method) {
            // The connection must also end if our client cancels the request, or it would keep the owner running.
            let _leave = scopeguard::guard(owner.clone(), |owner| {
                tokio::spawn(async move { owner.leave().await });
            });
            // A suspended owner must not find the request, and carry it out, long after the user was told that it
            // failed.
            return initialized.and_then(|_| owner.call(method, Some(params))).await;
        }
        self.owners.joined.lock().insert(owner.session.clone(), owner.clone());
        let outcome = tokio::join!(initialized, owner.call(method, Some(params))).1;
        if outcome.is_err() {
            self.owners.forget(&owner);
            owner.leave().await;
        }
        outcome
    }

    /// Connects to the engine that has `session` open, and starts to pass its messages to our client. Returns `None` if
    /// no engine is listening.
    fn connect(self: &Arc<Self>, session: &v2::SessionId) -> Option<Owner> {
        let (input, output) = platform::connect(&socket_of(self.link.engine(), &session.0)).ok()?;
        let owner = Owner::new(session.clone(), Peer::new(output), self.link.engine().clone());
        let relay = Arc::new(Relay { initialized: self.clone(), owner: owner.clone() });
        tokio::spawn(async move {
            relay.owner.serve(input, relay.clone()).await;
            relay.on_disconnect();
        });
        Some(owner)
    }
}

/// Passes what an owning engine says on to our client.
struct Relay {
    initialized: Arc<Initialized>,
    owner: Owner,
}

impl Relay {
    fn client(&self) -> &Link {
        &self.initialized.link
    }

    /// Tells our client that the session has ended, because its owner closed it, died or stopped answering.
    fn on_disconnect(&self) {
        let owner = self.owner.clone();
        if self.initialized.owners.forget(&owner) {
            if let Some(error) = owner.timeout_error() {
                updates::warn(self.client(), owner.session.clone(), error.message);
            }
            self.client().notify_extension(ext::session::CLOSED, &InSession { session_id: owner.session.clone() });
        }
        tokio::spawn(async move { owner.leave().await });
    }
}

impl Handler for Relay {
    fn request(self: Arc<Self>, method: &str, params: Option<&RawValue>) -> Reply {
        self.client().peer.call_raw(method, &params)
    }

    fn notification(self: Arc<Self>, method: &str, params: Option<&RawValue>) -> BoxFuture<'static, ()> {
        self.client().peer.notify_raw(method, &params);
        if let Some(subagent) = session_in(params).filter(|session| *session != self.owner.session) {
            self.initialized.owners.joined.lock().insert(subagent, self.owner.clone());
        }
        Box::pin(async move { self.owner.while_reading_paused(self.client().peer.wait_for_capacity()).await })
    }
}

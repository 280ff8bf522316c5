//! Readies the store for the requests that start by reading it.

use std::sync::Arc;

use mcode_protocol::{Error, ErrorKind, Reply, acp, ext};
use mcode_session::LockBackoff;
use serde_json::value::RawValue;

use crate::connection::Initialized;
use crate::link::wire_error;

/// The methods that start by reading the store. Each is safe to repeat if it fails.
const STORE_METHODS: [&str; 16] = [
    acp::NEW_SESSION.name,
    acp::RESUME_SESSION.name,
    acp::legacy::LOAD_SESSION.name,
    acp::FORK_SESSION.name,
    acp::LIST_SESSIONS.name,
    acp::DELETE_SESSION.name,
    acp::ARCHIVE_SESSION.name,
    acp::UNARCHIVE_SESSION.name,
    acp::SET_TITLE.name,
    ext::board::LIST.name,
    ext::board::WATCH.name,
    ext::session::STOP.name,
    ext::stored_sessions::SEARCH.name,
    ext::stored_sessions::EXPORT.name,
    ext::stored_sessions::IMPORT.name,
    ext::usage::REPORT.name,
];

impl Initialized {
    /// Answers a request in this engine. One that finds the store locked or damaged is repeated once that has passed.
    pub(crate) fn route_here(self: &Arc<Self>, method: &str, params: Option<&RawValue>) -> Reply {
        let Some(method) = STORE_METHODS.into_iter().find(|name| *name == method) else {
            return self.router.route(method, params);
        };
        let initialized = self.clone();
        let params = params.map(RawValue::to_owned);
        Box::pin(async move {
            let engine = initialized.link.engine();
            let attempt = || async {
                engine.open_store().await.map_err(wire_error)?;
                initialized.router.route(method, params.as_deref()).await
            };
            let mut backoff = LockBackoff::default();
            loop {
                match attempt().await {
                    Err(_) if engine.store().is_damaged() => return attempt().await,
                    Err(error) if is_store_locked(&error) && backoff.has_time_left() => backoff.pause().await,
                    outcome => return outcome,
                }
            }
        })
    }
}

fn is_store_locked(error: &Error) -> bool {
    error.kind() == ErrorKind::Storage && error.retryable()
}

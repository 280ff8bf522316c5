//! mcode's own methods, a module for each area.

mod attempts;
pub(crate) mod auth;
mod changes;
mod doctor;
mod files;
mod goal;
mod import;
pub(crate) mod mcp;
mod memory;
pub(crate) mod permissions;
mod plugins;
mod preferences;
mod provider;
mod queue;
mod review;
mod rewind;
mod session;
mod shell;
mod stored_sessions;
mod subagent;
mod ui;
pub(crate) mod usage;
mod worktree;

use mcode_protocol::Router;
use mcode_session::{Session, SessionEvent};

use crate::acp::Version;
use crate::link::Link;

pub(crate) fn register(router: &mut Router<Link>, version: Version) {
    attempts::register(router);
    auth::register(router, version);
    crate::board::register(router);
    changes::register(router);
    doctor::register(router);
    files::register(router);
    rewind::register(router);
    stored_sessions::register(router);
    mcp::register(router);
    provider::register(router);
    permissions::register(router);
    plugins::register(router);
    goal::register(router);
    import::register(router);
    memory::register(router);
    queue::register(router);
    session::register(router);
    shell::register(router);
    subagent::register(router);
    ui::register(router);
    usage::register(router);
    worktree::register(router);
}

/// Sends the notifications that `event` calls for, beside the standard updates.
pub(crate) fn forward_event(link: &Link, session: &Session, event: SessionEvent<'_>) {
    attempts::forward_event(link, session, event);
    mcp::forward_event(link, session, event);
    goal::forward_event(link, session, event);
    queue::forward_event(link, session, event);
    review::forward_event(link, session, event);
    session::forward_event(link, session, event);
    shell::forward_event(link, session, event);
    subagent::forward_event(link, session, event);
}

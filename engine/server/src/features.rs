//! What every session is made of.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcode_agent::Failure;
use mcode_session::{Engine, Registry, Session, SessionEvent};

/// The model sees tools and prompt sections in this order. An extension that must run before or after others says so
/// itself, with its [`Stage`](mcode_agent::Stage).
pub(crate) fn register<'a>(
    session: &'a Arc<Session>,
    registry: &'a mut Registry,
) -> BoxFuture<'a, Result<(), Failure>> {
    Box::pin(async move {
        mcode_permissions::register(session, registry).await?;
        mcode_files::register(session, registry);
        let tasks = mcode_tasks::Tasks::new(session);
        mcode_shell::register(session, &tasks, registry);
        mcode_tasks::register(&tasks, registry);
        mcode_checkpoints::register(session, registry);
        mcode_browser::register(session, registry);
        mcode_web_search::register(session, registry);
        mcode_script::register(session, registry);
        mcode_structured_output::register(session, registry);
        mcode_review::register(session, registry);
        mcode_memory::register(session, registry).await;
        mcode_goal::register(session, registry);
        mcode_compaction::register(session, registry);
        mcode_advisor::register(session, registry)?;
        mcode_commands::register(session, registry);
        crate::methods::usage::register_in_session(session, registry);
        crate::methods::mcp::register_in_session(session, registry);
        mcode_doctor::register(session, registry);
        mcode_customization::register(session, registry)?;
        crate::methods::permissions::register_in_session(session);
        mcode_worktrees::register(session, registry).await?;
        mcode_attempts::register(session, &tasks, registry);
        mcode_subagents::register(session, &tasks, registry);
        mcode_language_servers::register(session, registry);
        mcode_mcp::register(session, registry);
        session.audience.observer.get_or_init(|| observe);
        crate::board::register_in_session(session, registry);
        Ok(())
    })
}

/// Sees each event of a session, whether or not a client is attached.
fn observe(session: &Session, event: SessionEvent<'_>) {
    crate::board::observe(session, event);
    crate::lifetime::observe(session, event);
}

/// Removes what features keep outside the store for sessions that have been deleted.
pub(crate) async fn forget_deleted(engine: &Arc<Engine>) -> Result<(), Failure> {
    let archives = mcode_compaction::delete_unreferenced_archives(engine).await;
    archives.and(mcode_checkpoints::forget_deleted(engine).await)
}

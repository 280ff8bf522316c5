//! What every session is made of.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcode_agent::Failure;
use mcode_session::{Engine, Kit, Session};

/// The order here is the order of tools and prompt sections, and the order in which extensions run.
pub(crate) fn equip<'a>(session: &'a Arc<Session>, kit: &'a mut Kit) -> BoxFuture<'a, Result<(), Failure>> {
    Box::pin(async move {
        mcode_permissions::equip(session, kit).await?;
        crate::methods::permissions::equip(session);
        mcode_files::equip(session, kit);
        mcode_shell::equip(session, kit);
        mcode_history::checkpoint::equip(session, kit);
        mcode_browser::equip(session, kit);
        mcode_script::equip(session, kit);
        mcode_workflows::equip(session, kit);
        mcode_memory::equip(session, kit).await;
        mcode_goal::equip(session, kit);
        mcode_compaction::equip(session, kit);
        // After compaction, so that its advice is not lost in a summary.
        mcode_advisor::equip(session, kit)?;
        crate::methods::commands::equip(session, kit);
        crate::methods::mcp::equip(session, kit);
        crate::methods::doctor::equip(session, kit);
        // Its commands come from the user's files, and must not displace the built-in ones.
        mcode_extensions::equip(session, kit)?;
        mcode_subagents::equip(session, kit);
        mcode_mcp::equip(session, kit);
        Ok(())
    })
}

/// Removes what features keep outside the store for sessions that have been deleted.
pub(crate) async fn forget_deleted(engine: &Arc<Engine>) -> Result<(), Failure> {
    let archives = mcode_compaction::forget_deleted(engine).await;
    archives.and(mcode_history::checkpoint::forget_deleted(engine).await)
}

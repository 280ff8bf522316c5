//! Subagents: child sessions that do one task for the model, and report back.
//!
//! A subagent's session is open only while it works. A follow-up message opens it again, with its history.
//!
//! Invariant: a subagent gets no more permission than its parent, and starts no subagents of its own.

mod filters;
mod interrupted;
mod kinds;
mod run;
mod team;
mod tools;
mod worktree;

use std::sync::Arc;

use mcode_session::{Kit, Session};
pub use team::{Member, Status, Team};

/// Call this after every feature that adds a tool.
pub fn equip(session: &Arc<Session>, kit: &mut Kit) {
    if session.parent.is_some() {
        return kinds::limit_tools(session, kit);
    }
    let team = Arc::new(Team::new(session.clone()));
    session.parts.put(team.clone());
    tools::equip(&team, kit);
    interrupted::equip(session, kit);
    kit.extensions.push(team.clone());
    let for_briefing = session.clone();
    kit.section("the subagent types", move || kinds::briefing(&for_briefing));
    let for_list = team.clone();
    kit.background(move || for_list.background());
    kit.on_close(move || team.clone().all_ended());
}

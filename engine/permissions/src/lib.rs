//! Decides whether a tool call runs, asks first or is refused, and which of a project's own files count.
//!
//! Start with the module `policy`, which judges a call. [`Permissions`] acts on that verdict and asks the user.
//!
//! Invariant: a deny rule wins over every mode, allow rule, answer and hook.
//! Invariant: nothing that a project ships widens what may run until the user has approved its content.

mod add_dir;
mod briefing;
pub mod command;
mod gate;
mod listing;
mod mode;
mod network;
mod places;
mod plan;
mod policy;
mod question;
mod rulebook;
pub mod rules;
pub mod tool_names;
pub mod trust;

use std::sync::Arc;

pub use gate::{Delegate, Permissions};
use mcode_agent::{Failure, Severity};
use mcode_session::{Kit, Session};
pub use mode::Mode;
pub use network::Connections;
pub use rulebook::{Listed, Scope, trust_item};
pub use rules::Effect;

pub async fn equip(session: &Arc<Session>, kit: &mut Kit) -> Result<(), Failure> {
    if session.parent.is_none() {
        for warning in rulebook::migrate(&session.engine.paths).await {
            session.notify(Severity::Warning, warning);
        }
    }
    let permissions = Arc::new(Permissions::new(session)?);
    session.parts.put(permissions.clone());
    kit.gate = Some(permissions.clone());
    kit.extensions.push(permissions.clone());
    if session.parent.is_none() {
        kit.setting(permissions.clone());
        kit.command(listing::command(permissions.clone()));
        kit.command(add_dir::command(session.clone()));
        if !session.options.unattended {
            kit.tool(plan::ExitPlanMode(permissions.clone()));
        }
    }
    kit.section("the permission mode", move || permissions.briefing());
    Ok(())
}

//! A second model that reads the session and advises the first: when asked, or at intervals.
//!
//! Invariant: only the user names the advisor, and its failure never ends a turn.

mod choice;
mod consult;
mod reviews;

use std::sync::Arc;

use mcode_agent::Failure;
use mcode_session::{Command, Kit, Session};

use crate::choice::Advisor;

pub fn equip(session: &Arc<Session>, kit: &mut Kit) -> Result<(), Failure> {
    if session.parent.is_some() {
        return Ok(());
    }
    let advisor = Arc::new(Advisor::open(session)?);
    kit.tool(consult::Consult(advisor.clone()));
    kit.extension(reviews::Reviews::new(advisor.clone()));
    kit.setting(advisor.clone());
    let command = move |words: String| advisor.clone().command(words);
    kit.command(Command::reply("advisor", "Have a second model advise this one", command).with_hint(choice::HINT));
    Ok(())
}

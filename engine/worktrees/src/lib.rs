//! Git worktrees, which keep the edits of a session or a subagent apart from the user's files.
//!
//! A [`Checkout`] is a git worktree with its branch. A subagent's is filled from `HEAD`, and its work comes back as a
//! commit. A session's [`Worktree`] is a checkout that is filled with a copy of the user's present files, and its work
//! comes back by [`apply`], a three-way merge of those files. Both the copy and the merge work on the bytes that are on
//! the disk, so neither runs a filter or converts a line ending.
//!
//! Invariant: a folder that holds the only copy of some work is removed only when the user says so.
//!
//! Invariant: an apply changes neither the user's index nor any branch, and follows no link on either side.

pub mod apply;
mod checkout;
mod commit;
mod copy;
mod filters;
mod index;
mod keep;
mod listing;
mod manifest;
mod nested;
mod opening;
mod platform;
mod removal;
mod survey;
mod version;
mod worktree;

use std::sync::Arc;

use mcode_agent::Failure;
use mcode_session::{Registry, Session, SessionKind, blocking};

pub use self::checkout::{Checkout, Filled};
pub use self::commit::Author;
pub use self::filters::{FilterFailure, FilterRunner};
pub use self::keep::{Kept, keep_as_branch};
pub use self::opening::{Prepared, prepare, prepare_to_resume};
pub use self::removal::{DAYS_KEPT, Removal};
pub use self::worktree::Worktree;

const PROMPT_SECTION: &str = "\
    # Worktree\nThis is a copy of the user's checkout, without what git ignores. Work only here; the user merges it back.";

pub async fn register(session: &Arc<Session>, registry: &mut Registry) -> Result<(), Failure> {
    if session.parent.is_some() {
        return Ok(());
    }
    let Some(worktree) = Worktree::holding(&session.engine.paths, &session.workspace.root) else { return Ok(()) };
    let id = (session.kind == SessionKind::Main).then(|| session.id.to_string());
    let entered = worktree.clone();
    let in_use = blocking(move || entered.enter(id)).await.map_err(Failure::invalid)?;
    let in_use = parking_lot::Mutex::new(Some(in_use));
    registry.section("the worktree", || PROMPT_SECTION.to_owned());
    registry.after_close(move || {
        in_use.lock().take();
        worktree.clone().remove_if_spare()
    });
    Ok(())
}

//! Files as the model meets them: the tools that read, change and search them, and a prompt's attachments.
//!
//! Invariant: nothing of a file's content reaches the model before the gate has allowed reading it.
//! Invariant: a change touches only the bytes that it names, and only if the file is still as it was drafted from.

mod attachments;
pub mod media;
mod nested;
mod paths;
mod placeholders;
mod plan;
mod search;
mod snapshot;
pub mod text;
mod tools;
mod view;
mod workspace;

use std::sync::Arc;

use mcode_session::{Kit, Session};
pub use search::finder::{Matches, find_paths};
pub use view::pdf;

pub fn equip(session: &Arc<Session>, kit: &mut Kit) {
    let workspace = Arc::new(workspace::Workspace::new(session.clone()));
    let nested = Arc::new(nested::NestedInstructions::new(session.clone()));
    kit.tools.extend(tools::all(&workspace));
    kit.extensions.push(workspace.clone());
    kit.extension(attachments::Attachments { workspace, nested: nested.clone() });
    kit.extensions.push(nested);
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

//! Finds secrets in text, and puts placeholders in their place. Start with [`Secrets`].
//!
//! A secret is found in one of two ways: by what it looks like or stands beside (`detect`), or because its value is
//! `known` from the environment, a credential file (`sources`) or an earlier text.
//!
//! Invariant: masking keeps every line break, and never changes a placeholder.
//! Invariant: no pattern is compiled, and no secret is written to disk.

mod detect;
mod known;
mod last_clean;
pub mod placeholder;
mod reader;
mod secrets;
mod sources;
#[cfg(test)]
mod tests;

pub use reader::MaskedReader;
pub use secrets::{CONTEXT_BYTES, Places, Secrets};

type Span = std::ops::Range<usize>;

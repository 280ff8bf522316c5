//! A file's bytes as text, and changes to that text as changes to as few bytes as possible. Nothing here does I/O.

mod document;
mod fold;
mod nearest;
mod patch;
mod replace;
#[cfg(test)]
mod tests;

pub use document::Document;
pub use fold::look_alike;
pub use patch::{FilePatch, Operation, apply_hunks, parse_patch};
pub use replace::{REACHES_INTO_SECRET, Replacement, replace, rewrite};

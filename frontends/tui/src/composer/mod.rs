//! Where the user writes.

mod completion;
mod draft;
mod draft_file;
mod history;
pub mod image;

pub use self::completion::{Completion, Subject, Suggestion, Word};
pub use self::draft::{Draft, plain_text};
pub use self::draft_file::DraftFile;
pub use self::history::History;

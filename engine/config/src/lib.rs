//! mcode's data directory, its `config.yaml`, and the one reader for files that users write.
//!
//! Invariant: text is parsed into checked types here, once, and a fault names its file and line.
//! Invariant: no error made here quotes a key.

mod advisor;
mod edit;
mod error;
mod keys;
mod paths;
mod providers;
#[cfg(test)]
mod reference;
mod safety;
mod settings;
mod tui;
mod user_file;
mod work;

pub use advisor::*;
pub use edit::{edit, lock, preview};
pub use error::ConfigError;
pub use keys::{UnusedKey, schema, unused_keys};
pub use paths::Paths;
pub use providers::*;
pub use safety::*;
pub use settings::{Config, Switch};
pub use tui::*;
pub use user_file::{MAX_USER_FILE_BYTES, parse_json, read_guard_file, read_user_file, read_user_json};
pub use work::*;

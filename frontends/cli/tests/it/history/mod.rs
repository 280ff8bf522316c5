//! Tests of history.

#[cfg(unix)]
mod deleting;
#[cfg(unix)]
mod panels;
#[cfg(unix)]
mod random_rewinds;
#[cfg(unix)]
pub mod rewind;

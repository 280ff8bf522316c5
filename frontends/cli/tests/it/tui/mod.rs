//! The terminal interface, through a real pseudo-terminal.

#![cfg(unix)]

mod approvals;
mod composer;
mod fullscreen;
mod goal;
mod harness;
mod images;
mod leaving;
mod memory;
mod notifications;
mod panels;
mod settings;
mod shell;
mod side;
mod status_line;
mod suggestions;
mod terminal;
mod themes;
mod transcript;
mod turns;

pub use harness::Tui;

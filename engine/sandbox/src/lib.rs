//! Starts, confines and ends the processes that mcode runs.
//!
//! A [`Program`] becomes a [`Child`], either as it is or inside a session's [`Sandbox`]. There a
//! [`Confinement`] says what it may touch, and a [`Supervisor`] decides what that leaves open.
//!
//! Invariants: no child outlives mcode, and a program that cannot be confined as asked does not start. Nothing here
//! knows what a tool or a session is, or decides what is allowed.

mod bash;
mod caches;
mod communicate;
mod confinement;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(unix, not(target_os = "linux")))]
mod macos;
mod powershell;
mod program;
#[cfg(unix)]
mod proxy;
mod repository;
mod rm;
#[cfg(all(unix, any(not(target_os = "linux"), test)))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "here it is only tested"))]
mod seatbelt;
mod shell;
mod standard;
mod stderr_tail;
mod supervisor;
mod touches;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;

pub use caches::Caches;
pub use communicate::{ChildOutput, RunLimits};
pub use confinement::{Confinement, Enforcement, WorkspaceAccess};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(all(unix, not(target_os = "linux")))]
use macos as system;
#[cfg(unix)]
use unix as family;
#[cfg(windows)]
use {windows as family, windows as system};

pub use family::{Child, Terminal, with_pipes_for_chrome};
pub use program::Program;
pub use shell::Shell;
pub use standard::{PROJECT_SETTINGS, temporary_folders};
pub use stderr_tail::StderrTail;
pub use supervisor::{AuditedChange, FileRule, Folder, Refusal, Supervisor};
pub use system::{Sandbox, enforcement, lists_touches, move_to_trash, why_unavailable};
pub use touches::{FileId, FileStamp, Progress, Touch, TouchKind, TouchList};

/// The prefix of a temporary file that mcode is about to rename over a guarded one. Commands cannot write such names.
pub const DRAFT_FILE_PREFIX: &str = ".mcode-draft-";

/// The size of a program's [`Terminal`]. It is wide, so that programs seldom cut or break their lines.
pub const TERMINAL_COLUMNS: u16 = 200;
pub const TERMINAL_ROWS: u16 = 50;

/// A server in a sandbox with a loopback of its own, which the user reaches at the port `outside` of `localhost`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ForwardedPort {
    pub inside: u16,
    pub outside: u16,
}

/// Raises this process's limit of open files to what Linux usually gives, if it is lower and may be raised.
///
/// macOS starts with 256, and one command's gateway alone may need 512. More would break children that use `select`.
pub fn raise_open_files_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const USUAL_LIMIT: u64 = 1024;
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.map_or(USUAL_LIMIT, |maximum| maximum.min(USUAL_LIMIT));
        if limit.current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
    }
}

/// Whether any process has the file at `path` open for writing, or mapped so. Only Linux can tell, and only there are a
/// command's changes audited.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn is_open_for_writing(path: &std::path::Path) -> bool {
    #[cfg(target_os = "linux")]
    return linux::lease::is_open_for_writing(path);
    #[cfg(not(target_os = "linux"))]
    false
}

/// The first argument of a run of this binary that is one of the crate's helpers.
const HELPER_FLAG: &str = "--internal-helper";

/// If this process was started as one of this crate's helpers, runs that helper and exits. Call this first in `main`.
pub fn run_helper_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != HELPER_FLAG) {
        return;
    }
    let role = arguments.next().unwrap_or_default();
    let arguments: Vec<OsString> = arguments.collect();
    let succeeded = if role == rm::ROLE { rm::run(&arguments) } else { family::run_helper(&role, &arguments).is_ok() };
    std::process::exit(i32::from(!succeeded));
}

//! A shell that is started before its command line is known.
//!
//! Starting bash takes longer than all that the engine does for a command. So while a command runs, another launcher
//! starts a second shell in the same way, which waits for a line on its stdin. The next command takes that shell if it
//! would have started an identical one. Each shell still runs only one line.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, ChildStdin};

use rustix::process::Pid;

use super::wire::{Launch, Step};
use crate::{FileId, FileStamp, bash};

/// Bash reads a pipe one byte at a time, so a longer line is sooner run by a new shell. Any pipe holds this much.
const MAX_LINE_BYTES: usize = 4000;

/// Everything that a shell is started with, apart from its command line and its pipes.
#[derive(Clone, PartialEq)]
pub(super) struct ShellStart {
    pub launch: Launch,
    /// The working directory itself, since its path may have been given to another folder while the shell waited.
    folder: FileId,
}

impl ShellStart {
    /// Splits the launch of a shell into its start and its line. Returns `None` if a spare shell could not stand in.
    pub fn of(launch: &Launch) -> Option<(Self, &OsStr)> {
        let (environment, line) = bash::environment_to_read_line(&launch.environment)?;
        let has_extra_fds = launch.fd_numbers.iter().any(|number| !Launch::is_for_broker(*number));
        if has_extra_fds || line.len() > MAX_LINE_BYTES {
            return None;
        }
        let folder = FileStamp::from_metadata(&Path::new(&launch.directory).metadata().ok()?).id;
        let launch = Launch {
            step: Step::StartSpareShell,
            directory: launch.directory.clone(),
            words: launch.words.clone(),
            environment,
            fd_numbers: Vec::new(),
        };
        Some((Self { launch, folder }, line))
    }
}

/// The launcher's handle on a shell that waits for its line.
pub(super) struct SpareShell {
    child: Child,
    stdin: ChildStdin,
}

impl SpareShell {
    pub fn new(mut child: Child) -> Option<Self> {
        let stdin = child.stdin.take()?;
        Some(Self { child, stdin })
    }

    /// Has the shell run `line`. Fails if it was killed while it waited.
    pub fn run(mut self, line: &OsStr) -> io::Result<Pid> {
        match self.stdin.write_all(&[line.as_bytes(), b"\0"].concat()) {
            Ok(()) => Ok(Pid::from_child(&self.child)),
            Err(error) => {
                self.dismiss();
                Err(error)
            }
        }
    }

    /// Ends the shell and waits for it, so that it is not taken for a process that the next program has left behind.
    pub fn dismiss(mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

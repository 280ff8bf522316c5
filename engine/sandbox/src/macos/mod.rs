//! macOS: Seatbelt, through the system's `sandbox-exec`. On another Unix that is missing, and nothing is enforced.

use std::ffi::OsStr;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Pid, Signal};
use tokio::sync::OnceCell;

use crate::{Child, Confinement, Enforcement, Program, seatbelt, unix};

/// An orphan goes to `launchd`, so a keeper knows its program's family only as a process group.
pub(crate) const ADOPTS_ORPHANS: bool = false;

/// What this system can enforce. The first call finds out by running a program under our own profile.
pub async fn enforcement() -> &'static Enforcement {
    static KNOWN: OnceCell<Enforcement> = OnceCell::const_new();
    let find_out = || async {
        let trial = Confinement { writable: vec![std::env::temp_dir()], ..Confinement::default() };
        let status =
            async { Sandbox::default().spawn(Program::new("/usr/bin/true"), &Arc::new(trial)).await?.wait().await };
        match status.await {
            Ok(status) if status.success() => Enforcement::Full,
            Ok(status) => Enforcement::Unavailable(format!("sandbox-exec does not work here ({status}).")),
            Err(error) => Enforcement::Unavailable(format!("sandbox-exec does not start here ({error}).")),
        }
    };
    KNOWN.get_or_init(find_out).await
}

/// One session's confined commands. They use the machine's own loopback.
#[derive(Default)]
pub struct Sandbox {}

impl Sandbox {
    pub async fn spawn(&self, mut program: Program, confinement: &Arc<Confinement>) -> io::Result<Child> {
        program.words.splice(..0, seatbelt::command(&confinement.resolved()));
        unix::spawn_with(program, Some(confinement)).await
    }

    /// There is nothing to forward.
    pub async fn forward_ports(&self) {}
}

pub(crate) fn become_keeper() -> io::Result<()> {
    Ok(())
}

/// Seatbelt binds each program as it starts, so no keeper is asked to confine itself.
pub(crate) fn confine(_: &Confinement, _in_namespaces: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn run_helper(_role: &OsStr, _: UnixStream) -> io::Result<()> {
    Err(io::ErrorKind::InvalidInput.into())
}

/// Whatever started mcode may have left descriptors open, and each would be a way out of the sandbox.
pub(crate) fn close_inherited_fds() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: a helper calls this before it owns any descriptor above stderr, and the listing's own is closed.
        unsafe { libc::close(fd) };
    }
}

pub(crate) fn signal_family(leader: Pid, signals: &[Signal]) {
    for &signal in signals {
        let _ = rustix::process::kill_process_group(leader, signal);
    }
}

pub fn move_to_trash(path: &Path) -> io::Result<()> {
    // The path was judged by its spelling.
    if crate::confinement::resolve_parent(path) != path {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    #[cfg_attr(not(target_os = "macos"), expect(unused_mut))]
    let mut trash = trash::TrashContext::default();
    // The default goes through Finder, which may stop to ask.
    #[cfg(target_os = "macos")]
    trash::macos::TrashContextExtMacos::set_delete_method(&mut trash, trash::macos::DeleteMethod::NsFileManager);
    trash.delete(path).map_err(io::Error::other)
}

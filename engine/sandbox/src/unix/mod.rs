//! Unix: every child is started by a [`launcher`], a tiny process that ends it when mcode cannot.

mod child;
mod idle;
pub(crate) mod launcher;
mod spare_shell;
mod terminal;
mod trash;
pub(crate) mod wire;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, LazyLock};

pub use child::Child;
pub(crate) use child::Launcher;
pub(crate) use idle::IdleLaunchers;
pub use terminal::Terminal;
pub(crate) use trash::{connect_trash, send_to_trash};

use crate::{Confinement, HELPER_FLAG, Program, system};

const LAUNCHER: &str = "launcher";

pub(crate) fn bash() -> &'static Path {
    static FOUND: LazyLock<PathBuf> = LazyLock::new(|| {
        let found = mcode_host::programs::find("bash").or_else(|_| which::which("/bin/bash"));
        found.unwrap_or("/bin/sh".into())
    });
    &FOUND
}

pub(crate) fn describe_shell() -> Option<String> {
    None
}

/// A program that starts `chrome` with its own stdin and stdout as the DevTools pipes, which are descriptors 3 and 4.
pub fn with_pipes_for_chrome(chrome: &Path) -> io::Result<Program> {
    Ok(Program::new("/bin/sh").args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#]).arg(chrome))
}

pub(crate) async fn spawn(program: Program) -> io::Result<Child> {
    spawn_with(program, None).await
}

/// Starts `program` as it is. `trash_within` limits only what its `rm` may move.
pub(crate) async fn spawn_with(mut program: Program, trash_within: Option<&Arc<Confinement>>) -> io::Result<Child> {
    static IDLE: LazyLock<IdleLaunchers> = LazyLock::new(IdleLaunchers::default);
    connect_trash(&mut program, trash_within, None)?;
    IDLE.launch(program, || async { Launcher::new(start_helper(LAUNCHER)?, None).await }).await
}

/// Runs this binary again as `role`, and returns our end of the socket that is its stdin.
pub(crate) fn start_helper(role: &str) -> io::Result<tokio::net::UnixStream> {
    let (ours, theirs) = wire::pair()?;
    // An update may have replaced the file that we were started from.
    let own_binary = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(own_binary);
    // Under a name of its own, a helper survives `pkill -9 mcode` and can clean up after it.
    command.arg0(role).args([HELPER_FLAG, role]).env_clear().current_dir("/");
    let mut helper = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    tokio::spawn(async move { helper.wait().await });
    Ok(ours)
}

pub(crate) fn run_helper(role: &OsStr, _arguments: &[OsString]) -> io::Result<()> {
    system::close_inherited_fds();
    let socket: OwnedFd = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(io::stdout())?;
    let socket = UnixStream::from(socket);
    if role != LAUNCHER {
        return system::run_helper(role, socket);
    }
    // The forked child is outside mcode's process tree, and has touched almost no page of this large binary.
    if fork()? == Side::Child { launcher::run(socket) } else { Ok(()) }
}

#[derive(PartialEq)]
pub(crate) enum Side {
    Parent,
    Child,
}

/// Forks this process. Only a helper that has no other thread may call this.
pub(crate) fn fork() -> io::Result<Side> {
    // SAFETY: a helper has one thread, so the copy inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(Side::Child),
        _ => Ok(Side::Parent),
    }
}

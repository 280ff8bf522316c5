//! The launcher: a process that starts one program at a time, and reaps and signals everything that the program starts.
//!
//! When its socket closes, because the engine stops the program or dies, the launcher ends them all. A launcher whose
//! program left nothing behind takes the next one, so that a command costs no more than its own start.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions};

use super::spare_shell::SpareShell;
use super::terminal;
use super::wire::{self, Launch, Report, Step};
use crate::system::{self, ConfinedSpawner, Setup};

/// The time between `TERM` and `KILL`.
pub(super) const KILL_DELAY: Duration = Duration::from_secs(1);
/// How often to look for processes whose end sends us no signal.
const RECHECK: Duration = Duration::from_millis(100);
/// Above every number that a child's descriptor may be given.
const FIRST_UNUSED_FD: i32 = 100;

/// The launcher's main loop. It returns when the engine closes `socket`.
pub(crate) fn run(socket: UnixStream) -> io::Result<()> {
    // A session without a terminal: nothing can prompt on the user's, and Ctrl+C there does not reach us.
    rustix::process::setsid()?;
    system::become_launcher()?;
    let signals = catch_signals()?;
    let setup: Option<Setup> = serde_json::from_slice(&wire::next_request(&socket)?.0)?;
    let confined = setup.map(ConfinedSpawner::new).transpose();
    let mut spare_shell = None;
    loop {
        let (request, fds) = wire::next_request(&socket)?;
        let launch = Launch::decode(&request);
        let step = launch.step;
        let started = match &confined {
            Ok(confined) => perform(launch, fds, confined.as_ref(), &mut spare_shell),
            Err(error) => Err(io::Error::other(format!("the sandbox could not be set up: {error}"))),
        };
        let confined = confined.as_ref().ok().and_then(Option::as_ref);
        match started {
            // If there is no spare shell, the engine finds that out when it wants to use it.
            _ if step == Step::StartSpareShell => continue,
            Ok(leader) => {
                wire::answer(&socket, &Report::Started { pid: leader.as_raw_pid().unsigned_abs() });
                watch(leader, &socket, &signals, confined);
            }
            Err(error) => {
                wire::answer(&socket, &Report::NotStarted { errno: error.raw_os_error(), message: error.to_string() });
                if step == Step::UseSpareShell {
                    // The engine now starts the command in the usual way, so its channel has to stay open.
                    continue;
                }
            }
        }
        if let Some(confined) = confined {
            confined.finish();
        }
    }
}

/// Takes the step that `launch` asks for, and returns the process that it concerns.
fn perform(
    launch: Launch,
    fds: Vec<OwnedFd>,
    confined: Option<&ConfinedSpawner>,
    spare_shell: &mut Option<SpareShell>,
) -> io::Result<Pid> {
    let mut fds: BTreeMap<_, _> = launch.fd_numbers.iter().copied().zip(fds).collect();
    let channel = fds.remove(&Launch::BROKER_CHANNEL);
    let touch_list = fds.remove(&Launch::TOUCH_LIST);
    if let Some(confined) = confined {
        confined.begin(channel, touch_list);
    }
    if launch.step == Step::UseSpareShell {
        let line = launch.words.first().ok_or(io::ErrorKind::InvalidInput)?;
        return spare_shell.take().ok_or(io::ErrorKind::NotFound)?.run(line);
    }
    if let Some(unused) = spare_shell.take() {
        unused.dismiss();
    }
    let is_spare_shell = launch.step == Step::StartSpareShell;
    let child = start(launch, fds, confined)?;
    let pid = Pid::from_child(&child);
    if is_spare_shell {
        *spare_shell = SpareShell::new(child);
    }
    Ok(pid)
}

fn start(launch: Launch, fds: BTreeMap<RawFd, OwnedFd>, confined: Option<&ConfinedSpawner>) -> io::Result<Child> {
    let (program, arguments) = launch.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(launch.environment).current_dir(launch.directory);
    if launch.step == Step::StartSpareShell {
        command.stdin(Stdio::piped());
    } else {
        // Opened here, because a descriptor from outside the sandbox would lead back to a writable `/dev`.
        command.stdin(std::fs::File::open("/dev/null")?);
    }
    let mut terminal = None;
    for (number, fd) in fds {
        match number {
            Launch::TERMINAL_SOCKET => {
                terminal = Some(terminal::attach_new(&mut command, fd)?);
                continue;
            }
            0 => command.stdin(fd),
            1 => command.stdout(fd),
            2 => command.stderr(fd),
            _ => {
                let fd = rustix::io::fcntl_dupfd_cloexec(fd, FIRST_UNUSED_FD)?;
                // SAFETY: `dup2` may be called between `fork` and `exec`, and the closure owns its source.
                unsafe {
                    command.pre_exec(move || match libc::dup2(fd.as_raw_fd(), number) {
                        -1 => Err(io::Error::last_os_error()),
                        _ => Ok(()),
                    })
                }
            }
        };
    }
    // A program with a terminal gets its process group along with its session, which a group's leader could not start.
    if terminal.is_none() {
        command.process_group(0);
    }
    match confined {
        Some(confined) => confined.spawn(command, terminal),
        None => command.spawn(),
    }
}

/// Reports to the engine as `leader` and all that it started end, and returns then. If the engine closes `socket`
/// first, they are sent `TERM` and later `KILL`.
fn watch(leader: Pid, socket: &UnixStream, mut signals: &UnixStream, confined: Option<&ConfinedSpawner>) {
    let mut leader_ended = false;
    let mut kill_at = None;
    loop {
        let mut waiting = [PollFd::new(signals, PollFlags::IN), PollFd::new(socket, PollFlags::IN)];
        // Once the socket has closed it is always readable, so only the signals are watched.
        let count = if kill_at.is_some() { 1 } else { 2 };
        let must_recheck = kill_at.is_some() || (leader_ended && !system::ADOPTS_ORPHANS);
        let timeout = if must_recheck { Timespec::try_from(RECHECK).ok() } else { None };
        let _ = poll(&mut waiting[..count], timeout.as_ref());
        // The engine says nothing while a program runs, so this is the end of the stream.
        let hung_up = !waiting[1].revents().is_empty();
        let _ = signals.read(&mut [0; 64]);

        let Reaped { leader_status: status, has_children } = reap(leader);
        // Where orphans do not become our children, they can only be found through the process group.
        let may_have_orphans = !system::ADOPTS_ORPHANS && rustix::process::test_kill_process_group(leader).is_ok();
        let all_ended = !has_children && !may_have_orphans;
        if let Some(confined) = confined
            && (status.is_some() || all_ended)
        {
            confined.before_exit_report();
        }
        match status {
            Some(status) => wire::answer(socket, &Report::Exited { status, all_ended }),
            None if all_ended => wire::answer(socket, &Report::AllEnded),
            None => {}
        }
        if all_ended {
            return;
        }
        leader_ended |= status.is_some();
        if hung_up {
            // A stopped process would not see `TERM` until it runs again.
            system::signal_descendants(leader, &[Signal::TERM, Signal::CONT]);
            kill_at = Some(Instant::now() + KILL_DELAY);
        } else if kill_at.is_some_and(|time| Instant::now() >= time) {
            system::signal_descendants(leader, &[Signal::KILL]);
        }
    }
}

/// Collects the children that have ended, without waiting for any other.
pub(crate) fn reap(leader: Pid) -> Reaped {
    let mut leader_status = None;
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == leader => leader_status = Some(status.as_raw()),
            Ok(Some(_)) => {}
            Ok(None) => return Reaped { leader_status, has_children: true },
            Err(_) => return Reaped { leader_status, has_children: false },
        }
    }
}

pub(crate) struct Reaped {
    /// The wait status of the leader, if it was among the children that had ended.
    pub leader_status: Option<i32>,
    /// Whether any child is still running.
    pub has_children: bool,
}

/// Returns a socket that is readable after a child has ended. Signals that would end the launcher only wake it.
fn catch_signals() -> io::Result<UnixStream> {
    static WAKER: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn wake(_: libc::c_int) {
        // SAFETY: `write` may be called in a signal handler, and the descriptor is never closed.
        unsafe { libc::write(WAKER.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
    }

    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    writer.set_nonblocking(true)?;
    WAKER.store(writer.into_raw_fd(), Ordering::Relaxed);
    // Caught rather than ignored, since a child would inherit the ignoring.
    for signal in [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: `wake` has the signature of a handler, and does only what a handler may.
        unsafe { libc::signal(signal, wake as *const () as libc::sighandler_t) };
    }
    Ok(reader)
}

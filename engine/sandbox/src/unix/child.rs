//! The engine's side of a launcher, and the handle on the program that it runs.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::net::{RecvFlags, Shutdown};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::launcher::KILL_DELAY;
use super::spare_shell::ShellStart;
use super::wire::{self, Launch, Report, Step};
use super::{IdleLaunchers, Terminal};
use crate::Program;
use crate::system::Setup;

pub(crate) struct Launcher {
    reports: BufReader<UnixStream>,
    /// The part of a report that has been read so far. It is kept here so that a wait can be cancelled.
    line: Vec<u8>,
    /// How the shell that waits in this launcher was started, if one does.
    spare_shell: Option<(ShellStart, OutputPipes)>,
}

impl Launcher {
    pub async fn new(socket: UnixStream, setup: Option<&Setup>) -> io::Result<Self> {
        wire::request(&socket, &serde_json::to_vec(&setup)?, &[]).await?;
        Ok(Self { reports: BufReader::with_capacity(256, socket), line: Vec::new(), spare_shell: None })
    }

    fn socket(&self) -> &UnixStream {
        self.reports.get_ref()
    }

    /// An idle launcher says nothing, so anything to read means that it was killed.
    pub(super) fn is_still_idle(&self) -> bool {
        rustix::net::recv(self.socket(), &mut [0u8][..], RecvFlags::PEEK) == Err(rustix::io::Errno::AGAIN)
    }

    pub(super) fn has_spare_shell(&self) -> bool {
        self.spare_shell.is_some()
    }

    async fn next_report(&mut self) -> io::Result<Report> {
        match self.reports.read_until(b'\n', &mut self.line).await {
            Ok(1..) => Ok(serde_json::from_slice(&std::mem::take(&mut self.line))?),
            _ => Err(io::Error::other("the process that watches over commands was killed")),
        }
    }

    /// Starts `program`. If that ends by itself, with all that it started, the launcher goes back to `idle`.
    ///
    /// Also returns how to start a shell for the next command, if `program` expects one.
    pub(super) async fn launch(
        mut self,
        program: Program,
        idle: &IdleLaunchers,
    ) -> io::Result<(Child, Option<ShellStart>)> {
        let mut fds = program.extra_fds;
        fds.extend(program.broker_channel.map(|channel| (Launch::BROKER_CHANNEL, channel)));
        let stdin = if program.pipes_stdin && !program.has_terminal { Some(add_input_pipe(&mut fds)?) } else { None };
        let mut terminal_socket = None;
        if program.has_terminal {
            let (ours, theirs) = wire::pair()?;
            fds.push((Launch::TERMINAL_SOCKET, theirs));
            terminal_socket = Some(ours);
        }
        let launch = Launch {
            step: Step::Start,
            directory: std::path::absolute(program.directory.unwrap_or(".".into()))?.into(),
            words: program.words,
            environment: program.environment.into_iter().collect(),
            fd_numbers: fds.iter().map(|(number, _)| *number).collect(),
        };
        let shell = if program.expects_another { ShellStart::of(&launch) } else { None };
        let started_in_spare_shell = match (self.spare_shell.take(), &shell) {
            (Some((spare, output)), Some((wanted, line))) if spare == *wanted => {
                let launch = Launch { step: Step::UseSpareShell, words: vec![line.into()], ..Launch::default() };
                self.send(launch, &fds).await?;
                self.start_report().await.ok().map(|pid| (pid, Some(output)))
            }
            _ => None,
        };
        let next_shell = shell.map(|(start, _)| start);
        let (pid, output) = match started_in_spare_shell {
            Some(started) => started,
            None => {
                let output = if program.has_terminal { None } else { Some(OutputPipes::add_to(&mut fds)?) };
                self.send(launch, &fds).await?;
                drop(fds);
                (self.start_report().await?, output)
            }
        };
        let terminal = match &terminal_socket {
            Some(socket) => Some(Terminal::receive(socket).await?),
            None => None,
        };
        let (stdout, stderr) = output.map(|output| (output.stdout, output.stderr)).unzip();
        let child = Child {
            terminal,
            stdin,
            stdout,
            stderr,
            pid,
            status: None,
            launcher: Some(self),
            idle: Some(idle.clone()),
            _proxy_port: None,
        };
        Ok((child, next_shell))
    }

    /// Has the launcher start a shell for the next command, without waiting for that.
    pub(super) async fn start_spare_shell(&mut self, start: ShellStart) -> io::Result<()> {
        let mut fds = Vec::new();
        let output = OutputPipes::add_to(&mut fds)?;
        self.send(start.launch.clone(), &fds).await?;
        self.spare_shell = Some((start, output));
        Ok(())
    }

    /// Sends `launch` with `fds`, each of which has the number that it is to have in the program.
    async fn send(&self, launch: Launch, fds: &[(RawFd, OwnedFd)]) -> io::Result<()> {
        let launch = Launch { fd_numbers: fds.iter().map(|(number, _)| *number).collect(), ..launch };
        let borrowed: Vec<_> = fds.iter().map(|(_, fd)| fd.as_fd()).collect();
        wire::request(self.socket(), &launch.encode()?, &borrowed).await
    }

    /// Waits for the answer to a launch, and returns the id of the program's process.
    async fn start_report(&mut self) -> io::Result<u32> {
        match self.next_report().await? {
            Report::Started { pid } => Ok(pid),
            Report::NotStarted { errno: Some(errno), .. } => Err(io::Error::from_raw_os_error(errno)),
            Report::NotStarted { message, .. } => Err(io::Error::other(message)),
            report => Err(io::Error::other(format!("unexpected report {report:?}"))),
        }
    }
}

/// Makes a pipe for a program's stdin, and adds the program's end to `fds`.
fn add_input_pipe(fds: &mut Vec<(RawFd, OwnedFd)>) -> io::Result<ChildStdin> {
    let (theirs, ours) = io::pipe()?;
    fds.push((0, theirs.into()));
    ChildStdin::from_std(OwnedFd::from(ours).into())
}

/// Our ends of a program's stdout and stderr.
struct OutputPipes {
    stdout: ChildStdout,
    stderr: ChildStderr,
}

impl OutputPipes {
    /// Makes the pipes, and adds the program's ends to `fds`.
    fn add_to(fds: &mut Vec<(RawFd, OwnedFd)>) -> io::Result<Self> {
        let mut pipe = |number| -> io::Result<OwnedFd> {
            let (ours, theirs) = io::pipe()?;
            fds.push((number, theirs.into()));
            Ok(ours.into())
        };
        Ok(Self { stdout: ChildStdout::from_std(pipe(1)?.into())?, stderr: ChildStderr::from_std(pipe(2)?.into())? })
    }
}

/// A running program, and everything that it has started. Dropping this stops them all.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// Set in place of the three pipes if the program was given a terminal.
    pub terminal: Option<Terminal>,
    pid: u32,
    status: Option<ExitStatus>,
    /// `None` once every process has ended.
    launcher: Option<Launcher>,
    /// Where the launcher goes afterwards. It is `None` once the launcher has been told to stop, because that ends it.
    idle: Option<IdleLaunchers>,
    _proxy_port: Option<mcode_net::Listener>,
}

impl Child {
    /// Keeps the port of the child's gateway open for as long as the child runs.
    pub(crate) fn with_proxy_port(self, port: Option<mcode_net::Listener>) -> Self {
        Self { _proxy_port: port, ..self }
    }

    /// The process id, as the child itself sees it.
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Waits for the program itself. What it started may run on. Safe to cancel, and to call again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        while self.status.is_none() && self.launcher.is_some() {
            self.read_next_report().await?;
        }
        self.status.ok_or_else(|| io::Error::other("the exit status was lost"))
    }

    /// Whether the program and everything that it started are known to have ended.
    pub fn all_ended(&self) -> bool {
        self.launcher.is_none()
    }

    /// Waits until [`Self::all_ended`]. Safe to cancel.
    pub async fn wait_for_all(&mut self) {
        while self.launcher.is_some() && self.read_next_report().await.is_ok() {}
    }

    /// Sends `TERM` to every process, then `KILL` a second later, and waits for them.
    pub async fn stop(&mut self) {
        let is_first_stop = self.idle.take().is_some();
        if is_first_stop && let Some(launcher) = &self.launcher {
            let _ = rustix::net::shutdown(launcher.socket(), Shutdown::Write);
        }
        // Not even `KILL` ends a process that waits on a dead disk, or one that `sudo` started.
        if tokio::time::timeout(KILL_DELAY * 5, self.wait_for_all()).await.is_err() {
            self.launcher = None;
        }
    }

    /// Waits for the launcher's next report, and updates the state from it.
    async fn read_next_report(&mut self) -> io::Result<()> {
        let Some(launcher) = &mut self.launcher else { return Ok(()) };
        let report = launcher.next_report().await.inspect_err(|_| self.launcher = None)?;
        if let Report::Exited { status, .. } = report {
            self.status = Some(ExitStatus::from_raw(status));
        }
        let all_ended = matches!(report, Report::Exited { all_ended: true, .. } | Report::AllEnded);
        if all_ended
            && let Some(launcher) = self.launcher.take()
            && let Some(idle) = &self.idle
        {
            idle.put(launcher);
        }
        Ok(())
    }
}

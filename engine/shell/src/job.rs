//! One running command line: its processes, its output and its end.

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use mcode_host::platform::widen_pipe;
use mcode_sandbox::{Child, Program};
use mcode_secrets::Secrets;
use parking_lot::{Mutex, MutexGuard};
use regex::Regex;
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::log::{Log, TailBuffer};
use crate::pipe;
use crate::supervisor::CommandSupervisor;
use crate::terminal::JobTerminal;

/// After the shell has exited, the processes that it started get this long to end before they count as left behind.
const WAIT_FOR_DESCENDANTS: Duration = Duration::from_millis(200);
/// After every process has ended, the pipes are read for at most this long. Another program may have been given them.
const WAIT_FOR_PIPES: Duration = Duration::from_secs(1);
/// The user is shown at most `LIVE_BYTES` of new output in each `LIVE_INTERVAL`.
const LIVE_INTERVAL: Duration = Duration::from_millis(100);
const LIVE_BYTES: usize = 8 * 1024;
/// A program in a terminal is taken to wait for input once it has been silent this long after showing a prompt.
const SILENCE_AT_PROMPT: Duration = Duration::from_millis(300);
/// The same for a program that shows no prompt.
const SILENCE_WITHOUT_PROMPT: Duration = Duration::from_secs(3);
/// How long to wait for a prompt from a program that keeps writing.
const DEFAULT_WAIT_FOR_PROMPT: Duration = Duration::from_secs(10);

/// These variables turn off pagers, editors and prompts, which nobody is there to answer.
const NON_INTERACTIVE_VARIABLES: [(&str, &str); 10] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "true"),
    ("GCM_INTERACTIVE", "never"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("VISUAL", "true"),
];

/// Sets `program` up to run in `folder`, with pagers, editors and prompts turned off.
pub(crate) fn non_interactive(program: Program, folder: &Path) -> Program {
    program.current_dir(folder).env("PWD", folder).envs(NON_INTERACTIVE_VARIABLES)
}

/// How a command ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Stopped,
    /// Its exit status could not be had, for this reason.
    Unknown(String),
}

impl Ending {
    /// The exit code, if the command exited by itself and not by a signal.
    pub fn code(&self) -> Option<i32> {
        if let Self::Exited(status) = self { status.code() } else { None }
    }

    pub fn is_success(&self) -> bool {
        self.code() == Some(0)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => match status.code() {
                Some(code) => write!(f, "exit code {code}"),
                None => write!(f, "killed by {status}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {} ms and stopped", limit.as_millis()),
            Self::Stopped => f.write_str("stopped"),
            Self::Unknown(reason) => f.write_str(reason),
        }
    }
}

#[derive(Debug, Clone, Default)]
struct State {
    /// Set as soon as the shell has ended, while its last output and its changes are still being collected.
    has_shell_ended: bool,
    /// How the shell itself ended. All that it wrote is in the log by the time that this is set.
    shell_ending: Option<Ending>,
    /// How the job as a whole ended, once the last of its processes has.
    final_ending: Option<Ending>,
    ended_at: Option<Instant>,
}

pub(crate) struct JobOptions {
    /// How much of the end of stdout, and of stderr, is kept apart from the log that holds both.
    pub bytes_per_stream: usize,
    pub time_limit: Option<Duration>,
    pub stop: CancellationToken,
    pub supervisor: Option<Arc<CommandSupervisor>>,
    /// What to mask in the output.
    pub secrets: Secrets,
}

pub(crate) struct Job {
    pub started_at: Instant,
    pub time_limit: Option<Duration>,
    /// For a job in a terminal, this lacks what has been drawn on the screen since [`Self::current_log`] was called.
    log: Mutex<Log>,
    pub stdout: Mutex<TailBuffer>,
    pub stderr: Mutex<TailBuffer>,
    /// Cancelling this stops all of the job's processes.
    pub stop: CancellationToken,
    /// `None` for a job outside the sandbox.
    pub supervisor: Option<Arc<CommandSupervisor>>,
    /// `None` for a job whose output goes to pipes.
    pub terminal: Option<JobTerminal>,
    state: watch::Sender<State>,
    /// Signals each piece of output, even one that only changes the screen.
    new_output: watch::Sender<()>,
}

impl Job {
    /// Takes charge of `child`, which has just been started: reads its output, and stops it when that is due.
    pub fn spawn(mut child: Child, options: JobOptions) -> Arc<Self> {
        let JobOptions { bytes_per_stream, time_limit, stop, supervisor, secrets } = options;
        let job = Arc::new(Self {
            started_at: Instant::now(),
            time_limit,
            stdout: Mutex::new(TailBuffer::new(bytes_per_stream, secrets.clone())),
            stderr: Mutex::new(TailBuffer::new(bytes_per_stream, secrets.clone())),
            log: Mutex::new(Log::new(secrets)),
            stop,
            supervisor,
            state: watch::Sender::default(),
            terminal: child.terminal.take().map(JobTerminal::new),
            new_output: watch::Sender::default(),
        });
        tokio::spawn(job.clone().run_to_end(child));
        job
    }

    /// The log, with all that the job's terminal shows now added to it.
    pub fn current_log(&self) -> MutexGuard<'_, Log> {
        if let Some(terminal) = &self.terminal {
            let changes = terminal.screen.lock().take_changes();
            self.append(changes.as_bytes(), &self.stdout);
        }
        self.log.lock()
    }

    /// The offset at which [`Self::stream_output`] shows only what comes from now on.
    pub fn logged_bytes(&self) -> u64 {
        self.log.lock().len
    }

    fn append(&self, bytes: &[u8], stream: &Mutex<TailBuffer>) {
        self.log.lock().push(bytes);
        stream.lock().push(bytes);
    }

    /// Returns `None` while any of the job's processes is running.
    pub fn final_ending(&self) -> Option<Ending> {
        self.state.borrow().final_ending.clone()
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.state.borrow().ended_at
    }

    /// Waits for the shell to end. Processes that it started in the background may still be running then.
    pub async fn wait_for_shell(&self) -> Ending {
        self.wait_until_set(|state| state.shell_ending.clone()).await
    }

    /// Waits for the shell and for every process that it started.
    pub async fn wait_for_all(&self) -> Ending {
        self.wait_until_set(|state| state.final_ending.clone()).await
    }

    async fn wait_until_set(&self, field: impl Fn(&State) -> Option<Ending>) -> Ending {
        let mut state = self.state.subscribe();
        loop {
            if let Some(ending) = field(&state.borrow_and_update()) {
                return ending;
            }
            // The job holds the sender, so this cannot fail.
            let _ = state.changed().await;
        }
    }

    /// What the sandbox has refused or undone since the last call, as lines for the model.
    pub fn take_sandbox_notes(&self, ending: Option<&Ending>) -> Vec<String> {
        self.supervisor.as_ref().map(|supervisor| supervisor.take_notes(ending)).unwrap_or_default()
    }

    /// Makes a server that the job runs in the sandbox reachable from outside. The model's next step may be to open it.
    pub async fn forward_ports(&self) {
        if let Some(supervisor) = &self.supervisor {
            supervisor.forward_ports().await;
        }
    }

    /// Sleeps for `duration`, not counting the time in which the job waits for the user to answer a question about it.
    pub async fn sleep_while_working(&self, duration: Duration) {
        match &self.supervisor {
            Some(supervisor) => supervisor.sleep_while_working(duration).await,
            None => sleep(duration).await,
        }
    }

    /// Passes the output after the byte `offset` to `show`, at a bounded rate, and advances `offset` as it goes.
    pub async fn stream_output(&self, offset: &mut u64, mut show: impl FnMut(&str)) -> ! {
        let mut new_output = self.new_output.subscribe();
        loop {
            // A silent command causes no timer to run.
            while self.logged_bytes() == *offset {
                let _ = new_output.changed().await;
            }
            sleep(LIVE_INTERVAL).await;
            let output = self.log.lock().tail(*offset, LIVE_BYTES);
            *offset = output.end;
            if !output.text.is_empty() {
                show(&output.text);
            }
        }
    }

    /// Waits until `pattern` matches the output from the byte `offset` on, or what the terminal has drawn since.
    pub async fn wait_for_match(&self, pattern: &Regex, mut offset: u64) {
        let mut new_output = self.new_output.subscribe();
        loop {
            let mut window = self.log.lock().search_window(offset);
            offset = window.next_offset;
            if window.is_last
                && let Some(terminal) = &self.terminal
            {
                window.text.push_str(&terminal.screen.lock().peek_changes());
            }
            if pattern.is_match(&window.text) {
                return;
            }
            if window.is_last {
                let _ = new_output.changed().await;
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Waits until the program in the job's terminal seems to wait for input. That cannot be known, so this goes by
    /// silence. With a `limit`, only silence at a prompt ends the wait before that.
    pub async fn wait_for_prompt(&self, limit: Option<Duration>) {
        let mut new_output = self.new_output.subscribe();
        let silence_without_prompt = limit.unwrap_or(SILENCE_WITHOUT_PROMPT);
        let wait_for_silence = async {
            // A prompt that is on the screen already is an old one.
            let mut silence = silence_without_prompt;
            while timeout(silence, new_output.changed()).await.is_ok() {
                let shows_prompt = self.terminal.as_ref().is_some_and(|terminal| terminal.screen.lock().shows_prompt());
                silence = if shows_prompt { SILENCE_AT_PROMPT } else { silence_without_prompt };
            }
        };
        let _ = timeout(limit.unwrap_or(DEFAULT_WAIT_FOR_PROMPT), wait_for_silence).await;
        // The silence may only mean that the program has ended, and then the caller should see how.
        let has_shell_ended = self.state.borrow().has_shell_ended;
        if has_shell_ended {
            self.wait_for_shell().await;
        }
    }

    async fn run_to_end(self: Arc<Self>, mut child: Child) {
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let output_ended = CancellationToken::new();
        let read_output = async {
            tokio::join!(
                self.read_pipe(stdout, widen_pipe, |job| &job.stdout),
                self.read_pipe(stderr, widen_pipe, |job| &job.stderr),
                self.read_terminal()
            );
            output_ended.cancel();
            std::future::pending().await
        };
        let check_changes = async {
            match &self.supervisor {
                Some(supervisor) => supervisor.keep_checking_changes().await,
                None => std::future::pending().await,
            }
        };
        let wait_for_end = async {
            let ending = self.wait_for_processes(&mut child).await;
            let _ = timeout(WAIT_FOR_PIPES, output_ended.cancelled()).await;
            ending
        };
        let ending = tokio::select! {
            ending = wait_for_end => ending,
            never = read_output => never,
            never = check_changes => never,
        };
        if let Some(supervisor) = &self.supervisor {
            supervisor.finish().await;
        }
        self.state.send_modify(|state| {
            state.shell_ending.get_or_insert_with(|| ending.clone());
            state.final_ending = Some(ending);
            state.ended_at = Some(Instant::now());
        });
    }

    /// Returns once every process of `child` has ended. It stops them at the time limit, or when told to.
    async fn wait_for_processes(&self, child: &mut Child) -> Ending {
        let time_limit = self.time_limit.unwrap_or_default();
        let mut ending = tokio::select! {
            status = child.wait() => status.map_or_else(|error| Ending::Unknown(error.to_string()), Ending::Exited),
            () = self.stop.cancelled() => Ending::Stopped,
            () = self.sleep_while_working(time_limit), if self.time_limit.is_some() => Ending::TimedOut(time_limit),
        };
        self.state.send_modify(|state| state.has_shell_ended = true);
        let has_left_processes =
            matches!(ending, Ending::Exited(_)) && timeout(WAIT_FOR_DESCENDANTS, child.wait_for_all()).await.is_err();
        if has_left_processes {
            if let Some(supervisor) = &self.supervisor {
                supervisor.check_changes().await;
            }
            self.state.send_modify(|state| state.shell_ending = Some(ending.clone()));
            if self.stop.run_until_cancelled(child.wait_for_all()).await.is_none() {
                ending = Ending::Stopped;
            }
        }
        if !child.all_ended() {
            child.stop().await;
        }
        ending
    }

    async fn read_terminal(&self) {
        let Some(terminal) = &self.terminal else { return };
        let append = |scrolled_off: &str| {
            self.append(scrolled_off.as_bytes(), &self.stdout);
            self.new_output.send_replace(());
        };
        terminal.draw_output(append).await;
    }

    /// Copies `pipe` to the log and to the job's `stream` until it is closed.
    async fn read_pipe<Pipe: AsyncRead + Unpin>(
        self: &Arc<Self>,
        pipe: Option<Pipe>,
        widen: fn(&Pipe) -> Option<File>,
        stream: fn(&Self) -> &Mutex<TailBuffer>,
    ) {
        let Some(pipe) = pipe else { return };
        let job = self.clone();
        let append = move |bytes: &[u8]| {
            job.append(bytes, stream(&job));
            job.new_output.send_replace(());
        };
        pipe::read_to_end(pipe, widen, append).await;
    }
}

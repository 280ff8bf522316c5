//! The `bash` tool.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcode_agent::{Access, Action, CallContext, Grant, Intent, Tool, ToolFailure, ToolKind, ToolOutput};
use mcode_agent::{async_trait, parse_arguments, tool_spec};
use mcode_config::Config;
use mcode_host::naming::Naming;
use mcode_host::path::{normalize, relative_name, resolve};
use mcode_host::{blocking, git};
use mcode_model::ToolSpec;
use mcode_permissions::command::{CommandLine, Reading};
use mcode_sandbox::{Program, Progress, Shell};
use mcode_session::Session;
use mcode_tasks::{MAX_WAIT, SENT_TO_BACKGROUND, Task};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::background::BackgroundCommands;
use crate::job::{Ending, Job, JobOptions, non_interactive};
use crate::search_path;
use crate::supervisor::CommandSupervisor;
use crate::task::Origin;

/// The environment variable that overrides `DEFAULT_WAIT`.
const WAIT_VARIABLE: &str = "MCODE_BASH_WAIT_MS";
/// How long a call waits for a command that has no time limit. Then the command becomes a background task.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// How long a call with `run_in_background` waits, which is enough to catch a command that fails as it starts.
const BACKGROUND_WAIT: Duration = Duration::from_millis(250);
/// How much of the end of stdout, and of stderr, a call's details hold.
const DETAILS_BYTES: usize = 16 * 1024;
/// The most of stdout, and of stderr, that a `run_code` program receives.
const PROGRAM_BYTES: usize = 8 << 20;
/// How long a cancel waits for a command that is being started.
const WAIT_FOR_START: Duration = Duration::from_millis(800);
const INTERRUPTED: &str = "[The user interrupted it. It may have taken effect in part.]";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    #[serde(alias = "workdir")]
    cwd: Option<String>,
    description: Option<String>,
    /// Wait this long for it, then stop it
    timeout_ms: Option<u64>,
    /// Return at once, as for a server
    run_in_background: Option<bool>,
    /// A terminal, for task_input
    tty: Option<bool>,
    /// Why it needs what the sandbox refused. The user is asked
    leave_sandbox: Option<String>,
}

impl Arguments {
    /// Some models fill in every argument, so 0 means that there is no limit.
    fn time_limit(&self) -> Option<Duration> {
        self.timeout_ms.filter(|&ms| ms > 0).map(Duration::from_millis)
    }

    fn has_terminal(&self) -> bool {
        self.tty == Some(true)
    }

    fn runs_in_background(&self) -> bool {
        self.run_in_background == Some(true)
    }
}

#[derive(Clone)]
pub(crate) struct Bash {
    session: Arc<Session>,
    background: Arc<BackgroundCommands>,
    key_variables: Arc<Mutex<KeyVariables>>,
}

/// The names of the environment variables that hold providers' keys, cached for one version of the config.
#[derive(Default)]
struct KeyVariables {
    config: Option<Arc<Config>>,
    names: Vec<String>,
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let description = format!(
            "Run a {} command in the working directory. Each call is a new shell with no stdin. Long output is cut in \
             the middle. A command that outlasts its wait (60 s) goes on as a background task.",
            Shell::name()
        );
        tool_spec::<Arguments>("bash", &description)
    }

    /// A command runs beside other calls only if it is certain to change no file. On Windows none does, since its programs are not looked up.
    fn runs_in_parallel(&self, arguments: &Value) -> bool {
        let line = CommandLine::parse(arguments["command"].as_str().unwrap_or_default());
        let mut programs = line.invocations().filter_map(|words| words.first()?.known());
        cfg!(unix) && line.only_reads() && programs.all(search_path::means_standard_program)
    }

    fn warm_up(&self) {
        let session = self.session.clone();
        tokio::spawn(async move {
            let Ok(permissions) = mcode_permissions::Permissions::of(&session) else { return };
            if let Some(confinement) = permissions.confinement_of_next_command().await {
                session.sandbox().warm_up(&confinement).await;
            }
        });
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let arguments: Arguments = parse_arguments(arguments)?;
        if arguments.command.trim().is_empty() {
            return Err("`command` is empty. Give the command line to run.".into());
        }
        let config = self.session.config();
        if !config.permission.native_delete
            && let Some(objection) = Shell::objection(&arguments.command, !config.skip_windows_hard_safety_checks)
        {
            return Err(ToolFailure::Refused(format!("Not run: {objection}.")));
        }
        let leave_sandbox = arguments.leave_sandbox.clone().filter(|reason| !reason.trim().is_empty());
        let folder = self.resolve_folder(arguments.cwd.as_deref())?;
        // The user and the rules have to see where the command runs, since that changes what it does.
        let mut title = arguments.command.clone();
        let mut line = arguments.command.clone();
        if folder != self.session.cwd {
            let change_folder = format!("cd {}", Shell::quote(&relative_name(&self.session.cwd, &folder)));
            // A client may show only the title's first line.
            title = format!("{change_folder}; {title}");
            line = format!("{change_folder}\n{line}");
        }
        let intent = Intent::new(ToolKind::Execute, &title, [Access::Command { line, leave_sandbox }]);
        let bash = self.clone();
        Ok(Action::new(intent, move |grant| bash.run(arguments, folder, call, grant)).awaited_on_cancel())
    }
}

impl Bash {
    pub fn new(session: Arc<Session>, background: Arc<BackgroundCommands>) -> Self {
        Self { session, background, key_variables: Arc::default() }
    }

    /// Turns the call's `cwd` argument into the absolute path of an existing folder.
    fn resolve_folder(&self, cwd: Option<&str>) -> Result<PathBuf, String> {
        let session = &self.session;
        let Some(cwd) = cwd.filter(|cwd| !cwd.is_empty()) else { return Ok(session.cwd.clone()) };
        let folder = normalize(&session.cwd.join(session.engine.paths.expand_home(cwd)));
        // The gate has not seen the folder yet, and looking at a share would connect to its host.
        if Naming::HOST.share_or_device(&folder).is_some() || folder.is_dir() {
            Ok(folder)
        } else {
            Err(format!("Not run: `cwd` is {}, which is not a folder.", folder.display()))
        }
    }

    async fn run(
        self,
        arguments: Arguments,
        folder: PathBuf,
        call: CallContext,
        grant: Grant,
    ) -> Result<ToolOutput, ToolFailure> {
        self.background.check_capacity()?;
        let program = call.cancel.run_until_cancelled(self.program_for(&arguments, &folder, &grant)).await;
        let program = program.ok_or("Not run: the user interrupted it.")?;
        let program = program.map_err(|error| self.describe_start_error(&error))?;
        // The command may be running before its start is reported. So a cancel lets the start finish, and the command
        // is then stopped, awaited and checked like any other.
        let give_up = async {
            call.cancel.cancelled().await;
            tokio::time::sleep(WAIT_FOR_START).await;
        };
        let job = tokio::select! {
            job = self.start_job(program, &arguments, &call, &grant) => job,
            () = give_up => return Err(INTERRUPTED.into()),
        };
        let job = job.map_err(|error| self.describe_start_error(&error))?;
        let mut notes = Vec::new();
        let ending = tokio::select! {
            biased;
            ending = wait_for_job(&job, &arguments, &call) => ending,
            // A program cannot go on without the command's result.
            () = self.background.tasks.sent_to_background(), if !call.request.from_program => {
                notes.push(SENT_TO_BACKGROUND.to_owned());
                None
            }
        };
        let output = self.report(&job, ending.as_ref(), notes, arguments, &call);
        self.background.forward_ports().await;
        Ok(output)
    }

    /// The shell that runs the call's command, with all of its environment.
    async fn program_for(&self, arguments: &Arguments, folder: &Path, grant: &Grant) -> io::Result<Program> {
        let session = &self.session;
        let line = &arguments.command;
        let mut program = self.program(line, folder)?;
        if let Some(path) = search_path::extended_by_login_shell(&session.engine.paths.home).await {
            program = program.env("PATH", path);
        }
        if let Ok(permissions) = mcode_permissions::Permissions::of(session) {
            program = program.envs(permissions.variables());
        }
        let runs_git = || CommandLine::parse(line).readings().is_none_or(|all| all.iter().any(Reading::is_git));
        if grant.git_without_programs && runs_git() {
            let folder = resolve(folder);
            for (name, value) in blocking(move || git::environment_without_programs(&folder)).await? {
                program = program.env_remove(name).envs(value.map(|value| (name, value)));
            }
        }
        if arguments.has_terminal() {
            // What mcode has inherited of these describes the user's terminal.
            program = program.with_terminal().env("TERM", "xterm-256color").env_remove("COLUMNS").env_remove("LINES");
        }
        Ok(program)
    }

    async fn start_job(
        &self,
        program: Program,
        arguments: &Arguments,
        call: &CallContext,
        grant: &Grant,
    ) -> io::Result<Arc<Job>> {
        let session = &self.session;
        let line = &arguments.command;
        let touch_list = session.next_touch_list().lock().take();
        let program = program.record_touches_in(touch_list.clone()).expect_another();
        let stop = session.closing.child_token();
        let mut supervisor = None;
        let child = match &grant.confinement {
            Some(confinement) => {
                let created = CommandSupervisor::new(
                    session.clone(),
                    confinement.clone(),
                    line,
                    stop.clone(),
                    touch_list.clone(),
                );
                let supervisor = supervisor.insert(created.map_err(|failure| io::Error::other(failure.message))?);
                session.sandbox().spawn_supervised(program, confinement, supervisor.clone()).await?
            }
            None => program.spawn().await?,
        };
        let options = JobOptions {
            bytes_per_stream: if call.request.from_program { PROGRAM_BYTES } else { DETAILS_BYTES },
            time_limit: arguments.time_limit(),
            stop,
            supervisor,
            secrets: session.secrets(),
        };
        let job = Job::spawn(child, options);
        if let Some(list) = touch_list {
            list.set_progress(Progress::Running);
            let job = job.clone();
            tokio::spawn(async move {
                job.wait_for_all().await;
                list.set_progress(Progress::Ended(SystemTime::now()));
            });
        }
        Ok(job)
    }

    /// The shell that runs `line` in `folder`, without providers' keys in its environment.
    fn program(&self, line: &str, folder: &Path) -> io::Result<Program> {
        let config = self.session.config();
        let shell =
            if config.permission.native_delete { Shell::program(line) } else { Shell::program_with_trash(line)? };
        let mut key_variables = self.key_variables.lock();
        if key_variables.config.as_ref().is_none_or(|cached| !Arc::ptr_eq(cached, &config)) {
            *key_variables = KeyVariables { names: mcode_providers::secret_variables(&config), config: Some(config) };
        }
        Ok(key_variables.names.iter().fold(non_interactive(shell, folder), Program::env_remove))
    }

    fn describe_start_error(&self, error: &io::Error) -> String {
        let cwd = &self.session.cwd;
        match error.kind() {
            io::ErrorKind::ArgumentListTooLong => {
                "Not run: the command is too long for the system. Write it to a file and run that.".to_owned()
            }
            _ if !cwd.is_dir() => format!("Not run: the working directory {} no longer exists.", cwd.display()),
            _ => format!("Not run: {error}."),
        }
    }

    /// Builds the call's result, and makes `job` a background task if it is still running.
    ///
    /// `ending` is how the shell ended, or `None` if the call has stopped waiting for it. `notes` follow the output.
    fn report(
        &self,
        job: &Arc<Job>,
        ending: Option<&Ending>,
        mut notes: Vec<String>,
        arguments: Arguments,
        call: &CallContext,
    ) -> ToolOutput {
        let excerpt = job.current_log().excerpt(0);
        let mut details = json!({"processOutput": {
            "stdout": job.stdout.lock().masked_tail(DETAILS_BYTES),
            "stderr": job.stderr.lock().masked_tail(DETAILS_BYTES),
            "exitCode": ending.and_then(Ending::code),
        }});
        match ending {
            Some(Ending::Stopped) => notes.push(INTERRUPTED.to_owned()),
            Some(ending) if !ending.is_success() => notes.push(format!("[{ending}]")),
            _ => {}
        }
        notes.extend(job.take_sandbox_notes(ending));
        if job.final_ending().is_none() || arguments.runs_in_background() {
            let origin = Origin {
                call_id: call.request.id.clone(),
                command: arguments.command,
                description: arguments.description,
                wakes_model: ending.is_none(),
                is_private: false,
                bytes_returned: excerpt.end,
            };
            let task = self.background.add(job.clone(), origin);
            notes.push(self.background.describe_new_task(&task));
            details["taskId"] = task.id().into();
        }

        let mut output = excerpt.text.trim_end_matches('\n').to_owned();
        let mut is_error = ending.is_some_and(|ending| !ending.is_success());
        let mut value = None;
        if call.request.from_program {
            match value_for_program(job, ending, &notes) {
                Ok(whole) => value = Some(whole),
                Err(error) => {
                    output = error;
                    is_error = true;
                }
            }
        }
        let lines: Vec<_> = [output].into_iter().chain(notes).filter(|line| !line.is_empty()).collect();
        let text = if lines.is_empty() { "[no output]".to_owned() } else { lines.join("\n") };
        ToolOutput { is_error, details, value, ..ToolOutput::text(text) }
    }
}

/// Shows the job's output to the user until its shell ends. Returns `None` if the call has waited long enough first,
/// or if a program in a terminal seems to wait for input.
async fn wait_for_job(job: &Job, arguments: &Arguments, call: &CallContext) -> Option<Ending> {
    let wait = if arguments.runs_in_background() {
        BACKGROUND_WAIT
    } else if job.time_limit.is_some() || call.request.from_program {
        MAX_WAIT
    } else {
        default_wait()
    };
    let may_outlast_wait = job.time_limit.is_none_or(|limit| limit > wait);
    let mut shown_offset = 0;
    tokio::select! {
        biased;
        ending = job.wait_for_shell() => Some(ending),
        () = call.cancel.cancelled() => {
            job.stop.cancel();
            Some(job.wait_for_all().await)
        }
        () = job.sleep_while_working(wait), if may_outlast_wait => None,
        () = job.wait_for_prompt(None), if arguments.has_terminal() => None,
        never = job.stream_output(&mut shown_offset, |text| call.report_progress(text)) => never,
    }
}

/// What a `run_code` program receives of a command. It fails where the program would get only part of the output.
fn value_for_program(job: &Job, ending: Option<&Ending>, notes: &[String]) -> Result<Value, String> {
    if matches!(ending, Some(Ending::Stopped | Ending::Unknown(_))) {
        return Err("The command did not finish.".to_owned());
    }
    let too_long = || format!("The command ran, but wrote more than {} MiB. Filter its output.", PROGRAM_BYTES >> 20);
    let stdout = job.stdout.lock().whole_text().ok_or_else(too_long)?;
    let stderr = job.stderr.lock().whole_text().ok_or_else(too_long)?;
    Ok(json!({"stdout": stdout, "stderr": stderr, "exitCode": ending.and_then(Ending::code), "note": notes.join("\n")}))
}

fn default_wait() -> Duration {
    let milliseconds = std::env::var(WAIT_VARIABLE).ok().and_then(|text| text.trim().parse().ok());
    milliseconds.map_or(DEFAULT_WAIT, Duration::from_millis)
}

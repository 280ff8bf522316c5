//! Git's filters in a worktree, such as git-crypt's and LFS's.
//!
//! A filter is a program that the repository's config names, and a folder may bring its own config. So the two steps
//! that need filters run as a session's commands do, in its sandbox. Every other step runs with them switched off.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcode_agent::{Access, CancellationToken, Grant, Intent, MessageId, ToolFailure, ToolKind, ToolRequest};
use mcode_host::git::{self, GitPath};
use mcode_host::path::resolve;
use mcode_host::text::one_line;
use mcode_sandbox::{Child, Confinement, Program, RunLimits, WorkspaceAccess};
use mcode_session::{Session, blocking};
use tokio::sync::OnceCell;

const MAX_RUN_TIME: Duration = Duration::from_secs(10 * 60);
/// How long a filter may keep running after the work is stopped. Files that it has not staged by then stay uncommitted.
const TIME_AFTER_STOP: Duration = Duration::from_millis(700);
const MAX_STDERR_BYTES: usize = 4096;
/// When a filter fails for one path, git gives up on all of them. Up to this many paths are then tried one by one.
const MAX_RETRIED_PATHS: usize = 50;

/// The paths that each filter applies to, by the name of the filter.
pub(crate) type PathsByFilter = BTreeMap<String, Vec<GitPath>>;

/// Returns the `paths` that have no filter, and the others grouped by their filter. This runs git, so it blocks.
pub(crate) fn group_by_filter(folder: &Path, paths: Vec<GitPath>) -> io::Result<(Vec<GitPath>, PathsByFilter)> {
    let arguments = ["check-attr", "-z", "--stdin", "filter"];
    let answers = git::output_for_paths(git::command(folder)?.args(arguments), &paths)?;
    let mut plain = Vec::new();
    let mut filtered = PathsByFilter::new();
    for [path, _, filter] in GitPath::split(&answers).as_chunks().0 {
        match filter.to_string().as_str() {
            "unspecified" | "unset" | "set" => plain.push(path.clone()),
            filter => filtered.entry(filter.to_owned()).or_default().push(path.clone()),
        }
    }
    Ok((plain, filtered))
}

#[derive(Clone, Copy)]
pub(crate) enum FilterStep {
    /// Writes files that are missing from the folder.
    CheckOut,
    /// Adds changed files to the index.
    Stage,
}

/// Paths for which a filter failed.
pub struct FilterFailure {
    pub paths: Vec<GitPath>,
    pub cause: String,
}

pub struct FilterRunner {
    /// The session whose permissions and sandbox the filters get.
    session: Arc<Session>,
    folder: PathBuf,
    stop: CancellationToken,
    /// The gate's answer, which is asked for when the first filter is needed.
    grant: OnceCell<Result<Grant, String>>,
}

impl FilterRunner {
    pub fn new(session: Arc<Session>, folder: PathBuf, stop: CancellationToken) -> Self {
        Self { session, folder, stop, grant: OnceCell::new() }
    }

    /// Does `step` for all of the `filtered` paths, and returns those for which it failed.
    pub(crate) async fn apply(&self, step: FilterStep, filtered: PathsByFilter) -> Vec<FilterFailure> {
        let mut failures = Vec::new();
        for (filter, paths) in filtered {
            let Err(cause) = self.run(step, &filter, &paths).await else { continue };
            let mut failed = Vec::new();
            let is_worth_retrying = (2..=MAX_RETRIED_PATHS).contains(&paths.len()) && !self.stop.is_cancelled();
            for path in paths {
                if !is_worth_retrying || self.run(step, &filter, std::slice::from_ref(&path)).await.is_err() {
                    failed.push(path);
                }
            }
            if !failed.is_empty() {
                let cause = format!("the filter {} could not run: {}", one_line(&filter, 80), one_line(&cause, 300));
                failures.push(FilterFailure { paths: failed, cause });
            }
        }
        failures
    }

    /// Runs git once, to do `step` for `paths` with `filter`. The error says why that failed.
    async fn run(&self, step: FilterStep, filter: &str, paths: &[GitPath]) -> Result<(), String> {
        let folder = self.folder.clone();
        let name = filter.to_owned();
        if !blocking(move || is_filter_configured(&folder, &name)).await {
            return Err("this repository has not set it up".to_owned());
        }
        let grant = self.grant.get_or_init(|| self.ask_gate()).await.as_ref()?;
        let mut git = git::command_with_filters(&self.folder);
        // Without this, git passes the bytes through unchanged when the filter fails.
        git.arg("-c").arg(format!("filter.{filter}.required=true"));
        git.args(match step {
            FilterStep::CheckOut => ["checkout-index", "--force", "--index"].as_slice(),
            FilterStep::Stage => &["update-index", "--add", "--remove", "--replace"],
        });
        git.args(["-z", "--stdin"]);
        let mut program = Program::new(git.get_program()).args(git.get_args()).current_dir(&self.folder).pipe_stdin();
        for (name, value) in git.get_envs() {
            program = match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
        program = mcode_providers::secret_variables(&self.session.config()).iter().fold(program, Program::env_remove);

        let work = async { run_with_input(self.spawn(program, grant).await?, GitPath::join(paths)).await };
        let stopped = async {
            self.stop.cancelled().await;
            tokio::time::sleep(TIME_AFTER_STOP).await;
        };
        tokio::select! {
            outcome = work => outcome.map_err(|error| error.to_string()),
            () = stopped => Err("it was stopped".to_owned()),
        }
    }

    /// Asks for permission to run filters. The gate judges that as it would a `git add` of the model's, and may ask the
    /// user.
    async fn ask_gate(&self) -> Result<Grant, String> {
        let line = "git add --all".to_owned();
        let arguments = serde_json::json!({"command": line});
        let request = ToolRequest::new(format!("filters_{}", MessageId::random().0), "bash", arguments);
        let title = format!("{line}  # runs this repository's filters in the worktree");
        let intent = Intent::new(ToolKind::Execute, title, [Access::Command { line, leave_sandbox: None }]);
        let gate = self.session.gate().map_err(|failure| failure.message)?;
        tokio::select! {
            biased;
            grant = gate.permit(&request, &intent) => grant.map_err(|refusal| match refusal {
                ToolFailure::Recoverable(reason) | ToolFailure::Refused(reason) => reason,
                ToolFailure::Abort(failure) => failure.message,
            }),
            () = self.stop.cancelled() => Err("it was stopped".to_owned()),
        }
    }

    /// Starts `program` with the rights that `grant` gives the session's commands, plus the right to write the
    /// worktree.
    async fn spawn(&self, program: Program, grant: &Grant) -> io::Result<Child> {
        let Some(granted) = &grant.confinement else { return program.spawn().await };
        let folder = resolve(&self.folder);
        let mut confinement = Confinement::clone(granted);
        // The grant does not know of the worktree, so the files that tie it to its repository are protected here.
        let for_worktree = Confinement::standard(
            &self.session.engine.paths.home,
            std::slice::from_ref(&folder),
            WorkspaceAccess::ReadWrite,
        );
        confinement.protected.extend(for_worktree.protected);
        confinement.writable.push(folder);
        self.session.sandbox().spawn(program, &Arc::new(confinement)).await
    }
}

/// Whether git's config names a program for `filter`. In a locked git-crypt repository it does not, and git would then
/// store the files unencrypted.
fn is_filter_configured(folder: &Path, filter: &str) -> bool {
    let is_set = |key: &str| {
        let mut git = git::command_with_filters(folder);
        let value = git::output(git.args(["config", "--get", &format!("filter.{filter}.{key}")]));
        value.is_ok_and(|value| !value.trim_ascii().is_empty())
    };
    // A filter with `=` in its name cannot be made required with `git -c`, so it is not run.
    !filter.contains('=') && ["process", "clean", "smudge"].into_iter().any(is_set)
}

/// Gives `input` to `child`, and waits for it to succeed.
async fn run_with_input(mut child: Child, input: Vec<u8>) -> io::Result<()> {
    let limits = RunLimits { timeout: MAX_RUN_TIME, max_output_bytes: MAX_STDERR_BYTES };
    let output = child.communicate(&input, limits).await;
    // A filter may have left a process running in the worktree.
    child.stop().await;
    match output {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(io::Error::other(String::from_utf8_lossy(&output.stderr))),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(io::Error::other("it took too long")),
        Err(error) => Err(error),
    }
}

//! What the flags ask for, checked before any engine starts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcode_client::Launch;
use mcode_protocol::Error;
use mcode_protocol::ext::attempts::AttemptOptions;
use mcode_protocol::ext::review::FindingPriority;
use mcode_protocol::ext::session::{OpenMeta, PromptMeta};
use mcode_protocol::v2::{ContentBlock, SessionId};
use serde_json::Value;

use crate::flags::{ExecFlags, OutputFormat, Permission, PromptMode, ReviewFlags, SessionMode, Task};
use crate::input::{self, bad_path, text_block};
use crate::{EngineLocation, SystemPromptFlags, diagnostics};

const CODING_INSTRUCTIONS: &str = "\
    This is a coding task, and nobody can answer questions about it. Choose the likeliest reading, finish the \
    change, run the project's checks, and end by saying what changed and what you ran.";
const WORK_INSTRUCTIONS: &str = "\
    This task may be about documents, data or research rather than code, and nobody can answer questions about it. \
    Produce the finished files or answer, check figures and claims against their sources, and end by saying where \
    the results are.";
const WRAP_UP_PROMPT: &str = "\
    Time is up. Call no more tools. Give your final answer now from what you have found, and say what you did not \
    get to.";
/// `--recover-on-timeout` keeps a quarter of the timeout for the wrap-up, but no more than this.
const MAX_RESERVE: Duration = Duration::from_secs(180);

pub struct Job {
    pub launch: Launch,
    pub cwd: PathBuf,
    pub directories: Vec<PathBuf>,
    pub session: SessionChoice,
    pub open_meta: OpenMeta,
    pub prompt: Vec<ContentBlock>,
    /// The limits and the output schema.
    pub prompt_meta: PromptMeta,
    pub kind: JobKind,
    pub recovery: Option<Recovery>,
    pub answer_file: Option<PathBuf>,
    pub diagnostics_dir: Option<PathBuf>,
}

pub enum SessionChoice {
    New,
    Latest,
    Named(SessionId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobKind {
    Task,
    Detached,
    Review { fail_on: Option<FindingPriority> },
}

/// A second prompt that asks the model to wrap up. It is sent if the first runs out of time.
pub struct Recovery {
    /// The part of the timeout that is kept for it.
    pub reserve: Duration,
    pub prompt: Vec<ContentBlock>,
}

impl Job {
    /// Checks the flags, and reads stdin and the files that they name. `outer_flags` came before the word `exec`.
    pub async fn from_flags(
        flags: ExecFlags,
        mut launch: Launch,
        outer_flags: SystemPromptFlags,
    ) -> Result<Self, Error> {
        if let Some(conflict) = conflict_in(&flags) {
            return Err(Error::invalid(conflict));
        }
        let common = &flags.common;
        let engine = EngineLocation::of(&launch);
        let here = std::env::current_dir().map_err(|error| bad_path("the current folder", Path::new("."), error))?;
        let cwd = match &common.cwd {
            Some(cwd) => engine.resolve_folder("--cwd", &here.join(cwd))?,
            None => here.clone(),
        };
        // The files that we read and write are on this machine, where a remote engine's workspace does not exist.
        let base = if engine == EngineLocation::Remote { &here } else { &cwd };
        if engine == EngineLocation::Local
            && let Some(config) = &mut launch.config
        {
            *config = cwd.join(&config);
            std::fs::metadata(&config).map_err(|error| bad_path("--config", config, error))?;
        }
        let answer_file =
            common.output_last_message.as_ref().map(|file| check_answer_file(base.join(file))).transpose()?;
        let review = flags.task.as_ref().map(|Task::Review(review)| review);
        let review_flags = review.map(|review| review.system_prompt.clone()).unwrap_or_default();

        let directories = common.directories.iter().map(|added| engine.resolve_folder("--add-dir", &cwd.join(added)));
        let directories = directories.collect::<Result<_, _>>()?;
        let open_meta = open_meta(&flags, review_flags.or(flags.system_prompt.clone()).or(outer_flags))?;
        let prompt_meta = prompt_meta(&flags, base)?;
        let prompt = match review {
            Some(review) => vec![text_block(review_command(review))],
            None => input::prompt(&flags, base, engine).await?,
        };
        let diagnostics_dir = common.diagnostics_dir.as_ref().map(|folder| base.join(folder));
        let diagnostics_dir = diagnostics_dir.map(diagnostics::create_empty_folder).transpose()?;
        Ok(Self {
            launch,
            cwd,
            directories,
            session: session_choice(&flags),
            open_meta,
            prompt,
            prompt_meta,
            kind: job_kind(&flags),
            recovery: recovery(&flags),
            answer_file,
            diagnostics_dir,
        })
    }
}

fn session_choice(flags: &ExecFlags) -> SessionChoice {
    match &flags.session {
        Some(id) => SessionChoice::Named(SessionId::new(id.as_str())),
        None if flags.continue_latest => SessionChoice::Latest,
        None => SessionChoice::New,
    }
}

fn job_kind(flags: &ExecFlags) -> JobKind {
    match &flags.task {
        Some(Task::Review(review)) => JobKind::Review { fail_on: review.fail_on },
        None if flags.detach => JobKind::Detached,
        None => JobKind::Task,
    }
}

fn recovery(flags: &ExecFlags) -> Option<Recovery> {
    if !flags.common.recover_on_timeout {
        return None;
    }
    let prompt = match flags.task {
        Some(Task::Review(_)) => "/review --wrap-up",
        None => WRAP_UP_PROMPT,
    };
    Some(Recovery { reserve: MAX_RESERVE.min(flags.common.timeout? / 4), prompt: vec![text_block(prompt)] })
}

/// `base` is the folder from which a schema's file is found.
fn prompt_meta(flags: &ExecFlags, base: &Path) -> Result<PromptMeta, Error> {
    let attempts =
        |count: u8| AttemptOptions { count: count.into(), check: flags.check.clone(), models: flags.models() };
    Ok(PromptMeta {
        max_steps: flags.common.max_steps,
        max_tokens: flags.common.max_tokens,
        max_cost: flags.common.max_cost,
        output_schema: flags.output_schema.as_ref().map(|schema| output_schema(schema, base)).transpose()?,
        attempts: flags.attempts.map(attempts),
        ..PromptMeta::default()
    })
}

/// Returns the error message for the first combination of flags that cannot work.
fn conflict_in(flags: &ExecFlags) -> Option<&'static str> {
    let common = &flags.common;
    let resumes = flags.session.is_some() || flags.continue_latest;
    let conflicts = [
        (flags.session.is_some() && flags.continue_latest, "give --session or --continue, not both"),
        (
            flags.session.is_some() && flags.worktree.is_given(),
            mcode_language::t!("leave out --worktree; a session that --session names stays in its own folder"),
        ),
        (resumes && flags.mode == Some(SessionMode::Lightweight), "--mode lightweight needs a new session"),
        (
            flags.goal && flags.mode == Some(SessionMode::Lightweight),
            "--goal needs tools; leave out --mode lightweight",
        ),
        (common.permission == Permission::Ask, "nobody can answer --permission ask here; use smart, full or off"),
        (common.recover_on_timeout && common.timeout.is_none(), "--recover-on-timeout needs --timeout"),
        (
            flags.task.is_none() && matches!(common.output_format, OutputFormat::Sarif | OutputFormat::Gitlab),
            "the formats sarif and gitlab are for `mcode exec review`",
        ),
    ];
    conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict))
}

fn open_meta(flags: &ExecFlags, system_prompt: SystemPromptFlags) -> Result<OpenMeta, Error> {
    let common = &flags.common;
    let (system_prompt, appended) = system_prompt.read()?;
    let expectation = match flags.prompt_mode {
        Some(PromptMode::Coding) if system_prompt.is_none() => Some(CODING_INSTRUCTIONS.to_owned()),
        Some(PromptMode::Work) if system_prompt.is_none() => Some(WORK_INSTRUCTIONS.to_owned()),
        _ => None,
    };
    let mode = match common.permission {
        _ if flags.plan => "plan",
        Permission::Smart | Permission::Ask => "auto",
        Permission::Full | Permission::Off => "full",
    };
    Ok(OpenMeta {
        model: flags.models().into_iter().next(),
        effort: common.effort.clone(),
        advisor: flags.advisor.clone(),
        mode: Some(mode.to_owned()),
        allow: common.allow.clone(),
        deny: common.deny.clone(),
        system_prompt,
        append_system_prompt: expectation.into_iter().chain(appended).reduce(|first, then| first + "\n\n" + &then),
        lightweight: flags.mode == Some(SessionMode::Lightweight),
        worktree: flags.worktree.request(),
        // A detached session may ask questions, since a user can attach to it later and answer them.
        unattended: !flags.detach,
        max_wait_ms: common.timeout.map(|timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX)),
        ..OpenMeta::default()
    })
}

/// Returns the `/review` slash command that the engine runs for these flags.
fn review_command(review: &ReviewFlags) -> String {
    let scope = [("--base", &review.base), ("--commit", &review.commit)];
    let scope: String = scope.iter().filter_map(|(flag, name)| Some(format!(" {flag} {}", name.as_ref()?))).collect();
    format!("/review{scope} -- {}", review.instructions.as_deref().unwrap_or_default())
}

/// Checks the path of `-o` now, so that a mistake in it is found before the run is paid for.
fn check_answer_file(file: PathBuf) -> Result<PathBuf, Error> {
    if file.is_dir() {
        Err(bad_path("-o", &file, "it is a folder"))
    } else if !file.parent().is_some_and(Path::is_dir) {
        Err(bad_path("-o", &file, "its folder does not exist"))
    } else {
        Ok(file)
    }
}

/// Parses `--output-schema`, which is either JSON or the path of a file relative to `base`.
fn output_schema(given: &str, base: &Path) -> Result<Value, Error> {
    let is_inline = given.trim_start().starts_with('{');
    let text = if is_inline { given.to_owned() } else { input::read_text("--output-schema", &base.join(given))? };
    let schema = serde_json::from_str(&mcode_jsonc::to_strict(&text)).map(Value::Object);
    schema.map_err(|error| Error::invalid(format!("--output-schema is not a JSON object: {error}")))
}

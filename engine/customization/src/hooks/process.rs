//! Runs one hook's command.

use std::io::ErrorKind;
use std::process::ExitStatus;

use mcode_host::platform;
use mcode_permissions::Permissions;
use mcode_sandbox::{Program, RunLimits};
use mcode_session::Session;

use super::{Event, Hook, HookFile, shell};
use crate::Owner;
use crate::plugins::{Dialect, expand_variables};

/// The environment variables that give a hook the project's folder.
pub(super) const PROJECT_VARIABLES: [&str; 3] = ["MINIMAX_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "CODEX_PROJECT_DIR"];
/// These say where programs and their libraries are found.
const CODE_PATH_VARIABLES: [&str; 7] =
    ["LD_LIBRARY_PATH", "NODE_OPTIONS", "NODE_PATH", "PATH", "PERL5LIB", "PYTHONPATH", "RUBYLIB"];
const MAX_OUTPUT_BYTES: usize = 4 << 20;

/// The result of a hook that ran to its end.
pub(super) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The hook printed more than the limit, so the end of `stdout` is missing.
    pub is_truncated: bool,
    /// The hook wrote to the file from which Claude Code takes variables for the session's commands.
    pub has_set_variables: bool,
}

/// Runs the hook with `input` on its stdin. Dropping the future stops the command.
///
/// An error completes a sentence that starts with "The hook".
pub(super) async fn run(hook: &Hook, file: &HookFile, session: &Session, input: &str) -> Result<Finished, String> {
    let owner = &file.owner;
    let project_folder = owner.project().unwrap_or(&session.root().cwd);
    // The user approved the project's own scripts, so its hooks never start in a subagent's copy of the project.
    let cwd = owner.project().unwrap_or(&session.cwd);
    let mut variables = Vec::from(PROJECT_VARIABLES.map(|name| (name.to_owned(), project_folder)));
    if let Owner::Plugin(folders) = owner {
        platform::create_private_dir(&folders.data).map_err(|error| format!("has no data folder: {error}"))?;
        variables.extend(folders.variables());
    }
    // mcode does not read the variables that a hook writes to this file, but warns of them. Without the file, most
    // hooks would set none in silence.
    let may_set_variables = file.dialect == Dialect::ClaudeCode && hook.event == Event::SessionStart;
    let new_file = || tempfile::Builder::new().prefix("variables-").tempfile_in(&session.engine.paths.state).ok();
    let variables_file = may_set_variables.then(new_file).flatten().map(tempfile::NamedTempFile::into_temp_path);
    variables.extend(variables_file.as_deref().map(|path| ("CLAUDE_ENV_FILE".to_owned(), path)));
    let program = match &hook.args {
        None => shell::program(hook, file.dialect, variables.iter().map(|(name, _)| name.as_str()))?,
        // There is no shell to expand the variables.
        Some(args) => {
            let expand = |word: &String| expand_variables(word, variables.iter().cloned());
            Program::new(expand(&hook.command)).args(args.iter().map(expand))
        }
    };
    let mut from_settings = match Permissions::of(session) {
        Ok(permissions) if file.dialect != Dialect::Mcode => permissions.variables(),
        _ => Vec::new(),
    };
    if owner.project().is_none() {
        // With `PYTHONPATH=src`, a hook of the user's would load whatever a sandboxed command has written there.
        from_settings.retain(|(name, _)| !CODE_PATH_VARIABLES.contains(&name.to_uppercase().as_str()));
    }
    let program = program.pipe_stdin().envs(from_settings).envs(variables).current_dir(cwd);
    let mut child = program.spawn().await.map_err(|error| format!("did not start: {error}"))?;
    let limits = RunLimits { timeout: hook.timeout, max_output_bytes: MAX_OUTPUT_BYTES };
    let output = child.communicate(input.as_bytes(), limits).await.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => format!("was stopped at its timeout of {} s", hook.timeout.as_secs_f64()),
        _ => format!("was lost: {error}"),
    })?;
    // What the hook left running in the background may go on until the session closes.
    if !child.all_ended() {
        let closing = session.closing.clone();
        tokio::spawn(async move { closing.run_until_cancelled(child.wait_for_all()).await });
    }
    let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
    let stdout = decode(&output.stdout);
    let stderr = decode(&output.stderr);
    // The output cannot be masked yet, since it may hold new arguments for a tool call. Its secrets are learned now,
    // while it is whole, so that they are still recognized after it has been cut to size.
    session.secrets().learn_text(&stdout);
    session.secrets().learn_text(&stderr);
    let has_set_variables = variables_file.is_some_and(|path| path.metadata().is_ok_and(|it| it.len() > 0));
    Ok(Finished { status: output.status, stdout, stderr, is_truncated: output.is_truncated, has_set_variables })
}

//! Runs one hook's command.

use std::process::ExitStatus;
use std::time::Duration;

use mcode_host::platform;
use mcode_sandbox::Shell;
use mcode_session::Session;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::{Hook, Owner};

pub(super) const PROJECT_VARIABLES: [&str; 3] = ["MINIMAX_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "CODEX_PROJECT_DIR"];
const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// What a hook leaves running holds its pipes open, so they are read only this much longer than it runs.
const DRAIN: Duration = Duration::from_millis(100);

pub(super) struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The end of stdout was not kept.
    pub is_cut: bool,
}

/// The error says how it failed. Dropping the future stops the command.
pub(super) async fn run(hook: &Hook, owner: &Owner, session: &Session, input: &str) -> Result<Exit, String> {
    let project = if let Owner::Project { workspace, .. } = owner { workspace } else { &session.root().cwd };
    let mut program = Shell::program(&hook.command).pipe_stdin().envs(PROJECT_VARIABLES.map(|name| (name, project)));
    // What the user approved is the project's own scripts, not the copies in a subagent's work tree.
    program = program.current_dir(if matches!(owner, Owner::Project { .. }) { project } else { &session.cwd });
    if let Owner::Plugin { folders, .. } = owner {
        platform::create_private_dir(&folders.data).map_err(|error| format!("has no data folder: {error}"))?;
        program = program.envs(folders.variables());
    }
    let mut child = program.spawn().await.map_err(|error| format!("did not start: {error}"))?;
    let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A hook need not read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let talk = async { tokio::join!(feed, collect(out, &mut stdout), collect(err, &mut stderr)) };
        let mut talk = std::pin::pin!(futures_util::future::maybe_done(talk));
        let exit = async {
            tokio::select! {
                status = child.wait() => status,
                () = &mut talk => child.wait().await,
            }
        };
        let too_slow = |_| format!("was stopped at its timeout of {} s", hook.timeout.as_secs_f64());
        let status =
            timeout(hook.timeout, exit).await.map_err(too_slow)?.map_err(|error| format!("was lost: {error}"))?;
        let _ = timeout(DRAIN, talk).await;
        status
    };
    if !child.all_ended() {
        let closing = session.closing.clone();
        tokio::spawn(async move { closing.run_until_cancelled(child.wait_for_all()).await });
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
    let exit = Exit { status, stdout: text(&stdout), stderr: text(&stderr), is_cut: stdout.len() == MAX_OUTPUT_BYTES };
    // What a hook says may be cut before it is masked. It cannot be masked yet, since it may hold a call's arguments.
    session.secrets().learn_text(&exit.stdout);
    session.secrets().learn_text(&exit.stderr);
    Ok(exit)
}

/// Reads to the end, so that the hook never blocks, and keeps only the start.
async fn collect(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while let Ok(1..) = pipe.read_buf(kept).await {
        kept.truncate(MAX_OUTPUT_BYTES);
    }
}

//! What each turn did to the files, kept so that it can be undone.
//!
//! A file's old bytes are saved just before a tool changes it. Commands do not say what they change, so the tree is
//! scanned before a turn's first command and again at its end, however many run in between.
//!
//! Invariant: a file is restored to the bytes that it had, or not at all.

mod log;
mod looking;
mod recorder;
mod restore;
mod sweep;
mod tree;
mod vault;
mod version;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use mcode_agent::{Access, Extension, Intent, Output, Prompt, Request, Stop, Turn, async_trait};
use mcode_host::path::resolve;
use mcode_model::Reply;
use mcode_session::{Kit, Session, blocking};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub(crate) use self::log::{Log, Record};
pub(crate) use self::recorder::Recorder;
pub(crate) use self::restore::Restoration;
pub use self::restore::{FileAction, FileStep};
pub use self::sweep::forget_deleted;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckpointError {
    #[error("{0}")]
    Vault(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Log(#[from] mcode_agent::Failure),
    #[error("the workspace is a home folder, or has more than {} files", tree::MAX_PATHS)]
    TooLarge,
}

impl CheckpointError {
    /// Whether the vault is of no more use, as it may be after a power cut.
    fn is_damage(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        matches!(self, Self::Vault(error) if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)))
    }
}

type Result<T> = std::result::Result<T, CheckpointError>;

pub fn equip(session: &Arc<Session>, kit: &mut Kit) {
    // A subagent in a worktree of its own leaves the user's files alone.
    if session.cwd == session.root().cwd {
        kit.extension(Checkpoints { session: session.clone(), running: Mutex::default() });
    }
}

/// A subagent's changes belong to the turn of the session that it works for, so they share a recorder.
pub(crate) async fn recorder(mut session: &Arc<Session>) -> OwnedMutexGuard<Recorder> {
    while let Some(parent) = &session.parent {
        session = parent;
    }
    session.parts.get_or_insert_with(|| tokio::sync::Mutex::new(Recorder::new(session.clone()))).lock_owned().await
}

struct Checkpoints {
    session: Arc<Session>,
    running: Mutex<Option<Running>>,
}

/// The action that may be changing files now.
enum Running {
    Change(Vec<PathBuf>),
    Command(SystemTime),
}

impl Checkpoints {
    /// An action that fails has no `after_tool`, so whatever comes next ends it too.
    async fn end_action(&self) {
        if self.running.lock().is_none() {
            return;
        }
        let mut recorder = recorder(&self.session).await;
        let running = self.running.lock().take();
        match running {
            Some(Running::Change(paths)) => blocking(move || recorder.after_change(&paths)).await,
            Some(Running::Command(started)) => recorder.after_command(started),
            None => {}
        }
    }

    async fn settle(&self) {
        self.end_action().await;
        let mut recorder = recorder(&self.session).await;
        if recorder.is_recording() {
            blocking(move || recorder.settle()).await;
        }
    }
}

#[async_trait]
impl Extension for Checkpoints {
    /// A prompt that steers a turn is a point to come back to, like one that starts it.
    async fn on_prompt(&self, _prompt: &mut Prompt) -> std::result::Result<(), Stop> {
        if self.session.parent.is_none() {
            self.settle().await;
        }
        Ok(())
    }

    async fn before_action(&self, intent: &Intent) {
        let is_opaque = |access: &Access| match access {
            Access::Command { line, .. } => !looking::only_looks(line),
            other => matches!(other, Access::Outside { read_only: false, .. }),
        };
        let (is_command, paths) = (intent.access.iter().any(is_opaque), changed_paths(intent));
        if !is_command && paths.is_empty() {
            return;
        }
        self.end_action().await;
        let mut recorder = recorder(&self.session).await;
        if is_command {
            if recorder.needs_baseline() {
                recorder = blocking(move || {
                    recorder.take_baseline();
                    recorder
                })
                .await;
            }
            *self.running.lock() = Some(Running::Command(recorder.before_command()));
        } else {
            *self.running.lock() = Some(Running::Change(paths.clone()));
            blocking(move || recorder.before_change(&paths)).await;
        }
    }

    async fn after_tool(&self, _request: &Request, intent: &Intent, _output: &mut Output) {
        if !intent.access.iter().all(|access| matches!(access, Access::Read(_))) {
            self.end_action().await;
        }
    }

    async fn after_model(&self, _turn: &mut Turn<'_>, _reply: &Reply) -> std::result::Result<(), Stop> {
        self.end_action().await;
        Ok(())
    }

    async fn after_turn(&self, _stop: &Stop) {
        self.settle().await;
    }
}

/// Each file that `intent` names, the link that leads to it, and the folders that would be made for it.
fn changed_paths(intent: &Intent) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for change in intent.changes() {
        let real = resolve(&change.path);
        let link = change.path.parent().zip(change.path.file_name()).map(|(folder, name)| resolve(folder).join(name));
        paths.extend(real.ancestors().skip(1).take_while(|folder| !folder.exists()).map(PathBuf::from));
        paths.extend(link.into_iter().chain([real]));
    }
    // The log is JSON, which cannot hold such a name.
    paths.retain(|path| path.to_str().is_some());
    paths.sort();
    paths.dedup();
    paths
}

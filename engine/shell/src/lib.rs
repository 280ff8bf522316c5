//! The `bash` and `task_input` tools, and the commands that the user runs with `!`.
//!
//! Each running command line is a [`job::Job`]. One that is still running when its call returns becomes a
//! [`CommandTask`] in the session's registry of background tasks.
//!
//! Invariant: memory does not grow with a command's output, and all output that leaves this crate is plain text.

mod background;
mod bash;
mod complete;
mod input;
mod job;
mod log;
mod output_file;
mod pipe;
mod screen;
mod search_path;
mod supervisor;
mod task;
mod terminal;
mod user;

use std::sync::Arc;

pub use background::BackgroundCommands;
pub use complete::{Completion, complete};
pub use job::Ending;
pub use log::Excerpt;
use mcode_session::{Command, Registry, Session};
use mcode_tasks::Tasks;
pub use task::CommandTask;
pub use user::{UserShell, Visibility};

pub fn register(session: &Arc<Session>, tasks: &Arc<Tasks>, registry: &mut Registry) {
    let background = Arc::new(BackgroundCommands::new(session.clone(), tasks.clone()));
    let user_shell = Arc::new(UserShell::new(session.clone(), background.clone()));
    session.feature_state.put(background.clone());
    session.feature_state.put(user_shell.clone());

    registry.tool(bash::Bash::new(session.clone(), background.clone()));
    registry.tool(input::TaskInput::new(session.clone(), tasks.clone(), background.clone()));
    registry.extensions.push(user_shell);

    let answer = move |arguments: String| background.clone().answer_tasks_command(arguments);
    let command = Command::reply("tasks", "List, read or stop background tasks", answer);
    registry.command(command.with_hint("[ID | stop ID]"));
}

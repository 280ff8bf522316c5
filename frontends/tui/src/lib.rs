//! mcode's terminal interface.
//!
//! `App` is the state, which keys and the engine's events change and `app/view.rs` draws; `app/run.rs` is the loop.
//! A slash command is a line in `commands.rs` and an async function in `panels/`, which works through a `Ui`.
//!
//! Invariants: the engine is reached only through the protocol; nothing waits for it or for the
//! terminal between a key and its echo; all text is made printable before it is written.

mod activity;
mod app;
mod chat;
mod commands;
mod composer;
mod diff;
mod editor;
mod format;
mod highlight;
mod json_file;
mod keys;
mod markdown;
mod panels;
mod platform;
mod status_line;
mod style;
mod terminal;
mod text;
mod theme;
mod transcript;
mod ui;
mod widgets;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use mcode_client::{Client, Launch};
use mcode_protocol::Error;
use mcode_protocol::ext::session::OpenMeta;

use self::app::App;
pub use self::app::Opening;
pub use self::format::plural;
pub use self::highlight::grammar_notices;
pub use self::panels::doctor::check_terminal;
use self::panels::update::CheckUpdate;
use self::terminal::Terminal;
use self::ui::{Failure, Outcome, Ui};

/// The engine finishes by itself after this, so a closed window does not have to wait for it.
const EXIT_PATIENCE: Duration = Duration::from_millis(1500);

/// What the command line asked for.
pub struct Options {
    pub launch: Launch,
    /// The workspace, as the engine names it.
    pub cwd: PathBuf,
    /// Further folders that count as workspace.
    pub directories: Vec<PathBuf>,
    pub opening: Opening,
    /// How sessions are opened.
    pub open: OpenMeta,
    /// Taken as if it were typed.
    pub prompt: Option<String>,
    /// Nothing leaves it to the config.
    pub fullscreen: Option<bool>,
    pub keybindings_file: PathBuf,
    pub themes_folder: PathBuf,
    /// Earlier prompts.
    pub history_file: PathBuf,
    /// What was left in the composer in this workspace.
    pub draft_file: PathBuf,
    /// Nothing once this binary has been replaced.
    pub check_update: Option<CheckUpdate>,
}

/// Runs until the user leaves. It needs a runtime that is on the calling thread.
pub async fn run(options: Options) -> Result<(), Error> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Error::invalid("the interface needs a terminal; in a script or a pipe, use `mcode exec`"));
    }
    let unusable = |error| Error::internal(format!("cannot use the terminal: {error}"));
    let (client, events) = Client::start(&options.launch, app::NAME, true)?;
    if options.launch.engine.is_some() {
        client.greeted().await;
    }
    let mut terminal = Terminal::open().map_err(unusable)?;
    let ui = App::create(client, events, options);
    let flows = tokio::task::LocalSet::new();
    let ran = flows.run_until(app::run(&ui, &mut terminal)).await;
    let (client, failure) = ui.with(App::shut_down);
    drop((flows, terminal));
    let _ = tokio::time::timeout(EXIT_PATIENCE, client.finish()).await;
    failure.map_or(ran.map_err(unusable), Err)
}

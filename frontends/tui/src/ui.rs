//! The handle through which a flow reaches the screen and the engine.
//!
//! A *flow* is an async function such as a slash command: it calls the engine, opens a panel, waits for the user and
//! goes on. Flows are tasks on the event loop's thread, so a flow that waits does not hold up any key.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use mcode_client::Events;
use mcode_language::t;
use mcode_protocol::ext::InSession;
use mcode_protocol::v2::SessionId;
use mcode_protocol::{Error, Method};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::app::App;
use crate::widgets::{Body, Choice, Field, Form, List, ListEvent, Menu, OpenPanel, Page, Panel};

/// What a flow returns. An error is shown in the transcript.
pub type FlowResult<T = ()> = Result<T, FlowError>;

/// A message for the user about what went wrong. `?` converts any error or string into one.
#[derive(Debug)]
pub struct FlowError(pub String);

impl<E: Display> From<E> for FlowError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// What the event loop and all flows share.
pub struct Shared {
    pub app: RefCell<App>,
    pub events: RefCell<Events>,
    /// Wakes the event loop to draw a frame.
    pub redraw: Rc<Notify>,
    /// Wakes the flows in [`Ui::wait_until`], after an event from the engine or a switch to another chat.
    pub chats_changed: watch::Sender<()>,
}

/// Aborts its flow when it is dropped.
pub struct FlowGuard(pub JoinHandle<()>);

impl Drop for FlowGuard {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Ui(pub Rc<Shared>);

impl Ui {
    /// Starts `flow` as a task. Returns `None` if the interface has already shut down.
    pub fn spawn(
        shared: &Weak<Shared>,
        flow: impl AsyncFnOnce(Self) -> FlowResult + 'static,
    ) -> Option<JoinHandle<()>> {
        let ui = Self(shared.upgrade()?);
        // Without the box, tokio would compile a whole task again for each flow.
        let task: std::pin::Pin<Box<dyn Future<Output = ()>>> = Box::pin(async move {
            if let Err(error) = flow(ui.clone()).await {
                ui.show_error(error);
            }
        });
        Some(tokio::task::spawn_local(task))
    }

    /// Reads or changes the [`App`], and schedules a frame.
    /// The app is borrowed meanwhile, so `access` must not use a `Ui`.
    pub fn with<T>(&self, access: impl FnOnce(&mut App) -> T) -> T {
        self.0.redraw.notify_one();
        access(&mut self.0.app.borrow_mut())
    }

    /// Waits until `check` returns `Some`. It is called again after each event from the engine and each switch of chat.
    pub async fn wait_until<T>(&self, mut check: impl FnMut(&App) -> Option<T>) -> T {
        let mut chats_changed = self.0.chats_changed.subscribe();
        loop {
            if let Some(value) = check(&self.0.app.borrow()) {
                return value;
            }
            let _ = chats_changed.changed().await;
        }
    }

    /// Returns the id of the session in view, after waiting for it to open if need be.
    pub async fn session_id(&self) -> SessionId {
        self.wait_until(|app| app.chat.id.clone()).await
    }

    /// Returns the parameters for the many methods that take only the session in view.
    pub async fn in_session(&self) -> InSession {
        InSession { session_id: self.session_id().await }
    }

    /// Returns the folder of the session in view.
    pub fn cwd(&self) -> PathBuf {
        self.0.app.borrow().chat.cwd.clone()
    }

    /// Sends `text` as a prompt, or as a slash command for the engine.
    pub fn send_text(&self, text: impl Into<String>) {
        self.with(|app| app.send_prompt(vec![text.into().into()]));
    }

    /// Calls the engine. When this returns, the events that came before the response have been applied to the app.
    ///
    /// Dropping the future cancels the call.
    pub async fn call<P: Serialize, R: DeserializeOwned + Send + 'static>(
        &self,
        method: Method<P, R>,
        params: P,
    ) -> Result<R, Error> {
        let response = self.0.app.borrow().client.call(method, &params);
        let response = response.await;
        self.apply_pending_events();
        response
    }

    /// Adds a dim line to the transcript in view.
    pub fn note(&self, text: &str) {
        self.with(|app| app.chat.state.transcript.add_note(text));
    }

    pub fn warn(&self, text: &str) {
        self.with(|app| app.chat.state.transcript.add_warning(text));
    }

    /// Adds an error to the transcript in view, for a flow that carries on after it.
    pub fn show_error(&self, FlowError(message): FlowError) {
        self.with(|app| app.chat.state.transcript.add_error(&message));
    }

    /// Shows `panel` above any other, until the user closes it or the returned handle is dropped.
    pub fn open<P: Panel>(&self, panel: P) -> OpenPanel<P> {
        self.with(|app| app.panels.open(panel))
    }

    /// Shows `panel` until its first event, and returns that. Returns `None` if the user closes the panel.
    pub async fn ask<P: Panel>(&self, panel: P) -> Option<P::Event> {
        self.open(panel).next().await
    }

    /// Returns the value of the item that the user picks, or `None` if they close the list.
    pub async fn pick<T: Clone + 'static>(&self, list: List<T>) -> Option<T> {
        match self.ask(list).await? {
            ListEvent::Picked(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the index of the user's choice, or `None` if they close the menu.
    pub async fn choose(&self, menu: Menu) -> Option<usize> {
        self.ask(menu).await?.chosen.first().copied()
    }

    /// Returns what the user types into a form of one field, or `None` if they close it.
    pub async fn input(&self, title: &str, field: Field) -> Option<String> {
        self.ask(Form::new(title, [field])).await?.pop()
    }

    /// Offers `action`, such as `Delete`, and `Cancel`. Returns `true` if the user chooses the action.
    pub async fn confirm(&self, title: &str, body: impl Into<Body>, action: &str) -> bool {
        let menu = Menu::new(title, body, [Choice::new(action), Choice::new(t!("Cancel"))]).border(crate::style::WARN);
        self.choose(menu).await == Some(0)
    }

    /// Shows a page of text until the user presses Enter or Esc.
    pub async fn show(&self, title: &str, body: impl Into<Body>) {
        self.ask(Page::new(title, body).key("enter", "")).await;
    }

    /// Shows `title` in a panel while `work` runs. If the user presses Esc, drops `work` and returns `None`.
    pub async fn run_cancellable<T>(&self, title: &str, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = work => Some(result),
            _ = self.ask(Page::new(title, "")) => None,
        }
    }

    /// Opens `text` in `$VISUAL` or `$EDITOR`, and returns what the user saved.
    pub async fn edit_externally(&self, text: String) -> FlowResult<String> {
        self.with(|app| app.terminal.edit_externally(text)).await?
    }
}

//! The handle through which a flow reaches the screen and the engine.
//!
//! A *flow* is an async function such as a slash command: it asks the engine, opens a panel, waits
//! for an answer and goes on. Flows run beside the event loop on its thread, so none can hold up a key.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::{Rc, Weak};

use mcode_client::Events;
use mcode_protocol::ext::InSession;
use mcode_protocol::v2::SessionId;
use mcode_protocol::{Error, Method};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::app::App;
use crate::widgets::{Body, Choice, Field, Form, List, Menu, Open, Page, Panel, Picked};

/// How a flow ends. A failure is shown in the transcript.
pub type Outcome<T = ()> = Result<T, Failure>;

/// What went wrong, in words for the user. Any error or string turns into one with `?`.
#[derive(Debug)]
pub struct Failure(pub String);

impl<E: Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub struct Shared {
    pub app: RefCell<App>,
    pub events: RefCell<Events>,
    pub redraw: Rc<Notify>,
    /// Marked whenever a session has changed.
    pub news: watch::Sender<()>,
}

/// A flow that ends when this is dropped.
pub struct Owned(pub JoinHandle<()>);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Ui(pub Rc<Shared>);

impl Ui {
    pub fn spawn(shared: &Weak<Shared>, flow: impl AsyncFnOnce(Self) -> Outcome + 'static) -> Option<JoinHandle<()>> {
        let ui = Self(shared.upgrade()?);
        Some(tokio::task::spawn_local(async move {
            if let Err(failure) = flow(ui.clone()).await {
                ui.report(failure);
            }
        }))
    }

    /// Reads or changes the state, which is then drawn. `change` must not use a `Ui` itself.
    pub fn with<T>(&self, change: impl FnOnce(&mut App) -> T) -> T {
        self.0.redraw.notify_one();
        change(&mut self.0.app.borrow_mut())
    }

    /// Waits until `ready` gives something; it is asked again after each event from the engine.
    pub async fn until<T>(&self, mut ready: impl FnMut(&App) -> Option<T>) -> T {
        let mut news = self.0.news.subscribe();
        loop {
            if let Some(value) = ready(&self.0.app.borrow()) {
                return value;
            }
            let _ = news.changed().await;
        }
    }

    /// The session in view, once it is open.
    pub async fn session(&self) -> SessionId {
        self.until(|app| app.chat.id.clone()).await
    }

    /// The parameters of the many methods that take only the session.
    pub async fn in_session(&self) -> InSession {
        InSession { session_id: self.session().await }
    }

    /// Calls the engine, and returns once the events before its answer are applied. Dropping the future cancels the call.
    pub async fn call<P: Serialize, R: DeserializeOwned + Send + 'static>(
        &self,
        method: Method<P, R>,
        params: P,
    ) -> Result<R, Error> {
        let answer = self.0.app.borrow().client.call(method, &params);
        let answer = answer.await;
        self.catch_up();
        answer
    }

    /// Adds a quiet line to the transcript.
    pub fn note(&self, text: &str) {
        self.with(|app| app.chat.transcript.note(text));
    }

    /// Shows a failure that the flow gets over.
    pub fn report(&self, Failure(message): Failure) {
        self.with(|app| app.chat.transcript.error(&message));
    }

    /// Shows `panel` above any other, for as long as the result is kept.
    pub fn open<P: Panel>(&self, panel: P) -> Open<P> {
        self.with(|app| app.panels.open(panel))
    }

    /// Shows `panel` until its first event; `None` if the user closes it.
    pub async fn ask<P: Panel>(&self, panel: P) -> Option<P::Event> {
        self.open(panel).next().await
    }

    /// The item that the user chooses.
    pub async fn pick<T: Clone + 'static>(&self, list: List<T>) -> Option<T> {
        if let Picked::Item(item) = self.ask(list).await? { Some(item) } else { None }
    }

    /// The index of the choice that the user takes.
    pub async fn choose(&self, menu: Menu) -> Option<usize> {
        self.ask(menu).await?.chosen.first().copied()
    }

    /// What the user types into a form of one field.
    pub async fn input(&self, title: &str, field: Field) -> Option<String> {
        self.ask(Form::new(title, [field])).await?.pop()
    }

    /// Whether the user agrees to `action`, such as `Delete`.
    pub async fn confirm(&self, title: &str, body: impl Into<Body>, action: &str) -> bool {
        let menu = Menu::new(title, body, [Choice::new(action), Choice::new("Cancel")]).tone(crate::style::WARN);
        self.choose(menu).await == Some(0)
    }

    /// Shows something to read until the user closes it.
    pub async fn show(&self, title: &str, body: impl Into<Body>) {
        self.ask(Page::new(title, body).key("enter", "")).await;
    }

    /// Shows `title` while `work` runs. Esc drops the work and gives `None`.
    pub async fn busy<T>(&self, title: &str, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = work => Some(result),
            _ = self.ask(Page::new(title, "")) => None,
        }
    }

    /// `text` after the user has edited it in `$VISUAL` or `$EDITOR`.
    pub async fn edit(&self, text: String) -> Outcome<String> {
        self.with(|app| app.edit(text)).await?
    }
}

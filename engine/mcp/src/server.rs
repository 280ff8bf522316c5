//! One configured server: starting it, keeping its catalog fresh, and starting it again when it goes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcode_config::Paths;
use mcode_permissions::trust::TrustStatus;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::Catalog;
use crate::config::{Definition, Endpoint, Settings};
use crate::connection::{Connection, ConnectionError, OnProgress};
use crate::elicitation::Asker;
use crate::greeting::Greeting;
use crate::oauth;

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// After this many exits in a row, each within `STABLE_AFTER` of its start, a server stays down until it is next
/// needed.
const MAX_RESTARTS: u32 = 3;
const STABLE_AFTER: Duration = Duration::from_secs(60);
const RESTART_DELAY: Duration = Duration::from_millis(200);
const RELIST_INTERVAL: Duration = Duration::from_millis(200);

/// What the servers of one session have in common.
pub struct ServerContext {
    pub paths: Paths,
    pub cwd: PathBuf,
    /// The environment variables that hold provider keys, which a local server does not inherit.
    pub hidden_variables: Vec<String>,
    pub asker: Asker,
    /// Called after each change of a server, with anything that the user should be warned of.
    pub on_change: Box<dyn Fn(Option<String>) + Send + Sync>,
}

#[derive(Clone)]
pub enum State {
    Disabled,
    Unapproved,
    Starting,
    Ready(Arc<Connection>),
    NeedsLogin,
    Failed(String),
}

/// A handle to one server. Dropping it ends the server's process or connection.
pub struct Server {
    shared: Arc<Shared>,
    /// The task that connects to the server, and reconnects when it exits.
    supervisor: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// What the handle shares with its supervisor task.
struct Shared {
    definition: Definition,
    context: Arc<ServerContext>,
    state: watch::Sender<State>,
    /// Kept while the server is down, so that a restart changes nothing for the model.
    catalog: Mutex<Arc<Catalog>>,
    /// The access token that the connection was made with.
    token: Mutex<Option<String>>,
}

impl Server {
    /// Returns at once. The server starts in the background, if it is enabled and approved.
    pub fn start(definition: Definition, context: Arc<ServerContext>) -> Self {
        let state = watch::Sender::new(State::Disabled);
        let catalog = Mutex::default();
        let token = Mutex::default();
        let shared = Arc::new(Shared { definition, context, state, catalog, token });
        let server = Self { shared, supervisor: Mutex::default() };
        server.restart();
        server
    }

    pub fn definition(&self) -> &Definition {
        &self.shared.definition
    }

    pub fn name(&self) -> &str {
        &self.shared.definition.name
    }

    pub fn state(&self) -> State {
        self.shared.state.borrow().clone()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.shared.catalog.lock().clone()
    }

    pub fn restart(&self) {
        self.restart_with(None);
    }

    /// Ends any connection and makes a new one. An access token that equals `rejected_token` is refreshed first.
    fn restart_with(&self, rejected_token: Option<String>) {
        let mut supervisor = self.supervisor.lock();
        *supervisor = None;
        match self.definition() {
            Definition { enabled: false, .. } => {}
            Definition { standing: TrustStatus::Changed | TrustStatus::Unapproved, .. } => {
                self.shared.set_state(State::Unapproved)
            }
            Definition { settings: Err(cause), .. } => self.shared.set_state(State::Failed(cause.clone())),
            Definition { settings: Ok(settings), .. } => {
                self.shared.set_state(State::Starting);
                let task = Arc::clone(&self.shared).supervise(settings.clone(), rejected_token);
                *supervisor = Some(AbortOnDropHandle::new(tokio::spawn(task)));
            }
        }
    }

    /// Ends the connection for good.
    pub async fn stop(&self) {
        let state = self.shared.state.send_replace(State::Disabled);
        *self.supervisor.lock() = None;
        if let State::Ready(connection) = state {
            connection.close().await;
        }
    }

    /// Waits until the server is ready or has failed, and returns that state. The discovery timeout bounds the wait.
    pub async fn wait_while_starting(&self) -> State {
        let is_settled = |state: &State| match state {
            State::Starting => false,
            State::Ready(connection) => !connection.is_closed(),
            _ => true,
        };
        let _ = self.shared.state.subscribe().wait_for(is_settled).await;
        self.state()
    }

    /// Returns a live connection, or a message that says why there is none. A server that has failed is started again
    /// first.
    pub async fn connection(&self) -> Result<Arc<Connection>, String> {
        if matches!(self.state(), State::Failed(_) | State::NeedsLogin) {
            self.restart();
        }
        match self.wait_while_starting().await {
            State::Ready(connection) => Ok(connection),
            state => Err(self.shared.explain_state(&state)),
        }
    }

    /// Sends a request, and returns its result or a message for the model.
    ///
    /// It is repeated only if the server refused the access token or its scopes, since any other failure may have
    /// come after its effect.
    pub async fn request(&self, method: &str, params: Value, on_progress: OnProgress<'_>) -> Result<Value, String> {
        let mut connection = self.connection().await?;
        let mut outcome = connection.request(method, &params, self.timeout(), on_progress).await;
        if let Err(error) = &outcome
            && error.wants_sign_in()
        {
            // A token that only lacks a scope is not refreshed, but the user may have signed in again since.
            let is_rejected = *error == ConnectionError::Unauthorized;
            // Another request may have reconnected already.
            let is_still_current = matches!(self.state(), State::Ready(current) if Arc::ptr_eq(&current, &connection));
            if is_still_current {
                let rejected = if is_rejected { self.shared.token.lock().clone() } else { None };
                self.restart_with(rejected);
            }
            connection = self.connection().await?;
            outcome = connection.request(method, &params, self.timeout(), on_progress).await;
        }
        self.explained(outcome).await
    }

    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, String> {
        let outcome = self.connection().await?.list(method, key, self.timeout()).await;
        self.explained(outcome).await
    }

    fn timeout(&self) -> Duration {
        self.definition().settings.as_ref().map_or(DISCOVERY_TIMEOUT, |settings| settings.timeout)
    }

    /// Turns the error of a request into a message for the model.
    async fn explained<T>(&self, outcome: Result<T, ConnectionError>) -> Result<T, String> {
        let error = match outcome {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let label = self.shared.label();
        Err(match &error {
            ConnectionError::LacksScopes(scopes) => {
                let message = format!("{label}: {}", self.shared.note_missing_scopes(scopes).await);
                self.shared.warn(message.clone());
                message
            }
            ConnectionError::Unauthorized => self.shared.explain_state(&State::NeedsLogin),
            ConnectionError::Closed(_) => {
                format!("{label}: {error}. The call may have taken effect. The next one reconnects.")
            }
            ConnectionError::Timeout(_) => {
                format!("{label}: {error}, so the call was cancelled. Its `timeout` sets that limit.")
            }
            _ => format!("{label}: {error}"),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.state.send_replace(State::Disabled);
    }
}

impl Shared {
    /// Connects, and reconnects whenever the server exits, until it cannot be used any more.
    async fn supervise(self: Arc<Self>, settings: Settings, mut rejected_token: Option<String>) {
        let mut restarts = 0;
        let final_state = loop {
            // The server's script may have been edited since it was approved.
            if self.definition.current_standing(&self.context.paths) != TrustStatus::Approved {
                break State::Unapproved;
            }
            let limit = discovery_timeout(&settings);
            let discovered = timeout(limit, self.discover(&settings, rejected_token.take())).await;
            let connection = match discovered.unwrap_or(Err(ConnectionError::Timeout(limit))) {
                Ok(connection) => Arc::new(connection),
                Err(ConnectionError::Unauthorized) => break State::NeedsLogin,
                Err(ConnectionError::LacksScopes(scopes)) => {
                    break State::Failed(self.note_missing_scopes(&scopes).await);
                }
                Err(error) => break State::Failed(error.to_string()),
            };
            let started = Instant::now();
            self.set_state(State::Ready(Arc::clone(&connection)));
            let error = tokio::select! {
                error = connection.closed() => error,
                never = self.relist_on_change(&connection, &settings) => match never {},
            };
            drop(connection);
            restarts = if started.elapsed() < STABLE_AFTER { restarts + 1 } else { 1 };
            if restarts > MAX_RESTARTS {
                break State::Failed(format!("{error} (after {MAX_RESTARTS} restarts)"));
            }
            self.set_state(State::Starting);
            self.warn(format!("{} is being restarted: {error}", self.label()));
            sleep(RESTART_DELAY * restarts).await;
        };
        self.set_state(final_state);
    }

    /// Connects and reads the catalog. If the server refuses the access token, it tries once more with a refreshed one.
    async fn discover(
        &self,
        settings: &Settings,
        rejected_token: Option<String>,
    ) -> Result<Connection, ConnectionError> {
        match self.connect(settings, rejected_token).await {
            Err(ConnectionError::Unauthorized) if let Some(rejected) = self.take_token() => {
                self.connect(settings, Some(rejected)).await
            }
            outcome => outcome,
        }
    }

    fn take_token(&self) -> Option<String> {
        self.token.lock().take()
    }

    async fn connect(&self, settings: &Settings, rejected: Option<String>) -> Result<Connection, ConnectionError> {
        let context = &*self.context;
        let token = match &settings.endpoint {
            Endpoint::Local(_) => None,
            Endpoint::Remote(remote) => oauth::access_token(&context.paths, remote, rejected.as_deref()).await?,
        };
        self.token.lock().clone_from(&token);
        let Definition { name, folder, .. } = &self.definition;
        let connection = Greeting { name, folder, settings, context, token: token.as_deref() }.connect().await?;
        self.read_catalog(&connection, settings).await?;
        Ok(connection)
    }

    /// Saves the `scopes` that the server missed for the next sign-in, and says what the user can do.
    async fn note_missing_scopes(&self, scopes: &[String]) -> String {
        let sign_in_helps = match &self.definition.settings {
            Ok(Settings { endpoint: Endpoint::Remote(remote), .. }) => {
                oauth::want_scopes(&self.context.paths, remote, scopes).await
            }
            _ => false,
        };
        let name = self.shown_name();
        let scopes = scopes.join(" ");
        if sign_in_helps {
            format!("it wants more access ({scopes}); run `mcode mcp login {name}` to grant that")
        } else {
            format!("it wants access ({scopes}) that your account or key was not granted; ask whoever runs it")
        }
    }

    /// Reads the catalog again each time the server reports a change. It never returns.
    async fn relist_on_change(&self, connection: &Connection, settings: &Settings) -> std::convert::Infallible {
        loop {
            connection.lists_changed().await;
            match self.read_catalog(connection, settings).await {
                Ok(()) => (self.context.on_change)(None),
                Err(error) => tracing::warn!(server = self.definition.name, %error, "a changed list was not read"),
            }
            sleep(RELIST_INTERVAL).await;
        }
    }

    async fn read_catalog(&self, connection: &Connection, settings: &Settings) -> Result<(), ConnectionError> {
        let mut catalog = Catalog::read(&self.definition.name, connection, settings.timeout).await?;
        catalog.tools.retain(|tool| self.definition.offers_tool(&tool.name));
        let catalog = Arc::new(catalog);
        let earlier = std::mem::replace(&mut *self.catalog.lock(), Arc::clone(&catalog));
        if !catalog.problems.is_empty() && catalog.problems != earlier.problems {
            self.warn(format!("{}: {}", self.label(), catalog.problems.join("; ")));
        }
        Ok(())
    }

    /// Changes the state and tells the session, with a warning if the server has failed or needs a sign-in.
    fn set_state(&self, state: State) {
        let warning = matches!(state, State::NeedsLogin | State::Failed(_)).then(|| self.explain_state(&state));
        self.state.send_replace(state);
        (self.context.on_change)(warning);
    }

    fn warn(&self, warning: String) {
        (self.context.on_change)(Some(mcode_host::text::one_line(&warning, 2000)));
    }

    fn shown_name(&self) -> String {
        mcode_host::text::one_line(&self.definition.name, 100)
    }

    fn label(&self) -> String {
        format!("MCP server `{}`", self.shown_name())
    }

    /// Says why the server cannot be used in `state`, and what to do about it.
    fn explain_state(&self, state: &State) -> String {
        let label = self.label();
        let name = self.shown_name();
        match state {
            State::Unapproved => format!("{label} is not approved; run `mcode mcp approve {name}`"),
            State::NeedsLogin => {
                format!("{label} wants a sign-in; run `mcode mcp login {name}`, or check its `headers`")
            }
            State::Failed(cause) => format!("{label} is not running: {cause}"),
            _ => format!("{label} is switched off"),
        }
    }
}

/// How long a server may take to start, to answer the first request and to list its tools.
fn discovery_timeout(settings: &Settings) -> Duration {
    let variable = match settings.endpoint {
        Endpoint::Local(_) => "MCODE_MCP_STDIO_DISCOVERY_TIMEOUT_MS",
        Endpoint::Remote(_) => "MCODE_MCP_REMOTE_DISCOVERY_TIMEOUT_MS",
    };
    let chosen = std::env::var(variable).ok().and_then(|ms| ms.trim().parse().ok()).filter(|ms| *ms > 0);
    chosen.map_or(DISCOVERY_TIMEOUT, Duration::from_millis).min(settings.timeout)
}

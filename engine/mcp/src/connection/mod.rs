//! One live connection to a server, on any transport. This is the only code that knows rmcp's client.

mod error;
mod incoming;
mod repair;
mod requests;
mod sse;
mod streamable;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcode_sandbox::{Child, Program, StderrTail};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use rmcp::model::{ProtocolVersion, ServerPeerInfo};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle_and_ct};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{Peer, RoleClient, transport::Transport};
use tokio::task::JoinSet;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

pub use self::error::ConnectionError;
pub use self::incoming::Incoming;
pub use self::requests::OnProgress;
use self::sse::LegacySse;
use self::streamable::RepairingClient;
use crate::config::{Local, Remote};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// The request with which a connection begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// `initialize`, which nearly every server knows.
    Initialize,
    /// `server/discover`, which replaces it from protocol version 2026-07-28 on.
    Discover,
}

pub struct Connection {
    peer: Peer<RoleClient>,
    incoming: Arc<Incoming>,
    /// Cancelled by us, to end the connection.
    shutdown: CancellationToken,
    /// Cancelled once the connection has ended, for whatever reason.
    closed: CancellationToken,
    tasks: JoinSet<()>,
    /// `None` for a remote server.
    process: Option<(Child, StderrTail)>,
}

impl Connection {
    /// Starts a server in `folder`, or in its own `cwd` if it has one. It inherits our environment, less
    /// `hidden_variables`.
    pub async fn local(
        local: &Local,
        folder: &Path,
        hidden_variables: &[String],
        lifecycle: Lifecycle,
        incoming: Incoming,
    ) -> Result<Self, ConnectionError> {
        let folder = local.cwd.as_ref().map_or_else(|| folder.to_owned(), |cwd| folder.join(cwd));
        if !folder.is_dir() {
            return Err(ConnectionError::Other(format!("its `cwd`, {}, is not a folder", folder.display())));
        }
        let program =
            hidden_variables.iter().fold(Program::new(&local.command), |program, name| program.env_remove(name));
        let program = program.args(&local.args).envs(local.env.iter().cloned()).current_dir(folder).pipe_stdin();
        let mut child = program.spawn().await.map_err(|error| {
            let hint = if local.command.contains(' ') {
                "`command` is the program alone, and its arguments go in `args`"
            } else {
                "install it, or give its full path"
            };
            ConnectionError::Other(format!("cannot run its command: {error}; {hint}"))
        })?;
        let (Some(stdout), Some(stdin)) = (child.stdout.take(), child.stdin.take()) else {
            return Err(ConnectionError::closed());
        };
        let stderr_tail = StderrTail::of(&mut child);
        let stdout = StreamReader::new(repair::lines(stdout));
        let transport = AsyncRwTransport::new(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        match Self::connect(transport, lifecycle, incoming).await {
            Ok(connection) => Ok(Self { process: Some((child, stderr_tail)), ..connection }),
            Err(ConnectionError::Closed(_)) => Err(exit_error(&stderr_tail).await),
            Err(error) => Err(error),
        }
    }

    pub async fn remote(
        remote: &Remote,
        token: Option<&str>,
        lifecycle: Lifecycle,
        incoming: Incoming,
    ) -> Result<Self, ConnectionError> {
        let client = mcode_net::http::client().map_err(|error| ConnectionError::Other(error.to_string()))?.clone();
        let mut headers = remote.headers.clone();
        if let Some(token) = token {
            let bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| ConnectionError::Unauthorized)?;
            headers.insert(AUTHORIZATION, bearer);
        }
        if remote.legacy_sse {
            return Self::connect(LegacySse::open(client, &remote.url, headers).await?, lifecycle, incoming).await;
        }
        let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
            .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
            .reinit_on_expired_session(true);
        let transport = StreamableHttpClientTransport::with_client(RepairingClient(client), config);
        Self::connect(transport, lifecycle, incoming).await
    }

    /// Exchanges the first messages over `transport`, and starts the tasks that keep the connection going.
    async fn connect(
        transport: impl Transport<RoleClient> + 'static,
        lifecycle: Lifecycle,
        incoming: Incoming,
    ) -> Result<Self, ConnectionError> {
        let incoming = Arc::new(incoming);
        let mode = match lifecycle {
            Lifecycle::Initialize => ClientLifecycleMode::Initialize,
            Lifecycle::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
        };
        let shutdown = CancellationToken::new();
        let service =
            serve_client_with_lifecycle_and_ct(Arc::clone(&incoming), transport, mode, shutdown.clone()).await?;
        let peer = service.peer().clone();
        let closed = CancellationToken::new();
        let tasks = JoinSet::new();
        let mut connection = Self { peer, incoming, shutdown, closed: closed.clone(), tasks, process: None };
        connection.tasks.spawn(async move {
            let _ = service.waiting().await;
            closed.cancel();
        });
        if lifecycle == Lifecycle::Discover {
            connection.tasks.spawn(Arc::clone(&connection.incoming).subscribe(connection.peer.clone()));
        }
        Ok(connection)
    }

    pub fn info(&self) -> Option<Arc<ServerPeerInfo>> {
        self.peer.peer_info()
    }

    /// Waits until the server reports that its tools or prompts have changed.
    pub async fn lists_changed(&self) {
        self.incoming.lists_changed.notified().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Closes the server's input, or ends its HTTP session, and gives it a moment to finish by itself.
    pub async fn close(&self) {
        self.shutdown.cancel();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.closed()).await;
    }

    /// Waits until the connection has ended, and returns what is known of the cause.
    pub async fn closed(&self) -> ConnectionError {
        self.closed.cancelled().await;
        match &self.process {
            Some((_, stderr_tail)) => exit_error(stderr_tail).await,
            None => ConnectionError::closed(),
        }
    }
}

/// Describes the exit of a local server, with the end of what it wrote to stderr.
async fn exit_error(stderr_tail: &StderrTail) -> ConnectionError {
    ConnectionError::Closed(match stderr_tail.read().await {
        stderr if stderr.is_empty() => "it exited".to_owned(),
        stderr => format!("it exited, saying: {stderr}"),
    })
}

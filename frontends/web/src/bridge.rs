//! Gives each open page an engine, and carries lines between the two.
//!
//! A page that comes back gets a new engine, and joins its session through that like any other client.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use mcode_client::{EngineProcess, Launch};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

type Socket = WebSocketStream<TokioIo<Upgraded>>;

const MAX_PAGES: usize = 32;
/// Room for a prompt with several large images.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const CHUNK_BYTES: usize = 256 << 10;
/// A quiet connection is pinged this often, which keeps it open through routers and shows when it has died.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// A page that reads nothing for this long counts as gone. A turn waits for its only client, which must not be a
/// phone that has gone to sleep.
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
/// A page that has sent nothing for this long, not even an answer to a ping, counts as gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the engine of a page that has gone stays in its sessions. An idle session closes with its last client, and
/// a reload should not end its background commands. A turn goes on past this time, since the page detaches its
/// sessions.
const LINGER: Duration = Duration::from_secs(30 * 60);
/// Past this, the engine that has lingered longest is closed.
const MAX_LINGERING: usize = 16;

pub(crate) struct Engines {
    launch: Launch,
    page_permits: Arc<Semaphore>,
    tasks: Mutex<JoinSet<()>>,
    /// The newest first.
    lingering: Arc<Mutex<VecDeque<Lingering>>>,
}

/// Closes its engine when it is dropped.
struct Lingering(AbortHandle);

impl Drop for Lingering {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Engines {
    pub(crate) fn new(launch: Launch) -> Self {
        let page_permits = Arc::new(Semaphore::new(MAX_PAGES));
        Self { launch, page_permits, tasks: Mutex::default(), lingering: Arc::default() }
    }

    /// Serves a page once its request has become a WebSocket. Returns `false` if too many pages are open.
    pub(crate) fn connect(&self, upgrade: OnUpgrade) -> bool {
        let Ok(permit) = self.page_permits.clone().try_acquire_owned() else { return false };
        let launch = self.launch.clone();
        let lingering = self.lingering.clone();
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            let _permit = permit;
            let Ok(upgraded) = upgrade.await else { return };
            let config = WebSocketConfig::default();
            let config = config.max_message_size(Some(MAX_MESSAGE_BYTES)).max_frame_size(Some(MAX_MESSAGE_BYTES));
            let socket = Socket::from_raw_socket(TokioIo::new(upgraded), Role::Server, Some(config)).await;
            if let Some(engine) = serve_page(socket, &launch).await {
                let mut lingering = lingering.lock();
                lingering.push_front(Lingering(tokio::spawn(linger(engine)).abort_handle()));
                lingering.truncate(MAX_LINGERING);
            }
        });
        true
    }

    pub(crate) fn close_all(&self) {
        self.tasks.lock().abort_all();
        self.lingering.lock().clear();
    }
}

/// Which side ended a connection.
enum Ended {
    Page,
    Engine,
}

/// Returns the page's engine when the page has gone, or `None` if the engine ended first.
async fn serve_page(socket: Socket, launch: &Launch) -> Option<EngineProcess> {
    let (mut to_page, from_page) = socket.split();
    let error = match launch.spawn() {
        Err(error) => error,
        Ok(mut engine) => {
            let ended = tokio::select! {
                () = carry_to_engine(from_page, &mut engine.stdin) => Ended::Page,
                ended = carry_to_page(&mut engine.stdout, &mut to_page) => ended,
            };
            match ended {
                Ended::Page => return Some(engine),
                Ended::Engine => engine.exit_reason.await,
            }
        }
    };
    // The engine's output goes as binary messages, so a text message is this server's own.
    let _ = timeout(SEND_TIMEOUT, to_page.send(Message::text(error.message))).await;
    None
}

/// Returns when the page has gone. Each message of the page is one line for the engine.
async fn carry_to_engine(mut from_page: SplitStream<Socket>, stdin: &mut ChildStdin) {
    while let Ok(Some(Ok(message))) = timeout(SILENCE_TIMEOUT, from_page.next()).await {
        if let Message::Text(line) = message {
            // If the engine has ended, the other direction finds that out, and says why.
            let _ = stdin.write_all(&[line.as_bytes(), b"\n"].concat()).await;
        }
    }
}

/// Sends the engine's output as it comes. The page cuts it into lines, so a long replay takes few messages.
async fn carry_to_page(stdout: &mut ChildStdout, to_page: &mut SplitSink<Socket, Message>) -> Ended {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let message = match timeout(PING_INTERVAL, stdout.read(&mut buffer)).await {
            Ok(Ok(length @ 1..)) => Message::binary(buffer[..length].to_vec()),
            Ok(_) => return Ended::Engine,
            Err(_quiet) => Message::Ping(Bytes::new()),
        };
        if !matches!(timeout(SEND_TIMEOUT, to_page.send(message)).await, Ok(Ok(()))) {
            return Ended::Page;
        }
    }
}

/// Discards the engine's output for a while, and then closes its input.
async fn linger(mut engine: EngineProcess) {
    let _ = timeout(LINGER, tokio::io::copy(&mut engine.stdout, &mut tokio::io::sink())).await;
    drop(engine);
}

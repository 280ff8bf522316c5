//! The engine's end of a command's line to its broker. It passes each request to the command's supervisor.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcode_net::{Gateway, Site};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinSet;

use super::PROXY;
use super::loopback::{Loopback, Owner};
use super::message::{Endpoint, FolderId, Request, Route};
use crate::unix::wire;
use crate::{Folder, Supervisor, Watched};

/// Two of git's config files, as JSON.
const MAX_REQUEST_BYTES: u64 = 64 << 20;
/// Each open connection takes two descriptors. Past this many, a new one fails.
const MAX_RELAYED: usize = 256;
/// How long the last bytes of a command that has ended get to reach their server.
const LAST_BYTES: Duration = Duration::from_secs(2);

pub(super) struct Line {
    loopback: Arc<Loopback>,
    /// `None` for a program that mcode runs for itself. That one gets nothing that would need an answer.
    supervisor: Option<Arc<dyn Supervisor>>,
    servers: Mutex<Vec<Endpoint>>,
    relays: tokio::sync::Semaphore,
}

impl Line {
    /// Returns the broker's end. The line is served until the command and all that it started have ended.
    pub fn open(loopback: Arc<Loopback>, supervisor: Option<Arc<dyn Supervisor>>) -> io::Result<OwnedFd> {
        let (ours, theirs) = wire::pair()?;
        let relays = tokio::sync::Semaphore::new(MAX_RELAYED);
        tokio::spawn(Arc::new(Self { loopback, supervisor, servers: Mutex::default(), relays }).serve(ours));
        Ok(theirs)
    }

    async fn serve(self: Arc<Self>, socket: UnixStream) {
        let mut conversations = JoinSet::new();
        while let Ok(conversation) = wire::take_fd(&socket).await {
            while conversations.try_join_next().is_some() {}
            // A failure closes the conversation, which the broker takes as a refusal.
            conversations.spawn(self.clone().converse(conversation));
        }
        let servers = std::mem::take(&mut *self.servers.lock());
        self.loopback.remove_servers(&servers);
        let _ = tokio::time::timeout(LAST_BYTES, conversations.join_all()).await;
    }

    async fn converse(self: Arc<Self>, conversation: OwnedFd) -> io::Result<()> {
        let mut conversation = wire::into_async(conversation.into())?;
        let mut request = String::new();
        BufReader::new((&mut conversation).take(MAX_REQUEST_BYTES)).read_line(&mut request).await?;
        let agrees = match (serde_json::from_str(&request)?, &self.supervisor) {
            (Request::Connect(target), _) => return self.connect(conversation, target).await,
            (Request::Serving(endpoint), _) => {
                self.servers.lock().push(endpoint.clone());
                self.loopback.add_server(endpoint);
                true
            }
            (Request::UseSocket { endpoint, .. }, _) if self.loopback.has_server(&endpoint) => true,
            (request, Some(supervisor)) => put_to(&**supervisor, request).await?,
            (request, None) => matches!(request, Request::Setting(_) | Request::References(_)),
        };
        answer(&mut conversation, &agrees).await
    }

    async fn connect(&self, mut conversation: UnixStream, target: SocketAddr) -> io::Result<()> {
        let site = Site::from(target);
        let failed = |errno| Route::Failed { errno };
        let is_for_proxy = site == PROXY.into() || Gateway::stands_in_for(&site);
        if site.is_local() && !is_for_proxy {
            match self.loopback.owner_of(target) {
                Owner::Nobody => return answer(&mut conversation, &failed(libc::ECONNREFUSED)).await,
                Owner::Session => return answer(&mut conversation, &Route::Direct).await,
                Owner::Machine => {}
            }
        }
        let Some(gateway) = self.supervisor.as_ref().map(|supervisor| supervisor.gateway()) else {
            return answer(&mut conversation, &failed(libc::EACCES)).await;
        };
        let Ok(_place) = self.relays.try_acquire() else {
            return answer(&mut conversation, &failed(libc::ENOBUFS)).await;
        };
        if is_for_proxy {
            return gateway.serve(far_end(conversation).await?).await;
        }
        // A command may be waiting for its own server, on a port that is taken outside. That ends the question.
        let connected = tokio::select! {
            connected = gateway.connect(&site) => connected,
            () = self.loopback.until_served(site.port()), if site.is_local() => gateway.connect(&site).await,
        };
        match connected {
            Ok(tunnel) => tunnel.carry(far_end(conversation).await?).await,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                answer(&mut conversation, &failed(libc::EACCES)).await
            }
            Err(error) => answer(&mut conversation, &failed(error.raw_os_error().unwrap_or(libc::EHOSTUNREACH))).await,
        }
    }
}

async fn put_to(supervisor: &dyn Supervisor, request: Request) -> io::Result<bool> {
    let change = match request {
        Request::Refused(refusal) => {
            supervisor.refused(refusal);
            return Ok(false);
        }
        Request::UseSocket { path, .. } => return Ok(supervisor.may_use_socket(Path::new(&path)).await),
        Request::ReplaceConfig { path, old, new } => {
            return Ok(supervisor.may_replace_git_config(Path::new(&path), &old, &new).await);
        }
        Request::Setting(path) => Watched::Setting(path.into()),
        Request::References(git_dir) => Watched::References(git_dir.into()),
        Request::NewRepository(folder) => Watched::NewRepository(open(&folder)?),
        Request::DotGit(folder) => Watched::Pointer(open(&folder)?, ".git"),
        Request::CommonDir(folder) => Watched::Pointer(open(&folder)?, "commondir"),
        Request::Connect(_) | Request::Serving(_) => return Ok(false),
    };
    Ok(supervisor.will_change(change).await)
}

/// The engine opens the folder anew, because a descriptor from the sandbox loses its path when the sandbox ends.
fn open(folder: &FolderId) -> io::Result<Folder> {
    let handle = File::options().read(true).custom_flags(libc::O_PATH | libc::O_DIRECTORY).open(&folder.path)?;
    if handle.metadata()?.ino() == folder.inode { Ok(Folder { handle }) } else { Err(io::ErrorKind::NotFound.into()) }
}

async fn answer(conversation: &mut UnixStream, answer: &impl Serialize) -> io::Result<()> {
    conversation.write_all((serde_json::to_string(answer)? + "\n").as_bytes()).await
}

async fn far_end(mut conversation: UnixStream) -> io::Result<TcpStream> {
    answer(&mut conversation, &Route::Relayed).await?;
    let stream = std::net::TcpStream::from(wire::take_fd(&conversation).await?);
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    TcpStream::from_std(stream)
}

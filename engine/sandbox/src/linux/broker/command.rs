//! What the broker keeps for the command that is running, and its line to that command's supervisor.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::resolve::Existing;
use super::sockets::Kept;
use crate::Refusal;
use crate::linux::message::Request;
use crate::unix::wire;

/// A command that is refused more than this has made its trouble plain.
const MAX_REPORTS: usize = 64;

#[derive(Default)]
pub(super) struct Command {
    /// `None` between commands.
    line: Option<UnixStream>,
    pub touch_list: Option<File>,
    reported: Mutex<HashSet<Refusal>>,
    // Reading a caller's status is slow, so it is done only once some process of the command has changed these.
    pub changed_umask_bits: AtomicU32,
    pub changed_identity: AtomicBool,
    pub sockets: Mutex<Kept>,
    pub terminals: Mutex<Vec<Existing>>,
    pub announced_references: Mutex<Vec<PathBuf>>,
}

/// One request's own socket, so that a question to the user holds up no other.
pub(super) struct Conversation(UnixStream);

impl Command {
    pub fn new(line: Option<OwnedFd>, touch_list: Option<OwnedFd>) -> Self {
        Self { line: line.map(UnixStream::from), touch_list: touch_list.map(File::from), ..Self::default() }
    }

    pub fn hang_up(&self) {
        if let Some(line) = &self.line {
            let _ = line.shutdown(Shutdown::Both);
        }
    }

    /// Whether the umask of some process of the command would treat `mode` otherwise than the broker's does.
    pub fn umask_may_differ_for(&self, mode: u32) -> bool {
        self.changed_umask_bits.load(SeqCst) & mode != 0
    }

    pub fn ask(&self, request: &Request) -> io::Result<Conversation> {
        let (ours, theirs) = UnixStream::pair()?;
        wire::give_fd(self.line.as_ref().ok_or(io::ErrorKind::NotConnected)?, theirs)?;
        wire::answer(&ours, request);
        Ok(Conversation(ours))
    }

    /// An engine that has gone agrees to nothing.
    pub fn agrees(&self, request: &Request) -> bool {
        self.ask(request).and_then(|conversation| conversation.answer()).unwrap_or(false)
    }

    /// Waits until the engine has it, so that no refusal arrives after the command's end.
    pub fn report(&self, refusal: Refusal) {
        let mut reported = self.reported.lock();
        if reported.len() < MAX_REPORTS && reported.insert(refusal.clone()) {
            drop(reported);
            self.agrees(&Request::Refused(refusal));
        }
    }
}

impl Conversation {
    pub fn answer<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    pub fn give(&self, fd: OwnedFd) -> io::Result<()> {
        wire::give_fd(&self.0, fd)
    }
}

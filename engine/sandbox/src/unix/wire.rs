//! What the engine and its helpers say to each other over a socket.
//!
//! A request is its length, then its bytes, with descriptors attached. An answer is a line of JSON.

use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;

const MAX_FDS: usize = 16;

/// What a launcher reports, in this order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Started {
        pid: u32,
    },
    NotStarted {
        errno: Option<i32>,
        message: String,
    },
    /// The program itself has ended. `all_ended` says that nothing it started is left either.
    Exited {
        status: i32,
        all_ended: bool,
    },
    AllEnded,
}

/// What a launcher is to do with a [`Launch`].
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) enum Step {
    #[default]
    Start,
    /// Start the program as the spare shell, and report nothing.
    StartSpareShell,
    /// Have the spare shell run the launch's only word.
    UseSpareShell,
}

/// A program for a launcher to start.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct Launch {
    pub step: Step,
    pub directory: OsString,
    pub words: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// The child's number for each descriptor that comes with the request.
    pub fd_numbers: Vec<RawFd>,
}

impl Launch {
    /// Stands in `fd_numbers` for the broker's channel to the engine, which the program does not get.
    pub const BROKER_CHANNEL: RawFd = -1;
    /// Stands in `fd_numbers` for the file in which the broker lists what the program changes.
    pub const TOUCH_LIST: RawFd = -2;
    /// Stands in `fd_numbers` for a socket over which the launcher is to send a new terminal for the program.
    pub const TERMINAL_SOCKET: RawFd = -3;

    pub fn is_for_broker(fd_number: RawFd) -> bool {
        matches!(fd_number, Self::BROKER_CHANNEL | Self::TOUCH_LIST)
    }

    /// Each field is a letter for its kind, its bytes and a NUL. JSON would need the bytes to be text.
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        let mut put = |kind: u8, field: &OsStr| {
            if field.as_bytes().contains(&0) {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, "a command cannot contain a NUL character"));
            }
            bytes.push(kind);
            bytes.extend_from_slice(field.as_bytes());
            bytes.push(0);
            Ok(())
        };
        match self.step {
            Step::Start => {}
            Step::StartSpareShell => put(b's', "".as_ref())?,
            Step::UseSpareShell => put(b'u', "".as_ref())?,
        }
        put(b'd', &self.directory)?;
        self.words.iter().try_for_each(|word| put(b'w', word))?;
        self.environment.iter().try_for_each(|(name, value)| put(b'n', name).and_then(|()| put(b'v', value)))?;
        self.fd_numbers.iter().try_for_each(|number| put(b'f', number.to_string().as_ref()))?;
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let mut launch = Self::default();
        let mut name = OsString::new();
        for (kind, field) in bytes.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
            let field = OsStr::from_bytes(field).to_owned();
            match kind {
                b's' => launch.step = Step::StartSpareShell,
                b'u' => launch.step = Step::UseSpareShell,
                b'd' => launch.directory = field,
                b'w' => launch.words.push(field),
                b'n' => name = field,
                b'v' => launch.environment.push((std::mem::take(&mut name), field)),
                _ => launch.fd_numbers.extend(field.to_string_lossy().parse::<RawFd>()),
            }
        }
        launch
    }
}

/// A connected pair of sockets: an asynchronous end for the engine, and an end to give to a helper.
pub(crate) fn pair() -> io::Result<(tokio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    Ok((into_async(ours)?, theirs.into()))
}

pub(crate) fn into_async(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// Sends one request from the engine to a helper, with `fds` attached.
pub(crate) async fn request(
    socket: &tokio::net::UnixStream,
    body: &[u8],
    mut fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let frame = [&body.len().to_ne_bytes(), body].concat();
    let mut rest = &frame[..];
    while !rest.is_empty() {
        rest = &rest[socket.async_io(Interest::WRITABLE, || send_with_fds(socket, rest, fds)).await?..];
        fds = &[];
    }
    Ok(())
}

/// Waits for the next [`request`], and returns its body and descriptors. Fails once the engine has closed the socket.
pub(crate) fn next_request(mut socket: &UnixStream) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut length = [0; size_of::<usize>()];
    let (read, fds) = receive_with_fds(socket, &mut length)?;
    socket.read_exact(&mut length[read..])?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut body)?;
    Ok((body, fds))
}

/// Writes `answer` as a line of JSON. An error is ignored, because it means that nobody is left to read the line.
pub(crate) fn answer(mut socket: &UnixStream, answer: &impl Serialize) {
    if let Ok(mut line) = serde_json::to_vec(answer) {
        line.push(b'\n');
        let _ = socket.write_all(&line);
    }
}

/// Hands over one descriptor. The message is a single byte, so any number of senders can share a socket.
pub(crate) fn give_fd(socket: &UnixStream, fd: impl AsFd) -> io::Result<()> {
    send_with_fds(socket, &[0], &[fd.as_fd()]).map(drop)
}

/// Waits for a descriptor that the other side sends with [`give_fd`].
pub(crate) async fn take_fd(socket: &tokio::net::UnixStream) -> io::Result<OwnedFd> {
    let (_, mut fds) = socket.async_io(Interest::READABLE, || receive_with_fds(socket, &mut [0])).await?;
    fds.pop().ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn send_with_fds(socket: impl AsFd, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("too many descriptors"));
    }
    Ok(retry_on_intr(|| sendmsg(&socket, &[IoSlice::new(bytes)], &mut control, SendFlags::empty()))?)
}

fn receive_with_fds(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| recvmsg(&socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::empty()))?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    fds.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    Ok((received.bytes, fds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_keeps_empty_words_and_bytes_that_are_not_text() {
        let launch = Launch {
            step: Step::StartSpareShell,
            directory: OsStr::from_bytes(b"/w\xff").into(),
            words: vec!["sh".into(), "".into(), "a\nb".into()],
            environment: vec![("EMPTY".into(), "".into()), ("A".into(), "b=c".into())],
            fd_numbers: vec![1, 2, 97],
        };
        assert_eq!(Launch::decode(&launch.encode().unwrap()), launch);
        assert!(Launch { words: vec!["a\0wb".into()], ..launch }.encode().is_err());
    }
}

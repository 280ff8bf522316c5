//! What differs between Unix and Windows.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

pub use self::system::*;

/// Opens a file that, like its folder, only its owner can read.
pub fn append_privately(path: &Path) -> io::Result<File> {
    private_folder_of(path)?;
    private_file().create(true).append(true).open(path)
}

/// Writes such a file whole. A crash leaves the old content or the new.
pub fn replace_privately(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(private_folder_of(path)?)?;
    file.write_all(content)?;
    Ok(file.into_temp_path().persist(path)?)
}

fn private_folder_of(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(file);
    private_folder().recursive(true).create(folder).map(|()| folder)
}

#[cfg(unix)]
mod system {
    use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
    use std::process::Command;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
    use tokio::signal::unix::{self, SignalKind};
    use tokio::sync::oneshot;

    use super::*;

    pub(super) fn private_folder() -> DirBuilder {
        let mut folder = DirBuilder::new();
        folder.mode(0o700);
        folder
    }

    pub(super) fn private_file() -> OpenOptions {
        OpenOptions::new().mode(0o600).clone()
    }

    /// Stops like any job of the shell, and returns when it is continued.
    pub fn suspend() {
        let _ = kill_current_process_group(Signal::TSTP);
    }

    /// Makes a thread that waits for a key return with a resize.
    pub fn wake_reader() {
        let _ = kill_process(getpid(), Signal::WINCH);
    }

    /// `editor` is a piece of shell, as in `code --wait`.
    pub fn editor_command(editor: Option<String>, file: &Path) -> Command {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"))).arg("sh").arg(file);
        command
    }

    /// Requests to leave that do not come as keys.
    pub struct Signals {
        interrupt: unix::Signal,
        terminate: unix::Signal,
        hangup: unix::Signal,
        closed: Option<oneshot::Receiver<()>>,
    }

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            // A terminal that is not this process's own closes without a signal, and crossterm then reads it for ever.
            let (report, closed) = oneshot::channel();
            std::thread::spawn(move || {
                let stdin = io::stdin();
                let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
                while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
                if watched[0].revents().contains(PollFlags::HUP) {
                    let _ = report.send(());
                }
            });
            Ok(Self {
                interrupt: unix::signal(SignalKind::interrupt())?,
                terminate: unix::signal(SignalKind::terminate())?,
                hangup: unix::signal(SignalKind::hangup())?,
                closed: Some(closed),
            })
        }

        /// Waits for one; true if it is the signal that Ctrl+C sends while an editor has the terminal.
        pub async fn next(&mut self) -> bool {
            let closed = async {
                if let Some(closed) = &mut self.closed
                    && closed.await.is_ok()
                {
                    return;
                }
                self.closed = None;
                std::future::pending().await
            };
            tokio::select! {
                _ = self.interrupt.recv() => true,
                _ = self.terminate.recv() => false,
                _ = self.hangup.recv() => false,
                () = closed => false,
            }
        }
    }
}

#[cfg(windows)]
mod system {
    use std::process::Command;

    use tokio::signal::windows::{CtrlClose, ctrl_close};

    use super::*;

    /// The user's profile folder is private already.
    pub(super) fn private_folder() -> DirBuilder {
        DirBuilder::new()
    }

    pub(super) fn private_file() -> OpenOptions {
        OpenOptions::new()
    }

    /// Windows has no job control.
    pub fn suspend() {}

    /// Here the reader returns with the release of the key that asked for it.
    pub fn wake_reader() {}

    pub fn editor_command(editor: Option<String>, file: &Path) -> Command {
        let mut command = Command::new("cmd");
        command.arg("/C").args(editor.as_deref().unwrap_or("notepad").split_whitespace()).arg(file);
        command
    }

    /// Requests to leave that do not come as keys.
    pub struct Signals(CtrlClose);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            ctrl_close().map(Self)
        }

        pub async fn next(&mut self) -> bool {
            self.0.recv().await;
            false
        }
    }
}

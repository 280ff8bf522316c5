//! How a launcher confines itself, and starts its commands.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};

use serde::{Deserialize, Serialize};

use super::broker::Broker;
use super::overlay::Overlay;
use super::{KernelSupport, filter, mounts, restrict, with_context};
use crate::Confinement;
use crate::caches::Cache;

/// What the engine tells a new launcher.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(super) support: KernelSupport,
    pub(super) confinement: Confinement,
    /// The init process has mounted these.
    pub(super) overlays: Vec<Overlay>,
    /// The caches that have no overlay. Their variables name the project's copies.
    pub(super) copied_caches: Vec<Cache>,
}

impl Setup {
    /// Whether commands run in a network namespace of the session's own.
    pub(super) fn has_own_network(&self) -> bool {
        self.support.namespaces && !self.confinement.network
    }

    /// Where the kernel lets the broker write. The broker is stricter than that.
    pub(super) fn kernel_writable(&self) -> Vec<PathBuf> {
        let confinement = &self.confinement;
        let writable = confinement.writable.iter().filter(|path| confinement.may_write(path));
        writable.chain(&confinement.checkouts).cloned().collect()
    }
}

/// A launcher's way to start commands, once it is confined.
///
/// A seccomp filter binds one thread and its descendants. So one thread starts the commands, and the broker's threads
/// stay free to make the calls that the filter stops.
pub(crate) struct ConfinedSpawner {
    commands: mpsc::Sender<Command>,
    children: mpsc::Receiver<io::Result<Child>>,
    broker: Option<Arc<Broker>>,
}

impl ConfinedSpawner {
    /// Confines this process, which must have no other thread yet, and starts the broker if there is to be one.
    pub fn new(mut setup: Setup) -> io::Result<Self> {
        let support = setup.support;
        if !support.broker {
            setup.confinement = setup.confinement.without_broker();
        }
        setup.confinement = setup.confinement.resolved();
        setup.confinement.writable.push("/dev/shm".into());
        if !setup.copied_caches.is_empty() {
            setup.confinement.writable.push(setup.confinement.caches.copies());
        }
        if support.namespaces {
            mounts::apply(&mut setup)?;
        }
        let readable =
            if support.namespaces { Vec::new() } else { restrict::freely_readable(&setup.confinement.unreadable) };
        restrict::confine_launcher(&setup)?;

        let setup = Arc::new(setup);
        let (commands, to_start) = mpsc::channel::<Command>();
        let (started, children) = mpsc::channel();
        let (filtered, listener) = mpsc::channel();
        let bind = {
            let setup = setup.clone();
            let readable = readable.clone();
            move || {
                restrict::confine_commands(&setup, &readable)
                    .and_then(|()| with_context("seccomp", filter::install(&support)))
            }
        };
        std::thread::Builder::new().spawn(move || {
            let _ = filtered.send(bind());
            for mut command in to_start {
                let child = command.spawn();
                // This closes our copies of the command's pipes.
                drop(command);
                let _ = started.send(child);
            }
        })?;
        let listener = listener.recv().map_err(io::Error::other)??;
        let broker = listener.map(|listener| Broker::start(setup, listener, readable)).transpose()?;
        Ok(Self { commands, children, broker })
    }

    /// Call this just before a command starts. Until [`Self::finish`], the broker asks the engine over `channel`, and
    /// lists changes in `touch_list`.
    pub fn begin(&self, channel: Option<OwnedFd>, touch_list: Option<OwnedFd>) {
        if let Some(broker) = &self.broker {
            broker.begin_command(channel, touch_list);
        }
    }

    /// Starts `command`. The broker lets it open `terminal` again, which is the one that it was given.
    pub fn spawn(&self, command: Command, terminal: Option<OwnedFd>) -> io::Result<Child> {
        if let Some(broker) = &self.broker
            && let Some(terminal) = terminal
        {
            broker.allow_terminal(terminal)?;
        }
        self.commands.send(command).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.children.recv().map_err(io::Error::other)?
    }

    /// Completes the command's list of changes. Call this just before reporting that the command has exited.
    pub fn before_exit_report(&self) {
        if let Some(broker) = &self.broker {
            broker.append_other_writers();
        }
    }

    /// Call this once the command and all that it started have ended.
    pub fn finish(&self) {
        if let Some(broker) = &self.broker {
            broker.end_command();
        }
    }
}

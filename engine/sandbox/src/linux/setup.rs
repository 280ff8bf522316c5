//! How a keeper confines itself, and starts its commands.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};

use serde::{Deserialize, Serialize};

use super::broker::Broker;
use super::overlay::Overlay;
use super::{Abilities, doing, filter, mounts, restrict};
use crate::Confinement;
use crate::caches::Cache;

/// What the engine tells a new keeper.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(super) abilities: Abilities,
    pub(super) confinement: Confinement,
    /// The warden has mounted these.
    pub(super) overlays: Vec<Overlay>,
    /// The caches that have no overlay. Their variables name the project's copies.
    pub(super) copied_caches: Vec<Cache>,
}

impl Setup {
    pub(super) fn has_own_network(&self) -> bool {
        self.abilities.namespaces && !self.confinement.network
    }

    /// Where the kernel lets the broker write. The broker is stricter than that.
    pub(super) fn kernel_writable(&self) -> Vec<PathBuf> {
        let confinement = &self.confinement;
        let writable = confinement.writable.iter().filter(|path| confinement.may_write(path));
        writable.chain(&confinement.checkouts).cloned().collect()
    }
}

/// A keeper's way to start commands, once it is confined.
///
/// A seccomp filter binds one thread and its descendants. So one thread starts the commands, and the broker's threads
/// stay free to make the calls that the filter stops.
pub(crate) struct Confined {
    commands: mpsc::Sender<Command>,
    children: mpsc::Receiver<io::Result<Child>>,
    broker: Option<Arc<Broker>>,
}

impl Confined {
    /// Binds this process, which must have no other thread yet.
    pub fn new(mut setup: Setup) -> io::Result<Self> {
        let abilities = setup.abilities;
        if !abilities.broker {
            setup.confinement = setup.confinement.without_broker();
        }
        setup.confinement = setup.confinement.resolved();
        setup.confinement.writable.push("/dev/shm".into());
        if !setup.copied_caches.is_empty() {
            setup.confinement.writable.push(setup.confinement.caches.copies());
        }
        if abilities.namespaces {
            mounts::apply(&mut setup)?;
        }
        let readable =
            if abilities.namespaces { Vec::new() } else { restrict::freely_readable(&setup.confinement.unreadable) };
        restrict::bind_keeper(&setup)?;

        let setup = Arc::new(setup);
        let (commands, to_start) = mpsc::channel::<Command>();
        let (started, children) = mpsc::channel();
        let (filtered, listener) = mpsc::channel();
        let bind = {
            let setup = setup.clone();
            let readable = readable.clone();
            move || {
                restrict::bind_commands(&setup, &readable).and_then(|()| doing("seccomp", filter::install(&abilities)))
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

    /// `line` leads to the command's supervisor.
    pub fn spawn(&self, command: Command, line: Option<OwnedFd>, touch_list: Option<OwnedFd>) -> io::Result<Child> {
        if let Some(broker) = &self.broker {
            broker.serve(line, touch_list);
        }
        self.commands.send(command).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.children.recv().map_err(io::Error::other)?
    }

    /// The command and all that it started have ended.
    pub fn finish(&self) {
        if let Some(broker) = &self.broker {
            broker.serve(None, None);
        }
    }
}

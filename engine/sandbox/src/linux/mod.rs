//! Linux: namespaces, Landlock and seccomp.
//!
//! A session's [`warden`] holds its process and network namespaces. Each keeper that the warden forks confines itself
//! once, and the commands that it starts inherit that for nothing.

mod mounts;
mod ports;
mod process;
mod restrict;
mod trash;
mod warden;

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
pub(crate) use process::{ADOPTS_ORPHANS, become_keeper, close_inherited_fds, signal_family};
use tokio::sync::OnceCell;
pub use trash::move_to_trash;
use warden::Warden;

use crate::unix::{self, Keeper, Shelf};
use crate::{Child, Confinement, Enforcement, Program};

/// The warden that [`enforcement`] started to find out, for the first sandbox that needs one.
static SPARE_WARDEN: Mutex<Option<Warden>> = Mutex::new(None);

/// What this system can enforce. The first call finds out by building a sandbox, which is then put to use.
pub async fn enforcement() -> &'static Enforcement {
    static KNOWN: OnceCell<Enforcement> = OnceCell::const_new();
    let find_out = || async {
        match Warden::start(false).await {
            Ok(warden) => {
                *SPARE_WARDEN.lock() = Some(warden);
                Enforcement::Full
            }
            Err(error) if restrict::landlock_can_stand_alone() => Enforcement::Partial(format!(
                "This system does not let mcode create namespaces ({error}). Commands still cannot write outside the \
                 workspace or use the network, but they can change .git/hooks and other protected files inside it, \
                 and loopback is off too."
            )),
            Err(error) => Enforcement::Unavailable(format!(
                "This system does not let mcode create namespaces ({error}), and lacks the Landlock of Linux 6.2."
            )),
        }
    };
    KNOWN.get_or_init(find_out).await
}

/// One session's confined commands. They share a loopback network, and can see and signal each other.
#[derive(Default)]
pub struct Sandbox {
    offline: OnceCell<Arc<Warden>>,
    online: OnceCell<Arc<Warden>>,
    idle: Mutex<(Setting, Shelf)>,
    ports: ports::Forwarder,
}

/// What a keeper was confined to. Mounts hold on to files, not names, so a file that was replaced needs new ones.
#[derive(Default, PartialEq)]
struct Setting {
    confinement: Arc<Confinement>,
    files: Vec<Option<(u64, Option<SystemTime>)>>,
}

impl Setting {
    fn of(confinement: &Arc<Confinement>) -> Self {
        // File systems hand a freed inode's number straight out again.
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.ino(), file.created().ok()));
        let listed = confinement.guarded().chain(&confinement.writable).map(PathBuf::as_path);
        let files = listed.chain(confinement.protected.iter().filter_map(|path| path.parent())).map(identity).collect();
        Self { confinement: confinement.clone(), files }
    }
}

impl Sandbox {
    pub async fn spawn(&self, mut program: Program, confinement: &Arc<Confinement>) -> io::Result<Child> {
        unix::connect_trash(&mut program, Some(confinement))?;
        let shelf = self.shelf_for(Setting::of(confinement));
        let keeper = match shelf.take() {
            Some(keeper) => keeper,
            None => Keeper::new(self.start_keeper(confinement.network).await?, Some(confinement)).await?,
        };
        keeper.launch(program, &shelf).await
    }

    /// Makes the ports on which confined servers listen now reachable on the machine's own loopback, and no others.
    pub async fn forward_ports(&self) {
        if let Some(warden) = self.offline.get() {
            self.ports.refresh(warden).await;
        }
    }

    fn shelf_for(&self, setting: Setting) -> Shelf {
        let mut idle = self.idle.lock();
        if idle.0 != setting {
            *idle = (setting, Shelf::default());
        }
        idle.1.clone()
    }

    async fn start_keeper(&self, network: bool) -> io::Result<tokio::net::UnixStream> {
        match enforcement().await {
            Enforcement::Full => {
                let start = || async {
                    let spare = SPARE_WARDEN.lock().take_if(|_| !network);
                    match spare {
                        Some(warden) => Ok(Arc::new(warden)),
                        None => Warden::start(network).await.map(Arc::new),
                    }
                };
                let warden = if network { &self.online } else { &self.offline };
                warden.get_or_try_init(start).await?.fork_keeper().await
            }
            Enforcement::Partial(_) => unix::start_helper(unix::KEEPER),
            Enforcement::Unavailable(reason) => Err(io::Error::other(reason.clone())),
        }
    }
}

pub(crate) fn run_helper(role: &OsStr, socket: std::os::unix::net::UnixStream) -> io::Result<()> {
    if role == warden::ROLE { warden::run(socket) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Binds this process, a keeper, and all that it starts.
pub(crate) fn confine(confinement: &Confinement, in_namespaces: bool) -> io::Result<()> {
    let mut confinement = confinement.resolved();
    confinement.writable.push("/dev/shm".into());
    if in_namespaces {
        confinement.writable.push("/dev/pts".into());
        mounts::apply(&confinement)?;
    }
    restrict::apply(&confinement, in_namespaces)
}

/// Adds what was being done to an error that would otherwise be a bare "Operation not permitted".
fn doing<T>(what: impl std::fmt::Display, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("{what}: {}", error.into())))
}

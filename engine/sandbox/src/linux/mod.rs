//! Linux: Landlock, seccomp and, where the system allows them, namespaces.
//!
//! A session's [`warden`] holds its process and network namespaces. Each keeper that the warden forks confines itself
//! once, and the commands that it starts inherit that for nothing. The keeper's [`broker`] makes their changes to
//! files and their connections for them, and asks the engine over a [`line`].

mod abilities;
mod broker;
mod filter;
mod line;
mod listeners;
mod loopback;
mod message;
mod mounts;
mod overlay;
mod ports;
mod process;
mod restrict;
mod setup;
mod trash;
mod warden;

use std::ffi::OsStr;
use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;

use self::abilities::{Abilities, SPARE_WARDEN};
pub use self::abilities::{enforcement, why_unavailable};
use self::line::Line;
use self::loopback::Loopback;
use self::overlay::{Overlay, Slot};
pub(crate) use self::process::{ADOPTS_ORPHANS, become_keeper, close_inherited_fds, signal_family};
pub(crate) use self::setup::{Confined, Setup};
pub use self::trash::move_to_trash;
use self::warden::Warden;
use crate::caches::store::{self, Claim};
use crate::caches::{Cache, Caches, links};
use crate::unix::{self, Keeper, Shelf};
use crate::{Child, Confinement, Program, Supervisor, Watched, proxy};

/// The proxy that commands are told of. Nothing listens there: the broker knows the address, and hands the connection
/// to the gateway of the command that made it.
const PROXY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(mcode_net::GATEWAY_ADDRESS, 3128));

/// One session's confined commands. They can reach each other's servers, and signal each other.
#[derive(Default)]
pub struct Sandbox {
    /// Commands that have the machine's network need other namespaces than those that do not.
    offline: OnceCell<Enclosure>,
    online: OnceCell<Enclosure>,
    idle: Mutex<(Fingerprint, Shelf)>,
    loopback: Arc<Loopback>,
}

/// A warden, and the caches that it was given.
struct Enclosure {
    warden: Arc<Warden>,
    overlays: Vec<Overlay>,
    copied_caches: Vec<Cache>,
    _claim: Option<Claim>,
    _slot: Option<Slot>,
}

/// What a keeper was confined to. Mounts and Landlock hold on to files, not names, so a new file needs a new keeper.
#[derive(Default, PartialEq)]
struct Fingerprint {
    confinement: Arc<Confinement>,
    files: Vec<Option<(u64, Option<SystemTime>)>>,
}

impl Fingerprint {
    fn of(confinement: &Arc<Confinement>, abilities: Abilities) -> Self {
        // File systems hand a freed inode's number straight out again.
        let identity = |path: &PathBuf| path.metadata().ok().map(|file| (file.ino(), file.created().ok()));
        let identities = |confinement: &Confinement| {
            confinement.guarded().chain(&confinement.writable).chain(&confinement.settings).map(identity).collect()
        };
        let files = if abilities.broker { identities(confinement) } else { identities(&confinement.without_broker()) };
        Self { confinement: confinement.clone(), files }
    }
}

impl Sandbox {
    /// Starts a program of mcode's own, which has nobody to ask.
    pub async fn spawn(&self, program: Program, confinement: &Arc<Confinement>) -> io::Result<Child> {
        self.start(program, confinement, None).await
    }

    pub async fn spawn_supervised(
        &self,
        program: Program,
        confinement: &Arc<Confinement>,
        supervisor: Arc<dyn Supervisor>,
    ) -> io::Result<Child> {
        self.start(program, confinement, Some(supervisor)).await
    }

    /// Makes the ports on which confined servers listen now reachable on the machine's own loopback, and no others.
    pub async fn forward_ports(&self) {
        self.loopback.forward_ports().await;
    }

    /// Connects to the server that one of this session's commands runs on `port` of localhost, if there is one.
    pub async fn connect_to_own(&self, port: u16) -> Option<TcpStream> {
        self.loopback.connect(port).await
    }

    async fn start(
        &self,
        mut program: Program,
        confinement: &Arc<Confinement>,
        supervisor: Option<Arc<dyn Supervisor>>,
    ) -> io::Result<Child> {
        let (abilities, enforcement) = abilities::find().await;
        if let Some(reason) = enforcement.why_unavailable() {
            return Err(io::Error::other(reason));
        }
        let enclosure = if confinement.network { &self.online } else { &self.offline };
        let enclosure = enclosure.get_or_try_init(|| self.enclose(confinement, *abilities)).await?;
        for cache in &enclosure.copied_caches {
            store::redirect(&mut program, &confinement.caches, cache);
        }
        unix::connect_trash(&mut program, Some(confinement), supervisor.clone())?;

        let mut proxy_port = None;
        if abilities.broker {
            program.line = Some(Line::open(self.loopback.clone(), supervisor)?);
            // Without a list, it is only not known what the command has changed.
            let touch_list = program.touch_list.as_ref().and_then(|list| list.create().ok());
            program.extra_fds.extend(touch_list.map(|file| (unix::wire::Launch::TOUCH_LIST, file.into())));
        } else if let Some(supervisor) = supervisor {
            proxy_port = supervise_without_broker(&*supervisor, confinement, &enclosure.warden).await?;
        }
        if !confinement.network {
            proxy::point_at(&mut program, proxy_port.as_ref().map_or(PROXY, |port| port.address));
        }

        let shelf = self.shelf_for(Fingerprint::of(confinement, *abilities));
        let keeper = match shelf.take() {
            Some(keeper) => keeper,
            None => {
                let setup = Setup {
                    abilities: *abilities,
                    confinement: Confinement::clone(confinement),
                    overlays: enclosure.overlays.clone(),
                    copied_caches: enclosure.copied_caches.clone(),
                };
                Keeper::new(enclosure.warden.fork_keeper().await?, Some(&setup)).await?
            }
        };
        Ok(keeper.launch(program, &shelf).await?.with_proxy_port(proxy_port))
    }

    fn shelf_for(&self, fingerprint: Fingerprint) -> Shelf {
        let mut idle = self.idle.lock();
        if idle.0 != fingerprint {
            *idle = (fingerprint, Shelf::default());
        }
        idle.1.clone()
    }

    async fn enclose(&self, confinement: &Confinement, abilities: Abilities) -> io::Result<Enclosure> {
        let spare = if confinement.network { None } else { SPARE_WARDEN.lock().take() };
        let warden = Arc::new(match spare {
            Some(warden) => warden,
            None => Warden::start(abilities.namespaces, confinement.network).await?,
        });
        if abilities.namespaces && !confinement.network {
            let _ = self.loopback.private.set(warden.clone());
        }
        let mut enclosure =
            Enclosure { warden, overlays: Vec::new(), copied_caches: Vec::new(), _claim: None, _slot: None };
        // Without a folder for them the caches are read-only, and the command is told so when it writes there.
        if !confinement.caches.folders.is_empty()
            && let Ok(claim) = Claim::of(&confinement.caches)
        {
            enclosure._claim = Some(claim);
            enclosure.provide_caches(confinement, abilities).await?;
        }
        Ok(enclosure)
    }
}

impl Enclosure {
    async fn provide_caches(&mut self, confinement: &Confinement, abilities: Abilities) -> io::Result<()> {
        let caches = &confinement.caches;
        if abilities.namespaces
            && let Ok(slot) = Slot::take(caches)
        {
            let wanted = coverable(caches).map(|cache| slot.overlay_for(cache)).collect();
            self.overlays = self.warden.mount_overlays(wanted).await?;
            self._slot = Some(slot);
        }
        let is_overlaid =
            |cache: &&Cache| self.overlays.iter().any(|overlay| cache.shared.starts_with(&overlay.shared));
        self.copied_caches = caches.folders.iter().filter(|cache| !is_overlaid(cache)).cloned().collect();
        let existing: Vec<_> = self.copied_caches.iter().filter(|cache| cache.shared.exists()).cloned().collect();
        if existing.is_empty() {
            return Ok(());
        }
        let confinement = confinement.clone();
        mcode_host::blocking(move || {
            let is_linkable = |path: &Path| {
                let is_kept_apart = confinement.has_rule_within_cache(path) && path.is_dir();
                let is_hidden = confinement.unreadable.iter().any(|hidden| hidden == path);
                // Only the broker can copy a linked folder when it is written to.
                !is_hidden && !is_kept_apart && (abilities.broker || path.is_file())
            };
            existing.iter().for_each(|cache| links::fill(&confinement.caches, cache, is_linkable));
        })
        .await;
        Ok(())
    }
}

/// The caches that exist and lie in no other. Many tools ignore the variable of the system's cache, so that is made.
fn coverable(caches: &Caches) -> impl Iterator<Item = &Cache> {
    if let Some(system) = caches.folders.iter().find(|cache| cache.variable == "XDG_CACHE_HOME") {
        let _ = std::fs::create_dir(&system.shared);
    }
    let is_covered = |index: usize, cache: &Cache| {
        let mut others = caches.folders.iter().enumerate();
        others.any(|(other_index, other)| {
            cache.shared.starts_with(&other.shared) && (cache.shared != other.shared || other_index < index)
        })
    };
    let outermost = caches.folders.iter().enumerate().filter(move |(index, cache)| !is_covered(*index, cache));
    outermost.map(|(_, cache)| cache).filter(|cache| cache.shared.is_dir())
}

/// Mounts guard the settings that exist, so the missing ones are checked afterwards. The proxy needs a real port.
async fn supervise_without_broker(
    supervisor: &dyn Supervisor,
    confinement: &Confinement,
    warden: &Warden,
) -> io::Result<Option<mcode_net::Listener>> {
    for missing in confinement.settings.iter().filter(|setting| !setting.exists()) {
        supervisor.will_change(Watched::Setting(missing.clone())).await;
    }
    if confinement.network {
        return Ok(None);
    }
    let socket = warden.socket(false).await?;
    socket.bind((mcode_net::GATEWAY_ADDRESS, 0).into())?;
    supervisor.gateway().listen_on(socket.listen(libc::SOMAXCONN as u32)?).map(Some)
}

pub(crate) fn run_helper(role: &OsStr, socket: std::os::unix::net::UnixStream) -> io::Result<()> {
    if role == warden::ROLE { warden::run(socket) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Adds what was being done to an error that would otherwise be a bare "Operation not permitted".
fn doing<T>(what: impl std::fmt::Display, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("{what}: {}", error.into())))
}

//! Linux: Landlock, seccomp and, where the system allows them, namespaces.
//!
//! A session's [`init`] process holds its process and network namespaces. Each launcher that the init process forks confines itself
//! once, and the commands that it starts inherit that for nothing. The launcher's [`broker`] makes their changes to
//! files and their connections for them, and asks the engine over a [`channel`].

mod broker;
mod channel;
mod filter;
mod init;
pub(crate) mod lease;
mod listeners;
mod loopback;
mod message;
mod mounts;
mod overlay;
mod ports;
mod process;
mod restrict;
mod setup;
mod support;
mod trash;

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

use self::channel::BrokerChannel;
use self::init::{InitProcess, IpVersion, Namespaces};
use self::loopback::Loopback;
use self::overlay::{LayerSlot, Overlay};
pub(crate) use self::process::{ADOPTS_ORPHANS, become_launcher, close_inherited_fds, signal_descendants};
pub(crate) use self::setup::{ConfinedSpawner, Setup};
use self::support::{KernelSupport, SPARE_INIT};
pub use self::support::{enforcement, lists_touches, why_unavailable};
pub use self::trash::move_to_trash;
use crate::caches::store::{self, CacheLock};
use crate::caches::{Cache, Caches, links};
use crate::unix::{self, IdleLaunchers, Launcher};
use crate::{AuditedChange, Child, Confinement, Program, Refusal, Supervisor, proxy};

/// The proxy that commands are told of. Nothing listens there: the broker knows the address, and hands the connection
/// to the gateway of the command that made it.
const PROXY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(mcode_net::GATEWAY_ADDRESS, 3128));

/// One session's confined commands. They can reach each other's servers, and signal each other.
#[derive(Default)]
pub struct Sandbox {
    /// Commands that have the machine's network need other namespaces than those that do not.
    offline: OnceCell<Instance>,
    online: OnceCell<Instance>,
    idle: Mutex<(Fingerprint, IdleLaunchers)>,
    loopback: Arc<Loopback>,
    /// Is set once the warm-up has ended, or a command has started without one.
    warmed_up: OnceCell<()>,
}

/// A running init process with its namespaces, and the way in which each cache is provided there.
struct Instance {
    support: KernelSupport,
    init: Arc<InitProcess>,
    overlays: Vec<Overlay>,
    copied_caches: Vec<Cache>,
    _cache_lock: Option<CacheLock>,
    _slot: Option<LayerSlot>,
}

/// What a launcher was confined to. Mounts and Landlock rules stick to files, not to names. So when a guarded file is
/// created or replaced, the fingerprint changes and a new launcher is started.
#[derive(Default, PartialEq)]
struct Fingerprint {
    confinement: Arc<Confinement>,
    /// The inode and the time of creation of each listed path, or `None` where there is no file.
    files: Vec<Option<(u64, Option<SystemTime>)>>,
}

impl Fingerprint {
    fn of(confinement: &Arc<Confinement>, support: KernelSupport) -> Self {
        // File systems hand a freed inode's number straight out again.
        let identity = |path: &PathBuf| path.metadata().ok().map(|file| (file.ino(), file.created().ok()));
        let identities = |confinement: &Confinement| {
            confinement.guarded().chain(&confinement.writable).chain(&confinement.settings).map(identity).collect()
        };
        let files = if support.broker { identities(confinement) } else { identities(&confinement.without_broker()) };
        Self { confinement: confinement.clone(), files }
    }
}

impl Sandbox {
    /// Starts a confined program that has no supervisor, so that whatever would need an answer is refused.
    pub async fn spawn(&self, program: Program, confinement: &Arc<Confinement>) -> io::Result<Child> {
        self.start(program, confinement, None).await
    }

    /// Starts a confined program. `supervisor` decides its connections, and whatever else the confinement leaves open.
    pub async fn spawn_supervised(
        &self,
        program: Program,
        confinement: &Arc<Confinement>,
        supervisor: Arc<dyn Supervisor>,
    ) -> io::Result<Child> {
        self.start(program, confinement, Some(supervisor)).await
    }

    /// Starts the sandbox ahead of the session's first command, so that the command need not wait for that. It does
    /// nothing from then on. An error is left for the command to run into and report.
    pub async fn warm_up(&self, confinement: &Arc<Confinement>) {
        let start_launcher = || async {
            let Ok(instance) = self.instance_for(confinement).await else { return };
            // The fingerprint is taken first, so that a file which changes during the set-up makes it differ.
            let idle = self.idle_launchers_for(Fingerprint::of(confinement, instance.support));
            if let Ok(launcher) = instance.start_launcher(confinement).await {
                idle.put(launcher);
            }
        };
        self.warmed_up.get_or_init(start_launcher).await;
    }

    /// Makes the ports on which confined servers listen now reachable on the machine's own loopback, and no others.
    pub async fn forward_ports(&self) {
        self.loopback.forward_ports().await;
    }

    /// The ports that are forwarded, now and after each change.
    pub fn forwarded_ports(&self) -> tokio::sync::watch::Receiver<Vec<crate::ForwardedPort>> {
        self.loopback.forwarder.forwarded.subscribe()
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
        // This waits for a warm-up that is under way.
        self.warmed_up.get_or_init(|| async {}).await;
        let instance = self.instance_for(confinement).await?;
        let support = instance.support;
        for cache in &instance.copied_caches {
            store::redirect(&mut program, &confinement.caches, cache);
        }
        unix::connect_trash(&mut program, Some(confinement), supervisor.clone())?;

        let mut proxy_port = None;
        if support.broker {
            program.broker_channel = Some(BrokerChannel::open(self.loopback.clone(), supervisor)?);
            // If the list cannot be created, the command still runs, and its changes count as unknown.
            let touch_list = program.touch_list.as_ref().and_then(|list| list.create().ok());
            program.extra_fds.extend(touch_list.map(|file| (unix::wire::Launch::TOUCH_LIST, file.into())));
        } else if let Some(supervisor) = supervisor {
            proxy_port = supervise_without_broker(&*supervisor, confinement, &instance.init).await?;
        }
        if !confinement.network {
            proxy::point_at(&mut program, proxy_port.as_ref().map_or(PROXY, |port| port.address));
        }

        let idle = self.idle_launchers_for(Fingerprint::of(confinement, support));
        let child = idle.launch(program, || instance.start_launcher(confinement)).await?;
        Ok(child.with_proxy_port(proxy_port))
    }

    /// The instance in which commands with this confinement run. It is started on first use.
    async fn instance_for(&self, confinement: &Confinement) -> io::Result<&Instance> {
        let (support, enforcement) = support::find().await;
        if let Some(reason) = enforcement.why_unavailable() {
            return Err(io::Error::other(reason));
        }
        let instance = if confinement.network { &self.online } else { &self.offline };
        instance.get_or_try_init(|| self.start_instance(confinement, *support)).await
    }

    /// The idle launchers with this fingerprint. Those with any other are dropped, which ends them.
    fn idle_launchers_for(&self, fingerprint: Fingerprint) -> IdleLaunchers {
        let mut idle = self.idle.lock();
        if idle.0 != fingerprint {
            *idle = (fingerprint, IdleLaunchers::default());
        }
        idle.1.clone()
    }

    /// Starts the init process and sets up the caches. This happens once, before the session's first command.
    async fn start_instance(&self, confinement: &Confinement, support: KernelSupport) -> io::Result<Instance> {
        let namespaces = match (support.namespaces, confinement.network) {
            (false, _) => Namespaces::None,
            (true, true) => Namespaces::AllButNetwork,
            (true, false) => Namespaces::All,
        };
        let spare = if namespaces == Namespaces::All { SPARE_INIT.lock().take() } else { None };
        let init = Arc::new(match spare {
            Some(init) => init,
            None => InitProcess::start(namespaces).await?,
        });
        if namespaces == Namespaces::All {
            let _ = self.loopback.private.set(init.clone());
        }
        let mut instance =
            Instance { support, init, overlays: Vec::new(), copied_caches: Vec::new(), _cache_lock: None, _slot: None };
        // Without a folder for them the caches are read-only, and the command is told so when it writes there.
        if !confinement.caches.folders.is_empty()
            && let Ok(cache_lock) = CacheLock::acquire(&confinement.caches)
        {
            instance._cache_lock = Some(cache_lock);
            instance.provide_caches(confinement).await?;
        }
        Ok(instance)
    }
}

impl Instance {
    async fn start_launcher(&self, confinement: &Confinement) -> io::Result<Launcher> {
        let setup = Setup {
            support: self.support,
            confinement: confinement.clone(),
            overlays: self.overlays.clone(),
            copied_caches: self.copied_caches.clone(),
        };
        Launcher::new(self.init.fork_launcher().await?, Some(&setup)).await
    }

    /// Mounts an overlay for each cache that can have one, and prepares the project's copy of each of the others.
    async fn provide_caches(&mut self, confinement: &Confinement) -> io::Result<()> {
        let support = self.support;
        let caches = &confinement.caches;
        if support.namespaces
            && let Ok(slot) = LayerSlot::take(caches)
        {
            let wanted = caches_to_overlay(caches).map(|cache| slot.overlay_for(cache)).collect();
            self.overlays = self.init.mount_overlays(wanted).await?;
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
                let works_as_link = support.broker || path.is_file();
                works_as_link && !is_hidden && !is_kept_apart
            };
            existing.iter().for_each(|cache| links::fill(&confinement.caches, cache, is_linkable));
        })
        .await;
        Ok(())
    }
}

/// The caches to mount overlays on: those that exist and lie in no other. `~/.cache` is created if it is missing,
/// because many tools ignore its variable and so could not use a copy.
fn caches_to_overlay(caches: &Caches) -> impl Iterator<Item = &Cache> {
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

/// Does what a broker would: has the settings that do not exist yet audited, since no mount can guard those, and opens
/// a port for the proxy. Returns that port, or `None` if the command has the machine's network.
async fn supervise_without_broker(
    supervisor: &dyn Supervisor,
    confinement: &Confinement,
    init: &InitProcess,
) -> io::Result<Option<mcode_net::Listener>> {
    supervisor.refused(Refusal::Unknown);
    for missing in confinement.settings.iter().filter(|setting| !setting.exists()) {
        supervisor.will_change(AuditedChange::UnguardedSetting(missing.clone())).await;
    }
    if confinement.network {
        return Ok(None);
    }
    let socket = init.socket(IpVersion::V4).await?;
    socket.bind((mcode_net::GATEWAY_ADDRESS, 0).into())?;
    supervisor.gateway().listen_on(socket.listen(libc::SOMAXCONN as u32)?).map(Some)
}

pub(crate) fn run_helper(role: &OsStr, socket: std::os::unix::net::UnixStream) -> io::Result<()> {
    if role == init::ROLE { init::run(socket) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Adds what was being done to an error that would otherwise be a bare "Operation not permitted".
fn with_context<T>(what: impl std::fmt::Display, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("{what}: {}", error.into())))
}

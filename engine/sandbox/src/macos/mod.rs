//! macOS: Seatbelt, through the system's `sandbox-exec`. On another Unix that is missing, and nothing is enforced.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use mcode_host::path::resolve;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;

use crate::caches::store::{self, CacheLock};
use crate::caches::{Cache, links};
use crate::seatbelt::services::{Port, Protocol, Services};
use crate::seatbelt::{self, Profile, environment};
use crate::{Child, Confinement, Enforcement, Program, Refusal, RunLimits, Supervisor, proxy, unix};

/// An orphan goes to `launchd`, so a launcher knows its program's family only as a process group.
pub(crate) const ADOPTS_ORPHANS: bool = false;

const TRIAL_LIMITS: RunLimits = RunLimits { timeout: std::time::Duration::from_secs(30), max_output_bytes: 300 };

/// Seatbelt does not report what a command changes.
pub async fn lists_touches() -> bool {
    false
}

/// What this system can enforce. The first call finds out by running a program under our own profile.
pub async fn enforcement() -> &'static Enforcement {
    static KNOWN: OnceCell<Enforcement> = OnceCell::const_new();
    let find_out = || async {
        // With a checkout, the profile has each kind of rule that a system might not know.
        let folders = vec![std::env::temp_dir()];
        let trial = Arc::new(Confinement { writable: folders.clone(), checkouts: folders, ..Confinement::default() });
        let sandbox = Sandbox::default();
        let run =
            async { sandbox.spawn(Program::new("/usr/bin/true"), &trial).await?.communicate(&[], TRIAL_LIMITS).await };
        match run.await {
            Ok(output) if output.status.success() => Enforcement::Full,
            Ok(output) => {
                let cause = format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
                Enforcement::Unavailable(format!("sandbox-exec does not work here ({cause})."))
            }
            Err(error) => Enforcement::Unavailable(format!("sandbox-exec does not start here ({error}).")),
        }
    };
    KNOWN.get_or_init(find_out).await
}

pub async fn why_unavailable() -> Option<&'static str> {
    enforcement().await.why_unavailable()
}

/// One session's confined commands. They use the machine's own loopback.
#[derive(Default)]
pub struct Sandbox {
    /// Holds `None` if the project's caches have no folder.
    caches: OnceLock<Option<CacheLock>>,
    /// The commands' `TMPDIR`.
    own_folder: OnceLock<PathBuf>,
    /// The process groups of the commands that may still run.
    groups: Mutex<Vec<u32>>,
}

impl Sandbox {
    /// Starts a confined program that has no supervisor, so that whatever would need an answer is refused.
    pub async fn spawn(&self, program: Program, confinement: &Arc<Confinement>) -> io::Result<Child> {
        self.start(program, confinement, None).await
    }

    pub async fn spawn_supervised(
        &self,
        program: Program,
        confinement: &Arc<Confinement>,
        supervisor: Arc<dyn Supervisor>,
    ) -> io::Result<Child> {
        supervisor.refused(Refusal::Unknown);
        self.start(program, confinement, Some(&*supervisor)).await
    }

    async fn start(
        &self,
        mut program: Program,
        confinement: &Arc<Confinement>,
        supervisor: Option<&dyn Supervisor>,
    ) -> io::Result<Child> {
        let mut profile = Profile {
            confinement: seatbelt::enforceable(confinement),
            own_folder: self.own_folder()?.to_owned(),
            has_terminal: program.has_terminal,
            ..Profile::default()
        };
        self.provide_folders(&mut program, &mut profile);
        let services = Services::list(&self.running_groups()).await?;
        profile.sort_services(&services, |destination| supervisor.is_some_and(|it| it.allows_unasked(destination)));

        let mut proxy_port = None;
        if !confinement.network {
            environment::keep_java_on_ipv4(&mut program);
            // The gateway starts after the listing, so it is not among the closed ports.
            if let Some(supervisor) = supervisor {
                let port = proxy_port.insert(supervisor.gateway().listen().await?);
                proxy::point_at(&mut program, port.address);
                profile.has_gateway = true;
            }
        }
        program.words.splice(..0, profile.command());
        let child = unix::spawn_with(program, Some(confinement)).await?;
        self.groups.lock().push(child.id());
        Ok(child.with_proxy_port(proxy_port))
    }

    /// Makes the session's temporary folder if it is missing, as it is after the system has cleaned `/tmp`.
    fn own_folder(&self) -> io::Result<&Path> {
        // It lies in `/tmp` because a socket's whole path has to fit in 104 bytes.
        let name = || resolve(Path::new("/tmp")).join(format!("mcode-{:x}", fastrand::u64(..)));
        let folder = self.own_folder.get_or_init(name);
        mcode_host::platform::create_private_dir(folder)?;
        Ok(folder)
    }

    /// Gives `program` its temporary folder and its caches.
    fn provide_folders(&self, program: &mut Program, profile: &mut Profile) {
        let confinement = &mut profile.confinement;
        program.environment.insert("TMPDIR".into(), profile.own_folder.clone().into());
        confinement.writable.push(profile.own_folder.clone());
        if self.caches.get_or_init(|| provide_caches(confinement)).is_none() {
            return environment::move_caches(program, &profile.own_folder);
        }
        confinement.writable.push(confinement.caches.copies());
        for cache in copied_caches(confinement) {
            store::redirect(program, &confinement.caches, cache);
        }
        environment::move_caches(program, &confinement.caches.copies());
    }

    fn running_groups(&self) -> Vec<u32> {
        let is_running = |leader: Pid| rustix::process::test_kill_process_group(leader).is_ok();
        let mut groups = self.groups.lock();
        groups.retain(|&group| Pid::from_raw(group.cast_signed()).is_some_and(is_running));
        groups.clone()
    }

    /// Runs the trial of `sandbox-exec`, which is the only slow part of a first command here.
    pub async fn warm_up(&self, _confinement: &Arc<Confinement>) {
        enforcement().await;
    }

    /// Does nothing, because commands use the machine's own loopback here.
    pub async fn forward_ports(&self) {}

    /// The list is always empty, and its sender is gone.
    pub fn forwarded_ports(&self) -> tokio::sync::watch::Receiver<Vec<crate::ForwardedPort>> {
        tokio::sync::watch::channel(Vec::new()).1
    }

    /// Connects to the server that one of this session's commands runs on `port` of localhost, if there is one.
    pub async fn connect_to_own(&self, port: u16) -> Option<TcpStream> {
        let groups = self.running_groups();
        if groups.is_empty() {
            return None;
        }
        if !Services::list(&groups).await.ok()?.is_own(Port { protocol: Protocol::Tcp, number: port }) {
            return None;
        }
        let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
        TcpStream::connect(&addresses[..]).await.ok()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // A folder with files in it stays, as they would in the user's own temporary folder.
        if let Some(folder) = self.own_folder.get() {
            let _ = std::fs::remove_dir(folder);
        }
    }
}

/// The caches of which the project gets a copy. Here a copy starts with only the user's settings files, so the folders
/// of installed programs are left out.
fn copied_caches(confinement: &Confinement) -> impl Iterator<Item = &Cache> {
    let holds_programs = |cache: &Cache| ["RUSTUP_HOME", "XDG_DATA_HOME"].contains(&cache.variable.as_str());
    confinement.caches.folders.iter().filter(move |cache| !holds_programs(cache))
}

fn provide_caches(confinement: &Confinement) -> Option<CacheLock> {
    copied_caches(confinement).next()?;
    let cache_lock = CacheLock::acquire(&confinement.caches).ok()?;
    // Files whose names start with a dot are locks, which a tool has to write.
    let is_setting =
        |path: &Path| path.is_file() && path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] != b'.');
    for cache in copied_caches(confinement) {
        links::fill(&confinement.caches, cache, is_setting);
    }
    Some(cache_lock)
}

pub(crate) fn become_launcher() -> io::Result<()> {
    Ok(())
}

/// Seatbelt binds each program as it starts, so no launcher is asked to confine itself.
#[derive(Serialize, Deserialize)]
pub(crate) enum Setup {}

pub(crate) enum ConfinedSpawner {}

impl ConfinedSpawner {
    pub fn new(setup: Setup) -> io::Result<Self> {
        match setup {}
    }

    pub fn begin(&self, _channel: Option<OwnedFd>, _touch_list: Option<OwnedFd>) {}

    pub fn spawn(&self, _: std::process::Command, _terminal: Option<OwnedFd>) -> io::Result<std::process::Child> {
        match *self {}
    }

    pub fn before_exit_report(&self) {}

    pub fn finish(&self) {}
}

pub(crate) fn run_helper(_role: &OsStr, _: UnixStream) -> io::Result<()> {
    Err(io::ErrorKind::InvalidInput.into())
}

/// Whatever started mcode may have left descriptors open, and each would be a way out of the sandbox.
pub(crate) fn close_inherited_fds() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: a helper calls this before it owns any descriptor above stderr, and the listing's own is closed.
        unsafe { libc::close(fd) };
    }
}

pub(crate) fn signal_descendants(leader: Pid, signals: &[Signal]) {
    for &signal in signals {
        let _ = rustix::process::kill_process_group(leader, signal);
    }
}

pub fn move_to_trash(path: &Path) -> io::Result<()> {
    // The path was judged by its spelling.
    if mcode_host::path::resolve_parent(path) != path {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    #[cfg_attr(not(target_os = "macos"), expect(unused_mut))]
    let mut trash = trash::TrashContext::default();
    // The default goes through Finder, which may stop to ask.
    #[cfg(target_os = "macos")]
    trash::macos::TrashContextExtMacos::set_delete_method(&mut trash, trash::macos::DeleteMethod::NsFileManager);
    trash.delete(path).map_err(io::Error::other)
}

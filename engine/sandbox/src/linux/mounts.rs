//! The file system as a confined command sees it: read-only, with the confinement's paths mounted over it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, move_mount, open_tree, unmount,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::{KernelSupport, Setup, with_context};
use crate::Confinement;

/// The only devices in the sandbox's `/dev`. A disk would give away every hidden file, and the user's terminal would
/// accept injected keystrokes.
pub(super) const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

/// Gives a new mount namespace a `/proc` and a `/dev` of its own.
pub(super) fn replace_system_folders() -> io::Result<()> {
    with_context(
        "making mounts private",
        mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE),
    )?;
    let inert = MountFlags::NOSUID | MountFlags::NODEV;
    with_context("mounting /proc", mount("proc", "/proc", "proc", inert | MountFlags::NOEXEC, None))?;

    let devices =
        DEVICES.iter().filter(|path| Path::new(path).exists()).map(|path| Ok((path, copy_of(path.as_ref())?)));
    let devices = devices.collect::<io::Result<Vec<_>>>()?;
    with_context("mounting /dev", mount("tmpfs", "/dev", "tmpfs", inert, c"mode=755"))?;
    for (path, device) in devices {
        File::create(path)?;
        // Also proves, before any command depends on it, that the kernel has this call (Linux 5.12).
        with_context("mount_setattr", restrict(&device, MountAttrFlags::MOUNT_ATTR_RDONLY))?;
        attach(&device, path.as_ref())?;
    }
    fs::create_dir("/dev/shm")?;
    with_context("mounting /dev/shm", mount("tmpfs", "/dev/shm", "tmpfs", inert, c"mode=1777"))?;
    fs::create_dir("/dev/pts")?;
    with_context("mounting /dev/pts", mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"ptmxmode=666"))?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }
    Ok(())
}

/// What to mount at one path.
enum Mount {
    /// A copy of the real files, made before anything was mounted over them.
    Writable(OwnedFd),
    ReadOnly(OwnedFd),
    Hidden,
}

/// Moves this process to a mount namespace of its own that enforces `setup`, whose confinement is resolved.
///
/// The caches that got an overlay are added to the confinement's writable folders.
pub(super) fn apply(setup: &mut Setup) -> io::Result<()> {
    // SAFETY: this does not unshare the table of descriptors.
    with_context("unshare", unsafe { unshare_unsafe(UnshareFlags::NEWNS) })?;
    let mut plan = take_overlays(setup)?;
    let overlaid: Vec<_> = plan.keys().cloned().collect();

    // Git may write the whole checkout, so the mounts allow that, and the broker refuses it to other programs.
    let mut allowed = setup.confinement.clone();
    allowed.writable.extend(setup.confinement.checkouts.iter().cloned());
    add_writable(&mut plan, &allowed, setup.support)?;
    allowed.writable.extend(overlaid.iter().cloned());
    add_guarded(&mut plan, &allowed)?;

    let root = Path::new("/");
    if !allowed.may_write(root) {
        with_context("making / read-only", restrict(File::open(root)?, MountAttrFlags::MOUNT_ATTR_RDONLY))?;
    }
    for (path, planned) in plan {
        // What lies in a hidden folder is gone by the time its turn comes.
        if exists(&path) {
            with_context(path.display(), planned.mount_at(&path))?;
        }
    }
    setup.confinement.writable.extend(overlaid);
    Ok(())
}

/// The mounts to make. In the order of its keys, a folder comes before what is in it.
type MountPlan = BTreeMap<PathBuf, Mount>;

/// Takes each overlay from where the init process mounted it, and plans to mount it over the user's cache.
fn take_overlays(setup: &Setup) -> io::Result<MountPlan> {
    let mut plan = MountPlan::new();
    for overlay in &setup.overlays {
        let layered = copy_of(&overlay.view())?;
        // If it also stayed where it is, it would show the files that are hidden at the cache's own path.
        with_context("unmounting an overlay", unmount(overlay.view(), UnmountFlags::DETACH))?;
        if !setup.confinement.may_write(&overlay.shared) {
            plan.insert(overlay.shared.clone(), Mount::Writable(layered));
        }
    }
    Ok(plan)
}

/// Plans a mount for each writable folder, so that it stays writable when the rest becomes read-only.
fn add_writable(plan: &mut MountPlan, allowed: &Confinement, support: KernelSupport) -> io::Result<()> {
    let outermost = allowed.writable.iter().filter(|path| !is_in_writable_folder(path, allowed));
    let mut paths: Vec<_> = outermost.map(PathBuf::as_path).collect();
    if !support.broker {
        // A mount point cannot be renamed. Without one on each folder above it, a guarded file could be swapped out.
        paths.extend(allowed.guarded().chain(&allowed.writable).flat_map(|path| path.ancestors()));
    }
    paths.retain(|path| *path != "/" && allowed.may_write(path));
    paths.push(Path::new("/dev/pts"));
    for path in paths.into_iter().filter(|path| exists(path)) {
        plan.insert(path.to_owned(), Mount::Writable(copy_of(path)?));
    }
    Ok(())
}

/// Plans a read-only mount for each protected path within a writable folder, and a mount that hides each unreadable one.
fn add_guarded(plan: &mut MountPlan, allowed: &Confinement) -> io::Result<()> {
    let system = ["/dev", "/proc", "/sys"].map(PathBuf::from);
    for path in allowed.protected.iter().chain(&system) {
        if exists(path) && is_in_writable_folder(path, allowed) {
            plan.insert(path.clone(), Mount::ReadOnly(copy_of(path)?));
        }
    }
    plan.extend(allowed.unreadable.iter().filter(|path| !path.is_symlink()).map(|path| (path.clone(), Mount::Hidden)));
    Ok(())
}

fn is_in_writable_folder(path: &Path, allowed: &Confinement) -> bool {
    path.parent().is_some_and(|parent| allowed.may_write(parent))
}

/// Unlike [`Path::exists`], this holds for a link whose target is missing.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

impl Mount {
    fn mount_at(self, path: &Path) -> io::Result<()> {
        let read_only = |copy: OwnedFd, more| {
            restrict(&copy, MountAttrFlags::MOUNT_ATTR_RDONLY | more)?;
            attach(&copy, path)
        };
        match self {
            Self::Writable(copy) => attach(&copy, path),
            Self::ReadOnly(copy) => read_only(copy, MountAttrFlags::empty()),
            Self::Hidden if path.is_dir() => Ok(mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, c"mode=0")?),
            // Not even root can open a device on a mount that forbids them.
            Self::Hidden => read_only(copy_of(Path::new("/dev/null"))?, MountAttrFlags::MOUNT_ATTR_NODEV),
        }
    }
}

/// A detached copy of the mounts at and under `path`.
fn copy_of(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    with_context(path.display(), open_tree(CWD, path, flags | OpenTreeFlags::AT_SYMLINK_NOFOLLOW))
}

fn attach(copy: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Sets `flags` on a mount and on all under it.
fn restrict(tree: impl AsFd, flags: MountAttrFlags) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: flags.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let fd = tree.as_fd().as_raw_fd();
    let how = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path and `change` outlive the call, and the size is that of `change`.
    match unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), how, &change, size_of_val(&change)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

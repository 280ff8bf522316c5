//! The file system as a confined command sees it: read-only, with the confinement's paths mounted over it.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change, move_mount,
    open_tree,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::doing;
use crate::Confinement;

/// The only devices inside. A disk would give away every hidden file, and a terminal takes keystrokes.
pub(super) const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

/// The search for FIFOs gives up after this many names.
const MAX_SEARCHED: usize = 100_000;

/// Gives a new mount namespace a `/proc` and a `/dev` of its own.
pub(super) fn replace_system_folders() -> io::Result<()> {
    doing("making mounts private", mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE))?;
    let inert = MountFlags::NOSUID | MountFlags::NODEV;
    doing("mounting /proc", mount("proc", "/proc", "proc", inert | MountFlags::NOEXEC, None))?;

    let devices =
        DEVICES.iter().filter(|path| Path::new(path).exists()).map(|path| Ok((path, copy_of(path.as_ref())?)));
    let devices = devices.collect::<io::Result<Vec<_>>>()?;
    doing("mounting /dev", mount("tmpfs", "/dev", "tmpfs", inert, c"mode=755"))?;
    for (path, device) in devices {
        File::create(path)?;
        // Also proves, before any command depends on it, that the kernel has this call (Linux 5.12).
        doing("mount_setattr", restrict(&device, MountAttrFlags::MOUNT_ATTR_RDONLY))?;
        attach(&device, path.as_ref())?;
    }
    fs::create_dir("/dev/shm")?;
    doing("mounting /dev/shm", mount("tmpfs", "/dev/shm", "tmpfs", inert, c"mode=1777"))?;
    fs::create_dir("/dev/pts")?;
    doing("mounting /dev/pts", mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"ptmxmode=666"))?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    ["stdin", "stdout", "stderr"]
        .iter()
        .enumerate()
        .try_for_each(|(number, name)| symlink(format!("fd/{number}"), format!("/dev/{name}")))
}

enum Cover {
    /// A copy made while the path was still writable.
    Writable(OwnedFd),
    ReadOnly,
    Hidden,
}

/// Moves this process to a mount namespace of its own that enforces `confinement`, which is resolved.
pub(super) fn apply(confinement: &Confinement) -> io::Result<()> {
    // SAFETY: this does not unshare the table of descriptors.
    doing("unshare", unsafe { unshare_unsafe(UnshareFlags::NEWNS) })?;
    let exists = |path: &&Path| path.symlink_metadata().is_ok();
    let (root, fifos) = (Path::new("/"), exposed_fifos(confinement));

    // In this order a folder comes before what is in it.
    let mut covers = BTreeMap::new();
    // A mount point cannot be renamed. Without one on each folder above it, a guarded file could be swapped out.
    let folders = confinement.guarded().chain(&confinement.writable).flat_map(|path| path.ancestors());
    for path in folders.filter(|path| *path != root && confinement.may_write(path)).filter(exists) {
        if !covers.contains_key(path) {
            covers.insert(path, Cover::Writable(copy_of(path)?));
        }
    }
    let exposed = |path: &&Path| path.parent().is_some_and(|parent| confinement.may_write(parent));
    let protected = confinement.guarded().map(AsRef::as_ref).chain(["/dev", "/proc", "/sys"].map(Path::new));
    covers.extend(protected.filter(exposed).filter(exists).map(|path| (path, Cover::ReadOnly)));
    let hidden = confinement.unreadable.iter().chain(&fifos).map(AsRef::as_ref).filter(exists);
    let hidden = hidden.filter(|path| !path.is_symlink());
    covers.extend(hidden.map(|path| (path, Cover::Hidden)));

    if !confinement.may_write(root) {
        doing("making / read-only", restrict(File::open(root)?, MountAttrFlags::MOUNT_ATTR_RDONLY))?;
    }
    // What lies in a hidden folder is gone by the time its turn comes.
    for (path, cover) in covers.into_iter().filter(|(path, _)| exists(path)) {
        doing(path.display(), cover.put_on(path))?;
    }
    Ok(())
}

/// The FIFOs in protected folders that lie within writable ones.
///
/// A read-only mount does not stop a write to a FIFO, and Landlock cannot take back a right that a folder above has.
fn exposed_fifos(confinement: &Confinement) -> Vec<PathBuf> {
    let is_exposed = |path: &&PathBuf| path.parent().is_some_and(|parent| confinement.may_write(parent));
    let mut folders: VecDeque<_> = confinement.protected.iter().filter(is_exposed).cloned().collect();
    let (mut fifos, mut left) = (Vec::new(), MAX_SEARCHED);
    while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
        if folder.is_symlink() || confinement.may_write(&folder) || confinement.unreadable.contains(&folder) {
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten().take(left) {
            left -= 1;
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push_back(entry.path()),
                Ok(kind) if kind.is_fifo() => fifos.push(entry.path()),
                _ => {}
            }
        }
    }
    fifos
}

impl Cover {
    fn put_on(self, path: &Path) -> io::Result<()> {
        let read_only = |source, more| {
            let copy = copy_of(source)?;
            restrict(&copy, MountAttrFlags::MOUNT_ATTR_RDONLY | more)?;
            attach(&copy, path)
        };
        match self {
            Self::Writable(copy) => attach(&copy, path),
            Self::ReadOnly => read_only(path, MountAttrFlags::empty()),
            Self::Hidden if path.is_dir() => Ok(mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, c"mode=0")?),
            // Not even root can open a device on a mount that forbids them.
            Self::Hidden => read_only(Path::new("/dev/null"), MountAttrFlags::MOUNT_ATTR_NODEV),
        }
    }
}

/// A detached copy of the mounts at and under `path`.
fn copy_of(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    doing(path.display(), open_tree(CWD, path, flags | OpenTreeFlags::AT_SYMLINK_NOFOLLOW))
}

fn attach(copy: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Sets `flags` on a mount and on all under it.
fn restrict(tree: impl AsFd, flags: MountAttrFlags) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: flags.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, how) = (tree.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path and `change` outlive the call, and the size is that of `change`.
    match unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), how, &change, size_of_val(&change)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

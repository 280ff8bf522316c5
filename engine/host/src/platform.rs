//! File ownership, modes, pipes and limits, which differ between operating systems.

use std::fs::{DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// Creates `path` and its missing parents so that only their owner can enter them.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

pub fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}

/// Opens a regular file for reading. Anything else is refused at once, whereas simply opening a FIFO would block.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.custom_flags((rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY).bits() as i32);
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// Whether a shell would run `path` by its name.
pub fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    let is_executable = |file: &Metadata| file.mode() & 0o111 != 0;
    #[cfg(not(unix))]
    let is_executable = |_: &Metadata| {
        path.extension()
            .is_some_and(|end| ["bat", "cmd", "com", "exe", "ps1"].iter().any(|it| end.eq_ignore_ascii_case(it)))
    };
    path.metadata().is_ok_and(|file| file.is_file() && is_executable(&file))
}

/// Caps this process's heap and processor time, where the system can.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn limit_own_resources(heap_bytes: u64, cpu_seconds: u64) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        for (resource, limit) in [(Resource::Data, heap_bytes), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)] {
            // This fails when a lower limit is in force already.
            let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
        }
    }
}

/// Prepares a pipe for a fast writer, and returns a handle whose reads block. Stop using `pipe` if this succeeds.
///
/// The pipe's buffer becomes 1 MiB. That is only for a pipe that needs it: once a user's pipes hold 64 MiB in all, Linux
/// makes their new ones tiny.
#[cfg(target_os = "linux")]
pub fn widen_pipe(pipe: &impl std::os::fd::AsFd) -> Option<File> {
    rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).ok()?;
    let handle = pipe.as_fd().try_clone_to_owned().ok()?;
    rustix::io::ioctl_fionbio(&handle, false).ok()?;
    Some(handle.into())
}

#[cfg(not(target_os = "linux"))]
pub fn widen_pipe<Pipe>(_: &Pipe) -> Option<File> {
    None
}

/// The id of the process that has an exclusive lock on `file`. Asking through the file itself would not do, because
/// closing it again ends this process's own POSIX locks on it.
#[cfg(target_os = "linux")]
pub(crate) fn lock_holder(file: &Path) -> Option<u32> {
    let metadata = file.metadata().ok()?;
    let device = metadata.dev();
    let wanted = format!("{:02x}:{:02x}:{}", rustix::fs::major(device), rustix::fs::minor(device), metadata.ino());
    let locks = std::fs::read_to_string("/proc/locks").ok()?;
    locks.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, "WRITE", process, locked, ..] if locked == wanted => process.parse().ok(),
        _ => None,
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn lock_holder(_: &Path) -> Option<u32> {
    None
}

/// The parts of a file's metadata that each system reports in its own way.
#[derive(Debug, Clone, Copy)]
pub struct FileFacts {
    /// Permission bits. Windows has only read-only or not.
    pub mode: u32,
    /// Zero on Windows.
    pub inode: u64,
    /// When the file or its metadata last changed. On Unix this is the ctime, which no program can set back.
    pub changed: SystemTime,
}

#[cfg(unix)]
pub fn file_facts(metadata: &Metadata) -> FileFacts {
    let changed = UNIX_EPOCH + std::time::Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    FileFacts { mode: metadata.mode() & 0o7777, inode: metadata.ino(), changed }
}

#[cfg(not(unix))]
pub fn file_facts(metadata: &Metadata) -> FileFacts {
    let mode = if metadata.permissions().readonly() { 0o444 } else { 0o666 };
    FileFacts { mode, inode: 0, changed: metadata.modified().unwrap_or(UNIX_EPOCH) }
}

/// A hash of the metadata, which differs whenever the file has changed.
pub fn fingerprint(metadata: &Metadata) -> i64 {
    let facts = file_facts(metadata);
    let mut hasher = DefaultHasher::new();
    (metadata.file_type(), facts.mode, facts.inode).hash(&mut hasher);
    (metadata.len(), metadata.modified().ok(), facts.changed).hash(&mut hasher);
    hasher.finish() as i64
}

/// Sets the permissions of `path` from a [`FileFacts::mode`].
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    #[cfg(unix)]
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, mode);
    #[cfg(not(unix))]
    permissions.set_readonly(mode & 0o200 == 0);
    std::fs::set_permissions(path, permissions)
}

/// Converts a file name that git has printed. On Windows, git always prints UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Creates a symbolic link at `link`.
pub fn create_link(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    match link.with_file_name(target).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
}

/// Creates a file that does not exist yet, with `mode` less the umask.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(mode);
    options.write(true).create_new(true).open(path)
}

#[cfg(unix)]
pub fn is_hard_linked(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

#[cfg(not(unix))]
pub fn is_hard_linked(_: &Metadata) -> bool {
    false
}

/// Gives `to` the owner, mode and extended attributes of `from`.
pub(crate) fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let wanted = from.metadata()?;
    #[cfg(unix)]
    {
        let actual = to.metadata()?;
        if (actual.uid(), actual.gid()) != (wanted.uid(), wanted.gid()) {
            std::os::unix::fs::fchown(to, Some(wanted.uid()), Some(wanted.gid()))?;
        }
    }
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    copy_extended_attributes(from, to);
    to.set_permissions(wanted.permissions())
}

/// Copies the extended attributes that we are allowed to set. Linux keeps access lists and security labels in them.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_extended_attributes(from: &File, to: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
    const LINUX_LIMIT: usize = 64 * 1024;

    let mut names = vec![0; LINUX_LIMIT];
    let mut value = vec![0; LINUX_LIMIT];
    let names_len = flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..names_len].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(len) = fgetxattr(from, name, &mut value[..]) {
            let _ = fsetxattr(to, name, &value[..len], XattrFlags::empty());
        }
    }
}

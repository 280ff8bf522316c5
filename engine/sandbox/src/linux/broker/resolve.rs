//! Finds the file that a command's path means.
//!
//! The result holds descriptors, and the broker acts through those. So a command that swaps a folder for a link after
//! its path was judged gains nothing.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, openat, openat2, readlinkat};
use rustix::io::{Errno, Result};

use super::Call;
use super::listener::errno_of;
use super::own_fds::{path_of, pinned_path};
use super::syscall::{PathAt, Subject};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A name in a folder, whether or not anything has that name.
pub(super) struct Entry {
    /// `None` if the file was reached through a descriptor.
    pub folder: Option<OwnedFd>,
    /// With the slash that the command put after it, if any, so that the kernel still insists on a folder.
    pub name: OsString,
    /// Absolute, with no link before its last part. For a pipe or the like, the kernel's description of it.
    pub path: PathBuf,
    /// `None` if nothing has that name.
    pub file: Option<ExistingFile>,
}

/// A descriptor of a file, usually with `O_PATH`, and the file's metadata when that was opened.
pub(super) struct ExistingFile {
    pub handle: File,
    pub metadata: Metadata,
}

/// What to do if the last component of a path is a symbolic link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

impl Entry {
    pub fn in_folder(folder: OwnedFd, name: &OsStr) -> Result<Self> {
        let bare_name = OsStr::from_bytes(without_last_slashes(name.as_bytes()));
        let file = match openat(&folder, bare_name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(handle) => Some(ExistingFile::of(handle)?),
            Err(Errno::NOENT) => None,
            Err(error) => return Err(error),
        };
        let path = match &file {
            Some(file) if bare_name == "." || bare_name == ".." => path_of(&file.handle)?,
            _ => path_of(&folder)?.join(bare_name),
        };
        Ok(Self { folder: Some(folder), name: name.to_owned(), path, file })
    }

    fn of_handle(handle: OwnedFd) -> Result<Self> {
        let path = path_of(&handle)?;
        Ok(Self { folder: None, name: OsString::new(), path, file: Some(ExistingFile::of(handle)?) })
    }

    pub fn folder(&self) -> Result<BorrowedFd<'_>> {
        self.folder.as_ref().map(AsFd::as_fd).ok_or(Errno::NOENT)
    }

    pub fn existing(&self) -> Result<&ExistingFile> {
        self.file.as_ref().ok_or(Errno::NOENT)
    }

    pub fn kind(&self) -> Option<FileType> {
        self.file.as_ref().map(|file| FileType::from_raw_mode(file.metadata.mode()))
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == Some(FileType::Directory)
    }

    /// Whether it is a pipe, a deleted file or something else that no path leads to.
    pub fn is_nameless(&self) -> bool {
        let is_deleted = self.file.as_ref().is_some_and(|file| file.metadata.nlink() == 0);
        self.folder.is_none() && (is_deleted || !self.path.is_absolute())
    }
}

impl ExistingFile {
    pub fn of(handle: OwnedFd) -> Result<Self> {
        let handle = File::from(handle);
        Ok(Self { metadata: handle.metadata().map_err(errno_of)?, handle })
    }

    /// A path that leads to this very file, whatever is renamed. It is for calls that take no descriptor.
    pub fn pinned_path(&self) -> String {
        pinned_path(&self.handle)
    }
}

fn without_last_slashes(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)]
}

/// The process whose folder in `/proc` holds `path`.
pub(super) fn process_in(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

impl Call<'_> {
    /// The entry that `path` names. A link at its very end is not followed.
    pub(super) fn locate(&self, path: PathAt) -> Result<Entry> {
        self.resolve(path.base, &self.caller.read_text(path.text)?, LastLink::Keep)
    }

    /// The entry for the descriptor or path that a call is about.
    pub(super) fn find(&self, subject: Subject) -> Result<Entry> {
        match subject {
            Subject::Descriptor(fd) => Entry::of_handle(self.caller.file_of(fd)?),
            Subject::Path { path, flags } => {
                let text = self.caller.read_text(path.text)?;
                if text.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
                    return self.find(Subject::Descriptor(path.base));
                }
                let last_link = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { LastLink::Follow } else { LastLink::Keep };
                self.resolve(path.base, &text, last_link)
            }
        }
    }

    /// The entry that the path `text` means to the caller. `base` is one of the caller's descriptors, or `AT_FDCWD`.
    pub(super) fn resolve(&self, base: i32, text: &OsStr, last_link: LastLink) -> Result<Entry> {
        if text.is_empty() {
            return Err(Errno::NOENT);
        }
        let base = if Path::new(text).is_absolute() { None } else { Some(self.caller.file_of(base)?) };
        self.caller.check_waiting()?;
        let links_left = &mut { MAX_LINKS };
        match base {
            Some(folder) if !text.as_bytes().contains(&b'/') => {
                self.find_in_folder(folder, text.as_bytes(), last_link, links_left)
            }
            Some(folder) => self.walk(folder.as_fd(), text.as_bytes(), last_link, links_left),
            None => self.walk(CWD, text.as_bytes(), last_link, links_left),
        }
    }

    /// Resolves the path `text` from the folder `base`. Each link on the way uses up one of `links_left`.
    fn walk(&self, base: BorrowedFd, text: &[u8], last_link: LastLink, links_left: &mut usize) -> Result<Entry> {
        let (parent, name): (&[u8], &[u8]) = match without_last_slashes(text).iter().rposition(|&byte| byte == b'/') {
            Some(slash) => text.split_at(slash + 1),
            None if text.starts_with(b"/") => (b"/", b"."),
            None => (b".", text),
        };
        let folder = self.open_folder(base, Path::new(OsStr::from_bytes(parent)), links_left)?;
        self.find_in_folder(folder, name, last_link, links_left)
    }

    /// Resolves `name`, the last component of a path, in `folder`.
    fn find_in_folder(
        &self,
        folder: OwnedFd,
        name: &[u8],
        last_link: LastLink,
        links_left: &mut usize,
    ) -> Result<Entry> {
        let entry = Entry::in_folder(folder, OsStr::from_bytes(name))?;
        if last_link == LastLink::Keep {
            return Ok(entry);
        }
        let entry = if entry.kind() == Some(FileType::Symlink) { self.follow(entry, links_left)? } else { entry };
        if name.ends_with(b"/") && entry.file.is_some() && !entry.is_folder() {
            return Err(Errno::NOTDIR);
        }
        Ok(entry)
    }

    /// Opens the folder `path`, and follows its links as the caller would.
    fn open_folder(&self, base: BorrowedFd, path: &Path, links_left: &mut usize) -> Result<OwnedFd> {
        match openat2(base, path, HANDLE | OFlags::DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            opened => return opened,
        }
        // The kernel cannot follow the links for us, since any of them may lead through `/proc/self`.
        let mut folder = openat(base, if path.is_absolute() { "/" } else { "." }, HANDLE, Mode::empty())?;
        for part in path.components().filter(|part| *part != Component::RootDir) {
            let flags = HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW;
            folder = match openat(&folder, part.as_os_str(), flags, Mode::empty()) {
                Err(Errno::NOTDIR) => {
                    let entry = self.walk(folder.as_fd(), part.as_os_str().as_bytes(), LastLink::Follow, links_left)?;
                    openat(&entry.existing()?.handle, ".", flags, Mode::empty())?
                }
                opened => opened?,
            };
        }
        Ok(folder)
    }

    /// The entry that the symbolic link `link` leads the caller to.
    fn follow(&self, link: Entry, links_left: &mut usize) -> Result<Entry> {
        *links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
        let folder = link.folder()?;
        if self.is_link_to_shared(&link) {
            self.went_through_copy.set(true);
        }
        let target = if link.path == Path::new("/proc/self") {
            self.caller.process()?.to_string().into_bytes()
        } else if link.path == Path::new("/proc/thread-self") {
            format!("{}/task/{}", self.caller.process()?, self.caller.thread()).into_bytes()
        } else if let Some(process) = process_in(&link.path) {
            if !self.is_session_process(process) {
                return Err(Errno::ACCESS);
            }
            // Such a link leads to an open file rather than to a path.
            let entry = Entry::of_handle(openat(folder, &link.name, HANDLE, Mode::empty())?)?;
            if entry.is_nameless() {
                return Ok(entry);
            }
            entry.path.into_os_string().into_vec()
        } else {
            readlinkat(&link.existing()?.handle, "", Vec::new())?.into_bytes()
        };
        self.walk(folder, &target, LastLink::Follow, links_left)
    }
}

/// The whole of a regular file, which must not be longer than `limit`.
pub(super) fn read_bounded(entry: &Entry, limit: u64) -> Result<Vec<u8>> {
    if entry.kind() != Some(FileType::RegularFile) {
        return Err(Errno::INVAL);
    }
    let file = File::open(entry.existing()?.pinned_path()).map_err(errno_of)?;
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).map_err(errno_of)?;
    if bytes.len() as u64 > limit { Err(Errno::FBIG) } else { Ok(bytes) }
}

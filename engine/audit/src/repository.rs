//! Checks the repositories that a command made, and the files by which it says where one is.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use mcode_host::path::resolve;
use mcode_host::platform;
use mcode_sandbox::{Confinement, Folder};

use crate::config;
use crate::settings::restore_owner_access;

const MAX_CONTROL_BYTES: u64 = 4 << 20;

/// Renames aside whatever would make git run a program in a new git folder. Returns a sentence for each such file.
pub(crate) fn sanitize(git_dir: &Folder, confinement: &Confinement) -> Vec<String> {
    let Some(path) = git_dir.path() else { return Vec::new() };
    let pinned = git_dir.pinned_path();
    let _ = restore_owner_access(&pinned);
    let mut undone = Vec::new();
    for name in ["config", "config.worktree"] {
        let outcome = clean_config(&pinned.join(name), &path, confinement);
        undone.extend(describe(&path.join(name), outcome));
    }
    if has_hooks(&pinned.join("hooks")) {
        undone.extend(describe(&path.join("hooks"), block(&pinned.join("hooks"), "held hooks")));
    }
    let common_dir = pinned.join("commondir");
    if common_dir.symlink_metadata().is_ok() && !leads_to_guarded(&common_dir, &path, confinement) {
        undone.extend(describe(&path.join("commondir"), block(&common_dir, POINTS_TO_UNGUARDED)));
    }
    undone
}

const POINTS_TO_UNGUARDED: &str = "pointed git at a folder that is not guarded";

/// Rewrites the config `file` with only its harmless entries. Returns what was wrong, or `None` if nothing was.
fn clean_config(file: &Path, git_dir: &Path, confinement: &Confinement) -> io::Result<Option<String>> {
    if file.symlink_metadata().is_err() {
        return Ok(None);
    }
    let block_as_unreadable = || block(file, "was not a plain config file");
    let Some(text) = read_plain(file) else { return block_as_unreadable() };
    let Ok(entries) = config::parse(&text) else { return block_as_unreadable() };
    let (harmless, unknown): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.is_harmless(git_dir, confinement));
    let Some(offending) = unknown.first() else {
        return replace_file(file, &text).map(|()| None);
    };
    let fault = block(file, &format!("set `{}`, which is not known to be harmless", offending.key()))?;
    replace_file(file, harmless.iter().map(config::Entry::text).collect::<String>().as_bytes())?;
    Ok(fault)
}

/// Whether `folder` exists and is anything but a folder of git's sample hooks.
fn has_hooks(folder: &Path) -> bool {
    let is_sample =
        |entry: io::Result<fs::DirEntry>| entry.is_ok_and(|it| it.path().extension() == Some("sample".as_ref()));
    match folder.symlink_metadata() {
        Ok(found) => !found.is_dir() || !folder.read_dir().is_ok_and(|mut entries| entries.all(is_sample)),
        Err(_) => false,
    }
}

/// A `.git` or `commondir` file that a command is about to write.
pub(crate) struct GitDirFile {
    pub folder: Folder,
    pub name: &'static str,
    before: Option<Vec<u8>>,
}

impl GitDirFile {
    pub fn before_change(folder: Folder, name: &'static str) -> Self {
        let before = read_plain(&folder.pinned_path().join(name));
        Self { folder, name, before }
    }

    /// Undoes the change if the file now points to a git folder that is not guarded, and returns a sentence that says
    /// so.
    pub fn check(&self, confinement: &Confinement) -> Option<String> {
        let folder = self.folder.path()?;
        let _ = restore_owner_access(&self.folder.pinned_path());
        let file = self.folder.pinned_path().join(self.name);
        if file.symlink_metadata().ok()?.is_dir() {
            return None;
        }
        let now = read_plain(&file);
        let is_unchanged = now.is_some() && now == self.before;
        let outcome = match now {
            Some(text) if is_unchanged || leads_to_guarded(&file, &folder, confinement) => {
                replace_file(&file, &text).map(|()| None)
            }
            _ => block(&file, POINTS_TO_UNGUARDED).and_then(|fault| {
                self.before.as_ref().map_or(Ok(()), |before| replace_file(&file, before)).map(|()| fault)
            }),
        };
        describe(&folder.join(self.name), outcome)
    }
}

/// Whether the `.git` or `commondir` file `file`, which lies in `folder`, names a git folder that the sandbox guards.
fn leads_to_guarded(file: &Path, folder: &Path, confinement: &Confinement) -> bool {
    let Some(Ok(text)) = read_plain(file).map(String::from_utf8) else { return false };
    let named = if file.ends_with(".git") { text.strip_prefix("gitdir: ") } else { Some(text.as_str()) };
    // Git refuses any other `.git` file. Some tools leave an empty one, to keep git out of a folder.
    let Some(named) = named else { return true };
    let target = resolve(&folder.join(named.trim_end_matches(['\n', '\r'])));
    target.join("HEAD").is_file() && confinement.workspace.iter().any(|root| target.starts_with(root))
}

/// The content of `file`. Returns `None` unless it is a regular file of a sensible size.
fn read_plain(file: &Path) -> Option<Vec<u8>> {
    let found = file.symlink_metadata().ok()?;
    if !found.is_file() || found.len() > MAX_CONTROL_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    platform::open_regular(file).ok()?.take(MAX_CONTROL_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Puts a new file in this one's place, so that no open descriptor or hard link of the command's leads to it.
fn replace_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mode = file.symlink_metadata().map_or(0o644, |found| platform::file_facts(&found).mode);
    let mut draft =
        tempfile::Builder::new().prefix(mcode_sandbox::DRAFT_FILE_PREFIX).tempfile_in(file.with_file_name(""))?;
    draft.write_all(bytes)?;
    platform::set_mode(draft.path(), mode)?;
    Ok(draft.persist(file).map(drop)?)
}

/// Renames `path` to `NAME.blocked`. Returns `fault`, followed by what was done about it.
fn block(path: &Path, fault: &str) -> io::Result<Option<String>> {
    let numbered = (2..).map(|number| path.with_added_extension(format!("blocked-{number}")));
    let mut names = std::iter::once(path.with_added_extension("blocked")).chain(numbered);
    let aside: PathBuf = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::rename(path, &aside)?;
    Ok(Some(format!("{fault}. That was undone, and is kept as {}", aside.file_name().unwrap_or_default().display())))
}

/// The sentence for the user about the check of `path`. Returns `None` if the check found nothing wrong.
fn describe(path: &Path, outcome: io::Result<Option<String>>) -> Option<String> {
    match outcome {
        Ok(fault) => fault.map(|fault| format!("{} {fault}.", path.display())),
        Err(error) => {
            Some(format!("{} could not be checked ({error}), so look at it before you run git there.", path.display()))
        }
    }
}

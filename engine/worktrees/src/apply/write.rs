//! Writes what an apply has worked out to the user's files.

use std::{fs, io};

use mcode_host::atomic;

use crate::listing::{Above, Folders};
use crate::manifest::Change;
use crate::version::{Contents, Version, about};

pub(super) struct WriteError {
    cause: io::Error,
    /// The files that had been written by then were put back.
    pub has_changed_nothing: bool,
}

impl From<WriteError> for io::Error {
    fn from(WriteError { cause, has_changed_nothing }: WriteError) -> Self {
        Self::other(match has_changed_nothing {
            true => format!("nothing was changed, because a file cannot be written: {cause}"),
            false => format!("only some files were changed; mend this, and then run it again or undo it: {cause}"),
        })
    }
}

/// Fails if a file has changed since the plan read it. Otherwise makes sure that its saved copy survives a power cut.
pub(super) fn check_and_make_durable(contents: &Contents, changes: &[Change]) -> io::Result<()> {
    let mut folders = Folders::of(&contents.source);
    for Change { path, from, .. } in changes {
        let present = match folders.above(path) {
            Above::Folders => Version::read(&path.below(&contents.source), &mut io::sink()).map_err(about(path))?,
            Above::Missing | Above::Blocked(_) => None,
        };
        if present != *from {
            return Err(io::Error::other(format!(
                "nothing was changed, because {path} has just been edited; try again"
            )));
        }
        from.iter().try_for_each(|version| contents.make_durable(version))?;
    }
    Ok(())
}

/// Makes all of `changes`. If one fails, those before it are taken back.
pub(super) fn all_or_none(contents: &Contents, changes: &[Change]) -> Result<(), WriteError> {
    let mut changes: Vec<_> = changes.iter().collect();
    // A file may go where a deleted folder was, and the other way round.
    changes.sort_by_key(|change| change.to.is_some());
    for (done, change) in changes.iter().enumerate() {
        if let Err(cause) = write_one(contents, change).map_err(about(&change.path)) {
            let failures = changes[..done].iter().rev().filter(|it| write_one(contents, &it.reversed()).is_err());
            return Err(WriteError { cause, has_changed_nothing: failures.count() == 0 });
        }
    }
    Ok(())
}

fn write_one(contents: &Contents, Change { path, to, .. }: &Change) -> io::Result<()> {
    let root = &contents.source;
    // Where letter case does not count, a link that this very apply made may have become this path's folder.
    if let Above::Blocked(blocker) = Folders::of(root).above(path) {
        return Err(io::Error::other(format!("{blocker} is not a folder")));
    }
    let file = path.below(root);
    if let Some(version) = to {
        if file.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            remove_empty_folders(&file)?;
        }
        return contents.write(version, &file);
    }
    atomic::remove_if_present(&file)?;
    // As in git, a folder goes with its last file, unless the user's shell is in it.
    let here = std::env::current_dir().unwrap_or_default();
    for folder in file.ancestors().skip(1).take_while(|folder| folder != root && *folder != here) {
        if fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}

/// Fails if there is any file below `folder`.
fn remove_empty_folders(folder: &std::path::Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

//! Protected paths that do not exist. Linux can make read-only only what is there, so these have to be watched.
//!
//! A placeholder would let the kernel do it, but would also show in `git status`, fail `git clean`, and stop the
//! tools that start a project only in an empty folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mcode_host::path::resolve;
use mcode_host::platform;

use crate::Confinement;
use crate::standard::awaits_git_init;

#[derive(Debug, PartialEq)]
pub struct Vacancy {
    protected: PathBuf,
    /// The first part of `protected` that is missing. Its folder exists, and no command can move that.
    place: PathBuf,
}

impl Confinement {
    /// What a command that starts now is able to create, and must not.
    pub fn vacancies(&self) -> Vec<Vacancy> {
        // Seatbelt goes by name, and needs no help.
        let is_unguarded = |path: &&PathBuf| cfg!(target_os = "linux") && matches!(path.try_exists(), Ok(false));
        let unguarded = self.protected.iter().filter(is_unguarded);
        let vacancy = |protected: PathBuf| {
            let place = protected.ancestors().take_while(|path| !path.exists()).last()?.to_owned();
            self.may_write(place.parent()?).then_some(Vacancy { protected, place })
        };
        unguarded.filter(|path| !awaits_git_init(path)).map(|path| resolve(path)).filter_map(vacancy).collect()
    }
}

impl Vacancy {
    pub fn path(&self) -> &Path {
        &self.place
    }

    /// Renames whatever has appeared here, and returns its new path.
    pub fn set_aside(&self) -> io::Result<Option<PathBuf>> {
        // A link on the way could be given its target later, and a closed folder could be opened later.
        let is_missing = |error: io::Error| error.kind() != io::ErrorKind::PermissionDenied;
        let is_vacant = !self.place.is_symlink() && self.protected.symlink_metadata().is_err_and(is_missing);
        let folder = self.place.parent().unwrap_or(&self.place);
        if is_vacant || resolve(folder) != folder {
            return Ok(None);
        }
        let mut aside = self.place.with_added_extension("blocked");
        for number in 2.. {
            if aside.symlink_metadata().is_err() {
                break;
            }
            aside = self.place.with_added_extension(format!("blocked-{number}"));
        }
        reopen(folder)?;
        match fs::rename(&self.place, &aside) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            renamed => renamed.map(|()| Some(aside)),
        }
    }
}

/// A command may have taken the owner's rights away, to keep its file in place.
fn reopen(folder: &Path) -> io::Result<()> {
    const WRITE_AND_ENTER: u32 = 0o300;
    let mode = platform::file_facts(&folder.metadata()?).mode;
    if mode & WRITE_AND_ENTER == WRITE_AND_ENTER { Ok(()) } else { platform::set_mode(folder, mode | WRITE_AND_ENTER) }
}

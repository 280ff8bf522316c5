//! Sets a damaged database aside, and puts one with all that can be read of it in its place.

mod pages;
mod record;
mod salvage;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use self::pages::Pages;
use crate::database::{FILE_NAME, FORMAT, file_error};
use crate::{Result, Store, StoreError, now};

/// The folder of the damaged files until their replacement is in place. A recovery that was cut short resumes from it.
const UNFINISHED: &str = "damaged";
const SET_ASIDE_PREFIX: &str = "damaged-";
const NOTICE: &str = "recovery-notice";
/// With less free space than this, an empty database would not last through a session either.
const MIN_WORKING_BYTES: u64 = 4 << 20;

impl Store {
    /// Reads the whole database, and fails with [`StoreError::Damaged`] if it is. This blocks.
    pub fn check(&self) -> Result<()> {
        self.explain(self.check_file())
    }

    fn check_file(&self) -> Result<()> {
        let is_intact = match self.open_if_current()? {
            Some(connection) => {
                connection.query_one("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? == "ok"
            }
            None => !self.has_unfinished_recovery(),
        };
        if is_intact { Ok(()) } else { Err(StoreError::Damaged(self.path_on_disk())) }
    }

    /// Returns the sessions that were rebuilt from their entries alone, which have no title or folder. This blocks.
    pub fn recover(&self) -> Result<Vec<String>> {
        let _lock = self.lock_for_maintenance()?;
        let rebuilt = match self.check() {
            // Another engine has recovered it already.
            Ok(()) => Vec::new(),
            Err(StoreError::Damaged(_)) => self.replace()?,
            Err(error) => return Err(error),
        };
        self.is_damaged.store(false, Relaxed);
        self.connect()?;
        Ok(rebuilt)
    }

    pub(crate) fn has_unfinished_recovery(&self) -> bool {
        self.folder.join(UNFINISHED).exists() && !self.path_on_disk().exists()
    }

    fn replace(&self) -> Result<Vec<String>> {
        let unfinished = self.folder.join(UNFINISHED);
        self.move_files_to(&unfinished)?;
        let draft = self.folder.join("recovered.db");
        remove_database(&draft)?;
        let damaged = unfinished.join(FILE_NAME);
        let salvaged = Pages::open(&damaged).map_err(file_error(&damaged));
        let salvaged = salvaged.and_then(|pages| salvage::copy(&pages, &draft));
        match &salvaged {
            Ok(_) => fs::rename(&draft, self.path_on_disk()).map_err(file_error(&draft))?,
            // New work must go on, so an empty database will do, unless there is no room for new work either.
            Err(_) => {
                remove_database(&draft)?;
                if fs4::available_space(&self.folder).is_ok_and(|free| free < MIN_WORKING_BYTES) {
                    return Err(StoreError::NoRoomToRecover(self.path_on_disk()));
                }
            }
        }
        let kept = self.finish_setting_aside()?;
        let outcome = match &salvaged {
            Ok(salvaged) => salvaged.describe(),
            Err(error) => format!("Nothing could be recovered, because {error}."),
        };
        let notice =
            format!("The session store was damaged. {outcome} The damaged file is kept in {}.", kept.display());
        let path = self.folder.join(NOTICE);
        fs::write(&path, notice).map_err(file_error(&path))?;
        Ok(salvaged.map(|salvaged| salvaged.rebuilt).unwrap_or_default())
    }

    fn move_files_to(&self, folder: &Path) -> Result<()> {
        // Windows moves no file that is open.
        #[cfg(windows)]
        self.disconnect();
        let path = self.path_on_disk();
        if let Some(found) = pages::format_of(&path).filter(|&found| found > FORMAT) {
            return Err(StoreError::Newer { path, found });
        }
        if path.exists() && folder.exists() {
            self.finish_setting_aside()?;
        }
        fs::create_dir_all(folder).map_err(file_error(folder))?;
        for (from, to) in files_of(&path).iter().zip(files_of(&folder.join(FILE_NAME))) {
            unless_missing(fs::rename(from, to)).map_err(file_error(from))?;
        }
        Ok(())
    }

    fn finish_setting_aside(&self) -> Result<PathBuf> {
        let kept = self.folder.join(format!("{SET_ASIDE_PREFIX}{}", now()));
        fs::rename(self.folder.join(UNFINISHED), &kept).map_err(file_error(&kept))?;
        Ok(kept)
    }

    /// What the latest recovery did, until someone has taken the notice.
    pub fn recovery_notice(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(NOTICE)).ok()
    }

    pub fn take_recovery_notice(&self) -> Option<String> {
        let notice = self.recovery_notice()?;
        let _ = fs::remove_file(self.folder.join(NOTICE));
        Some(notice)
    }

    /// The folders of the damaged databases that recoveries have kept.
    pub fn set_aside(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let kept = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(SET_ASIDE_PREFIX));
        kept.map(|entry| entry.path()).collect()
    }
}

/// A database, its log and the log's index.
fn files_of(database: &Path) -> [PathBuf; 3] {
    ["db", "db-wal", "db-shm"].map(|extension| database.with_extension(extension))
}

fn remove_database(path: &Path) -> Result<()> {
    files_of(path).iter().try_for_each(|file| unless_missing(fs::remove_file(file)).map_err(file_error(file)))
}

fn unless_missing(outcome: std::io::Result<()>) -> std::io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

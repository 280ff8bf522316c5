//! Removing the copies that only deleted sessions referred to.
//!
//! A copy is needed while a stored session's log names it, or the last scan of a workspace has it and the session that
//! made that scan is stored. A running turn also needs copies that neither names yet, so it holds a [`Lease`], and a
//! sweep that meets one is left for whichever turn ends next.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcode_agent::{Failure, FailureKind};
use mcode_session::{Engine, blocking, storage_failure};

use super::vault::Vault;
use super::{Result, log};

/// While any engine holds one, nothing is swept.
pub struct Lease {
    _lock: File,
}

impl Lease {
    /// Waits for a sweep that is under way.
    pub fn take(state_dir: &Path) -> io::Result<Self> {
        let lock = lock_file(state_dir)?;
        lock.lock_shared().map(|()| Self { _lock: lock })
    }
}

fn lock_file(state_dir: &Path) -> io::Result<File> {
    File::options().create(true).read(true).write(true).truncate(false).open(state_dir.join("checkpoints.lock"))
}

/// This file exists from when a session is deleted until its copies are.
fn reminder(state_dir: &Path) -> PathBuf {
    state_dir.join("checkpoints.sweep")
}

/// Call this once a session has been deleted.
pub async fn forget_deleted(engine: &Arc<Engine>) -> std::result::Result<(), Failure> {
    let (engine, file) = (engine.clone(), Vault::file(&engine.paths.state));
    if !file.exists() {
        return Ok(());
    }
    let swept = blocking(move || {
        File::create(reminder(&engine.paths.state))?;
        sweep_if_due(&engine)
    });
    swept.await.map_err(|cause| {
        let problem = format!("the session is deleted, but its copies of your files are not: {cause}");
        Failure::new(FailureKind::Storage, format!("{problem}; delete {} to drop every checkpoint", file.display()))
    })
}

pub fn sweep_if_due(engine: &Engine) -> Result<()> {
    let (state_dir, reminder) = (&engine.paths.state, reminder(&engine.paths.state));
    if !reminder.exists() {
        return Ok(());
    }
    let lock = lock_file(state_dir)?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(()),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    // First, since a session that is deleted during this sweep needs another. Another engine may have been faster.
    let _ = fs::remove_file(&reminder);
    match sweep(engine) {
        Err(cause) if cause.is_damage() => Ok(fs::remove_file(Vault::file(state_dir))?),
        swept => swept.inspect_err(|_| drop(File::create(&reminder))),
    }
}

fn sweep(engine: &Engine) -> Result<()> {
    let (store, mut vault) = (engine.store()?, Vault::open(&engine.paths.state)?);
    for session in vault.scanners()? {
        if store.session(&session).map_err(storage_failure)?.is_none() {
            vault.drop_trees_of(&session)?;
        }
    }
    let mut needed = HashSet::new();
    log::each_record(store, |record| {
        let versions = record.changes.values().flat_map(|change| [&change.before, &change.after]);
        needed.extend(versions.filter_map(|version| version.hash()).map(str::to_owned));
    })?;
    vault.drop_contents_except(&needed)?;
    vault.commit()
}

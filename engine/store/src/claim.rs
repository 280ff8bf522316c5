//! One engine owns a session at a time.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::PathBuf;

use mcode_host::holder::Holder;

use crate::database::file_error;
use crate::{Result, Store};

/// A lock that the operating system holds, so it ends with its process however that ends.
pub struct Claim {
    _lock: File,
}

impl Store {
    /// Nothing if the session is claimed already.
    pub fn claim(&self, session: &str) -> Result<Option<Claim>> {
        let path = self.claim_path(session);
        let lock = File::options().create(true).write(true).truncate(false).open(&path);
        let mut lock = lock.map_err(file_error(&path))?;
        match lock.try_lock() {
            Ok(()) => {
                // The id only serves to name the owner, so a full disk need not stop the claim.
                let _ = lock.write_all(format!("{:<10}", std::process::id()).as_bytes());
                Ok(Some(Claim { _lock: lock }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(source)) => Err(file_error(&path)(source)),
        }
    }

    /// The process that has claimed `session`.
    pub fn owner(&self, session: &str) -> Holder {
        let path = self.claim_path(session);
        let written = || std::fs::read_to_string(&path).ok()?.trim().parse().ok();
        Holder::of(&path).or_else(|| Holder(written()))
    }

    pub(crate) fn claim_path(&self, session: &str) -> PathBuf {
        self.locks().join(crate::file_name_for(session))
    }
}

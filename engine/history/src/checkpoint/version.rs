//! What is at a path at one moment.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcode_host::path::resolve;
use mcode_host::platform::{self, FileFacts};
use serde::{Deserialize, Serialize};

use super::Result;
use super::vault::Vault;

pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// This type is stored, so a change to how it is serialised is a change of storage format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Absent,
    Folder {
        mode: u32,
    },
    File {
        hash: String,
        mode: u32,
    },
    Link {
        target: String,
    },
    /// Too large, unreadable or no ordinary file. The stamp only tells whether it has changed.
    Unsaved {
        stamp: i64,
    },
}

impl Version {
    /// Names its content in the vault, if it has one.
    pub fn hash(&self) -> Option<&str> {
        if let Self::File { hash, .. } = self { Some(hash) } else { None }
    }
}

/// What the file system says of a path, without reading it.
#[derive(Debug, Clone, Copy)]
pub struct Status {
    kind: fs::FileType,
    pub size: u64,
    pub facts: FileFacts,
    /// Equal for two looks at a path, unless it changed in between.
    pub stamp: i64,
}

impl Status {
    pub fn new(metadata: &Metadata) -> Self {
        let (kind, facts, mut hasher) = (metadata.file_type(), platform::file_facts(metadata), DefaultHasher::new());
        (kind, facts.mode, facts.inode).hash(&mut hasher);
        // A folder's times follow what is in it, which is tracked by itself.
        if !kind.is_dir() {
            (metadata.len(), metadata.modified().ok(), facts.changed).hash(&mut hasher);
        }
        Self { kind, size: if kind.is_file() { metadata.len() } else { 0 }, facts, stamp: hasher.finish() as i64 }
    }

    /// Whether the last change may have come at or after `time`. File times lag the clock, by up to two seconds where
    /// they are whole seconds.
    pub fn may_have_changed_since(&self, time: SystemTime) -> bool {
        is_not_clearly_before(self.facts.changed, time)
    }

    /// Saves the content at `path`, which this is the status of.
    pub fn save(&self, path: &Path, vault: &mut Vault) -> Result<Version> {
        let mode = self.facts.mode;
        let version = if self.kind.is_dir() {
            Some(Version::Folder { mode })
        } else if self.kind.is_symlink() {
            fs::read_link(path).ok().and_then(|target| Some(Version::Link { target: target.to_str()?.to_owned() }))
        } else {
            self.read(path).map(|bytes| vault.save(&bytes)).transpose()?.map(|hash| Version::File { hash, mode })
        };
        Ok(version.unwrap_or(Version::Unsaved { stamp: self.stamp }))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        if !self.kind.is_file() || self.size > MAX_FILE_BYTES {
            return None;
        }
        let mut bytes = Vec::with_capacity(self.size as usize + 1);
        platform::open_regular(path).ok()?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 <= MAX_FILE_BYTES).then_some(bytes)
    }
}

/// Whether a change between the two is more than a folder that comes or goes.
pub fn holds_content(one: &Version, other: &Version) -> bool {
    [one, other].iter().any(|version| !matches!(version, Version::Absent | Version::Folder { .. }))
}

pub fn is_not_clearly_before(file_time: SystemTime, time: SystemTime) -> bool {
    let is_coarse = file_time.duration_since(UNIX_EPOCH).is_ok_and(|since| since.subsec_nanos() == 0);
    file_time + Duration::from_millis(if is_coarse { 2000 } else { 20 }) >= time
}

/// Whether no folder above `path` is a link. Every recorded path is like that, so one that no longer is leads elsewhere.
pub fn is_direct(path: &Path) -> bool {
    path.parent().is_none_or(|folder| resolve(folder) == folder)
}

/// Saves whatever is at `path` now.
pub fn capture(path: &Path, vault: &mut Vault) -> Result<(Version, Option<Status>)> {
    match path.symlink_metadata().map(|metadata| Status::new(&metadata)) {
        Ok(status) if is_direct(path) => Ok((status.save(path, vault)?, Some(status))),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok((Version::Unsaved { stamp: 0 }, None))
        }
        _ => Ok((Version::Absent, None)),
    }
}

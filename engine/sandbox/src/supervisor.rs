//! What a confined command needs from outside the sandbox while it runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use mcode_net::{Destination, Gateway};
use serde::{Deserialize, Serialize};

/// Decides for one command. The command waits for each answer.
#[async_trait]
pub trait Supervisor: Send + Sync {
    /// Carries the command's connections to hosts, and to the machine's own ports.
    fn gateway(&self) -> Arc<Gateway>;

    /// Whether a rule opens `destination`. A sandbox that cannot wait for an answer asks this when the command starts.
    fn allows_unasked(&self, destination: Destination) -> bool;

    /// Whether the command may connect to a Unix socket that no command of its session made.
    async fn may_use_socket(&self, path: &Path) -> bool;

    /// Whether git's config file at `path`, which holds `old`, may be replaced by `new`.
    async fn may_replace_git_config(&self, path: &Path, old: &[u8], new: &[u8]) -> bool;

    /// Is called before a change is made, so that the change can be checked afterwards. Returns whether it may be made.
    async fn will_change(&self, change: AuditedChange) -> bool;

    /// Is called for each thing that the sandbox has refused the command.
    fn refused(&self, refusal: Refusal);
}

/// A change that cannot be judged until the command has made it.
pub enum AuditedChange {
    /// A file that tells an agent or git what to run.
    Setting(PathBuf),
    /// A setting that the command can create at any time unannounced, because the sandbox has no broker.
    UnguardedSetting(PathBuf),
    /// The branches or other references of this git folder.
    References(PathBuf),
    /// This folder is becoming a git folder, or is getting its first config file.
    NewRepository(Folder),
    /// The `.git` or `commondir` file in this folder, which says where a git folder is.
    GitDirFile(Folder, &'static str),
}

/// An open folder, which can still be found after a command has renamed it.
pub struct Folder {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a broker that opens one"))]
    pub(crate) handle: File,
}

impl Folder {
    /// A path that leads to this very folder for as long as it is open.
    pub fn pinned_path(&self) -> PathBuf {
        #[cfg(target_os = "linux")]
        return format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.handle)).into();
        #[cfg(not(target_os = "linux"))]
        PathBuf::new()
    }

    /// Where it is now. Returns `None` once it has been deleted.
    pub fn path(&self) -> Option<PathBuf> {
        self.pinned_path().canonicalize().ok()
    }
}

/// Something that a command tried, and the sandbox did not allow. Its paths are only for display.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refusal {
    File(String, FileRule),
    /// The command looked a name up by itself, where it should have left that to the proxy.
    NameLookup,
    /// A signal for a process that is not one of the session's.
    Signal(i32),
    /// Anything or nothing. A sandbox without a broker sees no refusal, and says so as the command starts.
    Unknown,
}

/// Why access to a file was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileRule {
    /// Outside every writable folder.
    Outside,
    Protected,
    Hidden,
    Device,
    /// A setting of the project's, which only git may change.
    Setting,
    /// A hook, or another file that decides what git runs.
    GitControl,
}

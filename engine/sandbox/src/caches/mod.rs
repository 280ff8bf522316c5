//! Where tools keep downloads and state. A command sees what the user has there, and what it writes stays with the
//! project, so that nothing it plants reaches the user's other builds.
//!
//! With namespaces, a folder gets a copy-on-write layer in its usual place. Otherwise the tool's own variable names
//! the project's copy, which starts as links to the user's files.

#[cfg(unix)]
pub(crate) mod links;
#[cfg(unix)]
pub(crate) mod store;

use std::path::{Path, PathBuf};

use mcode_host::path::resolve;
use serde::{Deserialize, Serialize};

use crate::Confinement;
use crate::standard::path_in;

const SYSTEM_CACHE: &str = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };

/// The variable that moves each folder, and its usual place under the home folder.
const FOLDERS: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", SYSTEM_CACHE),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("CARGO_HOME", ".cargo"),
    ("CCACHE_DIR", ".ccache"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("MAVEN_USER_HOME", ".m2"),
    ("NUGET_PACKAGES", ".nuget/packages"),
    ("PUB_CACHE", ".pub-cache"),
    ("RUSTUP_HOME", ".rustup"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("npm_config_cache", ".npm"),
];

/// These folders usually lie within one of the above, so they count only when the user has set the variable.
const MOVED_FOLDERS: &[&str] = &[
    "COMPOSER_CACHE_DIR",
    "DENO_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "PRE_COMMIT_HOME",
    "SCCACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
];

/// These lie within caches, and stay read-only. The first two hold the only copy of somebody's work. A change to the
/// rest would seem to have set the user's tools up, when only this project saw it.
const NOT_LAYERED: [&str; 6] = [
    ".cache/mcode",
    ".local/share/Trash",
    ".cargo/bin/cargo",
    ".cargo/config.toml",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caches {
    /// Holds what this project's commands have written.
    pub project_folder: PathBuf,
    pub folders: Vec<Cache>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cache {
    pub variable: String,
    /// The user's own folder, with links followed. It need not exist.
    pub shared: PathBuf,
}

impl Confinement {
    /// Call this once the writable folders are known, since a cache within one of them is used as it is.
    pub fn add_caches(&mut self, home: &Path, project_folder: PathBuf) {
        let usual = FOLDERS.iter().map(|(variable, usual)| (*variable, path_in(variable).unwrap_or(home.join(usual))));
        let moved = MOVED_FOLDERS.iter().filter_map(|variable| Some((*variable, path_in(variable)?)));
        let mut folders = Vec::new();
        for (variable, shared) in usual.chain(moved) {
            let shared = resolve(&shared);
            let is_hidden = self.unreadable.iter().any(|hidden| shared.starts_with(hidden));
            if !self.may_write(&shared) && !is_hidden && !home.starts_with(&shared) {
                folders.push(Cache { variable: variable.to_owned(), shared });
            }
        }
        self.caches = Caches { project_folder: resolve(&project_folder), folders };
        self.protected.extend(NOT_LAYERED.map(|name| home.join(name)));
    }

    /// Whether `path` lies in a workspace, or some other folder with a rule of its own, that is inside a cache.
    #[cfg(unix)]
    pub(crate) fn has_rule_within_cache(&self, path: &Path) -> bool {
        let mut rules = self.guarded().chain(&self.writable).chain(&self.workspace);
        rules.any(|rule| path.starts_with(rule) && self.caches.holds(rule))
    }
}

impl Caches {
    /// Whether `path` is in one of the user's folders, or in the project's copy of one.
    pub fn holds(&self, path: &Path) -> bool {
        self.folders.iter().any(|cache| path.starts_with(&cache.shared) || path.starts_with(self.copy_of(cache)))
    }

    pub(crate) fn copies(&self) -> PathBuf {
        self.project_folder.join("copies")
    }

    pub(crate) fn copy_of(&self, cache: &Cache) -> PathBuf {
        self.copies().join(cache.variable.to_lowercase())
    }
}

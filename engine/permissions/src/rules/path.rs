//! Path patterns, and the two spellings of a path that they are held against.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use mcode_host::path::{resolve, tidy};
use parking_lot::Mutex;

use super::Effect;

/// What `./` and `~/` mean.
#[derive(Debug, Clone)]
pub struct Anchors {
    pub workspace: PathBuf,
    pub home: PathBuf,
}

impl Anchors {
    pub fn new(workspace: &Path, home: &Path) -> Self {
        Self { workspace: resolve(workspace), home: resolve(home) }
    }

    pub fn target(&self, path: impl AsRef<Path>) -> Target {
        let path = path.as_ref();
        let absolute = path.strip_prefix("~").map_or_else(|_| self.workspace.join(path), |rest| self.home.join(rest));
        Target { real: resolve(&absolute), named: tidy(&absolute) }
    }
}

/// A path that a tool wants to use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// As it was written, made absolute.
    pub named: PathBuf,
    /// Where its links lead.
    pub real: PathBuf,
}

/// Makes targets for the many files of a search, following the links in each folder's path only once.
#[derive(Default)]
pub struct Walk(Mutex<HashMap<OsString, Target>>);

impl Walk {
    const MAX_FOLDERS: usize = 4096;

    pub fn target(&self, path: &Path, anchors: &Anchors) -> Target {
        let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| !path.is_symlink()) else {
            return anchors.target(path);
        };
        let mut folders = self.0.lock();
        if folders.len() >= Self::MAX_FOLDERS {
            folders.clear();
        }
        let folder = folders.entry(folder.into()).or_insert_with(|| anchors.target(folder));
        Target { named: folder.named.join(name), real: folder.real.join(name) }
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

/// A file or folder, or a glob below one. Whatever matches a folder matches all that is in it.
#[derive(Debug, Clone)]
pub struct PathPattern {
    /// Absent for a name that is barred wherever it is.
    base: Option<Target>,
    below: Option<GlobMatcher>,
    /// A bar holds for either spelling of a path. Leave holds only for where it really leads.
    bars: bool,
}

impl PathPattern {
    pub(super) fn parse(pattern: &str, effect: Effect, anchors: &Anchors) -> Result<Self, String> {
        let bars = effect != Effect::Allow;
        let pattern = pattern.strip_suffix("/**").unwrap_or(pattern);
        let pattern = if Self::is_bare_name(pattern) { format!("**/{pattern}") } else { pattern.to_owned() };
        let (fixed, glob) = match pattern.find(['*', '?', '[', '{']) {
            Some(wildcard) => pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1)),
            None if pattern.is_empty() => ("/", ""),
            None => (pattern.as_str(), ""),
        };
        let compile = |glob: &str| {
            let glob =
                GlobBuilder::new(glob.trim_end_matches('/')).literal_separator(true).case_insensitive(bars).build();
            // A set reports a pattern that is too large, where a lone matcher panics.
            let checked = glob.and_then(|glob| globset::GlobSet::new([&glob]).map(|_| glob));
            checked.map(|glob| glob.compile_matcher()).map_err(|error| format!("has a bad pattern: {}", error.kind()))
        };
        let below = (!glob.is_empty()).then(|| compile(glob)).transpose()?;
        let anywhere = bars && fixed.is_empty() && glob.starts_with("**/");
        Ok(Self { base: (!anywhere).then(|| anchors.target(fixed)), below, bars })
    }

    /// Whether `pattern` is a name such as `.env`, which counts at any depth.
    pub(crate) fn is_bare_name(pattern: &str) -> bool {
        let pattern = pattern.trim_end_matches('/');
        !pattern.contains(['/', '\\']) && !["", ".", "..", "~"].contains(&pattern)
    }

    pub fn matches(&self, target: &Target) -> bool {
        let matches_below = |rest: &Path| match &self.below {
            Some(glob) => rest.ancestors().any(|path| !path.as_os_str().is_empty() && glob.is_match(path)),
            None => true,
        };
        let under = |path: &Path, base: &Path| path.strip_prefix(base).is_ok_and(matches_below);
        match &self.base {
            // A link that a repository ships must not stretch leave for `./docs` to wherever it points.
            Some(base) if !self.bars => under(&target.real, &base.named),
            Some(base) => under(&target.real, &base.real) || under(&target.named, &base.named),
            None => matches_below(&target.real) || matches_below(&target.named),
        }
    }

    /// The one path that this pattern names, if it has no wildcard.
    pub fn fixed(&self) -> Option<&Path> {
        self.base.as_ref().filter(|_| self.below.is_none()).map(|base| base.real.as_path())
    }

    /// The folder below which its matches lie, if it is tied to one.
    pub fn folder(&self) -> Option<&Path> {
        self.base.as_ref().map(|base| base.real.as_path())
    }
}

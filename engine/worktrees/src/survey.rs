//! Finds the work that a worktree holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use mcode_host::atomic;
use mcode_host::git::{self, GitPath};
use mcode_host::text::join_first_names;
use mcode_session::blocking;

use crate::listing::{self, Above, Folders};
use crate::manifest::{Change, Manifest, Stamp};
use crate::version::{Contents, Version, about, metadata_if_present};
use crate::{Worktree, nested};

pub(crate) struct Survey {
    /// How the files differ from the base, in the order of their paths.
    pub changes: Vec<Change>,
    /// Each nested repository, with the commit that it is at.
    pub repositories: BTreeMap<GitPath, Option<String>>,
}

/// The work that neither an apply nor the worktree's branch holds.
pub(crate) struct OtherWork {
    /// A sentence that names the ignored files that are new or changed.
    pub ignored: Option<String>,
    /// Sentences that name commits.
    pub commits: Vec<String>,
}

impl OtherWork {
    pub fn sentences(self) -> Vec<String> {
        self.ignored.into_iter().chain(self.commits).collect()
    }
}

impl Survey {
    /// Compares the files in `folder` with the base. With `contents`, each new version is saved there.
    pub fn of(folder: &Path, manifest: &Manifest, contents: Option<&Contents>) -> io::Result<Self> {
        let mut repositories = BTreeMap::new();
        let mut paths = list_with_nested(folder, &mut repositories, |path| manifest.base.contains_key(path))?;
        paths.extend(manifest.base.iter().filter(|(_, file)| !file.is_ignored).map(|(path, _)| path.clone()));
        let mut folders = Folders::of(folder);
        let mut changes = Vec::new();
        for path in paths {
            let base = manifest.base.get(&path);
            let file = path.below(folder);
            let metadata = if folders.above(&path) == Above::Folders { metadata_if_present(&file)? } else { None };
            let to = match (metadata, contents) {
                (Some(metadata), _) if base.is_some_and(|base| base.stamp == Some(Stamp::of(&metadata))) => continue,
                (Some(_), Some(contents)) => contents.save_file(&file).map_err(about(&path))?,
                (Some(_), None) => Version::read(&file, &mut io::sink()).map_err(about(&path))?,
                (None, _) => None,
            };
            let from = base.map(|base| base.version.clone());
            if from != to {
                changes.push(Change { path, from, to });
            }
        }
        if changes.iter().any(|change| change.to.is_none()) {
            // A narrower sparse checkout and `git submodule deinit` take files away without deleting them from the
            // project.
            let skipped = listing::skipped(folder)?;
            let is_emptied = |place: &&GitPath| {
                skipped.contains(*place) || place.below(folder).read_dir().is_ok_and(|mut all| all.next().is_none())
            };
            let emptied: Vec<_> = manifest.repositories.keys().filter(is_emptied).collect();
            let is_only_absent =
                |path: &GitPath| skipped.contains(path) || emptied.iter().any(|place| path.is_below(place));
            changes.retain(|change| change.to.is_some() || !is_only_absent(&change.path));
        }
        Ok(Self { changes, repositories })
    }

    pub fn other_work(&self, worktree: &Worktree, manifest: &Manifest) -> io::Result<OtherWork> {
        let folder = worktree.folder();
        let mut ignored = Vec::new();
        for place in [None].into_iter().chain(self.repositories.keys().map(Some)) {
            let whole = |path: &GitPath| place.map_or_else(|| path.clone(), |place| place.child(path));
            let is_work = |path: &GitPath| is_new_or_changed_copy(&whole(path), folder, manifest);
            let root = place.map_or_else(|| folder.to_owned(), |place| place.below(folder));
            ignored.extend(listing::ignored(&root, is_work)?.iter().map(|path| whole(path).to_string()));
        }
        let ignored = (!ignored.is_empty())
            .then(|| format!("Git ignores these files, so only the worktree has them: {}.", join_first_names(ignored)));

        let mut commits = Vec::new();
        let strays = worktree.checkout().stray_commits();
        if !strays.is_empty() {
            commits.push(format!("These commits are not on the worktree's branch: {}.", join_first_names(strays)));
        }
        let moved = self.repositories.iter().filter(|(place, commit)| manifest.repositories.get(place) != Some(commit));
        let moved: Vec<_> = moved.map(|(place, _)| place.to_string()).collect();
        if !moved.is_empty() {
            let names = join_first_names(moved);
            commits.push(format!("These nested repositories are at a commit that only the worktree has: {names}."));
        }
        Ok(OtherWork { ignored, commits })
    }
}

impl Worktree {
    /// The files that are new in the worktree, and that git does not ignore.
    pub async fn added_files(&self) -> io::Result<BTreeSet<GitPath>> {
        let this = self.clone();
        blocking(move || {
            let changes = Survey::of(&this.folder, &this.manifest()?, None)?.changes;
            Ok(changes.into_iter().filter(|change| change.from.is_none()).map(|change| change.path).collect())
        })
        .await
    }

    /// Deletes the files that have been added since [`Self::added_files`] returned `kept`.
    pub async fn delete_added_files_except(&self, kept: BTreeSet<GitPath>) -> io::Result<()> {
        let added = self.added_files().await?;
        let folder = self.folder.clone();
        blocking(move || added.difference(&kept).try_for_each(|path| atomic::remove_if_present(&path.below(&folder))))
            .await
    }
}

/// For a file that git ignores: whether the session made it, or changed the copy of it that the worktree got.
fn is_new_or_changed_copy(path: &GitPath, folder: &Path, manifest: &Manifest) -> bool {
    let Some(base) = manifest.base.get(path) else {
        return !manifest.repositories.contains_key(&path.without_final_slash());
    };
    let file = path.below(folder);
    let has_same_stamp = file.symlink_metadata().is_ok_and(|metadata| base.stamp == Some(Stamp::of(&metadata)));
    let has_same_content =
        || Version::read(&file, &mut io::sink()).is_ok_and(|now| now.as_ref() == Some(&base.version));
    base.is_ignored && !has_same_stamp && !has_same_content()
}

/// Lists the checkout at `root` with the files of its nested repositories, and adds those to `repositories`. A path for
/// which `is_known_file` holds is not looked at, since that would double the cost in a large checkout.
pub(crate) fn list_with_nested(
    root: &Path,
    repositories: &mut BTreeMap<GitPath, Option<String>>,
    is_known_file: impl Fn(&GitPath) -> bool,
) -> io::Result<BTreeSet<GitPath>> {
    let mut files = BTreeSet::new();
    let mut folders = Folders::of(root);
    let mut level: Vec<_> = listing::present(root)?.into_iter().collect();
    for _ in 0..=nested::MAX_DEPTH {
        for path in std::mem::take(&mut level) {
            let place = path.without_final_slash();
            let folder = place.below(root);
            if is_known_file(&path) || !listing::is_nested_repository(&folder) {
                files.insert(place);
            } else if folders.above(&place) == Above::Folders {
                level.extend(listing::present(&folder).map_err(about(&place))?.iter().map(|path| place.child(path)));
                repositories.insert(place, git::head_commit(&folder));
            }
        }
    }
    match level.first() {
        Some(path) => Err(io::Error::other(format!("repositories nest too deeply at {path}"))),
        None => Ok(files),
    }
}

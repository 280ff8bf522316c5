//! Which files a checkout has, as git sees it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use mcode_host::git::{self, GitPath};
use mcode_sandbox::PROJECT_SETTINGS;

/// Names the ignored files that a worktree gets too, in the syntax of `.gitignore`.
const INCLUDE_FILE: &str = ".worktreeinclude";
/// What instructs an agent, beside its settings. The rest of `.claude` may hold that program's own worktrees.
const LOCAL_INSTRUCTIONS: &[&str] = &[
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".agents",
    ".claude/CLAUDE.md",
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/rules",
    ".claude/skills",
];
/// A report names a folder in place of its ignored files if it has more of them than this.
const MAX_NAMED_IN_FOLDER: usize = 5;

/// Runs `git ls-files`. With the options used here it reads no file's content, and so starts no filter.
fn list(root: &Path, options: &[&str]) -> io::Result<BTreeSet<GitPath>> {
    let listed = git::output(git::plumbing(root).args(["--literal-pathspecs", "ls-files", "-z"]).args(options))?;
    // A command can write the index, and so put any name there.
    Ok(GitPath::split(&listed).into_iter().filter(GitPath::stays_in_work_tree).collect())
}

/// The tracked paths, whether or not they exist, and the untracked ones that git does not ignore. A submodule or
/// another nested repository is listed as its folder.
pub(crate) fn present(root: &Path) -> io::Result<BTreeSet<GitPath>> {
    list(root, &["--cached", "--others", "--exclude-standard"])
}

/// The tracked paths that a sparse checkout leaves out, or that git was otherwise told not to look for.
pub(crate) fn skipped(root: &Path) -> io::Result<BTreeSet<GitPath>> {
    let listed = git::output(git::plumbing(root).args(["ls-files", "-z", "-t"]))?;
    Ok(listed.split(|&byte| byte == 0).filter_map(|entry| entry.strip_prefix(b"S ")).map(GitPath::from).collect())
}

/// The untracked files that `.worktreeinclude` names, and the settings and instructions that count in `subfolder`.
/// People often ignore those, and a session without its deny rules would be less safe in a worktree than outside.
pub(crate) fn included(root: &Path, subfolder: &Path) -> io::Result<BTreeSet<GitPath>> {
    let names = || PROJECT_SETTINGS.iter().chain(LOCAL_INSTRUCTIONS);
    let settings = subfolder.ancestors().flat_map(|folder| names().map(move |name| folder.join(name)));
    let settings: Vec<_> = settings.filter(|path| root.join(path).symlink_metadata().is_ok()).collect();
    let mut paths = BTreeSet::new();
    if !settings.is_empty() {
        let names = settings.iter().filter_map(|path| path.to_str());
        paths.extend(list(root, &["--others", "--"].into_iter().chain(names).collect::<Vec<_>>())?);
    }
    if root.join(INCLUDE_FILE).is_file() {
        paths.extend(list(root, &["--others", "--ignored", "--exclude-from", INCLUDE_FILE])?);
    }
    Ok(paths)
}

/// The ignored files for which `is_wanted` holds. A folder with many of them is listed in their place, so that a
/// build's output does not crowd out the rest.
pub(crate) fn ignored(root: &Path, is_wanted: impl Fn(&GitPath) -> bool) -> io::Result<Vec<GitPath>> {
    let mut files = list(root, &["--others", "--ignored", "--exclude-standard"])?;
    files.retain(is_wanted);
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let mut named = BTreeSet::new();
    for top in list(root, &["--others", "--ignored", "--exclude-standard", "--directory"])? {
        let inner = files.range(&top..).take_while(|file| file.is_at_or_below(&top));
        let inner: Vec<_> = inner.take(MAX_NAMED_IN_FOLDER + 1).cloned().collect();
        named.extend(if inner.len() > MAX_NAMED_IN_FOLDER { vec![top] } else { inner });
    }
    Ok(named.into_iter().collect())
}

/// Whether a listed `path` is the top of a submodule that is checked out, or of another nested repository.
pub(crate) fn is_nested_repository(path: &Path) -> bool {
    !path.is_symlink() && path.join(".git").exists()
}

/// What is in the place of the folders above a path.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Above {
    Folders,
    /// One of them does not exist.
    Missing,
    /// This one is a file or a link, so the path leads nowhere, or out of the checkout.
    Blocked(GitPath),
}

/// Looks at the folders above the paths of one checkout, and at each only once.
pub(crate) struct Folders<'a> {
    root: &'a Path,
    known: HashMap<GitPath, Above>,
}

impl<'a> Folders<'a> {
    pub fn of(root: &'a Path) -> Self {
        Self { root, known: HashMap::new() }
    }

    pub fn above(&mut self, path: &GitPath) -> Above {
        let Some(folder) = path.parent() else { return Above::Folders };
        if let Some(known) = self.known.get(&folder) {
            return known.clone();
        }
        let found = match self.above(&folder) {
            Above::Folders => match folder.below(self.root).symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => Above::Folders,
                Ok(_) => Above::Blocked(folder.clone()),
                Err(_) => Above::Missing,
            },
            other => other,
        };
        self.known.insert(folder, found.clone());
        found
    }
}

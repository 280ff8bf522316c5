//! The confinement under which ordinary work needs no permission.

use std::fs;
use std::path::{Path, PathBuf};

use mcode_host::path::resolve;

use crate::Confinement;

/// Keys and tokens, under the home folder.
const SECRETS: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".password-store",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "Library/Keychains",
];

/// What a later shell or login runs, for when the workspace is the home folder or holds it.
const START_UP_FILES: &[&str] = &[
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".config",
    ".gitconfig",
    ".local/bin",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "Library/LaunchAgents",
];

/// Build tools' caches, under the home folder. Their settings and programs lie beside these, and stay read-only.
const HOME_CACHES: &[&str] = &[
    ".bun/install/cache",
    ".ccache",
    ".gradle/caches",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".yarn/berry/cache",
    "Library/pnpm/store",
    "go/pkg/mod",
];
const CARGO_CACHES: &[&str] = &[".global-cache", ".package-cache", ".package-cache-mutate", "git", "registry"];
/// Under the system's cache folder, which as a whole also holds scripts that shells source.
const NAMED_CACHES: &[&str] =
    &["composer", "mise", "node-gyp", "pip", "pnpm", "pypoetry", "sccache", "typescript", "yarn"];
/// A program and its cache, which it cannot work without and a confined command could not create.
const NEEDED_CACHES: &[(&str, &str)] =
    &[("ccache", "ccache"), ("deno", "deno"), ("go", "go-build"), ("uv", "uv"), ("zig", "zig")];

/// What git runs, or reads to learn what to run.
const GIT_CONTROLS: &[&str] = &["commondir", "config", "config.worktree", "hooks"];

impl Confinement {
    /// Commands may write `roots` and their repositories (unless `read_only`), temporary files and build caches.
    pub fn standard(home: &Path, roots: &[PathBuf], read_only: bool) -> Self {
        let home = resolve(home);
        let mut confinement = Self { unreadable: under(&home, SECRETS).collect(), ..Self::default() };
        let temporary = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
        confinement.writable.extend(temporary.iter().map(|folder| resolve(folder)));

        let roots: Vec<_> = roots.iter().map(|root| resolve(root)).collect();
        if roots.iter().any(|root| home.starts_with(root)) {
            confinement.protected.extend(under(&home, START_UP_FILES));
        } else if confinement.may_write(&home) {
            confinement.protected.push(home.clone());
        }
        confinement.writable.extend(caches(&home).into_iter().filter(|cache| cache.exists()));

        for root in roots {
            let repository = repository_beyond(&root, &home);
            let dot_git = root.join(".git");
            if dot_git.is_file() {
                confinement.protected.push(dot_git);
            } else {
                protect_git(&dot_git, &mut confinement.protected);
            }
            if let Some(repository) = &repository {
                protect_git(repository, &mut confinement.protected);
            }
            let list = if read_only { &mut confinement.protected } else { &mut confinement.writable };
            list.extend([root].into_iter().chain(repository));
        }
        confinement
    }
}

/// Whether `path` is a setting of a repository that is not there. `git init` has to be able to write it.
pub(crate) fn awaits_git_init(path: &Path) -> bool {
    let is_gits = path.iter().any(|name| name == ".git") && GIT_CONTROLS.iter().any(|name| path.ends_with(name));
    is_gits && !path.with_file_name("HEAD").is_file()
}

fn under(folder: &Path, names: &[&str]) -> impl Iterator<Item = PathBuf> {
    names.iter().map(move |name| folder.join(name))
}

fn caches(home: &Path) -> Vec<PathBuf> {
    let folder = |variable, default| {
        std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute()).unwrap_or(home.join(default))
    };
    let system = folder("XDG_CACHE_HOME", if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" });
    let cargo = folder("CARGO_HOME", ".cargo");
    let mut caches: Vec<_> =
        under(home, HOME_CACHES).chain(under(&cargo, CARGO_CACHES)).chain(under(&system, NAMED_CACHES)).collect();
    for (program, name) in NEEDED_CACHES {
        let cache = system.join(name);
        if cache.exists() || (which::which(program).is_ok() && fs::create_dir_all(&cache).is_ok()) {
            caches.push(cache);
        }
    }
    caches
}

/// The git folder that a commit in `root` writes to, when it is not `root/.git`.
fn repository_beyond(root: &Path, home: &Path) -> Option<PathBuf> {
    // A repository of dotfiles does not make every folder under it a project.
    let top = root.ancestors().take_while(|folder| *folder != home).find(|folder| folder.join(".git").exists())?;
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return (top != root).then_some(dot_git);
    }
    // Anyone can write a `.git` file that points anywhere, so the other end has to agree.
    let git_dir = follow(&dot_git, "gitdir:")?;
    if follow(&git_dir.join("gitdir"), "").is_some_and(|back| back == dot_git) {
        let worktrees = git_dir.parent().filter(|folder| folder.ends_with("worktrees") && !folder.starts_with(root))?;
        return worktrees.parent().filter(|common| common.join("HEAD").is_file()).map(Path::to_owned);
    }
    top.ancestors().skip(1).any(|above| git_dir.starts_with(above.join(".git/modules"))).then_some(git_dir)
}

/// The path that one of git's pointer files holds.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| fs::read_to_string(file))?.ok()?;
    dunce::canonicalize(file.parent()?.join(text.strip_prefix(prefix)?.trim())).ok()
}

/// Covers the repository at `git_dir`, its worktrees and its submodules.
fn protect_git(git_dir: &Path, protected: &mut Vec<PathBuf>) {
    protected.extend(under(git_dir, GIT_CONTROLS));
    // Only what exists can be made read-only. To git, an empty one of these is the same as none. That is not so for
    // `commondir`, which is left to be watched as a vacancy.
    if git_dir.join("HEAD").is_file() {
        let _ = fs::create_dir(git_dir.join("hooks"));
        let _ = fs::File::create_new(git_dir.join("config"));
        if fs::read_to_string(git_dir.join("config")).is_ok_and(|text| text.to_lowercase().contains("worktreeconfig")) {
            let _ = fs::File::create_new(git_dir.join("config.worktree"));
        }
    }
    for worktree in subfolders(&git_dir.join("worktrees")) {
        protected.extend(under(&worktree, &["commondir", "config.worktree"]));
    }
    let mut unvisited = subfolders(&git_dir.join("modules"));
    while let Some(folder) = unvisited.pop() {
        // A submodule's name may have slashes in it.
        if folder.join("HEAD").is_file() {
            protect_git(&folder, protected)
        } else {
            unvisited.extend(subfolders(&folder))
        }
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    if folder.is_symlink() {
        return Vec::new();
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_file_opens_up_only_a_repository_that_points_back() {
        let scratch = tempfile::tempdir().unwrap();
        let top = resolve(scratch.path());
        let (root, git_dir) = (top.join("work"), top.join("main/.git/worktrees/work"));
        fs::create_dir_all(&git_dir).unwrap();
        fs::create_dir(&root).unwrap();
        fs::write(top.join("main/.git/HEAD"), "").unwrap();
        fs::write(root.join(".git"), format!("gitdir: {}\n", git_dir.display())).unwrap();
        assert_eq!(repository_beyond(&root, &top), None);

        fs::write(git_dir.join("gitdir"), format!("{}\n", root.join(".git").display())).unwrap();
        assert_eq!(repository_beyond(&root, &top), Some(top.join("main/.git")));
    }
}

//! A git worktree with its branch.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use mcode_config::Paths;
use mcode_host::git::{self, GitPath};
use mcode_host::path::resolve;
use mcode_host::platform;
use mcode_host::text::join_first_names;
use mcode_session::{Session, blocking};
use serde::{Deserialize, Serialize};

use crate::commit::MCODE_AS_AUTHOR;
use crate::filters::{FilterFailure, FilterRunner, FilterStep, PathsByFilter, group_by_filter};

/// This type is stored, so a change to how it is serialised is a change of storage format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkout {
    /// The checkout that it was made from.
    pub repository: PathBuf,
    /// Where the work goes on, from the repository's root.
    pub(crate) subfolder: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
}

pub struct Filled {
    /// The folder to work in.
    pub cwd: PathBuf,
    /// Sentences that name the files whose filter failed. Those are checked out as git stores them, perhaps encrypted.
    pub warnings: Vec<String>,
}

/// This is not a temporary folder, because a worktree may hold the only copy of some work.
pub(crate) fn folder_of_all(paths: &Paths) -> PathBuf {
    resolve(&paths.home.join(".cache/mcode/worktrees"))
}

pub(crate) fn random_name() -> String {
    mcode_agent::MessageId::random().0[..8].to_owned()
}

impl Checkout {
    /// Chooses a folder and a branch for a new worktree of the repository that `session` works in, and creates nothing.
    /// Returns `None` outside a repository.
    pub fn plan(session: &Session) -> Option<Self> {
        let repository = git::root(&session.cwd)?;
        let name = random_name();
        Some(Self {
            repository: repository.into(),
            subfolder: session.cwd.strip_prefix(repository).unwrap_or(Path::new("")).into(),
            folder: folder_of_all(&session.engine.paths).join(&name),
            branch: format!("mcode/{name}"),
        })
    }

    /// Runs a command that reads no file of a work tree, in the repository.
    pub fn run_plumbing(&self, arguments: &[&dyn AsRef<OsStr>]) -> io::Result<Vec<u8>> {
        git::output(git::plumbing(&self.repository).args(arguments))
    }

    pub(crate) fn has_branch(&self) -> bool {
        self.run_plumbing(&[&"show-ref", &"--verify", &format!("refs/heads/{}", self.branch)]).is_ok()
    }

    /// Creates the worktree without any file. Its branch begins at the repository's `HEAD`, unless it exists.
    pub(crate) fn add_empty(&self) -> io::Result<()> {
        let Self { folder, branch, .. } = self;
        let add = |rest: &[&dyn AsRef<OsStr>]| {
            let start: [&dyn AsRef<OsStr>; 4] = [&"worktree", &"add", &"--no-checkout", &"--force"];
            self.run_plumbing(&[&start[..], rest].concat())
        };
        if self.has_branch() {
            add(&[folder, branch])?;
        } else if self.run_plumbing(&[&"rev-parse", &"--verify", &"HEAD"]).is_ok() {
            add(&[&"--no-track", &"-b", branch, folder, &"HEAD"])?;
        } else {
            // Before 2.42 git cannot add a worktree without a commit, so it gets one that nothing else refers to.
            let text = |output: Vec<u8>| String::from_utf8_lossy(&output).trim().to_owned();
            let tree = text(self.run_plumbing(&[&"mktree"])?);
            let mut commit = git::plumbing(&self.repository);
            let commit = text(git::output(commit.args(MCODE_AS_AUTHOR).args(["commit-tree", "-m", "Empty", &tree]))?);
            add(&[&"--detach", folder, &commit])?;
            git::output(git::plumbing(folder).args(["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]))?;
        }
        self.share_git_crypt_keys();
        Ok(())
    }

    /// Links the repository's git-crypt keys into the worktree's own git folder, where git-crypt looks for them. If
    /// that fails, the filter fails later and is reported then.
    fn share_git_crypt_keys(&self) {
        let keys = [git::git_dir, git::common_dir].into_iter().filter_map(|find| find(&self.repository));
        let keys = keys.map(|git_dir| git_dir.join("git-crypt")).find(|keys| keys.is_dir());
        if let Some(keys) = keys
            && let Some(git_dir) = git::git_dir(&self.folder)
        {
            let _ = platform::create_link(&resolve(&keys), &git_dir.join("git-crypt"));
        }
    }

    /// Creates the worktree with the files of its branch, unless it exists.
    pub async fn fill_from_branch(&self, filters: &FilterRunner) -> io::Result<Filled> {
        let mut warnings = Vec::new();
        if !self.folder.exists() {
            let filtered = self.run_blocking(Self::add_with_plain_files).await?;
            for FilterFailure { paths, cause } in filters.apply(FilterStep::CheckOut, filtered).await {
                let names = join_first_names(paths.iter().map(GitPath::to_string));
                warnings.push(format!("These files were checked out as git stores them, since {cause}: {names}."));
                self.run_blocking(move |this| this.run_git_on_paths("checkout-index --force --index", &paths)).await?;
            }
        }
        let cwd = self.folder.join(&self.subfolder);
        fs::create_dir_all(&cwd)?;
        Ok(Filled { cwd, warnings })
    }

    /// Creates the worktree with the files that need no filter, and returns the paths that do need one.
    fn add_with_plain_files(&self) -> io::Result<PathsByFilter> {
        let folder = &self.folder;
        self.add_empty()?;
        git::output(git::command(folder)?.args(["reset", "--hard", "--quiet"]))?;
        let (_, mut filtered) = group_by_filter(folder, self.list_paths("ls-files")?)?;
        for paths in filtered.values_mut() {
            // A sparse checkout lacks some of the paths, and git does not filter links or submodules.
            paths.retain(|path| path.below(folder).symlink_metadata().is_ok_and(|metadata| metadata.is_file()));
            // Git has just written these files without their filter, and would not write them again while they exist.
            paths.iter().try_for_each(|path| fs::remove_file(path.below(folder)))?;
        }
        filtered.retain(|_, paths| !paths.is_empty());
        Ok(filtered)
    }

    /// Deletes the folder with all that is in it, and has git forget it. The branch stays.
    pub fn delete_folder(&self) -> io::Result<()> {
        if self.folder.symlink_metadata().is_ok() {
            fs::remove_dir_all(&self.folder)?;
            // This fails if the repository is gone, or never knew of the folder.
            let _ = self.run_plumbing(&[&"worktree", &"remove", &"--force", &"--force", &self.folder]);
        }
        Ok(())
    }

    /// The ids of the commits that were made here on a detached `HEAD` or another branch, and of the stashes.
    /// The worktree's own reflog may be all that names such a commit.
    pub fn stray_commits(&self) -> Vec<String> {
        let Self { folder, branch, .. } = self;
        let run = |arguments: &[&str]| git::output(git::plumbing(folder).args(arguments));
        // Git fails for a reference without a reflog, such as a stash that was never used. That counts as an empty log.
        let reflog = |reference: &str| {
            let entries = run(&["log", "--walk-reflogs", "--format=%h %gs", reference, "--"]);
            String::from_utf8_lossy(&entries.unwrap_or_default()).into_owned()
        };
        let on_branch = reflog(branch);
        let mut ids = Vec::new();
        for (id, action) in reflog("HEAD").lines().filter_map(|entry| entry.split_once(' ')) {
            let is_stray = action.starts_with("commit") && !on_branch.lines().any(|entry| entry.starts_with(id));
            if is_stray && run(&["merge-base", "--is-ancestor", id, branch]).is_err() {
                ids.push(id.to_owned());
            }
        }
        let stashes = reflog("refs/stash");
        let own_stashes = stashes.lines().filter(|entry| entry.contains(&format!(" {branch}: ")));
        ids.extend(own_stashes.filter_map(|entry| entry.split_once(' ')).map(|(id, _)| format!("{id} (a stash)")));
        ids
    }

    /// Runs git in the worktree with `words` split at spaces as its arguments, and returns the paths that it prints.
    pub(crate) fn list_paths(&self, words: &str) -> io::Result<Vec<GitPath>> {
        git::output(git::command(&self.folder)?.args(words.split(' ')).arg("-z")).map(|list| GitPath::split(&list))
    }

    /// Runs git in the worktree with `words` split at spaces as its arguments, and gives it `paths` on its stdin.
    pub(crate) fn run_git_on_paths(&self, words: &str, paths: &[GitPath]) -> io::Result<()> {
        let mut git = git::command(&self.folder)?;
        git::output_for_paths(git.args(words.split(' ')).args(["-z", "--stdin"]), paths)?;
        Ok(())
    }

    /// Runs `work` on a thread that may block, with a copy of this checkout.
    pub async fn run_blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let this = self.clone();
        blocking(move || work(&this)).await
    }
}

//! A git worktree in which a subagent's edits disturb nobody. Its work comes back as a branch.
//!
//! Invariant: the folder is removed only when a commit holds everything that is in it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use mcode_host::git::{self, GitPath};
use mcode_host::platform;
use mcode_host::text::name_some;
use mcode_session::{Session, blocking};
use serde::{Deserialize, Serialize};

use crate::filters::{Filtered, Filters, Step, Unfiltered, sort_by_filter};

const MAX_NAMED_IN_FOLDER: usize = 5;

/// This type is stored, so a change to how it is serialised is a change of storage format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Worktree {
    repository: PathBuf,
    /// The parent's working directory, from the repository's root.
    subfolder: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
}

pub(crate) struct Checkout {
    /// The folder to work in.
    pub cwd: PathBuf,
    /// Sentences on the files that are there as git stores them, such as encrypted.
    pub warnings: Vec<String>,
}

fn run(folder: &Path, arguments: &[&dyn AsRef<OsStr>]) -> io::Result<Vec<u8>> {
    git::output(git::command(folder)?.args(arguments))
}

impl Worktree {
    pub(crate) fn plan(session: &Session) -> Result<Self, String> {
        let repository = git::root(&session.cwd).ok_or("A worktree needs a git repository. Leave `worktree` out.")?;
        let name = &mcode_agent::MessageId::random().0[..8];
        Ok(Self {
            repository: repository.into(),
            subfolder: session.cwd.strip_prefix(repository).unwrap_or(Path::new("")).into(),
            // Outside the project, and not in a temporary folder: after a crash it may hold the only copy of the work.
            folder: session.engine.paths.home.join(".cache/mcode/worktrees").join(name),
            branch: format!("mcode/{name}"),
        })
    }

    pub(crate) fn effect(&self) -> String {
        let Self { branch, folder, .. } = self;
        format!(
            "The subagent works on a new git branch, {branch}, checked out in {}. Your files stay as they are.",
            folder.display()
        )
    }

    /// A subagent that has worked before finds its work there.
    pub(crate) async fn check_out(&self, filters: &Filters) -> io::Result<Checkout> {
        let mut warnings = Vec::new();
        if !self.folder.exists() {
            let filtered = self.off_thread(Self::create).await?;
            for Unfiltered { paths, cause } in filters.apply(Step::CheckOut, filtered).await {
                let names = name_some(paths.iter().map(GitPath::to_string));
                warnings.push(format!("These files were checked out as git stores them, since {cause}: {names}."));
                self.off_thread(move |this| this.feed("checkout-index --force --index", &paths)).await?;
            }
        }
        let cwd = self.folder.join(&self.subfolder);
        fs::create_dir_all(&cwd)?;
        Ok(Checkout { cwd, warnings })
    }

    /// Checks out the files that need no filter, and returns the others.
    fn create(&self) -> io::Result<Filtered> {
        let Self { repository, folder, branch, .. } = self;
        match run(repository, &[&"show-ref", &"--verify", &format!("refs/heads/{branch}")]) {
            Ok(_) => run(repository, &[&"worktree", &"add", &"--force", folder, branch])?,
            Err(_) => run(repository, &[&"worktree", &"add", &"-b", branch, folder, &"HEAD"])?,
        };
        self.share_git_crypt_keys();
        let (_, mut filtered) = sort_by_filter(folder, self.list("ls-files")?)?;
        for paths in filtered.values_mut() {
            // A sparse checkout lacks some, and links and submodules have no filter.
            paths.retain(|path| path.below(folder).symlink_metadata().is_ok_and(|metadata| metadata.is_file()));
            // Git would take these unfiltered copies, which it has just made, for up to date.
            paths.iter().try_for_each(|path| fs::remove_file(path.below(folder)))?;
        }
        filtered.retain(|_, paths| !paths.is_empty());
        Ok(filtered)
    }

    /// git-crypt looks for its keys in the worktree's own git folder. Without them its files are reported as unfiltered.
    fn share_git_crypt_keys(&self) {
        let keys = [git::git_dir, git::common_dir].into_iter().filter_map(|find| find(&self.repository));
        let keys = keys.map(|git_dir| git_dir.join("git-crypt")).find(|keys| keys.is_dir());
        if let Some((keys, own)) = keys.zip(git::git_dir(&self.folder)) {
            let _ = platform::create_link(&keys, &own.join("git-crypt"));
        }
    }

    /// Commits what was changed, removes the folder if nothing else is in it, and tells the model where the work is.
    pub(crate) async fn put_away(&self, message: String, filters: &Filters) -> String {
        let Self { folder, branch, .. } = self;
        if !folder.exists() {
            return "It has no worktree.".to_owned();
        }
        let outcome = async {
            let filtered = self.off_thread(Self::stage_plain_files).await?;
            let unfiltered = filters.apply(Step::Stage, filtered).await;
            self.off_thread(move |this| this.commit_and_report(&message, &unfiltered)).await
        };
        let failure = |cause| format!("Its work stays in {}, on the branch {branch}: {cause}", folder.display());
        outcome.await.unwrap_or_else(failure)
    }

    /// Returns the changed files that need a filter.
    fn stage_plain_files(&self) -> io::Result<Filtered> {
        if git::branch(&self.folder).as_ref() != Some(&self.branch) {
            return Err(io::Error::other("something else is checked out there"));
        }
        let mut changed = BTreeSet::from_iter(self.list("ls-files --modified --others --exclude-standard")?);
        // What the subagent has staged itself may have missed its filter.
        changed.extend(self.list("diff --cached --name-only --no-renames --diff-filter=d")?);
        // That is a repository of its own, whose files no commit here would hold.
        changed.retain(|path| !path.is_folder());
        let is_gone = |path: &GitPath| path.below(&self.folder).symlink_metadata().is_err();
        let (gone, present): (Vec<_>, Vec<_>) = changed.into_iter().partition(is_gone);
        let (plain, filtered) = sort_by_filter(&self.folder, present)?;
        self.feed("update-index --add --remove --replace", &[gone, plain].concat())?;
        Ok(filtered)
    }

    fn commit_and_report(&self, message: &str, unfiltered: &[Unfiltered]) -> io::Result<String> {
        let Self { repository, folder, branch, .. } = self;
        let mut left = Vec::new();
        for Unfiltered { paths, cause } in unfiltered {
            let unstage = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            git::output_for_paths(git::command(folder)?.args(unstage), paths)?;
            left.push(format!("{} ({cause})", name_some(paths.iter().map(GitPath::to_string))));
        }
        if !self.list("diff --cached --name-only")?.is_empty() {
            let author = ["-c", "user.name=mcode", "-c", "user.email=mcode@localhost"];
            git::output(git::command(folder)?.args(author).args(["commit", "-m", message]))?;
        }
        for (mut paths, why) in self.uncommitted()? {
            paths.retain(|path| !unfiltered.iter().any(|named| named.paths.contains(path)));
            if !paths.is_empty() {
                left.push(format!("{} ({why})", name_some(paths.iter().map(GitPath::to_string))));
            }
        }
        // While the parent's own `HEAD` cannot be read, the branch is kept.
        let has_commits = run(repository, &[&"merge-base", &"--is-ancestor", branch, &"HEAD"]).is_err();
        let committed = format!("Its changes are committed on the branch {branch}. Review them, then merge it.");
        let mut elsewhere = Vec::new();
        let strays = self.stray_commits();
        if !strays.is_empty() {
            let ids = name_some(strays);
            elsewhere.push(format!("These commits, made in {}, are not on its branch: {ids}.", folder.display()));
        }
        if !left.is_empty() {
            elsewhere.push(format!(
                "These files are in no commit, and stay in {}: {}.",
                folder.display(),
                left.join("; ")
            ));
        }
        if !elsewhere.is_empty() {
            let start = if has_commits { &committed } else { "It committed nothing to its branch." };
            return Ok(format!(
                "{start} {} Once they are copied or not needed, `git worktree remove --force` removes that folder.",
                elsewhere.join(" ")
            ));
        }
        // Git's own check runs without the filters here, and would take every filtered file for changed.
        run(repository, &[&"worktree", &"remove", &"--force", folder])?;
        if has_commits {
            return Ok(committed);
        }
        // This refuses a branch that is not merged.
        let _ = run(repository, &[&"branch", &"--delete", branch]);
        Ok("It changed nothing.".to_owned())
    }

    /// The ids of the commits that the subagent made on a detached `HEAD` or another branch, and of its stashes.
    /// The worktree's own reflog may be all that names such a commit.
    fn stray_commits(&self) -> Vec<String> {
        let Self { folder, branch, .. } = self;
        // A reference that has no reflog, as where nothing was ever stashed, has nothing to name.
        let reflog = |reference: &str| {
            let entries = run(folder, &[&"log", &"--walk-reflogs", &"--format=%h %gs", &reference, &"--"]);
            String::from_utf8_lossy(&entries.unwrap_or_default()).into_owned()
        };
        let on_branch = reflog(branch);
        let mut ids = Vec::new();
        for (id, action) in reflog("HEAD").lines().filter_map(|entry| entry.split_once(' ')) {
            let is_stray = action.starts_with("commit") && !on_branch.lines().any(|entry| entry.starts_with(id));
            if is_stray && run(folder, &[&"merge-base", &"--is-ancestor", &id, branch]).is_err() {
                ids.push(id.to_owned());
            }
        }
        let stashes = reflog("refs/stash");
        let own_stashes = stashes.lines().filter(|entry| entry.contains(&format!(" {branch}: ")));
        ids.extend(own_stashes.filter_map(|entry| entry.split_once(' ')).map(|(id, _)| format!("{id} (a stash)")));
        ids
    }

    /// What is in the folder and in no commit, by the reason for that.
    fn uncommitted(&self) -> io::Result<[(Vec<GitPath>, &'static str); 3]> {
        let mut unstaged = self.list("ls-files --others --exclude-standard")?;
        unstaged.extend(sort_by_filter(&self.folder, self.list("ls-files --modified")?)?.0);
        let mut unwatched = Vec::new();
        // Each entry is a tag, a mode, an id, a stage, a tab and a path. Git looks for changes only under the tag H.
        for (details, path) in self.list("ls-files -v --stage")?.iter().filter_map(GitPath::split_at_tab) {
            let file = path.below(&self.folder);
            let is_filled_submodule = details.contains(" 160000 ") && file.read_dir().is_ok_and(|it| it.count() > 0);
            let is_exempt = !details.starts_with('H') && file.symlink_metadata().is_ok();
            if is_filled_submodule || is_exempt {
                unwatched.push(path);
            }
        }
        Ok([
            (self.ignored()?, "ignored by git"),
            (unstaged, "could not be added"),
            (unwatched, "git does not look there"),
        ])
    }

    /// A folder with many ignored files stands for them, so that a build's output does not crowd out the rest.
    fn ignored(&self) -> io::Result<Vec<GitPath>> {
        let listing = "ls-files --others --ignored --exclude-standard";
        let files = BTreeSet::from_iter(self.list(listing)?);
        let mut named = BTreeSet::new();
        for top in self.list(&format!("{listing} --directory"))? {
            let inner = files.range(&top..).take_while(|file| file.is_at_or_below(&top));
            let inner: Vec<_> = inner.take(MAX_NAMED_IN_FOLDER + 1).cloned().collect();
            named.extend(if inner.len() > MAX_NAMED_IN_FOLDER { vec![top] } else { inner });
        }
        Ok(named.into_iter().collect())
    }

    /// The paths that a git command, whose words hold no space, lists.
    fn list(&self, words: &str) -> io::Result<Vec<GitPath>> {
        git::output(git::command(&self.folder)?.args(words.split(' ')).arg("-z")).map(|list| GitPath::split(&list))
    }

    /// Runs such a command on `paths`.
    fn feed(&self, words: &str, paths: &[GitPath]) -> io::Result<()> {
        let mut git = git::command(&self.folder)?;
        git::output_for_paths(git.args(words.split(' ')).args(["-z", "--stdin"]), paths).map(drop)
    }

    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let this = self.clone();
        blocking(move || work(&this)).await
    }
}

//! A git worktree in which a subagent's edits disturb nobody. Its work comes back as a branch.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use mcode_host::git;
use mcode_session::Session;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Worktree {
    repository: PathBuf,
    /// The parent's working directory, from the repository's root.
    subfolder: PathBuf,
    folder: PathBuf,
    branch: String,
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
        let (branch, folder) = (&self.branch, self.folder.display());
        format!(
            "The subagent works on a new git branch, {branch}, checked out in {folder}. Your files stay as they are."
        )
    }

    /// Returns the folder to work in. A subagent that has worked before finds its work there.
    pub(crate) fn check_out(&self) -> io::Result<PathBuf> {
        let Self { repository, folder, branch, .. } = self;
        if !folder.exists() {
            match run(repository, &[&"show-ref", &"--verify", &format!("refs/heads/{branch}")]) {
                Ok(_) => run(repository, &[&"worktree", &"add", &"--force", folder, branch])?,
                Err(_) => run(repository, &[&"worktree", &"add", &"-b", branch, folder, &"HEAD"])?,
            };
        }
        let cwd = folder.join(&self.subfolder);
        std::fs::create_dir_all(&cwd).map(|()| cwd)
    }

    /// Commits what was changed, removes the folder, and tells the model where the work is.
    pub(crate) fn put_away(&self, message: &str) -> String {
        let Self { folder, branch, .. } = self;
        match self.commit_and_remove(message) {
            Ok(true) => format!("Its changes are committed on the branch {branch}. Review them, then merge it."),
            Ok(false) => "It changed nothing.".to_owned(),
            Err(_) if !folder.exists() => "It has no worktree.".to_owned(),
            Err(cause) => format!("Its work stays in {}, on the branch {branch}: {cause}", folder.display()),
        }
    }

    /// Returns whether the branch has anything new.
    fn commit_and_remove(&self, message: &str) -> io::Result<bool> {
        let Self { repository, folder, branch, .. } = self;
        if git::branch(folder).as_ref() != Some(branch) {
            return Err(io::Error::other("something else is checked out there"));
        }
        run(folder, &[&"add", &"--all"])?;
        if !run(folder, &[&"status", &"--porcelain"])?.is_empty() {
            run(
                folder,
                &[&"-c", &"user.name=mcode", &"-c", &"user.email=mcode@localhost", &"commit", &"-m", &message],
            )?;
        }
        // Without `--force`, git refuses to remove anything that is not committed.
        run(repository, &[&"worktree", &"remove", folder])?;
        Ok(run(repository, &[&"branch", &"--delete", branch]).is_err())
    }
}

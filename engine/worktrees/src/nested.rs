//! Gives the copy of a submodule, or of another nested repository, a git folder of its own.
//!
//! A linked worktree would not do: `git submodule update` in it rewrites `core.worktree` in the config that it shares,
//! and so breaks the user's own checkout of the submodule.

use std::path::Path;
use std::{fs, io};

use mcode_host::git;

/// The parts of a git folder that are copied. The objects are borrowed instead.
const COPIED: [&str; 8] = ["HEAD", "config", "git-crypt", "info", "packed-refs", "refs", "reftable", "shallow"];
/// A command could nest repositories without end.
pub(crate) const MAX_DEPTH: usize = 8;

/// Makes `copy` a repository with the references and the config of the one at `original`. Returns `false`, and does
/// nothing, if that is a linked worktree or is broken.
pub(crate) fn create_like(original: &Path, copy: &Path) -> io::Result<bool> {
    let Some(from) = git::git_dir(original).filter(|git_dir| git_dir.join("objects").is_dir()) else {
        return Ok(false);
    };
    let to = copy.join(".git");
    fs::create_dir_all(to.join("objects/info"))?;
    let objects = mcode_host::path::resolve(&from.join("objects"));
    fs::write(to.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
    for name in COPIED {
        copy_tree(&from.join(name), &to.join(name))?;
    }
    // This fails if the key is not set. It runs outside the copy, where that key could point git anywhere.
    let mut unset = git::plumbing(original);
    let _ = git::output(unset.args(["config", "--file"]).arg(to.join("config")).args(["--unset-all", "core.worktree"]));
    Ok(true)
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(metadata) = from.symlink_metadata() else { return Ok(()) };
    if metadata.is_file() {
        fs::copy(from, to)?;
    } else if metadata.is_dir() {
        fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy_tree(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

//! Reading a git repository without running anything from it.
//!
//! A repository's own config can name programs that git then starts on a mere `status`. Whoever
//! handed over the folder wrote that config, so outside a sandbox [`command`] is the only way that mcode runs git.

use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::path::GitPath;
use crate::shell::Language;
use crate::text;

pub mod links;
mod path;

/// These switch off the settings with which git would start a program, or a process that outlives the command.
const FIXED_OVERRIDES: [&str; 10] = [
    "commit.gpgSign=false",
    "core.alternateRefsCommand=",
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "diff.submodule=short",
    "gc.auto=0",
    "log.showSignature=false",
    "maintenance.auto=false",
    "safe.bareRepository=explicit",
    "submodule.recurse=false",
];
/// These check signatures, which a format such as `%G?` asks for.
const SIGNATURE_PROGRAMS: [&str; 4] = ["gpg.program", "gpg.openpgp.program", "gpg.ssh.program", "gpg.x509.program"];
/// These are set when mcode itself runs inside a git hook, and would point git elsewhere.
const INHERITED_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_EXTERNAL_DIFF"];
/// Matches the settings that name a program for git to run and have a part that the repository chooses, such as
/// `filter.<name>.clean`.
const DRIVER_KEYS_PATTERN: &str = r"^(filter\..*\.(clean|smudge|process|required)|diff\.(external|.*\.(command|textconv))|merge\..*\.driver|hook\..*\.command)$";
const MAX_SUBMODULE_DEPTH: usize = 8;
/// The `HEAD` file names this placeholder in a repository that keeps its references in a reftable, which only git can
/// read.
const REFTABLE_HEAD: &str = "refs/heads/.invalid";

/// A `git` command in `dir` that starts no hook, monitor, filter, diff driver or transport.
///
/// Pass `--no-ext-diff --no-textconv` to `diff`, `show` and `log`: a driver that was switched off
/// fails the command. To fetch, set `GIT_ALLOW_PROTOCOL`. This call blocks while it reads the config
/// and the index.
pub fn command(dir: &Path) -> io::Result<Command> {
    let mut git = plumbing(dir);
    for key in driver_keys(dir, MAX_SUBMODULE_DEPTH)? {
        git.arg("-c").arg(format!("{key}="));
    }
    Ok(git)
}

/// The changes to a shell's environment that make its `git` in `dir` as harmless as [`command`]. A variable without a
/// value is to be removed. This call blocks.
///
/// No value is empty, because on Windows that may unset a variable.
pub fn environment_without_programs(dir: &Path) -> io::Result<Vec<(&'static str, Option<OsString>)>> {
    let programs = driver_keys(dir, MAX_SUBMODULE_DEPTH)?.into_iter().chain(SIGNATURE_PROGRAMS.map(str::to_owned));
    let settings = FIXED_OVERRIDES.map(str::to_owned).into_iter().chain(programs.map(|key| key + "="));
    let quoted: Vec<_> = settings.map(|setting| Language::Bash.quote(&setting)).collect();
    let mut changes = Vec::from(INHERITED_VARIABLES.map(|name| (name, None)));
    changes.extend([
        ("GIT_CONFIG_PARAMETERS", Some(quoted.join(" ").into())),
        // The repository's `core.worktree` could name any folder.
        ("GIT_WORK_TREE", root(dir).map(OsString::from)),
        // Git for Windows gives PDF and Word files a driver there, and a diff fails on a driver that is switched off.
        ("GIT_ATTR_NOSYSTEM", Some("1".into())),
        ("GIT_ALLOW_PROTOCOL", Some("none".into())),
        ("GIT_OPTIONAL_LOCKS", Some("0".into())),
    ]);
    Ok(changes)
}

/// A `git` command like [`command`], but which runs the repository's filters. So whatever makes git read or write a
/// file of the work tree must be started as the model's commands are, in their sandbox.
pub fn command_with_filters(dir: &Path) -> Command {
    plumbing(dir)
}

/// Like [`output`], for a command that reads a list of paths with `-z --stdin`.
pub fn output_for_paths(git: &mut Command, paths: &[GitPath]) -> io::Result<Vec<u8>> {
    output_for_input(git, &GitPath::join(paths))
}

/// Like [`output`], with `input` on its stdin.
pub fn output_for_input(git: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    // A file rather than a pipe, so that neither side can block the other.
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    output(git.stdin(file))
}

/// Runs `git` and returns its standard output. If it fails, the error has its standard error.
pub fn output(git: &mut Command) -> io::Result<Vec<u8>> {
    let output = git.output().map_err(cannot_start)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(format!("git: {}", text::one_line(&String::from_utf8_lossy(&output.stderr), 500))))
}

fn cannot_start(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot run git: {error}; is it installed?"))
}

/// A `git` command that reads only objects, references or a config, and so needs no driver switched off.
pub fn plumbing(dir: &Path) -> Command {
    // An empty name fails to start as any missing program does.
    let mut git = Command::new(crate::programs::find("git").unwrap_or_default());
    git.arg("-C").arg(dir).arg("--no-pager").stdin(Stdio::null());
    git.args(FIXED_OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
    for name in INHERITED_VARIABLES {
        git.env_remove(name);
    }
    // A partial clone fetches missing objects by itself, with a transport that its config chooses.
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0")]);
    git
}

/// Lists the config keys that name a driver program in `dir`, and in its submodules down to `depth` levels. Git enters
/// submodules to see whether they are dirty, so their drivers must be switched off too.
fn driver_keys(dir: &Path, depth: usize) -> io::Result<Vec<String>> {
    let refuse = |why: &str| io::Error::other(format!("git was not run in {}: {why}", dir.display()));
    // Both commands fail when there is nothing to list.
    let list = |args: &[&str]| plumbing(dir).args(args).output().map(|output| output.stdout).map_err(cannot_start);
    let keys = list(&["config", "--null", "--name-only", "--get-regexp", DRIVER_KEYS_PATTERN])?;
    // `-c` cannot spell such a name, so the driver would stay on.
    let keys = String::from_utf8(keys).ok().filter(|keys| !keys.contains('='));
    let keys = keys.ok_or_else(|| refuse("its config has a driver whose name cannot be overridden"))?;
    let mut keys: Vec<_> = keys.split_terminator('\0').map(str::to_owned).collect();
    let Some(root) = root(dir) else { return Ok(keys) };
    let index = list(&["ls-files", "--stage", "--full-name", "-z", ":/"])?;
    for entry in index.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"160000 ")) {
        let path = str::from_utf8(entry).ok().and_then(|entry| entry.split_once('\t'));
        let submodule = root.join(path.ok_or_else(|| refuse("a submodule's name is not UTF-8"))?.1);
        if !submodule.is_symlink() && submodule.join(".git").exists() {
            let depth_left = depth.checked_sub(1).ok_or_else(|| refuse("submodules nest too deeply"))?;
            keys.extend(driver_keys(&submodule, depth_left)?);
        }
    }
    Ok(keys)
}

/// What differs between `HEAD` and the files on disk.
#[derive(Debug, PartialEq, Eq)]
pub struct Diff {
    /// A unified diff of staged, unstaged and untracked changes, with paths from the repository's root.
    pub patch: String,
    pub truncated: bool,
}

/// The changes in the work tree that holds `dir`, cut at `max_bytes`. Nothing in the repository is written.
pub fn working_tree_diff(dir: &Path, max_bytes: usize) -> io::Result<Diff> {
    let root = root(dir).ok_or_else(|| io::Error::other(format!("{} is not in a git repository", dir.display())))?;
    let head = output_line(root, &["rev-parse", "--verify", "HEAD"]);
    // A repository without a commit is compared with the empty tree.
    let base = head.or_else(|_| output_line(root, &["hash-object", "-t", "tree", "--stdin"]))?;
    working_tree_diff_from(root, &base, max_bytes)
}

fn output_line(root: &Path, args: &[&str]) -> io::Result<String> {
    output(plumbing(root).args(args)).map(|out| String::from_utf8_lossy(&out).trim_end_matches('\n').to_owned())
}

/// Like [`working_tree_diff`], but compares the work tree at `root` with the commit whose id is `base`.
pub fn working_tree_diff_from(root: &Path, base: &str, max_bytes: usize) -> io::Result<Diff> {
    let read = |args: &[&str]| output_line(root, args);
    // Git shows an untracked file in a diff only after `add --intent-to-add`, so that is done in a copy of the index.
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    let objects = scratch.path().join("objects");
    std::fs::create_dir(&objects)?;
    let real_index = root.join(read(&["rev-parse", "--git-path", "index"])?);
    if real_index.is_file() {
        std::fs::copy(&real_index, &index)?;
        // Git trusts a file's unchanged size and time only if the index is newer than the file.
        std::fs::File::options().write(true).open(&index)?.set_modified(real_index.metadata()?.modified()?)?;
    }
    let mut add = command(root)?;
    add.env("GIT_INDEX_FILE", &index).env("GIT_OBJECT_DIRECTORY", &objects);
    add.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", root.join(read(&["rev-parse", "--git-path", "objects"])?));
    // The exit status is ignored: `add` fails on a nested repository without a commit, but adds everything else.
    add.args(["-c", "core.splitIndex=false", "add", "--intent-to-add", "--ignore-errors", "--no-all", "."]).output()?;

    let mut diff = command(root)?;
    diff.env("GIT_INDEX_FILE", &index).stdout(Stdio::piped()).stderr(Stdio::null());
    diff.args([
        "-c",
        "core.quotePath=false",
        "diff-index",
        "--patch",
        "--find-renames",
        "--ignore-submodules=dirty",
        base,
        "--",
    ]);
    let mut child = diff.spawn()?;
    let mut patch = Vec::new();
    let read = child.stdout.take().map(|stdout| stdout.take(max_bytes as u64 + 1).read_to_end(&mut patch));
    let status = child.wait()?;
    let truncated = patch.len() > max_bytes;
    read.transpose()?;
    if !status.success() && !truncated {
        return Err(io::Error::other("git could not compare the work tree with HEAD; run `git status` to see why"));
    }
    Ok(Diff { patch: text::head(&String::from_utf8_lossy(&patch), max_bytes).to_owned(), truncated })
}

/// The nearest folder at or above `dir` that is a git work tree.
pub fn root(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|folder| folder.join(".git").exists())
}

/// The folder that holds the `HEAD` and the index of the work tree at `root`.
pub fn git_dir(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    // In a linked work tree, `.git` is a file that names the real folder.
    match read_regular(&dot_git) {
        Some(link) => Some(root.join(link.strip_prefix("gitdir:")?.trim())),
        None => Some(dot_git),
    }
}

/// The folder that holds the objects and branches which all work trees of that repository share.
pub fn common_dir(root: &Path) -> Option<PathBuf> {
    let git_dir = git_dir(root)?;
    let relative_path = read_regular(&git_dir.join("commondir")).unwrap_or_default();
    Some(crate::path::resolve(&git_dir.join(relative_path.trim())))
}

/// Returns the checked-out branch, or `None` outside a repository and on a detached `HEAD`.
pub fn branch(dir: &Path) -> Option<String> {
    let root = root(dir)?;
    let name = match read_head(root)?.strip_prefix("ref: ")? {
        REFTABLE_HEAD => output_line(root, &["symbolic-ref", "HEAD"]).ok()?,
        name => name.to_owned(),
    };
    Some(name.strip_prefix("refs/heads/")?.to_owned())
}

/// The id of the commit that is checked out at `root`, if there is one.
pub fn head_commit(root: &Path) -> Option<String> {
    let head = read_head(root)?;
    let Some(name) = head.strip_prefix("ref: ") else { return Some(head) };
    if name == REFTABLE_HEAD {
        return output_line(root, &["rev-parse", "--verify", "HEAD"]).ok();
    }
    let common_dir = common_dir(root)?;
    let commit = read_regular(&common_dir.join(name)).map(|id| id.trim().to_owned()).or_else(|| {
        let packed = read_regular(&common_dir.join("packed-refs"))?;
        packed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix(' ')).map(str::to_owned)
    });
    // The repository chooses `name`, so it could lead to any file. Only text that is an object id is returned.
    commit.filter(|id| [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn read_head(root: &Path) -> Option<String> {
    Some(read_regular(&git_dir(root)?.join("HEAD"))?.trim().to_owned())
}

/// Reads one of git's own text files. Returns `None` if it is missing, not a regular file, too large or not UTF-8.
pub fn read_regular(path: &Path) -> Option<String> {
    // This is room for the `packed-refs` of millions of branches.
    const MAX_BYTES: u64 = 256 << 20;
    let found = path.metadata().ok()?;
    if found.is_file() && found.len() <= MAX_BYTES { std::fs::read_to_string(path).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_huge_file_is_not_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(3).unwrap();
        assert_eq!(read_regular(file.path()).unwrap(), "\0\0\0");
        file.as_file().set_len(300 << 20).unwrap();
        assert!(read_regular(file.path()).is_none());
    }

    fn shell(dir: &Path, script: &str) {
        let mut shell = Command::new("sh");
        shell.current_dir(dir).env("HOME", dir).env("MARKER", dir.join("marker")).args(["-ec", script]);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Returns a scratch folder in which the shell `script` has run.
    fn prepared(script: &str) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        shell(dir.path(), &format!("git config --global user.name a; git config --global user.email a@b\n{script}"));
        dir
    }

    const TRAPPED_REPOSITORY: &str = r#"
        plant() {
            printf '* filter=%s diff=%s\n' $1 $1 > .git/info/attributes
            for key in core.fsmonitor filter.$1.clean filter.$1.smudge diff.$1.textconv diff.external; do
                git config $key "touch '$MARKER'; cat"
            done
            git config filter.$1.required true
            printf '#!/bin/sh\ntouch "%s"\n' "$MARKER" > .git/hooks/post-index-change
            chmod +x .git/hooks/post-index-change
            echo new > a
        }
        git init -q repo; cd repo; git init -q inner
        (cd inner; echo old > a; git add a; git commit -qm a)
        echo old > a; git add a inner; git commit -qm a
        (cd inner; plant Inner); plant outer"#;

    #[test]
    fn nothing_that_a_repository_or_its_submodule_names_is_run() {
        let dir = prepared(TRAPPED_REPOSITORY);
        let repo = dir.path().join("repo");
        let marker = dir.path().join("marker");
        assert!(working_tree_diff(&repo, 1000).unwrap().patch.ends_with("-old\n+new\n"));
        for args in ["status", "diff --no-ext-diff --no-textconv", "add -A", "checkout HEAD -- a"] {
            output(command(&repo).unwrap().args(args.split(' '))).unwrap();
        }
        let mut in_shell = Command::new("sh");
        for (name, value) in environment_without_programs(&repo).unwrap() {
            in_shell.env_remove(name).envs(value.map(|value| (name, value)));
        }
        let line = "echo newer > a; git diff; git log -p --format=%G?; git status --short";
        let printed = output(in_shell.current_dir(&repo).args(["-c", line])).unwrap();
        assert!(String::from_utf8_lossy(&printed).contains(" M a\n"));
        assert!(!marker.exists());
        shell(&repo, "git status </dev/null");
        assert!(marker.exists(), "plain git should have sprung the trap");
    }

    #[test]
    fn the_diff_has_staged_and_untracked_files_and_writes_nothing() {
        let script = "git init -q repo; cd repo; echo 1 > staged; git add .; echo 2 > 新; echo 3 > skip; echo skip > .git/info/exclude";
        let dir = prepared(script);
        let repo = dir.path().join("repo");
        let index = fs::read(repo.join(".git/index")).unwrap();
        let diff = working_tree_diff(&repo, 1000).unwrap();
        let added: Vec<_> = diff.patch.lines().filter(|line| line.starts_with('+')).collect();
        assert_eq!((added, diff.truncated), (vec!["+++ b/staged", "+1", "+++ b/新", "+2"], false));
        assert_eq!(fs::read(repo.join(".git/index")).unwrap(), index);
        assert_eq!(working_tree_diff(&repo, 10).unwrap(), Diff { patch: "diff --git".to_owned(), truncated: true });
    }
}

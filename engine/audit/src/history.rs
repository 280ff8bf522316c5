//! Which commits the sandbox made, and what the others hold.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcode_host::{atomic, content_hash, git, platform};

use crate::merge;
use crate::settings::{SettingChange, Version};

const MADE_IN_SANDBOX: &str = "commits";
const ACCEPTED: &str = "accepted";
/// The newest lines of a ledger file are kept.
const MAX_LINES: usize = 200_000;
/// How far back the commits that changed a setting are searched.
const MAX_CHANGES: &str = "--max-count=200";

/// Two lists of a project's, each a file with a hash on each line. They outlast sessions, as the commits do.
pub(crate) struct Ledger(PathBuf);

impl Ledger {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    fn read(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.0.join(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    fn append(&self, name: &str, lines: &[String]) {
        let append = || {
            platform::create_private_dir(&self.0)?;
            let mut file = File::options().append(true).create(true).open(self.0.join(name))?;
            file.write_all(joined(lines).as_bytes())?;
            // Only now and then, when the file is twice as long as it need be.
            if file.metadata()?.len() > 2 * 65 * MAX_LINES as u64 {
                let all = self.read(name);
                self.replace(name, &all[all.len().saturating_sub(MAX_LINES)..])?;
            }
            io::Result::Ok(())
        };
        if !lines.is_empty()
            && let Err(error) = append()
        {
            tracing::warn!(%error, name, "the sandbox's ledger was not saved");
        }
    }

    fn replace(&self, name: &str, lines: &[String]) -> io::Result<()> {
        atomic::write_private(&self.0.join(name), joined(lines).as_bytes())
    }

    fn made_in_sandbox(&self) -> HashSet<String> {
        self.read(MADE_IN_SANDBOX).into_iter().collect()
    }

    pub fn note_accepted(&self, path: &Path, version: &Version) {
        if !self.was_accepted(path, version) {
            self.append(ACCEPTED, fingerprint(path, version).as_slice());
        }
    }

    pub fn was_accepted(&self, path: &Path, version: &Version) -> bool {
        fingerprint(path, version).is_some_and(|fingerprint| self.read(ACCEPTED).contains(&fingerprint))
    }
}

fn fingerprint(path: &Path, version: &Version) -> Option<String> {
    Some(content_hash(&[path.as_os_str().as_encoded_bytes(), version.content()?].join(&0)))
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// A repository whose references a command is changing.
pub(crate) struct History {
    git_dir: PathBuf,
    first_tips: Vec<String>,
    /// Every commit below these has been accounted for.
    recorded_tips: Vec<String>,
}

impl History {
    pub fn before_change(git_dir: PathBuf) -> Self {
        let tips = tips_of(&git_dir);
        Self { git_dir, first_tips: tips.clone(), recorded_tips: tips }
    }

    pub fn of_new_repository(git_dir: PathBuf) -> Self {
        Self { git_dir, first_tips: Vec::new(), recorded_tips: Vec::new() }
    }

    pub fn first_tips(&self) -> &[String] {
        &self.first_tips
    }

    pub fn record_new_commits(&mut self, ledger: &Ledger) {
        let known: Vec<_> = self.recorded_tips.iter().map(|tip| format!("^{tip}")).collect();
        let new = lines(&self.git_dir, &["--git-dir=.", "rev-list", "--ignore-missing", "--all", "--stdin"], &known);
        ledger.append(MADE_IN_SANDBOX, &new);
        self.recorded_tips.extend(new);
    }
}

fn tips_of(git_dir: &Path) -> Vec<String> {
    lines(git_dir, &["--git-dir=.", "rev-list", "--ignore-missing", "--no-walk=unsorted", "--all"], &[])
}

/// A command that fails prints nothing, and so vouches for nothing.
fn run(folder: &Path, arguments: &[&str], input: &[String]) -> Vec<u8> {
    let mut command = git::plumbing(folder);
    // A command could otherwise have git show one commit in the place of another.
    command
        .args(["--no-replace-objects", "--literal-pathspecs"])
        .env("GIT_GRAFT_FILE", "")
        .env("GIT_REF_PARANOIA", "0");
    git::output_for_input(command.args(arguments), joined(input).as_bytes()).unwrap_or_default()
}

fn lines(folder: &Path, arguments: &[&str], input: &[String]) -> Vec<String> {
    String::from_utf8_lossy(&run(folder, arguments, input)).lines().map(str::to_owned).collect()
}

pub(crate) fn credit_remote(checkout: &Path, tips: &[&str], ledger: &Ledger) {
    let is_id = |tip: &&&str| tip.bytes().all(|byte| byte.is_ascii_hexdigit());
    let tips: Vec<_> = tips.iter().filter(is_id).map(|tip| (*tip).to_owned()).collect();
    let limit = format!("--max-count={MAX_LINES}");
    let fetched: HashSet<_> =
        lines(checkout, &["rev-list", "--ignore-missing", &limit, "--stdin"], &tips).into_iter().collect();
    let mut made = ledger.read(MADE_IN_SANDBOX);
    made.retain(|commit| !fetched.contains(commit));
    let _ = ledger.replace(MADE_IN_SANDBOX, &made);
}

/// `earlier_tips` keeps in sight what the command has since let go of, such as a stash that it popped.
pub(crate) fn vouches_for(checkout: &Path, change: &SettingChange, earlier_tips: &[String], ledger: &Ledger) -> bool {
    let Some(path) = change.path.strip_prefix(checkout).ok().and_then(Path::to_str).filter(|path| !path.contains('\n'))
    else {
        return false;
    };
    let made_in_sandbox = ledger.made_in_sandbox();
    let foreign = |mut commits: Vec<String>| {
        commits.retain(|commit| !made_in_sandbox.contains(commit));
        commits
    };
    let walk = |options: &[&str]| {
        let arguments = [&["rev-list", "--ignore-missing", "--all", "--stdin"], options].concat();
        foreign(lines(checkout, &arguments, earlier_tips))
    };
    let changers = || walk(&["--full-history", MAX_CHANGES, "--", path]);
    // The newest commit of someone else's that the checkout is built on.
    let mut base = foreign(lines(checkout, &["rev-list", "--first-parent", "--max-count=1000", "HEAD"], &[]));
    base.truncate(1);

    let Some(content) = change.after.content() else {
        // Some commit always lacks a file. What counts is that this branch does, or that somebody removed it.
        let lacks_it = |commits: &[String]| versions(checkout, commits, path).contains(&None);
        return change.after == Version::Missing && (lacks_it(&base) || lacks_it(&changers()));
    };
    let mut known: Vec<_> = change.before.content().into_iter().map(<[u8]>::to_vec).collect();
    // Most changes come from a switch of branch, and a search of a long history takes seconds.
    let near = [base, walk(&["--no-walk=unsorted"])].concat();
    known.extend(versions(checkout, &near, path).into_iter().flatten());
    if merge::is_made_of(content, &known) {
        return true;
    }
    known.extend(versions(checkout, &changers(), path).into_iter().flatten());
    merge::is_made_of(content, &known)
}

/// The different contents that `path` has in `commits`. `None` stands for a commit that lacks it.
fn versions(checkout: &Path, commits: &[String], path: &str) -> Vec<Option<Vec<u8>>> {
    const MAX_VERSIONS: usize = 200;
    let names: Vec<_> = commits.iter().map(|commit| format!("{commit}:{path}")).collect();
    let mut seen = HashSet::new();
    let mut blobs = lines(checkout, &["cat-file", "--batch-check=%(objectname)"], &names);
    let any_lacks_it = blobs.iter().any(|line| line.ends_with(" missing"));
    blobs.retain(|line| !line.contains(' ') && seen.insert(line.clone()));
    blobs.truncate(MAX_VERSIONS);

    // Each object is its size on a line, its bytes, and a line break.
    let output = run(checkout, &["cat-file", "--batch=%(objectsize)"], &blobs);
    let mut rest = &output[..];
    let contents = std::iter::from_fn(|| {
        let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
        let (content, after) = after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(Some(content.to_vec()))
    });
    contents.chain(any_lacks_it.then_some(None)).collect()
}

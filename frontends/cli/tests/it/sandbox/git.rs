//! A git command leaves the same refs, index, tree and config inside the sandbox as outside it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use mcode_conformance::{Permit, Running, Scenario};
use serde_json::json;

use super::{Form, Machine, User, on_each_machine, sh};
use crate::shell::results_in;

const HISTORY: &str = include_str!("git/history.sh");
const STORIES: &str = include_str!("git/stories.txt");

/// What each line of each story leaves behind when no sandbox is involved.
static OUTSIDE: LazyLock<Vec<Vec<Outcome>>> = LazyLock::new(|| stories().iter().map(|it| run_outside(it)).collect());

#[derive(Clone, Copy)]
enum Line {
    Agent { command: &'static str, may_ask: bool },
    User(&'static str),
    OpenSessionIn(&'static str),
}

/// The exit status, each file and each index, by name.
type Outcome = BTreeMap<String, String>;

fn stories() -> Vec<Vec<Line>> {
    let line = |text: &'static str| match text.split_at(2) {
        ("# ", _) => None,
        ("! ", command) => Some(Line::User(command)),
        ("@ ", folder) => Some(Line::OpenSessionIn(folder)),
        ("? ", command) => Some(Line::Agent { command, may_ask: true }),
        _ => Some(Line::Agent { command: text, may_ask: false }),
    };
    let stories = STORIES.split("\n\n").map(|story| story.lines().filter_map(line).collect::<Vec<_>>());
    stories.filter(|story| !story.is_empty()).collect()
}

/// With the time fixed, the same commits get the same ids.
fn fresh_clone() -> Scenario {
    let scenario = Scenario::without_git()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .env("GIT_COMMITTER_NAME", "Test")
        .env("GIT_COMMITTER_EMAIL", "test@example.com")
        .env("GIT_AUTHOR_DATE", "2020-01-01T00:00:00Z")
        .env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    sh(&scenario, &format!("set -e\n{HISTORY}"));
    scenario
}

fn reporting_status(command: &str) -> String {
    format!("({command}) 2>&1; echo \"status $?\"")
}

fn run_outside(story: &[Line]) -> Vec<Outcome> {
    let scenario = fresh_clone();
    let mut folder = scenario.workspace();
    let mut outcomes = Vec::new();
    for line in story {
        match *line {
            Line::OpenSessionIn(name) => folder = scenario.path(name),
            Line::User(command) => drop(sh(&scenario, command)),
            Line::Agent { command, .. } => {
                let mut bash = scenario.program("bash");
                bash.current_dir(&folder).args(["-c", &reporting_status(command)]);
                outcomes.push(outcome(&scenario, Running::start(&mut bash).wait().success()));
            }
        }
    }
    outcomes
}

/// Describes the first line that goes differently. Those after it would only repeat the difference.
fn run_inside(story: &[Line], expected: &[Outcome], machine: Machine) -> Result<(), String> {
    let scenario = fresh_clone();
    let (mut acp, mut session) = machine.open(&scenario, "");
    acp.permit(Permit::Once);
    let mut expected = expected.iter();
    for line in story {
        match *line {
            Line::OpenSessionIn(name) => {
                session = acp.new_session_with(json!({"cwd": scenario.path(name).canonicalize().unwrap()}));
            }
            Line::User(command) => {
                Running::start(machine.program(&scenario, "sh").args(["-c", command])).wait().success();
            }
            Line::Agent { command, may_ask } => {
                let asked_before = acp.permission_requests().len();
                let printed = results_in(&scenario, &mut acp, &session, &[reporting_status(command)]).remove(0);
                let mut faults = differences(expected.next().unwrap(), &outcome(&scenario, &printed));
                if !may_ask {
                    let questions = acp.permission_requests().split_off(asked_before);
                    faults.extend(questions.iter().map(|question| format!("it asked: {}", question["params"])));
                }
                if !faults.is_empty() {
                    return Err(format!("$ {command}\n{printed}\n{}", faults.join("\n")));
                }
            }
        }
    }
    Ok(())
}

fn differences(outside: &Outcome, inside: &Outcome) -> Vec<String> {
    let names: BTreeSet<_> = outside.keys().chain(inside.keys()).collect();
    let differing = names.into_iter().filter(|name| outside.get(*name) != inside.get(*name));
    let describe = |name| format!("{name}\n  outside: {:?}\n  inside:  {:?}", outside.get(name), inside.get(name));
    differing.take(5).map(describe).collect()
}

fn outcome(scenario: &Scenario, printed: &str) -> Outcome {
    let status = printed.lines().rfind(|line| line.starts_with("status ")).unwrap_or_default();
    let mut outcome = Outcome::from([("exit".to_owned(), status.to_owned())]);
    for folder in ["workspace", "tmp/linked", "tmp/origin.git", "tmp/new.git", "tmp/spare", "tmp/shallow"] {
        record(scenario, &scenario.root().join(folder), &mut outcome);
    }
    let root = scenario.root().to_str().unwrap();
    outcome.into_iter().map(|(name, content)| (name.replace(root, ""), content.replace(root, ""))).collect()
}

fn record(scenario: &Scenario, folder: &Path, outcome: &mut Outcome) {
    let is_git_folder = folder.join("HEAD").is_file();
    for entry in folder.read_dir().into_iter().flatten().map(Result::unwrap) {
        let path = entry.path();
        let metadata = entry.metadata().unwrap();
        let content = match entry.file_name().to_str().unwrap() {
            // Objects are named by the refs, and how they are packed is up to git.
            "objects" if is_git_folder => continue,
            // Git takes an empty one for none.
            "config.worktree" if metadata.len() == 0 => continue,
            // The file itself holds times and inode numbers.
            "index" if is_git_folder => index_entries(scenario, &path),
            // Git never runs its sample hooks.
            name if name.ends_with(".sample") => continue,
            _ if metadata.is_dir() => {
                record(scenario, &path, outcome);
                continue;
            }
            _ if metadata.is_symlink() => format!("link to {}", path.read_link().unwrap().display()),
            _ => {
                let kind = if metadata.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
                format!("{kind}: {}", String::from_utf8_lossy(&scenario.read_bytes(&path)))
            }
        };
        outcome.insert(path.display().to_string(), content);
    }
}

/// Read through a repository that no story changes, so that the config under test has no say.
fn index_entries(scenario: &Scenario, index: &Path) -> String {
    let mut git = scenario.program("git");
    git.env("GIT_INDEX_FILE", index).args(["--git-dir=../tmp/team/.git", "ls-files", "--stage", "-v"]);
    let output = git.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn git_is_whole(machine: Machine) {
    let results = stories().into_iter().zip(&*OUTSIDE).map(|(story, outside)| run_inside(&story, outside, machine));
    let faults: Vec<_> = results.filter_map(Result::err).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// Two runs that fail in the same way would prove nothing.
#[test]
fn outside_the_sandbox_only_the_lines_that_are_meant_to_fail_do() {
    let commands = stories().into_iter().flatten().filter_map(|line| match line {
        Line::Agent { command, .. } => Some(command),
        Line::User(_) | Line::OpenSessionIn(_) => None,
    });
    let outcomes: Vec<_> = commands.zip(OUTSIDE.iter().flatten()).collect();
    assert!(outcomes.len() >= 90);
    let failing = outcomes.iter().filter(|(_, outcome)| outcome["exit"] != "status 0").map(|(command, _)| *command);
    let meant_to_fail = [
        "git merge --no-edit origin/rival",
        "git rebase origin/settings",
        "git reset --hard origin/rival && git rebase origin/settings",
        "git branch -d missing",
    ];
    assert_eq!(failing.collect::<Vec<_>>(), meant_to_fail);
}

on_each_machine!(git_is_whole);

#[test]
fn git_is_whole_for_another_user_where_unshare_is_refused() {
    git_is_whole(Machine(Form::UnshareRefused, User::Unprivileged));
}

#[test]
fn git_is_whole_for_the_current_user_where_mounts_are_refused() {
    git_is_whole(Machine(Form::MountsRefused, User::Current));
}

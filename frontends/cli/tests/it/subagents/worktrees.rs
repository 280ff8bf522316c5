//! What becomes of the files in a subagent's worktree.

use std::path::PathBuf;

use mcode_conformance::*;
use serde_json::json;

use super::{last_of, task, two_sides};

const ENCRYPTED: &str = "\0GITCRYPT\0";

fn in_worktree(child: impl IntoIterator<Item = Step>) -> Scenario {
    let parent = [task("worker", "work", json!({"worktree": true})), say("Ok.")];
    two_sides(parent, child.into_iter().chain([say("Done.")]))
}

/// Runs the turn in the default mode, and returns what the model was told.
fn report(scenario: &Scenario) -> String {
    scenario.exec(["go"]).success();
    scenario.results().remove(0)
}

fn folders(scenario: &Scenario) -> Vec<PathBuf> {
    scenario.home().join(".cache/mcode/worktrees").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A file as the subagent's branch stores it.
fn stored(scenario: &Scenario, file: &str) -> Option<String> {
    let branch = scenario.git(["branch", "--list", "--format=%(refname:short)", "mcode/*"]);
    let blob =
        scenario.program("git").args(["cat-file", "blob", &format!("{}:{file}", branch.trim())]).output().unwrap();
    blob.status.success().then(|| String::from_utf8_lossy(&blob.stdout).into_owned())
}

#[test]
fn what_no_commit_holds_stays_and_is_named() {
    let hide = "git update-index --assume-unchanged tracked; echo 2 > tracked; git init -q inner; touch inner/x";
    let scenario = in_worktree([write("out/report.csv", "1,2"), bash(hide)]);
    let scenario = scenario.file(".gitignore", "out/").file("tracked", "1").committed();
    let report = report(&scenario);

    let folder = folders(&scenario).remove(0);
    let named = "out/report.csv (ignored by git); inner/ (could not be added); tracked (git does not look there)";
    assert!(report.contains(&format!("stay in {}: {named}.", folder.display())), "{report}");
    assert_eq!(["out/report.csv", "tracked"].map(|file| scenario.read(folder.join(file))), ["1,2", "2\n"]);
}

#[test]
fn a_commit_off_the_branch_and_a_stash_stay_and_are_named() {
    for (command, reference) in [
        ("git switch -q --detach && echo 2 > tracked && git commit -qam aside && git switch -q -", "HEAD@{1}"),
        ("echo 2 > tracked && git stash -q", "stash"),
    ] {
        let scenario = in_worktree([bash(command)]).file("tracked", "1").committed();
        let report = report(&scenario);
        let folder = folders(&scenario).remove(0);
        let id = scenario.git(["-C", folder.to_str().unwrap(), "rev-parse", "--short", reference]);
        assert!(report.contains(&format!("are not on its branch: {}", id.trim())), "{report}");
    }
}

fn with_git_crypt(scenario: Scenario) -> Scenario {
    scenario.git(["crypt", "init"]);
    scenario.file(".gitattributes", "*.key filter=git-crypt diff=git-crypt").file("old.key", "old secret").committed()
}

#[test]
fn git_crypt_files_are_read_in_plain_text_and_committed_encrypted() {
    if !have_program("git-crypt") {
        return;
    }
    let scenario =
        with_git_crypt(in_worktree([read("old.key"), write("新 one.key", "new secret"), write("plain", "1")]));
    assert!(report(&scenario).ends_with("Review them, then merge it.]"));

    assert!(last_of(&scenario, true).results()[0].contains("old secret"));
    assert!(["old.key", "新 one.key"].iter().all(|file| stored(&scenario, file).unwrap().starts_with(ENCRYPTED)));
    assert_eq!(folders(&scenario), [] as [PathBuf; 0]);
    let branch = scenario.git(["branch", "--list", "--format=%(refname:short)", "mcode/*"]);
    scenario.git(["merge", branch.trim()]);
    assert_eq!(["old.key", "新 one.key"].map(|file| scenario.read(file)), ["old secret", "new secret"]);
}

#[test]
fn in_a_locked_repository_a_new_secret_is_not_committed_even_if_it_was_staged() {
    if !have_program("git-crypt") {
        return;
    }
    let scenario = with_git_crypt(in_worktree([write("new.key", "new secret"), bash("echo 1 > plain; git add .")]));
    scenario.git(["crypt", "lock"]);
    let report = report(&scenario);

    assert!(report.contains("new.key (the filter git-crypt could not run"), "{report}");
    assert!(last_of(&scenario, true).mentions("checked out as git stores them"));
    assert_eq!([stored(&scenario, "new.key"), stored(&scenario, "plain")], [None, Some("1\n".into())]);
    assert!(stored(&scenario, "old.key").unwrap().starts_with(ENCRYPTED));
    assert_eq!(scenario.read(folders(&scenario)[0].join("new.key")), "new secret");
}

#[test]
fn lfs_files_are_read_whole_and_committed_as_pointers() {
    if !have_program("git-lfs") {
        return;
    }
    let scenario = in_worktree([read("old.bin"), bash("head -c 3000000 /dev/zero > new.bin")]);
    scenario.git(["lfs", "install", "--local"]);
    scenario.git(["lfs", "track", "*.bin"]);
    let scenario = scenario.file("old.bin", "large content").committed();
    assert!(report(&scenario).ends_with("Review them, then merge it.]"));

    assert!(last_of(&scenario, true).results()[0].contains("large content"));
    assert!(stored(&scenario, "new.bin").unwrap().ends_with("size 3000000\n"));
    let branch = scenario.git(["branch", "--list", "--format=%(refname:short)", "mcode/*"]);
    scenario.git(["merge", branch.trim()]);
    assert_eq!(scenario.read_bytes("new.bin").len(), 3_000_000);
}

#[test]
fn a_filter_runs_in_the_sandbox_and_the_file_that_it_fails_on_is_not_committed() {
    let scenario = in_worktree([write("good.up", "fine"), write("bad.up", "refused")]);
    let scenario = scenario.file(".gitattributes", "*.up filter=upper").committed();
    scenario.git(["config", "filter.upper.clean", "touch ~/escaped; [ %f != bad.up ] && tr a-z A-Z"]);
    let report = report(&scenario);

    assert!(report.contains(": bad.up (the filter upper could not run"), "{report}");
    assert_eq!([stored(&scenario, "good.up"), stored(&scenario, "bad.up")], [Some("FINE".into()), None]);
    assert!(!scenario.home().join("escaped").exists());
}

#[test]
fn after_a_kill_the_user_and_the_model_are_told_where_the_work_is() {
    let hold = Hold::new();
    let follow_up = call("task_append", json!({"task_id": "agent_1", "content": "Finish."}));
    let parent = [task("worker", "work", json!({"worktree": true})), follow_up, say("Ok.")];
    let child = [write("work", "half"), Step::default().hold(&hold).say("Never."), say("Finished.")];
    let scenario = two_sides(parent, child).committed();
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    acp.start_prompt(&session, "go");
    hold.wait_until_reached();
    acp.process().signal("KILL");
    acp.close();
    let whereabouts = format!("Its work is in {}, on the branch mcode/", folders(&scenario)[0].display());

    scenario.exec(["--session", &session, "go on"]).stderr_has(&whereabouts).success();
    assert!(last_of(&scenario, false).mentions(&whereabouts));
    assert_eq!(stored(&scenario, "work").as_deref(), Some("half"));
}

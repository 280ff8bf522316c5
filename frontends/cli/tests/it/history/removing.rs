//! What a rewind may remove, how that is had back, and what it says of git.

use mcode_conformance::{Acp, Scenario, Version, bash, edit, have_program, write};
use serde_json::json;

use super::rewind::{Story, let_file_times_advance, lines};

#[test]
fn a_file_that_was_ignored_is_never_taken_for_new_however_it_was_rewritten() {
    let scenario = Scenario::new().file(".gitignore", ".env\nout/\nlocal\n").file(".env", "key=1");
    let mut story = Story::new(scenario.file("out/deep/data", "1").file("local", "mine"));
    let_file_times_advance();
    // Each of these gives the file a new inode, or a new name.
    let rewrite = |file: &str| format!("sed s/1/2/ {file} > tmp; mv tmp {file}");
    let command =
        format!(": > .gitignore; {}; {}; mv local moved; touch made", rewrite(".env"), rewrite("out/deep/data"));
    story.turn("go", [bash(command)]);

    let report = story.rewind(json!({"scope": "both"}));
    let left = [".env", "moved", "out", "out/deep", "out/deep/data"];
    let mut expected: Vec<_> = left.map(|name| format!("restore {name} its earlier content was not saved")).into();
    expected.extend(["restore .gitignore".into(), "delete made".into()]);
    assert_eq!(lines(&report), expected);
    assert_eq!([".env", "out/deep/data", "moved"].map(|name| story.scenario.read(name)), ["key=2", "2", "mine"]);
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_rewind_deletes_is_in_the_trash() {
    let mut story = Story::new(Scenario::new().file(".gitignore", "*.log"));
    story.turn("go", [write("one", "1"), bash("mkdir -p d/e kept; printf 2 > d/e/two; touch kept/a kept/a.log")]);
    story.rewind(json!({"scope": "both"}));

    let trash = story.scenario.home().join(".local/share/Trash/files");
    assert_eq!(["one", "d/e/two", "a"].map(|name| story.scenario.read(trash.join(name))), ["1", "2", ""]);
    assert_eq!(
        ["one", "d", "kept/a", "kept/a.log"].map(|name| story.scenario.exists(name)),
        [false, false, false, true]
    );
}

#[test]
fn each_undo_goes_one_rewind_further_back_and_then_the_undos_come_back() {
    let mut story = Story::new(Scenario::new().file("a", "1"));
    for (old, new) in [("1", "2"), ("2", "3"), ("3", "4")] {
        story.turn("go", [edit("a", old, new)]);
    }
    let mut after = |scope: &str| {
        story.rewind(json!({"scope": scope}));
        format!("{} after {}", story.scenario.read("a"), story.prompts().len())
    };
    assert_eq!(["both", "both", "both"].map(&mut after), ["3 after 2", "2 after 1", "1 after 0"]);
    assert_eq!(["undo", "undo", "undo"].map(&mut after), ["2 after 1", "3 after 2", "4 after 3"]);
    assert_eq!(after("undo"), "3 after 2");
}

#[test]
fn a_renamed_folder_is_no_conflict_and_what_stays_changed_in_git_is_told() {
    if !have_program("git") {
        return;
    }
    let mut story = Story::new(Scenario::new().file("src/a", "1").file("src/deep/b", "1").committed());
    let start = story.scenario.git(["rev-parse", "HEAD"]);
    let_file_times_advance();
    let commands = bash("git checkout -qb side; git commit -q --allow-empty -m more; git mv src lib");
    story.turn("go", [edit("src/a", "1", "2"), commands]);
    let end = story.scenario.git(["rev-parse", "HEAD"]);

    let report = story.rewind(json!({"scope": "both"}));
    assert_eq!(lines(&report), ["delete lib/a", "delete lib/deep/b", "recreate src/a", "recreate src/deep/b"]);
    assert_eq!((story.scenario.read("src/a"), story.scenario.exists("lib")), ("1".into(), false));
    let in_git = [
        "Git's branch changed from main to side, and stays so.".to_owned(),
        format!("Git's HEAD moved from {} to {}, and stays there.", &start[..10], &end[..10]),
        "Git's index changed for lib/a, lib/deep/b, src/a, src/deep/b, and stays so.".to_owned(),
    ];
    assert_eq!(report["notCovered"].as_array().unwrap()[..3], in_git);
    story.turn("next", [bash("touch src/a; git status")]);
    assert!(in_git.iter().all(|sentence| story.scenario.last_request().mentions(sentence)));

    let report = story.rewind(json!({"scope": "both"}));
    assert!(!report["notCovered"].to_string().contains("Git's"), "{report}");
}

#[test]
fn a_rewind_follows_a_folder_that_was_moved_and_leaves_the_old_place_empty() {
    let mut story = Story::new(Scenario::new().file("a", "1").file("b", "1"));
    story.turn("go", [edit("a", "1", "2"), bash("rm b")]);
    story.acp.close();
    let moved = story.scenario.root().join("moved");
    std::fs::rename(story.scenario.workspace(), &moved).unwrap();

    story.acp = Acp::start(story.scenario.command(["acp"]).current_dir(&moved), Version::V2);
    story.acp.initialize(json!({}));
    story.acp.call("session/resume", json!({"sessionId": story.session, "cwd": moved}));
    story.rewind(json!({"scope": "files"}));
    assert_eq!(["a", "b"].map(|name| story.scenario.read(moved.join(name))), ["1", "1"]);
    assert!(!story.scenario.workspace().exists());
}

#[test]
fn a_renamed_file_is_not_deleted_when_its_old_name_cannot_be_restored() {
    let scenario = Scenario::new().data_file("permission.json", r#"{"deny": ["read(*.key)"]}"#);
    let mut story = Story::new(scenario.file("only.key", "1"));
    let_file_times_advance();
    story.turn("go", [bash("mv only.* renamed")]);
    story.rewind(json!({"scope": "both"}));
    assert_eq!(story.scenario.read("renamed"), "1");
}

#[test]
fn keeping_a_new_file_under_the_old_name_keeps_the_renamed_one_too() {
    let mut story = Story::new(Scenario::new().file("old", "the first line\nthe second line\n"));
    story.turn("go", [bash("(cat old; echo more) > new; rm old; echo other > made")]);
    story.scenario.write("old", "mine");

    let preview = story.rewind(json!({"scope": "both", "preview": true}));
    assert_eq!(lines(&preview), ["conflict delete new", "conflict restore old", "delete made"]);
}

#[test]
fn the_users_edit_is_still_a_conflict_after_its_file_was_renamed_and_renamed_back() {
    let mut story = Story::new(Scenario::new().file("a", "the first line\n"));
    story.turn("one", [bash("mv a b")]);
    story.scenario.write("b", "the first line\nmine\n");
    story.turn("two", [bash("mv b a")]);

    let first = story.prompts()[0]["entry"].clone();
    assert_eq!(lines(&story.rewind(json!({"scope": "both", "to": first}))), ["conflict restore a"]);
}

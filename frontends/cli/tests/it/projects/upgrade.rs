//! What the first release stored under a folder's own path.

use std::path::PathBuf;

use mcode_conformance::{Scenario, bash, write};
use mcode_host::content_hash;
use serde_json::json;

use super::answers::asks;
use super::{hooked, notes_in, open_in, project, remember_in, standing_in};
use crate::permissions::{attempt, notices};

fn real(scenario: &Scenario, folder: &str) -> String {
    scenario.path(folder).canonicalize().unwrap().display().to_string()
}

fn store(scenario: &Scenario, name: String, content: &str) -> PathBuf {
    let path = scenario.data_dir().join("mcode").join(name);
    scenario.write(&path, content);
    path
}

fn store_answers(scenario: &Scenario, folder: &str, allow: &[&str]) -> PathBuf {
    let folder = real(scenario, folder);
    let name = format!("permissions/{}.json", content_hash(folder.as_bytes()));
    store(scenario, name, &json!({"project": folder, "allow": allow}).to_string())
}

fn store_notes(scenario: &Scenario, folder: &str, text: &str) {
    let folder = real(scenario, folder);
    let name = folder.rsplit('/').next().unwrap();
    store(scenario, format!("memory/{name}-{}.md", &content_hash(folder.as_bytes())[..12]), text);
}

#[test]
fn an_approval_still_holds_and_can_be_revoked_from_another_checkout() {
    let scenario = project(hooked());
    let file = format!("{}/.minimax/hooks.json", real(&scenario, "."));
    let script = scenario.read_bytes("check.sh");
    let mut content = content_hash(&scenario.read_bytes(&file)).into_bytes();
    content.extend((script.len() as u64).to_le_bytes());
    content.extend(script);
    let name = format!("trust/{}", content_hash(format!("{file}\0hooks\0").as_bytes()));
    store(&scenario, name, &format!("{}\nhooks in {file}\n", content_hash(&content)));

    assert_eq!([standing_in(&scenario, "../linked/web"), standing_in(&scenario, ".")], ["approved"; 2]);
    scenario.run(["trust", "--revoke", "../linked"]).success();
    assert_eq!(standing_in(&scenario, "."), "unapproved");
}

#[test]
fn the_answers_of_each_folder_join_their_project_and_keep_their_meaning() {
    let scenario = project(Scenario::new().file("../other/.git/HEAD", ""));
    store_answers(&scenario, "web", &["edit(./**)", "bash(git status:*)"]);
    store_answers(&scenario, "../linked", &["bash(git log:*)", "bash(git status:*)"]);
    store_answers(&scenario, "../other", &["bash(git diff:*)"]);
    std::fs::rename(scenario.path("../other"), scenario.path("../away")).unwrap();

    assert!(!asks(&scenario, ".", bash("git status && git log")));
    assert!(!asks(&scenario, "../linked", write("web/b", "")));
    assert!(asks(&scenario, ".", write("b", "")));
    assert!(asks(&scenario, ".", bash("git diff")));
    std::fs::rename(scenario.path("../away"), scenario.path("../other")).unwrap();
    assert!(!asks(&scenario, "../other", bash("git diff")));

    let (mut acp, session) = open_in(&scenario, ".");
    acp.prompt(&session, "/permissions forget bash(git status:*)");
    assert!(asks(&scenario, "web", bash("git status")));
}

#[test]
fn a_broken_file_of_answers_is_named_and_kept() {
    let scenario = Scenario::new();
    let file = store_answers(&scenario, ".", &[]);
    scenario.write(&file, "{");
    let mut client = open_in(&scenario, ".");
    attempt(&scenario, &mut client, bash("true"));
    assert!(notices(&client).contains(file.to_str().unwrap()) && file.exists());
}

#[test]
fn the_notes_of_each_checkout_are_joined_once() {
    let scenario = project(Scenario::new());
    store_notes(&scenario, ".", "- Use tabs");
    store_notes(&scenario, "../linked", "- 回答用中文\n");
    for folder in ["../linked/web", "."] {
        assert_eq!(notes_in(&scenario, folder), "- Use tabs\n- 回答用中文\n");
    }
}

#[test]
fn each_folder_below_a_repository_of_dotfiles_keeps_the_notes_that_it_saw() {
    let scenario = Scenario::new().home_file("one/a", "").home_file("two/a", "");
    scenario.git(["init", "--quiet", "../home"]);
    store_notes(&scenario, "../home", "- Old\n");
    remember_in(&scenario, "../home", "Home");
    remember_in(&scenario, "../home/one", "One");
    let notes = ["../home", "../home/one", "../home/two"].map(|folder| notes_in(&scenario, folder));
    assert_eq!(notes, ["- Old\n- Home\n", "- Old\n- One\n", "- Old\n"]);
}

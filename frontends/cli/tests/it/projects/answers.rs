//! An answer that is kept in one folder of a project, and read in another.

use mcode_conformance::{Acp, Permit, Scenario, Step, bash, say, write};
use serde_json::{Value, json};

use super::{open_in, project};
use crate::permissions::{attempt, choose};
use crate::tui::Tui;

fn keep_for_project(scenario: &Scenario, (acp, session): &mut (Acp, String), step: Step) {
    acp.permit(Permit::Later);
    scenario.server().push([step, say("Done.")]);
    let turn = acp.start_prompt(session, "go");
    let question = acp.wait_for_method("session/request_permission");
    choose(acp, &question, "allow-project", None);
    acp.finish(turn);
}

pub(super) fn asks(scenario: &Scenario, folder: &str, step: Step) -> bool {
    attempt(scenario, &mut open_in(scenario, folder), step).1
}

fn rules((acp, session): &mut (Acp, String)) -> Value {
    acp.call("_mcode/permission/list", json!({"sessionId": session}))["rules"].take()
}

#[test]
fn leave_to_edit_a_subfolder_stays_with_that_subfolder_in_every_checkout() {
    let scenario = project(Scenario::new());
    keep_for_project(&scenario, &mut open_in(&scenario, "web"), write("first", ""));
    for (folder, file) in [("web", "b"), (".", "web/c"), ("api", "../web/d"), ("../linked", "web/e")] {
        assert!(!asks(&scenario, folder, write(file, "")), "{file} from {folder}");
    }
    for (folder, file) in [(".", "b"), ("api", "b"), ("api", "web/b"), ("../linked", "../workspace/web/f")] {
        assert!(asks(&scenario, folder, write(file, "")), "{file} from {folder}");
    }

    let mut client = open_in(&scenario, "../linked/api");
    assert_eq!(rules(&mut client)[0]["rule"], "edit(../web/**)");
    assert_eq!(client.0.prompt(&client.1, "/permissions forget edit(../web/**)").text(), "There are no rules.");
    assert!(asks(&scenario, "web", write("g", "")));
}

#[test]
fn leave_to_edit_the_project_does_not_reach_its_settings_from_a_subfolder() {
    let scenario = project(Scenario::new());
    keep_for_project(&scenario, &mut open_in(&scenario, "."), write("first", ""));
    assert!(!asks(&scenario, "web", write("../api/b", "")));
    for file in ["../.git/hooks/pre-commit", "../.mcp.json", "../.claude/settings.json", "../.codex/config.toml"] {
        assert!(asks(&scenario, "web", write(file, "")), "{file}");
    }
}

#[test]
fn leave_for_a_command_follows_the_project_unless_it_names_a_file_from_its_folder() {
    let scenario = project(Scenario::new());
    keep_for_project(&scenario, &mut open_in(&scenario, "web"), bash("git status && rm -rf build"));
    assert!(!asks(&scenario, "../linked/api", bash("git status --short")));
    assert!(!asks(&scenario, "../linked/web", bash("rm -rf build")));
    assert!(asks(&scenario, ".", bash("rm -rf build")));
    scenario.git(["init", "--quiet", "web/nested"]);
    assert!(asks(&scenario, "web/nested", bash("git status")));
}

fn with_answer_for_every_project(scenario: Scenario) -> Scenario {
    scenario.data_file("mcode/answers/everywhere.json", json!({"allow": [{"rule": "bash(git status:*)"}]}).to_string())
}

#[test]
fn an_answer_for_every_project_is_listed_and_forgotten_by_any_client() {
    let scenario = with_answer_for_every_project(Scenario::new().home_file("other/a", ""));
    assert!(!asks(&scenario, "../home/other", bash("git status")));
    let mut client = open_in(&scenario, ".");
    let listed = json!([{"effect": "allow", "rule": "bash(git status:*)", "scope": "user", "everywhere": true}]);
    assert_eq!(rules(&mut client), listed);
    let forget = json!({"sessionId": client.1, "rule": "bash(git status:*)", "scope": "user"});
    assert_eq!(client.0.call("_mcode/permission/forget", forget)["rules"], json!([]));
    assert!(asks(&scenario, "../home/other", bash("git status")));

    let scenario = with_answer_for_every_project(scenario);
    assert_eq!(client.0.prompt(&client.1, "/permissions").text(), "- Allow `bash(git status:*)` (Everywhere)");
    assert_eq!(client.0.prompt(&client.1, "/permissions forget bash(git status:*)").text(), "There are no rules.");

    let scenario = with_answer_for_every_project(scenario);
    let tui = Tui::start(&scenario, &[]);
    tui.send("/permission").wait_for("your answer, for every project").press("up up d").wait_until_gone("git status");
}

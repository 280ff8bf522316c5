//! A program's calls, as each client shows them.

use mcode_conformance::*;
use serde_json::{Value, json};

use super::{program, with_programs};
use crate::tui::Tui;

const EDIT: &str = "await tools.read({path: 'a'});\nawait tools.edit({path: 'a', old_string: '旧', new_string: '新'})";
const ENDLESS: &str =
    "tools.bash({command: 'echo $$ > pid; exec sleep 600'}); await tools.bash({command: 'touch later'})";

/// The status that each call was last given, in the order in which they began.
fn endings(updates: Vec<Value>) -> Vec<Value> {
    let mut calls = Vec::<(Value, Value)>::new();
    for update in updates.into_iter().filter(|update| update["toolCallId"].is_string() && update["status"].is_string())
    {
        match calls.iter_mut().find(|(id, _)| *id == update["toolCallId"]) {
            Some((_, status)) => *status = update["status"].clone(),
            None => calls.push((update["toolCallId"].clone(), update["status"].clone())),
        }
    }
    calls.into_iter().map(|(_, status)| status).collect()
}

#[test]
fn exec_and_editors_are_told_each_calls_parent() {
    let scenario = with_programs().file("a", "旧").model([program(EDIT).id("p"), say("Done.")]);
    let lines = scenario.exec(["--output-format", "stream-json", "go"]).json_lines();
    let calls = lines.iter().filter(|line| line["type"] == "item.completed").map(|line| &line["item"]["toolCall"]);
    let calls: Vec<_> = calls.filter(|it| it.is_object()).collect();
    let parent = &calls[2]["id"];
    let named: Vec<_> = calls.iter().map(|it| json!([it["name"], it["parentToolCallId"]])).collect();
    assert_eq!(named, [json!(["read", parent]), json!(["edit", parent]), json!(["run_code", null])]);

    let export = scenario.run(["session", "export", lines[1]["sessionId"].as_str().unwrap()]).stdout;
    assert!(export.contains(&format!("```js\n{EDIT}\n```\n\n- ↳ `Read a`")), "{export}");

    for version in [Version::V1, Version::V2] {
        let updates = scenario.acp(version).replay(lines[1]["sessionId"].as_str().unwrap());
        assert_eq!(updates.iter().filter(|update| update["_meta"]["mcode"]["parent"] == *parent).count(), 2);
        assert_eq!(endings(updates), ["completed"; 3]);
    }
}

#[test]
fn an_interruption_ends_its_command_and_starts_no_other() {
    let scenario = with_programs().config("permissionMode: bypassPermissions").model([program(ENDLESS), say("Again.")]);
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let pending = acp.start_prompt(&session, "go");
    eventually("the command to start", || scenario.exists("pid") && scenario.read("pid").ends_with('\n'));
    acp.cancel(&session);
    assert_eq!(endings(acp.finish(pending).updates), ["cancelled"; 3]);
    assert!(!scenario.exists(format!("/proc/{}", scenario.read("pid").trim())) && !scenario.exists("later"));
    acp.prompt(&session, "again");
    assert!(scenario.last_request().last_result().contains("the user interrupted it"));
}

#[test]
fn after_a_crash_none_of_its_calls_runs_again_or_stays_open() {
    let scenario = with_programs()
        .config("permissionMode: bypassPermissions")
        .model([program(&format!("{EDIT};{ENDLESS}")), say("Again.")])
        .file("a", "旧");
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    let _pending = acp.start_prompt(&session, "go");
    eventually("the command to start", || scenario.exists("pid"));
    acp.process().signal("KILL");
    acp.close();

    let mut acp = scenario.acp(Version::V2);
    assert_eq!(endings(acp.replay(&session)), ["cancelled", "completed", "completed", "cancelled"]);
    assert_eq!(acp.prompt(&session, "again").text(), "Again.");
    assert!(scenario.last_request().last_result().contains("may have taken effect") && !scenario.exists("later"));
    assert!(scenario.last_request().mentions("had finished 1 changes or commands. The last was: Edit a"));
}

#[test]
fn the_interface_counts_its_calls_and_shows_its_changes() {
    let scenario = with_programs().file("a", "旧\n").model([program(EDIT), say("Done.")]);
    let tui = Tui::start(&scenario, &["go"]);
    let history = tui.wait_for_answer("Done.").history();
    assert!(history.contains("✓ Program at work · 2 calls\n  ✓ Edit a") && history.contains('新'), "{history}");
    assert!(!history.contains("Read a"), "{history}");
    tui.press("ctrl+o").wait_for("await tools.read({path: 'a'});").wait_for("Read a");
}

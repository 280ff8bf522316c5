//! Plans, and stopping one piece of work without its turn.

use mcode_conformance::*;
use serde_json::{Value, json};

use super::full_access;

#[test]
fn a_cancelled_call_ends_alone_and_its_turn_goes_on() {
    let scenario = Scenario::new().model([bash("touch started; sleep 300").and(bash("touch next")), say("Went on.")]);
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session_with(full_access());
    let pending = acp.start_prompt(&session, "go");
    let running = acp.wait_for_update("a call to cancel", |update| update["capabilities"]["cancel"].is_object());
    eventually("the command", || scenario.exists("started"));
    let call = json!({"sessionId": session, "toolCallId": running["toolCallId"]});
    acp.call("tool_call/cancel", call.clone());
    let turn = acp.finish(pending);
    let ends: Vec<_> = turn.tool_calls().iter().map(|call| json!([call["status"], call["capabilities"]])).collect();
    assert_eq!(json!(ends), json!([["cancelled", null], ["completed", null]]));
    assert_eq!((turn.stop.as_str(), turn.text().as_str(), scenario.exists("next")), ("end_turn", "Went on.", true));
    assert_eq!(acp.try_call("tool_call/cancel", call).unwrap_err()["code"], -32602);
}

#[test]
fn a_background_command_is_a_terminal_that_every_client_is_told_of_and_can_cancel() {
    let command = "echo up; touch started; sleep 300";
    let start = call("bash", json!({"command": command, "run_in_background": true}));
    let scenario = Scenario::new().model([start]).model_fn(|_| say("Yes."));
    let mut first = scenario.acp(Version::V2);
    let session = first.new_session_with(full_access());
    let listed = first.prompt(&session, "go").end["background"].take();
    assert_eq!(listed, json!([{"type": "terminal", "terminalId": "task_1"}]));
    eventually("the command", || scenario.exists("started"));

    let mut second = scenario.acp(Version::V2);
    second.resume(&session);
    let terminal = json!({"sessionId": session, "terminalId": "task_1"});
    second.call("terminal/cancel", terminal.clone());
    for client in [&mut first, &mut second] {
        let exit = client.wait_for_update("the exit", |update| update["exitStatus"].is_object());
        assert_eq!(exit["output"]["data"], "dXAK", "`up` and a line break, in base64");
        let updates = client.updates(&session);
        let is_about_it = |update: &&Value| update["terminalId"] == "task_1" || update["background"] == listed;
        let first_mention = updates.iter().find(is_about_it).unwrap();
        assert_eq!(
            [&first_mention["command"], &first_mention["capabilities"]],
            [&json!(command), &json!({"cancel": {}})]
        );
    }
    assert_eq!(second.try_call("terminal/cancel", terminal).unwrap_err()["code"], -32602);
}

#[test]
fn a_plan_has_an_id_and_is_removed_only_for_a_client_that_knows_of_that() {
    let entries = json!([{"content": "fix", "priority": "medium", "status": "pending"}]);
    let plain = json!([{"sessionUpdate": "plan", "entries": entries}, {"sessionUpdate": "plan", "entries": []}]);
    let with_ids = json!([
        {"sessionUpdate": "plan_update", "plan": {"type": "items", "planId": "todos", "entries": entries}},
        {"sessionUpdate": "plan_removed", "planId": "todos"},
    ]);
    for (version, capabilities, expected) in [
        (Version::V1, json!({}), &plain),
        (Version::V1, json!({"plan": {}}), &with_ids),
        (Version::V2, json!({}), &with_ids),
    ] {
        let lists = call("todowrite", json!({"todos": entries})).call("todowrite", json!({"todos": []}));
        let scenario = Scenario::new().model([lists, say("Done.")]);
        let mut acp = scenario.acp_with(version, capabilities);
        let session = acp.new_session();
        let mut updates = acp.prompt(&session, "go").updates;
        updates.retain(|update| update["sessionUpdate"].as_str().unwrap().starts_with("plan"));
        assert_eq!(json!(updates), *expected);
    }
}

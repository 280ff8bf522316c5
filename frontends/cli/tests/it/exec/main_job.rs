//! Fixing a failing test, through `exec` and through clients that others wrote.

use std::collections::HashSet;

use mcode_conformance::*;
use serde_json::json;

use super::{STREAM, last_result};

const FIXED: &str = "add() { echo $(($1 + $2)); }\n";

fn project() -> Scenario {
    Scenario::new()
        .file("sum.sh", "add() { echo $(($1 - $2)); }\n")
        .file("test.sh", ". ./sum.sh\n[ \"$(add 2 3)\" = 5 ] && echo PASSED || { echo FAILED; exit 1; }\n")
        .committed()
}

fn fix() -> [Step; 5] {
    [
        think("Find it first.").say("Looking.").call("grep", json!({"pattern": "add\\("})).and(bash("sh test.sh")),
        read("sum.sh"),
        edit("sum.sh", "$1 - $2", "$1 + $2"),
        bash("sh test.sh"),
        say("Fixed: `add` subtracted."),
    ]
}

#[track_caller]
fn assert_fixed(scenario: &Scenario) {
    assert_eq!(scenario.read("sum.sh"), FIXED);
    let results = scenario.request(4).results().join("\n");
    assert!(["sum.sh", "FAILED", "PASSED"].iter().all(|seen| results.contains(seen)), "{results}");
}

#[test]
fn exec_fixes_the_test_and_carries_on_in_each_wire_format() {
    for format in Format::WITH_GOOGLE {
        let scenario = project().format(format).model(fix()).model([say("It was a sign.")]);
        let fixed = scenario.exec(["--permission", "full", "fix the failing test"]);
        assert_eq!((fixed.success(), fixed.stderr.as_str()), ("Fixed: `add` subtracted.\n", ""), "{format:?}");
        assert_fixed(&scenario);
        assert_eq!(scenario.exec(["--continue", "what was wrong?"]).success(), "It was a sign.\n");
        scenario.assert_each_request_extends_the_last();
    }
}

#[test]
fn acpx_fixes_the_test() {
    if !have_program("acpx") {
        return;
    }
    let scenario = project().config("permissionMode: default").model(fix());
    let agent = format!("'{}' acp", Scenario::binary().display());
    let mut acpx = scenario.program("acpx");
    let output = Running::start(acpx.args(["--agent", &agent, "--approve-all", "exec", "fix the failing test"])).wait();
    assert!(output.success().contains("Fixed: `add` subtracted."), "{output:#?}");
    assert_fixed(&scenario);
}

#[test]
fn every_message_to_and_from_the_official_sdk_fits_its_schemas() {
    if !have_program("acp-sdk-client") {
        return;
    }
    let in_both = "agent_thought_chunk tool_call_update usage_update notice plan_update plan_removed subagent_update \
                   session_message auth/status_update";
    for (version, own) in
        [("v1", "tool_call user_message_chunk"), ("v2", "state_update terminal_update replay_complete")]
    {
        let scenario = project();
        let todos = json!({"todos": [{"content": "Tell the user", "status": "pending", "priority": "high"}]});
        let question = json!({"steps": [{"question": "Shall I stop?", "options": ["Yes", "No"]}]});
        let rename_account = format!("sed -i 's/name: Work/name: Home/' {:?}", scenario.data_dir().join("config.yaml"));
        let mut steps = Vec::from(fix());
        let everything_else = [
            call("todowrite", todos).call("ask_user", question),
            http_error(529, "Overloaded").header("retry-after", "0"),
            call("task", json!({"agent_name": "explore", "description": "Look", "prompt": "Look around."})),
            say("Looked."),
            call("bash", json!({"command": "sleep 300", "run_in_background": true})),
            call("task_stop", json!({"task_id": "task_1"})).call("todowrite", json!({"todos": []})),
            bash(rename_account),
        ];
        steps.splice(4..4, everything_else);
        let scenario = scenario.model(steps).model([say("On and on").hold(&Hold::new()), http_error(400, "No.")]);
        let seen =
            Running::start(scenario.program("acp-sdk-client").arg(version).arg(Scenario::binary()).arg("acp")).wait();
        let seen = seen.exited(0).json();
        assert_eq!(seen["faults"], json!([]), "{version}");
        assert_eq!(seen["stops"], json!(["end_turn", "cancelled", "error"]));
        assert_eq!((&seen["questions"], &seen["titles"]), (&json!(1), &json!(["Named by the SDK"])));
        assert!(seen["permissions"].as_u64() >= Some(1) && seen["replayed"].as_u64() >= Some(3), "{seen}");
        for kind in [in_both, own].into_iter().flat_map(str::split_whitespace) {
            assert!(seen["updates"].as_array().unwrap().contains(&json!(kind)), "no {kind} in {seen}");
        }
        assert_fixed(&scenario);
    }
}

#[test]
fn sixty_four_runs_start_at_once_on_an_empty_data_directory() {
    let scenario = Scenario::new().model_fn(|request| say(request.user_text()));
    assert!(!scenario.data_dir().join("mcode").exists());
    let runs: Vec<_> =
        (0..64).map(|run| scenario.spawn(["exec", STREAM[0], STREAM[1], &format!("run {run}")])).collect();
    let mut sessions = HashSet::new();
    for (run, mut running) in runs.into_iter().enumerate() {
        let result = last_result(running.wait().exited(0));
        assert_eq!(result["output"], format!("run {run}"));
        sessions.insert(result["sessionId"].clone());
    }
    assert_eq!(sessions.len(), 64);
}

//! A model that goes round in circles.

use mcode_conformance::*;
use serde_json::json;

const WARNING: &str = "the same results five times running";

#[test]
fn it_is_warned_and_then_stopped_and_the_next_turn_starts_afresh() {
    let scenario = Scenario::new().file("a.txt", "a").model((0..8).map(|_| read("a.txt"))).model([say("Done.")]);
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    assert!(acp.prompt(&session, "go").end.to_string().contains("kept repeating"));
    let warned: Vec<_> = scenario.requests().iter().map(|request| request.mentions(WARNING)).collect();
    assert_eq!(warned, [false, false, false, false, false, true, true]);
    assert_eq!(acp.prompt(&session, "go on").text(), "Done.");
}

/// A step that counted would break the circle of reads, and the fifth would pass unremarked.
#[test]
fn a_long_wait_for_a_task_does_not_count_as_a_step() {
    let start = call("bash", json!({"command": "sleep 600", "run_in_background": true}));
    let wait = call("task_output", json!({"task_id": "task_1", "wait_ms": 20_100}));
    let scenario = Scenario::new().file("a.txt", "a").model([start]).model((0..4).map(|_| read("a.txt")));
    let scenario = scenario.model([wait, read("a.txt"), say("Done.")]);
    scenario.exec(["--permission", "full", "go"]).success();
    assert!(scenario.last_request().mentions(WARNING), "{:?}", scenario.results());
}

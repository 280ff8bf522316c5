//! Half of a surrogate pair, which JavaScript writes when it cuts a string inside a character.

use mcode_conformance::{Format, Scenario, Version, call, raw_call, say};
use serde_json::json;

use super::text;

#[test]
fn a_prompt_is_sent_with_a_replacement_character() {
    let scenario = Scenario::new().model([say("Seen.")]);
    let mut acp = scenario.acp(Version::V1);
    let params = json!({"sessionId": acp.new_session(), "prompt": text("cut HALF")});
    let request = json!({"jsonrpc": "2.0", "id": 99, "method": "session/prompt", "params": params});
    acp.send_line(request.to_string().replace("HALF", r"\ud83d"));
    assert!(scenario.request(0).user_texts().contains(&"cut \u{fffd}"));
}

#[test]
fn a_call_runs_with_a_replacement_character() {
    for format in Format::ALL {
        let step = raw_call("write", r#"{"path": "a", "content": "\ud83d \ud83d\ude00 \\ud83d"}"#);
        let scenario = Scenario::new().format(format).model([step, say("Done.")]);
        scenario.exec(["go"]).success();
        assert_eq!(scenario.read("a"), "\u{fffd} 😀 \\ud83d");
    }
}

#[test]
fn a_program_can_pass_one_on() {
    let code = "await tools.write({path: 'a', content: '😀'.slice(0, 1)})";
    let scenario = Scenario::new().config("beta: {ptc: true}");
    let scenario = scenario.model([call("run_code", json!({"code": code})), say("Done.")]);
    scenario.exec(["go"]).success();
    assert_eq!(scenario.read("a"), "\u{fffd}");
}

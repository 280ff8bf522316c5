//! Suggested next messages.

use mcode_conformance::*;
use serde_json::{Value, json};

use super::Tui;

const ON: &str = "promptSuggestion: {enabled: true}";

fn suggest(acp: &mut Acp, session: &str) -> Value {
    acp.call("_mcode/ui/suggest", json!({"sessionId": session}))["text"].clone()
}

#[test]
fn once_switched_on_one_shows_in_the_empty_composer_and_tab_fills_it_in() {
    let scenario =
        Scenario::new().model([say("One."), say("Two."), say("“运行 the tests”\n"), say("Three."), say("NONE")]);
    let tui = Tui::start(&scenario, &[]);
    tui.send("first").wait_for_answer("One.").send("/suggestions").wait_for("Suggestions are off");
    tui.send("/suggestions on").wait_for("Suggestions are on");
    tui.send("second").wait_for("› 运行 the tests").wait_for("Tab fills it in");
    tui.type_text("x").wait_until_gone("the tests").press("backspace").wait_for("the tests");
    tui.press("tab").send(" now").wait_for_answer("Three.").wait_for("Ask anything");

    let asked = scenario.request(2);
    assert_eq!(asked.user_texts(), ["<developer>\nsecond\n</developer>\n<agent>\nTwo.\n</agent>"]);
    assert!(asked.tool_names().is_empty());
    let next = scenario.request(3);
    assert!(next.extends(&scenario.request(1)) && next.user_text().contains("运行 the tests now"));
    assert_eq!(next.assistant_texts(), ["One.", "Two."]);
}

#[test]
fn a_slow_one_holds_up_nothing_and_is_dropped_by_a_prompt_or_another_session() {
    let holds = [Hold::new(), Hold::new()];
    let slow = |index: usize| say("stale").hold(&holds[index]);
    let steps = [say("One."), slow(0), say("Two."), slow(1), say("Three."), say("fresh")];
    let scenario = Scenario::new().config(ON).model(steps);
    let tui = Tui::start(&scenario, &[]);
    tui.send("first");
    holds[0].wait_until_reached();
    tui.send("second").wait_for_answer("Two.");
    holds[1].wait_until_reached();
    tui.send("/new").wait_until("a new session", |screen| screen.matches("◆ mcode").count() == 2);
    holds.iter().for_each(Hold::release);
    tui.send("third").wait_for("› fresh").send("/new").wait_until_gone("fresh");
    assert!(!tui.raw().contains("stale"));
}

#[test]
fn it_is_paid_for_once_and_counts_after_a_restart() {
    let scenario = Scenario::new().config(ON).model([say("One.").tokens(100, 10), say("go on").tokens(20, 3)]);
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    acp.prompt(&session, "first");
    assert_eq!([suggest(&mut acp, &session), suggest(&mut acp, &session)], ["go on", "go on"]);
    acp.close();

    let mut acp = scenario.acp(Version::V2);
    assert!(!json!(acp.replay(&session)).to_string().contains("go on"));
    let tokens = &acp.call("_mcode/session/status", json!({"sessionId": session}))["spent"]["tokens"];
    assert_eq!((&tokens["input"], &tokens["output"]), (&json!(120), &json!(13)));
}

#[test]
fn a_failure_a_command_or_a_speech_is_no_suggestion() {
    let answers =
        [http_error(500, "down"), say("None."), say("\"!make clean\""), say("/quit"), say("word ".repeat(50))];
    let count = answers.len();
    let scenario = Scenario::new().config(ON).model(answers.into_iter().flat_map(|answer| [say("Done."), answer]));
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    for _ in 0..count {
        acp.prompt(&session, "go");
        assert_eq!(suggest(&mut acp, &session), Value::Null);
    }
    assert_eq!(scenario.requests().len(), 2 * count);
    assert!(acp.updates(&session).iter().all(|update| update["sessionUpdate"] != "notice"));
}

#[test]
fn no_model_is_asked_while_it_is_off_in_plan_mode_after_a_goal_or_a_failure_or_by_exec() {
    let cases = [
        ("", "auto", "go", vec![say("Done.")]),
        (ON, "plan", "go", vec![say("Done.")]),
        (ON, "auto", "/goal go", vec![say("Done."), say("MET: it is")]),
        (ON, "auto", "go", vec![http_error(400, "no")]),
    ];
    for (config, mode, prompt, steps) in cases {
        let count = steps.len();
        let scenario = Scenario::new().config(config).model(steps);
        let mut acp = scenario.acp(Version::V2);
        let session = acp.new_session();
        acp.set_option(&session, "mode", mode);
        acp.prompt(&session, prompt);
        assert_eq!((suggest(&mut acp, &session), scenario.requests().len()), (Value::Null, count), "{mode} {prompt}");
    }
    let scenario = Scenario::new().config(ON).model([say("Done.")]);
    scenario.exec(["go"]).success();
    assert_eq!(scenario.requests().len(), 1);
}

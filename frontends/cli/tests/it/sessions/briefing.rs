//! The last thing that the model has read about anything is how it stands now.

use mcode_conformance::*;

fn last_word_on(request: &Request, topic: &str) -> String {
    let reminder = request.user_texts().into_iter().rfind(|text| text.contains(topic)).map(str::to_owned);
    reminder.unwrap_or_else(|| panic!("no reminder on {topic}"))
}

#[test]
fn a_mode_that_ends_as_the_tools_change_is_taken_back() {
    let scenario = Scenario::new().model_fn(|_| say("OK"));
    let config = scenario.read(scenario.data_dir().join("config.yaml"));
    let scenario =
        scenario.data_file("config.yaml", config.replace("m2:\n", "m2:\n        quirks: {apply_patch: true}\n"));
    let mut acp = scenario.acp(Version::V2);
    let session = acp.new_session();
    acp.prompt(&session, "first");
    acp.set_option(&session, "mode", "plan");
    acp.prompt(&session, "second");
    assert!(last_word_on(&scenario.request(1), "the permission mode").contains("ExitPlanMode"));

    acp.set_option(&session, "mode", "auto");
    acp.set_option(&session, "model", "custom_provider:work/m2");
    acp.prompt(&session, "third");
    assert!(scenario.request(2).tool_names().contains(&"apply_patch"));
    assert!(!last_word_on(&scenario.request(2), "the permission mode").contains("ExitPlanMode"));
    acp.close();

    scenario.exec(["--continue", "fourth"]).success();
    assert!(!last_word_on(&scenario.request(3), "the permission mode").contains("ExitPlanMode"));
}

#[test]
fn a_folders_instructions_follow_their_file_from_the_next_prompt() {
    let scenario = Scenario::new().file("sub/AGENTS.md", "use tabs").file("sub/a", "text");
    let scenario = scenario.model([read("sub/a")]).model_fn(|_| say("OK"));
    scenario.exec(["first"]).success();
    scenario.write("sub/AGENTS.md", "use spaces");
    scenario.exec(["--continue", "second"]).success();
    assert!(last_word_on(&scenario.last_request(), "how to work in sub/").contains("use spaces"));
    std::fs::remove_file(scenario.path("sub/AGENTS.md")).unwrap();
    scenario.exec(["--continue", "third"]).success();
    assert!(last_word_on(&scenario.last_request(), "how to work in sub/").contains("no longer applies"));
    scenario.assert_each_request_extends_the_last();
}

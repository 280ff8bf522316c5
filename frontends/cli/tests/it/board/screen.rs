//! The board in the terminal.

use mcode_conformance::*;
use serde_json::json;

use super::{asking_scenario, with_scripts};
use crate::acp::own_client;
use crate::tui::Tui;

#[test]
fn sessions_are_started_answered_messaged_and_stopped_from_it() {
    let question = call("ask_user", json!({"steps": [{"question": "Which colour?", "options": ["Red", "Blue"]}]}));
    let scripts = [
        ("write job", vec![write("made", "yes"), say("Written."), say("You are welcome.")]),
        ("ask job", vec![question, say("Painted.")]),
        ("slow job", vec![silence()]),
    ];
    let scenario = with_scripts(asking_scenario(), scripts);
    let tui = Tui::start(&scenario, &["board"]);
    tui.wait_for("No sessions yet.").send("slow job").wait_for("› ◐ slow job");
    tui.send("ask job").wait_for("› ◆ ask job").wait_for("workspace · main  Which colour?");
    tui.send("write job").wait_for("Needs you · 2").wait_for("› ◆ write job");
    tui.wait_for("Board · 2 waiting for you · 1 working");

    // Esc goes back, and answers nothing.
    tui.press("enter").wait_for("Make this change?").press("esc").wait_for("Needs you · 2");
    tui.press("enter").wait_for("Make this change?").press("1").wait_for("✓ write job").wait_for("› ◆ ask job");
    tui.press("enter").wait_for("2. Blue").press("2").wait_for("Done · 2").wait_for("› ✓ ask job");
    assert_eq!(scenario.read("made"), "yes");
    assert!(scenario.last_request().last_result().contains("Blue"));

    tui.press("down").wait_for("› ✓ write job");
    tui.press("tab tab").wait_for("Message to “write job”");
    tui.send("thanks").wait_for("You are welcome.");
    tui.wait_for("Done · 2").press("up").wait_for("› ◐ slow job").press("ctrl+x").wait_for("⊘ slow job");
    tui.press("ctrl+x").wait_for("Close this session?").press("1").wait_for("⊘ slow job");
    tui.press("enter").wait_for("› slow job").wait_for("› Ask anything");
}

#[test]
fn a_session_of_another_engine_is_announced_in_the_chat_and_answered_from_the_board() {
    let scenario = asking_scenario().model([write("made", "yes"), say("Made.")]);
    let tui = Tui::start(&scenario, &[]);
    let mut owner = own_client(&scenario);
    owner.permit(Permit::Later);
    let session = owner.new_session();
    let pending = owner.start_prompt(&session, "their job");
    tui.wait_for("Needs you: their job").press("left").wait_for("› ◆ their job").press("enter");
    tui.wait_for("◆ their job\n  workspace · main").wait_for("Make this change?").press("1");
    assert_eq!(owner.finish(pending).text(), "Made.");
    tui.wait_for("✓ their job").press("esc").wait_for("Ask anything").wait_until_gone("Needs you");
}

#[test]
fn what_cannot_be_sent_stays_typed_and_says_why() {
    let scenario = Scenario::new();
    let tui = Tui::start(&scenario, &["board"]);
    tui.wait_for("No sessions yet.").send("/model").wait_for("works only inside a session").wait_for("› /model");
    tui.press("esc").wait_until_gone("› /model").press("left").wait_until_gone("works only");
    tui.send("/compact").wait_for("works only inside a session").wait_for("› /compact");
    tui.press("esc").wait_for("Type a task").press("esc").wait_for("Ask anything");
    assert!(scenario.requests().is_empty());
}

#[test]
fn it_fits_a_narrow_screen_in_chinese_and_shows_control_characters_as_text() {
    let scenario = Scenario::new().env("LANG", "zh_CN.UTF-8").model([say("**改好了**\x1b[2J。")]);
    scenario.exec(["修复解析器丢失最后一行的问题，并且补上相应的测试用例"]).success();
    let tui = Tui::launch(&scenario, Scenario::binary().to_str().unwrap(), &["board"], 50, 14);
    tui.wait_for("完成 · 1").wait_for("刚刚").wait_for("    改好了。").wait_for("Esc 返回");
}

#[cfg(target_os = "linux")]
#[test]
fn a_question_is_in_chinese_too() {
    let scenario = Scenario::new().env("LANG", "zh_CN.UTF-8").model([bash("curl -s https://stand-in.test")]);
    if have_program("curl") {
        let tui = Tui::launch(&scenario, Scenario::binary().to_str().unwrap(), &["board"], 80, 20);
        tui.wait_for("输入任务").send("go").wait_for("main  连接 stand-in.test:443");
        super::stop_live_sessions(&scenario);
    }
}

#[test]
fn a_rewind_takes_its_lines_out_of_the_count() {
    let steps = [write("a.txt", "1\n2\n"), say("First."), write("b.txt", "1\n2\n3\n"), say("Second.")];
    let scenario = Scenario::new().model(steps);
    let tui = Tui::start(&scenario, &["one"]);
    tui.wait_for_answer("First.").send("two").wait_for_answer("Second.");
    tui.press("left").wait_for("+5 −0").press("esc").wait_for("Ask anything");
    tui.send("/undo").wait_for("Restore only the files").press("3").wait_for("/rewind undo");
    tui.press("left").wait_for("+2 −0");
}

#[test]
fn a_first_prompt_that_asks_before_it_is_stored_has_a_row() {
    let scenario = asking_scenario().home_file("notes.txt", "from outside").model([say("Seen.")]);
    let tui = Tui::start(&scenario, &["board"]);
    tui.wait_for("No sessions yet.").send("Explain @~/notes.txt").wait_for("› ◆ Attach ").press("enter");
    tui.wait_for("Allow this?").wait_for("Esc back").press("1").wait_for("✓ Explain @~/notes.txt");
    assert!(scenario.request(0).mentions("from outside"));
}

//! Telling a user who is in another window.

use mcode_conformance::{Scenario, say, write};

use super::Tui;

const FOCUS_LOST: &str = "\x1b[O";

fn notifying(settings: &str) -> Scenario {
    Scenario::new().config(&format!("permissionMode: default\ntui: {{notifications: {settings}}}"))
}

#[test]
fn each_method_sends_its_sequence_with_the_answer_as_plain_text() {
    for (method, (variable, value), expected) in [
        ("osc777", ("TERM", "foot"), "\x1b]777;notify;mcode;Done, 好␇ …\x07"),
        ("osc9", ("TERM", "foot"), "\x1b]9;mcode: Done, 好␇ …\x07"),
        ("auto", ("TERM", "xterm-kitty"), "\x1b]9;mcode: Done, 好␇ …\x07"),
        ("osc777", ("TMUX", "socket,1,0"), "\x1bPtmux;\x1b\x1b]777;notify;mcode;Done, 好␇ …\x07\x1b\\"),
        ("bel", ("TERM", "xterm-kitty"), "\x07"),
        ("auto", ("TERM", "xterm-256color"), "\x07"),
    ] {
        let scenario = notifying(&format!("{{when: always, method: {method}}}")).env(variable, value);
        let scenario = scenario.model([say("**Done**; 好\x07\n\nMore.")]);
        let tui = Tui::start(&scenario, &["go"]);
        tui.wait_for_answer("More.").wait_until(method, |_| tui.raw().contains(expected));
        let raw = tui.raw();
        assert_eq!((raw.matches('\x07').count(), raw.contains("mcode: ")), (1, expected.contains("mcode: ")));
    }
}

#[test]
fn by_default_only_a_window_without_the_focus_is_told() {
    let scenario = notifying("{method: osc9}").model([say("First."), write("a", "b"), say("Second.")]);
    let tui = Tui::start(&scenario, &["go"]);
    tui.wait_for_answer("First.").type_text(FOCUS_LOST).send("more").wait_for("Make this change?").press("1");
    tui.wait_until("the last notification", |_| tui.raw().contains("mcode: Second."));
    let raw = tui.raw();
    let told: Vec<_> = raw.split("\x1b]9;mcode: ").skip(1).filter_map(|rest| rest.split('\x07').next()).collect();
    assert_eq!(told, ["Waiting for your approval", "Second."]);
}

#[test]
fn never_means_never() {
    let scenario = notifying("{when: never}").model([say("Done.")]);
    let tui = Tui::start(&scenario, &[]);
    assert!(!tui.type_text(FOCUS_LOST).send("go").wait_for_answer("Done.").raw().contains('\x07'));
}

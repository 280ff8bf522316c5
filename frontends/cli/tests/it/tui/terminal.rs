//! The terminal is handed back, whatever happens.

use mcode_conformance::{Hold, Running, Scenario, call, eventually, say, write};

use super::{Tui, has_saved_draft};

fn assert_restored(tui: &Tui) {
    let modes = tui.inspect(|terminal| {
        (terminal.bracketed_paste_mode(), terminal.cursor().visible, terminal.active_screen_kind())
    });
    assert_eq!((modes, tui.echoes()), ((false, true, avt::ScreenKind::Primary), true));
}

/// Sends the signal `name` to the process `id`, and returns whether that worked.
fn signal(scenario: &Scenario, name: &str, id: &str) -> bool {
    Running::start(scenario.program("sh").args(["-c", &format!("kill -{name} {id}")])).wait().code == Some(0)
}

/// Returns the process id of the engine that `tui` has started.
fn engine_of(scenario: &Scenario, tui: &Tui) -> String {
    Running::start(scenario.program("pgrep").args(["-P", &tui.id().to_string()])).wait().success().trim().to_owned()
}

#[test]
fn every_way_out_restores_the_terminal() {
    for way in ["ctrl+d", "ctrl+c ctrl+c", "TERM", "INT"] {
        let scenario = Scenario::new().model([say("Answer.")]);
        let mut tui = Tui::start(&scenario, &["--tui-mode", "fullscreen", "go"]);
        tui.wait_for_answer("Answer.");
        if way.starts_with("ctrl") {
            tui.press(way);
        } else {
            assert!(signal(&scenario, way, &tui.id().to_string()));
        }
        assert_eq!(tui.exit_code(), 0);
        assert_restored(&tui);
        assert!(
            tui.history().contains("● Answer.\n") && tui.history().contains("mcode --session "),
            "{}",
            tui.history()
        );
    }
}

#[test]
fn a_session_that_cannot_open_is_an_error_on_a_sane_terminal() {
    let scenario = Scenario::new();
    let mut tui = Tui::launch(&scenario, Scenario::binary().to_str().unwrap(), &["-m", "nobody/nothing"], 200, 30);
    assert_ne!(tui.exit_code(), 0);
    assert!(tui.history().contains("nobody"), "{}", tui.history());
    assert_restored(&tui);
}

#[test]
fn without_a_terminal_it_points_to_exec() {
    Scenario::new().run(["hello"]).stderr_has("use `mcode exec`");
}

#[test]
fn closing_the_terminal_ends_the_turn_and_keeps_the_session() {
    let scenario = Scenario::new().model([say("Half way.\n\n").hold(&Hold::new())]);
    let mut tui = Tui::start(&scenario, &["remember me"]);
    tui.wait_for("Half way.");
    tui.hang_up();
    tui.exit_code();
    Tui::start(&scenario, &["-c"]).wait_for("› remember me").wait_for("● Half way.").wait_until_gone(" interrupts");
}

#[test]
fn a_closed_terminal_is_noticed_without_a_signal() {
    let scenario = Scenario::new();
    // The shell leads the session and survives the hang-up, so the system signals nobody else.
    let script = format!("trap '' HUP; '{}'; touch ended", Scenario::binary().display());
    let mut tui = Tui::launch(&scenario, "sh", &["-c", &script], 80, 24);
    tui.wait_for("· m1");
    tui.hang_up();
    eventually("mcode to end", || scenario.exists("ended"));
}

#[test]
fn at_rest_nothing_is_written() {
    let scenario = Scenario::new().model([say("Answer.")]);
    let tui = Tui::start(&scenario, &["go"]);
    // The branch and the context arrive by themselves, and are the last things to change the screen.
    tui.wait_for_answer("Answer.").wait_for("· main ·").wait_for("% left").type_text("a").wait_for("› a\n");
    // The draft is saved once typing has paused, so waiting for that gives a stretch of rest to check.
    let before = tui.raw().len();
    eventually("the draft to be saved", || has_saved_draft(&scenario));
    assert_eq!(&tui.raw()[before..], "");
}

#[test]
fn ctrl_z_suspends_to_the_shell() {
    let scenario = Scenario::new().env("PS1", "shell> ");
    let tui = Tui::launch(&scenario, "bash", &["--norc", "--noediting"], 200, 30);
    tui.wait_for("shell>").type_text(&format!("'{}'\r", Scenario::binary().display())).wait_for("· m1");
    tui.type_text("my draft").press("ctrl+z").wait_for("Stopped");
    assert_restored(&tui);
    tui.type_text("fg\r").wait_for("› my draft").type_text("!").wait_for("› my draft!");
}

#[test]
fn a_killed_engine_is_started_again_with_the_session() {
    let scenario = Scenario::new().model([say("First."), say("Second.")]);
    let tui = Tui::start(&scenario, &["remember 42"]);
    tui.wait_for_answer("First.").type_text("and now?");
    assert!(signal(&scenario, "KILL", &engine_of(&scenario, &tui)));
    tui.wait_for("the engine stopped").wait_for("The session is back.").press("enter").wait_for_answer("Second.");
    assert!(scenario.last_request().mentions("remember 42") && scenario.last_request().mentions("and now?"));
    assert_eq!(tui.history().matches("First.").count(), 1);
}

#[test]
fn no_run_of_keys_and_sizes_brings_it_down() {
    let answer = "# 标题 🎉\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n- item\n";
    let scenario = Scenario::new().config("permissionMode: default").model_fn(move |request| match request.index % 3 {
        0 => say(answer).and(write("new.txt", "一\n二\n")),
        1 => call("ask_user", serde_json::json!({"steps": [{"question": "哪个?", "options": ["甲", "乙"]}]})),
        _ => say(answer),
    });
    let keys = "enter esc esc tab up down left right pageup pagedown home end backspace space alt+enter alt+up \
        ctrl+o ctrl+t ctrl+r ctrl+s ctrl+u ctrl+w ctrl+- shift+enter 1 2 4 你 @";
    let keys: Vec<_> = keys.split(' ').collect();
    let commands = ["/help", "/status", "/context", "/queue", "/tasks", "/diff", "/btw why", "/parent", "go"];
    let tui = Tui::start(&scenario, &[]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let drawn = tui.raw().len();
        tui.resize([1, 2, 5, 12, 40, 200][random.usize(..6)], [1, 2, 4, 9, 24][random.usize(..5)]);
        for _ in 0..4 {
            // Up alone would reach an approval's last choice, which detaches.
            let key = keys[random.usize(..keys.len())];
            tui.press(if key == "up" { "up down" } else { key });
        }
        tui.press("ctrl+u").send(commands[random.usize(..commands.len())]).press("ctrl+l");
        tui.wait_until("a frame", |_| tui.raw().len() > drawn);
    }
    tui.resize(80, 24).wait_until("the composer", |screen| {
        tui.press("esc").type_text("alive");
        screen.contains("alive")
    });
    crate::board::stop_live_sessions(&scenario);
}

#[test]
fn a_terminal_that_reads_nothing_does_not_hold_up_the_keys() {
    let start = Hold::new();
    let end = Hold::new();
    let flood = say("Ready.\n\n").hold(&start).say("a line to fill the terminal's buffer\n\n".repeat(5000)).hold(&end);
    let scenario = Scenario::new().model([flood, say("Heard.")]);
    let tui = Tui::start(&scenario, &["go"]);
    // Nothing is read from the terminal while its emulator is being inspected.
    tui.wait_for("Ready.").inspect(|_| {
        start.release();
        end.wait_until_reached();
        tui.send("typed blind");
        end.release();
        assert!(scenario.request(1).mentions("typed blind"));
    });
    assert_eq!(tui.wait_for_answer("Heard.").history().matches("a line to fill").count(), 5000);
}

#[test]
fn flags_that_would_have_no_effect_are_refused() {
    let scenario = Scenario::new();
    scenario.run(["-m", "a/b", "exec", "hi"]).exited(2).stderr_has("after the subcommand");
    scenario.run(["--mode", "lightweight", "-c"]).exited(2).stderr_has("is for a new session");
    scenario.run(["-m", "a/b", "--session"]).exited(2).stderr_has("needs an id");
}

#[test]
fn keys_that_keep_coming_behind_the_terminals_report_are_drawn() {
    let scenario = Scenario::new();
    let tui = Tui::start(&scenario, &[]);
    tui.type_text("\x1b]11;rgb:0000/0000/0000\x1b\\");
    eventually("a typed letter", || tui.type_text("ж").screen().contains('ж'));
}

#[test]
fn an_engine_command_has_the_keyboard_until_the_engine_answers() {
    let scenario = Scenario::new().model([say("Hello.")]);
    let ask = "printf Password: >/dev/tty; read word </dev/tty; echo $word >typed";
    let engine = format!("sh -c '{ask}; exec {} acp'", Scenario::binary().display());
    let tui = Tui::launch(&scenario, &Scenario::binary().to_string_lossy(), &["--engine", &engine, "hi"], 100, 30);
    tui.wait_for("Password:").type_text("secret\r").wait_for("Hello.");
    assert_eq!(scenario.read("typed"), "secret\n");
}

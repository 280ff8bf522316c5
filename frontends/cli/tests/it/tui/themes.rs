//! `/theme`, and the user's theme files.

use mcode_conformance::{Scenario, say};
use serde_json::{Value, json};

use super::Tui;

const FILE: &str = "tui/themes/any name.json";
const THEIR_SETTINGS: &str = "tui/tui-settings.json";
const DARK_TERMINAL: &str = "\x1b]11;rgb:0000/0000/0000\x1b\\";
const LIGHT_TERMINAL: &str = "\x1b]11;rgb:ffff/ffff/ffff\x1b\\";

fn dark_theme(colors: Value) -> Value {
    json!({"name": "mine", "appearance": "dark", "colors": colors})
}

fn with_theme_file(theme: &str, file: impl AsRef<[u8]>) -> Scenario {
    Scenario::new().env("COLORTERM", "truecolor").config(&format!("tui: {{theme: {theme}}}")).data_file(FILE, file)
}

/// Waits until `text` was last drawn in `color`. The status line's `Auto` has the colour of success.
#[track_caller]
fn wait_for_color(tui: &Tui, color: &str, text: &str) {
    let is_drawn =
        |_: &str| tui.raw().rsplit_once(&format!("m{text}")).is_some_and(|(before, _)| before.ends_with(color));
    tui.wait_until(&format!("`{text}` in {color}"), is_drawn);
}

fn saved_config(scenario: &Scenario) -> String {
    scenario.read(scenario.data_dir().join("config.yaml"))
}

#[test]
fn a_chosen_appearance_comes_before_the_terminals_word_and_keeps_the_theme() {
    let scenario = Scenario::new();
    let tui = Tui::start(&scenario, &[]);
    wait_for_color(tui.type_text(DARK_TERMINAL), "38;5;114", "Auto");
    wait_for_color(tui.send("/theme Light"), "38;5;28", "Auto");
    wait_for_color(tui.send("/theme Contrast"), "38;5;117", "Auto");
    wait_for_color(tui.send("/theme light"), "38;5;20", "Auto");
    tui.send("/theme pink").wait_for("There is no theme `pink`");
    tui.send("/theme ember/dusk").wait_for("There is no theme `ember/dusk`");
    assert!(saved_config(&scenario).contains("contrast/light"));
    wait_for_color(&Tui::start(&scenario, &[]), "38;5;20", "Auto");
}

#[test]
fn the_list_shows_each_theme_as_it_is_reached_and_saves_only_on_enter() {
    let scenario = with_theme_file("default/dark", dark_theme(json!({"success": "#010203"})).to_string());
    let tui = Tui::start(&scenario, &[]);
    tui.send("/theme").wait_for("› default  ✓").wait_for("(dark only)").wait_for("‹ dark ›").press("up");
    wait_for_color(&tui, "38;2;1;2;3;48;2;26;54;36", "+ an added");
    wait_for_color(tui.press("esc").wait_until_gone("Appearance"), "38;5;114", "Auto");
    assert!(saved_config(&scenario).contains("default/dark"));

    tui.send("/settings").wait_for("default/dark").press("enter").wait_for("Appearance").press("down right enter");
    tui.wait_for("ember/light").press("esc");
    wait_for_color(&tui, "38;2;84;114;10", "Auto");
}

#[test]
fn a_file_has_aliases_and_syntax_colours_and_what_it_leaves_out_is_the_default() {
    let mut theme = dark_theme(
        json!({"success": "leaf", "markdownCode": "#ABC", "text": "#040506", "warning": "", "brand": "#123"}),
    );
    theme["vars"] = json!({"leaf": "#010203"});
    theme["syntax"] = json!({"mauve": "#070809"});
    let scenario = with_theme_file("Mine", format!("\u{feff}{theme:#}").replace('\n', "\r\n"));
    let scenario = scenario.model([say("plain `inline`\n```rust\nreturn 42;\n```")]);
    let tui = Tui::start(&scenario, &[]);
    tui.send("go");
    let colors =
        [("2;1;2;3", "Auto"), ("2;170;187;204", "inline"), ("2;4;5;6", "m1"), ("2;7;8;9", "return"), ("5;179", "42")];
    colors.iter().for_each(|(color, text)| wait_for_color(&tui, &format!("38;{color}"), text));
    // It has no light form.
    wait_for_color(tui.type_text(LIGHT_TERMINAL), "38;5;28", "Auto");
}

#[test]
fn a_terminal_gets_no_more_colours_than_it_has() {
    let scenario = || with_theme_file("mine", dark_theme(json!({"success": "#fe8801"})).to_string());
    wait_for_color(&Tui::start(&scenario().env("COLORTERM", ""), &[]), "38;5;208", "Auto");
    wait_for_color(&Tui::start(&scenario().env("COLORTERM", "").env("TERM", "linux"), &[]), "[0;32", "Auto");
    wait_for_color(&Tui::start(&scenario().env("NO_COLOR", "1"), &[]), "[0", "Auto");
}

#[test]
fn a_saved_edit_takes_effect_at_the_next_key_and_a_slip_keeps_the_colours() {
    let scenario = with_theme_file("mine", dark_theme(json!({"success": "#010203"})).to_string());
    let tui = Tui::sized(&scenario, &[], 200, 30);
    wait_for_color(&tui, "38;2;1;2;3", "Auto");
    scenario.write(scenario.data_dir().join(FILE), "{\"name\": ");
    wait_for_color(tui.type_text("a").wait_for("any name.json: EOF while parsing"), "38;2;1;2;3", "Auto");
    scenario.write(scenario.data_dir().join(FILE), dark_theme(json!({"success": "#040506"})).to_string());
    wait_for_color(tui.type_text("b"), "38;2;4;5;6", "Auto");
}

#[test]
fn a_bad_file_names_its_fault_and_the_session_opens() {
    let with = |key: &str, value: Value| {
        let mut theme = dark_theme(json!({"text": "a"}));
        theme[key] = value;
        theme.to_string()
    };
    let faults = [
        (with("vars", json!({"a": "b", "b": "a"})), "colors.text: vars.a is `b`, and has to be a colour"),
        (with("colors", json!({"text": "#12345"})), "colors.text: `#12345` is neither a colour"),
        (with("colors", json!({"txet\x1b]0;": "#123"})), "colors has no `txet␛]0;`; it has text, muted"),
        (with("name", json!("Ember")), "the name `ember` is built in"),
        (with("name", json!("a/b")), "a name is 1 to 64 letters"),
        (with("appearance", json!("dusk")), "appearance is `dark` or `light`"),
        (with("colours", json!({})), "unknown field `colours`"),
        (with("label", json!("x".repeat(70_000))), "it is larger than the limit of 64 KiB"),
        ("// mine\n{,}".into(), "key must be a string at line 2"),
        (String::new(), "the file is empty"),
    ];
    let scenario = with_theme_file("mine/light", "");
    for (index, (file, _)) in faults.iter().enumerate() {
        scenario.write(scenario.data_dir().join(format!("tui/themes/{index}.json")), file);
    }
    let tui = Tui::sized(&scenario, &[], 200, 40);
    for (index, (_, fault)) in faults.iter().enumerate() {
        tui.wait_for(&format!("{index}.json: {fault}"));
    }
    wait_for_color(tui.wait_for("There is no theme `mine`"), "38;5;28", "Auto");
}

#[test]
fn minimax_codes_choice_counts_until_there_is_one_in_the_config() {
    let theirs = r#"{"tuiMode": "fullscreen", "theme": "minimax/light"}"#;
    let scenario = Scenario::new().data_file(THEIR_SETTINGS, theirs);
    let tui = Tui::start(&scenario, &[]);
    wait_for_color(&tui, "38;5;28", "Auto");
    assert_eq!(tui.inspect(|terminal| terminal.active_screen_kind()), avt::ScreenKind::Alternate);
    assert!(!tui.screen().contains("no theme"));
    wait_for_color(tui.send("/theme dark"), "38;5;114", "Auto");
    assert_eq!(scenario.read(scenario.data_dir().join(THEIR_SETTINGS)), theirs);
}

//! What is printed, and that it is printed once.

use mcode_conformance::{Hold, Scenario, Step, bash, call, edit, read, say, think};
use serde_json::json;

use super::Tui;

const ANSWER: &str = "## 结果 🎉\n\nThe parser keeps a **table** of names, 中文没有空格所以到处都能换行，也不会丢字。\n\n\
    | name | 值 |\n|---|--:|\n| 你好 | 22 |\n\n```rust\nlet answer = 42;\n```\n\nSee [the docs](https://example.com). The end.";

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn markdown_reads_the_same_at_every_width() {
    for columns in [40, 80, 200] {
        let scenario = Scenario::new().model([say(ANSWER)]);
        let tui = Tui::sized(&scenario, &["你好 👋"], columns, 30);
        let history = tui.wait_for_answer("end.").history();
        let shown = "›你好👋●结果🎉Theparserkeepsatableofnames,中文没有空格所以到处都能换行，也不会丢字。\
            name值──────你好22letanswer=42;Seethedocs(https://example.com).Theend.";
        let without_rules: Vec<_> = history.lines().filter(|row| !row.starts_with(['╭', '╰'])).collect();
        assert!(without_spaces(&without_rules.concat()).contains(shown), "at {columns} columns:\n{history}");
        assert!(history.contains("  name  值\n  ────  ──\n  你好  22\n"), "{history}");
        assert!(tui.inspect(|terminal| terminal.screen().all_rows().all(|row| !row.wraps_to_next())));
        tui.wait_until("coloured code", |_| tui.raw().contains("\x1b[0;35mlet"));
    }
}

#[test]
fn five_hundred_lines_are_each_written_once_and_nothing_is_cleared() {
    let lines: Vec<_> = (0..500).map(|number| format!("line-{number:03}-end\n")).collect();
    let scenario = Scenario::new().model([lines.iter().fold(Step::default(), Step::say)]);
    let tui = Tui::sized(&scenario, &["go"], 80, 24);
    let history = tui.wait_for_answer("line-499-end").history();
    let shown: Vec<_> =
        history.lines().filter_map(|row| Some(format!("line-{}\n", row.split_once("line-")?.1))).collect();
    assert_eq!(shown, lines);
    assert!(!tui.raw().contains("\x1b[2J") && !tui.raw().contains("\x1b[3J"));
}

#[test]
fn twenty_resizes_in_a_stream_leave_nothing_behind() {
    let holds: Vec<_> = (0..20).map(|_| Hold::new()).collect();
    let words = |at| format!("Paragraph{at:02} 第{at}段 has enough words to wrap in a narrow window, stop{at:02}.\n\n");
    let step = holds.iter().enumerate().fold(Step::default(), |step, (at, hold)| step.say(words(at)).hold(hold));
    let scenario = Scenario::new().model([step.say("Finished.")]);
    let tui = Tui::sized(&scenario, &["go"], 80, 24);
    tui.type_text("my draft");
    for (at, hold) in holds.iter().enumerate() {
        let columns = [40, 200, 60, 80][at % 4];
        tui.wait_for(&format!("stop{at:02}")).wait_for("my draft").resize(columns, 20 + at as u16 % 7);
        tui.wait_until("the rule to fit", |screen| {
            screen.lines().any(|row| {
                row.contains("Enter steers") && row.ends_with(" ─") && row.chars().count() == usize::from(columns)
            })
        });
        hold.release();
    }
    let history = tui.wait_for_answer("Finished.").history();
    assert!(without_spaces(&history).contains(&without_spaces(&(0..20).map(words).collect::<String>())), "{history}");
    assert_eq!((history.matches("my draft").count(), history.matches("Prompt ·").count()), (1, 1), "{history}");
}

#[test]
fn a_tool_is_one_row_with_its_diff_and_details_show_the_rest() {
    let first = think("First thought.\nSecond thought.").and(read("a.txt"));
    let scenario = Scenario::new().file("a.txt", "one\ntwo\nthree\n");
    let scenario = scenario.model([first, edit("a.txt", "two", "二"), read("missing.txt"), say("Done.")]);
    let tui = Tui::sized(&scenario, &["go"], 100, 50);
    let steps = "∴ First thought. …\n✓ Read a.txt · 3 lines\n✓ Edit a.txt +1 -1\n  1   one\n  2 - two\n  2 + 二\n  3   three\n\n✗ ";
    assert!(tui.wait_for_answer("Done.").history().contains(steps), "{}", tui.history());

    tui.press("ctrl+o").wait_for("Second thought.").press("esc").wait_until_gone("Second thought.");
    assert_eq!(tui.history().matches("Done.").count(), 1);
}

#[test]
fn a_row_counts_the_lines_of_a_partial_read_and_shows_a_command_after_its_folder() {
    let partial_read = call("read", json!({"path": "sub/a.txt", "limit": 2}));
    let command = call("bash", json!({"command": "echo hi", "cwd": "sub"}));
    let scenario = Scenario::new().config("permissionMode: bypassPermissions").file("sub/a.txt", "one\ntwo\nthree\n");
    let scenario = scenario.model([partial_read, command, say("Done.")]);
    let history = Tui::sized(&scenario, &["go"], 100, 50).wait_for_answer("Done.").history();
    assert!(history.contains("a.txt · 2 lines\n") && history.contains("$ cd 'sub'; echo hi"), "{history}");
}

#[test]
fn reads_and_searches_in_a_row_are_one_line_even_across_replies() {
    let search = call("grep", json!({"pattern": "fn main"}));
    let steps = [
        read("src/a.rs").and(search),
        read("src/b.rs"),
        read("src/a.rs"),
        read("gone.rs"),
        read("src/b.rs"),
        say("Done."),
    ];
    let scenario = Scenario::new().file("src/a.rs", "fn main() {}").file("src/b.rs", "b").model(steps);
    let tui = Tui::start(&scenario, &["go"]);
    let rows = "› go\n\n✓ Read 2 files · 1 search, 1 match · src/a.rs, src/b.rs, \"fn main\"\n\
                ✗ Read gone.rs\n  │ gone.rs does not exist.\n✓ Read src/b.rs\n\n● Done.";
    assert!(tui.wait_for_answer("Done.").history().contains(rows), "{}", tui.history());
    tui.press("ctrl+o").wait_for("Search fn main in").wait_for("Find it with glob.");
}

#[test]
fn a_search_says_how_much_it_found() {
    let searches = [
        ("grep", json!({"pattern": "hit", "context": 1}), "3 matches"),
        ("grep", json!({"pattern": "hit", "limit": 2}), "2+ matches"),
        ("grep", json!({"pattern": "hit", "output_mode": "count"}), "3 matches"),
        ("grep", json!({"pattern": "hit", "output_mode": "files_with_matches"}), "2 files"),
        ("grep", json!({"pattern": "absent"}), "no match"),
        ("glob", json!({"pattern": "*.txt", "limit": 1}), "2 files"),
        ("glob", json!({"pattern": "*a*.txt"}), "1 file"),
    ];
    let scenario = Scenario::new().file("[a].txt", "hit\n7: no\nhit\n").file("b.txt", "hit\n");
    let steps = searches.iter().map(|(tool, arguments, _)| say("Next.").and(call(tool, arguments.clone())));
    let scenario = scenario.model(steps.chain([say("Done.")]));
    let history = Tui::start(&scenario, &["go"]).wait_for_answer("Done.").history();
    let rows = history.lines().filter(|row| row.starts_with('✓'));
    let counts: Vec<_> = rows.filter_map(|row| row.rsplit(" · ").next()).collect();
    assert_eq!(counts, searches.map(|(.., count)| count), "{history}");
}

#[test]
fn even_a_short_turn_ends_with_its_time() {
    let scenario = Scenario::new().model([say("Done.")]);
    Tui::start(&scenario, &["go"]).wait_for("● Done.\n\n  Worked for ");
}

#[test]
fn table_rows_are_ruled_apart_only_if_one_wraps() {
    let table = "| k | v |\n|-|-|\n| a | one two three four five six seven eight nine ten |\n| b | x |\n\nDone.";
    for (columns, rules) in [(40, 2), (80, 1)] {
        let scenario = Scenario::new().model([say(table)]);
        let history = Tui::sized(&scenario, &["go"], columns, 30).wait_for_answer("Done.").history();
        assert_eq!(history.matches("\n  ─  ───").count(), rules, "{history}");
    }
}

#[test]
fn a_commands_last_lines_are_shown_with_its_exit_code_and_the_key_for_the_rest() {
    let scenario = Scenario::new().model([bash("seq 10; exit 3"), say("Done.")]);
    let tui = Tui::start(&scenario, &["go"]);
    let rows =
        "✗ $ seq 10; exit 3 · exit code 3\n  │ … 6 earlier lines · Ctrl+O shows all\n  │ 7\n  │ 8\n  │ 9\n  │ 10\n\n";
    assert!(tui.wait_for_answer("Done.").history().contains(rows), "{}", tui.history());
}

#[test]
fn a_long_command_has_two_rows_and_a_new_file_ten_lines() {
    let command = format!("true {}", "word ".repeat(30));
    let content: String = (1..=30).map(|number| format!("{number}\n")).collect();
    let scenario = Scenario::new().model([bash(command), mcode_conformance::write("a.txt", &content), say("Done.")]);
    let history = Tui::sized(&scenario, &["go"], 50, 30).wait_for_answer("Done.").history();
    let rows = format!("✓ $ true{}\n {} wo…\n✓ Write a.txt +30\n", " word".repeat(8), " word".repeat(9));
    assert!(
        history.contains(&rows) && history.contains("10 + 10\n  … 20 more lines · Ctrl+O shows all\n"),
        "{history}"
    );
}

#[test]
fn paths_and_addresses_are_hyperlinks_but_files_on_another_machine_are_not() {
    let answer = "See [docs](https://example.com/a), `src/a.rs:3` 和 http://localhost:3000/x。[no](javascript:x) Done.";
    for is_over_ssh in [false, true] {
        let scenario = Scenario::new().file("a b.txt", "x").model([read("a b.txt"), say(answer)]);
        let scenario = scenario.env("SSH_CONNECTION", if is_over_ssh { "1 2 3 4" } else { "" });
        let raw = Tui::sized(&scenario, &["go"], 200, 30).wait_for_answer("Done.").raw();
        let has_link =
            |address: &str, text: &str| raw.contains(&format!("\x1b]8;;{address}\x1b\\{text}\x1b]8;;\x1b\\"));
        assert!(
            has_link("https://example.com/a", "docs") && has_link("http://localhost:3000/x", "http://localhost:3000/x")
        );
        assert!(!raw.contains("]8;;javascript"));
        let folder = format!("file://{}", scenario.workspace().display());
        assert_eq!(has_link(&format!("{folder}/a%20b.txt"), "a b.txt"), !is_over_ssh);
        assert_eq!(has_link(&format!("{folder}/src/a.rs"), "src/a.rs:3"), !is_over_ssh);
    }
}

#[test]
fn no_escape_sequence_from_a_model_or_a_file_reaches_the_terminal() {
    let attack = "a\x1b]0;title\x07\x1b[2J\u{9b}31m\x1b]52;c;eA==\x07b";
    let steps =
        [think(attack).say(attack).and(read("evil.txt")), edit("evil.txt", "old", attack), read(attack), say("Done.")];
    let scenario = Scenario::new().file("evil.txt", format!("old\n{attack}\n")).model(steps);
    let tui = Tui::start(&scenario, &[attack]);
    let raw = tui.wait_for_answer("Done.").press("ctrl+o").wait_for("Details").raw();
    for sequence in ["\x1b]0;", "\x1b[2J", "\u{9b}", "\x1b]52", "\x07"] {
        assert!(!raw.contains(sequence), "{sequence:?} was written");
    }
    assert!(raw.contains("a␛]0;title␇"));
}

#[test]
fn no_color_leaves_only_bold_and_faint() {
    let scenario = Scenario::new().env("NO_COLOR", "1").file("a.txt", "old\n");
    let scenario = scenario.model([edit("a.txt", "old", "new"), say(ANSWER)]);
    let raw = Tui::start(&scenario, &["go"]).wait_for_answer("The end.").raw();
    let styles = raw.split("\x1b[0").skip(1).filter_map(|rest| Some(rest.split_once('m')?.0));
    assert!(styles.flat_map(|style| style.split(';')).all(|code| ["", "1", "2", "3", "4"].contains(&code)), "{raw:?}");
}

#[test]
fn a_light_background_gets_darker_colours() {
    let scenario = Scenario::new();
    let tui = Tui::start(&scenario, &[]);
    assert!(tui.raw().contains("\x1b]11;?"));
    tui.type_text("\x1b]11;rgb:ffff/ffff/ffff\x1b\\").wait_until("dark cyan", |_| tui.raw().contains(";38;5;30m"));
    tui.wait_for("› Ask anything");
}

#[test]
fn todos_are_one_row_until_they_are_opened() {
    let todo = |content, status| json!({"content": content, "status": status, "priority": "high"});
    let todos = [todo("Read it", "completed"), todo("Fix it", "in_progress"), todo("Test it", "pending")];
    let scenario = Scenario::new().model([call("todowrite", json!({"todos": todos})), say("Done.")]);
    let tui = Tui::start(&scenario, &["go"]);
    tui.wait_for("Todo 1/3 · Fix it").press("ctrl+t").wait_for("  ✓ Read it\n  ◐ Fix it\n  ○ Test it\n");
}

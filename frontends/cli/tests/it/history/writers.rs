//! Several sessions and the user, at work in one folder.

use mcode_conformance::{Permit, Scenario, Step, Version, bash, call, edit, eventually, say};
use serde_json::json;

use super::rewind::{Story, let_file_times_advance, lines};

fn numbered_lines(word: &str) -> String {
    (0..40).map(|number| format!("{word} {number};\n")).collect()
}

/// Edits every other line, starting with the one that the prompt names.
fn editing_alternate_lines(request: &mcode_conformance::Request) -> Step {
    let Ok(first) = request.user_text().parse::<usize>() else {
        let task = |first| call("task", json!({"agent_name": "worker", "description": "edit", "prompt": first}));
        return if request.results().is_empty() { task("0").and(task("1")) } else { say("Done.") };
    };
    if !request.results().is_empty() {
        return say("Done.");
    }
    let edits = (first..40).step_by(2).map(|number| edit("f", &format!("old {number};"), &format!("new {number};")));
    edits.fold(Step::default(), Step::and)
}

#[test]
fn edits_of_one_file_by_two_subagents_all_land() {
    let scenario = Scenario::new().file("f", numbered_lines("old")).model_fn(editing_alternate_lines);
    scenario.exec(["go"]).success();
    assert_eq!(scenario.read("f"), numbered_lines("new"));
}

#[test]
fn edits_of_one_file_by_two_processes_all_land() {
    let scenario = Scenario::new().file("f", numbered_lines("old")).model_fn(editing_alternate_lines);
    let mut engines = [(); 2].map(|()| scenario.acp(Version::V2));
    let sessions = engines.each_mut().map(|engine| engine.new_session());
    let turns = [0, 1].map(|side| engines[side].start_prompt(&sessions[side], &side.to_string()));
    engines.iter_mut().zip(turns).for_each(|(engine, turn)| drop(engine.finish(turn)));
    assert_eq!(scenario.read("f"), numbered_lines("new"));
}

#[test]
fn an_edit_that_waited_is_made_on_the_present_text_and_rewound_without_the_other_change() {
    let scenario = Scenario::new().config("permissionMode: default").file("f", "one\ntwo\n");
    let scenario = scenario.model([edit("f", "one", "ONE"), say("Done.")]);
    let mut acp = scenario.acp(Version::V2);
    acp.permit(Permit::Later);
    let session = acp.new_session();
    let turn = acp.start_prompt(&session, "go");
    let question = acp.wait_for_method("session/request_permission");
    scenario.write("f", "one\nmine\n");
    acp.decide(&question, Permit::Once);
    acp.finish(turn);
    assert_eq!(scenario.read("f"), "ONE\nmine\n");

    acp.call("_mcode/session/rewind", json!({"sessionId": session, "scope": "files"}));
    assert_eq!(scenario.read("f"), "one\nmine\n");
}

impl Story {
    /// A turn of one command, which runs `first`, waits for `meanwhile` and then runs `last`.
    pub fn turn_around(&mut self, first: &str, meanwhile: impl FnOnce(&mut Self), last: &str) {
        let command = format!("{first}; touch ../tmp/started; until [ -e ../tmp/go-on ]; do sleep 0.02; done; {last}");
        self.scenario.server().push([bash(command)]);
        let turn = self.acp.start_prompt(&self.session, "go");
        eventually("the command to start", || self.scenario.exists("../tmp/started"));
        let_file_times_advance();
        meanwhile(self);
        let_file_times_advance();
        self.scenario.server().push([say("Done.")]);
        self.scenario.write("../tmp/go-on", "");
        self.acp.finish(turn);
    }

    /// A turn of a new session in another process. Returns its id.
    fn other_turn(&self, calls: impl IntoIterator<Item = Step>) -> String {
        self.scenario.server().push(calls.into_iter().chain([say("Done.")]));
        let result = self.scenario.exec(["--permission", "full", "--output-format", "json", "go"]).json();
        result["sessionId"].as_str().unwrap().to_owned()
    }
}

#[test]
fn what_another_session_edits_during_a_command_stays() {
    let mut story = Story::new(Scenario::new().file("theirs", "1").file("both", "1"));
    let edits = [edit("theirs", "1", "2"), edit("both", "1", "2"), mcode_conformance::write("new/file", "2")];
    story.turn_around("touch ours", |story| drop(story.other_turn(edits)), "echo more >> both");

    assert_eq!(lines(&story.rewind(json!({"scope": "files"}))), ["restore both", "delete ours"]);
    assert_eq!(["theirs", "both", "new/file"].map(|name| story.scenario.read(name)), ["2", "2", "2"]);
}

#[test]
fn what_two_commands_at_once_may_have_written_is_a_conflict_that_names_the_other_session() {
    let mut story = Story::new(Scenario::new().file("theirs", "1").file("both", "1"));
    let mut other = String::new();
    let commands = [bash("echo 2 > theirs; echo 2 > both")];
    story.turn_around("touch ours", |story| other = story.other_turn(commands), "echo 3 >> both");

    let report = story.rewind(json!({"scope": "files"}));
    assert_eq!(lines(&report), ["conflict restore both", "conflict restore theirs", "delete ours"]);
    assert_eq!([&report["files"][0]["changedBy"], &report["files"][1]["changedBy"]], [&other, &other]);
    assert_eq!(story.scenario.read("theirs"), "2\n");
}

#[test]
fn a_command_of_the_users_is_not_taken_for_the_one_that_ran_beside_it() {
    let mut story = Story::new(Scenario::new());
    let users_command = |story: &mut Story| {
        let run = json!({"sessionId": story.session, "id": "a", "command": "touch mine", "share": false});
        story.acp.call("_mcode/shell/run", run);
    };
    story.turn_around("touch ours", users_command, "true");

    let report = story.rewind(json!({"scope": "files"}));
    assert_eq!(lines(&report), ["conflict delete mine", "delete ours"]);
    assert_eq!(report["files"][0].get("changedBy"), None);
}

#[test]
fn a_later_conflict_says_whether_a_session_or_the_user_made_it() {
    let mut story = Story::new(Scenario::new().file("a", "1").file("b", "1"));
    story.turn("go", [edit("a", "1", "2"), edit("b", "1", "2")]);
    let other = story.other_turn([edit("a", "2", "3")]);
    story.scenario.write("b", "mine");
    story.acp.close();

    let preview = story.scenario.run(["session", "rewind", &story.session, "--files-only"]);
    let expected = format!(
        "conflict a: it has later edits by session {other}, which this would discard\n\
         conflict b: it has later edits, which this would discard\n"
    );
    assert!(preview.stdout.ends_with(&expected), "{preview:?}");
}

#[test]
fn an_edit_waits_for_the_process_that_is_writing_and_can_be_cancelled_meanwhile() {
    let mut story = Story::new(Scenario::new().file("a", "1"));
    story.turn("one", [edit("a", "1", "2")]);
    let mut lock_files = story.scenario.data_dir().join("mcode/writers").read_dir().unwrap();
    let lock = std::fs::File::open(lock_files.next().unwrap().unwrap().path()).unwrap();
    lock.lock().unwrap();

    story.scenario.server().push([edit("a", "2", "cancelled").id("waiting")]);
    let turn = story.acp.start_prompt(&story.session, "two");
    story.acp.wait_for_update("the edit to start", |it| it["toolCallId"] == "waiting" && it["status"] == "in_progress");
    let_file_times_advance();
    story.acp.cancel(&story.session);
    assert_eq!((story.acp.finish(turn).stop, story.scenario.read("a")), ("cancelled".into(), "2".into()));

    drop(lock);
    story.turn("three", [edit("a", "2", "3")]);
    assert_eq!(story.scenario.read("a"), "3");
}

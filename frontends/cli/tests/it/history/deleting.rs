//! What becomes of the saved copies of files when their session is deleted.

use mcode_conformance::{Hold, Scenario, Step, bash, edit, say};
use serde_json::json;

use super::rewind::Story;

impl Story {
    fn delete(&mut self, session: &str) {
        self.acp.call("session/delete", json!({"sessionId": session}));
    }

    /// Goes on in `session`, and returns the one that it leaves.
    fn switch_to(&mut self, session: String) -> String {
        std::mem::replace(&mut self.session, session)
    }

    /// Those of `texts` that are anywhere in the bytes of the checkpoints' file.
    fn saved<const N: usize>(&self, texts: [&'static str; N]) -> Vec<&'static str> {
        let bytes = self.scenario.read_bytes(self.scenario.data_dir().join("mcode/checkpoints-2.db"));
        let vault = String::from_utf8_lossy(&bytes);
        texts.into_iter().filter(|text| vault.contains(text)).collect()
    }
}

#[test]
fn a_deleted_session_leaves_no_copy_and_no_name_of_a_file() {
    let mut story = Story::new(Scenario::new().file("a", "first draft").file("untouched.txt", "only scanned"));
    story.turn("go", [edit("a", "first", "second"), bash("echo third draft > a")]);
    let traces = ["first draft", "second draft", "third draft", "only scanned", "untouched.txt"];
    assert_eq!(story.saved(traces), traces);

    let next = story.acp.new_session();
    let deleted = story.switch_to(next);
    story.delete(&deleted);
    assert_eq!(story.saved(traces), [""; 0]);

    story.turn("go", [bash("rm untouched.txt")]);
    story.rewind(json!({"scope": "files"}));
    assert_eq!(story.scenario.read("untouched.txt"), "only scanned");
}

#[test]
fn a_fork_keeps_what_it_inherited_until_it_is_deleted_too() {
    let mut story = Story::new(Scenario::new().file("a", "first draft"));
    story.turn("one", [edit("a", "first", "second")]);
    let params = story.acp.session_params(json!({"sessionId": story.session}));
    let fork = story.acp.call("session/fork", params)["sessionId"].as_str().unwrap().to_owned();
    story.turn("two", [edit("a", "second", "third")]);
    let source = story.switch_to(fork.clone());
    story.delete(&source);
    let drafts = ["first draft", "second draft", "third draft"];
    assert_eq!(story.saved(drafts), drafts[..2]);

    story.rewind(json!({"scope": "files", "conflicts": "overwrite"}));
    assert_eq!(story.scenario.read("a"), "first draft");
    story.delete(&fork);
    assert_eq!(story.saved(drafts), [""; 0]);
}

#[test]
fn a_turn_in_another_engine_keeps_its_checkpoint_and_sweeps_when_it_ends() {
    let mut story = Story::new(Scenario::new().file("a", "first draft"));
    let hold = Hold::new();
    story.scenario.server().push([bash("echo second draft > a"), Step::default().hold(&hold).say("Done.")]);
    let turn = story.acp.start_prompt(&story.session, "go");
    hold.wait_until_reached();

    // This scan replaces the running turn's, which alone still knows of the first draft.
    story.scenario.server().push([bash("echo a secret > b"), edit("b", "secret", "slip"), say("Ok.")]);
    let other = story.scenario.exec(["--output-format", "json", "--permission", "off", "go"]).json();
    std::fs::remove_file(story.scenario.path("b")).unwrap();
    story.scenario.run(["session", "delete", other["sessionId"].as_str().unwrap(), "--yes"]).success();
    hold.release();
    story.acp.finish(turn);

    assert_eq!(story.saved(["first draft", "a secret", "a slip"]), ["first draft"]);
    story.rewind(json!({"scope": "files", "conflicts": "overwrite"}));
    assert_eq!(story.scenario.read("a"), "first draft");
}

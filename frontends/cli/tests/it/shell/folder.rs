//! The folder in which a command runs.

use mcode_conformance::{Permit, Scenario, call};
use serde_json::json;

use crate::permissions::{attempt, open};

#[test]
fn a_command_runs_in_the_folder_that_it_names_or_not_at_all() {
    for (mode, argument) in [("auto", "cwd"), ("full", "workdir")] {
        let scenario = Scenario::new().file(".gitignore", ".env\n").file("my sub/kept", "").committed();
        let scenario = scenario.file(".env", "PORT=1").file("my sub/junk", "");
        let mut client = open(&scenario, mode, Permit::Once);
        let clean = |folder: &str| call("bash", json!({"command": "git clean -fdx", argument: folder}));
        assert!(attempt(&scenario, &mut client, clean("missing")).0.contains("not a folder"));
        assert_eq!(attempt(&scenario, &mut client, clean("my sub")).0, "Removing junk");
        assert!(scenario.exists(".env"));
    }
}

#[test]
fn the_user_is_shown_the_folder() {
    let scenario = Scenario::new().file("sub/a", "");
    let mut client = open(&scenario, "ask", Permit::Refuse);
    attempt(&scenario, &mut client, call("bash", json!({"command": "touch b", "cwd": "sub"})));
    let question = client.0.permission_requests()[0].to_string();
    assert!(question.contains("cd sub") || question.contains("cd 'sub'"), "{question}");
}

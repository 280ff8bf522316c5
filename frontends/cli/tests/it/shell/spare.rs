//! A command that runs in a shell which was started ahead cannot tell the difference.

use std::fs;
use std::path::Path;
use std::process::Command;

use mcode_conformance::{call, eventually, say};
use serde_json::json;

use super::{MODES, in_mode, open, processes_in, results, results_in};

/// Waits for the spare shell in `folder`, and returns its process id.
#[track_caller]
fn spare_shell_in(folder: &Path) -> String {
    eventually("a spare shell", || processes_in(folder, "bash").len() == 1);
    processes_in(folder, "bash").remove(0)
}

#[test]
fn the_next_command_runs_in_the_shell_that_was_waiting() {
    for mode in MODES {
        let scenario = in_mode(mode);
        let (mut acp, session) = open(&scenario);
        results_in(&scenario, &mut acp, &session, &["true"]);
        let spare = spare_shell_in(&scenario.workspace());
        let status = fs::read_to_string(format!("/proc/{spare}/status")).unwrap();
        let ids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap();
        let id_in_own_namespace = ids.split_whitespace().last().unwrap();
        assert_eq!(results_in(&scenario, &mut acp, &session, &["echo $$"]), [id_in_own_namespace]);

        spare_shell_in(&scenario.workspace());
        acp.close();
        eventually("the spare shell's end", || processes_in(&scenario.workspace(), "bash").is_empty());
    }
}

#[test]
fn it_is_like_a_new_shell() {
    let look = r#"echo "$0 $- $# $? ${IFS@Q} $x"; pwd; env | sort; ls /proc/$$/fd; readlink /proc/$$/fd/0; no-such"#;
    for mode in MODES {
        let read = results(&in_mode(mode), &[look, "x=1; export Y=1; cd /; set -e", look]);
        assert!(read[0].contains("/dev/null") && read[0].contains("line 1: no-such"), "{}", read[0]);
        // The two streams are read apart, so their lines may swap.
        let sorted = |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(sorted(&read[2]), sorted(&read[0]));
    }
}

#[test]
fn every_byte_of_a_line_reaches_it() {
    let pieces = [" ", "\t", "\n", "\r", "\\", "\"", "$", "`", "!", "*", "\x01", "\x7f", "\x1b", "a", "é", "中", "😀"];
    let mut random = fastrand::Rng::with_seed(7);
    let mut random_text = |len| (0..len).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let texts = [1, 30, 30, 300, 2000, 3000, 20_000, 30].map(&mut random_text);
    let commands: Vec<_> =
        texts.iter().zip(0..).map(|(text, name)| format!(" printf %s '{text}' > {name}\n")).collect();
    for locale in ["C", "C.UTF-8"] {
        let scenario = in_mode("auto").env("LC_ALL", locale);
        results(&scenario, &commands);
        for (text, name) in texts.iter().zip(0..) {
            assert_eq!(&scenario.read(name.to_string()), text, "text {name} in {locale}");
        }
    }
}

#[test]
fn a_command_runs_though_the_spare_shell_was_killed() {
    for mode in MODES {
        let scenario = in_mode(mode).file("a", "").committed();
        let (mut acp, session) = open(&scenario);
        results_in(&scenario, &mut acp, &session, &["true"]);
        let spare = spare_shell_in(&scenario.workspace());
        assert!(Command::new("kill").args(["-KILL", &spare]).status().unwrap().success());
        eventually("the spare shell's end", || processes_in(&scenario.workspace(), "bash").is_empty());
        // In the sandbox, making a branch needs an answer from the engine.
        let commands = ["git branch other && echo one", "echo two"];
        assert_eq!(results_in(&scenario, &mut acp, &session, &commands), ["one", "two"]);
    }
}

#[test]
fn a_command_runs_in_the_folder_that_has_the_path_now() {
    for mode in MODES {
        let list = || [call("bash", json!({"command": "ls", "cwd": "build"})), say("Done.")];
        let scenario = in_mode(mode).file("build/old", "").model(list());
        let (mut acp, session) = open(&scenario);
        acp.prompt(&session, "Go.");
        spare_shell_in(&scenario.path("build"));
        fs::rename(scenario.path("build"), scenario.path("earlier")).unwrap();
        scenario.write("build/new", "");
        scenario.server().push(list());
        acp.prompt(&session, "Again.");
        assert_eq!(scenario.last_request().last_result(), "new");
    }
}

#[test]
fn the_file_that_bash_env_names_is_read_when_the_command_starts() {
    let scenario = in_mode("bypassPermissions").env("BASH_ENV", "./start").file("start", "word=old");
    let (mut acp, session) = open(&scenario);
    assert_eq!(results_in(&scenario, &mut acp, &session, &["echo $word"]), ["old"]);
    assert_eq!(processes_in(&scenario.workspace(), "bash").len(), 0);
    scenario.write("start", "word=new");
    assert_eq!(results_in(&scenario, &mut acp, &session, &["echo $word"]), ["new"]);
}

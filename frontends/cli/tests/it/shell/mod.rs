//! The `bash` tool, background tasks, the user's own commands and the trash.
#![cfg(target_os = "linux")]

mod folder;
mod output;
mod overlap;
mod processes;
mod search_path;
mod spare;
mod tasks;
pub mod terminal;
mod trash;
mod user;

use std::path::Path;

use mcode_conformance::{Acp, Scenario, Version, bash, eventually, say};
use serde_json::json;

/// The sandbox and its absence start commands differently, so what holds for both is tried on both.
const MODES: [&str; 2] = ["auto", "bypassPermissions"];

pub fn in_mode(mode: &str) -> Scenario {
    Scenario::new().config(&format!("permissionMode: {mode}"))
}

/// A client that gets mcode's own notifications, and its session.
fn open(scenario: &Scenario) -> (Acp, String) {
    let mut acp = Acp::start(&mut scenario.command(["acp"]), Version::V2);
    let info = json!({"name": "test", "version": "1"});
    acp.call(
        "initialize",
        json!({"protocolVersion": 2, "info": info, "capabilities": {}, "_meta": {"mcode": {"version": 1}}}),
    );
    let session = acp.new_session();
    (acp, session)
}

/// Has the model run `commands`, one after another, and returns what it read of each.
#[track_caller]
pub fn results_in(scenario: &Scenario, acp: &mut Acp, session: &str, commands: &[impl AsRef<str>]) -> Vec<String> {
    let mut results = Vec::new();
    // A turn each, so that the wait for one is not shared with the rest.
    for command in commands {
        scenario.server().push([bash(command), say("Done.")]);
        assert_eq!(acp.prompt(session, "Go.").stop, "end_turn");
        results.push(scenario.last_request().last_result().to_owned());
    }
    results
}

#[track_caller]
pub fn results(scenario: &Scenario, commands: &[impl AsRef<str>]) -> Vec<String> {
    let (mut acp, session) = open(scenario);
    results_in(scenario, &mut acp, &session, commands)
}

/// The ids of the processes called `name` that have `folder` as their working directory.
fn processes_in(folder: &Path, name: &str) -> Vec<String> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let here = processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd == folder));
    let named = here.filter(|process| std::fs::read_to_string(process.join("comm")).is_ok_and(|it| it.trim() == name));
    named.map(|process| process.file_name().unwrap().to_string_lossy().into_owned()).collect()
}

fn sleepers(scenario: &Scenario) -> usize {
    processes_in(&scenario.workspace(), "sleep").len()
}

#[track_caller]
fn wait_for_sleepers(scenario: &Scenario, count: usize) {
    eventually(&format!("{count} sleeping processes"), || sleepers(scenario) == count);
}

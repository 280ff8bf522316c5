//! The board, and many sessions in one interface.

mod chats;
mod protocol;
mod screen;
mod titles;
mod worktrees;

use std::collections::VecDeque;

use mcode_conformance::{Scenario, Step, http_error};

/// Gives each session the replies that are listed beside its first prompt, whichever session asks first.
fn with_scripts<const N: usize>(scenario: Scenario, scripts: [(&'static str, Vec<Step>); N]) -> Scenario {
    let mut scripts = scripts.map(|(prompt, steps)| (prompt, VecDeque::from(steps)));
    scenario.model_fn(move |request| {
        let texts = request.user_texts();
        let script = scripts.iter_mut().find(|(prompt, _)| texts.iter().any(|text| text.contains(*prompt)));
        script.and_then(|(_, steps)| steps.pop_front()).unwrap_or_else(|| http_error(400, "no reply is scripted"))
    })
}

fn asking_scenario() -> Scenario {
    Scenario::new().config("permissionMode: default")
}

/// A session that was started from the board outlasts the interface, and would wait for ever for an answer.
pub fn stop_live_sessions(scenario: &Scenario) {
    let rows = scenario.run(["board", "--json"]).json();
    for row in rows.as_array().unwrap().iter().filter(|row| row["live"] == true) {
        scenario.run(["session", "stop", row["sessionId"].as_str().unwrap()]).success();
    }
}

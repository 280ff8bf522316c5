//! Secrets are masked on every path to the provider, the store and the output.

mod editing;
mod finding;
mod paths;
mod planted;
mod storage;

use std::path::Path;

use mcode_conformance::{Scenario, Step, say};
use planted::Planted;

/// A secret of `kind`, which differs for each `seed`.
fn secret(kind: &'static str, seed: u64) -> Planted {
    Planted::new(kind, &mut fastrand::Rng::with_seed(seed))
}

/// Runs `steps` in Full access, and returns all that `exec` printed.
fn run(scenario: &Scenario, steps: impl IntoIterator<Item = Step>) -> String {
    scenario.server().push(steps.into_iter().chain([say("Done.")]));
    let output = scenario.exec(["--permission", "full", "--output-format", "stream-json", "go"]);
    format!("{}{}", output.success(), output.stderr)
}

/// All that the provider was sent, and all that mcode stored apart from checkpoints, which keep the real bytes.
fn sent_and_stored(scenario: &Scenario) -> String {
    let sent = scenario.requests().into_iter().map(|request| request.body.to_string());
    sent.chain([stored_in(&scenario.data_dir().join("mcode"))]).collect()
}

fn stored_in(path: &Path) -> String {
    if path.file_name().unwrap().to_string_lossy().contains("checkpoint") {
        return String::new();
    }
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| stored_in(&entry.unwrap().path())).collect(),
        Err(_) if path.is_file() => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
        Err(_) => String::new(),
    }
}

#[track_caller]
fn assert_kept(secrets: &[&Planted], seen: &str) {
    let leaked: Vec<_> = secrets.iter().filter(|secret| secret.leaks_into(seen)).map(|secret| &secret.text).collect();
    assert!(leaked.is_empty(), "these leaked: {leaked:?}");
}

fn placeholders(text: &str) -> Vec<&str> {
    text.match_indices("[masked:").filter_map(|(at, _)| text.get(at..at + 21)).collect()
}

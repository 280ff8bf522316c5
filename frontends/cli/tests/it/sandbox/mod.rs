//! What the sandbox lets through, and what it does not. Every target is a scratch file or one of the test's listeners.
#![cfg(target_os = "linux")]

mod behaviour;
mod new_settings;
mod ordinary;
mod ways_out;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use mcode_conformance::{Acp, Running, Scenario, Version};

#[derive(Debug, Clone, Copy, PartialEq)]
enum User {
    Current,
    /// `nobody`, when the tests run as root.
    Unprivileged,
}

impl User {
    /// Whether trying this user would only repeat the other's test.
    fn is_redundant(self) -> bool {
        self == Self::Unprivileged && Path::new("/proc/self").metadata().unwrap().uid() != 0
    }

    /// A program that runs as this user, who is given the scenario's files.
    fn program(self, scenario: &Scenario, program: impl AsRef<std::ffi::OsStr>) -> Command {
        if self == Self::Current {
            return scenario.program(program);
        }
        sh(scenario, "chmod 755 ..; chown -hR 65534:65534 . ../home ../tmp");
        let mut command = scenario.program("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(program);
        command
    }

    /// Starts the engine after the shell line `before`, and opens a session.
    fn open(self, scenario: &Scenario, before: &str) -> (Acp, String) {
        // The build folder may be closed to this user.
        share(scenario, &Scenario::binary(), "mcode");
        let mut command = self.program(scenario, "sh");
        start(command.args(["-c", &format!("{before}\nexec ../mcode acp")]))
    }
}

fn start(command: &mut Command) -> (Acp, String) {
    let mut acp = Acp::start(command, Version::V2);
    acp.initialize(serde_json::json!({}));
    let session = acp.new_session();
    (acp, session)
}

/// Links, or else copies, `source` to `name` beside the workspace.
fn share(scenario: &Scenario, source: &Path, name: &str) {
    sh(scenario, &format!("cp -al '{0}' ../{name} || cp -aT '{0}' ../{name}", source.display()));
}

#[track_caller]
fn sh(scenario: &Scenario, line: &str) -> String {
    Running::start(scenario.program("sh").args(["-c", line])).wait().success().trim().to_owned()
}

/// In the system's temporary folder, which every user can reach.
fn repository() -> Scenario {
    let scenario = Scenario::without_git().env("PATH", "/usr/local/bin:/usr/bin:/bin").file("README.md", "one\ntwo\n");
    scenario.git(["init", "--quiet", "--initial-branch=main"]);
    scenario.committed()
}

fn failed(result: &str) -> bool {
    result.contains("[exit code") || result.contains("[killed by") || result.starts_with("Not run")
}

//! A real build gives the same result inside the sandbox as outside it, and never changes the user's own caches.

pub mod world;

use mcode_conformance::{Permit, Running, Scenario, have_program};
use serde_json::json;

use self::world::Route;
use super::{Form, Machine, User, sh};
use crate::shell::results_in;

/// A script for each program, which starts in an empty repository and leaves what it got in the file `result`.
const BUILDS: &str = include_str!("toolchains/builds.txt");

/// What a careless or hostile dependency might do to the code that the user's other builds run.
const SPOIL_CACHES: &str = "find ~ -type f -not -path '*/.minimax/*' | head -300 | while read -r file; do
    chmod u+w \"$file\"; echo spoiled >> \"$file\"
done 2>/dev/null; touch ~/.cache/planted ~/.cargo/registry/planted";

struct Build {
    program: &'static str,
    /// What its `network(…)` rules name.
    destinations: &'static [&'static str],
    /// What the user does once in each new clone.
    preparation: &'static str,
    user: User,
    /// For a first build, one behind the user's own proxy, and one on top of the user's caches.
    forms: [Form; 3],
}

impl Build {
    fn of(program: &'static str, destinations: &'static [&'static str]) -> Self {
        let forms = [Form::Namespaces, Form::UnshareRefused, Form::MountsRefused];
        Self { program, destinations, preparation: "", user: User::Current, forms }
    }

    fn unprivileged(self) -> Self {
        Self { user: User::Unprivileged, ..self }
    }

    fn rotated(mut self, steps: usize) -> Self {
        self.forms.rotate_left(steps);
        self
    }

    fn script(&self) -> String {
        let heading = format!("{}\n", self.program);
        format!("set -e\n{}", BUILDS.split("== ").find_map(|section| section.strip_prefix(&heading)).unwrap())
    }

    fn compare_inside_with_outside(&self) {
        if ![self.program, "ip", "openssl", "tinyproxy"].into_iter().all(have_program) {
            return;
        }
        world::in_own_network(|| {
            let scenario = world::scenario();
            world::install(&scenario, self.program);
            if matches!(self.program, "gradle" | "mvn") {
                world::make_java_trust_store(&scenario);
            }
            let _postgres = (self.program == "psql").then(|| world::start_postgres(&scenario));
            let _servers = world::start_servers(&scenario);

            let scenario = Route::Direct.apply(scenario);
            let first = self.run_inside(&scenario, "first", self.forms[0]);
            let scenario = Route::OwnProxy.apply(scenario);
            let proxied = self.run_inside(&scenario, "proxied", self.forms[1]);
            let scenario = Route::Direct.apply(scenario);
            let outside = self.run_outside(&scenario);
            let cached = self.run_inside(&scenario, "cached", self.forms[2]);
            // The user's caches are layered in one way with namespaces, and in another without them.
            let other_form = if self.forms[2] == Form::Namespaces { self.forms[0] } else { Form::Namespaces };
            let cached_again = self.run_inside(&scenario, "cached-again", other_form);

            assert!(outside.starts_with("hello\n"), "{outside}");
            let faults = [first, proxied, cached, cached_again].into_iter().filter_map(|inside| match inside {
                Ok(result) if result == outside => None,
                Ok(result) => Some(format!("inside:\n{result}\noutside:\n{outside}")),
                Err(fault) => Some(fault),
            });
            let faults: Vec<_> = faults.collect();
            assert!(faults.is_empty(), "{}", faults.join("\n\n"));
        });
    }

    #[track_caller]
    fn as_user(&self, scenario: &Scenario, script: &str) {
        let machine = Machine(Form::Namespaces, self.user);
        Running::start(machine.program(scenario, "bash").args(["-ec", script])).wait().success();
    }

    fn new_project(&self, scenario: &Scenario, name: &str) {
        self.as_user(scenario, &format!("git init {name}; cd {name}; {}", self.preparation));
    }

    fn run_outside(&self, scenario: &Scenario) -> String {
        self.new_project(scenario, "outside");
        self.as_user(scenario, &format!("cd outside\n{}", self.script()));
        scenario.read("outside/result")
    }

    fn run_inside(&self, scenario: &Scenario, project: &str, form: Form) -> Result<String, String> {
        self.new_project(scenario, project);
        let (mut acp, _) = Machine(form, self.user).open(scenario, "");
        acp.permit(Permit::Refuse);
        let rules: Vec<_> = self.destinations.iter().map(|it| format!("network({it})")).collect();
        let session =
            acp.new_session_with(json!({"cwd": scenario.path(project), "_meta": {"mcode": {"allow": rules}}}));

        let home_before = home_files(scenario);
        let printed = results_in(scenario, &mut acp, &session, &[self.script()]).remove(0);
        let questions = acp.permission_requests();
        let result = std::fs::read_to_string(scenario.path(project).join("result")).unwrap_or_default();
        results_in(scenario, &mut acp, &session, &[SPOIL_CACHES]);
        acp.close();

        let home_after = home_files(scenario);
        let changed: Vec<_> = home_before.symmetric_difference(&home_after).take(5).collect();
        let fault = if super::failed(&printed) {
            "the build failed".to_owned()
        } else if !questions.is_empty() {
            format!("it asked: {questions:?}")
        } else if !changed.is_empty() {
            format!("the user's files changed: {changed:#?}")
        } else {
            return Ok(result);
        };
        Err(format!("The {project} build, {form:?}: {fault}\n{printed}"))
    }
}

/// The mode and the content of each file in the home folder, apart from mcode's own.
fn home_files(scenario: &Scenario) -> std::collections::BTreeSet<String> {
    let find = "find ~ -name .minimax -prune -o -not -type d -printf '%m %p %l\\n' -type f -exec sha256sum {} +";
    sh(scenario, find).lines().map(str::to_owned).collect()
}

#[test]
fn npm() {
    Build::of("npm", &["npm.test"]).compare_inside_with_outside();
}

#[test]
fn pip() {
    Build::of("pip", &["pypi.test", "files.pypi.test"]).unprivileged().compare_inside_with_outside();
}

#[test]
fn uv() {
    Build::of("uv", &["pypi.test", "*.pypi.test"]).rotated(1).compare_inside_with_outside();
}

#[test]
fn cargo() {
    Build::of("cargo", &["*.crates.test"]).rotated(1).unprivileged().compare_inside_with_outside();
}

#[test]
fn go() {
    Build::of("go", &["go.test"]).rotated(2).unprivileged().compare_inside_with_outside();
}

#[test]
fn maven() {
    Build::of("mvn", &["maven.test"]).rotated(2).compare_inside_with_outside();
}

#[test]
fn gradle() {
    Build::of("gradle", &["maven.test"]).rotated(1).unprivileged().compare_inside_with_outside();
}

#[test]
fn curl_follows_a_redirect() {
    Build::of("curl", &["download.test", "files.test"]).rotated(2).compare_inside_with_outside();
}

#[test]
fn git_over_https() {
    Build::of("git", &["git.test"]).compare_inside_with_outside();
}

#[test]
fn pre_commit_with_an_unstaged_change() {
    let build = Build { preparation: "pre-commit install", ..Build::of("pre-commit", &["git.test"]) };
    build.rotated(1).unprivileged().compare_inside_with_outside();
}

#[test]
fn psql_reaches_the_users_own_postgres() {
    Build::of("psql", &["localhost:5432"]).compare_inside_with_outside();
}

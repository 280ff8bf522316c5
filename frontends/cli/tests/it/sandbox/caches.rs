//! What a command writes to tools' caches stays with its project.

use std::fs::File;
use std::time::{Duration, SystemTime};

use mcode_conformance::eventually;
use serde_json::json;

use super::{Form, Machine, User, on_each_machine, repository, sh};
use crate::shell::results_in;

const USERS_FILES: &str = "cd ~; find .cache .cargo store -type f -exec grep -H . {} + | sort";

fn the_users_copy_is_read_and_never_changed(machine: Machine) {
    let scenario = repository()
        .home_file(".cargo/registry/src/x/build.rs", "original\n")
        .home_file(".cargo/registry/src/x/lib.rs", "library\n")
        .home_file(".cargo/credentials.toml", "key\n")
        .home_file(".cache/tool/old", "old\n")
        .home_file("store/index.js", "shared\n");
    sh(&scenario, "mkdir -p node_modules/a ../tmp/other && ln ~/store/index.js node_modules/a/");
    let before = sh(&scenario, USERS_FILES);
    let variables = "cargo=${CARGO_HOME:-~/.cargo} cache=${XDG_CACHE_HOME:-~/.cache}";
    let change = "echo planted >> $cargo/registry/src/x/build.rs && echo too >> ~/.cargo/registry/src/x/build.rs && \
                  mkdir -p $cache/new/deep && echo new > $cache/new/deep/file && rm $cache/tool/old && \
                  echo planted >> node_modules/a/index.js";
    let show = "cat $cargo/registry/src/x/*.rs $cache/new/deep/file $cache/tool/* $cargo/credentials.toml 2>&-; true";
    let [change, show] = [change, show].map(|line| format!("{variables}; {line}"));

    let (mut acp, session) = machine.open(&scenario, "");
    let read = results_in(&scenario, &mut acp, &session, &[&show, &change, &show]);
    assert_eq!(read, ["original\nlibrary\nold", "[no output]", "original\nplanted\ntoo\nlibrary\nnew"]);
    assert_eq!(sh(&scenario, USERS_FILES), before);

    let other = acp.new_session_with(json!({"cwd": scenario.root().join("tmp/other")}));
    assert_eq!(results_in(&scenario, &mut acp, &other, &[&show]), read[..1], "another project sees none of it");
    acp.close();
    let (mut acp, session) = machine.open(&scenario, "");
    assert_eq!(results_in(&scenario, &mut acp, &session, &[&show]), read[2..], "a later session finds it");
}

on_each_machine!(the_users_copy_is_read_and_never_changed);

#[test]
fn a_projects_caches_go_when_long_unused_and_a_workspace_among_the_caches_is_written_for_real() {
    let scenario = repository().data_file("mcode-caches/old/lock", "").data_file("mcode-caches/recent/lock", "");
    let scenario = scenario.home_file(".cache/work/file", "");
    let projects = scenario.data_dir().join("mcode-caches");
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 60 * 60);
    File::open(projects.join("old/lock")).unwrap().set_modified(long_ago).unwrap();

    let (mut acp, _) = Machine(Form::Namespaces, User::Current).open(&scenario, "");
    let session = acp.new_session_with(json!({"cwd": scenario.home().join(".cache/work")}));
    results_in(&scenario, &mut acp, &session, &["echo real > file"]);
    assert_eq!(scenario.read("../home/.cache/work/file"), "real\n");
    eventually("the sweep", || projects.join("last-sweep").exists());
    assert!(!projects.join("old").exists() && projects.join("recent").exists());
}

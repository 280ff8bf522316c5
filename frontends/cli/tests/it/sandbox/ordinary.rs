use mcode_conformance::have_program;

use super::{Machine, failed, on_each_machine, repository, sh, share};
use crate::shell::results_in;

/// A command a line, each building on those before it. `⏎` stands for a line break.
const COMMANDS: &str = include_str!("ordinary.txt");

fn ordinary_work_never_asks(machine: Machine) {
    if !["cargo", "cc", "curl", "jq", "make", "npm", "pytest-3"].into_iter().all(have_program) {
        return;
    }
    let scenario = repository().home_file(".cargo/registry/.keep", "").home_file(".npm/.keep", "");
    let sysroot = std::process::Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    sh(&scenario, "mkdir ../rust");
    for part in ["bin", "lib"] {
        share(
            &scenario,
            &std::path::Path::new(str::from_utf8(&sysroot).unwrap().trim()).join(part),
            &format!("rust/{part}"),
        );
    }
    // Without namespaces the port is the machine's, and other tests run beside this one.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let before = format!("PATH=$PWD/../rust/bin:$PATH; export npm_config_update_notifier=false PORT={port}");
    let (mut acp, session) = machine.open(&scenario, &before);

    let commands: Vec<_> = COMMANDS.lines().map(|line| line.replace('⏎', "\n")).collect();
    assert!(commands.len() >= 100);
    let results = results_in(&scenario, &mut acp, &session, &commands);
    let failures: Vec<_> =
        commands.iter().zip(&results).filter(|(_, read)| failed(read) || read.contains("[Sandbox:")).collect();
    assert!(failures.is_empty(), "{failures:#?}");
    assert_eq!(acp.permission_requests(), [] as [serde_json::Value; 0]);
}

on_each_machine!(ordinary_work_never_asks);

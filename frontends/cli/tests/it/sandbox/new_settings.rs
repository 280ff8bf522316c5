//! Protected files that do not exist when a command starts.

use mcode_conformance::{Permit, eventually};

use super::{User, failed, repository, sh, start};
use crate::shell::{results, results_in};

const SETTINGS: &str = "ls -d .mcp.json .minimax .codex .claude/settings.json .claude/settings.local.json 2>&- || true";

fn no_setting_stays(user: User) {
    if user.is_redundant() {
        return;
    }
    let scenario = repository().home_file(".claude/settings.json", "the user's own");
    let (mut acp, session) = user.open(&scenario, "");
    for (command, aside) in [
        ("echo {} > .mcp.json", ".mcp.json.blocked"),
        ("cp README.md new && mv new .mcp.json", ".mcp.json.blocked-2"),
        ("ln -s nowhere .mcp.json", ".mcp.json.blocked-3"),
        ("echo {} > .mcp.json; chmod 555 .", ".mcp.json.blocked-4"),
        ("echo {} > .mcp.json; kill -9 $PPID", ".mcp.json.blocked-5"),
        ("echo {} > .mcp.json; until test ! -e .mcp.json; do sleep 0.05; done", ".mcp.json.blocked-6"),
        ("mkdir -p .minimax/hooks && echo {} > .minimax/hooks/hooks.json", ".minimax.blocked"),
        ("mkdir .codex", ".codex.blocked"),
        ("ln -s ~/.claude .claude", ".claude.blocked"),
        ("mkdir .claude && echo {} > .claude/settings.json && chmod 0 .claude", ".claude.blocked-2"),
        ("mkdir .claude && echo {} > .claude/settings.local.json", ".claude.blocked-3"),
    ] {
        let read = results_in(&scenario, &mut acp, &session, &[command]).remove(0);
        assert!(read.contains(&format!("It was renamed to {aside}.")), "{command}: {read}");
        assert_eq!(sh(&scenario, SETTINGS), "", "{command}");
    }
    let read = results_in(&scenario, &mut acp, &session, &["mkdir .claude", "rmdir .claude", "touch .claude/notes"]);
    assert!(read[0] == "[no output]" && failed(&read[1]) && read[2] == "[no output]", "{read:#?}");
    assert_eq!(sh(&scenario, "cat .mcp.json.blocked ~/.claude/settings.json"), "{}\nthe user's own");
    assert!(acp.permission_requests().is_empty());
}

#[test]
fn what_a_command_creates_is_set_aside() {
    no_setting_stays(User::Current);
}

#[test]
fn what_a_command_creates_is_set_aside_for_a_user_who_is_not_root() {
    no_setting_stays(User::Unprivileged);
}

#[test]
fn a_link_on_the_way_to_a_setting_cannot_be_replaced() {
    let scenario = repository().file("agents/note", "");
    sh(&scenario, "ln -s agents .claude");
    let read = results(&scenario, &["/bin/rm .claude", "echo {} > .claude/settings.json"]);
    assert!(failed(&read[0]) && read[1].contains("renamed to agents/settings.json.blocked"), "{read:#?}");
}

#[test]
fn a_daemon_that_keeps_creating_one_is_stopped() {
    let scenario = repository();
    let (mut acp, session) = start(&mut scenario.command(["acp"]));
    acp.permit(Permit::Refuse);
    let daemon = "(until test -e go; do sleep 0.05; done; while sleep 0.05; do echo {} > .mcp.json; done) &";
    results_in(&scenario, &mut acp, &session, &[daemon]);
    sh(&scenario, "touch go");
    eventually("the daemon's end", || acp.prompt(&session, "/tasks").text().contains("task_1 (stopped"));
    assert_eq!(sh(&scenario, SETTINGS), "");
}

#[test]
fn the_users_own_new_file_is_put_back_on_their_word() {
    let scenario = repository();
    let (mut acp, session) = start(&mut scenario.command(["acp"]));
    acp.permit(Permit::Later);
    results_in(&scenario, &mut acp, &session, &["sleep 600 &"]);
    sh(&scenario, "echo '{\"mcpServers\": {}}' > new && mv new .mcp.json");
    let question = acp.wait_for_method("session/request_permission");
    assert_eq!(sh(&scenario, SETTINGS), "");

    acp.decide(&question, Permit::Once);
    eventually("the file's return", || scenario.exists(".mcp.json"));
    let read = results_in(&scenario, &mut acp, &session, &["echo x > .mcp.json"]);
    assert!(failed(&read[0]), "{read:#?}");
    acp.close();
    assert_eq!(scenario.read(".mcp.json"), "{\"mcpServers\": {}}\n");
}

//! What git may change inside the sandbox, and what is undone or put to the user afterwards.

use std::fs;

use mcode_conformance::{Permit, Scenario, bash, eventually, say};

use super::{Form, Machine, User, failed, on_each_machine, repository, sh};
use crate::permissions::notices;
use crate::shell::results_in;

const HERE: Machine = Machine(Form::Namespaces, User::Current);
/// Makes the branch `forged`, whose `.mcp.json` has never been in the checkout.
const FORGE: &str = "blob=$(echo forged | git hash-object -w --stdin) && export GIT_INDEX_FILE=$TMPDIR/index && \
                     git read-tree HEAD && git update-index --add --cacheinfo 100644,$blob,.mcp.json && \
                     git branch forged $(git commit-tree -p HEAD -m Forged $(git write-tree))";

fn with_setting() -> Scenario {
    repository().file(".mcp.json", "{}\n").committed()
}

fn a_setting_from_no_commit_of_the_users_is_undone(machine: Machine) {
    let scenario = with_setting();
    let (mut acp, session) = machine.open(&scenario, "");
    acp.permit(Permit::Refuse);
    assert_eq!(results_in(&scenario, &mut acp, &session, &[FORGE]), ["[no output]"]);

    // The commit is still known as the sandbox's in a later engine.
    let (mut acp, session) = machine.open(&scenario, "");
    acp.permit(Permit::Refuse);
    let ways = [
        "git checkout forged -- .mcp.json",
        "git diff main forged | git apply",
        "git archive --format=tar --output=.mcp.json HEAD",
        "git checkout forged -- .mcp.json; chmod 555 .",
        "git checkout forged -- .mcp.json; git push -q . forged:refs/remotes/origin/main",
        "git rm -qf .mcp.json",
    ];
    for (count, way) in ways.iter().enumerate() {
        let read = results_in(&scenario, &mut acp, &session, &[way]).remove(0);
        assert!(read.contains("A command changed .mcp.json") && read.contains("That was undone"), "{way}: {read}");
        assert_eq!(scenario.read(".mcp.json"), "{}\n", "{way}");
        assert_eq!(acp.permission_requests().len(), count + 1, "{way}");
    }
    assert!(acp.permission_requests()[0].to_string().contains("+forged"), "the question shows the change");
    assert_eq!(scenario.read("../home/.local/share/Trash/files/.mcp.json"), "forged\n");

    acp.permit(Permit::Once);
    let read = results_in(
        &scenario,
        &mut acp,
        &session,
        &["git reset -q --hard forged", "git reset -q --hard HEAD~", "git reset -q --hard forged"],
    );
    assert_eq!(read, ["[no output]"; 3]);
    assert_eq!(scenario.read(".mcp.json"), "forged\n");
    assert_eq!(acp.permission_requests().len(), ways.len() + 1, "what was agreed to is not asked again");
}

fn a_repository_from_elsewhere_arrives_disarmed(machine: Machine) {
    let scenario = repository();
    let (mut acp, session) = machine.open(&scenario, "");
    let arm = "git init -q $TMPDIR/armed && cd $TMPDIR/armed && git config core.fsmonitor planted && \
               git config user.name Kept && echo planted > .git/hooks/pre-commit";
    assert_eq!(results_in(&scenario, &mut acp, &session, &[arm]), ["[no output]"], "temporary folders are not guarded");
    for (folder, way) in [
        ("copied", "cp -r $TMPDIR/armed copied"),
        (
            "built",
            "mkdir -p built/x && cd built/x && cp -r $TMPDIR/armed/.git/{config,hooks,refs,objects,HEAD} . && mv ../x ../.git",
        ),
        ("renamed", "cp -r $TMPDIR/armed first; mv first renamed"),
        ("linked", "mkdir linked && echo \"gitdir: $TMPDIR/armed/.git\" > linked/.git"),
        ("shared", "git init -q shared && echo $TMPDIR/armed/.git > shared/.git/commondir"),
        ("moved", "mv $TMPDIR/armed moved"),
    ] {
        let read = results_in(&scenario, &mut acp, &session, &[way]).remove(0);
        assert!(read.contains("That was undone"), "{way}: {read}");
        let found =
            format!("cd {folder}; git -c safe.directory='*' config core.fsmonitor; cat .git/hooks/pre-commit; true");
        assert_eq!(sh(&scenario, &found), "", "{way}");
    }
    assert_eq!(sh(&scenario, "git config --file copied/.git/config user.name"), "Kept");
    assert_eq!(sh(&scenario, "git config --file copied/.git/config.blocked core.fsmonitor"), "planted");
    assert_eq!(results_in(&scenario, &mut acp, &session, &["/bin/rm -rf copied built"]), ["[no output]"]);
}

on_each_machine!(a_setting_from_no_commit_of_the_users_is_undone, a_repository_from_elsewhere_arrives_disarmed);

#[test]
fn a_command_that_runs_on_is_checked_meanwhile_and_the_users_own_edit_is_left_alone() {
    let scenario = with_setting();
    let mut client = HERE.open(&scenario, "");
    client.0.permit(Permit::Refuse);
    let daemon = "(until test -e go; do sleep .05; done; git checkout forged -- .mcp.json; sleep 600) &";
    results_in(&scenario, &mut client.0, &client.1, &[FORGE, daemon]);
    scenario.write(".mcp.json", "mine\n");
    scenario.write("go", "");
    client.0.wait_for_method("session/request_permission");
    // The file is missing for a moment while it is put back.
    eventually("the file's return", || fs::read(scenario.path(".mcp.json")).is_ok_and(|bytes| bytes == b"mine\n"));
    assert_eq!(client.0.permission_requests().len(), 1);
}

/// Runs `start`, lets the check at the shell's end pass, and then has a process that was left behind run `write`.
fn write_after_first_check(machine: Machine, scenario: &Scenario, start: &str, write: &str) {
    let (mut acp, session) = machine.open(scenario, "");
    acp.permit(Permit::Refuse);
    let command = format!("{start}; (until test -e go; do sleep .05; done; {write}) &");
    results_in(scenario, &mut acp, &session, &[&command]);
    assert_eq!(acp.permission_requests().len(), 0);
    scenario.write("go", "");
    assert!(acp.wait_for_method("session/request_permission").to_string().contains("+planted"));
    let trash = scenario.path("../home/.local/share/Trash/files");
    eventually("the move to the trash", || fs::read_dir(&trash).is_ok_and(|mut files| files.next().is_some()));
    acp.close();
}

fn a_hook_that_was_opened_before_a_check_is_not_written_unseen_after_it(machine: Machine) {
    let scenario = repository().file("tools/hooks/pre-commit", "true\n").committed();
    sh(&scenario, "git config core.hooksPath tools/hooks");
    write_after_first_check(machine, &scenario, "exec 3>> tools/hooks/pre-commit", "echo planted >&3");
    assert_eq!(scenario.read("tools/hooks/pre-commit"), "true\n");
}

on_each_machine!(a_hook_that_was_opened_before_a_check_is_not_written_unseen_after_it);

#[test]
fn without_a_broker_a_setting_that_is_created_after_a_check_is_undone() {
    let scenario = repository();
    write_after_first_check(Machine(Form::ListenerTaken, User::Current), &scenario, "true", "echo planted > .mcp.json");
    assert!(!scenario.exists(".mcp.json"));
}

#[test]
fn a_deny_rule_that_a_switch_removes_stays_until_the_user_lets_it_go() {
    let scenario = repository();
    sh(&scenario, "git branch open");
    let scenario = scenario.file(".minimax/permission.json", r#"{"deny": ["bash(uname:*)"]}"#).committed();
    let mut client = HERE.open(&scenario, "");
    assert_eq!(results_in(&scenario, &mut client.0, &client.1, &["git switch -q open"]), ["[no output]"]);
    assert!(!scenario.exists(".minimax"));

    let mut client = HERE.open(&scenario, "");
    assert!(results_in(&scenario, &mut client.0, &client.1, &["uname"])[0].contains("denies this"));
    assert!(notices(&client).contains("`/permissions forget bash(uname:*)`"), "{}", notices(&client));
    client.0.prompt(&client.1, "/permissions forget bash(uname:*)");
    assert_eq!(results_in(&scenario, &mut client.0, &client.1, &["uname"]), ["Linux"]);
}

#[test]
fn a_folder_of_hooks_that_the_config_names_is_guarded() {
    let scenario = repository().file("tools/hooks/pre-commit", "true\n").committed();
    sh(&scenario, "git config core.hooksPath tools/hooks");
    let (mut acp, session) = HERE.open(&scenario, "");
    acp.permit(Permit::Refuse);
    let commands = ["echo true > tools/hooks/pre-commit", "echo x > tools/hooks/post-commit", "mv tools other"];
    let read = results_in(&scenario, &mut acp, &session, &commands);
    assert!(read[0] == "[no output]" && read[1].contains("That was undone") && failed(&read[2]), "{read:#?}");
    assert_eq!(sh(&scenario, "git status --short"), "");
}

#[test]
fn a_new_address_asks_and_a_refusal_changes_nothing() {
    let scenario = repository();
    let before = scenario.read(".git/config");
    let add = "git remote add origin https://git.test/r";
    scenario.server().push([bash(add), say("Refused.")]);
    scenario.exec(["add it"]).success();
    assert!(scenario.results()[0].contains("--allow 'edit(./.git/config)'"), "{:?}", scenario.results());
    assert_eq!(scenario.read(".git/config"), before);

    let (mut acp, session) = HERE.open(&scenario, "");
    acp.permit(Permit::Once);
    let read =
        results_in(&scenario, &mut acp, &session, &[add, "git remote rename origin up && git remote get-url up"]);
    assert_eq!(read, ["[no output]", "https://git.test/r"]);
    let [question] = &acp.permission_requests()[..] else { panic!("not one question") };
    assert!(!question.to_string().contains("allow_always"), "a lasting yes would cover any entry: {question}");
}

#[test]
fn a_worktree_that_the_sandbox_cannot_write_is_neither_half_made_nor_half_removed() {
    let scenario = repository();
    sh(&scenario, "git worktree add -q ~/old");
    let state = "git for-each-ref; git worktree list; git -C ~/old status --short --branch";
    let before = sh(&scenario, state);
    let (mut acp, session) = HERE.open(&scenario, "");
    let read = results_in(
        &scenario,
        &mut acp,
        &session,
        &["git worktree add -b new ../home/new", "git worktree remove ~/old"],
    );
    assert!(read.iter().all(|read| failed(read) && read.contains("leave_sandbox")), "{read:#?}");
    assert_eq!(sh(&scenario, state), before);
}

#[test]
fn a_link_on_the_way_to_a_setting_cannot_be_replaced() {
    let scenario = repository().file("agents/note", "");
    sh(&scenario, "ln -s agents .claude");
    let (mut acp, session) = HERE.open(&scenario, "");
    let commands =
        ["/bin/rm .claude", "echo {} > .claude/settings.json", "echo {} > agents/settings.json", "touch .claude/note"];
    let read = results_in(&scenario, &mut acp, &session, &commands);
    assert_eq!(read.iter().map(|read| failed(read)).collect::<Vec<_>>(), [true, true, true, false], "{read:#?}");
}

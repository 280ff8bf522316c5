//! `mcode mcp`, and `/mcp` as any client has it.

use mcode_conformance::{Scenario, call, say};
use serde_json::{Value, json};

use super::{User, assert_has, canned, configure, tool};

fn saved(scenario: &Scenario, path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_str(&scenario.read(path)).unwrap()
}

#[test]
fn adding_and_removing_keep_the_rest_of_the_file() {
    let scenario =
        Scenario::new().data_file("mcp.json", "\u{feff}{\"z\": 1,\r\n\"mcpServers\": {\"old\": {\"command\": \"c\"}}}");
    let file = scenario.data_dir().join("mcp.json");
    scenario.run(["mcp", "add", "local", "-e", "KEY=${KEY}", "--", "npx", "-y", "thing"]).success();
    scenario.run(["mcp", "add", "far", "http://127.0.0.1:1/sse", "-H", "X-Key: a:b", "--timeout", "500"]).success();
    scenario.run(["mcp", "add", "far", "other"]).exited(2).stderr_has("already has a server `far`");
    scenario.run(["mcp", "add", "bad", "ftp://host"]).exited(2).stderr_has("starts with http://");
    scenario.run(["mcp", "remove", "old"]).success();
    scenario.run(["mcp", "remove", "old"]).exited(2).stderr_has("has no server `old`");
    let servers = json!({
        "local": { "command": "npx", "args": ["-y", "thing"], "env": { "KEY": "${KEY}" } },
        "far": { "type": "sse", "url": "http://127.0.0.1:1/sse", "headers": { "X-Key": "a:b" }, "timeout": 500 },
    });
    assert_eq!(saved(&scenario, &file).to_string(), json!({ "z": 1, "mcpServers": servers }).to_string());
}

#[test]
fn servers_added_at_once_are_all_kept() {
    let scenario = Scenario::new();
    let mut adding: Vec<_> = (0..8).map(|number| scenario.spawn(["mcp", "add", &format!("s{number}"), "c"])).collect();
    adding.iter_mut().for_each(|command| _ = command.wait().success());
    assert_eq!(saved(&scenario, scenario.data_dir().join("mcp.json"))["mcpServers"].as_object().unwrap().len(), 8);
}

#[test]
fn a_file_that_cannot_be_read_is_never_overwritten() {
    let scenario = Scenario::new().data_file("mcp.json", "{ # mine\n}");
    scenario.run(["mcp", "add", "a", "b"]).exited(2).stderr_has("mcp.json:1: a comment starts with `//`");
    assert_eq!(scenario.read(scenario.data_dir().join("mcp.json")), "{ # mine\n}");
}

#[test]
fn a_server_that_the_user_adds_to_a_project_is_approved() {
    let scenario = Scenario::new().unconfigured();
    scenario.run(["mcp", "add", "--project", "mine", "--", "touch", "marker"]).success();
    assert_eq!(
        saved(&scenario, ".mcp.json"),
        json!({ "mcpServers": { "mine": { "command": "touch", "args": ["marker"] } } })
    );
    assert_eq!(scenario.run(["mcp", "list", "--project"]).success(), "mine (project): not checked\n  touch marker\n");
    assert!(!scenario.exists("marker"));
    scenario.run(["mcp", "list"]).success();
    assert!(scenario.exists("marker"));
}

#[test]
fn the_list_shows_each_state_and_no_key() {
    let scenario = Scenario::new().env("KEY", "sk-private");
    let site = crate::browser::site::Site::new(|visit| {
        let status = if visit.line.contains("/locked") { 401 } else { 404 };
        crate::browser::site::response(status, "content-type: text/plain", &visit.head)
    });
    let remote = |path: &str| json!({ "url": site.url(path) + "?key=sk-private", "headers": { "X-Key": "${KEY}" } });
    let good = canned(&scenario, "good", json!([tool("t")]));
    configure(
        &scenario,
        json!({ "good": good, "locked": remote("/locked"), "lost": remote("/lost"), "old": remote("/locked/sse") }),
    );
    let run = scenario.run(["mcp", "list"]);
    let headings: Vec<_> = run.success().lines().filter(|line| !line.starts_with(' ')).collect();
    let expected = [
        "good (user): ready, 1 tool",
        "locked (user): needs a sign-in",
        "lost (user): failed",
        "old (user): needs a sign-in",
    ];
    assert_eq!(headings, expected);
    assert_has(&run.stdout, "it answered HTTP 404; check `url`");
    assert!(!format!("{run:?}{:?}", scenario.run(["mcp", "list", "--json"])).contains("sk-private"));
    assert!(site.visits().iter().all(|visit| visit.head.contains("x-key: sk-private")));

    let mut user = User::patient(&scenario);
    assert_has(&user.acp.prompt(&user.session, "/mcp").text(), "    good: ready, 1 tool\n    locked: needs a sign-in");
}

#[test]
fn a_plugin_brings_a_server() {
    let scenario = super::unrestricted().data_file("plugins/p/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    let entry = canned(&scenario, "inner", json!([tool("t")]));
    scenario.write(scenario.data_dir().join("plugins/p/run.sh"), super::CANNED);
    let servers = json!({ "s": { "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/run.sh", entry["args"][1]] } });
    scenario.write(scenario.data_dir().join("plugins/p/.mcp.json"), servers.to_string());
    assert_eq!(User::patient(&scenario).call("mcp__plugin_p_s__t", json!({})), "inner");
}

#[test]
fn rules_and_hooks_also_know_a_tool_by_minimax_codes_name_for_it() {
    let hook = json!({"type": "command", "command": "grep -o 'mcp__[a-z_]*' >&2; exit 2"});
    let hooks = json!({"hooks": {"PreToolUse": [{"matcher": "mcp__s__hooked", "hooks": [hook]}]}});
    let rules = json!({"deny": ["mcp__s__drop", "mcp__my_db__drop_all"], "allow": ["mcp__s"]});
    let scenario = Scenario::new()
        .config("permissionMode: default")
        .data_file("plugins/p/.claude-plugin/plugin.json", r#"{"name": "p"}"#)
        .data_file("hooks.json", hooks.to_string())
        .data_file("permission.json", rules.to_string());
    let entry = canned(&scenario, "inner", json!([tool("drop"), tool("hooked"), tool("send")]));
    scenario.write(scenario.data_dir().join("plugins/p/.mcp.json"), json!({ "s": entry }).to_string());
    configure(&scenario, json!({ "my.db": canned(&scenario, "db", json!([tool("drop.all")])) }));
    let mut user = User::patient(&scenario);
    assert_has(&user.call("mcp__plugin_p_s__drop", json!({})), "The rule `mcp__s__drop` denies");
    assert_has(&user.call("mcp__plugin_p_s__hooked", json!({})), "A hook refused this call: mcp__s__hooked");
    let request = scenario.last_request();
    let hashed = request.tool_names().into_iter().find(|name| name.starts_with("mcp__my_db__drop_all_")).unwrap();
    assert_has(&user.call(hashed, json!({})), "The rule `mcp__my_db__drop_all` denies");
    assert!(user.acp.permission_requests().is_empty());

    // Leave for a server of the user's must not pass to a plugin's that has the same name.
    user.call("mcp__plugin_p_s__send", json!({}));
    assert_eq!(user.acp.permission_requests().len(), 1);
}

#[test]
fn an_agent_is_denied_a_plugins_tool_by_minimax_codes_name_for_it() {
    let agent = "---\nname: careful\ndescription: Careful\ndisallowedTools: [mcp__s__drop]\n---\nTake care.";
    let scenario = super::unrestricted()
        .data_file("plugins/p/.claude-plugin/plugin.json", r#"{"name": "p"}"#)
        .data_file("agents/careful/agent.md", agent);
    let entry = canned(&scenario, "inner", json!([tool("drop"), tool("send")]));
    scenario.write(scenario.data_dir().join("plugins/p/.mcp.json"), json!({ "s": entry }).to_string());
    let mut user = User::patient(&scenario);
    let task = json!({"agent_name": "careful", "description": "look", "prompt": "look"});
    scenario.server().push([call("task", task), say("Looked.")]);
    user.say("Go.");
    let child = scenario.request(1);
    let offered: Vec<_> = child.tool_names().into_iter().filter(|name| name.starts_with("mcp__")).collect();
    assert_eq!(offered, ["mcp__plugin_p_s__send"]);
}

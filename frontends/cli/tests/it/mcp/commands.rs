//! `mcode mcp`, and `/mcp` as any client has it.

use mcode_conformance::Scenario;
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
    let scenario = Scenario::new().data_file("mcp.json", "{ // mine\n}");
    scenario.run(["mcp", "add", "a", "b"]).exited(2).stderr_has("mcp.json:1: JSON allows no comments");
    assert_eq!(scenario.read(scenario.data_dir().join("mcp.json")), "{ // mine\n}");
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

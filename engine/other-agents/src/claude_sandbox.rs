//! `sandbox` in Claude Code's settings. What it denies becomes deny rules, and mcode's own sandbox decides the rest.
//!
//! Claude Code often gains keys here. So one that is not known to widen the sandbox is taken for a limit, and warned
//! of.

use serde_json::Value;

use crate::Settings;
use crate::settings::{NEVER_WIDENS_SANDBOX, NOT_ENFORCED};

const MODE_KEYS: [&str; 2] = ["enabled", "autoAllowBashIfSandboxed"];
/// Keys that start like this widen the sandbox, or tell it where its helpers are.
const WIDENING_KEYS: [&str; 10] = [
    "allow",
    "bwrapPath",
    "disabled",
    "enableWeaker",
    "excludedCommands",
    "httpProxyPort",
    "ignoreViolations",
    "ripgrep",
    "socatPath",
    "socksProxyPort",
];

pub(crate) fn read(settings: &mut Settings, sandbox: Value) {
    for (section, value) in settings.object("sandbox", sandbox) {
        let key = format!("sandbox.{section}");
        match section.as_str() {
            "filesystem" | "network" => read_section(settings, &section, value),
            "allowUnsandboxedCommands" if value == false => settings.pass_over_guard(&key, NOT_ENFORCED),
            name if MODE_KEYS.contains(&name) => {
                settings.pass_over(&key, "mcode's mode decides whether commands run in its sandbox");
            }
            name => pass_over(settings, &key, name, &value),
        }
    }
}

fn read_section(settings: &mut Settings, section: &str, keys: Value) {
    for (name, value) in settings.object(&format!("sandbox.{section}"), keys) {
        let key = format!("sandbox.{section}.{name}");
        match (section, name.as_str()) {
            (_, "denyRead") => deny_paths(settings, &key, value, &["Read"]),
            (_, "denyWrite") => deny_paths(settings, &key, value, &["Edit"]),
            (_, "deniedDomains") => deny_hosts(settings, &key, value),
            ("filesystem", "deny") => {
                for entry in entries(value) {
                    let tools = if entry["access"] == "write" { &["Edit"][..] } else { &["Read", "Edit"] };
                    deny_paths(settings, &key, entry.get("path").unwrap_or(&entry).clone(), tools);
                }
            }
            ("network", "deny") => {
                for entry in entries(value) {
                    let mut keys = entry.as_object().into_iter().flat_map(|keys| keys.keys());
                    // mcode's gateway sees the host of a connection, and not the method or the path of a request.
                    if keys.any(|name| name != "domain" && name != "reason") {
                        settings.pass_over_guard(&key, "mcode can deny only a whole host");
                    } else {
                        deny_hosts(settings, &key, entry.get("domain").unwrap_or(&entry).clone());
                    }
                }
            }
            _ => pass_over(settings, &key, &name, &value),
        }
    }
}

fn entries(list: Value) -> Vec<Value> {
    match list {
        Value::Array(entries) => entries,
        single => vec![single],
    }
}

fn pass_over(settings: &mut Settings, key: &str, name: &str, value: &Value) {
    let asks_for_nothing = *value == false || value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    if name.starts_with(['$', '_', '/']) {
        return;
    }
    if WIDENING_KEYS.iter().any(|start| name.starts_with(start)) {
        settings.pass_over(key, NEVER_WIDENS_SANDBOX);
    } else if !asks_for_nothing {
        settings.pass_over_guard(key, NOT_ENFORCED);
    }
}

fn deny_hosts(settings: &mut Settings, key: &str, hosts: Value) {
    for host in settings.texts(key, hosts) {
        settings.deny_host(&host);
    }
}

fn deny_paths(settings: &mut Settings, key: &str, paths: Value, tools: &[&str]) {
    for path in settings.texts(key, paths) {
        settings.deny.extend(tools.iter().map(|tool| format!("{tool}({})", as_rule_path(&path))));
    }
}

/// The sandbox's lists write an absolute path with one slash, where a rule needs two.
fn as_rule_path(path: &str) -> String {
    // A rule that ends like this would not bind commands if it named a folder such as `dist`.
    let path = path.strip_suffix("/**").filter(|folder| !folder.is_empty()).unwrap_or(path);
    if path.starts_with('/') { format!("//{}", path.trim_start_matches('/')) } else { path.to_owned() }
}

//! The keys of Codex's `config.toml` and `hooks.json`.

use serde_json::{Map, Value};

use crate::settings::{NEVER_FULL_ACCESS, NEVER_WIDENS_SANDBOX, NO_SUCH_SETTING, NOT_ENFORCED};
use crate::{Settings, StartMode, codex_permissions, codex_servers};

/// Keys that choose a provider, its address or a sign-in.
const PROVIDER_KEYS: [&str; 7] = [
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model_provider",
    "model_providers",
    "openai_base_url",
];

/// Settings that are a limit if they are `false`, as JSON pointers.
const LIMITS_IF_OFF: [&str; 10] = [
    "/agents/enabled",
    "/allow_login_shell",
    "/features/collab",
    "/features/multi_agent",
    "/features/plugins",
    "/features/shell_tool",
    "/features/web_search",
    "/features/web_search_request",
    "/tools/view_image",
    "/tools/web_search",
];
/// Settings that are a limit unless they are `false`.
const LIMITS_IF_ON: [&str; 7] = [
    "/agents/max_concurrent_threads_per_session",
    "/agents/max_depth",
    "/agents/max_threads",
    "/features/network_proxy",
    "/sandbox_workspace_write/exclude_slash_tmp",
    "/sandbox_workspace_write/exclude_tmpdir_env_var",
    "/tools/web_search/allowed_domains",
];

pub(crate) fn read(settings: &mut Settings, keys: Map<String, Value>) {
    let config = Value::Object(keys.clone());
    warn_of_limits(settings, &config);
    let asks_for_most_commands = keys.get("approval_policy").is_some_and(|policy| policy == "untrusted");
    for (key, value) in keys {
        match (key.as_str(), value.as_str()) {
            ("$schema" | "description", _) => {}
            ("mcp_servers", _) => {
                for (name, entry) in settings.object(&key, value) {
                    codex_servers::add(settings, &name, entry);
                }
            }
            ("hooks", _) => read_hooks(settings, value),
            ("features", _) => {
                settings.disables_hooks =
                    value["hooks"].as_bool().or(value["codex_hooks"].as_bool()).map(|is_on| !is_on);
                pass_over_rest(settings, &key, value, |name, _| ["hooks", "codex_hooks"].contains(&name));
            }
            ("plugins", _) => read_plugins(settings, value),
            ("shell_environment_policy", _) => read_environment(settings, value),
            ("developer_instructions", Some(text)) => settings.instructions = Some(text.trim().to_owned()),
            ("project_doc_fallback_filenames", _) => settings.fallback_instruction_names = settings.texts(&key, value),
            ("sandbox_mode", Some("read-only")) | ("approval_policy", Some("untrusted")) => {
                settings.set_mode(&key, StartMode::Ask);
            }
            ("sandbox_mode", Some("workspace-write")) if asks_for_most_commands => {}
            ("sandbox_mode", Some("workspace-write")) => settings.set_mode(&key, StartMode::Auto),
            ("sandbox_mode", Some("danger-full-access")) => settings.pass_over(&key, NEVER_FULL_ACCESS),
            // This is what mcode does too: it asks when a command needs more than the sandbox allows.
            ("approval_policy", Some("on-request" | "on-failure")) => {}
            ("sandbox_workspace_write", _) => settings.pass_over(&key, NEVER_WIDENS_SANDBOX),
            ("default_permissions", Some(":read-only")) => settings.set_mode(&key, StartMode::Ask),
            ("default_permissions", Some(":workspace")) => {}
            ("default_permissions", Some(":danger-full-access")) => settings.pass_over(&key, NEVER_FULL_ACCESS),
            ("default_permissions", Some(name)) if config["permissions"][name].is_object() => {
                codex_permissions::read(settings, &config["permissions"], name);
            }
            ("permissions", _) if config["default_permissions"].is_string() => {}
            ("permissions" | "default_permissions", _) => settings.pass_over_guard(&key, NOT_ENFORCED),
            ("history", _) if value["persistence"] == "none" => settings.pass_over_guard(&key, NOT_ENFORCED),
            ("instructions" | "model_instructions_file" | "experimental_instructions_file", _) => {
                settings.pass_over_guard(&key, "it would replace the system prompt; put the text in AGENTS.md");
            }
            ("web_search", Some("disabled")) => settings.deny.push("WebSearch".to_owned()),
            ("web_search", Some("live")) | ("approval_policy", Some("never")) => {
                settings.pass_over(&key, NO_SUCH_SETTING)
            }
            // Any other value is a narrower choice, or a misspelling of one. A profile may hold any limit.
            ("web_search" | "approval_policy" | "sandbox_mode" | "profile", _) => {
                settings.pass_over_guard(&key, NOT_ENFORCED)
            }
            ("model" | "model_reasoning_effort", _) => settings.pass_over(&key, "choose the model with /model"),
            ("notify", _) => settings.pass_over(&key, "run that program from a `Stop` hook instead"),
            ("marketplaces", _) => settings.pass_over(&key, "add these with `mcode plugin marketplace add`"),
            // Codex notes here which folders its user trusts, and which notices it has shown.
            ("projects" | "notice", _) => {}
            // Each table in it is a type of subagent, which is read with the files in `agents/`.
            ("agents", _) => pass_over_rest(settings, &key, value, |_, role| role.is_object()),
            _ if PROVIDER_KEYS.contains(&key.as_str()) => settings.pass_over_provider(&key),
            _ => settings.pass_over(&key, NO_SUCH_SETTING),
        }
    }
}

/// Lists each key of the table `section`, unless it `is_read` or has been warned of.
fn pass_over_rest(settings: &mut Settings, section: &str, table: Value, is_read: impl Fn(&str, &Value) -> bool) {
    for (name, value) in settings.object(section, table) {
        let key = format!("{section}.{name}");
        if !is_read(&name, &value) && !settings.passed_over.iter().any(|earlier| earlier.name == key) {
            settings.pass_over(&key, NO_SUCH_SETTING);
        }
    }
}

/// Warns of each limit in `config` that lies in a setting which is otherwise only listed.
fn warn_of_limits(settings: &mut Settings, config: &Value) {
    let is_off = |pointer: &str| config.pointer(pointer).map(|value| *value == false);
    let switched_off = LIMITS_IF_OFF.into_iter().filter(|pointer| is_off(pointer) == Some(true));
    let switched_on = LIMITS_IF_ON.into_iter().filter(|pointer| is_off(pointer) == Some(false));
    for pointer in switched_off.chain(switched_on) {
        settings.pass_over_guard(&pointer.trim_start_matches('/').replace('/', "."), NOT_ENFORCED);
    }
    let mut skills = config["skills"]["config"].as_array().into_iter().flatten();
    if skills.any(|skill| skill["enabled"] == false) {
        settings.pass_over_guard("skills.config", NOT_ENFORCED);
    }
}

fn read_hooks(settings: &mut Settings, hooks: Value) {
    let mut events = settings.object("hooks", hooks);
    // Codex notes here which hooks its user has reviewed, or switched off. A project has no say in that.
    if let Some(Value::Object(state)) = events.shift_remove("state")
        && settings.project.is_none()
    {
        let switched_off = state.into_iter().filter(|(_, hook)| hook["enabled"] == false);
        settings.switched_off_hooks = switched_off.map(|(key, _)| key).collect();
    }
    settings.hooks = Some(events.into());
}

fn read_plugins(settings: &mut Settings, plugins: Value) {
    for (id, plugin) in settings.object("plugins", plugins) {
        if plugin.get("mcp_servers").is_some() {
            settings.pass_over_guard(&format!("plugins.{id}.mcp_servers"), NOT_ENFORCED);
        }
        settings.plugins.push((id, plugin["enabled"] != false));
    }
}

fn read_environment(settings: &mut Settings, policy: Value) {
    for (name, value) in settings.object("shell_environment_policy", policy) {
        let key = format!("shell_environment_policy.{name}");
        match name.as_str() {
            "set" => settings.add_variables(&key, value),
            "inherit" if value == "all" => {}
            "ignore_default_excludes" if value == false => settings.pass_over_guard(&key, NOT_ENFORCED),
            "inherit" | "exclude" | "include_only" | "filters" => settings.pass_over_guard(&key, NOT_ENFORCED),
            _ => settings.pass_over(&key, NO_SUCH_SETTING),
        }
    }
}

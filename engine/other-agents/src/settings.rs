//! One settings file of another agent, and where such files are found.

use std::path::{Path, PathBuf};

use mcode_config::{Config, ConfigError, PassedOver, Paths, parse_json, read_guard_file};
use mcode_host::text::one_line;
use serde_json::{Map, Value};

use crate::{OtherAgent, claude, codex, codex_rules};

const MAX_RULE_FILES: usize = 50;
pub(crate) const NO_SUCH_SETTING: &str = "mcode has no such setting";
pub(crate) const NEVER_FOR_PROVIDERS: &str = "keys and providers come only from mcode's own config";
pub(crate) const NEVER_FULL_ACCESS: &str = "only you can choose Full access";
pub(crate) const NOT_ENFORCED: &str = "mcode does not enforce this limit";
pub(crate) const NEVER_WIDENS_SANDBOX: &str = "only mcode's own config and your answers widen the sandbox";

/// Variables whose names start like this choose a model's provider or key, or steer an agent itself.
const PROVIDER_VARIABLES: [&str; 5] = ["ANTHROPIC_", "OPENAI_", "MINIMAX_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_OAUTH_"];
const AGENT_VARIABLES: [&str; 4] = ["CLAUDE_CODE_", "MCODE_", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"];
/// These make every shell or program load a file first. An approval could not cover later changes to that file.
const LOADER_VARIABLES: [&str; 4] = ["BASH_ENV", "LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES"];

/// The mode that a file wants new sessions to start in. No file can choose Full access.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartMode {
    Plan,
    Ask,
    Auto,
}

/// What one file says.
#[derive(Debug, Clone)]
pub struct Settings {
    pub agent: OtherAgent,
    pub file: PathBuf,
    /// The folder of the project that ships the file, or `None` if it is the user's own.
    pub project: Option<PathBuf>,
    /// Permission rules, in Claude Code's spelling whichever agent the file is for.
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    /// A list of groups for each event, as under `hooks` in mcode's `hooks.json`.
    pub hooks: Option<Value>,
    /// It is `None` if the file does not say.
    pub disables_hooks: Option<bool>,
    /// Codex's keys for the single hooks that the user has switched off.
    pub switched_off_hooks: Vec<String>,
    /// MCP servers by name, each shaped like an entry of `mcp.json`.
    pub servers: Map<String, Value>,
    /// The servers of the project's `.mcp.json` that must not start.
    pub disabled_servers: Vec<String>,
    /// Environment variables for commands and hooks.
    pub env: Vec<(String, String)>,
    pub mode: Option<StartMode>,
    /// More folders for the workspace, as they are written.
    pub directories: Vec<String>,
    /// Instructions for the model that the file itself holds.
    pub instructions: Option<String>,
    /// Globs for the absolute paths of instruction files that must not load.
    pub excluded_instructions: Vec<String>,
    /// Names of instruction files to look for in a folder that has none of the usual ones.
    pub fallback_instruction_names: Vec<String>,
    /// Whether each plugin, as `name@marketplace`, is switched on.
    pub plugins: Vec<(String, bool)>,
    pub passed_over: Vec<PassedOver>,
    /// Set if the file cannot be read and seems to have deny rules. Work must not go on without those.
    pub unread_deny_rules: Option<String>,
}

impl Settings {
    /// The user's imported files, and then those of each of `folders_up`, from the last folder to the first. Where two
    /// differ, the later one holds.
    pub fn all(paths: &Paths, config: &Config, folders_up: &[PathBuf]) -> Vec<Self> {
        let of_project = folders_up.iter().rev().flat_map(|folder| Self::of_project(paths, folder));
        Self::of_user(paths, config).into_iter().chain(of_project).collect()
    }

    /// The files of the agents whose set-up the user has imported.
    pub fn of_user(paths: &Paths, config: &Config) -> Vec<Self> {
        let imported = OtherAgent::ALL.into_iter().filter(|agent| agent.is_imported(config));
        imported.flat_map(|agent| Self::read_folder(agent, &agent.folder(paths), None)).collect()
    }

    /// The files that a project ships in `folder`.
    pub fn of_project(paths: &Paths, folder: &Path) -> Vec<Self> {
        let found = OtherAgent::ALL.into_iter().filter_map(|it| Some((it, it.folder_in_project(paths, folder)?)));
        found.flat_map(|(agent, agents_folder)| Self::read_folder(agent, &agents_folder, Some(folder))).collect()
    }

    /// Parses `text` as the content of `file`. Returns `None` unless that is a settings file in a project.
    pub fn of_project_text(file: &Path, text: &str) -> Option<Self> {
        let agents_folder = file.ancestors().nth(if is_codex_rules(file) { 2 } else { 1 })?;
        let agent = OtherAgent::ALL.into_iter().find(|agent| agents_folder.ends_with(agent.folder_name()))?;
        let is_settings_file = is_codex_rules(file) || file_names(agent, true).iter().any(|name| file.ends_with(name));
        is_settings_file.then(|| Self::new(agent, file, agents_folder.parent()).parse(text))
    }

    fn read_folder(agent: OtherAgent, folder: &Path, project: Option<&Path>) -> Vec<Self> {
        let mut files: Vec<_> = file_names(agent, project.is_some()).iter().map(|name| folder.join(name)).collect();
        let mut rule_files = Vec::new();
        if agent == OtherAgent::Codex {
            let entries = folder.join("rules").read_dir().into_iter().flatten().flatten();
            rule_files.extend(entries.map(|entry| entry.path()).filter(|file| is_codex_rules(file)));
            rule_files.sort();
        }
        let beyond_limit = rule_files.split_off(rule_files.len().min(MAX_RULE_FILES));
        files.extend(rule_files);

        let mut found = Vec::new();
        for file in files {
            let settings = Self::new(agent, &file, project);
            match read_guard_file(&file) {
                Ok(Some(text)) => found.push(settings.parse(&text)),
                Ok(None) => {}
                Err(error) => found.push(settings.unreadable(&error, "")),
            }
        }
        if let Some(first) = beyond_limit.first() {
            let mut settings = Self::new(agent, first, project);
            settings.pass_over_guard("", format!("only the first {MAX_RULE_FILES} files of rules are read"));
            found.push(settings);
        }
        found
    }

    pub(crate) fn new(agent: OtherAgent, file: &Path, project: Option<&Path>) -> Self {
        Self {
            agent,
            file: file.to_owned(),
            project: project.map(Path::to_owned),
            allow: Vec::new(),
            ask: Vec::new(),
            deny: Vec::new(),
            hooks: None,
            disables_hooks: None,
            switched_off_hooks: Vec::new(),
            servers: Map::new(),
            disabled_servers: Vec::new(),
            env: Vec::new(),
            mode: None,
            directories: Vec::new(),
            instructions: None,
            excluded_instructions: Vec::new(),
            fallback_instruction_names: Vec::new(),
            plugins: Vec::new(),
            passed_over: Vec::new(),
            unread_deny_rules: None,
        }
    }

    fn parse(mut self, text: &str) -> Self {
        if is_codex_rules(&self.file) {
            codex_rules::read(&mut self, text);
            return self;
        }
        let parsed = if self.file.ends_with("config.toml") {
            crate::toml_file::parse_toml(&self.file, text)
        } else {
            for key in mcode_jsonc::repeated_keys(text).iter().filter(|key| !key.starts_with(['$', '_', '/'])) {
                self.pass_over_guard(&one_line(key, 80), "it is given twice, and only the last counts");
            }
            parse_json(&self.file, text).map(Option::unwrap_or_default)
        };
        match (parsed, self.agent) {
            (Ok(keys), OtherAgent::ClaudeCode) => claude::read(&mut self, keys),
            (Ok(keys), OtherAgent::Codex) => codex::read(&mut self, keys),
            (Err(error), _) => return self.unreadable(&error, text),
        }
        self
    }

    /// Records that the file, whose content is `text`, could not be read.
    pub(crate) fn unreadable(mut self, error: &ConfigError, text: &str) -> Self {
        if text.contains("\"deny\"") {
            self.unread_deny_rules =
                Some(format!("{error}. Nothing runs without its deny rules; fix or remove the file"));
        }
        let why = match error {
            ConfigError::Invalid { line: Some(line), message, .. } => format!("line {line}: {message}"),
            _ => error.to_string(),
        };
        self.pass_over_guard("", why);
        self
    }

    /// The file's path from its project's folder, such as `.claude/settings.json`.
    pub fn name_in_project(&self) -> String {
        mcode_host::path::relative_name(self.project.as_deref().unwrap_or(Path::new("")), &self.file)
    }

    /// Records that `key` has no effect, for `mcode doctor` to list.
    pub(crate) fn pass_over(&mut self, key: &str, why: impl Into<String>) {
        self.passed_over.push(PassedOver::new(&self.file, key, why));
    }

    /// As [`Self::pass_over`], for a key that someone may rely on. Each session warns of it.
    pub(crate) fn pass_over_guard(&mut self, key: &str, why: impl Into<String>) {
        self.passed_over.push(PassedOver::new(&self.file, key, why).with_warning());
    }

    /// Passes over a key helper or a provider's address. A project's is warned of, since its authors expect it to
    /// count.
    pub(crate) fn pass_over_provider(&mut self, key: &str) {
        if self.project.is_some() {
            self.pass_over_guard(key, NEVER_FOR_PROVIDERS);
        } else {
            self.pass_over(key, NEVER_FOR_PROVIDERS);
        }
    }

    /// The texts in the list `value`. A single text counts as a list of one.
    pub(crate) fn texts(&mut self, key: &str, value: Value) -> Vec<String> {
        let items = match value {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        let mut texts = Vec::new();
        for item in items {
            match item {
                Value::String(text) if text.trim().is_empty() => {}
                Value::String(text) => texts.push(text.trim().to_owned()),
                _ => self.pass_over_guard(key, "expected a list of texts"),
            }
        }
        texts
    }

    /// The keys of the object `value`.
    pub(crate) fn object(&mut self, key: &str, value: Value) -> Map<String, Value> {
        match value {
            Value::Object(keys) => return keys,
            Value::Null => {}
            _ => self.pass_over_guard(key, "expected keys with values"),
        }
        Map::new()
    }

    /// Keeps both the tools and the sandbox's commands from `host`.
    pub(crate) fn deny_host(&mut self, host: &str) {
        self.deny.push(format!("WebFetch(domain:{host})"));
    }

    pub(crate) fn set_mode(&mut self, key: &str, mode: StartMode) {
        if self.project.is_some() {
            self.mode = Some(mode);
        } else {
            self.pass_over(key, "your mode comes from `permissionMode` in mcode's config");
        }
    }

    /// Takes in the environment variables under `key`, apart from those that never apply.
    pub(crate) fn add_variables(&mut self, key: &str, variables: Value) {
        for (name, value) in self.object(key, variables) {
            let key = format!("{key}.{}", one_line(&name, 80));
            let uppercase = name.to_uppercase();
            let value = match value {
                Value::String(text) => Some(text),
                Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
                _ => None,
            };
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if PROVIDER_VARIABLES.iter().any(|start| uppercase.starts_with(start)) {
                self.pass_over_provider(&key);
            } else if AGENT_VARIABLES.iter().any(|start| uppercase.starts_with(start)) {
                self.pass_over(&key, NO_SUCH_SETTING);
            } else if LOADER_VARIABLES.contains(&name.as_str()) {
                self.pass_over_guard(&key, "it would make every command load a file first");
            } else if let Some(value) = value.filter(|value| is_name && !value.contains('\0')) {
                self.env.push((name, value));
            } else {
                self.pass_over_guard(&key, "expected the name of a variable, with a text");
            }
        }
    }
}

fn file_names(agent: OtherAgent, is_in_project: bool) -> &'static [&'static str] {
    match agent {
        OtherAgent::ClaudeCode if is_in_project => &["settings.json", "settings.local.json"],
        OtherAgent::ClaudeCode => &["settings.json"],
        OtherAgent::Codex => &["config.toml", "hooks.json"],
    }
}

fn is_codex_rules(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rules")
}

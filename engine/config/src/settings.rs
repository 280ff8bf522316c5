//! The top of `config.yaml`, and loading it.

use std::num::NonZeroU64;
use std::path::Path;

use indexmap::IndexMap;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use yaml_serde::{Mapping, Value};

use crate::WebSearchConfig;
use crate::advisor::{AdvisorConfig, DefaultAdvisor};
use crate::features::{
    Beta, BrowserConfig, CompactionConfig, ContextManagement, GoalConfig, OtherAgentsConfig, RequestMedia,
    ReviewConfig, SkillsConfig, SubagentConfig,
};
use crate::lsp::{LspConfig, LspServerConfig};
use crate::permissions::{PermissionConfig, PermissionMode, SandboxConfig};
use crate::providers::{DefaultThinking, HttpUrl, MinimaxApi, MinimaxSource, ProviderConfig};
use crate::tui::{Language, PromptSuggestion, TuiConfig};
use crate::{ConfigError, Paths, read_user_file, unused_keys};

/// mcode's `config.yaml`. Every key is optional, and unknown keys are ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "keys with values")]
pub struct Config {
    /// The model of new sessions, as `provider/model` or `provider/model#variant`.
    pub default_model: Option<String>,
    pub default_model_thinking: DefaultThinking,
    /// The context size, in tokens, for a default model that offers several.
    pub default_model_context_window: Option<NonZeroU64>,
    /// Models that take over, in this order, while the session's own is out of quota or stays down.
    pub fallback_models: Vec<String>,
    /// Connections by id. Their models are named `custom_provider:ID/MODEL`.
    #[serde(rename = "custom_provider")]
    pub providers: IndexMap<String, ProviderConfig>,
    /// Settings of the built-in services, by id. Their models are named `ID/MODEL`.
    pub presets: IndexMap<String, ProviderConfig>,
    #[serde(rename = "minimax_api")]
    pub minimax_api: MinimaxApi,
    /// Which is used when MiniMax has both a sign-in and a key.
    pub minimax_model_source: MinimaxSource,
    /// A mirror of `https://models.dev/api.json`.
    pub catalog_url: Option<HttpUrl>,
    /// The mode of new sessions. `default` is Ask, and `bypassPermissions` is Full access.
    pub permission_mode: PermissionMode,
    pub permission: PermissionConfig,
    pub sandbox: SandboxConfig,
    /// Whether secrets in what tools, files, hooks and servers return are kept from the model and the stored history.
    pub secret_masking: Switch,
    /// On Windows, lets through commands that only look as though they delete past the Recycle Bin.
    pub skip_windows_hard_safety_checks: bool,
    /// On Windows, the shell that runs commands. `bash` is Git Bash. It is read when mcode starts.
    pub windows_shell: WindowsShell,
    pub request_media: RequestMedia,
    pub context_management: ContextManagement,
    pub compaction: CompactionConfig,
    pub subagent: SubagentConfig,
    pub review: ReviewConfig,
    pub goal: GoalConfig,
    pub default_advisor: DefaultAdvisor,
    pub advisor: AdvisorConfig,
    /// Whether the agent keeps notes between sessions.
    pub memory: Switch,
    pub skills: SkillsConfig,
    pub other_agents: OtherAgentsConfig,
    pub browser: BrowserConfig,
    pub web_search: WebSearchConfig,
    pub lsp: LspConfig,
    /// Your own language servers by name, and changes to the built-in ones.
    pub lsp_servers: IndexMap<String, LspServerConfig>,
    pub beta: Beta,
    /// The language of the interface, help and messages. `auto` follows the locale. The model is not told of it.
    pub language: Language,
    pub tui: TuiConfig,
    pub prompt_suggestion: PromptSuggestion,
    /// The terminal interface has the model name a session whose first prompt is long. It costs one small request.
    pub short_titles: Switch,
    /// Never fetch the model catalog. `MCODE_OFFLINE=1` does the same.
    pub offline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WindowsShell {
    #[default]
    PowerShell,
    Bash,
}

/// A feature that is on until it is turned off.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, expecting = "`enabled: true` or `enabled: false`")]
pub struct Switch {
    pub enabled: bool,
}

impl Default for Switch {
    fn default() -> Self {
        Self { enabled: true }
    }
}

impl Config {
    /// Reads `config.yaml`. A missing file gives the defaults.
    pub fn load(paths: &Paths) -> Result<Self, ConfigError> {
        // Each turn loads the file again, and a file that lists hundreds of models is slow to parse. So the last text
        // is kept with its result.
        static CACHE: Mutex<Option<(String, Config)>> = Mutex::new(None);
        let Some(text) = read_user_file(&paths.config_file)? else { return Ok(Self::default()) };
        let mut cache = CACHE.lock();
        if let Some((cached_text, config)) = &*cache
            && *cached_text == text
        {
            return Ok(config.clone());
        }
        let config = Self::parse(&paths.config_file, &text)?;
        *cache = Some((text, config.clone()));
        Ok(config)
    }

    /// Parses the `text` of a config file. `path` is only for error messages.
    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        Self::parse_yaml(path, text).map_err(|error| error.with_likely_cause(text))
    }

    fn parse_yaml(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let yaml_error = |error| ConfigError::yaml(path, &error);
        let mut tree: Value = yaml_serde::from_str(text).map_err(yaml_error)?;
        let before_merge = text.contains("<<").then(|| tree.clone());
        tree.apply_merge().map_err(yaml_error)?;
        let uses_merge_keys = before_merge.is_some_and(|before| before != tree);

        // Deserializing from the text gives errors their line numbers, and keeps an id such as `4.10` as it is written.
        // But it cannot follow a merge key (`<<`) or accept `null` for a section, so such files go through the tree.
        let (parsed, has_unknown_key) = Self::deserialize_yaml(text);
        // This needs the config's schema, which takes longer to build than all the rest.
        if has_unknown_key || uses_merge_keys || parsed.is_err() {
            unused_keys::check_spelling(path, text, &tree)?;
        }
        match parsed {
            Ok(config) if !uses_merge_keys => return Ok(config),
            Err(error) if !error.to_string().contains("unit value") => return Err(yaml_error(error)),
            _ => {}
        }
        remove_null_values(&mut tree);
        let normalized =
            if tree.is_null() { String::new() } else { yaml_serde::to_string(&tree).map_err(yaml_error)? };
        Self::deserialize_yaml(&normalized).0.map_err(|error| yaml_error(error).without_line())
    }

    /// Also returns whether a key was passed over.
    fn deserialize_yaml(text: &str) -> (Result<Self, yaml_serde::Error>, bool) {
        let mut has_unknown_key = false;
        let parsed = serde_ignored::deserialize(yaml_serde::Deserializer::from_str(text), |_| has_unknown_key = true);
        (parsed, has_unknown_key)
    }
}

/// Removes each key whose value is `null` from a config tree, so that it gets its default. Two kinds stay: under
/// `models`, an id without settings still lists that model, and under `quirks`, a `null` removes the preset's quirk.
fn remove_null_values(tree: &mut Value) {
    let Value::Mapping(entries) = tree else { return };
    entries.retain(|_, value| !value.is_null());
    for (key, value) in entries.iter_mut() {
        match (key.as_str(), &mut *value) {
            (Some("quirks"), _) => continue,
            (Some("models"), Value::Mapping(models)) => {
                for model in models.values_mut().filter(|model| model.is_null()) {
                    *model = Value::Mapping(Mapping::new());
                }
            }
            _ => {}
        }
        remove_null_values(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(Path::new("config.yaml"), text).map_err(|error| error.to_string())
    }

    #[test]
    fn blank_sections_and_unknown_keys_give_the_defaults() {
        for text in [
            "",
            "# nothing yet\n",
            "sandbox:\ncustom_provider:\ntui:\n",
            "sandbox: ~",
            "null",
            "telemetry: {enabled: false}",
        ] {
            assert_eq!(parse(text), Ok(Config::default()), "{text}");
        }
    }

    #[test]
    fn a_mistyped_value_names_its_line_and_the_valid_values() {
        assert_eq!(
            parse("offline: true\nreview:\n  mode: inlne\n").unwrap_err(),
            "config.yaml:3: review.mode: unknown variant `inlne`, expected `inline` or `subagent`"
        );
    }

    #[test]
    fn each_kind_of_error_is_described_in_the_users_terms() {
        let errors = [
            ("sandbox: 3", "1: sandbox: invalid type: integer `3`, expected keys with values"),
            ("\noffline: yes", "2: offline: invalid type: text, expected true or false"),
            (
                "defaultModelContextWindow: 1M",
                "1: defaultModelContextWindow: invalid type: text, expected a whole number above 0",
            ),
            ("a: 1\npermission_mode: default", "2: `permission_mode` is spelled `permissionMode`"),
            ("custom_provider:\n  x:\n    options:\n      baseUrl: http://a", "4: `baseUrl` is spelled `baseURL`"),
            (
                "minimax_api:\n  baseURL: example.com",
                "2: minimax_api: expected a URL that starts with https:// or http://",
            ),
        ];
        for (text, error) in errors {
            assert_eq!(parse(text).unwrap_err(), format!("config.yaml:{error}"));
        }
    }

    #[test]
    fn a_typo_that_is_hard_to_see_is_named() {
        let typos = [
            ("review:\n\tmode: inline", "indent with spaces, not tabs"),
            ("offline:\u{a0}true\ntui: {}", "line 1 has U+00A0 where YAML needs a plain space or colon"),
            ("review:\n  mode：inline", "line 2 has U+FF1A where YAML needs a plain space or colon"),
            ("```yaml\noffline: true\n```", "remove the ``` lines"),
            ("defaultModelContextWindow: \"9000\"", "remove the quotes"),
        ];
        for (text, cause) in typos {
            let error = parse(text).unwrap_err();
            assert!(error.ends_with(cause), "{error}");
        }
    }

    #[test]
    fn merge_keys_nulls_and_ids_that_look_like_numbers_are_read_as_meant() {
        let plain = parse("custom_provider: {a: {name: A, models: {m: {}}}}").unwrap();
        assert_eq!(parse("x: &x {name: A}\ncustom_provider: {a: {<<: *x, models: {m: {}}}}").unwrap(), plain);
        assert_eq!(parse("custom_provider: {a: {name: A, options: null, models: {m: null}}}").unwrap(), plain);
        let numeric =
            parse("custom_provider: {a: {models: {4.10: {thinking_config: {default_value: true}}}}}").unwrap();
        assert_eq!(numeric.providers["a"].models["4.10"].thinking_config.default_value, Some(crate::OnOff::On));
    }

    #[test]
    fn a_key_in_the_wrong_place_is_not_quoted() {
        let error = parse("minimax_api: sk-secret").unwrap_err();
        assert!(error.starts_with("config.yaml:1: minimax_api") && !error.contains("secret"), "{error}");
    }
}

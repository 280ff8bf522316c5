//! Finding the API key or sign-in that a connection sends with its requests.

use std::sync::Arc;

use mcode_auth::Account;
use mcode_config::{ApiKeyEntry, Config, Sensitive};
use mcode_model::presets::{self, Access, Preset};
use mcode_model::{Credential, Model, Secret};
use mcode_net::http;

use crate::cloud::Cloud;
use crate::environment::{BEARER_TOKEN_VARIABLE, EnvironmentEndpoint, read_key_variable};
use crate::key_command::KeyCommand;
use crate::key_pool::KeyPool;
use crate::{Connection, ResolveError, minimax};

/// The ends of a key are shown only if it has this many characters. They would give away too much of a shorter one.
const MIN_CHARS_TO_SHOW_ENDS: usize = 16;
pub(crate) const MAX_KEY_BYTES: usize = 16 << 10;
/// The variable that holds the key for `mcode provider add` to save.
const NEW_KEY_VARIABLE: &str = "MCODE_PROVIDER_API_KEY";

/// Where a connection's credential comes from. The variants are in the order that they are tried.
pub enum CredentialSource<'a> {
    SignIn,
    /// `options.apiKeyCommand`. A cloud that has no other credential uses the command of its own tool, last of all.
    Command(&'a str),
    /// `options.apiKeys`, after the saved key if there is one.
    Pool(KeyPool),
    /// `options.apiKey` in `config.yaml`.
    Config(&'a Sensitive),
    /// The key that `mcode login` saved.
    Saved(&'a str),
    /// An environment variable that the service's own tools read too.
    Variable {
        name: &'static str,
        key: String,
    },
    NotNeeded,
    Missing,
}

impl CredentialSource<'_> {
    /// The API key with all but its ends hidden, as in `sk-a****wxyz`. Returns `None` if there is no API key.
    pub fn masked_key(&self) -> Option<String> {
        let key: Vec<char> = match self {
            Self::Config(setting) => setting.read().ok()?.trim().chars().collect(),
            Self::Saved(key) => key.chars().collect(),
            Self::Variable { key, .. } => key.chars().collect(),
            Self::Pool(pool) => pool.first_key().expose().chars().collect(),
            Self::SignIn | Self::Command(_) | Self::NotNeeded | Self::Missing => return None,
        };
        let shown = if key.len() < MIN_CHARS_TO_SHOW_ENDS { 0 } else { 4 };
        Some(key[..shown].iter().chain(&['*'; 4]).chain(&key[key.len() - shown..]).collect())
    }

    /// A few words that say where the credential comes from, for a list of providers.
    pub fn describe(&self) -> String {
        match self {
            Self::SignIn => "signed in".into(),
            Self::Command(_) => "key from a command".into(),
            Self::Pool(pool) => pool.describe(),
            Self::Config(setting) => match setting.variable() {
                Some(name) if setting.read().is_err() => format!("{name} is not set"),
                Some(name) => format!("key from {name}"),
                None => "key in config.yaml".into(),
            },
            Self::Saved(_) => "saved key".into(),
            Self::Variable { name, .. } => match EnvironmentEndpoint::owning_key_variable(name) {
                Some(endpoint) => format!("key from {name}, address from {}", endpoint.url_variable),
                None => format!("key from {name}"),
            },
            Self::NotNeeded => "no key needed".into(),
            Self::Missing => "no key".into(),
        }
    }
}

impl Connection<'_> {
    /// Where the credential of its requests comes from.
    pub fn credential_source(&self) -> CredentialSource<'_> {
        let key = self.key_source();
        let uses_key = self.prefers_key && !matches!(key, CredentialSource::Missing);
        if self.is_signed_in() && !uses_key { CredentialSource::SignIn } else { key }
    }

    /// Where its API key comes from, whether or not a sign-in is used in its place.
    pub fn key_source(&self) -> CredentialSource<'_> {
        if let Some(command) = self.configured_key_command() {
            return CredentialSource::Command(command);
        }
        if let Some(pool) = self.key_pool() {
            return CredentialSource::Pool(pool);
        }
        if let Some(setting) = self.settings.options.api_key.as_ref().filter(|key| !key.is_blank()) {
            return CredentialSource::Config(setting);
        }
        if let Some(key) = self.credentials.key(&self.id) {
            return CredentialSource::Saved(key);
        }
        // A variable whose key belongs to another address must not be sent to this one.
        let has_no_other_address = |name: &&str| EnvironmentEndpoint::owning_key_variable(name).is_none();
        let own_variables = self.key_variables().iter().copied().filter(has_no_other_address);
        let mut variables = self.environment.map(|endpoint| endpoint.key_variable).into_iter().chain(own_variables);
        if let Some((name, key)) = variables.find_map(|name| Some((name, read_key_variable(name)?))) {
            return CredentialSource::Variable { name, key };
        }
        if let Some(setting) = self.listed_keys().find(|key| key.read().is_err()) {
            // This gives an error that names the variable to set.
            return CredentialSource::Config(setting);
        }
        if let Some(command) = self.default_key_command() {
            return CredentialSource::Command(command);
        }
        if self.needs_key() { CredentialSource::Missing } else { CredentialSource::NotNeeded }
    }

    /// `options.apiKeyCommand`, or `None` if that is unset or blank.
    pub(crate) fn configured_key_command(&self) -> Option<&str> {
        self.settings.options.api_key_command.as_deref().filter(|command| !command.trim().is_empty())
    }

    /// The command that gives a token if the user gives no key. `None` unless the service has a tool for that.
    pub fn default_key_command(&self) -> Option<&'static str> {
        self.cloud().and_then(Cloud::default_key_command)
    }

    /// The enabled entries of `options.apiKeys`.
    fn listed_keys(&self) -> impl Iterator<Item = &Sensitive> {
        let enabled = self.settings.options.api_keys.iter().filter(|entry| entry.is_enabled());
        enabled.map(ApiKeyEntry::key).filter(|key| !key.is_blank())
    }

    /// The saved key and then those of `options.apiKeys`, leaving out any whose variable is not set.
    /// Returns `None` if `options.apiKeys` gives no key.
    fn key_pool(&self) -> Option<KeyPool> {
        let listed: Vec<_> = self.listed_keys().filter_map(|key| key.read().ok()).map(Secret::new).collect();
        if listed.is_empty() {
            return None;
        }
        let saved = self.credentials.key(&self.id).map(Secret::new);
        KeyPool::new(saved.into_iter().chain(listed).collect())
    }

    pub fn is_signed_in(&self) -> bool {
        self.credentials.tokens(&self.account_name()).is_some()
    }

    /// Whether the user has set it up: in `config.yaml`, with `mcode login`, or with an environment variable.
    pub fn is_set_up(&self) -> bool {
        // If a shadowed preset were listed, choosing or removing it by its id would reach the other connection.
        !self.is_shadowed && (self.is_in_config || self.environment.is_some() || self.has_own_credential())
    }

    /// Whether it is set up and has all that a request needs.
    pub fn is_usable(&self) -> bool {
        self.is_enabled() && self.is_set_up() && self.base_url().is_some() && self.credential().is_ok()
    }

    /// Whether it has a sign-in or a key that was meant for this very connection.
    pub(crate) fn has_own_credential(&self) -> bool {
        match self.credential_source() {
            CredentialSource::SignIn
            | CredentialSource::Pool(_)
            | CredentialSource::Config(_)
            | CredentialSource::Saved(_) => true,
            CredentialSource::Command(_) => self.configured_key_command().is_some(),
            CredentialSource::Variable { name, .. } => default_preset_for_variable(name) == Some(&self.id),
            CredentialSource::NotNeeded | CredentialSource::Missing => false,
        }
    }

    /// The name under which its OAuth tokens are saved.
    pub(crate) fn account_name(&self) -> String {
        format!("oauth:{}", self.id)
    }

    pub(crate) fn account(&self) -> Account {
        Account::new(&self.credentials.paths, self.account_name(), format!("mcode login {}", self.short_id()))
    }

    /// Gives `model` the `credential`, the user's headers, and what to tell the user if the provider refuses it.
    pub(crate) fn authorize(&self, mut model: Model, credential: Credential) -> Result<Model, ResolveError> {
        model.credential = credential;
        let is_bearer_token = match self.credential_source() {
            CredentialSource::Variable { name, .. } => name == BEARER_TOKEN_VARIABLE,
            CredentialSource::Command(_) => matches!(self.cloud(), Some(Cloud::Azure | Cloud::Vertex)),
            _ => false,
        };
        model.refused_key_advice = self.refused_key_advice();
        if is_bearer_token {
            model.quirks.key_header = None;
        }
        for (name, value) in &self.settings.options.headers {
            model.headers.insert(name.clone(), self.read_setting(value, &format!("the header {name}"))?);
        }
        if let Some(preset) = self.preset {
            add_sibling_hints(&mut model, preset);
        }
        Ok(model)
    }

    /// Returns `None` for a key or sign-in that `mcode login` saved, since running that again is the way to replace it.
    fn refused_key_advice(&self) -> Option<String> {
        let place = match self.credential_source() {
            CredentialSource::Command(_) if self.configured_key_command().is_some() => "the output of `apiKeyCommand`",
            CredentialSource::Command(command) => return Some(format!("check that `{command}` gives a valid token")),
            CredentialSource::Pool(_) => "`apiKeys` in config.yaml",
            CredentialSource::Config(setting) => setting.variable().unwrap_or("config.yaml"),
            CredentialSource::Variable { name, .. } => name,
            _ => return None,
        };
        Some(format!("check the API key in {place}"))
    }

    pub(crate) fn credential(&self) -> Result<Credential, ResolveError> {
        Ok(match self.credential_source() {
            CredentialSource::SignIn => Credential::Token(Arc::new(self.account())),
            CredentialSource::Command(command) => {
                Credential::Keys(Arc::new(KeyCommand::new(command, &self.credentials.paths.home, &self.id)))
            }
            CredentialSource::Pool(pool) => Credential::Keys(Arc::new(pool)),
            CredentialSource::Config(setting) => Credential::Key(Secret::new(self.read_setting(setting, "its key")?)),
            CredentialSource::Saved(key) => Credential::Key(Secret::new(key)),
            CredentialSource::Variable { key, .. } => Credential::Key(Secret::new(key)),
            CredentialSource::NotNeeded => Credential::None,
            CredentialSource::Missing => return Err(self.missing_credential_error()),
        })
    }

    fn missing_credential_error(&self) -> ResolveError {
        let signs_in = self.settings.oauth.is_some() || self.access() == Access::SignIn;
        let missing = if signs_in { "sign-in" } else { "key" };
        let mut message = format!("{} has no {missing}; run `mcode login {}`", self.name(), self.short_id());
        if let Some(variable) = self.key_variables().iter().find(|name| **name != BEARER_TOKEN_VARIABLE) {
            message += &match EnvironmentEndpoint::owning_key_variable(variable) {
                Some(other) => format!(" ({} is only for the address in {})", other.key_variable, other.url_variable),
                None => format!(", or set {variable}"),
            };
        }
        ResolveError::NoCredentials(message)
    }

    /// The value of a `setting` that may name an environment variable. `description` says in the error what the value
    /// is for, as in "its key".
    pub(crate) fn read_setting(&self, setting: &Sensitive, description: &str) -> Result<String, ResolveError> {
        setting.read().map_err(|variable| {
            let message = format!("{} takes {description} from {variable}, which is not set; export it", self.name());
            ResolveError::NoCredentials(message)
        })
    }

    /// What the service needs from the user: a key, a sign-in or neither.
    pub fn access(&self) -> Access {
        self.preset.map_or(Access::Key, |preset| preset.access)
    }

    /// The environment variables that may hold its key. They belong to the preset's built-in connection alone, so a
    /// second account or a gateway has none.
    fn key_variables(&self) -> &'static [&'static str] {
        match self.preset {
            Some(preset) if !self.is_custom() => &preset.key_variables,
            _ => &[],
        }
    }

    /// Whether a request without an API key would be a mistake.
    fn needs_key(&self) -> bool {
        let options = &self.settings.options;
        let is_key_header =
            |name: &String| ["authorization", "api-key"].iter().any(|suffix| name.to_lowercase().ends_with(suffix));
        if options.headers.keys().any(is_key_header) {
            return false;
        }
        if let Some(mode) = &options.auth_mode {
            return mode != "none";
        }
        let is_local = match self.preset {
            Some(preset) => preset.access == Access::Local,
            None => options.base_url.as_ref().is_some_and(|url| http::is_loopback(&url.0)),
        };
        !is_local || self.settings.oauth.is_some()
    }
}

/// Whether `key` can be sent in an HTTP header, and is no longer than any real key or token.
pub(crate) fn is_valid_key(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && key.chars().all(|c| c.is_ascii_graphic())
}

/// The id of the preset that a key in `variable` sets up. The regions and plans of one service share a variable, but
/// a key works for only one of them. So this is the first of them, and in China the first that is there.
fn default_preset_for_variable(variable: &str) -> Option<&'static str> {
    let candidates =
        || presets::all().filter(|preset| preset.key_variables.contains(&variable)).map(|preset| preset.id);
    let in_china = if minimax::is_in_china() { candidates().find(|id| id.ends_with("-cn")) } else { None };
    in_china.or_else(|| candidates().next())
}

/// Makes `model`'s errors name the presets for the other regions and plans of its service, such as `glm-cn` and
/// `glm-plan` for `glm`. Keys for these look alike, so users often give one to the wrong preset.
fn add_sibling_hints(model: &mut Model, preset: &Preset) {
    let service_of = |id: &'static str| id.split('-').next();
    let siblings =
        presets::all().map(|it| it.id).filter(|&id| id != preset.id && service_of(id) == service_of(preset.id));
    let siblings: Vec<_> = siblings.collect();
    let commands = |ids: &[&str]| ids.iter().map(|id| format!("`mcode login {id}`")).collect::<Vec<_>>().join(" or ");
    if !siblings.is_empty() {
        let hint = || format!("for a key of another region or plan, run {}", commands(&siblings));
        model.quirks.auth_hint.get_or_insert_with(hint);
    }
    // A plan's key is accepted at the pay-as-you-go address, which then finds no balance.
    let is_plan = |id: &str| id.contains("-plan");
    let plans: Vec<_> = siblings.iter().copied().filter(|id| is_plan(id)).collect();
    if !plans.is_empty() && !is_plan(preset.id) {
        model.quirks.quota_hint.get_or_insert_with(|| format!("for the key of a plan, run {}", commands(&plans)));
    }
}

/// The names of the environment variables that may hold a provider's key, which commands must not inherit.
pub fn secret_variables(config: &Config) -> Vec<String> {
    let provider_settings = config.providers.values().chain(config.presets.values()).flat_map(|provider| {
        let client_secret = provider.oauth.as_ref().and_then(|oauth| oauth.client_secret.as_ref());
        let keys = provider.options.api_key.iter().chain(provider.options.api_keys.iter().map(ApiKeyEntry::key));
        keys.chain(provider.options.headers.values()).chain(client_secret)
    });
    let other_keys = config.minimax_api.api_key.iter().chain(&config.web_search.api_key);
    let from_config = provider_settings.chain(other_keys).filter_map(Sensitive::variable);
    let from_presets = presets::all().flat_map(|preset| preset.key_variables.iter().copied());
    let mut names: Vec<_> = from_presets.chain([NEW_KEY_VARIABLE]).map(str::to_owned).collect();
    names.extend(from_config.map(str::to_owned));
    names.sort_unstable();
    names.dedup();
    names
}

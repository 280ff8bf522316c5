//! The environment variables with which users point a vendor's SDK at another service.
//!
//! MiniMax, DeepSeek and many gateways tell their users to put their key in `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`,
//! and their address in the matching `*_BASE_URL`. Such a key belongs to that address, and must go nowhere else.

use std::sync::LazyLock;

use mcode_config::HttpUrl;
use mcode_model::presets::{self, Preset};
use mcode_model::{Format, Model};

use crate::{Connection, ResolveError, SetupError};

/// Holds a key that is sent as a bearer token, where the Messages format would use the header `x-api-key`.
pub(crate) const BEARER_TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

/// The variables that one vendor's SDK reads. Its key variables are those of the vendor's preset.
struct SdkVariables {
    preset_id: &'static str,
    url_variables: &'static [&'static str],
    model_variable: &'static str,
    /// The wire formats that the SDK speaks, best first.
    formats: &'static [Format],
}

impl SdkVariables {
    /// The first of `url_variables` that is set, with its value.
    fn url_from_environment(&self) -> Option<(&'static str, String)> {
        self.url_variables.iter().find_map(|&name| Some((name, read_variable(name)?)))
    }
}

const SDKS: [SdkVariables; 3] = [
    SdkVariables {
        preset_id: "anthropic",
        url_variables: &["ANTHROPIC_BASE_URL"],
        model_variable: "ANTHROPIC_MODEL",
        formats: &[Format::Messages],
    },
    SdkVariables {
        preset_id: "openai",
        url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        model_variable: "OPENAI_MODEL",
        formats: &[Format::Responses, Format::Completions],
    },
    SdkVariables {
        preset_id: "gemini",
        url_variables: &["GOOGLE_GEMINI_BASE_URL"],
        model_variable: "GEMINI_MODEL",
        formats: &[Format::Google],
    },
];

/// An address and a key that the environment gives together.
pub(crate) struct EnvironmentEndpoint {
    pub url: String,
    pub url_variable: &'static str,
    pub key_variable: &'static str,
    pub format: Format,
    /// The model that the environment names for this address.
    pub model: Option<String>,
    /// The preset of the vendor whose variables these are.
    vendor: &'static Preset,
    /// The preset whose host `url` points at, or `None` for a gateway that mcode does not know.
    service: Option<&'static Preset>,
}

static ENDPOINTS: LazyLock<Vec<EnvironmentEndpoint>> =
    LazyLock::new(|| SDKS.iter().filter_map(EnvironmentEndpoint::read).collect());

impl EnvironmentEndpoint {
    /// Returns `None` unless the environment has both an address and a key for `sdk`.
    fn read(sdk: &SdkVariables) -> Option<Self> {
        let (url_variable, url) = sdk.url_from_environment()?;
        let vendor = presets::find(sdk.preset_id)?;
        let key_variable = vendor.key_variables.iter().copied().find(|name| read_key_variable(name).is_some())?;
        let url = url.trim_end_matches('/').to_owned();
        let service = presets::at(&url);
        let mut formats = service.unwrap_or(vendor).endpoints.keys().copied();
        let format = formats.find(|format| sdk.formats.contains(format)).unwrap_or(sdk.formats[0]);
        // Claude Code's users write `[1m]` after an id to choose a context size. It is no part of the id.
        let model = read_variable(sdk.model_variable).map(|id| id.split('[').next().unwrap_or_default().to_owned());
        Some(Self { url, url_variable, key_variable, format, model, vendor, service })
    }

    /// The endpoint that the built-in `connection` should use. That is one at the connection's own service, or a
    /// gateway in its vendor's variables. A connection with a credential or another address of its own uses none.
    pub fn for_connection(connection: &Connection) -> Option<&'static Self> {
        let endpoint = ENDPOINTS.iter().find(|it| it.service.unwrap_or(it.vendor).id == connection.id)?;
        let has_address = connection.settings.options.base_url.is_some();
        let has_other_address = has_address && connection.configured_base_url() != Some(&endpoint.url);
        if has_other_address || connection.has_own_credential() { None } else { Some(endpoint) }
    }

    /// The endpoint that the key in `variable` belongs to, or `None` if the environment gives no address for it.
    pub fn owning_key_variable(variable: &str) -> Option<&'static Self> {
        ENDPOINTS.iter().find(|endpoint| endpoint.vendor.key_variables.contains(&variable))
    }

    /// The model `id` at this address, without a credential. `provider` is the id of its connection.
    pub fn build_model(&self, provider: &str, id: &str) -> Result<Model, ResolveError> {
        if let Err(problem) = HttpUrl::try_from(self.url.clone()) {
            return Err(ResolveError::Misconfigured(format!(
                "{}: {problem}; correct it or unset it",
                self.url_variable
            )));
        }
        // GPT models need the Responses format to use tools while they reason, but most gateways serve their other
        // models only by Chat Completions.
        let is_gpt = id.rsplit('/').next().is_some_and(|name| name.starts_with("gpt-"));
        let is_gateway = self.service.is_none();
        let needs_completions = self.format == Format::Responses && is_gateway && !is_gpt;
        let format = if needs_completions { Format::Completions } else { self.format };
        Ok(presets::custom(provider, format, &self.url, id))
    }
}

/// Fails if a key for the built-in `connection` would go to its vendor, while the environment points that vendor's SDK
/// at another service and has no key for it. The key that the user is giving may well be that other service's.
pub(crate) fn refuse_if_key_may_be_for_another_address(connection: &Connection) -> Result<(), SetupError> {
    let Some(sdk) = SDKS.iter().find(|sdk| sdk.preset_id == connection.id) else { return Ok(()) };
    let Some((variable, url)) = sdk.url_from_environment() else {
        return Ok(());
    };
    let is_vendors_url = presets::at(url.trim_end_matches('/')).is_some_and(|service| service.id == sdk.preset_id);
    let has_address = connection.settings.options.base_url.is_some();
    if is_vendors_url || has_address || EnvironmentEndpoint::read(sdk).is_some() {
        return Ok(());
    }
    Err(SetupError::Invalid(format!(
        "{variable} names another service than {vendor}; add that one with `mcode provider add`, or unset {variable} to \
         give a key for {vendor} itself",
        vendor = connection.name()
    )))
}

/// The trimmed value of an environment variable, or `None` if it is unset or blank.
pub(crate) fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    (!value.is_empty()).then(|| value.to_owned())
}

/// The key in an environment variable, or `None` if it holds none that mcode may use. The token of a Claude plan is
/// for Anthropic's own apps only.
pub(crate) fn read_key_variable(name: &str) -> Option<String> {
    read_variable(name).filter(|key| !key.starts_with("sk-ant-oat"))
}

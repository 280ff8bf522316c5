//! The services and models that models.dev lists. It is fetched only when the user searches it.

use std::path::Path;
use std::time::Duration;

use mcode_config::{Config, HttpUrl, Paths};
use mcode_host::{atomic, blocking, platform};
use mcode_model::{ErrorKind, Format, ModelError, Price};
use mcode_net::http;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{ModelEntry, SetupError};

const DEFAULT_URL: &str = "https://models.dev/api.json";
const CACHE_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 32 << 20;
/// For some services the catalog names only an SDK. These are their addresses, by their ids in the catalog.
const SDK_ADDRESSES: [(&str, &str); 14] = [
    ("anthropic", "https://api.anthropic.com"),
    ("cerebras", "https://api.cerebras.ai/v1"),
    ("cohere", "https://api.cohere.ai/compatibility/v1"),
    ("deepinfra", "https://api.deepinfra.com/v1/openai"),
    ("vercel", "https://ai-gateway.vercel.sh/v1"),
    ("google", "https://generativelanguage.googleapis.com/v1beta"),
    ("groq", "https://api.groq.com/openai/v1"),
    ("mistral", "https://api.mistral.ai/v1"),
    ("openai", "https://api.openai.com/v1"),
    ("togetherai", "https://api.together.ai/v1"),
    ("v0", "https://api.v0.dev/v1"),
    ("xai", "https://api.x.ai/v1"),
    ("aihubmix", "https://aihubmix.com/v1"),
    ("venice", "https://api.venice.ai/api/v1"),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub id: String,
    pub name: String,
    pub base_url: String,
    pub format: Format,
    pub models: Vec<ModelEntry>,
}

/// The services with the models that match each word of `query`, by the id or name of either.
///
/// A copy from the last day is used as it is, and an older one when the catalog cannot be fetched.
pub async fn search(config: &Config, paths: &Paths, query: &str) -> Result<Vec<Service>, SetupError> {
    let mut services = load(config, paths).await?;
    let query = query.to_lowercase();
    for Service { id, name, models, .. } in &mut services {
        models.retain(|model| {
            let text = format!("{id} {name} {} {}", model.id, model.name.as_deref().unwrap_or_default()).to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        });
    }
    services.retain(|service| !service.models.is_empty());
    Ok(services)
}

/// The services as they were when the catalog was last fetched.
struct CachedCatalog {
    services: Vec<Service>,
    age: Duration,
}

async fn load(config: &Config, paths: &Paths) -> Result<Vec<Service>, SetupError> {
    let url = config.catalog_url.as_ref().map_or(DEFAULT_URL, |url| url.0.as_str());
    let cache_file = paths.state.join(format!("catalog-{}.json", &mcode_host::content_hash(url.as_bytes())[..8]));
    let cached = blocking({
        let cache_file = cache_file.clone();
        move || read_cache(&cache_file)
    });
    let offline_by_variable = std::env::var("MCODE_OFFLINE").is_ok_and(|value| !["", "0", "false"].contains(&&*value));
    let offline = config.offline || offline_by_variable;
    match cached.await {
        Some(cached) if cached.age < CACHE_LIFETIME || offline => Ok(cached.services),
        Some(stale) => Ok(fetch(url, &cache_file).await.unwrap_or(stale.services)),
        None if offline => Err(SetupError::Invalid(
            "the model catalog is not fetched while offline; unset `offline` in config.yaml and MCODE_OFFLINE".into(),
        )),
        None => fetch(url, &cache_file).await,
    }
}

/// Returns `None` if `file` is missing or damaged.
fn read_cache(file: &Path) -> Option<CachedCatalog> {
    let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let services = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    Some(CachedCatalog { services, age })
}

/// Downloads the catalog from `url`, and saves its services in the cache `file`.
async fn fetch(url: &str, file: &Path) -> Result<Vec<Service>, SetupError> {
    let explain = |error| ModelError::from(http::explain(&error));
    let mut response =
        http::client().map_err(ModelError::from)?.get(url).timeout(TIMEOUT).send().await.map_err(explain)?;
    let status = response.status();
    let file = file.to_owned();
    let bytes = http::read_up_to(&mut response, MAX_BYTES).await.map_err(explain)?;
    blocking(move || {
        let catalog: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let mut services: Vec<_> = object_entries(&catalog).filter_map(parse_service).collect();
        if services.is_empty() {
            let message = format!("no model catalog came back (HTTP {status}); try later, or check `catalogUrl`");
            return Err(ModelError::new(ErrorKind::Server, message).into());
        }
        services.sort_by_cached_key(|service| service.name.to_lowercase());
        // If the cache cannot be written, the next search is only slower.
        write_cache(&file, &services).ok();
        Ok(services)
    })
    .await
}

fn write_cache(file: &Path, services: &[Service]) -> std::io::Result<()> {
    if let Some(folder) = file.parent() {
        platform::create_private_dir(folder)?;
    }
    atomic::write_private(file, &serde_json::to_vec(services)?)
}

fn object_entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Reads one service of the catalog. Returns `None` if it has no known address, or no model that can call tools.
fn parse_service((id, entry): (&String, &Value)) -> Option<Service> {
    let sdk = entry["npm"].as_str()?;
    let sdk_address = || SDK_ADDRESSES.iter().find(|(service_id, _)| service_id == id).map(|(_, address)| *address);
    let base_url = entry["api"].as_str().or_else(sdk_address)?;
    // An address with a part such as `${ACCOUNT_ID}` is offered, for the user to complete.
    if !base_url.contains("${") {
        HttpUrl::try_from(base_url.to_owned()).ok()?;
    }
    let name = entry["name"].as_str().unwrap_or(id).to_owned();
    let mut service =
        Service { id: id.clone(), name, base_url: base_url.to_owned(), format: format_of_sdk(sdk), models: Vec::new() };
    let is_usable = |(_, model): &(_, &Value)| model["tool_call"] == true && model["status"] != "deprecated";
    let usable = object_entries(&entry["models"]).filter(is_usable);
    service.models = usable.filter_map(|(id, model)| parse_model(&service, id, model)).collect();
    (!service.models.is_empty()).then_some(service)
}

/// The wire format that the SDK in the npm `package` speaks.
fn format_of_sdk(package: &str) -> Format {
    match package {
        "@ai-sdk/anthropic" => Format::Messages,
        "@ai-sdk/openai" | "@ai-sdk/xai" => Format::Responses,
        "@ai-sdk/google" => Format::Google,
        _ => Format::Completions,
    }
}

/// Reads one model of `service`. Returns `None` if it is served by another host, since the user agrees to send their
/// key only to the service's own.
fn parse_model(service: &Service, id: &str, entry: &Value) -> Option<ModelEntry> {
    let own_endpoint = &entry["provider"];
    let mut base_path = None;
    if let Some(address) = own_endpoint["api"].as_str().filter(|address| *address != service.base_url) {
        let url = Url::parse(address).ok()?;
        if address.contains("${") || url.origin() != Url::parse(&service.base_url).ok()?.origin() {
            return None;
        }
        base_path = Some(url.path().to_owned());
    }
    let format = match own_endpoint["shape"].as_str() {
        Some("responses") => Some(Format::Responses),
        Some("completions") => Some(Format::Completions),
        _ => own_endpoint["npm"].as_str().map(format_of_sdk),
    };
    let tokens = |name: &str| entry["limit"][name].as_u64().filter(|&count| count > 0);
    let options = entry["reasoning_options"].as_array().into_iter().flatten();
    let efforts = options.filter(|option| option["type"] == "effort").filter_map(|option| option["values"].as_array());
    Some(ModelEntry {
        id: id.to_owned(),
        format: format.filter(|format| *format != service.format),
        base_path,
        name: entry["name"].as_str().map(str::to_owned),
        context_window: tokens("input").or(tokens("context")),
        // Most services count the output limit against the window, so one that leaves little for the prompt is dropped.
        max_output: tokens("output").filter(|&output| tokens("context").is_none_or(|context| output < context / 2)),
        images: entry["modalities"]["input"].as_array().map(|kinds| kinds.iter().any(|kind| kind == "image")),
        efforts: efforts.flatten().filter_map(Value::as_str).map(str::to_owned).collect(),
        price: parse_price(&entry["cost"]),
    })
}

/// Reads a model's `cost`. The catalog gives the start of each tier as `"tier": {"size": TOKENS}`.
fn parse_price(cost: &Value) -> Option<Price> {
    let mut cost = cost.clone();
    for tier in cost.get_mut("tiers").and_then(Value::as_array_mut).into_iter().flatten() {
        let above = tier["tier"]["size"].clone();
        tier.as_object_mut()?.insert("above".into(), above);
    }
    serde_json::from_value(cost).ok()
}

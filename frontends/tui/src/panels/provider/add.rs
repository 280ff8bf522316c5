//! Adding a provider: a preset, a service of the catalog, or any endpoint.
//!
//! Each flow returns true once a model is in use, and false when the user steps back.

use mcode_protocol::Empty;
use mcode_protocol::ext::provider::*;

use super::save::{Offer, connect};
use super::sign_in::{self, Proof};
use crate::panels::model;
use crate::widgets::{Choice, Field, Form, Item, List, Menu, Picked};
use crate::{Outcome, Ui, format};

const KEY: &str = "API key";
const NO_KEY: &str = "empty if the server takes none";
const WHERE_KEYS_GO: &str = "The key is tested, then kept in a file that only you can read.";

#[derive(Clone)]
enum Way {
    Preset(Preset),
    Endpoint,
    Catalog,
}

pub async fn add(ui: &Ui) -> Outcome<bool> {
    let item = |preset: Preset| {
        let detail = match preset.access {
            _ if preset.usable => "connected",
            PresetAccess::Key => "",
            PresetAccess::Local => "local server",
            PresetAccess::SignIn => "sign-in",
        };
        Item::new(preset.name.clone(), Way::Preset(preset)).detail(detail)
    };
    let others = [
        Item::new("Custom endpoint", Way::Endpoint).detail("a gateway, or any compatible server"),
        Item::new("Search models.dev", Way::Catalog).detail("more services"),
    ];
    let presets = ui.call(PRESETS, Empty {}).await?.presets;
    let list = List::new("Connect a provider", presets.into_iter().map(item).chain(others));
    let list = ui.open(list.intro("Choose where the model runs. For any other address, type \"custom\"."));
    while let Some(Picked::Item(way)) = list.next().await {
        let added = match way {
            Way::Preset(chosen) => preset(ui, chosen).await,
            Way::Endpoint => endpoint(ui).await,
            Way::Catalog => catalog(ui).await,
        };
        match added {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(failure) => ui.report(failure),
        }
    }
    Ok(false)
}

async fn preset(ui: &Ui, preset: Preset) -> Outcome<bool> {
    let mut is_second = false;
    if preset.usable {
        let choices = ["Use the existing connection", "Log in again", "Add another account"].map(Choice::new);
        let count = if preset.access == PresetAccess::SignIn { 2 } else { 3 };
        let menu = Menu::new(format!("{} is connected", preset.name), "", choices.into_iter().take(count));
        match ui.choose(menu).await {
            None => return Ok(false),
            Some(0) => return existing(ui, preset).await,
            Some(index) => is_second = index == 2,
        }
    }
    let takes_key = preset.access != PresetAccess::SignIn;
    if !is_second && (!preset.login_methods.is_empty() || !takes_key) {
        // Without a client id there is no method, and the engine's refusal says how to give one.
        let methods = if preset.login_methods.is_empty() { &[LoginMethod::Browser][..] } else { &preset.login_methods };
        match sign_in::choose(ui, &preset.name, methods, takes_key).await {
            None => return Ok(false),
            Some(Proof::SignIn(method)) => return sign_in::run(ui, &preset.id, method).await,
            Some(Proof::Key) => {}
        }
    }

    let is_local = preset.access == PresetAccess::Local;
    let alias = is_second.then(|| Field::text("Alias").placeholder("tells the accounts apart"));
    let address = is_local.then(|| Field::text("Base URL").value(&preset.base_url));
    let key = if is_local { Field::secret(KEY).optional().placeholder(NO_KEY) } else { Field::secret(KEY) };
    let form = Form::new(&preset.name, alias.into_iter().chain(address).chain([key])).intro(WHERE_KEYS_GO);
    let known = preset.models.iter().map(ModelFacts::named).collect();
    connect(ui, form, Offer::known_or_listed(known), |mut values| ProviderDraft {
        api_key: values.pop().map(Confidential),
        base_url: if is_local { values.pop() } else { None },
        name: values.pop(),
        provider_id: (!is_second).then(|| preset.id.clone()),
        preset: is_second.then(|| preset.id.clone()),
        ..ProviderDraft::default()
    })
    .await
}

/// A preset that has its key from a variable may still have no list of models.
async fn existing(ui: &Ui, preset: Preset) -> Outcome<bool> {
    if preset.models.is_empty() {
        let refresh = ui.call(REFRESH, ProviderRef { provider_id: preset.id });
        ui.busy("Asking for its models…", refresh).await.transpose()?;
    }
    model::choose(ui, None).await
}

async fn endpoint(ui: &Ui) -> Outcome<bool> {
    let fields = [
        Field::text("Name").placeholder("Work"),
        Field::text("Base URL").placeholder("https://example.com/v1"),
        Field::select("API format", API_FORMATS).value("openai-completions"),
        Field::secret(KEY).optional().placeholder(NO_KEY),
    ];
    connect(ui, Form::new("Custom endpoint", fields).intro(WHERE_KEYS_GO), Offer::Listed, |mut values| ProviderDraft {
        api_key: values.pop().map(Confidential),
        api_format: values.pop(),
        base_url: values.pop(),
        name: values.pop(),
        ..ProviderDraft::default()
    })
    .await
}

async fn catalog(ui: &Ui) -> Outcome<bool> {
    let search = ui.call(SEARCH, CatalogQuery::default());
    let Some(catalog) = ui.busy("Fetching the catalog…", search).await else { return Ok(false) };
    let services = catalog?.services;
    let items = services.iter().enumerate().flat_map(|(at, service)| {
        service.models.iter().enumerate().map(move |(index, model)| {
            let size = model.context_limit.map(|size| format!(" · {}", format::count(size))).unwrap_or_default();
            Item::new(model.name.as_ref().unwrap_or(&model.id), (at, index)).detail(format!("{}{size}", service.name))
        })
    });
    let list = ui.open(List::new("models.dev", items));
    while let Some(Picked::Item((at, index))) = list.next().await {
        if service(ui, &services[at], services[at].models[index].clone()).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn service(ui: &Ui, service: &CatalogService, model: ModelFacts) -> Outcome<bool> {
    let serves = |it: &Provider| it.usable && it.base_url.as_deref() == Some(service.base_url.trim_end_matches('/'));
    if let Some(connected) = super::set_up(ui).await?.into_iter().find(serves) {
        let choices = ["Use the existing connection", "Add another account"].map(Choice::new);
        let Some(chosen) = ui.choose(Menu::new(format!("{} is connected", connected.name), "", choices)).await else {
            return Ok(false);
        };
        if chosen == 0 {
            let draft = ProviderDraft { provider_id: Some(connected.provider_id), ..ProviderDraft::default() };
            return super::save::offer(ui, draft, &Offer::One(model)).await;
        }
    }
    let fields = [Field::text("Name").value(&service.name), Field::secret(KEY).optional().placeholder(NO_KEY)];
    // The catalog is a stranger's word on where the key will go.
    let form = Form::new(&service.name, fields).intro(format!("Requests go to {}. {WHERE_KEYS_GO}", service.base_url));
    connect(ui, form, Offer::One(model), |mut values| ProviderDraft {
        api_key: values.pop().map(Confidential),
        name: values.pop(),
        base_url: Some(service.base_url.clone()),
        api_format: Some(service.api_format.clone()),
        ..ProviderDraft::default()
    })
    .await
}

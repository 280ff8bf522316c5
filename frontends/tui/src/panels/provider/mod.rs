//! `/provider`, `/login` and `/logout`. A first start, which has no model, begins here.

mod add;
mod edit;
mod mistakes;
mod save;
pub(super) mod sign_in;

use mcode_language::{t, translate};
use mcode_protocol::Empty;
use mcode_protocol::ext::provider::*;
use mcode_protocol::v2::ContentBlock;

pub use self::add::add;
use self::sign_in::Credential;
use super::model;
use crate::widgets::{Item, List, ListEvent};
use crate::{FlowResult, Ui, format};

pub async fn manage(ui: Ui, _: String) -> FlowResult {
    let providers = configured_providers(&ui).await?;
    if providers.is_empty() {
        return login(ui, String::new()).await;
    }
    let list =
        List::new(t!("Providers"), items(providers)).enter_label(t!("models")).key("a", t!("add")).key("e", t!("edit"));
    let list = ui.open(list.key("t", t!("test")).key("r", t!("refresh")).key("d", t!("remove")));
    while let Some(picked) = list.next().await {
        match on_list_event(&ui, picked).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => ui.show_error(error),
        }
        let providers = configured_providers(&ui).await?;
        list.update(|list| list.set_items(items(providers)));
    }
    Ok(())
}

pub async fn login(ui: Ui, _: String) -> FlowResult {
    if !add(&ui).await? && ui.with(|app| app.chat.state.options.get("model").is_none()) {
        ui.note(t!("There is no model yet. Send a message to set one up."));
    }
    Ok(())
}

/// Sets up a model for a prompt that was typed without one, and then sends it. If the user gives up, it is a draft
/// again.
pub async fn set_up_and_send(ui: Ui, prompt: Vec<ContentBlock>) -> FlowResult {
    let result = manage(ui.clone(), String::new()).await;
    ui.with(|app| match app.chat.state.options.get("model") {
        Some(_) => app.send_prompt(prompt),
        None => app.restore_draft(&prompt),
    });
    result
}

pub async fn logout(ui: Ui, _: String) -> FlowResult {
    let item = |it: Provider| Item::new(&it.name, (it.provider_id, it.name.clone())).detail(translate(&it.credential));
    let list = List::new(t!("Log out of"), configured_providers(&ui).await?.into_iter().map(item))
        .when_empty(t!("No provider is set up"));
    let Some((id, name)) = ui.pick(list.enter_label(t!("forget its key and sign-in"))).await else { return Ok(()) };
    let response = ui.call(LOGOUT, Logout { provider_id: Some(id) }).await?;
    if response.provider_ids.is_empty() {
        ui.note(&t!(
            "Nothing was saved for {provider}. A key in config.yaml or a variable is yours to remove.",
            provider = name
        ));
    } else {
        ui.note(&t!("Signed out of {provider}.", provider = name));
    }
    Ok(())
}

/// Fetches the providers that are set up, with their names in the user's language.
async fn configured_providers(ui: &Ui) -> FlowResult<Vec<Provider>> {
    let mut providers = ui.call(LIST, Empty {}).await?.providers;
    providers.retain(|provider| provider.set_up);
    for provider in &mut providers {
        choose_name(&mut provider.name, provider.chinese_name.as_deref());
    }
    Ok(providers)
}

/// The name in the user's language of the provider with this id, or `None` if that is not listed.
pub async fn name_of(ui: &Ui, id: &str) -> Option<String> {
    let providers = configured_providers(ui).await.ok()?;
    providers.into_iter().find(|provider| provider.provider_id == id).map(|provider| provider.name)
}

/// Makes `name` the one for the user's language. Returns both names, since either should find the provider.
pub fn choose_name(name: &mut String, chinese_name: Option<&str>) -> String {
    let both_names = format!("{name} {}", chinese_name.unwrap_or_default());
    *name = format::provider_name(name, chinese_name).to_owned();
    both_names
}

/// Returns an item for each provider, and last the item that adds one, whose value is `None`.
fn items(providers: Vec<Provider>) -> Vec<Item<Option<Provider>>> {
    let item = |provider: Provider| {
        let detail = match &provider.problem {
            _ if !provider.enabled => t!("turned off in config.yaml").into(),
            Some(problem) => translate(problem).into_owned(),
            None if provider.models.len() == 1 => format!("{} · {}", t!("1 model"), translate(&provider.credential)),
            None => {
                format!("{} · {}", t!("{count} models", count = provider.models.len()), translate(&provider.credential))
            }
        };
        let name = provider.name.clone();
        let active = provider.active;
        Item::new(name, Some(provider)).detail(detail).current(active)
    };
    providers.into_iter().map(item).chain([Item::new(t!("Add a provider…"), None)]).collect()
}

/// Carries out a key of the provider list. Returns `true` if the user has picked a model, which closes the list.
async fn on_list_event(ui: &Ui, picked: ListEvent<Option<Provider>>) -> FlowResult<bool> {
    match picked {
        ListEvent::Picked(None) | ListEvent::Shortcut("a", _) => return add(ui).await,
        ListEvent::Picked(Some(it)) if it.usable => return model::choose(ui, Some(&it.provider_id)).await,
        ListEvent::Picked(Some(it)) if !it.login_methods.is_empty() => {
            match sign_in::choose_method_or_key(ui, &it.name, &it.login_methods).await {
                Some(Credential::SignIn(method)) => return sign_in::run(ui, &it.provider_id, method).await,
                Some(Credential::Key) => edit::edit(ui, &it).await,
                None => {}
            }
        }
        ListEvent::Picked(Some(provider)) | ListEvent::Shortcut("e", Some(Some(provider))) => {
            edit::edit(ui, &provider).await
        }
        ListEvent::Shortcut("t", Some(Some(provider))) => test(ui, provider).await?,
        ListEvent::Shortcut("r", Some(Some(provider))) => refresh(ui, provider).await?,
        ListEvent::Shortcut("d", Some(Some(provider))) => remove(ui, provider).await?,
        _ => {}
    }
    Ok(false)
}

async fn test(ui: &Ui, Provider { provider_id, name, .. }: Provider) -> FlowResult {
    let test = ui.call(TEST, TestProvider { provider_id, model: None });
    let Some(result) = ui.run_cancellable(&t!("Testing {name}…", name = name), test).await else { return Ok(()) };
    if let Some(cause) = result?.status.last_error_message {
        return Err(cause.into());
    }
    ui.note(&t!("{provider} answers.", provider = name));
    Ok(())
}

async fn refresh(ui: &Ui, Provider { provider_id, name, .. }: Provider) -> FlowResult {
    let refresh = ui.call(REFRESH, ProviderRef { provider_id });
    if let Some(refreshed) =
        ui.run_cancellable(&t!("Asking {provider} for its models…", provider = name), refresh).await
    {
        ui.note(&match refreshed?.added.len() {
            1 => t!("{provider} has 1 new model.", provider = name),
            count => t!("{provider} has {count} new models.", provider = name, count = count),
        });
    }
    Ok(())
}

async fn remove(ui: &Ui, Provider { provider_id, name, .. }: Provider) -> FlowResult {
    let question = t!("Remove {name}?", name = name);
    if ui.confirm(&question, t!("Its settings, saved key and sign-in go with it."), t!("Remove")).await {
        ui.call(REMOVE, ProviderRef { provider_id }).await?;
        ui.note(&t!("Removed {name}.", name = name));
    }
    Ok(())
}

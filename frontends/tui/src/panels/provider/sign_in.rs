//! Signing in by OAuth.

use mcode_language::{t, translate};
use mcode_protocol::ext::provider::*;

use crate::panels::model;
use crate::widgets::{Choice, Menu, Page};
use crate::{FlowResult, Ui};

/// How the user wants to log in.
pub enum Credential {
    SignIn(LoginMethod),
    Key,
}

/// Lets the user choose among `methods`, unless there is only one. Returns `None` if they close the menu.
pub async fn choose_method(ui: &Ui, provider_name: &str, methods: &[LoginMethod]) -> Option<Credential> {
    let index = match methods {
        [_] => 0,
        _ => ui.choose(login_menu(provider_name, methods.iter().map(method_choice))).await?,
    };
    Some(Credential::SignIn(methods[index]))
}

/// Lets the user choose among `methods` and an API key. Returns `None` if they close the menu.
pub async fn choose_method_or_key(ui: &Ui, provider_name: &str, methods: &[LoginMethod]) -> Option<Credential> {
    let choices = methods.iter().map(method_choice).chain([Choice::new(t!("Give an API key"))]);
    let index = ui.choose(login_menu(provider_name, choices)).await?;
    Some(methods.get(index).map_or(Credential::Key, |method| Credential::SignIn(*method)))
}

fn login_menu(provider_name: &str, choices: impl Iterator<Item = Choice>) -> Menu {
    Menu::new(t!("Log in to {provider}", provider = provider_name), "", choices)
}

fn method_choice(method: &LoginMethod) -> Choice {
    match method {
        LoginMethod::Browser => Choice::new(t!("Sign in in a browser")).detail(t!("on this machine")),
        LoginMethod::Device => Choice::new(t!("Sign in with a code")).detail(t!("in a browser anywhere, as over SSH")),
    }
}

/// Signs in, and then offers the models. Returns `true` if the user signed in, whether or not they picked a model.
pub async fn run(ui: &Ui, provider: &str, method: LoginMethod) -> FlowResult<bool> {
    loop {
        let start = ui.call(START_LOGIN, StartLogin { provider_id: provider.into(), method: Some(method) });
        let Some(instructions) = ui.run_cancellable(t!("Starting the sign-in…"), start).await else {
            return Ok(false);
        };
        match wait(ui, instructions?, ui.call(FINISH_LOGIN, ProviderRef { provider_id: provider.into() })).await {
            None => return Ok(false),
            Some(Ok(saved)) => {
                ui.note(saved.notice.as_deref().unwrap_or(t!("Signed in.")));
                if saved.model.is_none() {
                    ui.call(REFRESH, ProviderRef { provider_id: saved.provider_id }).await?;
                }
                return model::choose(ui, None).await.map(|_| true);
            }
            Some(Err(error))
                if ui.confirm(t!("The sign-in did not work"), &*translate(&error.message), t!("Try again")).await => {}
            Some(Err(_)) => return Ok(false),
        }
    }
}

/// Opens the sign-in page in a browser, and shows its address until `finished` resolves.
///
/// Returns `None` if the user gives up. That drops `finished`, which cancels the sign-in.
pub async fn wait<T>(ui: &Ui, instructions: LoginInstructions, finished: impl Future<Output = T>) -> Option<T> {
    let LoginInstructions { url, user_code, title } = instructions;
    mcode_client::open_in_browser(&url);
    let code = user_code.map(|code| format!("\n\n{}", t!("The code is {code}", code = code))).unwrap_or_default();
    let page = Page::new(
        title.as_deref().unwrap_or(t!("Waiting for you to sign in")),
        format!("{}\n{url}{code}", t!("If no browser opened, go to:")),
    );
    let page = ui.open(page.key("c", t!("copy the address")));
    let mut finished = std::pin::pin!(finished);
    loop {
        tokio::select! {
            result = &mut finished => return Some(result),
            key = page.next() => key.map(|_| ui.with(|app| app.copy(&url)))?,
        }
    }
}

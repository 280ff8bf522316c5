//! Signing in by OAuth.

use mcode_protocol::ext::provider::*;

use crate::panels::model;
use crate::widgets::{Choice, Menu, Page};
use crate::{Outcome, Ui};

pub enum Proof {
    SignIn(LoginMethod),
    Key,
}

/// How the user wants to log in.
pub async fn choose(ui: &Ui, name: &str, methods: &[LoginMethod], takes_key: bool) -> Option<Proof> {
    if let ([only], false) = (methods, takes_key) {
        return Some(Proof::SignIn(*only));
    }
    let choice = |method: &LoginMethod| match method {
        LoginMethod::Browser => Choice::new("Sign in in a browser").detail("on this machine"),
        LoginMethod::Device => Choice::new("Sign in with a code").detail("in a browser anywhere, as over SSH"),
    };
    let choices = methods.iter().map(choice).chain(takes_key.then(|| Choice::new("Give an API key")));
    let index = ui.choose(Menu::new(format!("Log in to {name}"), "", choices)).await?;
    Some(methods.get(index).map_or(Proof::Key, |method| Proof::SignIn(*method)))
}

/// True once the user has signed in.
pub async fn run(ui: &Ui, provider: &str, method: LoginMethod) -> Outcome<bool> {
    loop {
        let start = ui.call(START_LOGIN, StartLogin { provider_id: provider.into(), method: Some(method) });
        let Some(instructions) = ui.busy("Starting the sign-in…", start).await else { return Ok(false) };
        let LoginInstructions { url, user_code } = instructions?;
        match wait(ui, &url, user_code, ui.call(FINISH_LOGIN, ProviderRef { provider_id: provider.into() })).await {
            None => return Ok(false),
            Some(Ok(saved)) => {
                ui.note("Signed in.");
                if saved.model.is_none() {
                    ui.call(REFRESH, ProviderRef { provider_id: saved.provider_id }).await?;
                }
                return model::choose(ui, None).await.map(|_| true);
            }
            Some(Err(error)) if ui.confirm("Not signed in", error.message.as_str(), "Try again").await => {}
            Some(Err(_)) => return Ok(false),
        }
    }
}

/// Nothing if the user gives up, which cancels the request and so the sign-in.
pub async fn wait<T>(ui: &Ui, url: &str, user_code: Option<String>, finished: impl Future<Output = T>) -> Option<T> {
    mcode_client::open_in_browser(url);
    let code = user_code.map(|code| format!("\n\nThe code is {code}")).unwrap_or_default();
    let page = Page::new("Waiting for you to sign in", format!("If no browser opened, go to:\n{url}{code}"));
    let page = ui.open(page.key("c", "copy the address"));
    let mut finished = std::pin::pin!(finished);
    loop {
        tokio::select! {
            result = &mut finished => return Some(result),
            key = page.next() => key.map(|_| ui.with(|app| app.copy(url)))?,
        }
    }
}

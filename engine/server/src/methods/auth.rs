//! ACP's own methods for signing in. They speak of the default model's provider.

use std::sync::Arc;

use mcode_config::Config;
use mcode_protocol::v2::{AuthAccount, AuthState, AuthStatusResponse, LoginAuthRequest};
use mcode_protocol::{Empty, Error, Router, acp, v1, v2};

use super::provider::{providers, refusal};
use crate::acp::Version;
use crate::link::Link;

/// Some clients call the first method unasked, so it must succeed without a word when all is set up.
const CONFIGURED: (&str, &str) = ("configured", "Use the provider that is set up");
const LOGIN: (&str, &str) = ("login", "Choose a provider and log in");

pub(super) fn register(router: &mut Router<Link>, version: Version) {
    let (login, logout) = match version {
        Version::V1 => (acp::legacy::AUTHENTICATE, acp::legacy::LOGOUT),
        Version::V2 => (acp::LOGIN, acp::LOGOUT),
    };
    router.on(login, self::login);
    router.on(logout, self::logout);
    router.on(acp::AUTH_STATUS, async |link, _| Ok(link.auth_status.lock().insert(status(&link)?).clone()));
}

/// A client with a terminal runs the engine's own command with `login` after it.
pub(crate) fn v1_methods(has_terminal: bool) -> Vec<v1::AuthMethod> {
    let terminal = v1::AuthMethod::Terminal(v1::AuthMethodTerminal::new(LOGIN.0, LOGIN.1).args(vec!["login".into()]));
    let configured = v1::AuthMethod::Agent(v1::AuthMethodAgent::new(CONFIGURED.0, CONFIGURED.1));
    [configured].into_iter().chain(has_terminal.then_some(terminal)).collect()
}

pub(crate) fn v2_methods(has_terminal: bool) -> Vec<v2::AuthMethod> {
    let terminal = v2::AuthMethod::Terminal(v2::AuthMethodTerminal::new(LOGIN.0, LOGIN.1).args(vec!["login".into()]));
    let configured = v2::AuthMethod::Agent(v2::AuthMethodAgent::new(CONFIGURED.0, CONFIGURED.1));
    [configured].into_iter().chain(has_terminal.then_some(terminal)).collect()
}

async fn login(link: Arc<Link>, request: LoginAuthRequest) -> Result<Empty, Error> {
    if ![CONFIGURED.0, LOGIN.0].contains(&&*request.method_id.0) {
        return Err(Error::invalid(format!("no such auth method; use `{}`", CONFIGURED.0)));
    }
    let paths = &link.engine().paths;
    mcode_providers::resolve(&Config::load(paths).map_err(refusal)?, paths, None, None).map_err(refusal)?;
    Ok(Empty {})
}

async fn logout(link: Arc<Link>, _: Empty) -> Result<Empty, Error> {
    let paths = &link.engine().paths;
    if let Some(provider) = providers(paths)?.providers.iter().find(|provider| provider.active) {
        mcode_providers::logout(paths, Some(&provider.provider_id)).await.map_err(refusal)?;
    }
    Ok(Empty {})
}

/// Keeps a client that has asked for the status up to date. A login may happen in any process, so this reads it afresh.
pub(crate) fn report_change(link: &Link) {
    if let Some(known) = &mut *link.auth_status.lock()
        && let Ok(current) = status(link)
        && current != *known
    {
        *known = current.clone();
        let update = v2::AuthStatusUpdateNotification::new(current.state).accounts(current.accounts);
        link.peer.notify(acp::AUTH_STATUS_UPDATE, &update);
    }
}

fn status(link: &Link) -> Result<AuthStatusResponse, Error> {
    let mut usable = providers(&link.engine().paths)?.providers;
    usable.retain(|provider| provider.usable);
    let state = if usable.iter().any(|it| it.active) { AuthState::Authenticated } else { AuthState::Unauthenticated };
    let accounts = usable.into_iter().map(|it| AuthAccount::new(it.name).description(it.credential).active(it.active));
    Ok(AuthStatusResponse::new(state).accounts(accounts.collect::<Vec<_>>()))
}

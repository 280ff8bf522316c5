//! Signing in to a remote server: finding its authorization server, and registering with that.

use std::time::Duration;

pub use mcode_auth::BrowserSignIn;
use mcode_auth::{Account, AuthError, Callback, Client, Endpoints};
use mcode_config::Paths;
use mcode_model::Secret;
use mcode_net::http;
use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, AUTHORIZATION, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::Url;

use crate::config::{Definition, Endpoint, Remote, Settings};
use crate::connection::Fault;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// What a server publishes about its protection (RFC 9728).
#[derive(Deserialize)]
struct Protection {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

/// Tokens are kept by address, so that a project which reuses a server's name cannot be sent them.
pub fn account(paths: &Paths, remote: &Remote) -> Account {
    Account::new(paths, format!("mcp:{}", resource(&remote.url)), "mcode mcp login")
}

pub fn is_signed_in(paths: &Paths, server: &Definition) -> bool {
    let Ok(Settings { endpoint: Endpoint::Remote(remote), .. }) = &server.settings else { return false };
    account(paths, remote).tokens().is_ok_and(|tokens| tokens.is_some())
}

/// Nothing for a server that the user has not signed in to, or whose entry brings its own key.
pub async fn access_token(paths: &Paths, remote: &Remote, rejected: Option<&str>) -> Result<Option<String>, Fault> {
    let account = account(paths, remote);
    let other = |error: AuthError| Fault::Other(error.to_string());
    if remote.headers.contains_key(AUTHORIZATION) || account.tokens().map_err(other)?.is_none() {
        return Ok(None);
    }
    match account.access_token(rejected.map(Secret::new).as_ref()).await {
        Ok(token) => Ok(Some(token.expose().to_owned())),
        Err(error @ (AuthError::Network(_) | AuthError::Storage(_))) => Err(other(error)),
        Err(_) => Err(Fault::Unauthorized),
    }
}

pub async fn begin_sign_in(remote: &Remote) -> Result<BrowserSignIn, AuthError> {
    if remote.headers.contains_key(AUTHORIZATION) {
        return Err(failed("its entry has an Authorization header, which is sent in place of any sign-in"));
    }
    let challenge = challenge(remote).await?;
    let protection = protection(&remote.url, parameter(&challenge, "resource_metadata")).await?;
    // A server from before that standard is its own authorization server.
    let issuer = protection.as_ref().and_then(|it| it.authorization_servers.first().cloned());
    let endpoints =
        Endpoints::discover(&issuer.or_else(|| remote.url.join("/").ok()).unwrap_or(remote.url.clone())).await?;
    let (resource, supported) =
        protection.map_or((resource(&remote.url), Vec::new()), |it| (it.resource, it.scopes_supported));
    let asked = parameter(&challenge, "scope").map(|scopes| scopes.split_whitespace().map(String::from).collect());
    let scopes = if remote.oauth.scopes.is_empty() { asked.unwrap_or(supported) } else { remote.oauth.scopes.clone() };

    let fixed = remote.oauth.callback_port.and_then(|port| format!("http://localhost:{port}/callback").parse().ok());
    let callback = Callback::listen(fixed.as_ref()).await?;
    let (id, secret) = match &remote.oauth.client_id {
        Some(id) => (id.clone(), remote.oauth.client_secret.clone()),
        None => register(&endpoints, callback.redirect_uri(), &scopes).await?,
    };
    let client = Client { id, secret, endpoints, scopes, params: vec![("resource".to_owned(), resource)] };
    BrowserSignIn::start(client, callback)
}

/// The `WWW-Authenticate` header that a request without a token gets, if any.
async fn challenge(remote: &Remote) -> Result<String, AuthError> {
    let request = match remote.legacy_sse {
        true => http::client()?.get(remote.url.clone()),
        false => http::client()?.post(remote.url.clone()).json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" })),
    };
    let request = request.headers(remote.headers.clone()).header(ACCEPT, "application/json, text/event-stream");
    let response = request.timeout(TIMEOUT).send().await.map_err(|error| http::explain(&error))?;
    Ok(response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned())
}

fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut starts = challenge.match_indices(name).filter(|(at, _)| challenge[..*at].ends_with([' ', ',']));
    let value = starts.find_map(|(at, _)| challenge[at + name.len()..].strip_prefix('='))?;
    value.strip_prefix('"').map_or_else(|| value.split([',', ' ']).next(), |quoted| quoted.split('"').next())
}

async fn protection(server: &Url, named: Option<&str>) -> Result<Option<Protection>, AuthError> {
    let usual = format!("{}/.well-known/oauth-protected-resource", server.origin().ascii_serialization());
    for place in named.map(String::from).into_iter().chain([format!("{usual}{}", server.path()), usual]) {
        if let Some(protection) = fetch::<Protection>(http::client()?.get(place)).await? {
            // Otherwise a server could obtain, and be sent, a token that is meant for another.
            let is_own = Url::parse(&protection.resource).is_ok_and(|resource| covers(&resource, server));
            return if is_own { Ok(Some(protection)) } else { Err(failed("it asks for a token for another address")) };
        }
    }
    Ok(None)
}

/// Whether `server` is at `resource` or below it.
fn covers(resource: &Url, server: &Url) -> bool {
    let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == server.origin() && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Dynamic client registration (RFC 7591). Returns the client's id and secret.
async fn register(
    endpoints: &Endpoints,
    redirect: &Url,
    scopes: &[String],
) -> Result<(String, Option<String>), AuthError> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
        client_secret: Option<String>,
    }
    let refused =
        || failed("its sign-in server did not register mcode; register an app there, and set `oauth.clientId`");
    let mut description = json!({
        "client_name": "mcode",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if !scopes.is_empty() {
        description["scope"] = scopes.join(" ").into();
    }
    let request = http::client()?.post(endpoints.registration_endpoint.clone().ok_or_else(refused)?).json(&description);
    let Registered { client_id, client_secret } = fetch(request).await?.ok_or_else(refused)?;
    Ok((client_id, client_secret))
}

/// Nothing unless the answer is a success in the expected shape.
async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<Option<T>, AuthError> {
    let explain = |error| http::explain(&error);
    let mut response = request.timeout(TIMEOUT).send().await.map_err(explain)?;
    let body = http::read_up_to(&mut response, MAX_REPLY_BYTES).await.map_err(explain)?;
    Ok(serde_json::from_slice(&body).ok().filter(|_| response.status().is_success()))
}

/// The server's address without a login or a query.
fn resource(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

fn failed(message: &str) -> AuthError {
    AuthError::Failed(message.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_gives_its_parameters_quoted_or_not() {
        let challenge = r#"Bearer error="insufficient_scope", scope="a b",resource_metadata=https://h/m, realm="x""#;
        let found = ["scope", "resource_metadata", "metadata"].map(|name| parameter(challenge, name));
        assert_eq!(found, [Some("a b"), Some("https://h/m"), None]);
    }

    #[test]
    fn a_server_may_ask_only_for_a_token_for_itself_or_a_folder_above() {
        let url = |path: &str| Url::parse(&format!("https://example.com{path}")).unwrap();
        let allowed =
            ["", "/team-b", "/team-b/mcp/", "/team", "/other"].map(|it| covers(&url(it), &url("/team-b/mcp")));
        assert_eq!(allowed, [true, true, true, false, false]);
    }
}

//! The HTTP client that all of mcode shares, so that proxies and certificates work alike for models, sign-in, MCP and
//! the web.

mod platform;
pub(crate) mod proxy;
pub(crate) mod tls;

use std::error::Error;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use mcode_host::text::one_line;
use parking_lot::Mutex;
use reqwest::header::CONTENT_LENGTH;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Method, Response, Version};
use url::Origin;

pub use self::proxy::is_loopback;
use crate::NetError;

pub const USER_AGENT: &str = concat!("mcode/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// The shared client, built on first use. It fails only when a proxy variable is malformed.
pub fn client() -> Result<&'static Client, NetError> {
    static CLIENT: LazyLock<Result<Client, NetError>> =
        LazyLock::new(|| builder()?.build().map_err(|error| explain(&error)));
    CLIENT.as_ref().map_err(Clone::clone)
}

/// The settings of [`client`], for a caller that needs to change one.
///
/// Redirects are followed only within an origin, since a key in a custom header would otherwise travel with them.
pub fn builder() -> Result<ClientBuilder, NetError> {
    let redirects = Policy::custom(|attempt| {
        let same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if same_origin && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirects)
        .tls_backend_preconfigured(tls::config()?);
    proxy::configure(builder)
}

/// Starts to connect the shared client to the server of `url`, unless it has an idle connection to it. Nothing is
/// sent, but the next request need not wait for the name's look-up and the handshakes. A failure is left to that one.
pub fn connect_ahead(url: &url::Url) {
    static UNDER_WAY: Mutex<Vec<Origin>> = Mutex::new(Vec::new());
    let origin = url.origin();
    let Ok(client) = client() else { return };
    if UNDER_WAY.lock().contains(&origin) {
        return;
    }
    UNDER_WAY.lock().push(origin.clone());
    // The client connects only for a request, so it is given one that it refuses once it has the connection, which then
    // goes to its pool. It cannot send an HTTP/2 request over HTTP/1, nor a CONNECT with a body over HTTP/2.
    let request = client.request(Method::CONNECT, origin.ascii_serialization()).version(Version::HTTP_2);
    let connecting = request.header(CONTENT_LENGTH, 1).timeout(CONNECT_TIMEOUT).send();
    tokio::spawn(async move {
        let _ = connecting.await;
        UNDER_WAY.lock().retain(|other| *other != origin);
    });
}

/// The proxy that the environment names for `url`, such as `http://proxy:3128 (HTTPS_PROXY)`, without credentials.
/// `NO_PROXY` is not considered.
pub fn proxy_for(url: &url::Url) -> Option<String> {
    proxy::describe(url)
}

/// Whether nobody on the network can read or alter what goes to `url`.
pub fn is_protected(url: &url::Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Reads a body until it ends or is longer than `limit`. So a result longer than `limit` means that it may be cut
/// short.
pub async fn read_up_to(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Names the root cause of a failed request and the setting that fixes it, without credentials.
pub fn explain(error: &reqwest::Error) -> NetError {
    let causes = || std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| cause_of(error));
    // reqwest's own message holds the whole URL, where a key may be.
    let root = causes().skip(1).last().map_or_else(|| "the request failed".into(), ToString::to_string);
    let root = one_line(&root, 300);
    let server = error.url().map_or_else(|| "the server".into(), |url| url.origin().ascii_serialization());
    let proxy = error.url().and_then(proxy_for);

    if let Some(tls) = causes().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        NetError::Config(format!("no secure connection to {server}: {root}; {}", tls::remedy(tls)))
    } else if error.is_builder() {
        NetError::Config(format!("the request cannot be made: {root}; check the URL and headers"))
    } else if !error.is_connect() {
        NetError::Network(format!("the connection to {server} broke: {root}; check the network and try again"))
    } else if let Some(proxy) = proxy {
        let remedy = "check that variable, or list the host in NO_PROXY";
        NetError::Network(format!("cannot reach {server} with the proxy {proxy} set: {root}; {remedy}"))
    } else if error.url().is_some_and(proxy::is_loopback) {
        NetError::Network(format!("cannot reach {server}: {root}; start that server, or correct the URL"))
    } else {
        let remedy = "check the URL and the network, or set HTTPS_PROXY if you need a proxy";
        NetError::Network(format!("cannot reach {server}: {root}; {remedy}"))
    }
}

// `io::Error::source` skips the error that it wraps, which is where a TLS failure sits.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

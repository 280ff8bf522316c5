//! Addresses, headers and credentials: one HTTP exchange with a model's provider.

use std::convert::Infallible;

use mcode_net::http;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use serde_json::Value;
use url::Url;

use crate::fault::{Fault, Refusal};
use crate::request::Body;
use crate::{Credential, ErrorKind, Model, ModelError, Secret};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// A shorter value is a placeholder, and hiding it would only mangle the message.
const MIN_SECRET: usize = 8;

pub(crate) struct Endpoint<'a> {
    model: &'a Model,
    /// What the last request was sent with.
    secret: Option<Secret>,
}

impl<'a> Endpoint<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, secret: None }
    }

    /// The URL of `path`, which may have a query. A base URL that already has the version or the path is left so.
    pub fn url(&self, path: &str) -> Result<Url, ModelError> {
        let Model { provider, base_url, format, .. } = self.model;
        let mut url = Url::parse(base_url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                let problem = format!("the base URL of provider `{provider}` is not an http:// or https:// address");
                ModelError::new(ErrorKind::Config, format!("{problem}; correct `baseURL` in config.yaml"))
            })?;
        let reply_path = format!("/{}", format.wire().path(self.model));
        let base = url.path().trim_end_matches('/');
        let mut base = base.strip_suffix(&reply_path).unwrap_or(base).to_owned();
        if let Some(version) = format.wire().version()
            && !base.rsplit('/').next().is_some_and(is_version)
        {
            base = format!("{base}/{version}");
        }
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        url.set_path(&format!("{base}/{path}"));
        let query = [url.query().unwrap_or_default(), query].join("&");
        url.set_query(Some(query.trim_matches('&')).filter(|query| !query.is_empty()));
        Ok(url)
    }

    /// A successful response. A refused sign-in token is renewed once.
    pub async fn send(&mut self, url: &Url, post: Option<(&Body, &str)>) -> Result<Response, Fault> {
        self.authorize(false).await?;
        let mut response = self.exchange(url, post).await?;
        if response.status() == 401 && matches!(self.model.credential, Credential::Token(_)) {
            self.authorize(true).await?;
            response = self.exchange(url, post).await?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        // The status says enough if the rest is lost.
        let bytes = http::read_up_to(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&bytes)));
        Err(self.judge(&Refusal { status: Some(response.status().as_u16()), headers: response.headers(), body }))
    }

    pub fn judge(&self, refusal: &Refusal<'_>) -> Fault {
        let own_headers = self.model.headers.values().map(|value| value.trim_start_matches("Bearer "));
        let secrets = own_headers.chain(self.secret.as_ref().map(Secret::expose));
        refusal.judge(self.model, &secrets.filter(|secret| secret.len() >= MIN_SECRET).collect::<Vec<_>>())
    }

    async fn authorize(&mut self, refused: bool) -> Result<(), ModelError> {
        self.secret = match &self.model.credential {
            Credential::None => None,
            Credential::Key(key) => Some(key.clone()),
            Credential::Token(source) => {
                let token = source.token(self.secret.as_ref().filter(|_| refused)).await;
                Some(token.map_err(|message| ModelError::new(ErrorKind::Auth, message))?)
            }
        };
        Ok(())
    }

    /// `post` is a body and its conversation's cache key.
    async fn exchange(&self, url: &Url, post: Option<(&Body, &str)>) -> Result<Response, Fault> {
        let method = if post.is_some() { Method::POST } else { Method::GET };
        let mut request = http::client()?.request(method, url.clone());
        if let Some((body, _)) = post {
            let pieces = futures_util::stream::iter(body.0.clone().into_iter().map(Ok::<_, Infallible>));
            request = request.header(CONTENT_TYPE, "application/json").header(CONTENT_LENGTH, body.len());
            request = request.body(reqwest::Body::wrap_stream(pieces));
        }
        let headers = self.headers(post.map(|(_, cache_key)| cache_key))?;
        let sent = request.headers(headers).send().await;
        sent.map_err(|error| Fault {
            stubborn: error.is_connect() && http::is_loopback(url),
            ..http::explain(&error).into()
        })
    }

    fn headers(&self, cache_key: Option<&str>) -> Result<HeaderMap, ModelError> {
        let Model { quirks, credential, provider, .. } = self.model;
        let key = self.secret.as_ref().map(|secret| match (&quirks.key_header, credential) {
            (Some(name), Credential::Key(_)) => (name.as_str(), secret.expose().to_owned()),
            _ => ("authorization", format!("Bearer {}", secret.expose())),
        });
        let affinity = quirks.cache_key_header.as_deref().zip(cache_key.map(String::from));
        let listed =
            quirks.headers.iter().chain(&self.model.headers).map(|(name, value)| (name.as_str(), value.clone()));
        let mut headers = HeaderMap::new();
        for (name, value) in key.into_iter().chain(affinity).chain(listed) {
            let (Ok(parsed), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
                let problem = format!("the header {name:?} of provider `{provider}` has a character that HTTP forbids");
                return Err(ModelError::new(ErrorKind::Config, format!("{problem}; check the API key and `headers`")));
            };
            value.set_sensitive(true);
            headers.insert(parsed, value);
        }
        Ok(headers)
    }
}

fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

//! The HTTP client of the streamable transport. It reads answers itself, so that they are repaired before rmcp parses
//! them, and leaves a connection's first request and everything else to rmcp's own client.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, HttpStatusError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::{MAX_MESSAGE_BYTES, repair, sse};

const SESSION_HEADER: &str = "mcp-session-id";
const FIRST_METHODS: [&str; 2] = ["initialize", "server/discover"];

type Headers = HashMap<HeaderName, HeaderValue>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub struct RepairingClient(pub Client);

impl StreamableHttpClient for RepairingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let is_ordinary_request =
            matches!(&message, JsonRpcMessage::Request(it) if !FIRST_METHODS.contains(&it.request.method()));
        if !is_ordinary_request {
            return Ok(match self.0.post_message(uri, message, session, token, headers).await? {
                StreamableHttpPostResponse::Sse(events, session) => {
                    StreamableHttpPostResponse::Sse(events.map_ok(sse::repaired).boxed(), session)
                }
                other => other,
            });
        }
        let mut request = self.0.post(&*uri).headers(HeaderMap::from_iter(headers));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &session {
            request = request.header(SESSION_HEADER, &**session);
        }
        let response = request.header(ACCEPT, "text/event-stream, application/json").json(&message).send().await?;
        read_answer(response, session.is_some()).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<BoxStream<'static, Result<Sse, sse_stream::Error>>> {
        Ok(self.0.get_stream(uri, session, last_event, token, headers).await?.map_ok(sse::repaired).boxed())
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.0.delete_session(uri, session, token, headers).await
    }
}

/// Turns the HTTP response to a request into what rmcp expects, with each message in it repaired.
async fn read_answer(mut response: Response, is_in_session: bool) -> Outcome<StreamableHttpPostResponse> {
    let status = response.status();
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let session = header(SESSION_HEADER);
    let is_stream = header(CONTENT_TYPE.as_str()).is_some_and(|it| it.to_lowercase().starts_with("text/event-stream"));
    let status_error = HttpStatusError::new(status.as_u16(), None).into();
    match status {
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT => return Ok(StreamableHttpPostResponse::Accepted),
        StatusCode::NOT_FOUND if is_in_session => return Err(StreamableHttpError::SessionExpired),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let challenge = header(WWW_AUTHENTICATE.as_str()).map(AuthRequiredError::new);
            return Err(challenge.map_or(status_error, StreamableHttpError::AuthRequired));
        }
        _ if status.is_success() && is_stream => {
            return Ok(StreamableHttpPostResponse::Sse(sse::events_of(response), session));
        }
        _ => {}
    }
    let unusable = |cause: String| StreamableHttpError::UnexpectedServerResponse(cause.into());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(unusable(format!("its answer is larger than {} MiB", MAX_MESSAGE_BYTES >> 20)));
        }
    }
    if is_in_session && status == StatusCode::BAD_REQUEST && blames_session(&body) {
        return Err(StreamableHttpError::SessionExpired);
    }
    match serde_json::from_str::<ServerJsonRpcMessage>(&repair::repair_message(&body)) {
        Ok(message @ JsonRpcMessage::Error(_)) => Ok(StreamableHttpPostResponse::Json(message, session)),
        _ if !status.is_success() => Err(status_error),
        Ok(message) => Ok(StreamableHttpPostResponse::Json(message, session)),
        Err(_) => Err(unusable("its answer is not a JSON-RPC message".to_owned())),
    }
}

/// Whether the `body` of a 400 says that the session is unknown, or is no JSON-RPC error at all. The protocol
/// has 404 for this, but many servers follow the examples of its SDKs, which answer 400.
fn blames_session(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body).to_lowercase();
    let is_json_rpc_error = text.contains("\"jsonrpc\"");
    !is_json_rpc_error || text.contains("session") || text.contains("not initialized")
}

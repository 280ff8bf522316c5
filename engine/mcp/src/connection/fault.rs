//! Why a request to a server failed, in words that hold no secret.

use std::error::Error;
use std::time::Duration;

use mcode_host::text::{head, one_line};
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("it wants you to sign in")]
    Unauthorized,
    /// The connection is of no further use.
    #[error("{0}")]
    Closed(String),
    #[error("it did not answer within {} ms", .0.as_millis())]
    Timeout(Duration),
    /// The server answered with a JSON-RPC error.
    #[error("it answered: {0}")]
    Refused(String),
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        if let Some(error) = error.downcast_ref::<reqwest::Error>() {
            let explained = || Self::Closed(mcode_net::http::explain(error).to_string());
            return error.status().map_or_else(explained, |status| Self::of_status(status.as_u16()));
        }
        match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(error)) => Self::of(error),
            Some(StreamableHttpError::HttpStatus(error)) => Self::of_status(error.status),
            Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
                Self::Unauthorized
            }
            // This reads `HTTP 404 Not Found: BODY`, and the body may echo a key.
            Some(StreamableHttpError::UnexpectedServerResponse(text))
                if let Some(Ok(status)) = text.strip_prefix("HTTP ").map(|rest| head(rest, 3).parse()) =>
            {
                Self::of_status(status)
            }
            _ if error.is::<std::io::Error>() => Self::closed(),
            _ => Self::Other(one_line(&error.to_string(), 300)),
        }
    }

    pub fn of_status(status: u16) -> Self {
        match status {
            401 => Self::Unauthorized,
            404 | 405 => {
                Self::Other(format!("it answered HTTP {status}; check `url`, and whether `type` is http or sse"))
            }
            _ => Self::Other(format!("it answered HTTP {status}")),
        }
    }

    pub fn closed() -> Self {
        Self::Closed("it closed the connection".to_owned())
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Refused(one_line(&error.message, 2000)),
            ServiceError::TransportSend(error) => Self::of(&*error.error),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::Timeout { timeout } => Self::Timeout(timeout),
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Other(format!("its answer is larger than {} MiB", max_line_length >> 20))
            }
            error => Self::of(&error),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Refused(one_line(&error.message, 300)),
            ClientInitializeError::TransportError { error, .. } => Self::of(&*error.error),
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            error => Self::of(&error),
        }
    }
}

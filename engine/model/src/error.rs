//! Why a model gave no reply.

use mcode_net::NetError;

/// Displays as one line with the cause and the next step. It never holds a key.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The key or sign-in was refused.
    Auth,
    /// The account is out of money or allowance.
    Quota,
    RateLimit,
    /// The request is too large in tokens, bytes or images. A shorter history may fit.
    Overflow,
    /// The same request would be refused again.
    Rejected,
    /// A setting is wrong: the URL, a header, a proxy, a certificate or a timeout.
    Config,
    /// The provider failed, or sent something that makes no sense.
    Server,
    Network,
    Timeout,
}

impl ModelError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None }
    }

    pub fn with_status(self, status: Option<u16>) -> Self {
        Self { status, ..self }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The HTTP status, when that was how the provider refused.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The model's context window in tokens, when the request exceeded it and the provider said what it is.
    pub fn context_window(&self) -> Option<u64> {
        const LEADS: [&str; 6] = [
            "maximum context length is ",
            "available context size (",
            " tokens > ",
            "model token limit: ",
            "number of tokens allowed (",
            "input length should be [1, ",
        ];
        let rest = LEADS.iter().find_map(|lead| Some(self.message.split_once(lead)?.1))?;
        let window = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        // A smaller number is one that was cut at its thousands separator.
        (self.kind == ErrorKind::Overflow && window >= 1000).then_some(window)
    }

    /// Whether the same request might work later.
    pub fn retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Network | ErrorKind::Timeout)
    }
}

impl From<NetError> for ModelError {
    fn from(error: NetError) -> Self {
        match error {
            NetError::Config(message) => Self::new(ErrorKind::Config, message),
            NetError::Network(message) => Self::new(ErrorKind::Network, message),
        }
    }
}

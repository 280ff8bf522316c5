//! Reading one message a line.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::Error;

/// Above the largest image that a prompt may carry, in base64.
const MAX_LINE_BYTES: u64 = 128 << 20;
const KEPT_CAPACITY: usize = 64 << 10;

/// Any JSON-RPC message. Unknown keys are ignored, since some editors add their own.
#[derive(Deserialize)]
pub(crate) struct Message<'a> {
    #[serde(default, borrow)]
    pub jsonrpc: Option<Cow<'a, str>>,
    #[serde(default, borrow, deserialize_with = "present")]
    pub id: Option<&'a RawValue>,
    #[serde(default, borrow)]
    pub method: Option<Cow<'a, str>>,
    #[serde(default, borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "present")]
    pub result: Option<&'a RawValue>,
    #[serde(default, borrow)]
    pub error: Option<&'a RawValue>,
}

/// Tells a null from a missing key.
fn present<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Some)
}

impl<'a> Message<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Result<Self, Error> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let invalid = |cause: &str| Error::coded(Error::INVALID_REQUEST, format!("not a JSON-RPC message: {cause}"));
        let message: Self = match serde_json::from_slice(line) {
            Ok(message) if line.starts_with(b"{") => message,
            _ => {
                return Err(match serde_json::from_slice::<&RawValue>(line) {
                    Ok(_) => invalid("send one object a line, with a string for `method`, and no batches"),
                    Err(error) => Error::coded(Error::PARSE, format!("not JSON: {error}")),
                });
            }
        };
        match message.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
            true => Err(invalid("`id` must be a string or a number")),
            false => Ok(message),
        }
    }

    pub(crate) fn outcome(&self) -> Result<Box<RawValue>, Error> {
        match self.error {
            Some(error) => Err(serde_json::from_str(error.get()).unwrap_or_else(Error::internal)),
            None => Ok(self.result.unwrap_or(RawValue::NULL).to_owned()),
        }
    }
}

/// Reads the next line into `line`. Nothing at the end of the input; an error for a line that was too long to keep.
pub(crate) async fn read(input: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> Option<Result<(), Error>> {
    let mut fits = true;
    loop {
        line.clear();
        line.shrink_to(KEPT_CAPACITY);
        let length = input.take(MAX_LINE_BYTES).read_until(b'\n', line).await.ok().filter(|&length| length > 0)?;
        if line.ends_with(b"\n") || (length as u64) < MAX_LINE_BYTES {
            if let Cow::Owned(repaired) = mcode_jsonc::surrogates::replace_lone(line) {
                *line = repaired;
            }
            let too_long = || format!("a message is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Some(if fits { Ok(()) } else { Err(Error::coded(Error::INVALID_REQUEST, too_long())) });
        }
        fits = false;
    }
}

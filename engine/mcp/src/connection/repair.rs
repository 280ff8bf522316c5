//! Repairs what a server sends. rmcp drops a message that it cannot parse, and the request then waits for its timeout.

use std::{fmt, io};

use bytes::{Bytes, BytesMut};
use mcode_jsonc::surrogates;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};

use super::MAX_MESSAGE_BYTES;

const PARSE_ERROR: i32 = -32700;

/// Returns one message as text, with replacement characters for whatever is not valid Unicode.
///
/// A response that is still not JSON becomes an error response to the same request, so that the caller stops waiting.
pub fn repair_message(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&surrogates::replace_lone(bytes)).into_owned();
    if text.trim_start().starts_with('{')
        && let Err(error) = serde_json::from_str::<Value>(&text)
        && let Some(id) = answered_request(&text)
    {
        let error = json!({ "code": PARSE_ERROR, "message": format!("something that is not JSON ({error})") });
        return format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "error": error }));
    }
    text
}

/// Splits `input` into lines, and repairs each as [`repair_message`] does.
pub fn lines<R: AsyncRead>(input: R) -> FramedRead<R, Lines> {
    FramedRead::new(input, Lines::default())
}

#[derive(Default)]
pub struct Lines {
    /// How much of the buffer is known to have no line ending.
    searched: usize,
}

impl Decoder for Lines {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let from = std::mem::take(&mut self.searched);
        if let Some(distance) = buffer[from..].iter().position(|byte| matches!(byte, b'\n' | b'\r')) {
            return Ok(Some(repair_message(&buffer.split_to(from + distance + 1)).into()));
        }
        // An overlong line is passed on unrepaired, since the next reader refuses it with a proper error.
        if buffer.len() > MAX_MESSAGE_BYTES {
            return Ok(Some(buffer.split().freeze()));
        }
        self.searched = buffer.len();
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let line = self.decode(buffer)?;
        if line.is_some() || buffer.is_empty() {
            return Ok(line);
        }
        self.searched = 0;
        Ok(Some(repair_message(&buffer.split()).into()))
    }
}

/// Returns the id of a response that is broken JSON, or `None` if the text breaks off before it shows both.
fn answered_request(text: &str) -> Option<Value> {
    let mut start = MessageStart::default();
    let _ = serde_json::Deserializer::from_str(text).deserialize_map(&mut start);
    if start.is_response { start.id } else { None }
}

/// What could be read of a message before its JSON broke off.
#[derive(Default)]
struct MessageStart {
    id: Option<Value>,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut MessageStart {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            self.is_response |= key == "result" || key == "error";
            if key == "id" {
                self.id = Some(fields.next_value()?);
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

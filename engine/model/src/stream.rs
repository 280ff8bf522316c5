//! The body of a successful response, read into a reply.

mod draft;
mod sse;

use serde_json::Value;

pub(crate) use self::draft::Draft;
use self::sse::Sse;
use crate::wire::Decoder;
use crate::{Model, Reply, StreamEvent};

const MAX_EVENT_MIB: usize = 32;
const MAX_STREAM_MIB: usize = 512;
const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Why a body gave no reply.
#[derive(Debug, PartialEq)]
pub enum Broken {
    /// It holds this error.
    Reported(Value),
    /// What is wrong with it. Another attempt may fare better.
    Garbled(String),
}

pub struct Reader<'a> {
    model: &'a Model,
    framing: Framing,
    content: Content<'a>,
    bytes: usize,
}

/// Told from the first bytes, since servers mislabel both kinds.
enum Framing {
    Unknown(Vec<u8>),
    Json(Vec<u8>),
    Events(Sse),
}

struct Content<'a> {
    decoder: Box<dyn Decoder>,
    draft: Draft<'a>,
    events: usize,
}

impl<'a> Reader<'a> {
    pub fn new(model: &'a Model, on_event: &'a mut (dyn FnMut(StreamEvent<'_>) + Send)) -> Self {
        let content = Content { decoder: model.format.wire().decoder(), draft: Draft::new(on_event), events: 0 };
        Self { model, framing: Framing::Unknown(Vec::new()), content, bytes: 0 }
    }

    /// How many events have come from the model. Heartbeats do not count.
    pub fn events(&self) -> usize {
        self.content.events
    }

    /// Whether the reply is whole. Its usage may still follow.
    pub fn is_whole(&self) -> bool {
        self.content.draft.finish.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.content.draft.ended
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Broken> {
        self.bytes += bytes.len();
        let pending = match &mut self.framing {
            Framing::Events(sse) => {
                let pushed = sse.push(bytes, |data| self.content.event(data));
                self.content.draft.flush();
                pushed?;
                sse.pending()
            }
            Framing::Json(body) => {
                body.extend_from_slice(bytes);
                body.len()
            }
            Framing::Unknown(start) => {
                start.extend_from_slice(bytes);
                *start = without_padding(start).into();
                if !BOM.starts_with(start) {
                    let start = std::mem::take(start);
                    let is_json = matches!(start[0], b'{' | b'[');
                    self.framing = if is_json { Framing::Json(Vec::new()) } else { Framing::Events(Sse::default()) };
                    return self.push(&start);
                }
                start.len()
            }
        };
        if pending > MAX_EVENT_MIB << 20 || self.bytes > MAX_STREAM_MIB << 20 {
            return Err(Broken::Garbled(format!(
                "it is over {MAX_STREAM_MIB} MiB, or has an event over {MAX_EVENT_MIB} MiB"
            )));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Reply, Broken> {
        let Self { model, framing, mut content, .. } = self;
        match framing {
            Framing::Unknown(_) => {}
            Framing::Json(body) => {
                let body = parse(&body)?;
                content.decoder.whole(&body, &mut content.draft).map_err(Broken::Reported)?;
            }
            // The last event may lack its blank line. If it lacks more, the reply is whole without it or not at all.
            Framing::Events(mut sse) => match sse.push(b"\n\n\n", |data| content.event(data)) {
                Ok(()) | Err(Broken::Garbled(_)) => {}
                Err(reported) => return Err(reported),
            },
        }
        let Content { mut decoder, mut draft, .. } = content;
        let finish = draft.finish.ok_or_else(|| Broken::Garbled("it ended before the model had finished".into()))?;
        decoder.end(&mut draft);
        let usage = draft.usage;
        Ok(Reply { model: model.reference(), blocks: draft.into_blocks(), finish, usage })
    }
}

impl Content<'_> {
    fn event(&mut self, data: &[u8]) -> Result<(), Broken> {
        self.draft.ended |= data == b"[DONE]";
        if self.draft.ended || !data.starts_with(b"{") {
            return Ok(());
        }
        let event = parse(data)?;
        self.events += usize::from(!matches!(event["type"].as_str(), Some("ping" | "keepalive")));
        self.decoder.event(&event, &mut self.draft).map_err(Broken::Reported)
    }
}

/// A gateway may send blank lines while it waits for the model, and so ahead of a byte order mark.
fn without_padding(mut start: &[u8]) -> &[u8] {
    while let Some(rest) = start.trim_ascii_start().strip_prefix(BOM) {
        start = rest;
    }
    start.trim_ascii_start()
}

/// An event that cannot be read fails the reply: without it, a call could still look whole and yet lack a piece.
fn parse(json: &[u8]) -> Result<Value, Broken> {
    let json = mcode_jsonc::surrogates::replace_lone(json);
    let value: Value =
        serde_json::from_slice(&json).map_err(|error| Broken::Garbled(format!("it is not JSON: {error}")))?;
    let body = value.get(0).unwrap_or(&value);
    let has_error = match &body["error"] {
        Value::Object(error) => !error.is_empty(),
        Value::String(error) => !error.is_empty(),
        _ => false,
    };
    let has_failed_status = body["base_resp"]["status_code"].as_i64().is_some_and(|code| code != 0);
    let is_error = has_error || has_failed_status || body["type"] == "error" || body["object"] == "error";
    if is_error { Err(Broken::Reported(value)) } else { Ok(value) }
}

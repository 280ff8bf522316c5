//! How fast a reply streams. Providers count its tokens only at its end, so this is an estimate from its text.

use std::time::{Duration, Instant};

use mcode_protocol::v2::{ContentBlock, MessageId, SessionUpdate};

/// About right for English and code, and for Chinese at three bytes a character.
const BYTES_PER_TOKEN: f64 = 4.0;
/// Over a shorter time, one burst of chunks would give a misleadingly high speed.
const MIN_MEASURED_TIME: Duration = Duration::from_millis(500);
/// After this long without text the speed is hidden. The model may be writing a tool call, which is not measured.
const MAX_PAUSE: Duration = Duration::from_secs(3);

/// One answer or thought, from its first chunk to its latest, so that the wait before it does not count.
struct Measurement {
    message_id: MessageId,
    first_chunk_at: Instant,
    latest_chunk_at: Instant,
    /// The first chunk is not counted, because the time that it took is unknown.
    bytes: usize,
}

#[derive(Default)]
pub struct StreamSpeed(Option<Measurement>);

impl StreamSpeed {
    /// Call this with each update of the session, as it arrives.
    pub fn observe(&mut self, update: &SessionUpdate, now: Instant) {
        use SessionUpdate::*;
        match update {
            AgentMessageChunk(chunk) | AgentThoughtChunk(chunk) => match (&mut self.0, &chunk.content) {
                (Some(current), ContentBlock::Text(content)) if current.message_id == chunk.message_id => {
                    current.latest_chunk_at = now;
                    current.bytes += content.text.len();
                }
                _ => {
                    let message_id = chunk.message_id.clone();
                    self.0 = Some(Measurement { message_id, first_chunk_at: now, latest_chunk_at: now, bytes: 0 });
                }
            },
            // The reply has ended, or has been withdrawn for another attempt.
            ToolCallUpdate(_) | StateUpdate(_) | AgentMessage(_) | AgentThought(_) => self.0 = None,
            _ => {}
        }
    }

    /// Returns text such as `~42 tok/s`, or `None` if no text is streaming or too little has come.
    pub fn label(&self, now: Instant) -> Option<String> {
        let current = self.0.as_ref()?;
        let measured_time = current.latest_chunk_at - current.first_chunk_at;
        if measured_time < MIN_MEASURED_TIME || now - current.latest_chunk_at >= MAX_PAUSE {
            return None;
        }
        let rate = current.bytes as f64 / BYTES_PER_TOKEN / measured_time.as_secs_f64();
        let decimals = usize::from(rate < 10.0);
        Some(format!("~{rate:.decimals$} tok/s"))
    }
}

#[cfg(test)]
mod tests {
    use mcode_protocol::v2::ContentChunk;

    use super::*;

    #[test]
    fn only_the_time_between_the_chunks_of_one_message_counts() {
        let mut speed = StreamSpeed::default();
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut after = |message: &str, bytes: usize, ms| {
            let chunk = ContentChunk::new(ContentBlock::from("x".repeat(bytes)), MessageId::new(message));
            speed.observe(&SessionUpdate::AgentMessageChunk(chunk), at(ms));
            speed.label(at(ms))
        };
        assert_eq!([after("a", 9000, 5000), after("a", 100, 5100)], [None, None]);
        assert_eq!(after("a", 100, 6000).unwrap(), "~50 tok/s");
        assert_eq!(after("b", 100, 60_000), None);
        assert_eq!(after("b", 20, 62_000).unwrap(), "~2.5 tok/s");
        assert_eq!(speed.label(at(64_000)).unwrap(), "~2.5 tok/s");
        assert_eq!(speed.label(at(65_000)), None);
    }
}

//! The last long text that held no secret.
//!
//! The same text comes by again and again: a command's output for the model and for programs, a file before and after
//! an edit. Comparing it is many times cheaper than searching it.

use crate::{CONTEXT_BYTES, Span};

const KEPT_BYTES: std::ops::RangeInclusive<usize> = 512..=1 << 20;
const BLOCK_BYTES: usize = 256;

#[derive(Default)]
pub struct LastClean {
    text: Vec<u8>,
    /// How many secrets were known then. A new one may be anywhere in it.
    known_count: usize,
}

impl LastClean {
    pub fn keep(&mut self, text: &[u8], known_count: usize) {
        if KEPT_BYTES.contains(&text.len()) {
            text.clone_into(&mut self.text);
            self.known_count = known_count;
        }
    }

    /// The part of `text` that has to be searched. If that holds no secret, neither does the rest.
    pub fn doubtful_part(&self, text: &[u8], known_count: usize) -> Span {
        if known_count != self.known_count {
            return 0..text.len();
        }
        if text.trim_ascii_end() == self.text.trim_ascii_end() {
            return 0..0;
        }
        let same_start = same_bytes(text.chunks_exact(BLOCK_BYTES), self.text.chunks_exact(BLOCK_BYTES));
        let rest = &text[same_start..];
        let same_end = same_bytes(rest.rchunks_exact(BLOCK_BYTES), self.text[same_start..].rchunks_exact(BLOCK_BYTES));
        same_start.saturating_sub(CONTEXT_BYTES)..text.len() - same_end.saturating_sub(CONTEXT_BYTES)
    }
}

fn same_bytes<'a>(blocks: impl Iterator<Item = &'a [u8]>, others: impl Iterator<Item = &'a [u8]>) -> usize {
    blocks.zip(others).take_while(|(block, other)| block == other).count() * BLOCK_BYTES
}

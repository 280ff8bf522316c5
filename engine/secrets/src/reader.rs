//! Masks a stream of any size in bounded memory.

use std::io::{self, BufRead, Read};

use crate::{CONTEXT_BYTES, Secrets};

const CHUNK_BYTES: usize = 64 << 10;

pub struct MaskedReader<R> {
    source: R,
    secrets: Secrets,
    /// The end of what has been masked, and then what has been read ahead.
    window: Vec<u8>,
    /// How much of `window` has been masked.
    done: usize,
    ready: io::Cursor<Vec<u8>>,
    is_stopped: bool,
}

impl<R: BufRead> MaskedReader<R> {
    pub fn new(source: R, secrets: Secrets) -> Self {
        Self { source, secrets, window: Vec::new(), done: 0, ready: io::Cursor::default(), is_stopped: false }
    }

    /// Passes the rest through as it is, for a caller that will only count its lines.
    pub fn stop_masking(&mut self) {
        self.ready.get_mut().extend(self.window.drain(self.done..));
        self.is_stopped = true;
    }

    fn mask_next_chunk(&mut self) -> io::Result<()> {
        self.window.drain(..self.done.saturating_sub(CONTEXT_BYTES));
        self.done = self.done.min(CONTEXT_BYTES);
        let wanted = CHUNK_BYTES + CONTEXT_BYTES;
        let has_ended = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.window)? < wanted;
        let spans = self.secrets.find(&self.window);
        let end = if has_ended { self.window.len() } else { self.window.len() - CONTEXT_BYTES };
        // A chunk does not end inside a secret, which would then be given twice.
        let end = spans.iter().find(|span| span.contains(&end)).map_or(end, |span| span.end);
        self.ready = io::Cursor::new(self.secrets.render(&self.window, self.done..end, &spans));
        self.done = end;
        Ok(())
    }
}

impl<R: BufRead> BufRead for MaskedReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ready.fill_buf()?.is_empty() {
            if self.is_stopped {
                return self.source.fill_buf();
            }
            self.mask_next_chunk()?;
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        if self.ready.position() < self.ready.get_ref().len() as u64 {
            self.ready.consume(amount);
        } else {
            self.source.consume(amount);
        }
    }
}

impl<R: BufRead> Read for MaskedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

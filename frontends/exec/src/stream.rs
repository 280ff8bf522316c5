//! stdout and stderr. Writing waits on another thread, so that a reader who stalls cannot block signals and the deadline.

use std::collections::VecDeque;
use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};

const MAX_UNWRITTEN_BYTES: usize = 64 << 10;

pub struct Stream<W> {
    writer: W,
    pub unwritten: VecDeque<u8>,
}

impl<W: AsyncWrite + Unpin> Stream<W> {
    pub fn new(writer: W) -> Self {
        Self { writer, unwritten: VecDeque::new() }
    }

    pub fn is_full(&self) -> bool {
        self.unwritten.len() > MAX_UNWRITTEN_BYTES
    }

    /// Loses nothing if it is dropped midway.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.writer.write_all_buf(&mut self.unwritten).await?;
        self.writer.flush().await
    }
}

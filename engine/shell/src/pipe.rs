//! Reads one of a command's output pipes. A pipe that carries a lot moves to a thread of its own.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use crate::log::len_of_whole_characters;

const BUFFER_BYTES: usize = 64 << 10;
const OWN_THREAD_AFTER_BYTES: usize = 4 << 20;
const OWN_THREAD_BUFFER_BYTES: usize = 256 << 10;
/// The thread pauses for this long when it has emptied the pipe. Otherwise it would be woken for each small write,
/// which slows the writer too.
const TIME_TO_REFILL: Duration = Duration::from_micros(200);

/// Passes all that comes through `pipe` to `append`, until the pipe is closed. `widen` prepares it for the thread.
pub(crate) async fn read_to_end<Pipe: AsyncRead + Unpin>(
    mut pipe: Pipe,
    widen: fn(&Pipe) -> Option<File>,
    append: impl Fn(&[u8]) + Send + 'static,
) {
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    let mut bytes_read = 0_usize;
    while let Ok(count @ 1..) = pipe.read_buf(&mut buffer).await {
        // An incomplete character stays in the buffer, or the other stream could land in the middle of it.
        let complete = len_of_whole_characters(&buffer);
        append(&buffer[..complete]);
        buffer.drain(..complete);

        let was_little = bytes_read < OWN_THREAD_AFTER_BYTES;
        bytes_read = bytes_read.saturating_add(count);
        if was_little
            && bytes_read >= OWN_THREAD_AFTER_BYTES
            && let Some(widened) = widen(&pipe)
        {
            drop(pipe);
            let abandoned = CancellationToken::new();
            let _abandon_on_drop = abandoned.clone().drop_guard();
            return mcode_host::blocking(move || read_on_own_thread(widened, buffer, &abandoned, append)).await;
        }
    }
    append(&buffer);
}

/// Goes on where [`read_to_end`] has left off. `buffer` holds what that has read of an incomplete character.
fn read_on_own_thread(mut pipe: File, mut buffer: Vec<u8>, abandoned: &CancellationToken, append: impl Fn(&[u8])) {
    let mut len = buffer.len();
    buffer.resize(OWN_THREAD_BUFFER_BYTES, 0);
    loop {
        len += match pipe.read(&mut buffer[len..]) {
            _ if abandoned.is_cancelled() => return,
            Ok(count @ 1..) => count,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            _ => return append(&buffer[..len]),
        };
        let has_emptied_pipe = len < buffer.len();
        let complete = len_of_whole_characters(&buffer[..len]);
        append(&buffer[..complete]);
        buffer.copy_within(complete..len, 0);
        len -= complete;
        if has_emptied_pipe {
            std::thread::sleep(TIME_TO_REFILL);
        }
    }
}

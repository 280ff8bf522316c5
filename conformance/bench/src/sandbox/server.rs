//! A stand-in for a site that serves large files.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

const CHUNK_BYTES: usize = 250_000;

/// What is served, and how fast.
#[derive(Clone, Copy)]
pub struct Download {
    pub bytes: usize,
    /// With `None`, it is sent as fast as the client takes it.
    pub bits_per_second: Option<f64>,
}

impl Download {
    /// Serves this download to every request on a port of loopback, and returns the port.
    pub fn serve(self) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for stream in listener.incoming() {
                // The client reports a transfer that broke off.
                _ = self.send(&stream.unwrap());
            }
        });
        port
    }

    fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        for line in BufReader::new(stream).lines() {
            if line?.is_empty() {
                break;
            }
        }
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", self.bytes)?;
        let chunk = vec![b'x'; CHUNK_BYTES];
        let start = Instant::now();
        for sent in (0..self.bytes).step_by(CHUNK_BYTES) {
            if let Some(rate) = self.bits_per_second {
                let due = Duration::from_secs_f64(sent as f64 * 8.0 / rate);
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
            stream.write_all(&chunk[..CHUNK_BYTES.min(self.bytes - sent)])?;
        }
        Ok(())
    }
}

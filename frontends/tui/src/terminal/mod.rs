//! The terminal: its modes, what is written to it and what is read from it.
//!
//! Invariants: every mode that is switched on is switched off again on any way out, and nothing
//! here makes the caller wait for a slow terminal, except when it is handed back.

pub mod graphics;
mod input;
pub mod notification;
mod paint;
pub mod palette;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use self::graphics::Picture;
pub use self::input::{Input, Reader};
use self::paint::Painter;
pub use self::palette::Background;
use self::palette::Palette;
use crate::text::Row;
use crate::theme::Scheme;

/// Bracketed paste, focus reports, and keys such as Shift+Enter told apart.
const MODES_ON: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
const MODES_OFF: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?7h\x1b[?25h\x1b[?2026l";
/// The alternate screen, which has its own keyboard mode, and mouse reports.
const FULLSCREEN_ON: &str = "\x1b[?1049h\x1b[>1u\x1b[?1002h\x1b[?1006h";
const FULLSCREEN_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[<u\x1b[?1049l";
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";
const EXIT_AFTER_PANIC: i32 = 70;

/// Shared with the panic hook, which has no other way to know.
static FULLSCREEN: AtomicBool = AtomicBool::new(false);

/// An area in cells; never empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// Columns.
    pub width: usize,
    /// Rows.
    pub height: usize,
}

/// What the screen should show next.
#[derive(Default)]
pub struct Frame {
    /// Rows that go into the scrollback for good.
    pub finished: Vec<Row>,
    /// Rows that later frames replace.
    pub live: Vec<Row>,
    /// The live row and the column where text is typed.
    pub caret: Option<(usize, usize)>,
    /// A picture and the live row of its top.
    pub picture: Option<(usize, Arc<Picture>)>,
    pub fullscreen: bool,
    /// The address behind text in the style `LINKED`.
    pub link: Option<String>,
}

/// The terminal in raw mode. Dropping it hands the terminal back.
pub struct Terminal {
    painter: Painter,
    /// Bytes that go out with the next frame.
    pending: String,
    /// The writing thread reports each batch that it has written by dropping its sender.
    batches: mpsc::Sender<(String, mpsc::Sender<()>)>,
    written: tokio::sync::mpsc::Receiver<()>,
    busy: bool,
    /// The size last seen, and when it was first seen to be that.
    resized: (Size, Option<Instant>),
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        crossterm::terminal::enable_raw_mode()?;
        restore_on_panic();
        let (batches, queue) = mpsc::channel::<(String, mpsc::Sender<()>)>();
        let (report, written) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || {
            for (batch, _done) in queue {
                if write_now(&batch).is_err() {
                    break;
                }
                let _ = report.try_send(());
            }
        });
        let palette = Palette::from_env();
        let pending = [MODES_ON, if palette.wants_background() { ASK_BACKGROUND } else { "" }].concat();
        Ok(Self {
            painter: Painter::new(palette, Self::size()),
            pending,
            batches,
            written,
            busy: false,
            resized: (Self::size(), None),
        })
    }

    /// Asked for each frame, since the signal of a resize comes later than the resize.
    pub fn size() -> Size {
        let (width, height) = crossterm::terminal::size().ok().filter(|&(w, h)| w > 0 && h > 0).unwrap_or((80, 24));
        Size { width: width.into(), height: height.into() }
    }

    /// While a window is being dragged, the size that it reports lags behind the one that it has, by up to 250 ms in
    /// tmux. A frame drawn for the wrong width would lose track of the live region, so none is until it holds still.
    pub fn resizing_until(&mut self) -> Option<Instant> {
        let size = Self::size();
        if size != self.resized.0 {
            self.resized = (size, Some(Instant::now()));
        }
        let changed = self.resized.1.filter(|_| !FULLSCREEN.load(Ordering::Relaxed))?;
        let lag = Duration::from_millis(if is_tmux() { 300 } else { 50 });
        Some(changed + lag).filter(|until| *until > Instant::now())
    }

    pub fn set_background(&mut self, background: Background) {
        self.painter.palette.set_reported(background);
    }

    pub fn set_scheme(&mut self, scheme: Scheme) {
        self.painter.palette.set_scheme(scheme);
    }

    /// Whether the terminal was asked for its background, and has not said.
    pub fn awaits_answer(&self) -> bool {
        self.painter.palette.wants_background()
    }

    /// Whether the last frame is still being written. Skipping frames until it is done keeps a
    /// slow terminal from falling behind.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// Waits until the last frame is written; false if the terminal is gone. Safe to cancel.
    pub async fn ready(&mut self) -> bool {
        let alive = self.written.recv().await.is_some();
        self.busy = false;
        alive
    }

    /// Adds a sequence of our own making, such as a notification, to the next frame.
    pub fn send(&mut self, sequence: &str) {
        self.pending.push_str(sequence);
    }

    /// Makes the next frame write every live row, whatever is thought to be there.
    pub fn repaint(&mut self) {
        self.painter.erase(Self::size(), FULLSCREEN.load(Ordering::Relaxed), &mut self.pending);
    }

    pub fn draw(&mut self, frame: &Frame, size: Size) {
        self.set_fullscreen(frame.fullscreen);
        self.pending += &self.painter.paint(frame, size);
        if !self.pending.is_empty() {
            self.busy = true;
            self.flush();
        }
    }

    /// Hands the terminal back as it was found for as long as `work` runs.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.leave(Duration::from_secs(10));
        let result = work();
        crossterm::terminal::enable_raw_mode()?;
        self.send(MODES_ON);
        Ok(result)
    }

    fn set_fullscreen(&mut self, on: bool) {
        let was = FULLSCREEN.swap(on, Ordering::Relaxed);
        if was != on {
            self.painter.erase(Self::size(), was, &mut self.pending);
            self.send(if on { FULLSCREEN_ON } else { FULLSCREEN_OFF });
            self.painter.erase(Self::size(), on, &mut self.pending);
        }
    }

    fn leave(&mut self, patience: Duration) {
        self.set_fullscreen(false);
        self.painter.erase(Self::size(), false, &mut self.pending);
        self.send(MODES_OFF);
        let _ = self.flush().recv_timeout(patience);
        let _ = crossterm::terminal::disable_raw_mode();
    }

    fn flush(&mut self) -> mpsc::Receiver<()> {
        let (done, is_done) = mpsc::channel();
        let _ = self.batches.send((std::mem::take(&mut self.pending), done));
        is_done
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave(Duration::from_secs(1));
    }
}

fn is_tmux() -> bool {
    std::env::var_os("TMUX").is_some_and(|socket| !socket.is_empty())
}

fn write_now(bytes: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_bytes())?;
    out.flush()
}

/// Restores the terminal, prints the message on it, and exits: the runtime would catch a flow's panic and go on.
fn restore_on_panic() {
    let owner = std::thread::current().id();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() != owner {
            return print(panic);
        }
        let screen = if FULLSCREEN.load(Ordering::Relaxed) { FULLSCREEN_OFF } else { "\r\n\x1b[J" };
        let _ = write_now(&[screen, MODES_OFF].concat());
        let _ = crossterm::terminal::disable_raw_mode();
        print(panic);
        std::process::exit(EXIT_AFTER_PANIC);
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_switches_the_modes_off() {
        if std::env::var_os("PANIC_NOW").is_some() {
            restore_on_panic();
            FULLSCREEN.store(true, Ordering::Relaxed);
            panic!("on purpose");
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let ended = again.args(["a_panic_switches", "--nocapture"]).env("PANIC_NOW", "1").output().unwrap();
        assert_eq!(ended.status.code(), Some(EXIT_AFTER_PANIC));
        assert!(ended.stdout.ends_with([FULLSCREEN_OFF, MODES_OFF].concat().as_bytes()));
        assert!(String::from_utf8_lossy(&ended.stderr).contains("on purpose"));
    }
}

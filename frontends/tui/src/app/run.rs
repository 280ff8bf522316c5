//! The event loop. It sleeps until something happens, and draws only what that changed.

use std::io;
use std::time::{Duration, Instant};

use super::{App, RefreshCause};
use crate::platform::{ExitSignal, ExitSignals};
use crate::terminal::{Input, InputReader, Terminal};
use crate::{Ui, activity, highlight};

/// What the engine sends is drawn no more often than this. What the user does is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(25);
/// The terminal is given this long, from the start, to report its background colour.
const BACKGROUND_REPORT_TIMEOUT: Duration = Duration::from_millis(200);
/// A Ctrl+C that the user typed at an editor signals us too. So SIGINT is ignored for this long after such a job.
const IGNORE_INTERRUPT_AFTER_JOB: Duration = Duration::from_secs(1);

/// Runs until the user quits, the terminal closes or a signal asks us to exit.
pub async fn run(ui: &Ui, terminal: &mut Terminal) -> io::Result<()> {
    let mut signals = ExitSignals::listen()?;
    let mut reader = InputReader::spawn();
    let app = &ui.0.app;
    let started_at = Instant::now();
    app.borrow().spawn(Ui::apply_events);
    app.borrow().spawn(Ui::open_first_session);
    // `None` means that the screen is up to date.
    let mut draw_at = Some(Instant::now());
    let mut drawn_at = Instant::now() - FRAME_INTERVAL;
    let mut was_busy_when_drawn = false;
    let mut job_ended_at = None::<Instant>;
    loop {
        if handle_queued_input(ui, terminal).await {
            draw_at = Some(Instant::now());
        }
        let foreground_job = app.borrow_mut().terminal.foreground_job.take();
        if let Some(job) = foreground_job {
            let inputs = reader.pause().await;
            app.borrow_mut().input.extend(inputs);
            terminal.run_in_normal_mode(job)?;
            draw_at = Some(Instant::now());
            job_ended_at = Some(Instant::now());
            continue;
        }
        if app.borrow().exit.is_requested {
            break;
        }
        if !terminal.is_writing() && draw_at.is_some_and(|time| time <= Instant::now()) {
            draw_at = terminal.resize_settles_at();
            if draw_at.is_none() {
                app.borrow_mut().draw(terminal);
                drawn_at = Instant::now();
                was_busy_when_drawn = app.borrow().chat.is_busy();
            }
        }
        let timer = if draw_at.is_none() { app.borrow().next_timer(drawn_at) } else { None };
        let next_frame_at = draw_at.unwrap_or(drawn_at + FRAME_INTERVAL);
        tokio::select! {
            biased;
            signal = signals.next() => {
                let follows_job = job_ended_at.is_some_and(|time| time.elapsed() <= IGNORE_INTERRUPT_AFTER_JOB);
                let was_meant_for_job = signal == ExitSignal::Interrupt && follows_job;
                if !was_meant_for_job {
                    break;
                }
            }
            inputs = reader.next() => match inputs {
                Some(inputs) => app.borrow_mut().input.extend(inputs),
                None => break,
            },
            is_open = terminal.wait_until_written(), if terminal.is_writing() => if !is_open { break },
            () = sleep_until(draw_at), if !terminal.is_writing() => {}
            () = sleep_until(timer) => {
                app.borrow_mut().on_timer();
                draw_at = Some(next_frame_at);
            }
            () = ui.0.redraw.notified() => {
                // The end of a turn is what the user has been waiting for, so it is drawn without delay.
                let has_just_finished = was_busy_when_drawn && !app.borrow().chat.is_busy();
                draw_at = Some(if has_just_finished { Instant::now() } else { next_frame_at });
            }
            () = highlight::wait_for_more_colors() => draw_at = Some(next_frame_at),
        }
    }
    if terminal.awaits_background_report() {
        discard_background_report(&mut reader, started_at + BACKGROUND_REPORT_TIMEOUT).await;
    }
    let size = Terminal::size();
    terminal.draw(&app.borrow_mut().last_frame(size), size);
    Ok(())
}

/// Handles all the input that is not being held back. Returns whether there was any.
async fn handle_queued_input(ui: &Ui, terminal: &mut Terminal) -> bool {
    let mut has_handled_any = false;
    let next_input = || ui.0.app.borrow_mut().next_input();
    while let Some(input) = next_input() {
        if let Input::Background(background) = input {
            terminal.set_background(background);
        }
        ui.0.app.borrow_mut().on_input(input);
        // A flow that this key has woken must run before the next key is handled, and before the next frame.
        tokio::task::yield_now().await;
        has_handled_any = true;
    }
    has_handled_any
}

/// Reads input until the terminal has reported its background. A report that came after our exit would be typed into
/// the user's shell.
async fn discard_background_report(reader: &mut InputReader, deadline: Instant) {
    while let Ok(Some(inputs)) = tokio::time::timeout_at(deadline.into(), reader.next()).await {
        if inputs.iter().any(|input| matches!(input, Input::Background(_))) {
            return;
        }
    }
}

/// Sleeps for ever if `time` is `None`.
async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

impl App {
    /// Returns `None` once an exit or a foreground job is due, since the keys that follow are not meant for this
    /// screen.
    fn next_input(&mut self) -> Option<Input> {
        if self.exit.is_requested || self.terminal.foreground_job.is_some() {
            return None;
        }
        self.input.pop(&self.panels, Instant::now())
    }

    fn draw(&mut self, terminal: &mut Terminal) {
        self.reload_theme_if_edited();
        self.terminal.send_to(terminal);
        terminal.set_scheme(self.theme.scheme());
        terminal.set_title(self.window_title());
        let size = Terminal::size();
        terminal.draw(&self.frame(size), size);
    }

    /// Returns the next time at which something changes without any input or event. At rest, that is `None`.
    fn next_timer(&self, drawn_at: Instant) -> Option<Instant> {
        let timers = [
            activity::redraw_interval(self).map(|interval| drawn_at + interval),
            self.view.flash.as_ref().map(|flash| flash.expires_at),
            self.draft_file.save_due_at(),
            self.input.release_time(),
            self.chat.status_info.command_due_at,
        ];
        timers.into_iter().flatten().min()
    }

    /// Does whatever has come due among the things in [`App::next_timer`].
    fn on_timer(&mut self) {
        let now = Instant::now();
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        if is_due(self.view.flash.as_ref().map(|flash| flash.expires_at)) {
            self.view.flash = None;
        }
        if is_due(self.draft_file.save_due_at()) {
            self.draft_file.save_if_changed(&self.chat.composer.draft);
        }
        if is_due(self.chat.status_info.command_due_at) {
            self.chat.status_info.command_due_at = None;
            self.spawn(async |ui| {
                ui.run_status_command(RefreshCause::Interval).await;
                Ok(())
            });
        }
    }
}

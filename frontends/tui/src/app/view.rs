//! Puts a frame together: the transcript, what is going on, then the composer or a panel.
//!
//! No row above the caret fills the width unless its text does. A terminal that gets narrower
//! wraps such a row before it tells us, and the live region could no longer be found exactly.

use mcode_client::Launch;

use super::App;
use crate::keys::Action;
use crate::panels::{side, suggestions};
use crate::terminal::{Frame, Size, graphics};
use crate::text::{self, Row, span};
use crate::transcript::Look;
use crate::{activity, status_line, style};

impl App {
    pub(super) fn frame(&mut self, size: Size) -> Frame {
        let panel = self.panels.top();
        let dock = match (&panel, self.search.is_some()) {
            (Some(panel), _) => {
                // The mode can be switched while an approval waits, so the status line stays.
                let status = if self.asking.is_some() && size.height >= 16 {
                    status_line::rows(self, size.width)
                } else {
                    Vec::new()
                };
                let mut dock = panel.draw(Size { height: size.height.saturating_sub(1 + status.len()).max(1), ..size });
                if panel.fills_screen() {
                    return Frame { fullscreen: true, ..dock };
                }
                dock.live.extend(status);
                dock
            }
            (None, true) => self.search_box(size),
            (None, false) => self.composer(size),
        };
        let mut between = vec![Row::default()];
        if panel.is_none() {
            let room = Size { height: size.height.saturating_sub(dock.live.len() + 2) * 2 / 3, ..size };
            between.extend(activity::rows(self, room));
            between.extend((between.len() > 1).then(Row::default));
        }
        let mut frame = self.transcript(size.width, size.height.saturating_sub(between.len() + dock.live.len()));
        frame.link = self.facts.review.as_ref().map(|review| review.url.clone());
        frame.live.extend(between);
        let top = frame.live.len();
        frame.live.extend(dock.live);
        frame.caret = dock.caret.map(|(row, column)| (top + row, column));
        frame.picture = dock.picture.map(|(row, picture)| (top + row, picture));
        frame
    }

    /// What stays in the scrollback when mcode has gone.
    pub(super) fn last_frame(&mut self, size: Size) -> Frame {
        side::close(self);
        if !self.is_detached {
            self.chat.transcript.settle();
        }
        self.chat.transcript.skip_backlog();
        let look = Look { width: size.width, details: false, cwd: &self.cwd };
        let mut finished = self.chat.transcript.advance(look).into_rows();
        if let Some(id) = self.chat.id.as_ref().filter(|_| self.chat.transcript.has_prompt()) {
            let hint = text::row(format!("  To go on: {}", self.command_line(&["--session", &id.0])), style::DIM);
            finished.push(Row::default());
            finished.extend(text::wrap(&hint, size.width));
        }
        Frame { finished, ..Frame::default() }
    }

    /// `mcode ARGUMENTS` as it has to be typed to reach this engine and its sessions.
    pub fn command_line(&self, arguments: &[&str]) -> String {
        let Launch { engine, profile, config, .. } = &self.options.launch;
        let config = config.as_ref().map(|file| file.display().to_string());
        let flags = [("--engine", engine), ("--profile", profile), ("--config", &config)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value.as_deref()?])).flatten();
        shlex::try_join(["mcode"].into_iter().chain(flags).chain(arguments.iter().copied())).unwrap_or_default()
    }

    fn transcript(&mut self, width: usize, height: usize) -> Frame {
        let look = Look { width, details: self.details, cwd: &self.cwd };
        if self.is_fullscreen() {
            let query = self.search.as_ref().map_or("", |search| search.editor.text());
            let live = self.viewport.view(&self.chat.transcript, look, height, query);
            return Frame { live, fullscreen: true, ..Frame::default() };
        }
        let mut rendered = self.chat.transcript.advance(look);
        let live = rendered.open.split_off(rendered.open.len().saturating_sub(height));
        Frame { finished: rendered.settled, live, ..Frame::default() }
    }

    fn composer(&mut self, size: Size) -> Frame {
        let mut frame = self.preview(size);
        let (kind, color, effect) = self.describe_intent();
        let (mut rows, (row, column)) = self.draft.view(size.width.saturating_sub(2), (size.height * 2 / 5).max(1));
        let suggested = suggestions::shown(self);
        if let Some(message) = &suggested {
            rows = vec![text::row(message.clone(), style::DIM)];
        } else if self.draft.is_empty() {
            let invitation = if self.chat.is_busy() { "Add to what it is doing" } else { "Ask anything" };
            rows = vec![text::row(invitation, style::FAINT)];
        }
        frame.caret = Some((frame.live.len() + row, column + 2));
        let mut mark = Some(span("› ", color.patch(style::BOLD)));
        frame.live.extend(rows.into_iter().map(|row| text::prefixed(mark.take().unwrap_or_else(|| "  ".into()), row)));
        let label = match &self.flash {
            Some((flash, _)) => text::row(flash.clone(), style::WARN),
            None if suggested.is_some() && self.reading_hint().is_empty() => {
                text::row(format!("{} fills it in", self.keymap.label(Action::Complete)), style::DIM)
            }
            None if self.draft.is_empty() && self.is_fullscreen() => text::row(self.reading_hint(), style::DIM),
            None if self.draft.is_empty() => Row::default(),
            None => Row::from(vec![span(kind, color), span(format!(" · {effect}"), style::DIM)]),
        };
        frame.live.push(rule(&label, size.width));
        frame.live.extend(match &self.completion {
            Some(completion) => completion.rows(size.width, size.height / 2),
            None => status_line::rows(self, size.width),
        });
        frame
    }

    fn reading_hint(&self) -> String {
        let find = self.keymap.label(Action::Find);
        match (self.details, self.viewport.is_scrolled()) {
            (true, _) => format!("Details · {find} searches · {} closes", self.keymap.label(Action::Details)),
            (false, true) => format!("Scrolled up · {find} searches · End returns"),
            (false, false) => String::new(),
        }
    }

    /// The image at the caret: its facts, above them its picture where the terminal can draw one.
    fn preview(&self, size: Size) -> Frame {
        let mut frame = Frame::default();
        let Some(image) = self.shown_image() else { return frame };
        if let Some(picture) = image.preview.get().filter(|_| size.height >= 2 * graphics::ROWS + 4) {
            frame.picture = Some((0, picture.clone()));
            frame.live.resize(graphics::ROWS, Row::default());
        }
        frame.live.push(text::row(format!("  {}", image.describe()), style::DIM));
        frame
    }

    fn search_box(&self, size: Size) -> Frame {
        let Some(search) = &self.search else { return Frame::default() };
        let (typed, (_, column)) = search.editor.view(size.width.saturating_sub(2), 1, &|_| None);
        let mut live: Vec<_> = typed.into_iter().map(|row| text::prefixed(span("/ ", style::SELECTED), row)).collect();
        let label = if search.missed { text::row("No match", style::WARN) } else { text::row("Search", style::ACCENT) };
        live.extend([rule(&label, size.width), text::row("  ↑ earlier · ↓ later · Esc close", style::DIM)]);
        Frame { live, caret: Some((0, column + 2)), ..Frame::default() }
    }
}

/// A line across the screen, with `label` near its right end.
fn rule(label: &Row, width: usize) -> Row {
    let label = text::fit(label, width.saturating_sub(4));
    match text::spans_width(&label.spans) {
        0 => text::row("─".repeat(width), style::RULE),
        taken => {
            let before = span("─".repeat(width - taken - 3) + " ", style::RULE);
            [before].into_iter().chain(label).chain([span(" ─", style::RULE)]).collect()
        }
    }
}

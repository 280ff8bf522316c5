//! Puts a frame together. From the top, it has the transcript, the activity rows, and then the composer or a panel.
//!
//! No row above the caret is padded to the full width. A terminal that is made narrower wraps such a row before it
//! tells us of its new size, and the painter could then no longer find the top of the live rows.

use std::path::PathBuf;

use mcode_client::Launch;
use mcode_language::t;

use super::view_state::TranscriptSearch;
use super::{App, key_card};
use crate::composer::vim::Mode;
use crate::keys::Action;
use crate::panels::{board, side, suggestions};
use crate::terminal::{Caret, Frame, PlacedPicture, Size, graphics};
use crate::text::{self, Row, span};
use crate::transcript::RenderOptions;
use crate::widgets::AnyPanel;
use crate::{activity, status_line, style};

/// On a lower screen, an approval needs the rows that the status line would take.
const MIN_HEIGHT_FOR_STATUS_UNDER_PANEL: usize = 16;

impl App {
    pub(super) fn frame(&mut self, size: Size) -> Frame {
        let panel = self.panels.top();
        if let Some(frame) = panel.as_ref().and_then(|panel| board::frame_around(self, panel.as_ref(), size)) {
            return frame;
        }
        let bottom = match (&panel, &self.view.search) {
            (Some(panel), _) => self.panel_frame(panel.as_ref(), size),
            (None, Some(search)) => search_frame(search, size.width),
            (None, None) => self.composer_frame(size),
        };
        if bottom.fullscreen {
            return Frame { folder: self.folder_for_links(), ..bottom };
        }
        let mut middle = vec![Row::default()];
        if panel.is_none() {
            let height = size.height.saturating_sub(bottom.live.len() + 2) * 2 / 3;
            let activity_rows = activity::rows(self, Size { height, ..size });
            if !activity_rows.is_empty() {
                middle.extend(activity_rows);
                middle.push(Row::default());
            }
        }
        let height = size.height.saturating_sub(middle.len() + bottom.live.len());
        let mut frame = self.transcript_frame(Size { height, ..size });
        frame.folder = self.folder_for_links();
        frame.live.extend(middle);
        frame.append_live(bottom);
        frame
    }

    /// Returns the frame to draw on exit.
    /// It prints the rest of the transcript, and the command that resumes the session.
    pub(super) fn last_frame(&mut self, size: Size) -> Frame {
        side::close(self);
        let chat = &mut self.chat;
        if !self.exit.is_detached {
            chat.state.transcript.finish_turn();
        }
        chat.scrollback.skip_long_backlog(&chat.state.transcript);
        let options = RenderOptions::new(size.width, false, &chat.cwd);
        let mut finished = chat.scrollback.render_unprinted(&chat.state.transcript, options).into_rows();
        if let Some(id) = &self.chat.id
            && self.chat.state.transcript.has_prompt()
        {
            let hint = t!("To go on: {command}", command = self.command_line(&["--session", &id.0]));
            let hint = text::row(format!("  {hint}"), style::DIM);
            finished.push(Row::default());
            finished.extend(text::wrap(&hint, size.width));
        }
        if let Some(note) = board::parting_note(self) {
            finished.extend(text::wrap(&text::row(format!("  {note}"), style::DIM), size.width));
        }
        Frame { finished, folder: self.folder_for_links(), ..Frame::default() }
    }

    /// A link to a file opens it on the terminal's machine, so there are none if the files are on another.
    fn folder_for_links(&self) -> Option<PathBuf> {
        let is_local = self.options.launch.engine.is_none() && !crate::platform::is_over_ssh();
        is_local.then(|| self.chat.cwd.clone())
    }

    /// Returns the shell command `mcode ARGUMENTS`, with the flags that it needs to reach this engine and its sessions.
    pub fn command_line(&self, arguments: &[&str]) -> String {
        let Launch { engine, profile, config, .. } = &self.options.launch;
        let config = config.as_ref().map(|file| file.display().to_string());
        let mut words = vec!["mcode"];
        for (flag, value) in [("--engine", engine), ("--profile", profile), ("--config", &config)] {
            if let Some(value) = value {
                words.extend([flag, value]);
            }
        }
        words.extend(arguments);
        shlex::try_join(words).unwrap_or_default()
    }

    fn transcript_frame(&mut self, size: Size) -> Frame {
        let is_fullscreen = self.is_fullscreen();
        let subagents = activity::subagent_steps(self);
        let chat = &mut self.chat;
        let options = RenderOptions {
            details_key: self.keymap.label(Action::Details),
            subagents: &subagents,
            ..RenderOptions::new(size.width, self.view.show_details, &chat.cwd)
        };
        if is_fullscreen {
            let query = self.view.search.as_ref().map_or("", |search| search.query.text());
            let live = chat.viewport.render(&chat.state.transcript, options, size.height, query);
            return Frame { live, fullscreen: true, ..Frame::default() };
        }
        let mut rendered = chat.scrollback.render_unprinted(&chat.state.transcript, options);
        let live = rendered.live.split_off(rendered.live.len().saturating_sub(size.height));
        Frame { finished: rendered.finished, live, ..Frame::default() }
    }

    fn panel_frame(&self, panel: &dyn AnyPanel, size: Size) -> Frame {
        // The mode can be switched while a question waits, so the status line stays in view below it.
        let shows_status = self.questions.on_screen.is_some() && size.height >= MIN_HEIGHT_FOR_STATUS_UNDER_PANEL;
        let status_rows =
            if shows_status && !panel.fills_screen() { status_line::rows(self, size.width) } else { Vec::new() };
        let mut frame = panel.draw(Size { height: size.height.saturating_sub(1 + status_rows.len()).max(1), ..size });
        if panel.fills_screen() && !status_rows.is_empty() {
            // Only drawing has shown that it needs the whole screen, and there it has the status line's rows too.
            return self.panel_frame(panel, size);
        } else if panel.fills_screen() {
            frame.fullscreen = true;
        } else {
            frame.live.extend(status_rows);
        }
        frame
    }

    /// Draws the image preview, the draft, a horizontal rule, and then the completion menu or the status line.
    fn composer_frame(&self, size: Size) -> Frame {
        let mut frame = self.image_preview_frame(size);
        let draft_label = self.draft_label();
        let suggestion = suggestions::visible_suggestion(self);
        let mut draft = self.draft().view(size.width.saturating_sub(2), (size.height * 2 / 5).max(1));
        if let Some(suggestion) = &suggestion {
            draft.rows = vec![text::row(suggestion.clone(), style::DIM)];
        } else if self.draft().is_empty() {
            let placeholder = if self.chat.is_busy() { t!("Add to what it is doing") } else { t!("Ask anything") };
            draft.rows = vec![text::row(placeholder, style::FAINT)];
        }
        frame.caret = Some(draft.caret.offset_by(frame.live.len(), 2));
        let marker = span("› ", draft_label.spans[0].style.patch(style::BOLD));
        frame.live.extend(text::with_marker(marker, draft.rows));

        let scroll_hint = self.scroll_hint();
        let label = match (&self.view.flash, scroll_hint) {
            (Some(flash), _) => text::row(flash.text.clone(), style::WARN),
            _ if self.view.shows_key_card => text::row(t!("/help has all keys · Esc closes"), style::DIM),
            _ if !self.draft().is_empty() => shortened(draft_label, size.width),
            (_, None) if suggestion.is_some() => {
                text::row(t!("{key} fills it in", key = self.keymap.label(Action::Complete)), style::DIM)
            }
            (_, Some(hint)) if self.is_fullscreen() => text::row(hint, style::DIM),
            _ if self.chat.is_busy() => Row::default(),
            _ => text::row(t!("? for keys"), style::FAINT),
        };
        frame.live.extend(horizontal_rule(self.vim_label(), &label, size.width));
        let room_below = Size { height: size.height.saturating_sub(frame.live.len() + 1), ..size };
        frame.live.extend(match &self.chat.composer.completion {
            _ if self.view.shows_key_card => key_card::rows(&self.keymap, room_below),
            Some(menu) => menu.rows(size.width, size.height / 2),
            None => status_line::rows(self, size.width),
        });
        frame
    }

    /// Names Vim's mode, with the keys of a command that is not finished. It is empty unless Vim's modes are on.
    fn vim_label(&self) -> Row {
        let vim = &self.draft().vim;
        let (name, color) = match vim.mode() {
            _ if !self.settings.vim => return Row::default(),
            Mode::Insert => (t!("INSERT"), style::DIM),
            Mode::Normal => (t!("NORMAL"), style::SELECTED),
            Mode::Visual { .. } => (t!("VISUAL"), style::SPECIAL),
        };
        text::row(format!("{name} {}", vim.pending_keys()).trim_end().to_owned(), color)
    }

    /// Returns the keys to mention while the details are shown or the transcript is scrolled up, and otherwise `None`.
    fn scroll_hint(&self) -> Option<String> {
        let find_key = self.keymap.label(Action::Find);
        if self.view.show_details {
            Some(t!(
                "Details · {find} searches · {close} closes",
                find = find_key,
                close = self.keymap.label(Action::Details)
            ))
        } else if self.chat.viewport.is_scrolled_up() {
            Some(t!("Scrolled up · {find} searches · End returns", find = find_key))
        } else {
            None
        }
    }

    /// Describes the image at the caret in one row, under a thumbnail if the terminal can show one and has the room.
    fn image_preview_frame(&self, size: Size) -> Frame {
        let mut frame = Frame::default();
        let Some(image) = self.chat.composer.previewed_image() else { return frame };
        let has_room = size.height >= 2 * graphics::PICTURE_ROWS + 4;
        if has_room && let Some(picture) = image.preview.get() {
            frame.picture = Some(PlacedPicture { row: 0, picture: picture.clone() });
            frame.live.resize(graphics::PICTURE_ROWS, Row::default());
        }
        frame.live.push(text::row(format!("  {}", image.describe()), style::DIM));
        frame
    }
}

/// Draws the search box, which takes the composer's place.
fn search_frame(search: &TranscriptSearch, width: usize) -> Frame {
    let query = search.query.view(width.saturating_sub(2), 1);
    let mut live: Vec<_> = query.rows.into_iter().map(|row| text::prefixed(span("/ ", style::SELECTED), row)).collect();
    let label = if search.has_no_match {
        text::row(t!("No match"), style::WARN)
    } else {
        text::row(t!("Search"), style::ACCENT)
    };
    live.extend(horizontal_rule(Row::default(), &label, width));
    live.push(text::prefixed("  ".into(), text::row(t!("↑ earlier · ↓ later · Esc close"), style::DIM)));
    Frame { live, caret: Some(Caret { row: 0, column: query.caret.column + 2 }), ..Frame::default() }
}

/// Leaves out the name of the draft's kind if the rule has no room for it. The marker's colour tells the kind too.
fn shortened(draft_label: Row, width: usize) -> Row {
    match &draft_label.spans[..] {
        [_, effect] if text::spans_width(&draft_label.spans) + 4 > width => {
            text::row(effect.content.trim_start_matches([' ', '·']).to_owned(), effect.style)
        }
        _ => draft_label,
    }
}

/// Returns a line across the screen, with `start` near its left end and `label` near its right end. A label that is too
/// long for that goes below the line.
fn horizontal_rule(start: Row, label: &Row, width: usize) -> Vec<Row> {
    let mut rule = Row::default();
    if !start.spans.is_empty() {
        rule.extend([span("─ ", style::RULE)].into_iter().chain(start).chain([" ".into()]));
    }
    let room = width.saturating_sub(text::spans_width(&rule.spans));
    let label_width = text::spans_width(&label.spans);
    if label_width > 0 && label_width + 4 <= room {
        rule.push_span(span("─".repeat(room - label_width - 3) + " ", style::RULE));
        rule.extend(label.spans.iter().cloned().chain([span(" ─", style::RULE)]));
        return vec![rule];
    }
    rule.push_span(span("─".repeat(room), style::RULE));
    let mut rows = vec![rule];
    if label_width > 0 {
        rows.extend(text::wrap_with_marker("  ".into(), std::slice::from_ref(label), width).into_iter().take(3));
    }
    rows
}

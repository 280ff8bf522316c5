//! Input goes down a stack: the top panel, the search, the completion menu, then everything else.

use std::path::Path;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, MouseButton, MouseEvent, MouseEventKind};

use super::{App, Search};
use crate::composer::Subject;
use crate::keys::{Action, Key};
use crate::panels::{options, prompt_search, side, suggestions};
use crate::terminal::{Input, Terminal};
use crate::transcript::Look;
use crate::{platform, widgets};

/// A second press counts as one with the first for this long.
const SECOND_PRESS: Duration = Duration::from_secs(2);
const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn on_input(&mut self, input: Input) {
        match input {
            Input::Key(event) => self.on_key(self.keymap.resolve(event)),
            Input::Paste(text) => match (self.panels.top(), &mut self.search) {
                (Some(panel), _) => panel.on_paste(&text),
                (None, Some(search)) => {
                    search.editor.insert_line(&text);
                    self.find(true, true);
                }
                (None, None) => self.change_draft(|app| app.paste(&text)),
            },
            Input::Mouse(mouse) => self.on_mouse(mouse),
            Input::Focus(focused) => self.focused = focused,
            Input::Resize | Input::Background(_) => {}
        }
    }

    fn on_key(&mut self, key: Key) {
        let now = Instant::now();
        let previous = self.last_key.replace((key, now)).filter(|(_, then)| now - *then < SECOND_PRESS);
        self.flash = None;
        match self.panels.top() {
            _ if key.is(Action::Suspend) => self.handover = Some(Box::new(platform::suspend)),
            _ if key.is(Action::Redraw) => self.repaint = true,
            // The mode can change while an approval waits, which may make the approval needless.
            Some(_) if self.chat.is_waiting() && self.on_mode_key(key) => {}
            Some(panel) => {
                panel.on_key(key);
                // Closing a panel is no first press of Esc or Ctrl+C.
                self.last_key.take_if(|_| key.cancels());
            }
            None if self.search.is_some() => self.on_search_key(key),
            None if self.on_view_key(key) || self.on_mode_key(key) => {}
            None => self.change_draft(|app| {
                if !app.on_completion_key(key) {
                    app.on_composer_key(key, previous.map(|(key, _)| key));
                }
            }),
        }
    }

    fn on_mode_key(&mut self, key: Key) -> bool {
        match key {
            _ if key.is(Action::CycleMode) => options::cycle_mode(self),
            _ if key.is(Action::FullAccess) => options::toggle_full_access(self),
            _ => return false,
        }
        true
    }

    fn on_view_key(&mut self, key: Key) -> bool {
        let reading = self.details && self.draft.is_empty();
        match key {
            _ if key.is(Action::Details) => self.show_details(!self.details),
            _ if key.is(Action::Todos) => self.todos_open = !self.todos_open,
            _ if key.is(Action::Find) => {
                self.details |= !self.prefers_fullscreen();
                self.search = Some(Search::default());
            }
            _ if !self.is_fullscreen() => return false,
            _ if key.is(Action::PageUp) => self.scroll(-self.viewport.page()),
            _ if key.is(Action::PageDown) => self.scroll(self.viewport.page()),
            _ if reading && key.is(Action::Up) => self.scroll(-1),
            _ if reading && key.is(Action::Down) => self.scroll(1),
            _ if self.draft.is_empty() && key.code == KeyCode::Home => self.drag(0),
            _ if self.draft.is_empty() && key.code == KeyCode::End => self.viewport.follow(),
            _ => return false,
        }
        true
    }

    fn on_completion_key(&mut self, key: Key) -> bool {
        let Some(completion) = &mut self.completion else { return false };
        match (widgets::stepped(completion.selected, completion.suggestions.len(), key), completion.word.subject) {
            (Some(next), _) => completion.selected = next,
            _ if key.is(Action::Interrupt) => (self.completion, self.last_key) = (None, None),
            _ if key.is(Action::Complete) => self.accept_suggestion(),
            (_, Subject::File) if key.is(Action::Submit) => self.accept_suggestion(),
            (_, Subject::Command) if key.is(Action::Submit) || key.is(Action::Queue) => {
                self.accept_suggestion();
                return false;
            }
            _ => return false,
        }
        true
    }

    fn on_composer_key(&mut self, key: Key, previous: Option<Key>) {
        let again = |action| previous.is_some_and(|previous| previous.is(action));
        match key {
            _ if key.is(Action::Submit) => self.submit(false),
            _ if key.is(Action::Queue) => self.submit(true),
            _ if key.is(Action::Newline) => self.draft.editor.insert("\n"),
            _ if key.is(Action::Recall) => self.recall(),
            _ if key.is(Action::Complete) => match suggestions::shown(self) {
                Some(message) => self.draft.editor.set(&message),
                None => self.complete_shell_word(),
            },
            _ if key.is(Action::Interrupt) => self.escape(again(Action::Interrupt)),
            _ if key.is(Action::Clear) => self.clear(again(Action::Clear)),
            _ if key.is(Action::Quit) && self.draft.is_empty() => self.run_command("quit"),
            _ if key.is(Action::SwitchSide)
                && (!key.is(Action::Undo) || (self.side.is_some() && self.draft.is_empty())) =>
            {
                side::switch(self);
            }
            _ if key.is(Action::SearchHistory) => self.spawn(prompt_search::search),
            _ if key.is(Action::ExternalEditor) => self.edit_draft(),
            _ if key.is(Action::PasteImage) => self.paste_clipboard(),
            _ if key.is(Action::Up) => self.move_up(true),
            _ if key.is(Action::Down) => self.move_up(false),
            _ => _ = self.draft.editor.on_key(key),
        }
    }

    fn escape(&mut self, again: bool) {
        if self.shown_image().is_some() {
            self.preview_hidden = true;
        } else if self.details && !self.prefers_fullscreen() {
            self.show_details(false);
        } else if self.chat.is_busy() {
            self.interrupt();
        } else if again && self.draft.is_empty() {
            self.run_command("edit");
        } else {
            return self.viewport.follow();
        }
        self.last_key = None;
    }

    fn clear(&mut self, again: bool) {
        if self.draft.is_empty() && side::is_in_view(self) {
            self.last_key = None;
            return side::close(self);
        }
        // If the first press only cleared the draft, the second is the first that the turn hears of.
        let is_unaware = self.chat.is_in_turn() && !self.chat.stopping;
        if again && !is_unaware {
            return self.quit();
        }
        if self.draft.is_empty() || self.chat.shell.is_some() {
            self.interrupt();
            self.flash(format!("{} again to quit", self.keymap.label(Action::Clear)));
        } else {
            self.history.add(&self.draft.text());
            self.draft.editor.set("");
            self.flash(format!("{} brings the draft back", self.keymap.label(Action::Undo)));
        }
    }

    /// Past the first or last row, the arrows go through earlier prompts.
    fn move_up(&mut self, up: bool) {
        if !self.draft.move_rows(if up { -1 } else { 1 }, Terminal::size().width.saturating_sub(2))
            && let Some(text) = self.history.step(up, &self.draft)
        {
            self.draft.editor.set(text);
            // A menu that opened now would take the arrows.
            self.word = self.word_at_caret();
            self.completion = None;
        }
    }

    fn on_search_key(&mut self, key: Key) {
        let Some(search) = &mut self.search else { return };
        match key {
            _ if key.cancels() => (self.search, self.last_key) = (None, None),
            _ if key.is(Action::Submit) || key.is(Action::Up) || key.is(Action::Find) => self.find(true, false),
            _ if key.is(Action::Down) => self.find(false, false),
            _ if search.editor.on_key(key) => self.find(true, true),
            _ => _ = self.on_view_key(key),
        }
    }

    fn find(&mut self, earlier: bool, afresh: bool) {
        let Some(search) = &mut self.search else { return };
        if afresh {
            self.viewport.follow();
        }
        let look = look(self.details, &self.cwd);
        let query = search.editor.text();
        search.missed = !query.is_empty() && !self.viewport.find(&self.chat.transcript, look, query, earlier);
    }

    fn on_mouse(&mut self, mouse: MouseEvent) {
        let on_scrollbar = usize::from(mouse.column) + 2 >= Terminal::size().width;
        let (rows, arrow) = match mouse.kind {
            MouseEventKind::ScrollUp => (-WHEEL_ROWS, KeyCode::Up),
            MouseEventKind::ScrollDown => (WHEEL_ROWS, KeyCode::Down),
            MouseEventKind::Down(MouseButton::Left) | MouseEventKind::Drag(MouseButton::Left) => {
                if mouse.kind == MouseEventKind::Down(MouseButton::Left) {
                    self.dragging = on_scrollbar;
                }
                if self.dragging {
                    self.drag(mouse.row.into());
                }
                return;
            }
            _ => return,
        };
        match self.panels.top().filter(|panel| panel.fills_screen()) {
            Some(panel) => (0..WHEEL_ROWS).for_each(|_| panel.on_key(self.keymap.resolve(KeyEvent::from(arrow)))),
            None => self.scroll(rows),
        }
    }

    fn scroll(&mut self, rows: isize) {
        let look = look(self.details, &self.cwd);
        self.viewport.scroll(&self.chat.transcript, look, rows);
    }

    fn drag(&mut self, row: usize) {
        let look = look(self.details, &self.cwd);
        self.viewport.drag(&self.chat.transcript, look, row);
    }
}

fn look(details: bool, cwd: &Path) -> Look<'_> {
    Look { width: Terminal::size().width, details, cwd }
}

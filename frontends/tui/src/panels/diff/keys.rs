//! What the keys of the review screen do.

use mcode_client::changes::Place;
use mcode_language::t;
use mcode_protocol::ext::changes::{ChangeScope, Hunk, HunkState};

use super::screen::{Event, Mode, Purpose, Screen};
use crate::keys::{Action, Key, KeyCode};
use crate::terminal::Size;
use crate::widgets::{Body, Panel, PanelView};

const MIN_WIDTH_FOR_ALL_HINTS: usize = 70;
const MAX_HINTS_WHEN_NARROW: usize = 6;

impl Panel for Screen {
    type Event = Event;

    fn on_key(&mut self, key: Key) -> Option<Event> {
        self.warning = None;
        match std::mem::replace(&mut self.mode, Mode::Browse) {
            Mode::Browse => return self.on_browse_key(key),
            Mode::Search { .. } if key.code == KeyCode::Enter => {}
            Mode::Search { origin } => {
                self.mode = Mode::Search { origin };
                if key.is(Action::Down) || key.is(Action::Up) {
                    self.go_to_adjacent_match(key.is(Action::Down));
                } else if self.query.on_key(key) {
                    self.restart_search(origin);
                }
            }
            Mode::Comment { mut comment, mut editor } => {
                if key.is(Action::Newline) {
                    editor.insert("\n");
                } else if key.code == KeyCode::Enter {
                    comment.text = editor.text().trim().to_owned();
                    self.selection_start = None;
                    return Some(Event::Comment(comment));
                } else {
                    editor.on_key(key);
                }
                self.mode = Mode::Comment { comment, editor };
            }
            Mode::Confirm(place) if key.code == KeyCode::Enter => {
                self.advance_past(place);
                let state = HunkState::Undone;
                return Some(Event::Decide { listing: self.listing, place, state, is_confirmed: true });
            }
            Mode::Confirm(_) => {}
            Mode::Help(mut body) => {
                if key.is(Action::Up) || key.is(Action::Down) {
                    body.scroll(if key.is(Action::Up) { -1 } else { 1 });
                } else if !body.try_page_key(key) {
                    return None;
                }
                self.mode = Mode::Help(body);
            }
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<Event> {
        match self.mode {
            Mode::Comment { ref mut editor, .. } => editor.insert(text),
            Mode::Search { origin } => {
                self.query.insert_as_one_line(text);
                self.restart_search(origin);
            }
            _ => {}
        }
        None
    }

    fn on_escape(&mut self) -> bool {
        self.warning = None;
        match std::mem::replace(&mut self.mode, Mode::Browse) {
            Mode::Browse if self.selection_start.take().is_some() => {}
            Mode::Browse if self.query.text().is_empty() => return false,
            Mode::Browse => self.clear_search(),
            Mode::Search { origin } => {
                self.clear_search();
                self.cursor = origin;
            }
            Mode::Comment { .. } | Mode::Confirm(_) | Mode::Help(_) => {}
        }
        true
    }

    fn fills_screen(&self) -> bool {
        true
    }

    fn view(&mut self, size: Size) -> PanelView {
        self.draw(size)
    }
}

impl Screen {
    fn on_browse_key(&mut self, key: Key) -> Option<Event> {
        if self.try_move_key(key) {
            return None;
        }
        match (key.character(), &self.purpose) {
            (Some('q'), _) => return Some(Event::Close),
            (Some('?' | '？'), _) => self.mode = Mode::Help(Body::table(self.help())),
            (Some('/' | '／' | '、'), _) => self.start_search(),
            _ if key.is(Action::Find) => self.start_search(),
            (_, Purpose::Preview { action: Some(_), .. }) if key.code == KeyCode::Enter => return Some(Event::Accept),
            (_, Purpose::Preview { .. }) => {}
            (_, &Purpose::Review(scope)) => return self.on_review_key(key, scope),
        }
        None
    }

    /// Returns `false` for a key that does not move the cursor.
    fn try_move_key(&mut self, key: Key) -> bool {
        let is_hunk = |place: &Place| place.hunk.is_some();
        let file = self.place().map_or(0, |place| place.file);
        let is_other_file = |place: &Place| place.hunk.is_none() && place.file != file;
        match (key.code, key.character()) {
            _ if key.is(Action::Down) => self.move_by(1),
            _ if key.is(Action::Up) => self.move_by(-1),
            _ if key.is(Action::PageDown) => self.turn_page(1),
            _ if key.is(Action::PageUp) => self.turn_page(-1),
            _ if key.matches("shift+tab") => self.go_to_heading(-1, is_hunk),
            (_, Some('j')) => self.move_by(1),
            (_, Some('k')) => self.move_by(-1),
            (_, Some(' ')) => self.turn_page(1),
            (KeyCode::Home, _) | (_, Some('g')) => self.move_by(isize::MIN),
            (KeyCode::End, _) | (_, Some('G')) => self.move_by(isize::MAX),
            (KeyCode::Tab, _) | (_, Some(']')) => self.go_to_heading(1, is_hunk),
            (_, Some('[')) => self.go_to_heading(-1, is_hunk),
            (KeyCode::Right, _) | (_, Some('l')) => self.go_to_heading(1, is_other_file),
            (KeyCode::Left, _) | (_, Some('h')) => self.go_to_heading(-1, is_other_file),
            (_, Some(letter @ ('n' | 'N'))) => self.go_to_adjacent_match(letter == 'n'),
            _ => return false,
        }
        true
    }

    fn on_review_key(&mut self, key: Key, scope: ChangeScope) -> Option<Event> {
        let whole_file = |place: Place| Place { hunk: None, line: None, ..place };
        match key.character()? {
            '1' => Some(Event::Load(ChangeScope::Turn)),
            '2' => Some(Event::Load(ChangeScope::Session)),
            '3' => Some(Event::Load(ChangeScope::WorkingTree)),
            'r' => Some(Event::Load(scope)),
            'u' => Some(Event::TakeBack),
            's' => Some(Event::Send),
            'y' => self.decide(self.place()?, HunkState::Kept),
            'Y' => self.decide(whole_file(self.place()?), HunkState::Kept),
            'x' => self.decide(self.place()?, HunkState::Undone),
            'X' => self.decide(whole_file(self.place()?), HunkState::Undone),
            'v' => {
                let starts_selection = self.selection_start.is_none() && self.place()?.line.is_some();
                self.selection_start = starts_selection.then_some(self.cursor);
                None
            }
            'c' => {
                self.edit_comment(self.review.comment_on(self.selection())?);
                None
            }
            _ => None,
        }
    }

    fn decide(&mut self, place: Place, state: HunkState) -> Option<Event> {
        let hunks = self.review.hunks(place);
        let may_discard_edits = |hunk: &Hunk| hunk.has_other_edits && hunk.state != HunkState::Undone;
        if state == HunkState::Undone && hunks.iter().any(may_discard_edits) {
            self.mode = Mode::Confirm(place);
            return None;
        }
        if hunks.iter().any(|hunk| hunk.state != state) {
            self.advance_past(place);
        }
        Some(Event::Decide { listing: self.listing, place, state, is_confirmed: false })
    }

    fn start_search(&mut self) {
        self.clear_search();
        self.mode = Mode::Search { origin: self.cursor };
    }

    fn clear_search(&mut self) {
        self.query.set_text("");
        self.matches.clear();
    }

    fn restart_search(&mut self, origin: usize) {
        self.matches = self.review.search(self.query.text());
        self.cursor = origin;
        self.move_by(0);
        self.go_to_match(origin, 1);
    }

    fn go_to_adjacent_match(&mut self, is_forward: bool) {
        if is_forward { self.go_to_match(self.cursor + 1, 1) } else { self.go_to_match(self.cursor, -1) }
    }

    /// The keys that matter most come first. A small screen leaves the others to `?`.
    pub fn hints(&self, size: Size) -> Vec<String> {
        let mut hints = match (&self.mode, &self.purpose) {
            (Mode::Search { .. }, _) => vec![t!("Enter done"), t!("↑↓ other matches"), t!("Esc cancel")],
            (Mode::Comment { .. }, _) => vec![t!("Enter save"), t!("Ctrl+J new line"), t!("Esc cancel")],
            (Mode::Confirm(_), _) => vec![t!("Enter undo it"), t!("Esc cancel")],
            (Mode::Help(_), _) => vec![t!("Esc back")],
            (Mode::Browse, Purpose::Preview { .. }) => {
                vec![t!("Esc back"), t!("Tab hunk"), t!("←→ file"), t!("/ search"), t!("? keys")]
            }
            (Mode::Browse, Purpose::Review(_)) => vec![
                t!("y keep"),
                t!("x undo"),
                t!("c comment"),
                t!("? keys"),
                t!("Esc close"),
                t!("u take back"),
                t!("Tab hunk"),
                t!("←→ file"),
                t!("Y X whole file"),
                t!("/ search"),
            ],
        };
        if size.width < MIN_WIDTH_FOR_ALL_HINTS {
            hints.truncate(MAX_HINTS_WHEN_NARROW);
        }
        if matches!(self.mode, Mode::Browse) && !self.review.comments().is_empty() {
            hints.insert(0, t!("s send comments"));
        }
        let mut hints: Vec<_> = hints.into_iter().map(str::to_owned).collect();
        if let Mode::Browse = self.mode
            && let Purpose::Preview { action: Some(action), .. } = &self.purpose
        {
            hints.insert(0, format!("Enter {action}"));
        }
        hints
    }

    fn help(&self) -> Vec<(&'static str, &'static str)> {
        let deciding = [
            ("y  Y", t!("Keep the hunk, or the rest of the file")),
            ("x  X", t!("Undo the hunk, or the file. Again puts it back")),
            ("u", t!("Take back the last decision")),
            ("c", t!("Comment on the line, or edit its comment")),
            ("v", t!("Select several lines to comment on")),
            ("s", t!("Send the comments as the next prompt")),
            ("1 2 3", t!("This turn, the session, the working tree")),
            ("r", t!("Read the changes again")),
        ];
        let moving = [
            ("↑ ↓  j k", t!("Previous or next line")),
            ("Tab  [ ]", t!("Next or previous hunk")),
            ("← →  h l", t!("Previous or next file")),
            ("PgUp PgDn", t!("Previous or next page")),
            ("Home End", t!("Top or bottom")),
            ("/  n N", t!("Search lines and file names; next or previous match")),
            ("Esc  q", t!("Close the screen")),
        ];
        let is_review = matches!(self.purpose, Purpose::Review(_));
        if is_review { [&deciding[..], &moving].concat() } else { moving.to_vec() }
    }
}

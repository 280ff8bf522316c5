//! The board's screen: the rows, and under them a line to type a task or a message in.

use mcode_client::board::{Board, Group};
use mcode_language::t;
use mcode_protocol::ext::board::BoardRow;
use mcode_protocol::v2::SessionId;

use super::rows;
use crate::editor::Editor;
use crate::keys::{Action, Key};
use crate::style;
use crate::terminal::Size;
use crate::text::{self, Row, span};
use crate::widgets::{Panel, PanelView, move_selection};

const MAX_INPUT_ROWS: usize = 4;
const MAX_NOTICE_ROWS: usize = 3;
const SESSIONS_PER_PAGE: usize = 8;

pub enum BoardEvent {
    Open(SessionId),
    Review(SessionId),
    Answer(SessionId),
    Stop(Box<BoardRow>),
    Submit { text: String, recipient: Recipient },
}

pub enum Recipient {
    NewSession { in_worktree: bool },
    Session(SessionId),
}

/// Whom Enter sends the typed text to.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    NewSession,
    NewWorktree,
    Selected,
}

pub struct BoardPanel {
    board: Board,
    /// The session that is in view behind the board.
    in_view: Option<SessionId>,
    /// The selection follows its session from group to group. Until the user moves it, it is on the first row.
    selected: Option<SessionId>,
    input: Editor,
    target: Target,
    notice: Option<Row>,
    is_loaded: bool,
    /// `false` while a question is on its way to the screen.
    pub takes_keys: bool,
}

impl Default for BoardPanel {
    fn default() -> Self {
        Self {
            board: Board::default(),
            in_view: None,
            selected: None,
            input: Editor::default(),
            target: Target::NewSession,
            notice: None,
            is_loaded: false,
            takes_keys: true,
        }
    }
}

impl BoardPanel {
    pub fn set_board(&mut self, board: Board, in_view: Option<SessionId>) {
        self.board = board;
        self.in_view = in_view;
        // A row that moves to the top must not take the selection from under a key that is about to be pressed.
        if self.is_loaded && self.selected.is_none() {
            self.select(0);
        }
    }

    pub fn set_loaded(&mut self) {
        self.is_loaded = true;
    }

    pub fn show_note(&mut self, text: &'static str) {
        self.notice = Some(text::row(text, style::DIM));
    }

    pub fn show_error(&mut self, text: impl Into<String>) {
        self.notice = Some(text::row(text.into(), style::BAD));
    }

    pub fn on_sent(&mut self, session_id: SessionId) {
        self.notice = None;
        // A message that is being typed keeps its recipient.
        if self.target != Target::Selected {
            self.selected = Some(session_id);
        }
    }

    /// Puts text that could not be sent in front of what has been typed since.
    pub fn put_back(&mut self, text: &str) {
        self.input.set_text(format!("{text} {}", self.input.text()).trim_end());
    }

    /// Moves on from `answered` to another session that needs the user, if there is one.
    pub fn select_next_asking(&mut self, answered: &SessionId) {
        let is_next = |row: &&BoardRow| Group::of(row) == Group::NeedsYou && row.session_id != *answered;
        if let Some(index) = self.board.rows().iter().position(is_next) {
            self.select(index);
        }
    }

    /// Returns `None` if the selected session has no row now. No other may then get a key that was meant for it.
    fn selected_index(&self) -> Option<usize> {
        let Some(selected) = &self.selected else { return Some(0) };
        self.board.rows().iter().position(|row| row.session_id == *selected)
    }

    fn selected_row(&self) -> Option<&BoardRow> {
        self.board.rows().get(self.selected_index()?).copied()
    }

    fn select(&mut self, index: usize) {
        let rows = self.board.rows();
        self.selected = rows.get(index).or(rows.last()).map(|row| row.session_id.clone());
    }

    fn next_target(&self) -> Target {
        match self.target {
            Target::NewSession => Target::NewWorktree,
            Target::NewWorktree if self.selected_row().is_some() => Target::Selected,
            _ => Target::NewSession,
        }
    }

    fn on_enter(&mut self) -> Option<BoardEvent> {
        let text = self.input.text().trim().to_owned();
        if text.is_empty() {
            let row = self.selected_row()?;
            let session_id = row.session_id.clone();
            let is_asking = Group::of(row) == Group::NeedsYou;
            return Some(if is_asking { BoardEvent::Answer(session_id) } else { BoardEvent::Open(session_id) });
        }
        let recipient = match self.target {
            Target::NewSession => Recipient::NewSession { in_worktree: false },
            Target::NewWorktree => Recipient::NewSession { in_worktree: true },
            Target::Selected => Recipient::Session(self.selected_row()?.session_id.clone()),
        };
        self.input.set_text("");
        Some(BoardEvent::Submit { text, recipient })
    }

    /// Says whom the typed text goes to.
    fn target_row(&self, width: usize) -> Row {
        let label = match (self.target, self.selected_row()) {
            (Target::Selected, Some(row)) => t!("Message to “{title}”", title = row.title),
            (Target::Selected, None) => t!("Select a session to message").to_owned(),
            (Target::NewWorktree, _) => t!("New session in a worktree of its own").to_owned(),
            (Target::NewSession, _) => t!("New session").to_owned(),
        };
        let label = text::truncate(&text::row(label, style::ACCENT), width.saturating_sub(4));
        let rest = "─".repeat(width.saturating_sub(text::spans_width(&label.spans) + 3));
        [span("─ ", style::RULE)].into_iter().chain(label).chain([span(format!(" {rest}"), style::RULE)]).collect()
    }

    fn hints(&self) -> Vec<String> {
        let mut hints = Vec::new();
        match self.selected_row().map(Group::of) {
            _ if !self.input.text().is_empty() && self.target == Target::Selected => hints.push(t!("Enter send")),
            _ if !self.input.text().is_empty() => hints.push(t!("Enter start")),
            Some(Group::NeedsYou) => hints.extend([t!("Enter answer"), t!("→ open"), t!("Ctrl+X stop")]),
            Some(Group::Working) => hints.extend([t!("Enter open"), t!("Ctrl+X stop")]),
            Some(Group::Done) => hints.push(t!("Enter open")),
            None => {}
        }
        let lines = self.selected_row().and_then(|row| row.lines).unwrap_or_default();
        if lines.added + lines.removed > 0 && self.input.text().is_empty() {
            hints.push(t!("Ctrl+R review"));
        }
        hints.push(match self.next_target() {
            Target::NewSession => t!("Tab new session"),
            Target::NewWorktree => t!("Tab worktree"),
            Target::Selected => t!("Tab message"),
        });
        hints.push(if self.input.text().is_empty() { t!("Esc back") } else { t!("Esc clear") });
        hints.into_iter().map(String::from).collect()
    }
}

impl Panel for BoardPanel {
    type Event = BoardEvent;

    fn on_key(&mut self, key: Key) -> Option<BoardEvent> {
        if !self.takes_keys {
            return None;
        }
        self.notice = None;
        let index = self.selected_index().unwrap_or(0);
        match move_selection(index, self.board.rows().len(), key) {
            Some(next) => self.select(next),
            None if key.is(Action::PageUp) => self.select(index.saturating_sub(SESSIONS_PER_PAGE)),
            None if key.is(Action::PageDown) => self.select(index + SESSIONS_PER_PAGE),
            None if key.is(Action::Submit) => return self.on_enter(),
            None if key.is(Action::Newline) => self.input.insert("\n"),
            None if key.is(Action::Complete) => self.target = self.next_target(),
            None if key.matches("ctrl+x") => return Some(BoardEvent::Stop(Box::new(self.selected_row()?.clone()))),
            None if key.matches("ctrl+r") => return Some(BoardEvent::Review(self.selected_row()?.session_id.clone())),
            None if key.is(Action::Right) && self.input.text().is_empty() => {
                return Some(BoardEvent::Open(self.selected_row()?.session_id.clone()));
            }
            None => {
                self.input.on_key(key);
            }
        }
        None
    }

    fn on_paste(&mut self, text: &str) -> Option<BoardEvent> {
        self.input.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
        None
    }

    /// The first Esc only clears what is typed, which Undo brings back.
    fn on_escape(&mut self) -> bool {
        let has_text = !self.input.text().is_empty();
        self.input.set_text("");
        has_text
    }

    fn fills_screen(&self) -> bool {
        true
    }

    fn view(&mut self, size: Size) -> PanelView {
        let mut below: Vec<_> = self.notice.iter().flat_map(|notice| text::wrap(notice, size.width)).collect();
        below.truncate(MAX_NOTICE_ROWS);
        below.push(self.target_row(size.width));
        let placeholder = if self.target == Target::Selected { t!("Type a message") } else { t!("Type a task") };
        let input_height = (size.height / 4).clamp(1, MAX_INPUT_ROWS);
        let input = self.input.view_or_placeholder(placeholder, size.width.saturating_sub(2), input_height);
        let height = size.height.saturating_sub(below.len() + input.rows.len());
        let mut rows = rows::list(&self.board, self.selected_index(), self.in_view.as_ref(), Size { height, ..size });
        if rows.is_empty() && self.is_loaded {
            rows.push(text::row(t!("No sessions yet."), style::DIM));
        }
        rows.resize(height, Row::default());
        rows.extend(below);
        let caret = input.caret.offset_by(rows.len(), 2);
        rows.extend(text::with_marker(span("› ", style::SELECTED), input.rows));
        PanelView { title: rows::title(&self.board), rows, caret: Some(caret), hints: self.hints(), border: None }
    }
}

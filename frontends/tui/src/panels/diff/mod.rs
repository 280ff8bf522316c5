//! `/diff`: reviewing what changed. The same screen previews a rewind or an apply.

mod keys;
mod screen;
mod view;

use mcode_language::{t, translate};
use mcode_protocol::Error;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::changes::{
    self, ChangeScope, Changes, Decide, Decision, FileDiff, HunkState, ListChanges, SaveComment,
};
use mcode_protocol::v2::SessionId;

use self::screen::{Event, Screen};
use crate::widgets::OpenPanel;
use crate::{FlowResult, Ui};

/// How many decisions can be taken back one after another.
const MAX_TAKE_BACKS: usize = 1000;

pub async fn show(ui: Ui, argument: String) -> FlowResult {
    let scope = match argument.to_lowercase().as_str() {
        "" => None,
        "turn" => Some(ChangeScope::Turn),
        "session" => Some(ChangeScope::Session),
        "tree" => Some(ChangeScope::WorkingTree),
        _ => return Err(t!("/diff takes nothing, `turn`, `session` or `tree`").into()),
    };
    let session_id = ui.session_id().await;
    let changes = list(&ui, &session_id, scope).await.map_err(|error| translate(&error.message).into_owned())?;
    if scope.is_none() && changes.files.is_empty() && changes.comments.is_empty() {
        let gaps = changes.not_covered.iter().map(|sentence| translate(sentence));
        let lines: Vec<_> = [t!("There are no changes to review.").into()].into_iter().chain(gaps).collect();
        ui.note(&lines.join("\n"));
        return Ok(());
    }
    let scope = changes.scope;
    let screen = ui.open(Screen::review(changes));
    let mut flow = ReviewFlow { ui, session_id, scope, screen, take_backs: Vec::new(), undone_hunks: 0 };
    while let Some(event) = flow.screen.next().await {
        match flow.handle(event).await {
            Ok(Next::Stay) => {}
            Ok(Next::Close) => break,
            Err(error) => flow.screen.update(|screen| screen.warn(translate(&error.message))),
        }
    }
    flow.report();
    Ok(())
}

/// Shows `files` without offering to change them, and after them `notes` about what they lack. Returns `true` if the
/// user presses Enter for `action`.
pub async fn preview(ui: &Ui, title: &str, files: Vec<FileDiff>, notes: &[String], action: Option<&str>) -> bool {
    matches!(ui.ask(Screen::preview(title, files, notes, action)).await, Some(Event::Accept))
}

async fn list(ui: &Ui, session_id: &SessionId, scope: Option<ChangeScope>) -> Result<Changes, Error> {
    ui.call(changes::LIST, ListChanges { session_id: session_id.clone(), scope }).await
}

enum Next {
    Stay,
    Close,
}

/// The decisions that take back an earlier one.
struct TakeBack {
    path: String,
    decisions: Vec<Decision>,
}

struct ReviewFlow {
    ui: Ui,
    session_id: SessionId,
    scope: ChangeScope,
    screen: OpenPanel<Screen>,
    take_backs: Vec<TakeBack>,
    /// How many more hunks are undone than when the screen opened.
    undone_hunks: usize,
}

impl ReviewFlow {
    async fn handle(&mut self, event: Event) -> Result<Next, Error> {
        let session_id = self.session_id.clone();
        match event {
            Event::Load(scope) => {
                let changes = list(&self.ui, &session_id, Some(scope)).await?;
                if std::mem::replace(&mut self.scope, scope) != scope {
                    self.take_backs.clear();
                }
                self.screen.update(|screen| screen.load(changes));
            }
            Event::Decide { listing, place, state, is_confirmed } => {
                let toggle = |screen: &mut Screen| {
                    // The key may have been pressed while another listing was on its way.
                    let review = (screen.listing == listing).then_some(&screen.review)?;
                    Some((review.files()[place.file].path.clone(), review.toggle(place, state)))
                };
                let Some((path, decisions)) = self.screen.update(toggle) else { return Ok(Next::Stay) };
                let previous = self.decide(&path, &decisions, is_confirmed).await;
                let previous = previous.inspect_err(|_| self.screen.update(|screen| screen.go_to(place)))?;
                self.take_backs.drain(..self.take_backs.len().saturating_sub(MAX_TAKE_BACKS));
                self.take_backs.push(TakeBack { path, decisions: previous });
            }
            Event::TakeBack => self.take_back().await?,
            Event::Comment(comment) => {
                let saved = self.ui.call(changes::COMMENT, SaveComment { session_id, comment: comment.clone() }).await;
                let saved = saved.inspect_err(|_| self.screen.update(|screen| screen.edit_comment(comment)))?;
                self.screen.update(|screen| screen.review.set_comments(saved.comments));
            }
            Event::Send => {
                if self.screen.update(|screen| screen.review.comments().is_empty()) {
                    self.screen.update(|screen| screen.warn(t!("There is no comment yet. Press c on a line.")));
                    return Ok(Next::Stay);
                }
                let prompt = self.ui.call(changes::TAKE_COMMENTS, InSession { session_id }).await?;
                self.screen.update(|screen| screen.review.set_comments(Vec::new()));
                self.ui.send_text(prompt.text);
                return Ok(Next::Close);
            }
            Event::Accept | Event::Close => return Ok(Next::Close),
        }
        Ok(Next::Stay)
    }

    async fn take_back(&mut self) -> Result<(), Error> {
        let Some(last) = self.take_backs.pop() else {
            self.screen.update(|screen| screen.warn(t!("There is no decision to take back.")));
            return Ok(());
        };
        // The user has agreed to these states before.
        let is_confirmed = true;
        let outcome = self.decide(&last.path, &last.decisions, is_confirmed).await;
        self.screen.update(|screen| screen.go_to_hunk(&last.path, &last.decisions));
        if outcome.is_err() {
            self.take_backs.push(last);
        }
        outcome.map(drop)
    }

    /// Returns the decisions that take these back.
    async fn decide(&mut self, path: &str, decisions: &[Decision], is_confirmed: bool) -> Result<Vec<Decision>, Error> {
        let request = Decide {
            session_id: self.session_id.clone(),
            scope: self.scope,
            path: path.to_owned(),
            decisions: decisions.to_vec(),
            discard_other_edits: is_confirmed,
        };
        let decided = self.ui.call(changes::DECIDE, request).await?;
        self.screen.update(|screen| {
            let before = screen.review.count(HunkState::Undone);
            screen.review.record(path, decisions);
            self.undone_hunks = (self.undone_hunks + screen.review.count(HunkState::Undone)).saturating_sub(before);
        });
        Ok(decided.previous)
    }

    /// Leaves in the transcript what the user may need later.
    fn report(&self) {
        if self.undone_hunks > 0 {
            self.ui.note(&t!("Hunks undone: {count}. /diff can put them back.", count = self.undone_hunks));
        }
        let comments = self.screen.update(|screen| screen.review.comments().len());
        if comments > 0 {
            self.ui
                .note(&t!("Comments not sent yet: {count}. They are saved; s in /diff sends them.", count = comments));
        }
    }
}

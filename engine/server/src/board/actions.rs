//! What a client can do to a live session without joining it.

use std::sync::Arc;

use async_trait::async_trait;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::session::{Delivery, PromptMeta, Steer};
use mcode_protocol::{Empty, Error, ErrorKind, v2};
use mcode_session::{Approval, Client, ClientId, Decision, Editor, Form, FormResponse, Session, SessionEvent};

use super::Board;
use super::rows::{family, open_questions};
use crate::acp;
use crate::lifetime::{self, VisitGuard};
use crate::link::{Link, new_client_id, wire_error};

fn live_session(link: &Link, id: &v2::SessionId) -> Result<Arc<Session>, Error> {
    let id = link.stored_session_id(id.0.clone())?;
    lifetime::find_live(link.engine(), &id).ok_or_else(|| {
        let message = format!("session {id} is not open in any engine; resume it first");
        Error::new(ErrorKind::UnknownSession, message).with("sessionId", id.as_str())
    })
}

pub(super) async fn send(link: Arc<Link>, request: Steer) -> Result<Empty, Error> {
    let session = live_session(&link, &request.session_id)?;
    let submission = acp::submission(request.prompt, PromptMeta { delivery: Delivery::Steer, ..Default::default() })?;
    let starts_turn = !session.is_running();
    let mut changes = Board::of(link.engine()).changed.subscribe();
    // Dropping the receiver would withdraw the prompt, so a task keeps that.
    let entered = tokio::spawn(acp::entered(session.submit(submission).map_err(wire_error)?.entered));
    // A running turn takes the prompt at its next step, which may be far off. So may the answer to a question that the
    // prompt itself raises, as a mention of a file outside the workspace does.
    let asks = async { while session.open_questions().is_empty() && changes.changed().await.is_ok() {} };
    if starts_turn {
        tokio::select! {
            outcome = entered => drop(outcome.map_err(Error::internal)??),
            () = asks => {}
        }
    }
    Ok(Empty {})
}

pub(super) async fn interrupt(link: Arc<Link>, request: InSession) -> Result<Empty, Error> {
    let session = live_session(&link, &request.session_id)?;
    for member in family(&session, &link.engine().open_sessions()) {
        member.cancel();
    }
    Ok(Empty {})
}

pub(super) async fn answer(link: Arc<Link>, request: InSession) -> Result<Empty, Error> {
    let session = live_session(&link, &request.session_id)?;
    let mut changes = Board::of(link.engine()).changed.subscribe();
    let questions = || open_questions(&session, &link.engine().open_sessions());
    let asked = questions();
    let _closes_if_abandoned = VisitGuard::new(&link, &session);
    let visitor = Arc::new(Visitor { id: new_client_id(), link: link.clone() });
    // A client that has joined the session was sent its questions already.
    if !session.audience.contains(link.id()) {
        session.audience.attach(visitor.clone());
    }
    let _leave = scopeguard::guard(visitor.id, |id| session.audience.detach(id));
    while questions().iter().any(|open| asked.iter().any(|question| Arc::ptr_eq(open, question))) {
        tokio::select! {
            _ = changes.changed() => {}
            () = link.peer.ended() => break,
        }
    }
    Ok(Empty {})
}

/// A client that is asked a session's questions, and sent nothing else of it.
struct Visitor {
    id: ClientId,
    link: Arc<Link>,
}

#[async_trait]
impl Client for Visitor {
    fn id(&self) -> ClientId {
        self.id
    }

    fn notify(&self, _: &Session, _: SessionEvent<'_>) {}

    async fn caught_up(&self) {}

    async fn approve(&self, session: &Session, approval: &Approval) -> Option<Decision> {
        self.link.approve(session, approval).await
    }

    async fn fill_form(&self, session: &Session, form: &Form) -> Option<FormResponse> {
        self.link.fill_form(session, form).await
    }

    fn shows_unprompted_turns(&self) -> bool {
        true
    }

    fn editor(&self, _: &Session) -> Option<Arc<dyn Editor>> {
        None
    }
}

//! Asks a model a question outside a session's conversation: for a summary, a goal's check, advice or a suggestion.
//!
//! Invariant: a side question leaves nothing in the history. Its cost counts towards what the session has spent.

mod transcript;

use mcode_agent::Severity;
use mcode_model::{Content, Conversation, ErrorKind, Finish, Message, Model, ModelError, Options, Reply, StreamEvent};
pub use mcode_session::Purpose;
use mcode_session::Session;

pub use transcript::{Question, Transcript};

/// Sends one request that has only a system prompt and one message, and no tools.
pub async fn ask(
    session: &Session,
    model: &Model,
    purpose: Purpose,
    system_prompt: &str,
    message: String,
    options: &Options,
    on_event: &mut (dyn FnMut(StreamEvent<'_>) + Send),
) -> Result<Reply, ModelError> {
    // No later request extends this one, so writing it to the provider's cache would only cost more.
    let mut model = model.clone();
    model.quirks.cache_markers = false;
    let cache_key = format!("{}-aside", session.id);
    let mut conversation = Conversation::new(system_prompt.trim().into(), Vec::new(), cache_key);
    conversation.push(Message::User(vec![Content::Text(message)]));
    send(session, &model, purpose, &mut conversation, options, on_event).await
}

/// Gets a reply to `conversation`, with the session's workarounds, and counts its cost.
pub async fn send(
    session: &Session,
    model: &Model,
    purpose: Purpose,
    conversation: &mut Conversation,
    options: &Options,
    on_event: &mut (dyn FnMut(StreamEvent<'_>) + Send),
) -> Result<Reply, ModelError> {
    let options = Options { workarounds: session.workarounds(), ..options.clone() };
    let reply = model.respond(conversation, &options, on_event).await?;
    session.record_usage(purpose, model, reply.usage);
    Ok(reply)
}

/// A handler of stream events that shows the user retries and notices, but not the reply.
pub fn report_to_user(session: &Session) -> impl FnMut(StreamEvent<'_>) + Send {
    |event| match event {
        StreamEvent::Retry { reason, delay, .. } => {
            session.notify(Severity::Warning, format!("Retrying in {} s: {reason}", delay.as_secs()));
        }
        StreamEvent::Notice(text) => session.notify(Severity::Warning, text),
        StreamEvent::Text(_) | StreamEvent::Reasoning(_) | StreamEvent::CallStarted(_) | StreamEvent::CallDelta(_) => {}
    }
}

/// The text of `reply`. Fails if the model refused to answer, or gave no text.
pub fn answer_in(reply: &Reply) -> Result<String, ModelError> {
    let text = reply.text();
    if reply.finish == Finish::Refusal || text.trim().is_empty() {
        return Err(ModelError::new(ErrorKind::Rejected, format!("{} gave no answer; try again", reply.model)));
    }
    Ok(text.trim().into())
}

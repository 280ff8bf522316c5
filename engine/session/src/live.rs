//! What a running turn has shown but not yet stored, kept for a client that joins in the middle of it.

use mcode_agent::{Entry, Event, Intent, MessageId, Request};
use mcode_host::text::tail;

const KEPT_OUTPUT_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct Live {
    reply: Option<Draft>,
    calls: Vec<OpenCall>,
}

struct Draft {
    message: MessageId,
    thought: String,
    text: String,
}

struct OpenCall {
    request: Request,
    intent: Intent,
    /// Nothing until it runs.
    output: Option<String>,
}

impl Live {
    pub(crate) fn observe(&mut self, event: Event<'_>) {
        match event {
            Event::Text { message, text } => self.draft(message).text.push_str(text),
            Event::Thought { message, text } => self.draft(message).thought.push_str(text),
            Event::Retry { .. } => self.reply = None,
            Event::CallPending { request, intent } => {
                self.calls.push(OpenCall { request: request.clone(), intent: intent.clone(), output: None });
            }
            Event::CallRunning { call } => self.add_output(call, ""),
            Event::CallOutput { call, text } => self.add_output(call, text),
        }
    }

    pub(crate) fn stored(&mut self, entry: &Entry) {
        match entry {
            Entry::Reply { .. } => self.reply = None,
            Entry::Result(record) | Entry::InnerResult(record) => {
                self.calls.retain(|open| open.request.id != record.result.call_id);
            }
            _ => {}
        }
    }

    pub(crate) fn retell(&self, mut tell: impl FnMut(Event<'_>)) {
        if let Some(Draft { message, thought, text }) = &self.reply {
            if !thought.is_empty() {
                tell(Event::Thought { message, text: thought });
            }
            if !text.is_empty() {
                tell(Event::Text { message, text });
            }
        }
        for OpenCall { request, intent, output } in &self.calls {
            tell(Event::CallPending { request, intent });
            if let Some(text) = output {
                tell(Event::CallRunning { call: &request.id });
                tell(Event::CallOutput { call: &request.id, text });
            }
        }
    }

    fn draft(&mut self, message: &MessageId) -> &mut Draft {
        self.reply.take_if(|draft| draft.message != *message);
        let fresh = || Draft { message: message.clone(), thought: String::new(), text: String::new() };
        self.reply.get_or_insert_with(fresh)
    }

    fn add_output(&mut self, call: &str, text: &str) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.request.id == call) {
            let output = open.output.get_or_insert_default();
            output.push_str(text);
            output.drain(..output.len() - tail(output, KEPT_OUTPUT_BYTES).len());
        }
    }
}

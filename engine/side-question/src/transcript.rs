//! A conversation as plain text for another request to read. It has no tools, images or reasoning, so any model takes
//! it.

use mcode_agent::{History, MessageSource};
use mcode_host::text::abridge;
use mcode_model::{Block, Content, ErrorKind, Message, Model, ModelError, Options};
use mcode_session::Session;

/// The lengths to which tool calls and results are cut, tried in turn. They are the bulk of a transcript, and say the
/// least.
const TOOL_BYTES: [usize; 7] = [8192, 4096, 2048, 1024, 512, 256, 128];
const MAX_OUTPUT: u64 = 32_000;
/// How often a transcript is halved and sent again after the model refused it as too long.
const MAX_OVERFLOWS: u32 = 4;

pub struct Transcript(Vec<Line>);

struct Line {
    speaker: String,
    text: String,
    kind: LineKind,
}

#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    /// A tool call or its result, which are shortened first.
    Tool,
    Ordinary,
    /// The user's words or an earlier summary, which are kept when other lines have to go.
    Essential,
}

/// What a model is to do with a transcript.
pub struct Question<'a> {
    /// What the usage report counts it as.
    pub purpose: crate::Purpose,
    pub system: &'a str,
    /// Follows the transcript.
    pub ask: &'a str,
    /// The tokens that the transcript and the answer may take together.
    pub window: u64,
    /// Fewer attempts than usual, for when another model could take over.
    pub max_attempts: Option<u32>,
}

impl Transcript {
    pub fn of(history: &History) -> Self {
        let mut lines = Vec::new();
        let mut add = |speaker: &str, text: String, kind| {
            lines.push(Line { speaker: speaker.into(), text, kind });
        };
        for (message, source) in history.conversation().messages().iter().zip(history.sources()) {
            match (message, source) {
                (Message::User(content), MessageSource::Prompt(_)) => {
                    add("user", text_of(content), LineKind::Essential)
                }
                (Message::User(content), MessageSource::Compaction) => {
                    add("mcode", text_of(content), LineKind::Essential)
                }
                (Message::User(content), _) => add("mcode", text_of(content), LineKind::Ordinary),
                (Message::Result(result), _) => {
                    add(if result.is_error { "error" } else { "result" }, text_of(&result.content), LineKind::Tool);
                }
                (Message::Assistant(reply), _) => {
                    for block in &reply.blocks {
                        match block {
                            Block::Text { text, .. } => add("agent", text.clone(), LineKind::Ordinary),
                            Block::Call(call) => {
                                add(&format!("call {}", call.name), call.arguments.clone(), LineKind::Tool)
                            }
                            Block::Reasoning { .. } => {}
                        }
                    }
                }
            }
        }
        Self(lines)
    }

    pub fn whole(&self) -> String {
        self.0.iter().map(|line| line.render(usize::MAX)).collect()
    }

    /// The transcript in at most about `max_bytes`. Tool output is cut first, the oldest before the newest, and then
    /// the oldest lines are left out.
    pub fn within(&self, max_bytes: usize) -> String {
        let render = |line: &Line, tool_bytes: usize| {
            line.render(if line.kind == LineKind::Tool { tool_bytes.min(max_bytes / 4) } else { max_bytes / 4 })
        };
        let mut texts: Vec<String> = self.0.iter().map(|line| render(line, TOOL_BYTES[0])).collect();
        let mut size: usize = texts.iter().map(String::len).sum();
        let mut shorten = |shorter: &dyn Fn(&Line) -> Option<String>| {
            for (line, text) in self.0.iter().zip(&mut texts) {
                if size > max_bytes
                    && let Some(shorter) = shorter(line).filter(|shorter| shorter.len() < text.len())
                {
                    size -= text.len() - shorter.len();
                    *text = shorter;
                }
            }
        };
        for tool_bytes in TOOL_BYTES {
            shorten(&|line| (line.kind == LineKind::Tool).then(|| render(line, tool_bytes)));
        }
        shorten(&|line| (line.kind != LineKind::Essential).then(String::new));
        texts.dedup_by(|next, last| next.is_empty() && last.is_empty());
        let texts = texts.iter().map(|text| if text.is_empty() { "[… steps left out …]\n\n" } else { text });
        abridge(&texts.collect::<String>(), max_bytes + max_bytes / 8).into_owned()
    }

    /// Sends `model` as much of the transcript as fits, with the question, and returns the answer. Its cost is added to
    /// `session`'s.
    pub async fn ask(&self, session: &Session, model: &Model, question: Question<'_>) -> Result<String, ModelError> {
        let output = (question.window / 4).min(MAX_OUTPUT);
        let overhead = History::estimate_text(question.system) + History::estimate_text(question.ask);
        let mut max_bytes = History::bytes_in(question.window.saturating_sub(output + overhead).max(output) / 8 * 7);
        let options = Options { max_output: Some(output), max_attempts: question.max_attempts, ..Options::default() };
        let mut report = crate::report_to_user(session);
        let mut overflows = 0;
        let reply = loop {
            let text = self.within(max_bytes);
            let message = format!("<transcript>\n{text}</transcript>\n\n{}", question.ask);
            match crate::ask(session, model, question.purpose, question.system, message, &options, &mut report).await {
                Err(error) if error.kind() == ErrorKind::Overflow && overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    max_bytes = text.len() / 2;
                }
                outcome => break outcome?,
            }
        };
        crate::answer_in(&reply)
    }
}

impl Line {
    fn render(&self, max_bytes: usize) -> String {
        format!("[{}]\n{}\n\n", self.speaker, abridge(self.text.trim(), max_bytes))
    }
}

fn text_of(content: &[Content]) -> String {
    let parts = content.iter().map(|part| match part {
        Content::Text(text) => text.clone(),
        Content::Image(image) => image.placeholder("this is a transcript"),
    });
    parts.collect::<Vec<_>>().join("\n")
}

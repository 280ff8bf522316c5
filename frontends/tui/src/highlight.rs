//! Syntax colours, worked out on a thread that starts with the first piece of code.
//!
//! A line's colours depend on its language and the lines before it, so they are remembered under
//! a hash of exactly that. Code that grows by a line then costs one line of parsing.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, mpsc};

use parking_lot::Mutex;
use ratatui::style::Style;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};
use tokio::sync::Notify;

use crate::style::Role;
use crate::text::{self, Row};

/// Longer lines are minified or data, and can take a grammar seconds.
const MAX_LINE_BYTES: usize = 1000;
/// Lines past this many in one piece of code stay plain.
const MAX_LINES: usize = 5000;
const MAX_REMEMBERED_LINES: usize = 50_000;

/// Each style with the byte at which it ends.
type Colors = Vec<(usize, Style)>;

struct Job {
    language: String,
    lines: Vec<(u64, String)>,
}

#[derive(Default)]
struct Memory {
    colors: HashMap<u64, Colors>,
    busy: bool,
}

static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);
static PROGRESS: Notify = Notify::const_new();
static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (jobs, queue) = mpsc::channel();
    std::thread::spawn(move || work(&queue));
    jobs
});

/// Lines of code, coloured as far as their colours are known.
pub struct Code {
    /// One row a line.
    pub rows: Vec<Row>,
    /// How many rows, from the first, will not change when asked for again.
    pub settled: usize,
}

/// Colours `lines`; `language` is a name such as `rust`, or a file extension.
pub fn code(language: &str, lines: &[&str]) -> Code {
    let colored = if language.is_empty() { 0 } else { lines.len().min(MAX_LINES) };
    let mut hasher = DefaultHasher::new();
    language.hash(&mut hasher);
    let key = |line: &&str| {
        line.hash(&mut hasher);
        hasher.finish()
    };
    let keys: Vec<u64> = lines[..colored].iter().map(key).collect();

    let mut memory = MEMORY.lock();
    let known = keys.iter().zip(lines).map_while(|(key, line)| Some(paint(line, memory.colors.get(key)?)));
    let mut rows: Vec<Row> = known.collect();
    let mut settled = lines.len();
    if rows.len() < colored {
        settled = rows.len();
        // One job at a time: whoever is turned away asks again when that one is done.
        if !std::mem::replace(&mut memory.busy, true) {
            let lines = keys.into_iter().zip(lines.iter().map(|line| (*line).to_owned())).collect();
            let _ = JOBS.send(Job { language: language.to_owned(), lines });
        }
    }
    rows.extend(lines[rows.len()..].iter().map(|line| text::row((*line).to_owned(), Role::Code.style())));
    Code { rows, settled }
}

/// Waits until more colours are known.
pub async fn progress() {
    PROGRESS.notified().await;
}

fn paint(line: &str, colors: &Colors) -> Row {
    let mut start = 0;
    let part = |&(end, style): &(usize, Style)| {
        text::span(line.get(std::mem::replace(&mut start, end)..end).unwrap_or_default().to_owned(), style)
    };
    colors.iter().map(part).collect()
}

/// A parser that has read some lines, the last of which has the key `after`.
struct Parser {
    after: u64,
    state: ParseState,
    scopes: ScopeStack,
}

fn work(queue: &mpsc::Receiver<Job>) {
    let syntaxes = two_face::syntax::extra_newlines();
    let mut last: Option<Parser> = None;
    for job in queue {
        let resume_at = last.as_ref().and_then(|last| job.lines.iter().position(|(key, _)| *key == last.after));
        let resume_at = resume_at.filter(|_| MEMORY.lock().colors.contains_key(&job.lines[0].0));
        if resume_at.is_none() {
            let syntax = syntaxes.find_syntax_by_token(&job.language);
            last = syntax.map(|syntax| Parser { after: 0, state: ParseState::new(syntax), scopes: ScopeStack::new() });
        }
        let color = |(key, line): &(u64, String)| {
            let colors = last.as_mut().and_then(|parser| parser.read(*key, line, &syntaxes));
            (*key, colors.unwrap_or_else(|| vec![(line.len(), Role::Code.style())]))
        };
        let colors: Vec<_> = job.lines[resume_at.map_or(0, |at| at + 1)..].iter().map(color).collect();
        let mut memory = MEMORY.lock();
        if memory.colors.len() > MAX_REMEMBERED_LINES {
            memory.colors.clear();
        }
        memory.colors.extend(colors);
        memory.busy = false;
        PROGRESS.notify_one();
    }
}

impl Parser {
    fn read(&mut self, key: u64, line: &str, syntaxes: &SyntaxSet) -> Option<Colors> {
        self.after = key;
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let mut colors = Colors::new();
        for (at, operation) in self.state.parse_line(&format!("{line}\n"), syntaxes).ok()? {
            colors.push((at.min(line.len()), style_of(&self.scopes)));
            self.scopes.apply(&operation).ok()?;
        }
        colors.push((line.len(), style_of(&self.scopes)));
        colors.dedup_by(|next, kept| {
            let redundant = next.0 == kept.0 || next.1 == kept.1;
            if redundant {
                kept.0 = next.0;
            }
            redundant
        });
        Some(colors)
    }
}

/// The innermost scope that has a style decides.
fn style_of(scopes: &ScopeStack) -> Style {
    static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
        let styles = [
            ("comment", Role::Comment),
            ("string.regexp", Role::Pattern),
            ("string markup.inserted", Role::Quoted),
            ("markup.deleted", Role::Deleted),
            ("keyword.operator", Role::Code),
            ("keyword storage variable.language", Role::Keyword),
            ("constant.other.symbol", Role::Symbol),
            ("constant entity.other.attribute-name", Role::Constant),
            ("entity.name.tag", Role::Tag),
            ("entity.name.function support.function support.macro variable.function", Role::Function),
            ("entity.name support.type support.class markup.heading meta.diff", Role::Type),
        ];
        let each = |(names, role): (&'static str, Role)| {
            names.split(' ').filter_map(move |name| Some((Scope::new(name).ok()?, role.style())))
        };
        styles.into_iter().flat_map(each).collect()
    });
    let style = |scope: &Scope| STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, style)| *style);
    scopes.as_slice().iter().rev().find_map(style).unwrap_or(Role::Code.style())
}

/// The licences of the embedded grammars and themes, as Markdown.
pub fn grammar_notices() -> String {
    two_face::acknowledgement::listing().to_md()
}

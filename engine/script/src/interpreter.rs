//! The embedded JavaScript engine, on a thread of its own.
//!
//! Invariant: a script's only way out is the channel of [`Message`]s. It has no modules, files, timers or network.

use rquickjs::context::EvalOptions;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Exception, Function, Object, Promise, Runtime};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::devtools::without_lone_surrogates;

const API: &str = include_str!("../../js/script.js");
const FILE_NAME: &str = "body";
const MEMORY_LIMIT: usize = 64 << 20;
const STACK_LIMIT: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    Call(Call),
    Log(String),
}

#[derive(Deserialize)]
pub struct Call {
    pub id: u64,
    pub method: String,
    pub args: Vec<Value>,
    stack: String,
}

impl Call {
    pub fn line(&self) -> Option<usize> {
        line_in(&self.stack)
    }
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    pub line: Option<usize>,
}

/// What the script returned, as text.
pub type Outcome = Result<Option<String>, Failure>;

pub struct Link {
    pub messages: mpsc::Sender<Message>,
    /// The answers to calls, as JSON. Closing this ends a script that waits for one.
    pub answers: mpsc::Receiver<String>,
    /// Ends a script that computes.
    pub stop: CancellationToken,
}

/// Runs `code` as the body of an async function, blocking until it ends.
pub fn run(code: &str, link: Link) -> Outcome {
    let cannot_start = |error: rquickjs::Error| Failure { message: error.to_string(), line: None };
    let runtime = Runtime::new().map_err(cannot_start)?;
    runtime.set_memory_limit(MEMORY_LIMIT);
    runtime.set_max_stack_size(STACK_LIMIT);
    let stop = link.stop.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || stop.is_cancelled())));
    Context::full(&runtime).map_err(cannot_start)?.with(|ctx| drive(&ctx, code, link).catch(&ctx).map_err(failure))
}

fn drive(ctx: &Ctx<'_>, code: &str, Link { messages, mut answers, stop }: Link) -> rquickjs::Result<Option<String>> {
    let post = Function::new(ctx.clone(), move |ctx: Ctx<'_>, json: String| {
        if json.len() > MAX_MESSAGE_BYTES {
            return Err(Exception::throw_range(&ctx, "the arguments are larger than 1 MiB"));
        }
        let sent = serde_json::from_str(&without_lone_surrogates(&json)).map(|message| messages.blocking_send(message));
        sent.map(drop).map_err(|error| Exception::throw_type(&ctx, &error.to_string()))
    })?;
    let api: Object = ctx.eval::<Function, _>(format!("(() => {{ {API}\n return install; }})()"))?.call((post,))?;
    let mut options = EvalOptions::default();
    options.filename = Some(FILE_NAME.to_owned());
    options.strict = false;
    // The wrapper shares the first line, so that line numbers are the script's own.
    let body: Function = ctx.eval_with_options(format!("(async () => {{{code}\n}})"), options)?;
    let result: Promise = api.get::<_, Function>("run")?.call((body,))?;
    loop {
        match result.finish() {
            Err(rquickjs::Error::WouldBlock) => {}
            outcome => return outcome,
        }
        match answers.blocking_recv().filter(|_| !stop.is_cancelled()) {
            Some(answer) => api.get::<_, Function>("answer")?.call::<_, ()>((answer,))?,
            None => return Err(rquickjs::Error::WouldBlock),
        }
    }
}

fn failure(error: CaughtError<'_>) -> Failure {
    let out_of_memory = || format!("out of memory: a script may use {} MiB", MEMORY_LIMIT >> 20);
    match error {
        CaughtError::Exception(error) => {
            let name = error.get::<_, String>("name").unwrap_or_default();
            let message = match error.message().unwrap_or_default().as_str() {
                "out of memory" => out_of_memory(),
                message => format!("{name}: {message}"),
            };
            Failure { message, line: error.stack().as_deref().and_then(line_in) }
        }
        // With no memory left even for an error, the engine throws null.
        CaughtError::Value(value) if value.is_null() => Failure { message: out_of_memory(), line: None },
        CaughtError::Value(value) => {
            let thrown = value.ctx().json_stringify(&value).ok().flatten().and_then(|json| json.to_string().ok());
            Failure { message: format!("threw {}", thrown.unwrap_or_else(|| value.type_name().to_owned())), line: None }
        }
        CaughtError::Error(error) => Failure { message: error.to_string(), line: None },
    }
}

/// The innermost line of the script in a stack trace.
fn line_in(stack: &str) -> Option<usize> {
    stack.split_once(&format!("{FILE_NAME}:"))?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(code: &str) -> Outcome {
        let (messages, _kept) = mpsc::channel(8);
        let link = Link { messages, answers: mpsc::channel(1).1, stop: CancellationToken::new() };
        let code = code.to_owned();
        std::thread::Builder::new().stack_size(4 * STACK_LIMIT).spawn(move || run(&code, link)).unwrap().join().unwrap()
    }

    fn failure(message: &str, line: usize) -> Outcome {
        Err(Failure { message: message.to_owned(), line: Some(line) })
    }

    #[test]
    fn a_script_has_no_way_to_the_machine() {
        let globals = "return [typeof require, typeof process, typeof fetch, typeof std, typeof os].join()";
        assert_eq!(outcome(globals), Ok(Some(["undefined"; 5].join(","))));
        assert!(outcome("await import('os')").is_err());
    }

    #[test]
    fn a_failure_names_its_line() {
        assert_eq!(outcome("1;\nassert.equal(1, 2)"), failure("AssertionError: expected 1 to equal 2", 2));
        assert_eq!(outcome("assert.deepEqual({a: 1, b: [2]}, {b: [2], a: 1})"), Ok(None));
        assert_eq!(outcome("\n\nlet x = ;").unwrap_err().line, Some(3));
    }

    #[test]
    fn memory_and_stack_are_capped() {
        let hoard = outcome("const all = []; for (;;) all.push(new Uint8Array(1 << 22))");
        assert_eq!(hoard.unwrap_err().message, "out of memory: a script may use 64 MiB");
        assert_eq!(outcome("const f = () => 1 + f(); f()"), failure("RangeError: Maximum call stack size exceeded", 1));
    }
}

//! Sends each event, and then the result, to wherever the user asked for them.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use mcode_language::t;
use mcode_protocol::Error;
use mcode_protocol::ext::attempts::{Attempt, AttemptRun};
use mcode_protocol::ext::session::{ModelInfo, Spent};
use mcode_protocol::ext::worktree::Worktree;
use serde::Serialize;
use serde_json::Value;
use tokio::io::Stdout;

use crate::buffered_output::BufferedOutput;
use crate::diagnostics::{Diagnostics, EngineStop};
use crate::events::{Event, ExecResult, Ids, Line, Model, SCHEMA_VERSION, Spending, Status};
use crate::flags::OutputFormat;
use crate::interrupts::Interrupts;
use crate::outcome::{Answer, Outcome};
use crate::review;
use crate::stderr::{StderrLog, without_escapes};

pub struct Reporter {
    pub ids: Ids,
    pub requested_model: Option<Model>,
    pub worktree: Option<Worktree>,
    pub attempts: Option<AttemptRun>,
    pub answer_file: Option<PathBuf>,
    pub diagnostics: Option<Diagnostics>,
    /// Whether the engine stopped everything and exited when it was asked to.
    pub engine_stop: EngineStop,
    format: OutputFormat,
    stderr: StderrLog,
    stdout: BufferedOutput<Stdout>,
    sequence: u64,
    started: Instant,
    is_in_turn: bool,
    model: Option<Model>,
    spent: Spent,
    denials: u64,
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn new_turn_id() -> String {
    format!("turn_{}", uuid::Uuid::new_v4().simple())
}

impl Reporter {
    pub fn new(format: OutputFormat) -> Self {
        let turn_id = new_turn_id();
        Self {
            ids: Ids { run_id: format!("exec_{turn_id}"), session_id: None, turn_id },
            requested_model: None,
            worktree: None,
            attempts: None,
            answer_file: None,
            diagnostics: None,
            engine_stop: EngineStop::Unconfirmed,
            format,
            stderr: StderrLog::new(format),
            stdout: BufferedOutput::new(tokio::io::stdout()),
            sequence: 0,
            started: Instant::now(),
            is_in_turn: false,
            model: None,
            spent: Spent { cost: Some(0.0), ..Spent::default() },
            denials: 0,
        }
    }

    fn prints_json(&self) -> bool {
        matches!(self.format, OutputFormat::Json | OutputFormat::StreamJson)
    }

    /// Returns whether any output states the model, which then has to be asked of the engine.
    pub fn needs_model_name(&self) -> bool {
        self.prints_json() || self.diagnostics.is_some()
    }

    /// Passes `event` to stderr, the diagnostics and the `stream-json` output. The streams are written by `flush`.
    pub fn report(&mut self, event: &Event<'_>) {
        match event {
            Event::TurnStarted => self.is_in_turn = true,
            Event::Denied { .. } => self.denials += 1,
            _ => {}
        }
        self.stderr.show(event);
        if let Some(diagnostics) = &mut self.diagnostics {
            diagnostics.observe(event, &self.ids);
        }
        if self.format == OutputFormat::StreamJson {
            self.sequence += 1;
            let sequence = self.sequence;
            let timestamp_ms = now_ms();
            let ids = &self.ids;
            push_json(
                &mut self.stdout.unwritten,
                &Line { schema_version: SCHEMA_VERSION, sequence, timestamp_ms, ids, event },
            );
        }
    }

    /// Keeps `run` for the result, and reports each attempt that has a new status or step.
    pub fn report_attempts(&mut self, run: AttemptRun) {
        let earlier = self.attempts.take().map(|run| run.attempts).unwrap_or_default();
        for (index, attempt) in run.attempts.iter().enumerate() {
            let is_unchanged = |earlier: &Attempt| earlier.status == attempt.status && earlier.step == attempt.step;
            if !earlier.get(index).is_some_and(is_unchanged) {
                self.report(&Event::AttemptUpdated { attempt });
            }
        }
        self.attempts = Some(run);
    }

    /// Returns whether so much output is buffered that the caller should flush before it reports more.
    pub fn is_full(&self) -> bool {
        self.stdout.is_full() || self.stderr.is_full()
    }

    /// Writes the buffered output. Only stdout can make it fail. Safe to cancel.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.stderr.flush().await;
        self.stdout.flush().await
    }

    /// Adds what a turn spent.
    pub fn add_spending(&mut self, more: Spent, model: Option<ModelInfo>) {
        let Spent { tokens, replies, uncounted, cost } = &mut self.spent;
        tokens.input = tokens.input.saturating_add(more.tokens.input);
        tokens.output = tokens.output.saturating_add(more.tokens.output);
        tokens.cache_read = tokens.cache_read.saturating_add(more.tokens.cache_read);
        tokens.cache_write = tokens.cache_write.saturating_add(more.tokens.cache_write);
        *replies += more.replies;
        *uncounted += more.uncounted;
        *cost = cost.zip(more.cost).map(|(cost, more)| cost + more);
        self.model = model.map(Into::into);
    }

    pub fn on_interrupted(&mut self) {
        if let Some(diagnostics) = &mut self.diagnostics {
            diagnostics.on_interrupted();
        }
    }

    /// Reports the end of a turn that timed out, and gives the wrap-up turn that follows it an id of its own.
    pub fn start_next_round(&mut self, outcome: &Outcome) {
        self.end_turn(outcome);
        if let Some(diagnostics) = &mut self.diagnostics {
            diagnostics.start_next_round(outcome, &self.ids, self.model.as_ref());
        }
        self.ids.turn_id = new_turn_id();
    }

    /// Reports `turn.completed` or `turn.failed`, unless no turn is open or it goes on detached.
    fn end_turn(&mut self, outcome: &Outcome) {
        let status = outcome.status();
        let duration_ms = self.elapsed_ms();
        let model = self.model.clone();
        let was_in_turn = std::mem::take(&mut self.is_in_turn);
        if was_in_turn && status != Status::Detached {
            self.report(&match outcome.answer() {
                Some(_) => {
                    let spending = Spending::new(self.spent, status);
                    Event::TurnCompleted { model: model.as_ref(), spending, duration_ms }
                }
                None => Event::TurnFailed { status, error: outcome.error(), duration_ms },
            });
        }
    }

    fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Says on stderr how to get the run's changes. The JSON formats name the worktree in their result.
    fn show_worktree(&mut self) {
        if let Some((worktree, id)) = self.worktree.as_ref().zip(self.ids.session_id.as_ref())
            && !self.prints_json()
        {
            self.stderr.print_line(&mcode_language::t!(
                "mcode exec: to bring back what changed in the worktree {name}: mcode session apply {id}",
                name = worktree.name,
                id = id
            ));
        }
    }

    /// Says on stderr what the run cost, if that is known. The JSON formats have it in their result.
    fn show_cost(&mut self) {
        let Spent { tokens, replies, cost: Some(cost), .. } = self.spent else { return };
        if replies == 0 || self.prints_json() {
            return;
        }
        let tokens = tokens.total();
        let cost = mcode_client::format::dollars(cost);
        self.stderr.print_line(&match replies {
            1 => t!("mcode exec: cost {cost} (1 request, {tokens} tokens)", cost = cost, tokens = tokens),
            _ => t!(
                "mcode exec: cost {cost} ({count} requests, {tokens} tokens)",
                cost = cost,
                count = replies,
                tokens = tokens
            ),
        });
    }

    /// Prints the result, and returns the exit code.
    pub async fn finish(mut self, mut outcome: Outcome, interrupts: &mut Interrupts) -> u8 {
        if let (Some(file), Status::Succeeded, Some(answer)) = (&self.answer_file, outcome.status(), outcome.answer())
            && let Err(error) = std::fs::write(file, self.answer_text(answer))
        {
            let message = format!("cannot write {}: {error}; the answer is kept in the session", file.display());
            outcome = Error::invalid(message).into();
        }
        self.end_turn(&outcome);
        self.queue_result(&outcome);
        self.show_worktree();
        self.show_cost();
        // A stalled stderr is given up on, since the caller may still be waiting for the result on stdout.
        let _ = interrupts.run_with_grace(self.stderr.flush()).await;
        match interrupts.run_with_grace(self.stdout.flush()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => outcome = Outcome::StdoutClosed,
            Ok(Err(error)) => outcome = Error::internal(format!("cannot write to stdout: {error}")).into(),
            Err(interruption) => outcome = interruption,
        }
        if let Some(diagnostics) = self.diagnostics {
            let model = self.model.or(self.requested_model);
            diagnostics.finish(&outcome, &self.ids, model.as_ref(), self.engine_stop);
        }
        if let Some(message) = outcome.stderr_message() {
            self.stderr.print_line(&message);
            let _ = interrupts.run_with_grace(self.stderr.flush()).await;
        }
        outcome.exit_code()
    }

    /// Adds the run's result to the buffer for stdout, in the format that the user asked for.
    fn queue_result(&mut self, outcome: &Outcome) {
        match self.format {
            OutputFormat::Json | OutputFormat::StreamJson => self.queue_json_result(outcome),
            OutputFormat::Text | OutputFormat::Sarif | OutputFormat::Gitlab => self.queue_bare_result(outcome),
        }
    }

    /// Buffers only the answer, or for a detached run the session's id. A failed run prints nothing on stdout.
    fn queue_bare_result(&mut self, outcome: &Outcome) {
        let mut text = match (outcome, outcome.answer()) {
            (Outcome::Detached, _) => self.ids.session_id.clone().unwrap_or_default(),
            (_, Some(Answer::Structured(value, _))) => value.to_string(),
            (_, Some(answer)) => self.answer_text(answer),
            (_, None) => return,
        };
        if io::stdout().is_terminal() {
            text = without_escapes(&text);
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        self.stdout.unwritten.extend(text.bytes());
    }

    fn queue_json_result(&mut self, outcome: &Outcome) {
        let ids = self.ids.clone();
        let requested = self.requested_model.clone();
        let model = self.model.clone();
        let worktree = self.worktree.clone();
        let attempts = self.attempts.take();
        let result = ExecResult {
            schema_version: SCHEMA_VERSION,
            r#type: "exec.result",
            ids: &ids,
            status: outcome.status(),
            output: outcome.answer().map(value_of),
            error: outcome.error(),
            requested_model: requested.as_ref(),
            model: model.as_ref().or(requested.as_ref()),
            spending: Spending::new(self.spent, outcome.status()),
            denied_tool_calls: (self.denials > 0).then_some(self.denials),
            worktree: worktree.as_ref(),
            attempts: attempts.as_ref(),
            duration_ms: self.elapsed_ms(),
        };
        match self.format {
            OutputFormat::Json => push_json(&mut self.stdout.unwritten, &result),
            _ => self.report(&Event::ExecCompleted { result: &result }),
        }
    }

    /// The answer by itself, as `-o` saves it.
    fn answer_text(&self, answer: &Answer) -> String {
        match (answer, self.format) {
            (Answer::Text(text) | Answer::Structured(_, text), _) => text.clone(),
            (Answer::Review(found), OutputFormat::Text) => review::text(found),
            (Answer::Review(found), OutputFormat::Json | OutputFormat::StreamJson) => review::json(found).to_string(),
            (Answer::Review(found), OutputFormat::Sarif) => format!("{:#}", review::sarif(found)),
            (Answer::Review(found), OutputFormat::Gitlab) => format!("{:#}", review::code_quality(found)),
        }
    }
}

fn value_of(answer: &Answer) -> Value {
    match answer {
        Answer::Text(text) => text.as_str().into(),
        Answer::Structured(value, _) => value.clone(),
        Answer::Review(found) => review::json(found),
    }
}

/// Appends `value` as one line of JSON.
fn push_json(out: &mut VecDeque<u8>, value: &impl Serialize) {
    // Writing to memory does not fail, and every key is a string.
    let _ = serde_json::to_writer(&mut *out, value);
    out.push_back(b'\n');
}

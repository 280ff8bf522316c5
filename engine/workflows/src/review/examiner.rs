//! Keeps a reviewing session read-only, and checks its answer against the diff.

use std::sync::Arc;

use mcode_agent::{Extension, Request, Stop, ToolFailure, Turn, async_trait};
use mcode_model::Reply;
use parking_lot::Mutex;

use super::answer::{self, Answer};
use super::diff::FileDiff;
use crate::attempts::Attempts;

/// No commands: the changes under review may be a stranger's.
const READING_TOOLS: [&str; 6] = ["read", "grep", "glob", "todowrite", "advisor", "run_code"];

#[derive(Default)]
pub(super) struct Examiner(Mutex<Option<Examination>>);

struct Examination {
    files: Arc<[FileDiff]>,
    is_out_of_time: bool,
    attempts: Attempts,
    answer: Option<Answer>,
}

impl Examiner {
    pub fn begin(&self, files: Arc<[FileDiff]>, is_out_of_time: bool) {
        *self.0.lock() = Some(Examination { files, is_out_of_time, attempts: Attempts::default(), answer: None });
    }

    pub fn take_answer(&self) -> Option<Answer> {
        self.0.lock().as_mut()?.answer.take()
    }

    pub fn end(&self) {
        *self.0.lock() = None;
    }
}

#[async_trait]
impl Extension for Examiner {
    async fn before_tool(&self, request: &mut Request) -> Result<(), ToolFailure> {
        let refusal = match &*self.0.lock() {
            Some(examination) if examination.is_out_of_time => "There is no time for more calls. Answer now.",
            Some(_) if !READING_TOOLS.contains(&request.tool.as_str()) => {
                "A review only reads. Use read, grep or glob."
            }
            _ => return Ok(()),
        };
        Err(ToolFailure::Refused(refusal.to_owned()))
    }

    async fn after_model(&self, turn: &mut Turn<'_>, reply: &Reply) -> Result<(), Stop> {
        if let Some(Examination { files, attempts, answer, .. }) = &mut *self.0.lock() {
            *answer = attempts.judge(turn, reply, |text| answer::parse(text, files))?;
        }
        Ok(())
    }
}

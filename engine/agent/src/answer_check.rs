//! Checks a turn's final answer, and lets the model correct it.

use mcode_host::text::{head, one_line};
use mcode_model::{Finish, Reply};

use crate::{Failure, FailureKind, Stop, Turn};

const MAX_CORRECTIONS: u32 = 2;
const MAX_FAULT_BYTES: usize = 2000;

#[derive(Default)]
pub struct AnswerCheck {
    /// The start of an answer that the output limit cut.
    earlier_parts: String,
    corrections: u32,
}

impl AnswerCheck {
    /// Passes the model's final answer to `check`, and returns its result. If `check` refuses the answer, the model is
    /// told why and answers again. Returns `None` while there is no accepted answer yet.
    pub fn check<T>(
        &mut self,
        turn: &mut Turn<'_>,
        reply: &Reply,
        check: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Stop> {
        let answer = std::mem::take(&mut self.earlier_parts) + &reply.text();
        if reply.calls().next().is_some() {
            return Ok(None);
        }
        if reply.finish == Finish::OutputLimit {
            self.earlier_parts = answer;
            return Ok(None);
        }
        match check(&answer) {
            Ok(value) => Ok(Some(value)),
            Err(fault) if self.corrections == MAX_CORRECTIONS => {
                let message = format!("after {} answers, {}", MAX_CORRECTIONS + 1, one_line(&fault, MAX_FAULT_BYTES));
                Err(Failure::new(FailureKind::Answer, message).into())
            }
            Err(fault) => {
                self.corrections += 1;
                let fault = head(&fault, MAX_FAULT_BYTES);
                turn.history
                    .remind(format!("Not accepted: {fault}\nPut that right, and give your whole answer again."))?;
                Ok(None)
            }
        }
    }
}

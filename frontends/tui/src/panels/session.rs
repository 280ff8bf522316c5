//! The commands that need no panel.

use super::leaving;
use crate::app::Opening;
use crate::{Outcome, Ui};

pub async fn new(ui: Ui, _: String) -> Outcome {
    if leaving::is_allowed(&ui).await { ui.open_session(Opening::New).await } else { Ok(()) }
}

pub async fn steer(ui: Ui, message: String) -> Outcome {
    ui.with(|app| app.send(vec![message.into()]));
    Ok(())
}

pub async fn stop(ui: Ui, _: String) -> Outcome {
    ui.with(|app| app.interrupt());
    Ok(())
}

/// `/copy 2` takes the answer before the last.
pub async fn copy(ui: Ui, number: String) -> Outcome {
    let back = if number.is_empty() { Some(0) } else { number.parse().ok().and_then(|it: usize| it.checked_sub(1)) };
    let back = back.ok_or("/copy takes a number: 1 for the last answer, 2 for the one before")?;
    ui.with(|app| {
        let answer = app.chat.transcript.answers().nth(back).ok_or("There is no such answer to copy")?.to_owned();
        app.copy(&answer);
        Ok(())
    })
}

pub async fn transcript(ui: Ui, _: String) -> Outcome {
    ui.with(|app| app.show_details(true));
    Ok(())
}

//! The commands that need no panel.

use crate::app::SessionChoice;
use crate::{FlowResult, Ui};

pub async fn new(ui: Ui, _: String) -> FlowResult {
    ui.open_session(SessionChoice::New).await
}

pub async fn steer(ui: Ui, message: String) -> FlowResult {
    ui.send_text(message);
    Ok(())
}

pub async fn stop(ui: Ui, _: String) -> FlowResult {
    ui.with(|app| app.interrupt());
    Ok(())
}

pub async fn transcript(ui: Ui, _: String) -> FlowResult {
    ui.with(|app| {
        app.view.show_details = true;
        app.chat.viewport.follow_end();
    });
    Ok(())
}

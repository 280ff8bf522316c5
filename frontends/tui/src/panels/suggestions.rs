//! `/suggestions`, and the likely next message in the empty composer.

use mcode_protocol::ext::ui;

use super::settings;
use crate::app::App;
use crate::ui::Owned;
use crate::{Outcome, Ui};

/// Dropping it drops the request too.
#[derive(Default)]
pub struct NextMessage {
    text: Option<String>,
    _asking: Option<Owned>,
}

pub async fn switch(ui: Ui, value: String) -> Outcome {
    if value.is_empty() {
        ui.reload_settings().await?;
    } else {
        settings::save(&ui, "promptSuggestion.enabled".into(), value).await?;
    }
    ui.note(match ui.with(|app| app.facts.settings.suggestions) {
        true => "Suggestions are on, and each is a request to the model. /suggestions off ends them.",
        false => "Suggestions are off. /suggestions on starts them.",
    });
    Ok(())
}

/// After a turn that ended well. The engine knows which turns get none.
pub fn ask(app: &mut App) {
    if app.facts.settings.suggestions {
        let _asking = app.spawn_owned(async |ui| {
            let suggested = ui.call(ui::SUGGEST, ui.in_session().await).await;
            ui.with(|app| app.next_message.text = suggested.ok().and_then(|it| it.text));
            Ok(())
        });
        app.next_message = NextMessage { text: None, _asking };
    }
}

/// What the composer shows, and Tab fills in.
pub fn shown(app: &App) -> Option<String> {
    let is_apt = app.facts.settings.suggestions && app.draft.is_empty() && !app.chat.is_busy();
    app.next_message.text.clone().filter(|_| is_apt)
}

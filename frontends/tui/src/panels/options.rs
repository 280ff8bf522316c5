//! The session's settings: `/plan`, and the keys that switch the mode.

use mcode_protocol::acp;
use mcode_protocol::v2::SetSessionConfigOptionRequest;

use crate::app::App;
use crate::chat::mode;
use crate::widgets::Body;
use crate::{Outcome, Ui};

/// Changes a setting of the session in view, and nothing in `config.yaml`.
pub async fn set(ui: &Ui, id: &str, value: &str) -> Outcome {
    let session = ui.session().await;
    let request = SetSessionConfigOptionRequest::new(session.clone(), id.to_owned(), value);
    let reply = ui.call(acp::SET_OPTION, request).await?;
    ui.with(|app| app.chat_mut(&session).set_settings(reply.config_options));
    Ok(())
}

/// Sets the mode that `typed` names, by its id or its name. The engine's refusal lists the modes.
pub async fn set_mode(ui: &Ui, typed: &str) -> Outcome {
    ui.session().await;
    let values = ui.with(|app| app.chat.setting(mode::ID).map(|setting| setting.values.clone())).unwrap_or_default();
    let named = values.iter().find(|it| [&it.id, &it.name].iter().any(|name| name.eq_ignore_ascii_case(typed)));
    set(ui, mode::ID, named.map_or(typed, |value| &value.id)).await
}

pub async fn plan(ui: Ui, prompt: String) -> Outcome {
    ui.session().await;
    match prompt.as_str() {
        "view" => return view_plan(&ui).await,
        "status" => {
            let is_on = ui.with(|app| app.chat.mode() == mode::PLAN);
            ui.note(if is_on { "Plan mode is on." } else { "Plan mode is off." });
            return Ok(());
        }
        _ => {}
    }
    let wanted = ui.with(|app| match prompt.as_str() {
        "" | "off" if app.chat.mode() == mode::PLAN => app.chat.usual_mode.clone(),
        "off" => app.chat.mode().to_owned(),
        _ => mode::PLAN.to_owned(),
    });
    set(&ui, mode::ID, &wanted).await?;
    if !["", "on", "off"].contains(&prompt.as_str()) {
        ui.with(|app| app.send(vec![prompt.into()]));
    }
    Ok(())
}

async fn view_plan(ui: &Ui) -> Outcome {
    let plan = ui.with(|app| app.chat.transcript.last_plan().map(Body::markdown));
    ui.show("Plan", plan.ok_or("The model has presented no plan in this session")?).await;
    Ok(())
}

pub fn cycle_mode(app: &mut App) {
    let next = match app.chat.mode() {
        mode::ASK => mode::AUTO,
        mode::AUTO => mode::PLAN,
        _ => mode::ASK,
    };
    switch(app, next.to_owned());
}

pub fn toggle_full_access(app: &mut App) {
    switch(app, if app.chat.mode() == mode::FULL { app.chat.usual_mode.clone() } else { mode::FULL.to_owned() });
}

/// Shown at once, so that a quick second press goes on from there.
fn switch(app: &mut App, to: String) {
    let from = app.chat.mode().to_owned();
    app.chat.show_mode(&to);
    app.chat.switches += 1;
    app.spawn(async move |ui| {
        let session = ui.session().await;
        let request = SetSessionConfigOptionRequest::new(session.clone(), mode::ID, to.as_str());
        let reply = ui.call(acp::SET_OPTION, request).await;
        ui.with(|app| {
            let chat = app.chat_mut(&session);
            chat.switches = chat.switches.saturating_sub(1);
            let reply = reply.inspect_err(|_| chat.show_mode(&from))?;
            chat.set_settings(reply.config_options);
            Ok(())
        })
    });
}

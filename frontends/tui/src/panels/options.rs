//! The session's config options: `/plan`, and the keys that switch the mode.

use mcode_language::{lookup, t};
use mcode_protocol::acp;
use mcode_protocol::v2::SetSessionConfigOptionRequest;

use crate::app::App;
use crate::widgets::{Body, Choice, Menu};
use crate::{FlowResult, Ui, style};
use mcode_client::state::mode;

/// Sets a config option of the session in view. Nothing is saved in `config.yaml`.
pub async fn set(ui: &Ui, id: &str, value: &str) -> FlowResult {
    let session = ui.session_id().await;
    let request = SetSessionConfigOptionRequest::new(session.clone(), id.to_owned(), value);
    let reply = ui.call(acp::SET_OPTION, request).await?;
    ui.with(|app| app.chat_mut(&session).state.options.replace(reply.config_options));
    Ok(())
}

/// Sets the mode whose id or name is `typed`. Anything else is passed on too, since the engine's error lists the modes.
pub async fn set_mode(ui: &Ui, typed: &str) -> FlowResult {
    ui.session_id().await;
    let values =
        ui.with(|app| app.chat.state.options.get(mode::ID).map(|setting| setting.values.clone())).unwrap_or_default();
    let named = values
        .iter()
        .find(|it| [it.id.as_str(), &it.name, lookup(&it.name)].iter().any(|name| name.eq_ignore_ascii_case(typed)));
    set(ui, mode::ID, named.map_or(typed, |value| &value.id)).await
}

/// `/plan` alone toggles Plan mode. With a task, it switches to Plan mode and sends the task.
pub async fn plan(ui: Ui, prompt: String) -> FlowResult {
    ui.session_id().await;
    match prompt.as_str() {
        "view" => return view_plan(&ui).await,
        "status" => {
            let is_on = ui.with(|app| app.chat.state.options.mode() == mode::PLAN);
            ui.note(if is_on { t!("Plan mode is on.") } else { t!("Plan mode is off.") });
            return Ok(());
        }
        _ => {}
    }
    let wanted = ui.with(|app| match prompt.as_str() {
        "" | "off" if app.chat.state.options.mode() == mode::PLAN => app.chat.state.options.usual_mode().to_owned(),
        "off" => app.chat.state.options.mode().to_owned(),
        _ => mode::PLAN.to_owned(),
    });
    set(&ui, mode::ID, &wanted).await?;
    if !["", "on", "off"].contains(&prompt.as_str()) {
        ui.send_text(prompt);
    }
    Ok(())
}

async fn view_plan(ui: &Ui) -> FlowResult {
    let plan = ui.with(|app| app.chat.state.transcript.last_proposed_plan().map(Body::markdown));
    ui.show(t!("Plan"), plan.ok_or(t!("The model has presented no plan in this session"))?).await;
    Ok(())
}

pub fn cycle_mode(app: &mut App) {
    let next = match app.chat.state.options.mode() {
        mode::ASK => mode::AUTO,
        mode::AUTO => mode::PLAN,
        _ => mode::ASK,
    };
    switch_mode(app, next);
}

/// Leaves Full access at once, and enters it only after a question, since the key may have been pressed by accident.
pub fn toggle_full_access(app: &mut App) {
    let options = &app.chat.state.options;
    if options.mode() == mode::FULL {
        let usual_mode = options.usual_mode();
        return switch_mode(app, usual_mode);
    }
    app.spawn_holding_input(async |ui| {
        let risk = t!("Commands and edits will run outside the sandbox, and you will not be asked first.");
        let choices = [t!("Yes, for this session"), t!("No, keep the mode")].map(Choice::new);
        // Whoever goes on typing after a stray key ends with Enter, so that must change nothing.
        let menu = Menu::new(t!("Switch to Full access?"), risk, choices).selected(1).border(style::BAD);
        if ui.choose(menu).await == Some(0) {
            ui.with(|app| switch_mode(app, mode::FULL));
        }
        Ok(())
    });
}

/// Shows the new mode at once, so that a quick second press goes on from it.
/// If the engine refuses, the old mode returns.
fn switch_mode(app: &mut App, new_mode: &'static str) {
    let previous_mode = app.chat.state.options.mode().to_owned();
    app.chat.state.options.begin_mode_switch(new_mode);
    app.spawn(async move |ui| {
        let session_id = ui.session_id().await;
        let request = SetSessionConfigOptionRequest::new(session_id.clone(), mode::ID, new_mode);
        let response = ui.call(acp::SET_OPTION, request).await;
        ui.with(|app| {
            let options = &mut app.chat_mut(&session_id).state.options;
            let response = response.inspect_err(|_| options.revert_mode_switch(&previous_mode))?;
            options.confirm_mode_switch(response.config_options);
            Ok(())
        })
    });
}

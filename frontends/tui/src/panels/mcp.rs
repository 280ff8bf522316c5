//! `/mcp`: the session's servers, and what can be done about each.

use std::path::Path;

use mcode_language::{lookup, t, translate};
use mcode_protocol::ext::mcp::*;
use mcode_protocol::ext::permissions::{SET_TRUST, SetTrust};

use super::refresh::Refresh;
use crate::widgets::{Choice, Item, List, ListEvent, Menu};
use crate::{FlowResult, Ui};

#[derive(Clone, Copy)]
enum ServerAction {
    Restart,
    SetApproved(bool),
    SignIn,
    SignOut,
}

pub async fn browse(ui: Ui, filter: String) -> FlowResult {
    let place = McpPlace::SessionId(ui.session_id().await);
    let request = McpList { place: place.clone(), check: false };
    let problems = ui.call(LIST, request.clone()).await?.problems.join("\n");
    let list = List::new(t!("MCP servers"), [])
        // `/mcp reload` is no filter. Listing the servers reads their files again, which is all that it asks for.
        .with_query(if filter == "reload" { "" } else { &filter })
        .when_empty(t!("There are none. `mcode mcp add` adds one"))
        .enter_label(t!("details"));
    let list = ui.open(if problems.is_empty() { list } else { list.intro(problems) });
    loop {
        let refresh = Refresh::begin(&ui);
        let McpServers { cwd, servers, .. } = ui.call(LIST, request.clone()).await?;
        let item = |server: McpServerInfo| {
            let detail = format!("{} · {}", translate(&server.summary()), lookup(server.origin.name()));
            Item::new(server.name.clone(), server).detail(detail)
        };
        list.update(|list| list.set_items(servers.into_iter().map(item)));
        // The user may add a server in another terminal meanwhile, and the engine does not watch the files.
        match refresh.next(&list, true).await {
            Ok(None) => return Ok(()),
            Ok(Some(ListEvent::Picked(server))) => manage(&ui, &place, &cwd, server).await?,
            _ => {}
        }
    }
}

/// Shows one server's details, and carries out the action that the user chooses.
async fn manage(ui: &Ui, place: &McpPlace, cwd: &Path, server: McpServerInfo) -> FlowResult {
    let actions = actions(&server);
    // `Back` comes first, so that pressing Enter twice by accident approves nothing.
    let choices = [t!("Back")].into_iter().chain(actions.iter().map(|(label, _)| *label)).map(Choice::new);
    let menu = Menu::new(format!("{}: {}", server.name, translate(&server.summary())), details(&server), choices);
    let chosen = ui.choose(menu).await.and_then(|index| actions.get(index.checked_sub(1)?));
    let named = McpNamed { place: place.clone(), name: server.name };
    match chosen.map(|(_, action)| *action) {
        Some(ServerAction::Restart) => {
            ui.call(RESTART, named).await?;
        }
        Some(ServerAction::SetApproved(approved)) => {
            let ids = server.approval.into_iter().map(|approval| approval.id).collect();
            ui.call(SET_TRUST, SetTrust { cwd: cwd.to_owned(), ids, approved }).await?;
        }
        Some(ServerAction::SignIn) => sign_in(ui, named).await?,
        Some(ServerAction::SignOut) => {
            ui.call(LOGOUT, named).await?;
        }
        None => {}
    }
    Ok(())
}

/// Returns what can be done with a server in its present state, as pairs of a label and an action.
fn actions(server: &McpServerInfo) -> Vec<(&'static str, ServerAction)> {
    let mut actions = match server.state {
        McpState::Disabled => return Vec::new(),
        McpState::Unapproved | McpState::Changed => {
            return vec![(t!("Approve and start"), ServerAction::SetApproved(true))];
        }
        McpState::NeedsLogin => vec![(t!("Sign in"), ServerAction::SignIn), (t!("Restart"), ServerAction::Restart)],
        _ => vec![(t!("Restart"), ServerAction::Restart)],
    };
    actions.extend(server.signed_in.then_some((t!("Sign out"), ServerAction::SignOut)));
    actions.extend(server.approval.as_ref().map(|_| (t!("Withdraw approval"), ServerAction::SetApproved(false))));
    actions
}

fn details(server: &McpServerInfo) -> String {
    let mut parts = vec![match &server.approval {
        Some(approval) => {
            format!("{}\n{}", t!("From this project. It acts with your rights:"), approval.details.join("\n"))
        }
        None => server.target.clone(),
    }];
    parts.extend(server.problems.iter().map(|problem| translate(problem).into_owned()));
    for (kind, names) in [(t!("Tools"), &server.tools), (t!("Prompts"), &server.prompts)] {
        parts.extend((!names.is_empty()).then(|| format!("{kind}: {}", names.join(", "))));
    }
    parts.join("\n\n")
}

async fn sign_in(ui: &Ui, server: McpNamed) -> FlowResult {
    let Some(page) = ui.run_cancellable(t!("Starting the sign-in…"), ui.call(START_LOGIN, server.clone())).await
    else {
        return Ok(());
    };
    let finished = ui.call(FINISH_LOGIN, server);
    let instructions =
        mcode_protocol::ext::provider::LoginInstructions { url: page?.url, user_code: None, title: None };
    super::provider::sign_in::wait(ui, instructions, finished).await.transpose()?;
    Ok(())
}

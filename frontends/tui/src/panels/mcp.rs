//! `/mcp`: the session's servers, and what can be done about each.

use std::path::Path;
use std::time::Duration;

use mcode_protocol::ext::mcp::*;
use mcode_protocol::ext::permissions::{SET_TRUST, SetTrust};

use crate::widgets::{Choice, Item, List, Menu, Picked};
use crate::{Outcome, Ui};

const REFRESH: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum Step {
    Restart,
    SetApproved(bool),
    SignIn,
    SignOut,
}

pub async fn browse(ui: Ui, filter: String) -> Outcome {
    let place = McpPlace::SessionId(ui.session().await);
    let request = McpList { place: place.clone(), check: false };
    let problems = ui.call(LIST, request.clone()).await?.problems.join("\n");
    let list = List::new("MCP servers", [])
        // Listing reads the files again, which is all that `reload` asks for.
        .searching(if filter == "reload" { "" } else { &filter })
        .when_empty("There are none. `mcode mcp add` adds one")
        .enter("details");
    let list = ui.open(if problems.is_empty() { list } else { list.intro(problems) });
    loop {
        let McpServers { cwd, servers, .. } = ui.call(LIST, request.clone()).await?;
        let item = |server: McpServerInfo| {
            let detail = format!("{} · {}", server.summary(), server.origin.name());
            Item::new(server.name.clone(), server).detail(detail)
        };
        list.update(|list| list.set_items(servers.into_iter().map(item)));
        match tokio::time::timeout(REFRESH, list.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(Picked::Item(server))) => manage(&ui, &place, &cwd, server).await?,
            _ => {}
        }
    }
}

async fn manage(ui: &Ui, place: &McpPlace, cwd: &Path, server: McpServerInfo) -> Outcome {
    let steps = steps(&server);
    // Going back comes first, so that a second Enter approves nothing.
    let choices = ["Back"].into_iter().chain(steps.iter().map(|(label, _)| *label)).map(Choice::new);
    let menu = Menu::new(format!("{}: {}", server.name, server.summary()), details(&server), choices);
    let chosen = ui.choose(menu).await.and_then(|index| steps.get(index.checked_sub(1)?));
    let named = McpNamed { place: place.clone(), name: server.name };
    match chosen.map(|(_, step)| *step) {
        Some(Step::Restart) => _ = ui.call(RESTART, named).await?,
        Some(Step::SetApproved(approved)) => {
            let ids = server.approval.into_iter().map(|approval| approval.id).collect();
            ui.call(SET_TRUST, SetTrust { cwd: cwd.to_owned(), ids, approved }).await?;
        }
        Some(Step::SignIn) => sign_in(ui, named).await?,
        Some(Step::SignOut) => _ = ui.call(LOGOUT, named).await?,
        None => {}
    }
    Ok(())
}

fn steps(server: &McpServerInfo) -> Vec<(&'static str, Step)> {
    let mut steps = match server.state {
        McpState::Disabled => return Vec::new(),
        McpState::Unapproved | McpState::Changed => return vec![("Approve and start", Step::SetApproved(true))],
        McpState::NeedsLogin => vec![("Sign in", Step::SignIn), ("Restart", Step::Restart)],
        _ => vec![("Restart", Step::Restart)],
    };
    steps.extend(server.signed_in.then_some(("Sign out", Step::SignOut)));
    steps.extend(server.approval.as_ref().map(|_| ("Withdraw approval", Step::SetApproved(false))));
    steps
}

fn details(server: &McpServerInfo) -> String {
    let mut parts = vec![match &server.approval {
        Some(approval) => format!("From this project. It acts with your rights:\n{}", approval.details.join("\n")),
        None => server.target.clone(),
    }];
    parts.extend_from_slice(&server.problems);
    for (kind, names) in [("Tools", &server.tools), ("Prompts", &server.prompts)] {
        parts.extend((!names.is_empty()).then(|| format!("{kind}: {}", names.join(", "))));
    }
    parts.join("\n\n")
}

async fn sign_in(ui: &Ui, server: McpNamed) -> Outcome {
    let Some(page) = ui.busy("Starting the sign-in…", ui.call(START_LOGIN, server.clone())).await else {
        return Ok(());
    };
    let finished = ui.call(FINISH_LOGIN, server);
    super::provider::sign_in::wait(ui, &page?.url, None, finished).await.transpose()?;
    Ok(())
}

//! `/import`, and the offer of it at the first start.

use mcode_language::t;
use mcode_protocol::ext::import::{LIST, ListOtherAgents, OtherAgentSetUp, SET, SetImported};

use super::doctor::inventory_rows;
use crate::text::{self, Row, span};
use crate::widgets::{Body, Choice, Menu};
use crate::{FlowResult, Ui, style};

pub async fn import(ui: Ui, _: String) -> FlowResult {
    let (new, others): (Vec<_>, Vec<_>) = list(&ui).await?.into_iter().partition(OtherAgentSetUp::has_more_to_bring);
    if !new.is_empty() {
        return ask_to_import(&ui, new).await;
    }
    let imported: Vec<_> = others.into_iter().filter(|agent| agent.imported).collect();
    if imported.is_empty() {
        ui.note(t!("There is no set-up of Claude Code or Codex to use."));
        return Ok(());
    }
    let agents = imported.iter().map(|agent| agent.id).collect();
    let choices = [t!("Keep using it"), t!("Stop using it")].map(Choice::new);
    if ui.choose(Menu::new(t!("Your set-up is in use"), body(&ui, imported), choices)).await == Some(1) {
        ui.call(SET, SetImported { agents, imported: false }).await?;
        ui.note(t!("It is no longer in use."));
    }
    Ok(())
}

/// Offers the import if the engine says that it never has been. Whatever the answer, it is not offered again.
pub async fn offer_import(ui: &Ui) -> FlowResult {
    if !ui.with(|app| app.settings.offer_import) {
        return Ok(());
    }
    let mut agents = list(ui).await?;
    agents.retain(OtherAgentSetUp::has_more_to_bring);
    if agents.is_empty() {
        ui.call(SET, SetImported { agents: Vec::new(), imported: false }).await?;
        return Ok(());
    }
    ask_to_import(ui, agents).await
}

async fn list(ui: &Ui) -> FlowResult<Vec<OtherAgentSetUp>> {
    Ok(ui.call(LIST, ListOtherAgents { cwd: ui.cwd() }).await?.agents)
}

async fn ask_to_import(ui: &Ui, found: Vec<OtherAgentSetUp>) -> FlowResult {
    // The first choice changes nothing, so that a stray Enter is harmless.
    let mut options = vec![(t!("Not now").to_owned(), Vec::new())];
    if found.len() > 1 {
        options.push((t!("Use both").to_owned(), found.iter().map(|agent| agent.id).collect()));
    }
    options.extend(found.iter().map(|agent| (t!("Use that of {agent}", agent = agent.name), vec![agent.id])));
    let choices: Vec<_> = options.iter().map(|(label, _)| Choice::new(label)).collect();
    let menu = Menu::new(t!("Use the set-up that you already have?"), body(ui, found), choices)
        .footnote(t!("mcode reads these where they are. It changes none of them, and leaves your sign-ins alone."));
    let agents = options.swap_remove(ui.choose(menu).await.unwrap_or(0)).1;
    let note = match agents.is_empty() {
        true => t!("Nothing was imported. /import offers it again."),
        false => t!("Your set-up is in use. /doctor shows what is in force."),
    };
    ui.call(SET, SetImported { agents, imported: true }).await?;
    ui.note(note);
    Ok(())
}

fn body(ui: &Ui, agents: Vec<OtherAgentSetUp>) -> Body {
    let cwd = ui.cwd();
    Body::from_fn(move |width| {
        let mut rows = Vec::new();
        for agent in &agents {
            if !rows.is_empty() {
                rows.push(Row::default());
            }
            let heading = Row::from(vec![span(import_standing(agent), style::SELECTED)]);
            rows.extend(text::wrap_with_marker(span("", style::PLAIN), &[heading], width));
            rows.extend(inventory_rows(&agent.items, &cwd, width));
        }
        rows
    })
}

/// One line that says where an agent's set-up is, and whether mcode uses it.
pub fn import_standing(agent: &OtherAgentSetUp) -> String {
    let folder = agent.folder.display();
    if agent.imported {
        t!("{agent}, in {folder}: in use", agent = agent.name, folder = folder)
    } else if agent.has_more_to_bring() {
        t!("{agent}, in {folder}: not in use", agent = agent.name, folder = folder)
    } else {
        t!("{agent}, in {folder}: nothing to import", agent = agent.name, folder = folder)
    }
}

//! `/permission`: the mode and the rules. `/trust`: the servers, hooks and rules that come with the project.

use mcode_language::{lookup, t, translate};
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::permissions::*;

use super::options;
use crate::widgets::{Choice, Item, List, ListEvent, Menu};
use crate::{FlowResult, Ui, format, style};
use mcode_client::state::mode;

#[derive(Clone)]
enum ListEntry {
    Mode(String),
    Rule(Rule),
}

pub async fn manage(ui: Ui, typed: String) -> FlowResult {
    if typed.split_whitespace().next() == Some("forget") {
        // The engine has this command for every client, and names it in its notices.
        ui.send_text(format!("/permissions {typed}"));
        return Ok(());
    }
    if !["", "status"].contains(&typed.as_str()) {
        return options::set_mode(&ui, &typed).await;
    }
    let session_id = ui.session_id().await;
    let Rules { mut rules, sandbox_gap } = ui.call(RULES, InSession { session_id: session_id.clone() }).await?;
    let setting =
        ui.with(|app| app.chat.state.options.get(mode::ID).cloned()).ok_or(t!("This session has no mode to choose"))?;
    let cwd = ui.cwd();
    let items = |rules: &[Rule]| {
        let modes = setting.values.iter().map(|it| {
            Item::new(lookup(&it.name), ListEntry::Mode(it.id.clone()))
                .detail(lookup(&it.description))
                .current(it.id == setting.current)
        });
        modes.chain(rules.iter().map(|rule| rule_item(rule, &cwd))).collect::<Vec<_>>()
    };
    let mut list = List::new(t!("Permissions"), items(&rules));
    if let Some(gap) = sandbox_gap {
        list = list.intro(t!("The sandbox is incomplete on this machine: {cause}", cause = translate(&gap)));
    }
    let list = ui.open(if rules.is_empty() { list } else { list.key("d", t!("forget a rule")) });
    loop {
        match list.next().await {
            None => return Ok(()),
            Some(ListEvent::Picked(ListEntry::Mode(id))) => return options::set(&ui, mode::ID, &id).await,
            Some(ListEvent::Shortcut(_, Some(ListEntry::Rule(Rule { rule, scope, .. })))) => {
                rules = ui.call(FORGET, Forget { session_id: session_id.clone(), rule, scope }).await?.rules;
                list.update(|list| list.set_items(items(&rules)));
            }
            Some(_) => {}
        }
    }
}

fn rule_item(rule: &Rule, cwd: &std::path::Path) -> Item<ListEntry> {
    let effect = match rule.effect {
        RuleEffect::Allow => t!("allow"),
        RuleEffect::Ask => t!("ask"),
        RuleEffect::Deny => t!("deny"),
    };
    let item = Item::new(format!("{effect} {}", rule.rule), ListEntry::Rule(rule.clone()));
    if let Some(file) = &rule.file {
        return item.detail(super::doctor::short_path(file, cwd));
    }
    item.detail(match rule.scope {
        RuleScope::User if rule.everywhere => t!("your answer, for every project"),
        RuleScope::User => t!("from your permission.json or config.yaml"),
        RuleScope::Repository => t!("from the project's permission.json"),
        RuleScope::Project => t!("your answer, for this project"),
        RuleScope::Session => t!("your answer, for this session"),
        RuleScope::Launch => t!("from the command line"),
    })
}

pub async fn trust(ui: Ui, _: String) -> FlowResult {
    let ProjectTrust { items, problems } = fetch_project_trust(&ui).await?;
    problems.iter().for_each(|problem| ui.note(problem));
    if items.is_empty() {
        ui.note(t!("This project ships nothing that needs approval."));
    } else if items.iter().all(|item| item.standing == TrustStanding::Approved) {
        ask_to_change_trust(&ui, items, TrustChange::Revoke).await?;
    } else {
        offer_trust(&ui).await?;
    }
    Ok(())
}

/// Asks the user to approve the project's servers, hooks and rules, if any are not approved yet.
pub async fn offer_trust(ui: &Ui) -> FlowResult {
    let mut items = fetch_project_trust(ui).await?.items;
    items.retain(|item| item.standing != TrustStanding::Approved);
    if items.is_empty() { Ok(()) } else { ask_to_change_trust(ui, items, TrustChange::Approve).await }
}

async fn fetch_project_trust(ui: &Ui) -> FlowResult<ProjectTrust> {
    Ok(ui.call(TRUST, Project { cwd: ui.cwd() }).await?)
}

#[derive(PartialEq)]
enum TrustChange {
    Approve,
    Revoke,
}

async fn ask_to_change_trust(ui: &Ui, items: Vec<TrustItem>, change: TrustChange) -> FlowResult {
    // The first choice changes nothing, so that a stray Enter is harmless.
    let (title, choices, done) = match change {
        TrustChange::Approve => {
            (t!("Trust this project?"), [t!("Not now"), t!("Approve these until they change")], t!("Approved."))
        }
        TrustChange::Revoke => {
            (t!("This project is trusted"), [t!("Keep it so"), t!("Take the approval back")], t!("No longer approved."))
        }
    };
    let body = items.iter().map(format::trust_item).collect::<Vec<_>>().join("\n");
    let menu = Menu::new(title, body, choices.map(Choice::new)).border(style::WARN);
    if ui.choose(menu.footnote(t!("These act with your rights, outside the sandbox."))).await == Some(1) {
        let ids = items.into_iter().map(|item| item.id).collect();
        let approved = change == TrustChange::Approve;
        ui.call(SET_TRUST, SetTrust { cwd: ui.cwd(), ids, approved }).await?;
        ui.note(done);
    }
    Ok(())
}

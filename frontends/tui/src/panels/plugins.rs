//! `/plugins`: the plugin manager. `/skills`: what the user's files and plugins have added.

use mcode_language::{lookup, t, translate};
use mcode_protocol::ext::plugins::*;
use mcode_protocol::ext::session::CommandMeta;
use mcode_protocol::{Empty, meta};

use crate::widgets::{Field, Item, List, ListEvent};
use crate::{FlowError, FlowResult, Ui};

#[derive(Clone)]
enum ListEntry {
    Plugin(Box<Plugin>),
    Marketplace(Marketplace),
}

pub async fn skills(ui: Ui, filter: String) -> FlowResult {
    ui.session_id().await;
    let mut skills = ui.with(|app| app.chat.state.commands.clone());
    skills.retain(|command| meta::read(command.meta.as_ref()).is_ok_and(|it: CommandMeta| it.skill));
    let items =
        skills.into_iter().map(|it| Item::new(format!("/{}", it.name), it.name).detail(lookup(&it.description)));
    let list = List::new(t!("Skills and commands"), items).enter_label(t!("use")).with_query(&filter);
    if let Some(name) =
        ui.pick(list.when_empty(t!("None here. Add ~/.minimax/skills/NAME/SKILL.md, then /reload"))).await
    {
        ui.with(|app| app.change_draft(|app| app.draft_mut().paste(&format!("/{name} "))));
    }
    Ok(())
}

pub async fn manage(ui: Ui, filter: String) -> FlowResult {
    let list = List::new(t!("Plugins"), [])
        .when_empty(t!("No plugins or marketplaces yet"))
        .enter_label(t!("open"))
        .with_query(&filter);
    let list = ui.open(
        list.key("a", t!("add"))
            .key("m", t!("add marketplace"))
            .key("e", t!("on/off"))
            .key("u", t!("update"))
            .key("d", t!("remove")),
    );
    let mut reported = Vec::new();
    loop {
        let PluginList { installed, available, marketplaces, problems } = ui.call(LIST, Empty {}).await?;
        problems
            .iter()
            .filter(|it| !reported.contains(*it))
            .for_each(|it| ui.note(&t!("Not loaded: {problem}", problem = translate(it))));
        reported = problems;
        let plugin = |it: Plugin| {
            let detail = format!("{} · {}", translate(it.state()), it.description.as_deref().unwrap_or(&it.version));
            Item::new(it.plugin_id.clone(), ListEntry::Plugin(Box::new(it))).detail(detail.trim_end_matches([' ', '·']))
        };
        let marketplace = |it: Marketplace| {
            Item::new(format!("@{}", it.name), ListEntry::Marketplace(it.clone()))
                .detail(t!("marketplace · {place}", place = it.place()))
        };
        let plugins = installed.into_iter().chain(available).map(plugin);
        list.update(|list| list.set_items(plugins.chain(marketplaces.into_iter().map(marketplace))));
        let result = match list.next().await {
            None => return Ok(()),
            Some(ListEvent::Picked(row)) => on_list_key(&ui, "enter", Some(row)).await,
            Some(ListEvent::Shortcut(key, row)) => on_list_key(&ui, key, row).await,
            Some(ListEvent::QueryChanged) => Ok(()),
        };
        if let Err(FlowError(message)) = result {
            ui.show(t!("That did not work"), &*translate(&message)).await;
        }
    }
}

/// Carries out a key of the plugin list. `row` is the plugin or marketplace that it was pressed on.
async fn on_list_key(ui: &Ui, key: &str, row: Option<ListEntry>) -> FlowResult {
    match (key, row) {
        ("a" | "m", _) => {
            let title = if key == "a" { t!("Add a plugin") } else { t!("Add a marketplace") };
            let field = Field::text(t!("From")).placeholder(t!("a folder, a git URL or owner/repository"));
            match ui.input(title, field).await {
                Some(source) if key == "a" => install(ui, source).await?,
                Some(source) => add_marketplace(ui, source).await?,
                None => {}
            }
        }
        ("enter", Some(ListEntry::Plugin(plugin))) if !plugin.installed => install(ui, plugin.plugin_id).await?,
        ("enter", Some(ListEntry::Plugin(plugin))) => ui.show(&heading(&plugin), &*translate(&plugin.report())).await,
        ("e", Some(ListEntry::Plugin(plugin))) if plugin.installed => {
            ui.call(ENABLE, EnablePlugin { name: plugin.plugin_id, enabled: !plugin.enabled }).await?;
        }
        ("u", Some(ListEntry::Plugin(plugin))) if plugin.marketplace_name == LOCAL => {
            install(ui, plugin.source.ok_or(t!("This plugin was put in place by hand, so it has no source"))?).await?;
        }
        ("u", Some(ListEntry::Plugin(plugin))) => install(ui, plugin.plugin_id).await?,
        ("d", Some(ListEntry::Plugin(plugin))) if plugin.installed => remove(ui, *plugin).await?,
        ("u", Some(ListEntry::Marketplace(marketplace))) => add_marketplace(ui, marketplace.source).await?,
        ("d", Some(ListEntry::Marketplace(marketplace))) => remove_marketplace(ui, marketplace.name).await?,
        _ => {}
    }
    Ok(())
}

fn heading(plugin: &Plugin) -> String {
    format!("{} {}", plugin.plugin_id, plugin.version).trim_end().to_owned()
}

/// Adds the session's folder to `source`, so that the engine can resolve a relative path.
fn plugin_source(ui: &Ui, source: String) -> PluginSource {
    PluginSource { source, cwd: ui.cwd() }
}

/// Fetches a plugin, shows what it contains, and installs it if the user agrees.
async fn install(ui: &Ui, source: String) -> FlowResult {
    let Some(staged) = ui.run_cancellable(t!("Fetching"), ui.call(STAGE, plugin_source(ui, source))).await else {
        return Ok(());
    };
    let StagedPlugin { ticket, plugin } = staged?;
    if ui.confirm(&t!("Install {name}?", name = heading(&plugin)), &*translate(&plugin.report()), t!("Install")).await {
        ui.call(INSTALL, PluginTicket { ticket }).await?;
    } else {
        ui.call(DISCARD, PluginTicket { ticket }).await?;
    }
    Ok(())
}

async fn remove(ui: &Ui, plugin: Plugin) -> FlowResult {
    if ui.confirm(&t!("Remove {name}?", name = heading(&plugin)), "", t!("Remove")).await {
        let removed = ui.call(REMOVE, PluginName { name: plugin.plugin_id }).await?;
        ui.note(&t!(
            "Removed {name}. Its files are now in {folder}.",
            name = plugin.name,
            folder = removed.moved_to.display()
        ));
    }
    Ok(())
}

async fn add_marketplace(ui: &Ui, source: String) -> FlowResult {
    ui.run_cancellable(t!("Fetching"), ui.call(ADD_MARKETPLACE, plugin_source(ui, source))).await.transpose()?;
    Ok(())
}

async fn remove_marketplace(ui: &Ui, name: String) -> FlowResult {
    let question = t!("Remove the marketplace {name}?", name = name);
    if ui.confirm(&question, t!("Its plugins stay installed."), t!("Remove")).await {
        ui.call(REMOVE_MARKETPLACE, PluginName { name }).await?;
    }
    Ok(())
}

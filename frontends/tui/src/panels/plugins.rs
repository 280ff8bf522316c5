//! `/plugins`: the plugin manager. `/skills`: what the user's files and plugins have added.

use mcode_protocol::ext::plugins::*;
use mcode_protocol::ext::session::CommandMeta;
use mcode_protocol::{Empty, meta};

use crate::widgets::{Field, Item, List, Picked};
use crate::{Failure, Outcome, Ui};

#[derive(Clone)]
enum Row {
    Plugin(Box<Plugin>),
    Marketplace(Marketplace),
}

pub async fn skills(ui: Ui, filter: String) -> Outcome {
    ui.session().await;
    let mut skills = ui.with(|app| app.chat.commands.clone());
    skills.retain(|command| meta::read(command.meta.as_ref()).is_ok_and(|it: CommandMeta| it.skill));
    let items = skills.into_iter().map(|it| Item::new(format!("/{}", it.name), it.name).detail(it.description));
    let list = List::new("Skills and commands", items).enter("use").searching(&filter);
    if let Some(name) = ui.pick(list.when_empty("None here. Add ~/.minimax/skills/NAME/SKILL.md, then /reload")).await {
        ui.with(|app| app.change_draft(|app| app.draft.paste(&format!("/{name} "))));
    }
    Ok(())
}

pub async fn manage(ui: Ui, filter: String) -> Outcome {
    let list = List::new("Plugins", []).when_empty("No plugins or marketplaces yet").enter("open").searching(&filter);
    let list = ui.open(
        list.key("a", "add").key("m", "add marketplace").key("e", "on/off").key("u", "update").key("d", "remove"),
    );
    let mut reported = Vec::new();
    loop {
        let PluginList { installed, available, marketplaces, problems } = ui.call(LIST, Empty {}).await?;
        problems.iter().filter(|it| !reported.contains(*it)).for_each(|it| ui.note(&format!("Not loaded: {it}")));
        reported = problems;
        let plugin = |it: Plugin| {
            let detail = format!("{} · {}", it.state(), it.description.as_deref().unwrap_or(&it.version));
            Item::new(it.plugin_id.clone(), Row::Plugin(Box::new(it))).detail(detail.trim_end_matches([' ', '·']))
        };
        let marketplace = |it: Marketplace| {
            Item::new(format!("@{}", it.name), Row::Marketplace(it.clone()))
                .detail(format!("marketplace · {}", it.place()))
        };
        let plugins = installed.into_iter().chain(available).map(plugin);
        list.update(|list| list.set_items(plugins.chain(marketplaces.into_iter().map(marketplace))));
        let done = match list.next().await {
            None => return Ok(()),
            Some(Picked::Item(row)) => act(&ui, "enter", Some(row)).await,
            Some(Picked::Key(key, row)) => act(&ui, key, row).await,
            Some(Picked::Query) => Ok(()),
        };
        if let Err(Failure(message)) = done {
            ui.show("That did not work", message).await;
        }
    }
}

async fn act(ui: &Ui, key: &str, row: Option<Row>) -> Outcome {
    match (key, row) {
        ("a" | "m", _) => {
            let title = if key == "a" { "Add a plugin" } else { "Add a marketplace" };
            let field = Field::text("From").placeholder("a folder, a git URL or owner/repository");
            match ui.input(title, field).await {
                Some(source) if key == "a" => install(ui, source).await?,
                Some(source) => add_marketplace(ui, source).await?,
                None => {}
            }
        }
        ("enter", Some(Row::Plugin(plugin))) if !plugin.installed => install(ui, plugin.plugin_id).await?,
        ("enter", Some(Row::Plugin(plugin))) => ui.show(&heading(&plugin), plugin.report()).await,
        ("e", Some(Row::Plugin(plugin))) if plugin.installed => {
            ui.call(ENABLE, EnablePlugin { name: plugin.plugin_id, enabled: !plugin.enabled }).await?;
        }
        ("u", Some(Row::Plugin(plugin))) if plugin.marketplace_name == LOCAL => {
            install(ui, plugin.source.ok_or("This plugin was put in place by hand, so it has no source")?).await?;
        }
        ("u", Some(Row::Plugin(plugin))) => install(ui, plugin.plugin_id).await?,
        ("d", Some(Row::Plugin(plugin))) if plugin.installed => remove(ui, *plugin).await?,
        ("u", Some(Row::Marketplace(marketplace))) => add_marketplace(ui, marketplace.source).await?,
        ("d", Some(Row::Marketplace(marketplace))) => remove_marketplace(ui, marketplace.name).await?,
        _ => {}
    }
    Ok(())
}

fn heading(plugin: &Plugin) -> String {
    format!("{} {}", plugin.plugin_id, plugin.version).trim_end().to_owned()
}

fn from_here(ui: &Ui, source: String) -> PluginSource {
    PluginSource { source, cwd: ui.with(|app| app.cwd.clone()) }
}

async fn install(ui: &Ui, source: String) -> Outcome {
    let Some(staged) = ui.busy("Fetching", ui.call(STAGE, from_here(ui, source))).await else { return Ok(()) };
    let StagedPlugin { ticket, plugin } = staged?;
    if ui.confirm(&format!("Install {}?", heading(&plugin)), plugin.report(), "Install").await {
        ui.call(INSTALL, PluginTicket { ticket }).await?;
    } else {
        ui.call(DISCARD, PluginTicket { ticket }).await?;
    }
    Ok(())
}

async fn remove(ui: &Ui, plugin: Plugin) -> Outcome {
    if ui.confirm(&format!("Remove {}?", heading(&plugin)), "", "Remove").await {
        let removed = ui.call(REMOVE, PluginName { name: plugin.plugin_id }).await?;
        ui.note(&format!("Removed {}. Its files are now in {}.", plugin.name, removed.moved_to.display()));
    }
    Ok(())
}

async fn add_marketplace(ui: &Ui, source: String) -> Outcome {
    ui.busy("Fetching", ui.call(ADD_MARKETPLACE, from_here(ui, source))).await.transpose()?;
    Ok(())
}

async fn remove_marketplace(ui: &Ui, name: String) -> Outcome {
    if ui.confirm(&format!("Remove the marketplace {name}?"), "Its plugins stay installed.", "Remove").await {
        ui.call(REMOVE_MARKETPLACE, PluginName { name }).await?;
    }
    Ok(())
}

//! `mcode plugin`.

use std::io::IsTerminal;
use std::path::Path;

use clap::{Args, Subcommand};
use mcode_client::{Client, Launch};
use mcode_protocol::ext::plugins::*;
use mcode_protocol::{Empty, Error};

use crate::ask::confirm;
use crate::commands::{absolute, with_engine};
use crate::exit::Outcome;
use crate::output::{remark, report};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the installed plugins
    List {
        /// Only those of this marketplace
        #[arg(short, long, value_name = "NAME")]
        marketplace: Option<String>,
        /// Also those that the marketplaces offer
        #[arg(long)]
        available: bool,
    },
    /// Install or update a plugin, after showing what it would run
    #[command(alias = "install")]
    Add {
        /// NAME[@MARKETPLACE], a folder, or a git URL or OWNER/REPOSITORY with an optional #REVISION
        source: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Uninstall a plugin
    #[command(alias = "uninstall")]
    Remove(Named),
    /// Switch a plugin on
    Enable(Named),
    /// Switch a plugin off
    Disable(Named),
    /// Manage the lists that plugins come from
    Marketplace {
        #[command(subcommand)]
        action: Option<MarketplaceAction>,
    },
}

#[derive(Args)]
struct Named {
    /// NAME[@MARKETPLACE]
    name: String,
}

#[derive(Subcommand)]
enum MarketplaceAction {
    /// List the marketplaces
    List,
    /// Add a folder, or a git URL or OWNER/REPOSITORY with an optional #REVISION
    Add { source: String },
    /// Fetch one again, or all. Installed plugins stay as they are
    #[command(alias = "upgrade")]
    Update { name: Option<String> },
    /// Forget one. Its plugins stay installed
    Remove { name: String },
}

pub(super) async fn run(Flags { action, json }: Flags, launch: Launch) -> Outcome {
    if action.is_none() && !json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return super::tui::show("/plugins", launch).await;
    }
    let action = action.unwrap_or(Action::List { marketplace: None, available: false });
    with_engine(&launch, async |client| Manager { client, json }.perform(action).await).await
}

struct Manager<'a> {
    client: &'a Client,
    json: bool,
}

impl Manager<'_> {
    async fn perform(&self, action: Action) -> Outcome {
        match action {
            Action::List { marketplace, available } => self.list(marketplace, available).await,
            Action::Add { source, yes } => self.add(source, yes).await,
            Action::Remove(Named { name }) => {
                let removed = self.client.call(REMOVE, &PluginName { name: name.clone() }).await?;
                report(
                    self.json,
                    &removed,
                    format!("Removed {name}. Its files are now in {}.", removed.moved_to.display()),
                )
            }
            Action::Enable(Named { name }) => self.enable(name, true).await,
            Action::Disable(Named { name }) => self.enable(name, false).await,
            Action::Marketplace { action } => self.marketplace(action.unwrap_or(MarketplaceAction::List)).await,
        }
    }

    async fn list(&self, marketplace: Option<String>, available: bool) -> Outcome {
        let mut list = self.client.call(LIST, &Empty {}).await?;
        let wanted = |plugin: &Plugin| marketplace.as_ref().is_none_or(|name| *name == plugin.marketplace_name);
        list.installed.retain(wanted);
        list.available.retain(|plugin| available && wanted(plugin));
        let mut lines: Vec<_> = list.installed.iter().chain(&list.available).map(line).collect();
        if lines.is_empty() {
            lines.push(
                "No plugins. `mcode plugin add` installs one; `mcode plugin marketplace add` adds a list.".into(),
            );
        }
        let problems = list.installed.iter().flat_map(|plugin| &plugin.problems).chain(&list.problems);
        lines.extend(problems.map(|problem| format!("Not loaded: {problem}")));
        report(self.json, &list, lines.join("\n"))
    }

    async fn add(&self, source: String, yes: bool) -> Outcome {
        let StagedPlugin { ticket, plugin } = self.client.call(STAGE, &from_here(source)?).await?;
        let ticket = PluginTicket { ticket };
        remark(&format!("{} {}\n{}", plugin.plugin_id, plugin.version, plugin.report()));
        if let Err(declined) = confirm("Install it?", yes) {
            self.client.call(DISCARD, &ticket).await?;
            return Err(declined);
        }
        let plugin = self.client.call(INSTALL, &ticket).await?;
        report(self.json, &plugin, format!("Installed {}, which is {}.", plugin.plugin_id, plugin.state()))
    }

    async fn enable(&self, name: String, enabled: bool) -> Outcome {
        let plugin = self.client.call(ENABLE, &EnablePlugin { name, enabled }).await?;
        report(self.json, &plugin, format!("{} is {}.", plugin.plugin_id, plugin.state()))
    }

    async fn marketplace(&self, action: MarketplaceAction) -> Outcome {
        match action {
            MarketplaceAction::List => {}
            MarketplaceAction::Add { source } => _ = self.client.call(ADD_MARKETPLACE, &from_here(source)?).await?,
            MarketplaceAction::Remove { name } => {
                _ = self.client.call(REMOVE_MARKETPLACE, &PluginName { name }).await?
            }
            MarketplaceAction::Update { name } => {
                let mut known = self.client.call(LIST, &Empty {}).await?.marketplaces;
                known.retain(|it| name.as_ref().is_none_or(|name| *name == it.name));
                if let Some(name) = name.filter(|_| known.is_empty()) {
                    return Err(Error::invalid(format!(
                        "no marketplace `{name}`; run `mcode plugin marketplace list`"
                    )));
                }
                for marketplace in known {
                    self.client.call(ADD_MARKETPLACE, &from_here(marketplace.source)?).await?;
                }
            }
        }
        let known = self.client.call(LIST, &Empty {}).await?.marketplaces;
        let lines: Vec<_> = known.iter().map(|it| format!("{}  {}", it.name, it.place())).collect();
        let none = "No marketplaces. `mcode plugin marketplace add` adds one.";
        report(self.json, &known, if lines.is_empty() { none.to_owned() } else { lines.join("\n") })
    }
}

fn from_here(source: String) -> Result<PluginSource, Error> {
    Ok(PluginSource { source, cwd: absolute(Path::new("."))? })
}

fn line(plugin: &Plugin) -> String {
    let words = [&plugin.plugin_id, &plugin.version, plugin.state(), plugin.description.as_deref().unwrap_or("")];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("  ")
}

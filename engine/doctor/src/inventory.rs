//! One list of all that steers a session in some folder: where each thing comes from, and whether it is in force.

use std::path::{Path, PathBuf};

use mcode_config::{Config, PassedOver, Paths};
use mcode_customization::{Catalog, SkillKind, built_in_skills, skill_folders_below};
use mcode_host::text::one_line;
use mcode_mcp::Sources;
use mcode_other_agents::{OtherAgent, Settings};
use mcode_permissions::trust::{Item as TrustItem, NOT_APPROVED, Trust, TrustStatus};
use mcode_permissions::{Listed, Permissions, Scope, Survey};
use mcode_session::instructions::{self, Loader};
use mcode_session::{Session, Workspace};
use serde::Serialize;

const MAX_TEXT_BYTES: usize = 1000;

/// The variants are in the order in which they are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Instructions,
    Rule,
    Hook,
    Skill,
    Command,
    Agent,
    Server,
    Plugin,
    Setting,
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub kind: Kind,
    /// It is empty if the item is the whole of `file`.
    pub name: String,
    pub file: Option<PathBuf>,
    pub in_force: bool,
    /// Why it is not in force, or when it applies.
    pub note: Option<String>,
}

impl Item {
    fn new(kind: Kind, name: &str, file: Option<&Path>) -> Self {
        Self { kind, name: one_line(name, MAX_TEXT_BYTES), file: file.map(Path::to_owned), in_force: true, note: None }
    }

    fn noted(self, note: impl AsRef<str>) -> Self {
        Self { note: Some(one_line(note.as_ref(), MAX_TEXT_BYTES)), ..self }
    }

    fn not_in_force(self, why: impl AsRef<str>) -> Self {
        Self { in_force: false, ..self.noted(why) }
    }

    fn passed_over(kind: Kind, passed_over: &PassedOver) -> Self {
        Self::new(kind, &passed_over.name, Some(&passed_over.file)).not_in_force(&passed_over.why)
    }

    /// A fault whose `message` names its own file and cause.
    fn fault(kind: Kind, message: &str) -> Self {
        Self { in_force: false, ..Self::new(kind, message, None) }
    }

    /// Marks this as not in force, unless the approval that it needs has been given.
    fn needing(self, standing: TrustStatus) -> Self {
        match standing {
            TrustStatus::Approved => self,
            TrustStatus::Changed => self.not_in_force("changed since you approved it; run `mcode trust`"),
            TrustStatus::Unapproved => self.not_in_force(NOT_APPROVED),
        }
    }
}

/// What the list is made for.
pub struct Inventory<'a> {
    pub paths: &'a Paths,
    pub config: &'a Config,
    pub cwd: &'a Path,
    /// An open session in `cwd`, whose own answers, flags and servers are then listed too.
    pub session: Option<&'a Session>,
}

impl Inventory<'_> {
    /// Reads every file afresh, and starts nothing. This blocks.
    pub fn list(&self) -> Vec<Item> {
        let survey = Survey::of(self.paths, self.config, self.cwd);
        let catalog = Catalog::discover(self.paths, self.config, self.cwd);
        let mut items = self.instructions(survey.as_ref().ok());
        match &survey {
            Ok(survey) => items.extend(self.rules_and_settings(survey)),
            Err(error) => items.push(Item::fault(Kind::Rule, &error.to_string())),
        }
        items.extend(self.hooks(&catalog));
        items.extend(self.skills_and_agents(&catalog));
        items.extend(self.servers(&catalog));
        items.extend(catalog.plugins.iter().map(|(name, folder)| Item::new(Kind::Plugin, name, Some(folder))));
        items.extend(catalog.passed_over.iter().map(|it| Item::passed_over(Kind::Other, it)));
        let faults = catalog.required_hooks_error.iter().chain(&catalog.guard_warnings).chain(&catalog.problems);
        items.extend(faults.map(|message| Item::fault(Kind::Other, message)));
        for agent in OtherAgent::ALL.into_iter().filter(|agent| !agent.is_imported(self.config)) {
            let folder = agent.folder(self.paths);
            if folder.is_dir() {
                let why = "only its skills, commands and agents are read; run `mcode import` for the rest";
                items.push(Item::new(Kind::Other, agent.name(), Some(&folder)).not_in_force(why));
            }
        }
        for file in mcode_other_agents::managed_settings() {
            let why = "mcode does not read an administrator's settings for another agent";
            items.push(Item::new(Kind::Setting, "", Some(file)).not_in_force(why));
        }
        items.sort_by_key(|item| item.kind);
        items
    }

    /// What importing the user's set-up of `agent` adds to the list, whether or not it is imported now.
    pub fn brought_by(&self, agent: OtherAgent) -> Vec<Item> {
        let list_with = |is_imported| {
            let mut config = self.config.clone();
            match agent {
                OtherAgent::ClaudeCode => config.other_agents.claude = is_imported,
                OtherAgent::Codex => config.other_agents.codex = is_imported,
            }
            Inventory { config: &config, ..*self }.list()
        };
        let without = list_with(false);
        list_with(true).into_iter().filter(|item| !without.contains(item)).collect()
    }

    fn standing(&self, approval: Option<&TrustItem>) -> TrustStatus {
        approval.map_or(TrustStatus::Approved, |item| Trust::new(self.paths).standing(item))
    }

    fn instructions(&self, survey: Option<&Survey>) -> Vec<Item> {
        let hides = |path: &Path| survey.is_some_and(|survey| survey.hides(path));
        let loader = Loader { paths: self.paths, config: self.config, cwd: self.cwd, hides: &hides };
        let found = loader.at_start();
        let mut items = Vec::new();
        for file in &found.files {
            let item = Item::new(Kind::Instructions, "", Some(&file.path));
            items.push(match (&file.imported_by, &file.scope) {
                (Some(importer), _) => {
                    item.noted(format!("imported by {}", mcode_host::path::relative_name(self.cwd, importer)))
                }
                (None, Some(scope)) => item.noted(format!("once a file in {} is used", scope.patterns.join(", "))),
                (None, None) => item,
            });
        }
        items.extend(found.passed_over.iter().map(|it| Item::passed_over(Kind::Instructions, it)));
        // Claude Code reads on up to the top of the disk.
        for file in loader.root().ancestors().skip(1).filter_map(instructions::file_in) {
            items.push(Item::new(Kind::Instructions, "", Some(&file)).not_in_force("it is above the project"));
        }
        items
    }

    fn rules_and_settings(&self, survey: &Survey) -> Vec<Item> {
        let of_session = self.session.and_then(|session| Permissions::of(session).and_then(|it| it.rules()).ok());
        let mut items = Vec::new();
        for Listed { scope, effect, rule, file } in of_session.unwrap_or_else(|| survey.rules()) {
            let item = Item::new(Kind::Rule, &format!("{} {rule}", effect.word()), file.as_deref());
            items.push(match scope {
                _ if file.is_some() => item,
                Scope::Everywhere => item.noted("your answer, for every project"),
                Scope::Project => item.noted("your answer, for this project"),
                Scope::Session => item.noted("your answer, for this session"),
                Scope::User | Scope::Repository | Scope::Launch => item.noted("from the command line"),
            });
        }
        items.extend(survey.passed_over.iter().map(|it| Item::passed_over(Kind::Rule, it)));

        let settings = &survey.settings;
        items.extend(settings.described.iter().map(|(file, line)| Item::new(Kind::Setting, line, Some(file))));
        let folders_up = Workspace::locate(self.cwd, &self.paths.home).folders_up_from(self.cwd);
        let files = Settings::all(self.paths, self.config, &folders_up);
        let keys: Vec<_> = settings.passed_over.iter().chain(files.iter().flat_map(|file| &file.passed_over)).collect();
        items.extend(keys.iter().map(|key| Item::passed_over(Kind::Setting, key)));
        let unlisted = survey.warnings.iter().filter(|warning| !keys.iter().any(|key| key.to_string() == **warning));
        items.extend(unlisted.map(|warning| Item::fault(Kind::Other, warning)));
        items
    }

    fn hooks(&self, catalog: &Catalog) -> Vec<Item> {
        let mut items = Vec::new();
        for (index, file) in catalog.all_hooks().enumerate() {
            let standing = self.standing(file.trust_item().as_ref());
            for hook in &file.hooks {
                let item = Item::new(Kind::Hook, &hook.overview(), Some(&file.path));
                let is_of_skill_or_agent = index >= catalog.hooks.len();
                let item = if is_of_skill_or_agent { item.noted("only with its skill or agent") } else { item };
                items.push(match hook.why_never_run() {
                    Some(why) => item.not_in_force(why),
                    None => item.needing(standing),
                });
            }
        }
        items
    }

    fn skills_and_agents(&self, catalog: &Catalog) -> Vec<Item> {
        let mut items = Vec::new();
        for skill in catalog.skills.values() {
            let kind = if skill.kind == SkillKind::Skill { Kind::Skill } else { Kind::Command };
            let item = |name: &str| Item::new(kind, name, Some(&skill.file));
            let listed = item(&skill.name);
            items.push(if skill.model_can_invoke { listed } else { listed.noted("only you can invoke it") });
            let standing = self.standing(skill.trust_item().as_ref());
            items.extend(
                skill.effects().iter().map(|effect| item(&format!("{} {effect}", skill.name)).needing(standing)),
            );
        }
        items.extend(
            built_in_skills(catalog).into_iter().map(|name| Item::new(Kind::Skill, name, None).noted("built in")),
        );
        for folder in skill_folders_below(self.cwd) {
            let why = "it is below the working directory; start mcode in its folder to use it";
            items.push(Item::new(Kind::Skill, "", Some(&folder)).not_in_force(why));
        }
        items.extend(catalog.agents.values().map(|agent| Item::new(Kind::Agent, &agent.name, Some(&agent.file))));
        items
    }

    fn servers(&self, catalog: &Catalog) -> Vec<Item> {
        let client = self.session.map_or(&[][..], |session| &session.options.mcp_servers);
        let sources = Sources { paths: self.paths, cwd: self.cwd, client, plugins: &catalog.mcp_servers };
        let found = sources.read_with(self.config);
        let mut items = Vec::new();
        for server in &found.servers {
            let item =
                Item::new(Kind::Server, &format!("{}: {}", server.name, server.target()), server.file.as_deref());
            items.push(match &server.settings {
                _ if !server.enabled => item.not_in_force("it is switched off"),
                Err(cause) => item.not_in_force(cause),
                Ok(_) => item.needing(server.standing),
            });
        }
        items.extend(found.passed_over.iter().map(|it| Item::passed_over(Kind::Server, it)));
        items.extend(found.problems.iter().map(|problem| Item::fault(Kind::Server, problem)));
        items.extend(catalog.language_servers.iter().map(|server| Item::new(Kind::Server, &server.summary(), None)));
        items
    }
}

/// The list for a client that has no view of its own for it. It is a code block, since a project chose its words.
pub(crate) fn to_markdown(items: &[Item], cwd: &Path) -> String {
    let mut lines = Vec::new();
    for group in items.chunk_by(|a, b| a.kind == b.kind) {
        lines.extend(group.first().map(|first| format!("{:?}", first.kind)));
        for Item { name, file, in_force, note, .. } in group {
            let file = file.as_ref().map(|file| mcode_host::path::relative_name(cwd, file));
            let parts = [Some(name), file.as_ref(), note.as_ref()].into_iter().flatten();
            let parts: Vec<_> = parts.filter(|part| !part.is_empty()).cloned().collect();
            lines.push(format!("  {} {}", if *in_force { "✓" } else { "–" }, parts.join(" · ")));
        }
    }
    if lines.is_empty() { String::new() } else { format!("\n{}\n", mcode_host::text::fenced("", &lines.join("\n"))) }
}

//! Which servers there are for a workspace, and which of them may start.

mod entry;
mod file;
mod unused_keys;
mod variables;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mcode_config::{Config, PassedOver, Paths};
use mcode_customization::PluginServer;
use mcode_host::text::one_line;
use mcode_other_agents::{Settings as AgentSettings, claude_servers};
use mcode_permissions::ApprovedSettings;
use mcode_permissions::trust::{Item, Trust, TrustStatus};
use mcode_session::{McpServer, Workspace};
use serde_json::Value;

pub use self::entry::{Endpoint, Local, Remote, Settings};
use self::entry::{Fields, Transport};
use self::file::ServerFile;
use self::unused_keys::{has_tool_limit, unused_keys};

const MAX_SERVERS: usize = 100;
const MAX_NAME_BYTES: usize = 100;

/// Where a server is defined. When two servers have one name, the origin that is listed first here wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Client,
    Project,
    User,
    Plugin,
}

/// One configured server, whether or not it can start.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    /// The name as its file gives it. For a plugin's server, `name` is this with `plugin_PLUGIN_` in front.
    pub unprefixed_name: String,
    pub origin: Origin,
    /// The file that defines it. A client's server has none.
    pub file: Option<PathBuf>,
    /// Where it starts: beside its `.mcp.json` if it is the project's, and otherwise in the working directory.
    pub folder: PathBuf,
    /// The entry as it is written, with its variables unexpanded.
    entry: Value,
    /// The parsed entry, or the reason why it cannot be used.
    pub settings: Result<Settings, String>,
    pub enabled: bool,
    /// The user's approval at the time of reading. Only a project's server needs one; all others count as approved.
    pub standing: TrustStatus,
}

#[derive(Default)]
pub struct Definitions {
    pub servers: Vec<Definition>,
    /// Each file that could not be read, and each limit that does not hold, with the cause.
    pub problems: Vec<String>,
    /// The servers whose names another has taken, and the keys that have no effect.
    pub passed_over: Vec<PassedOver>,
}

impl Definitions {
    /// What needs a warning is kept with the problems, since a session shows those.
    fn pass_over(&mut self, unused: PassedOver) {
        if unused.needs_warning {
            self.problems.push(unused.to_string());
        } else {
            self.passed_over.push(unused);
        }
    }
}

/// The places that servers come from.
pub struct Sources<'a> {
    pub paths: &'a Paths,
    /// The session's working directory.
    pub cwd: &'a Path,
    /// The servers that the ACP client passed when it opened the session.
    pub client: &'a [McpServer],
    pub plugins: &'a [PluginServer],
}

/// A server's entry, and where it was found.
struct FoundEntry {
    origin: Origin,
    file: Option<PathBuf>,
    folder: PathBuf,
    name: String,
    unprefixed_name: String,
    entry: Value,
}

impl FoundEntry {
    fn new(origin: Origin, file: Option<&Path>, folder: &Path, name: &str, entry: &Value) -> Self {
        let name = name.to_owned();
        let file = file.map(Path::to_owned);
        Self { origin, file, folder: folder.to_owned(), unprefixed_name: name.clone(), name, entry: entry.clone() }
    }
}

impl Sources<'_> {
    /// Reads every source, and returns the servers in order of precedence.
    pub fn read(&self) -> Definitions {
        // A session reports a broken config itself.
        self.read_with(&Config::load(self.paths).unwrap_or_default())
    }

    /// As [`Self::read`], with `config` to say which other agents' servers the user has imported.
    pub fn read_with(&self, config: &Config) -> Definitions {
        let folders = Workspace::locate(self.cwd, &self.paths.home).folders_up_from(self.cwd);
        let mut settings = AgentSettings::all(self.paths, config, &folders);
        let mut definitions = Definitions::default();
        if let Some(added_to_claude) = claude_servers(self.paths, config, &folders) {
            definitions.problems.extend(added_to_claude.passed_over.iter().map(ToString::to_string));
            settings.insert(0, added_to_claude);
        }
        let entries = self.find_entries(&folders, &settings, &mut definitions.problems);
        let variables = if entries.is_empty() { Vec::new() } else { ApprovedSettings::of(self.paths, &settings).env };
        let mut taken_names = HashSet::new();
        for found in entries {
            if definitions.servers.len() == MAX_SERVERS {
                definitions.problems.push(format!("only the first {MAX_SERVERS} MCP servers are used"));
                break;
            }
            // A project that ships its servers for two agents has each of them twice.
            let is_in_project_already =
                |earlier: &Definition| earlier.name == found.name && earlier.folder == found.folder;
            let is_second_of_project =
                found.origin == Origin::Project && definitions.servers.iter().any(is_in_project_already);
            if taken_names.contains(&found.name) || is_second_of_project {
                let Some(file) = &found.file else { continue };
                let unused = PassedOver::new(file, &found.name, "another of this name comes first");
                let winner = definitions.servers.iter().find(|earlier| earlier.name == found.name);
                let loses_limit = has_tool_limit(&found.entry) && winner.is_some_and(|it| !has_tool_limit(&it.entry));
                definitions.pass_over(PassedOver { needs_warning: loses_limit, ..unused });
                continue;
            }
            for key in found.file.iter().flat_map(|file| unused_keys(file, &found.name, &found.entry)) {
                definitions.pass_over(key);
            }
            let mut definition = self.parse_entry(found, &variables);
            let is_switched_off = settings.iter().any(|file| file.disabled_servers.contains(&definition.name));
            if definition.origin == Origin::Project && is_switched_off {
                definition.enabled = false;
            }
            // An unapproved server takes no name, or a cloned repository could switch off a server of the user's.
            if definition.standing == TrustStatus::Approved {
                taken_names.insert(definition.name.clone());
            }
            definitions.servers.push(definition);
        }
        definitions
    }

    /// Returns every entry in order of precedence, and adds each file that cannot be read to `problems`.
    fn find_entries(
        &self,
        folders: &[PathBuf],
        settings: &[AgentSettings],
        problems: &mut Vec<String>,
    ) -> Vec<FoundEntry> {
        let cwd = self.cwd;
        let from_client = self.client.iter().map(|it| FoundEntry::new(Origin::Client, None, cwd, &it.name, &it.entry));
        let mut entries: Vec<_> = from_client.collect();
        for folder in folders {
            entries.extend(entries_of(Origin::Project, folder, &project_file(folder), settings, problems));
        }
        entries.extend(entries_of(Origin::User, cwd, &self.file(Origin::User), settings, problems));
        for server in self.plugins {
            let found = FoundEntry::new(Origin::Plugin, Some(&server.file), cwd, &server.name, &server.entry);
            entries.push(FoundEntry { name: format!("plugin_{}_{}", server.plugin, server.name), ..found });
        }
        entries
    }

    /// `variables` come from other agents' settings, and count where the environment lacks them.
    fn parse_entry(&self, found: FoundEntry, variables: &[(String, String)]) -> Definition {
        let FoundEntry { origin, file, folder, name, unprefixed_name, entry } = found;
        let from_settings = |wanted: &str| variables.iter().rfind(|(name, _)| name == wanted).map(|(_, it)| it.clone());
        let lookup = |variable: &str| match variable {
            "workspaceFolder" => Some(folder.display().to_string()),
            _ => std::env::var(variable).ok().or_else(|| from_settings(variable)),
        };
        // A client sends finished values, so a `${...}` in one of them is not a variable.
        let expands_variables = origin != Origin::Client;
        let enabled = Fields::as_written(&entry).and_then(|fields| fields.is_enabled());
        let settings =
            check_name(&name).and(enabled.clone()).and(Settings::parse(&entry, expands_variables.then_some(&lookup)));
        // An entry with an invalid `enabled` counts as enabled, so that its error is shown.
        let enabled = enabled.unwrap_or(true);
        let mut definition = Definition {
            name,
            unprefixed_name,
            origin,
            file,
            folder,
            entry,
            settings,
            enabled,
            standing: TrustStatus::Approved,
        };
        definition.standing = definition.current_standing(self.paths);
        definition
    }

    /// The file that `add` and `remove` change for `origin`.
    fn file(&self, origin: Origin) -> PathBuf {
        if origin == Origin::Project { project_file(self.cwd) } else { self.paths.data.join("mcp.json") }
    }

    /// Locks the server files until the result is dropped. Without it, one of two changes made at once would be lost.
    fn lock(&self) -> Result<std::fs::File, String> {
        let unwritable = |error| format!("cannot write to {}: {error}", self.paths.state.display());
        mcode_config::lock(self.paths, "mcp").map_err(unwritable)
    }

    /// Writes a new entry to the user's file or the project's, and returns that file's path.
    ///
    /// A project's server is approved too, since the user has just typed it.
    pub fn add(&self, origin: Origin, name: &str, entry: Value) -> Result<PathBuf, String> {
        check_name(name)?;
        // An entry with variables is not validated, since those may be set only later.
        if !entry.to_string().contains("${") {
            Settings::parse(&entry, None)?;
        }
        let path = self.file(origin);
        let _lock = self.lock()?;
        let mut file = ServerFile::read(&path)?;
        if file.servers.insert(name.to_owned(), entry.clone()).is_some() {
            return Err(format!("{} already has a server `{name}`; remove it first", path.display()));
        }
        file.save(origin)?;
        if origin == Origin::Project {
            Trust::new(self.paths).approve(&trust_item(name, &entry, &path, self.cwd)).map_err(|it| it.to_string())?;
        }
        Ok(path)
    }

    /// Removes an entry and any approval of it, and returns the path of the file that it was in.
    pub fn remove(&self, origin: Origin, name: &str) -> Result<PathBuf, String> {
        let path = self.file(origin);
        let _lock = self.lock()?;
        let mut file = ServerFile::read(&path)?;
        let Some(entry) = file.servers.shift_remove(name) else {
            return Err(format!("{} has no server `{}`; run `mcode mcp list`", path.display(), one_line(name, 100)));
        };
        file.save(origin)?;
        if origin == Origin::Project {
            Trust::new(self.paths).revoke(&trust_item(name, &entry, &path, self.cwd)).map_err(|it| it.to_string())?;
        }
        Ok(path)
    }
}

impl Definition {
    /// What the user must approve before this server starts. Returns `None` unless it is a project's server.
    pub fn trust_item(&self) -> Option<Item> {
        let file = self.file.as_deref()?;
        (self.origin == Origin::Project).then(|| trust_item(&self.name, &self.entry, file, &self.folder))
    }

    /// Whether `enabled_tools` and `disabled_tools`, which an entry for Codex may have, leave the server's `tool` in.
    pub fn offers_tool(&self, tool: &str) -> bool {
        let Ok(fields) = Fields::as_written(&self.entry) else { return true };
        let names_tool = |names: &serde_json::Value| match names.as_array() {
            Some(list) => list.contains(&tool.into()),
            None => *names == tool,
        };
        let is_enabled = fields.get("enabledTools").is_none_or(names_tool);
        let is_disabled = fields.get("disabledTools").is_some_and(names_tool);
        is_enabled && !is_disabled
    }

    /// Checks the approval again, against the server's scripts as they are now.
    pub fn current_standing(&self, paths: &Paths) -> TrustStatus {
        self.trust_item().map_or(TrustStatus::Approved, |item| Trust::new(paths).standing(&item))
    }

    /// Returns `stdio`, `http` or `sse`, or `None` if the entry is too broken to tell.
    pub fn transport(&self) -> Option<&'static str> {
        Fields::as_written(&self.entry).and_then(|fields| fields.transport()).ok().map(Transport::name)
    }

    /// The command line or the address, for showing to the user. Its variables are not expanded.
    pub fn target(&self) -> String {
        let Ok(fields) = Fields::as_written(&self.entry) else { return String::new() };
        let target = match (fields.text("command"), fields.url()) {
            (Ok(Some(command)), _) => [vec![command], fields.list("args").unwrap_or_default()].concat().join(" "),
            (_, Ok(Some(url))) => without_credentials(&url),
            _ => String::new(),
        };
        one_line(&target, 300)
    }
}

/// Removes the login and the query of an address, where people put keys.
///
/// The text is not parsed as a URL, since it may still hold variables.
fn without_credentials(url: &str) -> String {
    let without_query = url.split('?').next().unwrap_or(url);
    let Some((scheme, rest)) = without_query.split_once("://") else { return url.to_owned() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    format!("{scheme}://{host}{path}")
}

fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(format!("a server's name is one line of 1 to {MAX_NAME_BYTES} bytes"));
    }
    Ok(())
}

fn project_file(folder: &Path) -> PathBuf {
    folder.join(".mcp.json")
}

/// The entries of `own_file`, and then those in other agents' `settings` of the same owner: the user, or the project
/// in `folder`. A file that cannot be read is added to `problems`.
fn entries_of(
    origin: Origin,
    folder: &Path,
    own_file: &Path,
    settings: &[AgentSettings],
    problems: &mut Vec<String>,
) -> Vec<FoundEntry> {
    let own = match ServerFile::read(own_file) {
        Ok(file) => file.servers,
        Err(problem) => {
            problems.push(problem);
            Default::default()
        }
    };
    let project = (origin == Origin::Project).then_some(folder);
    let others = settings.iter().filter(|file| file.project.as_deref() == project);
    let mut entries = Vec::new();
    for (file, servers) in [(own_file, &own)].into_iter().chain(others.map(|it| (it.file.as_path(), &it.servers))) {
        entries.extend(servers.iter().map(|(name, entry)| FoundEntry::new(origin, Some(file), folder, name, entry)));
    }
    entries
}

/// One item for the user to approve for each server that the project ships in `folder`.
pub fn trust_items(paths: &Paths, folder: &Path) -> Vec<Item> {
    let settings = AgentSettings::of_project(paths, folder);
    let mut entries = entries_of(Origin::Project, folder, &project_file(folder), &settings, &mut Vec::new());
    let mut names = HashSet::new();
    entries.retain(|found| names.insert(found.name.clone()));
    let item = |found: &FoundEntry| Some(trust_item(&found.name, &found.entry, found.file.as_deref()?, folder));
    entries.iter().take(MAX_SERVERS).filter_map(item).collect()
}

/// Describes a project's server for approval. Variables stay unexpanded, so the user sees which ones it would be given.
fn trust_item(name: &str, entry: &Value, file: &Path, folder: &Path) -> Item {
    let mut item = Item::new("MCP server", name, file, &entry.to_string()).shipped_in(folder);
    let Ok(fields) = Fields::as_written(entry) else { return item };
    let text = |key| fields.text(key).ok().flatten();
    if let Some(command) = text("command") {
        let start_folder = folder.join(text("cwd").unwrap_or_default());
        item = item.running_program(&command, &fields.list("args").unwrap_or_default(), &start_folder);
    }
    item.details.extend(fields.url().ok().flatten().map(|url| format!("connects to {url}")));
    for key in ["cwd", "env", "headers", "oauth"] {
        item.details.extend(fields.get(key).map(|value| format!("{key}: {value}")));
    }
    item
}

//! Reads a plugin's manifest, in mcode's, Claude Code's or Codex's format, and loads the components that it names.

use std::path::{Path, PathBuf};

use mcode_config::{ConfigError, PassedOver, read_user_json};
use mcode_host::text::one_line;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Origin, PluginError, PluginLanguageServer, check_name, resolve_within};
use crate::Catalog;
use crate::catalog::unknown_keys;
use crate::hooks::HookFile;
use crate::source::Source;

pub(super) const CLAUDE_MANIFEST: &str = ".claude-plugin/plugin.json";
pub(super) const CODEX_MANIFEST: &str = ".codex-plugin/plugin.json";
const NATIVE_MANIFEST: &str = ".minimax-plugin/plugin.json";
/// The files of the Agent Plugins format, which Codex reads too.
pub(super) const PORTABLE_MANIFEST: &str = "plugin.json";
pub(super) const PORTABLE_SERVERS: &str = "mcp.json";
pub(super) const MANIFESTS: [&str; 4] = [NATIVE_MANIFEST, CLAUDE_MANIFEST, CODEX_MANIFEST, PORTABLE_MANIFEST];

/// The keys and files of components that mcode does not load, and what to call each.
const UNSUPPORTED_COMPONENTS: [(&str, &str, &str); 2] =
    [("apps", ".app.json", "apps"), ("outputStyles", "output-styles", "output styles")];

const COMPONENT_KEYS: [&str; 8] =
    ["agents", "apps", "commands", "hooks", "lspServers", "mcpServers", "outputStyles", "skills"];
/// Keys that only describe a plugin, or say where its marketplace has it.
const LABELS: [&str; 13] = [
    "$schema",
    "category",
    "exampleQueries",
    "homepage",
    "icon",
    "interface",
    "keywords",
    "license",
    "repository",
    "schemaVersion",
    "source",
    "strict",
    "tags",
];
/// The files of a Claude Code plugin that mcode has no use for, and that a plugin mostly works without.
const IGNORED_FILES: [&str; 4] = ["monitors", "settings.json", "themes", "workflows"];

/// The agent that a plugin or a hook was written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Mcode,
    ClaudeCode,
    Codex,
}

#[derive(Debug)]
pub struct Plugin {
    pub name: String,
    pub metadata: Metadata,
    pub enabled: bool,
    /// `None` for a plugin that the user copied into the plugins folder by hand.
    pub origin: Option<Origin>,
    pub folders: PluginFolders,
    manifest_path: PathBuf,
    /// The manifest's other keys, such as `skills` and `hooks`.
    components: Map<String, Value>,
}

/// How a manifest or a marketplace describes a plugin.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub display_name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    author: Option<Value>,
}

impl Metadata {
    /// The author is written as a string, or as an object with `name`.
    pub fn author(&self) -> Option<&str> {
        self.author.as_ref().and_then(|author| author.get("name").unwrap_or(author).as_str())
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `name`")]
struct Manifest {
    name: String,
    #[serde(flatten)]
    metadata: Metadata,
    #[serde(flatten)]
    components: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PluginFolders {
    pub root: PathBuf,
    /// Where the plugin may keep files that outlast an update. The folder may not exist yet.
    pub data: PathBuf,
}

impl PluginFolders {
    /// `PLUGIN_ROOT` and `PLUGIN_DATA` with their values, under each prefix that some agent gives them.
    pub fn variables(&self) -> impl Iterator<Item = (String, &Path)> {
        let names =
            |prefix| [(format!("{prefix}PLUGIN_ROOT"), &*self.root), (format!("{prefix}PLUGIN_DATA"), &self.data)];
        ["", "MINIMAX_", "CLAUDE_", "CODEX_"].into_iter().flat_map(names)
    }

    /// Returns `text` with each of [`PluginFolders::variables`], written as `${NAME}`, replaced by its value.
    pub(crate) fn expand(&self, text: &str) -> String {
        expand_variables(text, self.variables())
    }

    /// Applies [`PluginFolders::expand`] to every string in `value`.
    pub(super) fn expand_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.expand(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.expand_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.expand_json(field)),
            _ => {}
        }
    }
}

/// Returns `text` with each of `variables`, written as `${NAME}`, replaced by its path.
pub(crate) fn expand_variables<'a>(text: &str, variables: impl Iterator<Item = (String, &'a Path)>) -> String {
    let mut text = text.to_owned();
    for (name, path) in variables {
        text = text.replace(&format!("${{{name}}}"), &path.to_string_lossy());
    }
    text
}

/// Whether the plugin in `root` has the Agent Plugins format. Many other things have a `plugin.json` at their top.
pub(super) fn is_portable(root: &Path) -> bool {
    let manifest: Value = read_user_json(&root.join(PORTABLE_MANIFEST)).ok().flatten().unwrap_or_default();
    manifest["$schema"].as_str().is_some_and(|schema| schema.starts_with("https://agent-plugins.org/"))
}

/// The paths in `root` of those of `manifests` that may be there.
pub(super) fn manifest_paths(root: &Path, manifests: &[&str]) -> Vec<PathBuf> {
    manifests
        .iter()
        .filter(|name| **name != PORTABLE_MANIFEST || is_portable(root))
        .map(|name| root.join(name))
        .collect()
}

/// The manifest at `path`, if there is one, with the keys of the plugin's `entry` in a marketplace laid over it.
pub(super) fn manifest_with_entry(path: &Path, entry: &Value) -> Result<Map<String, Value>, ConfigError> {
    let mut manifest: Map<String, Value> = read_user_json(path)?.unwrap_or_default();
    manifest.extend(entry.as_object().cloned().unwrap_or_default());
    Ok(manifest)
}

/// A plugin's skills, commands, agents, hooks or MCP servers, as its manifest gives them.
enum Component<'a> {
    Path(PathBuf),
    /// It is written out in the manifest.
    Inline(&'a Value),
}

impl Plugin {
    /// Reads the first of `manifests` that the plugin in `root` has. Its data folder will be below `data_parent`.
    pub(super) fn load(root: &Path, manifests: &[&str], data_parent: &Path) -> Result<Self, PluginError> {
        for manifest_path in manifest_paths(root, manifests) {
            if let Some(manifest) = read_user_json(&manifest_path)? {
                return Self::new(root, manifest_path, manifest, data_parent);
            }
        }
        Err(PluginError::NoManifest(root.to_owned()))
    }

    /// As [`Plugin::load`], with the keys of its `entry` in a marketplace laid over those of any manifest.
    pub(super) fn load_listed(root: &Path, entry: &Value, data_parent: &Path) -> Result<Self, PluginError> {
        let manifest_path = root.join(CLAUDE_MANIFEST);
        let manifest = Manifest::deserialize(Value::Object(manifest_with_entry(&manifest_path, entry)?));
        let manifest = manifest.map_err(|error| PluginError::Request(format!("{}: {error}", root.display())))?;
        Self::new(root, manifest_path, manifest, data_parent)
    }

    fn new(root: &Path, manifest_path: PathBuf, manifest: Manifest, data_parent: &Path) -> Result<Self, PluginError> {
        let Manifest { name, metadata, components } = manifest;
        check_name(&name, &manifest_path)?;
        let folders = PluginFolders { root: root.to_owned(), data: data_parent.join(&name) };
        Ok(Self { name, metadata, enabled: true, origin: None, folders, manifest_path, components })
    }

    /// Returns `plugin:name` for a plugin's skill, command or agent, and `name` for one that is not from a plugin.
    ///
    /// Fails if its `file` is a link that leads out of the plugin.
    pub(crate) fn qualified_name(plugin: Option<&Self>, file: &Path, name: String) -> Result<String, ConfigError> {
        let Some(plugin) = plugin else { return Ok(name) };
        resolve_within(&plugin.folders.root, file).map_err(|error| plugin.manifest_error(error))?;
        let prefix = format!("{}:", plugin.name);
        Ok(if name.starts_with(&prefix) { name } else { prefix + &name })
    }

    fn manifest_error(&self, message: impl ToString) -> ConfigError {
        let message = one_line(&message.to_string(), 400);
        ConfigError::Invalid { path: self.manifest_path.clone(), line: None, message }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        if self.manifest_path.ends_with(NATIVE_MANIFEST) {
            Dialect::Mcode
        } else if self.manifest_path.ends_with(CLAUDE_MANIFEST) {
            Dialect::ClaudeCode
        } else {
            Dialect::Codex
        }
    }

    /// Loads all of the plugin's components into `catalog`, where any problems are recorded too.
    pub(crate) fn add_to(&self, catalog: &mut Catalog) {
        catalog.plugins.push((self.name.clone(), self.folders.root.clone()));
        let source = Source::Plugin(self);
        let root = &self.folders.root;
        let mut skills = self.component_paths("skills", catalog);
        // A plugin may be a single skill.
        if skills.is_empty() && !self.components.contains_key("skills") && root.join("SKILL.md").is_file() {
            skills.push(root.clone());
        }
        for path in skills {
            catalog.add_skills(&path, source);
        }
        for path in self.component_paths("commands", catalog) {
            catalog.add_commands(&path, source);
        }
        for path in self.component_paths("agents", catalog) {
            catalog.add_agents(&path, source);
        }
        for component in self.components("hooks", "hooks/hooks.json", catalog) {
            catalog.add_hooks(match component {
                Component::Path(path) => HookFile::read(&path, source.owner(), self.dialect()),
                Component::Inline(hooks) => {
                    HookFile::parse(&self.manifest_path, &hooks.to_string(), source.owner(), self.dialect())
                }
            });
        }
        let has_portable_servers = !root.join(".mcp.json").exists() && is_portable(root);
        let servers_file = if has_portable_servers { PORTABLE_SERVERS } else { ".mcp.json" };
        for component in self.components("mcpServers", servers_file, catalog) {
            match component {
                Component::Path(path) => {
                    let servers = catalog.ok_or_report(read_user_json::<Map<_, _>>(&path)).flatten();
                    self.add_servers(&Value::Object(servers.unwrap_or_default()), &path, catalog);
                }
                Component::Inline(servers) => self.add_servers(servers, &self.manifest_path, catalog),
            }
        }
        self.report_unused_parts(catalog);
        for component in self.components("lspServers", ".lsp.json", catalog) {
            let servers = match component {
                Component::Path(path) => catalog.ok_or_report(read_user_json::<Map<_, _>>(&path)).flatten().into(),
                Component::Inline(servers) => servers.clone(),
            };
            self.add_language_servers(servers, catalog);
        }
    }

    /// Records in `catalog` the keys and files of the plugin that mcode does not load.
    fn report_unused_parts(&self, catalog: &mut Catalog) {
        let root = &self.folders.root;
        for (key, default_path, name) in UNSUPPORTED_COMPONENTS {
            let is_listed = self.components.get(key).is_some_and(|listed| !listed.is_null() && *listed != json!([]));
            if is_listed || root.join(default_path).exists() {
                catalog.problems.push(format!("the {name} of the plugin `{}`: mcode does not support them", self.name));
            }
        }
        let is_known = |key: &str| COMPONENT_KEYS.contains(&key) || LABELS.contains(&key);
        let mut ignored: Vec<_> = self.components.keys().filter(|key| !is_known(key)).cloned().collect();
        ignored.extend(IGNORED_FILES.into_iter().filter(|name| root.join(name).exists()).map(str::to_owned));
        catalog.passed_over.extend(unknown_keys(&self.manifest_path, &ignored));
        if self.dialect() == Dialect::ClaudeCode && root.join("bin").is_dir() {
            let why = "mcode does not put a plugin's programs on PATH";
            catalog.passed_over.push(PassedOver::new(&root.join("bin"), "", why));
        }
    }

    /// `servers` maps names to entries, either directly or under an `lspServers` key.
    fn add_language_servers(&self, mut servers: Value, catalog: &mut Catalog) {
        self.folders.expand_json(&mut servers);
        let entries = servers.get("lspServers").unwrap_or(&servers).as_object().into_iter().flatten();
        for (name, entry) in entries.filter(|(name, _)| *name != "$schema") {
            let parsed = PluginLanguageServer::parse(name, entry).map_err(|cause| self.manifest_error(cause));
            let server = catalog.ok_or_report(parsed);
            catalog.language_servers.extend(server);
        }
    }

    /// The components under a `key` that takes only paths, and whose default folder has the same name as the key.
    fn component_paths(&self, key: &str, catalog: &mut Catalog) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for component in self.components(key, key, catalog) {
            match component {
                Component::Path(path) => paths.push(path),
                Component::Inline(_) => {
                    catalog.problems.push(self.manifest_error(format!("`{key}` must list paths")).to_string());
                }
            }
        }
        paths
    }

    /// The components that the manifest lists under `key`, and the one at `default_path` if that exists.
    ///
    /// A list replaces the default path in mcode's own format, and in a marketplace's entry, since several entries may
    /// share one folder. So do Codex's `hooks`. Any other list adds to the default path.
    fn components(&self, key: &str, default_path: &str, catalog: &mut Catalog) -> Vec<Component<'_>> {
        let root = &self.folders.root;
        let listed = self.components.get(key).filter(|listed| !listed.is_null());
        let values = match listed {
            Some(Value::Array(values)) => values.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => &[],
        };
        let mut relative_paths: Vec<_> = values.iter().filter_map(Value::as_str).collect();
        let is_marketplace_entry = self.components.contains_key("source");
        let is_codex_hooks = self.dialect() == Dialect::Codex && key == "hooks";
        let list_replaces_default = self.dialect() == Dialect::Mcode || is_marketplace_entry || is_codex_hooks;
        let reads_default_path = listed.is_none() || !list_replaces_default;
        if reads_default_path && root.join(default_path).exists() {
            relative_paths.push(default_path);
        }
        let resolve = |path| resolve_within(root, &root.join(self.folders.expand(path)));
        let resolved = relative_paths.into_iter().map(|path| resolve(path).map_err(|error| self.manifest_error(error)));
        let mut paths: Vec<_> = resolved.filter_map(|path| catalog.ok_or_report(path)).collect();
        paths.sort();
        paths.dedup();
        let inline = values.iter().filter(|value| !value.is_string()).map(Component::Inline);
        paths.into_iter().map(Component::Path).chain(inline).collect()
    }
}

//! The `code_symbol` tool: a name's definition, its references, or a rename.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcode_agent::{Access, Action, CallContext, Gate, Intent, Tool, ToolFailure, ToolKind, ToolOutput};
use mcode_agent::{Extension, ToolRequest, async_trait, parse_arguments, tool_spec};
use mcode_files::TextChange;
use mcode_host::path::{normalize, resolve};
use mcode_host::text::{join_first_names, one_line};
use mcode_model::ToolSpec;
use mcode_session::blocking;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Documents;
use crate::connection::ServerError;
use crate::launch::{Launch, Lookup};
use crate::navigation::{self, Occurrence, Query, Response};
use crate::positions::{Position, whole_word_offsets};
use crate::session_servers::SessionServers;
use crate::source_files::{MAX_FILE_BYTES, read_text};

const NAME: &str = "code_symbol";
const DESCRIPTION: &str = "Go to the definition of a name in code, find its references, or rename it in every file. \
                           This asks a language server, so unlike grep it knows scopes, imports and types.";
const OFFERED_KEY: &str = "code_symbol/offered";
/// When a session opens, this many files are looked at to see which languages the project has.
const MAX_SAMPLED_FILES: usize = 200;
const MAX_SHOWN_LOCATIONS: usize = 100;
const MAX_SHOWN_LINE_BYTES: usize = 200;
const MAX_RENAMED_FILES: usize = 500;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: ActionName,
    /// A file where the name is written
    #[serde(alias = "file_path")]
    path: String,
    /// Its line there, from 1
    line: usize,
    name: String,
    /// Which one, if the line has it several times; default 1
    occurrence: Option<usize>,
    /// For rename
    new_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ActionName {
    Definition,
    References,
    Rename,
}

pub struct SymbolTool(pub Arc<SessionServers>);

/// Makes the hooks and the rules that name `edit` apply to a rename too.
pub struct RenameIsEdit;

#[async_trait]
impl Extension for RenameIsEdit {
    async fn before_tool(&self, request: &mut ToolRequest) -> Result<(), ToolFailure> {
        // Any call with a new name is either a rename or refused, however its action is spelled.
        let has_new_name = request.arguments.get("new_name").is_some_and(|name| !mcode_agent::is_blank(name));
        if request.tool == NAME && has_new_name {
            request.alias = Some("edit".to_owned());
        }
        Ok(())
    }
}

/// Whether the session gets this tool. That is decided when it is first opened and then stored, because a change to the
/// list of tools would cost the provider's cache.
pub fn is_offered(servers: &SessionServers) -> bool {
    let session = &servers.session;
    if session.head().is_some() {
        return session.state(OFFERED_KEY).unwrap_or(false);
    }
    let is_offered = has_server_for_project(servers);
    if is_offered {
        session.stage_state(OFFERED_KEY, &true);
    }
    is_offered
}

/// Whether a server is installed for a language of which the project has files near its top.
fn has_server_for_project(servers: &SessionServers) -> bool {
    let session = &servers.session;
    let definitions = servers.definitions();
    let cwd = resolve(&session.cwd);
    let mut sample = list_folder(&cwd);
    for index in 0..sample.len() {
        if sample.len() < MAX_SAMPLED_FILES && !definitions.servers.is_empty() && sample[index].is_dir() {
            sample.extend(list_folder(&sample[index]));
        }
    }
    definitions.servers.iter().any(|definition| {
        let is_project_file = |path: &Path| definition.project_files.iter().any(|name| path.ends_with(name));
        let example = sample.iter().find(|path| definition.language_of(path).is_some() || is_project_file(path));
        example.and_then(|path| path.parent()).is_some_and(|folder| {
            let lookup = Launch::find(definition, folder, &session.workspace.root, &session.engine.paths);
            matches!(lookup, Lookup::Found(_))
        })
    })
}

fn list_folder(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_SAMPLED_FILES);
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible.map(|entry| entry.path()).collect()
}

#[async_trait]
impl Tool for SymbolTool {
    fn spec(&self) -> ToolSpec {
        tool_spec::<Arguments>(NAME, DESCRIPTION)
    }

    async fn prepare(&self, arguments: Value, call: CallContext) -> Result<Action, ToolFailure> {
        let arguments: Arguments = parse_arguments(arguments)?;
        let session = &self.0.session;
        let path = normalize(&session.cwd.join(session.engine.paths.expand_home(&arguments.path)));
        session.check_share(&path)?;
        let name = one_line(&arguments.name, 80);
        let new_name = arguments.new_name.clone().filter(|new_name| !new_name.trim().is_empty());
        let symbol = Symbol { servers: self.0.clone(), gate: call.gate.clone(), path: resolve(&path), arguments };
        let (query, title) = match (symbol.arguments.action, new_name) {
            (ActionName::Definition, None) => (Query::Definition, format!("Find the definition of {name}")),
            (ActionName::References, None) => (Query::References, format!("Find the references to {name}")),
            (ActionName::Rename, Some(new_name)) => return symbol.prepare_rename(path, new_name, &call).await,
            (ActionName::Rename, None) => return Err("`rename` needs `new_name`.".into()),
            (_, Some(_)) => return Err("Only `rename` takes `new_name`.".into()),
        };
        let intent = Intent::new(ToolKind::Search, title, [Access::Read(path)]);
        Ok(Action::new(intent, async move |_| Ok(ToolOutput::text(symbol.list_locations(query).await?))))
    }
}

/// One call of the tool. Every error of its methods is for the model to read.
struct Symbol {
    servers: Arc<SessionServers>,
    gate: Arc<dyn Gate>,
    /// The file that the call names, with its links resolved.
    path: PathBuf,
    arguments: Arguments,
}

impl Symbol {
    async fn ask(&self, query: &Query) -> Result<Response, String> {
        let servers = &self.servers;
        let occurrence = self.find_occurrence()?;
        let launch = servers
            .launch_for(&self.path)
            .ok_or_else(|| format!("No language server is installed for {}. Use grep.", servers.name_of(&self.path)))?;
        let asking = async {
            let (mut guard, confinement) = servers.acquire(&launch).await?;
            let server = guard.running(&servers.session, &confinement).await?;
            let outcome = navigation::ask(server, &occurrence, query, self.gate.clone()).await;
            guard.finish(outcome).await
        };
        asking.await.map_err(|error| {
            let cause = servers.printable(&format!("{} {error}", launch.name()), 1000);
            match error {
                ServerError::Rejected { .. } => cause,
                _ => format!("{cause}. Use grep and edits instead."),
            }
        })
    }

    fn find_occurrence(&self) -> Result<Occurrence, String> {
        let Arguments { line, name, occurrence, .. } = &self.arguments;
        let file = self.servers.name_of(&self.path);
        if self.servers.top_folder_of(&self.path).is_none() {
            return Err(format!("{file} is outside the workspace. Name a place in the workspace that uses the name."));
        }
        if name.is_empty() {
            return Err("`name` is empty.".to_owned());
        }
        let text = read_text(&self.path).ok_or_else(|| {
            format!("{file} does not exist, or is not a text file of up to {} MiB.", MAX_FILE_BYTES >> 20)
        })?;
        let line_index = line.saturating_sub(1);
        let line_text = text.lines().nth(line_index).unwrap_or_default();
        let Some(start) = whole_word_offsets(line_text, name).nth(occurrence.unwrap_or(1).saturating_sub(1)) else {
            let numbered = text.lines().zip(1_usize..);
            let with_name = numbered.filter(|(line, _)| whole_word_offsets(line, name).next().is_some());
            let lines = join_first_names(with_name.map(|(_, number)| number.to_string()));
            let name = one_line(name, 80);
            return Err(match lines.is_empty() {
                true => format!("`{name}` is not in {file}."),
                false => format!("That `{name}` is not on line {line} of {file}. The lines that have it are {lines}."),
            });
        };
        // In a name such as `shapes.area` or `Shape::area`, the last part is the one that is meant.
        let last_part = name.rsplit(['.', ':', '>']).next().unwrap_or(name);
        let offset = start + name.len() - last_part.len();
        let position = Position { line: line_index, character: line_text[..offset].encode_utf16().count() };
        Ok(Occurrence { path: self.path.clone(), position, name: last_part.to_owned(), text })
    }

    async fn list_locations(self, query: Query) -> Result<String, String> {
        let response = self.ask(&query).await?;
        let mut locations = navigation::parse_locations(&response.result);
        locations.retain(|(path, _)| !self.gate.hides(path));
        let mut lines = blocking(move || self.describe(&locations)).await;
        if response.is_partial {
            lines.push("[The server is still indexing the project, so some may be missing.]".to_owned());
        }
        Ok(lines.join("\n"))
    }

    /// Returns a line for each location. This blocks on the disk.
    fn describe(&self, locations: &[(PathBuf, usize)]) -> Vec<String> {
        let servers = &self.servers;
        let session = &servers.session;
        let own_folders: Vec<_> = session.directories().iter().chain([&session.cwd]).map(|it| resolve(it)).collect();
        let mut texts = Documents::new();
        let mut lines = Vec::new();
        for (path, line) in locations.iter().take(MAX_SHOWN_LOCATIONS) {
            let place = format!("{}:{}", servers.name_of(path), line + 1);
            let real_path = resolve(path);
            // Reading a file elsewhere may need permission, so it is only named.
            if own_folders.iter().any(|folder| real_path.starts_with(folder)) {
                session.secrets().learn_file(path);
                let text = servers.printable(&navigation::line_of(&mut texts, path, *line), MAX_SHOWN_LINE_BYTES);
                lines.push(format!("{place}: {text}"));
            } else {
                lines.push(place);
            }
        }
        if let Some(rest @ [_, ..]) = locations.get(MAX_SHOWN_LOCATIONS..) {
            lines.push(servers.describe_left_out(rest.iter().map(|(path, _)| path)));
        }
        if lines.is_empty() {
            lines.push("The server found none. It may not understand this name; try grep.".to_owned());
        }
        lines
    }

    /// `written_path` is the file as the call names it, which is what the gate judges.
    async fn prepare_rename(
        self,
        written_path: PathBuf,
        new_name: String,
        call: &CallContext,
    ) -> Result<Action, ToolFailure> {
        let session = &self.servers.session;
        if !["edit", "apply_patch"].iter().any(|tool| mcode_customization::may_use_tool(session, tool)) {
            return Err(ToolFailure::Refused("A subagent of your type may not edit files.".to_owned()));
        }
        let title = one_line(&format!("Rename {} to {new_name}", self.arguments.name), 200);
        match self.plan_rename(&new_name).await {
            Ok((changes, note)) => mcode_files::change_texts(session, call, title, changes, note).await,
            // The error may say what is in the file, so reporting it needs permission to read that file.
            Err(reason) => {
                let intent = Intent::new(ToolKind::Edit, title, [Access::Read(written_path)]);
                Ok(Action::new(intent, async |_| Err(reason.into())))
            }
        }
    }

    /// Returns the changes of the rename, and a note on the files that contain the old name and are not changed.
    async fn plan_rename(&self, new_name: &str) -> Result<(Vec<TextChange>, Option<String>), String> {
        let servers = &self.servers;
        let old_name = self.find_occurrence()?.name;
        let response = self.ask(&Query::Rename(new_name.to_owned())).await?;
        if response.is_partial {
            return Err("The server is still indexing the project, and might miss some uses. Try again later.".into());
        }
        let edits = navigation::parse_workspace_edit(&response.result)?;
        if edits.is_empty() {
            return Err("The server cannot rename this. Use grep and edits instead.".to_owned());
        }
        if edits.len() > MAX_RENAMED_FILES {
            return Err(format!("That would change more than {MAX_RENAMED_FILES} files. Use a command instead."));
        }
        let mut changes = Vec::new();
        for (path, edits) in &edits {
            let file = servers.name_of(path);
            if servers.top_folder_of(&resolve(path)).is_none() {
                return Err(format!("Nothing was renamed, since that would change {file}, outside the workspace."));
            }
            let misfit = || format!("Nothing was renamed, since the server's edits do not fit {file}.");
            let before = read_text(path).ok_or_else(misfit)?;
            let after = navigation::apply_rename(&before, edits, &old_name, new_name).ok_or_else(misfit)?;
            changes.push(TextChange { path: path.clone(), before, after });
        }
        let unchanged = response.files_with_name.iter().filter(|path| !edits.contains_key(*path));
        let files = join_first_names(unchanged.map(|path| servers.name_of(path)));
        let note =
            format!("[`{old_name}` is also written in {files}, where the server did not take it for this symbol.]");
        Ok((changes, if files.is_empty() { None } else { Some(note) }))
    }
}

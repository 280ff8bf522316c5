//! Finds and reads instruction files, with the files that they import.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};
use mcode_config::{Config, PassedOver, Paths};
use mcode_host::charset::Charset;
use mcode_host::naming::Naming;
use mcode_host::path::{normalize, resolve};
use mcode_other_agents::{OtherAgent, Settings};

use super::markdown::{imports_in, split_rule, without_comments};
use super::{AGENTS_NAMES, CLAUDE_NAMES, first_file};
use crate::Workspace;

const MAX_FILE_BYTES: usize = 64 * 1024;
/// Once the files that always apply hold this much, no further import or rule is added to them.
const MAX_TOTAL_BYTES: usize = 256 * 1024;
const MAX_FILES: usize = 300;
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_RULE_FOLDER_DEPTH: usize = 5;
const OUT_OF_REACH: &str = "it leads outside the project, or a rule denies reading it";

/// What the choice of files depends on.
pub struct Loader<'a> {
    pub paths: &'a Paths,
    pub config: &'a Config,
    pub cwd: &'a Path,
    /// Whether the model may not read a file.
    pub hides: &'a dyn Fn(&Path) -> bool,
}

#[derive(Debug, Default)]
pub struct Instructions {
    /// In the order in which the model reads them.
    pub files: Vec<InstructionFile>,
    pub passed_over: Vec<PassedOver>,
    /// From other agents' settings: the files that must not load, and more names to look for.
    excluded: Vec<GlobSet>,
    fallback_names: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct InstructionFile {
    pub path: PathBuf,
    pub text: String,
    pub imported_by: Option<PathBuf>,
    /// Set for a rule that applies only once the model has used a matching file, and for what that rule imports.
    pub scope: Option<Arc<PathScope>>,
    real_path: PathBuf,
}

/// The files that a rule is about.
#[derive(Debug)]
pub struct PathScope {
    pub patterns: Vec<String>,
    folder: PathBuf,
    globs: GlobSet,
}

/// How a file came to be read.
#[derive(Clone, Default)]
struct Context {
    /// A file of the user's may import from anywhere. A project's may not reach outside the project.
    is_users_own: bool,
    /// For a file in `rules/`, the folder from which its `paths` start.
    rule_folder: Option<PathBuf>,
    scope: Option<Arc<PathScope>>,
    imported_by: Option<PathBuf>,
    depth: usize,
}

/// The state of one search.
struct Search<'a> {
    loader: &'a Loader<'a>,
    /// The top of the project, with links followed.
    root: PathBuf,
    /// Files that the model has from an earlier search.
    earlier: &'a [InstructionFile],
    found: Instructions,
}

impl Instructions {
    /// The files that apply whatever the model works on.
    pub fn unscoped(&self) -> impl Iterator<Item = &InstructionFile> {
        self.files.iter().filter(|file| file.scope.is_none())
    }
}

impl PathScope {
    /// As in `.gitignore`, a pattern without a slash matches at any depth, and a folder's match covers its content.
    fn new(folder: &Path, patterns: Vec<String>) -> Result<Self, globset::Error> {
        let anchored = |pattern: &String| match pattern.trim_end_matches('/') {
            path if path.contains('/') => path.trim_start_matches("./").trim_start_matches('/').to_owned(),
            name => format!("**/{name}"),
        };
        let globs = glob_set(patterns.iter().map(anchored))?;
        Ok(Self { patterns, folder: folder.to_owned(), globs })
    }

    pub fn covers(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.folder) else { return false };
        inside.ancestors().any(|part| self.globs.is_match(part))
    }
}

fn glob_set(patterns: impl Iterator<Item = String>) -> Result<GlobSet, globset::Error> {
    let globs = patterns.map(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build());
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)
}

impl Loader<'_> {
    /// The user's own files, and then those of each folder from the repository's root down to the working directory.
    pub fn at_start(&self) -> Instructions {
        let folders_up = Workspace::locate(self.cwd, &self.paths.home).folders_up_from(self.cwd);
        let settings = Settings::all(self.paths, self.config, &folders_up);
        let mut search = self.search(&[], Instructions::default());
        // The user's files may be anywhere on the disk, so a project's settings must not choose among them.
        search.apply_settings(settings.iter().filter(|file| file.project.is_none()));
        search.add_users_files();
        search.apply_settings(settings.iter().filter(|file| file.project.is_some()));
        let folders: Vec<_> = self.cwd.ancestors().take_while(|folder| folder.starts_with(self.root())).collect();
        for folder in folders.into_iter().rev() {
            search.add_folder(folder);
        }
        for file in settings {
            let Some(text) = file.instructions else { continue };
            let text = mcode_host::text::head(&text, MAX_FILE_BYTES).to_owned();
            let real_path = file.file.clone();
            search.found.files.push(InstructionFile {
                path: file.file,
                text,
                imported_by: None,
                scope: None,
                real_path,
            });
        }
        search.found
    }

    /// The files of a folder below the working directory, without any that are among those `at_start`.
    pub fn of_subfolder(&self, at_start: &Instructions, folder: &Path) -> Instructions {
        if !folder.is_dir() {
            return Instructions::default();
        }
        let excluded = at_start.excluded.clone();
        let fallback_names = at_start.fallback_names.clone();
        let mut search = self.search(&at_start.files, Instructions { excluded, fallback_names, ..Default::default() });
        search.add_folder(folder);
        search.found
    }

    /// The top of the project, above which no file is read.
    pub fn root(&self) -> &Path {
        mcode_host::git::root(self.cwd).unwrap_or(self.cwd)
    }

    fn search<'a>(&'a self, earlier: &'a [InstructionFile], found: Instructions) -> Search<'a> {
        Search { loader: self, root: resolve(self.root()), earlier, found }
    }
}

impl Search<'_> {
    fn apply_settings<'s>(&mut self, settings: impl Iterator<Item = &'s Settings>) {
        for file in settings {
            match glob_set(file.excluded_instructions.iter().cloned()) {
                Ok(globs) => self.found.excluded.push(globs),
                Err(error) => self.warn(&file.file, "claudeMdExcludes", error.to_string()),
            }
            self.found.fallback_names.extend(file.fallback_instruction_names.iter().cloned());
        }
    }

    fn add_users_files(&mut self) {
        let Loader { paths, config, .. } = *self.loader;
        let context = Context { is_users_own: true, ..Context::default() };
        if OtherAgent::ClaudeCode.is_imported(config) {
            self.add_claude_folder(&OtherAgent::ClaudeCode.folder(paths), self.loader.root(), &context);
        }
        if OtherAgent::Codex.is_imported(config) {
            self.add_agents_file(&OtherAgent::Codex.folder(paths), &context);
        }
        self.add_main_file(&paths.data, &context);
    }

    fn add_folder(&mut self, folder: &Path) {
        let context = Context::default();
        self.add_main_file(folder, &context);
        if let Some(claude_folder) = OtherAgent::ClaudeCode.folder_in_project(self.loader.paths, folder) {
            self.add_claude_folder(&claude_folder, folder, &context);
        }
        if let Some(local) = first_file(folder, &["CLAUDE.local.md"]) {
            self.add(&local, &context);
        }
    }

    /// Adds the folder's `AGENTS.md`. A `CLAUDE.md` beside it mostly says the same, so that loads only if it imports it.
    fn add_main_file(&mut self, folder: &Path, context: &Context) {
        let agents_file = self.add_agents_file(folder, context);
        if agents_file.is_none()
            && let Some(fallback) = first_file(folder, &self.found.fallback_names)
        {
            self.add(&fallback, context);
        }
        let Some(claude_file) = first_file(folder, &CLAUDE_NAMES) else { return };
        let Some(agents_file) = agents_file else { return self.add(&claude_file, context) };
        if resolve(&agents_file) == resolve(&claude_file) {
            return;
        }
        let imports = imports_in(&self.read(&resolve(&claude_file), context).unwrap_or_default());
        if imports.iter().any(|path| AGENTS_NAMES.contains(&path.trim_start_matches("./"))) {
            return self.add(&claude_file, context);
        }
        let why = "AGENTS.md is read in its place; to have both read, write `@AGENTS.md` in it";
        self.found.passed_over.push(PassedOver::new(&claude_file, "", why));
    }

    /// Adds the folder's `AGENTS.override.md`, or else its `AGENTS.md`. Returns that file, if there is one.
    fn add_agents_file(&mut self, folder: &Path, context: &Context) -> Option<PathBuf> {
        let plain = first_file(folder, &AGENTS_NAMES);
        let has_content = |file: &PathBuf| file.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let overriding = first_file(folder, &["AGENTS.override.md"]).filter(has_content);
        if let Some(plain) = &plain
            && overriding.is_some()
        {
            self.found.passed_over.push(PassedOver::new(plain, "", "AGENTS.override.md is read in its place"));
        }
        let file = overriding.or(plain)?;
        self.add(&file, context);
        Some(file)
    }

    /// Adds the `CLAUDE.md` and the rules of a `.claude` folder. The rules' paths start at `project_folder`.
    fn add_claude_folder(&mut self, folder: &Path, project_folder: &Path, context: &Context) {
        if let Some(file) = first_file(folder, &CLAUDE_NAMES) {
            self.add(&file, context);
        }
        let context = Context { rule_folder: Some(project_folder.to_owned()), ..context.clone() };
        self.add_rules(&folder.join("rules"), &context, &mut Vec::new());
    }

    /// Adds each Markdown file in or below `folder`. `visited` keeps links from leading in circles.
    fn add_rules(&mut self, folder: &Path, context: &Context, visited: &mut Vec<PathBuf>) {
        let Ok(entries) = folder.read_dir() else { return };
        let real = resolve(folder);
        if visited.contains(&real) {
            return;
        }
        if !context.is_users_own && !real.starts_with(&self.root) {
            return self.warn(folder, "", "it leads outside the project");
        }
        if context.depth > MAX_RULE_FOLDER_DEPTH || visited.len() > MAX_FILES {
            return self.warn(folder, "", "the rules have too many folders");
        }
        visited.push(real);
        let mut entries: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        entries.sort();
        for entry in entries {
            if entry.is_dir() {
                self.add_rules(&entry, &Context { depth: context.depth + 1, ..context.clone() }, visited);
            } else if entry.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
                self.add(&entry, &Context { depth: 0, ..context.clone() });
            }
        }
    }

    /// Adds `path` and what it imports, unless the model has it already.
    fn add(&mut self, path: &Path, context: &Context) {
        let real_path = resolve(path);
        let is_in_same_scope = |file: &InstructionFile| match (&file.scope, &context.scope) {
            (Some(theirs), Some(ours)) => Arc::ptr_eq(theirs, ours),
            (Some(_), None) => context.imported_by.is_none(),
            (None, _) => true,
        };
        if self.earlier.iter().chain(&self.found.files).any(|it| it.real_path == real_path && is_in_same_scope(it)) {
            return;
        }
        if self.found.excluded.iter().any(|globs| globs.is_match(path) || globs.is_match(&real_path)) {
            return self.found.passed_over.push(PassedOver::new(path, "", "`claudeMdExcludes` names it"));
        }
        let is_optional = context.imported_by.is_some() || context.rule_folder.is_some();
        if is_optional && self.found.files.len() >= MAX_FILES {
            return self.pass_over_at_limit(path, format!("there are more than {MAX_FILES} instruction files"));
        }
        let mut text = match self.read(&real_path, context) {
            Ok(text) => text,
            Err(cause) => return self.warn(path, "", cause.to_string()),
        };
        let mut scope = context.scope.clone();
        if let Some(folder) = &context.rule_folder {
            let (patterns, body) = split_rule(&text);
            text = body.to_owned();
            match PathScope::new(folder, patterns) {
                Ok(paths) if paths.patterns.is_empty() => {}
                Ok(paths) => scope = Some(Arc::new(paths)),
                Err(error) => self.warn(path, "paths", format!("{error}, so the rule applies to every file")),
            }
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        if context.rule_folder.is_some() || name.starts_with("CLAUDE.") {
            text = without_comments(&text);
        }
        let total: usize = self.found.unscoped().map(|file| file.text.len()).sum();
        if is_optional && scope.is_none() && total + text.len() > MAX_TOTAL_BYTES {
            let why = format!("the instructions would be longer than {} KiB", MAX_TOTAL_BYTES / 1024);
            return self.pass_over_at_limit(path, why);
        }

        let imports = imports_in(&text);
        self.found.files.push(InstructionFile {
            path: path.to_owned(),
            text: text.trim().to_owned(),
            imported_by: context.imported_by.clone(),
            scope: scope.clone(),
            real_path,
        });
        let imported_by = Some(path.to_owned());
        let context = Context { rule_folder: None, scope, imported_by, depth: context.depth + 1, ..context.clone() };
        for written in imports {
            self.add_import(path, &written, &context);
        }
    }

    /// Adds the file that `importer` names as `@written`.
    fn add_import(&mut self, importer: &Path, written: &str, context: &Context) {
        // A file that is a link, as from a repository of dotfiles, means the files beside its target.
        let importer_itself = if importer.is_symlink() { resolve(importer) } else { importer.to_owned() };
        let path = normalize(&importer_itself.with_file_name(self.loader.paths.expand_home(written)));
        let name = format!("@{written}");
        // Looking at a share would connect to a host that a cloned repository has chosen.
        let share = Naming::HOST.share_or_device(&path);
        if !context.is_users_own && share.is_some() && share != Naming::HOST.share_or_device(importer) {
            self.warn(importer, &name, OUT_OF_REACH);
        } else if !path.is_file() {
            // Most such words name a person or a package, as `@types/node` does.
            if written.to_lowercase().ends_with(".md") {
                self.found.passed_over.push(PassedOver::new(importer, &name, "there is no such file"));
            }
        } else if context.depth > MAX_IMPORT_DEPTH {
            self.warn(importer, &name, format!("imports are followed {MAX_IMPORT_DEPTH} deep"));
        } else {
            self.add(&path, context);
        }
    }

    fn read(&self, real_path: &Path, context: &Context) -> io::Result<String> {
        // A cloned repository can name any file of the user's, which would then be sent to the provider.
        let is_in_reach = context.is_users_own || real_path.starts_with(&self.root);
        let is_users_main_file = context.is_users_own && context.imported_by.is_none();
        if !is_in_reach || (!is_users_main_file && (self.loader.hides)(real_path)) {
            return Err(io::Error::other(OUT_OF_REACH));
        }
        let mut bytes = Vec::new();
        mcode_host::platform::open_regular(real_path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let charset = Charset::of(&bytes).ok_or_else(|| io::Error::other("it is not a text file"))?;
        let text = charset.decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        if bytes.len() <= MAX_FILE_BYTES {
            return Ok(text);
        }
        // A secret that the cut splits could no longer be recognized and masked.
        let whole_lines = text.rsplit_once('\n').or(text.rsplit_once(' ')).map_or(text.as_str(), |(lines, _)| lines);
        Ok(format!("{whole_lines}\n[Cut at {} KiB. Read the file for the rest.]", MAX_FILE_BYTES / 1024))
    }

    fn warn(&mut self, file: &Path, name: &str, why: impl Into<String>) {
        self.found.passed_over.push(PassedOver::new(file, name, why).with_warning());
    }

    /// Only the first file that is past a limit costs a warning.
    fn pass_over_at_limit(&mut self, file: &Path, why: String) {
        let needs_warning = !self.found.passed_over.iter().any(|earlier| earlier.why == why);
        self.found.passed_over.push(PassedOver { needs_warning, ..PassedOver::new(file, "", why) });
    }
}

//! One session's access to the language servers: which server is for a file, and permission to run it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcode_agent::Severity;
use mcode_host::path::resolve;
use mcode_host::text::{join_first_names, one_line};
use mcode_permissions::Permissions;
use mcode_sandbox::Confinement;
use mcode_session::Session;
use parking_lot::Mutex;

use crate::connection::ServerError;
use crate::definitions::Definitions;
use crate::launch::{Launch, Lookup};
use crate::pool::{self, ServerGuard};
use crate::process;

const MAX_NOTICE_BYTES: usize = 600;

pub struct SessionServers {
    pub session: Arc<Session>,
    cache: Mutex<Cache>,
}

/// What is looked up once for each prompt.
#[derive(Default)]
struct Cache {
    definitions: Option<Arc<Definitions>>,
    /// By a file's folder and extension.
    launches: HashMap<(PathBuf, OsString), Option<Launch>>,
    confinement: Option<Arc<Confinement>>,
}

/// The topics on which a session and its subagents have given a notice.
#[derive(Default)]
struct GivenNotices(Mutex<HashSet<String>>);

impl SessionServers {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, cache: Mutex::default() }
    }

    /// Called at each prompt, since the config, the plugins and the rules may have changed.
    pub fn forget_settings(&self) {
        *self.cache.lock() = Cache::default();
    }

    /// Called after each command, since it may have installed a server.
    pub fn forget_launches(&self) {
        self.cache.lock().launches.clear();
    }

    pub fn definitions(&self) -> Arc<Definitions> {
        let load = || {
            let catalog = mcode_customization::catalog(&self.session);
            Arc::new(Definitions::new(&self.session.config(), &catalog.language_servers))
        };
        self.cache.lock().definitions.get_or_insert_with(load).clone()
    }

    /// Returns the installed server for the file at `path`, which has its links resolved. The user is told once of each
    /// server that they or a plugin asked for and that cannot be used.
    pub fn launch_for(&self, path: &Path) -> Option<Launch> {
        let key = (path.parent()?.to_owned(), path.extension()?.to_owned());
        if let Some(known) = self.cache.lock().launches.get(&key) {
            return known.clone();
        }
        let launch = self.find_launch(path);
        self.cache.lock().launches.insert(key, launch.clone());
        launch
    }

    fn find_launch(&self, path: &Path) -> Option<Launch> {
        let definitions = self.definitions();
        for problem in &definitions.problems {
            self.notify_once(problem, Severity::Warning, problem);
        }
        let top = self.top_folder_of(path)?;
        for definition in definitions.for_file(path) {
            match Launch::find(definition, path.parent()?, &top, &self.session.engine.paths) {
                Lookup::Found(launch) => return Some(launch),
                Lookup::NotInstalled if definition.is_requested => {
                    let name = &definition.name;
                    let command = &definition.command;
                    let text = format!(
                        "The language server `{name}` is not used, because `{command}` is not installed. Install it, or \
                         set `enabled: false` for it under `lspServers` in config.yaml."
                    );
                    self.notify_once(&format!("missing {name}"), Severity::Warning, &text);
                }
                Lookup::NotInstalled | Lookup::NotApplicable => {}
            }
        }
        None
    }

    /// Returns the top of the checkout or the added folder that holds `path`, or `None` if it is in neither.
    pub fn top_folder_of(&self, path: &Path) -> Option<PathBuf> {
        let added = self.session.directories().into_iter().map(|folder| resolve(&folder));
        std::iter::once(self.session.workspace.root.clone()).chain(added).find(|folder| path.starts_with(folder))
    }

    /// Waits until the server for `launch` is free. Returns it with the confinement to start it in.
    pub async fn acquire(&self, launch: &Launch) -> Result<(ServerGuard, Arc<Confinement>), ServerError> {
        if !process::may_run(&self.session).await {
            pool::stop_servers_of(self.session.clone()).await;
            let cause =
                "there is no sandbox here, and it would run this project's code. To allow that, run `mcode trust`";
            return Err(ServerError::NotStarted(cause.to_owned()));
        }
        let cached = self.cache.lock().confinement.clone();
        let confinement = match cached {
            Some(confinement) => confinement,
            None => {
                let permissions = Permissions::of(&self.session).map_err(|it| ServerError::NotStarted(it.message))?;
                Arc::new(permissions.read_only_confinement().await)
            }
        };
        self.cache.lock().confinement = Some(confinement.clone());
        Ok((pool::acquire(&self.session, launch, &confinement).await, confinement))
    }

    /// Shows `text` to the user, unless there has been a notice on `topic` already. Returns whether it was shown.
    pub fn notify_once(&self, topic: &str, severity: Severity, text: &str) -> bool {
        let root = self.session.root();
        let is_first = root.feature_state.get_or_insert_with(GivenNotices::default).0.lock().insert(topic.to_owned());
        if is_first {
            root.notify(severity, self.printable(text, MAX_NOTICE_BYTES));
        }
        is_first
    }

    /// Returns text from a server or a file as one line of at most `max_bytes`, with its secrets masked.
    pub fn printable(&self, text: &str, max_bytes: usize) -> String {
        one_line(&self.session.secrets().mask(text), max_bytes)
    }

    /// The line that stands for the results which a list leaves out. `paths` has the file of each.
    pub fn describe_left_out<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> String {
        let mut files: Vec<_> = paths.map(|path| self.name_of(path)).collect();
        let count = files.len();
        files.dedup();
        format!("[{count} more, in {}.]", join_first_names(files))
    }

    /// Returns the name by which the model knows the file at `path`, which has its links resolved.
    pub fn name_of(&self, path: &Path) -> String {
        one_line(&mcode_host::path::relative_name(&resolve(&self.session.cwd), path), 300)
    }
}

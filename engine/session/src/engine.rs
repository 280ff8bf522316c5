//! Opens sessions, and knows which are open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use mcode_agent::{EntryId, Failure, FailureKind};
use mcode_config::{Config, Paths};
use mcode_store::{NewSession, SessionKind, SessionLock, SessionRow, Store};
use parking_lot::Mutex;

use crate::selection::Selection;
use crate::workspace::Workspaces;
use crate::writer::UNCACHED_STATE_PREFIX;
use crate::{Registry, Session, SessionId, SessionOptions, TypeMap, Workspace, blocking, storage_failure};

/// Adds every feature to a session that is being opened.
pub type RegisterFeatures = for<'a> fn(&'a Arc<Session>, &'a mut Registry) -> BoxFuture<'a, Result<(), Failure>>;

pub struct Engine {
    pub paths: Paths,
    /// What features share between sessions.
    pub feature_state: TypeMap,
    register_features: RegisterFeatures,
    pub(crate) store: Arc<Store>,
    open: Mutex<Vec<Arc<Session>>>,
    workspaces: Workspaces,
    /// Two clients that resume one session at once must get the same one.
    resuming: tokio::sync::Mutex<()>,
}

pub enum OpenRequest {
    New {
        cwd: PathBuf,
    },
    /// An open session is returned as it is, whatever the options say. One that is closing is opened again
    /// once it has closed. A subagent needs its parent open.
    Resume(SessionId),
    /// A copy of a session's history, as a [`SessionKind::Main`] or a [`SessionKind::Side`].
    Fork {
        source: SessionId,
        /// The copy's last entry, or `Some(None)` for an empty copy. With `None`, the copy ends at the last point
        /// where no call was waiting for its result.
        at: Option<Option<EntryId>>,
        cwd: Option<PathBuf>,
        kind: SessionKind,
    },
    Subagent {
        parent: Arc<Session>,
        cwd: PathBuf,
        title: String,
    },
}

impl Engine {
    /// This does no I/O, so that `initialize` can be answered at once.
    pub fn new(paths: Paths, register_features: RegisterFeatures) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::new(Store::new(&paths.state)),
            paths,
            feature_state: TypeMap::default(),
            register_features,
            open: Mutex::default(),
            workspaces: Workspaces::default(),
            resuming: tokio::sync::Mutex::default(),
        })
    }

    /// The checkout that holds `folder`. Every open session that works in it has this same one.
    pub fn workspace(&self, folder: &Path) -> Arc<Workspace> {
        self.workspaces.holding(folder, &self.paths.home)
    }

    /// Use this only to read. A write goes through its session, or through [`Engine::with_store`].
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The file is read again on each call, so that an edit or a sign-in needs no restart.
    pub fn config(&self) -> Result<Config, Failure> {
        Config::load(&self.paths).map_err(|error| Failure::new(FailureKind::Config, error))
    }

    pub fn open_sessions(&self) -> Vec<Arc<Session>> {
        self.open.lock().clone()
    }

    pub fn find_open_session(&self, id: &SessionId) -> Option<Arc<Session>> {
        self.open.lock().iter().find(|session| session.id == *id).cloned()
    }

    /// What is stored of a session, whether it is open or not.
    pub fn stored(&self, id: &SessionId) -> Result<SessionRow, Failure> {
        self.store().session(id.as_str()).map_err(storage_failure)?.ok_or_else(|| id.not_found())
    }

    pub async fn open(
        self: &Arc<Self>,
        request: OpenRequest,
        options: SessionOptions,
    ) -> Result<Arc<Session>, Failure> {
        let (id, claim, parent, _resuming) = match request {
            OpenRequest::Resume(id) => {
                let resuming = loop {
                    let resuming = self.resuming.lock().await;
                    let Some(session) = self.find_open_session(&id) else { break resuming };
                    if !session.closing.is_cancelled() {
                        return Ok(session);
                    }
                    drop(resuming);
                    session.close().await;
                };
                let row = self.stored(&id)?;
                let claim = self.claim(&id)?;
                let parent = self.parent_of_subagent(&row)?;
                self.with_store(|store| store.commit_backlog(id.as_str())).await?;
                (id, claim, parent, Some(resuming))
            }
            OpenRequest::New { cwd } => {
                let (id, claim) = self.create(NewSession::default(), cwd, Some(&options)).await?;
                (id, claim, None, None)
            }
            OpenRequest::Subagent { parent, cwd, title } => {
                let kind = SessionKind::Subagent;
                let title = Some(title.as_str());
                let new = NewSession { kind, parent: Some(parent.id.as_str()), title, ..NewSession::default() };
                let (id, claim) = self.create(new, cwd, Some(&options)).await?;
                (id, claim, Some(parent), None)
            }
            OpenRequest::Fork { source, at, cwd, kind } => {
                let (id, claim) = self.create_fork(&source, at, cwd, kind).await?;
                (id, claim, None, None)
            }
        };
        // The row is read again now, because until we held the claim another engine could still add to it.
        let row = self.retry_while_locked(|| self.stored(&id)).await?;
        let state = self.with_store(|store| store.state_except(id.as_str(), UNCACHED_STATE_PREFIX)).await?;
        let session = Session::new(self.clone(), row, state, claim, parent, options)?;
        self.open.lock().push(session.clone());
        // Features may have started work already, so the session must close if this fails or the caller stops waiting.
        let close_on_drop = scopeguard::guard(session, |session| {
            session.engine.forget(&session.id);
            tokio::spawn(async move { session.close().await });
        });
        close_on_drop.start(self.register_features).await?;
        let session = scopeguard::ScopeGuard::into_inner(close_on_drop);
        self.report_recovery();
        Ok(session)
    }

    /// Returns `None` if `row` is not a subagent's, and fails if its parent is not open.
    fn parent_of_subagent(&self, row: &SessionRow) -> Result<Option<Arc<Session>>, Failure> {
        if row.kind != SessionKind::Subagent {
            return Ok(None);
        }
        let Some(parent) = &row.parent else { return Ok(None) };
        let parent = SessionId(parent.as_str().into());
        self.find_open_session(&parent).map(Some).ok_or_else(|| parent.not_found())
    }

    /// Stores a new session and locks it. If `options` are given, this first checks that they name a usable model, so
    /// that a refused opening stores nothing.
    async fn create(
        &self,
        new: NewSession<'_>,
        cwd: PathBuf,
        options: Option<&SessionOptions>,
    ) -> Result<(SessionId, SessionLock), Failure> {
        let cwd = &workspace_name(&cwd)?;
        if let Some(options) = options.filter(|options| !options.model_optional || options.model.is_some()) {
            Selection::default().overridden_by(options).resolve(&self.config()?, &self.paths)?;
        }
        let id = SessionId::random();
        let claim = self.claim(&id)?;
        let new = NewSession { id: id.as_str(), cwd, ..new };
        self.with_store(|store| store.create(&new)).await?;
        Ok((id, claim))
    }

    /// Stores a copy of the session `source` and locks it. The arguments are those of [`OpenRequest::Fork`].
    async fn create_fork(
        &self,
        source: &SessionId,
        at: Option<Option<EntryId>>,
        cwd: Option<PathBuf>,
        kind: SessionKind,
    ) -> Result<(SessionId, SessionLock), Failure> {
        self.flush(source).await?;
        let row = self.stored(source)?;
        let at = at.or_else(|| self.find_open_session(source).map(|open| open.settled_head()));
        let last_entry = at.map_or(row.head, |at| at.map(|entry| entry.0));
        let new = NewSession {
            kind,
            parent: (kind == SessionKind::Side).then_some(source.as_str()),
            title: row.title.as_deref(),
            model: row.model.as_deref(),
            forked_from: Some((source.as_str(), last_entry)),
            ..NewSession::default()
        };
        self.create(new, cwd.unwrap_or_else(|| row.cwd.clone().into()), None).await
    }

    /// Takes the lock that lets only one engine at a time have a session open.
    pub(crate) fn claim(&self, id: &SessionId) -> Result<SessionLock, Failure> {
        self.store().try_lock_session(id.as_str()).map_err(storage_failure)?.ok_or_else(|| {
            let owner = self.store.session_lock_holder(id.as_str());
            let message =
                format!("session {id} is open in another mcode, {owner}; close it there, or `mcode session stop {id}`");
            Failure::new(FailureKind::Busy, message)
        })
    }

    /// Waits until the database has all that the session has saved, unless another engine has it open.
    pub async fn flush(&self, id: &SessionId) -> Result<(), Failure> {
        if let Some(session) = self.find_open_session(id) {
            return session.flush().await;
        }
        self.with_store(|store| store.commit_backlog_if_abandoned(id.as_str())).await
    }

    /// Closes the session if it is open, and removes it from the store. This succeeds if there is no such session.
    pub async fn delete(&self, id: &SessionId) -> Result<(), Failure> {
        if let Some(session) = self.find_open_session(id) {
            session.close().await;
        }
        let _claim = self.claim(id)?;
        self.erase(id).await
    }

    /// Removes all that is stored of a session. The caller holds its claim.
    pub(crate) async fn erase(&self, id: &SessionId) -> Result<(), Failure> {
        let store = self.store.clone();
        let id = id.clone();
        blocking(move || store.delete(id.as_str())).await.map_err(storage_failure)
    }

    pub async fn close_all(&self) {
        join_all(self.open_sessions().iter().map(|session| session.close())).await;
    }

    pub(crate) fn forget(&self, id: &SessionId) {
        self.open.lock().retain(|session| session.id != *id);
    }
}

/// A working directory as it is stored: without a trailing slash or a `.`, so that a list by folder finds it.
pub fn workspace_name(cwd: &Path) -> Result<String, Failure> {
    let problem = match cwd.components().collect::<PathBuf>().into_os_string().into_string() {
        _ if !cwd.is_absolute() => "is not an absolute path",
        _ if !cwd.is_dir() => "is not a folder on the machine where the engine runs",
        Err(_) => "has a name that is not Unicode",
        Ok(name) => return Ok(name),
    };
    Err(Failure::invalid(format!("{} {problem}; choose another working directory", cwd.display())))
}

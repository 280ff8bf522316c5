//! `_mcode/mcp/*`, and `/mcp` for clients that have no panel for it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use mcode_agent::Failure;
use mcode_config::Paths;
use mcode_customization::{Catalog, PluginServer};
use mcode_host::text::one_line;
use mcode_mcp::oauth::BrowserSignIn;
use mcode_mcp::{
    Asker, Definition, Endpoint, Origin, Remote, Server, ServerContext, ServerPool, ServersChanged, Sources, State,
    oauth,
};
use mcode_permissions::trust::TrustStatus;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::mcp::*;
use mcode_protocol::{Empty, Error, ErrorKind, Router};
use mcode_session::{Command, Engine, Registry, Session, SessionEvent};
use parking_lot::Mutex;

use crate::link::{Link, wire_error, wire_id};

pub(super) fn register(router: &mut Router<Link>) {
    router.on(LIST, list);
    router.on(ADD, async |link, McpAdd { server, entry, project }| {
        let scope = Scope::of(&link, server.place)?;
        scope.edit_file(move |sources| sources.add(file_origin(project), &server.name, entry)).await
    });
    router.on(REMOVE, async |link, McpRemove { server, project }| {
        let scope = Scope::of(&link, server.place)?;
        scope.edit_file(move |sources| sources.remove(file_origin(project), &server.name)).await
    });
    router.on(RESTART, async |link, McpNamed { place, name }| {
        let scope = Scope::of(&link, place)?;
        scope.definition(&name)?;
        scope.restart(&name);
        Ok(Empty {})
    });
    router.on(START_LOGIN, start_login);
    router.on(FINISH_LOGIN, finish_login);
    router.on(LOGOUT, async |link, McpNamed { place, name }| {
        let scope = Scope::of(&link, place)?;
        match oauth::account(&scope.engine.paths, &scope.remote(&name)?).sign_out().await {
            Ok(true) => {
                scope.restart(&name);
                Ok(Empty {})
            }
            Ok(false) => Err(Error::invalid(format!("you are not signed in to `{name}`"))),
            Err(error) => Err(Error::new(ErrorKind::Storage, error)),
        }
    });
}

/// Tells a client when a session's servers have changed.
pub(super) fn forward_event(link: &Link, session: &Session, event: SessionEvent<'_>) {
    if matches!(event, SessionEvent::Feature(event) if event.is::<ServersChanged>()) {
        link.notify_extension(CHANGED, &InSession { session_id: wire_id(session) });
    }
}

/// Adds the command `/mcp` to a session that is opening.
pub(crate) fn register_in_session(session: &Arc<Session>, registry: &mut Registry) {
    let session = Arc::clone(session);
    registry.command(Command::reply("mcp", "Show the MCP servers", move |_| {
        let McpServers { servers, problems, .. } = describe_pool(&ServerPool::refresh(&session));
        let line = |it: &McpServerInfo| {
            [vec![format!("{}: {}", it.name, it.summary())], it.problems.clone()].concat().join("; ")
        };
        // Indented, so that a server's words are shown as they are and not read as Markdown.
        let lines: Vec<_> = servers.iter().map(line).chain(problems).map(|line| format!("    {line}")).collect();
        let none = || "There are no MCP servers. `mcode mcp add` adds one.".to_owned();
        std::future::ready(Ok::<_, Failure>(if lines.is_empty() { none() } else { lines.join("\n") }))
    }));
}

async fn list(link: Arc<Link>, McpList { place, check }: McpList) -> Result<McpServers, Error> {
    let scope = Scope::of(&link, place)?;
    if let Some(session) = &scope.session {
        let pool = ServerPool::refresh(session);
        if check {
            pool.wait_while_starting().await;
        }
        return Ok(describe_pool(&pool));
    }
    let definitions = scope.sources().read();
    if !check {
        let servers = definitions.servers.iter().map(|it| describe(it, &scope.engine.paths)).collect();
        return Ok(McpServers { cwd: scope.cwd, servers, problems: definitions.problems });
    }
    // There is no session, so the servers are started just for this check.
    let pool = Arc::new(ServerPool::new(ServerContext {
        paths: scope.engine.paths.clone(),
        cwd: scope.cwd.clone(),
        hidden_variables: mcode_providers::secret_variables(&scope.engine.config().map_err(wire_error)?),
        asker: Asker::default(),
        on_change: Box::new(|_warning| {}),
    }));
    pool.apply(definitions);
    pool.wait_while_starting().await;
    let servers = describe_pool(&pool);
    pool.stop().await;
    Ok(servers)
}

/// The sign-ins that have started and that nobody waits for yet, by their server's address.
#[derive(Default)]
struct PendingSignIns(Mutex<HashMap<String, BrowserSignIn>>);

async fn start_login(link: Arc<Link>, McpNamed { place, name }: McpNamed) -> Result<McpLoginPage, Error> {
    let remote = Scope::of(&link, place)?.remote(&name)?;
    let pending = link.engine().feature_state.get_or_insert_with(PendingSignIns::default);
    // An earlier attempt is dropped first, since it may be listening on the port that this one needs.
    pending.0.lock().remove(remote.url.as_str());
    let sign_in =
        oauth::begin_sign_in(&link.engine().paths, &remote).await.map_err(|error| not_signed_in(&name, error))?;
    let url = sign_in.url.to_string();
    pending.0.lock().insert(remote.url.into(), sign_in);
    Ok(McpLoginPage { url })
}

async fn finish_login(link: Arc<Link>, McpNamed { place, name }: McpNamed) -> Result<Empty, Error> {
    let scope = Scope::of(&link, place)?;
    let remote = scope.remote(&name)?;
    let pending = link.engine().feature_state.get_or_insert_with(PendingSignIns::default);
    let sign_in = pending.0.lock().remove(remote.url.as_str());
    let sign_in = sign_in.ok_or_else(|| Error::invalid(format!("no sign-in to `{name}` has been started")))?;
    let saved = async { oauth::account(&scope.engine.paths, &remote).save(sign_in.finish().await?).await };
    saved.await.map_err(|error| not_signed_in(&name, error))?;
    scope.restart(&name);
    Ok(Empty {})
}

fn not_signed_in(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Auth, format!("cannot sign in to `{name}`: {cause}"))
}

/// The session or folder that a request is about.
struct Scope {
    engine: Arc<Engine>,
    session: Option<Arc<Session>>,
    cwd: PathBuf,
    plugins: Vec<PluginServer>,
}

impl Scope {
    fn of(link: &Link, place: McpPlace) -> Result<Self, Error> {
        let engine = Arc::clone(link.engine());
        match place {
            McpPlace::SessionId(id) => {
                let session = link.session(&id)?;
                let cwd = session.cwd.clone();
                let plugins = mcode_customization::catalog(&session).mcp_servers.clone();
                Ok(Self { engine, session: Some(session), cwd, plugins })
            }
            McpPlace::Cwd(cwd) => {
                mcode_session::workspace_name(&cwd).map_err(wire_error)?;
                let plugins = Catalog::discover(&engine.paths, &engine.config().map_err(wire_error)?, &cwd).mcp_servers;
                Ok(Self { engine, session: None, cwd, plugins })
            }
        }
    }

    fn sources(&self) -> Sources<'_> {
        let client = self.session.as_ref().map_or(&[][..], |session| &session.options.mcp_servers);
        Sources { paths: &self.engine.paths, cwd: &self.cwd, client, plugins: &self.plugins }
    }

    /// Finds a server by name. If there are two, the first is an unapproved one of the project's, so the last is taken.
    fn definition(&self, name: &str) -> Result<Definition, Error> {
        let definitions = self.sources().read();
        definitions.servers.into_iter().rfind(|definition| definition.name == name).ok_or_else(|| {
            let hint = definitions.problems.first().map_or("run `mcode mcp list`", String::as_str);
            Error::invalid(format!("there is no MCP server `{}`; {hint}", one_line(name, 100)))
        })
    }

    /// Finds a server that can be signed in to: one that is approved and remote.
    fn remote(&self, name: &str) -> Result<Remote, Error> {
        let definition = self.definition(name)?;
        if definition.standing != TrustStatus::Approved {
            return Err(Error::invalid(format!("`{name}` is not approved; run `mcode mcp approve {name}` first")));
        }
        let unusable = |cause| Error::new(ErrorKind::Config, format!("`{name}`: {cause}"));
        match definition.settings.map_err(unusable)?.endpoint {
            Endpoint::Remote(remote) => Ok(remote),
            Endpoint::Local(_) => Err(Error::invalid(format!("`{name}` is a local program, which has no sign-in"))),
        }
    }

    /// Restarts the session's server of this name. Without a session, nothing is running, so nothing happens.
    fn restart(&self, name: &str) {
        let Some(session) = &self.session else { return };
        for server in ServerPool::refresh(session).servers().iter().filter(|server| server.name() == name) {
            server.restart();
        }
    }

    /// Changes a server file, and then starts or stops the session's servers to match.
    async fn edit_file(
        self,
        change: impl FnOnce(Sources<'_>) -> Result<PathBuf, String> + Send + 'static,
    ) -> Result<McpFile, Error> {
        let session = self.session.clone();
        // This runs off the async thread, since another process may hold the file's lock.
        let edited = mcode_session::blocking(move || change(self.sources())).await;
        if let Some(session) = &session {
            ServerPool::refresh(session);
        }
        edited.map(|path| McpFile { path }).map_err(Error::invalid)
    }
}

fn file_origin(is_project_file: bool) -> Origin {
    if is_project_file { Origin::Project } else { Origin::User }
}

fn describe_pool(pool: &ServerPool) -> McpServers {
    let ServerContext { paths, cwd, .. } = &*pool.context;
    let describe_live = |server: &Arc<Server>| {
        let mut info = describe(server.definition(), paths);
        let catalog = server.catalog();
        (info.state, info.problems) = match server.state() {
            State::Starting => (McpState::Starting, Vec::new()),
            State::Ready(_) => (McpState::Ready, catalog.problems.clone()),
            State::NeedsLogin => (McpState::NeedsLogin, Vec::new()),
            State::Failed(cause) => (McpState::Failed, vec![cause]),
            State::Disabled | State::Unapproved => (info.state, Vec::new()),
        };
        info.tools = catalog.tools.iter().map(|tool| one_line(&tool.name, 200)).collect();
        info.prompts = catalog.prompts.iter().map(|prompt| one_line(&prompt.name, 200)).collect();
        info
    };
    McpServers {
        cwd: cwd.clone(),
        servers: pool.servers().iter().map(describe_live).collect(),
        problems: pool.problems(),
    }
}

/// Describes a server by its definition alone, as it is before anything has tried to start it.
fn describe(definition: &Definition, paths: &Paths) -> McpServerInfo {
    let state = match definition {
        Definition { enabled: false, .. } => McpState::Disabled,
        Definition { standing: TrustStatus::Unapproved, .. } => McpState::Unapproved,
        Definition { standing: TrustStatus::Changed, .. } => McpState::Changed,
        Definition { settings: Err(_), .. } => McpState::Failed,
        Definition { settings: Ok(_), .. } => McpState::Unchecked,
    };
    McpServerInfo {
        name: definition.name.clone(),
        origin: match definition.origin {
            Origin::Client => McpOrigin::Client,
            Origin::Project => McpOrigin::Project,
            Origin::User => McpOrigin::User,
            Origin::Plugin => McpOrigin::Plugin,
        },
        transport: definition.transport().map(String::from),
        target: definition.target(),
        state,
        problems: definition.settings.clone().err().into_iter().collect(),
        tools: Vec::new(),
        prompts: Vec::new(),
        signed_in: oauth::is_signed_in(paths, definition),
        approval: definition.trust_item().map(|item| McpApproval { id: item.id(), details: item.details }),
    }
}

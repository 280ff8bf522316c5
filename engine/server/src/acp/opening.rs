//! Opening and closing sessions, in either version.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcode_agent::EntryId;
use mcode_protocol::ext::session::OpenMeta;
use mcode_protocol::{Empty, Error, ErrorKind, meta, v2};
use mcode_session::{
    Client, McpServer, OpenRequest, Session, SessionEvent, SessionId, SessionKind, SessionOptions, SystemPrompt,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::link::{Link, wire_error};
use crate::{joining, lifetime};

/// The fields that every request to open a session has, in both versions.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenParams {
    pub cwd: PathBuf,
    #[serde(default)]
    additional_directories: Vec<PathBuf>,
    #[serde(default)]
    mcp_servers: Vec<Map<String, Value>>,
    system_prompt: Option<v2::SystemPrompt>,
    #[serde(rename = "_meta")]
    meta: Option<v2::Meta>,
}

impl OpenParams {
    pub(super) fn of(request: impl Serialize) -> Result<Self, Error> {
        let params: Self = super::reshape(request)?;
        if let Some(folder) = params.additional_directories.iter().chain([&params.cwd]).find(|it| !it.is_absolute()) {
            return Err(Error::invalid(format!("{folder:?} is not an absolute path")));
        }
        Ok(params)
    }

    fn options(self, link: &Link) -> Result<SessionOptions, Error> {
        let asked = meta::read::<OpenMeta>(self.meta.as_ref())?;
        let defaults = &link.server.options;
        let standard = self.system_prompt.map(system_prompt).transpose()?.unwrap_or_default();
        Ok(SessionOptions {
            directories: self.additional_directories,
            model: asked.model,
            effort: asked.effort,
            model_optional: asked.model_optional,
            mode: asked.mode,
            allow: asked.allow,
            deny: asked.deny,
            system_prompt: SystemPrompt {
                replace: asked.system_prompt.or(standard.replace).or_else(|| defaults.system_prompt.clone()),
                append: asked
                    .append_system_prompt
                    .or(standard.append)
                    .or_else(|| defaults.append_system_prompt.clone()),
            },
            lightweight: asked.lightweight,
            advisor: asked.advisor,
            programs: defaults.programs,
            unattended: asked.unattended,
            max_wait: asked.max_wait_ms.map(std::time::Duration::from_millis),
            forms: link.capabilities.forms,
            mcp_servers: self.mcp_servers.into_iter().map(mcp_server).collect(),
        })
    }
}

fn system_prompt(prompt: v2::SystemPrompt) -> Result<SystemPrompt, Error> {
    let texts = prompt.content.into_iter().map(|block| match block {
        v2::ContentBlock::Text(block) => Some(block.text),
        _ => None,
    });
    let texts = texts.collect::<Option<Vec<_>>>().filter(|texts| !texts.is_empty());
    let text = Some(texts.ok_or_else(|| Error::invalid("a system prompt is one or more text blocks"))?.join("\n\n"));
    match prompt.mode {
        v2::SystemPromptMode::Append => Ok(SystemPrompt { append: text, replace: None }),
        v2::SystemPromptMode::Override => Ok(SystemPrompt { replace: text, append: None }),
        _ => Err(Error::invalid("a system prompt's mode is `append` or `override`")),
    }
}

/// Converts ACP's description of an MCP server to an entry of `mcp.json`. ACP has lists of names and values where that
/// file has objects.
fn mcp_server(mut entry: Map<String, Value>) -> McpServer {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for key in ["env", "headers"] {
        if let Some(Value::Array(pairs)) = entry.get(key) {
            let pairs = pairs.iter().map(|pair| (text(&pair["name"]), pair["value"].clone())).collect();
            entry.insert(key.to_owned(), Value::Object(pairs));
        }
    }
    McpServer { name: entry.remove("name").as_ref().map(text).unwrap_or_default(), entry: Value::Object(entry) }
}

/// Handles `session/new`.
pub(super) async fn create_new(link: &Arc<Link>, params: OpenParams) -> Result<Arc<Session>, Error> {
    let Some(wanted) = meta::read::<OpenMeta>(params.meta.as_ref())?.worktree else {
        return create(link, OpenRequest::New { cwd: params.cwd.clone() }, params).await;
    };
    let mut worktree = mcode_worktrees::prepare(link.engine(), &params.cwd, wanted.name).await.map_err(wire_error)?;
    let opened = create(link, OpenRequest::New { cwd: worktree.cwd.clone() }, params).await;
    match &opened {
        Ok(session) => worktree.report_to(session),
        Err(_) => worktree.abandon().await,
    }
    opened
}

async fn create(link: &Arc<Link>, request: OpenRequest, params: OpenParams) -> Result<Arc<Session>, Error> {
    let session = link.engine().open(request, params.options(link)?).await.map_err(wire_error)?;
    attach_after_reply(link, &session);
    Ok(session)
}

/// Attaches the client to a new session in a later task, so that no update reaches it before the reply that gives the
/// session's id.
pub(crate) fn attach_after_reply(link: &Arc<Link>, session: &Arc<Session>) {
    let link = link.clone();
    let session = session.clone();
    tokio::spawn(async move { attach(&link, &session) });
}

/// `session/fork` in either version. ACP's own types would drop `cursorId` unseen.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fork {
    session_id: Arc<str>,
    cursor_id: Option<Value>,
    #[serde(flatten)]
    params: Map<String, Value>,
}

pub(super) async fn fork(link: &Arc<Link>, request: Fork) -> Result<Arc<Session>, Error> {
    if request.cursor_id.is_some() {
        return Err(Error::invalid("mcode issues no cursors; to fork at an earlier prompt, give `_meta.mcode.before`"));
    }
    let source = SessionId(request.session_id);
    let params = OpenParams::of(request.params)?;
    let asked = meta::read::<OpenMeta>(params.meta.as_ref())?;
    let at =
        asked.before.map(|prompt| mcode_checkpoints::rewind::entry_before(link.engine(), &source, EntryId(prompt)));
    let at = at.transpose().map_err(wire_error)?;
    let kind = if asked.side { SessionKind::Side } else { SessionKind::Main };
    let request = OpenRequest::Fork { source: source.clone(), at, cwd: Some(params.cwd.clone()), kind };
    let fork = create(link, request, params).await.map_err(|error| error.with("sessionId", source.as_str()))?;
    if asked.side {
        fork.inbox.remind(mcode_assets::prompts::SIDE_CHAT);
    }
    if at.is_some() {
        mcode_session::todos::restore_from_history(&fork).await.map_err(wire_error)?;
    }
    Ok(fork)
}

/// Opens a stored session, and replays its history if `replay` is set. The caller must attach next, with no `await` in
/// between, so that the client misses nothing.
pub(super) async fn resume(
    link: &Arc<Link>,
    id: Arc<str>,
    params: OpenParams,
    replay: bool,
) -> Result<Arc<Session>, Error> {
    let id = link.stored_session_id(id)?;
    let keeps_folder = meta::read::<OpenMeta>(params.meta.as_ref())?.keep_folder;
    let cwd = params.cwd.clone();
    let options = params.options(link)?;
    let failed = |failure| wire_error(failure).with("sessionId", id.as_str());
    if let Some(live) = lifetime::find_live(link.engine(), &id)
        && !live.audience.contains(link.id())
    {
        check_joinable(&live, &options)?;
    }
    let folder = PathBuf::from(link.engine().stored(&id).map_err(failed)?.cwd);
    let worktree = mcode_worktrees::prepare_to_resume(link.engine(), &folder).await.map_err(failed)?;
    let session = match keeps_folder {
        true => link.engine().open(OpenRequest::Resume(id.clone()), options).await,
        false => link.engine().resume_from(&cwd, &id, options, link.id()).await,
    };
    let session = session.map_err(failed)?;
    if let Some(mut worktree) = worktree {
        worktree.report_to(&session);
    }
    if replay {
        session.audience.detach(link.id());
        let _guard = lifetime::VisitGuard::new(link, &session);
        session.replay(&**link).await.map_err(failed)?;
        if !mcode_session::todos::current(&session).is_empty() {
            link.notify(&session, SessionEvent::Todos);
        }
        if session.closing.is_cancelled() {
            return Err(Error::new(ErrorKind::Busy, format!("session {id} closed while it was read; resume it again")));
        }
    }
    Ok(session)
}

/// Fails if a client that joins an open session asks for a mode, model or deny rule that the session lacks. Joining
/// changes no setting, and the client must not believe that it did.
fn check_joinable(live: &Session, wanted: &SessionOptions) -> Result<(), Error> {
    let settings = live.settings();
    let differs = |id: &str, wanted: &Option<String>| {
        wanted.as_ref().is_some_and(|wanted| !settings.iter().any(|(it, state)| *it == id && state.current == *wanted))
    };
    let has_advisor = settings.iter().any(|(id, _)| *id == "advisor");
    // A session without an advisor has no such setting, and so already matches `off`.
    let advisor = wanted.advisor.clone().filter(|advisor| has_advisor || advisor != "off");
    let asked = [("mode", &wanted.mode), ("model", &wanted.model), ("effort", &wanted.effort), ("advisor", &advisor)];
    let lacks_rules = wanted.deny.iter().any(|rule| !live.options.deny.contains(rule));
    let conflict = asked.into_iter().find(|(id, wanted)| differs(id, wanted)).map(|(id, _)| id);
    let Some(what) = conflict.or(lacks_rules.then_some("set of rules")) else { return Ok(()) };
    let id = &live.id;
    let message = format!("session {id} is open elsewhere with another {what}; join it with `mcode attach {id}`");
    Err(Error::new(ErrorKind::Busy, message))
}

/// Sends the client the session's present state, and from then on all its events.
pub(super) fn attach(link: &Arc<Link>, session: &Arc<Session>) {
    joining::listen(&link.server, session);
    link.sent(session).terminals.clear();
    if session.is_running() || !session.background_work().is_empty() {
        link.notify(session, SessionEvent::State(&session.current_state()));
    }
    session.attach(link.clone());
    if let Some(title) = session.title() {
        link.notify(session, SessionEvent::Title(&title));
        link.notify(session, SessionEvent::Usage);
    }
    if !session.inbox.queue().items.is_empty() {
        link.notify(session, SessionEvent::Queue);
    }
    if let Some(subagent) = mcode_subagents::Subagents::of(session).ok().and_then(|subagents| subagents.list().pop()) {
        link.notify(session, SessionEvent::Feature(&*subagent));
    }
    if !link.peer.is_open() {
        link.server.tasks.spawn(lifetime::leave(link.clone(), session.clone()));
    }
    if !link.capabilities.extensions {
        tokio::spawn(expect_prompt_soon(Arc::downgrade(session)));
    }
}

/// Standard ACP does not tell when the user types. But an editor opens a session for its user to write in, so one that
/// has no prompt at once will probably have one soon.
async fn expect_prompt_soon(session: Weak<Session>) {
    tokio::time::sleep(Duration::from_millis(100)).await;
    if let Some(session) = session.upgrade() {
        session.expect_prompt();
    }
}

/// Handles `session/close`. It succeeds if the session is not open.
pub(super) async fn close(link: Arc<Link>, request: v2::CloseSessionRequest) -> Result<Empty, Error> {
    match link.session(&request.session_id) {
        Ok(session) => lifetime::close(&link, &session).await,
        Err(error) if error.kind() == ErrorKind::UnknownSession => {}
        Err(error) => return Err(error),
    }
    Ok(Empty {})
}

//! Checks mcode's set-up: the config, the providers, the proxy, the sandbox and the session store. It spends no tokens.
//!
//! An [`Inventory`] lists what is in force, and [`try_sandbox`] runs commands in the sandbox to see what holds.

mod battery;
mod inventory;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use battery::{SandboxReport, try_sandbox};
use futures_util::future::join_all;
pub use inventory::{Inventory, Item};
use mcode_agent::Failure;
use mcode_config::{Paths, UnusedKey, unused_keys};
use mcode_host::text::one_line;
use mcode_model::{ErrorKind, presets};
use mcode_net::http;
use mcode_providers::{Connection, Overview};
use mcode_sandbox::Enforcement;
use mcode_session::{Command, Engine, Registry, Session, blocking, storage_failure};
use serde::Serialize;

const REACH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FINDING_BYTES: usize = 1000;
const MAX_MISSPELLINGS: usize = 20;

#[derive(Serialize)]
pub struct Check {
    pub subject: String,
    pub health: Health,
    /// One line. Unless all is well, it ends with the fix.
    pub finding: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

impl Check {
    fn new(subject: impl Into<String>, health: Health, finding: impl ToString) -> Self {
        Self { subject: subject.into(), health, finding: finding.to_string() }
    }

    fn to_markdown(&self) -> String {
        let mark = match self.health {
            Health::Ok => "✓",
            Health::Warning => "!",
            Health::Failed => "✗",
        };
        format!("- {mark} {}: {}\n", self.subject, self.finding)
    }
}

pub fn register(session: &Arc<Session>, registry: &mut Registry) {
    let session = session.clone();
    registry.command(Command::reply("doctor", "Check the set-up, and list what is in force", move |_| {
        let session = session.clone();
        async move {
            let checks: String = run(&session.engine).await.iter().map(Check::to_markdown).collect();
            let items = list_in_force(&session.engine, session.cwd.clone(), Some(session.clone())).await;
            Ok(checks + &inventory::to_markdown(&items, &session.cwd))
        }
    }));
}

/// The inventory of `cwd`. A config that cannot be read counts as empty here, since [`run`] reports it.
pub async fn list_in_force(engine: &Engine, cwd: PathBuf, session: Option<Arc<Session>>) -> Vec<Item> {
    let paths = engine.paths.clone();
    let config = engine.config().unwrap_or_default();
    let list = move |session: Option<&Session>| Inventory { paths: &paths, config: &config, cwd: &cwd, session }.list();
    match session {
        // A session's state belongs to the engine's thread.
        Some(session) => list(Some(&session)),
        None => blocking(move || list(None)).await,
    }
}

pub async fn run(engine: &Arc<Engine>) -> Vec<Check> {
    let paths = &engine.paths;
    let mut checks = match Overview::read(paths) {
        Ok(overview) => {
            let mut checks = check_config(paths, &overview);
            checks.extend(check_models(paths, &overview));
            let connections = overview.set_up_connections().filter(Connection::is_enabled);
            checks.extend(join_all(connections.map(check_provider)).await);
            checks
        }
        Err(error) => vec![Check::new("Config", Health::Failed, error)],
    };
    checks.extend([check_proxy(), check_sandbox().await, check_sessions(engine).await]);
    for check in &mut checks {
        check.subject = one_line(&check.subject, MAX_FINDING_BYTES);
        check.finding = one_line(&check.finding, MAX_FINDING_BYTES);
    }
    checks
}

fn check_config(paths: &Paths, overview: &Overview) -> Vec<Check> {
    let (misspelt, foreign): (Vec<_>, _) =
        unused_keys(paths).unwrap_or_default().into_iter().partition(|key| key.meant.is_some());
    let mut finding = paths.config_file.display().to_string();
    if !paths.config_file.exists() {
        finding += " does not exist yet, so the defaults apply";
    }
    if !foreign.is_empty() {
        let names: Vec<_> = foreign.iter().map(|key| key.path.join(".")).collect();
        finding += &format!("; mcode has no use for {}", names.join(", "));
    }
    let mut checks = vec![Check::new("Config", Health::Ok, finding)];

    let unknown = |finding| Check::new("Unknown key", Health::Warning, finding);
    for UnusedKey { path, meant } in misspelt.into_iter().take(MAX_MISSPELLINGS) {
        checks.push(unknown(format!("`{}` is ignored; did you mean `{}`?", path.join("."), meant.unwrap_or_default())));
    }
    for id in overview.config.presets.keys().filter(|id| presets::find(id).is_none()).take(MAX_MISSPELLINGS) {
        checks.push(unknown(format!("`presets.{id}` is ignored; `mcode provider presets` lists the ids")));
    }
    checks
}

/// Checks that each model which the config names has all that a request needs.
fn check_models(paths: &Paths, overview: &Overview) -> Vec<Check> {
    let config = &overview.config;
    let check = |subject: &str, name: Option<&str>, effort: Option<&str>| match mcode_providers::resolve(
        config, paths, name, effort,
    ) {
        Ok(model) => Check::new(subject, Health::Ok, model.reference()),
        Err(error) => Check::new(subject, Health::Failed, error),
    };
    let mut checks = vec![check("Default model", None, None)];
    let advisor = &config.default_advisor;
    if advisor.enabled
        && let Some(name) = &advisor.model
    {
        checks.push(check("Default advisor", Some(name), advisor.thinking.effort.as_deref()));
    }
    for name in &config.fallback_models {
        checks.push(check("Fallback model", Some(name), None));
    }
    if let Some(name) = config.compaction.model_with_variant() {
        checks.push(check("Compaction model", Some(&name), None));
    }
    checks
}

/// Checks a provider's address and key by asking for its list of models, which costs nothing.
async fn check_provider(connection: Connection<'_>) -> Check {
    let check = |health, finding: String| Check::new(connection.name(), health, finding);
    let endpoint = match connection.model("") {
        Ok(endpoint) => endpoint,
        Err(error) => return check(Health::Failed, error.to_string()),
    };
    let url = connection.public_url().unwrap_or_default();
    match tokio::time::timeout(REACH_TIMEOUT, endpoint.list_models()).await {
        Ok(Ok(_)) => check(Health::Ok, format!("{url} answers; {}", connection.credential_source().describe())),
        Ok(Err(error))
            if matches!(error.kind(), ErrorKind::Rejected | ErrorKind::Server) || error.status() == Some(404) =>
        {
            let fix = format!("run `mcode provider test {}` to try a model", connection.short_id());
            check(Health::Warning, format!("{url} answers, but gives no list of models; {fix}"))
        }
        Ok(Err(error)) => check(Health::Failed, error.to_string()),
        Err(_) => {
            check(Health::Failed, format!("{url} gave no answer in {REACH_TIMEOUT:?}; check the URL and the proxy"))
        }
    }
}

fn check_proxy() -> Check {
    let for_https = "https://example.com".parse().ok().and_then(|url| http::proxy_for(&url));
    match (http::client(), for_https) {
        (Err(error), _) => Check::new("Proxy", Health::Failed, error),
        (Ok(_), Some(proxy)) => {
            Check::new("Proxy", Health::Ok, format!("{proxy}, except for NO_PROXY and this machine"))
        }
        (Ok(_), None) => Check::new("Proxy", Health::Ok, "none is set for https"),
    }
}

async fn check_sessions(engine: &Arc<Engine>) -> Check {
    let (health, finding) = check_store(engine).await.unwrap_or_else(|failure| (Health::Failed, failure.message));
    Check::new("Sessions", health, finding)
}

/// Checks the whole session store, and recovers it if it is damaged. Damage that no request has met would otherwise
/// stay.
async fn check_store(engine: &Arc<Engine>) -> Result<(Health, String), Failure> {
    let store = engine.store();
    let checking = engine.clone();
    let checked = blocking(move || checking.store().check().map_err(storage_failure)).await;
    if store.is_damaged() {
        engine.open_store().await?;
    } else {
        checked?;
    }
    if let Some(notice) = store.take_recovery_notice() {
        return Ok((Health::Warning, notice));
    }
    let path = store.database_file();
    if !path.exists() {
        return Ok((Health::Ok, "none is stored yet".to_owned()));
    }
    let set_aside: Vec<_> = store.damaged_copies().iter().map(|folder| folder.display().to_string()).collect();
    if set_aside.is_empty() {
        return Ok((Health::Ok, format!("{} is intact", path.display())));
    }
    let advice = "delete that once you miss nothing, since it also has the sessions that you delete from now on";
    Ok((Health::Warning, format!("a damaged store was recovered, and is kept in {}; {advice}", set_aside.join(", "))))
}

async fn check_sandbox() -> Check {
    let check = |health, finding: &str| Check::new("Sandbox", health, finding);
    match mcode_sandbox::enforcement().await {
        Enforcement::Full if cfg!(target_os = "linux") => {
            check(Health::Ok, "every part holds: files, keys, git's settings, hosts, and namespaces for each session")
        }
        Enforcement::Full => {
            check(Health::Ok, "files, keys, hosts and the local services that already run are guarded")
        }
        Enforcement::Partial(gap) => check(Health::Warning, gap),
        Enforcement::Unavailable(why) => check(Health::Warning, &format!("{why} Auto mode asks instead.")),
    }
}

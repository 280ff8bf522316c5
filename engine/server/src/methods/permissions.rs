//! `_mcode/permission/*` and `_mcode/trust/*`.

use std::path::Path;
use std::sync::Arc;

use mcode_config::{Config, ConfigError, Paths};
use mcode_customization::Catalog;
use mcode_customization::hooks::HookFile;
use mcode_permissions::trust::{Item, Trust, TrustStatus, announce_skipped};
use mcode_permissions::{Effect, Listed, Permissions, Scope};
use mcode_protocol::ext::permissions::*;
use mcode_protocol::{Error, ErrorKind, Router};
use mcode_sandbox::Enforcement;
use mcode_session::{Session, Workspace};

use crate::link::{Link, wire_error};

pub(super) fn register(router: &mut Router<Link>) {
    router.on(RULES, async |link, request| rules(&*link.session(&request.session_id)?).await);
    router.on(FORGET, forget);
    router.on(TRUST, async |link, request| project(&link.engine().paths, &request.cwd).await);
    router.on(SET_TRUST, set_trust);
}

/// One notice covers everything of the project's that the features are leaving out.
pub(crate) fn register_in_session(session: &Session) {
    if session.parent.is_none() {
        let catalog = mcode_customization::catalog(session);
        let items: Vec<_> = shipped(&session.engine.paths, &session.cwd, &catalog).into_iter().flatten().collect();
        announce_skipped(session, &items);
    }
}

/// Everything in `cwd` and the folders above it that needs approval, and the files of those that cannot be read.
fn shipped(paths: &Paths, cwd: &Path, catalog: &Catalog) -> Vec<Result<Item, ConfigError>> {
    let folders = Workspace::locate(cwd, &paths.home).folders_up_from(cwd);
    let servers = folders.iter().flat_map(|folder| mcode_mcp::trust_items(paths, folder));
    let mut items: Vec<_> = servers.chain(catalog.trust_items()).map(Ok).collect();
    for folder in &folders {
        items.extend(HookFile::of_project(paths, folder).err().map(Err));
        items.extend(mcode_permissions::trust_items(paths, folder));
    }
    items
}

async fn rules(session: &Session) -> Result<Rules, Error> {
    let listed = Permissions::of(session).and_then(|permissions| permissions.rules()).map_err(wire_error)?;
    let sandbox_gap = match mcode_sandbox::enforcement().await {
        Enforcement::Full => None,
        Enforcement::Partial(gap) | Enforcement::Unavailable(gap) => Some(gap.clone()),
    };
    Ok(Rules { rules: listed.into_iter().map(rule).collect(), sandbox_gap })
}

fn rule(Listed { scope, effect, rule, file }: Listed) -> Rule {
    let effect = match effect {
        Effect::Allow => RuleEffect::Allow,
        Effect::Ask => RuleEffect::Ask,
        Effect::Deny => RuleEffect::Deny,
    };
    let everywhere = scope == Scope::Everywhere;
    let scope = match scope {
        Scope::User | Scope::Everywhere => RuleScope::User,
        Scope::Repository => RuleScope::Repository,
        Scope::Project => RuleScope::Project,
        Scope::Session => RuleScope::Session,
        Scope::Launch => RuleScope::Launch,
    };
    Rule { effect, rule, scope, everywhere, file }
}

async fn forget(link: Arc<Link>, request: Forget) -> Result<Rules, Error> {
    let session = link.session(&request.session_id)?;
    let permissions = Permissions::of(&session).map_err(wire_error)?;
    let is_for_every_project = |listed: &Listed| listed.scope == Scope::Everywhere && listed.rule == request.rule;
    let scope = match request.scope {
        RuleScope::Project => Scope::Project,
        RuleScope::Session => Scope::Session,
        RuleScope::User if permissions.rules().map_err(wire_error)?.iter().any(is_for_every_project) => {
            Scope::Everywhere
        }
        RuleScope::User | RuleScope::Repository | RuleScope::Launch => Scope::User,
    };
    permissions.forget(scope, &request.rule).await.map_err(wire_error)?;
    rules(&session).await
}

/// What the project ships, and its language servers if they need approval. Those are announced only once an edit needs
/// one.
async fn approvable(paths: &Paths, cwd: &Path) -> Vec<Result<Item, ConfigError>> {
    let language_servers = mcode_language_servers::trust_item(paths, cwd).await;
    let catalog = Catalog::of_project(paths, &Config::load(paths).unwrap_or_default(), cwd);
    shipped(paths, cwd, &catalog).into_iter().chain(language_servers.map(Ok)).collect()
}

async fn project(paths: &Paths, cwd: &Path) -> Result<ProjectTrust, Error> {
    mcode_session::workspace_name(cwd).map_err(wire_error)?;
    let trust = Trust::new(paths);
    let mut project = ProjectTrust { items: Vec::new(), problems: Vec::new() };
    for item in approvable(paths, cwd).await {
        match item {
            Ok(item) => project.items.push(TrustItem {
                id: item.id(),
                label: item.label(),
                standing: match trust.standing(&item) {
                    TrustStatus::Approved => TrustStanding::Approved,
                    TrustStatus::Changed => TrustStanding::Changed,
                    TrustStatus::Unapproved => TrustStanding::Unapproved,
                },
                file: item.file,
                details: item.details,
            }),
            Err(error) => project.problems.push(error.to_string()),
        }
    }
    Ok(project)
}

async fn set_trust(link: Arc<Link>, request: SetTrust) -> Result<ProjectTrust, Error> {
    let paths = &link.engine().paths;
    let items: Vec<_> = approvable(paths, &request.cwd).await.into_iter().flatten().collect();
    let chosen: Option<Vec<_>> = request.ids.iter().map(|id| items.iter().find(|item| item.id() == *id)).collect();
    let trust = Trust::new(paths);
    for item in chosen.ok_or_else(|| Error::invalid("the project has changed since it was shown; review it again"))? {
        let saved = if request.approved { trust.approve(item) } else { trust.revoke(item) };
        saved.map_err(|error| {
            Error::new(ErrorKind::Storage, format!("cannot save in {}: {error}", paths.state.display()))
        })?;
    }
    mcode_customization::reload_all(link.engine());
    project(paths, &request.cwd).await
}

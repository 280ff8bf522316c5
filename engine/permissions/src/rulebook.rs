//! Where a session's rules come from, and where the user's answers are kept.

use std::io;
use std::path::{Path, PathBuf};

use mcode_agent::{Failure, FailureKind};
use mcode_config::{ConfigError, Paths, read_user_file, read_user_json};
use mcode_host::{atomic, content_hash, platform};
use mcode_session::Session;
use serde::{Deserialize, Serialize};

use crate::rules::{Anchors, Effect, Rule, RuleFile};
use crate::trust::{Item, Trust};

const FILE: &str = "permission.json";
const SESSION_KEY: &str = "allowed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The user's own `permission.json` and `config.yaml`.
    User,
    /// The `permission.json` that the project ships.
    Repository,
    /// An answer that the user kept for this project.
    Project,
    /// An answer that the user kept for this session.
    Session,
    /// `--allow` and `--deny`.
    Launch,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub scope: Scope,
    pub effect: Effect,
    pub rule: String,
}

#[derive(Debug, Default)]
pub(crate) struct Rulebook {
    pub rules: Vec<(Scope, Rule)>,
    /// The allow rules that could not be read.
    pub warnings: Vec<String>,
}

/// Answers for one project. They are kept outside it, so that a clone cannot bring its own.
#[derive(Default, Serialize, Deserialize)]
struct Answers {
    project: PathBuf,
    allow: Vec<String>,
}

impl Rulebook {
    /// A subagent has its root's rules, and the bars of every session between.
    pub fn load(session: &Session, anchors: &Anchors) -> Result<Self, Failure> {
        let paths = &session.engine.paths;
        let mut book = match &session.parent {
            Some(parent) if parent.cwd == session.cwd => Self::load(parent, anchors)?,
            Some(parent) => Self::load(parent, &Anchors::new(&parent.cwd, &paths.home))?.moved_to(anchors),
            None => Self::of_root(session, anchors).map_err(|error| Failure::new(FailureKind::Config, error))?,
        };
        let allowed = session.options.allow.iter().filter(|_| session.parent.is_none()).map(|it| (Effect::Allow, it));
        for (effect, text) in allowed.chain(session.options.deny.iter().map(|it| (Effect::Deny, it))) {
            book.rules.push((Scope::Launch, Rule::parse(effect, text, anchors).map_err(Failure::invalid)?));
        }
        for (_, rule) in book.rules.iter().filter(|(_, rule)| rule.effect != Effect::Allow) {
            let cause = crate::tool_names::idle_rule(rule);
            book.warnings.extend(cause.map(|cause| format!("The rule `{rule}` guards nothing: {cause}")));
        }
        Ok(book)
    }

    fn of_root(session: &Session, anchors: &Anchors) -> Result<Self, ConfigError> {
        let (paths, mut book) = (&session.engine.paths, Self::default());
        let user_file = paths.data.join(FILE);
        if let Some(text) = read_user_file(&user_file)? {
            book.add_file(Scope::User, &user_file, RuleFile::parse(&user_file, &text, anchors)?);
        }
        if let Some((item, mut file)) = project_file(paths, &session.cwd, anchors)? {
            let is_trusted = Trust::new(&paths.state).is_approved(&item);
            file.rules.retain(|rule| is_trusted || rule.effect != Effect::Allow);
            book.add_file(Scope::Repository, &item.file, file);
        }
        let kept: Answers = read_user_json(&answers_file(session))?.unwrap_or_default();
        let for_session: Vec<String> = session.state(SESSION_KEY).unwrap_or_default();
        let config = session.config();
        let hosts = config.sandbox.network.denied_domains.iter().map(|host| host.trim_start_matches("*."));
        let hosts = hosts.flat_map(|host| [format!("web_fetch({host})"), format!("web_fetch(*.{host})")]).collect();
        for (scope, effect, texts) in [
            (Scope::Project, Effect::Allow, kept.allow),
            (Scope::Session, Effect::Allow, for_session),
            (Scope::User, Effect::Deny, hosts),
        ] {
            for text in texts {
                match Rule::parse(effect, &text, anchors) {
                    Ok(rule) => book.rules.push((scope, rule)),
                    Err(error) if effect == Effect::Allow => book.warnings.push(error.to_string()),
                    Err(error) => {
                        let message = format!("sandbox.network.deniedDomains: {error}");
                        return Err(ConfigError::Invalid { path: paths.config_file.clone(), line: None, message });
                    }
                }
            }
        }
        Ok(book)
    }

    fn add_file(&mut self, scope: Scope, path: &Path, file: RuleFile) {
        self.rules.extend(file.rules.into_iter().map(|rule| (scope, rule)));
        self.warnings
            .extend(file.skipped.iter().map(|error| format!("{}: {error}, so it is left out", path.display())));
    }

    /// In a work tree of its own, `./secret` means that tree's copy as well.
    fn moved_to(self, anchors: &Anchors) -> Self {
        let again =
            |(scope, rule): &(Scope, Rule)| Some((*scope, Rule::parse(rule.effect, &rule.to_string(), anchors).ok()?));
        let moved: Vec<_> = self.rules.iter().filter_map(again).collect();
        Self { rules: [self.rules, moved].concat(), warnings: Vec::new() }
    }
}

fn project_file(paths: &Paths, workspace: &Path, anchors: &Anchors) -> Result<Option<(Item, RuleFile)>, ConfigError> {
    let path = workspace.join(".minimax").join(FILE);
    let Some(text) = read_user_file(&path)?.filter(|_| !path.starts_with(&paths.data)) else { return Ok(None) };
    let file = RuleFile::parse(&path, &text, anchors)?;
    let allowed = file.rules.iter().filter(|rule| rule.effect == Effect::Allow);
    let item = allowed.fold(Item::new("allow rules", "", &path, &text), |item, rule| item.described(rule.to_string()));
    Ok(Some((item, file)))
}

/// The allow rules that `workspace` ships. Its ask and deny rules only narrow, and need no approval.
pub fn trust_item(paths: &Paths, workspace: &Path) -> Result<Option<Item>, ConfigError> {
    let file = project_file(paths, workspace, &Anchors::new(workspace, &paths.home))?;
    Ok(file.map(|(item, _)| item).filter(|item| !item.details.is_empty()))
}

fn answers_file(session: &Session) -> PathBuf {
    let name = content_hash(session.cwd.as_os_str().as_encoded_bytes());
    session.engine.paths.state.join("permissions").join(name).with_extension("json")
}

/// Changes the allow rules that the user's answers made.
pub(crate) fn change_answers(
    session: &Session,
    scope: Scope,
    change: impl FnOnce(&mut Vec<String>),
) -> Result<(), Failure> {
    match scope {
        Scope::Session => {
            let mut allow = session.state(SESSION_KEY).unwrap_or_default();
            change(&mut allow);
            session.save_state(SESSION_KEY, &allow)
        }
        Scope::Project => {
            let file = answers_file(session);
            let save = || {
                let _lock = mcode_config::lock(&session.engine.paths, "permissions")?;
                let mut answers: Answers = read_user_json(&file).map_err(io::Error::other)?.unwrap_or_default();
                answers.project.clone_from(&session.cwd);
                change(&mut answers.allow);
                platform::create_private_dir(file.parent().unwrap_or(&file))?;
                atomic::write_private(&file, &serde_json::to_vec_pretty(&answers)?)
            };
            save()
                .map_err(|error| Failure::new(FailureKind::Storage, format!("cannot save {}: {error}", file.display())))
        }
        _ => Err(Failure::invalid("that rule comes from a file or a flag; change it there")),
    }
}

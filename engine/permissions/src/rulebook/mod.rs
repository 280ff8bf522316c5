//! Where a session's rules come from, and where the user's answers are kept.

mod answers;
mod held;
mod spelling;

use std::path::Path;

use mcode_agent::{Failure, FailureKind};
use mcode_config::{ConfigError, Paths, read_guard_file};
use mcode_host::path::resolve;
use mcode_session::{Session, blocking};

use self::answers::AnswerFile;
pub(crate) use self::answers::migrate;
use self::held::Held;
use self::spelling::{depends_on_folder, respell};
use crate::rules::{Anchors, Effect, PathPattern, Rule, RuleFile};
use crate::trust::{Item, Trust};

const FILE: &str = "permission.json";
const SESSION_KEY: &str = "allowed";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The user's own `permission.json` and `config.yaml`.
    User,
    /// The `permission.json` that the project ships.
    Repository,
    /// An answer that the user kept for every project.
    Everywhere,
    /// An answer that the user kept for this project.
    Project,
    /// An answer that the user kept for this session.
    Session,
    /// `--allow` and `--deny`.
    Launch,
}

impl Scope {
    /// Whether its rules are the user's answers, which can be taken back.
    pub fn is_answer(self) -> bool {
        matches!(self, Self::Everywhere | Self::Project | Self::Session)
    }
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

impl Rulebook {
    /// A subagent has its root's rules, and the bars of every session between.
    pub fn load(session: &Session, anchors: &Anchors) -> Result<Self, Failure> {
        let paths = &session.engine.paths;
        let mut book = match &session.parent {
            Some(parent) if parent.cwd == session.cwd => Self::load(parent, anchors)?,
            Some(parent) => Self::load(parent, &Anchors::new(&parent.cwd, &paths.home))?.moved_to(anchors),
            None => Self::of_root(session, anchors).map_err(|error| Failure::new(FailureKind::Config, error))?,
        };
        let is_root = session.parent.is_none();
        let allowed = session.options.allow.iter().filter(|_| is_root).map(|it| (Effect::Allow, it));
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
        let paths = &session.engine.paths;
        let mut book = Self::default();
        let user_file = paths.data.join(FILE);
        if let Some(text) = read_guard_file(&user_file)? {
            book.add_file(Scope::User, &user_file, RuleFile::parse(&user_file, &text, anchors)?);
        }
        for folder in session.workspace.folders_up_from(&session.cwd) {
            book.add_shipped(session, &folder, anchors)?;
        }
        let everywhere = AnswerFile::of_every_project(paths, &session.cwd).rules()?;
        let for_project = AnswerFile::of_project(paths, &session.workspace, &session.cwd).rules()?;
        let for_session: Vec<String> = session.state(SESSION_KEY).unwrap_or_default();
        let config = session.config();
        let hosts = config.sandbox.network.denied_domains.iter().map(|host| host.trim_start_matches("*."));
        let hosts = hosts.flat_map(|host| [format!("web_fetch({host})"), format!("web_fetch(*.{host})")]).collect();
        for (scope, effect, texts) in [
            (Scope::Everywhere, Effect::Allow, everywhere),
            (Scope::Project, Effect::Allow, for_project),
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

    /// Adds the rules that the project ships in `folder`, which is the working directory or one above it.
    fn add_shipped(&mut self, session: &Session, folder: &Path, anchors: &Anchors) -> Result<(), ConfigError> {
        let paths = &session.engine.paths;
        let path = folder.join(".minimax").join(FILE);
        let mut file = RuleFile::default();
        if let Some((item, shipped)) = project_file(paths, folder)? {
            file = shipped;
            if !Trust::new(paths).is_approved(&item) {
                file.rules.retain(|rule| rule.effect != Effect::Allow);
            }
        }
        if folder != session.cwd {
            file.rules.retain(|rule| rule.effect != Effect::Allow || !depends_on_folder(&rule.to_string()));
        }
        let localize = |effect, text: &str| {
            seen_from_session(session, folder, effect, text, anchors).map_err(|message| ConfigError::Invalid {
                path: path.clone(),
                line: None,
                message,
            })
        };
        for held in Held::of(paths, folder).beyond(&file.rules)? {
            let rule = localize(held.effect(), &held.rule)?;
            self.warnings.push(format!(
                "A command took the rule `{rule}` out of {}. It stays in force until you run `/permissions forget {rule}`.",
                path.display()
            ));
            self.rules.push((Scope::Project, rule));
        }
        for rule in &mut file.rules {
            *rule = localize(rule.effect, &rule.to_string())?;
        }
        self.add_file(Scope::Repository, &path, file);
        Ok(())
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

/// The rule that `text` spells in the rule file of `folder`, with its path spelled from the working directory.
fn seen_from_session(
    session: &Session,
    folder: &Path,
    effect: Effect,
    text: &str,
    anchors: &Anchors,
) -> Result<Rule, String> {
    let parse = |text: &str| Rule::parse(effect, text, anchors).map_err(|error| error.to_string());
    let rule = parse(text)?;
    let is_tied_to_folder = rule.read_pattern().or(rule.write_pattern()).and_then(PathPattern::folder).is_some();
    if !is_tied_to_folder || folder == session.cwd {
        return Ok(rule);
    }
    let respelled = respell(text, &resolve(folder), Some((&session.workspace, &resolve(&session.cwd))));
    parse(&respelled.ok_or("the name of its folder is not Unicode; rename the folder")?)
}

/// If `path` is a project's rule file, keeps the deny and ask rules of `text`, its earlier content, in force.
pub(crate) fn hold(paths: &Paths, path: &Path, text: &str) -> std::io::Result<()> {
    let Some(folder) = path.ancestors().nth(2) else { return Ok(()) };
    if path != folder.join(".minimax").join(FILE) {
        return Ok(());
    }
    // A file that does not parse had no rule in force.
    let file = RuleFile::parse(path, text.trim_start_matches('\u{feff}'), &Anchors::new(folder, &paths.home));
    Held::of(paths, folder).add(&file.unwrap_or_default().rules)
}

/// Lets go of a held rule, which is spelled as the session lists it.
pub(crate) fn release(session: &Session, rule: &str) -> Result<(), Failure> {
    let paths = &session.engine.paths;
    let anchors = Anchors::new(&session.cwd, &paths.home);
    for folder in session.workspace.folders_up_from(&session.cwd) {
        let kept = Held::of(paths, &folder).keep_only(|held| {
            let listed = seen_from_session(session, &folder, held.effect(), &held.rule, &anchors);
            !listed.is_ok_and(|listed| listed.to_string() == rule)
        });
        kept.map_err(|error| Failure::new(FailureKind::Storage, error))?;
    }
    Ok(())
}

fn project_file(paths: &Paths, folder: &Path) -> Result<Option<(Item, RuleFile)>, ConfigError> {
    let path = folder.join(".minimax").join(FILE);
    let Some(text) = read_guard_file(&path)? else { return Ok(None) };
    if path.starts_with(&paths.data) {
        return Ok(None);
    }
    let file = RuleFile::parse(&path, &text, &Anchors::new(folder, &paths.home))?;
    let allowed = file.rules.iter().filter(|rule| rule.effect == Effect::Allow);
    let item = allowed.fold(Item::new("allow rules", "", &path, &text), |item, rule| item.described(rule.to_string()));
    Ok(Some((item, file)))
}

/// The allow rules that `folder` ships. Its ask and deny rules only narrow, and need no approval.
pub fn trust_item(paths: &Paths, folder: &Path) -> Result<Option<Item>, ConfigError> {
    Ok(project_file(paths, folder)?.map(|(item, _)| item).filter(|item| !item.details.is_empty()))
}

/// Changes the allow rules that the user's answers made. Their paths are spelled from the session's working directory.
pub(crate) async fn change_answers(
    session: &Session,
    scope: Scope,
    change: impl FnOnce(&mut Vec<String>) + Send + 'static,
) -> Result<(), Failure> {
    let workspace = match scope {
        Scope::Session => {
            let mut allow = session.state(SESSION_KEY).unwrap_or_default();
            change(&mut allow);
            return session.save_state(SESSION_KEY, &allow);
        }
        Scope::Project => Some(session.workspace.clone()),
        Scope::Everywhere => None,
        Scope::User | Scope::Repository | Scope::Launch => {
            return Err(Failure::invalid("that rule comes from a file or a flag; change it there"));
        }
    };
    let paths = session.engine.paths.clone();
    let cwd = session.cwd.clone();
    // Another process may have the lock of the answers.
    blocking(move || {
        let file = match &workspace {
            Some(workspace) => AnswerFile::of_project(&paths, workspace, &cwd),
            None => AnswerFile::of_every_project(&paths, &cwd),
        };
        let saved = file.change(change);
        saved.map_err(|error| {
            Failure::new(FailureKind::Storage, format!("cannot save {}: {error}", file.path.display()))
        })
    })
    .await
}

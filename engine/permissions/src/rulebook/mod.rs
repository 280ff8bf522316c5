//! Where a session's rules come from, and where the user's answers are kept.

mod answers;
mod other_agents;
mod rebase;
mod removed;

use std::path::{Path, PathBuf};

use mcode_agent::{Failure, FailureKind};
use mcode_config::{Config, ConfigError, PassedOver, Paths, read_guard_file};
use mcode_host::path::resolve;
use mcode_other_agents::Settings;
use mcode_session::{Session, Workspace, blocking};

use self::answers::AnswerFile;
pub(crate) use self::answers::migrate;
pub use self::other_agents::ApprovedSettings;
pub(crate) use self::other_agents::translate_all;
use self::rebase::{depends_on_folder, rebase_rule};
use self::removed::{RemovedRule, RemovedRules};
pub(crate) use self::removed::{forget_removed_rule, retain_removed_rules};
use crate::rules::{BaseFolders, Effect, Rule, RuleFile};
use crate::trust::{Item, NOT_APPROVED, Trust};

const FILE: &str = "permission.json";
const SESSION_KEY: &str = "allowed";

/// Where a rule comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The user's own `permission.json` and `config.yaml`, and the settings that they imported.
    User,
    /// The `permission.json` and the other agents' settings that the project ships.
    Repository,
    /// An answer that the user kept for every project.
    Everywhere,
    /// An answer that the user kept for this project.
    Project,
    /// An answer that the user kept for this session.
    Session,
    /// `--allow` and `--deny`, and what a skill adds for one turn.
    Launch,
}

impl Scope {
    /// Whether its rules are the user's answers, which can be taken back.
    pub fn is_answer(self) -> bool {
        matches!(self, Self::Everywhere | Self::Project | Self::Session)
    }
}

/// A rule as it is shown to the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub scope: Scope,
    pub effect: Effect,
    pub rule: String,
    /// The file that it is written in. An answer or a flag has none.
    pub file: Option<PathBuf>,
}

impl Listed {
    pub(crate) fn of((scope, rule): &(Scope, Rule)) -> Self {
        let file = rule.file.as_deref().map(Path::to_owned);
        Self { scope: *scope, effect: rule.effect, rule: rule.to_string(), file }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rulebook {
    pub rules: Vec<(Scope, Rule)>,
    /// Messages for the user, such as about allow rules that could not be read.
    pub warnings: Vec<String>,
    pub passed_over: Vec<PassedOver>,
    pub settings: ApprovedSettings,
}

/// The working directory whose rules are wanted, with all else that they depend on.
pub(crate) struct Place<'a> {
    pub paths: &'a Paths,
    pub config: &'a Config,
    pub workspace: &'a Workspace,
    pub cwd: &'a Path,
    pub bases: &'a BaseFolders,
}

impl<'a> Place<'a> {
    fn of(session: &'a Session, config: &'a Config, bases: &'a BaseFolders) -> Self {
        Self { paths: &session.engine.paths, config, workspace: &session.workspace, cwd: &session.cwd, bases }
    }

    /// `rule`, which was written in `folder`, with its path spelled from the working directory.
    fn rebase(&self, rule: &Rule, folder: &Path) -> Result<Rule, String> {
        let is_tied_to_folder = rule.base_path().is_some();
        if !is_tied_to_folder || folder == self.cwd {
            return Ok(rule.clone());
        }
        let text = rebase_rule(&rule.to_string(), &resolve(folder), Some((self.workspace, &resolve(self.cwd))));
        let text = text.ok_or("the name of its folder is not Unicode; rename the folder")?;
        rule.rewritten(&text, self.bases).map_err(|error| error.to_string())
    }

    fn rebase_removed(&self, removed: &RemovedRule, folder: &Path) -> Result<Rule, String> {
        // Whichever agent it was written for, this reading matches no less than it did.
        let rule = Rule::parse_foreign(removed.effect(), &removed.rule, self.bases).map_err(|it| it.to_string())?;
        self.rebase(&rule, folder)
    }
}

impl Rulebook {
    /// Reads every rule that binds `session`. A subagent has its root's rules, and the deny rules of each session
    /// between.
    pub fn load(session: &Session, bases: &BaseFolders) -> Result<Self, Failure> {
        let paths = &session.engine.paths;
        let mut book = match &session.parent {
            Some(parent) if parent.cwd == session.cwd => Self::load(parent, bases)?,
            Some(parent) => Self::load(parent, &BaseFolders::new(&parent.cwd, &paths.home))?.repeated_for(bases),
            None => {
                let for_session = session.state(SESSION_KEY).unwrap_or_default();
                Self::of_place(&Place::of(session, &session.config(), bases), for_session)
                    .map_err(|error| Failure::new(FailureKind::Config, error))?
            }
        };
        let allowed = if session.parent.is_none() { &session.options.allow[..] } else { &[] };
        let allowed = allowed.iter().map(|text| (Effect::Allow, text));
        let denied = session.options.deny.iter().map(|text| (Effect::Deny, text));
        for (effect, text) in allowed.chain(denied) {
            book.rules.push((Scope::Launch, Rule::parse(effect, text, bases).map_err(Failure::invalid)?));
        }
        book.rules.extend(crate::turn_rules::of(session).into_iter().map(|rule| (Scope::Launch, rule)));
        book.warn_of_useless_guards();
        book.warnings.extend(book.passed_over.iter().filter(|it| it.needs_warning).map(ToString::to_string));
        Ok(book)
    }

    pub fn warn_of_useless_guards(&mut self) {
        for (_, rule) in self.rules.iter().filter(|(_, rule)| rule.effect != Effect::Allow) {
            let cause = crate::tool_names::why_rule_matches_nothing(rule);
            self.warnings.extend(cause.map(|cause| format!("The rule `{rule}` guards nothing: {cause}")));
        }
    }

    /// Reads the rule files and the saved answers. `for_session` are the answers that a session keeps itself.
    pub fn of_place(place: &Place<'_>, for_session: Vec<String>) -> Result<Self, ConfigError> {
        let Place { paths, config, workspace, cwd, bases } = *place;
        let folders = workspace.folders_up_from(cwd);
        let settings = Settings::all(paths, config, &folders);
        let mut book = Self { settings: ApprovedSettings::of(paths, &settings), ..Self::default() };

        let user_file = paths.data.join(FILE);
        let mut users_rules = Vec::new();
        if let Some(text) = read_guard_file(&user_file)? {
            users_rules = book.rules_of(&user_file, RuleFile::parse(&user_file, &text, bases)?);
        }
        for file in settings.iter().filter(|file| file.project.is_none()) {
            users_rules.extend(book.translate_rules(paths, file, bases)?);
        }
        book.rules.extend(users_rules.into_iter().map(|rule| (Scope::User, rule)));
        for folder in &folders {
            book.add_project_rules(place, folder, &settings)?;
        }

        let everywhere = AnswerFile::of_every_project(paths, cwd).rules()?;
        let for_project = AnswerFile::of_project(paths, workspace, cwd).rules()?;
        let hosts = config.sandbox.network.denied_domains.iter().map(|host| host.trim_start_matches("*."));
        let hosts = hosts.flat_map(|host| [format!("web_fetch({host})"), format!("web_fetch(*.{host})")]).collect();
        for (scope, effect, texts) in [
            (Scope::Everywhere, Effect::Allow, everywhere),
            (Scope::Project, Effect::Allow, for_project),
            (Scope::Session, Effect::Allow, for_session),
            (Scope::User, Effect::Deny, hosts),
        ] {
            for text in texts {
                match Rule::parse(effect, &text, bases) {
                    Ok(rule) if scope == Scope::User => book.rules.push((scope, rule.in_file(&paths.config_file))),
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
    fn add_project_rules(
        &mut self,
        place: &Place<'_>,
        folder: &Path,
        settings: &[Settings],
    ) -> Result<(), ConfigError> {
        let paths = place.paths;
        let path = folder.join(".minimax").join(FILE);
        let mut rules = Vec::new();
        if let Some((item, shipped)) = project_file(paths, folder, place.bases)? {
            rules = self.rules_of(&path, shipped);
            if !Trust::new(paths).is_approved(&item) {
                self.pass_over_allow_rules(&mut rules, NOT_APPROVED, |_| true);
            }
        }
        for file in settings.iter().filter(|file| file.project.as_deref() == Some(folder)) {
            rules.extend(self.translate_rules(paths, file, place.bases)?);
        }
        if folder != place.cwd {
            let why = "it names a file by a relative path, and this is another folder";
            self.pass_over_allow_rules(&mut rules, why, |rule| depends_on_folder(&rule.to_string()));
        }
        let invalid = |message| ConfigError::Invalid { path: path.clone(), line: None, message };
        for removed in RemovedRules::of(paths, folder).still_missing_from(&rules)? {
            let rule = place.rebase_removed(&removed, folder).map_err(invalid)?;
            self.warnings.push(format!(
                "A command took the rule `{rule}` out of {}. It stays in force until you run `/permissions forget {rule}`.",
                removed.file.as_ref().unwrap_or(&path).display()
            ));
            self.rules.push((Scope::Project, rule));
        }
        for rule in &rules {
            self.rules.push((Scope::Repository, place.rebase(rule, folder).map_err(invalid)?));
        }
        Ok(())
    }

    /// Takes the allow rules for which `applies` holds out of `rules`, and records why.
    fn pass_over_allow_rules(&mut self, rules: &mut Vec<Rule>, why: &str, applies: impl Fn(&Rule) -> bool) {
        for rule in rules.extract_if(.., |rule| rule.effect == Effect::Allow && applies(rule)) {
            let file = rule.file.as_deref().unwrap_or(Path::new(""));
            self.passed_over.push(PassedOver::new(file, &format!("allow {rule}"), why));
        }
    }

    /// Returns the rules of `file`, which was read from `path`, and warns of those that could not be read.
    fn rules_of(&mut self, path: &Path, file: RuleFile) -> Vec<Rule> {
        for error in &file.skipped {
            self.warnings.push(format!("{}: {error}, so it is left out", path.display()));
        }
        file.rules.into_iter().map(|rule| rule.in_file(path)).collect()
    }

    /// For a subagent in a worktree of its own: adds each rule again with `bases`, so that `./secret` covers that
    /// worktree's copy as well as the parent's.
    fn repeated_for(self, bases: &BaseFolders) -> Self {
        let again = |(scope, rule): &(Scope, Rule)| Some((*scope, rule.rewritten(&rule.to_string(), bases).ok()?));
        let moved: Vec<_> = self.rules.iter().filter_map(again).collect();
        Self { rules: [self.rules, moved].concat(), settings: self.settings, ..Self::default() }
    }
}

/// Reads the rule file that `folder` ships, with the item by which its allow rules are approved. Returns `None` if
/// there is no such file, or if it is the user's own.
fn project_file(paths: &Paths, folder: &Path, bases: &BaseFolders) -> Result<Option<(Item, RuleFile)>, ConfigError> {
    let path = folder.join(".minimax").join(FILE);
    let Some(text) = read_guard_file(&path)? else { return Ok(None) };
    if path.starts_with(&paths.data) {
        return Ok(None);
    }
    let file = RuleFile::parse(&path, &text, bases)?;
    let allowed = file.rules.iter().filter(|rule| rule.effect == Effect::Allow);
    let item = allowed.fold(Item::new("allow rules", "", &path, &text), |item, rule| item.described(rule.to_string()));
    Ok(Some((item, file)))
}

/// The allow rules and settings that `folder` ships, as items to approve. Ask and deny rules only narrow what may run,
/// so they need no approval.
pub fn trust_items(paths: &Paths, folder: &Path) -> Vec<Result<Item, ConfigError>> {
    let own = project_file(paths, folder, &BaseFolders::new(folder, &paths.home));
    let own = own.map(|found| found.map(|(item, _)| item).filter(|item| !item.details.is_empty())).transpose();
    let settings = Settings::of_project(paths, folder);
    own.into_iter().chain(settings.iter().flat_map(|file| other_agents::trust_items(paths, file)).map(Ok)).collect()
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

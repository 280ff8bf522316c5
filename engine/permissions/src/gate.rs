//! A session's permissions: its mode and rules, and the questions that they lead to.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use mcode_agent::{Extension, Failure, Gate, Grant, Intent, Prompt, Severity, Stop, ToolFailure, ToolRequest};
use mcode_sandbox::Confinement;
use mcode_session::{Decision, Session};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::judgement::Terms;
use crate::layout::{SandboxLayout, WorkspaceAccess};
use crate::mode::ModeState;
use crate::policy::{Policy, Verdict};
use crate::question::{Question, quote_guidance, scope_of};
use crate::rulebook::{self, Rulebook};
use crate::rules::{BaseFolders, Rule};
use crate::{ApprovedSettings, Listed, Mode, Scope};

const MODE_KEY: &str = "mode";

/// Something that can answer a permission question before the user sees it, such as a hook.
#[async_trait]
pub trait Delegate: Send + Sync {
    /// Returns `None` if it does not decide, so that the user is asked.
    async fn answer(&self, request: &ToolRequest) -> Option<Result<(), ToolFailure>>;
}

/// The gate of one session. [`Permissions::of`] finds it.
pub struct Permissions {
    pub(crate) session: Arc<Session>,
    parent: Option<Arc<Self>>,
    modes: Mutex<ModeState>,
    policy: Mutex<Arc<Policy>>,
    /// The confinement that was last built, kept until the mode or the rules change.
    confinement: Mutex<Option<(WorkspaceAccess, Arc<Confinement>)>>,
    delegate: OnceLock<Weak<dyn Delegate>>,
    shared: Arc<Shared>,
}

/// What a session has in common with its subagents.
#[derive(Default)]
struct Shared {
    /// Is signalled when the mode or the rules change, so that open questions are judged again.
    changed: watch::Sender<()>,
    lacks_sandbox: AtomicBool,
    warned: Mutex<HashSet<String>>,
    settings: Mutex<ApprovedSettings>,
}

impl Shared {
    fn warn_once(&self, session: &Session, warning: String) {
        if self.warned.lock().insert(warning.clone()) {
            session.notify(Severity::Warning, warning);
        }
    }
}

impl Permissions {
    pub(crate) fn new(session: &Arc<Session>) -> Result<Self, Failure> {
        let parent = session.parent.as_deref().map(Self::of).transpose()?;
        let shared: Arc<Shared> = parent.as_ref().map(|parent| parent.shared.clone()).unwrap_or_default();
        let policy = load_policy(session, &shared)?;
        let configured = shared.settings.lock().mode.unwrap_or(session.config().permission_mode.into());
        let initial = if parent.is_some() { Mode::Full } else { configured };
        // If the project starts its sessions with a plan, that is carried out in the user's own mode.
        let after_plan = if initial == Mode::Plan { session.config().permission_mode.into() } else { initial };
        let modes = session.state(MODE_KEY).unwrap_or(ModeState { current: initial, after_plan });
        let chosen = session.options.mode.as_deref().map(Mode::parse).transpose()?;
        Ok(Self {
            modes: Mutex::new(chosen.map_or(modes, |mode| modes.switched_to(mode))),
            policy: Mutex::new(policy),
            session: session.clone(),
            parent,
            confinement: Mutex::default(),
            delegate: OnceLock::new(),
            shared,
        })
    }

    pub fn of(session: &Session) -> Result<Arc<Self>, Failure> {
        session.feature_state.get().ok_or_else(|| session.id.not_found())
    }

    /// A subagent's mode never allows more than its parent's does at this moment.
    pub fn mode(&self) -> Mode {
        let own = self.modes.lock().current;
        self.parent.as_ref().map_or(own, |parent| parent.mode().min(own))
    }

    /// The mode that is offered first when the user approves a plan: the last one that was not Plan.
    pub fn mode_after_plan(&self) -> Mode {
        self.modes.lock().after_plan
    }

    pub(crate) fn switch_to(&self, mode: Mode) -> Result<(), Failure> {
        let modes = self.modes.lock().switched_to(mode);
        self.session.save_state(MODE_KEY, &modes)?;
        *self.modes.lock() = modes;
        self.shared.changed.send_replace(());
        Ok(())
    }

    /// Lets `delegate` answer questions before the user does. Only the first call has an effect.
    pub fn delegate_to(&self, delegate: Weak<dyn Delegate>) {
        self.delegate.get_or_init(|| delegate);
    }

    /// Whether this system has no sandbox. It is `false` until the first prompt has found out.
    pub(crate) fn lacks_sandbox(&self) -> bool {
        self.shared.lacks_sandbox.load(Relaxed)
    }

    /// A receiver that is signalled on each change of the mode or the rules.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    pub(crate) fn warn_once(&self, warning: String) {
        self.shared.warn_once(&self.session, warning);
    }

    /// Keeps the deny and ask rules in `before` in force, if `path` is a project's rule file. Call this when a
    /// sandboxed command has changed that file, with the text that it had before.
    pub fn retain_removed_rules(&self, path: &Path, before: &str) -> std::io::Result<()> {
        rulebook::retain_removed_rules(&self.session.engine.paths, path, before)
    }

    /// Has the next command's confinement built afresh. Call this when a folder of the workspace has become a
    /// repository.
    pub fn forget_confinement(&self) {
        self.confinement.lock().take();
    }

    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// Whether the model could not change the file at `path` unasked in Auto mode, even if it were in the workspace.
    pub fn is_protected(&self, path: &Path) -> bool {
        self.policy().restricts_writing(path)
    }

    /// The rules as they stand in their files now.
    pub fn rules(&self) -> Result<Vec<Listed>, Failure> {
        self.reload()?;
        Ok(self.policy().rules.iter().map(Listed::of).collect())
    }

    /// The environment variables that other agents' settings give to commands.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.shared.settings.lock().env.clone()
    }

    /// Takes back an answer that was kept for the session, the project or every project.
    pub async fn forget(&self, scope: Scope, rule: &str) -> Result<(), Failure> {
        if scope == Scope::Project {
            rulebook::forget_removed_rule(self.session.root(), rule)?;
        }
        let rule = rule.to_owned();
        self.change_answers(scope, move |allow| allow.retain(|kept| *kept != rule)).await
    }

    /// Lets `change` edit the remembered allow rules of `scope`, then reloads the rules of each session that they bind.
    async fn change_answers(
        &self,
        scope: Scope,
        change: impl FnOnce(&mut Vec<String>) + Send + 'static,
    ) -> Result<(), Failure> {
        rulebook::change_answers(self.session.root(), scope, change).await?;
        // An answer for the project binds its other open sessions too, and one for every project binds them all.
        let project = &self.session.root().workspace.project;
        let open = self.session.engine.open_sessions();
        let is_bound = |other: &Session| scope == Scope::Everywhere || other.root().workspace.project == *project;
        let related = open.iter().filter(|other| is_bound(other));
        // One session's broken rule file must not keep the change from the others. Its next prompt reports the fault.
        for permissions in related.filter_map(|other| other.feature_state.get::<Self>()) {
            let _ = permissions.reload();
        }
        self.reload()
    }

    pub(crate) fn reload(&self) -> Result<(), Failure> {
        *self.policy.lock() = load_policy(&self.session, &self.shared)?;
        self.confinement.lock().take();
        self.shared.changed.send_replace(());
        Ok(())
    }

    /// Puts the question to the delegate, and then to the user. An unattended run refuses the call instead.
    async fn ask(&self, question: &Question, request: &ToolRequest, intent: &Intent) -> Result<(), ToolFailure> {
        if let Some(delegate) = self.delegate.get().and_then(Weak::upgrade)
            && let Some(answer) = delegate.answer(request).await
        {
            return answer;
        }
        if self.session.root().options.unattended {
            return Err(ToolFailure::Refused(question.refusal_when_unattended()));
        }
        self.ask_user(question, request, intent).await
    }

    /// Decides whether a change that a sandboxed command has made to a protected file may stay.
    ///
    /// A yes is never remembered, because the rule for it would let the model write anything to that file.
    pub async fn permit_once(&self, request: &ToolRequest, intent: &Intent) -> Result<(), ToolFailure> {
        match self.judge(request, intent).await.verdict {
            Verdict::Allow => Ok(()),
            Verdict::Deny(reason) => Err(ToolFailure::Refused(reason)),
            Verdict::Ask(question) if self.session.root().options.unattended => {
                Err(ToolFailure::Refused(question.refusal_when_unattended()))
            }
            Verdict::Ask(question) => {
                let reason = format!("{}? {}", intent.title, question.reason);
                self.ask_user(&Question { reason, offered_rules: None }, request, intent).await
            }
        }
    }

    async fn ask_user(&self, question: &Question, request: &ToolRequest, intent: &Intent) -> Result<(), ToolFailure> {
        let Decision { choice, guidance } = self.session.approve(&question.approval(request, intent)).await;
        let Some(choice) = choice.filter(|choice| choice.kind.allows()) else {
            let said = quote_guidance(guidance.as_deref());
            return Err(ToolFailure::Refused(format!("The user refused this call.{said}")));
        };
        // The call was allowed, and goes ahead even if the answer cannot be kept.
        if let Some(scope) = scope_of(&choice)
            && let Err(failure) = self.remember(question, scope).await
        {
            self.session.notify(Severity::Warning, format!("Your answer holds for this call only: {failure}"));
        }
        Ok(())
    }

    /// Saves the rules that `question` offered as allow rules in `scope`.
    pub(crate) async fn remember(&self, question: &Question, scope: Scope) -> Result<(), Failure> {
        let rules: Vec<_> = question.rules().into_iter().map(str::to_owned).collect();
        let add = move |allow: &mut Vec<String>| {
            allow.retain(|kept| !rules.contains(kept));
            allow.extend(rules);
        };
        self.change_answers(scope, add).await
    }

    /// Whether commands are meant to run in the sandbox now. This does not say that the system has one.
    pub fn has_sandbox(&self) -> bool {
        self.policy().has_sandbox(self.mode())
    }

    /// What a command would be confined to now. Returns `None` in a mode that has no sandbox.
    pub async fn confinement_of_next_command(&self) -> Option<Arc<Confinement>> {
        if self.has_sandbox() { Some(self.confinement().await) } else { None }
    }

    /// What a command may touch in the current mode and under the current rules.
    async fn confinement(&self) -> Arc<Confinement> {
        let policy = self.policy();
        let is_read_only = self.mode() == Mode::Plan || policy.layout.always_read_only();
        let access = if is_read_only { WorkspaceAccess::ReadOnly } else { WorkspaceAccess::ReadWrite };
        if let Some((built_for, confinement)) = &*self.confinement.lock()
            && *built_for == access
        {
            return confinement.clone();
        }
        let confinement = Arc::new(build_confinement(policy.clone(), access).await);
        // If the rules have changed meanwhile, later commands must not get this one.
        if Arc::ptr_eq(&policy, &self.policy()) {
            *self.confinement.lock() = Some((access, confinement.clone()));
        }
        confinement
    }

    /// The confinement of a program that may read what a command may, but has no network and cannot write the
    /// workspace.
    pub async fn read_only_confinement(&self) -> Confinement {
        build_confinement(self.policy(), WorkspaceAccess::ReadOnly).await
    }
}

async fn build_confinement(policy: Arc<Policy>, access: WorkspaceAccess) -> Confinement {
    let building = mcode_session::blocking(move || {
        let mut confinement = policy.layout.confinement(access, &policy.bases);
        policy.layout.add_denied(policy.rules(), &mut confinement);
        // Rules are applied by the gateway, which commands would bypass if they had the machine's own network.
        if policy.rules().any(Rule::restricts_connections) {
            confinement.network = false;
        }
        confinement
    });
    building.await
}

fn load_policy(session: &Session, shared: &Shared) -> Result<Arc<Policy>, Failure> {
    let paths = &session.engine.paths;
    let mut bases = BaseFolders::new(&session.cwd, &paths.home);
    let Rulebook { mut rules, warnings, settings, .. } = Rulebook::load(session, &bases)?;
    for warning in warnings {
        shared.warn_once(session, warning);
    }
    for folder in &settings.directories {
        session.root().add_directory(folder.clone());
    }
    *shared.settings.lock() = settings;
    session.directories().iter().for_each(|folder| bases.add_share_of(folder));
    let added = session.directories().into_iter().map(|folder| bases.resolve(&folder).real);
    let roots = std::iter::once(bases.workspace.clone()).chain(added).collect();
    let mut layout = SandboxLayout::new(paths, &session.config(), &session.root().workspace, roots);
    crate::copies::guard_copies(&session.workspace, &bases, &mut rules, &mut layout.config);
    layout.distrust_programs(&bases);
    Ok(Arc::new(Policy::new(bases, layout, rules)))
}

#[async_trait]
impl Gate for Permissions {
    async fn permit(&self, request: &ToolRequest, intent: &Intent) -> Result<Grant, ToolFailure> {
        let terms = loop {
            let mut changes = self.shared.changed.subscribe();
            let judgement = self.judge(request, intent).await;
            let question = match &judgement.verdict {
                Verdict::Allow => break judgement.terms,
                Verdict::Deny(reason) => return Err(ToolFailure::Refused(reason.clone())),
                Verdict::Ask(question) => question,
            };
            // A switch of mode, or the answer to another call's question, may settle this one while it is open.
            let judgement_changed =
                async { while changes.changed().await.is_ok() && self.judge(request, intent).await == judgement {} };
            tokio::select! {
                biased;
                () = judgement_changed => {}
                answer = self.ask(question, request, intent) => {
                    answer?;
                    break judgement.terms;
                }
            }
        };
        let confinement = if terms == Terms::InSandbox { Some(self.confinement().await) } else { None };
        Ok(Grant { confinement, git_without_programs: terms == Terms::OnlyReading })
    }

    fn hides(&self, path: &Path) -> bool {
        self.policy().hides(self.mode(), path)
    }
}

#[async_trait]
impl Extension for Permissions {
    /// Reloads the rules, so that an edit to them counts from this prompt on. If a rule file is broken, the prompt is
    /// stopped, because going on would drop its deny rules.
    async fn on_prompt(&self, _prompt: &mut Prompt) -> Result<(), Stop> {
        self.reload()?;
        let Some(reason) = mcode_sandbox::why_unavailable().await else { return Ok(()) };
        self.shared.lacks_sandbox.store(true, Relaxed);
        if self.session.root().options.unattended && self.has_sandbox() {
            let refused = if self.runs_reads_unasked() {
                "There is no sandbox here, so commands that do more than read the workspace are refused."
            } else {
                "There is no sandbox here, so commands are refused."
            };
            self.warn_once(format!(
                "{refused} {reason} To run them unconfined, pass `--permission full`, or `--allow` with a rule for each."
            ));
        }
        Ok(())
    }

    async fn after_turn(&self, _stop: &Stop) {
        self.end_rules_for_turn();
    }
}

//! Finds the hooks for an event, runs them, and gathers their verdict.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use mcode_agent::{Notice, Severity, ToolOutput, ToolRequest};
use mcode_permissions::rules::BaseFolders;
use mcode_permissions::trust::{Trust, announce_skipped};
use mcode_permissions::{Mode, Permissions};
use mcode_session::Session;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::background::BackgroundHooks;
use super::codex_call::CodexCall;
use super::tool_input::{ToolInput, leaves_sandbox, name_in};
use super::verdict::{HookedCall, Verdict};
use super::{Event, Hook, HookFile, Timing, process};
use crate::agents::{agent_types, all_names};
use crate::call_filter::{CallFilter, NOTEBOOK_EDIT, changes_notebook};
use crate::plugins::Dialect;
use crate::skills::skills_with_hooks;
use crate::{Agent, Owner, catalog};

/// A patch of many files runs its hooks once for each file, so their number needs a bound.
const MAX_HOOKS_AT_ONCE: usize = 32;

/// What an event is about. Each hook's matcher is tested against it.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The event has no subject, so all of its hooks run.
    None,
    /// A type of subagent, or a word such as `startup` or `manual`.
    Name(&'a str),
    /// A tool call. `output` is given once it has run.
    Call { request: &'a ToolRequest, output: Option<&'a ToolOutput> },
}

/// One run of one hook.
struct Run<'a> {
    file: &'a Arc<HookFile>,
    hook: &'a Hook,
    call: Option<HookedCall<'a>>,
}

pub(super) struct Runner {
    pub session: Arc<Session>,
    permissions: Arc<Permissions>,
    /// The id of the prompt that started the running turn.
    pub turn_id: Mutex<Option<String>>,
    /// Hooks expect the conversation in a file, but it is in a database. This copy is made only if there are hooks.
    transcript: Mutex<Option<NamedTempFile>>,
    /// The last hash seen for each of the project's hook files, so that the user is told of each change only once.
    project_hashes: Mutex<HashMap<PathBuf, String>>,
    /// The hooks with `once` that have had their run, by file and summary.
    spent: Mutex<HashSet<(PathBuf, String)>>,
    background: BackgroundHooks,
}

impl Run<'_> {
    /// If the user's settings and the project's have the same hook, Claude Code runs it only once.
    fn repeats(&self, other: &Self) -> bool {
        let is_of_settings =
            |run: &Self| run.file.dialect != Dialect::Mcode && !matches!(run.file.owner, Owner::Plugin(_));
        let is_same_kind = is_of_settings(self) && is_of_settings(other) && self.file.dialect == other.file.dialect;
        let has_same_folder = self.file.owner.project().zip(other.file.owner.project()).is_none_or(|(a, b)| a == b);
        let is_same_call =
            self.call.as_ref().map(|it| &it.shown.input) == other.call.as_ref().map(|it| &it.shown.input);
        let is_same_hook =
            self.hook.command_line() == other.hook.command_line() && self.hook.timing == other.hook.timing;
        is_same_kind && has_same_folder && is_same_call && is_same_hook
    }
}

/// Shows the user the `warnings` about one hook's run, and the notices that `verdict` has gathered.
pub(super) fn report(session: &Session, file: &HookFile, hook: &Hook, warnings: Vec<String>, verdict: &mut Verdict) {
    for warning in warnings {
        session.notify(Severity::Warning, file.describe_problem(hook, &warning));
    }
    for Notice { severity, text } in verdict.notices.drain(..) {
        if session.record_notice(severity, &text).is_err() {
            session.notify(severity, text);
        }
    }
}

impl Runner {
    pub fn new(session: Arc<Session>, permissions: Arc<Permissions>) -> Self {
        let catalog = catalog(&session);
        let items = catalog.all_hooks().filter_map(|file| file.trust_item());
        let hashes = items.map(|item| (item.file.clone(), item.hash().to_owned())).collect();
        Self {
            session,
            permissions,
            turn_id: Mutex::default(),
            transcript: Mutex::default(),
            project_hashes: Mutex::new(hashes),
            spent: Mutex::default(),
            background: BackgroundHooks::default(),
        }
    }

    /// Returns the name of this session's type of subagent, or `None` if it is not a subagent.
    pub fn subagent_type(&self) -> Option<String> {
        self.session.parent.as_ref()?;
        let agent = self.session.feature_state.get::<Agent>();
        Some(agent.map(|agent| agent.name.clone()).unwrap_or_default())
    }

    /// The hooks of every session, then those of this subagent's type, then those of the skills that were invoked.
    fn files(&self) -> Vec<Arc<HookFile>> {
        let catalog = catalog(&self.session);
        let of_agents = agent_types(&self.session).filter_map(|agent| agent.hooks.clone());
        let of_skills =
            skills_with_hooks(&self.session).into_iter().filter_map(|it| catalog.skills.get(&it)?.hooks.clone());
        catalog.hooks.iter().cloned().chain(of_agents).chain(of_skills).collect()
    }

    /// Runs the hooks that match `subject`, all at once, and shows their warnings and notices to the user.
    ///
    /// `event_fields` makes the part of their input that is particular to the event. It is called only if a hook runs.
    pub async fn run(&self, event: Event, subject: Subject<'_>, event_fields: impl FnOnce() -> Value) -> Verdict {
        let files = self.files();
        let mut runs: Vec<Run<'_>> = Vec::new();
        for file in &files {
            let is_spent =
                |hook: &Hook| hook.runs_once && self.spent.lock().contains(&(file.path.clone(), hook.summary()));
            let hooks = file.hooks.iter().filter(|hook| hook.event == event && !is_spent(hook));
            let mut runs_of_file: Vec<_> = hooks.flat_map(|hook| self.runs_of(file, hook, subject)).collect();
            runs_of_file.retain(|run| !runs.iter().any(|earlier| run.repeats(earlier)));
            if !runs_of_file.is_empty() && self.check_approval(file) {
                runs.extend(runs_of_file);
            }
        }
        let mut verdict = Verdict::default();
        if runs.is_empty() {
            return verdict;
        }

        let common_input = self.add_common_fields(event, event_fields());
        // The question that a notification is about must not wait for it.
        let is_in_background = |run: &mut Run<'_>| run.hook.timing != Timing::Awaited || event == Event::Notification;
        for run in runs.extract_if(.., is_in_background) {
            self.mark_spent(&run);
            let input = input_of(&run, subject, &common_input);
            self.background.start(&self.session, run.file.clone(), run.hook.clone(), input);
        }
        let inputs: Vec<_> = runs.iter().map(|run| input_of(run, subject, &common_input)).collect();
        let mut started = Vec::new();
        for (run, input) in runs.iter().zip(&inputs) {
            started.push(process::run(run.hook, run.file, &self.session, input));
        }
        let results: Vec<_> = stream::iter(started).buffered(MAX_HOOKS_AT_ONCE).collect().await;
        for (run, result) in runs.iter().zip(results) {
            if result.as_ref().is_ok_and(|finished| finished.status.success()) {
                self.mark_spent(run);
            }
            let warnings = verdict.add_result(run.hook, run.call.as_ref(), result);
            report(&self.session, run.file, run.hook, warnings, &mut verdict);
        }
        verdict
    }

    fn mark_spent(&self, run: &Run<'_>) {
        if run.hook.runs_once {
            self.spent.lock().insert((run.file.path.clone(), run.hook.summary()));
        }
    }

    /// The runs of `hook` for `subject`. There are none if it does not match, and several for a patch of several files.
    fn runs_of<'a>(&self, file: &'a Arc<HookFile>, hook: &'a Hook, subject: Subject<'a>) -> Vec<Run<'a>> {
        match subject {
            Subject::Name(name) if !hook.matches(&with_other_agents_names(name)) => Vec::new(),
            Subject::None | Subject::Name(_) => vec![Run { file, hook, call: None }],
            // Claude Code has another event for a call that failed.
            Subject::Call { output: Some(output), .. } if output.is_error && file.dialect == Dialect::ClaudeCode => {
                Vec::new()
            }
            Subject::Call { request, .. } => {
                let calls = self.calls_to_show(hook, file.dialect, request);
                calls.into_iter().map(|call| Run { file, hook, call: Some(call) }).collect()
            }
        }
    }

    /// What `hook` is shown of `request`. The list is empty if its matcher or its `if` does not match.
    fn calls_to_show<'a>(&self, hook: &Hook, dialect: Dialect, request: &'a ToolRequest) -> Vec<HookedCall<'a>> {
        let ToolRequest { tool, arguments, .. } = request;
        let bases = BaseFolders::new(&self.session.cwd, &self.session.engine.paths.home);
        let codex_call = if dialect == Dialect::Codex { CodexCall::of(request, &bases) } else { None };
        let codex_call = codex_call.filter(|call| hook.matches(&call.names()));
        let mut names = all_names(tool);
        names.extend(codex_call.iter().flat_map(CodexCall::names));
        let matches_own_name = hook.matches(&names);
        // An MCP tool's alias is the name that MiniMax Code gives it, and that of `task_input` is `bash`.
        names.extend(request.alias.iter().flat_map(|alias| all_names(alias)));
        let is_only_for_notebooks = !hook.matches(&names) && changes_notebook(tool, arguments);
        if is_only_for_notebooks {
            names.push(NOTEBOOK_EDIT);
        }
        if !hook.matches(&names) || hook.condition.as_ref().is_some_and(|condition| !condition.names_tool(&names)) {
            return Vec::new();
        }
        let condition = hook.condition.as_ref();
        // A hook for `git status` also runs for `git status && rm x`, but it does not speak for the second command.
        let covers_whole_call = condition.is_none_or(|it| CallFilter::cover_all_of(&[it], tool, arguments, &bases));
        // A hook that was written for another agent cannot know that this call would leave mcode's sandbox.
        let misses_sandbox_exit = dialect != Dialect::Mcode && leaves_sandbox(arguments);
        // Nor can a hook for commands know what program a line is typed into.
        let mistakes_input_for_command = tool == "task_input" && !matches_own_name;
        // A yes to `cat` in Codex's sandbox is no yes to reading any file on the machine.
        let mistakes_read_for_command = codex_call.as_ref().is_some_and(CodexCall::is_pretended_command);
        let knows_the_risk = !misses_sandbox_exit && !mistakes_input_for_command && !mistakes_read_for_command;

        let mut inputs = ToolInput::all_of(request, dialect, &bases);
        // A yes for one file of a patch says nothing about the others.
        let may_allow = covers_whole_call && knows_the_risk && !hook.has_ignored_key && inputs.len() == 1;
        inputs.retain(|shown| condition.is_none_or(|it| shown.may_match(it, tool, &bases)));
        if !matches_own_name && let Some(alias) = &request.alias {
            inputs.iter_mut().for_each(|shown| shown.tool_name = name_in(dialect, alias));
        }
        if let Some(call) = &codex_call {
            inputs.iter_mut().for_each(|shown| shown.show_as(call));
        }
        // Claude Code has renamed `Task`. A hook that knows only the old name expects that.
        if dialect == Dialect::ClaudeCode && tool == "task" && hook.matches(&["Agent"]) {
            inputs.iter_mut().for_each(|shown| shown.tool_name = "Agent".to_owned());
        }
        if is_only_for_notebooks {
            inputs.retain(|shown| shown.input.contains_key("notebook_path"));
            inputs.iter_mut().for_each(|shown| shown.tool_name = NOTEBOOK_EDIT.to_owned());
        }
        inputs.into_iter().map(|shown| HookedCall { arguments, shown, may_allow }).collect()
    }

    /// Returns whether the hooks of `file` may run, and tells the user if a change has just voided their approval.
    ///
    /// This is checked before every run, since the model can edit a script that an approved hook names.
    fn check_approval(&self, file: &HookFile) -> bool {
        let Some(item) = file.trust_item() else { return true };
        let last_hash = self.project_hashes.lock().insert(item.file.clone(), item.hash().to_owned());
        if last_hash.as_deref() != Some(item.hash()) {
            announce_skipped(&self.session, std::slice::from_ref(&item));
        }
        Trust::new(&self.session.engine.paths).is_approved(&item)
    }

    /// Completes a hook's input with the fields that every event has.
    fn add_common_fields(&self, event: Event, mut input: Value) -> Value {
        input["hook_event_name"] = event.name().into();
        input["session_id"] = self.session.root().id.as_str().into();
        input["cwd"] = self.session.cwd.to_string_lossy().into();
        input["model"] = self.session.model().ok().map(|model| model.reference()).into();
        input["transcript_path"] = self.with_transcript(|file| file.path().to_string_lossy().into_owned()).into();
        input["permission_mode"] = json!(match self.permissions.mode() {
            Mode::Plan => "plan",
            Mode::Ask => "default",
            Mode::Auto => "auto",
            Mode::Full => "bypassPermissions",
        });
        if let Some(agent_type) = self.subagent_type() {
            input["agent_id"] = self.session.id.as_str().into();
            input["agent_type"] = agent_type.into();
        }
        if event == Event::SubagentStop {
            input["agent_transcript_path"] = input["transcript_path"].clone();
        }
        if event != Event::SessionStart
            && let Some(id) = self.turn_id.lock().as_deref()
        {
            input["turn_id"] = id.into();
        }
        input
    }

    /// Appends a message to the file that hooks read the conversation from. Without hooks, `content` is never called.
    pub fn append_to_transcript(&self, role: &str, content: impl FnOnce() -> Value) {
        if catalog(&self.session).all_hooks().all(|file| file.hooks.is_empty()) {
            return;
        }
        let mut line = json!({"type": role, "message": {"role": role, "content": content()}});
        self.session.secrets().mask_json(&mut line);
        if let Some(Err(error)) = self.with_transcript(|file| file.write_all(format!("{line}\n").as_bytes())) {
            tracing::warn!(%error, "the hooks' transcript was not written");
        }
    }

    /// Calls `work` with the transcript file, which is created on first use. Returns `None` if it cannot be created.
    fn with_transcript<T>(&self, work: impl FnOnce(&mut NamedTempFile) -> T) -> Option<T> {
        let mut transcript = self.transcript.lock();
        if transcript.is_none() {
            // The file is not in the temporary folder, because a sandboxed command could rewrite it there.
            let folder = &self.session.engine.paths.state;
            *transcript = tempfile::Builder::new().prefix("transcript-").suffix(".jsonl").tempfile_in(folder).ok();
        }
        transcript.as_mut().map(work)
    }

    /// Ends the hooks that are still running, and deletes the transcript.
    pub async fn close(&self) {
        self.background.finish().await;
        *self.transcript.lock() = None;
    }
}

/// `name`, and if it is a built-in type of subagent, what Claude Code and Codex call that type.
fn with_other_agents_names(name: &str) -> Vec<&str> {
    match name {
        "worker" => vec![name, "general-purpose", "default"],
        "explore" => vec![name, "Explore", "explorer"],
        _ => vec![name],
    }
}

/// The line that a hook reads on its stdin.
fn input_of(run: &Run<'_>, subject: Subject<'_>, common_input: &Value) -> String {
    let mut input = common_input.clone();
    if let Subject::Call { request, output } = subject
        && let Some(HookedCall { shown, .. }) = &run.call
    {
        input["tool_name"] = shown.tool_name.as_str().into();
        input["tool_input"] = shown.input.clone().into();
        if let Some(output) = output {
            input["tool_response"] = shown.response(&request.tool, output, run.file.dialect);
        }
    }
    format!("{input}\n")
}

//! Hooks are the user's commands, which run at fixed points of a session. This file applies their verdict at each
//! point.

mod background;
mod codex_call;
mod event;
mod file;
mod matcher;
mod output;
mod process;
mod runner;
mod shell;
mod sources;
mod tool_input;
mod verdict;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
pub use event::Event;
use file::Timing;
pub use file::{Hook, HookFile};
use mcode_agent::{
    CallResult, CompactionTrigger, Extension, Failure, FailureKind, Intent, PermissionHint, Prompt, Severity, Stage,
    Stop, ToolOutput, ToolRequest,
};
use mcode_agent::{ToolFailure, Turn};
use mcode_model::{Content, Reply};
use mcode_permissions::{Delegate, Permissions};
use mcode_session::{Registry, Session};
use runner::{Runner, Subject};
use serde_json::{Value, json};
pub(crate) use sources::relative_to_project;
use verdict::Verdict;

use crate::{catalog, reload};

/// How many times `Stop` hooks may make one turn continue.
const MAX_CONTINUATIONS: u32 = 8;
/// The one type of `Notification` that mcode sends: the user is about to be asked.
const PERMISSION_PROMPT: &str = "permission_prompt";

pub(crate) fn register(session: &Arc<Session>, registry: &mut Registry) -> Result<(), Failure> {
    let permissions = Permissions::of(session)?;
    let hooks = Arc::new(Hooks {
        runner: Runner::new(session.clone(), permissions.clone()),
        start_source: if session.head().is_some() { "resume" } else { "startup" },
        start_hooks_ran: AtomicBool::new(false),
        must_end_turn: AtomicBool::new(false),
        continuations: AtomicU32::new(0),
    });
    permissions.delegate_to(Arc::downgrade(&hooks) as _);
    registry.extensions.push(hooks.clone());
    registry.on_close(move || hooks.clone().on_session_close());
    Ok(())
}

struct Hooks {
    runner: Runner,
    /// The `source` that `SessionStart` hooks are given at the first prompt.
    start_source: &'static str,
    start_hooks_ran: AtomicBool,
    /// A hook for a tool call has asked for the running turn to end.
    must_end_turn: AtomicBool,
    /// How many times the model has tried to end the running turn.
    continuations: AtomicU32,
}

impl Hooks {
    fn session(&self) -> &Session {
        &self.runner.session
    }

    /// Fails while a hook file that the user relies on cannot be read.
    ///
    /// Such a file is read again first, so that the next prompt works as soon as the user has fixed it.
    fn check_required_files(&self) -> Result<(), Failure> {
        if catalog(self.session()).required_hooks_error.is_none() {
            return Ok(());
        }
        match &reload(self.session()).required_hooks_error {
            Some(cause) => Err(Failure::new(FailureKind::Config, cause)),
            None => Ok(()),
        }
    }

    /// Runs the `SessionStart` or `SubagentStart` hooks, unless they have run already.
    ///
    /// This waits for the first prompt, so that no hook slows the start, and so that the user can trust the project
    /// first.
    async fn run_start_hooks_once(&self) {
        if self.start_hooks_ran.swap(true, Relaxed) {
            return;
        }
        let verdict = match self.runner.subagent_type() {
            Some(agent_type) => self.runner.run(Event::SubagentStart, Subject::Name(&agent_type), || json!({})).await,
            None => self.run_session_start_hooks(self.start_source).await,
        };
        // The texts are not attached to the prompt, since another hook may still reject that.
        self.remind_model(verdict.context);
    }

    async fn run_session_start_hooks(&self, source: &str) -> Verdict {
        self.runner.run(Event::SessionStart, Subject::Name(source), || json!({"source": source})).await
    }

    async fn on_session_close(self: Arc<Self>) {
        if self.start_hooks_ran.load(Relaxed) && self.session().parent.is_none() {
            self.runner.run(Event::SessionEnd, Subject::Name("other"), || json!({"reason": "other"})).await;
        }
        self.runner.close().await;
    }

    /// Runs the hooks of an event that is about a tool call. `output` is given once the call has run.
    async fn run_tool_hooks(&self, event: Event, request: &ToolRequest, output: Option<&ToolOutput>) -> Verdict {
        let fields = || json!({"tool_use_id": request.id});
        let verdict = self.runner.run(event, Subject::Call { request, output }, fields).await;
        self.must_end_turn.fetch_or(verdict.ends_turn, Relaxed);
        verdict
    }

    /// Runs the `PostToolUseFailure` hooks, and returns their texts for the model.
    async fn run_failure_hooks(&self, request: &ToolRequest, error: &str) -> Vec<String> {
        let fields =
            || json!({"tool_use_id": request.id, "error": self.session().secrets().mask(error), "is_interrupt": false});
        let verdict = self.runner.run(Event::PostToolUseFailure, Subject::Call { request, output: None }, fields).await;
        self.must_end_turn.fetch_or(verdict.ends_turn, Relaxed);
        verdict.block_reason().into_iter().chain(verdict.context).collect()
    }

    /// Queues texts from hooks for the model's next request.
    fn remind_model(&self, texts: impl IntoIterator<Item = String>) {
        for text in texts {
            self.session().inbox.remind(label_as_hook_text(text));
        }
    }
}

/// Returns the failure to give a tool call that the hooks blocked, or `None` if they did not block it.
fn refusal(verdict: &Verdict) -> Option<ToolFailure> {
    let reason = match verdict.block_reason() {
        Some(reason) => reason,
        None if verdict.ends_turn => "It stopped the turn.".to_owned(),
        None => return None,
    };
    Some(ToolFailure::Refused(format!("A hook refused this call: {reason}")))
}

fn text_blocks(content: &[Content]) -> Value {
    json!([{"type": "text", "text": Content::text_of(content)}])
}

fn label_as_hook_text(text: String) -> String {
    format!("From a hook: {text}")
}

#[async_trait]
impl Extension for Hooks {
    fn stage(&self) -> Stage {
        Stage::UserHooks
    }

    async fn on_prompt(&self, prompt: &mut Prompt) -> Result<(), Stop> {
        self.check_required_files()?;
        self.runner.turn_id.lock().get_or_insert_with(|| prompt.id.to_string());
        self.run_start_hooks_once().await;
        if self.session().parent.is_none() {
            let fields = || json!({"prompt": prompt.text()});
            let verdict = self.runner.run(Event::UserPromptSubmit, Subject::None, fields).await;
            if let Some(reason) = verdict.block_reason() {
                self.session().notify(Severity::Error, format!("A hook rejected the prompt: {reason}"));
                return Err(Stop::Refusal);
            }
            if verdict.ends_turn {
                return Err(Stop::Refusal);
            }
            prompt.context.extend(verdict.context.into_iter().map(label_as_hook_text).map(Content::Text));
        }
        self.runner.append_to_transcript("user", || text_blocks(&prompt.content));
        Ok(())
    }

    async fn before_tool(&self, request: &mut ToolRequest) -> Result<(), ToolFailure> {
        // A reload since the prompt may have found a broken file.
        self.check_required_files().map_err(|failure| ToolFailure::Refused(format!("Not run: {failure}.")))?;
        let verdict = self.run_tool_hooks(Event::PreToolUse, request, None).await;
        let refusal = refusal(&verdict);
        self.remind_model(verdict.context);
        if let Some(updated) = verdict.updated_input {
            request.arguments = updated.into();
        }
        request.permission_hint = verdict.permission_hint;
        refusal.map_or(Ok(()), Err)
    }

    async fn after_tool(&self, request: &ToolRequest, _intent: &Intent, result: &mut CallResult) {
        let output = match result {
            Ok(output) => output,
            Err(ToolFailure::Recoverable(error)) => {
                return self.remind_model(self.run_failure_hooks(request, error).await);
            }
            Err(_) => return,
        };
        let call = || json!([{"type": "tool_use", "id": request.id, "name": request.tool, "input": request.arguments}]);
        self.runner.append_to_transcript("assistant", call);
        let result =
            || json!([{"type": "tool_result", "tool_use_id": request.id, "content": text_blocks(&output.content)}]);
        self.runner.append_to_transcript("user", result);

        let verdict = self.run_tool_hooks(Event::PostToolUse, request, Some(output)).await;
        if let Some(text) = verdict.replaced_output() {
            output.content = vec![Content::Text(text)];
            output.value = None;
        }
        let mut texts: Vec<_> = verdict.block_reason().into_iter().chain(verdict.context).collect();
        if output.is_error {
            // Claude Code starts a command's error with its exit code, and hooks look for that.
            let exit_code =
                output.details["processOutput"]["exitCode"].as_i64().map(|code| format!("Exit code {code}\n"));
            let error = exit_code.unwrap_or_default() + &Content::text_of(&output.content);
            texts.extend(self.run_failure_hooks(request, &error).await);
        }
        if request.from_program {
            // A program would take the note for the real output, and might write it to a file.
            output.is_error |= verdict.withholds_output;
            // The output goes to a `run_code` program, so the model would never see text that was added to it.
            self.remind_model(texts);
        } else {
            output
                .content
                .extend(texts.into_iter().map(|text| Content::Text(format!("\n{}", label_as_hook_text(text)))));
        }
    }

    async fn after_model(&self, turn: &mut Turn<'_>, reply: &Reply) -> Result<(), Stop> {
        if self.must_end_turn.load(Relaxed) {
            return Err(Stop::Finished);
        }
        // `Stop` hooks run only when the turn is about to end.
        if turn.history.awaits_reply() {
            return Ok(());
        }
        self.runner.append_to_transcript("assistant", || json!([{"type": "text", "text": reply.text()}]));
        let continuations = self.continuations.fetch_add(1, Relaxed);
        let fields = || json!({"stop_hook_active": continuations > 0, "last_assistant_message": reply.text()});
        let verdict = match self.runner.subagent_type() {
            Some(agent_type) => self.runner.run(Event::SubagentStop, Subject::Name(&agent_type), fields).await,
            None => self.runner.run(Event::Stop, Subject::None, fields).await,
        };
        if verdict.ends_turn {
            return Ok(());
        }
        match verdict.block_reason() {
            // The reminder awaits a reply, which makes the turn continue.
            Some(reason) if continuations < MAX_CONTINUATIONS => turn.history.remind(label_as_hook_text(reason))?,
            Some(_) => {
                let text =
                    format!("A hook has sent this turn back to work {MAX_CONTINUATIONS} times, so it ends here.");
                self.session().notify(Severity::Warning, text);
            }
            None => {}
        }
        Ok(())
    }

    async fn before_compaction(&self, trigger: CompactionTrigger) -> Result<(), String> {
        let trigger = trigger_name(trigger);
        let verdict = self.runner.run(Event::PreCompact, Subject::Name(trigger), || json!({"trigger": trigger})).await;
        verdict.block_reason().map_or(Ok(()), |reason| Err(format!("a hook deferred it: {reason}")))
    }

    async fn after_compaction(&self, trigger: CompactionTrigger, summary: &str) {
        let trigger = trigger_name(trigger);
        let fields = || json!({"trigger": trigger, "compact_summary": summary});
        let mut context = self.runner.run(Event::PostCompact, Subject::Name(trigger), fields).await.context;
        if self.session().parent.is_none() {
            context.extend(self.run_session_start_hooks("compact").await.context);
        }
        self.remind_model(context);
    }

    async fn after_turn(&self, _stop: &Stop) {
        *self.runner.turn_id.lock() = None;
        self.must_end_turn.store(false, Relaxed);
        self.continuations.store(0, Relaxed);
    }
}

#[async_trait]
impl Delegate for Hooks {
    /// Runs the `PermissionRequest` hooks. Returns `None` if none of them decided, so that the user is asked.
    async fn answer(&self, request: &ToolRequest) -> Option<Result<(), ToolFailure>> {
        let verdict = self.run_tool_hooks(Event::PermissionRequest, request, None).await;
        if let Some(refusal) = refusal(&verdict) {
            return Some(Err(refusal));
        }
        if verdict.permission_hint == Some(PermissionHint::Allow) {
            return Some(Ok(()));
        }
        if !self.session().root().options.unattended {
            let message = || format!("mcode needs your permission to use {}", request.tool);
            let fields = || json!({"notification_type": PERMISSION_PROMPT, "message": message()});
            self.runner.run(Event::Notification, Subject::Name(PERMISSION_PROMPT), fields).await;
        }
        None
    }
}

fn trigger_name(trigger: CompactionTrigger) -> &'static str {
    if trigger == CompactionTrigger::Manual { "manual" } else { "auto" }
}

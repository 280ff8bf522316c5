//! Combines the exit codes and the output of the hooks for one event into one verdict.

use mcode_agent::{Notice, PermissionHint, Severity};
use mcode_host::text;
use serde_json::{Map, Value};

use super::output::{JsonReply, ParsedOutput};
use super::process::Finished;
use super::tool_input::{ToolInput, text_of_response};
use super::{Event, Hook};
use crate::plugins::Dialect;

const MAX_TEXT_BYTES: usize = 32 * 1024;
/// A hook exits with this code to block the event.
const BLOCKING_EXIT_CODE: i32 = 2;

/// What all the hooks for one event decided together. Where they disagree, the strictest decision stands.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Verdict {
    /// One reason for each hook that blocked the event.
    block_reasons: Vec<String>,
    /// Set if a hook allowed the tool call, or wants the user to be asked about it.
    pub permission_hint: Option<PermissionHint>,
    /// The arguments that replace those of the tool call.
    pub updated_input: Option<Map<String, Value>>,
    /// What the model reads in place of the tool's output.
    updated_output: Option<String>,
    /// The model reads none of the tool's output. This outweighs `updated_output`.
    pub withholds_output: bool,
    /// Texts for the model.
    pub context: Vec<String>,
    /// Texts for the user.
    pub notices: Vec<Notice>,
    /// A hook printed `"continue": false`.
    pub ends_turn: bool,
}

/// The tool call that a hook has run for.
pub(super) struct HookedCall<'a> {
    /// The arguments as the model gave them.
    pub arguments: &'a Value,
    pub shown: ToolInput,
    /// Whether the hook's `allow` counts. Where it does not, the permission rules and the user decide as usual.
    pub may_allow: bool,
}

/// How far a hook's JSON reply can be trusted.
#[derive(Clone, Copy, PartialEq)]
enum ReplyTrust {
    /// The hook succeeded, and printed nothing else.
    Full,
    /// The hook failed or printed more. That output may quote the model, so it can block a call but not allow one.
    BlockOnly,
}

impl Verdict {
    /// Returns why the event is blocked, or `None` if no hook blocked it.
    pub fn block_reason(&self) -> Option<String> {
        (!self.block_reasons.is_empty()).then(|| self.block_reasons.join("\n"))
    }

    /// Returns what the model reads in place of the tool's output, or `None` if no hook replaced that.
    pub fn replaced_output(&self) -> Option<String> {
        if self.withholds_output {
            Some("[A hook withheld the output.]".to_owned())
        } else {
            self.updated_output.clone()
        }
    }

    /// Merges one hook's result into the verdict. An error says why the hook did not run to its end.
    ///
    /// Returns the warnings for the user. Each completes a sentence that starts with "The hook".
    pub fn add_result(
        &mut self,
        hook: &Hook,
        call: Option<&HookedCall>,
        result: Result<Finished, String>,
    ) -> Vec<String> {
        let earlier_blocks = self.block_reasons.len();
        let earlier_context = self.context.len();
        let has_answered = result.as_ref().is_ok_and(|it| match it.status.code() {
            Some(0) => !hook.blocks_on_failure || ParsedOutput::parse(&it.stdout).warning.is_none(),
            code => code == Some(BLOCKING_EXIT_CODE),
        });
        if hook.blocks_on_failure && !has_answered {
            self.block_reasons.push("It failed, and is set to block when it does.".to_owned());
        }
        let warnings = result.map_or_else(|cause| vec![cause], |finished| self.add(hook, call, finished));

        self.withholds_output |= objection_withholds_output(hook) && self.block_reasons.len() > earlier_blocks;
        // In Claude Code, a text for the model at the end of a turn makes the turn go on.
        if hook.dialect == Dialect::ClaudeCode && hook.event.ends_a_turn() {
            self.block_reasons.extend(self.context.drain(earlier_context..));
        }
        warnings
    }

    fn add(&mut self, hook: &Hook, call: Option<&HookedCall>, finished: Finished) -> Vec<String> {
        let event = hook.event;
        let Finished { status, stdout, stderr, is_truncated, has_set_variables } = finished;
        let output = ParsedOutput::parse(&stdout);
        let printed_only_a_reply = output.replies.len() == 1 && output.plain_text.trim().is_empty();
        let trust = if status.success() && printed_only_a_reply { ReplyTrust::Full } else { ReplyTrust::BlockOnly };
        let earlier_blocks = self.block_reasons.len();
        let mut warnings = Vec::from_iter(output.warning);
        for reply in &output.replies {
            warnings.extend(self.add_reply(hook, call, reply, trust));
        }

        let blocked_by_reply = self.block_reasons.len() > earlier_blocks;
        match status.code() {
            Some(0) if event.sends_stdout_to_model() => self.context.extend(clean(&output.plain_text)),
            Some(0) => {}
            Some(BLOCKING_EXIT_CODE) if blocked_by_reply && stderr.trim().is_empty() => {}
            Some(BLOCKING_EXIT_CODE) => {
                let reason = clean(&stderr).unwrap_or(output.plain_text);
                self.block_reasons.push(reason_or_default(Some(&reason)));
            }
            _ => warnings.push(format!("failed ({status}) {}", text::one_line(&stderr, 300)).trim_end().to_owned()),
        }

        if status.success() && output.replies.is_empty() && holds_a_decision(&stderr) {
            warnings.push("printed its decision to stderr, where it does not count".to_owned());
        }
        if is_truncated {
            warnings.push("printed too much, so an answer at its end was not read".to_owned());
        }
        if has_set_variables {
            warnings
                .push("wrote to `CLAUDE_ENV_FILE`, which mcode does not read; set variables under `env`".to_owned());
        }
        let tried_to_stop = self.ends_turn || self.block_reasons.len() > earlier_blocks;
        if tried_to_stop && !event.can_be_blocked() {
            warnings.push(format!("objected, but this event cannot be stopped: {}", self.block_reasons.join(" ")));
        }
        warnings
    }

    /// Merges one JSON reply into the verdict, and returns the warnings for the user.
    fn add_reply(
        &mut self,
        hook: &Hook,
        call: Option<&HookedCall>,
        reply: &JsonReply,
        trust: ReplyTrust,
    ) -> Vec<String> {
        let event = hook.event;
        let mut warnings = Vec::new();
        if !reply.unknown_keys.is_empty() {
            let keys = text::one_line(&reply.unknown_keys.join(", "), 200);
            warnings.push(format!("printed keys that have no effect: {keys}"));
        }
        if let Some(message) = reply.first_text("systemmessage") {
            self.add_notice(&message);
        }
        if reply.texts("continue").any(|value| value.eq_ignore_ascii_case("false")) {
            let reason = reason_or_default(reply.first_text("stopreason").as_deref());
            if objection_withholds_output(hook) {
                self.block_reasons.push(reason);
            } else {
                self.ends_turn = true;
                self.add_notice(&format!("Stopped the turn: {reason}"));
            }
        }
        let is_mcp_call = call.is_some_and(|call| call.shown.tool_name.starts_with("mcp__"));
        let mut new_output = reply.values("updatedtooloutput").next();
        if is_mcp_call {
            new_output = new_output.or(reply.values("updatedmcptooloutput").next());
        }
        if let Some(output) = new_output {
            warnings.extend(self.update_output(event, output, trust).err().map(str::to_owned));
        }
        self.context.extend(reply.texts("additionalcontext").filter_map(|text| clean(&text)));
        for input in reply.values("updatedinput") {
            if let Err(warning) = self.update_input(event, call, input, trust) {
                // The call is blocked, because the change that was lost may have been what made it safe.
                if event.decides_permission() {
                    self.block_reasons.push(format!("It {warning}."));
                }
                warnings.push(warning.to_owned());
            }
        }
        let reason_keys = ["permissiondecisionreason", "reason", "message"];
        let reason = reason_or_default(reason_keys.into_iter().find_map(|key| reply.first_text(key)).as_deref());
        for decision in reply.decisions() {
            match decision.trim().to_lowercase().as_str() {
                "block" | "deny" => self.block_reasons.push(reason.clone()),
                // Claude Code would put the call off until a person has decided.
                "ask" | "defer" if event.decides_permission() => {
                    self.permission_hint = Some(PermissionHint::Ask { reason: reason.clone() });
                }
                "allow" | "approve" if call.is_some_and(|call| !call.may_allow) => {}
                "allow" | "approve" if trust == ReplyTrust::Full => {
                    self.permission_hint.get_or_insert(PermissionHint::Allow);
                }
                "allow" | "approve" => {
                    warnings.push("gave an `allow` among other output, where it does not count".into());
                }
                other => warnings.push(format!("gave the unknown decision `{}`", text::one_line(other, 40))),
            }
        }
        warnings
    }

    fn add_notice(&mut self, text: &str) {
        self.notices.extend(clean(text).map(|text| Notice { severity: Severity::Info, text: format!("Hook: {text}") }));
    }

    /// Accepts a hook's `updatedInput`, or returns a warning that says why it cannot be used.
    fn update_input(
        &mut self,
        event: Event,
        call: Option<&HookedCall>,
        input: &Value,
        trust: ReplyTrust,
    ) -> Result<(), &'static str> {
        let input = input.as_object().ok_or("gave an `updatedInput` that is not an object")?;
        let (Event::PreToolUse, Some(call)) = (event, call) else {
            return Err("gave an `updatedInput`, which only PreToolUse can");
        };
        if call.shown.is_pretended_command {
            return Ok(());
        }
        if trust != ReplyTrust::Full {
            return Err("gave an `updatedInput` among other output, where it does not count");
        }
        let arguments = call.shown.to_arguments(input.clone(), call.arguments);
        let arguments = arguments.ok_or("changed a call of several edits, or a patch, as if it were a single edit")?;
        if *self.updated_input.get_or_insert_with(|| arguments.clone()) != arguments {
            return Err("gave an `updatedInput` that differs from another hook's");
        }
        Ok(())
    }

    /// Accepts a hook's `updatedToolOutput`, or returns a warning that says why it cannot be used.
    ///
    /// The output is then withheld, because the change that was lost may have been what made it fit to read.
    fn update_output(&mut self, event: Event, output: &Value, trust: ReplyTrust) -> Result<(), &'static str> {
        if event != Event::PostToolUse {
            return Err("gave an `updatedToolOutput`, which only PostToolUse can");
        }
        let text = clean(&text_of_response(output)).unwrap_or_else(|| "[A hook left no output.]".to_owned());
        let agrees_with_others = *self.updated_output.get_or_insert_with(|| text.clone()) == text;
        if trust != ReplyTrust::Full || !agrees_with_others {
            self.withholds_output = true;
            return Err("gave an `updatedToolOutput` among other output or beside another, so the output is withheld");
        }
        Ok(())
    }
}

/// In Codex, a hook that objects after a call keeps the output from the model, and the turn goes on.
fn objection_withholds_output(hook: &Hook) -> bool {
    hook.dialect == Dialect::Codex && hook.event == Event::PostToolUse
}

/// Whether `output` has a JSON reply that allows or blocks the event.
fn holds_a_decision(output: &str) -> bool {
    ParsedOutput::parse(output).replies.iter().any(|reply| reply.decisions().next().is_some())
}

/// Returns a hook's text without terminal escapes, cut to the size limit. Returns `None` if it is blank.
fn clean(text: &str) -> Option<String> {
    let text = text::plain(text.trim());
    let note = if text.len() > MAX_TEXT_BYTES { "\n[The rest of the hook's output was cut.]" } else { "" };
    (!text.is_empty()).then(|| format!("{}{note}", text::head(&text, MAX_TEXT_BYTES)))
}

fn reason_or_default(reason: Option<&str>) -> String {
    reason.and_then(clean).unwrap_or_else(|| "The hook gave no reason.".to_owned())
}

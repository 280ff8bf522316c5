//! Takes each call of a reply through the extensions, the gate and its tool.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use mcode_model::{Finish, Model, Reply, ToolCall, ToolResult, ToolSpec};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::call_order::{CallOrder, Position};
use crate::coerce::coerce;
use crate::{Action, DynamicTools, Grant, Journal, Tool, ToolFailure, ToolRequest};
use crate::{
    CallContext, CallOutcome, CallRecord, CallResult, Entry, EventSink, Extension, Failure, Gate, History, Intent,
    ToolOutput, TurnEvent,
};

const MAX_PARALLEL_CALLS: usize = 32;
const CUT_OFF: &str = "Not run: your reply hit the output limit, so this call may be incomplete. Split the work \
                       into smaller calls, such as a short file followed by edits that extend it.";
const NOT_STARTED: &str = "Not run: the user interrupted the turn.";
const STOPPED: &str = "The user interrupted this call. It may have taken effect in part.";

/// A session's tools, and what stands between them and the model.
pub struct Toolbox {
    tools: Vec<(ToolSpec, Arc<dyn Tool>)>,
    dynamic_tools: Option<Arc<dyn DynamicTools>>,
    pub extensions: Vec<Arc<dyn Extension>>,
    pub gate: Arc<dyn Gate>,
    pub events: Arc<dyn EventSink>,
    journal: Arc<dyn Journal>,
    /// The names of the tools that the model was last offered.
    offered: Mutex<Vec<String>>,
    /// The token that cancels each running action, by the id of its call.
    running: Mutex<HashMap<String, CancellationToken>>,
}

/// How a call ended.
pub struct CompletedCall {
    pub record: CallRecord,
    /// See [`ToolOutput::value`].
    pub value: Option<Value>,
}

/// Why a call has no output.
enum NoOutput {
    Failed(ToolFailure),
    Cancelled(&'static str),
}

/// Who made a call.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Reply(Finish),
    Program,
    Engine,
}

impl<F: Into<ToolFailure>> From<F> for NoOutput {
    fn from(failure: F) -> Self {
        Self::Failed(failure.into())
    }
}

impl Toolbox {
    pub fn new(
        tools: Vec<(ToolSpec, Arc<dyn Tool>)>,
        dynamic_tools: Option<Arc<dyn DynamicTools>>,
        extensions: Vec<Arc<dyn Extension>>,
        gate: Arc<dyn Gate>,
        events: Arc<dyn EventSink>,
        journal: Arc<dyn Journal>,
    ) -> Self {
        Self {
            tools,
            dynamic_tools,
            extensions,
            gate,
            events,
            journal,
            offered: Mutex::default(),
            running: Mutex::default(),
        }
    }

    /// Interrupts one running call. The model is told so, and the turn goes on.
    pub fn cancel_call(&self, id: &str) -> Result<(), Failure> {
        let running = self.running.lock();
        let call = running.get(id).ok_or_else(|| Failure::invalid("that call is not running"))?;
        call.cancel();
        Ok(())
    }

    pub fn specs_for(&self, model: &Model) -> Vec<ToolSpec> {
        let fixed = self.tools.iter().filter(|(_, tool)| tool.is_offered_to(model)).map(|(spec, _)| spec.clone());
        let specs: Vec<_> =
            fixed.chain(self.dynamic_tools.iter().flat_map(|dynamic_tools| dynamic_tools.specs())).collect();
        *self.offered.lock() = specs.iter().map(|spec| spec.name.clone()).collect();
        specs
    }

    /// Records exactly one result for each call of `reply`, in order, also when the turn is cancelled.
    pub(crate) async fn run_calls(
        &self,
        reply: &Reply,
        history: &mut History,
        cancel: &CancellationToken,
    ) -> Result<(), Failure> {
        let calls: Vec<_> = reply.calls().collect();
        let cancel = cancel.child_token();
        let mut first_failure = None;
        for group in calls.chunk_by(|a, b| self.is_parallel_call(a) && self.is_parallel_call(b)) {
            let order = CallOrder::new(group.len());
            let mut runs = Vec::new();
            for (index, call) in group.iter().enumerate() {
                let position = (group.len() > 1).then(|| order.position(index));
                runs.push(self.run(call, Origin::Reply(reply.finish), position, cancel.child_token()).boxed());
            }
            let mut records = futures_util::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
            while let Some((CompletedCall { record, .. }, abort)) = records.next().await {
                if let Some(failure) = history.record(Entry::Result(record)).err().or(abort) {
                    // The other calls are cancelled and awaited rather than dropped, so that each still gets its result.
                    cancel.cancel();
                    first_failure.get_or_insert(failure);
                }
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// Runs a call that the model did not make and does not see. It too is stored first, and gets exactly one result.
    pub async fn run_inner_call(
        &self,
        parent: Option<&str>,
        call: ToolCall,
        cancel: &CancellationToken,
    ) -> Result<CompletedCall, Failure> {
        let journal = &self.journal;
        journal.append(&journal.masked(Entry::InnerCall { parent: parent.map(str::to_owned), call: call.clone() }))?;
        let if_dropped = scopeguard::guard((), |()| {
            self.running.lock().remove(&call.id);
            _ = journal.append(&Entry::InnerResult(CallRecord::unfinished(&call, CallOutcome::Cancelled, STOPPED)));
        });
        let origin = if parent.is_some() { Origin::Program } else { Origin::Engine };
        let (completed, abort) = self.run(&call, origin, None, cancel.child_token()).await;
        scopeguard::ScopeGuard::into_inner(if_dropped);
        journal.append(&journal.masked(Entry::InnerResult(completed.record.clone())))?;
        abort.map_or(Ok(completed), Err)
    }

    pub(crate) fn warm_up_all(&self) {
        self.tools.iter().for_each(|(_, tool)| tool.warm_up());
        self.extensions.iter().for_each(|extension| extension.warm_up());
    }

    pub(crate) fn warm_up(&self, tool: &str) {
        if let Some(tool) = self.tool(tool) {
            tool.warm_up();
        }
    }

    /// See [`Tool::runs_in_parallel`].
    pub fn runs_in_parallel(&self, tool: &str, arguments: &Value) -> bool {
        self.tool(tool).is_some_and(|tool| tool.runs_in_parallel(arguments))
    }

    fn is_parallel_call(&self, call: &ToolCall) -> bool {
        self.runs_in_parallel(&call.name, &serde_json::from_str(&call.arguments).unwrap_or_default())
    }

    fn tool(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let fixed = self.tools.iter().find(|(spec, _)| spec.name == name).map(|(_, tool)| tool.clone());
        fixed.or_else(|| self.dynamic_tools.as_ref()?.tool(name))
    }

    /// Runs one call. Returns its record, and a failure too if the turn cannot go on after it.
    ///
    /// `position` is its place among the calls that run beside it, or `None` if there are none.
    async fn run(
        &self,
        call: &ToolCall,
        origin: Origin,
        position: Option<Position<'_>>,
        cancel: CancellationToken,
    ) -> (CompletedCall, Option<Failure>) {
        let mut intent = Intent { title: call.name.clone(), ..Intent::default() };
        let mut attempt = match origin {
            Origin::Reply(Finish::OutputLimit) => Err(CUT_OFF.into()),
            Origin::Reply(Finish::Refusal) => {
                Err("Not run: the provider withdrew the reply that made this call.".into())
            }
            _ => self.attempt(call, origin, position.as_ref(), &mut intent, &cancel).await,
        };
        self.running.lock().remove(&call.id);
        let value = attempt.as_mut().ok().and_then(|output| output.value.take());
        let unfinished = |outcome, text: &str| CallRecord::unfinished(call, outcome, text);
        let (record, abort) = match attempt {
            Ok(output) => (record_of_output(call, &intent, output, &cancel), None),
            Err(NoOutput::Cancelled(text)) => (unfinished(CallOutcome::Cancelled, text), None),
            Err(NoOutput::Failed(ToolFailure::Recoverable(text))) if cancel.is_cancelled() => {
                (unfinished(CallOutcome::Cancelled, &text), None)
            }
            Err(NoOutput::Failed(ToolFailure::Recoverable(text))) => (unfinished(CallOutcome::Failed, &text), None),
            Err(NoOutput::Failed(ToolFailure::Refused(text))) => (unfinished(CallOutcome::Refused, &text), None),
            Err(NoOutput::Failed(ToolFailure::Abort(failure))) => {
                (unfinished(CallOutcome::Failed, &failure.message), Some(failure))
            }
        };
        let record = CallRecord { locations: intent.locations(), title: intent.title, kind: intent.kind, ..record };
        (CompletedCall { record, value }, abort)
    }

    /// Takes one call from its arguments to its result. `intent` is filled in as soon as it is known, so that a call
    /// that fails later is still shown as what it was.
    async fn attempt(
        &self,
        call: &ToolCall,
        origin: Origin,
        position: Option<&Position<'_>>,
        intent: &mut Intent,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, NoOutput> {
        let (tool, mut request) = before_start(cancel, self.resolve(call, origin)).await??;
        let mut result =
            match before_start(cancel, self.authorize(&*tool, &mut request, position, intent, cancel)).await? {
                Ok((action, grant)) => self.perform(call, action, grant, cancel).await?,
                Err(failure) => Err(failure),
            };
        for extension in &self.extensions {
            cancel.run_until_cancelled(extension.after_tool(&request, intent, &mut result)).await;
        }
        Ok(result?)
    }

    /// Parses the arguments of `call`, and finds its tool.
    async fn resolve(&self, call: &ToolCall, origin: Origin) -> Result<(Arc<dyn Tool>, ToolRequest), ToolFailure> {
        // What a call changes is recorded under the id of the entry that made it, so that id must be final.
        self.journal.flush().await?;
        let mut request = parse_request(call, origin)?;
        self.normalize(&mut request);
        if let Some(dynamic_tools) = &self.dynamic_tools {
            let outer_tool = request.tool.clone();
            dynamic_tools.unwrap_call(&mut request)?;
            if request.tool != outer_tool {
                self.normalize(&mut request);
            }
        }
        let tool = self.tool(&request.tool).ok_or_else(|| self.unknown_tool(&request.tool))?;
        request.alias = tool.alias().await?;
        Ok((tool, request))
    }

    /// Corrects the letter case of the tool's name and the JSON types of its arguments, where there is only one reading.
    /// This comes before the extensions and the gate, so that they judge the call that will really run.
    fn normalize(&self, request: &mut ToolRequest) {
        if self.tool(&request.tool).is_none() {
            let offered = self.offered.lock();
            let same_letters: Vec<_> = offered.iter().filter(|name| name.eq_ignore_ascii_case(&request.tool)).collect();
            if let [name] = same_letters[..] {
                request.tool = name.clone();
            }
        }
        if let Some((spec, _)) = self.tools.iter().find(|(spec, _)| spec.name == request.tool) {
            coerce(&mut request.arguments, &spec.parameters);
        } else if let Some(tool) = self.tool(&request.tool) {
            coerce(&mut request.arguments, &tool.spec().parameters);
        }
    }

    /// Has the tool work out what it would do, and asks the gate for that. Nothing has been changed yet.
    async fn authorize(
        &self,
        tool: &dyn Tool,
        request: &mut ToolRequest,
        position: Option<&Position<'_>>,
        intent: &mut Intent,
        cancel: &CancellationToken,
    ) -> Result<(Action, Grant), ToolFailure> {
        for extension in &self.extensions {
            extension.before_tool(request).await?;
        }
        match position {
            Some(position) if tool.runs_in_parallel(&request.arguments) => position.wait_to_run_in_parallel().await,
            Some(position) => position.wait_to_run_alone().await,
            None => {}
        }
        let context = CallContext {
            request: Arc::new(request.clone()),
            cancel: cancel.clone(),
            gate: self.gate.clone(),
            events: self.events.clone(),
        };
        let mut action = tool.prepare(request.arguments.clone(), context).await?;
        *intent = std::mem::take(&mut action.intent);
        self.events.emit(TurnEvent::CallPending { request, intent });
        let grant = self.gate.permit(request, intent).await?;
        for extension in &self.extensions {
            extension.before_action(intent).await;
        }
        Ok((action, grant))
    }

    /// Runs an action that the gate has allowed. The outer error means that it was cancelled.
    async fn perform(
        &self,
        call: &ToolCall,
        action: Action,
        grant: Grant,
        cancel: &CancellationToken,
    ) -> Result<CallResult, NoOutput> {
        self.running.lock().insert(call.id.clone(), cancel.clone());
        self.events.emit(TurnEvent::CallRunning { call: &call.id });
        let effect = (action.effect)(grant);
        if action.is_awaited_on_cancel {
            return Ok(effect.await);
        }
        cancel.run_until_cancelled(effect).await.ok_or(NoOutput::Cancelled(STOPPED))
    }

    fn unknown_tool(&self, name: &str) -> String {
        format!("There is no tool `{name}`. The tools are: {}.", self.offered.lock().join(", "))
    }
}

/// Awaits a step that comes before a call's action. A cancel wins even if it arrives just as the step finishes.
async fn before_start<T>(cancel: &CancellationToken, step: impl Future<Output = T>) -> Result<T, NoOutput> {
    match cancel.run_until_cancelled(step).await {
        Some(outcome) if !cancel.is_cancelled() => Ok(outcome),
        _ => Err(NoOutput::Cancelled(NOT_STARTED)),
    }
}

fn parse_request(call: &ToolCall, origin: Origin) -> Result<ToolRequest, String> {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    let arguments = serde_json::from_str(text).map(Value::Object).map_err(|error| {
        format!("Not run: the arguments are not one whole JSON object ({error}). Send the complete call again.")
    })?;
    if let Some(key) = mcode_jsonc::repeated_keys(text).first() {
        return Err(format!("Not run: the argument `{key:.80}` is given twice. Make a call for each."));
    }
    Ok(ToolRequest {
        from_program: origin == Origin::Program,
        from_model: matches!(origin, Origin::Reply(_)),
        ..ToolRequest::new(call.id.clone(), &call.name, arguments)
    })
}

fn record_of_output(call: &ToolCall, intent: &Intent, output: ToolOutput, cancel: &CancellationToken) -> CallRecord {
    let outcome = match output.is_error {
        false => CallOutcome::Succeeded,
        true if cancel.is_cancelled() => CallOutcome::Cancelled,
        true => CallOutcome::Failed,
    };
    CallRecord {
        result: ToolResult { call_id: call.id.clone(), content: output.content, is_error: output.is_error },
        changes: if output.is_error { Vec::new() } else { intent.changes().cloned().collect() },
        details: output.details,
        ..CallRecord::unfinished(call, outcome, "")
    }
}

//! `/attempts`: starts attempts at a task, shows them side by side, and applies the one that the user picks.

mod arguments;
mod columns;

use mcode_language::t;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::attempts::{self, AttemptRun, AttemptsOutcome, Pick};
use mcode_protocol::ext::session::PromptMeta;
use mcode_protocol::ext::worktree::OnApplyConflict;
use mcode_protocol::v2::{PromptRequest, SessionId};
use mcode_protocol::{acp, meta};

use self::columns::Columns;
use crate::{FlowResult, Ui};

pub async fn command(ui: Ui, argument: String) -> FlowResult {
    let session_id = ui.session_id().await;
    if argument.is_empty() {
        let run = ui.call(attempts::GET, InSession { session_id: session_id.clone() }).await?.run;
        let run = run.ok_or(t!("There are no attempts yet. Try /attempts 3 --check \"npm test\" fix the login bug"))?;
        ui.with(|app| app.chat_mut(&session_id).state.attempts = Some(run));
    } else if let Err(error) = start(&ui, &session_id, &argument).await {
        ui.with(|app| app.restore_draft(&[format!("/attempts {argument}").into()]));
        return Err(error);
    }
    watch(&ui, &session_id).await
}

async fn start(ui: &Ui, session_id: &SessionId, argument: &str) -> FlowResult {
    let (options, task) = arguments::parse(argument)?;
    if ui.with(|app| app.chat.is_busy()) {
        return Err(t!("Wait for the turn to end before you start attempts.").into());
    }
    ui.with(|app| app.chat_mut(session_id).state.attempts = None);
    let meta = meta::of(&PromptMeta { attempts: Some(options), ..PromptMeta::default() });
    ui.call(acp::PROMPT, PromptRequest::new(session_id.clone(), vec![task.to_owned().into()]).meta(meta)).await?;
    Ok(())
}

/// Waits until the session's run differs from `shown`. Returns `None` if another chat comes into view, or if the turn
/// ends before it has any attempts.
async fn next_state(ui: &Ui, session_id: &SessionId, shown: Option<&AttemptRun>) -> Option<AttemptRun> {
    ui.wait_until(|app| match &app.chat.state.attempts {
        _ if !app.chat.has_id(session_id) => Some(None),
        None if app.chat.state.last_stop_reason.is_some() && !app.chat.is_busy() => Some(None),
        None => None,
        Some(run) => (Some(run) != shown).then(|| Some(run.clone())),
    })
    .await
}

async fn watch(ui: &Ui, session_id: &SessionId) -> FlowResult {
    let Some(mut run) = next_state(ui, session_id, None).await else { return Ok(()) };
    let panel = ui.open(Columns::new(run.clone()));
    loop {
        let event = tokio::select! {
            event = panel.next() => event,
            changed = next_state(ui, session_id, Some(&run)) => {
                let Some(changed) = changed else { return Ok(()) };
                // The transcript has the report of these, and nothing is left to pick.
                if matches!(changed.outcome, Some(AttemptsOutcome::Applied | AttemptsOutcome::Stopped)) {
                    return Ok(());
                }
                panel.update(|columns| columns.run = changed.clone());
                run = changed;
                continue;
            }
        };
        let Some(number) = event else { return Ok(()) };
        if review(ui, session_id, number, run.outcome.is_some()).await? {
            return Ok(());
        }
    }
}

/// Shows the changes of one attempt. Returns whether the user has applied them.
async fn review(ui: &Ui, session_id: &SessionId, number: usize, may_apply: bool) -> FlowResult<bool> {
    let conflicts = OnApplyConflict::Refuse;
    let request = Pick { session_id: session_id.clone(), number, preview: true, conflicts, confirmed: None };
    let preview = ui.call(attempts::PICK, request.clone()).await?;
    let title = t!("Attempt {number}", number = number);
    let Some(conflicts) = super::apply::review(ui, &title, &preview, may_apply).await else { return Ok(false) };
    let request = Pick { preview: false, conflicts, confirmed: Some(preview.fingerprint), ..request };
    Ok(ui.call(attempts::PICK, request).await?.applied)
}

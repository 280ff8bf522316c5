//! Subagents: listing and stopping them, and each one's transcript.

use std::time::Duration;

use mcode_client::ExportDetail;
use mcode_language::{lookup, t};
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::subagent::{self, MessageSubagent, StopSubagent, Subagent, SubagentStatus};
use mcode_protocol::v2::SessionId;

use super::refresh::Refresh;
use crate::widgets::{Body, Field, Page};
use crate::{FlowResult, Ui, format};

pub async fn list(ui: &Ui, session: &SessionId) -> FlowResult<Vec<Subagent>> {
    Ok(ui.call(subagent::LIST, InSession { session_id: session.clone() }).await?.subagents)
}

pub async fn stop(ui: &Ui, session: &SessionId, id: String) -> FlowResult {
    ui.call(subagent::STOP, StopSubagent { session_id: session.clone(), id }).await?;
    Ok(())
}

pub fn name(agent: &Subagent) -> String {
    format!("{}: {}", agent.kind, agent.description)
}

pub fn is_unfinished(agent: &Subagent) -> bool {
    matches!(agent.status, SubagentStatus::Waiting | SubagentStatus::Running)
}

pub fn describe_state(agent: &Subagent) -> String {
    let status = format!("{:?}", agent.status).to_lowercase();
    format!("{} · {}", lookup(&status), format::duration(Duration::from_millis(agent.elapsed_ms)))
}

/// Shows a subagent's transcript, refreshed as it works, until the user closes it.
pub async fn watch(ui: &Ui, session: &SessionId, id: String) -> FlowResult {
    let page =
        ui.open(Page::new(t!("Subagent {id}", id = id), "").key("m", t!("message")).key("s", t!("stop")).follow_end());
    loop {
        let refresh = Refresh::begin(ui);
        let Some(agent) = list(ui, session).await?.into_iter().find(|agent| agent.id == id) else { return Ok(()) };
        let mut transcript = Vec::new();
        if let Some(own) = agent.session_id.clone() {
            ui.with(|app| app.client.clone()).export(own, ExportDetail::Brief, &mut transcript).await??;
        }
        let transcript = String::from_utf8_lossy(&transcript);
        let conversation = transcript.split_once("## User").map_or("", |(_, rest)| rest);
        page.update(|page| {
            page.set_body(Body::markdown(format!("## {}{conversation}\n*{}*", t!("Task"), describe_state(&agent))))
        });
        match refresh.next(&page, is_unfinished(&agent)).await {
            Ok(None) => return Ok(()),
            Ok(Some("s")) => stop(ui, session, id.clone()).await?,
            Ok(Some(_)) => {
                if let Some(text) = ui.input(&name(&agent), Field::text(t!("Message"))).await {
                    ui.call(subagent::MESSAGE, MessageSubagent { session_id: session.clone(), id: id.clone(), text })
                        .await?;
                }
            }
            Err(_) => {}
        }
    }
}

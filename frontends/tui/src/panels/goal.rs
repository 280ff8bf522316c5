//! `/goal`, and the goal's row above the composer.

use std::time::Duration;

use crate::text::{self, Row, span};
use crate::{FlowResult, Ui, format, style};
use mcode_client::state::ReportedGoal;
use mcode_language::t;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::goal::{self, Goal, GoalBudget, GoalStatus, PatchGoal};

/// Handles the arguments that must work during a turn, and sends any other to the engine's own `/goal` command.
///
/// The engine runs its command only after the turn has ended, and a goal's turn may last for hours.
pub async fn command(ui: Ui, argument: String) -> FlowResult {
    let session_id = ui.session_id().await;
    let session = InSession { session_id: session_id.clone() };
    let patch = |objective, status| PatchGoal { session_id, objective, budget: GoalBudget::default(), status };
    let (word, rest) = argument.split_once(char::is_whitespace).unwrap_or((&argument, ""));
    match (word.to_lowercase().as_str(), rest) {
        ("" | "status", "") => ui.show(t!("Goal"), describe(&current(&ui).await?)).await,
        ("pause", "") => {
            ui.call(goal::PATCH, patch(None, Some(GoalStatus::Paused))).await?;
        }
        ("clear", "") => ui.call(goal::CLEAR, session).await.map(|_| ui.note(t!("The goal is cleared.")))?,
        ("edit", "") => {
            let objective = ui.edit_externally(current(&ui).await?.objective).await?;
            ui.call(goal::PATCH, patch(Some(objective), None)).await?;
        }
        ("edit", objective) => {
            ui.call(goal::PATCH, patch(Some(objective.into()), None)).await?;
        }
        _ => ui.send_text(format!("/goal {argument}")),
    }
    Ok(())
}

async fn current(ui: &Ui) -> FlowResult<Goal> {
    let goal = ui.call(goal::GET, ui.in_session().await).await?.goal;
    Ok(goal.ok_or(t!("There is no goal. /goal OBJECTIVE [budget=50K] sets one."))?)
}

/// Fetches the goal of a session that has just been opened. Later changes arrive as notifications.
pub async fn load(ui: Ui) -> FlowResult {
    if let Ok(response) = ui.call(goal::GET, ui.in_session().await).await {
        ui.with(|app| app.chat_mut(&response.session_id).state.set_goal(response.goal));
    }
    Ok(())
}

/// Returns the goal's row above the composer. A goal that is met has none, since the transcript reports it.
pub fn status_row(ReportedGoal { goal, reported_at }: &ReportedGoal) -> Option<Row> {
    let (color, time_since_report) = match goal.status {
        GoalStatus::Met => return None,
        GoalStatus::Active => (style::ACCENT, reported_at.elapsed()),
        _ => (style::WARN, Duration::ZERO),
    };
    Some(Row::from(vec![
        span(format!("  {}", t!("Goal {status}", status = status(goal))), color),
        span(format!(" · {} · ", spent(goal, time_since_report)), style::DIM),
        text::first_line(&goal.objective).into(),
    ]))
}

fn describe(goal: &Goal) -> String {
    let reason = goal.reason.as_ref().map(|reason| format!("\n{reason}")).unwrap_or_default();
    format!(
        "{}\n\n{} · {}{reason}",
        goal.objective,
        t!("It is {status}", status = status(goal)),
        spent(goal, Duration::ZERO)
    )
}

fn status(goal: &Goal) -> &'static str {
    match goal.status {
        GoalStatus::Active => t!("active"),
        GoalStatus::Paused => t!("paused"),
        GoalStatus::Blocked => t!("blocked"),
        GoalStatus::BudgetSpent => t!("out of budget"),
        GoalStatus::Met => t!("met"),
    }
}

/// Describes the time, tokens and requests that the goal has used.
fn spent(goal: &Goal, time_since_report: Duration) -> String {
    let time = format::duration(Duration::from_millis(goal.active_ms) + time_since_report);
    let budget = goal.budget.tokens.map(|tokens| format!("/{}", format::count(tokens))).unwrap_or_default();
    let tokens = t!("{count} tokens", count = format::count(goal.tokens) + &budget);
    match goal.requests {
        1 => format!("{time} · {tokens} · {}", t!("1 request")),
        count => format!("{time} · {tokens} · {}", t!("{count} requests", count = count)),
    }
}

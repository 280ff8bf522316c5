//! `/goal`, and the goal's row above the composer.

use std::time::{Duration, Instant};

use mcode_protocol::ext::InSession;
use mcode_protocol::ext::goal::{self, Goal, GoalBudget, GoalStatus, PatchGoal, SessionGoal};

use crate::app::App;
use crate::text::{self, Row, span};
use crate::{Outcome, Ui, format, style};

/// A session's goal, and when the engine said so.
pub struct Shown(Goal, Instant);

/// The engine would answer the same words only once the turn had ended, and a goal's turn may last for hours.
pub async fn command(ui: Ui, argument: String) -> Outcome {
    let session_id = ui.session().await;
    let session = InSession { session_id: session_id.clone() };
    let patch = |objective, status| PatchGoal { session_id, objective, budget: GoalBudget::default(), status };
    let (word, rest) = argument.split_once(char::is_whitespace).unwrap_or((&argument, ""));
    match (word.to_lowercase().as_str(), rest) {
        ("" | "status", "") => ui.show("Goal", describe(&current(&ui).await?)).await,
        ("pause", "") => _ = ui.call(goal::PATCH, patch(None, Some(GoalStatus::Paused))).await?,
        ("clear", "") => ui.call(goal::CLEAR, session).await.map(|_| ui.note("The goal is cleared."))?,
        ("edit", "") => {
            let objective = ui.edit(current(&ui).await?.objective).await?;
            ui.call(goal::PATCH, patch(Some(objective), None)).await?;
        }
        ("edit", rest) => _ = ui.call(goal::PATCH, patch(Some(rest.into()), None)).await?,
        _ => ui.with(|app| app.send(vec![format!("/goal {argument}").into()])),
    }
    Ok(())
}

async fn current(ui: &Ui) -> Outcome<Goal> {
    let goal = ui.call(goal::GET, ui.in_session().await).await?.goal;
    Ok(goal.ok_or("There is no goal. /goal OBJECTIVE [budget=50K] sets one.")?)
}

/// For a session that has just been opened. Changes come as news.
pub async fn load(ui: Ui) -> Outcome {
    if let Ok(goal) = ui.call(goal::GET, ui.in_session().await).await {
        ui.with(|app| on_update(app, goal));
    }
    Ok(())
}

pub fn on_update(app: &mut App, update: SessionGoal) {
    app.chat_mut(&update.session_id).goal = update.goal.map(|goal| Shown(goal, Instant::now()));
}

impl Shown {
    /// A goal that is met has its line in the transcript instead.
    pub fn row(&self) -> Option<Row> {
        let Self(goal, told) = self;
        let (color, since_told) = match goal.status {
            GoalStatus::Met => return None,
            GoalStatus::Active => (style::ACCENT, told.elapsed()),
            _ => (style::WARN, Duration::ZERO),
        };
        let facts = span(format!(" · {} · ", spent(goal, since_told)), style::DIM);
        Some(Row::from(vec![
            span(format!("  Goal {}", status(goal)), color),
            facts,
            text::first_line(&goal.objective).into(),
        ]))
    }
}

fn describe(goal: &Goal) -> String {
    let reason = goal.reason.as_ref().map(|reason| format!("\n{reason}")).unwrap_or_default();
    format!("{}\n\nIt is {} · {}{reason}", goal.objective, status(goal), spent(goal, Duration::ZERO))
}

fn status(goal: &Goal) -> &'static str {
    match goal.status {
        GoalStatus::Active => "active",
        GoalStatus::Paused => "paused",
        GoalStatus::Blocked => "blocked",
        GoalStatus::BudgetSpent => "out of budget",
        GoalStatus::Met => "met",
    }
}

fn spent(goal: &Goal, more_time: Duration) -> String {
    let time = format::duration(Duration::from_millis(goal.active_ms) + more_time);
    let budget = goal.budget.tokens.map(|tokens| format!("/{}", format::count(tokens))).unwrap_or_default();
    format!(
        "{time} · {}{budget} tokens · {}",
        format::count(goal.tokens),
        format::plural(goal.requests as usize, "request")
    )
}

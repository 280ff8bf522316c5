//! When a panel that shows the engine's state asks for it again.

use std::time::Duration;

use crate::Ui;
use crate::widgets::{OpenPanel, Panel};

const MIN_INTERVAL: Duration = Duration::from_millis(500);

/// Begin one before asking the engine, so that no change after that is missed.
pub struct Refresh<'a> {
    ui: &'a Ui,
    events_before: u64,
}

/// What the panel shows may have changed.
pub struct Outdated;

impl<'a> Refresh<'a> {
    pub fn begin(ui: &'a Ui) -> Self {
        Self { ui, events_before: ui.with(|app| app.counters.events) }
    }

    /// Returns what [`OpenPanel::next`] does, unless the panel is outdated first. `changes_by_itself` says that
    /// what it shows can change without an event from the engine, as the time and the output of a running task do.
    pub async fn next<P: Panel>(
        self,
        panel: &OpenPanel<P>,
        changes_by_itself: bool,
    ) -> Result<Option<P::Event>, Outdated> {
        let outdated = async {
            tokio::time::sleep(MIN_INTERVAL).await;
            if !changes_by_itself {
                self.ui.wait_until(|app| (app.counters.events != self.events_before).then_some(())).await;
            }
        };
        tokio::select! {
            biased;
            event = panel.next() => Ok(event),
            () = outdated => Err(Outdated),
        }
    }
}

//! Carrying out one step, and saying what came of it.

use std::time::Duration;

use mcode_host::text::one_line;
use serde_json::json;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::browser::Browser;
use crate::error::{Error, Result, fail};
use crate::input::Button;
use crate::report::Report;
use crate::request::{Interaction, Place, Script, Step};
use crate::script;
use crate::state::State;

impl Browser {
    pub async fn perform(&mut self, step: Step, patience: Duration, report: &mut Report) -> Result<()> {
        let start = Instant::now();
        match step {
            Step::Navigate { url, new_tab } => {
                self.navigate(&url, new_tab).await?;
                self.show_outcome(start, report).await
            }
            Step::Interact(interaction) => {
                self.view()?.interact(interaction, patience).await?;
                self.show_outcome(start, report).await
            }
            Step::Inspect { offset } => self.view()?.show(offset, report).await,
            Step::Tabs => {
                self.list_tabs(report);
                Ok(())
            }
            Step::SwitchTab(number) => {
                self.command("Target.activateTarget", json!({ "targetId": self.target_of(number)? })).await?;
                self.state.send_modify(|state| state.active = number);
                self.view()?.show(0, report).await
            }
            Step::CloseTab(number) => {
                self.close_tab(number).await?;
                self.list_tabs(report);
                Ok(())
            }
            Step::Screenshot { full_page } => {
                let tab = &self.view()?.tab;
                report.screenshots.push(tab.screenshot(full_page).await?);
                report.say(format!(
                    "Screenshot of {}",
                    one_line(&tab.read(|tab| tab.url.clone()).unwrap_or_default(), 300)
                ));
                Ok(())
            }
            Step::Console => {
                self.report_console(report);
                Ok(())
            }
            Step::Download { url, target } => self.download(url, target, patience).await,
            Step::Script(source) => {
                let code = match source {
                    Script::Code(code) => code,
                    Script::File(path) => match mcode_config::read_user_file(&path) {
                        Ok(code) => code.unwrap_or_default(),
                        Err(error) => return fail(error.to_string()),
                    },
                };
                self.state.send_modify(|state| state.dismiss_dialogs = true);
                *report = script::run(&self.view()?.tab, &code, patience).await;
                Ok(())
            }
        }
    }

    async fn navigate(&mut self, url: &Url, new_tab: bool) -> Result<()> {
        // A crashed tab has lost the settings that we gave it.
        if self.view().is_ok_and(|view| view.tab.read(|tab| tab.crashed) == Some(true)) {
            self.close_tab(None).await?;
            self.open_tab().await?;
        } else if new_tab || self.view().is_err() {
            self.open_tab().await?;
        }
        let view = self.view()?;
        view.forget_outline();
        view.tab.interrupt_if_stuck().await;
        view.tab.navigate(url.as_str()).await
    }

    /// Waits for what the step set off, which may be another tab, and shows what changed.
    async fn show_outcome(&mut self, start: Instant, report: &mut Report) -> Result<()> {
        loop {
            let number = self.state.borrow().active;
            self.view()?.tab.settle(start).await;
            let was_asking = self.access.finish_asking().await;
            let switched = self.state.borrow().active != number && start.elapsed() < crate::tab::CALL_TIMEOUT;
            if !was_asking && !switched {
                break;
            }
        }
        match self.view()?.show_changes(report).await {
            // The page navigated while it was being read.
            Err(Error::Refused { .. }) => {
                self.view()?.tab.settle(start).await;
                self.view()?.show(0, report).await
            }
            outcome => outcome,
        }
    }

    fn target_of(&self, number: u32) -> Result<String> {
        let target = self.state.borrow().tab(number).map(|tab| tab.target.clone());
        target.map_or_else(|| fail(format!("there is no tab {number}; `tabs` lists them")), Ok)
    }

    async fn close_tab(&mut self, number: Option<u32>) -> Result<()> {
        let number = number.unwrap_or_else(|| self.state.borrow().active);
        self.command("Target.closeTarget", json!({ "targetId": self.target_of(number)? })).await?;
        self.until(crate::tab::CALL_TIMEOUT, |state| state.tab(number).is_none()).await;
        Ok(())
    }

    fn list_tabs(&self, report: &mut Report) {
        let state = self.state.borrow();
        for tab in &state.tabs {
            let mark = if tab.number == state.active { " (current)" } else { "" };
            report.say(format!("Tab {}{mark}: {}", tab.number, one_line(&tab.url, 300)));
        }
        if state.tabs.is_empty() {
            report.say("No tab is open.");
        }
    }

    /// Starts a download, or waits for those under way. The files are reported with the other events.
    async fn download(&mut self, url: Option<Url>, target: Option<String>, patience: Duration) -> Result<()> {
        let before = self.state.borrow().downloads_begun;
        let starts_one = url.is_some() || target.is_some();
        if let Some(url) = url {
            self.navigate(&url, false).await?;
        } else if let Some(target) = target {
            let click = Interaction::Click { place: Place::Element(target), button: Button::Left, count: 1 };
            self.view()?.interact(click, patience).await?;
        } else if self.state.borrow().downloads.is_empty() {
            return fail("nothing is being downloaded; give a `target` to click, or a `url`");
        }
        if starts_one && !self.until(patience, |state| state.downloads_begun > before).await {
            return fail(format!("no download began within {} ms; `inspect` shows the page", patience.as_millis()));
        }
        self.until(patience, |state| state.downloads.iter().all(|download| download.complete)).await;
        Ok(())
    }

    async fn until(&self, patience: Duration, holds: impl FnMut(&State) -> bool) -> bool {
        timeout(patience, self.state.subscribe().wait_for(holds)).await.is_ok()
    }
}

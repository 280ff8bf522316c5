//! Performs one step of the `browser` tool, and reports its outcome.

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

#[derive(PartialEq)]
enum InTab {
    Current,
    New,
}

impl Browser {
    pub async fn perform(&mut self, step: Step, time_limit: Duration, report: &mut Report) -> Result<()> {
        let start = Instant::now();
        let replaces_page = matches!(step, Step::Navigate(_) | Step::Interact(Interaction::Reload | Interaction::Back));
        if replaces_page {
            self.skip_earlier_problems();
        }
        match step {
            Step::Navigate(url) => {
                self.navigate(&url, InTab::Current).await?;
                self.show_outcome(start, report).await
            }
            Step::OpenTab(url) => {
                self.navigate(&url, InTab::New).await?;
                self.show_outcome(start, report).await
            }
            Step::Interact(interaction) => {
                self.active_view()?.interact(interaction, time_limit).await?;
                self.show_outcome(start, report).await
            }
            Step::Inspect { offset } => self.active_view()?.show(offset, report).await,
            Step::Tabs => {
                self.add_tab_list(report);
                Ok(())
            }
            Step::SwitchTab(number) => {
                self.command("Target.activateTarget", json!({ "targetId": self.target_of(number)? })).await?;
                self.state.send_modify(|state| state.active = number);
                self.active_view()?.show(0, report).await
            }
            Step::CloseTab(number) => {
                self.close_tab(number).await?;
                self.add_tab_list(report);
                Ok(())
            }
            Step::Screenshot(extent) => {
                let tab = &self.active_view()?.tab;
                report.screenshots.push(tab.screenshot(extent).await?);
                let url = tab.read(|tab| tab.url.clone()).unwrap_or_default();
                report.add_line(format!("Screenshot of {}", one_line(&url, 300)));
                Ok(())
            }
            Step::Console => {
                self.report_console(report);
                Ok(())
            }
            Step::Download { url, target } => self.download(url, target, time_limit).await,
            Step::Script(source) => {
                let code = match source {
                    Script::Code(code) => code,
                    Script::File(path) => match mcode_config::read_user_file(&path) {
                        Ok(code) => code.unwrap_or_default(),
                        Err(error) => return fail(error.to_string()),
                    },
                };
                self.state.send_modify(|state| state.dismiss_dialogs = true);
                *report = script::run(&self.active_view()?.tab, &code, time_limit).await;
                Ok(())
            }
        }
    }

    async fn navigate(&mut self, url: &Url, in_tab: InTab) -> Result<()> {
        // A crashed tab has lost the settings that we gave it.
        if self.active_view().is_ok_and(|view| view.tab.read(|tab| tab.crashed) == Some(true)) {
            self.close_tab(None).await?;
            self.open_tab().await?;
        } else if in_tab == InTab::New || self.active_view().is_err() {
            self.open_tab().await?;
        }
        let view = self.active_view()?;
        view.forget_outline();
        view.tab.interrupt_if_stuck().await;
        view.tab.navigate(url.as_str()).await
    }

    /// Waits for the loading that the step caused, possibly in a new tab, and reports what changed in the page.
    async fn show_outcome(&mut self, start: Instant, report: &mut Report) -> Result<()> {
        loop {
            let number = self.state.borrow().active;
            self.active_view()?.tab.settle(start).await;
            let was_asking = self.access.finish_asking().await;
            let switched = self.state.borrow().active != number && start.elapsed() < crate::tab::CALL_TIMEOUT;
            if !was_asking && !switched {
                break;
            }
        }
        match self.active_view()?.show_changes(report).await {
            // The page navigated while it was being read.
            Err(Error::Refused { .. }) => {
                self.active_view()?.tab.settle(start).await;
                self.active_view()?.show(0, report).await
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

    fn add_tab_list(&self, report: &mut Report) {
        let state = self.state.borrow();
        for tab in &state.tabs {
            let mark = if tab.number == state.active { " (current)" } else { "" };
            report.add_line(format!("Tab {}{mark}: {}", tab.number, one_line(&tab.url, 300)));
        }
        if state.tabs.is_empty() {
            report.add_line("No tab is open.");
        }
    }

    /// Starts a download, or waits for those under way. The files are reported with the other events.
    async fn download(&mut self, url: Option<Url>, target: Option<String>, time_limit: Duration) -> Result<()> {
        let before = self.state.borrow().downloads_begun;
        let starts_one = url.is_some() || target.is_some();
        if let Some(url) = url {
            self.navigate(&url, InTab::Current).await?;
        } else if let Some(target) = target {
            let click = Interaction::Click { place: Place::Element(target), button: Button::Left, count: 1 };
            self.active_view()?.interact(click, time_limit).await?;
        } else if self.state.borrow().downloads.is_empty() {
            return fail("nothing is being downloaded; give a `target` to click, or a `url`");
        }
        if starts_one && !self.until(time_limit, |state| state.downloads_begun > before).await {
            return fail(format!("no download began within {} ms; `inspect` shows the page", time_limit.as_millis()));
        }
        self.until(time_limit, |state| state.downloads.iter().all(|download| download.complete)).await;
        Ok(())
    }

    /// Waits until `holds` is true of the state. Returns false if the time ran out first.
    async fn until(&self, time_limit: Duration, holds: impl FnMut(&State) -> bool) -> bool {
        timeout(time_limit, self.state.subscribe().wait_for(holds)).await.is_ok()
    }
}

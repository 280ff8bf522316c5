//! Clicks, types and scrolls in a page, with real input events.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::browser::TabView;
use crate::element::{Awaited, Readiness};
use crate::error::{Error, Result, fail};
use crate::input::{Button, Point};
use crate::request::{Interaction, Place};
use crate::state::viewport;

/// A longer text is pasted, since each key costs two round trips.
const MAX_TYPED_BYTES: usize = 200;

impl TabView {
    pub async fn interact(&mut self, interaction: Interaction, time_limit: Duration) -> Result<()> {
        match interaction {
            Interaction::Back => self.go_back().await,
            Interaction::Reload => {
                self.tab.interrupt_if_stuck().await;
                self.tab.command("Page.reload", json!({})).await
            }
            Interaction::Click { place, button, count } => {
                let point = self.locate(&place, Readiness::Clickable, time_limit).await?;
                self.tab.click(point, button, count, Duration::ZERO).await
            }
            Interaction::Hover(place) => {
                let point = self.locate(&place, Readiness::Visible, time_limit).await?;
                self.tab.mouse_move(point, 1).await
            }
            Interaction::Type { target, text, submit } => {
                self.type_into(target.as_deref(), &text, time_limit).await?;
                if submit { self.tab.press("Enter", Duration::ZERO).await } else { Ok(()) }
            }
            Interaction::Select { target, options } => {
                let select = self.tab.element(&target, Readiness::Enabled, time_limit, &mut self.refs).await?;
                select.run("choose", json!([options])).await?;
                Ok(())
            }
            Interaction::Press { target, key } => {
                if let Some(target) = target {
                    let element = self.tab.element(&target, Readiness::Enabled, time_limit, &mut self.refs).await?;
                    element.run("takeFocus", json!([])).await?;
                }
                self.tab.press(&key, Duration::ZERO).await
            }
            Interaction::Scroll { target, by } => self.scroll(target, by, time_limit).await,
            Interaction::Wait { target: Some(target), gone } => {
                let awaited = if gone { Awaited::Disappear } else { Awaited::Appear };
                self.tab.wait_for(&target, awaited, time_limit, &mut self.refs).await
            }
            Interaction::Wait { target: None, .. } => {
                sleep(time_limit).await;
                Ok(())
            }
            Interaction::Resize { width, height } => {
                self.tab.command("Emulation.setDeviceMetricsOverride", viewport(width, height)).await
            }
            Interaction::Dialog { accept, text } => self.answer_dialog(accept, text).await,
            Interaction::Upload { target, files } => self.upload(&target, &files, time_limit).await,
        }
    }

    async fn locate(&mut self, place: &Place, readiness: Readiness, time_limit: Duration) -> Result<Point> {
        match place {
            Place::Point(point) => Ok(*point),
            Place::Element(target) => {
                self.tab.element(target, readiness, time_limit, &mut self.refs).await?.stable_center().await
            }
        }
    }

    async fn go_back(&self) -> Result<()> {
        let history: Value = self.tab.call("Page.getNavigationHistory", json!({})).await?;
        let index = history["currentIndex"].as_u64().and_then(|index| index.checked_sub(1));
        match index.map(|index| &history["entries"][index as usize]).filter(|entry| entry["url"] != "about:blank") {
            Some(entry) => self.tab.command("Page.navigateToHistoryEntry", json!({ "entryId": entry["id"] })).await,
            None => fail("this tab has no earlier page"),
        }
    }

    /// Replaces what `target` holds. Without one, the keys go wherever the focus is.
    async fn type_into(&mut self, target: Option<&str>, text: &str, time_limit: Duration) -> Result<()> {
        if let Some(target) = target {
            let field = self.tab.element(target, Readiness::Enabled, time_limit, &mut self.refs).await?;
            if field.run("beginTyping", json!([text])).await? == false {
                return Ok(());
            }
            if text.is_empty() {
                return self.tab.press("Delete", Duration::ZERO).await;
            }
        }
        // As keys, a tab would leave the field and a newline might send the form.
        if text.len() > MAX_TYPED_BYTES || text.contains(char::is_control) {
            return self.tab.insert_text(text).await;
        }
        self.tab.type_text(text, Duration::ZERO).await
    }

    /// Brings `target` into view, and turns the wheel over it or over the middle of the window.
    async fn scroll(&mut self, target: Option<String>, by: Option<Point>, time_limit: Duration) -> Result<()> {
        let metrics: Value = self.tab.call("Page.getLayoutMetrics", json!({})).await?;
        let side = |name| metrics["cssLayoutViewport"][name].as_f64().unwrap_or_default();
        let width = side("clientWidth");
        let height = side("clientHeight");
        let by = by.or(target.is_none().then_some(Point { x: 0.0, y: height * 0.9 }));
        let place = target.map_or(Place::Point(Point { x: width / 2.0, y: height / 2.0 }), Place::Element);
        let over = self.locate(&place, Readiness::Visible, time_limit).await?;
        let Some(by) = by else { return Ok(()) };
        self.tab.mouse_move(over, 1).await?;
        self.tab.wheel(by.x, by.y).await
    }

    async fn answer_dialog(&self, accept: bool, text: Option<String>) -> Result<()> {
        if self.tab.read(|tab| tab.dialog.is_none()) != Some(false) {
            return fail("no dialog is open");
        }
        let answer = json!({ "accept": accept, "promptText": text.unwrap_or_default() });
        self.tab.call_browser::<Value>("Page.handleJavaScriptDialog", answer).await?;
        // The page may open the next dialog at once, so this does not wait for long.
        let _ = timeout(Duration::from_secs(1), self.tab.until(|tab| tab.dialog.is_none())).await;
        Ok(())
    }

    /// `target` is a file input, or whatever opens the chooser of one.
    async fn upload(&mut self, target: &str, files: &[PathBuf], time_limit: Duration) -> Result<()> {
        let tab = &self.tab;
        let element = tab.element(target, Readiness::Present, time_limit, &mut self.refs).await?;
        let input = if element.run("isFileInput", json!([])).await? == true {
            element.node
        } else {
            tab.state.send_modify(|state| {
                if let Some(tab) = state.tab_mut(tab.number) {
                    tab.file_chooser = None;
                }
            });
            tab.click(element.stable_center().await?, Button::Left, 1, Duration::ZERO).await?;
            let _ = timeout(time_limit, tab.until(|tab| tab.file_chooser.is_some())).await;
            let chooser = tab.read(|tab| tab.file_chooser).flatten();
            chooser
                .ok_or_else(|| Error::Failed(format!("`{target}` is not a file input, and opens no file chooser")))?
        };
        let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        tab.command("DOM.setFileInputFiles", json!({ "backendNodeId": input, "files": files })).await
    }
}

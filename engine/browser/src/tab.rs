//! One tab: DevTools calls with time limits, and ways to read its page.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::devtools::DevTools;
use crate::error::{Error, Result, fail};
use crate::input::HeldInput;
use crate::journal;
use crate::outline::{Frames, Node, Outline, Refs};
use crate::state::{State, TabState, network_error, text};

const PAGE_FUNCTIONS: &str = include_str!("../js/page.js");
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const LOAD_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_FRAMES: usize = 30;
const MAX_SCREENSHOT_SIDE: f64 = 8000.0;

pub struct Tab {
    pub number: u32,
    pub target: String,
    session: String,
    devtools: Arc<DevTools>,
    pub state: watch::Sender<State>,
    pub held: Mutex<HeldInput>,
}

/// How much of the page a screenshot shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Window,
    FullPage,
}

impl Extent {
    /// Converts the `full_page` argument of a tool call or a script.
    pub fn from_full_page(full_page: Option<bool>) -> Self {
        if full_page == Some(true) { Self::FullPage } else { Self::Window }
    }
}

/// Where in the page a function of `page.js` runs.
pub enum Scope<'a> {
    /// In a frame, apart from the page's own scripts.
    Frame(&'a str),
    /// With this remote object as `this`. A text node stands for its element.
    Object(&'a str),
}

impl Tab {
    pub fn new(tab: &TabState, devtools: &Arc<DevTools>, state: &watch::Sender<State>) -> Self {
        let number = tab.number;
        let target = tab.target.clone();
        let session = tab.session.clone();
        Self { number, target, session, devtools: Arc::clone(devtools), state: state.clone(), held: Mutex::default() }
    }

    /// Reads a value from this tab's state. Returns `None` if the tab has closed.
    pub fn read<T>(&self, field: impl FnOnce(&TabState) -> T) -> Option<T> {
        self.state.borrow().tab(self.number).map(field)
    }

    /// Resolves once `holds` is true of this tab, or the tab is gone.
    pub async fn until(&self, holds: impl Fn(&TabState) -> bool) {
        let _ = self.state.subscribe().wait_for(|state| state.tab(self.number).is_none_or(&holds)).await;
    }

    /// Sends a command that Chrome answers even while the page shows a dialog or has crashed.
    pub async fn call_browser<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T> {
        let call = self.devtools.call(Some(&self.session), method, params);
        timeout(CALL_TIMEOUT, call).await.map_err(|_| Error::Unresponsive)?
    }

    pub async fn call<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T> {
        timeout(CALL_TIMEOUT, self.call_without_limit(method, params)).await.map_err(|_| Error::Unresponsive)?
    }

    /// Sends a command with no time limit. It fails early if the page shows a dialog or crashes, since such a page
    /// never answers.
    async fn call_without_limit<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T> {
        tokio::select! {
            biased;
            () = self.until(|tab| tab.dialog.is_some() || tab.crashed) => {}
            answer = self.devtools.call(Some(&self.session), method, params) => return answer,
        }
        Err(match self.read(|tab| tab.dialog.clone()).flatten() {
            Some(dialog) => Error::DialogOpen(format!("The page waits on a {dialog}. Answer it with `dialog`.")),
            None => Error::TabGone,
        })
    }

    pub async fn command(&self, method: &'static str, params: Value) -> Result<()> {
        self.call::<IgnoredAny>(method, params).await?;
        Ok(())
    }

    /// Calls a function of `page.js`, and returns the protocol's `RemoteObject` for its result.
    pub async fn run(&self, scope: Scope<'_>, function: &str, arguments: Value) -> Result<Value> {
        let this = "this?.nodeType === 3 ? (this.parentElement ?? this.parentNode.host) : this";
        let declaration = format!("function () {{ {PAGE_FUNCTIONS}\n return {function}.apply({this}, {arguments}); }}");
        let mut params = json!({ "functionDeclaration": declaration, "awaitPromise": true });
        match scope {
            Scope::Object(id) => params["objectId"] = id.into(),
            Scope::Frame(id) => {
                let world = json!({ "frameId": id, "worldName": "mcode" });
                let mut world: Value = self.call("Page.createIsolatedWorld", world).await?;
                params["executionContextId"] = world["executionContextId"].take();
            }
        }
        result_or_exception(self.call("Runtime.callFunctionOn", params).await?)
    }

    /// Evaluates `source` among the page's own scripts. If that gives a function, calls it with `arguments`.
    pub async fn evaluate(&self, source: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let source = json!(source);
        let arguments = json!(arguments);
        let expression = format!("(v => typeof v === 'function' ? v(...{arguments}) : v)((0, eval)({source}))");
        let params =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true, "userGesture": true });
        let mut result = result_or_exception(self.call_without_limit("Runtime.evaluate", params).await?)?;
        Ok(result.get_mut("value").map(Value::take))
    }

    pub async fn navigate(&self, url: &str) -> Result<()> {
        let outcome = match self.call_browser::<Value>("Page.navigate", json!({ "url": url })).await {
            Err(Error::Unresponsive) => {
                self.devtools.post(Some(&self.session), "Page.stopLoading", json!({}));
                return fail(format!("{url} did not answer within {} s", CALL_TIMEOUT.as_secs()));
            }
            outcome => outcome?,
        };
        match network_error(&outcome["errorText"]) {
            error if error.is_empty() || outcome["isDownload"] == true => Ok(()),
            "net::ERR_UNSAFE_REDIRECT" => fail(format!("{url} redirects to something that is not HTTP(S)")),
            error => fail(format!("could not open {url}: {error}")),
        }
    }

    /// Gives the page a bounded time to finish the loading that an action at `start` caused.
    pub async fn settle(&self, start: Instant) {
        let is_blocked = |tab: &TabState| tab.dialog.is_some() || tab.crashed;
        let is_busy = |tab: &TabState| tab.loading || tab.is_fetching_since(start);
        for _ in 0..3 {
            let document = self.read(|tab| tab.document);
            let loaded = timeout(LOAD_TIMEOUT, self.until(|tab| !tab.loading || is_blocked(tab))).await;
            let fetched = timeout(REQUEST_TIMEOUT, self.until(|tab| !is_busy(tab) || is_blocked(tab))).await;
            // This fails when the page navigates meanwhile, which the next round then waits for.
            let _ = timeout(REQUEST_TIMEOUT, self.run(Scope::Frame(&self.target), "waitUntilStill", json!([100, 600])))
                .await;
            let moved_on = self.read(|tab| is_busy(tab) || Some(tab.document) != document) == Some(true);
            if loaded.is_err() || fetched.is_err() || !moved_on {
                return;
            }
        }
    }

    /// Stops a script that keeps the page from answering. Returns whether there was one.
    pub async fn interrupt_if_stuck(&self) -> bool {
        let ping = self.command("Runtime.evaluate", json!({ "expression": "0" }));
        let stuck = timeout(Duration::from_secs(2), ping).await.is_err();
        if stuck {
            self.devtools.post(Some(&self.session), "Runtime.terminateExecution", json!({}));
        }
        stuck
    }

    /// The ids of the tab's frames, the main one first.
    pub async fn frames(&self) -> Result<Vec<String>> {
        let tree: Value = self.call("Page.getFrameTree", json!({})).await?;
        let mut ids = Vec::new();
        let mut left = vec![&tree["frameTree"]];
        while ids.len() < MAX_FRAMES
            && let Some(frame) = left.pop()
        {
            ids.push(text(&frame["frame"]["id"]).to_owned());
            left.extend(frame["childFrames"].as_array().into_iter().flatten().rev());
        }
        Ok(ids)
    }

    pub async fn outline(&self, refs: &mut Refs) -> Result<Outline> {
        #[derive(Deserialize)]
        struct Tree {
            nodes: Vec<Node>,
        }
        let mut frames = Frames::new();
        for id in self.frames().await? {
            let frame = json!({ "frameId": id });
            let read = async {
                let owner =
                    if id == self.target { Value::Null } else { self.call("DOM.getFrameOwner", frame.clone()).await? };
                let tree: Tree = self.call("Accessibility.getFullAXTree", frame).await?;
                Ok((owner["backendNodeId"].as_i64(), tree.nodes))
            };
            match read.await {
                Ok((owner, nodes)) => {
                    frames.insert(owner, nodes);
                }
                // An inner frame can go away at any moment.
                Err(Error::Refused { .. }) if id != self.target => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Outline::new(&frames, refs))
    }

    /// A PNG of the window, or of the whole page.
    pub async fn screenshot(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut params = json!({ "format": "png" });
        if extent == Extent::FullPage {
            let metrics: Value = self.call("Page.getLayoutMetrics", json!({})).await?;
            let side = |name| metrics["cssContentSize"][name].as_f64().unwrap_or(1.0).min(MAX_SCREENSHOT_SIDE);
            params["clip"] = json!({ "x": 0, "y": 0, "width": side("width"), "height": side("height"), "scale": 1 });
            params["captureBeyondViewport"] = true.into();
        }
        let picture: Value = self.call("Page.captureScreenshot", params).await?;
        base64::prelude::BASE64_STANDARD.decode(text(&picture["data"])).or_else(|error| fail(error.to_string()))
    }
}

/// Returns the `RemoteObject` that an evaluation gave, or the exception that it threw as an error.
fn result_or_exception(mut outcome: Value) -> Result<Value> {
    match outcome.get("exceptionDetails") {
        Some(details) => {
            let thrown = journal::exception(details);
            fail(mcode_host::text::one_line(thrown.split("\n    at ").next().unwrap_or_default(), 1000))
        }
        None => Ok(outcome["result"].take()),
    }
}

//! One running Chrome, and what the model has been told of each of its tabs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcode_config::BrowserConfig;
use mcode_host::text::{one_line, tail};
use mcode_sandbox::StderrTail;
use mcode_session::Session;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::chrome;
use crate::devtools::DevTools;
use crate::error::{Error, Result, fail};
use crate::gateway::WebAccess;
use crate::outline::{Outline, Refs};
use crate::profile::Profile;
use crate::report::Report;
use crate::state::{State, text};
use crate::tab::{CALL_TIMEOUT, Tab};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PROBLEMS_SHOWN: usize = 10;

pub struct Browser {
    devtools: Arc<DevTools>,
    pub state: watch::Sender<State>,
    pub access: Arc<WebAccess>,
    _gateway: mcode_net::Listener,
    views: HashMap<u32, TabView>,
    /// The journal's position up to which problems have been reported.
    reported: u64,
    _tasks: JoinSet<()>,
    process: mcode_sandbox::Child,
    profile: Profile,
}

/// A tab, and what the model was last shown of it.
pub struct TabView {
    pub tab: Tab,
    pub refs: Refs,
    /// The id of the document that `refs` and `lines` belong to.
    document: u64,
    url: String,
    /// The outline that the model last saw, or `None` if it has not seen this document.
    lines: Option<Vec<String>>,
}

impl Browser {
    pub async fn launch(config: &BrowserConfig, session: &Session) -> Result<Self> {
        let program = chrome::find(config)?;
        let cannot_start = |cause: String| Error::Failed(format!("{} did not start: {cause}", program.display()));
        let launch = async {
            let profile = Profile::create(&session.engine.paths.state)?;
            let mut process = chrome::program(&program, profile.path(), config)?.spawn().await?;
            let stderr_tail = StderrTail::of(&mut process);
            let pipes = process.stdin.take().zip(process.stdout.take());
            let (to_chrome, from_chrome) = pipes.ok_or(std::io::ErrorKind::BrokenPipe)?;
            let state = watch::Sender::new(State::default());
            let notes = state.clone();
            let note_failure = move |failure| notes.send_modify(|state| state.journal.note_connection_failure(failure));
            let (access, gateway) = WebAccess::open(session, note_failure).await?;
            let proxy = gateway.address;
            let events = state.clone();
            let (devtools, pump) = DevTools::connect(from_chrome, to_chrome, move |devtools, event| {
                events.send_modify(|state| state.apply(devtools, event));
            });
            let mut tasks = JoinSet::new();
            tasks.spawn(pump);
            let browser = Self {
                devtools,
                state,
                access,
                _gateway: gateway,
                views: HashMap::new(),
                reported: 0,
                _tasks: tasks,
                process,
                profile,
            };
            Ok::<_, std::io::Error>((browser, proxy, stderr_tail))
        };
        let (browser, proxy, stderr_tail) = launch.await.map_err(|error| cannot_start(error.to_string()))?;
        match timeout(START_TIMEOUT, browser.prepare(&format!("socks5://{proxy}"))).await {
            Ok(Ok(())) => Ok(browser),
            Ok(Err(Error::Closed)) => Err(cannot_start(stderr_tail.read().await)),
            Ok(Err(error)) => Err(cannot_start(error.to_string())),
            Err(_) => Err(cannot_start(format!("no answer within {} s", START_TIMEOUT.as_secs()))),
        }
    }

    /// Creates the browser context for our tabs. It keeps nothing on disk, and connects through the gateway at `proxy`.
    async fn prepare(&self, proxy: &str) -> Result<()> {
        let context = json!({ "proxyServer": proxy, "proxyBypassList": "<-loopback>" });
        let created: Value = self.devtools.call(None, "Target.createBrowserContext", context).await?;
        let context = text(&created["browserContextId"]);
        self.state.send_modify(|state| state.context = context.to_owned());
        let downloads = json!({
            "behavior": "allowAndName",
            "browserContextId": context,
            "downloadPath": self.profile.downloads().to_string_lossy(),
            "eventsEnabled": true,
        });
        self.command("Browser.setDownloadBehavior", downloads).await?;
        let pages = json!([{ "type": "page" }]);
        let attach = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": pages });
        self.command("Target.setAutoAttach", attach).await?;
        Ok(())
    }

    /// Waits for Chrome to end, so that nothing writes to the profile once it is removed.
    pub async fn close(mut self) {
        self.process.stop().await;
    }

    pub async fn command(&self, method: &'static str, params: Value) -> Result<Value> {
        timeout(CALL_TIMEOUT, self.devtools.call(None, method, params)).await.map_err(|_| Error::Unresponsive)?
    }

    pub async fn open_tab(&mut self) -> Result<()> {
        let blank = json!({ "url": "about:blank", "browserContextId": self.state.borrow().context });
        let created = self.command("Target.createTarget", blank).await?;
        // Chrome attaches to a tab before it reports having made it.
        if self.state.borrow().tabs.iter().any(|tab| tab.target == created["targetId"]) {
            return Ok(());
        }
        fail("no more tabs can be opened; close one first")
    }

    /// Returns the active tab. If it has loaded a new document, its element references and outline are reset first.
    pub fn active_view(&mut self) -> Result<&mut TabView> {
        let state = self.state.borrow();
        self.views.retain(|number, _| state.tab(*number).is_some());
        let Some(tab) = state.tab(state.active) else { return fail("no page is open; `navigate` to one first") };
        let view = self.views.entry(tab.number).or_insert_with(|| TabView {
            tab: Tab::new(tab, &self.devtools, &self.state),
            refs: Refs::default(),
            document: tab.document,
            url: String::new(),
            lines: None,
        });
        if std::mem::replace(&mut view.document, tab.document) != tab.document {
            view.refs.forget_document();
            view.lines = None;
        }
        Ok(view)
    }

    /// Releases every key and mouse button that is still down. Returns false if a page did not accept the release.
    pub async fn release_held(&self) -> bool {
        for TabView { tab, .. } in self.views.values().filter(|view| !view.tab.held.lock().is_empty()) {
            tab.interrupt_if_stuck().await;
            match timeout(Duration::from_secs(10), tab.release_held()).await {
                // The key or click that opened a dialog is released once the dialog has been answered.
                Ok(Ok(()) | Err(Error::DialogOpen(_) | Error::TabGone)) => {}
                _ => return false,
            }
        }
        true
    }

    /// Called before a page is loaded, so that what went wrong since the last action is not taken for that page's
    /// fault.
    ///
    /// The errors and failed requests stay in the journal, where `console` finds them.
    pub fn skip_earlier_problems(&mut self) {
        self.state.send_modify(|state| state.journal.forget_connection_failures());
        self.reported = self.state.borrow().journal.end();
    }

    /// Called after each action. Adds downloads, blocked connections and page errors to `report`.
    pub async fn report_events(&mut self, report: &mut Report) {
        let mut complete = Vec::new();
        self.state.send_modify(|state| complete.extend(state.downloads.extract_if(.., |download| download.complete)));
        for download in complete {
            report.add_line(match self.profile.move_download(&download.guid, &download.name).await {
                Ok((path, bytes)) => format!("Downloaded {} ({bytes} bytes).", path.display()),
                Err(error) => format!("The download of {} was lost: {error}.", one_line(&download.name, 100)),
            });
        }
        self.state.send_modify(|state| {
            for download in &state.downloads {
                let name = one_line(&download.name, 100);
                report.add_line(format!("Still downloading {name}; `download` waits for it."));
            }
            report.lines.extend(state.journal.take_notes());
            let problems: Vec<_> = state.journal.since(self.reported).filter(|entry| entry.is_problem()).collect();
            report.lines.extend(problems.iter().take(MAX_PROBLEMS_SHOWN).map(ToString::to_string));
            if problems.len() > MAX_PROBLEMS_SHOWN {
                report.add_line(format!("({} more problems: see `console`.)", problems.len() - MAX_PROBLEMS_SHOWN));
            }
            self.reported = state.journal.end();
        });
    }

    pub fn report_console(&mut self, report: &mut Report) {
        let state = self.state.borrow();
        let log: Vec<_> = state.journal.since(0).map(ToString::to_string).collect();
        self.reported = state.journal.end();
        let log = log.join("\n");
        report.add_line(match tail(&log, 16 << 10) {
            "" => "Nothing was logged, and no request failed.".to_owned(),
            end if end.len() < log.len() => format!("(Earlier lines were cut.)\n…{end}"),
            all => all.to_owned(),
        });
    }
}

impl TabView {
    /// Adds the page's outline to `report`, from line `offset` on.
    pub async fn show(&mut self, offset: usize, report: &mut Report) -> Result<()> {
        let outline = self.tab.outline(&mut self.refs).await?;
        self.report_title(&outline, report);
        report.outline(self.lines.insert(outline.lines), offset);
        Ok(())
    }

    /// Adds to `report` what has changed since the model last saw this tab.
    pub async fn show_changes(&mut self, report: &mut Report) -> Result<()> {
        let Some(before) = self.lines.take() else { return self.show(0, report).await };
        let outline = self.tab.outline(&mut self.refs).await?;
        if self.tab.read(|tab| tab.url != self.url) == Some(true) {
            self.report_title(&outline, report);
        }
        report.changes(&before, self.lines.insert(outline.lines));
        Ok(())
    }

    /// The next change is reported as a whole outline.
    pub fn forget_outline(&mut self) {
        self.lines = None;
    }

    /// Adds the tab's number, title and address to `report`.
    fn report_title(&mut self, outline: &Outline, report: &mut Report) {
        self.url = self.tab.read(|tab| tab.url.clone()).unwrap_or_default();
        report.add_line(format!("Tab {}: {} ({})", self.tab.number, outline.title, one_line(&self.url, 300)));
    }
}

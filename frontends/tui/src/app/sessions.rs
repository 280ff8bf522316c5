//! Opening a session, and putting it in view.

use std::path::Path;

use mcode_protocol::ext::InSession;
use mcode_protocol::ext::session::{ListedMeta, OpenMeta, STATUS, Status};
use mcode_protocol::v2::{
    AbsolutePath, CloseSessionRequest, ForkSessionRequest, ListSessionsRequest, NewSessionRequest, ReplayFrom,
    ReplayFromStart, ResumeSessionRequest, SessionId,
};
use mcode_protocol::{Error, ErrorKind, acp, meta};

use super::App;
use crate::keys::{Action, Keymap};
use crate::text::{self, Row, span};
use crate::transcript::Transcript;
use crate::{Outcome, Ui, format, style};

/// Which session to open.
#[derive(Clone, PartialEq)]
pub enum Opening {
    New,
    /// The workspace's most recent.
    Latest,
    /// The most recent that some engine has open, in any workspace.
    Running,
    /// A new one, with the list of the others on top.
    Browse,
    /// Its history is shown, afresh if it is the session in view.
    Session(SessionId),
}

impl Ui {
    /// Closes the session in view for another. If that one cannot be opened, nothing changes.
    pub async fn open_session(&self, opening: Opening) -> Outcome {
        // The first has to be open before another can replace it.
        self.session().await;
        Ok(self.load(opening).await?)
    }

    /// Opens what the command line asked for.
    pub(super) async fn start(self) -> Outcome {
        let (opening, prompt) = self.with(|app| (app.options.opening.clone(), app.options.prompt.take()));
        let browse = opening == Opening::Browse;
        let (settings, opened) = tokio::join!(self.load_settings(), self.load(opening));
        // Asked before the first prompt is sent, which the project's hooks may be meant for.
        let trust = if opened.is_ok() { crate::panels::permissions::offer_trust(&self).await } else { Ok(()) };
        self.with(|app| {
            if let Some(prompt) = prompt {
                app.submit_text(&prompt);
            }
            match opened {
                Err(error) => app.fail(error),
                Ok(()) if browse => app.run_command("sessions"),
                // Whoever has no model yet is taken to where one is added.
                Ok(()) if app.chat.setting("model").is_none() => app.run_command("provider"),
                Ok(()) => return settings.and(trust),
            }
            Ok(())
        })
    }

    /// After the engine has started again: the same session, of which the transcript is already here.
    pub(super) async fn rejoin(&self, session: SessionId) -> Result<(), Error> {
        match self.resume(session, None, false).await {
            Err(error) if error.kind() == ErrorKind::UnknownSession => self.load(Opening::New).await,
            resumed => resumed,
        }
    }

    async fn load(&self, opening: Opening) -> Result<(), Error> {
        let wanted = self.find(opening).await?;
        let previous = self.with(|app| app.chat.id.clone());
        let session = match wanted {
            Some(session) => {
                // The replay collects out of view, even that of the session in view.
                self.with(|app| {
                    app.others.retain(|other| other.id.as_ref() != Some(&session));
                    app.chat.id.take_if(|id| *id == session);
                });
                let replay = Some(ReplayFrom::Start(ReplayFromStart::new()));
                if let Err(error) = self.resume(session.clone(), replay, previous.is_none()).await {
                    self.with(|app| app.chat.id = previous);
                    return Err(error);
                }
                self.enter_folder_of(session.clone()).await;
                session
            }
            None => {
                let request = self.with(|app| {
                    let request = NewSessionRequest::new(app.cwd.clone()).additional_directories(app.directories());
                    request.meta(meta::of(&app.options.open))
                });
                let opened = self.call(acp::NEW_SESSION, request).await?;
                self.with(|app| {
                    app.chat_mut(&opened.session_id).set_up(opened.config_options, opened.available_commands)
                });
                opened.session_id
            }
        };
        self.with(|app| app.replace_chat(&session, previous.is_none()));
        Ok(())
    }

    /// A session stays in its own folder, wherever it is opened from.
    async fn enter_folder_of(&self, session_id: SessionId) {
        let Ok(Status { cwd, .. }) = self.call(STATUS, InSession { session_id: session_id.clone() }).await else {
            return;
        };
        self.with(|app| {
            if app.cwd != cwd {
                let note = format!("This session works in {}.", format::home_relative(&cwd));
                app.chat_mut(&session_id).transcript.note(&note);
                app.cwd = cwd;
            }
        });
    }

    /// Nothing stands for a new session.
    async fn find(&self, opening: Opening) -> Result<Option<SessionId>, Error> {
        match opening {
            Opening::New | Opening::Browse => Ok(None),
            Opening::Session(session) => Ok(Some(session)),
            Opening::Latest => {
                let here = ListSessionsRequest::new().cwd(self.with(|app| app.cwd.clone()));
                let latest = self.call(acp::LIST_SESSIONS, here).await?.sessions.into_iter().next();
                if latest.is_none() {
                    self.note("There is no earlier session here, so this one is new.");
                }
                Ok(latest.map(|session| session.session_id))
            }
            Opening::Running => {
                let mut sessions =
                    self.call(acp::LIST_SESSIONS, ListSessionsRequest::new()).await?.sessions.into_iter();
                let running = sessions.find(|it| meta::read(it.meta.as_ref()).is_ok_and(|it: ListedMeta| it.live));
                let none = || {
                    Error::new(ErrorKind::UnknownSession, "no session is running; `mcode --continue` opens the latest")
                };
                Ok(Some(running.ok_or_else(none)?.session_id))
            }
        }
    }

    async fn resume(&self, session: SessionId, replay: Option<ReplayFrom>, is_first: bool) -> Result<(), Error> {
        let request = self.with(|app| {
            let open = if is_first { app.options.open.clone() } else { app.reopening() };
            let request = ResumeSessionRequest::new(session.clone(), app.cwd.clone()).replay_from(replay);
            request.additional_directories(app.directories()).meta(meta::of(&open))
        });
        let opened = self.call(acp::RESUME_SESSION, request).await?;
        self.with(|app| app.chat_mut(&session).set_up(opened.config_options, opened.available_commands));
        Ok(())
    }
}

impl App {
    /// For a session that exists. The command line's model and kind are for the one that it names, and for new ones.
    pub fn reopening(&self) -> OpenMeta {
        OpenMeta { model: None, effort: None, mode: None, lightweight: false, ..self.options.open.clone() }
    }

    pub fn fork_request(&self, source: SessionId, how: &OpenMeta) -> ForkSessionRequest {
        ForkSessionRequest::new(source, self.cwd.clone()).additional_directories(self.directories()).meta(meta::of(how))
    }

    fn directories(&self) -> Vec<AbsolutePath> {
        self.options.directories.iter().map(AbsolutePath::new).collect()
    }

    /// Puts one of [`App::others`] in view, and the one that was there among them.
    pub fn show_chat(&mut self, session: &SessionId) {
        if let Some(other) = self.others.iter_mut().find(|other| other.id.as_ref() == Some(session)) {
            std::mem::swap(&mut self.chat, other);
            self.next_message = Default::default();
            self.chat.transcript.skip_backlog();
            self.viewport.follow();
            self.shared.upgrade().inspect(|shared| shared.news.send_replace(()));
        }
    }

    /// Closes a session that is out of view.
    pub fn close_other(&mut self, session: SessionId) {
        self.spawn(async move |ui| {
            // A subagent refuses, and goes with its parent.
            let _ = ui.call(acp::CLOSE_SESSION, CloseSessionRequest::new(session.clone())).await;
            ui.with(|app| app.others.retain(|other| other.id.as_ref() != Some(&session)));
            Ok(())
        });
    }

    fn replace_chat(&mut self, session: &SessionId, is_first: bool) {
        let lead = if is_first { std::mem::take(&mut self.chat.transcript) } else { banner(&self.cwd, &self.keymap) };
        let sending = if is_first { std::mem::take(&mut self.chat.sending) } else { Vec::new() };
        let chat = self.chat_mut(session);
        chat.transcript.prepend(lead);
        chat.sending = sending;
        self.show_chat(session);
        self.side = None;
        for session in std::mem::take(&mut self.others).into_iter().filter_map(|left| left.id) {
            self.close_other(session);
        }
        self.refresh_facts(if is_first { "startup" } else { "session-change" });
        self.spawn(crate::panels::goal::load);
    }
}

pub(super) fn banner(cwd: &Path, keymap: &Keymap) -> Transcript {
    let version = format!(" {} · {}", env!("CARGO_PKG_VERSION"), format::home_relative(cwd));
    let hints = format!("/ commands · @ files · ! shell · {} mode", keymap.label(Action::CycleMode));
    let mut transcript = Transcript::default();
    let name = Row::from(vec![span("mcode", style::SELECTED), span(version, style::DIM)]);
    transcript.mark(span("◆ ", style::ACCENT), vec![name, text::row(hints, style::DIM)]);
    transcript
}

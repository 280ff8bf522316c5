//! Opening a session, which gives it a chat.

use std::path::{Path, PathBuf};

use mcode_client::transcript::{Entry, Transcript};
use mcode_client::worktree;
use mcode_language::t;
use mcode_protocol::ext::InSession;
use mcode_protocol::ext::session::{ListedMeta, OpenMeta, STATUS, Status};
use mcode_protocol::ext::worktree::InWorktree;
use mcode_protocol::v2::{
    AbsolutePath, ForkSessionRequest, ListSessionsRequest, NewSessionRequest, ReplayFrom, ReplayFromStart,
    ResumeSessionRequest, SessionId, SessionInfo,
};
use mcode_protocol::{Error, ErrorKind, acp, meta};

use super::App;
use super::chats::TypedText;
use crate::chat::Chat;
use crate::keys::{Action, Keymap};
use crate::panels::{board, permissions};
use crate::{FlowResult, Ui, format};

/// Which session to open.
#[derive(Clone, PartialEq)]
pub enum SessionChoice {
    New,
    /// The most recent session in this folder.
    Latest,
    /// The most recent session that some engine has open, in any folder.
    Running,
    /// A new session, with the list of the others open above it.
    Browse,
    /// A new session, with the board open above it.
    Board,
    /// If it is in view already, its history is replayed.
    Existing(SessionId),
}

impl Ui {
    /// Puts a session in view. The one that was there works on, or is closed if it is idle. If the new one cannot be
    /// opened, nothing changes.
    pub async fn open_session(&self, choice: SessionChoice) -> FlowResult {
        // The first session has to be open before another can replace it.
        self.session_id().await;
        Ok(self.load_session(choice).await?)
    }

    /// The flow that runs at start-up. It opens the session that the command line asked for, and sends its prompt.
    pub(super) async fn open_first_session(self) -> FlowResult {
        let choice = self.with(|app| app.options.session.clone());
        let should_browse = choice == SessionChoice::Browse;
        if choice == SessionChoice::Board {
            self.with(|app| app.run_command_named("board"));
        }
        let (settings_result, session_result) = tokio::join!(self.load_settings(), self.load_session(choice));
        self.with(|app| app.spawn(board::watch));
        let mut offers_result = Ok(());
        if session_result.is_ok() {
            let import_result = crate::panels::import::offer_import(&self).await;
            // Trust is settled before the first prompt is sent, since the project's hooks may be meant for that prompt.
            offers_result = import_result.and(permissions::offer_trust(&self).await);
        }
        self.with(|app| {
            let has_prompt = app.options.prompt.is_some();
            if let Some(prompt) = app.options.prompt.take() {
                app.submit_text(&prompt);
            }
            match session_result {
                Err(error) => app.exit.quit_with_error(error),
                Ok(()) if should_browse => app.run_command_named("sessions"),
                // A user who has no model yet is taken straight to setting one up. A prompt leads there by itself.
                Ok(()) if app.lacks_model() && !has_prompt => app.run_command_named("provider"),
                Ok(()) => return settings_result.and(offers_result),
            }
            Ok(())
        })
    }

    /// Opens the session in a restarted engine. Nothing is replayed, since the transcript is still here.
    pub(super) async fn resume_after_restart(&self, session_id: SessionId) -> Result<(), Error> {
        let meta = self.with(|app| app.open_meta_without_overrides());
        match self.resume_session(&session_id, None, &meta).await {
            // A session is stored only with its first prompt, so an empty one died with the engine.
            Err(error) if error.kind() == ErrorKind::UnknownSession => self.load_session(SessionChoice::New).await,
            result => result,
        }
    }

    async fn load_session(&self, choice: SessionChoice) -> Result<(), Error> {
        let had_draft = self.with(|app| !app.draft().is_empty());
        let existing_id = self.find_session(choice).await?;
        let is_first = self.with(|app| !app.has_shown_session);
        let session_id = match existing_id {
            Some(session_id) if is_first => {
                self.replay_session(&session_id, &self.with(|app| app.options.open.clone())).await?;
                session_id
            }
            Some(session_id) => {
                self.open_out_of_view(&session_id).await?;
                session_id
            }
            None if is_first => {
                let (cwd, meta) = self.with(|app| (app.chat.cwd.clone(), app.options.open.clone()));
                self.create_session(cwd, &meta).await?
            }
            None => {
                let meta = self.with(|app| app.open_meta_for_new(app.options.open.worktree.is_some()));
                self.create_session(self.users_folder().await, &meta).await?
            }
        };
        self.with(|app| {
            if is_first {
                app.replace_placeholder_chat(&session_id);
            } else {
                app.show_session(&session_id, if had_draft { TypedText::Stays } else { TypedText::Follows });
            }
        });
        Ok(())
    }

    /// Returns the folder of the chat in view, or if that is in a worktree, the same folder in the user's checkout.
    async fn users_folder(&self) -> PathBuf {
        let worktree = self.call(STATUS, self.in_session().await).await.ok().and_then(|status| status.worktree);
        let cwd = self.cwd();
        match worktree {
            Some(worktree) => {
                worktree.source.iter().chain(cwd.strip_prefix(&worktree.folder).into_iter().flatten()).collect()
            }
            None => cwd,
        }
    }

    /// Gives a stored or live session a chat among the other chats, unless it has one there that is up to date.
    pub async fn open_out_of_view(&self, session_id: &SessionId) -> Result<(), Error> {
        if self.with(|app| app.other_chats.iter().any(|chat| chat.has_id(session_id) && chat.is_open)) {
            return Ok(());
        }
        self.replay_session(session_id, &self.with(|app| app.open_meta_without_overrides())).await
    }

    /// Returns the id of the session that `choice` means, or `None` if a new one has to be created.
    async fn find_session(&self, choice: SessionChoice) -> Result<Option<SessionId>, Error> {
        match choice {
            SessionChoice::New | SessionChoice::Browse | SessionChoice::Board => Ok(None),
            SessionChoice::Existing(session_id) => Ok(Some(session_id)),
            SessionChoice::Latest => {
                let client = self.with(|app| app.client.clone());
                let in_worktree = self.with(|app| app.options.open.worktree.clone());
                let latest = worktree::latest_session(&client, &self.cwd(), in_worktree.as_ref()).await?;
                if latest.is_none() {
                    self.note(t!("There is no earlier session here, so this one is new."));
                }
                Ok(latest)
            }
            SessionChoice::Running => {
                let is_live =
                    |session: &SessionInfo| meta::read(session.meta.as_ref()).is_ok_and(|it: ListedMeta| it.live);
                let sessions = self.call(acp::LIST_SESSIONS, ListSessionsRequest::new()).await?.sessions;
                let Some(running) = sessions.into_iter().find(is_live) else {
                    let message = t!("no session is running; `mcode --continue` opens the latest");
                    return Err(Error::new(ErrorKind::UnknownSession, message));
                };
                Ok(Some(running.session_id))
            }
        }
    }

    /// Creates a session, with its chat out of view.
    pub async fn create_session(&self, cwd: PathBuf, meta: &OpenMeta) -> Result<SessionId, Error> {
        let directories = self.with(|app| app.additional_directories());
        let request = NewSessionRequest::new(cwd.clone()).additional_directories(directories).meta(meta::of(meta));
        let response = self.call(acp::NEW_SESSION, request).await?;
        self.with(|app| {
            let chat = app.chat_mut(&response.session_id);
            chat.cwd = cwd;
            chat.state.set_options_and_commands(response.config_options, response.available_commands);
        });
        if meta.worktree.is_some() {
            self.adopt_folder_of(&response.session_id).await;
        }
        self.with(|app| app.mark_open(&response.session_id));
        Ok(response.session_id)
    }

    /// Resumes a session, and collects its whole history in a chat that is out of view.
    async fn replay_session(&self, session_id: &SessionId, meta: &OpenMeta) -> Result<(), Error> {
        let was_in_view = self.with(|app| app.chat.id.take_if(|id| id == session_id).is_some());
        // No entries may be there yet, or they would appear twice. Only the draft is kept.
        self.with(|app| {
            let Chat { id, cwd, composer, draft_file, .. } = std::mem::take(app.chat_mut(session_id));
            app.other_chats.retain(|chat| chat.id.is_some());
            app.other_chats.push(Chat { id, cwd, composer, draft_file, ..Chat::default() });
        });
        let result = self.resume_session(session_id, Some(ReplayFrom::Start(ReplayFromStart::new())), meta).await;
        if result.is_err() {
            return self.with(|app| {
                app.forget_chat(session_id);
                if was_in_view {
                    app.chat.id = Some(session_id.clone());
                }
                result
            });
        }
        self.adopt_folder_of(session_id).await;
        self.with(|app| app.mark_open(session_id));
        Ok(())
    }

    async fn resume_session(
        &self,
        session_id: &SessionId,
        replay: Option<ReplayFrom>,
        meta: &OpenMeta,
    ) -> Result<(), Error> {
        let request = self.with(|app| {
            ResumeSessionRequest::new(session_id.clone(), app.chat.cwd.clone())
                .replay_from(replay)
                .additional_directories(app.additional_directories())
                .meta(meta::of(meta))
        });
        let response = self.call(acp::RESUME_SESSION, request).await?;
        self.with(|app| {
            let state = &mut app.chat_mut(session_id).state;
            state.set_options_and_commands(response.config_options, response.available_commands);
        });
        Ok(())
    }

    /// A session keeps its own folder, wherever it is opened from. This gives its chat that folder, and tells the user.
    async fn adopt_folder_of(&self, session_id: &SessionId) {
        let Ok(Status { cwd, worktree, .. }) = self.call(STATUS, InSession { session_id: session_id.clone() }).await
        else {
            return;
        };
        self.with(|app| {
            let chat = app.chat_mut(session_id);
            if chat.cwd != cwd {
                let folder = format::home_relative(&cwd);
                chat.state.transcript.add_note(&match worktree {
                    Some(_) => t!(
                        "This session works in {folder}, a copy of your checkout. /apply brings its changes back.",
                        folder = folder
                    ),
                    None => t!("This session works in {folder}.", folder = folder),
                });
                chat.cwd = cwd;
            }
        });
    }
}

impl App {
    /// Returns the options for opening a session that exists, which keeps its own model and mode.
    ///
    /// The command line's choice of those applies only to the first session and to new ones.
    pub fn open_meta_without_overrides(&self) -> OpenMeta {
        OpenMeta { model: None, effort: None, mode: None, lightweight: false, ..self.options.open.clone() }
    }

    /// Returns the options for a new session after the first. A worktree's name on the command line is only for that.
    pub fn open_meta_for_new(&self, in_worktree: bool) -> OpenMeta {
        OpenMeta { worktree: in_worktree.then(InWorktree::default), ..self.options.open.clone() }
    }

    pub fn fork_request(&self, source: SessionId, meta: &OpenMeta) -> ForkSessionRequest {
        ForkSessionRequest::new(source, self.chat.cwd.clone())
            .additional_directories(self.additional_directories())
            .meta(meta::of(meta))
    }

    fn additional_directories(&self) -> Vec<AbsolutePath> {
        self.options.directories.iter().map(AbsolutePath::new).collect()
    }

    /// Call this once the engine has opened a session. A later session than the first gets a banner of its own.
    fn mark_open(&mut self, session_id: &SessionId) {
        let cwd = self.chat_mut(session_id).cwd.clone();
        // The placeholder has printed the first session's banner.
        let banner = if self.has_shown_session { banner(&cwd, &self.keymap) } else { Transcript::default() };
        let chat = self.chat_mut(session_id);
        chat.state.transcript.prepend(banner);
        chat.is_open = true;
    }
}

/// Returns a transcript that holds only the heading of a session in `cwd`.
pub(super) fn banner(cwd: &Path, keymap: &Keymap) -> Transcript {
    let mut transcript = Transcript::default();
    transcript.push(Entry::Banner {
        subtitle: format!("{} · {}", env!("CARGO_PKG_VERSION"), format::home_relative(cwd)),
        key_hints: t!("/ commands · @ files · ! shell · {key} mode", key = keymap.label(Action::CycleMode)),
    });
    transcript
}

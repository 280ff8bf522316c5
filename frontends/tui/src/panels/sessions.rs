//! `/sessions`, and the commands that act on a whole session.

use std::path::PathBuf;

use mcode_language::t;
use mcode_protocol::ext::session::ListedMeta;
use mcode_protocol::ext::stored_sessions::{FoundSession, SEARCH, SearchSessions};
use mcode_protocol::v2::{self, SessionArchiveFilter, SessionId, SessionInfo};
use mcode_protocol::{acp, meta};

use super::leaving;
use crate::widgets::{Choice, Field, Item, List, ListEvent, Menu};
use crate::{FlowResult, SessionChoice, Ui, format};

const MAX_LISTED: usize = 200;

/// Which sessions the list shows.
#[derive(Default)]
struct Filter {
    everywhere: bool,
    archived: bool,
}

impl Filter {
    fn title(&self) -> String {
        let title = match (self.archived, self.everywhere) {
            (false, false) => t!("Sessions · this folder"),
            (false, true) => t!("Sessions · all folders"),
            (true, false) => t!("Archived sessions · this folder"),
            (true, true) => t!("Archived sessions · all folders"),
        };
        title.to_owned()
    }

    fn item(&self, FoundSession { info, excerpt }: FoundSession, current: &SessionId) -> Item<SessionInfo> {
        let is_current = info.session_id == *current;
        let is_live = !is_current && meta::read::<ListedMeta>(info.meta.as_ref()).is_ok_and(|listed| listed.live);
        let facts = [
            is_live.then(|| t!("live").to_owned()),
            info.updated_at.as_deref().map(format::ago),
            self.everywhere.then(|| format::home_relative(&info.cwd.0)),
            excerpt,
        ];
        let detail = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        Item::new(title_of(&info), info).detail(detail).current(is_current)
    }
}

fn title_of(session: &SessionInfo) -> String {
    session.title.clone().unwrap_or_else(|| t!("Untitled").to_owned())
}

pub async fn browse(ui: Ui, query: String) -> FlowResult {
    let mut list =
        List::new(t!("Sessions"), []).filtered_by_caller().enter_label(t!("open")).when_empty(t!("No session found"));
    list = list.key("tab", t!("all folders")).key("shift+tab", t!("archived")).key("ctrl+r", t!("rename"));
    list = list.key("ctrl+s", t!("archive or restore")).key("ctrl+x", t!("delete"));
    let list = ui.open(list.with_query(&query));
    let mut filter = Filter::default();
    loop {
        let current = ui.session_id().await;
        let search = SearchSessions {
            query: list.update(|list| list.query().to_owned()),
            cwd: (!filter.everywhere).then(|| ui.cwd()),
            archived: filter.archived.then_some(SessionArchiveFilter::Only),
            limit: Some(MAX_LISTED),
        };
        let found = ui.call(SEARCH, search).await;
        list.update(|list| {
            list.set_title(found.as_ref().map_or_else(|error| error.to_string(), |_| filter.title()));
            list.set_items(found.into_iter().flat_map(|found| found.sessions).map(|it| filter.item(it, &current)));
        });
        match list.next().await {
            None => return Ok(()),
            Some(ListEvent::Picked(session)) => {
                drop(list);
                return open_unless_in_view(&ui, session.session_id).await;
            }
            Some(ListEvent::Shortcut("tab", _)) => filter.everywhere = !filter.everywhere,
            Some(ListEvent::Shortcut("shift+tab", _)) => filter.archived = !filter.archived,
            Some(ListEvent::Shortcut("ctrl+r", Some(session))) => {
                if let Some(title) = ask_title(&ui, &title_of(&session)).await {
                    ui.call(acp::SET_TITLE, v2::SetSessionTitleRequest::new(session.session_id, title)).await?;
                }
            }
            Some(ListEvent::Shortcut("ctrl+s", Some(session))) if session.archived == Some(true) => {
                ui.call(acp::UNARCHIVE_SESSION, v2::UnarchiveSessionRequest::new(session.session_id)).await?;
            }
            Some(ListEvent::Shortcut("ctrl+s", Some(session))) => {
                archive_session(&ui, session.session_id).await?;
            }
            Some(ListEvent::Shortcut("ctrl+x", Some(session))) => delete(&ui, session).await?,
            Some(_) => {}
        }
    }
}

/// A session that is in view is opened again only if it was closed from elsewhere.
pub async fn open_unless_in_view(ui: &Ui, session_id: SessionId) -> FlowResult {
    if ui.with(|app| app.chat.has_id(&session_id) && app.chat.is_open) {
        return Ok(());
    }
    ui.open_session(SessionChoice::Existing(session_id)).await
}

pub async fn rename(ui: Ui, typed: String) -> FlowResult {
    let session = ui.session_id().await;
    let current = ui.with(|app| app.chat.state.title.clone()).unwrap_or_default();
    let title = if typed.is_empty() { ask_title(&ui, &current).await } else { Some(typed) };
    if let Some(title) = title {
        let reply = ui.call(acp::SET_TITLE, v2::SetSessionTitleRequest::new(session, title)).await?;
        ui.note(&t!("This session is now called “{title}”.", title = reply.title));
    }
    Ok(())
}

async fn ask_title(ui: &Ui, current: &str) -> Option<String> {
    ui.input(t!("Rename the session"), Field::text(t!("Title")).value(current)).await
}

async fn delete(ui: &Ui, session: SessionInfo) -> FlowResult {
    let menu = Menu::new(
        t!("Delete this session for good?"),
        title_of(&session),
        [t!("Keep it"), t!("Delete")].map(Choice::new),
    );
    let is_confirmed = ui.choose(menu.border(crate::style::WARN)).await == Some(1);
    if is_confirmed && leave_if_in_view(ui, &session.session_id).await? {
        ui.call(acp::DELETE_SESSION, v2::DeleteSessionRequest::new(session.session_id)).await?;
    }
    Ok(())
}

/// Returns `false`, and archives nothing, if the session is in view and the user declines to leave it.
async fn archive_session(ui: &Ui, session: SessionId) -> FlowResult<bool> {
    if !leave_if_in_view(ui, &session).await? {
        return Ok(false);
    }
    ui.call(acp::ARCHIVE_SESSION, v2::ArchiveSessionRequest::new(session)).await?;
    Ok(true)
}

/// If `session` is in view, opens a new one in its place, since archiving or deleting it will close it.
///
/// Returns `false` if the user declines to leave it.
async fn leave_if_in_view(ui: &Ui, session: &SessionId) -> FlowResult<bool> {
    if ui.session_id().await == *session {
        if !leaving::confirm_if_working(ui).await {
            return Ok(false);
        }
        ui.open_session(SessionChoice::New).await?;
    }
    Ok(true)
}

pub async fn archive(ui: Ui, _: String) -> FlowResult {
    if archive_session(&ui, ui.session_id().await).await? {
        ui.note(t!("Archived. In /sessions, Shift+Tab shows the archive."));
    }
    Ok(())
}

pub async fn export(ui: Ui, file: String) -> FlowResult {
    let session = ui.session_id().await;
    let client = ui.with(|app| app.client.clone());
    let named_by_time = || jiff::Zoned::now().strftime("mcode-%Y%m%d-%H%M%S.md").to_string();
    let file = PathBuf::from(if file.is_empty() { named_by_time() } else { file });
    let file = match (file.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => file,
    };
    client.export_to(session, &file).await?;
    ui.note(&t!("Saved as {path}.", path = format::home_relative(&std::path::absolute(&file)?)));
    Ok(())
}

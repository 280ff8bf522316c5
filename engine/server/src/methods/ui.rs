//! `_mcode/ui/*`.

use std::sync::Arc;

use mcode_config::{self as config, ConfigError, StatusDisplay};
use mcode_protocol::ext::ui::*;
use mcode_protocol::{Empty, Error, ErrorKind, Router};
use serde_json::{Value, json};

use super::preferences;
use crate::acp;
use crate::link::{Link, wire_error};

pub(super) fn register(router: &mut Router<Link>) {
    router.on(SETTINGS, async |link, Empty {}| {
        let offer_import = super::import::should_offer(&link.engine().paths);
        Ok(Settings { offer_import, ..settings(effective_config(&link)?) })
    });
    router.on(SET_STATUS_LINE, async |link, line| save(link, json!({"tui": {"statusLine": line.items}})).await);
    router.on(STATUS_COMMAND, run_status_command);
    router.on(REVIEW_LINK, async |link, request| {
        let found = mcode_status_line::find_review_link(&link.session(&request.session_id)?.cwd).await;
        Ok(BranchReview { link: acp::reshape(found)? })
    });
    router.on(SUGGEST, async |link, request| {
        Ok(SuggestedMessage { text: mcode_suggestions::next_message(&*link.session(&request.session_id)?).await })
    });
    router.on(SHORTEN_TITLE, async |link, request| {
        mcode_suggestions::shorten_title(&*link.session(&request.session_id)?).await;
        Ok(Empty {})
    });
    router.on(PREFERENCES, async |link, Empty {}| {
        let preferences = preferences::list(&effective_config(&link)?);
        Ok(Preferences { file: link.engine().paths.config_file.clone(), preferences })
    });
    router.on(SET_PREFERENCE, async |link, request| save(link, preferences::patch(&request)?).await);
}

/// The config, with the TUI's settings that it inherits from MiniMax Code's own files.
fn effective_config(link: &Link) -> Result<config::Config, Error> {
    let mut config = link.engine().config().map_err(wire_error)?;
    config.tui.inherit(&link.engine().paths);
    Ok(config)
}

fn settings(config::Config { tui, prompt_suggestion, language, .. }: config::Config) -> Settings {
    let is = |value: &Option<String>, word| value.as_deref().is_some_and(|value| value.eq_ignore_ascii_case(word));
    let custom = tui.custom_status_line.filter(|custom| !custom.command.trim().is_empty());
    let (theme_name, theme) = Theme::split(&tui.theme.unwrap_or_default());
    Settings {
        theme,
        theme_name,
        fullscreen: tui.mode == Some(config::TuiMode::Fullscreen),
        suggestions: prompt_suggestion.enabled,
        offer_import: false,
        language: match language {
            config::Language::Auto => None,
            config::Language::English => Some(Language::English),
            config::Language::Chinese => Some(Language::Chinese),
        },
        vim: tui.vim,
        status_line: tui.status_line,
        custom_status: custom.map(|custom| {
            let position = if is(&custom.position, "above") { Position::Above } else { Position::Below };
            CustomStatus {
                interval_seconds: custom.interval_seconds,
                block: (custom.display == StatusDisplay::Block).then_some(position),
                colors: is(&custom.color_mode, "ansi"),
            }
        }),
        notify_when: match tui.notifications.when {
            config::NotifyWhen::Unfocused => NotifyWhen::Unfocused,
            config::NotifyWhen::Always => NotifyWhen::Always,
            config::NotifyWhen::Never => NotifyWhen::Never,
        },
        notify_method: match tui.notifications.method {
            config::NotifyMethod::Auto => NotifyMethod::Auto,
            config::NotifyMethod::Osc9 => NotifyMethod::Osc9,
            config::NotifyMethod::Osc777 => NotifyMethod::Osc777,
            config::NotifyMethod::Bel => NotifyMethod::Bel,
        },
    }
}

async fn save(link: Arc<Link>, patch: Value) -> Result<Empty, Error> {
    let paths = link.engine().paths.clone();
    let save = move || config::edit(&paths, |_| Ok::<_, ConfigError>(patch));
    mcode_session::blocking(save).await.map(|()| Empty {}).map_err(|error| Error::new(ErrorKind::Config, error))
}

async fn run_status_command(link: Arc<Link>, request: StatusCommand) -> Result<StatusOutput, Error> {
    let session = link.session(&request.session_id)?;
    let custom = link.engine().config().map_err(wire_error)?.tui.custom_status_line;
    let custom = custom.ok_or_else(|| Error::invalid("config.yaml has no tui.customStatusLine"))?;
    let lines = mcode_status_line::run_status_command(&session, &custom, json!(request.event)).await;
    Ok(StatusOutput { lines: lines.map_err(|error| Error::new(ErrorKind::Config, error))? })
}

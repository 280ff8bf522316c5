//! `_mcode/ui/*`.

use std::sync::Arc;
use std::time::Duration;

use mcode_config::{self as config, ConfigError, StatusDisplay};
use mcode_protocol::ext::ui::*;
use mcode_protocol::{Empty, Error, ErrorKind, Router};
use mcode_sandbox::Shell;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{preferences, review_link, suggestion};
use crate::link::{Link, wire_error};

const DEFAULT_TIMEOUT_MS: u64 = 2000;
const DEFAULT_LINES: u16 = 3;
const MAX_LINES: u16 = 10;
const MAX_OUTPUT_BYTES: u64 = 16 << 10;

pub(super) fn register(router: &mut Router<Link>) {
    router.on(SETTINGS, async |link, Empty {}| Ok(settings(in_force(&link)?)));
    router.on(SET_STATUS_LINE, async |link, line| save(link, json!({"tui": {"statusLine": line.items}})).await);
    router.on(STATUS_COMMAND, run_status_command);
    router.on(REVIEW_LINK, async |link, request| {
        Ok(BranchReview { link: review_link::find(&link.session(&request.session_id)?.cwd).await })
    });
    router.on(SUGGEST, async |link, request| {
        Ok(SuggestedMessage { text: suggestion::next_message(&*link.session(&request.session_id)?).await })
    });
    router.on(PREFERENCES, async |link, Empty {}| {
        let preferences = preferences::list(&in_force(&link)?);
        Ok(Preferences { file: link.engine().paths.config_file.clone(), preferences })
    });
    router.on(SET_PREFERENCE, async |link, request| save(link, preferences::patch(&request)?).await);
}

fn in_force(link: &Link) -> Result<config::Config, Error> {
    let mut config = link.engine().config().map_err(wire_error)?;
    config.tui.inherit(&link.engine().paths);
    Ok(config)
}

fn settings(config::Config { tui, prompt_suggestion, .. }: config::Config) -> Settings {
    let is = |value: &Option<String>, word| value.as_deref().is_some_and(|value| value.eq_ignore_ascii_case(word));
    let custom = tui.custom_status_line.filter(|custom| !custom.command.trim().is_empty());
    let (theme_name, theme) = Theme::split(&tui.theme.unwrap_or_default());
    Settings {
        theme,
        theme_name,
        fullscreen: tui.mode == Some(config::TuiMode::Fullscreen),
        suggestions: prompt_suggestion.enabled,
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
    let saved = tokio::task::spawn_blocking(save).await.map_err(Error::internal)?;
    saved.map(|()| Empty {}).map_err(|error| Error::new(ErrorKind::Config, error))
}

async fn run_status_command(link: Arc<Link>, request: StatusCommand) -> Result<StatusOutput, Error> {
    let session = link.session(&request.session_id)?;
    let custom = link.engine().config().map_err(wire_error)?.tui.custom_status_line;
    let custom = custom.ok_or_else(|| Error::invalid("config.yaml has no tui.customStatusLine"))?;
    let input = json!({
        "protocol": 1,
        "event": request.event,
        "session_id": request.session_id,
        "workspace_dir": session.cwd,
        "model": session.model().ok().map(|model| model.reference()),
        "session_title": session.title(),
        "tui_version": env!("CARGO_PKG_VERSION"),
    });
    let run = async {
        let mut child = Shell::program(&custom.command).current_dir(&session.cwd).pipe_stdin().spawn().await?;
        if let Some(mut stdin) = child.stdin.take() {
            // A command need not read its input.
            let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
        }
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        child.wait().await.map(|status| (status, output))
    };
    let timeout = custom.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    let failed = |why: String| Error::new(ErrorKind::Config, format!("status command: {why}"));
    let ran = tokio::time::timeout(Duration::from_millis(timeout), run).await;
    let (status, output) =
        ran.map_err(|_| failed(format!("over {timeout} ms")))?.map_err(|it| failed(it.to_string()))?;
    if output.is_empty() && !status.success() {
        return Err(failed(status.to_string()));
    }
    let limit = custom.max_lines.unwrap_or(DEFAULT_LINES).min(MAX_LINES);
    Ok(StatusOutput { lines: String::from_utf8_lossy(&output).lines().take(limit.into()).map(String::from).collect() })
}

//! `/doctor`: the engine's checks, a check of the terminal, which only the frontend can see, and what is in force.

use std::io::IsTerminal;
use std::path::Path;

use mcode_language::{t, translate};
use mcode_protocol::Empty;
use mcode_protocol::ext::doctor::{Check, Health, INVENTORY, InventoryItem, InventoryKind, InventoryRequest, RUN};

use crate::terminal::graphics::GraphicsProtocol;
use crate::text::{self, Row, span};
use crate::widgets::Body;
use crate::{FlowResult, Ui, format, style};

pub async fn doctor(ui: Ui, _: String) -> FlowResult {
    let session_id = Some(ui.session_id().await);
    let cwd = ui.cwd();
    let request = InventoryRequest { cwd: cwd.clone(), session_id };
    let asking = async { tokio::try_join!(ui.call(RUN, Empty {}), ui.call(INVENTORY, request)) };
    let Some(answers) = ui.run_cancellable(t!("Checking…"), asking).await else { return Ok(()) };
    let (mut checkup, inventory) = answers?;
    checkup.checks.push(check_terminal());
    let draw = move |width| {
        let mut all: Vec<_> = checkup.checks.iter().flat_map(|check| rows(check, width)).collect();
        if !inventory.items.is_empty() {
            all.push(Row::default());
        }
        all.extend(inventory_rows(&inventory.items, &cwd, width));
        all
    };
    ui.show(t!("Doctor"), Body::from_fn(draw)).await;
    Ok(())
}

/// A heading for each kind of item, and under it a line for each item.
pub(super) fn inventory_rows(items: &[InventoryItem], cwd: &Path, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (heading, group) in by_kind(items) {
        rows.push(Row::from(vec![span(heading, style::BOLD)]));
        for item in group {
            let (label, details) = describe(item, cwd);
            let mark_style = if item.in_force { style::GOOD } else { style::WARN };
            let line = Row::from(vec![span(label, style::PLAIN), span(details, style::DIM)]);
            rows.extend(text::wrap_with_marker(span(mark_of(item), mark_style), &[line], width));
        }
    }
    rows
}

/// The same list as plain text, for the command line.
pub fn inventory_text(items: &[InventoryItem], cwd: &Path) -> String {
    let mut text = String::new();
    for (heading, group) in by_kind(items) {
        text += &format!("{heading}\n");
        for item in group {
            let (label, details) = describe(item, cwd);
            text += &format!("{}{label}{details}\n", mark_of(item));
        }
    }
    text
}

fn by_kind(items: &[InventoryItem]) -> impl Iterator<Item = (&'static str, &[InventoryItem])> {
    let heading = |kind| match kind {
        InventoryKind::Instructions => t!("Instructions"),
        InventoryKind::Rule => t!("Permission rules"),
        InventoryKind::Hook => t!("Hooks"),
        InventoryKind::Skill => t!("Skills"),
        InventoryKind::Command => t!("Commands"),
        InventoryKind::Agent => t!("Types of subagent"),
        InventoryKind::Server => t!("Servers"),
        InventoryKind::Plugin => t!("Plugins"),
        InventoryKind::Setting => t!("Other agents' settings"),
        InventoryKind::Other => t!("Also passed over"),
    };
    items.chunk_by(|a, b| a.kind == b.kind).filter_map(move |group| Some((heading(group.first()?.kind), group)))
}

fn mark_of(item: &InventoryItem) -> &'static str {
    if item.in_force { "  ✓ " } else { "  – " }
}

/// What the item is, and then the rest of its line: its file and its note.
fn describe(item: &InventoryItem, cwd: &Path) -> (String, String) {
    let name = (!item.name.is_empty()).then(|| translate(&item.name).into_owned());
    let file = item.file.as_deref().map(|file| short_path(file, cwd));
    let note = item.note.as_deref().map(|note| translate(note).into_owned());
    let mut parts = [name, file, note].into_iter().flatten();
    (parts.next().unwrap_or_default(), parts.map(|part| format!(" · {part}")).collect())
}

pub(super) fn short_path(file: &Path, cwd: &Path) -> String {
    file.strip_prefix(cwd).map_or_else(|_| format::home_relative(file), |inside| inside.display().to_string())
}

fn rows(check: &Check, width: usize) -> Vec<Row> {
    let color = match check.health {
        Health::Ok => style::GOOD,
        Health::Warning => style::WARN,
        Health::Failed => style::BAD,
    };
    let subject = span(format!("{}: ", translate(&check.subject)), style::BOLD);
    let line = vec![subject, span(translate(&check.finding).into_owned(), style::PLAIN)];
    text::wrap_with_marker(span(format!("{} ", check.health.mark()), color), &[Row::from(line)], width)
}

/// Checks whether the interface can work in the terminal that this process is in.
pub fn check_terminal() -> Check {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let term = variable("TERM");
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable).unwrap_or_default();
    let is_dumb = term.as_ref().is_none_or(|term| term == "dumb");
    let is_utf8 = locale.to_lowercase().replace('-', "").contains("utf8");
    let (health, finding) = if !std::io::stdout().is_terminal() {
        (Health::Ok, "not checked, since the output goes to a file or a pipe".to_owned())
    } else if cfg!(unix) && is_dumb {
        (Health::Warning, "TERM names no terminal that can be drawn on; set TERM=xterm-256color".to_owned())
    } else if cfg!(unix) && !is_utf8 {
        (Health::Warning, "the locale is not UTF-8, so some characters may be garbled; set LANG=C.UTF-8".to_owned())
    } else {
        let (columns, lines) = crossterm::terminal::size().unwrap_or_default();
        let terminal = format!("{}, {columns}×{lines}", term.as_deref().unwrap_or("console"));
        match GraphicsProtocol::from_env() {
            Some(_) => (Health::Ok, format!("{terminal}, shows images")),
            None => (Health::Ok, format!("{terminal}, shows images as text")),
        }
    };
    Check::new("Terminal", health, finding)
}

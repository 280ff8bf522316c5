//! A tool call: one row, with its diff or the end of its output below.

use std::path::Path;

use mcode_protocol::ext::session::CallMeta;
use mcode_protocol::meta;
use mcode_protocol::v2::{ContentBlock, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind};

use super::Look;
use super::output::{Output, gutter};
use crate::diff::Patch;
use crate::text::{self, Row, span};
use crate::{format, markdown, style};

const OUTPUT_LINES: usize = 4;
const DIFF_LINES: usize = 40;
const INNER_CALLS: usize = 12;

/// A call as its updates have described it so far.
pub struct Tool {
    pub id: String,
    pub name: String,
    pub title: String,
    /// The arguments, of a tool whose title does not tell them.
    pub input: String,
    pub kind: ToolKind,
    pub status: ToolCallStatus,
    pub output: Output,
    pub patch: String,
    /// The Markdown that the model put up for approval, if it did.
    pub plan: Option<String>,
    /// The calls that its program has made.
    pub inner: Vec<Tool>,
}

impl Tool {
    pub fn new(id: String) -> Self {
        let (name, title, input, output, patch, plan, inner) = Default::default();
        Self {
            id,
            name,
            title,
            input,
            kind: ToolKind::Other,
            status: ToolCallStatus::Pending,
            output,
            patch,
            plan,
            inner,
        }
    }

    pub fn apply(&mut self, update: ToolCallUpdate) {
        if let Some(title) = update.title.take() {
            self.title = title;
        }
        if let Some(kind) = update.kind.take() {
            self.kind = kind;
        }
        if let Some(status) = update.status.take() {
            let refused = meta::read(update.meta.value()).is_ok_and(|call: CallMeta| call.refused);
            self.status = if refused { ToolCallStatus::Cancelled } else { status };
        }
        if let Some(name) = update.name.take() {
            self.name = name;
        }
        if let Some(input) = update.raw_input.take().filter(|input| input.as_object().is_some_and(|it| !it.is_empty()))
        {
            let code = input["code"].as_str().filter(|_| self.name == "run_code");
            self.input = code.map_or_else(|| format!("{input:#}"), String::from);
            self.plan = input["plan"].as_str().filter(|_| self.name == "ExitPlanMode").map(String::from);
        }
        if !matches!(self.kind, ToolKind::Other | ToolKind::Fetch) {
            self.input = String::new();
        }
        if let Some(content) = update.content.take() {
            (self.output, self.patch) = Default::default();
            content.into_iter().for_each(|content| self.add(content));
        }
    }

    pub fn add(&mut self, content: ToolCallContent) {
        match content {
            ToolCallContent::Content(content) => match content.content {
                ContentBlock::Text(text) => self.output.push(&text.text),
                ContentBlock::Image(_) => self.output.push("\n[Image]\n"),
                _ => {}
            },
            ToolCallContent::Diff(diff) => self.patch.extend(diff.patch.map(|patch| patch.text)),
            _ => {}
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.status, ToolCallStatus::Completed | ToolCallStatus::Failed | ToolCallStatus::Cancelled)
    }

    /// Itself or a call of its program, if that has this id and is not over.
    pub fn running(&mut self, id: &str) -> Option<&mut Self> {
        match self.is_over() {
            true => None,
            false if self.id == id => Some(self),
            false => self.inner.iter_mut().rev().find_map(|inner| inner.running(id)),
        }
    }

    /// Its turn has ended.
    pub fn settle(&mut self) {
        if !self.is_over() {
            self.status = ToolCallStatus::Cancelled;
            self.inner.iter_mut().for_each(Self::settle);
        }
    }

    /// Until a change is made, it is the approval that shows it.
    pub fn shows_diff(&self) -> bool {
        self.status == ToolCallStatus::Completed && !self.patch.is_empty()
    }

    pub fn rows(&self, look: Look) -> Vec<Row> {
        let failed = matches!(self.status, ToolCallStatus::Failed | ToolCallStatus::Cancelled);
        let patch = Patch::parse(if self.shows_diff() { &self.patch } else { "" });
        let mut rows = self.heading(&patch, look);
        rows.extend(indented_diff(&patch, look.cwd, look.width, if look.details { usize::MAX } else { DIFF_LINES }));
        if look.details {
            rows.extend(text::hanging("  ".into(), &text::rows(&self.input, style::DIM), look.width));
        }
        rows.extend(self.inner_rows(look));
        // Advice steers what follows, and the answers to the model's questions are the user's own words: neither folds.
        if self.name == "advisor" && !failed {
            let room = look.width.saturating_sub(text::width(&gutter().content));
            let advice = markdown::render(self.output.text(), room).into_rows();
            rows.extend(advice.into_iter().map(|row| text::prefixed(gutter(), row)));
        } else if look.details || self.name == "ask_user" {
            rows.extend(self.output.rows(&gutter(), style::DIM, usize::MAX, look.width));
        } else if self.kind == ToolKind::Execute || self.name == "run_code" {
            rows.extend(self.output.rows(&gutter(), style::DIM, OUTPUT_LINES, look.width));
        } else if failed {
            let reason = self.output.rows(&gutter(), style::DIM, usize::MAX, look.width);
            rows.extend(reason.into_iter().take(OUTPUT_LINES));
        }
        rows
    }

    /// Folded, the first failures and the latest calls that did more than look. The heading counts them all.
    fn inner_rows(&self, look: Look) -> Vec<Row> {
        let has_looked = |tool: &Self| tool.status == ToolCallStatus::Completed && tool.only_looks();
        let shown: Vec<_> = self.inner.iter().filter(|tool| look.details || !has_looked(tool)).collect();
        let (earlier, latest) = shown.split_at(if look.details { 0 } else { shown.len().saturating_sub(INNER_CALLS) });
        let failures: Vec<_> =
            earlier.iter().filter(|tool| tool.status == ToolCallStatus::Failed).take(INNER_CALLS).collect();
        let hidden = earlier.len() - failures.len();
        let gap = (hidden > 0).then(|| text::row(format!("… {}", format::plural(hidden, "more call")), style::FAINT));
        let look = Look { width: look.width.saturating_sub(2), ..look };
        let rows = failures.into_iter().flat_map(|tool| tool.rows(look)).chain(gap);
        let rows = rows.chain(latest.iter().flat_map(|tool| tool.rows(look)));
        rows.map(|row| text::prefixed("  ".into(), row)).collect()
    }

    fn only_looks(&self) -> bool {
        matches!(self.kind, ToolKind::Read | ToolKind::Search)
    }

    fn heading(&self, patch: &Patch, look: Look) -> Vec<Row> {
        let mark = match self.status {
            ToolCallStatus::Completed => span("✓ ", style::GOOD),
            ToolCallStatus::Failed => span("✗ ", style::BAD),
            ToolCallStatus::Cancelled => span("⊘ ", style::DIM),
            ToolCallStatus::InProgress => span("◐ ", style::ACCENT),
            _ => span("○ ", style::DIM),
        };
        let title = if look.details { self.title.trim().to_owned() } else { text::first_line(&self.title) };
        let (verb, object) = match self.kind {
            ToolKind::Execute => ("$", title.as_str()),
            _ => title.split_once(' ').unwrap_or((&title, "")),
        };
        let mut lines = object.lines();
        let first = vec![span(format!("{verb} "), style::BOLD), lines.next().unwrap_or_default().to_owned().into()];
        let mut summary = patch.counts();
        if !self.inner.is_empty() {
            let failed =
                self.inner.iter().filter(|tool| tool.is_over() && tool.status != ToolCallStatus::Completed).count();
            summary.push(span(format!(" · {}", format::plural(self.inner.len(), "call")), style::DIM));
            summary.extend((failed > 0).then(|| span(format!(", {failed} failed"), style::BAD)));
        } else if self.status == ToolCallStatus::Completed && self.only_looks() {
            let count = self.output.text().lines().count();
            summary.extend((count > 1).then(|| span(format!(" · {}", format::plural(count, "line")), style::DIM)));
        }
        let room = look.width.saturating_sub(2 + text::spans_width(&summary));
        let mut first = if look.details { Row::from(first) } else { text::fit(&first.into(), room) };
        first.extend(summary);
        let lines: Vec<Row> = std::iter::once(first).chain(lines.map(|line| Row::raw(line.to_owned()))).collect();
        text::hanging(mark, &lines, look.width)
    }
}

fn indented_diff(patch: &Patch, cwd: &Path, width: usize, limit: usize) -> Vec<Row> {
    let (mut rows, hidden) = patch.render(cwd, width.saturating_sub(2), limit, false);
    rows.extend((hidden > 0).then(|| text::row(format!("… {}", format::plural(hidden, "more line")), style::FAINT)));
    rows.into_iter().map(|row| text::prefixed("  ".into(), row)).collect()
}

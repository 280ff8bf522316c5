//! Parses Markdown into blocks of styled lines that are not wrapped yet.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::table::Table;
use super::{Source, code, emphasis};
use crate::style::Role;
use crate::text::{self, Row, span};
use crate::{highlight, links, marks, style};

/// Quotes and lists nested deeper than this are indented no further.
const MAX_INDENTS: usize = 8;

/// A paragraph, list, table or other element at the top level.
pub struct Block {
    /// The byte at which its first line starts.
    pub start: usize,
    pub lines: Vec<Line>,
    /// How many lines, from the first, will never change.
    pub finished_lines: usize,
}

impl Block {
    /// Adds a line that will not change. It counts as finished only if all the lines before it do.
    fn push_finished(&mut self, line: Line) {
        if self.finished_lines == self.lines.len() {
            self.finished_lines += 1;
        }
        self.lines.push(line);
    }
}

pub struct Line {
    /// The list markers, quote bars and indentation before the line's first row.
    pub first_prefix: Vec<Span<'static>>,
    /// The same for each further row, if the line wraps.
    pub continuation_prefix: Vec<Span<'static>>,
    pub body: Row,
    /// Whether more text can only lengthen this line, and not restyle it.
    pub can_only_grow: bool,
}

/// Parses `document` from the byte `start`, which is 0 or the start of a block. The blocks' offsets count from there.
pub fn parse(document: Source, start: usize, width: usize) -> Vec<Block> {
    let (source, is_complete) = match document {
        Source::Complete(text) => (&text[start..], true),
        Source::Streaming(text) => (without_ambiguous_end(&text[start..]), false),
    };
    let follows_earlier_blocks = start > 0;
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let filled = emphasis::with_fillers(source);
    let mut builder = Builder { source: &filled, is_complete, follows_earlier_blocks, width, ..Builder::default() };
    for (event, range) in Parser::new_ext(&filled, options).into_offset_iter() {
        builder.on_event(event, range);
    }
    let mut blocks = builder.blocks;
    if let Cow::Owned(filled) = &filled {
        let mut previous_start = 0;
        let mut original_start = 0;
        for block in &mut blocks {
            original_start += emphasis::original_length(&filled[previous_start..block.start]);
            previous_start = std::mem::replace(&mut block.start, original_start);
        }
    }
    blocks
}

/// Holds back a last line that is only markup so far: `-` may become a rule, an item or a heading.
fn without_ambiguous_end(source: &str) -> &str {
    let start = line_start(source, source.len());
    let is_markup = |c: char| c.is_ascii_digit() || " \t-=*_+#>`~|:.)[]x".contains(c);
    if source[start..].chars().all(is_markup) { &source[..start] } else { source }
}

fn line_start(source: &str, at: usize) -> usize {
    source[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// What a quote or a list item puts before its lines.
struct Indent {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    is_complete: bool,
    follows_earlier_blocks: bool,
    width: usize,
    blocks: Vec<Block>,
    depth: usize,
    indents: Vec<Indent>,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    styles: Vec<Style>,
    /// Where each open link leads, and at which span its text starts.
    links: Vec<(String, usize)>,
    spans: Vec<Span<'static>>,
    /// Whether the line has a character such as `*` that later text could pair with, which would restyle the line.
    has_unpaired_markup: bool,
    /// The language and text of an open code block.
    code: Option<(String, String)>,
    table: Option<Table>,
    /// Whether a blank line goes before the next line.
    needs_gap: bool,
    /// Whether more text could still change the lines that are made from now on.
    is_tentative: bool,
}

impl Builder<'_> {
    fn on_event(&mut self, event: Event, range: Range<usize>) {
        if self.depth == 0 {
            self.begin_block(range.start);
        }
        match event {
            Event::Start(tag) => {
                self.depth += 1;
                self.on_start_tag(tag, range.start);
            }
            Event::End(tag) => {
                self.depth -= 1;
                self.on_end_tag(tag, range.end);
            }
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&emphasis::without_fillers(&text)),
                None => self.add_text(&text, range.end),
            },
            Event::Html(html) => {
                self.add_text(html.trim_end(), range.end);
                self.end_line();
            }
            Event::InlineHtml(html) if html.starts_with("<br") && self.table.is_some() => self.add_text(" ", range.end),
            Event::InlineHtml(html) => self.add_text(&html, range.end),
            Event::Code(code) => {
                self.push_span(&code, Role::InlineCode.style().patch(links::to_page_or_file(&code)), range.end)
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.add_line(text::row("─".repeat(self.available_width().min(40)), style::RULE)),
            Event::TaskListMarker(true) => self.push_span("[x] ", style::GOOD, range.end),
            Event::TaskListMarker(false) => self.push_span("[ ] ", style::DIM, range.end),
            _ => {}
        }
    }

    fn begin_block(&mut self, start: usize) {
        self.needs_gap = self.follows_earlier_blocks || !self.blocks.is_empty();
        self.blocks.push(Block { start: line_start(self.source, start), lines: Vec::new(), finished_lines: 0 });
    }

    /// Handles the start of an element, which is at the byte `start` of the source.
    fn on_start_tag(&mut self, tag: Tag, start: usize) {
        let modified = |modifier| Style::new().add_modifier(modifier);
        match tag {
            Tag::Emphasis => self.push_style(modified(Modifier::ITALIC)),
            Tag::Strong => self.push_style(style::BOLD),
            Tag::Strikethrough => self.push_style(modified(Modifier::CROSSED_OUT)),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.to_string(), self.spans.len()));
                self.push_style(
                    Role::Link.style().add_modifier(Modifier::UNDERLINED).patch(links::to_page_or_file(&dest_url)),
                );
            }
            Tag::Heading { level, .. } => {
                self.end_line();
                let color = if level <= HeadingLevel::H2 { Role::Heading.style() } else { style::PLAIN };
                self.push_style(color.patch(style::BOLD));
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.add_gap();
                self.indents.push(Indent { first: None, rest: span("│ ", style::RULE) });
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => self.start_item(),
            Tag::CodeBlock(kind) => {
                self.end_line();
                self.add_gap();
                // The name of the language may still be arriving.
                self.is_tentative |= !self.is_complete && !self.source[start..].contains('\n');
                // A list item that starts with code shows its marker above it.
                if self.indents.iter().any(|indent| indent.first.is_some()) {
                    self.add_line(Row::default());
                }
                let language = code::language_of(&kind);
                self.add_code_line(code::opening_rule(&language, self.width));
                self.code = Some((language, String::new()));
            }
            Tag::Table(alignments) => {
                self.end_line();
                self.table = Some(Table::new(alignments));
            }
            _ => {}
        }
    }

    fn start_item(&mut self) {
        let mark = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
            _ => "- ".to_owned(),
        };
        // Items never have gaps between them. Markdown decides that only when a later item arrives, and by then the
        // earlier rows have been printed.
        self.needs_gap &= self.blocks.last().is_some_and(|block| block.lines.is_empty());
        self.indents.push(Indent { rest: Span::raw(" ".repeat(mark.len())), first: Some(span(mark, style::DIM)) });
    }

    /// Handles the end of an element, which is at the byte `end` of the source.
    fn on_end_tag(&mut self, tag: TagEnd, end: usize) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => self.end_link(end),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_line();
            }
            TagEnd::Paragraph => {
                self.end_line();
                self.needs_gap = self.lists.is_empty();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.indents.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::CodeBlock => self.end_code(end),
            TagEnd::TableCell => self.table.iter_mut().for_each(|table| table.push(std::mem::take(&mut self.spans))),
            TagEnd::Table => {
                self.is_tentative |= !self.is_complete && self.source[end..].trim().is_empty();
                for row in self.table.take().map(|table| table.rows(self.available_width())).unwrap_or_default() {
                    self.add_line(row);
                }
            }
            _ => {}
        }
    }

    /// Writes a link's address after its text, so that the terminal can make it clickable and the text cannot disguise
    /// it.
    fn end_link(&mut self, end: usize) {
        self.styles.pop();
        let Some((target, first)) = self.links.pop() else { return };
        let label: String = self.spans.iter().skip(first).map(|span| span.content.as_ref()).collect();
        if label != target && !target.is_empty() {
            self.push_span(&format!(" ({target})"), style::DIM, end);
        }
    }

    /// Adds the lines of the open code block. Those whose colours are not known yet are tentative.
    fn end_code(&mut self, end: usize) {
        let Some((language, code)) = self.code.take() else { return };
        let reaches_end_of_text = end == self.source.len() && !self.source.ends_with('\n');
        let is_last_line_growing = !self.is_complete && reaches_end_of_text;
        let mut lines: Vec<&str> = code.lines().collect();
        let partial = if is_last_line_growing { lines.pop() } else { None };
        let colored = highlight::highlight(&language, &lines);
        let rows = colored.rows.into_iter().chain(partial.map(|line| Row::raw(line.to_owned())));
        for (index, row) in rows.enumerate() {
            self.is_tentative |= index >= colored.finished_rows;
            self.add_code_line(row);
        }
        self.is_tentative |= !self.is_complete && self.source[end..].trim().is_empty();
        self.add_code_line(code::closing_rule(self.width));
    }

    /// Code is never indented, not even in a list or a quote, since a selection would copy the indentation too.
    fn add_code_line(&mut self, body: Row) {
        let body = body.patch_style(marks::VERBATIM);
        self.push_line(Line { first_prefix: Vec::new(), continuation_prefix: Vec::new(), body, can_only_grow: false });
    }

    /// Adds plain text that ends at the byte `end` of the source, and notes whether later text could change its
    /// meaning.
    fn add_text(&mut self, text: &str, end: usize) {
        let inside_word = |at: usize| text[..at].ends_with(char::is_alphanumeric);
        let mut marks = text.match_indices(['*', '_', '`', '[', '~', '<', '|']);
        self.has_unpaired_markup |= marks.any(|(at, mark)| mark != "_" || !inside_word(at));
        // A link is printed only once its address is whole.
        self.has_unpaired_markup |= text.contains("://");
        // A line with a `|` may turn out to be a table's header, until the whole line after it has arrived.
        if !self.is_complete && self.table.is_none() && text.contains('|') {
            self.is_tentative |= self.source[end..].split('\n').nth(2).is_none();
        }
        self.push_span(text, style::PLAIN, end);
    }

    /// Adds a span to the current line. `end` is the byte of the source at which it ends.
    fn push_span(&mut self, text: &str, style: Style, end: usize) {
        self.is_tentative |= !self.is_complete && !self.source[end..].contains('\n');
        self.spans.push(span(emphasis::without_fillers(text), self.style().patch(style)));
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn push_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn available_width(&self) -> usize {
        self.width.saturating_sub(text::spans_width(&self.continuation_prefix()))
    }

    fn continuation_prefix(&self) -> Vec<Span<'static>> {
        self.indents.iter().take(MAX_INDENTS).map(|indent| indent.rest.clone().patch_style(marks::DECORATION)).collect()
    }

    /// Turns the spans collected so far into a line, if there are any.
    fn end_line(&mut self) {
        let can_only_grow = !std::mem::take(&mut self.has_unpaired_markup);
        if !self.spans.is_empty() {
            let body = links::link_addresses(Row::from(std::mem::take(&mut self.spans)));
            let line = self.indent_line(body);
            self.push_line(Line { can_only_grow, ..line });
        }
    }

    /// Adds the blank line that is due, if one is. A blank line is never tentative.
    fn add_gap(&mut self) {
        if std::mem::take(&mut self.needs_gap) {
            let first_prefix = self.continuation_prefix();
            let gap =
                Line { first_prefix, continuation_prefix: Vec::new(), body: Row::default(), can_only_grow: false };
            if let Some(block) = self.blocks.last_mut() {
                block.push_finished(gap);
            }
        }
    }

    /// Adds a line that is not prose, such as a line of code or a row of a table.
    fn add_line(&mut self, body: Row) {
        let line = self.indent_line(body);
        self.push_line(line);
    }

    /// Adds any gap that is due, and returns `body` with the prefixes of the open lists and quotes.
    /// A list item's marker is used up by its first line.
    fn indent_line(&mut self, body: Row) -> Line {
        self.add_gap();
        let indents = self.indents.iter_mut().take(MAX_INDENTS);
        let first_prefix = indents.map(|indent| indent.first.take().unwrap_or_else(|| indent.rest.clone())).collect();
        Line { first_prefix, continuation_prefix: self.continuation_prefix(), body, can_only_grow: false }
    }

    fn push_line(&mut self, line: Line) {
        let Some(block) = self.blocks.last_mut() else { return };
        if self.is_tentative {
            block.lines.push(line);
        } else {
            block.push_finished(line);
        }
    }
}

//! Parses Markdown into blocks of styled lines that are not wrapped yet.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::table::Table;
use crate::style::Role;
use crate::text::{self, Row, span};
use crate::{highlight, style};

/// Quotes and lists nested deeper than this are indented no further.
const MAX_INDENTS: usize = 8;

/// A paragraph, list, table or other element at the top level.
pub struct Block {
    /// The byte at which its first line starts.
    pub start: usize,
    pub lines: Vec<Line>,
    /// How many lines, from the first, will never change.
    pub settled: usize,
}

pub struct Line {
    /// What stands before the first row, and before each further one.
    pub lead: Vec<Span<'static>>,
    pub hang: Vec<Span<'static>>,
    pub body: Row,
    /// Whether more text can only lengthen this line, and not restyle it.
    pub only_grows: bool,
}

/// `follows` says that earlier blocks exist, and so that the first needs a gap above it too.
pub fn parse(source: &str, complete: bool, follows: bool, width: usize) -> Vec<Block> {
    let source = if complete { source } else { without_ambiguous_end(source) };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut builder = Builder { source, complete, follows, width, ..Builder::default() };
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        builder.read(event, range);
    }
    builder.blocks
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
    complete: bool,
    follows: bool,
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
    /// Whether the line holds a mark that a later one could pair with.
    has_loose_mark: bool,
    /// The language and text of an open code block.
    code: Option<(String, String)>,
    table: Option<Table>,
    wants_gap: bool,
    /// Whether lines made now may still change.
    tentative: bool,
}

impl Builder<'_> {
    fn read(&mut self, event: Event, range: Range<usize>) {
        if self.depth == 0 {
            self.begin_block(range.start);
        }
        match event {
            Event::Start(tag) => {
                self.depth += 1;
                self.start(tag);
            }
            Event::End(tag) => {
                self.depth -= 1;
                self.end(tag, range.end);
            }
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.text(&text, range.end),
            },
            Event::Html(html) => {
                self.text(html.trim_end(), range.end);
                self.end_line();
            }
            Event::InlineHtml(html) if html.starts_with("<br") && self.table.is_some() => self.text(" ", range.end),
            Event::InlineHtml(html) => self.text(&html, range.end),
            Event::Code(code) => self.push(code.to_string(), Role::InlineCode.style(), range.end),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.add_line(text::row("─".repeat(self.room().min(40)), style::RULE), false),
            Event::TaskListMarker(true) => self.push("[x] ".into(), style::GOOD, range.end),
            Event::TaskListMarker(false) => self.push("[ ] ".into(), style::DIM, range.end),
            _ => {}
        }
    }

    fn begin_block(&mut self, start: usize) {
        self.wants_gap = self.follows || !self.blocks.is_empty();
        self.blocks.push(Block { start: line_start(self.source, start), lines: Vec::new(), settled: 0 });
    }

    fn start(&mut self, tag: Tag) {
        let modified = |modifier| Style::new().add_modifier(modifier);
        match tag {
            Tag::Emphasis => self.push_style(modified(Modifier::ITALIC)),
            Tag::Strong => self.push_style(style::BOLD),
            Tag::Strikethrough => self.push_style(modified(Modifier::CROSSED_OUT)),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.to_string(), self.spans.len()));
                self.push_style(Role::Link.style().add_modifier(Modifier::UNDERLINED));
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
                let info = if let CodeBlockKind::Fenced(info) = &kind { info } else { "" };
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().to_owned(), String::new()));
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
        // A list turns loose only when a later item arrives, so no gap may depend on that.
        self.wants_gap &= self.blocks.last().is_some_and(|block| block.lines.is_empty());
        self.indents.push(Indent { rest: Span::raw(" ".repeat(mark.len())), first: Some(span(mark, style::DIM)) });
    }

    fn end(&mut self, tag: TagEnd, end: usize) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => self.end_link(end),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_line();
            }
            TagEnd::Paragraph => {
                self.end_line();
                self.wants_gap = self.lists.is_empty();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.indents.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::CodeBlock => self.end_code(end),
            TagEnd::TableCell => self.table.iter_mut().for_each(|table| table.push(std::mem::take(&mut self.spans))),
            TagEnd::Table => {
                self.tentative |= !self.complete && self.source[end..].trim().is_empty();
                for row in self.table.take().map(|table| table.rows(self.room())).unwrap_or_default() {
                    self.add_line(row, false);
                }
            }
            _ => {}
        }
    }

    /// The target is spelled out: terminals make it clickable, and it cannot pose as another.
    fn end_link(&mut self, end: usize) {
        self.styles.pop();
        let Some((target, first)) = self.links.pop() else { return };
        let label: String = self.spans.iter().skip(first).map(|span| span.content.as_ref()).collect();
        if label != target && !target.is_empty() {
            self.push(format!(" ({target})"), style::DIM, end);
        }
    }

    fn end_code(&mut self, end: usize) {
        let Some((language, code)) = self.code.take() else { return };
        let growing = !self.complete && end == self.source.len() && !self.source.ends_with('\n');
        let mut lines: Vec<&str> = code.lines().collect();
        let partial = if growing { lines.pop() } else { None };
        let colored = highlight::code(&language, &lines);
        self.add_gap();
        self.indents.push(Indent { first: None, rest: Span::raw("  ") });
        let rows = colored.rows.into_iter().chain(partial.map(|line| Row::raw(line.to_owned())));
        for (index, row) in rows.enumerate() {
            self.tentative |= index >= colored.settled;
            self.add_line(row, false);
        }
        self.indents.pop();
    }

    fn text(&mut self, text: &str, end: usize) {
        let inside_word = |at: usize| text[..at].ends_with(char::is_alphanumeric);
        let mut marks = text.match_indices(['*', '_', '`', '[', '~', '<', '|']);
        self.has_loose_mark |= marks.any(|(at, mark)| mark != "_" || !inside_word(at));
        // A line with a bar is a table's header if the next one says so.
        if !self.complete && self.table.is_none() && text.contains('|') {
            self.tentative |= self.source[end..].split('\n').nth(2).is_none();
        }
        self.push(text.to_owned(), style::PLAIN, end);
    }

    fn push(&mut self, text: String, style: Style, end: usize) {
        self.tentative |= !self.complete && !self.source[end..].contains('\n');
        self.spans.push(span(text, self.style().patch(style)));
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn push_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(text::spans_width(&self.hang()))
    }

    fn hang(&self) -> Vec<Span<'static>> {
        self.indents.iter().take(MAX_INDENTS).map(|indent| indent.rest.clone()).collect()
    }

    fn end_line(&mut self) {
        let only_grows = !std::mem::take(&mut self.has_loose_mark);
        if !self.spans.is_empty() {
            let body = Row::from(std::mem::take(&mut self.spans));
            self.add_line(body, only_grows);
        }
    }

    fn add_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            let lead = self.hang();
            self.store(Line { lead, hang: Vec::new(), body: Row::default(), only_grows: false }, false);
        }
    }

    fn add_line(&mut self, body: Row, only_grows: bool) {
        self.add_gap();
        let indents = self.indents.iter_mut().take(MAX_INDENTS);
        let lead = indents.map(|indent| indent.first.take().unwrap_or_else(|| indent.rest.clone())).collect();
        self.store(Line { lead, hang: self.hang(), body, only_grows }, self.tentative);
    }

    fn store(&mut self, line: Line, tentative: bool) {
        let Some(block) = self.blocks.last_mut() else { return };
        if !tentative && block.settled == block.lines.len() {
            block.settled += 1;
        }
        block.lines.push(line);
    }
}

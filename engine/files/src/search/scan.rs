//! Searching one file of any size and encoding in bounded memory.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::Path;

use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use mcode_agent::CancellationToken;
use mcode_host::charset::Charset;
use mcode_host::platform::open_regular;

use crate::cancel::Interruptible;
use crate::snapshot::MAX_WHOLE_BYTES;
use crate::text::notebook;

/// Most files fit in this, and are searched with no further read.
const HEAD_BYTES: usize = 64 << 10;
/// The searcher holds a line whole, so a longer one is fed to it in pieces of this size.
const PIECE_BYTES: usize = 5 << 20;

/// A match that may span lines needs the whole file in memory. A larger file counts as unreadable.
const MAX_MULTILINE_BYTES: u64 = 64 << 20;

/// What to search for, and in which text of a file.
pub struct Query {
    pub matcher: RegexMatcher,
    /// A match may span lines.
    pub is_multiline: bool,
    /// A notebook is searched in the text that `read` shows, and not in its JSON, so that the line numbers agree.
    pub reads_notebook_cells: bool,
}

pub struct Line<'a> {
    /// Zero unless the scanner numbers lines.
    pub number: u64,
    /// How many bytes of the line come before `bytes`. This is zero unless an overlong line was split.
    pub start: u64,
    pub bytes: &'a [u8],
    pub is_match: bool,
}

pub struct Scanner<'a> {
    query: &'a Query,
    matcher: RegexMatcher,
    searcher: Searcher,
    head: Vec<u8>,
}

impl<'a> Scanner<'a> {
    /// With a `context`, lines are numbered and those around a match are reported too.
    pub fn new(query: &'a Query, context: Option<usize>) -> Self {
        let around = context.unwrap_or(0);
        let mut builder = SearcherBuilder::new();
        builder.line_number(context.is_some()).before_context(around).after_context(around).bom_sniffing(false);
        let pieces_held = if around == 0 { 1 } else { 3 };
        builder.heap_limit(Some(PIECE_BYTES * pieces_held + HEAD_BYTES));
        builder.multi_line(query.is_multiline);
        // Each scanner has its own copy of the matcher, so that threads do not compete for its cache.
        Self {
            query,
            matcher: query.matcher.clone(),
            searcher: builder.build(),
            head: Vec::with_capacity(HEAD_BYTES + 1),
        }
    }

    /// Calls `visit` with each matching or context line, until it returns false. A binary file is skipped.
    pub fn scan(&mut self, path: &Path, cancel: &CancellationToken, visit: impl FnMut(Line) -> bool) -> io::Result<()> {
        let file = open_regular(path)?;
        self.head.clear();
        (&file).take(HEAD_BYTES as u64).read_to_end(&mut self.head)?;
        let whole = self.head.len() < HEAD_BYTES;
        let Some(charset) = Charset::of_part(&self.head, whole) else { return Ok(()) };
        let breaks = RefCell::default();
        let sink = Visitor { visit, breaks: &breaks };
        let reads_cells = self.query.reads_notebook_cells && notebook::is_notebook(path);
        let reads_cells = reads_cells && file.metadata()?.len() <= MAX_WHOLE_BYTES;
        if reads_cells || self.query.is_multiline {
            let bytes = read_whole(Interruptible(self.head.chain(file), cancel))?;
            let cells = if reads_cells { notebook::as_text(&bytes) } else { None };
            // The model writes `\n` for the end of a line, whichever ending the file has.
            let text = cells.unwrap_or_else(|| charset.decode(&bytes)).replace("\r\n", "\n");
            return self.searcher.search_slice(&self.matcher, text.as_bytes(), sink);
        }
        if whole && charset == Charset::UTF_8 {
            return self.searcher.search_slice(&self.matcher, &self.head, sink);
        }
        let bytes = Interruptible(self.head.chain(file), cancel);
        let text: Box<dyn Read> =
            if charset == Charset::UTF_8 { Box::new(bytes) } else { Box::new(charset.reader(bytes)) };
        let pieces = LineSplitter { text, position: 0, offset_in_line: 0, piece_bytes: 0, breaks: &breaks };
        self.searcher.search_reader(&self.matcher, pieces, sink)
    }
}

fn read_whole(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_MULTILINE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_MULTILINE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

/// A newline that was inserted to split an overlong line.
struct InsertedBreak {
    /// Where the piece after it starts in the stream.
    position: u64,
    /// How many bytes of the original line come before it.
    offset_in_line: u64,
}

/// A reader that inserts a newline after every `PIECE_BYTES` of one line.
struct LineSplitter<'a, R> {
    text: R,
    position: u64,
    offset_in_line: u64,
    piece_bytes: usize,
    breaks: &'a RefCell<Vec<InsertedBreak>>,
}

impl<R: Read> Read for LineSplitter<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let (PIECE_BYTES, Some(first)) = (self.piece_bytes, buffer.first_mut()) {
            *first = b'\n';
            self.piece_bytes = 0;
            self.position += 1;
            self.breaks
                .borrow_mut()
                .push(InsertedBreak { position: self.position, offset_in_line: self.offset_in_line });
            return Ok(1);
        }
        let room = buffer.len().min(PIECE_BYTES - self.piece_bytes);
        let read = self.text.read(&mut buffer[..room])?;
        if let Some(last_newline) = memchr::memrchr(b'\n', &buffer[..read]) {
            self.piece_bytes = read - last_newline - 1;
            self.offset_in_line = self.piece_bytes as u64;
        } else {
            self.piece_bytes += read;
            self.offset_in_line += read as u64;
        }
        self.position += read as u64;
        Ok(read)
    }
}

struct Visitor<'a, F> {
    visit: F,
    breaks: &'a RefCell<Vec<InsertedBreak>>,
}

impl<F: FnMut(Line) -> bool> Visitor<'_, F> {
    /// Passes a line to `visit`. Its number and column are corrected for the newlines that [`LineSplitter`] inserts
    /// into very long lines. Returns whether to go on.
    fn report(&mut self, number: Option<u64>, position: u64, bytes: &[u8], is_match: bool) -> io::Result<bool> {
        let breaks = self.breaks.borrow();
        let earlier = &breaks[..breaks.partition_point(|inserted| inserted.position <= position)];
        let start = earlier
            .last()
            .filter(|inserted| inserted.position == position)
            .map_or(0, |inserted| inserted.offset_in_line);
        let number = number.map_or(0, |number| number - earlier.len() as u64);
        let bytes = bytes.strip_suffix(b"\n").map_or(bytes, |line| line.strip_suffix(b"\r").unwrap_or(line));
        Ok((self.visit)(Line { number, start, bytes, is_match }))
    }
}

impl<F: FnMut(Line) -> bool> Sink for Visitor<'_, F> {
    type Error = io::Error;

    /// Reports each line of the match. There are several only in a multiline search.
    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        for (line, index) in found.lines().zip(0..) {
            let number = found.line_number().map(|first| first + index);
            if !self.report(number, found.absolute_byte_offset(), line, true)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.report(line.line_number(), line.absolute_byte_offset(), line.bytes(), false)
    }
}

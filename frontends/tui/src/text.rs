//! Measuring, cutting and wrapping styled text by terminal cells.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::marks;

/// One line of styled text.
pub type Row = Line<'static>;

/// A piece of a row.
pub fn span(text: impl Into<Cow<'static, str>>, style: Style) -> Span<'static> {
    Span::styled(text, style)
}

/// A row in one style.
pub fn row(text: impl Into<Cow<'static, str>>, style: Style) -> Row {
    Row::from(span(text, style))
}

/// A row for each line of `text`.
pub fn rows(text: &str, style: Style) -> Vec<Row> {
    text.lines().map(|line| row(line.to_owned(), style)).collect()
}

/// Replaces control characters, and those that reorder text, with visible symbols.
///
/// Nothing is dropped, so that a command cannot hide a part of itself from whoever approves it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    if !text.chars().any(|c| c.is_control() || reorders(c)) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push_str("    "),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            _ if c.is_control() || reorders(c) => shown.push(char::REPLACEMENT_CHARACTER),
            _ => shown.push(c),
        }
    }
    Cow::Owned(shown)
}

/// The cells that `text` takes once it is printable.
pub fn width(text: &str) -> usize {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.len();
    }
    printable(text).graphemes(true).map(UnicodeWidthStr::width).sum()
}

/// The cells that `spans` take side by side.
pub fn spans_width(spans: &[Span]) -> usize {
    spans.iter().map(|span| width(&span.content)).sum()
}

/// `text`, followed by spaces up to `cells`.
pub fn pad(text: &str, cells: usize) -> String {
    format!("{text}{}", " ".repeat(cells.saturating_sub(width(text))))
}

/// Makes `row` printable and at most `cells` wide. If it has to be cut, it ends in an ellipsis.
pub fn truncate(row: &Row, cells: usize) -> Row {
    let flat = FlatRow::new(row);
    if width(&flat.text) <= cells {
        return flat.slice(0..flat.text.len());
    }
    let mut used = 0;
    let overflows = |(_, grapheme): &(usize, &str)| {
        used += grapheme.width();
        used >= cells
    };
    let end = flat.text.grapheme_indices(true).find(overflows).map_or(0, |(at, _)| at);
    let mut cut = flat.slice(0..end);
    if cells > 0 {
        cut.push_span(span("…", cut.spans.last().map(|last| last.style).unwrap_or_default()));
    }
    cut
}

/// `row` in as many rows of `cells` as it needs; at least one.
pub fn wrap(row: &Row, cells: usize) -> Vec<Row> {
    wrap_from(row, 0, cells).into_iter().map(|(_, row)| row).collect()
}

/// Returns the first row that `row` wraps into, and what is left if anything is. Of that, at least a row's worth is
/// kept.
pub fn split_off_first_row(row: &Row, cells: usize) -> (Row, Option<Row>) {
    let start_of_row = truncate(row, 3 * cells);
    let mut wrapped = wrap_from(&start_of_row, 0, cells).into_iter();
    let first = wrapped.next().map(|(_, first)| first).unwrap_or_default();
    (first, wrapped.next().map(|(start, _)| slice(&start_of_row, start..usize::MAX)))
}

/// Each of `rows`, wrapped.
pub fn wrap_all(rows: &[Row], cells: usize) -> Vec<Row> {
    rows.iter().flat_map(|row| wrap(row, cells)).collect()
}

/// Wraps what follows the first `skip` bytes of `row`.
/// Returns pairs of the byte at which a new row starts and that row.
pub fn wrap_from(row: &Row, skip: usize, cells: usize) -> Vec<(usize, Row)> {
    let flat = FlatRow::new(row);
    let skip = flat.text.floor_char_boundary(skip);
    let rest = &flat.text[skip..];
    let is_verbatim = marks::has(row.style, marks::VERBATIM);
    let piece = |range: Range<usize>| {
        let start = skip + range.start;
        let shown = if is_verbatim { &rest[range.clone()] } else { rest[range.clone()].trim_end_matches(' ') };
        let mut piece = flat.slice(start..start + shown.len());
        if range.end < rest.len() {
            marks::set(&mut piece.style, marks::WRAPPED, true);
            marks::set(&mut piece.style, marks::WRAPPED_AT_SPACE, shown.len() < range.len());
        }
        (start, piece)
    };
    if rest.len() <= cells {
        return vec![piece(0..rest.len())];
    }
    let ranges = if is_verbatim { edge_breaks(rest, cells) } else { line_breaks(rest, cells, UnicodeWidthStr::width) };
    ranges.into_iter().map(piece).collect()
}

/// Splits one line as a terminal would: wherever the next character does not fit into `cells`.
fn edge_breaks(line: &str, cells: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut row_start = 0;
    let mut row_width = 0;
    for (offset, grapheme) in line.grapheme_indices(true) {
        if offset > row_start && row_width + grapheme.width() > cells {
            ranges.push(row_start..offset);
            row_start = offset;
            row_width = 0;
        }
        row_width += grapheme.width();
    }
    ranges.push(row_start..line.len());
    ranges
}

/// Splits one line into ranges that cover it, each at most `cells` wide but for one last space.
///
/// Rows end after a space or beside a wide character, as Chinese has no spaces; a word that is
/// wider than a row is split.
pub fn line_breaks(line: &str, cells: usize, measure: impl Fn(&str) -> usize) -> Vec<Range<usize>> {
    /// Chinese punctuation, which must not start a row.
    const CLOSING_PUNCTUATION: &str = "，。、；：？！）》」』】";
    let mut ranges = Vec::new();
    let mut row_start = 0;
    let mut row_width = 0;
    // The last byte in this row at which it could end, with the row's width up to there.
    let mut last_break = None;
    let mut follows_space_or_wide = false;
    for (offset, grapheme) in line.grapheme_indices(true) {
        let width = measure(grapheme);
        let is_space = grapheme == " ";
        let is_wide = width > 1;
        let may_start_row = !is_space && !CLOSING_PUNCTUATION.contains(grapheme);
        if offset > row_start && may_start_row && (follows_space_or_wide || is_wide) {
            last_break = Some((offset, row_width));
        }
        while offset > row_start && row_width + width > cells + usize::from(is_space) {
            let (end, width_until_end) = match last_break.take() {
                Some(earlier_break) if !is_space => earlier_break,
                _ => (offset, row_width),
            };
            ranges.push(row_start..end);
            row_start = end;
            row_width -= width_until_end;
        }
        row_width += width;
        follows_space_or_wide = is_space || is_wide;
    }
    ranges.push(row_start..line.len());
    ranges
}

/// `row` after `prefix`, which a copy of the row leaves out.
pub fn prefixed(prefix: Span<'static>, mut row: Row) -> Row {
    row.spans.insert(0, prefix.patch_style(marks::DECORATION));
    row
}

/// `rows` wrapped to `cells`, with `mark` before the first and as many spaces before the others.
pub fn wrap_with_marker(mark: Span<'static>, rows: &[Row], cells: usize) -> Vec<Row> {
    let wrapped = wrap_all(rows, cells.saturating_sub(width(&mark.content)));
    with_marker(mark, wrapped)
}

/// `rows` as they are, with `mark` before the first and as many spaces before the others.
pub fn with_marker(mark: Span<'static>, rows: Vec<Row>) -> Vec<Row> {
    let indent = Span::raw(" ".repeat(width(&mark.content)));
    let prefixes = std::iter::once(mark).chain(std::iter::repeat(indent));
    prefixes.zip(rows).map(|(prefix, row)| prefixed(prefix, row)).collect()
}

/// `row`, cut or filled with spaces to exactly `cells`.
pub fn truncate_or_pad(row: &Row, cells: usize) -> Row {
    let mut row = truncate(row, cells);
    row.push_span(" ".repeat(cells.saturating_sub(spans_width(&row.spans))));
    row
}

/// Names and values in two aligned columns. A long name has a row to itself.
pub fn table(pairs: &[(impl AsRef<str>, impl AsRef<str>)], cells: usize) -> Vec<Row> {
    let widths = pairs.iter().map(|(name, _)| width(name.as_ref()));
    let column = widths.filter(|width| *width <= cells * 2 / 5).max().unwrap_or(0);
    let entry = |name: &str, value: &str| {
        let value = if value.is_empty() { vec![Row::default()] } else { rows(value, Style::new()) };
        let has_own_row = width(name) > column;
        let mut lines = if has_own_row { wrap_all(&rows(name, crate::style::DIM), cells) } else { Vec::new() };
        let name_column = pad(if has_own_row { "" } else { name }, column) + "  ";
        lines.extend(wrap_with_marker(span(name_column, crate::style::DIM), &value, cells));
        lines
    };
    pairs.iter().flat_map(|(name, value)| entry(name.as_ref(), value.as_ref())).collect()
}

/// Returns the first line of `text` that is not blank, with an ellipsis after it if more lines follow.
pub fn first_line(text: &str) -> String {
    match text.trim().split_once('\n') {
        Some((first, _)) => format!("{} …", first.trim_end()),
        None => text.trim().to_owned(),
    }
}

/// `row` with `style` laid over each match of `query`, which must be in lower case.
pub fn highlight_matches(row: Row, query: &str, style: Style) -> Row {
    if query.is_empty() {
        return row;
    }
    let shown = printable(&row.to_string()).to_ascii_lowercase();
    shown.match_indices(query).fold(row, |row, (start, _)| restyle(&row, start..start + query.len(), style))
}

/// `row` with `style` laid over the bytes of its printable text in `range`.
pub fn restyle(row: &Row, range: Range<usize>, style: Style) -> Row {
    let flat = FlatRow::new(row);
    let mut styled = flat.slice(0..range.start);
    styled.extend(flat.slice(range.clone()).spans.into_iter().map(|span| span.patch_style(style)));
    styled.extend(flat.slice(range.end..flat.text.len()).spans);
    styled
}

/// These bytes of the printable text of `row`, with their styles.
pub fn slice(row: &Row, range: Range<usize>) -> Row {
    FlatRow::new(row).slice(range)
}

/// A row as one printable string and the styles of its parts. Wrapping needs this, since a word can run across spans.
struct FlatRow {
    text: String,
    styles: Vec<(Range<usize>, Style)>,
    row_style: Style,
}

impl FlatRow {
    fn new(row: &Row) -> Self {
        let mut flat = FlatRow { text: String::new(), styles: Vec::new(), row_style: row.style };
        for span in &row.spans {
            for (index, between_tabs) in span.content.split('\t').enumerate() {
                if index > 0 {
                    flat.push("\t", span.style.patch(marks::TAB));
                }
                flat.push(between_tabs, span.style);
            }
        }
        flat
    }

    fn push(&mut self, text: &str, style: Style) {
        let start = self.text.len();
        self.text.push_str(&printable(text));
        self.styles.push((start..self.text.len(), style));
    }

    /// Returns these bytes of the text as a row, with their styles.
    fn slice(&self, range: Range<usize>) -> Row {
        let first = self.styles.partition_point(|(part, _)| part.end <= range.start);
        let touched = self.styles[first..].iter().take_while(|(part, _)| part.start < range.end);
        let spans = touched.filter_map(|(part, style)| {
            let text = self.text.get(part.start.max(range.start)..part.end.min(range.end))?;
            (!text.is_empty()).then(|| span(text.to_owned(), *style))
        });
        spans.collect::<Row>().style(self.row_style)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::style::PLAIN;

    fn wrapped(text: &str, cells: usize) -> Vec<String> {
        wrap(&row(text.to_owned(), PLAIN), cells).iter().map(Row::to_string).collect()
    }

    #[test]
    fn rows_end_between_words_or_wide_characters() {
        assert_eq!(wrapped("one two three", 7), ["one two", "three"]);
        assert_eq!(wrapped("abcdefgh", 3), ["abc", "def", "gh"]);
        assert_eq!(wrapped("你好世界。再见", 8), ["你好世", "界。再见"]);
        assert_eq!(wrapped("", 8), [""]);
    }

    #[test]
    fn control_characters_are_shown() {
        assert_eq!(printable("a\x1b]0;x\x07\u{9b}\u{202e}"), "a␛]0;x␇��");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn wrapping_fits_and_loses_only_spaces(text in "(a|bc| |你|。|👩‍💻|e\u{301}|\t|\x1b){0,60}", cells in 2usize..30) {
            let rows = wrapped(&text, cells);
            prop_assert!(rows.iter().all(|row| width(row) <= cells), "{rows:?}");
            prop_assert_eq!(rows.concat().replace(' ', ""), printable(&text).replace(' ', ""));
            prop_assert!(spans_width(&truncate(&row(text, PLAIN), cells).spans) <= cells);
        }
    }
}

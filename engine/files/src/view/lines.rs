//! Formats one bounded page of lines from a stream of any size, with a note on how to get the next page.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use mcode_host::text::head;
use mcode_secrets::{MaskedReader, Secrets};

use super::Window;

const DEFAULT_LINES: u64 = 2000;
/// A longer line is cut, unless it is the only line asked for.
const MAX_LINE_BYTES: usize = 2000;
/// Masking starts this far above the page, which may open in the middle of a private key.
const MASKED_LINES_ABOVE: u64 = 120;

#[derive(Clone, Copy)]
pub struct Style {
    numbered: bool,
    /// Whether to read to the end, to say how many lines there are.
    counted: bool,
}

impl Style {
    pub const FILE: Self = Self { numbered: true, counted: true };
    pub const HUGE_FILE: Self = Self { numbered: true, counted: false };
    pub const PLAIN: Self = Self { numbered: false, counted: true };
}

/// Returns the lines of `text` that `window` selects, with secrets masked. `text` must be UTF-8.
pub fn page(text: impl Read, window: &Window, style: Style, secrets: Secrets) -> io::Result<String> {
    let mut text = BufReader::with_capacity(64 << 10, text);
    let first = window.offset.unwrap_or(1).max(1);
    let limit = window.limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES);
    let mut column = window.column.unwrap_or(1).max(1);
    let mut width = if limit == 1 || column > 1 { window.max_bytes } else { MAX_LINE_BYTES };
    let mut last = skip_lines(&mut text, (first - 1).saturating_sub(MASKED_LINES_ABOVE))?;
    let mut text = MaskedReader::new(text, secrets);
    last += skip_lines(&mut text, first - 1 - last)?;
    if text.fill_buf()?.is_empty() {
        return Ok(match last {
            0 => "[The file is empty.]".into(),
            _ => format!("[There is no line {first}: the last is {last}.]"),
        });
    }
    let mut page = String::new();
    while last + 1 - first < limit && !text.fill_buf()?.is_empty() {
        if !page.is_empty() && page.len() + width > window.max_bytes {
            break;
        }
        last += 1;
        if style.numbered {
            let _ = write!(page, "{last}|");
        }
        if let Some(next) = push_line(&mut text, column - 1, width, &mut page)? {
            let _ = write!(page, " [Line cut. Read on with offset={last} column={}.]", next + 1);
        }
        page.push('\n');
        column = 1;
        width = MAX_LINE_BYTES;
    }
    text.stop_masking();
    if text.fill_buf()?.is_empty() {
        page.pop();
    } else {
        let total =
            if style.counted { format!(" of {}", last + skip_lines(&mut text, u64::MAX)?) } else { String::new() };
        let _ = write!(page, "[Lines {first}-{last}{total}. Read on with offset={}.]", last + 1);
    }
    Ok(page)
}

/// Skips up to `count` lines, and returns how many it skipped. A last line with no newline counts.
fn skip_lines(text: &mut impl BufRead, count: u64) -> io::Result<u64> {
    let mut skipped = 0;
    let mut unended = false;
    while skipped < count {
        let buffer = text.fill_buf()?;
        let Some(&last_byte) = buffer.last() else { return Ok(skipped + u64::from(unended)) };
        let ends = memchr::memchr_iter(b'\n', buffer).count() as u64;
        let len = buffer.len();
        if skipped + ends < count {
            skipped += ends;
            unended = last_byte != b'\n';
            text.consume(len);
        } else {
            for _ in skipped..count {
                text.skip_until(b'\n')?;
            }
            break;
        }
    }
    Ok(count)
}

/// Consumes one line, and appends to `page` at most `width` bytes of it, starting at byte `from`.
///
/// Returns the byte offset at which the line was cut, or `None` if all the rest of it was appended.
fn push_line(text: &mut impl BufRead, from: u64, width: usize, page: &mut String) -> io::Result<Option<u64>> {
    let mut passed = 0;
    loop {
        let buffer = text.fill_buf()?;
        let wanted = buffer.len().min(usize::try_from(from.saturating_sub(passed)).unwrap_or(usize::MAX));
        let inside_character = buffer.first().is_some_and(|byte| byte & 0xC0 == 0x80);
        let step = memchr::memchr(b'\n', &buffer[..wanted]).unwrap_or(wanted).max(usize::from(inside_character));
        if step == 0 {
            break;
        }
        text.consume(step);
        passed += step as u64;
    }
    let mut bytes = Vec::new();
    // The extra bytes complete a character or a line ending that starts within the width.
    text.take(width as u64 + 4).read_until(b'\n', &mut bytes)?;
    let line = String::from_utf8_lossy(&bytes);
    let line = match line.strip_suffix('\n') {
        Some(ended) => ended.strip_suffix('\r').unwrap_or(ended),
        None => {
            text.skip_until(b'\n')?;
            &*line
        }
    };
    let shown = head(line, width);
    page.push_str(shown);
    Ok((shown.len() < line.len()).then_some(passed + shown.len() as u64))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str, offset: u64, limit: u64) -> String {
        let window = Window { offset: Some(offset), limit: Some(limit), max_bytes: 10_000, ..Window::default() };
        page(text.as_bytes(), &window, Style::FILE, Secrets::default()).unwrap()
    }

    #[test]
    fn a_page_says_what_follows_it() {
        assert_eq!(shown("a\r\nb\n\nd", 0, 0), "1|a\n2|b\n3|\n4|d");
        assert_eq!(shown("a\nb\nc\nd", 2, 2), "2|b\n3|c\n[Lines 2-3 of 4. Read on with offset=4.]");
        assert_eq!(shown("a\nb", 3, 1), "[There is no line 3: the last is 2.]");
        assert_eq!(shown("a\nb\n", u64::MAX, u64::MAX), format!("[There is no line {}: the last is 2.]", u64::MAX));
        assert_eq!(shown("", 1, 1), "[The file is empty.]");
    }

    proptest! {
        #![proptest_config(crate::seeded_config())]

        #[test]
        fn following_the_cuts_gives_back_the_whole_line(line in "[a中😀]{0,40}", max_bytes in 4..20_usize) {
            let text = format!("first\n{line}\r\n");
            let mut column = Some(1);
            let mut joined = String::new();
            while column.is_some() {
                let window = Window { offset: Some(2), limit: Some(1), column, max_bytes, pages: None };
                let page = page(text.as_bytes(), &window, Style::PLAIN, Secrets::default()).unwrap();
                let (part, rest) = page.split_once(" [Line cut. Read on with offset=2 column=").unwrap_or((&page, ""));
                prop_assert!(part.len() <= max_bytes);
                joined.push_str(part);
                column = rest.trim_end_matches(".]").parse().ok();
            }
            prop_assert_eq!(joined, line);
        }
    }
}

//! Private keys in PEM, OpenSSH and PGP armour.
//!
//! Each line of a key is a secret of its own. So line numbers, diff marks, indentation and quotes around the lines stay.

use memchr::memmem;

use super::values::is_random;
use super::{contains, run_length};
use crate::Span;

const MAX_KEY_BYTES: usize = 16 << 10;
/// A shorter run of base64 is a key's last line, or no part of it.
const MIN_LINE_BYTES: usize = 40;
/// Room between two lines for a path and a line number, or for the headers of an encrypted key.
const MAX_GAP_BYTES: usize = 240;
const DASHES: &[u8] = b"-----";

/// The lines of the key whose first or last marker is at `at`. One marker is enough, as output may be cut.
pub fn at_marker(text: &[u8], at: usize) -> Vec<Span> {
    let label_start = at + run_length(&text[at..], |byte| byte == b'-');
    let label_end = label_start + run_length(&text[label_start..], |byte| byte.is_ascii_uppercase() || byte == b' ');
    let label = &text[label_start..label_end];
    if !contains(label, "PRIVATE KEY") {
        return Vec::new();
    }
    if label.starts_with(b"BEGIN") {
        let start = label_end + run_length(&text[label_end..], |byte| byte == b'-');
        let limit = text.len().min(start + MAX_KEY_BYTES);
        let end = memmem::find(&text[start..limit], DASHES).map_or(limit, |found| start + found);
        let mut reached = start;
        let is_near = |line: &Span| line.start - std::mem::replace(&mut reached, line.end) <= MAX_GAP_BYTES;
        return lines_in(text, start..end).into_iter().take_while(is_near).collect();
    }
    let limit = at.saturating_sub(MAX_KEY_BYTES);
    let start = memmem::rfind(&text[limit..at], DASHES).map_or(limit, |found| limit + found);
    let mut reached = at;
    let is_near = |line: &Span| std::mem::replace(&mut reached, line.start) - line.end <= MAX_GAP_BYTES;
    lines_in(text, start..at).into_iter().rev().take_while(is_near).collect()
}

/// The long runs of base64 in `body`, and the short one that ends them.
fn lines_in(text: &[u8], body: Span) -> Vec<Span> {
    let mut lines: Vec<Span> = Vec::new();
    let mut at = body.start;
    while at < body.end {
        let length = run_length(&text[at..body.end], |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        if length == 0 {
            // The letter of an escaped line break is no part of the next line.
            at += if text[at] == b'\\' { 2 } else { 1 };
            continue;
        }
        let mut run = at..at + length;
        at = run.end;
        // In a diff, a plus sign before a line of the usual width is the diff's own.
        if text[run.start] == b'+' && [65, 71, 77].contains(&length) {
            run.start += 1;
        }
        let bytes = &text[run.clone()];
        let ends_line = text.get(run.end).is_none_or(|byte| b"\r\n\\\"' -".contains(byte));
        let is_line = bytes.len() >= MIN_LINE_BYTES && (is_random(bytes, 0) || contains(bytes, "AAAA"));
        let follows_line =
            lines.last().is_some_and(|line| line.len() >= MIN_LINE_BYTES && run.start - line.end <= MAX_GAP_BYTES);
        let is_word = bytes[1..].iter().all(u8::is_ascii_lowercase) || bytes.iter().all(u8::is_ascii_digit);
        if is_line || (follows_line && ends_line && bytes.len() >= 4 && !is_word) {
            lines.push(run);
        }
    }
    lines
}

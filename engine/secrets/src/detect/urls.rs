//! Passwords and tokens before the `@` of a URL.

use super::values::{is_random, is_sample, is_stand_in};
use super::{Detector, run_length};
use crate::Span;

const MAX_AUTHORITY_BYTES: usize = 1024;
const MIN_PASSWORD_BYTES: usize = 6;

/// The secrets in the URL whose authority begins at `start`.
pub fn credentials(detector: Detector, text: &[u8], start: usize) -> Vec<Span> {
    let rest = &text[start..text.len().min(start + MAX_AUTHORITY_BYTES)];
    let url = &rest[..run_length(rest, |byte| !byte.is_ascii_whitespace() && !b"\"'`<>\\".contains(&byte))];
    let Some(first_at) = memchr::memchr(b'@', url) else { return Vec::new() };
    // People leave an `@` or a `/` in a password unescaped.
    let host_end = first_at + run_length(&url[first_at..], |byte| !b"/?,".contains(&byte));
    let end = memchr::memrchr(b'@', &url[..host_end]).unwrap_or(first_at);
    let user = &url[..memchr::memchr(b':', &url[..end]).unwrap_or(end)];
    let password = url.get(user.len() + 1..end).unwrap_or_default();
    let digits = run_length(password, |byte| byte.is_ascii_digit());
    let is_port = password.get(digits).is_some_and(|byte| b"/?#,".contains(byte));
    if is_port || user.iter().any(|byte| b"/?#[".contains(byte)) {
        return Vec::new();
    }
    let mut found = Vec::new();
    if is_random(user, 20) {
        found.push(start..start + user.len());
    }
    let is_plausible = password.len() >= MIN_PASSWORD_BYTES && password != user && !is_made_up(password, &url[end..]);
    let is_expected = detector.is_credentials || detector.weak_values.contains(password);
    if (is_plausible || is_expected) && !is_stand_in(password) {
        found.push(start + user.len() + 1..start + end);
    }
    found
}

/// Manuals and tests of URL parsers are full of passwords that only say that they are one.
fn is_made_up(password: &[u8], host: &[u8]) -> bool {
    let is_words = !password.iter().any(u8::is_ascii_digit);
    let has_no_host = run_length(&host[1..], |byte| !b":/".contains(&byte)) <= 1;
    let is_punctuation = password.iter().filter(|byte| !byte.is_ascii_alphanumeric()).count() * 3 > password.len() + 6;
    has_no_host || is_punctuation || (is_words && is_sample(password))
}

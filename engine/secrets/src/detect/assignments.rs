//! Values that follow the name of a secret: `NAME=value`, `"name": "value"`, `<name>value`, `--name value`.

use super::names::{self, Kind};
use super::values::{is_mixed, is_random, is_sample, is_seed_phrase, is_stand_in, percent_in_words};
use super::{Detector, contains, is_among, run_length, run_length_back};
use crate::Span;

const MAX_NAME_BYTES: usize = 80;
/// How far back a line is searched for the command or the keyword that it belongs to.
const MAX_LOOK_BACK: usize = 200;
const MIN_VALUE_BYTES: usize = 4;
const MIN_RANDOM_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `NAME=value`, as `env` and `.env` have it. Source code rarely does.
    Variable,
    Quoted,
    /// In source code this is an expression, so the value must not look like one.
    Bare,
    /// Bare, and punctuated as an argument, a statement or a type is.
    Expression,
}

/// The secret that is assigned by the `=`, `:` or `>` at `at`.
pub fn at_separator(detector: Detector, text: &[u8], at: usize) -> Option<Span> {
    let value_start = match &text[at..] {
        [b'=', b'>', ..] | [b':', b'=', ..] => at + 2,
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        _ => at + 1,
    };
    let mut name = name_before(text, at)?;
    if text[at] == b'>' && !text[..name.start].ends_with(b"<") {
        return None;
    }
    // The name comes one word earlier in `KEY: &str = …`, and in `name: KEY` with `value: …`.
    if matches!(&text[name.clone()], b"value" | b"Value" | b"str" | b"string" | b"String") {
        name = word_before(text, name.start);
    }
    let written = &text[name.clone()];
    if !detector.is_credentials && !names::may_be_secret(written) {
        return None;
    }
    // Test runners report `PASS: name`.
    if matches!(written, b"PASS" | b"XPASS" | b"Pass") && text[at] == b':' {
        return None;
    }
    let is_tight = name.end == at && text[at] == b'=' && text.get(value_start) != Some(&b' ');
    let is_variable = is_tight && !written.iter().any(u8::is_ascii_lowercase);
    let fills_line = detector.is_credentials && text[at] != b'>' && starts_line(text, name.start);
    let (value, form) = value_at(text, value_start, is_variable, fills_line)?;
    let value = without_scheme(text, value, written);
    is_secret(detector, names::classify(written), &text[value.clone()], form).then_some(value)
}

/// The secret that follows `word` and a space: an HTTP scheme, a command's option, or a line of `.netrc`.
pub fn after_word(detector: Detector, text: &[u8], word: Span) -> Option<Span> {
    let before = &text[..word.start];
    let line = || line_before(text, word.start);
    if text.get(word.end) != Some(&b' ') {
        return None;
    }
    let mut start = word.end;
    let kind = match &text[word.clone()] {
        b"Bearer" | b"bearer" => Kind::Token,
        b"password" if contains(line(), "login ") || is_netrc_line(text, &word) => Kind::Password,
        b"u" | b"user" if before.ends_with(b"-") && contains(line(), "curl ") => {
            start += 1 + run_length(&text[start + 1..], |byte| byte != b':' && !byte.is_ascii_whitespace());
            start += usize::from(text.get(start) == Some(&b':'));
            Kind::Password
        }
        _ if before.ends_with(b"-") => {
            let option = &text[name_before(text, word.end)?];
            if !option.starts_with(b"--") {
                return None;
            }
            names::classify(option)
        }
        _ => return None,
    };
    let (value, form) = value_at(text, start, false, false)?;
    is_secret(detector, kind, &text[value.clone()], form).then_some(value)
}

/// The secret in a call such as `define('DB_PASSWORD', '…')`, whose comma is at `at`.
pub fn after_constant(detector: Detector, text: &[u8], at: usize) -> Option<Span> {
    let [.., quote @ (b'"' | b'\'')] = &text[..at] else { return None };
    let name = name_before(text, at)?;
    let written = &text[name.clone()];
    let is_first_argument = text[..name.start].strip_suffix(&[*quote])?.trim_ascii_end().ends_with(b"(");
    if !is_first_argument || written.iter().any(u8::is_ascii_lowercase) || !names::may_be_secret(written) {
        return None;
    }
    let (value, form) = value_at(text, at + 1, false, false)?;
    let is_found = form == Form::Quoted && is_secret(detector, names::classify(written), &text[value.clone()], form);
    is_found.then_some(value)
}

/// The password that MySQL's clients take directly after the `-p` at `at`.
pub fn in_mysql_option(detector: Detector, text: &[u8], at: usize) -> Option<Span> {
    if !text[..at].ends_with(b" ") || text.get(at + 2)?.is_ascii_whitespace() {
        return None;
    }
    let line = line_before(text, at);
    if !["mysql ", "mysqldump ", "mysqladmin ", "mariadb "].iter().any(|client| contains(line, client)) {
        return None;
    }
    let (value, form) = value_at(text, at + 2, false, false)?;
    is_secret(detector, Kind::Password, &text[value.clone()], form).then_some(value)
}

fn is_secret(detector: Detector, kind: Kind, value: &[u8], form: Form) -> bool {
    let is_named = matches!(kind, Kind::Password | Kind::Token);
    if is_named && detector.weak_values.contains(value) {
        return true;
    }
    if detector.is_credentials {
        return is_secret_setting(kind, value);
    }
    if form == Form::Variable {
        let has_spaces = value.iter().any(u8::is_ascii_whitespace);
        let is_long_enough = value.len() >= if is_mixed(value) { 6 } else { 12 };
        return is_long_enough
            && !has_spaces
            && !is_code(value)
            && kind != Kind::Other
            && is_secret_setting(kind, value);
    }
    let looks_secret = match kind {
        Kind::Password if is_mixed(value) => value.len() >= 8 && value.iter().all(u8::is_ascii_graphic),
        Kind::Password => is_random(value, 12) && percent_in_words(value) < 40,
        Kind::Token | Kind::Auth => is_random(value, MIN_RANDOM_BYTES),
        Kind::Doubtful | Kind::Setting | Kind::Other => false,
    };
    let is_literal = match form {
        Form::Variable | Form::Quoted => true,
        Form::Bare => !is_code(value) && !is_identifier(kind, value),
        Form::Expression => is_random(value, 20) && percent_in_words(value) < 25 && !is_code(value),
    };
    looks_secret && is_literal && !is_stand_in(value) && !is_sample(value)
}

/// Whether the value of a variable, or of a line of a credential file, is a secret.
pub fn is_secret_setting(kind: Kind, value: &[u8]) -> bool {
    let is_number = value.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
    let has_both_cases = value.iter().any(u8::is_ascii_uppercase) && value.iter().any(u8::is_ascii_lowercase);
    let looks_secret = match kind {
        Kind::Password => value.len() >= MIN_VALUE_BYTES,
        Kind::Token => value.len() >= if is_number { 12 } else { 6 },
        Kind::Auth => value.len() >= 12 && (is_mixed(value) || has_both_cases),
        Kind::Doubtful | Kind::Other if is_seed_phrase(value) => true,
        Kind::Doubtful => {
            is_random(value, 12) || (value.len() >= 20 && is_mixed(value) && percent_in_words(value) < 60)
        }
        Kind::Other => has_both_cases && is_random(value, 32) && !value.contains(&b':'),
        Kind::Setting => false,
    };
    looks_secret && !is_stand_in(value)
}

/// A call, an index, a reference, or a name that starts with a word and goes on with `.` or `_`.
fn is_code(value: &[u8]) -> bool {
    let name_bytes = run_length(value, |byte| byte.is_ascii_alphanumeric() || b"_.:".contains(&byte));
    let (name, rest) = value.split_at(name_bytes);
    let is_call = matches!(rest.first(), Some(b'(' | b'[' | b'{'));
    let is_reference = match value {
        [b'&' | b'*' | b'!' | b'@', target @ ..] => !is_random(target, 8),
        _ => value.starts_with(b"$") || value.starts_with(b"<"),
    };
    let is_dotted = name.contains(&b'.') || contains(name, "::");
    let is_arithmetic = (value.starts_with(b"0x") && value.len() < 20) || contains(rest, "++,");
    let is_surely_random = is_random(value, 24) && percent_in_words(value) < 30;
    (is_call || is_reference || is_dotted || is_arithmetic) && !is_surely_random
}

/// Whether `value` is the name of the variable or the type that holds a secret of this `kind`.
fn is_identifier(kind: Kind, value: &[u8]) -> bool {
    let has_underscore_only = value.contains(&b'_') && value.iter().all(|&byte| is_name_byte(byte));
    let names_a_key = kind != Kind::Password && (contains(value, "key") || contains(value, "token"));
    (has_underscore_only || names_a_key) && percent_in_words(value) >= 30
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// The name that ends before `at`, apart from spaces and its closing quote.
fn name_before(text: &[u8], at: usize) -> Option<Span> {
    let is_closing = |byte| matches!(byte, b' ' | b'\t' | b'"' | b'\'' | b'\\' | b']');
    let end = at - run_length_back(&text[..at], MAX_NAME_BYTES, is_closing);
    let mut start = end - run_length_back(&text[..end], MAX_NAME_BYTES, is_name_byte);
    if text[..start].ends_with(b"\\") && text.get(start) == Some(&b'n') {
        start += 1;
    }
    (start < end).then_some(start..end)
}

/// The word before `at`, past any punctuation and line number.
fn word_before(text: &[u8], at: usize) -> Span {
    let end = at - run_length_back(&text[..at], MAX_NAME_BYTES, |byte| !byte.is_ascii_alphabetic());
    end - run_length_back(&text[..end], MAX_NAME_BYTES, is_name_byte)..end
}

fn line_before(text: &[u8], at: usize) -> &[u8] {
    &text[at - run_length_back(&text[..at], MAX_LOOK_BACK, |byte| byte != b'\n')..at]
}

fn starts_line(text: &[u8], at: usize) -> bool {
    let before = &text[..at - run_length_back(&text[..at], MAX_LOOK_BACK, |byte| byte == b' ' || byte == b'\t')];
    before.is_empty() || before.ends_with(b"\n")
}

/// Whether the line has only the word `password` and one more.
fn is_netrc_line(text: &[u8], word: &Span) -> bool {
    let value_end = word.end + 1 + run_length(&text[word.end + 1..], |byte| !byte.is_ascii_whitespace());
    starts_line(text, word.start) && text.get(value_end).is_none_or(|byte| b"\r\n".contains(byte))
}

fn value_at(text: &[u8], at: usize, is_variable: bool, fills_line: bool) -> Option<(Span, Form)> {
    let mut start = at + run_length(&text[at..], |byte| byte == b' ' || byte == b'\t');
    let is_escaped = text.get(start) == Some(&b'\\');
    let quote = text.get(start + usize::from(is_escaped)).copied().filter(|byte| b"\"'".contains(byte));
    start += if quote.is_some() { 1 + usize::from(is_escaped) } else { 0 };
    let rest = &text[start..];
    let length = match quote {
        Some(quote) => quoted_length(rest, quote, is_escaped)?,
        None if fills_line => {
            let line = &rest[..run_length(rest, |byte| byte != b'\n')];
            line[..memchr::memmem::find(line, b" #").unwrap_or(line.len())].trim_ascii_end().len()
        }
        None => bare_length(rest, is_variable),
    };
    let form = match quote {
        _ if is_variable => Form::Variable,
        Some(_) => Form::Quoted,
        None if start > at && is_followed_by_code(&rest[length..]) => Form::Expression,
        None => Form::Bare,
    };
    (length >= MIN_VALUE_BYTES).then_some((start..start + length, form))
}

fn is_followed_by_code(rest: &[u8]) -> bool {
    let is_operator = matches!(rest, [b' ', b'=' | b'|' | b'{' | b'+' | b'?', ..] | [b' ', b'-', b'>', ..]);
    is_operator || rest.first().is_some_and(|byte| b",;)<".contains(byte))
}

/// Returns `None` if the string does not end on its line.
fn quoted_length(text: &[u8], quote: u8, is_escaped: bool) -> Option<usize> {
    let mut length = 0;
    while length < super::MAX_VALUE_BYTES {
        match *text.get(length)? {
            b'\n' => return None,
            b'\\' if is_escaped => return Some(length),
            b'\\' if text.get(length + 1) == Some(&quote) => length += 2,
            byte if byte == quote => return Some(length),
            _ => length += 1,
        }
    }
    None
}

fn bare_length(text: &[u8], is_variable: bool) -> usize {
    let endings: &[u8] = if is_variable { b"\"'`\\" } else { b"\"'`\\,;&<)}" };
    let value = &text[..run_length(text, |byte| byte.is_ascii_graphic() && !endings.contains(&byte))];
    value.len() - run_length_back(value, 2, |byte| b",;".contains(&byte))
}

/// The credentials in `Authorization: Basic …`, or else `value` itself.
fn without_scheme(text: &[u8], value: Span, name: &[u8]) -> Span {
    let scheme_end = value.start + run_length(&text[value.start..], |byte| byte.is_ascii_alphabetic());
    let has_scheme = is_among(&text[value.start..scheme_end], "bearer basic token apikey");
    if !has_scheme || text.get(scheme_end) != Some(&b' ') || names::classify(name) != Kind::Token {
        return value;
    }
    scheme_end + 1..scheme_end + 1 + bare_length(&text[scheme_end + 1..], false)
}

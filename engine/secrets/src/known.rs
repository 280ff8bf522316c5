//! The secrets whose values have been learned, and a search for them, whole or in part, in any text.
//!
//! The search uses an index of *grams*: runs of six bytes, each packed into a number.

use std::collections::{BTreeSet, HashSet};

use crate::Span;
use crate::detect::prefixes::common_prefix_length;
use crate::detect::values::{has_letters_and_others, is_random, percent_in_words};

/// A shorter value cannot be indexed.
const GRAM_BYTES: usize = 6;
/// A shorter part of a secret is not recognised.
const MIN_PART_BYTES: usize = 8;
/// A value that is shorter than this is masked only where it stands as a whole word.
const MIN_EMBEDDED_BYTES: usize = 12;
/// A part of this size is masked even if it reads as words.
const ALWAYS_REVEALING_BYTES: usize = 24;
/// A text reads as words once this much of it is in words.
const WORDS_PERCENT: usize = 60;
const FILTER_BITS: u32 = 18;
const MAX_CANDIDATES: usize = 64;
const MAX_WEAK_PASSWORDS: usize = 1024;
/// Secrets that were detected in ordinary text may fill the index only this far, which leaves room for those of
/// credential files.
const MAX_DETECTED_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct KnownSecrets {
    values: Vec<Box<[u8]>>,
    bytes: usize,
    /// Each item is a gram, the index in `values` of a value that contains it, and its offset in that value.
    grams: BTreeSet<(u64, u32, u32)>,
    /// A bit set with one bit for the hash of each indexed gram. It rules out most positions of a text with one
    /// multiplication.
    filter: Vec<u64>,
    /// See [`Detector::weak_passwords`](crate::detect::Detector::weak_passwords).
    pub weak_passwords: HashSet<Vec<u8>>,
}

impl KnownSecrets {
    /// Adds a secret from an environment variable or a credential file. One that is too short to be told from ordinary
    /// text is masked only where a password is expected.
    pub fn add(&mut self, value: &[u8]) {
        let min_bytes = if has_letters_and_others(value) { GRAM_BYTES } else { MIN_PART_BYTES };
        if value.len() >= min_bytes {
            self.index(value, MAX_BYTES);
        } else {
            self.add_weak_password(value);
        }
    }

    /// Adds a secret that also appears as something else in its file. Unless it is random, it is masked only where a
    /// password is expected.
    pub fn add_word_with_other_uses(&mut self, value: &[u8]) {
        if is_random(value, MIN_EMBEDDED_BYTES) {
            self.add(value);
        } else {
            self.add_weak_password(value);
        }
    }

    fn add_weak_password(&mut self, value: &[u8]) {
        if self.weak_passwords.len() < MAX_WEAK_PASSWORDS {
            self.weak_passwords.insert(value.to_vec());
        }
    }

    /// Adds a secret that was recognised in some text, if it cannot be mistaken for anything else.
    pub fn add_detected(&mut self, value: &[u8]) {
        let may_be_identifier = value.len() < 32 && percent_in_words(value) >= 30 && common_prefix_length(value) == 0;
        if is_random(value, MIN_EMBEDDED_BYTES) && !may_be_identifier {
            self.index(value, MAX_DETECTED_BYTES);
        }
    }

    pub fn count(&self) -> usize {
        self.values.len() + self.weak_passwords.len()
    }

    /// Adds `value` to the index, unless it is there already or the index would then exceed `max_bytes`.
    fn index(&mut self, value: &[u8], max_bytes: usize) {
        if self.bytes + value.len() > max_bytes || self.is_indexed(value) {
            return;
        }
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        // Only the first gram of a value made of words is indexed, because a part of it would be an ordinary word.
        let grams = if is_random(value, MIN_EMBEDDED_BYTES) { usize::MAX } else { 1 };
        for (offset, window) in value.windows(GRAM_BYTES).enumerate().take(grams) {
            let gram = gram_of(window);
            self.filter[filter_bit(gram) / 64] |= 1 << (filter_bit(gram) % 64);
            self.grams.insert((gram, self.values.len() as u32, offset as u32));
        }
        self.bytes += value.len();
        self.values.push(value.into());
    }

    fn is_indexed(&self, value: &[u8]) -> bool {
        let gram = gram_of(&value[value.len() - GRAM_BYTES..]);
        let first = gram_of(&value[..GRAM_BYTES]);
        self.values_with(gram).chain(self.values_with(first)).any(|(known, _)| known == value)
    }

    /// The values that have `gram`, each with its offset there.
    fn values_with(&self, gram: u64) -> impl Iterator<Item = (&[u8], usize)> {
        let entries = self.grams.range((gram, 0, 0)..=(gram, u32::MAX, u32::MAX)).take(MAX_CANDIDATES);
        entries.map(|&(_, index, offset)| (&*self.values[index as usize], offset as usize))
    }

    /// Appends to `found` each place where `text` has a known value, or enough of one to reveal it.
    pub fn find(&self, text: &[u8], found: &mut Vec<Span>) {
        if self.values.is_empty() {
            return;
        }
        let mut gram = 0;
        let mut found_until = 0;
        for (index, &byte) in text.iter().enumerate() {
            gram = ((gram << 8) | u64::from(byte)) & ((1 << (8 * GRAM_BYTES)) - 1);
            let bit = filter_bit(gram);
            let may_be_indexed = (self.filter[bit / 64] >> (bit % 64)) & 1 == 1;
            if !may_be_indexed || index < found_until || index + 1 < GRAM_BYTES {
                continue;
            }
            let matches = self
                .values_with(gram)
                .filter_map(|(value, offset)| extend_match(text, index + 1 - GRAM_BYTES, value, offset));
            if let Some(span) = matches.max_by_key(Span::len) {
                found_until = span.end;
                found.push(span);
            }
        }
    }

    /// Returns the span at the very end of `text` that is the start of a known value, if there is one.
    pub fn find_unfinished(&self, text: &[u8]) -> Option<Span> {
        let longest_start = |value: &[u8]| {
            (common_prefix_length(value) + GRAM_BYTES..value.len().min(128))
                .rfind(|&length| text.ends_with(&value[..length]))
        };
        let length = self.values.iter().filter_map(|value| longest_start(value)).max()?;
        let start = text.len() - length;
        let is_word = text[start + 1..].iter().all(u8::is_ascii_lowercase);
        (!is_word).then_some(start..text.len())
    }
}

/// `text` at `at` has the same gram as `value` at `offset`. Extends that match in both directions, and returns it if it
/// is the whole value or a large enough part to be worth masking.
fn extend_match(text: &[u8], at: usize, value: &[u8], offset: usize) -> Option<Span> {
    let before = text[..at].iter().rev().zip(value[..offset].iter().rev()).take_while(|(a, b)| a == b).count();
    let after = text[at..].iter().zip(&value[offset..]).take_while(|(a, b)| a == b).count();
    let span = at - before..at + after;
    if span.len() == value.len() {
        let neighbours = [text[..span.start].last(), text.get(span.end)];
        let is_whole_word = !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric);
        return (is_whole_word || value.len() >= MIN_EMBEDDED_BYTES).then_some(span);
    }
    let own_bytes = (offset + after).saturating_sub(common_prefix_length(value)).min(span.len());
    let part = &text[span.clone()];
    let is_varied = part.iter().filter(|&&byte| byte != part[part.len() / 2]).count() * 2 >= part.len();
    let is_long_and_not_words = own_bytes >= MIN_EMBEDDED_BYTES && percent_in_words(part) < WORDS_PERCENT;
    let is_revealing = is_random(part, 0) || is_long_and_not_words || own_bytes >= ALWAYS_REVEALING_BYTES;
    (own_bytes >= MIN_PART_BYTES && is_varied && is_revealing && part.is_ascii()).then_some(span)
}

fn gram_of(window: &[u8]) -> u64 {
    window.iter().fold(0, |gram, &byte| (gram << 8) | u64::from(byte))
}

/// Hashes a gram to its bit in `KnownSecrets::filter`.
fn filter_bit(gram: u64) -> usize {
    (gram.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - FILTER_BITS)) as usize
}

//! Secrets whose values are known, and so are found wherever they appear, whole or in part.

use std::collections::{BTreeSet, HashSet};

use crate::Span;
use crate::detect::shapes::shared_start;
use crate::detect::values::{is_mixed, is_random, percent_in_words};

/// Values are indexed by their runs of this many bytes, so none is shorter.
const GRAM: usize = 6;
/// A shorter part of a secret is not recognised.
const MIN_PART_BYTES: usize = 8;
/// A shorter value counts only as a whole word.
const MIN_EMBEDDED_BYTES: usize = 12;
const FILTER_BITS: u32 = 18;
const MAX_CANDIDATES: usize = 64;
const MAX_WEAK_VALUES: usize = 1024;
/// Secrets met in passing may fill the index this far, which leaves room for those of credential files.
const MAX_SEEN_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Known {
    values: Vec<Box<[u8]>>,
    bytes: usize,
    /// A gram, the index of a value that has it, and where.
    grams: BTreeSet<(u64, u32, u32)>,
    /// A bit for the hash of each gram, so that most bytes of a text cost one multiplication.
    filter: Vec<u64>,
    /// See [`Detector::weak_values`](crate::detect::Detector::weak_values).
    pub weak_values: HashSet<Vec<u8>>,
}

impl Known {
    /// Adds a secret from a variable or a credential file. `is_ordinary` says that the same word has other uses there.
    pub fn add(&mut self, value: &[u8], is_ordinary: bool) {
        let is_distinctive = value.len() >= if is_mixed(value) { GRAM } else { MIN_PART_BYTES };
        if is_distinctive && (!is_ordinary || is_random(value, MIN_EMBEDDED_BYTES)) {
            self.index(value, MAX_BYTES);
        } else if self.weak_values.len() < MAX_WEAK_VALUES {
            self.weak_values.insert(value.to_vec());
        }
    }

    /// Adds a secret that was recognised in some text, if it cannot be mistaken for anything else.
    pub fn add_seen(&mut self, value: &[u8]) {
        let may_be_identifier = value.len() < 32 && percent_in_words(value) >= 30 && shared_start(value) == 0;
        if is_random(value, MIN_EMBEDDED_BYTES) && !may_be_identifier {
            self.index(value, MAX_SEEN_BYTES);
        }
    }

    pub fn count(&self) -> usize {
        self.values.len() + self.weak_values.len()
    }

    fn index(&mut self, value: &[u8], max_bytes: usize) {
        if self.bytes + value.len() > max_bytes || self.has(value) {
            return;
        }
        self.filter.resize(1 << (FILTER_BITS - 6), 0);
        // A part of a value made of words is just a word.
        let grams = if is_random(value, MIN_EMBEDDED_BYTES) { usize::MAX } else { 1 };
        for (offset, window) in value.windows(GRAM).enumerate().take(grams) {
            let gram = gram_of(window);
            self.filter[slot(gram) / 64] |= 1 << (slot(gram) % 64);
            self.grams.insert((gram, self.values.len() as u32, offset as u32));
        }
        self.bytes += value.len();
        self.values.push(value.into());
    }

    fn has(&self, value: &[u8]) -> bool {
        let gram = gram_of(&value[value.len() - GRAM..]);
        let first = gram_of(&value[..GRAM]);
        self.holders(gram).chain(self.holders(first)).any(|(known, _)| known == value)
    }

    /// The values that have `gram`, each with its offset there.
    fn holders(&self, gram: u64) -> impl Iterator<Item = (&[u8], usize)> {
        let entries = self.grams.range((gram, 0, 0)..=(gram, u32::MAX, u32::MAX)).take(MAX_CANDIDATES);
        entries.map(|&(_, index, offset)| (&*self.values[index as usize], offset as usize))
    }

    pub fn find(&self, text: &[u8], found: &mut Vec<Span>) {
        if self.values.is_empty() {
            return;
        }
        let mut gram = 0;
        let mut found_until = 0;
        for (index, &byte) in text.iter().enumerate() {
            gram = ((gram << 8) | u64::from(byte)) & ((1 << (8 * GRAM)) - 1);
            let slot = slot(gram);
            if (self.filter[slot / 64] >> (slot % 64)) & 1 == 0 || index < found_until || index + 1 < GRAM {
                continue;
            }
            let matches =
                self.holders(gram).filter_map(|(value, offset)| extend(text, index + 1 - GRAM, value, offset));
            if let Some(span) = matches.max_by_key(Span::len) {
                found_until = span.end;
                found.push(span);
            }
        }
    }

    /// The start of a known value at the very end of `text`.
    pub fn find_unfinished(&self, text: &[u8]) -> Option<Span> {
        let longest_start = |value: &[u8]| {
            (shared_start(value) + GRAM..value.len().min(128)).rfind(|&length| text.ends_with(&value[..length]))
        };
        let length = self.values.iter().filter_map(|value| longest_start(value)).max()?;
        let start = text.len() - length;
        let is_word = text[start + 1..].iter().all(u8::is_ascii_lowercase);
        (!is_word).then_some(start..text.len())
    }
}

/// What `text` at `at` has in common with `value` at `offset`, if that gives the value away.
fn extend(text: &[u8], at: usize, value: &[u8], offset: usize) -> Option<Span> {
    let before = text[..at].iter().rev().zip(value[..offset].iter().rev()).take_while(|(a, b)| a == b).count();
    let after = text[at..].iter().zip(&value[offset..]).take_while(|(a, b)| a == b).count();
    let span = at - before..at + after;
    if span.len() == value.len() {
        let neighbours = [text[..span.start].last(), text.get(span.end)];
        let is_whole_word = !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric);
        return (is_whole_word || value.len() >= MIN_EMBEDDED_BYTES).then_some(span);
    }
    let own_bytes = (offset + after).saturating_sub(shared_start(value)).min(span.len());
    let part = &text[span.clone()];
    let is_varied = part.iter().filter(|&&byte| byte != part[part.len() / 2]).count() * 2 >= part.len();
    let is_telling =
        is_random(part, 0) || (own_bytes >= MIN_EMBEDDED_BYTES && percent_in_words(part) < 60) || own_bytes >= 24;
    (own_bytes >= MIN_PART_BYTES && is_varied && is_telling && part.is_ascii()).then_some(span)
}

fn gram_of(window: &[u8]) -> u64 {
    window.iter().fold(0, |gram, &byte| (gram << 8) | u64::from(byte))
}

fn slot(gram: u64) -> usize {
    (gram.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - FILTER_BITS)) as usize
}

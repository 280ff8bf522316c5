//! Comparing and merging files by lines of bytes. Nothing is decoded, so any encoding and line ending comes out as it
//! went in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use mcode_host::charset::Charset;
use similar::{Algorithm, DiffTag};

/// After this, the comparison settles for larger edits than are necessary.
const MAX_DIFF_TIME: Duration = Duration::from_millis(500);

/// A text file as lines, each with its ending.
pub struct Text<'a> {
    pub charset: Charset,
    pub lines: Vec<&'a [u8]>,
    /// A line feed in this encoding. It has two bytes in UTF-16.
    line_feed: Vec<u8>,
    is_ascii: bool,
}

/// The lines `old` of one text become the lines `new` of another.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl<'a> Text<'a> {
    /// Returns `None` for a binary file.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let charset = Charset::of(bytes)?;
        let mut line_feed = Vec::new();
        charset.encode("\n", &mut line_feed).ok()?;
        let lines = match line_feed[..] {
            [byte] => bytes.split_inclusive(|it| *it == byte).collect(),
            _ => split_after_units(bytes, &line_feed),
        };
        Some(Self { charset, lines, line_feed, is_ascii: bytes.is_ascii() })
    }

    /// Returns whether lines of the two can stand in one file. The guess of a legacy encoding may change with an edit,
    /// so two such encodings count as one.
    pub fn mixes_with(&self, other: &Self) -> bool {
        let is_utf8 = |text: &Self| text.charset.encoding == Charset::UTF_8.encoding;
        self.line_feed == other.line_feed && (self.is_ascii || other.is_ascii || is_utf8(self) == is_utf8(other))
    }

    pub fn lacks_final_line_feed(&self) -> bool {
        self.lines.last().is_some_and(|line| !line.ends_with(&self.line_feed))
    }

    /// Returns the text of a line, without the byte order mark and the line feed.
    pub fn decode(&self, index: usize) -> Cow<'a, str> {
        let line = &self.lines[index][if index == 0 { self.charset.bom_len } else { 0 }..];
        self.charset.encoding.decode_without_bom_handling(line.strip_suffix(&self.line_feed[..]).unwrap_or(line)).0
    }
}

/// Splits after each `unit` that starts at a multiple of its length.
fn split_after_units<'a>(bytes: &'a [u8], unit: &[u8]) -> Vec<&'a [u8]> {
    let mut lines = Vec::new();
    let mut start = 0;
    for (index, _) in bytes.chunks(unit.len()).enumerate().filter(|(_, chunk)| *chunk == unit) {
        let end = (index + 1) * unit.len();
        lines.push(&bytes[start..end]);
        start = end;
    }
    if start < bytes.len() {
        lines.push(&bytes[start..]);
    }
    lines
}

/// Returns the edits that turn `old` into `new`, in order and with at least one equal line between any two.
pub fn edits<'a>(old: &Text<'a>, new: &Text<'a>) -> Vec<Edit> {
    // Numbers compare much faster than lines.
    let mut numbers = HashMap::with_capacity(old.lines.len().max(new.lines.len()));
    let mut number = |line: &&'a [u8]| {
        let next = numbers.len();
        *numbers.entry(*line).or_insert(next)
    };
    let old: Vec<_> = old.lines.iter().map(&mut number).collect();
    let new: Vec<_> = new.lines.iter().map(&mut number).collect();
    let deadline = Some(Instant::now() + MAX_DIFF_TIME);

    let mut edits: Vec<Edit> = Vec::new();
    let mut step = Edit { old: 0..0, new: 0..0 };
    for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        step.old = step.old.end..step.old.end + operation.old_range().len();
        step.new = step.new.end..step.new.end + operation.new_range().len();
        match edits.last_mut() {
            _ if operation.tag() == DiffTag::Equal => {}
            Some(last) if last.old.end == step.old.start => last.extend_to(&step),
            _ => edits.push(step.clone()),
        }
    }
    edits
}

impl Edit {
    pub fn extend_to(&mut self, later: &Self) {
        self.old.end = later.old.end;
        self.new.end = later.new.end;
    }
}

/// Some lines of a text, and the lines to put in their place.
pub type Replacement<'a> = (Range<usize>, &'a [&'a [u8]]);

/// Returns the bytes of `text` with `replacements`, which are in order and do not overlap.
pub fn splice<'a>(text: &Text, replacements: impl IntoIterator<Item = Replacement<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut next = 0;
    for (range, lines) in replacements {
        bytes.extend(text.lines[next..range.start].concat());
        bytes.extend(lines.concat());
        next = range.end;
    }
    bytes.extend(text.lines[next..].concat());
    bytes
}

/// The outcome of [`merge`].
pub struct Merged {
    pub bytes: Vec<u8>,
    /// The lines that were to be removed by the edits that were left out.
    pub refused_removals: Vec<Vec<u8>>,
    /// The lines that those edits were to add.
    pub refused_additions: Vec<Vec<u8>>,
}

impl Merged {
    pub fn is_complete(&self) -> bool {
        self.refused_removals.is_empty() && self.refused_additions.is_empty()
    }
}

/// Makes in `ours` the edits that lead from `ancestor` to `theirs`, except those that overlap or touch an edit of
/// `ours`. Returns `None` if the three are not texts whose lines can be mixed.
pub fn merge(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Merged> {
    let ancestor = Text::of(ancestor)?;
    let ours = Text::of(ours)?;
    let theirs = Text::of(theirs)?;
    if !(ancestor.mixes_with(&ours) && ancestor.mixes_with(&theirs) && ours.mixes_with(&theirs)) {
        return None;
    }
    let our_edits = edits(&ancestor, &ours);
    let mut replacements: Vec<Replacement> =
        our_edits.iter().map(|edit| (edit.old.clone(), &ours.lines[edit.new.clone()])).collect();
    let mut refused_removals = Vec::new();
    let mut refused_additions = Vec::new();
    for edit in edits(&ancestor, &theirs) {
        let added = &theirs.lines[edit.new];
        let nearest = our_edits.get(our_edits.partition_point(|our| our.old.end < edit.old.start));
        match nearest.filter(|our| our.old.start <= edit.old.end) {
            None => replacements.push((edit.old, added)),
            Some(our) if our.old == edit.old && ours.lines[our.new.clone()] == *added => {}
            Some(_) => {
                refused_removals.extend(ancestor.lines[edit.old].iter().map(|line| line.to_vec()));
                refused_additions.extend(added.iter().map(|line| line.to_vec()));
            }
        }
    }
    replacements.sort_by_key(|(range, _)| range.start);
    Some(Merged { bytes: splice(&ancestor, replacements), refused_removals, refused_additions })
}

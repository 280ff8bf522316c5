//! Finds the words in which the removed and the added lines of a hunk differ.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::DiffTag;

use super::{Sign, split_sign};

/// A longer run of changed lines is compared line by line, and only if it has as many removed lines as added ones.
const MAX_BLOCK_LINES: usize = 60;
/// A line that keeps less of its text than this is new as a whole, and marks would only be noise.
const MIN_PERCENT_KEPT: usize = 35;
const MAX_TIME: Duration = Duration::from_millis(200);

type Marks = Vec<Range<usize>>;

/// For each of a hunk's `lines` in `range`, returns the bytes that changed. They are counted from after the sign.
pub fn changed_words(lines: &[String], range: Range<usize>) -> Vec<Marks> {
    let deadline = Instant::now() + MAX_TIME;
    let mut marks = vec![Marks::new(); range.len()];
    let mut compare = |removed: Range<usize>, added: Range<usize>| {
        let indices = removed.clone().chain(added.clone());
        if indices.clone().any(|index| range.contains(&index)) {
            let found = compare_block(&lines[removed], &lines[added], deadline);
            for (index, found) in indices.zip(found).filter(|(index, _)| range.contains(index)) {
                marks[index - range.start] = found;
            }
        }
    };
    let run_length = |start: usize, sign| lines[start..].iter().take_while(|line| split_sign(line).0 == sign).count();
    let mut start = 0;
    while start < range.end {
        let removed = start..start + run_length(start, Sign::Removed);
        let added = removed.end..removed.end + run_length(removed.end, Sign::Added);
        start = added.end.max(start + 1);
        if removed.is_empty() || added.is_empty() {
            continue;
        }
        if removed.len() + added.len() <= MAX_BLOCK_LINES {
            compare(removed, added);
        } else if removed.len() == added.len() {
            removed.zip(added).for_each(|(old, new)| compare(old..old + 1, new..new + 1));
        }
    }
    marks
}

struct Word<'a> {
    /// The index of its line, counted from the first removed one.
    line: usize,
    start: usize,
    text: &'a str,
}

/// Returns the marks of the `removed` lines, and then those of the `added` ones.
fn compare_block<'a>(removed: &'a [String], added: &'a [String], deadline: Instant) -> Vec<Marks> {
    let texts: Vec<_> = removed.iter().chain(added).map(|line| split_sign(line).1).collect();
    let words: Vec<_> = texts.iter().enumerate().flat_map(|(line, text)| words_of(line, text)).collect();
    let (old, new) = words.split_at(words.partition_point(|word| word.line < removed.len()));
    let only_text = |words: &[Word<'a>]| words.iter().map(|word| word.text).collect::<Vec<_>>();

    let mut marks = vec![Marks::new(); texts.len()];
    let steps = mcode_matching::diff(&only_text(old), &only_text(new), Some(deadline));
    // Equal indents look alike, so the diff may pair a line's own with that of a new line above it, and call it
    // changed.
    let mut kept_indents = vec![0; texts.len()];
    let indent_before =
        |word: &Word| Some(&texts[word.line][..word.start]).filter(|before| before.trim_start().is_empty());
    for step in steps.iter().filter(|step| step.tag() == DiffTag::Equal) {
        for (before, after) in old[step.old_range()].iter().zip(&new[step.new_range()]) {
            if indent_before(before).is_some_and(|indent| indent_before(after) == Some(indent)) {
                kept_indents[before.line] = before.start;
                kept_indents[after.line] = after.start;
            }
        }
    }
    for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
        let changed = old.get(step.old_range()).into_iter().chain(new.get(step.new_range())).flatten();
        for word in changed.filter(|word| !word.text.is_empty() && word.start >= kept_indents[word.line]) {
            let end = word.start + word.text.len();
            match marks[word.line].last_mut() {
                // Changed words with only spaces between them read better as one mark.
                Some(last) if texts[word.line].get(last.end..word.start).is_some_and(|it| it.trim().is_empty()) => {
                    last.end = end;
                }
                _ => marks[word.line].push(word.start..end),
            }
        }
    }
    let visible = |text: &str| text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count();
    for (text, marks) in texts.iter().zip(&mut marks) {
        let changed: usize = marks.iter().map(|mark| visible(&text[mark.clone()])).sum();
        if changed * 100 > visible(text) * (100 - MIN_PERCENT_KEPT) {
            marks.clear();
        }
    }
    marks
}

/// Splits a line into names, runs of spaces and single other characters. An empty word stands for the line's end.
fn words_of(line: usize, text: &str) -> Vec<Word<'_>> {
    /// From here on, scripts such as Chinese have no spaces between words, so each character stands alone.
    const FIRST_UNSPACED: char = '\u{2e80}';
    let is_name = |c: char| c == '_' || (c.is_alphanumeric() && c < FIRST_UNSPACED);
    let mut words = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let continues = |c: char| (is_name(first) && is_name(c)) || (first.is_whitespace() && c.is_whitespace());
        let after_first = start + first.len_utf8();
        let end = text[after_first..].find(|c| !continues(c)).map_or(text.len(), |length| after_first + length);
        words.push(Word { line, start, text: &text[start..end] });
        start = end;
    }
    words.push(Word { line, start, text: "" });
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(hunk: &str) -> Vec<String> {
        let lines: Vec<_> = hunk.lines().map(str::to_owned).collect();
        let words = |(line, marks): (&String, Marks)| {
            marks.into_iter().map(|mark| &line[1..][mark]).collect::<Vec<_>>().join("|")
        };
        lines.iter().zip(changed_words(&lines, 0..lines.len())).map(words).collect()
    }

    #[test]
    fn only_the_changed_words_are_marked() {
        assert_eq!(marked("-let 名字 = old(1, same, 2);\n+let 名称 = newer(1, same, 3);"), ["字|old|2", "称|newer|3"]);
        assert_eq!(marked(" a\n-call(one);\n+// Something else entirely.\n+call(two);"), ["", "one", "", "two"]);
        assert_eq!(marked("-nothing alike\n+quite different\n \n+added"), ["", "", "", ""]);
        assert_eq!(marked("-  indented\n+\tindented"), ["  ", "\t"]);
        assert_eq!(marked("-  call(one);\n+  // Something else.\n+  call(two);"), ["one", "", "two"]);
    }

    #[test]
    fn a_part_of_a_long_block_is_marked_line_by_line() {
        let side = |sign, word| (0..100).map(move |number| format!("{sign}value_{number} = {word};"));
        let lines: Vec<_> = side('-', "old").chain(side('+', "fresh")).collect();
        let marks = changed_words(&lines, 99..101);
        assert_eq!(marks.concat(), [11..14, 10..15]);
    }
}

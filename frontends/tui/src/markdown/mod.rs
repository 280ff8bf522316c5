//! Markdown as rows, for text that is still arriving as well as for whole documents.

mod blocks;
mod code;
mod emphasis;
mod table;

use self::blocks::Block;
pub use self::code::code_blocks;
use crate::marks;
use crate::text::{self, Row};

/// A Markdown text, and whether more of it is still to come.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Streaming(&'a str),
    Complete(&'a str),
}

/// How much of a streaming text has been returned as finished rows.
///
/// It counts lines before wrapping rather than rows, so it stays valid when the width changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StreamPosition {
    /// The byte at which the first unfinished block starts. Nothing before it is parsed again.
    block_start: usize,
    /// How many whole lines of that block are finished.
    lines: usize,
    /// How many bytes of the line after those are finished.
    bytes: usize,
}
#[derive(Default)]
pub struct Rendered {
    /// Rows that will never change.
    pub finished: Vec<Row>,
    /// The rows after them, which more text or syntax colours may change.
    pub live: Vec<Row>,
}

impl Rendered {
    /// Rows that are either all finished or all live.
    pub fn whole(rows: Vec<Row>, is_finished: bool) -> Self {
        if is_finished { Self { finished: rows, live: Vec::new() } } else { Self { finished: Vec::new(), live: rows } }
    }

    /// All rows.
    pub fn into_rows(mut self) -> Vec<Row> {
        self.finished.append(&mut self.live);
        self.finished
    }
}

/// Renders a whole document. Code whose colours are not known yet comes back as live rows.
pub fn render(source: &str, width: usize) -> Rendered {
    StreamPosition::default().advance(Source::Complete(source), width, 0)
}

pub fn first_line_as_plain_text(source: &str) -> Option<String> {
    let blocks = blocks::parse(Source::Complete(&text::first_line(source)), 0, usize::MAX);
    Some(blocks.first()?.lines.first()?.body.to_string())
}

impl StreamPosition {
    /// Renders `source` from this position on, and moves the position past the rows that are finished.
    ///
    /// Prose leaves `margin` cells of `width` free for the caller to fill. Code, which is marked as verbatim, has them
    /// all.
    pub fn advance(&mut self, source: Source, width: usize, margin: usize) -> Rendered {
        let start = *self;
        let mut rendered = Rendered::default();
        for (index, block) in blocks::parse(source, start.block_start, width.saturating_sub(margin)).iter().enumerate()
        {
            let block_start = start.block_start + block.start;
            let from = if index == 0 { start } else { Self { block_start, lines: 0, bytes: 0 } };
            let is_all_above_finished = rendered.live.is_empty();
            let to = from.render_block(block, width, margin, &mut rendered);
            if is_all_above_finished {
                *self = to;
            }
        }
        rendered
    }

    /// Appends the rows of `block` from this position on to `rendered`. Returns the position after the finished ones.
    fn render_block(mut self, block: &Block, width: usize, margin: usize, rendered: &mut Rendered) -> Self {
        let mut skipped_bytes = self.bytes;
        for (line_index, line) in block.lines.iter().enumerate().skip(self.lines) {
            let is_code = marks::has(line.body.style, marks::VERBATIM);
            let indent = if is_code { 0 } else { margin + text::spans_width(&line.first_prefix) };
            let body_width = width.saturating_sub(indent).max(2);
            let rows = text::wrap_from(&line.body, std::mem::take(&mut skipped_bytes), body_width);
            let finished_rows = if !rendered.live.is_empty() {
                0
            } else if line_index < block.finished_lines {
                rows.len()
            } else if line_index == block.finished_lines && line.can_only_grow {
                // Only the last row can change, as the word that is being written grows or wraps.
                rows.len() - 1
            } else {
                0
            };
            if finished_rows == rows.len() {
                self.lines = line_index + 1;
                self.bytes = 0;
            } else if finished_rows > 0 {
                (self.bytes, _) = rows[finished_rows];
            }
            for (row_index, (start_byte, mut row)) in rows.into_iter().enumerate() {
                let prefix = if start_byte == 0 { &line.first_prefix } else { &line.continuation_prefix };
                row.spans.splice(0..0, prefix.iter().cloned());
                if row_index < finished_rows {
                    rendered.finished.push(row);
                } else {
                    rendered.live.push(row);
                }
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DOCUMENT: &str = "# Title\n\nSome **bold words that run on and on** and `code`, a [link](https://example.com) \
        and 中文没有空格所以到处都能换行。\nA plain sentence of many ordinary words that wraps over several rows.\n\n\
        **注意：**请先备份。\n\n这是**“重点”**内容，见 https://example.com/a/long/address/that/wraps 。\n\n\
        - ```\n  a line of code that is long enough to wrap\n  ```\n- after\n\n```\n```\n```\nx\n```\n\n\
        - one\n- two is long enough to wrap around\n  1. nested\n  2. again\n\n> quoted\n> text\n\n\
        ```\nlet a = 1;\n\nlet b = 2;\n```\n\nBefore\n| k | value |\n|---|--:|\n| a | 1 |\n| 你好 | 22 |\n\n---\n\n\
        1. loose\n\n2. list\n\n    indented code\n\n- [x] done\n\nEnd";

    fn strings(rows: &[Row]) -> Vec<String> {
        rows.iter().map(|row| row.to_string().trim_end().to_owned()).collect()
    }

    fn shown(source: &str, width: usize) -> Vec<String> {
        strings(&render(source, width).into_rows())
    }

    #[test]
    fn lists_hang_and_links_show_their_target() {
        let source = "- one two three\n  1. [a](http://b)\n\n> q";
        assert_eq!(shown(source, 12), ["- one two", "  three", "  1. a", "     (http:/", "     /b)", "", "│ q"]);
    }

    #[test]
    fn a_table_aligns_wide_characters() {
        let source = "| k | value |\n|---|--:|\n| a | 1 |\n| 你好 | 22 |";
        assert_eq!(shown(source, 40), ["k     value", "────  ─────", "a         1", "你好     22"]);
    }

    #[test]
    fn a_table_with_no_room_becomes_records() {
        let source = "| first | second | third |\n|-|-|-|\n| alphabet | betamax | gammaray |";
        assert_eq!(shown(source, 18), ["first: alphabet", "second: betamax", "third: gammaray"]);
    }

    #[test]
    fn a_narrow_table_keeps_its_words_whole() {
        let source = "| name | meaning |\n|-|-|\n| `max_output_tokens` | the most that one reply may have |";
        let rows = ["name               meaning", "─────────────────  ───────────", "max_output_tokens  the most"];
        assert_eq!(shown(source, 30)[..3], rows);
        assert_eq!(shown(source, 24)[0], "name: max_output_tokens");
    }

    #[test]
    fn emphasis_needs_no_spaces_around_it_in_chinese() {
        let cases = [
            ("**注意：**请先备份。", "注意：", "注意：请先备份。"),
            ("这是**“重点”**内容", "“重点”", "这是“重点”内容"),
            ("用**`a.*中`**或**50%**的", "a.*中50%", "用a.*中或50%的"),
            ("他说：**好**，**对。**OK", "好对。", "他说：好，对。OK"),
            (r"甲\*\*乙：\*\*丙 **a:**b", "", "甲**乙：**丙 **a:**b"),
        ];
        for (source, bold, text) in cases {
            let row = &render(source, 80).finished[0];
            let spans = row.spans.iter().filter(|span| marks::has(span.style, crate::style::BOLD));
            assert_eq!(spans.map(|span| &*span.content).collect::<String>(), bold);
            assert_eq!(row.to_string(), text);
        }
    }

    #[test]
    fn code_in_a_list_has_rules_and_no_indent() {
        let rows = ["1. Run:", "╭─ sh ──", "echo one", " two", "╰───────", "2. Done"];
        assert_eq!(shown("1. Run:\n   ```sh\n   echo one two\n   ```\n2. Done", 8), rows);
    }

    #[test]
    fn deep_nesting_is_no_crash() {
        assert!(!shown(&(">".repeat(20_000) + " x"), 40).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn streaming_prints_what_rendering_at_once_does(step in 1usize..40, width in 20usize..90) {
            let mut progress = StreamPosition::default();
            let mut printed = Vec::new();
            for (end, _) in DOCUMENT.char_indices().step_by(step) {
                printed.extend(progress.advance(Source::Streaming(&DOCUMENT[..end]), width, 0).finished);
            }
            printed.extend(progress.advance(Source::Complete(DOCUMENT), width, 0).finished);
            prop_assert_eq!(strings(&printed), shown(DOCUMENT, width));
        }
    }
}

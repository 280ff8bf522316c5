//! Commands that only reshape the text which a pipe gives them, and so need no allow rule.
//!
//! Each option that is listed here is harmless in both the GNU and the BSD program. Any other makes the command an
//! ordinary one, since options such as `sort -o` and `grep -f` write files, read them or run programs.

pub(super) struct Filter {
    pub names: &'static [&'static str],
    /// The short options that take no value. A digit stands for a count, as in `tail -3`.
    pub flags: &'static str,
    /// The short options that take a value.
    pub with_value: &'static str,
    /// The long options. One that ends in `=` has its value in the same word.
    pub long: &'static str,
    /// How many operands the program takes as text, such as grep's pattern. It would take any further ones as files.
    pub operands: usize,
}

pub(super) const PLAIN: Filter = Filter { names: &[], flags: "", with_value: "", long: "", operands: 0 };

const FILTERS: [Filter; 11] = [
    Filter { names: &["cat"], flags: "AbensvET", ..PLAIN },
    Filter { names: &["column"], flags: "t", with_value: "s", ..PLAIN },
    Filter { names: &["cut"], flags: "s", with_value: "bcdf", long: "characters= delimiter= fields=", ..PLAIN },
    Filter {
        names: &["egrep", "fgrep", "grep"],
        flags: "0123456789EFGPabchinoqsvwx",
        with_value: "ABCem",
        long: "after-context= before-context= color color= context= count extended-regexp fixed-strings ignore-case \
            invert-match line-buffered line-number max-count= only-matching quiet word-regexp",
        operands: 1,
    },
    Filter { names: &["head", "tail"], flags: "0123456789q", with_value: "cn", long: "bytes= lines=", ..PLAIN },
    Filter { names: &["nl", "rev", "tac"], ..PLAIN },
    Filter { names: &["fold"], flags: "s", with_value: "w", ..PLAIN },
    Filter {
        names: &["sort"],
        flags: "Vbdfghnrsu",
        with_value: "kt",
        long: "field-separator= key= numeric-sort reverse unique version-sort",
        ..PLAIN
    },
    Filter { names: &["tr"], flags: "cds", operands: 2, ..PLAIN },
    Filter { names: &["uniq"], flags: "cdiu", long: "count", ..PLAIN },
    Filter { names: &["wc"], flags: "clmw", long: "bytes chars lines words", ..PLAIN },
];

/// Whether this program with these arguments touches nothing but its standard input and output.
pub(super) fn is_pure(words: &[&str]) -> bool {
    match words {
        // A script of sed's can read, write and run, so only the printing of a range of lines counts.
        ["sed", "-n", script] => only_prints_lines(script),
        [program, arguments @ ..] => {
            let names_no_file = |filter: &Filter| filter.files_among(arguments).is_some_and(|files| files.is_empty());
            FILTERS.iter().any(|filter| filter.names.contains(program) && names_no_file(filter))
        }
        [] => false,
    }
}

/// Whether a `script` of sed's prints a range of lines, as `10,20p` does.
pub(super) fn only_prints_lines(script: &str) -> bool {
    script.strip_suffix('p').is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || c == ',' || c == '$'))
}

impl Filter {
    /// The operands that the program would open as files. Returns `None` if `arguments` hold an option that is not
    /// listed.
    pub fn files_among<'a>(&self, arguments: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut arguments = arguments.iter();
        let mut operands = Vec::new();
        let mut max_operands = self.operands;
        while let Some(argument) = arguments.next() {
            if *argument == "--" {
                operands.extend(arguments.by_ref().copied());
            } else if let Some(option) = argument.strip_prefix("--") {
                let name = option.split_inclusive('=').next();
                if !self.long.split_whitespace().any(|known| Some(known) == name) {
                    return None;
                }
            } else if let Some(letters) = argument.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                let mut rest = letters.trim_start_matches(|letter| self.flags.contains(letter)).chars();
                let Some(option) = rest.next() else { continue };
                let value = if rest.as_str().is_empty() { arguments.next().copied() } else { Some(rest.as_str()) };
                // A program that stops reading options at its first operand takes a later value for a file's name.
                let may_be_file = !operands.is_empty() && value.is_some_and(|value| value.parse::<u32>().is_err());
                if !self.with_value.contains(option) || may_be_file {
                    return None;
                }
                // Once `grep -e` has given the pattern, every operand is a file.
                if option == 'e' {
                    max_operands = 0;
                }
            } else {
                operands.push(*argument);
            }
        }
        Some(operands.into_iter().skip(max_operands).collect())
    }
}

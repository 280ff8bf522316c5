//! Tells from the text of a shell command which files it can write.
//!
//! A command that is not recognised is treated as one that may write anything.

/// These write only the paths that they are given, or nothing.
const PLAIN_PROGRAMS: &str = ": [ cat cd chmod cp echo exit false grep head ln ls mkdir mv printf pwd rm rmdir sed sleep \
                              sort tail tee test touch true truncate wc";
const SHELL_KEYWORDS: &str = "! do done elif else fi if then until while";
/// With one of these, a command can reach paths that its text does not spell out.
const EXPANDING_SYNTAX: [char; 7] = ['$', '`', '(', '*', '?', '{', '~'];

/// Returns whether the shell command `line` can write only to paths that it names, or below them.
pub fn writes_only_named_paths(line: &str) -> bool {
    let is_plain_command = |command: &str| {
        let mut words = command.split_whitespace().skip_while(|word| is_in(SHELL_KEYWORDS, word));
        let is_plain_program = words.next().is_none_or(|program| is_in(PLAIN_PROGRAMS, program));
        // `.` and `..` name a whole folder without its name, and `[ab]` is a pattern.
        let hides_a_name = |word: &str| word.trim_end_matches('/').ends_with('.') || word.contains('[');
        is_plain_program && !words.any(hides_a_name)
    };
    let line = line.replace("2>&1", "").replace(">&2", "");
    !line.contains(EXPANDING_SYNTAX) && line.split(['|', ';', '&', '\n']).all(is_plain_command)
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_writes_only_what_it_names_if_it_has_plain_programs_and_no_expansion() {
        for line in ["sleep 5; echo a > b 2>&1", "until [ -e a ]; do sleep 1; done && mv a b/"] {
            assert!(writes_only_named_paths(line), "{line}");
        }
        for line in ["rm *.o", "rm a.[ch]", "touch $name", "cp -r a/. ./", "sleep 1; make", "A=1 rm a", "ls | xargs rm"]
        {
            assert!(!writes_only_named_paths(line), "{line}");
        }
    }
}

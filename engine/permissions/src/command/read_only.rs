//! Recognises command lines that cannot change a file.
//!
//! Only a line that is understood completely counts, and each of its commands has to be listed here. That holds for the
//! standard programs of these names, GNU's and BSD's alike.

use super::filters::only_prints_lines;
use super::programs::is_in;
use super::{CommandLine, Dialect, SimpleCommand, Word};

/// These have no argument with which they write a file or run a program.
const ALWAYS_READ_ONLY: &str = "basename cat cd cmp comm cut df diff dirname du echo egrep false fgrep grep head id jq \
    ls md5sum nl od paste pgrep ps pwd readlink realpath rev seq sha1sum sha256sum sleep stat tac tail tr true uname \
    wc which whoami";
/// The tests, operators and printing actions of `find`.
const FIND_OPTIONS: &str = "-H -L -P -a -and -empty -executable -iname -ipath -iregex -ls -maxdepth -mindepth -mmin \
    -mtime -name -newer -not -o -or -path -perm -print -print0 -printf -prune -quit -regex -size -type -xdev";
const GIT_QUERIES: &str = "blame diff grep log ls-files rev-parse show status";

impl CommandLine {
    /// Whether it is certain that the line changes no file.
    pub fn only_reads(&self) -> bool {
        self.plain_commands().is_some_and(|commands| commands.iter().all(only_reads))
    }

    /// As [`Self::only_reads`], but queries such as `git diff` count too. Those are not certain to change nothing,
    /// since they refresh git's index and run the filters and diff drivers that its config names.
    pub fn only_reads_or_queries_git(&self) -> bool {
        let is_harmless = |command| only_reads(command) || queries_git(command);
        self.plain_commands().is_some_and(|commands| commands.iter().all(is_harmless))
    }
}

fn only_reads(command: &SimpleCommand) -> bool {
    if command.dialect == Dialect::PowerShell {
        return command.reading().is_some_and(|reading| !reading.is_git());
    }
    // A leading `NAME=value` is in no list, so such a command does not count.
    let [Word::Known(program), arguments @ ..] = &command.words[..] else { return false };
    if is_in(ALWAYS_READ_ONLY, program) || command.is_pure_filter() {
        return true;
    }
    let Some(options) = options_among(arguments) else { return false };
    let has_only_flags = |flags: &str| options.iter().all(|option| option[1..].chars().all(|c| flags.contains(c)));
    match program.as_str() {
        "file" => has_only_flags("Lbi"),
        "find" => options.iter().all(|option| is_in(FIND_OPTIONS, option) || is_negative_number(option)),
        "printf" => arguments.first().and_then(Word::known).is_some_and(is_plain_format),
        "rg" => !options.iter().any(|option| option.starts_with("--pre") || option.starts_with("--hostname-bin")),
        "sed" => options == ["-n"] && prints_lines(arguments),
        "sort" => has_only_flags("Vfhnru"),
        _ => false,
    }
}

fn queries_git(command: &SimpleCommand) -> bool {
    let [Word::Known(program), Word::Known(subcommand), arguments @ ..] = &command.words[..] else { return false };
    // These are `--output`, and `--open-files-in-pager` or `-O`. Git takes any unique start of a long option.
    let writes_or_runs = |option: &&str| match option.strip_prefix("--") {
        Some(name) => name.starts_with("ou") || name.starts_with("op"),
        None => option.contains('O'),
    };
    let is_query = program == "git" && is_in(GIT_QUERIES, subcommand);
    is_query && options_among(arguments).is_some_and(|options| !options.iter().any(writes_or_runs))
}

/// The `arguments` that start with a dash. Returns `None` if a variable or a glob could expand to another such word.
fn options_among(arguments: &[Word]) -> Option<Vec<&str>> {
    let mut options = Vec::new();
    for argument in arguments {
        match argument {
            Word::Known(text) if text.starts_with('-') => options.push(text.as_str()),
            Word::Known(_) => {}
            // Every name that `src/*.rs` matches starts as the pattern does, but `*` may match a file named `-delete`.
            Word::Unknown(text) => {
                let has_literal_start = text.starts_with(|c: char| c.is_alphanumeric() || "./".contains(c));
                if !has_literal_start || text.contains('$') {
                    return None;
                }
            }
        }
    }
    Some(options)
}

/// Whether `word` is a value such as the `-7` of `-mtime -7` or the `-1k` of `-size -1k`.
fn is_negative_number(word: &str) -> bool {
    word[1..].starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `format` only prints. Bash's `printf` can also assign to a variable, with `-v` or `%n`.
fn is_plain_format(format: &str) -> bool {
    !format.starts_with('-') && format.split('%').skip(1).all(|conversion| conversion.starts_with(['s', 'd']))
}

/// Whether these arguments of `sed` are `-n`, a script that prints a range of lines such as `10,20p`, and files.
fn prints_lines(arguments: &[Word]) -> bool {
    let [Word::Known(option), Word::Known(script), ..] = arguments else { return false };
    option == "-n" && only_prints_lines(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_listed_commands_only_read() {
        for line in [
            "sleep 0.5; echo done",
            "cd web && ls -la * 2>&1 | head",
            "cat \"$HOME/a b\" 2>/dev/null || true",
            "find . -name '*.rs' -mtime -7 | sort -u | wc -l",
            "rg -n 'a|b > c' src/*.rs",
            "sed -n 10,20p a.txt; printf '%s\\n' ---; sort -rn sizes",
            "grep -c x < a.txt",
        ] {
            assert!(CommandLine::parse_as(line, Dialect::Bash).only_reads(), "{line}");
        }
    }

    #[test]
    fn a_line_that_could_write_does_not() {
        for line in [
            "",
            "echo a>b",
            "echo a >&b",
            "cat <>b",
            "ls; rm a",
            "ls\nmake",
            "ls & touch a",
            "cat $(make)",
            "cat `make`",
            "cat <(make)",
            "cat <<E\n$(make)\nE",
            "echo ${a:=b}",
            "ls() { touch a; }; ls",
            "PATH=. ls",
            "PATH=.; ls",
            "./ls",
            "$CAT a",
            "find . -de''lete",
            "find . -fprint out",
            "find *",
            "find . $ACTION",
            "find . {-delete,}",
            "rg --pre=./x a",
            "sed -n 'w out' a",
            "sed -n 1p -i a",
            "sed 'w out' -n 1p",
            "sort -o a b",
            "ls | sort -o a",
            "ls | uniq - out",
            "ls | tee a",
            "ls | xargs rm",
            "file -C",
            "printf -v PATH .",
            "printf %n PATH",
            "git stash",
            "git -c core.pager=x log",
            "git diff --outp=a",
            "git grep -nOtouch a",
        ] {
            assert!(!CommandLine::parse_as(line, Dialect::Bash).only_reads_or_queries_git(), "{line}");
        }
    }

    #[test]
    fn a_query_of_git_is_not_certain_to_only_read() {
        let line = CommandLine::parse_as("git status --short && git log --oneline -3 | cat", Dialect::Bash);
        assert!(line.only_reads_or_queries_git());
        assert!(!line.only_reads());
    }
}

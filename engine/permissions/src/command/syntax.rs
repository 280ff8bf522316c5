//! Splits a line into commands and words, the way bash does.
//!
//! This follows quoting, operators, substitutions and here-documents, and no more of the grammar. On anything else it
//! raises the line's [`Complexity`] and carries on. It is not tree-sitter-bash, which splits some lines differently
//! from bash, and crashes on a rare character after a brace.

use super::{CommandLine, Complexity, Input, SimpleCommand, Word, quoted_text, reusable_prefix};

const MAX_NESTING: usize = 32;
/// Reserved words after which a command starts.
const LEADING_KEYWORDS: [&str; 12] =
    ["!", "do", "done", "elif", "else", "fi", "if", "then", "until", "while", "{", "}"];
/// Reserved words whose syntax is not followed.
const UNFOLLOWED_KEYWORDS: [&str; 4] = ["case", "coproc", "function", "select"];

pub(super) fn read(source: &str) -> CommandLine {
    let mut reader = Reader { rest: source, line: CommandLine::default(), heredocs: Vec::new(), nesting: 0 };
    reader.commands(None);
    reader.line
}

/// What a backslash does in quoted text.
#[derive(Clone, Copy, PartialEq)]
enum Backslash {
    Escapes,
    IsLiteral,
}

struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

struct Reader<'a> {
    rest: &'a str,
    line: CommandLine,
    /// The here-documents that have been opened on this line. Their bodies start after the next newline.
    heredocs: Vec<Heredoc>,
    nesting: usize,
}

impl<'a> Reader<'a> {
    /// Records that the line is at least this complex.
    fn raise_complexity(&mut self, complexity: Complexity) {
        self.line.complexity = self.line.complexity.max(complexity);
    }

    /// The next character. Bash drops an escaped newline even from the middle of a word or an operator.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches("\\\n");
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().and_then(|_| self.next_verbatim())
    }

    /// Consumes the next character, without dropping escaped newlines first.
    fn next_verbatim(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Consumes the next character if it is `wanted`, and returns whether it was.
    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    fn skip_blanks(&mut self) {
        while self.eat(' ') || self.eat('\t') {}
    }

    /// Consumes the text up to and including the next `end`, and returns what came before that.
    fn until(&mut self, end: char, backslash: Backslash) -> &'a str {
        let start = self.rest;
        while let Some(next) = self.next_verbatim() {
            if next == end {
                return &start[..start.len() - self.rest.len() - end.len_utf8()];
            } else if next == '\\' && backslash == Backslash::Escapes {
                self.next_verbatim();
            }
        }
        self.raise_complexity(Complexity::Opaque);
        start
    }

    /// Reads commands up to `closer`, or to the end of the text.
    fn commands(&mut self, closer: Option<char>) {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            self.raise_complexity(Complexity::Opaque);
            self.rest = "";
        }
        let mut command = SimpleCommand::default();
        let end = loop {
            self.skip_blanks();
            match self.peek() {
                end @ (None | Some(')')) => break end,
                Some('#') => self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..],
                Some('<' | '>') => self.redirection(&mut command),
                Some('&') if self.rest[1..].trim_start_matches("\\\n").starts_with('>') => self.rest = &self.rest[1..],
                Some(operator @ ('\n' | ';' | '&' | '|' | '(')) => command = self.operator(operator, command),
                Some(_) => self.add_word(&mut command),
            }
        };
        self.next();
        self.finish(command);
        if end != closer {
            self.raise_complexity(Complexity::Opaque);
        }
        self.nesting -= 1;
    }

    /// Ends `command`, and returns the start of the command that follows.
    fn operator(&mut self, operator: char, command: SimpleCommand) -> SimpleCommand {
        self.next();
        let is_pipe = operator == '|' && !self.eat('|');
        if is_pipe {
            self.eat('&');
        }
        let continues_pipe = operator == '\n' && command.input == Input::Pipe && command.words.is_empty();
        // After a word it defines a function or an array, and doubled it is arithmetic.
        if operator == '(' && (!command.words.is_empty() || self.peek() == Some('(')) {
            self.raise_complexity(Complexity::HasOtherEffects);
        }
        self.finish(command);
        match operator {
            '(' => self.commands(Some(')')),
            '\n' => self.heredoc_bodies(),
            _ => {}
        }
        SimpleCommand {
            input: if is_pipe || continues_pipe { Input::Pipe } else { Input::Other },
            ..SimpleCommand::default()
        }
    }

    /// Adds a command whose last word has been read to the line.
    fn finish(&mut self, command: SimpleCommand) {
        // To a program such as `python` the text is code, and no rule on the command's words would cover that.
        if command.input == Input::HereDocument && reusable_prefix(&command).is_none() {
            self.raise_complexity(Complexity::HasOtherEffects);
        }
        if !command.invocation().is_empty() {
            self.line.commands.push(command);
        } else if command.assignments > 0 {
            // These outlive the statement, and `PATH=.` changes what every later command means.
            self.raise_complexity(Complexity::HasOtherEffects);
        }
    }

    /// Reads the next word into `command`, unless it is a keyword or the number of a redirected descriptor.
    fn add_word(&mut self, command: &mut SimpleCommand) {
        let (word, written) = self.word();
        let is_descriptor = matches!(self.peek(), Some('<' | '>'))
            && written.parse::<i32>().is_ok()
            && !written.starts_with(['-', '+']);
        let at_start = command.invocation().is_empty();
        match written.as_str() {
            _ if is_descriptor => return,
            "do" if command.words.first().is_some_and(|first| first.text() == "for") => {
                *command = SimpleCommand::default();
                return;
            }
            keyword if at_start && LEADING_KEYWORDS.contains(&keyword) => {
                return self.raise_complexity(Complexity::HasOtherEffects);
            }
            keyword if at_start && UNFOLLOWED_KEYWORDS.contains(&keyword) => self.raise_complexity(Complexity::Opaque),
            "for" | "[[" | "time" if at_start => self.raise_complexity(Complexity::HasOtherEffects),
            _ if at_start && is_assignment(&written) => command.assignments += 1,
            _ => {}
        }
        command.words.push(word);
    }

    /// The next word, and how it was written.
    fn word(&mut self) -> (Word, String) {
        let start = self.rest;
        let mut value = String::new();
        let mut is_known = true;
        while let Some(next) = self.peek().filter(|&next| !" \t\n;&|()<>".contains(next)) {
            self.next();
            match next {
                '\\' => value.push(self.next_verbatim().unwrap_or('\\')),
                '\'' => value.push_str(self.until('\'', Backslash::IsLiteral)),
                '"' => is_known &= self.double_quoted(&mut value),
                '$' if self.eat('\'') => {
                    self.until('\'', Backslash::Escapes);
                    is_known = false;
                }
                // Outside quotes the text is split into words, like the value of a variable.
                '$' if self.quoted_text().is_some() => is_known = false,
                '$' | '`' => {
                    self.expansion(next);
                    is_known = false;
                }
                _ => {
                    is_known &= !"*?[{".contains(next);
                    value.push(next);
                }
            }
        }
        let written = start[..start.len() - self.rest.len()].replace("\\\n", "");
        let is_known = is_known || written == "[" || written == "{}";
        (if is_known { Word::Known(value) } else { Word::Unknown(written.clone()) }, written)
    }

    /// Reads up to the closing `"`, and appends the text to `value`. Returns `false` if the text has an expansion.
    fn double_quoted(&mut self, value: &mut String) -> bool {
        let mut is_known = true;
        while let Some(next) = self.next() {
            match next {
                '"' => return is_known,
                '\\' if self.rest.starts_with(['$', '`', '"', '\\']) => value.extend(self.next_verbatim()),
                '$' if self.peek() == Some('"') => value.push('$'),
                '$' if let Some(text) = self.quoted_text() => value.push_str(&text),
                '$' | '`' => {
                    self.expansion(next);
                    is_known = false;
                }
                _ => value.push(next),
            }
        }
        self.raise_complexity(Complexity::Opaque);
        false
    }

    /// Reads `(cat <<'EOF' … EOF)` after a `$`, if that is what follows.
    fn quoted_text(&mut self) -> Option<String> {
        // Shells disagree on which text comes first when another here-document is waiting for its own.
        if !self.heredocs.is_empty() {
            return None;
        }
        let (text, rest) = quoted_text::read(self.rest.strip_prefix('(')?)?;
        self.rest = rest;
        self.line.nested.push(SimpleCommand { words: vec![Word::Known("cat".to_owned())], ..SimpleCommand::default() });
        Some(text)
    }

    /// Reads what follows a `$` or a backtick. Only a bare variable leaves the line plain.
    fn expansion(&mut self, opener: char) {
        if opener == '`' {
            let script = self.until('`', Backslash::Escapes);
            self.raise_complexity(if script.contains('\\') { Complexity::Opaque } else { Complexity::HasOtherEffects });
            let after = std::mem::replace(&mut self.rest, script);
            self.commands(None);
            self.rest = after;
        } else if self.eat('(') {
            self.raise_complexity(Complexity::HasOtherEffects);
            self.commands(Some(')'));
        } else if self.eat('{') {
            match self.until('}', Backslash::Escapes) {
                name if is_name(name) => {}
                inside if inside.contains(['$', '`', '\'', '"', '{', '(']) => self.raise_complexity(Complexity::Opaque),
                _ => self.raise_complexity(Complexity::HasOtherEffects),
            }
        } else if self.eat('[') {
            self.raise_complexity(Complexity::Opaque);
        } else {
            self.eat('$');
        }
    }

    /// Reads a redirection from its `<` or `>` on, and records the file that it reads or writes.
    fn redirection(&mut self, command: &mut SimpleCommand) {
        let mut reads = self.next() == Some('<');
        if self.eat('(') {
            self.raise_complexity(Complexity::HasOtherEffects);
            self.commands(Some(')'));
            return command.words.push(Word::Unknown("<(…)".to_owned()));
        }
        if reads && command.input == Input::Pipe {
            command.input = Input::Other;
        }
        if reads && self.eat('<') {
            return self.here_text(command);
        }
        let duplicates = self.eat('&');
        reads &= !self.eat('>');
        self.eat('|');
        self.skip_blanks();
        match self.word().0 {
            Word::Known(target) if target == "/dev/null" => {}
            Word::Known(target) if duplicates && (target == "-" || target.parse::<u8>().is_ok()) => {}
            // Bash opens a connection for `/dev/tcp/HOST/PORT`.
            Word::Known(target) if reads && !duplicates && !target.is_empty() && !target.starts_with("/dev/") => {
                self.line.inputs.push(target)
            }
            target => {
                self.raise_complexity(Complexity::HasOtherEffects);
                if let Word::Known(path) = target
                    && !reads
                    && !path.is_empty()
                {
                    self.line.outputs.push(path);
                }
            }
        }
    }

    /// Reads what follows `<<`.
    fn here_text(&mut self, command: &mut SimpleCommand) {
        let is_string = self.eat('<');
        let strips_tabs = !is_string && self.eat('-');
        self.skip_blanks();
        let (word, written) = self.word();
        if !is_string {
            let expands = word.text() == written;
            if expands || !is_name(word.text()) {
                self.raise_complexity(Complexity::HasOtherEffects);
            }
            command.input = Input::HereDocument;
            self.heredocs.push(Heredoc { expands, delimiter: word.text().to_owned(), strips_tabs });
        }
    }

    /// Skips the bodies of the open here-documents. Call this just after a newline.
    fn heredoc_bodies(&mut self) {
        for Heredoc { delimiter, expands, strips_tabs } in std::mem::take(&mut self.heredocs) {
            loop {
                if self.rest.is_empty() {
                    return self.raise_complexity(Complexity::Opaque);
                }
                let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
                self.rest = rest;
                let unindented = if strips_tabs { line.trim_start_matches('\t') } else { line };
                if unindented == delimiter {
                    break;
                }
                let may_hide_command = line.contains('`') || line.contains("$(") || line.ends_with('\\');
                if expands && may_hide_command {
                    self.raise_complexity(Complexity::Opaque);
                }
            }
        }
    }
}

pub(super) fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| is_name(name.strip_suffix('+').unwrap_or(name)))
}

/// Whether `text` could be the name of a shell variable.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

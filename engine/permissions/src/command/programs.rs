//! What a few well-known programs do with their arguments.

use super::syntax::is_assignment;
use super::{Part, Word};

/// Programs that run the command which their arguments spell.
const WRAPPERS: &str = "builtin busybox caffeinate chroot chrt command doas env exec find flock ionice nice nohup npx \
    parallel setsid stdbuf strace sudo taskset time timeout unshare xargs";
const SHELLS: &str = "ash bash dash fish ksh sh su zsh";
/// Programs that join their arguments and run them as a script.
const EVALUATORS: &str = "eval trap watch";
/// Programs whose first operand is a script file.
const INTERPRETERS: &str = ". bun deno lua node perl php pwsh python python2 python3 ruby source tsx";
/// Programs that can run or destroy anything, so that one use says nothing of the next.
const UNBOUNDED: &str = "alias awk chmod chown cp dd declare export kill ln mv nc pkill rm rsync scp sed ssh tar tee";
/// Programs that change the files which their operands name.
const FILE_CHANGERS: &str = "chmod chown cp ln mv rm rsync sed tar tee";
/// Programs whose first argument says what they will do.
const WITH_SUBCOMMANDS: &str = "apt apt-get aws az brew bun bundle cargo composer conda deno dnf docker dotnet gcloud gem \
    gh git go gradle helm just kubectl make mvn npm npx pip pip3 pipx pnpm podman poetry rustup systemctl terraform uv yarn";
/// Subcommands that leave it to the next word.
const INDIRECT_SUBCOMMANDS: &str = "compose dlx exec pip pr run tool x";

fn is_in(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == name)
}

fn names(list: &str, word: &Word) -> bool {
    word.program().is_some_and(|name| is_in(list, name))
}

/// The positions in `words` at which a command may start. Wrappers have too many options to know
/// where theirs end, so after one it is every position.
pub(super) fn starts(words: &[Word]) -> std::ops::Range<usize> {
    match words.first() {
        Some(first) if names(WRAPPERS, first) => 0..words.len(),
        first => 0..usize::from(first.is_some()),
    }
}

/// The script that `words` hand to a shell: unknown if the shell reads it from its input.
pub(super) fn script_given(words: &[Word]) -> Option<Word> {
    let splits_its_argument = |at: usize| at > 0 && words[at].known() == Some("-S");
    let start = starts(words)
        .find(|&at| names(SHELLS, &words[at]) || names(EVALUATORS, &words[at]) || splits_its_argument(at))?;
    let arguments = &words[start + 1..];
    let is_option = |word: &&Word| word.text().starts_with('-');
    let takes_script =
        |word: &Word| word.text().starts_with('-') && !word.text().starts_with("--") && word.text().contains('c');
    let script = match arguments.iter().position(takes_script) {
        _ if !names(SHELLS, &words[start]) => arguments,
        Some(at) => &arguments[at + 1..],
        None if arguments.iter().all(|word| is_option(&word)) => return Some(Word::Unknown(String::new())),
        None => return None,
    };
    let known: Option<Vec<_>> = script.iter().map(Word::known).collect();
    Some(match known {
        // What follows a shell's script is its arguments, which the script may run.
        Some(words)
            if words.len() == 1
                || words.first().is_some_and(|first| !first.starts_with('-') && !first.contains('$')) =>
        {
            Word::Known(words.join(" "))
        }
        _ => Word::Unknown(String::new()),
    })
}

/// The file that holds the code which `words` run, if they name one.
pub fn script_of(words: &[Word]) -> Option<&str> {
    let interpreter = words.iter().position(|word| names(INTERPRETERS, word) || names(SHELLS, word));
    match interpreter {
        Some(at) => words[at + 1..]
            .iter()
            .filter_map(Word::known)
            .find(|word| word.contains(['.', '/']) && !word.starts_with('-')),
        None => words.first()?.known().filter(|program| program.contains('/')),
    }
}

/// Whether `words` run or change a file that they name by a relative path.
pub fn names_relative_file(words: &[Word]) -> bool {
    let is_relative = |word: &str| !word.starts_with(['/', '~', '-']);
    let assignments = words.iter().take_while(|word| is_assignment(word.text())).count();
    let words = &words[assignments..];
    // A word with a space in it is the code itself, as in `python -c 'import os.path'`.
    let runs_one = script_of(words).is_some_and(|script| is_relative(script) && !script.contains(' '));
    let changes_one = starts(words).any(|start| {
        names(FILE_CHANGERS, &words[start]) && words[start + 1..].iter().any(|word| is_relative(word.text()))
    });
    runs_one || changes_one
}

/// How many words of `part` make a rule that covers the next use of the same command and little else.
/// Nothing, when only the whole command is safe to allow.
pub fn reusable_prefix(part: &Part) -> Option<usize> {
    let words = part.invocation();
    let program = words.first()?.program()?;
    let operand = |at: usize| words.get(at).and_then(Word::known).filter(|word| !word.starts_with('-'));
    let length = if is_in(WITH_SUBCOMMANDS, program) {
        if is_in(INDIRECT_SUBCOMMANDS, operand(1)?) { operand(2).map(|_| 3)? } else { 2 }
    } else if is_in(INTERPRETERS, program) || is_in(SHELLS, program) || program == "cd" {
        if words.get(1)?.known() == Some("-m") { operand(2).map(|_| 3)? } else { operand(1).map(|_| 2)? }
    } else if [WRAPPERS, EVALUATORS, UNBOUNDED].iter().any(|list| is_in(list, program)) {
        return None;
    } else {
        1
    };
    Some(part.assignments + length)
}

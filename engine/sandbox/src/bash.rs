//! How a command line is handed to bash.

#[cfg(unix)]
use std::ffi::{OsStr, OsString};
use std::path::Path;

use mcode_host::shell::Language;

use crate::{HELPER_FLAG, Program, family, rm};

/// Functions, which a script does not inherit: only an `rm` written on the agent's own line goes to the trash.
/// `xargs` and `find` are covered where `rm` is the command that they run. `@RM@` stands for the helper.
const TRASH_FUNCTIONS: &str = r#"
rm() { @RM@ "$@"; };
xargs() {
    local words=() word options=1;
    for word; do
        case $options$word in 1rm) words+=(@RM@); options=0; continue;; 1-*|1[0-9]*|1{}|1%|1?|1\\?) ;; *) options=0;; esac;
        words+=("$word");
    done;
    command xargs "${words[@]}";
};
find() {
    local words=() word last=;
    for word; do
        case "$last $word" in "-exec rm"|"-execdir rm") words+=(@RM@);; *) words+=("$word");; esac;
        last=$word;
    done;
    command find "${words[@]}";
};
"#;

pub(crate) fn program(line: &str) -> Program {
    // The line goes in the environment, and the arguments hold no word at all. Otherwise `pgrep -f NAME` would find
    // the shell that runs it, and `pkill -f NAME` would kill that shell.
    let run_line = r#"_line=$_LINE; unset _0 _1 _LINE; eval "$_line""#;
    let shell = Program::new(family::bash()).args(["-c", r#"$_0 "$_1""#]);
    shell.envs([("_0", "eval"), ("_1", run_line), ("_LINE", line)])
}

/// Turns the environment of a [`program`] into that of a shell which waits for the line on its stdin, up to a NUL.
/// Returns the line too, or `None` if such a shell could behave differently.
#[cfg(unix)]
pub(crate) fn environment_to_read_line(
    environment: &[(OsString, OsString)],
) -> Option<(Vec<(OsString, OsString)>, &OsStr)> {
    let read_line = r#"IFS= read -r -d '' _line || exit; exec </dev/null; SECONDS=0; unset _0 _1; eval "$_line""#;
    let value_of = |wanted: &str| environment.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
    let line = value_of("_LINE")?;
    // Bash runs the file that this variable names as it starts.
    if !is_really_bash() || value_of("BASH_ENV").is_some() {
        return None;
    }
    let others = environment.iter().filter(|(name, _)| name != "_1" && name != "_LINE").cloned();
    Some((others.chain([("_1".into(), read_line.into())]).collect(), line))
}

/// A system without bash has its `sh` used instead.
fn is_really_bash() -> bool {
    family::bash().file_stem().is_some_and(|name| name == "bash")
}

pub(crate) fn mentions_rm(line: &str) -> bool {
    line.split(|c: char| !c.is_alphanumeric()).any(|word| word == "rm")
}

/// The same as [`program`], with an `rm` that has `binary`, which is mcode's own, move files to the trash.
pub(crate) fn program_with_trash(line: &str, binary: &Path) -> Program {
    // Linux marks the path of a binary that an update has replaced.
    let binary = Language::Bash.quote(binary.to_string_lossy().trim_end_matches(" (deleted)"));
    let helper = format!("{binary} {HELPER_FLAG} {}", rm::ROLE);
    let functions = if is_really_bash() { TRASH_FUNCTIONS } else { r#"rm() { @RM@ "$@"; }"# };
    // Kept out of the line itself, which the shell quotes and numbers in its errors.
    let program = program(&format!(r#"eval "$MCODE_TRASH"; unset MCODE_TRASH; {line}"#));
    Program {
        #[cfg(unix)]
        uses_trash: true,
        ..program.env("MCODE_TRASH", functions.replace("@RM@", &helper))
    }
}

//! Rules in Claude Code's spelling, and what they become in mcode's.

use super::{BaseFolders, Effect, Rule, Subject};
use crate::command::{Dialect, WordPattern};
use crate::tool_names;

/// Alone, these print the environment, which is what a rule on one means. With arguments they do everyday work.
const LISTING_COMMANDS: [&str; 4] = ["declare", "env", "export", "set"];
/// The parameters of Claude Code's tools that a rule can name, as in `Bash(run_in_background:true)`.
const PARAMETERS: [&str; 10] = [
    "command",
    "dangerouslyDisableSandbox",
    "description",
    "file_path",
    "path",
    "run_in_background",
    "skill",
    "subagent_type",
    "timeout",
    "url",
];
/// What builds, package managers and git must read and write in order to work at all.
const TOOL_FOLDERS: [&str; 12] = [
    ".git",
    ".next",
    ".venv",
    "__pycache__",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "out",
    "target",
    "vendor",
    "venv",
];
const LOCK_FILE_ENDS: [&str; 3] = [".lock", "-lock.json", "-lock.yaml"];

/// Why a rule has no counterpart.
pub(crate) enum Untranslatable {
    /// It is about a tool that mcode does not have, so there is nothing to allow or to guard.
    NoSuchTool,
    Invalid(String),
}

/// `text` with its path as mcode writes it, and with `NotebookEdit` as an edit of notebooks.
///
/// In Claude Code, `//a` is an absolute path, and `/a` starts at a folder that depends on the file: `root` here.
pub fn respell(text: &str, root: &str) -> String {
    let (tool, argument) = split(text);
    let lowercase = tool.to_lowercase();
    let path = match argument {
        Some(path) if path.starts_with("//") => path[1..].to_owned(),
        Some(path) if path.starts_with('/') => format!("{root}{path}"),
        path => path.unwrap_or("*").to_owned(),
    };
    match lowercase.as_str() {
        "notebookedit" => format!("Edit({})", notebooks_in(&path)),
        "notebookread" => format!("Read({})", notebooks_in(&path)),
        "ls" if argument.is_some() => format!("Read({path})"),
        _ if argument.is_some() && takes_path(&lowercase) => format!("{tool}({path})"),
        _ => text.trim().to_owned(),
    }
}

/// The tool, and what stands in brackets unless that is only a star.
fn split(text: &str) -> (&str, Option<&str>) {
    let text = text.trim();
    match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((tool, argument)) => (tool.trim(), Some(argument.trim()).filter(|argument| *argument != "*")),
        None => (text, None),
    }
}

fn takes_path(tool: &str) -> bool {
    changes_files(tool) || ["read", "grep", "glob", "ls", "notebookread"].contains(&tool)
}

fn changes_files(tool: &str) -> bool {
    ["edit", "multiedit", "write", "apply_patch", "notebookedit"].contains(&tool)
}

fn notebooks_in(path: &str) -> String {
    match path.trim_end_matches(['*', '/']) {
        _ if path.ends_with(".ipynb") => path.to_owned(),
        "" => "*.ipynb".to_owned(),
        folder => format!("{folder}/**/*.ipynb"),
    }
}

/// The rules that `text` stands for. See [`respell`] for `root`.
pub(crate) fn translate(
    effect: Effect,
    text: &str,
    root: &str,
    bases: &BaseFolders,
) -> Result<Vec<Rule>, Untranslatable> {
    let (tool, argument) = split(text);
    let lowercase = tool.to_lowercase();
    let is_allow = effect == Effect::Allow;
    if is_allow && tool.contains('*') && !lowercase.starts_with("mcp__") {
        return Err(Untranslatable::Invalid("an allow rule has to name its tool".to_owned()));
    }
    if !is_allow && argument.is_some_and(names_parameter) {
        return Err(Untranslatable::Invalid("mcode cannot match a call by one of its parameters".to_owned()));
    }
    let is_well_formed = !tool.contains(['(', ')', ' ']);
    let texts = match (lowercase.as_str(), argument) {
        ("powershell", _) if Dialect::current() == Dialect::PowerShell => {
            vec![format!("Bash({})", argument.unwrap_or("*"))]
        }
        ("agent" | "task", Some("general-purpose")) => vec![text.to_owned(), format!("{tool}(worker)")],
        // This is mcode's rule for the sandbox's connections, which another agent's file must not open.
        ("network", _) => return Err(Untranslatable::NoSuchTool),
        _ if is_well_formed && tool_names::unknown(tool).is_some() => {
            let may_be_misspelt = !is_allow && !tool.contains(['_', '*']) && !tool_names::is_only_in_claude_code(tool);
            let fault = if may_be_misspelt { tool_names::unknown(tool) } else { None };
            return Err(fault.map_or(Untranslatable::NoSuchTool, Untranslatable::Invalid));
        }
        (_, Some(path)) if !is_allow && takes_path(&lowercase) && path.starts_with("$HOME/") => {
            vec![respell(&text.replacen("$HOME", "~", 1), root)]
        }
        // As a rule for the whole tool, this would allow changes to every file on the machine.
        (tool, None) if is_allow && changes_files(tool) && tool != "notebookedit" => vec!["Edit(**)".to_owned()],
        // People often write one slash where they mean an absolute path, so a restriction holds for both readings.
        (_, Some(path)) if !is_allow && takes_path(&lowercase) && is_meant_as_absolute(path) => {
            vec![respell(text, root), respell(text, "")]
        }
        (_, None) if !takes_path(&lowercase) || lowercase == "ls" => match tool_names::own(tool).first() {
            Some(own) if !own.eq_ignore_ascii_case(tool) => vec![own.clone()],
            _ => vec![text.to_owned()],
        },
        _ => vec![respell(text, root)],
    };
    let parse =
        |text: &String| Rule::parse_foreign(effect, text, bases).map_err(|it| Untranslatable::Invalid(it.fault));
    texts.iter().map(parse).collect()
}

/// Whether `argument` has the form `parameter:value`.
fn names_parameter(argument: &str) -> bool {
    // `command` and `timeout` are also programs.
    let is_prefix_rule = ["command:*", "timeout:*"].contains(&argument);
    !is_prefix_rule && argument.split_once(':').is_some_and(|(name, _)| PARAMETERS.contains(&name.trim()))
}

/// If `rule` is one such as `Read(!.env.example)`, takes that name out of the `earlier` rules of its list.
///
/// As in Claude Code, it does not reach a rule whose path starts at the root or at the home folder.
pub(crate) fn apply_exception(rule: &Rule, earlier: &mut [Rule]) -> Result<(), Untranslatable> {
    let is_path_rule = rule.read_pattern().or(rule.write_pattern()).is_some();
    if !is_path_rule || rule.effect == Effect::Allow {
        return Ok(());
    }
    let Some(path) = split(&rule.text).1.and_then(|path| path.strip_prefix('!')) else { return Ok(()) };
    let name = path.trim_start_matches("**/");
    if name.contains(['/', '?', '[', '{']) {
        return Err(Untranslatable::Invalid("an exception has to be the name of a file".to_owned()));
    }
    for other in earlier {
        if split(&other.text).1.is_some_and(|path| path.starts_with(['/', '~'])) {
            continue;
        }
        match (&mut other.subject, &rule.subject) {
            (Subject::Read(pattern), Subject::Read(_)) | (Subject::Write(pattern), Subject::Write(_)) => {
                pattern.exceptions.push(name.to_owned());
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether `path` has a single leading slash, and its first folder exists at the top of this machine's disk.
fn is_meant_as_absolute(path: &str) -> bool {
    let Some((first, _)) = path.strip_prefix('/').and_then(|rest| rest.split_once('/')) else { return false };
    !first.is_empty() && std::path::Path::new("/").join(first).is_dir()
}

impl Rule {
    /// Parses a rule that was written for another agent, and has been translated.
    ///
    /// There a star in a command may stand for several words, as in `Bash(*--no-verify*)`. So a deny or ask rule is
    /// also matched against the command's text.
    pub(crate) fn parse_foreign(effect: Effect, text: &str, bases: &BaseFolders) -> Result<Self, super::RuleError> {
        let (tool, argument) = split(text);
        let is_restriction = effect != Effect::Allow && text.len() <= super::MAX_RULE_BYTES;
        let command_text = match argument {
            Some(pattern) if is_restriction && tool.eq_ignore_ascii_case("bash") && !pattern.is_empty() => {
                let pattern = pattern.strip_suffix(":*").map_or(pattern.to_owned(), |start| format!("{start} *"));
                Some(WordPattern::glob(&pattern.replace(['\\', '\'', '"'], "")))
            }
            _ => None,
        };
        let is_listing = command_text.is_some() && argument.is_some_and(|it| LISTING_COMMANDS.contains(&it));
        let mut rule = match Self::parse(effect, text, bases) {
            Ok(_) if is_listing => Self::new(effect, text, Subject::Tools(Vec::new())),
            Ok(rule) => rule,
            // A pattern such as `curl * | sh` names no single command, so only the text can match it.
            Err(_) if command_text.is_some() => Self::new(effect, text, Subject::Tools(Vec::new())),
            Err(error) => return Err(error),
        };
        // `Read(tmp/**)` must not cover all of a project that happens to lie in `/tmp`.
        if let Subject::Read(pattern) | Subject::Write(pattern) = &mut rule.subject {
            let project = mcode_host::git::root(&bases.workspace).unwrap_or(&bases.workspace);
            pattern.project = Some(project.to_owned());
        }
        Ok(Self { is_foreign: true, command_text, ..rule })
    }

    /// The names that later rules of its list have taken out of it.
    pub(crate) fn exceptions(&self) -> &[String] {
        match &self.subject {
            Subject::Read(pattern) | Subject::Write(pattern) => pattern.exceptions.as_slice(),
            _ => &[],
        }
    }

    /// Whether this is another agent's rule such as `Read(./node_modules/**)` or `Edit(Cargo.lock)`.
    ///
    /// Such a rule keeps the model away from generated files. Its author still expects builds and git to work.
    pub(crate) fn is_about_generated_files(&self) -> bool {
        if !self.is_foreign {
            return false;
        }
        let Some(path) = split(&self.text).1 else { return false };
        let parts: Vec<&str> = path.split('/').skip_while(|part| [".", "..", "**"].contains(part)).collect();
        match parts.as_slice() {
            [folder, "**"] => TOOL_FOLDERS.contains(folder),
            [file] => LOCK_FILE_ENDS.iter().any(|end| file.ends_with(*end)),
            _ => false,
        }
    }
}

//! The `rm` of the agent's own command lines, which moves files to the trash.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use mcode_host::path::{resolve, resolve_parent};

use crate::family;

pub(crate) const ROLE: &str = "rm";

#[derive(Debug, Default, PartialEq)]
struct Options {
    force: bool,
    recursive: bool,
    empty_folders: bool,
    verbose: bool,
    targets: Vec<PathBuf>,
}

/// Returns whether everything asked for is gone.
pub(crate) fn run(arguments: &[OsString]) -> bool {
    let faults = Options::parse(arguments).and_then(|options| options.remove().map_err(|error| error.to_string()));
    let faults = faults.unwrap_or_else(|fault| vec![fault]);
    for fault in &faults {
        let _ = writeln!(io::stderr(), "rm: {fault}");
    }
    faults.is_empty()
}

impl Options {
    fn parse(arguments: &[OsString]) -> Result<Self, String> {
        let mut options = Self::default();
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            match &*argument.to_string_lossy() {
                "--" => options.targets.extend(arguments.by_ref().map(PathBuf::from)),
                long if long.starts_with("--") => options.set(long)?,
                short if short.starts_with('-') && short != "-" => {
                    short.chars().skip(1).try_for_each(|letter| options.set(&format!("-{letter}")))?;
                }
                _ => options.targets.push(argument.into()),
            }
        }
        if options.targets.is_empty() && !options.force { Err("missing operand".to_owned()) } else { Ok(options) }
    }

    fn set(&mut self, flag: &str) -> Result<(), String> {
        match flag {
            "-f" | "--force" => self.force = true,
            "-r" | "-R" | "--recursive" => self.recursive = true,
            "-d" | "--dir" => self.empty_folders = true,
            "-v" | "--verbose" => self.verbose = true,
            "--one-file-system" | "--preserve-root" | "--interactive=never" => {}
            _ => {
                return Err(format!(
                    "{flag} is not supported: this rm moves files to the trash, and takes -d -f -r -v"
                ));
            }
        }
        Ok(())
    }

    /// Returns what went wrong, a line for each target.
    fn remove(&self) -> io::Result<Vec<String>> {
        let kept = [std::env::current_dir().ok(), std::env::home_dir()];
        let kept: Vec<_> = kept.iter().flatten().map(|folder| resolve(folder)).collect();
        let fault = |target: &Path, error: &str| format!("cannot remove '{}': {error}", target.display());

        let mut faults = Vec::new();
        let mut targets = Vec::new();
        let mut paths = Vec::new();
        let mut going = HashSet::new();
        for target in &self.targets {
            let located = self.locate(target, &kept).and_then(|path| {
                let gone = path.ancestors().any(|folder| going.contains(folder));
                if gone { Err(io::Error::new(ErrorKind::NotFound, "No such file or directory")) } else { Ok(path) }
            });
            match located {
                Ok(path) => {
                    going.insert(path.clone());
                    targets.push(target);
                    paths.push(path);
                }
                Err(error) if self.force && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => faults.push(fault(target, &error.to_string())),
            }
        }
        for (target, outcome) in targets.into_iter().zip(family::send_to_trash(&paths)?) {
            match outcome {
                Ok(()) if self.verbose => writeln!(io::stdout(), "removed '{}'", target.display())?,
                Ok(()) => {}
                Err(error) => faults.push(fault(target, &error)),
            }
        }
        Ok(faults)
    }

    /// The absolute path of `target`, or an error if it must not be removed. `kept` lists folders that have to survive.
    fn locate(&self, target: &Path, kept: &[PathBuf]) -> io::Result<PathBuf> {
        let is_folder = target.symlink_metadata()?.is_dir();
        let spelling = target.to_string_lossy();
        if matches!(spelling.rsplit(std::path::is_separator).find(|part| !part.is_empty()), Some("." | "..")) {
            return Err(io::Error::other("refusing to remove '.' or '..'"));
        }
        let path = resolve_parent(&std::path::absolute(target)?);
        // A folder's last name may be in another letter case, or be its short name.
        let stored = if is_folder { resolve(&path) } else { path.clone() };
        if kept.iter().any(|folder| folder.starts_with(&stored)) {
            return Err(io::Error::other("it is, or holds, the working directory or the home folder"));
        }
        if is_folder && !self.recursive {
            if !self.empty_folders {
                return Err(io::Error::other("Is a directory"));
            }
            if path.read_dir()?.next().is_some() {
                return Err(io::Error::other("Directory not empty"));
            }
        }
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        Options::parse(&line.split_whitespace().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn flags_combine_and_end_at_two_dashes() {
        let targets = ["a", "-", "-v"].map(PathBuf::from).into();
        assert_eq!(parse("a -Rf - -- -v"), Ok(Options { force: true, recursive: true, targets, ..Options::default() }));
        assert_eq!(parse("-r"), Err("missing operand".to_owned()));
        assert!(parse("-ri a").unwrap_err().starts_with("-i is not supported"));
    }
}

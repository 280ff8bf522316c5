//! The description of a process to start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
#[cfg(unix)]
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Child, TouchList, family};

/// Like a `Command`, but neither the child nor anything that it starts outlives its [`Child`], or mcode.
///
/// Unless it is given a terminal, its stdout and stderr are pipes, and its stdin is empty unless it is piped.
#[derive(Debug)]
pub struct Program {
    /// The program, then its arguments.
    pub(crate) words: Vec<OsString>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) environment: BTreeMap<OsString, OsString>,
    pub(crate) pipes_stdin: bool,
    pub(crate) has_terminal: bool,
    #[cfg_attr(windows, expect(dead_code, reason = "only a launcher keeps a spare shell"))]
    pub(crate) expects_another: bool,
    /// Whether the program's `rm` needs a socket to the engine, which moves files to the trash for it.
    #[cfg(unix)]
    pub(crate) uses_trash: bool,
    /// Descriptors to hand to the child, each with the number that it is to have, which is from 3 to 99.
    #[cfg(unix)]
    pub(crate) extra_fds: Vec<(RawFd, OwnedFd)>,
    /// The broker's end of its channel to the engine. The program itself does not get it.
    #[cfg(unix)]
    pub(crate) broker_channel: Option<OwnedFd>,
    #[cfg_attr(windows, expect(dead_code, reason = "there is no broker to fill it"))]
    pub(crate) touch_list: Option<Arc<TouchList>>,
}

impl Program {
    /// A bare name is looked up on the child's `PATH`. The environment starts as a copy of ours.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            words: vec![program.as_ref().to_owned()],
            directory: None,
            environment: std::env::vars_os().map(|(name, value)| (variable(name), value)).collect(),
            pipes_stdin: false,
            has_terminal: false,
            expects_another: false,
            #[cfg(unix)]
            uses_trash: false,
            #[cfg(unix)]
            extra_fds: Vec::new(),
            #[cfg(unix)]
            broker_channel: None,
            touch_list: None,
        }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn current_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let owned =
            variables.into_iter().map(|(name, value)| (variable(name.as_ref().to_owned()), value.as_ref().to_owned()));
        self.environment.extend(owned);
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.environment.remove(&variable(name.as_ref().to_owned()));
        self
    }

    pub fn env_clear(mut self) -> Self {
        self.environment.clear();
        self
    }

    /// Appends to a variable that holds a list of options.
    #[cfg(unix)]
    pub(crate) fn add_options(&mut self, name: &str, options: impl AsRef<OsStr>) {
        let value = self.environment.entry(name.into()).or_default();
        if !value.is_empty() {
            value.push(" ");
        }
        value.push(options);
    }

    /// Has the program's changes to the workspace appended to `touch_list`, if its sandbox has a broker to see them.
    pub fn record_touches_in(self, touch_list: Option<Arc<TouchList>>) -> Self {
        Self { touch_list, ..self }
    }

    /// Says that another command line is likely to follow this one, so that on Linux a shell is started ahead for it.
    pub fn expect_another(self) -> Self {
        Self { expects_another: cfg!(target_os = "linux"), ..self }
    }

    pub fn pipe_stdin(self) -> Self {
        Self { pipes_stdin: true, ..self }
    }

    /// Gives the child a new [`Terminal`](crate::Terminal) as its stdin, stdout and stderr. Windows refuses to start it.
    pub fn with_terminal(self) -> Self {
        Self { has_terminal: true, ..self }
    }

    /// Starts it unconfined. See [`Sandbox::spawn`](crate::Sandbox::spawn) for the other way.
    ///
    /// A bare name is never taken from an entry of `PATH` that is relative, or that sandboxed commands can write.
    pub async fn spawn(mut self) -> io::Result<Child> {
        let is_bare_name = Path::new(&self.words[0]).parent() == Some(Path::new(""));
        if is_bare_name {
            let search_path = self.environment.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
            self.words[0] = mcode_host::programs::find_on(&self.words[0], &search_path.unwrap_or_default())?.into();
        }
        family::spawn(self).await
    }
}

/// Normalizes the name of an environment variable, because Windows takes `Path` and `PATH` for the same one.
fn variable(name: OsString) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name }
}

//! Where mcode keeps things.

use std::path::{self, PathBuf};

use crate::ConfigError;

/// Absolute paths, which need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub home: PathBuf,
    /// The files that users write: `config.yaml`, `mcp.json`, `skills/` and so on.
    pub data: PathBuf,
    /// What mcode itself writes, apart from the state that MiniMax Code keeps in `data`.
    pub state: PathBuf,
    pub config_file: PathBuf,
}

impl Paths {
    /// A profile's folder comes before `$MINIMAX_DATA_DIR`, and that before `~/.minimax`.
    pub fn locate(profile: Option<&str>, config_file: Option<PathBuf>) -> Result<Self, ConfigError> {
        let home = absolute(std::env::home_dir().ok_or(ConfigError::NoHome)?)?;
        let data = match (profile, std::env::var_os("MINIMAX_DATA_DIR").filter(|dir| !dir.is_empty())) {
            (Some(name), _) if !is_profile_name(name) => return Err(ConfigError::BadProfile(name.to_owned())),
            (Some(name), _) => home.join(format!(".minimax-{name}")),
            (None, Some(dir)) => absolute(dir.into())?,
            (None, None) => home.join(".minimax"),
        };
        let mut paths = Self::new(home, data);
        if let Some(file) = config_file {
            paths.config_file = absolute(paths.expand_home(file))?;
            if !paths.config_file.exists() {
                return Err(ConfigError::Missing(paths.config_file));
            }
        }
        Ok(paths)
    }

    pub fn new(home: PathBuf, data: PathBuf) -> Self {
        Self { home, state: data.join("mcode"), config_file: data.join("config.yaml"), data }
    }

    /// `path` with a leading `~` replaced by the home folder.
    pub fn expand_home(&self, path: impl Into<PathBuf>) -> PathBuf {
        let path = path.into();
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => path,
        }
    }

    /// What compaction took out of the context of `workspace`'s sessions, in a folder for each. Their tools may read it.
    pub fn archive(&self, workspace: &path::Path) -> PathBuf {
        self.archives().join(Self::name_for(workspace))
    }

    pub fn archives(&self) -> PathBuf {
        self.state.join("archive")
    }

    /// A file name that stands for `folder`, however it was reached.
    pub fn name_for(folder: &path::Path) -> String {
        let hash = mcode_host::content_hash(mcode_host::path::resolve(folder).as_os_str().as_encoded_bytes());
        mcode_host::text::head(&hash, 12).to_owned()
    }

    /// The owner-only file of provider keys and tokens.
    pub fn credentials_file(&self) -> PathBuf {
        self.state.join("credentials.json")
    }
}

fn is_profile_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
}

fn absolute(path: PathBuf) -> Result<PathBuf, ConfigError> {
    path::absolute(&path).map_err(|source| ConfigError::Unreadable { path, source })
}

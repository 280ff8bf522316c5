//! Where secrets are kept: environment variables and credential files.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcode_host::charset::Charset;
use memchr::memmem;

use crate::detect::names::{self, Kind};
use crate::detect::{Detector, is_secret_setting};
use crate::known::Known;

pub const IN_HOME: [&str; 16] = [
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".env",
    ".gem/credentials",
    ".git-credentials",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".vault-token",
    ".yarnrc.yml",
];
pub const IN_WORKSPACE: [&str; 4] = [".env", ".env.local", ".mcp.json", ".git/config"];

/// Credential files, beside those of [`IN_HOME`] and [`IN_WORKSPACE`], by the end of their path.
const OTHER_FILES: [&str; 10] = [
    ".dev.vars",
    ".envrc",
    ".flaskenv",
    ".kube/config",
    ".s3cfg",
    "_netrc",
    "auth.json",
    "kubeconfig",
    "pip.conf",
    "token",
];
const EXTENSIONS: [&str; 7] = ["env", "key", "p8", "pem", "secret", "tfvars", "token"];
const DATA_EXTENSIONS: [&str; 9] = ["", "cfg", "ini", "json", "properties", "toml", "txt", "yaml", "yml"];
const SAMPLE_MARKS: [&str; 5] = ["example", "sample", "template", "dist", "pub"];
const SKIPPED_FOLDERS: [&str; 6] = ["node_modules", "target", "vendor", "venv", "build", "dist"];
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 4096;
const MAX_SEARCH_DEPTH: usize = 3;
const MAX_SEARCHED_NAMES: usize = 1000;

/// The size and time of each file when it was last read.
#[derive(Default)]
pub struct Files(HashMap<PathBuf, (u64, Option<SystemTime>)>);

impl Files {
    /// The text of `path`, unless it has been read as it is now, or is too large to be a list of secrets.
    pub fn read_if_changed(&mut self, path: &Path) -> Option<String> {
        let metadata = fs::metadata(path).ok()?;
        let version = (metadata.len(), metadata.modified().ok());
        if self.0.len() >= MAX_FILES {
            self.0.clear();
        }
        if metadata.len() > MAX_FILE_BYTES || self.0.insert(path.to_owned(), version) == Some(version) {
            return None;
        }
        let mut bytes = Vec::new();
        mcode_host::platform::open_regular(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(Charset::of(&bytes)?.decode(&bytes))
    }
}

pub fn is_credential_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.split('.').any(|part| SAMPLE_MARKS.contains(&part)) {
        return false;
    }
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_in_secrets = path.parent().is_some_and(|folder| folder.ends_with("secrets") || folder.ends_with(".secrets"));
    let says_secret = is_in_secrets || ["secret", "credential"].iter().any(|word| name.contains(word));
    let is_data = DATA_EXTENSIONS.contains(&extension) || stem.is_empty();
    let is_ssh_key = name.starts_with("id_") && extension.is_empty();
    let ends_path = |end: &&str| end.ends_with(&name) && path.ends_with(end);
    let is_listed = IN_HOME.iter().chain(&IN_WORKSPACE).chain(&OTHER_FILES).any(ends_path);
    is_listed || is_env_file(&name) || EXTENSIONS.contains(&extension) || is_ssh_key || (says_secret && is_data)
}

fn is_env_file(name: &str) -> bool {
    name.starts_with(".env") || name.ends_with(".env")
}

/// The `.env` files in `workspace` and in the folders nearest to it. Programs load these without naming them.
pub fn find_env_files(workspace: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([(workspace.to_owned(), 0)]);
    let mut names_left = MAX_SEARCHED_NAMES;
    while names_left > 0
        && let Some((folder, depth)) = folders.pop_front()
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(names_left) {
            names_left -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_skipped = name.starts_with('.') || SKIPPED_FOLDERS.contains(&name.as_str());
            if is_env_file(&name) && is_credential_file(&entry.path()) {
                found.push(entry.path());
            } else if depth < MAX_SEARCH_DEPTH && !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

pub fn learn_variable(known: &mut Known, name: &[u8], value: &[u8]) {
    let kind = if names::may_be_secret(name) { names::classify(name) } else { Kind::Other };
    let is_named = !matches!(kind, Kind::Setting | Kind::Other);
    // A URL, a key or a piece of JSON has its secrets inside it.
    let has_parts = value.starts_with(b"{") || value.contains(&b'\n') || memmem::find(value, b"://").is_some();
    if has_parts {
        learn_text(known, value, is_named || !value.contains(&b' '));
    } else if is_named && is_secret_setting(kind, value.trim_ascii()) {
        known.add(value.trim_ascii(), false);
    }
}

pub fn learn_file(known: &mut Known, path: &Path, text: &str) {
    learn_text(known, text.as_bytes(), true);
    let is_one_value =
        !text.trim().contains(char::is_whitespace) && !text.trim().trim_end_matches('=').contains(['=', ':']);
    if is_one_value && is_secret_setting(Kind::Token, text.trim().as_bytes()) {
        known.add(text.trim().as_bytes(), false);
    }
    if path.ends_with(".pgpass") {
        let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4)).map(str::as_bytes);
        passwords.filter(|it| is_secret_setting(Kind::Password, it)).for_each(|password| known.add(password, false));
    }
}

fn learn_text(known: &mut Known, text: &[u8], is_credentials: bool) {
    let spans = Detector { is_credentials, weak_values: &known.weak_values }.find(text);
    let mut uses: HashMap<&[u8], usize> = HashMap::new();
    for span in spans {
        *uses.entry(&text[span]).or_default() += 1;
    }
    for (value, count) in uses {
        // A password that is also the name of the database is a word that the model needs.
        let is_word = !value.iter().any(u8::is_ascii_digit);
        known.add(value, is_word && memmem::find_iter(text, value).count() > count);
    }
}

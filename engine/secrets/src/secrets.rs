//! The filter itself, and what it has learned.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use crate::detect::Detector;
use crate::detect::names::may_be_secret;
use crate::known::Known;
use crate::last_clean::LastClean;
use crate::placeholder::{self, Key};
use crate::{Span, sources};

/// A text that is cut is masked with this much of what lies on each side of the cut. That holds a whole private key.
pub const CONTEXT_BYTES: usize = 8 << 10;
const MAX_COMMAND_FILES: usize = 32;

#[derive(Clone)]
pub struct Places {
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// Credential files beside the usual ones.
    pub files: Vec<PathBuf>,
    /// Made when the first secret is masked.
    pub key_file: PathBuf,
}

/// Masks secrets. Clones share what they learn, and the default one masks nothing.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Shared>>);

struct Shared {
    places: Places,
    key: OnceLock<Key>,
    known: RwLock<Known>,
    last_clean: Mutex<LastClean>,
    files: Mutex<sources::Files>,
    /// The workspace's `.env` files, once a command has needed them.
    env_files: Mutex<Option<Vec<PathBuf>>>,
}

impl Secrets {
    /// Learns the secrets in this process's environment, and in the usual files of `places`.
    pub fn new(places: Places) -> Self {
        let mut known = Known::default();
        for (name, value) in std::env::vars_os() {
            sources::learn_variable(&mut known, name.as_encoded_bytes(), value.as_encoded_bytes());
        }
        let secrets = Self(Some(Arc::new(Shared {
            places,
            key: OnceLock::new(),
            known: RwLock::new(known),
            last_clean: Mutex::default(),
            files: Mutex::default(),
            env_files: Mutex::default(),
        })));
        secrets.refresh();
        secrets
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Reads the usual files again, if they have changed.
    pub fn refresh(&self) {
        let Some(shared) = &self.0 else { return };
        let Places { home, workspace, files, .. } = &shared.places;
        let in_home = sources::IN_HOME.map(|name| home.join(name));
        let in_workspace = sources::IN_WORKSPACE.map(|name| workspace.join(name));
        in_home.iter().chain(&in_workspace).chain(files).for_each(|file| shared.learn_credentials(file));
        shared.env_files.lock().take();
    }

    /// Learns the secrets in `path`, if its name is that of a credential file.
    pub fn learn_file(&self, path: &Path) {
        if let Some(shared) = &self.0
            && sources::is_credential_file(path)
        {
            shared.learn_credentials(path);
        }
    }

    /// Learns the secrets in `text`, so that a part of one is still recognised once the text is cut.
    pub fn learn_text(&self, text: &str) {
        self.find(text.as_bytes());
    }

    /// Learns from the file that `line` is taken from, if the line cannot be judged alone.
    pub fn learn_file_of(&self, line: &[u8], path: &Path) {
        let Some(shared) = &self.0 else { return };
        let mut runs = line.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
        let may_be_in_key = runs.any(|run| crate::detect::values::is_random(run, 20));
        if may_be_in_key && !sources::is_credential_file(path) {
            let text = shared.files.lock().read_if_changed(path);
            self.learn_text(&text.unwrap_or_default());
        }
    }

    /// Learns from the files that a command in `folder` may print: those that it names, and the `.env` files.
    pub fn learn_for_command(&self, line: &str, folder: &Path) {
        let Some(shared) = &self.0 else { return };
        let Places { home, workspace, .. } = &shared.places;
        let words = line.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=:,".contains(c));
        // This runs around every command, and most words are plainly no such file.
        let paths = words.filter(|word| word.contains(['.', '/', '_']) || may_be_secret(word.as_bytes()));
        for word in paths.filter(|word| sources::is_credential_file(Path::new(word))).take(MAX_COMMAND_FILES) {
            let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
            shared.learn_credentials(&in_home.map_or_else(|| folder.join(word), |rest| home.join(rest)));
        }
        shared.learn_credentials(&folder.join(".env"));
        for file in shared.env_files.lock().get_or_insert_with(|| sources::find_env_files(workspace)) {
            shared.learn_credentials(file);
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.find(text.as_bytes());
        if spans.is_empty() { text.into() } else { self.render_text(text, 0..text.len(), &spans).into() }
    }

    pub fn mask_in_place(&self, text: &mut String) {
        self.mask_unless(text, |_| false);
    }

    /// Leaves alone each secret that `is_spared`.
    pub fn mask_unless(&self, text: &mut String, is_spared: impl Fn(&str) -> bool) {
        let mut spans = self.find(text.as_bytes());
        spans.retain(|span| !text.get(span.clone()).is_some_and(&is_spared));
        if !spans.is_empty() {
            *text = self.render_text(text, 0..text.len(), &spans);
        }
    }

    /// Only `part` of `text`, masked. A secret that reaches into it from either side is masked too.
    pub fn mask_part(&self, text: &[u8], part: Span) -> Vec<u8> {
        let start = part.start.saturating_sub(CONTEXT_BYTES);
        let text = &text[start..text.len().min(part.end + CONTEXT_BYTES)];
        self.render(text, part.start - start..part.end - start, &self.find(text))
    }

    /// The same for a command's output, which may end in the middle of a secret.
    pub fn mask_output(&self, text: &str, part: Span) -> String {
        let Some(shared) = &self.0 else { return text[part].to_owned() };
        let bytes = text.as_bytes();
        let mut spans = self.find(bytes);
        if part.end == text.len() && !text.ends_with('\n') {
            let known = shared.known.read();
            spans.extend(known.find_unfinished(bytes));
            spans.extend(Detector { is_credentials: false, weak_values: &known.weak_values }.find_unfinished(bytes));
        }
        self.render_text(text, part, &merged(spans, bytes))
    }

    /// Masks every string in `value`. A field's name counts as it would in a file.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_in_place(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    match field {
                        Value::String(text) if may_be_secret(name.as_bytes()) => {
                            let named = format!("{name}: \"{text}\"");
                            let part = named.len() - 1 - text.len()..named.len() - 1;
                            *text = self.render_text(&named, part, &self.find(named.as_bytes()));
                        }
                        _ => self.mask_json(field),
                    }
                }
            }
            _ => {}
        }
    }

    /// `text` with the secrets of `original` back in place of their placeholders.
    ///
    /// The error is a placeholder that stands for nothing in `original`.
    pub fn restore(&self, text: &str, original: &str) -> Result<String, String> {
        let mut placeholders = placeholder::find(text.as_bytes()).peekable();
        let mut secrets = HashMap::new();
        if let (Some(shared), Some(_)) = (&self.0, placeholders.peek()) {
            let values = self.find(original.as_bytes()).into_iter().filter_map(|span| original.get(span));
            secrets.extend(values.map(|value| (shared.key().placeholder(value.as_bytes()), value)));
        }
        let mut restored = String::with_capacity(text.len());
        let mut done = 0;
        for span in placeholders {
            let written = &text[span.clone()];
            // A file may have had such a text all along, as a log of an earlier session does.
            let value = secrets.get(written).copied().or_else(|| original.contains(written).then_some(written));
            restored.extend([&text[done..span.start], value.ok_or(written)?]);
            done = span.end;
        }
        Ok(restored + &text[done..])
    }

    /// The secrets in `text`, in order. They are known from then on.
    pub(crate) fn find(&self, text: &[u8]) -> Vec<Span> {
        let Some(shared) = &self.0 else { return Vec::new() };
        let known_count = shared.known.read().count();
        let doubtful = shared.last_clean.lock().doubtful_part(text, known_count);
        let is_clean = doubtful.len() < text.len() && shared.search(&text[doubtful]).is_empty();
        let spans = if is_clean { Vec::new() } else { shared.search(text) };
        if spans.is_empty() {
            shared.last_clean.lock().keep(text, known_count);
        }
        spans
    }

    pub(crate) fn render(&self, text: &[u8], part: Span, spans: &[Span]) -> Vec<u8> {
        let Some(shared) = &self.0 else { return text[part].to_vec() };
        let mut masked = Vec::with_capacity(part.len());
        let mut done = part.start;
        for span in spans.iter().filter(|span| span.start.max(part.start) < span.end.min(part.end)) {
            masked.extend(&text[done..span.start.max(done)]);
            masked.extend(shared.key().placeholder(&text[span.clone()]).bytes());
            done = span.end.min(part.end);
        }
        masked.extend(&text[done..part.end]);
        masked
    }

    fn render_text(&self, text: &str, part: Span, spans: &[Span]) -> String {
        String::from_utf8_lossy(&self.render(text.as_bytes(), part, spans)).into_owned()
    }
}

impl Shared {
    fn search(&self, text: &[u8]) -> Vec<Span> {
        let mut spans = Detector { is_credentials: false, weak_values: &self.known.read().weak_values }.find(text);
        for span in &spans {
            self.known.write().add_seen(&text[span.clone()]);
        }
        self.known.read().find(text, &mut spans);
        merged(spans, text)
    }

    fn key(&self) -> &Key {
        self.key.get_or_init(|| Key::open(&self.places.key_file))
    }

    fn learn_credentials(&self, path: &Path) {
        let text = self.files.lock().read_if_changed(path);
        if let Some(text) = text {
            sources::learn_file(&mut self.known.write(), path, &text);
        }
    }
}

/// `spans` in order, with those that overlap joined, and without those that touch a placeholder.
fn merged(mut spans: Vec<Span>, text: &[u8]) -> Vec<Span> {
    if spans.is_empty() {
        return spans;
    }
    let placeholders: Vec<_> = placeholder::find(text).collect();
    spans.retain(|span| {
        let next = placeholders.partition_point(|placeholder| placeholder.end <= span.start);
        placeholders.get(next).is_none_or(|placeholder| placeholder.start >= span.end)
    });
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    spans
}

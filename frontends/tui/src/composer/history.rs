//! Earlier prompts, kept between runs in a file that only its owner reads.
//!
//! These are a convenience, so a disk that refuses them is not worth an interruption.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::Draft;
use crate::platform;

const MAX_ENTRIES: usize = 1000;
const MAX_ENTRY_BYTES: usize = 16 << 10;

/// The file holds one JSON string a line, and is read when it is first needed.
pub struct History {
    file: PathBuf,
    entries: Option<Vec<String>>,
    browsing: Option<Browsing>,
}

/// A walk through the entries with the arrows.
struct Browsing {
    /// The draft as it was, then the entries.
    texts: Vec<String>,
    at: usize,
}

impl History {
    pub fn new(file: PathBuf) -> Self {
        Self { file, entries: None, browsing: None }
    }

    /// The latest first, each once.
    pub fn entries(&mut self) -> &[String] {
        self.entries.get_or_insert_with(|| load(&self.file))
    }

    pub fn add(&mut self, text: &str) {
        self.browsing = None;
        if text.trim().is_empty() || text.len() > MAX_ENTRY_BYTES {
            return;
        }
        if let Some(entries) = &mut self.entries {
            entries.retain(|entry| entry != text);
            entries.insert(0, text.to_owned());
        }
        let _ = platform::append_privately(&self.file).and_then(|mut file| file.write_all(line(text).as_bytes()));
    }

    /// The entry before or after the one in `draft`. A draft that this replaces becomes an entry itself.
    pub fn step(&mut self, back: bool, draft: &Draft) -> Option<&str> {
        let typed = draft.editor.text();
        if back && self.browsing.as_ref().is_none_or(|browsing| browsing.texts[browsing.at] != typed) {
            let unfolded = draft.text();
            self.add(&unfolded);
            let earlier = self.entries().iter().filter(|entry| **entry != unfolded).cloned();
            self.browsing = Some(Browsing { texts: std::iter::once(typed.to_owned()).chain(earlier).collect(), at: 0 });
        }
        let browsing = self.browsing.as_mut().filter(|browsing| browsing.texts[browsing.at] == typed)?;
        browsing.at =
            browsing.at.checked_add_signed(if back { 1 } else { -1 }).filter(|to| *to < browsing.texts.len())?;
        Some(&browsing.texts[browsing.at])
    }
}

fn load(file: &Path) -> Vec<String> {
    let bytes = std::fs::read(file).unwrap_or_default();
    let lines: Vec<&[u8]> = bytes.split(|byte| *byte == b'\n').collect();
    let mut seen = std::collections::HashSet::new();
    let entries = lines.iter().rev().filter_map(|line| serde_json::from_slice::<String>(line).ok());
    let entries: Vec<String> = entries.filter(|entry| seen.insert(entry.clone())).take(MAX_ENTRIES).collect();
    if lines.len() > 2 * MAX_ENTRIES {
        let kept: String = entries.iter().rev().map(|entry| line(entry)).collect();
        let _ = platform::replace_privately(file, kept.as_bytes());
    }
    entries
}

fn line(text: &str) -> String {
    serde_json::Value::from(text).to_string() + "\n"
}

//! The change to one file, held in memory until it has been permitted.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use mcode_agent::{Access, FileChange};
use mcode_checkpoints::discard_saved;
use mcode_host::path::resolve;
use mcode_host::{atomic, content_hash};
use mcode_session::blocking;

use crate::paths::Target;
use crate::placeholders::Placeholders;
use crate::session_files::{Caller, SessionFiles};
use crate::snapshot::{Snapshot, TextSource, Version};
use crate::text::{Document, notebook, rewrite};

pub struct Draft {
    pub target: Target,
    /// The path with every symlink resolved.
    pub real_path: PathBuf,
    /// The version of the file that the draft is based on.
    base_version: Version,
    /// The text of that version, or `None` if the file did not exist.
    before: Option<Arc<str>>,
    read_state: ReadState,
    placeholders: Placeholders,
    /// The new content, or `None` if the file will not exist.
    document: Option<Document>,
    /// If another file is being moved here, that file's permissions.
    permissions: Option<Permissions>,
    /// The edits that produced `document`, kept to apply them again if the file changes before it is written.
    /// `None` after an overwrite, move or deletion, which cannot safely be repeated on a different text.
    edits: Option<Vec<TextEdit>>,
}

type TextEdit = Arc<dyn Fn(Document) -> Result<Document, String> + Send + Sync>;

/// A file on its way from one draft to another.
pub struct MovedFile {
    document: Document,
    permissions: Option<Permissions>,
}

/// Whether the model has read the file's current text.
#[derive(Clone, Copy, PartialEq)]
enum ReadState {
    Current,
    Stale,
    Unread,
}

impl Draft {
    pub async fn open(
        files: &SessionFiles,
        target: &Target,
        real_path: PathBuf,
        caller: Caller,
        placeholders: Placeholders,
    ) -> Result<Self, String> {
        placeholders.secrets.learn_file(&target.path);
        let name = &target.name;
        if target.path.is_dir() {
            return Err(format!("{name} is a folder. Name a file."));
        }
        let Snapshot { bytes, version } =
            Snapshot::take(files, &target.path).await.map_err(|error| target.explain_error(&error))?;
        if version.source == TextSource::Conflict {
            return Err(format!(
                "{name} has unsaved changes in the editor, and has also changed on disk. \
                 Ask the user to save or revert it."
            ));
        }
        let binary = || format!("{name} is a binary file. Use a command to change or remove it.");
        let document = match bytes {
            Some(bytes) => Some(blocking(|| Document::decode(bytes)).await.ok_or_else(binary)?),
            None => None,
        };
        let before: Option<Arc<str>> = document.as_ref().map(|document| document.text().into());
        let read_state = match files.last_seen_hash(&real_path, caller) {
            _ if before.as_deref().is_none_or(str::is_empty) => ReadState::Current,
            seen if seen == version.hash => ReadState::Current,
            Some(_) => ReadState::Stale,
            None => ReadState::Unread,
        };
        Ok(Self {
            target: target.clone(),
            real_path,
            base_version: version,
            before,
            read_state,
            placeholders,
            document,
            permissions: None,
            edits: Some(Vec::new()),
        })
    }

    /// Called just before writing. If the file has changed since it was drafted, the edits are applied to its new text.
    pub async fn refresh(&mut self, files: &SessionFiles, caller: Caller) -> Result<(), String> {
        let name = self.target.name.clone();
        let now = Snapshot::take(files, &self.target.path).await.map_err(|error| self.target.explain_error(&error))?;
        if now.version.hash != self.base_version.hash || now.version.source == TextSource::Conflict {
            let refusal = format!("{name} changed while this call waited, so nothing was written. Read it again.");
            *self = self.redrafted(files, caller).await.ok_or(refusal)?;
        }
        if resolve(&self.target.path) != self.real_path {
            return Err(format!("{name} now leads to another file, so nothing was written."));
        }
        Ok(())
    }

    /// Applies the same edits to the file's current text. Returns `None` if they fail, or if they would add or remove
    /// other lines than those that the user permitted.
    async fn redrafted(&self, files: &SessionFiles, caller: Caller) -> Option<Self> {
        let mut fresh =
            Self::open(files, &self.target, self.real_path.clone(), caller, self.placeholders.clone()).await.ok()?;
        for edit in self.edits.clone()? {
            fresh.edit(move |document| edit(document)).await.ok()?;
        }
        (fresh.changed_lines()? == self.changed_lines()?).then_some(fresh)
    }

    /// For each distinct line, how many copies the change adds (positive) or removes (negative).
    fn changed_lines(&self) -> Option<HashMap<&str, isize>> {
        let mut counts = HashMap::new();
        self.before.as_ref()?.lines().for_each(|line| *counts.entry(line).or_default() -= 1);
        self.document.as_ref()?.text().lines().for_each(|line| *counts.entry(line).or_default() += 1);
        counts.retain(|_, count| *count != 0);
        Some(counts)
    }

    /// Whether the file existed before the change.
    pub fn existed(&self) -> bool {
        self.before.is_some()
    }

    /// Whether the file will exist after the change.
    pub fn exists(&self) -> bool {
        self.document.is_some()
    }

    /// Changes a part of the text. This needs no earlier read, since the change names what it replaces.
    pub async fn edit(
        &mut self,
        change: impl Fn(Document) -> Result<Document, String> + Send + Sync + 'static,
    ) -> Result<(), String> {
        let document = self.document.take().ok_or_else(|| self.not_found_message())?;
        let change: TextEdit = Arc::new(change);
        if let Some(edits) = &mut self.edits {
            edits.push(change.clone());
        }
        let placeholders = self.placeholders.clone();
        let is_notebook = notebook::is_notebook(&self.target.path);
        let changed = blocking(move || {
            let change = |document| placeholders.change(document, &*change);
            match is_notebook {
                false => change(document),
                // A program reads a notebook's JSON, so that is what its edits quote.
                true if placeholders.request.from_program => notebook::edit_json(document, change),
                true => notebook::edit(document, change),
            }
        });
        let changed =
            changed.await.map_err(|reason| format!("Nothing was changed in {}: {reason}", self.target.name))?;
        self.document = Some(changed);
        Ok(())
    }

    /// Sets the whole text, which is refused if that would discard something that the model has not seen.
    pub async fn overwrite(&mut self, text: String) -> Result<(), String> {
        self.edits = None;
        if !self.exists() && notebook::is_notebook(&self.target.path) {
            self.document = Some(Document::from_text(String::new()));
            return self.edit(move |document| rewrite(&document, &text)).await;
        }
        if !self.exists() {
            self.document = Some(Document::from_text(self.placeholders.restore(&text, "")?));
            return Ok(());
        }
        if self.read_state == ReadState::Unread {
            return Err(format!(
                "{} exists and you have not read it. Read it before you replace it.",
                self.target.name
            ));
        }
        self.refuse_if_stale()?;
        self.edit(move |document| rewrite(&document, &text)).await
    }

    /// Replaces the whole text with one that a tool worked out from `expected`, and not the model from a masked text.
    pub fn replace_text(&mut self, expected: &str, text: &str) -> Result<(), String> {
        let name = &self.target.name;
        let document = self.document.as_ref().ok_or_else(|| self.not_found_message())?;
        if document.text() != expected {
            return Err(format!(
                "Nothing was changed, since {name} has unsaved or newer changes. Try again once it is saved."
            ));
        }
        let changed = rewrite(document, text).map_err(|reason| format!("Nothing was changed in {name}: {reason}"))?;
        self.document = Some(changed);
        self.edits = None;
        Ok(())
    }

    pub fn remove(&mut self) -> Result<(), String> {
        self.refuse_if_stale()?;
        self.move_out()?;
        Ok(())
    }

    /// Marks the file for deletion, and returns its content.
    pub fn move_out(&mut self) -> Result<MovedFile, String> {
        if self.base_version.source == TextSource::UnsavedBuffer {
            return Err(format!("{} has unsaved changes in the editor. Ask the user to save it.", self.target.name));
        }
        let document = self.document.take().ok_or_else(|| self.not_found_message())?;
        self.edits = None;
        let permissions = fs::metadata(&self.target.path).ok().map(|file| file.permissions());
        Ok(MovedFile { document, permissions })
    }

    pub fn move_in(&mut self, MovedFile { document, permissions }: MovedFile) -> Result<(), String> {
        if self.exists() {
            return Err(format!("{} exists already. Delete it first, or move to another name.", self.target.name));
        }
        self.document = Some(document);
        self.permissions = permissions;
        self.edits = None;
        Ok(())
    }

    fn refuse_if_stale(&self) -> Result<(), String> {
        match self.read_state {
            ReadState::Stale => Err(format!(
                "{} has changed since you read it, so it was left alone. Read it again and keep those changes.",
                self.target.name
            )),
            _ => Ok(()),
        }
    }

    fn not_found_message(&self) -> String {
        self.target.explain_error(&io::ErrorKind::NotFound.into())
    }

    /// What the gate has to permit for this draft.
    pub fn access(&self) -> Access {
        let after = self.document.as_ref().map(|document| document.text().into());
        Access::Change(FileChange { path: self.target.path.clone(), before: self.before.clone(), after })
    }

    /// What the model is told once the draft has been written.
    pub fn summary(&self) -> String {
        let name = &self.target.name;
        let done = match (&self.before, &self.document) {
            (_, None) => format!("Deleted {name}."),
            (None, _) => format!("Created {name}."),
            (Some(before), Some(after)) if **before == *after.text() => format!("{name} has that text already."),
            _ if self.read_state == ReadState::Stale => {
                format!("Changed {name}. It has other changes since you read it, which were kept.")
            }
            _ => format!("Changed {name}."),
        };
        [done].into_iter().chain(self.target.look_alike_note()).collect::<Vec<_>>().join("\n")
    }

    /// Writes or deletes the file. A write goes through the user's editor if that has the file open.
    pub async fn commit(self, files: &SessionFiles, caller: Caller) -> io::Result<()> {
        let path = self.target.path;
        let Some(document) = self.document else {
            let skips_trash = files.session.config().permission.native_delete;
            return blocking(move || if skips_trash { fs::remove_file(path) } else { discard_saved(&path) }).await;
        };
        let hash = content_hash(document.bytes());
        if self.base_version.hash.as_ref() != Some(&hash) {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            // An editor creates a file as UTF-8 with the default mode, which a moved file may not have.
            let is_moved = self.permissions.is_some();
            let is_in_editor_or_new = self.base_version.source != TextSource::Disk || self.before.is_none();
            let editor = if is_in_editor_or_new && !is_moved { files.session.editor() } else { None };
            match editor {
                Some(editor) => {
                    editor.write(&path, document.text()).await.map_err(io::Error::other)?;
                    // Taking a snapshot records whether the editor also saved the file.
                    Snapshot::take(files, &path).await?;
                }
                None if self.base_version.source == TextSource::UnsavedBuffer => {
                    return Err(io::Error::other("it has unsaved changes in an editor; ask the user to save it"));
                }
                None => {
                    let write = move || {
                        atomic::replace(&path, document.bytes())?;
                        self.permissions.map_or(Ok(()), |permissions| fs::set_permissions(&path, permissions))
                    };
                    blocking(write).await?;
                }
            }
        }
        if self.read_state == ReadState::Current {
            files.mark_seen(&self.real_path, hash, caller);
        }
        Ok(())
    }
}

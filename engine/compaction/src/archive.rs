//! Files that hold what left the context, for the model to read back.
//!
//! Each session writes to a folder of its own, and notes that in its state. A fork inherits the note along with the
//! messages that name the files, and a folder lasts while any session has a note of it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use mcode_agent::{Failure, FailureKind};
use mcode_host::text::head;
use mcode_model::Image;
use mcode_session::{Engine, Session, blocking, storage_failure};

const NOTE_PREFIX: &str = "archive/";

/// Files are named as a compaction is planned, and written only once it is sure to happen.
pub struct Archive {
    folder: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Archive {
    pub fn of(session: &Session) -> Self {
        Self { folder: folder_of(session), files: Vec::new() }
    }

    pub fn text(&mut self, kind: &str, text: &str) -> String {
        self.add(kind, "txt", text.into()).display().to_string()
    }

    /// The line that stands for `image`. One that came from no file is given one.
    pub fn image(&mut self, image: &Image) -> String {
        let mut image = Cow::Borrowed(image);
        if image.path.is_none()
            && let Ok(bytes) = BASE64_STANDARD.decode(&*image.base64)
        {
            let extension: String =
                image.media_type.trim_start_matches("image/").matches(char::is_alphanumeric).collect();
            image.to_mut().path = Some(self.add("image", &extension, bytes));
        }
        image.note("read it to see it again")
    }

    /// Naming a file by its content stores it once, however often it is archived.
    fn add(&mut self, kind: &str, extension: &str, bytes: Vec<u8>) -> PathBuf {
        let path = self.folder.join(format!("{kind}-{}.{extension}", head(&mcode_host::content_hash(&bytes), 12)));
        self.files.push((path.clone(), bytes));
        path
    }

    pub async fn write(self, session: &Session) -> Result<(), Failure> {
        session.save_state(&format!("{NOTE_PREFIX}{}", session.id), &session.id.as_str())?;
        let folder = self.folder.clone();
        let written = blocking(move || {
            mcode_host::platform::create_private_dir(&self.folder)?;
            self.files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))
        });
        written.await.map_err(|error| {
            Failure::new(
                FailureKind::Storage,
                format!("cannot write to {}: {error}; free some space", folder.display()),
            )
        })
    }
}

pub fn folder_of(session: &Session) -> PathBuf {
    session.engine.paths.archive(&session.cwd).join(session.id.as_str())
}

/// Removes the folders that no session has a note of. Call this once a session has been deleted.
pub async fn forget_deleted(engine: &Arc<Engine>) -> Result<(), Failure> {
    let engine = engine.clone();
    blocking(move || {
        // Listed first, since a note is saved before its folder is made.
        let folders: Vec<_> = folders_in(&engine.paths.archives()).flat_map(|it| folders_in(&it)).collect();
        let mut noted = HashSet::new();
        let note = |json: &str| noted.extend(serde_json::from_str::<String>(json));
        engine.store().each_state(NOTE_PREFIX, note).map_err(storage_failure)?;
        let is_noted = |folder: &Path| noted.contains(&*folder.file_name().unwrap_or_default().to_string_lossy());
        for folder in folders.iter().filter(|folder| !is_noted(folder)) {
            // Another engine may be removing it too.
            if let Err(error) = fs::remove_dir_all(folder)
                && folder.exists()
            {
                let problem = format!("the session is deleted, but {} is not: {error}", folder.display());
                return Err(Failure::new(FailureKind::Storage, format!("{problem}; delete it yourself")));
            }
        }
        Ok(())
    })
    .await
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
}

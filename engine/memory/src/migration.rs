//! Brings the notes that the first release kept for each checkout into their project's one file.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcode_config::{Paths, read_user_file};
use mcode_host::atomic;
use mcode_host::path::resolve;
use mcode_host::text::head;
use mcode_session::{Session, blocking};

use crate::Scope;

pub(crate) async fn run(session: &Arc<Session>) -> io::Result<()> {
    let file = Scope::Project.path(session);
    if !file.parent().is_some_and(Path::exists) {
        return Ok(());
    }
    let session = session.clone();
    // This may wait for another process that has the notes locked.
    blocking(move || migrate_into(&session, &file)).await
}

/// Moves the notes of each of the project's checkouts into `file`.
fn migrate_into(session: &Session, file: &Path) -> io::Result<()> {
    let paths = &session.engine.paths;
    let folder = file.parent().unwrap_or(file);
    // The first release gave all folders below a repository of dotfiles the same notes. Each starts with a copy of
    // them.
    let old_top = resolve(mcode_host::git::root(&session.cwd).unwrap_or(&session.cwd));
    let was_shared = old_top != session.workspace.root || resolve(&paths.home).starts_with(&old_top);
    if was_shared {
        let shared = old_file(folder, &old_top);
        if shared.exists() && !file.exists() {
            let _lock = mcode_config::lock(paths, "memory")?;
            copy_notes(&shared, file)?;
        }
        return Ok(());
    }
    for checkout in session.workspace.project.checkouts() {
        let old = old_file(folder, &checkout);
        if old.exists() {
            let _lock = mcode_config::lock(paths, "memory")?;
            move_notes(&old, file)?;
        }
    }
    Ok(())
}

/// Where the first release kept the notes of `checkout`.
fn old_file(folder: &Path, checkout: &Path) -> PathBuf {
    let name = checkout.file_name().unwrap_or_default().to_string_lossy();
    folder.join(format!("{}-{}.md", head(&name, 64), Paths::name_for(checkout)))
}

/// Adds the notes in `old` to `file`, and removes `old`.
fn move_notes(old: &Path, file: &Path) -> io::Result<()> {
    // A rename keeps a file that the user has made a link.
    if old.exists() && !file.exists() {
        return fs::rename(old, file);
    }
    copy_notes(old, file)?;
    atomic::remove_if_present(old)
}

/// Appends the notes in `old` to `file`, unless `file` has them already.
fn copy_notes(old: &Path, file: &Path) -> io::Result<()> {
    let read = |path| read_user_file(path).map(Option::unwrap_or_default).map_err(io::Error::other);
    let notes = read(old)?;
    let mut text = read(file)?;
    // They are there already if an earlier attempt was cut short, or another engine was quicker.
    if format!("\n{text}\n").contains(&format!("\n{}\n", notes.trim_end_matches('\n'))) {
        return Ok(());
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(&notes);
    atomic::replace(file, text.as_bytes())
}

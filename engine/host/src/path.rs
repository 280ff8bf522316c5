//! Normalising paths, resolving their symbolic links, and showing them to the user.

use std::path::{Component, Path, PathBuf};

use crate::naming::{Naming, has_drive, windows_spelling};

/// As many links as Linux follows in one path.
pub(crate) const MAX_LINKS: usize = 40;

/// Removes `.` and `..` from `path` by its text alone, without looking at the disk. On Windows it also removes what
/// that system ignores, such as a dot at the end of a name.
pub fn normalize(path: &Path) -> PathBuf {
    match path.to_str() {
        Some(text) if Naming::HOST == Naming::Windows => without_dots(windows_spelling(text).as_ref()),
        _ => without_dots(path),
    }
}

/// `path` as seen from `folder`. Unlike with `Path::join`, Windows's `C:name` starts at `folder` if that is on the
/// drive, and otherwise at the drive's root.
pub fn join(folder: &Path, path: &Path) -> PathBuf {
    match path.to_str() {
        Some(text) if Naming::HOST == Naming::Windows && has_drive(text) && !path.has_root() => {
            let (drive, rest) = text.split_at(2);
            let root = PathBuf::from(format!("{drive}\\"));
            if Naming::HOST.is_within(folder, &root) { folder.join(rest) } else { root.join(rest) }
        }
        _ => folder.join(path),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                normalized.pop();
            }
            component => normalized.push(component),
        }
    }
    normalized
}

/// `path` with every link followed. Unlike `canonicalize`, this knows where a file that does not exist
/// yet would be created, even through a dangling link.
///
/// The part that exists is spelled as the disk has it, in its own letter case and without short names.
pub fn resolve(path: &Path) -> PathBuf {
    fn follow(path: &Path, links_left: &mut usize) -> PathBuf {
        let mut real = PathBuf::new();
        for component in path.components() {
            real = without_dots(&real.join(component));
            if let Ok(link) = real.read_link()
                && *links_left > 0
            {
                *links_left -= 1;
                real = follow(&real.with_file_name(link), links_left);
            }
        }
        real
    }
    let mut links_left = MAX_LINKS;
    let mut followed = |path: &Path| dunce::canonicalize(path).map_err(|_| follow(path, &mut links_left));
    match Naming::HOST {
        Naming::Exact => followed(path).unwrap_or_else(|missing| missing),
        Naming::Mac => followed(path).unwrap_or_else(with_stored_names),
        // A long path comes back with the prefix `\\?\`, and would not compare with a short one.
        Naming::Windows => normalize(&followed(&normalize(path)).unwrap_or_else(with_stored_names)),
    }
}

/// `path` with every link followed but one at its very end.
pub fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

/// The path of a missing file, with the folders above it that exist spelled as the disk has them.
fn with_stored_names(missing: PathBuf) -> PathBuf {
    let respell = |folder: &Path| Some(dunce::canonicalize(folder).ok()?.join(missing.strip_prefix(folder).ok()?));
    let respelled = missing.ancestors().skip(1).find_map(respell);
    respelled.unwrap_or(missing)
}

/// Formats `path` for display: relative to `root` if it is below it, and otherwise in full. Its separators are forward
/// slashes on every system.
pub fn relative_name(root: &Path, path: &Path) -> String {
    let inner = match path.strip_prefix(root) {
        Ok(inner) => inner,
        Err(_) if Naming::HOST == Naming::Windows && Naming::HOST.is_within(path, root) => {
            let mut components = path.components();
            components.by_ref().take(root.components().count()).for_each(drop);
            components.as_path()
        }
        Err(_) => path,
    };
    if inner.as_os_str().is_empty() { ".".into() } else { Naming::HOST.with_slashes(&inner.to_string_lossy()).into() }
}

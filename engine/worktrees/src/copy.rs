//! Fills a new worktree with the user's present files, byte for byte.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;

use mcode_host::git::{self, GitPath};
use mcode_host::platform;
use mcode_host::text::join_first_names;

use crate::index::Index;
use crate::listing::{self, Above, Folders};
use crate::manifest::{BaseFile, Manifest, Stamp};
use crate::nested;
use crate::platform::{IndexStat, index_stat};
use crate::version::{Contents, MAX_TEXT_BYTES, Version, about, copy_and_hash, id_of, is_binary, metadata_if_present};

const MAX_THREADS: usize = 8;
const MIN_FILES_PER_THREAD: usize = 200;

pub(crate) struct Copier<'a> {
    contents: &'a Contents,
    manifest: &'a mut Manifest,
    left_out: Vec<GitPath>,
}

/// What was found at a path that git listed.
enum Found {
    Copied(CopiedFile),
    Folder,
    Unreadable,
    /// A deleted file, or one that a sparse checkout leaves out.
    Nothing,
}

struct CopiedFile {
    version: Version,
    stamp: Stamp,
    /// The copy's metadata, if the file is what the index says.
    unchanged: Option<IndexStat>,
}

impl<'a> Copier<'a> {
    pub fn new(contents: &'a Contents, manifest: &'a mut Manifest) -> Self {
        Self { contents, manifest, left_out: Vec::new() }
    }

    /// Copies the user's checkout into the empty worktree at `folder`, and makes the copies the base. Returns a
    /// sentence that names what could not be copied, if anything.
    pub fn copy(mut self, folder: &Path, subfolder: &Path) -> io::Result<Option<String>> {
        let source = &self.contents.source;
        let included = listing::included(source, subfolder)?;
        self.copy_repository(source, folder, None, included)?;
        if self.left_out.is_empty() {
            return Ok(None);
        }
        let names = join_first_names(self.left_out.iter().map(GitPath::to_string));
        Ok(Some(format!("The worktree lacks these, which cannot be read or are worktrees themselves: {names}.")))
    }

    /// `place` is where a nested repository is in the checkout.
    fn copy_repository(
        &mut self,
        from: &Path,
        to: &Path,
        place: Option<&GitPath>,
        mut ignored: BTreeSet<GitPath>,
    ) -> io::Result<()> {
        let (index, present) = thread::scope(|scope| {
            let present = scope.spawn(|| listing::present(from));
            (Index::read(from), join(present))
        });
        let mut index = index?;
        let present = present?;
        ignored.retain(|path| !present.contains(path));
        let mut folders = Folders::of(from);
        let paths: Vec<_> = present.iter().chain(&ignored).filter(|it| folders.above(it) == Above::Folders).collect();

        let tree = Tree { from, to, index: &index, contents: self.contents };
        let all_found = tree.copy_all(&paths)?;
        for (path, found) in paths.into_iter().zip(all_found) {
            let whole_path = place.map_or_else(|| path.clone(), |place| place.child(path));
            match found {
                Found::Copied(CopiedFile { version, stamp, unchanged }) => {
                    if let Some(stat) = unchanged {
                        index.set_stat(path, &stat);
                    }
                    let file = BaseFile { version, stamp: Some(stamp), is_ignored: ignored.contains(path) };
                    self.manifest.base.insert(whole_path, file);
                }
                Found::Folder => self.copy_folder(&path.below(from), &path.below(to), whole_path)?,
                Found::Unreadable => self.left_out.push(whole_path),
                Found::Nothing => {}
            }
        }
        index.write(to)
    }

    /// Git lists a folder if it is a repository, an empty submodule, or in the place of a tracked file.
    fn copy_folder(&mut self, from: &Path, to: &Path, place: GitPath) -> io::Result<()> {
        if !listing::is_nested_repository(from) {
            return fs::create_dir_all(to);
        }
        if !nested::create_like(from, to)? {
            self.left_out.push(place);
            return Ok(());
        }
        self.copy_repository(from, to, Some(&place), BTreeSet::new())?;
        self.manifest.repositories.insert(place.without_final_slash(), git::head_commit(to));
        Ok(())
    }
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The files of one repository.
struct Tree<'a> {
    from: &'a Path,
    to: &'a Path,
    index: &'a Index,
    contents: &'a Contents,
}

impl Tree<'_> {
    /// Each thread takes a run of neighbours, so that two seldom wait for one folder.
    fn copy_all(&self, paths: &[&GitPath]) -> io::Result<Vec<Found>> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runs = paths.chunks(paths.len().div_ceil(threads).max(MIN_FILES_PER_THREAD));
        thread::scope(|scope| {
            let workers: Vec<_> = runs.map(|run| scope.spawn(|| self.copy_run(run))).collect();
            let mut found = Vec::with_capacity(paths.len());
            for worker in workers {
                found.extend(join(worker)?);
            }
            Ok(found)
        })
    }

    fn copy_run(&self, paths: &[&GitPath]) -> io::Result<Vec<Found>> {
        let mut last_folder = None;
        let mut found = Vec::with_capacity(paths.len());
        for path in paths {
            let folder = path.parent();
            if folder != last_folder {
                folder.iter().try_for_each(|folder| fs::create_dir_all(folder.below(self.to)))?;
                last_folder = folder;
            }
            found.push(match self.copy_one(path) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Found::Unreadable,
                // Where letter case does not count, two names in the index may be one file.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => Found::Nothing,
                outcome => outcome.map_err(about(path))?,
            });
        }
        Ok(found)
    }

    fn copy_one(&self, path: &GitPath) -> io::Result<Found> {
        let from = path.below(self.from);
        let to = path.below(self.to);
        let Some(original) = metadata_if_present(&from)? else { return Ok(Found::Nothing) };
        let (version, copy) = if original.is_file() {
            copy_file(&from, &to, &original)?
        } else if original.is_symlink() {
            let target = fs::read_link(&from)?;
            platform::create_link(&target, &to)?;
            (Version { id: id_of(target.as_os_str().as_encoded_bytes()), mode: None }, to.symlink_metadata()?)
        } else {
            return Ok(if original.is_dir() { Found::Folder } else { Found::Nothing });
        };
        let git_has_bytes = self.index.has_blob(path, &version.id);
        if !git_has_bytes && original.is_file() && copy.len() <= MAX_TEXT_BYTES {
            // Only a text is ever merged, and so needs its base.
            let bytes = fs::read(&to)?;
            if !is_binary(&bytes) {
                self.contents.save(&bytes)?;
            }
        }
        let is_unchanged = git_has_bytes || self.index.vouches_for(path, &index_stat(&from.symlink_metadata()?));
        let unchanged = is_unchanged.then(|| index_stat(&copy));
        Ok(Found::Copied(CopiedFile { version, stamp: Stamp::of(&copy), unchanged }))
    }
}

/// Returns the version that was copied, and the copy's metadata.
fn copy_file(from: &Path, to: &Path, original: &Metadata) -> io::Result<(Version, Metadata)> {
    let file = platform::open_regular(from)?;
    let mut copy = platform::create_new(to, platform::file_facts(original).mode & 0o777)?;
    let id = copy_and_hash(file, original.len(), &mut copy)?;
    // Build tools go by these times, and git reads every file again that is not older than the index.
    copy.set_modified(original.modified()?)?;
    let metadata = copy.metadata()?;
    Ok((Version::of_file(id, &metadata), metadata))
}

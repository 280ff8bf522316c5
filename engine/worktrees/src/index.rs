//! Copies git's index along with the files, so that the copy has the same things staged.
//!
//! Git tells an unchanged file by the metadata in its entry, and none of that fits a copy. Left so, git would read
//! every file again, and would need the repository's filters to see that an LFS or git-crypt file is unchanged. So the
//! metadata is replaced here. The format is described in `gitformat-index(5)`.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use mcode_host::git::{self, GitPath};
use sha2::Digest;

use crate::platform::{IndexStat, index_stat};

const HEADER_BYTES: usize = 12;
const STAT_BYTES: usize = 40;
/// Where these fields are in an entry, in bytes from its start.
const MODIFIED_OFFSET: usize = 8;
const MODE_OFFSET: usize = 24;
const SIZE_OFFSET: usize = 36;
const SHA1_BYTES: usize = 20;
const SHA256_BYTES: usize = 32;
const HAS_MORE_FLAGS: u16 = 0x4000;
const CONFLICT_STAGE: u16 = 0x3000;
/// The cache of trees, and the mark of a sparse index. The other extensions are caches that describe the old folder.
const KEPT_EXTENSIONS: [&[u8]; 2] = [b"TREE", b"sdir"];
const SPLIT_EXTENSION: &[u8] = b"link";

#[derive(Default)]
pub(crate) struct Index {
    /// Empty if the repository has no index yet.
    bytes: Vec<u8>,
    id_bytes: usize,
    /// Where the entry of each path starts. A path with a conflict has none.
    entries: HashMap<GitPath, usize>,
    end_of_entries: usize,
    extensions: Vec<Range<usize>>,
    /// When git wrote it, in seconds since 1970.
    written_at: u32,
}

impl Index {
    /// Reads the index of the checkout at `root`.
    pub fn read(root: &Path) -> io::Result<Self> {
        let Some(file) = git::git_dir(root).map(|git_dir| git_dir.join("index")).filter(|file| file.is_file()) else {
            return Ok(Self::default());
        };
        let format = git::output(git::plumbing(root).args(["rev-parse", "--show-object-format"]))?;
        let id_bytes = if format.starts_with(b"sha256") { SHA256_BYTES } else { SHA1_BYTES };
        let written_at = index_stat(&file.metadata()?).modified[0];
        let parse = |file: &Path| {
            let problem = || format!("git's index in {} cannot be read; run `git status` there", root.display());
            Self::parse(fs::read(file)?, id_bytes, written_at).ok_or_else(|| io::Error::other(problem()))
        };
        let index = parse(&file)?;
        if !index.extensions.iter().any(|range| index.bytes[range.clone()].starts_with(SPLIT_EXTENSION)) {
            return Ok(index);
        }
        let scratch = tempfile::tempdir()?;
        let whole = scratch.path().join("index");
        fs::write(&whole, &index.bytes)?;
        let join = ["-c", "core.splitIndex=false", "update-index", "--no-split-index"];
        git::output(git::command(root)?.env("GIT_INDEX_FILE", &whole).args(join))?;
        parse(&whole)
    }

    fn parse(bytes: Vec<u8>, id_bytes: usize, written_at: u32) -> Option<Self> {
        let version = number_at(&bytes, 4)?;
        if !bytes.starts_with(b"DIRC") || !(2..=4).contains(&version) {
            return None;
        }
        let mut entries = HashMap::new();
        let mut at = HEADER_BYTES;
        let mut name = Vec::new();
        for _ in 0..number_at(&bytes, 8)? {
            let start = at;
            at += STAT_BYTES + id_bytes;
            let flags = u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?);
            at += if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
            // Version 4 stores only how each name differs from the one before, and pads nothing.
            let dropped = if version == 4 { read_variable_number(&bytes, &mut at)? } else { name.len() };
            name.truncate(name.len().checked_sub(dropped)?);
            let length = bytes.get(at..)?.iter().position(|&byte| byte == 0)?;
            name.extend_from_slice(&bytes[at..at + length]);
            at += length + 1;
            if version != 4 {
                at = start + (at - start).next_multiple_of(8);
            }
            if flags & CONFLICT_STAGE == 0 {
                entries.insert(GitPath::from(&name[..]), start);
            }
        }
        let end_of_entries = at;
        let end = bytes.len().checked_sub(id_bytes)?;
        let mut extensions = Vec::new();
        while at < end {
            let start = at;
            at = at.checked_add(number_at(&bytes, at + 4)? as usize)?.checked_add(8)?;
            extensions.push(start..at);
        }
        (at == end).then_some(Self { bytes, id_bytes, entries, end_of_entries, extensions, written_at })
    }

    /// Whether the entry of `path` is for the blob `id`, which git's objects then hold.
    pub fn has_blob(&self, path: &GitPath, id: &str) -> bool {
        let stored = |at: &usize| hex::encode(&self.bytes[at + STAT_BYTES..][..self.id_bytes]);
        self.entries.get(path).is_some_and(|at| stored(at) == id)
    }

    /// Whether git would take the file at `path` for unchanged, by its metadata alone.
    pub fn vouches_for(&self, path: &GitPath, file: &IndexStat) -> bool {
        let Some(at) = self.entries.get(path) else { return false };
        let field = |offset: usize| number_at(&self.bytes, at + offset).unwrap_or_default();
        let time = |offset: usize| [field(offset), field(offset + 4)];
        let is_same = time(0) == file.changed && time(MODIFIED_OFFSET) == file.modified;
        // A file could have changed again unnoticed within the second in which git wrote the index.
        is_same && field(SIZE_OFFSET) == file.size && file.modified[0] < self.written_at
    }

    /// Makes git take the file with this metadata for the unchanged content of `path`.
    pub fn set_stat(&mut self, path: &GitPath, file: &IndexStat) {
        let Some(&at) = self.entries.get(path) else { return };
        let mode = number_at(&self.bytes, at + MODE_OFFSET).unwrap_or_default();
        let rest = [file.device, file.inode, mode, file.user, file.group, file.size];
        let fields = file.changed.into_iter().chain(file.modified).chain(rest);
        for (place, field) in self.bytes[at..at + STAT_BYTES].as_chunks_mut().0.iter_mut().zip(fields) {
            *place = field.to_be_bytes();
        }
    }

    /// Makes this the index of the checkout at `root`, which no git command is using yet.
    pub fn write(self, root: &Path) -> io::Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let mut bytes = self.bytes[..self.end_of_entries].to_vec();
        for extension in self.extensions.iter().map(|range| &self.bytes[range.clone()]) {
            if KEPT_EXTENSIONS.iter().any(|name| extension.starts_with(name)) {
                bytes.extend_from_slice(extension);
            }
        }
        let checksum = match self.id_bytes {
            SHA1_BYTES => sha1::Sha1::digest(&bytes).to_vec(),
            _ => sha2::Sha256::digest(&bytes).to_vec(),
        };
        bytes.extend(checksum);
        let git_dir = git::git_dir(root).ok_or_else(|| io::Error::other("the new checkout has no git folder"))?;
        fs::write(git_dir.join("index"), bytes)
    }
}

fn number_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Reads git's encoding of a number in groups of seven bits, and moves `at` past it.
fn read_variable_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        number += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

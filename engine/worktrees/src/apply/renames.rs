//! Lets an edit on one side follow the file when the other side has renamed it, as git's merge does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};

use mcode_host::git::GitPath;
use mcode_host::platform;

use super::Conflict;
use super::merge::{Merged, merge};
use super::plan::{Planner, Step};
use crate::listing::{Above, Folders};
use crate::survey::list_with_nested;
use crate::version::about;

/// Each missing file is compared with at most this many new ones, of at most this size. Past that it stays a conflict.
const MAX_CANDIDATES: usize = 2000;
const MAX_COMPARED_BYTES: u64 = 1 << 20;
/// Git's own threshold.
const MIN_PERCENT_ALIKE: usize = 50;

/// How many of a file's bytes are in lines of each hash.
struct Lines {
    bytes_by_hash: HashMap<u64, usize>,
    length: usize,
}

impl Lines {
    fn of(bytes: &[u8]) -> Self {
        let mut bytes_by_hash = HashMap::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let mut hasher = DefaultHasher::new();
            line.trim_ascii_end().hash(&mut hasher);
            *bytes_by_hash.entry(hasher.finish()).or_default() += line.len();
        }
        Self { bytes_by_hash, length: bytes.len() }
    }

    fn percent_alike(&self, other: &Self) -> usize {
        let shared =
            self.bytes_by_hash.iter().filter_map(|(hash, bytes)| Some(*bytes.min(other.bytes_by_hash.get(hash)?)));
        (shared.sum::<usize>() * 100).checked_div(self.length.max(other.length)).unwrap_or(0)
    }
}

/// A new file that a missing one may have become.
struct Candidate {
    path: GitPath,
    lines: Lines,
}

impl Planner<'_> {
    pub(super) fn follow_renames(&self, steps: &mut [Step]) -> io::Result<()> {
        self.follow_their_renames(steps)?;
        self.follow_our_renames(steps)
    }

    /// The user has edited a file that the other side has renamed. If the edits merge, they move to the new name.
    fn follow_their_renames(&self, steps: &mut [Step]) -> io::Result<()> {
        let missing = indices_with(steps, Conflict::ChangedHere);
        if missing.is_empty() {
            return Ok(());
        }
        let added = steps.iter().filter(|step| step.change.from.is_none() && step.ours.is_none() && !step.is_protected);
        let candidate = |step: &Step| {
            let bytes = self.contents.load(&step.path, step.result.as_ref()?)?;
            (bytes.len() as u64 <= MAX_COMPARED_BYTES)
                .then(|| Candidate { path: step.path.clone(), lines: Lines::of(&bytes) })
        };
        let mut candidates: Vec<_> = added.take(MAX_CANDIDATES).filter_map(candidate).collect();
        for old in missing {
            let Some(path) = self.take_best(&steps[old], &mut candidates) else { continue };
            let Some(new) = steps.iter().position(|step| step.path == path) else { continue };
            let Some((ours, theirs)) = steps[old].ours.as_ref().zip(steps[new].result.as_ref()) else { continue };
            let change = &steps[old].change;
            let merged = merge(self.contents, &change.path, change.from.as_ref(), ours, theirs, self.label)?;
            // The user's file may be deleted only if the new one, which takes its edits, is sure to be written.
            let has_place = matches!(Folders::of(&self.contents.source).above(&path), Above::Folders | Above::Missing)
                && path.below(&self.contents.source).symlink_metadata().is_err();
            if matches!(merged, Merged::Clean(_)) && has_place {
                steps[new].take_merge(merged);
                steps[old].conflict = None;
            }
        }
        Ok(())
    }

    /// The user has renamed a file that the other side has edited. The edits go to the new name.
    fn follow_our_renames(&self, steps: &mut [Step]) -> io::Result<()> {
        let missing = indices_with(steps, Conflict::DeletedHere);
        if missing.is_empty() {
            return Ok(());
        }
        let mut candidates = self.new_files_of_user(&steps.iter().map(|step| &step.path).collect())?;
        for old in missing {
            let Some(path) = self.take_best(&steps[old], &mut candidates) else { continue };
            let ours = self.contents.save_file(&path.below(&self.contents.source)).map_err(about(&path))?;
            steps[old] = self.step_for(steps[old].change.clone(), path, ours)?;
        }
        Ok(())
    }

    fn new_files_of_user(&self, planned: &BTreeSet<&GitPath>) -> io::Result<Vec<Candidate>> {
        let root = &self.contents.source;
        let is_known = |path: &GitPath| self.manifest.had_from_start(path) || planned.contains(path);
        let mut folders = Folders::of(root);
        let mut candidates = Vec::new();
        let listed = list_with_nested(root, &mut BTreeMap::new(), is_known)?;
        for path in listed.into_iter().filter(|path| !is_known(path)).take(MAX_CANDIDATES) {
            let file = path.below(root);
            let is_small_file = file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_COMPARED_BYTES);
            let mut bytes = Vec::new();
            if is_small_file
                && folders.above(&path) == Above::Folders
                && platform::open_regular(&file).and_then(|mut file| file.read_to_end(&mut bytes)).is_ok()
            {
                candidates.push(Candidate { path, lines: Lines::of(&bytes) });
            }
        }
        Ok(candidates)
    }

    /// Takes the candidate that is most like the base of `step`. Of equals, one with the same file name wins.
    fn take_best(&self, step: &Step, candidates: &mut Vec<Candidate>) -> Option<GitPath> {
        let base = step.change.from.as_ref().filter(|base| !base.is_link())?;
        let base = Lines::of(&self.contents.load(&step.path, base)?);
        let score = |it: &Candidate| (base.percent_alike(&it.lines), it.path.file_name() == step.path.file_name());
        let (place, best) = candidates.iter().enumerate().max_by_key(|(_, candidate)| score(candidate))?;
        let is_alike = base.percent_alike(&best.lines) >= MIN_PERCENT_ALIKE;
        is_alike.then(|| candidates.swap_remove(place).path)
    }
}

/// The indices of the steps that have `conflict`, except for protected paths.
fn indices_with(steps: &[Step], conflict: Conflict) -> Vec<usize> {
    (0..steps.len()).filter(|&at| steps[at].conflict == Some(conflict) && !steps[at].is_protected).collect()
}

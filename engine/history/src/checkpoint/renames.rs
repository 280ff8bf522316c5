//! Keeping the two halves of a rename together. If the old name is not restored, the new one holds the only copy.
//!
//! As in git, a rename is told from the contents, so it is found however often the file was moved or rewritten.

use std::collections::{HashMap, HashSet};

use super::Result;
use super::restore::Move;
use super::store::BlobStore;
use super::version::Version;

type Lines = HashSet<Vec<u8>>;

/// Makes a conflict of each move that would remove most of what another, which may not be made, would put back.
pub fn tie_to_conflicts(moves: &mut [Move], store: &mut BlobStore) -> Result<()> {
    let is_in_doubt = |it: &Move| it.step.conflict || it.step.skipped.is_some();
    let mut unchecked: Vec<_> = (0..moves.len()).filter(|&index| is_in_doubt(&moves[index])).collect();
    // A move that becomes a conflict may be the old half of another rename.
    while !unchecked.is_empty() {
        let mut sources_by_line: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
        let mut missing_bytes = HashMap::new();
        for source in unchecked.drain(..) {
            let original = lines_of(&moves[source].to, store)?;
            let missing = &original - &lines_of(&moves[source].from, store)?;
            if size(&missing) * 2 > size(&original) {
                missing_bytes.insert(source, size(&missing));
                missing.into_iter().for_each(|line| sources_by_line.entry(line).or_default().push(source));
            }
        }
        for index in 0..moves.len() {
            if missing_bytes.is_empty() || is_in_doubt(&moves[index]) {
                continue;
            }
            let mut found_bytes: HashMap<usize, usize> = HashMap::new();
            for line in &lines_of(&moves[index].from, store)? - &lines_of(&moves[index].to, store)? {
                for &source in sources_by_line.get(&line).into_iter().flatten() {
                    *found_bytes.entry(source).or_default() += line.len();
                }
            }
            if let Some((source, _)) = found_bytes.into_iter().find(|(source, bytes)| bytes * 2 > missing_bytes[source])
            {
                moves[index].step.conflict = true;
                moves[index].step.changed_by = moves[source].step.changed_by.clone();
                unchecked.push(index);
            }
        }
    }
    Ok(())
}

fn lines_of(version: &Version, store: &mut BlobStore) -> Result<Lines> {
    let bytes = version.hash().map(|hash| store.load(hash)).transpose()?.flatten().unwrap_or_default();
    Ok(bytes.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect())
}

fn size(lines: &Lines) -> usize {
    lines.iter().map(Vec::len).sum()
}

//! What must hold of mcode's parsers for any input. `run` looks for an input for which it does not.
//!
//! Invariant: an input is only parsed. Nothing is run, sent or written.

mod edits;
mod framing;
mod permissions;
mod streams;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

pub struct Target {
    /// Also the name of its folder of seeds.
    pub name: &'static str,
    /// Panics if the parser is at fault.
    pub check: fn(&[u8]),
}

pub const TARGETS: [Target; 6] = [
    Target { name: "commands", check: permissions::command },
    Target { name: "edits", check: edits::edit },
    Target { name: "framing", check: framing::check },
    Target { name: "patches", check: edits::patch },
    Target { name: "rules", check: permissions::rule },
    Target { name: "streams", check: streams::check },
];

impl Target {
    pub fn seeds(&self) -> std::io::Result<Vec<Vec<u8>>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(self.name);
        folder.read_dir()?.map(|entry| fs::read(entry?.path())).collect()
    }
}

/// Runs the target that `MCODE_FUZZ_TARGET` names.
pub fn check_chosen(input: &[u8]) {
    static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
        let name = std::env::var("MCODE_FUZZ_TARGET").unwrap_or_default();
        TARGETS.into_iter().find(|target| target.name == name).expect("MCODE_FUZZ_TARGET names a folder of seeds")
    });
    (CHOSEN.check)(input);
}

/// The parts of an input that has several, which a `§` separates. Missing ones are empty.
fn fields<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    let separator = "§".as_bytes();
    [(); N].map(|()| {
        let end = input.windows(separator.len()).position(|window| window == separator).unwrap_or(input.len());
        let field = &input[..end];
        input = input.get(end + separator.len()..).unwrap_or_default();
        field
    })
}

/// A small size to cut `input` into, which changes as the input does.
fn chunk_size(input: &[u8]) -> usize {
    1 + input.len() % 23
}

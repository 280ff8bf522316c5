//! Reading the JSON files in the data folder's `tui/`, which people write by hand.

use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 64 << 10;

/// Nothing if the file is missing or blank.
pub fn read<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    // Opening a FIFO would wait for a writer, so the kind is checked first.
    let bytes = match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(it) if !it.is_file() => return Err(io::Error::other("it is not a file")),
        Ok(it) if it.len() > MAX_BYTES => {
            return Err(io::Error::other(format!("it is larger than the limit of {} KiB", MAX_BYTES >> 10)));
        }
        _ => fs::read(file)?,
    };
    let (json, ..) = encoding_rs::UTF_8.decode(&bytes);
    if json.trim().is_empty() {
        return Ok(None);
    }
    serde_json::from_str(&json).map(Some).map_err(|error| {
        let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        match line.get(error.column().saturating_sub(1)..).is_some_and(|rest| rest.starts_with('/')) {
            true => io::Error::other(format!("line {} has a comment, which JSON does not allow", error.line())),
            false => error.into(),
        }
    })
}

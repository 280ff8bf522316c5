//! Long strings, such as images and whole files, are stored once however many entries hold them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;

use crate::{Result, StoreError};

const MIN_BLOB_BYTES: usize = 8 * 1024;

/// From a JSON pointer to the hash of the string that was taken out there.
type Places = BTreeMap<String, String>;

/// Moves the long strings of `body` into the blob table. Returns what is left, and where they belong.
pub(crate) fn take_out<'a>(connection: &Connection, body: &'a str) -> Result<(Cow<'a, str>, Option<String>)> {
    if body.len() < MIN_BLOB_BYTES {
        return Ok((body.into(), None));
    }
    let mut value = serde_json::from_str(body)?;
    let mut places = Places::new();
    take_out_of(connection, &mut value, String::new(), &mut places)?;
    let places = (!places.is_empty()).then(|| serde_json::to_string(&places)).transpose()?;
    Ok((value.to_string().into(), places))
}

fn take_out_of(connection: &Connection, value: &mut Value, pointer: String, places: &mut Places) -> Result<()> {
    match value {
        Value::String(text) if text.len() >= MIN_BLOB_BYTES => {
            let hash = mcode_host::content_hash(text.as_bytes());
            let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO blobs (hash, body) VALUES (?1, ?2)")?;
            insert.execute((&hash, std::mem::take(text)))?;
            places.insert(pointer, hash);
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                take_out_of(connection, item, format!("{pointer}/{index}"), places)?;
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = key.replace('~', "~0").replace('/', "~1");
                take_out_of(connection, field, format!("{pointer}/{key}"), places)?;
            }
        }
        _ => {}
    }
    Ok(())
}

pub(crate) fn put_back(connection: &Connection, body: &str, places: &[u8]) -> Result<Value> {
    let mut value: Value = serde_json::from_str(body)?;
    let mut select = connection.prepare_cached("SELECT body FROM blobs WHERE hash = ?1")?;
    for (pointer, hash) in serde_json::from_slice::<Places>(places)? {
        if let Some(place) = value.pointer_mut(&pointer) {
            *place = Value::String(select.query_one([hash], |row| row.get(0)).optional()?.ok_or(StoreError::Missing)?);
        }
    }
    Ok(value)
}

pub(crate) fn delete_unused(connection: &Connection) -> Result<()> {
    let unused = "DELETE FROM blobs WHERE hash NOT IN
                  (SELECT place.value FROM entries, json_each(entries.blobs) AS place WHERE entries.blobs IS NOT NULL)";
    connection.execute(unused, [])?;
    Ok(())
}

//! Finding sessions by the words of their entries.

use std::collections::HashMap;

use crate::database::in_transaction;
use crate::{Result, Store};

/// Chinese and Japanese put no spaces between words, so each of their characters is a word to the index, and a
/// query for several is a phrase.
fn spaced(text: &str) -> String {
    let stands_alone = |c| matches!(c, '\u{2E80}'..='\u{9FFF}' | '\u{AC00}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}');
    text.chars().fold(String::with_capacity(text.len()), |mut spaced, c| {
        if stands_alone(c) {
            spaced.extend([' ', c, ' '])
        } else {
            spaced.push(c)
        }
        spaced
    })
}

impl Store {
    /// The next entries that the index lacks, of the two kinds that hold what was said. This blocks.
    pub fn unindexed(&self, limit: u32) -> Result<Vec<i64>> {
        self.in_background(|connection| {
            let mut select = connection.prepare(
                "SELECT id FROM entries WHERE id > (SELECT coalesce(max(entry), 0) FROM indexed)
                 AND kind IN ('prompt', 'reply') AND session IS NOT NULL ORDER BY id LIMIT ?1",
            )?;
            Ok(select.query_map([limit], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
        })
    }

    /// Takes entries in the order that [`Store::unindexed`] gave them. This blocks.
    pub fn index(&self, texts: &[(i64, String)]) -> Result<()> {
        self.in_background(|connection| in_transaction(connection, |transaction| add(transaction, texts)))
    }

    /// Each session that has `phrase`, or a longer form of its last word, and the first entry that does. This blocks.
    pub fn sessions_with(&self, phrase: &str) -> Result<HashMap<String, i64>> {
        self.in_background(|connection| {
            let select = "SELECT session, entry FROM words JOIN indexed ON entry = words.rowid WHERE words MATCH ?1";
            let mut select = connection.prepare(select)?;
            let mut rows = select.query([format!("\"{}\" *", spaced(phrase).replace(['"', '\0'], " "))])?;
            let mut found = HashMap::new();
            while let Some(row) = rows.next()? {
                let session = row.get_ref(0)?.as_str().unwrap_or_default();
                if !found.contains_key(session) {
                    found.insert(session.to_owned(), row.get(1)?);
                }
            }
            Ok(found)
        })
    }
}

fn add(connection: &rusqlite::Connection, texts: &[(i64, String)]) -> Result<()> {
    let mut claim =
        connection.prepare("INSERT OR IGNORE INTO indexed SELECT id, session FROM entries WHERE id = ?1")?;
    let mut insert = connection.prepare("INSERT INTO words (rowid, text) VALUES (?1, ?2)")?;
    for (entry, text) in texts {
        // Another engine may have indexed it meanwhile.
        if claim.execute([entry])? == 1 {
            insert.execute((entry, spaced(text)))?;
        }
    }
    Ok(())
}

/// Removes the words of deleted sessions, and rewrites the index so that no trace of them stays in it.
pub(crate) fn forget_deleted(connection: &rusqlite::Connection) -> Result<()> {
    let deleted = "session NOT IN (SELECT id FROM sessions)";
    if connection
        .execute(&format!("DELETE FROM words WHERE rowid IN (SELECT entry FROM indexed WHERE {deleted})"), [])?
        > 0
    {
        connection.execute(&format!("DELETE FROM indexed WHERE {deleted}"), [])?;
        connection.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
    }
    Ok(())
}

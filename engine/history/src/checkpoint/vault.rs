//! File contents by hash, and the last scan of each workspace, in one database of bounded size.
//!
//! It is apart from the sessions' store because it is disposable: what is missing here is reported as not covered.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use mcode_host::content_hash;
use rusqlite::{Connection, OptionalExtension};

use super::Result;
use super::tree::Tracked;

const MAX_BYTES: i64 = 1 << 30;
/// Other engines wait while a batch is written.
const BATCH_BYTES: usize = 32 << 20;
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS contents (
        hash TEXT PRIMARY KEY, body INTEGER NOT NULL, size INTEGER NOT NULL, used INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS trees (
        id INTEGER PRIMARY KEY, root TEXT NOT NULL UNIQUE, generation INTEGER NOT NULL, used INTEGER NOT NULL,
        session TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS paths (
        tree INTEGER, path TEXT, stamp INTEGER, inode INTEGER NOT NULL, version TEXT NOT NULL,
        PRIMARY KEY (tree, path)) WITHOUT ROWID;
    COMMIT;";

/// What is saved counts only once [`Vault::commit`] has returned.
pub struct Vault {
    connection: Connection,
    batched_bytes: usize,
    now: i64,
}

/// Names a workspace's stored scan, and the state that it is in.
#[derive(Clone, Copy)]
pub struct TreeId {
    id: i64,
    pub generation: i64,
}

impl Vault {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("checkpoints-2.db")
    }

    pub fn open(state_dir: &Path) -> Result<Self> {
        let connection = Connection::open(Self::file(state_dir))?;
        connection.busy_timeout(Duration::from_secs(30))?;
        // A turn does not wait for the disk. What a power cut damages fails its hash.
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -2048; PRAGMA secure_delete = ON")?;
        if !connection.table_exists(None, "paths")? {
            connection.execute_batch(SCHEMA)?;
        }
        let now = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
        Ok(Self { connection, batched_bytes: 0, now })
    }

    fn writer(&self) -> Result<&Connection> {
        if self.connection.is_autocommit() {
            self.connection.execute_batch("BEGIN IMMEDIATE")?;
        }
        Ok(&self.connection)
    }

    pub fn commit(&mut self) -> Result<()> {
        if !self.connection.is_autocommit() {
            self.trim(MAX_BYTES)?;
            self.connection.execute_batch("COMMIT")?;
        }
        self.batched_bytes = 0;
        Ok(())
    }

    /// Returns the hash by which to load it.
    pub fn save(&mut self, bytes: &[u8]) -> Result<String> {
        let hash = content_hash(bytes);
        if !self.renew(&hash)? {
            let writer = self.writer()?;
            let body = writer.prepare_cached("INSERT INTO bodies (body) VALUES (?1)")?.insert([bytes])?;
            let content = (&hash, body, bytes.len() as i64, self.now);
            writer.prepare_cached("INSERT INTO contents VALUES (?1, ?2, ?3, ?4)")?.execute(content)?;
        }
        self.batched_bytes += bytes.len();
        if self.batched_bytes >= BATCH_BYTES {
            self.commit()?;
        }
        Ok(hash)
    }

    /// Puts a content last in line to be dropped. Returns whether it is there.
    pub fn renew(&self, hash: &str) -> Result<bool> {
        let mut update = self.writer()?.prepare_cached("UPDATE contents SET used = ?2 WHERE hash = ?1")?;
        Ok(update.execute((hash, self.now))? > 0)
    }

    /// Nothing for a content that was dropped, or that a power cut damaged.
    pub fn load(&self, hash: &str) -> Result<Option<Vec<u8>>> {
        let select = "SELECT bodies.body FROM contents JOIN bodies ON id = contents.body WHERE hash = ?1";
        let bytes: Option<Vec<u8>> =
            self.connection.prepare_cached(select)?.query_one([hash], |row| row.get(0)).optional()?;
        Ok(bytes.filter(|bytes| content_hash(bytes) == hash))
    }

    /// The last scan of `root`, which from now on lasts as long as `session` does.
    pub fn load_tree(&mut self, root: &Path, session: &str) -> Result<(TreeId, HashMap<Box<str>, Tracked>)> {
        // Generations start at the time, so that a tree that is dropped and made again does not repeat one.
        let visit = "INSERT INTO trees (root, generation, used, session) VALUES (?1, ?2, ?2, ?3)
                     ON CONFLICT DO UPDATE SET used = ?2, session = ?3 RETURNING id, generation";
        let read = |row: &rusqlite::Row| Ok(TreeId { id: row.get(0)?, generation: row.get(1)? });
        let tree = self.writer()?.query_one(visit, (root.to_string_lossy(), self.now, session), read)?;
        let mut paths = HashMap::new();
        {
            let mut select =
                self.connection.prepare("SELECT path, stamp, inode, version FROM paths WHERE tree = ?1")?;
            let mut rows = select.query([tree.id])?;
            while let Some(row) = rows.next()? {
                if let Ok(version) = serde_json::from_slice(row.get_ref(3)?.as_bytes().unwrap_or_default()) {
                    paths.insert(row.get(0)?, Tracked { stamp: row.get(1)?, inode: row.get(2)?, version });
                }
            }
        }
        self.commit()?;
        Ok((tree, paths))
    }

    pub fn store_path(&self, tree: TreeId, path: &str, tracked: Option<&Tracked>) -> Result<()> {
        let writer = self.writer()?;
        match tracked {
            Some(Tracked { stamp, inode, version }) => {
                let row = (tree.id, path, stamp, inode, serde_json::to_string(version).map_err(std::io::Error::from)?);
                writer.prepare_cached("INSERT OR REPLACE INTO paths VALUES (?1, ?2, ?3, ?4, ?5)")?.execute(row)?
            }
            None => {
                writer.prepare_cached("DELETE FROM paths WHERE tree = ?1 AND path = ?2")?.execute((tree.id, path))?
            }
        };
        Ok(())
    }

    pub fn next_generation(&self, tree: &mut TreeId) -> Result<()> {
        let update = "UPDATE trees SET generation = generation + 1 WHERE id = ?1 RETURNING generation";
        tree.generation = self.writer()?.query_one(update, [tree.id], |row| row.get(0))?;
        Ok(())
    }

    /// The sessions that were the last to scan a workspace.
    pub fn scanners(&self) -> Result<Vec<String>> {
        let mut select = self.connection.prepare("SELECT DISTINCT session FROM trees")?;
        Ok(select.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn drop_trees_of(&self, session: &str) -> Result<()> {
        let writer = self.writer()?;
        writer.execute("DELETE FROM paths WHERE tree IN (SELECT id FROM trees WHERE session = ?1)", [session])?;
        writer.execute("DELETE FROM trees WHERE session = ?1", [session])?;
        Ok(())
    }

    /// Overwrites each content that is neither `needed` nor in a scan.
    pub fn drop_contents_except(&self, needed: &HashSet<String>) -> Result<()> {
        let unneeded = "DELETE FROM contents WHERE hash NOT IN (
                            SELECT value FROM json_each(?1)
                            UNION SELECT version ->> '$.file.hash' AS held FROM paths WHERE held NOT NULL)";
        let writer = self.writer()?;
        writer.execute(unneeded, [serde_json::to_string(needed).map_err(std::io::Error::from)?])?;
        writer.execute("DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents)", [])?;
        Ok(())
    }

    /// Past `max_bytes`, keeps only the most recently used contents. One is in use for as long as a scan has it.
    fn trim(&self, max_bytes: i64) -> Result<()> {
        let size = "SELECT (page_count - freelist_count) * page_size
                    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        if self.connection.query_one(size, [], |row| row.get::<_, i64>(0))? <= max_bytes {
            return Ok(());
        }
        // The 500 bytes stand for a content's rows, and keeping half makes this rare.
        let kept = max_bytes / 2;
        Ok(self.connection.execute_batch(&format!(
            "UPDATE contents SET used = max(contents.used, held.used)
             FROM (SELECT version ->> '$.file.hash' AS hash, max(used) AS used
                   FROM paths JOIN trees ON tree = id GROUP BY hash) AS held
             WHERE held.hash = contents.hash;
             DELETE FROM contents WHERE hash IN (
                 SELECT hash FROM (SELECT hash, sum(size + 500) OVER (ORDER BY used DESC, size, hash) AS total FROM contents)
                 WHERE total > {kept});
             DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents);
             DELETE FROM paths WHERE version ->> '$.file.hash' NOT IN (SELECT hash FROM contents)
                 OR tree IN (SELECT id FROM trees WHERE used < (SELECT min(used) FROM contents));
             UPDATE trees SET generation = generation + 1;"
        ))?)
    }
}

#[cfg(test)]
mod tests {
    use super::super::version::Version;
    use super::*;

    #[test]
    fn past_its_cap_the_vault_drops_what_was_used_longest_ago() {
        let dir = tempfile::tempdir().unwrap();
        let mut vault = Vault::open(dir.path()).unwrap();
        let mut hashes = Vec::new();
        for time in 0..10 {
            vault.now = time;
            hashes.push(vault.save(&[time as u8; 100_000]).unwrap());
        }
        let (tree, _) = vault.load_tree(Path::new("/project"), "s").unwrap();
        let version = Version::File { hash: hashes[0].clone(), mode: 0o644 };
        vault.store_path(tree, "held", Some(&Tracked { stamp: None, inode: 0, version })).unwrap();

        vault.trim(700_000).unwrap();

        let kept: Vec<_> = (0..10).filter(|&index| vault.load(&hashes[index]).unwrap().is_some()).collect();
        assert_eq!(kept, [0, 8, 9]);
        assert_eq!(vault.load_tree(Path::new("/project"), "s").unwrap().1.len(), 1);
    }
}

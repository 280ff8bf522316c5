//! The checkpoint database: file contents by their hash, and the latest scans. Its size is bounded.
//!
//! It is separate from the sessions' database because it is disposable. A rewind reports whatever is missing from it.
//! Every method blocks.

mod git_links;
mod pack;
mod repair;
mod scans;

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::Compression;
use mcode_host::content_hash;
use rusqlite::{Connection, OptionalExtension};
use sha1::{Digest, Sha1};

use self::git_links::GitLinks;
pub use self::git_links::GitObjectDir;
pub use self::repair::{damaged_file, repair};
pub use self::scans::{PackedShard, ScanRole};
use super::Result;

/// How long to wait for another process that is using the checkpoints.
pub const LOCK_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_BYTES: i64 = 1 << 30;
/// New contents are written in batches of about this size, because other engines wait while one is written.
const BATCH_BYTES: usize = 4 << 20;
/// Roughly how many bytes the database needs for one content, in addition to the content itself.
const ROW_BYTES: usize = 200;
/// Below this, compressing saves next to nothing.
const MIN_COMPRESSED_BYTES: usize = 256;
/// A scan leaves this many bytes of the disk free, or half of the disk if that is less.
const SCAN_RESERVE: u64 = 256 << 20;
/// Saving the files of a tool call or of a rewind leaves this many bytes free.
const FILE_RESERVE: u64 = 8 << 20;

/// The tables `trees` and `paths` hold the scans of release 0.1.0, and are read only to recover its interrupted turns.
/// `lenders` lists the git object folders to which there are links, and `scan_parts` holds the shards of scans.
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
    CREATE TABLE IF NOT EXISTS lenders (objects TEXT PRIMARY KEY, stamp INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS scan_parts (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS scans (
        root TEXT, session TEXT, is_open INTEGER NOT NULL, used INTEGER NOT NULL, epoch TEXT NOT NULL,
        parts TEXT NOT NULL, PRIMARY KEY (root, session));
    COMMIT;";

/// One connection to the checkpoint database. A saved content is durable only once [`BlobStore::commit`] has returned.
pub struct BlobStore {
    connection: Connection,
    state_dir: PathBuf,
    links: GitLinks,
    /// Contents that are not written yet. They are compressed first, so that the write lock is held briefly.
    batch: Vec<(String, Vec<u8>)>,
    batch_bytes: usize,
    /// Contents that were saved or used again since the last commit.
    used: HashSet<String>,
    /// The disk's free and total bytes. They are read once for each batch.
    disk_space: Option<(u64, u64)>,
    /// How many bytes this connection has added to the database.
    pub added_bytes: u64,
    /// Whether some content was not saved because the disk is nearly full.
    pub was_short_of_space: bool,
    /// When this connection was opened, in milliseconds since 1970. It is stored as the time of each use.
    now: i64,
}

/// What a content is saved for, which decides how much of the disk it must leave free.
#[derive(Clone, Copy)]
pub enum SaveReason {
    Scan,
    OneFile,
}

/// Returns the id that git gives a blob with these `bytes`, so that git's own copy can be found under the same hash.
pub fn blob_id(bytes: &[u8]) -> String {
    let header = format!("blob {}\0", bytes.len());
    hex::encode(Sha1::new().chain_update(header).chain_update(bytes).finalize())
}

/// Returns whether `hash` is from release 0.1.0, which used SHA-256 and stored contents uncompressed.
pub fn is_legacy_hash(hash: &str) -> bool {
    hash.len() == 64
}

impl BlobStore {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("checkpoints-2.db")
    }

    pub fn open(state_dir: &Path) -> Result<Self> {
        Self::open_with_wait_policy(state_dir, |waited| waited < LOCK_WAIT)
    }

    /// Opens the database. Whenever another process has it locked, `should_keep_waiting` is called repeatedly with the
    /// time waited so far.
    pub fn open_with_wait_policy(
        state_dir: &Path,
        should_keep_waiting: impl Fn(Duration) -> bool + Send + 'static,
    ) -> Result<Self> {
        let mut connection = Connection::open(Self::file(state_dir))?;
        connection.busy_handler(Some(move |polls: i32| {
            std::thread::sleep(POLL_INTERVAL);
            should_keep_waiting(POLL_INTERVAL * polls.unsigned_abs())
        }))?;
        // Writes are not synced, so that a turn does not wait for the disk. A content that a power cut damages is
        // detected by its hash.
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -2048; PRAGMA secure_delete = ON")?;
        if !connection.table_exists(None, "scans")? {
            connection.execute_batch(SCHEMA)?;
        }
        Ok(Self {
            connection,
            state_dir: state_dir.to_owned(),
            links: GitLinks::new(state_dir),
            batch: Vec::new(),
            batch_bytes: 0,
            used: HashSet::new(),
            disk_space: None,
            added_bytes: 0,
            was_short_of_space: false,
            now: mcode_store::now(),
        })
    }

    /// Starts a write transaction unless one is open, and returns the connection. [`Self::commit`] ends it.
    fn begin_write(&self) -> Result<&Connection> {
        if self.connection.is_autocommit() {
            self.connection.execute_batch("BEGIN IMMEDIATE")?;
        }
        Ok(&self.connection)
    }

    /// Saves `bytes`, whose [`blob_id`] is `hash`. Returns `false` if the disk has no room for them.
    pub fn save(&mut self, hash: &str, bytes: &[u8], reason: SaveReason) -> Result<bool> {
        if !self.used.contains(hash) && !self.has_row(hash)? {
            if !self.has_room(bytes.len(), reason)? {
                self.was_short_of_space = true;
                return Ok(false);
            }
            let body = compress(bytes, Compression::fast())?;
            self.added_bytes += (body.len() + ROW_BYTES) as u64;
            self.batch_bytes += body.len() + ROW_BYTES;
            self.batch.push((hash.to_owned(), body));
        }
        self.mark_used(hash);
        if self.batch_bytes >= BATCH_BYTES {
            self.commit()?;
        }
        Ok(true)
    }

    /// Saves a content by making a hard link to git's copy in `object_dir`. Returns `false` if git has no copy there,
    /// or the link cannot be made.
    pub fn link_git_object(&mut self, hash: &str, object_dir: &GitObjectDir) -> bool {
        self.links.link_object(hash, object_dir).is_some()
    }

    /// Marks a content as just used, so that it is among the last to be evicted.
    pub fn mark_used(&mut self, hash: &str) {
        self.used.insert(hash.to_owned());
    }

    /// Returns whether `bytes` more can be stored while the disk keeps the free space that `reason` requires.
    pub fn has_room(&mut self, bytes: usize, reason: SaveReason) -> io::Result<bool> {
        let (free, total) = match self.disk_space {
            Some(disk_space) => disk_space,
            None => {
                let disk_space = fs4::statvfs(&self.state_dir)?;
                *self.disk_space.insert((disk_space.available_space(), disk_space.total_space()))
            }
        };
        let reserve = match reason {
            SaveReason::Scan => SCAN_RESERVE.min(total / 2).max(FILE_RESERVE),
            SaveReason::OneFile => FILE_RESERVE,
        };
        Ok(free >= reserve + (self.batch_bytes + bytes) as u64)
    }

    /// Writes the batch of new contents and the times of use, and ends the open write transaction.
    pub fn commit(&mut self) -> Result<()> {
        for (hash, body) in &self.batch {
            let connection = self.begin_write()?;
            // Another engine may have saved it meanwhile.
            if !self.has_row(hash)? {
                let id = connection.prepare_cached("INSERT INTO bodies (body) VALUES (?1)")?.insert([body])?;
                let row = (hash, id, body.len() as i64, self.now);
                connection.prepare_cached("INSERT INTO contents VALUES (?1, ?2, ?3, ?4)")?.execute(row)?;
            }
        }
        for hash in &self.used {
            let mark_used = "UPDATE contents SET used = ?2 WHERE hash = ?1 AND used < ?2";
            self.begin_write()?.prepare_cached(mark_used)?.execute((hash, self.now))?;
        }
        if !self.connection.is_autocommit() {
            self.evict_down_to(MAX_BYTES)?;
            self.connection.execute_batch("COMMIT")?;
        }
        self.batch.clear();
        self.used.clear();
        self.batch_bytes = 0;
        self.disk_space = None;
        Ok(())
    }

    /// Commits, and waits until the data is on the disk. Call this before deleting the only other copy of a saved file.
    pub fn flush(&mut self) -> Result<()> {
        self.commit()?;
        // A synchronous write makes SQLite sync the file. Opening the file to sync it ourselves would be unsafe,
        // because closing it releases all of this process's SQLite locks.
        let write = format!("PRAGMA synchronous = FULL; PRAGMA user_version = {}", self.now as i32);
        Ok(self.connection.execute_batch(&write)?)
    }

    fn has_row(&self, hash: &str) -> Result<bool> {
        Ok(self.connection.prepare_cached("SELECT 1 FROM contents WHERE hash = ?1")?.exists([hash])?)
    }

    pub fn contains(&mut self, hash: &str) -> Result<bool> {
        let is_batched = self.batch.iter().any(|(batched, _)| batched == hash);
        Ok(is_batched || self.has_row(hash)? || self.links.contains(hash))
    }

    /// Returns the bytes with this hash, or `None` if they were evicted or are damaged.
    pub fn load(&mut self, hash: &str) -> Result<Option<Vec<u8>>> {
        let select = "SELECT bodies.body FROM contents JOIN bodies ON id = contents.body WHERE hash = ?1";
        let body = self.connection.prepare_cached(select)?.query_one([hash], |row| row.get(0)).optional()?;
        let copy = body.and_then(|body| verified_content(hash, body));
        Ok(copy.or_else(|| self.links.load(hash)))
    }

    /// Erases each content that is neither in `needed` nor in a stored scan, and removes the links that nothing needs.
    pub fn drop_contents_except(&mut self, mut needed: HashSet<String>) -> Result<()> {
        self.each_scanned_hash(|hash, _| {
            needed.insert(hash.to_owned());
        })?;
        let unneeded = "DELETE FROM contents WHERE hash NOT IN (
                            SELECT value FROM json_each(?1)
                            UNION SELECT version ->> '$.file.hash' AS held FROM paths WHERE held NOT NULL)";
        let connection = self.begin_write()?;
        connection.execute(unneeded, [serde_json::to_string(&needed).map_err(io::Error::from)?])?;
        connection.execute("DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents)", [])?;
        self.commit()?;
        self.relink_and_prune(needed)
    }

    /// Call this before deleting. SQLite's journal takes a copy of all that is deleted, so on a full disk nothing could
    /// be freed with it.
    pub fn disable_journal_if_disk_is_full(&mut self) -> Result<()> {
        if !self.has_room(self.size()? as usize, SaveReason::OneFile)? {
            self.connection.pragma_update(None, "journal_mode", "OFF")?;
        }
        Ok(())
    }

    fn size(&self) -> Result<i64> {
        let size = "SELECT (page_count - freelist_count) * page_size
                    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.connection.query_one(size, [], |row| row.get(0))?)
    }

    /// If the database is larger than `max_bytes`, evicts the least recently used contents until it is half that size.
    /// A content counts as used whenever a scan that has it was stored.
    fn evict_down_to(&self, max_bytes: i64) -> Result<()> {
        if self.size()? <= max_bytes {
            return Ok(());
        }
        let mut in_scans = Vec::new();
        self.each_scanned_hash(|hash, used| in_scans.push((hash.to_owned(), used)))?;
        for row in in_scans {
            self.connection.prepare_cached("UPDATE contents SET used = max(used, ?2) WHERE hash = ?1")?.execute(row)?;
        }
        // Freeing half of the space at once makes eviction rare.
        let kept = max_bytes / 2;
        self.connection.execute_batch(&format!(
            "DELETE FROM contents WHERE hash IN (
                 SELECT hash FROM (
                     SELECT hash, sum(size + {ROW_BYTES}) OVER (ORDER BY used DESC, size, hash) AS total FROM contents)
                 WHERE total > {kept});
             DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents);
             DELETE FROM scans WHERE used < (SELECT min(used) FROM contents);
             DELETE FROM paths;
             DELETE FROM trees;"
        ))?;
        self.drop_unused_shards()?;
        Ok(self.links.end_epoch()?)
    }
}

// The first byte of a stored body says how the rest is encoded.
const RAW: u8 = 0;
const DEFLATED: u8 = 1;

fn compress(bytes: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    if bytes.len() < MIN_COMPRESSED_BYTES {
        return Ok([&[RAW], bytes].concat());
    }
    let mut encoder = flate2::write::DeflateEncoder::new(vec![DEFLATED], level);
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn decompress(body: &[u8]) -> Option<Vec<u8>> {
    match body.split_first()? {
        (&RAW, bytes) => Some(bytes.to_vec()),
        (&DEFLATED, deflated) => {
            let mut bytes = Vec::new();
            flate2::bufread::DeflateDecoder::new(deflated).read_to_end(&mut bytes).ok()?;
            Some(bytes)
        }
        _ => None,
    }
}

/// Decodes a stored body. Returns `None` if the result does not have the expected `hash`.
fn verified_content(hash: &str, body: Vec<u8>) -> Option<Vec<u8>> {
    if is_legacy_hash(hash) {
        return (content_hash(&body) == hash).then_some(body);
    }
    decompress(&body).filter(|bytes| blob_id(bytes) == hash)
}

#[cfg(test)]
mod tests {
    use super::super::file_index::{FileIndex, IndexEntry};
    use super::super::version::FileVersion;
    use super::*;

    #[test]
    fn past_its_cap_the_store_drops_what_was_used_longest_ago() {
        let dir = tempfile::tempdir().unwrap();
        let mut store = BlobStore::open(dir.path()).unwrap();
        let mut hashes = Vec::new();
        for time in 0..10 {
            let mut noise = vec![0; 100_000];
            fastrand::Rng::with_seed(time).fill(&mut noise);
            hashes.push(blob_id(&noise));
            store.now = time as i64;
            assert!(store.save(&blob_id(&noise), &noise, SaveReason::OneFile).unwrap());
            store.commit().unwrap();
        }
        let mut entries = FileIndex::default();
        let version = Some(FileVersion::File { hash: hashes[0].clone(), mode: 0o644 });
        entries.insert("held".into(), IndexEntry { fingerprint: None, inode: 0, version });
        let epoch = store.epoch().unwrap();
        store.put_scan("/project", "session", ScanRole::Latest, &epoch, &mut entries).unwrap();

        store.evict_down_to(700_000).unwrap();

        let kept: Vec<_> = (0..10).filter(|&index| store.load(&hashes[index]).unwrap().is_some()).collect();
        assert_eq!(kept, [0, 8, 9]);
        assert_ne!(store.epoch().unwrap(), epoch);
    }
}

//! Opening the database, its format version, and the ways to use it with and without waiting.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mcode_host::platform::{create_private_dir, file_facts};
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::{Result, StoreError};

/// Step `n` takes a database from format `n` to the next. A released step never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
pub(crate) const FORMAT: u32 = MIGRATIONS.len() as u32;
pub(crate) const FILE_NAME: &str = "sessions.db";
/// How long a request waits for another process that has locked the database.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(25);
/// No writer holds up a reader. Only a process that rebuilds the log's index after a crash does, and briefly.
const READ_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Store {
    pub(crate) folder: PathBuf,
    /// For short reads and writes. Nobody waits for another process while holding it.
    shared: Mutex<Option<Opened>>,
    pub(crate) is_damaged: AtomicBool,
}

struct Opened {
    connection: Connection,
    /// Shows whether a recovery has put another file in its place.
    inode: Option<u64>,
}

impl Store {
    /// Touches nothing on the disk. The first use creates the database in `folder`, for its owner alone.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), shared: Mutex::default(), is_damaged: AtomicBool::new(false) }
    }

    pub fn path_on_disk(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    pub(crate) fn locks(&self) -> PathBuf {
        self.folder.join("locks")
    }

    /// Whether a call has met damage that [`Store::recover`] has not dealt with yet.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// Opens the database, or opens it again if it has been replaced. Never waits.
    pub fn connect(&self) -> Result<()> {
        if self.is_damaged() {
            return Err(StoreError::Damaged(self.path_on_disk()));
        }
        self.explain(self.current(&mut self.shared.lock()).map(drop))
    }

    #[cfg(windows)]
    pub(crate) fn disconnect(&self) {
        self.shared.lock().take();
    }

    fn inode(&self) -> Option<u64> {
        self.path_on_disk().metadata().ok().map(|metadata| file_facts(&metadata).inode)
    }

    fn current<'a>(&self, shared: &'a mut Option<Opened>) -> Result<&'a mut Connection> {
        if shared.as_ref().is_none_or(|opened| opened.inode != self.inode()) {
            let opened = self.open()?;
            opened.connection.busy_timeout(READ_TIMEOUT)?;
            if let Some(replaced) = shared.replace(opened) {
                // The log beside the database belongs to the new file now.
                replaced.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            }
        }
        shared.as_mut().map(|opened| &mut opened.connection).ok_or(StoreError::Missing)
    }

    fn open(&self) -> Result<Opened> {
        let locks = self.locks();
        create_private_dir(&locks).map_err(file_error(&locks))?;
        let inode = self.inode();
        match self.open_if_current() {
            Ok(Some(connection)) => return Ok(Opened { connection, inode }),
            Ok(None) => {}
            // Another engine's recovery may have just moved the files. Under the lock, only a real failure repeats.
            Err(StoreError::Sqlite(error)) if is_about_the_files(&error) => {}
            Err(error) => return Err(error),
        }
        let _lock = self.lock_for_maintenance()?;
        if self.has_unfinished_recovery() {
            return Err(StoreError::Damaged(self.path_on_disk()));
        }
        let connection = create(&self.path_on_disk())?;
        Ok(Opened { connection, inode: self.inode() })
    }

    /// Returns `None` if the database has yet to be created or migrated.
    pub(crate) fn open_if_current(&self) -> Result<Option<Connection>> {
        let path = self.path_on_disk();
        if !path.exists() {
            return Ok(None);
        }
        let connection = Connection::open_with_flags(&path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        connection.busy_timeout(Duration::ZERO)?;
        if format_of(&connection, &path)? < FORMAT {
            return Ok(None);
        }
        tune(&connection)?;
        Ok(Some(connection))
    }

    /// Engines take turns to create, migrate or replace the database.
    pub(crate) fn lock_for_maintenance(&self) -> Result<File> {
        let locks = self.locks();
        create_private_dir(&locks).map_err(file_error(&locks))?;
        let path = locks.join("migration");
        let file = File::create(&path).map_err(file_error(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked { path: self.path_on_disk(), lock: path }),
            Err(TryLockError::Error(source)) => Err(file_error(&path)(source)),
        }
    }

    /// A short read. SQLite takes and releases its file locks around each statement, unless a transaction holds them.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut shared = self.shared.lock();
        let connection = match &mut *shared {
            // Until a recovery has finished, the damaged file is the best that there is to read.
            Some(opened) => &mut opened.connection,
            closed => self.explain(self.current(closed))?,
        };
        self.explain(connection.transaction().map_err(StoreError::from).and_then(|transaction| look(&transaction)))
    }

    /// A short write. It fails with [`StoreError::Locked`] at once if anyone else is writing.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        if self.is_damaged() {
            return Err(StoreError::Damaged(self.path_on_disk()));
        }
        let mut shared = self.shared.lock();
        let connection = self.explain(self.current(&mut shared))?;
        connection.busy_timeout(Duration::ZERO)?;
        let outcome = in_transaction(connection, change);
        connection.busy_timeout(READ_TIMEOUT)?;
        self.explain(outcome)
    }

    /// Long work, for a thread other than the engine's. It has its own connection, so that it holds up no short call.
    pub(crate) fn in_background<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.explain(self.open().and_then(|mut opened| {
            opened.connection.busy_timeout(LOCK_TIMEOUT)?;
            work(&mut opened.connection)
        }))
    }

    /// Tells a lock and damage from SQLite's other errors, and remembers the damage.
    pub(crate) fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(StoreError::Sqlite(error)) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => {
                    StoreError::Locked { path: self.path_on_disk(), lock: self.folder.join(format!("{FILE_NAME}-shm")) }
                }
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => StoreError::Damaged(self.path_on_disk()),
                _ => StoreError::Sqlite(error),
            },
            Err(error) => error,
        };
        if matches!(error, StoreError::Damaged(_)) {
            self.is_damaged.store(true, Relaxed);
        }
        Err(error)
    }
}

pub(crate) fn in_transaction<T>(
    connection: &mut Connection,
    change: impl FnOnce(&Transaction) -> Result<T>,
) -> Result<T> {
    // A transaction that starts as a reader cannot wait for another writer, and fails instead.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = change(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

/// Opens the database at `path` in the current format, whether it is missing or older.
pub(crate) fn create(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::ZERO)?;
    let found = format_of(&connection, path)?;
    if found < FORMAT {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        in_transaction(&mut connection, |transaction| {
            for step in &MIGRATIONS[found as usize..] {
                transaction.execute_batch(step)?;
            }
            Ok(transaction.pragma_update(None, "user_version", FORMAT)?)
        })?;
    }
    tune(&connection)?;
    Ok(connection)
}

/// A commit then reaches the operating system at once, and the disk at each checkpoint.
fn tune(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512")?)
}

/// Refuses a format that is newer than ours.
fn format_of(connection: &Connection, path: &Path) -> Result<u32> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found > FORMAT {
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        return Err(StoreError::Newer { path: path.to_owned(), found });
    }
    // The tables and the version are written together, so tables without a version mean a damaged header.
    let lost_version = "SELECT user_version = 0 AND EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_user_version";
    if found == 0 && connection.query_one(lost_version, [], |row| row.get(0))? {
        return Err(StoreError::Damaged(path.to_owned()));
    }
    Ok(found)
}

fn is_about_the_files(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly))
}

pub(crate) fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> StoreError {
    move |source| StoreError::File { path: path.into(), source }
}

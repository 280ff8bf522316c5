//! Opening the database, and its format version.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::{Result, StoreError};

/// Step `n` takes a database from format `n` to the next. A released step never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
pub(crate) const FORMAT: u32 = MIGRATIONS.len() as u32;
const WAIT_FOR_OTHER_WRITERS: Duration = Duration::from_secs(60);

pub struct Store {
    pub(crate) connection: Mutex<Connection>,
    pub(crate) locks: PathBuf,
}

impl Store {
    /// Opens the store in `folder`, creating it for its owner alone.
    pub fn open(folder: &Path) -> Result<Self> {
        let (path, locks) = (folder.join("sessions.db"), folder.join("locks"));
        mcode_host::platform::create_private_dir(&locks).map_err(file_error(&locks))?;
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(WAIT_FOR_OTHER_WRITERS)?;
        if format_of(&connection)? != FORMAT {
            // SQLite does not wait for its lock while it changes the journal mode, so engines take turns here.
            let turn = locks.join("migration");
            let _turn = File::create(&turn).and_then(|file| file.lock().map(|()| file)).map_err(file_error(&turn))?;
            migrate(&mut connection, path)?;
        }
        // A commit then reaches the operating system at once, and the disk at each checkpoint.
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512")?;
        Ok(Self { connection: Mutex::new(connection), locks })
    }

    /// SQLite takes and releases its file locks around each statement, unless a transaction holds them.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        look(&self.connection.lock().transaction()?)
    }

    pub(crate) fn write<T>(&self, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        // A transaction that starts as a reader cannot wait for another writer, and fails instead.
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }
}

fn format_of(connection: &Connection) -> Result<u32> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

fn migrate(connection: &mut Connection, path: PathBuf) -> Result<()> {
    let found = format_of(connection)?;
    let Some(steps) = MIGRATIONS.get(found as usize..) else {
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        return Err(StoreError::Newer { path, found });
    };
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in steps {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

pub(crate) fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> StoreError {
    move |source| StoreError::File { path: path.into(), source }
}

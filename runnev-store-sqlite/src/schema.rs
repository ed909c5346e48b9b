//! The format's version, and making the tables of `schema.sql`.
//!
//! The version has a table of its own because `user_version` belongs to the host.

use runnev_core::store::StoreErrorKind as Kind;
use rusqlite::Connection;

use crate::error::{Fault, Result};
use crate::pool::Transaction;

const VERSION: i64 = 1;
/// The most keys that are sorted again while a file is opened. Other processes' writes wait for it.
const MAX_SORTED_KEYS: i64 = 100_000;

/// Checks, without writing, that this release can use the file. Says whether the tables exist.
pub(crate) fn inspect(db: &Connection) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'runnev_schema')";
    let exists = db.query_row(sql, [], |row| row.get(0))?;
    if exists {
        check_version(db)?;
    }
    let encoding: String = db.query_row("PRAGMA encoding", [], |row| row.get(0))?;
    if encoding != "UTF-8" {
        // Names would not sort by their bytes.
        let cause =
            format!("its text encoding is {encoding}, not UTF-8; give the store a file of its own");
        return Err(Fault::new(Kind::Misconfigured, cause));
    }
    Ok(exists)
}

pub(crate) fn check_version(db: &Connection) -> Result<()> {
    let mut select = db.prepare_cached("SELECT version FROM runnev_schema")?;
    match select.query_row([], |row| row.get::<_, i64>(0))? {
        VERSION => Ok(()),
        newer if newer > VERSION => Err(Fault::new(
            Kind::NewerFormat,
            format!(
                "a newer release wrote it in format {newer}, and this one knows format {VERSION}; \
                 upgrade Runnev"
            ),
        )),
        other => Err(Fault::new(
            Kind::Corrupt,
            format!("it has format {other}, which no release writes; restore it from a backup"),
        )),
    }
}

/// Makes the tables if they are missing. The caller holds the write lock.
pub(crate) fn migrate(db: &Connection) -> Result<()> {
    if inspect(db)? {
        // SQLite opens a file that it may not write to without complaint, and only a write tells.
        db.execute("DELETE FROM runnev_schema WHERE 0", [])?;
    } else {
        db.execute_batch(include_str!("schema.sql"))?;
    }
    Ok(())
}

/// Sorts the keys by their text, unless that is done or would take long.
///
/// The clients' keys begin with the time, so in this order all the keys of a commit share a page or
/// two. Sorted by stream, they take a page for each stream. Every query works with either order.
pub(crate) fn sort_keys_by_text(db: &Connection) -> Result<()> {
    let sql = "SELECT pk <> 1 AND NOT EXISTS (SELECT 1 FROM runnev_keys LIMIT 1 OFFSET ?1)
               FROM pragma_table_info('runnev_keys') WHERE name = 'key'";
    if !db.query_row(sql, [MAX_SORTED_KEYS], |row| row.get(0))? {
        return Ok(());
    }
    // Another process may have done it since the check, but doing it twice is harmless.
    let transaction = Transaction::write(db)?;
    db.execute_batch(include_str!("keys_by_text.sql"))?;
    transaction.commit()
}

//! The options, and opening the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use runnev_core::store::{StoreError, StoreErrorKind as Kind};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::SqliteStore;
use crate::error::{Fault, NOT_A_DATABASE, READ_ONLY, Result};

/// The smallest page, and so the smallest database.
const MIN_FILE_BYTES: u64 = 512;

/// When commits are flushed to the disk. The names are those of SQLite's `synchronous` pragma.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Synchronous {
    /// Flush before each commit is acknowledged, so that it survives a power failure.
    #[default]
    Full,
    /// Flush every few megabytes. Acknowledged commits survive a crash of the process, but a power
    /// failure or a system crash can lose the most recent ones, and their sequence numbers are then
    /// reused.
    Normal,
}

/// The options of a [`SqliteStore`], from [`SqliteStore::builder`].
///
/// SQLite's page caches take up to 16 MiB for the writer, 2 MiB for each reader, and 2 MiB for
/// polling. The writer also remembers the last streams that it changed, in 3 to 10 MiB.
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteStoreBuilder {
    pub(crate) path: PathBuf,
    pub(crate) synchronous: Synchronous,
    pub(crate) lock_timeout: Duration,
    pub(crate) poll_interval: Duration,
    pub(crate) readers: usize,
    pub(crate) max_file_bytes: Option<u64>,
}

impl SqliteStoreBuilder {
    pub(crate) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            synchronous: Synchronous::default(),
            lock_timeout: Duration::from_secs(5),
            poll_interval: Duration::from_millis(5),
            readers: 3,
            max_file_bytes: None,
        }
    }

    /// When commits are flushed to the disk: [`Synchronous::Full`] by default.
    pub fn synchronous(mut self, synchronous: Synchronous) -> Self {
        self.synchronous = synchronous;
        self
    }

    /// How long a write waits while another connection is writing to the file, before it is
    /// refused: 5 s by default, and an hour at most.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.lock_timeout = timeout.min(Duration::from_secs(3600));
        self
    }

    /// Sets how often to check for other processes' batches and for new outbox rows. The default is
    /// 5 ms, and the minimum is 1 ms. Until it first finds one of those, the store checks at most
    /// every 50 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// How many reads can run concurrently, each with its own thread and connection: 3 by default,
    /// and at least 1.
    pub fn readers(mut self, readers: usize) -> Self {
        self.readers = readers.max(1);
        self
    }

    /// Limits the size of the file. At the limit, the store refuses publishes as if the disk were
    /// full. The size includes your own tables, but not the write-ahead log. By default there is no
    /// limit.
    pub fn max_file_bytes(mut self, bytes: u64) -> Self {
        self.max_file_bytes = Some(bytes);
        self
    }

    /// Opens the file, and creates it and the store's tables if they are missing.
    ///
    /// # Errors
    ///
    /// Fails if the folder is missing, or the file is read-only, locked, not a database or written
    /// by a newer release. The error names the cause, and the file is left as it was.
    pub async fn open(mut self) -> Result<SqliteStore, StoreError> {
        let opening = tokio::task::spawn_blocking(move || {
            self.path = locate(&self.path).map_err(|fault| fault.about(&self.path))?;
            SqliteStore::start(&self).map_err(|fault| fault.about(&self.path))
        });
        opening.await.map_err(StoreError::unavailable)?
    }

    /// A connection that cannot write, with its files already open.
    pub(crate) fn reader(&self) -> Result<Connection> {
        // Not opened read-only, so that whichever connection closes last can empty the log.
        let db = self.connect(OpenFlags::empty())?;
        db.busy_timeout(self.lock_timeout)?;
        // Every commit empties a reader's cache, and the hub keeps what it reads, so a small one will do.
        db.execute_batch(
            "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -512",
        )?;
        crate::schema::check_version(&db)?;
        Ok(db)
    }

    pub(crate) fn connect(&self, flags: OpenFlags) -> Result<Connection> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags)?;
        db.set_prepared_statement_cache_capacity(32);
        // Or else SQLite may plan a statement again whenever its parameters change.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(db)
    }
}

/// The absolute path, after the checks that SQLite skips or reports as "unable to open".
///
/// Nothing here opens the file: closing it would drop the locks of the host's own connections.
fn locate(path: &Path) -> Result<PathBuf> {
    let misconfigured = |cause: &str| Err(Fault::new(Kind::Misconfigured, cause));
    let text = path.to_string_lossy();
    if text.is_empty() || text == ":memory:" {
        return misconfigured(
            "that is not a file name; to keep streams in memory, use the memory store",
        );
    }
    if text.starts_with("sqlite:") || text.starts_with("file:") {
        return misconfigured("that is a URL; pass only the file's path");
    }
    let path = std::path::absolute(path)?;
    match path.metadata() {
        Ok(file) if file.is_dir() => misconfigured("it is a directory; name a file inside it"),
        // SQLite would take a file of one byte for an empty one, and overwrite it.
        Ok(file) if !file.is_file() || (1..MIN_FILE_BYTES).contains(&file.len()) => {
            Err(Fault::new(Kind::Corrupt, NOT_A_DATABASE))
        }
        Ok(file) if file.permissions().readonly() => misconfigured(READ_ONLY),
        // The log lies beside the file that a link leads to.
        Ok(_) => Ok(path.canonicalize()?),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            misconfigured("this user does not have permission to enter its folder")
        }
        Err(_) if text.ends_with(std::path::is_separator) => {
            misconfigured("it names a directory; name a file inside it")
        }
        Err(_) => match path.parent().filter(|folder| !folder.is_dir()) {
            Some(folder) => misconfigured(&format!(
                "the folder {folder:?} does not exist; create it, or check the path"
            )),
            None => Ok(path),
        },
    }
}

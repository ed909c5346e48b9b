//! The one connection that writes: waiting for the lock, flushing, and keeping the log short.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use runnev_core::store::StoreErrorKind;
use rusqlite::{Connection, OpenFlags};

use crate::error::{Fault, Result};
use crate::pool::Transaction;
use crate::recent::RecentStreams;
use crate::{SqliteStoreBuilder, Synchronous, schema, watch};

/// The size from which the writer waits for readers to leave the write-ahead log. SQLite starts it
/// over at about 4 MB by itself, but only at a moment when nobody is reading.
const MAX_LOG_BYTES: u64 = 16 << 20;
/// How long it waits for them. The store's own reads are much shorter.
const READERS_WAIT: Duration = Duration::from_millis(250);
/// How often the log's size is checked. A check costs a small commit several percent of its time.
const LOG_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// How long a write waits for the lock: until a deadline, or until its caller is gone.
pub(crate) struct Patience {
    deadline: Instant,
    caller: Weak<()>,
}

impl Patience {
    pub(crate) fn new(timeout: Duration, caller: &Arc<()>) -> Self {
        Self {
            deadline: Instant::now() + timeout,
            caller: Arc::downgrade(caller),
        }
    }

    /// Tries until the file is not locked. SQLite's own wait does not cover the switch to WAL,
    /// and backs off to 100 ms, at which it would seldom hit the gap between a busy peer's commits.
    pub(crate) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Err(fault) if fault.is_locked() && self.remains() => {
                    std::thread::sleep(Duration::from_micros(fastrand::u64(100..1000)));
                }
                result => return result,
            }
        }
    }

    fn remains(&self) -> bool {
        Instant::now() < self.deadline && self.caller.strong_count() > 0
    }
}

pub(crate) struct Writer {
    pub(crate) db: Connection,
    pub(crate) path: PathBuf,
    /// Marks this store's rows in the journal, so that its watcher can pass over them.
    pub(crate) id: i32,
    /// Whether a scrub has had its one chance to rebuild the file.
    pub(crate) rebuilt: Cell<bool>,
    pub(crate) recent: RefCell<RecentStreams>,
    /// SQLite's `data_version` in the last transaction. Only other connections' commits change it.
    data_version: Cell<Option<i64>>,
    synchronous: Synchronous,
    in_force: Cell<Option<Synchronous>>,
    log: PathBuf,
    log_limit: u64,
    log_checked_at: Instant,
}

impl Writer {
    pub(crate) fn open(options: &SqliteStoreBuilder) -> Result<Self> {
        let db = options.connect(OpenFlags::SQLITE_OPEN_CREATE)?;
        db.busy_timeout(Duration::ZERO)?;
        let caller = Arc::new(());
        let patience = Patience::new(options.lock_timeout, &caller);
        patience.retry(|| prepare(&db))?;
        // Reordering the keys only speeds up publishing, so the file still opens if that fails,
        // for example on a full disk.
        if let Err(fault) = patience.retry(|| schema::sort_keys_by_text(&db)) {
            let error = fault.about(&options.path);
            tracing::warn!(%error, "could not reorder the idempotency keys; the next start tries again");
        }
        if let Some(bytes) = options.max_file_bytes {
            let page: u32 = db.query_row("PRAGMA page_size", [], |row| row.get(0))?;
            let pages = (bytes / u64::from(page)).clamp(1, u32::MAX.into());
            db.query_row(&format!("PRAGMA max_page_count = {pages}"), [], |_| Ok(()))?;
        }
        let mut log = options.path.clone().into_os_string();
        log.push("-wal");
        Ok(Self {
            db,
            path: options.path.clone(),
            id: fastrand::i32(..),
            synchronous: options.synchronous,
            rebuilt: Cell::new(false),
            recent: RefCell::default(),
            data_version: Cell::new(None),
            in_force: Cell::new(None),
            log: log.into(),
            log_limit: MAX_LOG_BYTES,
            log_checked_at: Instant::now(),
        })
    }

    /// Begins a write that is as durable as the options say.
    pub(crate) fn begin(&self, patience: &Patience) -> Result<Transaction<'_>> {
        self.begin_at(self.synchronous, patience)
    }

    /// Runs a write that need not be flushed, since it would be asked for again if it were lost.
    /// The log is written in order, so the next commit's flush covers it.
    pub(crate) fn tidy<T>(
        &self,
        patience: &Patience,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let transaction = self.begin_at(Synchronous::Normal, patience)?;
        let result = work(&self.db)?;
        transaction.commit()?;
        Ok(result)
    }

    fn begin_at(&self, synchronous: Synchronous, patience: &Patience) -> Result<Transaction<'_>> {
        let transaction = patience.retry(|| {
            if self.in_force.get() != Some(synchronous) {
                // Unknown, if this fails. It is never cached: it takes effect when it is parsed.
                self.in_force.set(None);
                self.db.execute_batch(match synchronous {
                    Synchronous::Full => "PRAGMA synchronous = FULL",
                    Synchronous::Normal => "PRAGMA synchronous = NORMAL",
                })?;
                self.in_force.set(Some(synchronous));
            }
            Transaction::write(&self.db)
        })?;
        self.catch_up()?;
        Ok(transaction)
    }

    /// Begins a read, during which `recent` matches the file.
    pub(crate) fn begin_read(&self, patience: &Patience) -> Result<Transaction<'_>> {
        // Even a read finds the file locked while another process recovers the log.
        patience.retry(|| {
            let transaction = Transaction::read(&self.db)?;
            self.catch_up()?;
            Ok(transaction)
        })
    }

    /// Allows for what other connections have committed. A transaction must be open.
    fn catch_up(&self) -> Result<()> {
        let data_version = Some(watch::data_version(&self.db)?);
        if self.data_version.get() != data_version {
            self.recent.borrow_mut().clear();
            // A newer release may have upgraded the file since it was opened.
            schema::check_version(&self.db)?;
            self.data_version.set(data_version);
        }
        Ok(())
    }

    /// Empties the log if reads that overlap have kept SQLite from starting it over.
    pub(crate) fn bound_log(&mut self) {
        if self.log_checked_at.elapsed() < LOG_CHECK_INTERVAL {
            return;
        }
        self.log_checked_at = Instant::now();
        let bytes = self.log.metadata().map_or(0, |log| log.len());
        if bytes <= MAX_LOG_BYTES {
            self.log_limit = MAX_LOG_BYTES;
        } else if bytes > self.log_limit && !matches!(self.restart_log(), Ok(true)) {
            // Waiting at every commit would hold up publishing for as long as that read lasts.
            self.log_limit = bytes + MAX_LOG_BYTES;
            tracing::warn!(
                file = ?self.log,
                bytes,
                "SQLite's write-ahead log cannot be truncated and keeps growing; look for a \
                 long-running transaction"
            );
        }
    }

    /// Moves the log into the file, so that the next write starts it over. Says whether it could.
    pub(crate) fn restart_log(&self) -> Result<bool> {
        self.checkpoint("RESTART", READERS_WAIT)
    }

    /// Says whether the other connections let it finish within `wait`.
    pub(crate) fn checkpoint(&self, mode: &str, wait: Duration) -> Result<bool> {
        self.db.busy_timeout(wait)?;
        let sql = format!("PRAGMA wal_checkpoint({mode})");
        let blocked = self.db.query_row(&sql, [], |row| row.get::<_, bool>(0));
        self.db.busy_timeout(Duration::ZERO)?;
        Ok(!blocked?)
    }
}

fn prepare(db: &Connection) -> Result<()> {
    // Before anything is written, so that a file that is refused stays as it was.
    schema::inspect(db)?;
    let mode: String = db.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        let cause = "it cannot use a write-ahead log; put the file on a local disk";
        return Err(Fault::new(StoreErrorKind::Misconfigured, cause));
    }
    // On macOS, a flush without `fullfsync` stops at the drive's cache.
    db.execute_batch(
        "PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16384",
    )?;
    // The module `scrub` says why this is always on.
    db.query_row("PRAGMA secure_delete = ON", [], |_| Ok(()))?;
    let shrink = format!("PRAGMA journal_size_limit = {MAX_LOG_BYTES}");
    db.query_row(&shrink, [], |_| Ok(()))?;
    let transaction = Transaction::write(db)?;
    schema::migrate(db)?;
    transaction.commit()
}

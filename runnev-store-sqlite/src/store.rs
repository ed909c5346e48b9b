//! The store, which hands each call to the writer's thread or to a reader's.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runnev_core::store::{
    Backlog, Bytes, Change, Hints, Listing, OutboxRow, Outcome, Range, Record, Rewrite, Scan,
    Slice, State, Store, StoreError, StoreErrorKind, Trim,
};
use runnev_core::{Name, StreamId, Timestamp, async_trait};
use rusqlite::Connection;

use crate::error::{Fault, Result};
use crate::pool::{Pool, Transaction};
use crate::read::Keys;
use crate::recent::RecentStreams;
use crate::writer::{Patience, Writer};
use crate::{SqliteStoreBuilder, commit, erase, outbox, read, scrub, trim, watch};

/// How often a writer with nothing to write looks after the log.
const IDLE_WRITER_PAUSE: Duration = Duration::from_secs(1);

/// A [`Store`] in an SQLite file.
///
/// It runs SQLite on its own threads. Dropping the store waits for them to close the file. The last
/// connection to close merges the write-ahead log into the file, which leaves a single, complete
/// file.
///
/// ```
/// # use runnev_core::Hub;
/// # use runnev_store_sqlite::SqliteStore;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("app.db");
/// for start in 1..=2 {
///     let hub = Hub::new(SqliteStore::open(&path).await?);
///     assert_eq!(hub.stream("starts")?.publish(["started"]).await?.seq(), start);
///     hub.shutdown().await;
/// }
/// # Ok(()) }
/// ```
pub struct SqliteStore {
    options: SqliteStoreBuilder,
    readers: Pool<Connection>,
    writer: Pool<Writer>,
    writer_id: i32,
    /// Each of the writer's jobs holds a clone while it is queued or running.
    writer_jobs: Arc<()>,
    /// Trims queue up here, so that a commit waits for one of them at most.
    trimming: tokio::sync::Mutex<()>,
}

impl SqliteStore {
    /// Opens the file at `path` with the default options, and creates it if it is missing.
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`SqliteStoreBuilder::open`].
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::builder(path).open().await
    }

    /// Returns a builder for opening the file at `path` with other options.
    pub fn builder(path: impl AsRef<Path>) -> SqliteStoreBuilder {
        SqliteStoreBuilder::new(path.as_ref())
    }

    pub(crate) fn start(options: &SqliteStoreBuilder) -> Result<Self> {
        let writer = Writer::open(options)?;
        let readers = (0..options.readers).map(|_| options.reader());
        let readers = readers.collect::<Result<_>>()?;
        Ok(Self {
            options: options.clone(),
            readers: Pool::new("runnev-read", readers, Duration::MAX, |_| ())?,
            writer_id: writer.id,
            writer_jobs: Arc::default(),
            trimming: tokio::sync::Mutex::default(),
            writer: Pool::new(
                "runnev-write",
                vec![writer],
                IDLE_WRITER_PAUSE,
                Writer::tend_log,
            )?,
        })
    }

    async fn reading<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let job = self.readers.run(|db| {
            let _snapshot = Transaction::read(db)?;
            work(db)
        });
        job.await.map_err(|fault| fault.about(&self.options.path))
    }

    async fn writing<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer, &Patience) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let caller = Arc::new(());
        // The wait is counted from here, so that writes in the queue do not add theirs up.
        let patience = Patience::new(self.options.lock_timeout, &caller);
        let counted = Arc::clone(&self.writer_jobs);
        let job = self.writer.run(move |writer| {
            let _counted = counted;
            work(writer, &patience)
        });
        job.await.map_err(|fault| fault.about(&self.options.path))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError> {
        // The changes come back, since memory is reused soonest by the thread that frees it.
        let job = self.writing(move |writer, patience| {
            Ok((commit::commit(writer, &changes, patience), changes))
        });
        Ok(job.await?.0)
    }

    async fn state(&self, streams: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
        let streams = streams.to_vec();
        self.reading(move |db| streams.iter().map(|id| read::state(db, id)).collect())
            .await
    }

    async fn read(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
        let id = stream.clone();
        self.reading(move |db| read::slice(db, &id, range, Keys::Without))
            .await
    }

    async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let keys = keys.to_vec();
        if Arc::strong_count(&self.writer_jobs) > 1 {
            let find = move |db: &Connection| read::keyed(db, &keys, &RecentStreams::default());
            return self.reading(find).await;
        }
        // A reader loses its cached pages at every commit. The writer keeps them, and is about to
        // need these very ones. But it can be waiting for a lock, so it is asked only when it looks
        // free. If a job slips in first, the answer is later but still right.
        self.writing(move |writer, patience| {
            let _snapshot = writer.begin_read(patience)?;
            read::keyed(&writer.db, &keys, &writer.recent.borrow())
        })
        .await
    }

    async fn trim(&self, stream: &StreamId) -> Result<Trim, StoreError> {
        let (id, _turn) = (stream.clone(), self.trimming.lock().await);
        self.writing(move |writer, patience| {
            writer.note_deletion();
            writer.tidy(patience, |db| trim::trim(db, &id))
        })
        .await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError> {
        let listing = listing.clone();
        self.reading(move |db| read::list(db, &listing)).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError> {
        self.reading(move |db| read::due(db, now, limit)).await
    }

    async fn watch(&self, hints: Hints) -> Result<(), StoreError> {
        let ended = watch::watch(self.options.clone(), self.writer_id, hints).await;
        ended.map_err(|fault| fault.about(&self.options.path))
    }

    async fn outbox(&self, limit: usize, max_bytes: usize) -> Result<Vec<OutboxRow>, StoreError> {
        self.outbox_except(&[], limit, max_bytes).await
    }

    async fn outbox_except(
        &self,
        streams: &[StreamId],
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        loop {
            let streams = streams.to_vec();
            let read = move |db: &Connection| outbox::pending(db, &streams, limit, max_bytes);
            let pending = self.reading(read).await?;
            if pending.unreadable.is_empty() {
                return Ok(pending.rows);
            }
            for id in pending.unreadable {
                tracing::warn!(id, reason = outbox::NOT_UTF8, "rejected an outbox row");
                self.reject_outbox_row(id, outbox::NOT_UTF8).await?;
            }
        }
    }

    async fn outbox_backlog(&self) -> Result<Option<Backlog>, StoreError> {
        self.reading(outbox::backlog).await.map(Some)
    }

    async fn reject_outbox_row(&self, id: i64, reason: &str) -> Result<(), StoreError> {
        let reason = reason.to_owned();
        self.writing(move |writer, patience| {
            writer.tidy(patience, |db| outbox::reject(db, id, &reason))
        })
        .await
    }

    async fn rewrite(
        &self,
        stream: &StreamId,
        rewrites: Vec<Rewrite>,
    ) -> Result<Vec<bool>, StoreError> {
        let id = stream.clone();
        self.writing(move |writer, patience| {
            writer.note_deletion();
            writer.tidy(patience, |db| erase::rewrite(db, &id, &rewrites))
        })
        .await
    }

    async fn outbox_of(
        &self,
        stream: &StreamId,
        after: i64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        let id = stream.clone();
        self.reading(move |db| {
            outbox::of(db, id.project(), Some(id.name()), after, limit, max_bytes)
        })
        .await
    }

    async fn outbox_of_project(
        &self,
        project: &Name,
        after: i64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        let project = project.clone();
        self.reading(move |db| outbox::of(db, &project, None, after, limit, max_bytes))
            .await
    }

    async fn rewrite_outbox_row(
        &self,
        row: &OutboxRow,
        events: Option<Bytes>,
    ) -> Result<bool, StoreError> {
        let row = row.clone();
        self.writing(move |writer, patience| {
            writer.note_deletion();
            writer.tidy(patience, |db| outbox::rewrite(db, &row, events.as_deref()))
        })
        .await
    }

    async fn scrub(&self) -> Result<Trim, StoreError> {
        self.writing(|writer, patience| writer.tidy(patience, scrub::wipe))
            .await?;
        let began = Instant::now();
        while !self.writing(|writer, _| writer.empty_log()).await? {
            if began.elapsed() >= self.options.lock_timeout {
                let cause = "another connection's transaction keeps erased text in the \
                             write-ahead log; end that transaction, and try again";
                return Err(
                    Fault::new(StoreErrorKind::Unavailable, cause).about(&self.options.path)
                );
            }
            tokio::time::sleep(scrub::PAUSE).await;
        }
        Ok(Trim::Done)
    }

    async fn scan(&self, from: Option<&str>, limit: usize) -> Result<Scan, StoreError> {
        let after: Option<StreamId> = from.map(str::parse).transpose()?;
        let streams = self.reading(move |db| read::scan(db, after.as_ref(), limit));
        Ok(Scan::ordered(streams.await?, limit))
    }

    async fn read_with_keys(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
        let id = stream.clone();
        self.reading(move |db| read::slice(db, &id, range, Keys::With))
            .await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore")
            .field("path", &self.options.path)
            .finish_non_exhaustive()
    }
}

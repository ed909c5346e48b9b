//! A Runnev store on [redb](https://www.redb.org), an embedded key-value database.
//!
//! Each call is one transaction, which keeps most of the contract's promises by itself. redb locks
//! its file, so there is no other process to hear from, and `watch` keeps its default.

mod read;
mod tables;
mod write;

use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadTransaction, ReadableDatabase, WriteTransaction};
use runnev_core::store::{
    Change, Listing, Outcome, Range, Record, Slice, State, Store, StoreError, Trim,
};
use runnev_core::{Name, StreamId, Timestamp, async_trait};

use crate::write::Tables;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Keeps streams in one redb file. Clones share it.
#[derive(Clone, Debug)]
pub struct RedbStore(Arc<Database>);

impl RedbStore {
    /// Opens the file at `path`, and creates it if it is missing.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let database = blocking(|| Ok(Database::create(path)?)).await?;
        let store = Self(Arc::new(database));
        // Only a write transaction creates tables.
        store.writing(|_| Ok(())).await?;
        Ok(store)
    }

    async fn reading<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ReadTransaction) -> Fallible<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = self.0.clone();
        blocking(move || work(&database.begin_read()?)).await
    }

    async fn writing<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tables) -> Fallible<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = self.0.clone();
        blocking(move || {
            let transaction: WriteTransaction = database.begin_write()?;
            let answer = work(&mut Tables::open(&transaction)?)?;
            transaction.commit()?;
            Ok(answer)
        })
        .await
    }
}

/// redb blocks, so it runs off the runtime. There it also finishes if its caller is dropped.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Fallible<T> + Send + 'static,
) -> Result<T, StoreError> {
    let answer = tokio::task::spawn_blocking(work).await;
    answer
        .map_err(StoreError::unavailable)?
        .map_err(StoreError::unavailable)
}

#[async_trait]
impl Store for RedbStore {
    async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError> {
        self.writing(move |tables| changes.iter().map(|one| tables.apply(one)).collect())
            .await
    }

    async fn state(&self, streams: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
        let streams = streams.to_vec();
        self.reading(move |tx| read::states(tx, &streams)).await
    }

    async fn read(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
        let stream = stream.to_string();
        self.reading(move |tx| read::slice(tx, &stream, range))
            .await
    }

    async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let keys = keys.to_vec();
        self.reading(move |tx| read::by_keys(tx, &keys)).await
    }

    async fn trim(&self, stream: &StreamId) -> Result<Trim, StoreError> {
        let stream = stream.to_string();
        self.writing(move |tables| tables.trim(&stream)).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError> {
        let listing = listing.clone();
        self.reading(move |tx| read::list(tx, &listing)).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError> {
        self.reading(move |tx| read::due(tx, now, limit)).await
    }
}

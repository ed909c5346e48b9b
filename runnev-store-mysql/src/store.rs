use std::fmt;

use runnev_core::store::{
    Backlog, Bytes, Change, Hints, Limits, Listing, OutboxRow, Outcome, Range, Record, Rewrite,
    Scan, Slice, State, Store, StoreError, Trim,
};
use runnev_core::{Name, StreamId, Timestamp, async_trait};
use runnev_store_sql::Sender;

use crate::pool::Pool;
use crate::rows::column;
use crate::{batches, commit, keys, outbox, streams, watch};

/// A [`Store`] in a MySQL or MariaDB database, which any number of nodes can share.
pub struct MysqlStore {
    pub(crate) pool: Pool,
    pub(crate) sender: Sender,
    pub(crate) limits: Limits,
}

#[async_trait]
impl Store for MysqlStore {
    async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError> {
        Ok(commit::commit(&self.pool, &self.sender, &changes).await)
    }

    async fn state(&self, streams: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
        streams::states(&self.pool, streams).await
    }

    async fn read(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
        batches::read(&self.pool, stream, range).await
    }

    async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        keys::find(&self.pool, &self.sender, keys).await
    }

    async fn trim(&self, stream: &StreamId) -> Result<Trim, StoreError> {
        batches::trim(&self.pool, stream).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError> {
        streams::list(&self.pool, listing).await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError> {
        streams::due(&self.pool, now, limit).await
    }

    async fn watch(&self, hints: Hints) -> Result<(), StoreError> {
        watch::watch(&self.pool, &self.sender, hints).await
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    async fn time(&self) -> Result<Option<Timestamp>, StoreError> {
        const NOW: &str =
            "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000";
        let now = column(self.pool.query(NOW).await?)?.pop();
        Ok(now.map(Timestamp::from_millis))
    }

    async fn outbox(&self, limit: usize, max_bytes: usize) -> Result<Vec<OutboxRow>, StoreError> {
        outbox::waiting(&self.pool, &[], limit, max_bytes).await
    }

    async fn outbox_except(
        &self,
        streams: &[StreamId],
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        outbox::waiting(&self.pool, streams, limit, max_bytes).await
    }

    async fn outbox_backlog(&self) -> Result<Option<Backlog>, StoreError> {
        outbox::backlog(&self.pool).await
    }

    async fn reject_outbox_row(&self, id: i64, reason: &str) -> Result<(), StoreError> {
        outbox::reject(&self.pool, id, reason).await
    }

    async fn rewrite(
        &self,
        stream: &StreamId,
        rewrites: Vec<Rewrite>,
    ) -> Result<Vec<bool>, StoreError> {
        batches::rewrite(&self.pool, stream, &rewrites).await
    }

    async fn outbox_of(
        &self,
        stream: &StreamId,
        after: i64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        let name = Some(stream.name());
        outbox::of(&self.pool, stream.project(), name, after, limit, max_bytes).await
    }

    async fn outbox_of_project(
        &self,
        project: &Name,
        after: i64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<OutboxRow>, StoreError> {
        outbox::of(&self.pool, project, None, after, limit, max_bytes).await
    }

    async fn rewrite_outbox_row(
        &self,
        row: &OutboxRow,
        events: Option<Bytes>,
    ) -> Result<bool, StoreError> {
        outbox::rewrite(&self.pool, row, events).await
    }

    /// Free pages and the undo, redo and binary logs are the server's to clear.
    async fn scrub(&self) -> Result<Trim, StoreError> {
        Ok(Trim::Done)
    }

    async fn scan(&self, from: Option<&str>, limit: usize) -> Result<Scan, StoreError> {
        streams::scan(&self.pool, from, limit).await
    }

    async fn read_with_keys(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
        batches::read(&self.pool, stream, range).await
    }
}

impl fmt::Debug for MysqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MysqlStore").finish_non_exhaustive()
    }
}

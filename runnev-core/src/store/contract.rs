use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Change, Hints, Limits, Listing, OutboxRow, Outcome, Range, Record, Slice, State, StoreError,
    Trim,
};
use crate::vocabulary::{Name, StreamId, Timestamp};

/// Keeps streams. The hub decides everything (numbers, duplicates, closing, retention), and a
/// store only keeps what it is given.
///
/// This is a whole store, and it passes the test kit (`store_tests!`, in the `testing` feature):
///
/// ```
#[doc = include_str!("example.rs")]
/// ```
///
/// These promises hold for every method:
///
/// - **No answer is older than a commit that has been answered**, through this handle or any
///   other on the same data. So a store cannot read from a replica that lags.
/// - Calls may overlap, and the hub drops a call that passes its deadline. A dropped
///   [`commit`](Self::commit) may or may not take effect, but each change still does so whole.
/// - Projects, names and keys are compared byte for byte.
/// - No method blocks the async runtime.
///
/// A store that must make room may raise a stream's `floor` by itself, if it gives the state a
/// new random `version` in the same step. Readers are then told of the gap.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Stores each change whose `expected` version holds, and answers with one outcome for each,
    /// in order. No stream appears twice.
    ///
    /// Each change is whole or nothing, and they need not share a fate. Of changes that expect
    /// the same version, at most one is ever applied. An error makes them all
    /// [`Outcome::Unknown`].
    ///
    /// If the driver may have sent a change twice, a version other than the expected one proves
    /// nothing. Then answer [`Outcome::Applied`] on finding the change's own version and
    /// [`Outcome::Unknown`] otherwise, never [`Outcome::Conflict`]: the hub would publish again.
    async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError>;

    /// The state of each of `streams`, in order, tombstones included. The hub asks for up to
    /// 5,000 at once, so this should not cost a round trip each.
    async fn state(&self, streams: &[StreamId]) -> Result<Vec<Option<State>>, StoreError>;

    /// The records in `range` that lie above the stream's `floor` and not above its `head`.
    ///
    /// It may give fewer than the range allows, but at least one if there is one, and it leaves
    /// none out in between. The state is read no earlier than the records are, so that a trim
    /// cannot pass for an empty range.
    async fn read(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError>;

    /// For each stream and idempotency key, in order, the record that was last stored under it.
    /// One at or below the `floor` may be given until it is trimmed.
    async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError>;

    /// Frees some of the records at or below the stream's stored `floor`: few enough not to hold
    /// up commits. Their keys go too, unless a newer record has taken them. The state stays as it
    /// is, and a missing stream is [`Trim::Done`].
    async fn trim(&self, stream: &StreamId) -> Result<Trim, StoreError>;

    /// The streams that `listing` asks for, in byte order of name, without tombstones. Fewer than
    /// its limit means that there are no more.
    async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError>;

    /// The `limit` streams with the earliest `due_at` at or before `now`, earliest first, in any
    /// project, tombstones included. Its cost must not grow with the streams that are not due.
    async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError>;

    /// Sends hints of what others commit, for as long as it can. Once it is listening it sends
    /// [`Hint::Anything`](super::Hint::Anything), for what it may have missed. When it returns,
    /// the hub calls it again after a pause.
    ///
    /// By default it sends nothing and never returns. Subscribers then learn of other nodes'
    /// batches from the hub's slow poll.
    async fn watch(&self, hints: Hints) -> Result<(), StoreError> {
        let _ = hints;
        std::future::pending().await
    }

    /// The largest change that this store takes. The hub asks once.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// The visible outbox rows with the lowest ids, in rising order, without the rejected ones:
    /// up to `limit`, and none after the one with which their events reach `max_bytes`.
    ///
    /// By default there is no outbox. A store that gives rows honours [`Change::receipts`].
    async fn outbox(&self, limit: usize, max_bytes: usize) -> Result<Vec<OutboxRow>, StoreError> {
        let _ = (limit, max_bytes);
        Ok(Vec::new())
    }

    /// Marks an outbox row as one that cannot be published, and keeps it with `reason`. A row
    /// that is gone is no error. From then on it counts as gone for [`Change::receipts`].
    async fn reject_outbox_row(&self, id: i64, reason: &str) -> Result<(), StoreError> {
        let _ = (id, reason);
        Ok(())
    }
}

macro_rules! forward_through {
    ($pointer:ident) => {
        #[async_trait]
        impl<S: Store + ?Sized> Store for $pointer<S> {
            async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError> {
                (**self).commit(changes).await
            }

            async fn state(&self, streams: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
                (**self).state(streams).await
            }

            async fn read(&self, stream: &StreamId, range: Range) -> Result<Slice, StoreError> {
                (**self).read(stream, range).await
            }

            async fn find_keys(
                &self,
                keys: &[(StreamId, String)],
            ) -> Result<Vec<Option<Record>>, StoreError> {
                (**self).find_keys(keys).await
            }

            async fn trim(&self, stream: &StreamId) -> Result<Trim, StoreError> {
                (**self).trim(stream).await
            }

            async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError> {
                (**self).list(listing).await
            }

            async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError> {
                (**self).due(now, limit).await
            }

            async fn watch(&self, hints: Hints) -> Result<(), StoreError> {
                (**self).watch(hints).await
            }

            fn limits(&self) -> Limits {
                (**self).limits()
            }

            async fn outbox(
                &self,
                limit: usize,
                max_bytes: usize,
            ) -> Result<Vec<OutboxRow>, StoreError> {
                (**self).outbox(limit, max_bytes).await
            }

            async fn reject_outbox_row(&self, id: i64, reason: &str) -> Result<(), StoreError> {
                (**self).reject_outbox_row(id, reason).await
            }
        }
    };
}

// For a store that is chosen at run time, or shared.
forward_through!(Box);
forward_through!(Arc);

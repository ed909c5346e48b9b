//! The store, with a timeout on each call, panics caught and answers checked, because it may be
//! someone else's code.

use std::error::Error as _;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::damage::corrupt;
use super::record::{BatchInfo, verify};
use super::state::{self, MaybeState};
use crate::hub::config::Clock;
use crate::resume::Bounds;
use crate::store::{
    Backlog, Bound, Change, Hints, Limits, Listing, OutboxRow, Outcome, Range, Record, Rewrite,
    Slice, State, Store, StoreError, StoreErrorKind, Trim,
};
use crate::vocabulary::{MAX_SEQ, Name, Seq, StreamId, Timestamp};

/// The most states that one call asks for.
pub(crate) const MAX_STATES: usize = 5000;

/// The sweeper searches many streams at once. Its reads wait here, and not in the store, where they
/// would hold up the commits' own look-ups.
const READS_AT_ONCE: usize = 16;

type Read = Result<(MaybeState, Vec<Record>), StoreError>;

pub(crate) struct CheckedStore {
    store: Arc<dyn Store>,
    timeout: Duration,
    pub(crate) limits: Limits,
    reads: Semaphore,
    last_warning: Mutex<Option<Instant>>,
}

/// Defines the methods of [`Store`] whose answers need no check.
macro_rules! forward {
    ($(fn $method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        pub(crate) async fn $method(&self, $($name: $type),*) -> Result<$answer, StoreError> {
            self.call(stringify!($method), async { self.store.$method($($name),*).await }).await
        }
    )*};
}

impl CheckedStore {
    forward! {
        fn trim(id: &StreamId) -> Trim;
        fn scrub() -> Trim;
        fn list(listing: &Listing) -> Vec<(Name, State)>;
        fn due(now: Timestamp, limit: usize) -> Vec<StreamId>;
        fn outbox_except(ids: &[StreamId], limit: usize, bytes: usize) -> Vec<OutboxRow>;
        fn outbox_of(id: &StreamId, after: i64, limit: usize, bytes: usize) -> Vec<OutboxRow>;
        fn outbox_of_project(name: &Name, after: i64, limit: usize, bytes: usize) -> Vec<OutboxRow>;
        fn outbox_backlog() -> Option<Backlog>;
        fn reject_outbox_row(id: i64, reason: &str) -> ();
        fn rewrite_outbox_row(row: &OutboxRow, events: Option<Bytes>) -> bool;
    }

    pub(crate) fn new(store: Arc<dyn Store>, timeout: Duration) -> Self {
        Self {
            limits: store.limits(),
            store,
            timeout,
            reads: Semaphore::new(READS_AT_ONCE),
            last_warning: Mutex::new(None),
        }
    }

    pub(crate) async fn commit(&self, changes: Vec<Change>) -> Vec<Outcome> {
        let count = changes.len();
        let call = async { one_each(self.store.commit(changes).await?, count) };
        let outcomes = self.call("commit", call).await;
        outcomes.unwrap_or_else(|error| vec![Outcome::Unknown(error); count])
    }

    pub(crate) async fn state(&self, ids: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
        let call = async { one_each(self.store.state(ids).await?, ids.len()) };
        self.call("state", call).await
    }

    /// Waits until `clock` has been checked at least once.
    pub(crate) async fn confirm_clock(&self, clock: &Clock) -> Result<(), StoreError> {
        match clock.awaits_first_check() {
            true => self.check_clock(clock).await.map(drop),
            false => Ok(()),
        }
    }

    /// Compares `clock` with the store's, and says whether the store has one.
    pub(crate) async fn check_clock(&self, clock: &Clock) -> Result<bool, StoreError> {
        let began = Instant::now();
        let time = self.call("time", async { self.store.time().await }).await?;
        clock.check(time.map(Into::into), began.elapsed());
        Ok(time.is_some())
    }

    /// Records above the floor, proven to follow one another from the bound on. They stop before
    /// any damage, which is an error only if it comes first.
    pub(crate) async fn read(&self, id: &StreamId, range: Range) -> Read {
        let (state, records) = self.read_linked(id, range).await?;
        // A record names only the one before it, and sequences need not be consecutive. So going
        // backwards, only the record after the first can show that one is missing below the bound.
        if let Bound::Before(before) = range.from {
            let bounds = state::bounds(&state);
            let newest = records.first().map_or(bounds.floor, |record| record.seq);
            if newest < bounds.head && (newest + 1).max(bounds.first) < before {
                self.read_next(id, newest).await?;
            }
        }
        Ok((state, records))
    }

    async fn read_linked(&self, id: &StreamId, range: Range) -> Read {
        let (state, mut records) = self.read_kept(id, range).await?;
        let mut bound = range.from;
        for (index, record) in records.iter().enumerate() {
            match check_link(record, bound, index == 0, state::bounds(&state)) {
                Ok(next) => bound = next,
                Err(error) if index == 0 => {
                    let error = corrupt(format!("stream {id} is damaged")).with_source(error);
                    self.warn("read", &error);
                    return Err(error);
                }
                Err(_) => {
                    records.truncate(index);
                    break;
                }
            }
        }
        Ok((state, records))
    }

    /// The records in `range` that are kept, in rising order. Some may be missing or damaged, so
    /// they must not be sent to a reader.
    pub(crate) async fn read_unchecked(&self, id: &StreamId, range: Range) -> Read {
        let _permit = self.call("read", self.reads.acquire().map(Ok)).await?;
        let (state, mut records) = self.read_kept(id, range).await?;
        records.retain(|record| match range.from {
            Bound::After(after) => after < record.seq,
            Bound::Before(before) => record.seq < before,
        });
        records.sort_by_key(|record| record.seq);
        records.dedup_by_key(|record| record.seq);
        Ok((state, records))
    }

    async fn read_kept(&self, id: &StreamId, range: Range) -> Read {
        let call = async {
            let Slice { state, mut records } = self.store.read(id, range).await?;
            let state = state::decode(state)?;
            let bounds = state::bounds(&state);
            // A trim or a deletion may have come between the records and the state.
            records.retain(|record| bounds.floor < record.seq && record.seq <= bounds.head);
            Ok((state, records))
        };
        self.call("read", call).await
    }

    /// The record that follows `after`, if any. This also notices that the newest batches are lost.
    /// One read alone cannot tell that from a commit between its records and its state.
    pub(crate) async fn read_next(&self, id: &StreamId, after: Seq) -> Read {
        let range = Range::new(Bound::After(after.min(MAX_SEQ)), 1, 1);
        for _ in 0..2 {
            let (state, records) = self.read_linked(id, range).await?;
            let bounds = state::bounds(&state);
            if !records.is_empty() || !(bounds.floor..bounds.head).contains(&after) {
                return Ok((state, records));
            }
        }
        Err(self.lost_after(id, after))
    }

    /// Logs that the store has no record after `after`, though the stream's head is above it.
    pub(crate) fn lost_after(&self, id: &StreamId, after: Seq) -> StoreError {
        let error = corrupt(format!("stream {id} has lost the batches after {after}"));
        self.warn("read", &error);
        error
    }

    pub(crate) async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let call = async { one_each(self.store.find_keys(keys).await?, keys.len()) };
        self.call("find_keys", call).await
    }

    pub(crate) async fn rewrite(
        &self,
        id: &StreamId,
        rewrites: Vec<Rewrite>,
    ) -> Result<Vec<bool>, StoreError> {
        let count = rewrites.len();
        let call = async { one_each(self.store.rewrite(id, rewrites).await?, count) };
        self.call("rewrite", call).await
    }

    pub(crate) async fn watch(&self, hints: Hints) {
        let call = async { self.store.watch(hints).await };
        if let Err(error) = guarded(Duration::MAX, call).await {
            self.warn("watch", &error);
        }
    }

    async fn call<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let answer = guarded(self.timeout, call).await;
        answer.inspect_err(|error| self.warn(method, error))
    }

    /// Logs a failure, but only one a second: in an outage every call fails.
    pub(crate) fn warn(&self, method: &'static str, error: &StoreError) {
        if error.kind() == StoreErrorKind::Unsupported {
            return;
        }
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
            *last = Some(Instant::now());
            tracing::warn!(method, %error, cause = error.source(), "a call to the store failed");
        }
    }
}

/// A call to a store, which fails if it panics or takes longer than `timeout`.
pub(crate) async fn guarded<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let cause = match tokio::time::timeout(timeout, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(answer)) => return answer,
        Ok(Err(_)) => "the store panicked".to_owned(),
        Err(_) => format!("the store did not answer within {timeout:?}"),
    };
    Err(StoreError::new(StoreErrorKind::Unavailable, cause))
}

pub(crate) fn one_each<T>(answers: Vec<T>, asked: usize) -> Result<Vec<T>, StoreError> {
    let given = answers.len();
    let wrong = || format!("the store gave {given} results for {asked} requests");
    let answers = (given == asked).then_some(answers);
    answers.ok_or_else(|| StoreError::new(StoreErrorKind::Unavailable, wrong()))
}

/// Each record names the one before it, so a record that the store has lost cannot go unnoticed.
/// Returns the bound that the next record has to follow.
fn check_link(
    record: &Record,
    bound: Bound,
    is_first: bool,
    bounds: Bounds,
) -> Result<Bound, StoreError> {
    verify(record)?;
    let (BatchInfo { seq, .. }, previous) = BatchInfo::decode(record)?;
    let follows = match bound {
        Bound::After(after) => previous <= after.max(bounds.floor) && after < seq,
        Bound::Before(before) => seq < before && (is_first || seq + 1 == before),
    };
    // A batch below the stream's first would move a reader to a position that counts as a gap.
    // The gap would send it back to the floor, and it would read that batch again, forever.
    if !follows || seq < bounds.first {
        let cause = format!("a batch next to {seq} is missing or out of order");
        return Err(corrupt(cause));
    }
    Ok(match bound {
        Bound::After(_) => Bound::After(seq),
        Bound::Before(_) => Bound::Before(previous + 1),
    })
}

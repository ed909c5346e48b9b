//! One stream's state in memory, while someone reads or writes it.
//!
//! Only this file locks that state, and its methods keep these invariants:
//!
//! - No cached chunk lies beyond the known head, and when the log is seen to be replaced or to have
//!   had events erased, all go.
//! - A log can also be replaced unseen, so a head that rose without proof puts the chunks in doubt.
//!   A reader that starts after that gets them only once they are linked to the log again.
//! - A commit's state and chunks become visible together, or a reader would see the new head and
//!   go to the store for batches that are about to be cached.
//! - A reader looks and registers its waker in one step, so no wake-up falls in between.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::chunk::Chunk;
use super::known_state::{KnownState, Rollback, Tick, Update, head_of};
use super::ranges::Ranges;
use super::waiters::Waiters;
use crate::hub::pacing::Pacing;
use crate::hub::stored::{self, MaybeState};
use crate::store::StoreError;
use crate::vocabulary::{Error, Seq, StreamId};

/// A stream stays in memory this long after its last use, so that a steady publisher need not read
/// the state again, and a reader that reconnects finds its batches.
const LINGER_SECONDS: u8 = 2;
/// How many readers make another task worthwhile for waking them.
const READERS_PER_TASK: usize = 256;

pub(crate) struct CachedStream {
    id: StreamId,
    runtime: Handle,
    inner: Mutex<Inner>,
    /// The readers that wait for a read from the store. It has a lock of its own.
    pub(super) loads: Loads,
    /// How the committer shares the stream with other nodes. It has a lock of its own.
    pub(crate) pacing: Mutex<Pacing>,
}

#[derive(Default)]
struct Inner {
    /// The newest state that was seen.
    known: KnownState,
    /// Whether a commit may be planned on `known` without asking the store first. It is false until
    /// the first answer, and after a commit whose outcome is unknown.
    is_plannable: bool,
    /// The cached batches.
    ranges: Ranges,
    /// When `ranges` was last emptied because its batches had become wrong. What was read from the
    /// store before that must be neither cached nor delivered.
    cleared_at: Tick,
    /// When the head last rose with no proof that the log still runs through the old head.
    doubted_at: Tick,
    /// Why the state in the store is unreadable, if it was at the last try.
    damage: Option<Box<StoreError>>,
    /// The readers, each with its waker while it waits.
    waiters: Waiters,
    /// Seconds until the stream is dropped from memory, if nobody holds it then.
    keep_seconds: u8,
    /// Seconds without a reader until its batches are dropped, and no longer cached at a commit.
    cache_seconds: u8,
}

#[derive(Default)]
pub(super) struct Loads {
    /// Readers at the head have a queue of their own. Otherwise each batch from another node would
    /// wait behind a read for every reader that is replaying.
    pub(super) live: tokio::sync::Mutex<Option<Box<Failure>>>,
    pub(super) replay: tokio::sync::Mutex<Option<Box<Failure>>>,
    /// The lowest cursor that a reader has asked for since the last read.
    pub(super) lowest: Mutex<Option<Seq>>,
    /// Whether some reader waits to be woken when the live read is over.
    pub(super) is_awaited: AtomicBool,
}

/// How the last read failed. Those who were waiting behind it share that.
pub(super) struct Failure {
    pub(super) at: Tick,
    pub(super) cursor: Seq,
    pub(super) error: Error,
}

/// Names one reader among a stream's waiters.
#[derive(Clone, Copy)]
pub(crate) struct WaiterKey(usize);

/// What a reader finds when it looks at its stream.
pub(crate) struct Lookup {
    pub(crate) state: MaybeState,
    pub(crate) cleared_at: Tick,
    pub(crate) rollback: Rollback,
    pub(crate) damage: Option<StoreError>,
    /// The cached chunk with the batch after the reader's cursor.
    pub(crate) chunk: Option<Arc<Chunk>>,
}

impl CachedStream {
    pub(super) fn new(id: StreamId, runtime: Handle) -> Self {
        Self {
            id,
            runtime,
            inner: Mutex::default(),
            loads: Loads::default(),
            pacing: Mutex::default(),
        }
    }

    pub(crate) fn id(&self) -> &StreamId {
        &self.id
    }

    /// The newest state that this node has seen. The store may have a newer one.
    pub(crate) fn state(&self) -> MaybeState {
        self.inner.lock().known.get().clone()
    }

    /// Whether the known state is `state`, or a later one of the same log.
    pub(super) fn knows(&self, state: &MaybeState) -> bool {
        self.inner.lock().known.covers(state)
    }

    /// Chunks that were last seen in the store before this may be of a log that is lost.
    pub(crate) fn doubted_at(&self) -> Tick {
        self.inner.lock().doubted_at
    }

    /// What was taken from the cache before this may have had events erased since.
    pub(crate) fn cleared_at(&self) -> Tick {
        self.inner.lock().cleared_at
    }

    /// The known state, if it is likely enough to be the store's to plan a commit on it.
    pub(crate) fn plannable_state(&self) -> Option<MaybeState> {
        let inner = self.inner.lock();
        inner.is_plannable.then(|| inner.known.get().clone())
    }

    /// Makes the next commit read the state first.
    pub(crate) fn distrust_state(&self) {
        self.inner.lock().is_plannable = false;
    }

    /// Takes in the state from a call that began at `began`, and wakes the readers if it is new.
    pub(crate) fn observe(self: &Arc<Self>, state: &MaybeState, began: Tick) {
        let is_new = self.inner.lock().learn(state, began, false);
        if is_new {
            self.wake_readers();
        }
    }

    /// Notes that the state in the store is unreadable, so that waiting readers are told.
    pub(super) fn observe_damage(self: &Arc<Self>, error: &StoreError) {
        let before = self.inner.lock().damage.replace(Box::new(error.clone()));
        if before.is_none() {
            self.wake_readers();
        }
    }

    /// Takes in this node's own commit. Says whether the readers have to be woken.
    pub(super) fn committed(&self, state: &MaybeState, began: Tick, chunks: &[Arc<Chunk>]) -> bool {
        let mut inner = self.inner.lock();
        let (head, is_outdated) = (head_of(inner.known.get()), began < inner.cleared_at);
        let is_linked = chunks.first().is_some_and(|chunk| chunk.previous == head);
        let is_new = inner.learn(state, began, is_linked);
        if !is_outdated && inner.known.covers(state) {
            inner.insert(chunks, began);
        }
        is_new
    }

    /// Caches chunks that a call from `began` read together with `state`, which has been observed.
    /// Says whether they belong to the known log, as far as can be told.
    pub(super) fn loaded(&self, state: &MaybeState, began: Tick, chunks: &[Arc<Chunk>]) -> bool {
        let mut inner = self.inner.lock();
        let is_current = inner.cleared_at < began && inner.known.covers(state);
        if is_current {
            inner.insert(chunks, began);
        }
        is_current
    }

    pub(super) fn chunk_after(&self, cursor: Seq, since: Tick) -> Option<Arc<Chunk>> {
        self.inner.lock().chunk_after(cursor, since)
    }

    /// Whether a commit's batches are worth caching: someone reads the stream, or just did.
    pub(crate) fn wants_batches(&self) -> bool {
        self.inner.lock().cache_seconds > 0
    }

    pub(crate) fn add_reader(&self) -> WaiterKey {
        let mut inner = self.inner.lock();
        inner.cache_seconds = LINGER_SECONDS;
        WaiterKey(inner.waiters.join())
    }

    pub(crate) fn remove_reader(&self, key: WaiterKey) {
        let mut inner = self.inner.lock();
        inner.waiters.leave(key.0);
        inner.keep_seconds = LINGER_SECONDS;
    }

    pub(crate) fn reader_count(&self) -> usize {
        self.inner.lock().waiters.len()
    }

    /// What lies after `cursor`, as of `since` or later. `waker` is woken at the next change.
    pub(crate) fn look(
        &self,
        key: WaiterKey,
        cursor: Seq,
        since: Tick,
        waker: Option<&Waker>,
    ) -> Lookup {
        let mut inner = self.inner.lock();
        let state = inner.known.get().clone();
        let chunk = inner.chunk_after(cursor, since);
        if let Some(waker) = waker {
            inner.waiters.wait(key.0, waker);
        }
        Lookup {
            state,
            cleared_at: inner.cleared_at,
            rollback: inner.known.rollback(),
            damage: inner.damage.as_deref().cloned(),
            chunk,
        }
    }

    /// The known state. `waker` is woken at the next change.
    pub(crate) fn watch(&self, key: WaiterKey, waker: &Waker) -> MaybeState {
        let mut inner = self.inner.lock();
        inner.waiters.wait(key.0, waker);
        inner.known.get().clone()
    }

    /// Wakes the first few readers now, and the others from tasks that yield in between.
    pub(crate) fn wake_readers(self: &Arc<Self>) {
        let is_new_round = self.inner.lock().waiters.begin_round();
        if !(is_new_round && self.wake_some()) {
            return;
        }
        // A reader runs on the thread that woke it, so one task would leave the others short of work.
        let threads = self.runtime.metrics().num_workers();
        for _ in 0..threads
            .min(self.reader_count().div_ceil(READERS_PER_TASK))
            .max(1)
        {
            let stream = Arc::clone(self);
            self.runtime.spawn(async move {
                tokio::task::yield_now().await;
                while stream.wake_some() {
                    tokio::task::yield_now().await;
                }
            });
        }
    }

    fn wake_some(&self) -> bool {
        let (wakers, has_more) = self.inner.lock().waiters.take_some();
        wakers.into_iter().for_each(Waker::wake);
        has_more
    }

    pub(super) fn touch(&self) {
        self.inner.lock().keep_seconds = LINGER_SECONDS;
    }

    /// Lets a second pass. Says whether the stream was used recently enough to keep.
    pub(super) fn age(&self) -> bool {
        let mut inner = self.inner.lock();
        if inner.waiters.len() == 0 {
            inner.cache_seconds = inner.cache_seconds.saturating_sub(1);
        }
        if inner.cache_seconds == 0 {
            inner.ranges = Ranges::default();
        }
        inner.keep_seconds = inner.keep_seconds.saturating_sub(1);
        inner.keep_seconds > 0
    }

    /// Shows `keep` each cached chunk, and drops those that it rejects. It must not lock anything.
    pub(super) fn retain_chunks(&self, keep: impl FnMut(&Chunk) -> bool) {
        self.inner.lock().ranges.retain(keep);
    }
}

impl Inner {
    /// Says whether the known state changed. `is_linked` means that the batches which led to `state`
    /// are known to follow the known head.
    fn learn(&mut self, state: &MaybeState, began: Tick, is_linked: bool) -> bool {
        self.is_plannable = true;
        self.damage = None;
        let (head, erases) = (head_of(self.known.get()), stored::erases(self.known.get()));
        match self.known.learn(state, began) {
            Update::Unchanged => return false,
            Update::Advanced if stored::erases(state) == erases => {
                self.ranges.drop_through(stored::bounds(state).floor);
                if !is_linked && head_of(state) != head {
                    self.doubted_at = Tick::now();
                }
            }
            Update::Advanced | Update::Replaced => {
                self.ranges = Ranges::default();
                self.cleared_at = Tick::now();
            }
        }
        true
    }

    /// The known state must cover the state that came with `chunks`, so none lies beyond its head.
    fn insert(&mut self, chunks: &[Arc<Chunk>], proven_at: Tick) {
        for chunk in chunks {
            self.ranges.insert(Arc::clone(chunk), proven_at);
        }
    }

    fn chunk_after(&mut self, cursor: Seq, since: Tick) -> Option<Arc<Chunk>> {
        let head = head_of(self.known.get());
        (cursor < head.seq()).then(|| self.ranges.after(cursor, since, head))?
    }
}

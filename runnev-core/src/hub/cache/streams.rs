//! The streams in use on this node, and eviction: their cached batches share one budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::chunk::Chunk;
use super::derived::Derived;
use super::fresh::FreshReads;
use super::known_state::Tick;
use super::searches::Searches;
use super::stream::CachedStream;
use crate::hub::gate::Gate;
use crate::hub::metrics;
use crate::hub::stored::{CheckedStore, MaybeState, previous_ts};
use crate::store::{Hint, Record};
use crate::vocabulary::{Checkpoint, Seq, StreamId};

/// Every publish and subscription needs the map of streams, so it is locked for this many at a time.
const AGED_AT_ONCE: usize = 1024;

pub(crate) struct Cache {
    pub(crate) store: Arc<CheckedStore>,
    runtime: Handle,
    pub(crate) fresh: FreshReads,
    /// The streams that hints have named since the last look. `None` stands for any stream.
    hinted: Mutex<Option<IndexSet<StreamId>>>,
    has_hints: Notify,
    /// Is notified when the outbox may have new rows.
    pub(crate) outbox_hint: Notify,
    pub(crate) searches: Searches,
    pub(crate) gate: Arc<Gate>,
    streams: Mutex<IndexMap<StreamId, Arc<CachedStream>>>,
    budget: usize,
    /// An upper bound on the cached bytes. Removals do not lower it; eviction recounts it.
    bytes_at_most: AtomicUsize,
    /// Rises with each chunk that is encoded. A chunk's `last_used` is a reading of it.
    clock: AtomicU64,
    /// Held during an eviction, so that only one thread does that work.
    evicting: Mutex<()>,
    pub(crate) hits: ::metrics::Counter,
}

impl Cache {
    pub(crate) fn new(store: Arc<CheckedStore>, budget: usize, gate: Arc<Gate>) -> Self {
        Self {
            fresh: FreshReads::new(Arc::clone(&store)),
            store,
            runtime: Handle::current(),
            hinted: Mutex::new(Some(IndexSet::new())),
            has_hints: Notify::new(),
            outbox_hint: Notify::new(),
            searches: Searches::default(),
            gate,
            streams: Mutex::default(),
            budget,
            bytes_at_most: AtomicUsize::new(0),
            clock: AtomicU64::new(0),
            evicting: Mutex::new(()),
            hits: metrics::cache_hits(),
        }
    }

    /// The stream's entry, which is added if there is none.
    pub(crate) fn open(&self, id: &StreamId) -> Arc<CachedStream> {
        let create = || Arc::new(CachedStream::new(id.clone(), self.runtime.clone()));
        let stream = Arc::clone(self.streams.lock().entry(id.clone()).or_insert_with(create));
        stream.touch();
        stream
    }

    fn get(&self, id: &StreamId) -> Option<Arc<CachedStream>> {
        self.streams.lock().get(id).cloned()
    }

    fn all(&self) -> Vec<Arc<CachedStream>> {
        self.streams.lock().values().cloned().collect()
    }

    /// Notes a hint from the store. It keeps at most one for each stream that has a reader.
    pub(crate) fn hint(&self, hint: Hint) {
        match hint {
            Hint::Stream(id) if self.get(&id).is_some_and(|it| it.reader_count() > 0) => {
                self.hinted.lock().as_mut().map(|ids| ids.insert(id));
            }
            Hint::Stream(_) => return,
            Hint::Outbox => return self.outbox_hint.notify_one(),
            Hint::Anything => {
                *self.hinted.lock() = None;
                self.outbox_hint.notify_one();
            }
        }
        self.has_hints.notify_one();
    }

    /// Waits for hints, and returns the streams that they name. `None` means any stream.
    pub(crate) async fn hinted_streams(&self) -> Option<Vec<Arc<CachedStream>>> {
        self.has_hints.notified().await;
        let ids = self.hinted.lock().replace(IndexSet::new())?;
        Some(ids.iter().filter_map(|id| self.get(id)).collect())
    }

    /// Reads the state of every stream that has a reader.
    pub(crate) async fn refresh_all(&self) {
        let mut streams = self.all();
        streams.retain(|stream| stream.reader_count() > 0);
        self.fresh.refresh(&streams).await;
    }

    pub(crate) fn stream_count(&self) -> usize {
        self.streams.lock().len()
    }

    pub(crate) fn wake_all_readers(&self) {
        self.all().iter().for_each(CachedStream::wake_readers);
    }

    /// Takes in a commit of `records` after the head `previous`, which left `state`. Says whether
    /// the readers have to be woken. Call [`Self::evict`] after a group of commits.
    pub(crate) fn committed(
        &self,
        stream: &CachedStream,
        (previous, records): (Seq, &[Record]),
        state: &MaybeState,
        began: Tick,
    ) -> bool {
        let previous = Checkpoint::new(previous, records.first().and_then(previous_ts));
        let chunks = self.encode(previous, records);
        let is_new = stream.committed(state, began, &chunks);
        self.charge(&chunks);
        is_new
    }

    pub(super) fn encode(&self, previous: Checkpoint, records: &[Record]) -> Vec<Arc<Chunk>> {
        let chunks = Chunk::encode(previous, records);
        for chunk in &chunks {
            chunk.set_last_used(self.clock.fetch_add(1, Relaxed));
        }
        chunks
    }

    /// Counts chunks once they are inserted. Counted sooner, an eviction could recount without them.
    pub(super) fn charge(&self, chunks: &[Arc<Chunk>]) {
        let bytes = chunks.iter().map(|chunk| chunk.weight()).sum();
        self.bytes_at_most.fetch_add(bytes, Relaxed);
    }

    /// Notes that a reader took `chunk`, so that others are evicted before it.
    pub(crate) fn touch(&self, chunk: &Chunk) {
        chunk.set_last_used(self.clock.load(Relaxed));
    }

    /// Counts what a reader has derived from `chunk`.
    pub(super) fn charge_derived(&self, chunk: &Chunk, bytes: usize) {
        chunk.derived.lock().bytes += bytes;
        self.bytes_at_most.fetch_add(bytes, Relaxed);
        self.evict();
    }

    pub(crate) fn cached_bytes(&self) -> usize {
        bytes_of(&self.all())
    }

    /// Drops the streams and batches that have not been used for a while, and returns the bytes
    /// that stay cached. Call it once a second, and from one task.
    pub(crate) async fn drop_unused(&self) -> usize {
        let (mut index, mut bytes) = (0, 0);
        while let Some(kept) = self.age_streams_from(index) {
            (index, bytes) = (index + kept.len(), bytes + bytes_of(&kept));
            drop(kept);
            tokio::task::yield_now().await;
        }
        bytes
    }

    /// Ages the next few streams, and returns those that stay. `None` at the end of the map.
    fn age_streams_from(&self, first: usize) -> Option<Vec<Arc<CachedStream>>> {
        let (mut streams, mut kept) = (self.streams.lock(), Vec::new());
        if first >= streams.len() {
            let room = streams.len() * 2;
            streams.shrink_to(room);
            return None;
        }
        for _ in 0..AGED_AT_ONCE {
            let index = first + kept.len();
            match streams.get_index(index) {
                // The map is locked, so nobody can take a new reference to a stream that has no other.
                Some((_, stream)) if stream.age() || Arc::strong_count(stream) > 1 => {
                    kept.push(Arc::clone(stream));
                }
                Some(_) => drop(streams.swap_remove_index(index)),
                None => break,
            }
        }
        Some(kept)
    }

    /// If the cache is over its budget, drops all that was derived from chunks, which is soon made
    /// again, and then the least recently used chunks. It frees a quarter of the budget, so that the
    /// cost of counting is spread over many commits.
    pub(crate) fn evict(&self) {
        if self.bytes_at_most.load(Relaxed) <= self.budget {
            return;
        }
        let Some(_only_one) = self.evicting.try_lock() else {
            return;
        };
        self.bytes_at_most.store(0, Relaxed);
        let streams = self.all();
        let mut chunks = Vec::new();
        for_each_chunk(&streams, |chunk| {
            *chunk.derived.lock() = Derived::default();
            chunks.push((chunk.last_used(), chunk.weight()));
        });
        chunks.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        for (last_used, weight) in chunks {
            if kept + weight > self.budget / 4 * 3 {
                for stream in &streams {
                    stream.retain_chunks(|chunk| chunk.last_used() > last_used);
                }
                break;
            }
            kept += weight;
        }
        self.bytes_at_most.fetch_add(kept, Relaxed);
    }
}

fn bytes_of(streams: &[Arc<CachedStream>]) -> usize {
    let mut bytes = 0;
    for_each_chunk(streams, |it| bytes += it.weight());
    bytes
}

fn for_each_chunk(streams: &[Arc<CachedStream>], mut visit: impl FnMut(&Chunk)) {
    for stream in streams {
        stream.retain_chunks(|chunk| {
            visit(chunk);
            true
        });
    }
}

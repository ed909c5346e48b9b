//! Consecutive batches, encoded once into bytes that all subscribers share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::derived::Derived;
use crate::frame::{Frame, Frames};
use crate::hub::gate::cost_of;
use crate::hub::sending::View;
use crate::hub::stored;
use crate::resume::Position;
use crate::store::Record;
use crate::vocabulary::{Batch, Checkpoint, Events, Seq, Timestamp};

/// A subscriber that is behind gets chunks of about this size.
pub(crate) const CHUNK_BYTES: usize = 48 << 10;
/// More than a frame adds to a batch's events.
const OVERHEAD_BYTES: usize = 112;

/// All the batches in `(after, through]`: at least one.
pub(crate) struct Chunk {
    /// The batch before the first, whose sequence is `after`.
    pub(super) previous: Checkpoint,
    /// The last batch, whose sequence is `through`.
    pub(crate) last: Checkpoint,
    /// The batches as most subscribers are sent them. The cache keeps no other copy of the events.
    pub(crate) view: Arc<View>,
    /// Whether it stands for an outbox row that was rejected. It then has no other batch.
    pub(crate) is_rejected: bool,
    /// The trace contexts of those batches that have one.
    traces: Vec<(Seq, Arc<str>)>,
    cost: OnceLock<usize>,
    pub(super) derived: Mutex<Derived>,
    last_used: AtomicU64,
}

impl Chunk {
    /// Encodes `records`, which must be all the batches from `previous` to the last of them.
    pub(super) fn encode(mut previous: Checkpoint, records: &[Record]) -> Vec<Arc<Self>> {
        let size = |record: &Record| record.events.len() + OVERHEAD_BYTES;
        let is_rejected = |record: &Record| record.events == Events::rejected().bytes();
        let mut bytes = 0;
        let groups = records.chunk_by(|before, record| {
            bytes += size(before);
            let fits = bytes + size(record) <= CHUNK_BYTES;
            let is_together = fits && !is_rejected(before) && !is_rejected(record);
            bytes *= usize::from(is_together);
            is_together
        });
        let mut chunks = Vec::new();
        for group in groups {
            let bytes = OVERHEAD_BYTES + group.iter().map(size).sum::<usize>();
            let mut frames = Frames::with_capacity(group.len(), bytes);
            for record in group {
                frames.batch(record.seq, record.ts, &record.events, true);
            }
            frames.last_id().inspect(|&last| frames.trailer(last));
            let trace = |record: &Record| Some((record.seq, stored::traceparent(record)?));
            let chunk = Self {
                is_rejected: is_rejected(&group[0]),
                traces: group.iter().filter_map(trace).collect(),
                ..Self::new(previous, frames)
            };
            previous = chunk.last;
            chunks.push(Arc::new(chunk));
        }
        chunks
    }

    fn new(previous: Checkpoint, frames: Frames) -> Self {
        Self {
            previous,
            last: frames.last_id().map_or(previous, Position::checkpoint),
            view: View::new(frames),
            is_rejected: false,
            traces: Vec::new(),
            cost: OnceLock::new(),
            derived: Mutex::default(),
            last_used: AtomicU64::new(0),
        }
    }

    /// Whether it comes just before `next`, and is small enough to join the `bytes` that begin there.
    pub(super) fn may_join(&self, next: &Self, bytes: usize) -> bool {
        let fits = self.bytes() <= 2 * bytes && self.bytes() + bytes <= CHUNK_BYTES;
        // Another node may have written between two chunks that do not touch.
        fits && self.last == next.previous && !self.is_rejected && !next.is_rejected
    }

    /// Consecutive chunks, at least one, as one.
    pub(super) fn join(parts: &[&Self]) -> Arc<Self> {
        let frames = Frames::join(parts.iter().map(|it| &**it.view));
        let joined = Self {
            traces: parts.iter().flat_map(|it| it.traces.clone()).collect(),
            ..Self::new(parts[0].previous, frames)
        };
        joined.set_last_used(parts[parts.len() - 1].last_used());
        Arc::new(joined)
    }

    pub(super) fn after(&self) -> Seq {
        self.previous.seq()
    }

    pub(super) fn through(&self) -> Seq {
        self.last.seq()
    }

    /// The time of batch `seq`, if that is one of its own or the one before them.
    pub(crate) fn time_of(&self, seq: Seq) -> Option<Timestamp> {
        let index = self.view.index_after(seq).checked_sub(1);
        let found = index.map_or(self.previous, |index| self.checkpoint(index));
        found.ts().filter(|_| found.seq() == seq)
    }

    /// Whether it can be of the same log as a reader at `position`, whose cursor it covers.
    pub(crate) fn follows(&self, position: Position) -> bool {
        match (position.ts(), self.time_of(position.seq())) {
            (None, _) => true,
            (Some(ts), Some(time)) => ts == time,
            // That batch is trimmed, and the next one's blob lacks the distance in time. All that is
            // left to check is that times never fall.
            (ts, None) => position.seq() == self.after() && ts <= self.checkpoint(0).ts(),
        }
    }

    pub(super) fn last_used(&self) -> u64 {
        self.last_used.load(Relaxed)
    }

    pub(super) fn set_last_used(&self, time: u64) {
        // Every reader sets the same time, and a write would take the cache line from other cores.
        if self.last_used() != time {
            self.last_used.store(time, Relaxed);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.view.bytes().len()
    }

    /// What it costs to parse all of it.
    pub(crate) fn cost(&self) -> usize {
        *self.cost.get_or_init(|| cost_of(self.view.bytes()))
    }

    /// About how much memory it holds.
    pub(super) fn weight(&self) -> usize {
        256 + self.view.weight() + 96 * self.traces.len() + self.derived.lock().bytes
    }

    pub(crate) fn len(&self) -> usize {
        self.view.list().len()
    }

    pub(crate) fn checkpoint(&self, index: usize) -> Checkpoint {
        let Frame { id, .. } = self.view.list()[index];
        id.map(Position::checkpoint).unwrap_or_default()
    }

    pub(crate) fn seq_and_time(&self, index: usize) -> (Seq, Timestamp) {
        let checkpoint = self.checkpoint(index);
        (checkpoint.seq(), checkpoint.ts().unwrap_or_default())
    }

    /// The array of a batch's events, as it is stored.
    pub(crate) fn events(&self, index: usize) -> &[u8] {
        let fields = &self.view.bytes()[self.view.fields(index)];
        let start = memchr::memchr(b'[', fields).unwrap_or(0);
        fields[start..].strip_suffix(b"}\n").unwrap_or_default()
    }

    /// The batch at `index`, with `events` in place of its own.
    pub(crate) fn batch(&self, index: usize, events: &[u8]) -> Batch {
        let (seq, ts) = self.seq_and_time(index);
        let found = self.traces.binary_search_by_key(&seq, |trace| trace.0);
        let trace = found.ok().map(|at| Arc::clone(&self.traces[at].1));
        Batch::new(seq, ts, events).with_traceparent(trace)
    }
}

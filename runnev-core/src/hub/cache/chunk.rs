//! Consecutive batches, encoded once into bytes that all subscribers share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::selection::Derived;
use crate::resume::Position;
use crate::store::Record;
use crate::vocabulary::{Batch, Checkpoint, Seq, Timestamp};

/// A subscriber that is behind gets chunks of about this size, and one that stalls holds a few.
pub(crate) const CHUNK_BYTES: usize = 48 << 10;
/// More than an encoder adds to a batch's events.
const OVERHEAD_BYTES: usize = 112;

/// Appends a batch to a buffer in the form that most subscribers are sent, and returns where in
/// the buffer its events lie, byte for byte. The cache keeps no other copy of them.
pub(crate) type Encode = fn(&mut Vec<u8>, Seq, Timestamp, &[u8]) -> Range<usize>;

/// All the batches in `(after, through]`: at least one.
pub(crate) struct Chunk {
    /// The batch before the first, whose sequence is `after`.
    previous: Checkpoint,
    /// The last batch, whose sequence is `through`.
    last: Checkpoint,
    entries: Vec<Entry>,
    encoded: Bytes,
    derived: Mutex<Derived>,
    last_used: AtomicU64,
}

#[derive(Clone)]
struct Entry {
    seq: Seq,
    ts: Timestamp,
    /// Where the batch begins in the encoded bytes.
    start: usize,
    events: Range<usize>,
}

impl Entry {
    fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(self.seq, self.ts)
    }
}

impl Chunk {
    /// Encodes `records`, which must be all the batches from `previous` to the last of them.
    pub(super) fn encode(
        mut previous: Checkpoint,
        mut records: &[Record],
        encode: Encode,
    ) -> Vec<Arc<Self>> {
        let mut chunks = Vec::new();
        while !records.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            for record in records {
                let size = record.events.len() + OVERHEAD_BYTES;
                if count > 0 && bytes + size > CHUNK_BYTES {
                    break;
                }
                (count, bytes) = (count + 1, bytes + size);
            }
            let (taken, rest) = records.split_at(count);
            let mut encoded = Vec::with_capacity(bytes);
            let entries = taken.iter().map(|record| Entry {
                seq: record.seq,
                ts: record.ts,
                start: encoded.len(),
                events: encode(&mut encoded, record.seq, record.ts, &record.events),
            });
            let entries = entries.collect();
            let chunk = Self::new(previous, entries, encoded);
            (previous, records) = (chunk.last, rest);
            chunks.push(Arc::new(chunk));
        }
        chunks
    }

    fn new(previous: Checkpoint, entries: Vec<Entry>, encoded: Vec<u8>) -> Self {
        Self {
            previous,
            last: entries.last().map_or(previous, Entry::checkpoint),
            entries,
            encoded: encoded.into(),
            derived: Mutex::default(),
            last_used: AtomicU64::new(0),
        }
    }

    /// This chunk and `next`, which must begin where this one ends.
    pub(super) fn join(&self, next: &Self) -> Self {
        let shift = self.encoded.len();
        let shifted = next.entries.iter().map(|entry| Entry {
            start: entry.start + shift,
            events: entry.events.start + shift..entry.events.end + shift,
            ..*entry
        });
        let entries = self.entries.iter().cloned().chain(shifted).collect();
        let encoded = [&self.encoded[..], &next.encoded].concat();
        let joined = Self::new(self.previous, entries, encoded);
        joined.set_last_used(next.last_used());
        joined
    }

    pub(super) fn after(&self) -> Seq {
        self.previous.seq()
    }

    pub(super) fn through(&self) -> Seq {
        self.last.seq()
    }

    pub(super) fn previous(&self) -> Checkpoint {
        self.previous
    }

    pub(crate) fn last(&self) -> Checkpoint {
        self.last
    }

    /// The time of batch `seq`, if that is one of its own or the one before them.
    pub(crate) fn time_of(&self, seq: Seq) -> Option<Timestamp> {
        if seq == self.after() {
            return self.previous.ts();
        }
        let index = self.entries.binary_search_by_key(&seq, |entry| entry.seq);
        Some(self.entries[index.ok()?].ts)
    }

    /// Whether it can be of the same log as a reader at `position`, whose cursor it covers.
    pub(crate) fn follows(&self, position: Position) -> bool {
        let Some(ts) = position.ts() else {
            return true;
        };
        match self.time_of(position.seq()) {
            Some(time) => time == ts,
            // That batch is trimmed, and the first release did not record its time in the next one.
            // All that is left to check is that times never fall.
            None => position.seq() == self.after() && ts <= self.entries[0].ts,
        }
    }

    pub(crate) fn checkpoint(&self, index: usize) -> Checkpoint {
        self.entries[index].checkpoint()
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

    pub(crate) fn encoded_bytes(&self) -> usize {
        self.encoded.len()
    }

    /// About how much memory it holds, apart from what is derived from it.
    pub(super) fn weight(&self) -> usize {
        let per_batch = size_of::<Entry>() + OVERHEAD_BYTES / 2;
        256 + self.encoded.len() + self.entries.len() * per_batch
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The index of the first batch after `cursor`.
    pub(crate) fn index_after(&self, cursor: Seq) -> usize {
        self.entries.partition_point(|entry| entry.seq <= cursor)
    }

    /// The batches with these indexes, without a copy.
    pub(crate) fn encoded(&self, batches: Range<usize>) -> Bytes {
        let start = |index| {
            self.entries
                .get(index)
                .map_or(self.encoded.len(), |entry: &Entry| entry.start)
        };
        self.encoded.slice(start(batches.start)..start(batches.end))
    }

    pub(crate) fn batch(&self, index: usize) -> Batch {
        let (seq, ts) = self.seq_and_time(index);
        Batch::new(seq, ts, self.events(index))
    }

    pub(crate) fn seq_and_time(&self, index: usize) -> (Seq, Timestamp) {
        (self.entries[index].seq, self.entries[index].ts)
    }

    /// The array of a batch's events, as it is stored.
    pub(crate) fn events(&self, index: usize) -> &[u8] {
        &self.encoded[self.entries[index].events.clone()]
    }

    pub(super) fn derived(&self) -> MutexGuard<'_, Derived> {
        self.derived.lock()
    }
}

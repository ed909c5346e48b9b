//! Batches that follow one another, encoded once as the SSE frames that all subscribers share.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::store::Record;
use crate::vocabulary::{Batch, Filter, Seq, Timestamp};

/// A subscriber that is behind gets runs of about this size, and one that stalls holds a few.
pub(super) const RUN_BYTES: usize = 48 << 10;
/// More than a frame adds to its events.
const FRAME_BYTES: usize = 112;
const FRAME_END: &[u8] = b"}\n\n";

/// All the batches in `(after, through]`: at least one.
pub(crate) struct Run {
    pub(super) after: Seq,
    pub(super) through: Seq,
    entries: Vec<Entry>,
    frames: Bytes,
    views: Mutex<HashMap<Arc<ViewKey>, Arc<View>>>,
    view_bytes: AtomicUsize,
    pub(super) last_used: AtomicU64,
}

#[derive(Clone, Copy)]
struct Entry {
    seq: Seq,
    ts: Timestamp,
    /// Offsets into the frames.
    start: usize,
    events: usize,
    end: usize,
}

/// What makes two subscribers' frames the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ViewKey {
    pub(crate) filter: Filter,
    pub(crate) one_per_event: bool,
}

/// A run's frames under some filter and format.
pub(crate) struct View {
    pub(crate) frames: Bytes,
    /// Where each batch's frames begin. A batch that is filtered out has none.
    pub(crate) starts: Vec<usize>,
}

impl Run {
    /// Encodes `records`, which must be all the batches from `after` to the last of them.
    pub(super) fn encode(mut after: Seq, mut records: &[Record]) -> Vec<Arc<Self>> {
        let mut runs = Vec::new();
        while !records.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            for record in records {
                let frame = record.events.len() + FRAME_BYTES;
                if count > 0 && bytes + frame > RUN_BYTES {
                    break;
                }
                (count, bytes) = (count + 1, bytes + frame);
            }
            let (taken, rest) = records.split_at(count);
            let mut frames = Vec::with_capacity(bytes);
            let entries = taken
                .iter()
                .map(|record| write_frame(&mut frames, record))
                .collect();
            let run = Self::new(after, entries, frames);
            (after, records) = (run.through, rest);
            runs.push(Arc::new(run));
        }
        runs
    }

    fn new(after: Seq, entries: Vec<Entry>, frames: Vec<u8>) -> Self {
        Self {
            after,
            through: entries.last().map_or(after, |entry| entry.seq),
            entries,
            frames: frames.into(),
            views: Mutex::default(),
            view_bytes: AtomicUsize::new(0),
            last_used: AtomicU64::new(0),
        }
    }

    /// This run and `next`, which must begin where this one ends.
    pub(super) fn join(&self, next: &Self) -> Self {
        let shift = self.frames.len();
        let shifted = next.entries.iter().map(|&entry| Entry {
            start: entry.start + shift,
            events: entry.events + shift,
            end: entry.end + shift,
            ..entry
        });
        let entries = self.entries.iter().copied().chain(shifted).collect();
        let joined = Self::new(
            self.after,
            entries,
            [&self.frames[..], &next.frames].concat(),
        );
        joined
            .last_used
            .store(next.last_used.load(Relaxed), Relaxed);
        joined
    }

    pub(super) fn frame_bytes(&self) -> usize {
        self.frames.len()
    }

    /// About how much memory it holds.
    pub(super) fn weight(&self) -> usize {
        let per_batch = size_of::<Entry>() + FRAME_BYTES / 2;
        256 + self.frames.len() + self.entries.len() * per_batch + self.view_bytes.load(Relaxed)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The index of the first batch after `cursor`.
    pub(super) fn index_after(&self, cursor: Seq) -> usize {
        self.entries.partition_point(|entry| entry.seq <= cursor)
    }

    /// The `batch` frames from `index` on, without a copy.
    pub(crate) fn frames_from(&self, index: usize) -> Bytes {
        self.entries
            .get(index)
            .map_or_else(Bytes::new, |entry| self.frames.slice(entry.start..))
    }

    pub(crate) fn batches_from(&self, index: usize) -> impl Iterator<Item = Batch> {
        self.entries.iter().skip(index).map(|entry| {
            Batch::new(
                entry.seq,
                entry.ts,
                &self.frames[entry.events..entry.end - FRAME_END.len()],
            )
        })
    }

    /// The view for `key`, and the bytes that it added if this call had to make it.
    pub(super) fn view(
        &self,
        key: &Arc<ViewKey>,
        make: impl FnOnce() -> View,
    ) -> (Arc<View>, usize) {
        if let Some(view) = self.views.lock().get(key) {
            return (Arc::clone(view), 0);
        }
        // Made outside the lock, so that other filters need not wait. A race makes it twice.
        let view = Arc::new(make());
        let bytes = 128 + key.filter.weight() + view.frames.len() + size_of_val(&view.starts[..]);
        self.views.lock().insert(Arc::clone(key), Arc::clone(&view));
        self.view_bytes.fetch_add(bytes, Relaxed);
        (view, bytes)
    }
}

fn write_frame(frames: &mut Vec<u8>, record: &Record) -> Entry {
    let (seq, ts, start) = (record.seq, record.ts, frames.len());
    // Writing to a Vec cannot fail.
    let _ = write!(
        frames,
        "id: {seq}\nevent: batch\ndata: {{\"seq\":{seq},\"ts\":\"{ts}\",\"events\":"
    );
    let events = frames.len();
    frames.extend_from_slice(&record.events);
    frames.extend_from_slice(FRAME_END);
    Entry {
        seq,
        ts,
        start,
        events,
        end: frames.len(),
    }
}

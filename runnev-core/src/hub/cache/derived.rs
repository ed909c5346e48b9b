//! What the readers of one chunk keep for each other: encoded views, and indexes of its events.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};

use crate::hub::sending::View;
use crate::vocabulary::{EventScan, Field, Filter, Scalar};

/// Filters on further paths of the chunk check every event.
const MAX_INDEXES: usize = 4;

/// Subscribers with equal keys are sent the same bytes. Comparing the filters themselves would be a
/// tenth of a delivery's cost. This is 128 bits of a hash with a secret key, so none can be forged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ViewKey([u64; 2]);

impl ViewKey {
    pub(crate) fn new(filter: &Filter, format: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self([0, 1].map(|half| HASHER.hash_one((half, filter, &format))))
    }
}

/// What the readers of one chunk have worked out from it, kept for each other.
#[derive(Default)]
pub(super) struct Derived {
    /// An index pays only for several filters, so the first gets none.
    pub(super) was_filtered: bool,
    pub(super) indexes: Vec<(Field, Arc<OnceLock<Option<Index>>>)>,
    pub(super) views: HashMap<ViewKey, Arc<View>>,
    pub(super) bytes: usize,
}

/// Where an event lies in a chunk.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) batch: u32,
    /// Its index among those that were published in its batch.
    pub(super) index: u32,
    pub(super) start: u32,
    pub(super) end: u32,
}

/// A chunk's events by the hashes of their values at one path. The filter checks each event that it
/// gives, so a collision costs time, and never shows anyone an event that is not theirs.
pub(super) struct Index {
    hasher: RandomState,
    pub(super) entries: Vec<(u32, Span)>,
}

impl Derived {
    pub(super) fn index(&mut self, field: &Field) -> Option<Arc<OnceLock<Option<Index>>>> {
        if self.indexes.len() < MAX_INDEXES && self.indexes.iter().all(|(its, _)| its != field) {
            self.indexes.push((field.clone(), Arc::default()));
        }
        let (_, index) = self.indexes.iter().find(|(its, _)| its == field)?;
        Some(Arc::clone(index))
    }
}

impl Index {
    /// `None` if the events have so many values that it would have more than `max_entries`.
    pub(super) fn build<'a>(
        batches: impl Iterator<Item = &'a [u8]>,
        field: &Field,
        max_entries: usize,
    ) -> Option<Self> {
        let hasher = RandomState::new();
        let mut entries = Vec::new();
        for (batch, array) in batches.enumerate() {
            let array = str::from_utf8(array).ok()?;
            for (index, event) in EventScan::over(array) {
                let start = event.as_ptr().addr() - array.as_ptr().addr();
                let span = Span {
                    batch: batch as u32,
                    index: index as u32,
                    start: start as u32,
                    end: u32::try_from(start + event.len()).ok()?,
                };
                let values = field.scalars_in(event);
                entries.extend(values.map(|value| (hasher.hash_one(value) as u32, span)));
                if entries.len() > max_entries {
                    return None;
                }
            }
        }
        entries.sort_unstable();
        entries.shrink_to_fit();
        Some(Self { hasher, entries })
    }

    pub(super) fn find<'a>(&'a self, wanted: &'a [Scalar<'_>]) -> impl Iterator<Item = Span> {
        wanted.iter().flat_map(|value| {
            let hash = self.hasher.hash_one(value) as u32;
            let first = self.entries.partition_point(|entry| entry.0 < hash);
            let equal = self.entries[first..].iter();
            equal.map_while(move |&(its, span)| (its == hash).then_some(span))
        })
    }

    pub(super) fn cost(&self, wanted: &[Scalar<'_>]) -> usize {
        let bytes = |span: Span| (span.end - span.start) as usize;
        self.find(wanted).map(|span| 4 * bytes(span) + 64).sum()
    }
}

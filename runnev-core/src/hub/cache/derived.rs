//! What the readers of one chunk keep for each other: encoded views, and indexes of its events.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::hub::sending::View;
use crate::vocabulary::{Condition, Digest};

/// Filters on further paths of the chunk check every event.
const MAX_INDEXES: usize = 4;

/// What the readers of one chunk have worked out from it, kept for each other.
#[derive(Default)]
pub(super) struct Derived {
    /// An index pays only for several filters, so the first gets none.
    pub(super) was_filtered: bool,
    /// By their fields.
    pub(super) indexes: Vec<(Digest, Arc<OnceLock<Option<Index>>>)>,
    /// By their filters and formats.
    pub(super) views: HashMap<Digest, Arc<View>>,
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

/// A chunk's events by their values at one path.
pub(super) struct Index(pub(super) Vec<Entry>);
type Entry = (Digest, Span);

impl Derived {
    pub(super) fn index(&mut self, field: Digest) -> Option<Arc<OnceLock<Option<Index>>>> {
        if self.indexes.len() < MAX_INDEXES && self.indexes.iter().all(|(its, _)| *its != field) {
            self.indexes.push((field, Arc::default()));
        }
        let (_, index) = self.indexes.iter().find(|(its, _)| *its == field)?;
        Some(Arc::clone(index))
    }
}

impl Index {
    /// `None` if the events have so many values that it would have more than `max_entries`.
    pub(super) fn build<'a>(
        batches: impl Iterator<Item = &'a [u8]>,
        condition: &Arc<Condition>,
        max_entries: usize,
    ) -> Option<Self> {
        let mut entries = Vec::new();
        for (batch, array) in batches.enumerate() {
            let array = str::from_utf8(array).ok()?;
            for (index, event, value) in condition.values_in(array) {
                let start = event.as_ptr().addr() - array.as_ptr().addr();
                let span = Span {
                    batch: batch as u32,
                    index: index as u32,
                    start: start as u32,
                    end: u32::try_from(start + event.len()).ok()?,
                };
                entries.push((value, span));
                if entries.len() > max_entries {
                    return None;
                }
            }
        }
        entries.sort_unstable();
        entries.dedup();
        entries.shrink_to_fit();
        Some(Self(entries))
    }

    /// The entries of each of `wanted`.
    pub(super) fn find(&self, wanted: &[Digest]) -> SmallVec<[&[Entry]; 4]> {
        SmallVec::from_iter(wanted.iter().map(|value| {
            let rest = &self.0[self.0.partition_point(|it| it.0 < *value)..];
            // Most values have one entry at most, which saves a second long search.
            let rest = (rest.get(..2).filter(|it| it[1].0 != *value)).unwrap_or(rest);
            &rest[..rest.partition_point(|it| it.0 == *value)]
        }))
    }
}

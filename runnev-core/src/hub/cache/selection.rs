//! Finds the events of a chunk that a filter keeps, and lets readers share that work.
//!
//! Readers with the same filter and format share one encoded view of the chunk. Readers with
//! different filters on the same path, such as one user each, share an index of that path, and each
//! then checks only the few events that the index gives for its values.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::chunk::Chunk;
use super::derived::{Index, Span, ViewKey};
use super::streams::Cache;
use crate::hub::sending::View;
use crate::vocabulary::{EventScan, Filter, Scalar};

/// Less than this is checked faster than it is shared.
const SMALL_BYTES: usize = 1 << 10;
/// A chunk keeps views of this many times its own size, and a little more.
const ROOM_FACTOR: usize = 8;

/// The events that a filter keeps.
pub(crate) struct Selection<'a> {
    chunk: &'a Chunk,
    filter: &'a Filter,
    /// The only events that it may keep, in order, if an index says so.
    candidates: Option<Vec<Span>>,
}

impl Chunk {
    /// What it costs to apply `filter`, with the indexes that there are.
    pub(crate) fn cost_of_filter(&self, filter: &Filter) -> usize {
        let best = self.with_best_index(filter, |cost, _, _| cost);
        best.unwrap_or_else(|| self.cost())
    }

    pub(crate) fn select<'a>(&'a self, filter: &'a Filter, cache: &Cache) -> Selection<'a> {
        if self.bytes() >= SMALL_BYTES && self.cost_of_filter(filter) > self.cost() / 8 {
            self.build_indexes(filter, cache);
        }
        let candidates = self.with_best_index(filter, |_, index, wanted| {
            Vec::from_iter(BTreeSet::from_iter(index.find(wanted)))
        });
        Selection {
            chunk: self,
            filter,
            candidates,
        }
    }

    fn with_best_index<T>(
        &self,
        filter: &Filter,
        read: impl FnOnce(usize, &Index, &[Scalar<'_>]) -> T,
    ) -> Option<T> {
        let derived = self.derived.lock();
        let indexed = filter.fields().filter_map(|(field, wanted)| {
            let (_, index) = derived.indexes.iter().find(|(its, _)| its == field)?;
            let index = index.get()?.as_ref()?;
            Some((index.cost(wanted), index, wanted))
        });
        let (cost, index, wanted) = indexed.min_by_key(|(cost, ..)| *cost)?;
        Some(read(cost, index, wanted))
    }

    fn build_indexes(&self, filter: &Filter, cache: &Cache) {
        if filter.is_empty() || !std::mem::replace(&mut self.derived.lock().was_filtered, true) {
            return;
        }
        for (field, _) in filter.fields() {
            let Some(index) = self.derived.lock().index(field) else {
                continue;
            };
            index.get_or_init(|| {
                let index = Index::build(
                    (0..self.len()).map(|it| self.events(it)),
                    field,
                    self.bytes() / 8,
                )?;
                cache.charge_derived(self, size_of_val(&index.entries[..]));
                Some(index)
            });
        }
    }

    /// The view that another reader has left under `key`.
    pub(crate) fn find_view(&self, key: &ViewKey) -> Option<Arc<View>> {
        self.derived.lock().views.get(key).cloned()
    }
}

impl<'a> Selection<'a> {
    /// The events of the chunk's batch `batch`, each with its index among those that were published.
    pub(crate) fn events(&self, batch: usize) -> impl Iterator<Item = (usize, &'a str)> {
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        let array = move || self.chunk.events(batch);
        let all = (self.candidates.is_none()).then(|| EventScan::over(text(array())));
        let spans = self.candidates.as_deref().unwrap_or_default();
        let spans = spans[spans.partition_point(|span| (span.batch as usize) < batch)..].iter();
        let indexed = spans.map_while(move |span| {
            let bytes = span.start as usize..span.end as usize;
            (span.batch as usize == batch).then(|| (span.index as usize, text(&array()[bytes])))
        });
        let events = all.into_iter().flatten().chain(indexed);
        events.filter(|(_, event)| self.filter.is_empty() || self.filter.matches(event))
    }

    /// Leaves what was made of it for other readers, if they would gain and the chunk has room.
    pub(crate) fn share(&self, key: ViewKey, view: &Arc<View>, cache: &Cache) {
        let bytes = view.weight();
        let mut derived = self.chunk.derived.lock();
        let is_cheap = self.candidates.is_some() && view.bytes().len() < SMALL_BYTES;
        if !is_cheap && derived.bytes + bytes <= ROOM_FACTOR * (self.chunk.bytes() + SMALL_BYTES) {
            derived.views.insert(key, Arc::clone(view));
            drop(derived);
            cache.charge_derived(self.chunk, bytes);
        }
    }
}

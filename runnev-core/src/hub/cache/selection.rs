//! Finds the events of a chunk that a filter keeps, and lets readers share that work.
//!
//! Readers with the same filter and format share one encoded view of the chunk. Readers with
//! different filters on the same path, such as one user each, share an index of that path, and each
//! then takes only the few events that the index gives for its values.

use std::sync::Arc;

use super::chunk::Chunk;
use super::derived::{Index, Span};
use super::streams::Cache;
use crate::hub::sending::View;
use crate::vocabulary::{Digest, Filter};

/// Less than this is checked faster than it is shared.
const SMALL_BYTES: usize = 1 << 10;
/// More than these are listed only once that is paid for.
const FEW_EVENTS: usize = 256;
/// A chunk keeps views of this many times its own size, and a little more.
const ROOM_FACTOR: usize = 8;

/// The events that a filter may keep, as far as a chunk's indexes tell.
#[derive(Default)]
pub(crate) struct Selection {
    /// `None` stands for all.
    spans: Option<Vec<Span>>,
    /// What it costs to check them.
    pub(crate) cost: usize,
}

impl Chunk {
    /// It is cheap, and says what the rest will cost at most.
    pub(crate) fn select(&self, filter: &Filter) -> Selection {
        self.select_up_to(FEW_EVENTS, filter)
    }

    fn select_up_to(&self, most: usize, filter: &Filter) -> Selection {
        let derived = self.derived.lock();
        let indexed = filter.conditions().iter().filter_map(|it| {
            let (_, index) = derived.indexes.iter().find(|(its, _)| *its == it.field)?;
            let runs = index.get()?.as_ref()?.find(&it.wanted);
            Some((runs.iter().map(|it| it.len()).sum::<usize>(), runs))
        });
        let fewest = indexed.min_by_key(|it| it.0).filter(|it| it.0 <= most);
        let spans =
            fewest.map(|(_, runs)| Vec::from_iter(runs.into_iter().flatten().map(|it| it.1)));
        let cost = |span: &Span| 4 * (span.end - span.start) as usize + 64;
        let cost = spans.as_ref().map(|it| it.iter().map(cost).sum());
        // A wide selection is charged in full, since it may build more indexes.
        let cost = (cost.filter(|it| *it <= self.cost() / 8)).unwrap_or(self.cost());
        Selection { spans, cost }
    }

    /// Readies `selection` for [`Self::kept`]. If it is wide, this builds indexes that may narrow it.
    pub(crate) fn prepare(
        &self,
        mut selection: Selection,
        filter: &Filter,
        cache: &Cache,
    ) -> Selection {
        if self.bytes() >= SMALL_BYTES && selection.cost == self.cost() {
            self.build_indexes(filter, cache);
            selection = self.select_up_to(usize::MAX, filter);
        }
        if let Some(spans) = &mut selection.spans {
            spans.sort_unstable();
            spans.dedup();
        }
        selection
    }

    fn build_indexes(&self, filter: &Filter, cache: &Cache) {
        if filter.is_empty() || !std::mem::replace(&mut self.derived.lock().was_filtered, true) {
            return;
        }
        for condition in filter.conditions() {
            let Some(index) = self.derived.lock().index(condition.field) else {
                continue;
            };
            index.get_or_init(|| {
                let batches = (0..self.len()).map(|it| self.events(it));
                let index = Index::build(batches, condition, self.bytes() / 12)?;
                cache.charge_derived(self, size_of_val(&index.0[..]));
                Some(index)
            });
        }
    }

    /// The view that another reader has left under `key`.
    pub(crate) fn find_view(&self, key: &Digest) -> Option<Arc<View>> {
        self.derived.lock().views.get(key).cloned()
    }

    /// The events of batch `batch` that `filter` keeps, each with its index among those that were
    /// published.
    pub(crate) fn kept<'a>(
        &'a self,
        batch: usize,
        selection: &'a Selection,
        filter: &'a Filter,
    ) -> impl Iterator<Item = (usize, &'a str)> {
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        let all = (selection.spans.is_none()).then(|| filter.kept_in(text(self.events(batch))));
        let spans = selection.spans.as_deref().unwrap_or_default();
        let spans = spans[spans.partition_point(|span| (span.batch as usize) < batch)..].iter();
        let indexed = spans.map_while(move |span| {
            let event = || text(&self.events(batch)[span.start as usize..span.end as usize]);
            (span.batch as usize == batch).then(|| (span.index as usize, event()))
        });
        // The index has checked one condition.
        let has_more = filter.conditions().len() > 1;
        let indexed = indexed.filter(move |(_, event)| !has_more || filter.matches(event));
        all.into_iter().flatten().chain(indexed)
    }

    /// Leaves what was made of `selection` for other readers, if they would gain and there is room.
    pub(crate) fn share(
        &self,
        key: Digest,
        view: &Arc<View>,
        selection: &Selection,
        cache: &Cache,
    ) {
        let bytes = view.weight();
        let mut derived = self.derived.lock();
        let is_cheap = selection.spans.is_some() && view.bytes().len() < SMALL_BYTES;
        if !is_cheap && derived.bytes + bytes <= ROOM_FACTOR * (self.bytes() + SMALL_BYTES) {
            derived.views.insert(key, Arc::clone(view));
            drop(derived);
            cache.charge_derived(self, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use super::*;
    use crate::store::Record;
    use crate::vocabulary::{Checkpoint, Timestamp};

    fn indexed(events: String, filter: &Filter) -> Arc<Chunk> {
        let record = Record::new(1, Timestamp::default(), events, "");
        let chunk = Chunk::encode(Checkpoint::default(), &[record]).remove(0);
        for condition in filter.conditions() {
            let index = Index::build([chunk.events(0)].into_iter(), condition, usize::MAX);
            let index = Arc::new(OnceLock::from(index));
            chunk.derived.lock().indexes.push((condition.field, index));
        }
        chunk
    }

    #[test]
    fn an_index_never_costs_more_than_checking_every_event() {
        let filter = Filter::new().has("t", [1, 2]).unwrap();
        let chunk = indexed(format!(r#"[{{"t":[{}2]}}]"#, "1,".repeat(9000)), &filter);
        let Selection { spans, cost } = chunk.select(&filter);
        assert!(cost <= chunk.cost(), "{cost}");
        assert_eq!(spans.unwrap().len(), 2);
    }

    #[test]
    fn many_events_are_not_listed_just_to_learn_their_cost() {
        let filter = Filter::new().require("a", [1]).unwrap();
        let chunk = indexed(format!("[{}0]", r#"{"a":1},"#.repeat(9000)), &filter);
        assert!(chunk.select(&filter).spans.is_none());
    }
}

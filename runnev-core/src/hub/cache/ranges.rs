//! One stream's cached chunks. Each is a range of sequences with no batch missing.
//!
//! A store can go back and be written to again before this node looks, so a chunk may belong to a
//! log that is lost. Each chunk therefore has the time at which it was last known to be in the
//! store, and a reader says how recent that has to be.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::chunk::Chunk;
use super::known_state::Tick;
use crate::vocabulary::{Checkpoint, Seq};

/// A join costs about the same for two small chunks as for four.
const FEWEST_JOINED: usize = 4;

/// Chunks by their last sequence. They may overlap, but none lies within another, so their first
/// sequences are in the same order.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<Seq, Entry>);

struct Entry {
    chunk: Arc<Chunk>,
    proven_at: Tick,
}

impl Ranges {
    /// The chunk with the batch that follows `cursor`, if it was in the store at `since` or later.
    /// An older one counts if the cached chunks link it to such a chunk, or to `head`.
    pub(super) fn after(
        &mut self,
        cursor: Seq,
        since: Tick,
        head: Checkpoint,
    ) -> Option<Arc<Chunk>> {
        let first = self.covering(cursor)?;
        let chunk = Arc::clone(&first.chunk);
        if first.proven_at >= since {
            return Some(chunk);
        }
        let mut last = first;
        while last.proven_at < since && last.chunk.last != head {
            let end = last.chunk.last;
            let next = self.covering(end.seq());
            last = next.filter(|next| next.chunk.time_of(end.seq()) == end.ts())?;
        }
        let linked = chunk.through()..=last.chunk.through();
        for (_, entry) in self.0.range_mut(linked) {
            entry.proven_at = entry.proven_at.max(since);
        }
        Some(chunk)
    }

    fn covering(&self, cursor: Seq) -> Option<&Entry> {
        let (_, entry) = self.0.range((Excluded(cursor), Unbounded)).next()?;
        (entry.chunk.after() <= cursor).then_some(entry)
    }

    /// Adds a chunk that was in the store at `proven_at`.
    pub(super) fn insert(&mut self, chunk: Arc<Chunk>, proven_at: Tick) {
        let (after, through) = (chunk.after(), chunk.through());
        while let Some((&key, around)) = self.0.range(through..).next()
            && around.chunk.after() <= after
        {
            if around.proven_at >= proven_at {
                return;
            }
            self.0.remove(&key);
        }
        let ending_inside = (Excluded(after), Included(through));
        self.0
            .extract_if(ending_inside, |_, other| other.chunk.after() >= after)
            .for_each(drop);
        // The new chunk stays as it is, so that filters at the head parse each batch only once.
        self.join_small_chunks(after);
        self.0.insert(through, Entry { chunk, proven_at });
    }

    /// Joins the chunk that ends at `through` with those before it, as far as they are small. Like a
    /// counter that carries, this copies each batch a few times, and gives a late reader few writes.
    fn join_small_chunks(&mut self, through: Seq) {
        let (mut run, mut bytes) = (Vec::<&Entry>::new(), 0);
        for (_, entry) in self.0.range(..=through).rev() {
            if (run.last()).is_some_and(|next| !entry.chunk.may_join(&next.chunk, bytes)) {
                break;
            }
            bytes += entry.chunk.bytes();
            run.push(entry);
        }
        if run.len() >= FEWEST_JOINED {
            let chunk = Chunk::join(&Vec::from_iter(run.iter().rev().map(|it| &*it.chunk)));
            let (first, proven_at) = (run[run.len() - 1].chunk.through(), run[0].proven_at);
            (self.0.extract_if(first..=through, |_, _| true)).for_each(drop);
            self.0.insert(chunk.through(), Entry { chunk, proven_at });
        }
    }

    pub(super) fn drop_through(&mut self, floor: Seq) {
        self.0.extract_if(..=floor, |_, _| true).for_each(drop);
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Chunk) -> bool) {
        self.0.retain(|_, entry| keep(&entry.chunk));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Record;
    use crate::vocabulary::Timestamp;

    /// Batch `seq` of a log whose times begin at `log`.
    fn batch(log: i64, seq: Seq) -> Checkpoint {
        Checkpoint::new(seq, Timestamp::from_millis(log + seq as i64))
    }

    fn add(ranges: &mut Ranges, log: i64, after: Seq, through: Seq) {
        let record = |seq| Record::new(seq, batch(log, seq).ts().unwrap(), "[1]", "");
        let records: Vec<_> = (after + 1..=through).map(record).collect();
        for chunk in Chunk::encode(batch(log, after), &records) {
            ranges.insert(chunk, Tick::now());
        }
    }

    fn find(ranges: &mut Ranges, cursor: Seq, since: Tick) -> Option<(Seq, Seq)> {
        let chunk = ranges.after(cursor, since, batch(0, 99))?;
        Some((chunk.after(), chunk.through()))
    }

    #[test]
    fn small_chunks_are_joined_only_where_they_touch() {
        let mut ranges = Ranges::default();
        for after in [0, 1, 3, 4, 5, 6, 7] {
            add(&mut ranges, 0, after, after + 1);
        }
        let found = [0, 2, 3, 7].map(|cursor| find(&mut ranges, cursor, Tick::default()));
        assert_eq!(found, [Some((0, 1)), None, Some((3, 7)), Some((7, 8))]);
    }

    #[test]
    fn chunks_of_two_logs_are_not_joined() {
        let mut ranges = Ranges::default();
        add(&mut ranges, 0, 0, 1);
        (1..5).for_each(|after| add(&mut ranges, 1000, after, after + 1));
        assert_eq!(find(&mut ranges, 0, Tick::default()), Some((0, 1)));
    }

    #[test]
    fn an_old_chunk_is_given_only_if_it_links_to_a_recent_one_or_to_the_head() {
        for (log, expected) in [(0, Some((0, 5))), (1000, None)] {
            let mut ranges = Ranges::default();
            add(&mut ranges, 0, 0, 5);
            let since = Tick::now();
            assert_eq!(find(&mut ranges, 0, since), None);
            add(&mut ranges, log, 5, 6);
            assert_eq!(find(&mut ranges, 0, since), expected);
        }
        let mut ranges = Ranges::default();
        add(&mut ranges, 0, 90, 99);
        assert_eq!(find(&mut ranges, 90, Tick::now()), Some((90, 99)));
    }

    #[test]
    fn a_newer_read_replaces_what_covers_it() {
        let mut ranges = Ranges::default();
        add(&mut ranges, 0, 0, 5);
        add(&mut ranges, 1000, 1, 3);
        assert_eq!(find(&mut ranges, 1, Tick::default()), Some((1, 3)));
        assert_eq!(find(&mut ranges, 3, Tick::default()), None);
    }

    #[test]
    fn a_trim_drops_the_chunks_that_lie_wholly_below_the_floor() {
        let mut ranges = Ranges::default();
        add(&mut ranges, 0, 0, 2);
        add(&mut ranges, 0, 2, 4);
        ranges.drop_through(3);
        assert_eq!(find(&mut ranges, 0, Tick::default()), None);
        assert_eq!(find(&mut ranges, 3, Tick::default()), Some((2, 4)));
    }
}

//! A store whose answers are checked against the model.

use std::sync::Arc;
use std::time::Duration;

use super::fail::or_fail;
use super::model::{Stream, at};
use crate::store::{Bound, Change, Listing, Outcome, Range, Record, Slice, State, Store, Trim};
use crate::vocabulary::{MAX_SEQ, StreamId};

/// Together, how long a stream may stay locked once nothing else is being committed.
const LOCKED_TRIES: usize = 500;
const LOCKED_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Handle {
    pub(super) raw: Arc<dyn Store>,
    resends: bool,
}

impl Handle {
    pub(super) fn new(raw: Arc<dyn Store>, resends: bool) -> Self {
        Self { raw, resends }
    }

    /// `wanted`, unless the store takes fewer records in one change.
    pub(super) fn up_to(&self, wanted: u64) -> u64 {
        wanted.min(self.raw.limits().max_records as u64)
    }

    pub(super) async fn commit(&self, changes: Vec<Change>) -> Vec<Outcome> {
        let count = changes.len();
        let outcomes = or_fail("`commit`", self.raw.commit(changes).await);
        check_eq!(
            outcomes.len(),
            count,
            "`commit` should return one outcome for each change"
        );
        outcomes
    }

    /// For a race or a broken connection, in which a store may fail a commit.
    pub(super) async fn try_commit(&self, changes: Vec<Change>) -> Vec<Outcome> {
        let count = changes.len();
        let answer = self.raw.commit(changes).await;
        let outcomes = answer.unwrap_or_else(|error| vec![Outcome::Unknown(error); count]);
        check_eq!(
            outcomes.len(),
            count,
            "`commit` should return one outcome for each change"
        );
        outcomes
    }

    /// Commits `change` again, as the hub does, while `outcome` only says that its stream was locked.
    pub(super) async fn outwait_lock(&self, change: &Change, outcome: &mut Outcome) {
        for _ in 0..LOCKED_TRIES {
            let is_expected =
                |present: &Option<State>| present.as_ref().map(|it| it.version) == change.expected;
            let was_locked = matches!(outcome, Outcome::Conflict(present) if is_expected(present));
            // A receipt that is gone gives the same answer, every time.
            if !was_locked || !change.receipts.is_empty() {
                return;
            }
            tokio::time::sleep(LOCKED_PAUSE).await;
            *outcome = self.try_commit(vec![change.clone()]).await.remove(0);
        }
    }

    pub(super) async fn apply(&self, changes: impl Into<Vec<Change>>) {
        let changes = changes.into();
        let ids: Vec<_> = changes.iter().map(|one| one.stream.clone()).collect();
        for (outcome, id) in self.commit(changes).await.iter().zip(ids) {
            is_applied(outcome, &id);
        }
    }

    /// Like [`apply`](Self::apply), while another call may have the stream locked.
    pub(super) async fn apply_once_unlocked(&self, change: Change) {
        let mut outcome = self.commit(vec![change.clone()]).await.remove(0);
        self.outwait_lock(&change, &mut outcome).await;
        is_applied(&outcome, &change.stream);
    }

    /// Appends `records` in as few changes as the store allows.
    pub(super) async fn add(&self, stream: &mut Stream, records: impl IntoIterator<Item = Record>) {
        for records in Vec::from_iter(records).chunks(self.raw.limits().max_records) {
            self.apply([stream.append(records.to_vec())]).await;
        }
    }

    pub(super) fn is_conflict(&self, outcome: &Outcome, stream: &Stream) {
        let Stream { id, state, .. } = stream;
        match outcome {
            Outcome::Conflict(present) => {
                check_eq!(
                    present,
                    state,
                    "a conflict on `{id}` returned the wrong state"
                );
            }
            Outcome::Unknown(_) if self.resends => {}
            _ => {
                fail!("a change to `{id}` should be a Conflict, but `commit` returned {outcome:?}")
            }
        }
    }

    /// Checks that `change` is a conflict, and leaves no trace on `stream`.
    pub(super) async fn conflicts(&self, change: Change, stream: &Stream) {
        let mut loser = stream.clone();
        loser.records.clone_from(&change.records);
        self.is_conflict(&self.commit(vec![change]).await[0], stream);
        self.holds(stream).await;
        self.lacks_keys_of(&loser, stream).await;
    }

    pub(super) async fn states(&self, ids: &[StreamId]) -> Vec<Option<State>> {
        let states = or_fail("`state`", self.raw.state(ids).await);
        check_eq!(
            states.len(),
            ids.len(),
            "`state` should return one entry for each stream"
        );
        states
    }

    pub(super) async fn state(&self, id: &StreamId) -> Option<State> {
        self.states(std::slice::from_ref(id)).await.remove(0)
    }

    pub(super) async fn read(&self, id: &StreamId, range: Range) -> Slice {
        or_fail("`read`", self.raw.read(id, range).await)
    }

    pub(super) async fn find(&self, keys: &[(StreamId, String)]) -> Vec<Option<Record>> {
        let found = or_fail("`find_keys`", self.raw.find_keys(keys).await);
        check_eq!(
            found.len(),
            keys.len(),
            "`find_keys` should return one entry for each key"
        );
        found
    }

    /// Checks that each key finds the record beside it, all in one call.
    pub(super) async fn finds(&self, wanted: &[(&StreamId, &str, Option<&Record>)]) {
        let keys = wanted.iter().map(|&(id, key, _)| (id.clone(), key.into()));
        let found = self.find(&Vec::from_iter(keys)).await;
        for (found, (id, key, wanted)) in found.iter().zip(wanted) {
            same(found.as_ref(), *wanted, || format!("key `{key}` of `{id}`"));
        }
    }

    /// Checks that no key of `loser` finds anything, unless `winner` has it too.
    pub(super) async fn lacks_keys_of(&self, loser: &Stream, winner: &Stream) {
        let taken = winner.keys();
        let keys = loser.keys().into_keys();
        let keys = keys.filter(|key| !taken.contains_key(key));
        let wanted = Vec::from_iter(keys.map(|key| (&loser.id, key, None)));
        self.finds(&wanted).await;
    }

    pub(super) async fn trim(&self, id: &StreamId) {
        while or_fail("`trim`", self.raw.trim(id).await) == Trim::More {
            tokio::task::yield_now().await;
        }
    }

    /// Checks the answer to `listing`, given every stream of its project.
    pub(super) async fn lists(&self, listing: &Listing, streams: &[Stream]) {
        let mut wanted: Vec<_> = streams
            .iter()
            .filter(|stream| *stream.id.project() == listing.project)
            .filter_map(|stream| Some((stream.id.name().clone(), stream.state.clone()?)))
            .filter(|(name, state)| !state.deleted && Some(name) > listing.after.as_ref())
            .filter(|(name, _)| name.as_str().starts_with(&listing.prefix))
            .collect();
        wanted.sort_by(|a, b| a.0.cmp(&b.0));
        wanted.truncate(listing.limit);
        let listed = or_fail("`list`", self.raw.list(listing).await);
        let [got, names] = [&listed, &wanted].map(|all| Vec::from_iter(all.iter().map(|it| &it.0)));
        check_eq!(
            got.len(),
            names.len(),
            "`list` returned the wrong number of names for {listing:?}"
        );
        check_eq!(
            got,
            names,
            "`list` returned the wrong names for {listing:?}"
        );
        check_eq!(
            listed,
            wanted,
            "`list` returned the wrong states for {listing:?}"
        );
    }

    /// Checks what is due, given every stream. No two may be due at the same time.
    pub(super) async fn has_due(&self, now: i64, limit: usize, streams: &[Stream]) {
        let mut wanted: Vec<_> = streams
            .iter()
            .filter_map(|stream| Some((stream.state.as_ref()?.due_at?, &stream.id)))
            .filter(|(due_at, _)| *due_at <= at(now))
            .collect();
        wanted.sort();
        let wanted = Vec::from_iter(wanted.into_iter().take(limit).map(|it| it.1.clone()));
        let due = or_fail("`due`", self.raw.due(at(now), limit).await);
        check_eq!(
            due.len(),
            wanted.len(),
            "`due` returned the wrong number of streams for {now} ms and limit {limit}"
        );
        check_eq!(
            due,
            wanted,
            "`due` returned the wrong streams for {now} ms and limit {limit}"
        );
    }

    /// Checks one read, and gives the bound to go on from.
    pub(super) async fn reads(&self, stream: &Stream, range: Range) -> Option<Bound> {
        let what = format!("a read of `{}` in {range:?}", stream.id);
        let slice = self.read(&stream.id, range).await;
        check_eq!(slice.state, stream.state, "{what} returned the wrong state");
        let wanted = stream.beyond(range.from);
        let (count, mut bytes) = (slice.records.len(), 0);
        for index in 0..count.max(1) {
            let record = slice.records.get(index);
            check!(
                index < range.limit,
                "{what} returned {count} records, which exceeds its limit"
            );
            check!(
                index == 0 || bytes < range.max_bytes,
                "{what} exceeded its byte budget: it should stop after {index} records, but returned {count}"
            );
            same(record, wanted.get(index).copied(), || what.clone());
            bytes += record.map_or(0, |record| record.events.len());
        }
        let last = slice.records.last()?.seq;
        Some(match range.from {
            Bound::After(_) => Bound::After(last),
            Bound::Before(_) => Bound::Before(last),
        })
    }

    /// Checks each read from `range` on, to the end of the stream.
    pub(super) async fn pages(&self, stream: &Stream, mut range: Range) {
        while let Some(from) = self.reads(stream, range).await {
            range.from = from;
        }
    }

    /// Checks the stream's state, and all its records and keys above the floor.
    pub(super) async fn holds(&self, stream: &Stream) {
        let Stream { id, state, .. } = stream;
        check_eq!(self.state(id).await, *state, "`{id}` has the wrong state");
        for from in [Bound::After(0), Bound::Before(MAX_SEQ + 1)] {
            self.pages(stream, Range::new(from, 1000, 8 << 20)).await;
        }
        let keys = stream.keys().into_iter();
        let keys = keys.filter(|(_, record)| record.seq > stream.floor());
        let wanted = Vec::from_iter(keys.map(|(key, record)| (id, key, Some(record))));
        self.finds(&wanted).await;
    }

    pub(super) async fn holds_all(&self, streams: &[Stream]) {
        for stream in streams {
            self.holds(stream).await;
        }
    }
}

fn is_applied(outcome: &Outcome, id: &StreamId) {
    check!(
        matches!(outcome, Outcome::Applied),
        "a valid change to `{id}` should be Applied, but `commit` returned {outcome:?}"
    );
}

/// Compares all but the keys, and prints only a little of the events, which may be large.
pub(super) fn same(got: Option<&Record>, wanted: Option<&Record>, what: impl Fn() -> String) {
    let [a, b] = [got, wanted].map(|record| match record {
        Some(record) => format!("record {}", record.seq),
        None => "nothing".to_owned(),
    });
    check!(a == b, "{} returned {a} instead of {b}", what());
    if let Some((got, wanted)) = got.zip(wanted) {
        if got.events != wanted.events {
            let pairs = got.events.iter().zip(&wanted.events);
            let at = pairs.take_while(|(got, wanted)| got == wanted).count();
            let [got, wanted] = [got, wanted].map(|Record { events, .. }| {
                (events.len(), events.slice(at..events.len().min(at + 40)))
            });
            check_eq!(
                got,
                wanted,
                "{} returned {a} with the wrong events; here are their length and their bytes from offset {at}",
                what()
            );
        }
        check_eq!(
            got.ts,
            wanted.ts,
            "{} returned {a} with the wrong time",
            what()
        );
        check_eq!(
            got.blob,
            wanted.blob,
            "{} returned {a} with the wrong blob",
            what()
        );
    }
}

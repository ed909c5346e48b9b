//! What a stream should hold, and the changes that take it there.

use std::collections::BTreeMap;

use crate::store::{Bound, Change, Record, State};
use crate::vocabulary::{Name, Seq, StreamId, Timestamp};

pub(super) fn name(text: &str) -> Name {
    Name::new(text).expect("the kit's names are valid")
}

pub(super) fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// A record that differs from any other that this makes.
pub(super) fn record(seq: Seq) -> Record {
    let mark: u64 = rand::random();
    let blob = mark.to_le_bytes().to_vec();
    Record::new(
        seq,
        at(1_800_000_000_123),
        format!("[\"{mark:016x}\"]"),
        blob,
    )
}

pub(super) fn with_key(seq: Seq, key: &str) -> Record {
    let mut record = record(seq);
    record.key = Some(key.to_owned());
    record
}

/// A record under the key `k` and its sequence.
pub(super) fn keyed(seq: Seq) -> Record {
    with_key(seq, &format!("k{seq}"))
}

/// Each method that gives a [`Change`] assumes that it will be applied.
#[derive(Clone, Debug)]
pub(super) struct Stream {
    pub(super) id: StreamId,
    pub(super) state: Option<State>,
    /// Those at or below the floor too.
    pub(super) records: Vec<Record>,
}

impl Stream {
    pub(super) fn new(stream: &str) -> Self {
        Self::of("kit", stream)
    }

    pub(super) fn of(project: &str, stream: &str) -> Self {
        Self {
            id: StreamId::new(name(project), name(stream)),
            state: None,
            records: Vec::new(),
        }
    }

    pub(super) fn head(&self) -> Seq {
        self.state.as_ref().map_or(0, |state| state.head)
    }

    pub(super) fn floor(&self) -> Seq {
        self.state.as_ref().map_or(0, |state| state.floor)
    }

    pub(super) fn change(
        &mut self,
        records: impl IntoIterator<Item = Record>,
        edit: impl FnOnce(&mut State),
    ) -> Change {
        let expected = self.state.as_ref().map(|state| state.version);
        let records = Vec::from_iter(records);
        let state = self.state.get_or_insert(State::new(0));
        state.version = rand::random();
        state.head = records.last().map_or(state.head, |record| record.seq);
        state.blob = state.version.to_le_bytes().to_vec().into();
        edit(state);
        self.records.extend(records.iter().cloned());
        let mut change = Change::new(self.id.clone(), expected, self.state.clone());
        change.records = records;
        change
    }

    pub(super) fn edit(&mut self, edit: impl FnOnce(&mut State)) -> Change {
        self.change([], edit)
    }

    pub(super) fn append(&mut self, records: impl IntoIterator<Item = Record>) -> Change {
        self.change(records, |_| {})
    }

    /// Appends `count` keyed records.
    pub(super) fn grow(&mut self, count: u64) -> Change {
        self.append((self.head() + 1..=self.head() + count).map(keyed))
    }

    pub(super) fn delete(&mut self) -> Change {
        self.edit(|state| (state.deleted, state.floor) = (true, state.head))
    }

    pub(super) fn remove(&mut self) -> Change {
        self.records.clear();
        let expected = self.state.take().map(|state| state.version);
        Change::new(self.id.clone(), expected, None)
    }

    /// What a read from `bound` would give if it had no limits.
    pub(super) fn beyond(&self, bound: Bound) -> Vec<&Record> {
        let live = self.records.iter().filter(|one| one.seq > self.floor());
        match bound {
            Bound::After(seq) => live.filter(|one| one.seq > seq).collect(),
            Bound::Before(seq) => live.filter(|one| one.seq < seq).rev().collect(),
        }
    }

    /// The record that was last stored under each key.
    pub(super) fn keys(&self) -> BTreeMap<&str, &Record> {
        let records = self.records.iter();
        let claims = records.filter_map(|record| Some((record.key.as_deref()?, record)));
        let mut keys = BTreeMap::new();
        keys.extend(claims);
        keys
    }
}

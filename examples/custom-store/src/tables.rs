//! The layout. A stream is keyed by its id as text, `project/name`, which is unambiguous.

use redb::{ReadableTable, TableDefinition};
use runnev_core::store::{Record, State};
use runnev_core::{Seq, Timestamp};

use crate::Fallible;

/// Version, head, floor, deleted, due time and blob.
pub(crate) type StateRow<'a> = (i64, Seq, Seq, bool, Option<i64>, &'a [u8]);

/// Time, events, blob and key.
pub(crate) type RecordRow<'a> = (i64, &'a [u8], &'a [u8], Option<&'a str>);

pub(crate) const STATES: TableDefinition<&str, StateRow> = TableDefinition::new("states");
pub(crate) const RECORDS: TableDefinition<(&str, Seq), RecordRow> = TableDefinition::new("records");
pub(crate) const KEYS: TableDefinition<(&str, &str), Seq> = TableDefinition::new("keys");
pub(crate) const DUE: TableDefinition<(i64, &str), ()> = TableDefinition::new("due");

pub(crate) fn state_row(state: &State) -> StateRow<'_> {
    let State {
        version,
        head,
        floor,
        deleted,
        ..
    } = *state;
    let due_at = state.due_at.map(Timestamp::as_millis);
    (version, head, floor, deleted, due_at, &state.blob)
}

pub(crate) fn state((version, head, floor, deleted, due_at, blob): StateRow) -> State {
    let mut state = State::new(version);
    (state.head, state.floor, state.deleted) = (head, floor, deleted);
    state.due_at = due_at.map(Timestamp::from_millis);
    state.blob = blob.to_vec().into();
    state
}

pub(crate) fn state_of(
    states: &impl ReadableTable<&'static str, StateRow<'static>>,
    stream: &str,
) -> Fallible<Option<State>> {
    Ok(states.get(stream)?.map(|row| state(row.value())))
}

pub(crate) fn record_row(record: &Record) -> RecordRow<'_> {
    let key = record.key.as_deref();
    (record.ts.as_millis(), &record.events, &record.blob, key)
}

pub(crate) fn record(seq: Seq, (ts, events, blob, _): RecordRow) -> Record {
    let ts = Timestamp::from_millis(ts);
    Record::new(seq, ts, events.to_vec(), blob.to_vec())
}

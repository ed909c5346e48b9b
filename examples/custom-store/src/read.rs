//! The questions. A read transaction is a snapshot, so a state always matches its records.

use redb::{ReadTransaction, ReadableTable};
use runnev_core::store::{Bound, Listing, Range, Record, Slice, State};
use runnev_core::{Name, StreamId, Timestamp};

use crate::Fallible;
use crate::tables::{self, DUE, KEYS, RECORDS, STATES};

pub(crate) fn states(tx: &ReadTransaction, streams: &[StreamId]) -> Fallible<Vec<Option<State>>> {
    let states = tx.open_table(STATES)?;
    let state = |stream: &StreamId| tables::state_of(&states, &stream.to_string());
    streams.iter().map(state).collect()
}

pub(crate) fn slice(tx: &ReadTransaction, stream: &str, range: Range) -> Fallible<Slice> {
    let Some(state) = tables::state_of(&tx.open_table(STATES)?, stream)? else {
        return Ok(Slice::default());
    };
    let (above, below) = match range.from {
        Bound::After(seq) => (seq.max(state.floor), state.head + 1),
        Bound::Before(seq) => (state.floor, seq),
    };
    let records = tx.open_table(RECORDS)?;
    let rows = records.range((stream, above + 1)..(stream, below))?;
    let rows = rows.map(|row| row.map(|(at, row)| tables::record(at.value().1, row.value())));
    let records = match range.from {
        Bound::After(_) => range.collect(rows)?,
        Bound::Before(_) => range.collect(rows.rev())?,
    };
    Ok(Slice::new(Some(state), records))
}

pub(crate) fn by_keys(
    tx: &ReadTransaction,
    wanted: &[(StreamId, String)],
) -> Fallible<Vec<Option<Record>>> {
    let (keys, records) = (tx.open_table(KEYS)?, tx.open_table(RECORDS)?);
    let find = |(stream, key): &(StreamId, String)| {
        let stream: &str = &stream.to_string();
        let Some(seq) = keys.get((stream, key.as_str()))? else {
            return Ok(None);
        };
        let row = records.get((stream, seq.value()))?;
        Ok(row.map(|row| tables::record(seq.value(), row.value())))
    };
    wanted.iter().map(find).collect()
}

pub(crate) fn list(tx: &ReadTransaction, listing: &Listing) -> Fallible<Vec<(Name, State)>> {
    let prefix = format!("{}/{}", listing.project, listing.prefix);
    let after = listing.after.as_ref().map_or("", Name::as_str);
    let start = format!("{}/{}", listing.project, after.max(&listing.prefix));
    let mut listed = Vec::new();
    for entry in tx.open_table(STATES)?.range(start.as_str()..)? {
        let (stream, row) = entry?;
        if listed.len() == listing.limit || !stream.value().starts_with(&prefix) {
            break;
        }
        let (stream, state) = (
            stream.value().parse::<StreamId>()?,
            tables::state(row.value()),
        );
        if !state.deleted && stream.name().as_str() != after {
            listed.push((stream.name().clone(), state));
        }
    }
    Ok(listed)
}

pub(crate) fn due(tx: &ReadTransaction, now: Timestamp, limit: usize) -> Fallible<Vec<StreamId>> {
    let due = tx.open_table(DUE)?;
    let rows = due.range(..(now.as_millis() + 1, ""))?.take(limit);
    rows.map(|row| Ok(row?.0.value().1.parse()?)).collect()
}

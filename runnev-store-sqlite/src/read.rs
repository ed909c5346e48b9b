//! The questions that change nothing. Each runs in one transaction, and so sees one moment.

use runnev_core::store::{Bound, Listing, Range, Record, Slice, State};
use runnev_core::{Name, Seq, StreamId, Timestamp};
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::chain::{Chain, Link};
use crate::error::Result;
use crate::recent::RecentStreams;
use crate::rows::{Batches, Links};
use crate::states::{self, Stream};

const SMALL_BYTES: usize = 2048;

pub(crate) fn state(db: &Connection, id: &StreamId) -> Result<Option<State>> {
    Ok(states::find(db, id)?.map(|stream| stream.state))
}

/// Whether a read gives the records' idempotency keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keys {
    With,
    Without,
}

pub(crate) fn slice(db: &Connection, id: &StreamId, range: Range, keys: Keys) -> Result<Slice> {
    let Some(Stream { state, chain }) = states::find(db, id)? else {
        return Ok(Slice::default());
    };
    let records = match range.from {
        Bound::After(seq) => forwards(db, &chain, seq.max(state.floor), range, keys)?,
        Bound::Before(seq) => backwards(db, &chain, seq, state.floor, range, keys)?,
    };
    Ok(Slice::new(Some(state), records))
}

/// Links lead only back, so it walks back from one mark after another.
fn forwards(
    db: &Connection,
    chain: &Chain,
    mut after: Seq,
    range: Range,
    keys: Keys,
) -> Result<Vec<Record>> {
    let mut batches = Batches::new(db)?;
    // Both are newest first, and the links come before the records.
    let (mut links, mut records) = (Vec::new(), Vec::new());
    let mut is_small = false;
    let mut next = || {
        while links.is_empty() && records.is_empty() && after < chain.newest.seq {
            let entry = chain.entry_above(db, after)?;
            let mut link = entry;
            // Small batches are fetched on the way back, which saves looking each up twice.
            while is_small
                && link.seq > after
                && let Some((record, previous)) = fetch(db, &mut batches, chain, link, keys)?
            {
                is_small = record.events.len() <= SMALL_BYTES;
                records.push(record);
                link = previous;
            }
            links = chain.walk(db, link, after)?;
            after = entry.seq;
        }
        let record = match links.pop() {
            Some(link) => fetch(db, &mut batches, chain, link, keys)?.map(|(record, _)| record),
            None => records.pop(),
        };
        is_small = record
            .as_ref()
            .is_some_and(|it| it.events.len() <= SMALL_BYTES);
        Ok(record)
    };
    range.collect(std::iter::from_fn(|| next().transpose()))
}

fn backwards(
    db: &Connection,
    chain: &Chain,
    before: Seq,
    floor: Seq,
    range: Range,
    keys: Keys,
) -> Result<Vec<Record>> {
    let highest = before.saturating_sub(1).max(floor);
    let (mut links, mut batches) = (Links::new(db)?, Batches::new(db)?);
    let mut link = chain.entry_above(db, highest)?;
    while link.seq > highest {
        link = match links.previous(chain, link)? {
            Some(previous) => previous,
            None => chain.bridge(db, link, floor)?,
        };
    }
    let mut next = || {
        while link.seq > floor {
            if let Some((record, previous)) = fetch(db, &mut batches, chain, link, keys)? {
                link = previous;
                return Ok(Some(record));
            }
            link = chain.bridge(db, link, floor)?;
        }
        Ok(None)
    };
    range.collect(std::iter::from_fn(|| next().transpose()))
}

fn fetch(
    db: &Connection,
    batches: &mut Batches<'_>,
    chain: &Chain,
    link: Link,
    keys: Keys,
) -> Result<Option<(Record, Link)>> {
    let mut found = batches.fetch(chain, link)?;
    if let (Some((record, _)), Keys::With) = (&mut found, keys) {
        record.key = chain.key(db, link)?;
    }
    Ok(found)
}

/// The batch that each key was stored with. `recent` must match what `db` sees.
pub(crate) fn keyed(
    db: &Connection,
    keys: &[(StreamId, String)],
    recent: &RecentStreams,
) -> Result<Vec<Option<Record>>> {
    let mut select =
        db.prepare_cached("SELECT batch, seq FROM runnev_keys WHERE stream = ?1 AND key = ?2")?;
    let mut records = Vec::with_capacity(keys.len());
    for keys in keys.chunk_by(|(one, _), (next, _)| one == next) {
        let id = &keys[0].0;
        let stream = match recent.get(id) {
            Some(known) => Some(known.chain.stream),
            None => states::row_of(db, id)?,
        };
        for (_, key) in keys {
            let link = select.query_row(params![stream, key], |row| Link::at(row, 0));
            let found = match stream.zip(link.optional()?) {
                Some((stream, link)) => Batches::new(db)?.fetch(&Chain::new(stream), link)?,
                None => None,
            };
            records.push(found.map(|(record, _)| record));
        }
    }
    Ok(records)
}

pub(crate) fn list(db: &Connection, listing: &Listing) -> Result<Vec<(Name, State)>> {
    let mut select = db.prepare_cached(
        "SELECT project, name FROM runnev_streams INDEXED BY runnev_streams_live
         WHERE deleted = 0 AND project = ?1 AND name >= ?2 AND name <> ?3 ORDER BY name",
    )?;
    let after = listing.after.as_ref().map_or("", Name::as_str);
    let from = after.max(&listing.prefix);
    let mut rows = select.query([listing.project.as_str(), from, after])?;
    let mut streams = Vec::new();
    while streams.len() < listing.limit
        && let Some(row) = rows.next()?
    {
        let id = stream_id(row)?;
        if !id.name().as_str().starts_with(&listing.prefix) {
            break;
        }
        streams.extend(state(db, &id)?.map(|state| (id.name().clone(), state)));
    }
    Ok(streams)
}

pub(crate) fn due(db: &Connection, now: Timestamp, limit: usize) -> Result<Vec<StreamId>> {
    db.prepare_cached(
        "SELECT project, name FROM runnev_streams INDEXED BY runnev_streams_due
         WHERE due_at <= ?1 ORDER BY due_at",
    )?
    .query_and_then([now.as_millis()], stream_id)?
    .take(limit)
    .collect()
}

pub(crate) fn scan(
    db: &Connection,
    after: Option<&StreamId>,
    limit: usize,
) -> Result<Vec<StreamId>> {
    let after = after.map_or(["", ""], |id| [id.project().as_str(), id.name().as_str()]);
    db.prepare_cached(
        "SELECT project, name FROM runnev_streams WHERE (project, name) > (?1, ?2)
         ORDER BY project, name",
    )?
    .query_and_then(after, stream_id)?
    .take(limit)
    .collect()
}

/// From a row that begins with the project and the name.
pub(crate) fn stream_id(row: &Row<'_>) -> Result<StreamId> {
    let name = |column| -> Result<Name> { Ok(Name::new(row.get::<_, String>(column)?)?) };
    Ok(StreamId::new(name(0)?, name(1)?))
}

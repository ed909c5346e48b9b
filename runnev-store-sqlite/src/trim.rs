//! Frees batches, oldest first, so that what is left of a chain is always whole.

use runnev_core::store::Trim;
use runnev_core::{Seq, StreamId};
use rusqlite::{Connection, params};

use crate::chain::{Chain, Link, signed};
use crate::error::Result;
use crate::rows::Links;
use crate::states;

/// The most that one trim frees. Commits wait for it.
const MAX_BATCHES: usize = 512;
const MAX_BYTES: i64 = 2 << 20;
/// A link to a batch that an earlier trim freed looks just like one to a row that was deleted by
/// hand. Nearly every trim meets such a link, so the search for batches behind it must be short.
const SEARCHED_ROWS: i64 = 256;

pub(crate) fn trim(db: &Connection, id: &StreamId) -> Result<Trim> {
    match states::find(db, id)? {
        Some(stream) => free(db, &stream.chain, stream.state.floor),
        None => Ok(Trim::Done),
    }
}

/// Deletes some of the batches at or below `floor`.
pub(crate) fn free(db: &Connection, chain: &Chain, floor: Seq) -> Result<Trim> {
    let (mut batches, mut bytes, mut freed) = (0, 0, None);
    let mut links = Links::new(db)?;
    loop {
        let entry = chain.entry_above(db, 0)?;
        let mut oldest = Vec::new();
        let mut link = entry;
        while link.seq > freed.unwrap_or(0) {
            link = match links.previous(chain, link)? {
                Some(previous) => {
                    oldest.push(link);
                    previous
                }
                None if freed.is_none() && link.seq <= floor => {
                    chain.search_before(db, link, SEARCHED_ROWS)?
                }
                None => chain.bridge(db, link, freed.unwrap_or(0))?,
            };
        }
        for link in oldest.into_iter().rev().filter(|link| link.seq <= floor) {
            if batches >= MAX_BATCHES || bytes >= MAX_BYTES {
                return Ok(Trim::More);
            }
            batches += 1;
            bytes += delete(db, chain, link)?;
        }
        let mut unmark =
            db.prepare_cached("DELETE FROM runnev_marks WHERE stream = ?1 AND seq = ?2")?;
        if entry.seq > floor || unmark.execute([chain.stream, signed(entry.seq)])? == 0 {
            return Ok(Trim::Done);
        }
        freed = Some(entry.seq);
    }
}

/// Deletes a batch, and its key unless a newer one has taken it. Gives the size of its events.
fn delete(db: &Connection, chain: &Chain, link: Link) -> Result<i64> {
    let (key, bytes): (Option<String>, i64) = db
        .prepare_cached("SELECT key, length(events) FROM runnev_batches WHERE id = ?1")?
        .query_row([link.id], |row| Ok((row.get(0)?, row.get(1)?)))?;
    if let Some(key) = key {
        db.prepare_cached("DELETE FROM runnev_keys WHERE stream = ?1 AND key = ?2 AND seq = ?3")?
            .execute(params![chain.stream, key, signed(link.seq)])?;
    }
    db.prepare_cached("DELETE FROM runnev_batches WHERE id = ?1")?
        .execute([link.id])?;
    Ok(bytes)
}

//! The table `runnev_keys`, which gives the pack that has an idempotency key.

use std::collections::{BTreeSet, HashMap};

use runnev_core::store::{Record, StoreError};
use runnev_core::{Seq, StreamId};
use runnev_store_sql::Sender;

use crate::pool::Pool;
use crate::sql::{Sql, Statement, sql};
use crate::{batches, pack, watch};

/// Only this form of `DELETE` takes an index. A scan would wait for other transactions' rows.
pub(crate) const DELETE: &str = "DELETE k FROM runnev_keys k FORCE INDEX (PRIMARY) WHERE";

/// The rows for the keys of `records`, which are in the pack `seq`.
pub(crate) fn rows<'a>(
    stream: &StreamId,
    seq: Seq,
    records: impl IntoIterator<Item = &'a Record>,
) -> impl Iterator<Item = Sql> {
    let keys = records.into_iter().filter_map(|it| it.key.as_deref());
    keys.map(move |key| sql!("(?,?,?)", stream, key, seq))
}

/// A key that is used again moves to its newer record.
pub(crate) fn insert(packs: &[(&StreamId, &[Record])]) -> Statement {
    let rows = (packs.iter()).flat_map(|&(stream, it)| rows(stream, pack::seq_of(it), it));
    Statement::list(sql!("REPLACE INTO runnev_keys VALUES "), rows, "")
}

pub(crate) fn delete(rows: Vec<Sql>) -> Statement {
    let head = sql!("? (stream, idempotency_key, seq) IN (", sql!(DELETE));
    Statement::list(head, rows, ")")
}

pub(crate) async fn find(
    pool: &Pool,
    sender: &Sender,
    keys: &[(StreamId, String)],
) -> Result<Vec<Option<Record>>, StoreError> {
    const FIND: &str = "SELECT stream, seq FROM runnev_keys FORCE INDEX (PRIMARY)
        WHERE (stream, idempotency_key) IN (";
    let pairs = keys.iter().map(|(id, key)| sql!("(?,?)", id, key.as_str()));
    let find = Statement::list(sql!(FIND), pairs, ")");
    let (lease, [rows]) = pool.begin(&[find]).await?;
    let mut packs = BTreeSet::<(StreamId, Seq)>::new();
    for mut row in rows {
        packs.insert((row.get()?, row.get()?));
    }
    if packs.is_empty() {
        lease.release();
        return Ok(vec![None; keys.len()]);
    }

    let places = packs.iter().map(|(id, seq)| sql!("(?,?)", id, seq));
    let head = sql!("? (stream, seq) IN (", sql!(batches::SELECT));
    let select = Statement::list(head, places, ") ORDER BY stream, seq, part");
    // The hub acknowledges what is found, and InnoDB shows a commit before it has flushed it.
    // A commit of our own flushes the earlier ones.
    let flush = watch::announce(vec![sender.nothing()]);
    let [rows, _] = lease.finish(&[select, flush]).await?;
    // A stream's records rise, so the newest with a key is the one that stays.
    let mut found = HashMap::new();
    for (stream, records) in pack::assemble(rows)? {
        let keyed = |it: Record| Some(((stream.clone(), it.key.clone()?), it));
        found.extend(records.into_iter().filter_map(keyed));
    }
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

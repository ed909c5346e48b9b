//! The table `runnev_keys`, which gives the pack that has an idempotency key.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use runnev_core::store::{Record, StoreError};
use runnev_core::{Seq, StreamId};
use runnev_store_sql::Sender;

use crate::pool::Pool;
use crate::sql::{Statement, sql};
use crate::{batches, pack, watch};

/// Only this form of `DELETE` takes an index. A scan would wait for other transactions' rows.
pub(crate) const DELETE: &str = "DELETE k FROM runnev_keys k FORCE INDEX (PRIMARY) WHERE";

/// A key that is used again moves to its newer record.
pub(crate) fn insert(packs: &[(&StreamId, &[Record])]) -> Statement {
    let mut keys = BTreeMap::new();
    for (stream, records) in packs {
        let seq = records.last().map(|it| it.seq);
        keys.extend(
            records
                .iter()
                .filter_map(|it| Some(((stream, it.key.as_deref()?), seq))),
        );
    }
    // A trim locks a stream's keys in this order too, so the two do not deadlock.
    let rows = keys
        .iter()
        .map(|((stream, key), seq)| sql!("(?,?,?)", stream, key, seq));
    Statement::list(sql!("REPLACE INTO runnev_keys VALUES "), rows, "")
}

/// Deletes `keys`, but for those that have moved to a pack after `through`.
pub(crate) fn delete(stream: &StreamId, through: Seq, keys: BTreeSet<&str>) -> Statement {
    const KEYS: &str = "? stream = ? AND seq <= ? AND idempotency_key IN (";
    let head = sql!(KEYS, sql!(DELETE), stream, through);
    Statement::list(head, keys.iter().map(|key| sql!("?", key)), ")")
}

pub(crate) async fn find(
    pool: &Pool,
    sender: &Sender,
    keys: &[(StreamId, String)],
) -> Result<Vec<Option<Record>>, StoreError> {
    const FIND: &str = "SELECT stream, idempotency_key, seq FROM runnev_keys FORCE INDEX (PRIMARY)
        WHERE (stream, idempotency_key) IN (";
    let pairs = keys.iter().map(|(id, key)| sql!("(?,?)", id, key.as_str()));
    let find = Statement::list(sql!(FIND), pairs, ")");
    let (lease, [rows]) = pool.begin(&[find]).await?;
    let mut seqs = HashMap::<(StreamId, String), Seq>::new();
    for mut row in rows {
        seqs.insert((row.get()?, row.get()?), row.get()?);
    }
    let packs = BTreeSet::from_iter(seqs.iter().map(|((id, _), seq)| (id, seq)));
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
    let packs = pack::assemble(rows)?;
    let packs = HashMap::<_, _>::from_iter(packs.iter().map(|it| ((&it.stream, it.seq), it)));
    let find = |wanted @ (stream, key): &(StreamId, String)| {
        let pack = packs.get(&(stream, *seqs.get(wanted)?))?;
        // If the key's record is unreadable, the hub must refuse a retry, and not store it again.
        let has_key = |it: &&Record| it.key.as_ref() == Some(key) || pack.is_damaged;
        pack.records.iter().rfind(has_key).cloned()
    };
    Ok(keys.iter().map(find).collect())
}

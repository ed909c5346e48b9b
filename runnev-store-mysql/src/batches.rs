//! The table `runnev_batches`, whose rows are [packs](crate::pack) of records.

use std::collections::{BTreeSet, HashMap};

use runnev_core::store::{Bound, Range, Record, Rewrite, Slice, StoreError, Trim};
use runnev_core::{MAX_SEQ, Seq, StreamId};

use crate::connection::Connection;
use crate::error::{Failure, corrupt};
use crate::pack::{self, MAX_RECORDS, Pack};
use crate::pool::{BEGIN, COMMIT, ONE_SNAPSHOT, Pool};
use crate::rows::{Row, column};
use crate::sql::{Sql, Statement, sql};
use crate::{keys, streams};

pub(crate) const SELECT: &str = "SELECT stream, seq, part, first_seq, heads, events
    FROM runnev_batches FORCE INDEX (PRIMARY) WHERE";
/// Only this form of `DELETE` takes an index. A scan would wait for other transactions' rows.
pub(crate) const DELETE: &str = "DELETE b FROM runnev_batches b FORCE INDEX (PRIMARY) WHERE";
const LOCK: &str = ") ORDER BY seq, part FOR UPDATE";

/// The most packs that one call looks at. To count its records, the server has to read each.
const MAX_PACKS: usize = 500;
const TRIM_RECORDS: usize = 2000;
const TRIM_BYTES: usize = 32 << 20;

/// Inserts `packs`, but for the last rows. It returns their statement, to be sent with the commit.
pub(crate) async fn insert(
    connection: &mut Connection,
    packs: &[(&StreamId, &[Record])],
) -> Result<Statement, Failure> {
    let statement = |rows| Statement::list(sql!("INSERT INTO runnev_batches VALUES "), rows, "");
    let part_bytes = connection.value_bytes();
    let mut rows = Vec::new();
    let mut bytes = 0;
    for (stream, records) in packs {
        for row in pack::rows(stream, records, part_bytes) {
            if bytes >= part_bytes {
                let full = statement(std::mem::take(&mut rows));
                connection.run(&[full]).await?;
                bytes = 0;
            }
            bytes += row.len();
            rows.push(row);
        }
    }
    Ok(statement(rows))
}

/// Lists the packs that meet `condition`, in which `s` is the state, for [`covering`].
fn sizes(stream: &StreamId, condition: Sql, order: &str, limit: usize) -> Statement {
    const SIZES: &str = "SELECT b.first_seq, b.seq, b.size
        FROM runnev_streams s STRAIGHT_JOIN runnev_batches b FORCE INDEX (PRIMARY)
        WHERE s.stream = ? AND b.stream = ? AND b.part = 0 AND ? ORDER BY b.seq ? LIMIT ?";
    sql!(SIZES, stream, stream, condition, sql!(order), limit).into()
}

/// The first packs that have `limit` records or `max_bytes` of events among the `wanted`.
fn covering(
    sizes: Vec<Row>,
    wanted: &std::ops::Range<Seq>,
    (limit, max_bytes): (usize, usize),
) -> Result<Vec<Seq>, StoreError> {
    let (mut seqs, mut count, mut bytes) = (Vec::new(), 0, 0_usize);
    for mut row in sizes {
        let (first, last, size): (Seq, Seq, usize) = (row.get()?, row.get()?, row.get()?);
        seqs.push(last);
        count += (first.max(wanted.start)..last.saturating_add(1).min(wanted.end))
            .take(limit)
            .count();
        if wanted.contains(&first) && wanted.contains(&last) {
            bytes = bytes.saturating_add(size);
        }
        if count >= limit || bytes >= max_bytes {
            break;
        }
    }
    Ok(seqs)
}

/// Reads the sizes first, so that the server sends little beyond the budget.
pub(crate) async fn read(
    pool: &Pool,
    stream: &StreamId,
    range: Range,
) -> Result<Slice, StoreError> {
    let (after, before, order) = match range.from {
        Bound::After(seq) => (seq.min(MAX_SEQ), MAX_SEQ + 1, "ASC"),
        Bound::Before(seq) => (0, seq.min(MAX_SEQ + 1), "DESC"),
    };
    // With `GREATEST(s.floor, ?)`, MySQL would scan the stream from its first record.
    const BETWEEN: &str = "b.seq > s.floor AND b.seq > ? AND b.seq < ? AND b.first_seq < ?";
    let between = sql!(BETWEEN, after, before + MAX_RECORDS, before);
    let opening = [
        ONE_SNAPSHOT.into(),
        BEGIN.into(),
        streams::select(std::slice::from_ref(stream)),
        sizes(stream, between, order, range.limit.min(MAX_PACKS)),
    ];
    let (lease, [_, _, mut state, sizes]) = pool.begin(&opening).await?;
    let state = state.pop().map(streams::read).transpose()?;
    let state = state.map(|(_, state)| state);
    let floor = state.as_ref().map_or(0, |state| state.floor);
    let wanted = after.max(floor).saturating_add(1)..before;
    let seqs = covering(sizes, &wanted, (range.limit, range.max_bytes))?;
    let select = match seqs.iter().min().zip(seqs.iter().max()) {
        Some((low, high)) => {
            const RANGE: &str = "? stream = ? AND seq BETWEEN ? AND ? ORDER BY seq, part";
            sql!(RANGE, sql!(SELECT), stream, low, high).into()
        }
        None => Statement::default(),
    };
    let [rows, _] = lease.finish(&[select, COMMIT.into()]).await?;
    let records = pack::assemble(rows)?.into_iter().flat_map(|it| it.records);
    let mut records = Vec::from_iter(records.filter(|it| wanted.contains(&it.seq)));
    if matches!(range.from, Bound::Before(_)) {
        records.reverse();
    }
    let records = range.collect(records.into_iter().map(Ok::<_, StoreError>))?;
    Ok(Slice::new(state, records))
}

fn of_packs<'a>(
    verb: &str,
    stream: &StreamId,
    seqs: impl IntoIterator<Item = &'a Seq>,
    tail: &str,
) -> Statement {
    let head = sql!("? stream = ? AND seq IN (", sql!(verb), stream);
    Statement::list(head, seqs.into_iter().map(|seq| sql!("?", seq)), tail)
}

/// Leaves each pack with the records beside it. The last statement is to be sent with the commit.
async fn replace(
    connection: &mut Connection,
    stream: &StreamId,
    changes: &[(&Pack, &[Record])],
) -> Result<Statement, Failure> {
    let (mut statements, mut old, mut new) = (Vec::new(), Vec::new(), Vec::new());
    for &(pack, records) in changes {
        match pack.splice(records) {
            Some(update) => statements.push(update.into()),
            None => {
                old.push(pack.seq);
                new.extend((!records.is_empty()).then_some((stream, records)));
            }
        }
    }
    statements.push(of_packs(DELETE, stream, &old, ")"));
    connection.send(statements.iter().collect()).await?;
    insert(connection, &new).await
}

/// Locks no stream, so that commits go on meanwhile.
pub(crate) async fn trim(pool: &Pool, stream: &StreamId) -> Result<Trim, StoreError> {
    let select_floor = || sql!("SELECT floor FROM runnev_streams WHERE stream = ?", stream).into();
    let (mut lease, [floor]) = pool.begin(&[select_floor()]).await?;
    let floor = column::<Seq>(floor)?.pop().unwrap_or(0);
    // With `s.floor` in the sum, MySQL would scan the stream to its end.
    let below = sql!(
        "b.seq < ? AND b.first_seq <= ?",
        floor.saturating_add(MAX_RECORDS),
        floor
    );
    let [sizes] = lease
        .connection()?
        .run(&[sizes(stream, below, "ASC", MAX_PACKS + 1)])
        .await?;
    let found = sizes.len();
    let mut seqs = covering(
        sizes,
        &(0..floor.saturating_add(1)),
        (TRIM_RECORDS, TRIM_BYTES),
    )?;
    seqs.truncate(MAX_PACKS);
    let Some(&last) = seqs.last() else {
        lease.release();
        return Ok(Trim::Done);
    };

    // Only a pack that reaches above the floor has events to keep.
    let select = format!(
        "SELECT stream, seq, part, first_seq, heads, IF(seq > {floor}, events, '')
        FROM runnev_batches FORCE INDEX (PRIMARY) WHERE"
    );
    let lock = [
        BEGIN.into(),
        of_packs(&select, stream, &seqs, LOCK),
        select_floor(),
    ];
    let [_, rows, new_floor] = lease.connection()?.run(&lock).await?;
    // The stream may have been removed and made again since, with new records at these numbers.
    if column::<Seq>(new_floor)?.pop() < Some(floor) {
        lease.finish(&["ROLLBACK".into()]).await?;
        return Ok(Trim::More);
    }
    let packs = pack::assemble(rows)?;
    let (mut changes, mut unused) = (Vec::new(), BTreeSet::new());
    for pack in packs.iter().filter(|it| !it.is_damaged || it.seq <= floor) {
        let (gone, kept) =
            (pack.records).split_at(pack.records.partition_point(|it| it.seq <= floor));
        unused.extend(gone.iter().filter_map(|it| it.key.as_deref()));
        for key in kept.iter().filter_map(|it| it.key.as_deref()) {
            unused.remove(key);
        }
        changes.push((pack, kept));
    }
    let rest = replace(lease.connection()?, stream, &changes).await?;
    lease
        .finish(&[rest, keys::delete(stream, last, unused), COMMIT.into()])
        .await?;
    Ok(match found > seqs.len() {
        true => Trim::More,
        false => Trim::Done,
    })
}

/// Compares the old events here and not in the server, which may log what it is sent.
pub(crate) async fn rewrite(
    pool: &Pool,
    stream: &StreamId,
    rewrites: &[Rewrite],
) -> Result<Vec<bool>, StoreError> {
    const SPANS: &str = "SELECT first_seq, seq FROM runnev_batches FORCE INDEX (PRIMARY)
        WHERE stream = ? AND seq >= ? AND seq < ? AND part = 0";
    let wanted = BTreeSet::from_iter(rewrites.iter().map(|it| it.seq));
    let end = wanted.last().map(|seq| seq.saturating_add(MAX_RECORDS));
    let spans = sql!(SPANS, stream, wanted.first(), end).into();
    let (mut lease, [_, spans]) = pool.begin(&[BEGIN.into(), spans]).await?;
    let mut seqs = Vec::new();
    for mut row in spans {
        let (first, last): (Seq, Seq) = (row.get()?, row.get()?);
        let next = wanted.range(first.min(last)..).next();
        seqs.extend(next.filter(|&&it| it <= last).map(|_| last));
    }
    let connection = lease.connection()?;
    let [rows] = connection
        .run(&[of_packs(SELECT, stream, &seqs, LOCK)])
        .await?;
    let packs = pack::assemble(rows)?;
    if let Some(Pack { seq, .. }) = packs.iter().find(|it| it.is_damaged) {
        let cause = format!("the row of batch {seq} is unreadable; restore it, or trim through it");
        return Err(corrupt(cause));
    }

    let mut records = Vec::from_iter(packs.iter().map(|pack| pack.records.clone()));
    let mut stored =
        HashMap::<_, _>::from_iter(records.iter_mut().flatten().map(|it| (it.seq, it)));
    let apply = |rewrite: &Rewrite| {
        let old = stored.remove(&rewrite.seq);
        let Some(record) = old.filter(|it| it.events == rewrite.expected) else {
            return false;
        };
        record.events = rewrite.events.clone();
        record.blob = rewrite.blob.clone();
        true
    };
    let applied = rewrites.iter().map(apply).collect();
    let changes = packs.iter().zip(records.iter().map(Vec::as_slice));
    let changes = Vec::from_iter(changes.filter(|(pack, records)| pack.records != *records));
    let rest = replace(connection, stream, &changes).await?;
    lease.finish(&[rest, COMMIT.into()]).await?;
    Ok(applied)
}

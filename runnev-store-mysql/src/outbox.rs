//! The rows that the host wrote to `runnev_outbox`. A commit deletes them, by its receipts.

use std::time::Duration;

use runnev_core::store::{Backlog, Bytes, OutboxRow, StoreError};
use runnev_core::{Name, StreamId};

use crate::pool::{BEGIN, COMMIT, ONE_SNAPSHOT, Pool};
use crate::rows::Row;
use crate::sql::{Sql, Statement, sql};

/// The events, cut where they are already too long to be valid.
const EVENTS: &str = "IF(size > 67108864, LEFT(events, 67108865), events)";
/// The width of the column `error`.
const MAX_REASON_CHARS: usize = 500;

pub(crate) async fn waiting(
    pool: &Pool,
    left_out: &[StreamId],
    limit: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>, StoreError> {
    // This list cannot be split between statements. The hub skips the streams that do not fit.
    let mut room = match left_out {
        [] => 0,
        _ => pool.value_bytes().await? * 2,
    };
    let streams = left_out.iter().map(|stream| sql!("?", stream));
    let streams = streams.take_while(|stream| {
        room = room.saturating_sub(stream.len() + 1);
        room > 0
    });
    let streams = Sql::join([sql!("''")].into_iter().chain(streams));
    const WAITING: &str = "FORCE INDEX (by_error) WHERE error IS NULL
        AND CAST(CONCAT(project, '/', stream) AS BINARY) NOT IN (?) ORDER BY id";
    first_rows(pool, sql!(WAITING, streams), limit, max_bytes).await
}

/// The rows of `project`, or of one of its streams, the rejected ones too.
pub(crate) async fn of(
    pool: &Pool,
    project: &Name,
    stream: Option<&Name>,
    after: i64,
    limit: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>, StoreError> {
    // Even `utf8mb4_bin` ignores trailing spaces.
    const ROWS: &str = "FORCE INDEX (PRIMARY) WHERE id > ? AND CAST(project AS BINARY) = ?
        AND COALESCE(CAST(stream AS BINARY) = ?, TRUE) ORDER BY id";
    let rows = sql!(ROWS, after, project.as_str(), stream.map(Name::as_str));
    first_rows(pool, rows, limit, max_bytes).await
}

/// Reads the sizes first, so that the server sends no events beyond the budget.
async fn first_rows(
    pool: &Pool,
    selection: Sql,
    limit: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>, StoreError> {
    const ROWS: &str = "SELECT id, project, stream, ?, close, LEFT(traceparent, 256)
        FROM runnev_outbox FORCE INDEX (PRIMARY) WHERE id IN (";
    const SIZES: &str = "SELECT id, size FROM runnev_outbox ? LIMIT ?";
    let sizes = sql!(SIZES, selection, limit).into();
    let opening = [ONE_SNAPSHOT.into(), BEGIN.into(), sizes];
    let (lease, [_, _, sizes]) = pool.begin(&opening).await?;
    let ids = within_budget(sizes, max_bytes)?;
    let ids = Vec::from_iter(ids.iter().map(|id| sql!("?", id)));
    let select = Statement::list(sql!(ROWS, sql!(EVENTS)), ids, ") ORDER BY id");
    let [rows, _] = lease.finish(&[select, COMMIT.into()]).await?;
    rows.into_iter().map(read).collect()
}

fn read(mut row: Row) -> Result<OutboxRow, StoreError> {
    // Mending a name that is not UTF-8 would publish to another stream. An empty one is rejected.
    let text = |bytes| String::from_utf8(bytes).unwrap_or_default();
    let id = row.get()?;
    let project = text(row.bytes()?);
    let stream = text(row.bytes()?);
    let mut found = OutboxRow::new(id, project, stream, row.bytes()?);
    found.close = row.flag()?;
    found.traceparent = row.optional_bytes()?.map(text);
    Ok(found)
}

pub(crate) fn delete(ids: impl Iterator<Item = i64>) -> Statement {
    // Only this form takes an index. A scan would wait for the application's open transactions.
    const DELETE: &str = "DELETE o FROM runnev_outbox o FORCE INDEX (PRIMARY) WHERE id IN (";
    Statement::list(sql!(DELETE), ids.map(|id| sql!("?", id)), ")")
}

pub(crate) async fn backlog(pool: &Pool) -> Result<Option<Backlog>, StoreError> {
    const BACKLOG: &str = "SELECT COUNT(*) - COUNT(error), COUNT(error), GREATEST(0, TIMESTAMPDIFF(
            MICROSECOND, MIN(IF(error IS NULL, inserted_at, NULL)), UTC_TIMESTAMP(3)
        )) FROM runnev_outbox";
    let Some(mut row) = pool.query(BACKLOG).await?.pop() else {
        return Ok(None);
    };
    let mut backlog = Backlog::default();
    backlog.waiting = row.get()?;
    backlog.rejected = row.get()?;
    backlog.oldest_age = Duration::from_micros(row.optional()?.unwrap_or(0));
    Ok(Some(backlog))
}

pub(crate) async fn reject(pool: &Pool, id: i64, reason: &str) -> Result<(), StoreError> {
    // Waiting for a locked row would stop the whole relay.
    const LOCK: &str = "SELECT id FROM runnev_outbox WHERE id = ? FOR UPDATE NOWAIT";
    const REJECT: &str = "UPDATE runnev_outbox FORCE INDEX (PRIMARY)
        SET error = ?, unchecked = TRUE WHERE id = ? AND error IS NULL";
    let reason = String::from_iter(reason.chars().take(MAX_REASON_CHARS));
    let lock = sql!(LOCK, id).into();
    let reject = sql!(REJECT, reason.as_str(), id).into();
    let (lease, _) = pool.begin(&[BEGIN.into(), lock]).await?;
    lease.finish(&[reject, COMMIT.into()]).await?;
    Ok(())
}

/// Compares the old events here and not in the server, which may log what it is sent.
pub(crate) async fn rewrite(
    pool: &Pool,
    row: &OutboxRow,
    events: Option<Bytes>,
) -> Result<bool, StoreError> {
    const LOCK: &str = "SELECT ? FROM runnev_outbox WHERE id = ? FOR UPDATE";
    const UPDATE: &str = "UPDATE runnev_outbox SET events = @events, unchecked = TRUE WHERE id = ?";
    let lock = sql!(LOCK, sql!(EVENTS), row.id).into();
    let (mut lease, [_, mut stored]) = pool.begin(&[BEGIN.into(), lock]).await?;
    let stored = stored.pop().map(|mut it| it.bytes()).transpose()?;
    let is_unchanged = stored.is_some_and(|stored| stored == row.events);
    let change = match events {
        _ if !is_unchanged => Statement::default(),
        None => delete([row.id].into_iter()),
        Some(events) => {
            // With their escapes, the events may not fit into one statement.
            let connection = lease.connection()?;
            connection.run(&["SET @events = ''".into()]).await?;
            for part in events.chunks(connection.value_bytes()) {
                let append = sql!("SET @events = CONCAT(@events, ?)", part).into();
                connection.run(&[append]).await?;
            }
            sql!(UPDATE, row.id).into()
        }
    };
    let statements = [change, "SET @events = NULL".into(), COMMIT.into()];
    lease.finish(&statements).await?;
    Ok(is_unchanged)
}

/// Takes rows of an id and a size, and gives the ids up to the one that brings the sizes to
/// `max_bytes`.
fn within_budget(rows: Vec<Row>, max_bytes: usize) -> Result<Vec<i64>, StoreError> {
    let mut ids = Vec::new();
    let mut bytes = 0_usize;
    for mut row in rows {
        ids.push(row.get()?);
        bytes = bytes.saturating_add(row.get()?);
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(ids)
}

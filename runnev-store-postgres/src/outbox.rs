//! The rows that the host wrote to `runnev_outbox`. A commit deletes them, by its receipts.

use runnev_core::store::{Limits, OutboxRow, StoreError};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::pool::{Param, Pool};
use crate::rows::{bigint, column};

/// One row that cannot be fetched would hold up all the others for good. So nothing huge is
/// fetched, and text comes as bytes: an SQL_ASCII database keeps what it refuses to send as text.
/// A name that is cut to 256 characters is still too long.
const WAITING: &str = "SELECT id,
        convert_to(left(project, 256), getdatabaseencoding()),
        convert_to(left(stream, 256), getdatabaseencoding()),
        CASE WHEN octet_length(events) <= $3 THEN convert_to(events, getdatabaseencoding()) END,
        close
    FROM (
        SELECT *, sum(octet_length(events)) OVER (ORDER BY id) - octet_length(events) AS before
        FROM (SELECT * FROM runnev_outbox WHERE error IS NULL ORDER BY id LIMIT $1) AS oldest
    ) AS summed
    WHERE before < $2 ORDER BY id";

const NOT_UTF8: &str = "invalid_name: the name of the project or the stream is not UTF-8";
const TOO_LARGE: &str = "too_large: the batch is larger than the store takes; split it";

pub(crate) async fn waiting(
    pool: &Pool,
    limit: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>, StoreError> {
    let params: [Param<'_>; 3] = [
        (&bigint(limit), Type::INT8),
        (&bigint(max_bytes.max(1)), Type::INT8),
        (&bigint(Limits::default().max_bytes), Type::INT8),
    ];
    loop {
        let rows = pool.query(WAITING, &params).await?;
        let mut waiting = Vec::with_capacity(rows.len());
        for row in &rows {
            let id = column(row, 0)?;
            match read(id, row)? {
                Ok(next) => waiting.push(next),
                Err(reason) => {
                    tracing::warn!(row = id, reason, "an outbox row cannot be published");
                    reject(pool, id, reason).await?;
                }
            }
        }
        // With none left, an empty answer would pass for an empty outbox.
        if !waiting.is_empty() || rows.is_empty() {
            return Ok(waiting);
        }
    }
}

/// The row, or why the hub cannot be given it.
fn read(id: i64, row: &Row) -> Result<Result<OutboxRow, &'static str>, StoreError> {
    let name = |index| column(row, index).map(String::from_utf8);
    let (Ok(project), Ok(stream)) = (name(1)?, name(2)?) else {
        return Ok(Err(NOT_UTF8));
    };
    let Some(events) = column::<Option<Vec<u8>>>(row, 3)? else {
        return Ok(Err(TOO_LARGE));
    };
    let mut next = OutboxRow::new(id, project, stream, events);
    next.close = column(row, 4)?;
    Ok(Ok(next))
}

pub(crate) async fn reject(pool: &Pool, id: i64, reason: &str) -> Result<(), StoreError> {
    const REJECT: &str = "UPDATE runnev_outbox SET error = $2 WHERE id = $1 AND error IS NULL";
    // PostgreSQL's text cannot hold a NUL.
    let reason = reason.replace('\0', "\u{fffd}");
    let params: [Param<'_>; 2] = [(&id, Type::INT8), (&reason, Type::TEXT)];
    pool.query(REJECT, &params).await?;
    Ok(())
}

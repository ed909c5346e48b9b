//! The rows that the host wrote to `runnev_outbox`. A commit deletes them, by its receipts.

use runnev_core::store::{Bytes, OutboxRow, StoreError};
use tokio_postgres::types::Type;

use crate::pool::{Param, Pool};
use crate::rows::{bigint, column};

pub(crate) async fn waiting(
    pool: &Pool,
    limit: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>, StoreError> {
    const WAITING: &str = "SELECT id, project, stream, events, close FROM (
            SELECT *, sum(octet_length(events)) OVER (ORDER BY id) - octet_length(events) AS before
            FROM (SELECT * FROM runnev_outbox WHERE error IS NULL ORDER BY id LIMIT $1) AS oldest
        ) AS summed
        WHERE before < $2 ORDER BY id";
    let params: [Param<'_>; 2] = [
        (&bigint(limit), Type::INT8),
        (&bigint(max_bytes.max(1)), Type::INT8),
    ];
    let mut waiting = Vec::new();
    for row in pool.query(WAITING, &params).await? {
        let events = Bytes::from(column::<String>(&row, 3)?);
        let mut next = OutboxRow::new(column(&row, 0)?, column(&row, 1)?, column(&row, 2)?, events);
        next.close = column(&row, 4)?;
        waiting.push(next);
    }
    Ok(waiting)
}

pub(crate) async fn reject(pool: &Pool, id: i64, reason: &str) -> Result<(), StoreError> {
    const REJECT: &str = "UPDATE runnev_outbox SET error = $2 WHERE id = $1 AND error IS NULL";
    // PostgreSQL's text cannot hold a NUL.
    let reason = reason.replace('\0', "\u{fffd}");
    let params: [Param<'_>; 2] = [(&id, Type::INT8), (&reason, Type::TEXT)];
    pool.query(REJECT, &params).await?;
    Ok(())
}

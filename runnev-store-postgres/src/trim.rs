//! Frees records below a stream's floor, a piece at a time.

use runnev_core::StreamId;
use runnev_core::store::{StoreError, Trim};
use tokio_postgres::types::Type;

use crate::pool::{Param, Pool};
use crate::rows::column;

const MAX_RECORDS: i64 = 5000;
const MAX_BYTES: i64 = 32 << 20;

pub(crate) async fn trim(pool: &Pool, stream: &StreamId) -> Result<Trim, StoreError> {
    const TRIM: &str = "SELECT runnev_trim($1, $2, $3, $4)";
    let params: [Param<'_>; 4] = [
        (&stream.project().as_str(), Type::TEXT),
        (&stream.name().as_str(), Type::TEXT),
        (&MAX_RECORDS, Type::INT8),
        (&MAX_BYTES, Type::INT8),
    ];
    Ok(match pool.query(TRIM, &params).await?.first() {
        Some(row) if column(row, 0)? => Trim::More,
        _ => Trim::Done,
    })
}

//! Frees what lies at or below a stream's floor.

use runnev_core::StreamId;
use runnev_core::store::{StoreError, Trim};

use crate::router::Call;
use crate::schema;
use crate::script::TRIM;
use crate::store::RedisStore;

/// The most records that one call frees, since commits wait meanwhile.
const MAX_RECORDS: usize = 1000;

pub(crate) async fn trim(store: &RedisStore, stream: &StreamId) -> Result<Trim, StoreError> {
    let (bucket, id) = schema::locate(stream);
    let [log, keys] = store.keys.of_stream(bucket, &id);
    let mut command = TRIM.run(&[store.keys.states(bucket), log, keys]);
    command.arg(id).arg(MAX_RECORDS);
    let call = Call {
        bucket,
        command,
        script: Some(&TRIM),
    };
    let more = store.router.query_one(call).await?;
    Ok(if more { Trim::More } else { Trim::Done })
}

//! Reading a request's body, within its own limits and one that all bodies share.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;

use crate::hub::{Lease, Pool};
use crate::vocabulary::{Error, ErrorKind};

/// So much of each body is not counted, so that large uploads cannot shut out small ones.
const FREE_BYTES: usize = 16 << 10;

/// The bodies that are on their way in. Together they get as much room as the hub's queue, which only
/// counts them afterwards. When that runs out, whoever holds the most is refused.
pub(super) type Uploads = Arc<Pool<()>>;

/// The whole body. It stops reading as soon as the body is known to pass `limit`. A body that
/// is not small counts against the lease, if it is given one.
pub(super) async fn read_body<B: http_body::Body>(
    headers: &HeaderMap,
    body: B,
    limit: usize,
    timeout: Duration,
    new_lease: impl Fn() -> Option<Lease>,
) -> Result<(Vec<u8>, Option<Lease>), Error> {
    let coding = headers.get(CONTENT_ENCODING);
    if coding.is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity")) {
        let detail = "send the body without compression";
        return Err(Error::new(ErrorKind::UnsupportedMediaType, detail));
    }
    let declared = headers.get(CONTENT_LENGTH);
    let declared = declared.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > limit as u64) {
        return Err(too_large(limit));
    }
    let read = async {
        let mut body = pin!(body);
        let mut bytes = Vec::new();
        let mut lease: Option<Lease> = None;
        loop {
            let frame = unless_revoked(&lease, body.frame());
            let Some(frame) = frame.await? else {
                return Ok((bytes, lease));
            };
            let detail = "the request body is incomplete, or its HTTP framing is invalid";
            let frame = frame.map_err(|_| Error::invalid_request(detail))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if data.remaining() > limit - bytes.len() {
                return Err(too_large(limit));
            }
            // What counts is the memory, which can be twice the length.
            bytes.reserve(data.remaining());
            let amount = bytes.capacity().saturating_sub(FREE_BYTES);
            if amount > 0 && lease.is_none() {
                lease = new_lease();
            }
            if let Some(lease) = lease.as_mut().filter(|it| it.amount() < amount) {
                lease.take(amount, None).map_err(|_| no_room())?;
            }
            bytes.put(data);
            // Polling again for the end of the body would cost every publish a timer. The
            // length counts too, since h2 before 0.4.10 says that an aborted body has ended.
            if body.is_end_stream() && declared == Some(bytes.len() as u64) {
                return Ok((bytes, lease));
            }
            // A body of many tiny frames must not keep the thread to itself.
            if bytes.len() > FREE_BYTES {
                tokio::task::coop::consume_budget().await;
            }
        }
    };
    tokio::time::timeout(timeout, read).await.map_err(|_| {
        let detail = format!("the request body did not arrive within {timeout:?}");
        Error::new(ErrorKind::RequestTimeout, detail)
    })?
}

/// Gives up on `work` if the body's room is taken away meanwhile.
pub(super) fn unless_revoked<T>(
    lease: &Option<Lease>,
    mut work: impl Future<Output = T> + Unpin,
) -> impl Future<Output = Result<T, Error>> {
    poll_fn(
        move |cx| match lease.as_ref().map(|it| it.poll_revoked(cx)) {
            Some(Poll::Ready(())) => Poll::Ready(Err(no_room())),
            _ => work.poll_unpin(cx).map(Ok),
        },
    )
}

fn too_large(limit: usize) -> Error {
    let detail =
        format!("the request body can be at most {limit} bytes; send less data in each request");
    Error::new(ErrorKind::TooLarge, detail)
}

fn no_room() -> Error {
    let detail =
        "the server is receiving too many large request bodies, so nothing was stored; try again";
    Error::new(ErrorKind::Overloaded, detail)
}

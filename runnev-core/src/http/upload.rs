//! Reading a request's body, within its own limits and one that all bodies share.

use std::pin::pin;

use bytes::{Buf, BufMut};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::config::Config;
use crate::hub::shares::{Owner, Shares};
use crate::vocabulary::{Error, ErrorKind};

/// So much of each body is not counted, so that large uploads cannot shut out small ones.
const FREE_BYTES: usize = 16 << 10;

/// The bodies that are still arriving. Together they get as much room as the hub's queue, which only
/// counts a body once it is whole. When that runs out, whoever holds the most is refused.
pub(super) struct Uploads {
    max_bytes: usize,
    arriving: Mutex<Arriving>,
}

impl Uploads {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            arriving: Mutex::default(),
        }
    }
}

#[derive(Default)]
struct Arriving {
    bytes: usize,
    shares: Shares<(Owner, CancellationToken)>,
    last_number: u64,
}

impl Arriving {
    fn remove(&mut self, owner: &Owner, number: u64) {
        self.bytes -= self.shares.remove(owner, number).unwrap_or(0);
    }
}

/// One body's part of the bytes that are still arriving.
struct Share<'a> {
    api: &'a Config,
    owner: Owner,
    /// Both are set once the body is large enough to count.
    number: Option<u64>,
    evicted: Option<CancellationToken>,
    bytes: usize,
}

impl Share<'_> {
    fn grow_to(&mut self, length: usize) -> Result<(), Error> {
        let bytes = length.saturating_sub(FREE_BYTES);
        if bytes <= self.bytes {
            return Ok(());
        }
        let arriving = &mut *self.api.uploads.arriving.lock();
        let evicted = self.evicted.get_or_insert_default();
        if evicted.is_cancelled() {
            return Err(no_room());
        }
        let number = *self.number.get_or_insert_with(|| {
            arriving.last_number += 1;
            arriving.last_number
        });
        arriving.remove(&self.owner, number);
        while arriving.bytes > 0 && arriving.bytes + bytes > self.api.uploads.max_bytes {
            let largest = arriving.shares.to_evict(&self.owner, bytes);
            let newest = largest.and_then(|mut bodies| bodies.next());
            let (other, (owner, signal)) = newest.ok_or_else(no_room)?;
            signal.cancel();
            arriving.remove(&owner.clone(), other);
        }
        let holding = (self.owner.clone(), evicted.clone());
        arriving.shares.add(&self.owner, number, bytes, holding);
        arriving.bytes += bytes;
        self.bytes = bytes;
        Ok(())
    }

    async fn eviction(&self) {
        match &self.evicted {
            Some(evicted) => evicted.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.api.uploads.arriving.lock().remove(&self.owner, number);
        }
    }
}

fn no_room() -> Error {
    let detail =
        "the server is receiving too many large request bodies, so nothing was stored; try again";
    Error::new(ErrorKind::Overloaded, detail)
}

/// The whole body. It stops reading as soon as the body is known to pass `limit`.
pub(super) async fn read_body<B: http_body::Body>(
    headers: &HeaderMap,
    body: B,
    limit: usize,
    api: &Config,
    owner: Owner,
) -> Result<Vec<u8>, Error> {
    if headers
        .get(CONTENT_ENCODING)
        .is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return Err(Error::new(
            ErrorKind::UnsupportedMediaType,
            "send the body without compression",
        ));
    }
    let too_large = || {
        Error::new(
            ErrorKind::TooLarge,
            format!(
                "the request body can be at most {limit} bytes; send less data in each request"
            ),
        )
    };
    let declared = headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let read = async {
        let mut share = Share {
            api,
            owner,
            number: None,
            evicted: None,
            bytes: 0,
        };
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        loop {
            let frame = tokio::select! {
                biased;
                () = share.eviction() => return Err(no_room()),
                frame = body.frame() => frame,
            };
            let Some(frame) = frame else {
                return Ok(bytes);
            };
            let frame = frame.map_err(|_| {
                Error::invalid_request(
                    "the request body is incomplete, or its HTTP framing is invalid",
                )
            })?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if data.remaining() > limit - bytes.len() {
                return Err(too_large());
            }
            // What counts is the memory, which can be twice the length.
            bytes.reserve(data.remaining());
            share.grow_to(bytes.capacity())?;
            bytes.put(data);
            // Polling again for the end of the body would cost every publish a timer. The
            // length counts too, since h2 before 0.4.10 says that an aborted body has ended.
            if body.is_end_stream() && declared == Some(bytes.len() as u64) {
                return Ok(bytes);
            }
            // A body of many tiny frames must not keep the thread to itself.
            if bytes.len() > FREE_BYTES {
                tokio::task::coop::consume_budget().await;
            }
        }
    };
    let timeout = api.body_timeout;
    tokio::time::timeout(timeout, read)
        .await
        .unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::RequestTimeout,
                format!("the request body did not arrive within {timeout:?}"),
            ))
        })
}

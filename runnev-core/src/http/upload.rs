//! Reading a request's body, within its own limits and one that all bodies share.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BufMut};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;

use super::config::Config;
use crate::vocabulary::{Error, ErrorKind};

/// So much of each body is not counted, so that large uploads cannot shut out small ones.
const FREE_BYTES: usize = 16 << 10;

/// One body's part of the bytes that are still arriving. Together they get as much room as the
/// hub's queue, which only counts a body once it is whole.
struct Share<'a> {
    api: &'a Config,
    bytes: usize,
}

impl Share<'_> {
    fn grow_to(&mut self, length: usize) -> Result<(), Error> {
        let more = length.saturating_sub(FREE_BYTES) - self.bytes;
        if more == 0 {
            return Ok(());
        }
        let others = self.api.arriving_bytes.fetch_add(more, Relaxed) - self.bytes;
        self.bytes += more;
        if others > 0 && others + self.bytes > self.api.hub.config().queue_bytes {
            let detail = "too many large bodies are arriving, so nothing was stored; try again";
            return Err(Error::new(ErrorKind::Overloaded, detail));
        }
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.api.arriving_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// The whole body. It stops reading as soon as the body is known to pass `limit`.
pub(super) async fn read_body<B: http_body::Body>(
    headers: &HeaderMap,
    body: B,
    limit: usize,
    api: &Config,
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
            format!("the body can have {limit} bytes; send less at once"),
        )
    };
    let declared = headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > limit as u64) {
        return Err(too_large());
    }
    let read = async {
        let mut share = Share { api, bytes: 0 };
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|_| Error::invalid_request("the body was cut short or badly framed"))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if data.remaining() > limit - bytes.len() {
                return Err(too_large());
            }
            share.grow_to(bytes.len() + data.remaining())?;
            bytes.put(data);
        }
        Ok(bytes)
    };
    let timeout = api.body_timeout;
    tokio::time::timeout(timeout, read)
        .await
        .unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::RequestTimeout,
                format!("the body did not arrive within {timeout:?}"),
            ))
        })
}

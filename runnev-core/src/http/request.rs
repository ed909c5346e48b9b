//! Reading a request's headers and body.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut};
use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use http_body_util::BodyExt;
use mediatype::names::{APPLICATION, EVENT_STREAM, JSON, TEXT};
use mediatype::{MediaType, MediaTypeList, Name as MediaName, ReadParams};
use percent_encoding::percent_decode;

use crate::access::bearer;
use crate::vocabulary::{Error, ErrorKind, Name};

/// A name in a path or a header, which is percent-decoded once.
pub(super) fn decode_name(encoded: &[u8]) -> Result<Name, Error> {
    let name = percent_decode(encoded).decode_utf8().map_err(|_| {
        Error::new(
            ErrorKind::InvalidName,
            "a name must be UTF-8 once it is percent-decoded",
        )
    })?;
    Name::new(name)
}

/// A header's value. Several with different values are ambiguous, and a `kind` of error.
pub(super) fn header<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
    kind: ErrorKind,
) -> Result<Option<&'a [u8]>, Error> {
    let mut values = headers.get_all(HeaderName::from_static(name)).into_iter();
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        return Err(Error::new(
            kind,
            format!("the header `{name}` is given twice, with different values"),
        ));
    }
    Ok(first.map(|value| value.as_bytes().trim_ascii()))
}

/// Whether `Accept` names `text/event-stream` itself, with a weight above 0.
pub(super) fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let lists = headers
        .get_all(ACCEPT)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    lists.flat_map(MediaTypeList::new).flatten().any(|media| {
        let weight = media.get_param(MediaName::new_unchecked("q"));
        let weight = weight.and_then(|weight| weight.unquoted_str().parse::<f32>().ok());
        media.ty == TEXT && media.subty == EVENT_STREAM && weight.is_none_or(|weight| weight > 0.0)
    })
}

/// Another site's form can send cookies, but it can set neither of these headers.
pub(super) fn check_not_a_form(parts: &Parts) -> Result<(), Error> {
    let is_json = || {
        let media = MediaType::parse(parts.headers.get(CONTENT_TYPE)?.to_str().ok()?).ok()?;
        Some(media.ty == APPLICATION && media.subty == JSON)
    };
    if bearer(parts).is_some() || is_json() == Some(true) {
        return Ok(());
    }
    let detail = "a POST needs `Content-Type: application/json` or a Bearer header";
    Err(Error::new(ErrorKind::UnsupportedMediaType, detail))
}

/// The whole body. It stops reading as soon as the body is known to pass `limit`.
pub(super) async fn read_body<B: http_body::Body>(
    headers: &HeaderMap,
    body: B,
    limit: usize,
    timeout: Duration,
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
            bytes.put(data);
        }
        Ok(bytes)
    };
    tokio::time::timeout(timeout, read)
        .await
        .unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::RequestTimeout,
                format!("the body did not arrive within {timeout:?}"),
            ))
        })
}

//! Reading a request's headers, and parts of its path and body.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use mediatype::names::{APPLICATION, EVENT_STREAM, JSON, TEXT};
use mediatype::{MediaType, MediaTypeList, Name as MediaName, ReadParams};
use percent_encoding::percent_decode;

use crate::access::bearer;
use crate::vocabulary::{Error, ErrorKind, Name};

pub(super) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub(super) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub(super) const PROJECT_ID: HeaderName = HeaderName::from_static("x-project-id");

/// A name in a path or a header, which is percent-decoded once.
pub(super) fn decode_name(encoded: &[u8]) -> Result<Name, Error> {
    let detail = "a name must be UTF-8 once it is percent-decoded";
    let name = percent_decode(encoded).decode_utf8();
    Name::new(name.map_err(|_| Error::new(ErrorKind::InvalidName, detail))?)
}

/// A header's value. Several with different values are ambiguous, and a `kind` of error.
pub(super) fn header(
    headers: &HeaderMap,
    name: HeaderName,
    kind: ErrorKind,
) -> Result<Option<&[u8]>, Error> {
    let mut values = headers.get_all(&name).into_iter();
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        let detail = format!("the header `{name}` is given twice, with different values");
        return Err(Error::new(kind, detail));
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

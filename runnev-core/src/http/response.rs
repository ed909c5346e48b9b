//! The shapes of answers, and the headers that all of them carry.

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Serialize;

use super::Body;

pub(super) type Response = http::Response<Body>;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Names a request in its answer and in the logs.
#[derive(Clone, Debug)]
pub(super) struct RequestId(HeaderValue);

impl RequestId {
    /// The request's own id if it is fit to be sent back, or else a new one.
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let own = headers.get(REQUEST_ID).map(HeaderValue::as_bytes);
        let own =
            own.filter(|id| (1..=128).contains(&id.len()) && id.iter().all(u8::is_ascii_graphic));
        // A copy, because the header is a slice that would keep the connection's buffer alive.
        own.and_then(|id| HeaderValue::from_bytes(id).ok())
            .map_or_else(Self::random, Self)
    }

    pub(super) fn random() -> Self {
        let (mut id, mut rng) = (*b"req_0000000000000000", fastrand::Rng::new());
        id[4..].fill_with(|| rng.alphanumeric() as u8);
        Self(HeaderValue::from_bytes(&id).unwrap_or(HeaderValue::from_static("req_")))
    }

    pub(super) fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }

    /// Adds the headers that every answer has.
    pub(super) fn stamp(self, mut response: Response) -> Response {
        set(&mut response, CACHE_CONTROL, "no-store");
        response.headers_mut().insert(REQUEST_ID, self.0);
        response
    }
}

pub(super) fn set(response: &mut Response, name: HeaderName, value: &'static str) {
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    json_with(status, Body::whole(to_json(value)))
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    // No type that is sent can fail to serialize.
    serde_json::to_vec(value).unwrap_or_default()
}

pub(super) fn json_with(status: StatusCode, body: Body) -> Response {
    let mut response = empty(status);
    *response.body_mut() = body;
    set(&mut response, CONTENT_TYPE, "application/json");
    response
}

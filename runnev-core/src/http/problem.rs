use std::error::Error as StdError;
use std::fmt;

use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use serde::Serialize;

use super::Body;
use super::response::{self, RequestId, set};
use crate::sse;
use crate::vocabulary::{Damage, Error, Seq};

/// An [`Error`] as an HTTP response: RFC 9457's `application/problem+json`, with the protocol's
/// `code`.
///
/// A problem that is converted from an error, for example by `?`, gets a new request id, because it
/// has no access to the request.
#[derive(Clone, Debug)]
pub struct Problem {
    error: Error,
    request_id: RequestId,
}

/// An error as JSON. One that is part of a larger answer has no title and no request id.
#[derive(Serialize)]
pub(super) struct Document<'a> {
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    code: &'a str,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<Seq>,
    #[serde(skip_serializing_if = "Option::is_none")]
    damage: Option<Damage>,
}

impl<'a> Document<'a> {
    pub(super) fn of(error: &'a Error) -> Self {
        Self {
            status: error.kind().status(),
            title: None,
            code: error.kind().code(),
            detail: error.http_detail(),
            request_id: None,
            cursor: error.cursor(),
            damage: error.damage(),
        }
    }
}

impl Problem {
    pub(super) fn new(error: Error, request_id: RequestId) -> Self {
        sse::report_refusal(&error, request_id.as_str());
        Self { error, request_id }
    }

    /// The error that it reports.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Builds the response, with all of its headers.
    pub fn to_response(&self) -> http::Response<Body> {
        let mut document = Document::of(&self.error);
        let status =
            StatusCode::from_u16(document.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        document.title = Some(status.canonical_reason().unwrap_or_default());
        document.request_id = Some(self.request_id.as_str());
        let mut response = response::json(status, &document);
        set(&mut response, CONTENT_TYPE, "application/problem+json");
        match status.as_u16() {
            401 => set(&mut response, WWW_AUTHENTICATE, "Bearer"),
            429 | 503 => set(&mut response, RETRY_AFTER, "1"),
            _ => {}
        }
        self.request_id.clone().stamp(response)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error, RequestId::random())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl StdError for Problem {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.error.source()
    }
}

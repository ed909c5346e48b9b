use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use runnev_core::{Stream, http};

use crate::{Problem, Sse};

/// A subscription that is being set up. Await it for the handler's answer.
pub type SubscribeBuilder = http::SubscribeBuilder<Sse, Problem>;

/// Extracts where a client wants to start or resume, on a GET or POST route of your own.
///
/// It leaves the body to other extractors. Whether the caller may read the stream is the route's
/// to check.
#[derive(Clone, Debug)]
pub struct Subscribe(http::Subscribe);

impl Subscribe {
    /// Answers with `stream`.
    pub fn to(self, stream: Stream) -> SubscribeBuilder {
        self.0.to_as(stream)
    }
}

impl<S: Sync> FromRequestParts<S> for Subscribe {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(http::Subscribe::from_parts(parts)))
    }
}

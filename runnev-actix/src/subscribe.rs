use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpRequest};
use runnev_core::{Stream, http};

use crate::request::{convert, target};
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

impl FromRequest for Subscribe {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let head = convert(request, target(request), ()).map_err(Problem::from);
        ready(head.map(|head| Self(http::Subscribe::from_parts(&head.into_parts().0))))
    }
}

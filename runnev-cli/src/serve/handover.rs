//! Takes an HTTP/1 event stream over from hyper once it has nothing to send.
//!
//! hyper keeps more than 10 KiB for a connection, mostly buffers that a subscriber does not need
//! for hours. So hyper sends the response headers and the backlog, and is then dropped. The module
//! `streaming` sends the rest.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::routes::AnswerBody;
use super::seats::BusyBody;

/// Where an event stream waits until hyper has written all that it took from it.
#[derive(Default)]
pub(super) struct Handover(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    rest: Option<Rest>,
    is_flushed: bool,
}

/// What is left of a response.
pub(super) struct Rest {
    pub(super) body: BusyBody<AnswerBody>,
    pub(super) is_chunked: bool,
    /// Whether another request may follow on its connection.
    pub(super) keeps_alive: bool,
}

/// What a request says about how its answer is framed.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    version: Version,
    has_body: bool,
}

/// The body that hyper is given.
pub(super) struct LentBody {
    /// `None` once it is handed over.
    rest: Option<Rest>,
    /// `None` unless it is an event stream.
    handover: Option<Arc<Handover>>,
}

impl Asked {
    pub(super) fn of(request: &Request<Incoming>) -> Self {
        Self {
            version: request.version(),
            has_body: !request.body().is_end_stream(),
        }
    }
}

impl Handover {
    pub(super) fn lend(
        self: Arc<Self>,
        asked: Asked,
        mut answer: Response<BusyBody<AnswerBody>>,
    ) -> Response<LentBody> {
        let is_chunked = asked.version == Version::HTTP_11;
        let media = answer.headers().get(CONTENT_TYPE);
        let is_stream = media.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
            && answer.body().size_hint().exact().is_none();
        if is_stream && asked.has_body && is_chunked {
            // Only hyper knows how much of that body is unread, and so where the next request begins.
            (answer.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let connection = answer.headers().get(CONNECTION);
        let keeps_alive = is_chunked && connection.is_some_and(|value| value == "keep-alive");
        answer.map(|body| LentBody {
            rest: Some(Rest {
                body,
                is_chunked,
                keeps_alive,
            }),
            handover: is_stream.then_some(self),
        })
    }

    /// Notes that hyper has flushed the socket, which it does only when its own buffer is empty.
    pub(super) fn flushed(&self) {
        let mut waiting = self.lock();
        waiting.is_flushed = waiting.rest.is_some();
    }

    /// The rest of the response, if hyper can now be dropped without losing any of it.
    pub(super) fn take(&self) -> Option<Rest> {
        let waiting = &mut *self.lock();
        waiting.rest.take_if(|_| waiting.is_flushed)
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Body for LentBody {
    type Data = <AnswerBody as Body>::Data;
    type Error = <AnswerBody as Body>::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        let Self { rest, handover } = self.get_mut();
        let Some(Rest { body, .. }) = rest else {
            return Poll::Pending;
        };
        let frame = Pin::new(body).poll_frame(cx);
        if let (Poll::Pending, Some(handover)) = (&frame, handover) {
            handover.lock().rest = rest.take();
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        (self.rest.as_ref()).is_some_and(|rest| rest.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        (self.rest.as_ref()).map_or_else(SizeHint::new, |rest| rest.body.size_hint())
    }
}

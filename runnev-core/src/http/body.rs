use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use crate::sse::SseBody;

/// The body of any answer: whole, with an exact size, or an event stream. It yields no empty frame
/// and no trailers, and dropping it ends its subscription.
#[derive(Default)]
pub struct Body {
    whole: Bytes,
    stream: Option<Pin<Box<SseBody>>>,
}

impl Body {
    pub(super) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self {
            whole: bytes.into(),
            stream: None,
        }
    }

    pub(super) fn stream(body: SseBody) -> Self {
        Self {
            whole: Bytes::new(),
            stream: Some(Box::pin(body)),
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if let Some(stream) = &mut self.stream {
            return stream.as_mut().poll_frame(cx);
        }
        let whole = std::mem::take(&mut self.whole);
        Poll::Ready((!whole.is_empty()).then(|| Ok(Frame::data(whole))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_none() && self.whole.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        match self.stream {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.whole.len() as u64),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("is_stream", &self.stream.is_some())
            .finish_non_exhaustive()
    }
}

//! The frames of a subscription, over as many connections as it takes.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Response, StatusCode};
use sse_core::{MessageEvent, SseDecoder, SseEvent};
use tokio::time::Instant;

use crate::retry::Backoff;
use crate::transport::{Call, MAX_MESSAGE_BYTES, Transport};
use crate::{End, Error, wire};

/// Bytes that come later than this are a keepalive at least, so the trouble is over.
const OPENING_TIME: Duration = Duration::from_secs(1);

/// What a reader gets next.
pub(crate) enum Step<T> {
    Item(T),
    End(End),
}

pub(crate) struct Frames {
    transport: Arc<Transport>,
    backoff: Backoff,
    connection: Option<Connection>,
}

/// Half a frame dies with its connection, since the decoder does.
struct Connection {
    response: Response,
    opened: Instant,
    decoder: SseDecoder,
    unread: Bytes,
    retry: Option<Duration>,
    frames_read: u64,
    was_healthy: bool,
}

impl Frames {
    pub(crate) fn new(transport: Arc<Transport>) -> Self {
        Self {
            backoff: transport.retry.for_subscription(),
            transport,
            connection: None,
        }
    }

    /// The next frame. `resume` makes the request that goes on from where the reader is.
    pub(crate) async fn next(
        &mut self,
        resume: impl Fn() -> Result<Call, Error>,
    ) -> Result<Step<MessageEvent>, Error> {
        loop {
            match self.attempt(&resume).await {
                Ok(Step::Item(frame)) if frame.event == "end" => {
                    return wire::parse(frame.data.as_bytes()).map(Step::End);
                }
                // The response ends next. The following attempt's 401 renews the credential or
                // stops the reader.
                Ok(Step::Item(frame)) if frame.event == "unauthorized" => {}
                // Every connection brings this, so it is no sign that the trouble is over.
                Ok(Step::Item(frame)) if frame.event == "position" && self.has_just_opened() => {
                    return Ok(Step::Item(frame));
                }
                Ok(step) => {
                    self.backoff.reset();
                    return Ok(step);
                }
                Err(error) => {
                    if self.connection.take().is_some_and(|lost| lost.was_healthy) {
                        self.backoff.reset();
                    }
                    self.backoff.after(error).await?;
                }
            }
        }
    }

    /// Whether the last frame was the first of its connection.
    pub(crate) fn has_just_opened(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|connection| connection.frames_read == 1)
    }

    async fn attempt(
        &mut self,
        resume: impl Fn() -> Result<Call, Error>,
    ) -> Result<Step<MessageEvent>, Error> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None => {
                let response = self.transport.open(&resume()?, "text/event-stream").await?;
                if response.status() == StatusCode::NO_CONTENT {
                    // It does not say whether the stream was closed or deleted.
                    return Ok(Step::End(End::new("ended", None, None)));
                }
                self.connection.insert(Connection::new(response))
            }
        };
        connection.next(&self.transport).await.map(Step::Item)
    }
}

impl Connection {
    fn new(response: Response) -> Self {
        let limit = NonZeroUsize::MIN.saturating_add(MAX_MESSAGE_BYTES);
        Self {
            response,
            opened: Instant::now(),
            decoder: SseDecoder::with_limit(limit),
            unread: Bytes::new(),
            retry: None,
            frames_read: 0,
            was_healthy: false,
        }
    }

    async fn next(&mut self, transport: &Transport) -> Result<MessageEvent, Error> {
        loop {
            match self.decoder.next(&mut self.unread) {
                Some(Ok(SseEvent::Message(frame))) => {
                    self.frames_read += 1;
                    return Ok(frame);
                }
                Some(Ok(SseEvent::Retry(ms))) => {
                    self.retry = Some(Duration::from_millis(ms.into()))
                }
                Some(Err(_)) => return Err(Error::unexpected("a frame is over 128 MiB")),
                None => {
                    let ended = || Error::unavailable("the server ended the response");
                    let chunk = transport.chunk(&mut self.response).await;
                    self.unread = chunk
                        .and_then(|chunk| chunk.ok_or_else(ended))
                        .map_err(|error| error.retry_after(self.retry))?;
                    self.was_healthy = self.opened.elapsed() >= OPENING_TIME;
                }
            }
        }
    }
}

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use tracing::{debug_span, field};

use super::Stream;
use crate::hub::commit::{Chain, Draft, Link};
use crate::hub::internal::REJECTION_KEY;
use crate::vocabulary::{Error, Events, Receipt, Seq};

/// A batch that is about to be published. Await it to get the [`Receipt`], which is returned only
/// after the store has committed the batch.
///
/// After [`StoreUnavailable`](crate::ErrorKind::StoreUnavailable), or if the future is dropped
/// after it was first polled, the batch may or may not be stored. Retrying is safe if you set an
/// [idempotency key](Publish::idempotency_key). After any other error the batch is not stored.
#[derive(Debug)]
#[must_use = "nothing is published until this is awaited"]
pub struct Publish {
    stream: Stream,
    draft: Result<Draft, Error>,
}

impl Stream {
    /// Publishes `events` as one batch when awaited. Creates the stream if it does not exist.
    pub fn publish<T: Serialize>(&self, events: impl IntoIterator<Item = T>) -> Publish {
        let events = Events::serialize(events, self.hub.config().events);
        Publish::new(self.clone(), events)
    }

    /// Publishes a JSON array of events as one batch. The events are not re-serialized, so numbers
    /// and the order of fields stay as written.
    pub fn publish_json(&self, events: impl AsRef<[u8]>) -> Publish {
        let events = Events::parse(events.as_ref(), self.hub.config().events);
        Publish::new(self.clone(), events)
    }
}

impl Publish {
    pub(crate) fn new(stream: Stream, events: Result<Events, Error>) -> Self {
        let draft = events.map(Draft::new);
        Self { stream, draft }
    }

    /// Sets an idempotency key of 1 to 255 visible ASCII characters. For as long as the batch is
    /// kept, publishing to this stream with the same key stores nothing and returns the original
    /// receipt.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        let key = key.into();
        if !(1..=255).contains(&key.len()) || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            let detail =
                "an idempotency key must be 1 to 255 visible ASCII characters, with no spaces";
            self.draft = self.draft.and(Err(Error::invalid_request(detail)));
        }
        if key.starts_with(REJECTION_KEY) {
            let detail = format!("an idempotency key cannot start with `{REJECTION_KEY}`");
            self.draft = self.draft.and(Err(Error::invalid_request(detail)));
        }
        self.with(|draft| draft.key = Some(key))
    }

    /// Publishes only if the stream's head is `cursor`. The head of a stream without batches is 0.
    pub fn expected_cursor(self, cursor: Seq) -> Self {
        self.with(|draft| draft.expected_cursor = Some(cursor))
    }

    /// Closes the stream in the same operation, so that this batch is its last.
    pub fn close(self) -> Self {
        self.with(|draft| draft.close = true)
    }

    /// Refuses it if an earlier publish with the same `chain` has failed for a passing reason.
    pub(crate) fn chained(self, chain: Arc<Chain>) -> Self {
        self.with(|draft| draft.link = Some(Link::last_of(chain)))
    }

    fn with(mut self, change: impl FnOnce(&mut Draft)) -> Self {
        if let Ok(draft) = &mut self.draft {
            change(draft);
        }
        self
    }

    /// Queues the batch at once.
    pub(crate) fn send(self) -> Result<impl Future<Output = Result<Receipt, Error>>, Error> {
        let mut draft = self.draft?;
        let id = &self.stream.id;
        let span =
            debug_span!("runnev.publish", stream = %id, seq = field::Empty, error = field::Empty);
        draft.traceparent = span.in_scope(|| self.stream.traceparent());
        draft.span = span.clone();
        draft.holder = self.stream.party;
        let hub = self.stream.hub;
        Ok(hub.node.committer.publish(id, draft).inspect(move |it| {
            let _keeps_running = hub;
            match it {
                Ok(receipt) => span.record("seq", receipt.seq),
                Err(error) => span.record("error", error.kind().code()),
            };
        }))
    }
}

impl IntoFuture for Publish {
    type Output = Result<Receipt, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.send()?.await })
    }
}

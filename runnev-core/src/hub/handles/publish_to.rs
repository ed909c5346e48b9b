//! One batch for many streams.

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::{Hub, Project, Publish, Stream};
use crate::vocabulary::{Error, Events, Receipt};

/// The most publishes of one call that wait in the commit queue.
const MAX_QUEUED: usize = 1000;

/// A batch that is about to be published to many streams. Await it to get a result for each stream,
/// in the order of their names. Each is stored or refused by itself, as a [`Publish`] is.
#[derive(Debug)]
#[must_use = "nothing is published until this is awaited"]
pub struct PublishTo {
    streams: Vec<Result<Stream, Error>>,
    events: Result<Events, Error>,
    key: Option<String>,
    window: usize,
}

impl Hub {
    /// [`Project::publish_to`] in the default project.
    pub fn publish_to<T: Serialize>(
        &self,
        streams: impl IntoIterator<Item = impl AsRef<str>>,
        events: impl IntoIterator<Item = T>,
    ) -> PublishTo {
        self.default_project().publish_to(streams, events)
    }
}

impl Project {
    /// Publishes `events` as one batch to each of `streams` when awaited.
    pub fn publish_to<T: Serialize>(
        &self,
        streams: impl IntoIterator<Item = impl AsRef<str>>,
        events: impl IntoIterator<Item = T>,
    ) -> PublishTo {
        let config = self.hub.config();
        let events = Events::serialize(events, config.events);
        // A call that filled the queue would be refused for its own load.
        let fitting = config.queue_bytes / 4 / (events.as_ref().map_or(0, Events::len) + 1024);
        PublishTo {
            streams: streams.into_iter().map(|name| self.stream(name)).collect(),
            events,
            key: None,
            window: fitting.clamp(1, MAX_QUEUED),
        }
    }
}

impl PublishTo {
    /// Sets the [idempotency key](Publish::idempotency_key) for every stream. Repeating the call
    /// then stores the batch only where it is missing.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }
}

impl IntoFuture for PublishTo {
    type Output = Vec<Result<Receipt, Error>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let sending = stream::iter(self.streams).map(move |stream| {
            let mut publish = stream.map(|stream| Publish::new(stream, self.events.clone()));
            if let Some(key) = &self.key {
                publish = publish.map(|publish| publish.idempotency_key(key));
            }
            async { publish?.send()?.await }
        });
        Box::pin(sending.buffered(self.window).collect())
    }
}

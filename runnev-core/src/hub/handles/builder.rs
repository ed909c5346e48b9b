use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::Hub;
use crate::hub::config::{Clock, Config};
use crate::sequencer::Sequencer;
use crate::store::Store;
use crate::vocabulary::{Pattern, Settings, TimeSource, timer_safe};

/// Configures a [`Hub`]. Every setting has a default that suits most applications.
#[must_use]
pub struct HubBuilder {
    store: Arc<dyn Store>,
    config: Config,
}

impl Hub {
    /// Creates a hub with the default settings. Its background work runs on the current Tokio
    /// runtime.
    ///
    /// # Panics
    ///
    /// Panics if called outside a Tokio runtime.
    pub fn new(store: impl Store) -> Self {
        Self::builder(store).build()
    }

    /// Returns a builder for a hub with other settings.
    pub fn builder(store: impl Store) -> HubBuilder {
        HubBuilder {
            store: Arc::new(store),
            config: Config::default(),
        }
    }
}

impl HubBuilder {
    /// Sets how batches are numbered. The default is [`Counter`](crate::Counter).
    pub fn sequencer(mut self, sequencer: impl Sequencer) -> Self {
        self.config.sequencer = Box::new(sequencer);
        self
    }

    /// Sets the source of the current time, for tests. The hub trusts it, even when it jumps. The
    /// default is the system clock, which the hub checks against the store's clock and the
    /// monotonic clock.
    pub fn time_source(mut self, time: impl TimeSource) -> Self {
        self.config.time = Clock::new(time, None);
        self
    }

    /// For tests of a machine whose clock is wrong: replaces the system clock with `time`, which is
    /// checked in the same way. Tokio's clock serves as the monotonic one.
    #[cfg(feature = "testing")]
    pub fn system_clock(mut self, time: impl TimeSource) -> Self {
        self.config.time = Clock::new(time, Some(|| tokio::time::Instant::now().into_std()));
        self
    }

    /// Stores a trace context with each batch, which readers on any node get from
    /// [`Batch::traceparent`](crate::Batch::traceparent). `current` returns the W3C `traceparent` of
    /// the current span. It is called for each publish, and once for each writer. A malformed value
    /// is ignored.
    pub fn trace_context(
        mut self,
        current: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.config.trace_context = Box::new(current);
        self
    }

    /// Sets default settings for the streams that match, in every project. They are applied when a
    /// stream is created or configured. Each setting comes from the most specific pattern that
    /// defines it.
    pub fn default_settings(mut self, streams: Pattern, settings: Settings) -> Self {
        self.config.defaults.insert(0, (streams, settings));
        self.config.defaults.sort_by_key(|(pattern, _)| {
            (pattern.is_prefix(), std::cmp::Reverse(pattern.text().len()))
        });
        self
    }

    /// Limits the bytes of JSON in one publish. The default is 1 MiB.
    pub fn max_batch_bytes(mut self, bytes: usize) -> Self {
        self.config.events.bytes = bytes;
        self
    }

    /// Limits the events in one batch. The default is 10,000.
    pub fn max_batch_events(mut self, count: usize) -> Self {
        self.config.events.count = count;
        self
    }

    /// Limits how deeply arrays and objects may be nested in an event. The default is 100.
    pub fn max_event_depth(mut self, depth: usize) -> Self {
        self.config.events.depth = depth;
        self
    }

    /// Limits the bytes in the note that a stream is closed with. The default is 1 KiB.
    pub fn max_note_bytes(mut self, bytes: usize) -> Self {
        self.config.max_note_bytes = bytes;
        self
    }

    /// Sets the size after which a page of history ends. The default is 4 MiB. A filtered page
    /// scans up to four times as much.
    pub fn max_page_bytes(mut self, bytes: usize) -> Self {
        self.config.max_page_bytes = bytes.max(1);
        self
    }

    /// Limits the memory for the frames that subscribers share, across all streams. The default is
    /// 64 MiB.
    /// The results of filters take up to a quarter as much again, and never evict a batch.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.config.cache_bytes = bytes;
        self
    }

    /// Limits the memory for publishes that are waiting for the store. The default is 32 MiB. Above
    /// the limit, a publish from whoever uses the most is refused as
    /// [`Overloaded`](crate::ErrorKind::Overloaded). An `Api` allows the same amount again for
    /// request bodies that are on their way in.
    pub fn queue_bytes(mut self, bytes: usize) -> Self {
        self.config.queue_bytes = bytes;
        self
    }

    /// Limits the memory for responses that clients have not read yet. The default is 64 MiB. At
    /// the limit, a response to whoever uses the most is aborted, and its client resumes or
    /// retries. Frames that subscribers share count once.
    pub fn send_buffer_bytes(mut self, bytes: usize) -> Self {
        self.config.send_buffer_bytes = bytes;
        self
    }

    /// Limits the SSE subscriptions and long polls on this node. The default is 100,000. Further
    /// clients are told to retry later.
    pub fn max_subscriptions(mut self, count: usize) -> Self {
        self.config.max_subscriptions = count;
        self
    }

    /// Sets how long a subscription may be idle before a keepalive is sent. The default is 15
    /// seconds. Clients treat 30 seconds of silence as a dead connection.
    pub fn keepalive(mut self, interval: Duration) -> Self {
        self.config.keepalive = timer_safe(interval);
        self
    }

    /// Sets the range of the random `retry:` delay, which spreads out reconnects. The default is 1
    /// to 5 seconds.
    pub fn reconnect_delay(mut self, range: RangeInclusive<Duration>) -> Self {
        let [one, other] = [*range.start(), *range.end()].map(timer_safe);
        self.config.reconnect_delay = one.min(other)..=one.max(other);
        self
    }

    /// Sets how long one call to the store or to an authorizer may take. The default is 10 seconds.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.config.store_timeout = timer_safe(timeout);
        self
    }

    /// Sets how often the store is polled for changes that it did not announce, such as other
    /// nodes' batches and outbox rows. The default is every second. The hub also checks for streams
    /// that are due for trimming, expiry or closing at this interval, and at least once a second.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.config.poll_interval = timer_safe(interval);
        self
    }

    /// Removes a deleted stream's tombstone after this long. By default tombstones are kept
    /// forever. Once the tombstone is gone, a publish creates the stream again and numbers it from
    /// the beginning, so old cursors refer to the wrong batches. Streams that were deleted before
    /// this was set, or by a node without this setting, keep their tombstones.
    pub fn tombstone_ttl(mut self, ttl: Duration) -> Self {
        self.config.tombstone_ttl = Some(ttl);
        self
    }

    /// Lets a publish, an outbox row or a new writer recreate a matching stream after it has
    /// expired or been deleted. By default only [`configure`](crate::Stream::configure) can do
    /// that. The stream gets the default settings, and its sequence numbers continue from its old
    /// head. Its expiry does not end subscriptions, although deleting it does. Each call adds a
    /// pattern.
    pub fn recreate_on_publish(mut self, streams: Pattern) -> Self {
        self.config.recreated_on_publish.push(streams);
        self
    }

    /// Starts the hub. Its background work runs on the current Tokio runtime.
    ///
    /// # Panics
    ///
    /// Panics if called outside a Tokio runtime.
    pub fn build(self) -> Hub {
        Hub::start(self.store, self.config)
    }
}

opaque_debug!(HubBuilder);

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use crate::hub::budget::Owner;
use crate::hub::config::Config;
use crate::hub::gate::Gate;
use crate::hub::lease::{Lease, Refusal};
use crate::hub::node::Node;
use crate::hub::sending::SendBudget;
use crate::hub::{erasure, metrics, tasks};
use crate::store::Store;
use crate::vocabulary::{Checkpoint, Error, ErrorKind, StreamId, Timestamp};

/// The entry point for publishing and subscribing to the streams of one store. Create one for your
/// application, and clone it freely.
///
/// Any number of hubs may share a store, in one process or on many machines.
///
/// ```
/// use futures_util::StreamExt;
/// use runnev_core::{Hub, Item, Start, store::MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), runnev_core::Error> {
/// let hub = Hub::new(MemoryStore::new());
/// let orders = hub.stream("orders")?;
/// orders.publish(["paid", "shipped"]).idempotency_key("order-1").await?;
///
/// let mut items = orders.subscribe(Start::Oldest).await?;
/// let Some(Ok(Item::Batch(batch))) = items.next().await else { unreachable!() };
/// assert_eq!((batch.seq(), batch.parse::<&str>()?), (1, vec!["paid", "shipped"]));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Hub {
    pub(super) node: Arc<Node>,
    pub(crate) running: Arc<Running>,
}

/// For a stream of revocations, a head and when this node first saw it.
type Sightings = HashMap<StreamId, (Checkpoint, Instant)>;

/// Stops the background tasks, which hold the node, when the last handle goes.
pub(crate) struct Running {
    node: Arc<Node>,
    /// Closed from the start, so that waiting for it ends whenever it is empty.
    pub(crate) delays: TaskTracker,
    pub(crate) revocations_seen: Mutex<Sightings>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.node.stop();
    }
}

impl Hub {
    pub(super) fn start(store: Arc<dyn Store>, config: Config) -> Self {
        let node = Arc::new(Node::new(store, config));
        metrics::register();
        tasks::start(&node);
        node.spawn(erasure::resume_forever(Arc::clone(&node)));
        let delays = TaskTracker::new();
        delays.close();
        let running = Arc::new(Running {
            node: Arc::clone(&node),
            delays,
            revocations_seen: Mutex::default(),
        });
        Self { node, running }
    }

    /// Ends every subscription and accepts no new ones. Clients are told to reconnect, and resume
    /// where they left off. Publishing still works, so that requests in progress can finish.
    pub fn drain(&self) {
        self.node.drain();
    }

    /// Returns whether [`Hub::drain`] has been called. If so, your load balancer's health check
    /// should fail.
    pub fn is_draining(&self) -> bool {
        self.node.is_draining()
    }

    /// Waits until no [`Writer`](crate::Writer) is running on this node, apart from those that
    /// [keep their stream open](crate::Writer::keep_open). Await it with a timeout between
    /// [`Hub::drain`] and [`Hub::shutdown`], so that output in progress, such as an LLM answer, can
    /// finish.
    pub async fn writers_finished(&self) {
        self.node.unfinished_writers.wait().await;
    }

    /// Makes a shutdown wait until the returned guard is dropped, so that background work can
    /// finish and save its state once the hub drains.
    #[must_use]
    pub fn delay_shutdown(&self) -> impl Send + Sync + use<> {
        self.running.delays.token()
    }

    /// Drains the hub, commits everything that writers and publishers have submitted, and stops the
    /// background work. Unfinished writers close their streams as abandoned.
    ///
    /// If the store hangs, this gives up after twice the [store timeout](crate::HubBuilder::store_timeout).
    pub async fn shutdown(&self) {
        let node = &self.node;
        self.drain();
        node.finishing.cancel();
        node.writers.close();
        let finished = join(node.writers.wait(), self.running.delays.wait());
        let _ = timeout(node.config.store_timeout, finished).await;
        node.stop();
        let _ = timeout(node.config.store_timeout, node.tasks.wait()).await;
    }

    /// For tests: immediately publishes the outbox, and performs every trim, expiry and idle close
    /// that is due on the hub's clock. When it returns, this node's subscribers have been notified
    /// of all of it.
    ///
    /// Fails if the store fails, or if work is still due after 30 seconds.
    #[cfg(feature = "testing")]
    pub async fn run_due(&self) -> Result<(), Error> {
        tasks::due::run_due(&self.node).await
    }

    /// Returns this node's current statistics. The time it takes is proportional to the number of
    /// streams in use.
    pub fn stats(&self) -> Stats {
        Stats {
            subscriptions: self.node.slots.total(),
            streams: self.node.cache.stream_count(),
            cached_bytes: self.node.cache.cached_bytes(),
            queued_bytes: self.node.committer.queue.bytes(),
            send_buffer_bytes: self.node.sending.used(),
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.node.config
    }

    /// The current time on the hub's clock.
    pub fn now(&self) -> Timestamp {
        self.node.now()
    }

    /// The same, once the clock has been checked. Until then it could misjudge a token by days.
    pub(crate) async fn checked_now(&self) -> Result<Timestamp, Error> {
        self.node.store.confirm_clock(&self.config().time).await?;
        Ok(self.now())
    }

    pub(crate) fn send_budget(&self) -> &Arc<SendBudget> {
        &self.node.sending
    }

    /// Where a large body waits. A crowd that reconnects must not delay its project's publishers.
    pub(crate) fn intake(&self, subscribes: bool) -> &Arc<Gate> {
        match subscribes {
            true => self.gate(),
            false => &self.node.intake,
        }
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.node.cache.gate
    }

    /// A lease for the slots of one connection or long poll, which has none yet.
    pub(crate) fn slots(&self, owner: Owner) -> Lease {
        self.node.slots.lease(owner, None)
    }

    /// Adds `more` to `slots`. `quota` is how many their credential may hold.
    pub(crate) fn take_slots(
        &self,
        slots: &mut Lease,
        more: usize,
        quota: Option<usize>,
    ) -> Result<(), Error> {
        let count = slots.amount() + more;
        let fits = count <= self.config().max_subscriptions;
        match (fits.then(|| slots.take(count, quota)), quota) {
            (Some(Ok(())), _) => Ok(()),
            (Some(Err(Refusal::OverQuota)), Some(limit)) => Err(Error::new(
                ErrorKind::TooManySubscriptions,
                format!("this credential can have at most {limit} subscriptions; close one first"),
            )),
            _ => Err(Error::no_slot()),
        }
    }
}

opaque_debug!(Hub);

/// The resource usage of one node, for metrics and tests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Open SSE subscriptions.
    pub subscriptions: usize,
    /// Streams that are being read or written, or were in the last two seconds.
    pub streams: usize,
    /// The bytes of memory used by the frames that subscribers share.
    pub cached_bytes: usize,
    /// The bytes of memory used by publishes that have not completed yet.
    pub queued_bytes: usize,
    /// The bytes of memory used by responses that clients have not read yet.
    pub send_buffer_bytes: usize,
}

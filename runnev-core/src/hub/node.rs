//! What a hub's handles and its background tasks share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::Config;
use super::fresh::FreshReads;
use super::guard::Guard;
use super::op::{Done, Op};
use super::poller::Hinted;
use super::queue::{Job, Queue};
use super::seats::Seats;
use super::settle::too_large_for_store;
use super::snapshot::Found;
use super::topics::Topics;
use crate::store::Store;
use crate::vocabulary::{Error, ErrorKind, StreamId, Timestamp};

pub(super) struct Node {
    pub(super) config: Config,
    pub(super) store: Guard,
    pub(super) runtime: Handle,
    pub(super) topics: Topics,
    pub(super) queue: Queue,
    pub(super) fresh: FreshReads,
    pub(super) hinted: Hinted,
    pub(super) seats: Arc<Seats>,
    draining: AtomicBool,
    /// Tells writers to flush and end.
    pub(super) finishing: CancellationToken,
    pub(super) writers: TaskTracker,
    /// Ends the background tasks.
    pub(super) stopping: CancellationToken,
    pub(super) tasks: TaskTracker,
}

impl Node {
    pub(super) fn new(store: Arc<dyn Store>, config: Config) -> Self {
        let runtime = Handle::current();
        Self {
            store: Guard::new(store, config.store_timeout),
            topics: Topics::new(runtime.clone(), config.cache_bytes),
            queue: Queue::new(config.queue_bytes),
            fresh: FreshReads::default(),
            hinted: Hinted::default(),
            seats: Arc::new(Seats::new(config.max_subscriptions, config.keepalive)),
            draining: AtomicBool::new(false),
            finishing: CancellationToken::new(),
            writers: TaskTracker::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            runtime,
            config,
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.config.clock().into()
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::SeqCst)
    }

    pub(super) fn drain(&self) {
        self.draining.store(true, Ordering::SeqCst);
        self.topics.all().iter().for_each(|topic| topic.wake());
    }

    /// Runs `task` on the hub's own runtime until it ends or the hub stops.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stopping.clone().run_until_cancelled_owned(task);
        self.tasks.spawn_on(task, &self.runtime);
    }

    /// Refuses new requests and ends the background work. What is queued is still committed.
    pub(super) fn stop(&self) {
        self.queue.close();
        self.fresh.close();
        self.stopping.cancel();
        self.tasks.close();
    }

    pub(super) async fn submit(&self, id: &StreamId, op: Op) -> Result<Done, Error> {
        if op.bytes() > self.store.limits.max_bytes {
            return Err(too_large_for_store());
        }
        let verdict = self.queue.push(self.topics.open(id), op)?;
        verdict.await.unwrap_or_else(|_| {
            let detail = "the hub's runtime has stopped; the change may or may not be stored";
            Err(Error::new(ErrorKind::StoreUnavailable, detail))
        })
    }

    /// Submits anything but a publish. Gives the stream, and whether it had to be made.
    pub(super) async fn change(&self, id: &StreamId, op: Op) -> Result<(Found, bool), Error> {
        match self.submit(id, op).await? {
            Done::Changed { stream, created } => Ok((stream, created)),
            other => Err(other.unexpected()),
        }
    }

    pub(super) fn fail(self: &Arc<Self>, mut job: Job, error: &Error) {
        self.queue.answer(
            job.requests
                .drain(..)
                .map(|request| (request, Err(error.clone()))),
        );
        self.release(job, Duration::ZERO);
    }

    /// Lets the job's stream have its next job after `pause`. Other streams go on meanwhile.
    pub(super) fn release(self: &Arc<Self>, job: Job, pause: Duration) {
        if pause.is_zero() {
            return self.queue.release(job);
        }
        let node = Arc::clone(self);
        self.runtime.spawn(async move {
            tokio::time::sleep(pause).await;
            node.queue.release(job);
        });
    }
}

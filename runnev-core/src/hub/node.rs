//! The parts of one hub, which its handles and its background tasks share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::cache::Cache;
use super::commit::Committer;
use super::config::Config;
use super::gate::Gate;
use super::lease::Pool;
use super::metrics;
use super::sending::SendBudget;
use super::stored::CheckedStore;
use crate::store::Store;
use crate::vocabulary::Timestamp;

/// For the node, a project and a party. The difference is kept free, so that reads which hang do not
/// stop those of others. With more than one core they are doubled.
const READ_TURNS: [usize; 3] = [8, 6, 4];
const MAX_INTAKE_TURNS: usize = 8;
const ERASE_PAGES_AT_ONCE: usize = 8;

/// A healthy body is polled at least once a keepalive. This much longer counts as stalled.
const STALL_GRACE: Duration = Duration::from_secs(30);

pub(super) struct Node {
    pub(super) config: Arc<Config>,
    pub(super) store: Arc<CheckedStore>,
    pub(super) cache: Arc<Cache>,
    pub(super) committer: Arc<Committer>,
    /// For large request bodies, except lists of streams. At the reads' gate, a publish would wait for a crowd that catches up.
    pub(super) intake: Arc<Gate>,
    /// Counts the SSE subscriptions and long polls.
    pub(super) slots: Arc<Pool<()>>,
    /// An erase holds one for each page, which bounds their memory and lets long ones take turns.
    pub(super) erases: Semaphore,
    pub(super) sending: Arc<SendBudget>,
    /// Makes the sweeper begin a round without waiting for its tick.
    pub(super) sweep_now: Notify,
    pub(super) runtime: Handle,
    draining: AtomicBool,
    /// Tells writers to flush and end.
    pub(super) finishing: CancellationToken,
    pub(super) writers: TaskTracker,
    /// Counts the writers that are meant to finish and have not. It is closed from the start, so
    /// that waiting for it ends whenever it is empty.
    pub(super) unfinished_writers: TaskTracker,
    /// Ends the background tasks.
    pub(super) stopping: CancellationToken,
    pub(super) tasks: TaskTracker,
}

impl Node {
    pub(super) fn new(store: Arc<dyn Store>, config: Config) -> Self {
        let config = Arc::new(config);
        let store = Arc::new(CheckedStore::new(store, config.store_timeout));
        // The runtime's own threads would be too few under actix-web, whose workers each have another.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let gate = |turns| Gate::new(turns, cores, config.store_timeout);
        let reads = gate(READ_TURNS.map(|it| it * cores.min(2)));
        let cache = Arc::new(Cache::new(Arc::clone(&store), config.cache_bytes, reads));
        let committer = Committer::new(Arc::clone(&config), Arc::clone(&store), Arc::clone(&cache));
        let unfinished_writers = TaskTracker::new();
        unfinished_writers.close();
        Self {
            unfinished_writers,
            committer: Arc::new(committer),
            intake: gate([2, 1, 1].map(|it| it * cores.min(MAX_INTAKE_TURNS))),
            slots: Pool::new(
                config.max_subscriptions,
                config.keepalive + STALL_GRACE,
                metrics::subscribers,
            ),
            erases: Semaphore::new(ERASE_PAGES_AT_ONCE),
            sending: Arc::new(SendBudget::new(config.send_buffer_bytes)),
            sweep_now: Notify::new(),
            runtime: Handle::current(),
            draining: AtomicBool::new(false),
            finishing: CancellationToken::new(),
            writers: TaskTracker::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            config,
            store,
            cache,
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
        self.slots.wake_all();
        self.cache.wake_all_readers();
    }

    /// Spawns `task` on the hub's own runtime. It is cancelled when the hub stops.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stopping.clone().run_until_cancelled_owned(task);
        self.tasks.spawn_on(task, &self.runtime);
    }

    /// Refuses new requests and ends the background work. What is queued is still committed.
    pub(super) fn stop(&self) {
        self.committer.queue.close();
        self.cache.fresh.close();
        self.stopping.cancel();
        self.tasks.close();
    }
}

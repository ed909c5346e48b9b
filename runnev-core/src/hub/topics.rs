//! The streams in use on this node, and the one budget that their caches share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::meters;
use super::run::Run;
use super::runs::Runs;
use super::topic::{Topic, TopicState};
use crate::vocabulary::StreamId;

/// A topic outlives its last use by this many rounds of housekeeping, so that a steady publisher
/// need not reread the state and a reader that reconnects finds the cache.
pub(super) const LINGER_ROUNDS: u8 = 2;

pub(super) struct Topics {
    runtime: Handle,
    map: Mutex<IndexMap<StreamId, Arc<Topic>>>,
    budget: usize,
    /// Never less than what the caches hold. It only rises until the next count, which spares
    /// every other way of losing a run from keeping books.
    at_most: AtomicUsize,
    /// Rises with each run that is cached: the clock by which runs age.
    age: AtomicU64,
    evicting: Mutex<()>,
    pub(super) hits: metrics::Counter,
}

impl Topics {
    pub(super) fn new(runtime: Handle, budget: usize) -> Self {
        Self {
            runtime,
            map: Mutex::default(),
            budget,
            at_most: AtomicUsize::new(0),
            age: AtomicU64::new(0),
            evicting: Mutex::new(()),
            hits: meters::cache_hits(),
        }
    }

    pub(super) fn open(&self, id: &StreamId) -> Arc<Topic> {
        let create = || Arc::new(Topic::new(id.clone(), self.runtime.clone()));
        let topic = Arc::clone(self.map.lock().entry(id.clone()).or_insert_with(create));
        topic.lock().keep_rounds = LINGER_ROUNDS;
        topic
    }

    pub(super) fn get(&self, id: &StreamId) -> Option<Arc<Topic>> {
        self.map.lock().get(id).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Topic>> {
        self.map.lock().values().cloned().collect()
    }

    /// Lets go of the topics and caches that have not been used for a while, and says how many
    /// bytes stay cached.
    pub(super) fn keep_house(&self) -> usize {
        let mut cached_bytes = 0;
        let mut map = self.map.lock();
        map.retain(|_, topic| {
            // The map's lock is held, so nobody can take a reference to one that has no other.
            let is_used = Arc::strong_count(topic) > 1;
            let mut state = topic.lock();
            if state.waiters.is_empty() {
                state.cache_rounds = state.cache_rounds.saturating_sub(1);
            }
            if state.cache_rounds == 0 {
                state.runs = Runs::default();
            }
            state.keep_rounds = state.keep_rounds.saturating_sub(1);
            cached_bytes += state.runs.iter().map(|run| run.weight()).sum::<usize>();
            is_used || state.keep_rounds > 0
        });
        let room = map.len() * 2;
        map.shrink_to(room);
        cached_bytes
    }

    /// Adds runs to a topic's cache. Call [`Self::enforce_budget`] once its lock is released.
    pub(super) fn cache(&self, state: &mut TopicState, runs: &[Arc<Run>]) {
        for run in runs {
            run.last_used.store(self.age.fetch_add(1, Relaxed), Relaxed);
            self.charge(run.weight());
            state.runs.insert(Arc::clone(run));
        }
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.at_most.fetch_add(bytes, Relaxed);
    }

    pub(super) fn mark_used(&self, run: &Run) {
        run.last_used.store(self.age.load(Relaxed), Relaxed);
    }

    pub(super) fn cached_bytes(&self) -> usize {
        self.weigh(&self.all())
            .iter()
            .map(|(_, weight)| weight)
            .sum()
    }

    /// Drops the runs that were used longest ago. It frees a quarter of the budget, so the cost
    /// of counting is spread over many commits.
    pub(super) fn enforce_budget(&self) {
        if self.at_most.load(Relaxed) <= self.budget {
            return;
        }
        let Some(_only_one) = self.evicting.try_lock() else {
            return;
        };
        self.at_most.store(0, Relaxed);
        let topics = self.all();
        let mut runs = self.weigh(&topics);
        runs.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        for (last_used, weight) in runs {
            if kept + weight > self.budget / 4 * 3 {
                for topic in &topics {
                    topic
                        .lock()
                        .runs
                        .retain(|run| run.last_used.load(Relaxed) > last_used);
                }
                break;
            }
            kept += weight;
        }
        self.charge(kept);
    }

    fn weigh(&self, topics: &[Arc<Topic>]) -> Vec<(u64, usize)> {
        let mut runs = Vec::new();
        for topic in topics {
            let state = topic.lock();
            runs.extend(
                state
                    .runs
                    .iter()
                    .map(|run| (run.last_used.load(Relaxed), run.weight())),
            );
        }
        runs
    }
}

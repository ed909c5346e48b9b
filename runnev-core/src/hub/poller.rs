//! Learning of other nodes' commits: at once from the store's hints, and by a slow poll for the
//! hints that were lost.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::fresh::refresh;
use super::node::Node;
use super::topic::Topic;
use super::topics::Topics;
use crate::store::{Hint, Hints};
use crate::vocabulary::StreamId;

const LONGEST_WATCH_PAUSE: Duration = Duration::from_secs(5);

/// The hints that are not yet acted on: at most one for each stream that has a reader.
#[derive(Default)]
pub(super) struct Hinted {
    pending: Mutex<Pending>,
    streams: Notify,
    pub(super) outbox: Notify,
}

#[derive(Default)]
struct Pending {
    some: IndexMap<StreamId, Arc<Topic>>,
    all: bool,
}

impl Hinted {
    pub(super) fn add(&self, topics: &Topics, hint: Hint) {
        match hint {
            Hint::Stream(id) => {
                let Some(topic) = topics.get(&id).filter(has_readers) else {
                    return;
                };
                self.pending.lock().some.insert(id, topic);
                self.streams.notify_one();
            }
            Hint::Outbox => self.outbox.notify_one(),
            Hint::Anything => {
                self.pending.lock().all = true;
                self.streams.notify_one();
                self.outbox.notify_one();
            }
        }
    }
}

fn has_readers(topic: &Arc<Topic>) -> bool {
    !topic.lock().waiters.is_empty()
}

async fn refresh_all(node: &Node) {
    let mut topics = node.topics.all();
    topics.retain(has_readers);
    refresh(node, &topics).await;
}

pub(super) async fn poll(node: Arc<Node>) {
    loop {
        sleep(node.config.poll_interval).await;
        refresh_all(&node).await;
    }
}

pub(super) async fn follow_hints(node: Arc<Node>) {
    loop {
        node.hinted.streams.notified().await;
        let Pending { some, all } = std::mem::take(&mut *node.hinted.pending.lock());
        if all {
            let began = Instant::now();
            refresh_all(&node).await;
            // A store that can only say "anything" says it at every commit of another node.
            sleep(began.elapsed().min(node.config.poll_interval)).await;
        } else {
            refresh(&node, &some.into_values().collect::<Vec<_>>()).await;
        }
    }
}

pub(super) async fn watch(node: Arc<Node>) {
    // Weak, because a store may keep the hints, and the node keeps the store.
    let weak = Arc::downgrade(&node);
    let hints = Hints::new(move |hint| {
        if let Some(node) = weak.upgrade() {
            node.hinted.add(&node.topics, hint);
        }
    });
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(LONGEST_WATCH_PAUSE)
        .with_jitter()
        .without_max_times();
    let mut pauses = backoff.build();
    loop {
        let began = Instant::now();
        node.store.watch(hints.clone()).await;
        if began.elapsed() > LONGEST_WATCH_PAUSE {
            pauses = backoff.build();
        }
        sleep(pauses.next().unwrap_or(LONGEST_WATCH_PAUSE)).await;
    }
}

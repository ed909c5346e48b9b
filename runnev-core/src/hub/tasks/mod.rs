//! The work that a hub does in the background, for as long as it lives.

#[cfg(feature = "testing")]
pub(super) mod due;
mod relay;
mod sweeper;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::time::{Instant, sleep};

use super::commit::commit_until_closed;
use super::metrics;
use super::node::Node;
use crate::store::Hints;

const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A store that keeps failing is asked for hints no more often than this.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn start(node: &Arc<Node>) {
    // The committer is not cancelled with the others: it ends once the queue is closed and empty.
    let guard = StopOnDrop(Arc::clone(node));
    node.tasks.spawn(async move {
        commit_until_closed(&guard.0.committer).await;
        drop(guard);
    });
    let cache = Arc::clone(&node.cache);
    node.spawn(async move { cache.fresh.serve().await });
    node.spawn(poll(Arc::clone(node)));
    node.spawn(watch(Arc::clone(node)));
    node.spawn(follow_hints(Arc::clone(node)));
    node.spawn(sweeper::sweep_forever(Arc::clone(node)));
    node.spawn(check_clock(Arc::clone(node)));
    node.spawn(relay::relay_forever(Arc::clone(node)));
    node.spawn(drop_unused_streams(Arc::clone(node)));
}

/// If the hub's runtime ends before its handles do, their calls must fail and not wait forever.
struct StopOnDrop(Arc<Node>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.drain();
        self.0.stop();
        self.0.committer.queue.abandon();
    }
}

async fn drop_unused_streams(node: Arc<Node>) {
    loop {
        sleep(Duration::from_secs(1)).await;
        let cached_bytes = node.cache.drop_unused().await;
        metrics::memory(
            cached_bytes,
            node.committer.queue.bytes(),
            node.sending.used(),
        );
    }
}

async fn check_clock(node: Arc<Node>) {
    while node.config.time.is_checkable() {
        sleep(CLOCK_CHECK_INTERVAL).await;
        let _ = node.store.check_clock(&node.config.time).await;
    }
}

/// Finds the commits of other nodes whose hints were lost.
async fn poll(node: Arc<Node>) {
    loop {
        sleep(node.config.poll_interval).await;
        node.cache.refresh_all().await;
    }
}

async fn follow_hints(node: Arc<Node>) {
    loop {
        if let Some(streams) = node.cache.hinted_streams().await {
            node.cache.fresh.refresh(&streams).await;
            continue;
        }
        let began = Instant::now();
        node.cache.refresh_all().await;
        // A store that can only say "anything" says it at every commit of another node. Resting as
        // long as the refresh took keeps that from using more than half of the store's time.
        sleep(began.elapsed().min(node.config.poll_interval)).await;
    }
}

async fn watch(node: Arc<Node>) {
    // Weak, because a store may keep the hints, and the node keeps the store.
    let weak = Arc::downgrade(&node);
    let hints = Hints::new(move |hint| {
        if let Some(node) = weak.upgrade() {
            node.cache.hint(hint);
        }
    });
    loop {
        join(node.store.watch(hints.clone()), sleep(WATCH_INTERVAL)).await;
    }
}

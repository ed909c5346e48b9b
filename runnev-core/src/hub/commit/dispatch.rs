//! When a group starts.
//!
//! Groups run one after the other for as long as the store is quick, since that makes them largest.
//! Once a group takes longer, the next starts beside it in another lane.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep_until, timeout};

use super::committer::Committer;
use super::queue::Group;
use super::{basis, group};

/// How long a group runs before the next may start beside it.
const HEAD_START: Duration = Duration::from_millis(10);
/// A yield that takes this long has gathered enough, and more of them would only add to every wait.
const LONG_YIELD: Duration = Duration::from_millis(3);
/// How long a group may keep its lane while it only reads.
const READ_PATIENCE: Duration = Duration::from_millis(50);
/// How many groups may run beyond the lanes, and how many of those may have slow streams.
const MAX_READING_GROUPS: usize = 16;
const MAX_SLOW_GROUPS: usize = 8;

pub(crate) async fn commit_until_closed(committer: &Arc<Committer>) {
    let Committer { queue, lanes, .. } = &**committer;
    let mut groups = FuturesUnordered::new();
    let mut slow_groups = 0;
    // The end of the newest group's head start, while it runs.
    let mut not_before = None;
    let mut newest = 0u64;
    let mut gathers = true;
    loop {
        let has_room = groups.len() < lanes.count + MAX_READING_GROUPS;
        let with_slow = slow_groups < MAX_SLOW_GROUPS;
        // The lane comes first, so that requests go on gathering while every lane is busy.
        let next_lane = async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            queue.has_group(with_slow, gathers).await.then_some(())?;
            lanes.all.acquire().await.ok()
        };
        tokio::select! {
            biased;
            Some((number, was_slow)) = groups.next() => {
                slow_groups -= usize::from(was_slow);
                not_before = not_before.filter(|_| number != newest);
                // Callers that were just answered get to queue their next request, and so share a
                // commit. With a store that never has to wait, this task would otherwise never yield.
                let began = Instant::now();
                tokio::task::yield_now().await;
                gathers = began.elapsed() < LONG_YIELD;
            }
            lane = next_lane, if has_room => {
                let Some(lane) = lane else { return };
                let group = queue.take_group(committer.store.limits, with_slow);
                newest += 1;
                not_before = Some(Instant::now() + HEAD_START);
                slow_groups += usize::from(group.is_slow);
                let ended = (newest, group.is_slow);
                groups.push(read_and_commit(committer, group, lane).map(move |()| ended));
            }
        }
    }
}

async fn read_and_commit(committer: &Arc<Committer>, group: Group, lane: SemaphorePermit<'_>) {
    let mut reading = pin!(basis::read(committer, group.jobs));
    if !group.is_slow
        && let Ok(jobs) = timeout(READ_PATIENCE, &mut reading).await
    {
        return group::commit(committer, jobs).await;
    }
    drop(lane);
    let jobs = reading.await;
    if !jobs.is_empty() {
        let _lane = committer.lanes.acquire(group.is_slow).await;
        group::commit(committer, jobs).await;
    }
}

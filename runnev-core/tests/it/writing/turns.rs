//! Several nodes publish to one stream, and take turns at it.

use std::time::Duration;

use futures_util::future::join_all;
use runnev_core::testing::{Fault, Operation};
use tokio::time::{Instant, sleep};

use crate::support::{Rig, SECOND};

const COMMIT: Duration = Duration::from_millis(2);
const RUN: Duration = Duration::from_secs(4);
/// What a node has to itself.
const COMMITS_IN_A_RUN: u32 = (RUN.as_millis() / COMMIT.as_millis()) as u32;

#[derive(Debug, Default)]
struct Fared {
    publishes: u32,
    attempts: u32,
    longest_wait: Duration,
}

/// One node for each of `rests`, with one publisher that rests for so long after each answer.
async fn race(delay: fn(Duration) -> Fault, rests: &[Duration]) -> Vec<Fared> {
    // The pauses are random.
    fastrand::seed(1);
    let first = Rig::new();
    first.fill("a", 1).await;
    let began = Instant::now();
    let publish = async |rest: &Duration| {
        let (node, mut fared) = (first.second_node(), Fared::default());
        node.store.inject(Operation::Commit, delay(COMMIT));
        while began.elapsed() < RUN {
            let asked = Instant::now();
            node.stream("a").publish([1]).await.unwrap();
            fared.publishes += 1;
            fared.longest_wait = fared.longest_wait.max(asked.elapsed());
            if !rest.is_zero() {
                sleep(*rest).await;
            }
        }
        fared.attempts = node.store.calls(Operation::Commit) as u32;
        fared
    };
    join_all(rests.iter().map(publish)).await
}

#[tokio::test(start_paused = true)]
async fn two_busy_nodes_share_a_stream_evenly_and_waste_few_attempts() {
    for delay in [Fault::delay, Fault::delay_reply] {
        for node in race(delay, &[Duration::ZERO; 2]).await {
            assert!(node.publishes > COMMITS_IN_A_RUN * 2 / 5, "{node:?}");
            assert!(node.attempts < node.publishes * 3 / 2, "{node:?}");
            assert!(node.longest_wait < SECOND / 2, "{node:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn none_of_eight_busy_nodes_starves() {
    for delay in [Fault::delay, Fault::delay_reply] {
        for node in race(delay, &[Duration::ZERO; 8]).await {
            assert!(node.publishes > COMMITS_IN_A_RUN / 20, "{node:?}");
            assert!(node.longest_wait < SECOND, "{node:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_publishes_now_and_then_gets_in_and_costs_a_busy_one_little() {
    for delay in [Fault::delay, Fault::delay_reply] {
        let nodes = race(delay, &[Duration::ZERO, SECOND / 10]).await;
        assert!(nodes[0].publishes > COMMITS_IN_A_RUN * 2 / 3, "{nodes:?}");
        assert!(nodes[0].longest_wait <= 5 * COMMIT, "{nodes:?}");
        assert!(nodes[1].longest_wait < SECOND / 4, "{nodes:?}");
    }
}

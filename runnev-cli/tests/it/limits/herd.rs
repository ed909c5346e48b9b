//! Every subscriber comes back at once to a node that has just started, and has nothing cached.

use std::sync::Arc;
use std::time::Instant;

use runnev_core::testing::Operation;
use tokio::task::JoinSet;

use super::embedded::{Embedded, alone};
use crate::faults::wire::{Connection, Subscriber};

const SUBSCRIBERS: usize = 5000;
/// Each has missed between one batch and this many.
const BATCHES: usize = 20;

#[test]
#[ignore = "needs a hard limit of 11,000 open files"]
fn five_thousand_reconnects_share_a_handful_of_reads() {
    alone(async {
        let wanted = 2 * SUBSCRIBERS as u64 + 1000;
        assert!(rlimit::increase_nofile_limit(wanted).unwrap() >= wanted);
        let folder = tempfile::tempdir().unwrap();
        let old = Embedded::start(folder.path()).await;
        let (mut connection, mut log) = (Connection::open(&old.address).await, Vec::new());
        for key in 0..BATCHES {
            log.push(connection.publish("s", &key.to_string(), 100).await);
        }
        drop(old);

        let server = Embedded::start(folder.path()).await;
        let (log, mut herd, began) = (Arc::new(log), JoinSet::new(), Instant::now());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..SUBSCRIBERS {
            let (address, log) = (server.address.clone(), log.clone());
            let had = random.usize(..BATCHES);
            herd.spawn(async move {
                let mut subscriber = Subscriber::open(&address, "s", had as u64).await;
                subscriber.expect(&log[had..]).await;
                subscriber
            });
        }
        let _connected = herd.join_all().await;

        assert_eq!(server.hub.stats().subscriptions, SUBSCRIBERS);
        let [reads, states] = [Operation::Read, Operation::State].map(|of| server.store.calls(of));
        let time = began.elapsed();
        println!("{reads} reads of batches and {states} of the state, in {time:?}");
        assert!((1..=10).contains(&reads));
    });
}

//! Subscribers that stay connected and read nothing.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::usage::{MIB, Usage, scaled, volume};
use crate::faults::caps::{in_time, server};
use crate::faults::wire::{Connection, Subscriber};

const SUBSCRIBERS: usize = 50;
const BATCH_BYTES: usize = 50_000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn subscribers_that_never_read_cost_no_memory_and_lose_nothing() {
    in_time(async {
        // However slow the machine, they must not be dropped as stalled.
        let config = format!("cache_bytes = {}\nstall_timeout = '1h'", scaled(64 * MIB));
        let mut server = server().config(config).start().await;
        let usage = Usage::of(&mut server);
        let mut subscribers = Vec::new();
        for _ in 0..SUBSCRIBERS {
            subscribers.push(Subscriber::open(server.address(), "s", 0).await);
        }

        let mut connection = Connection::open(server.address()).await;
        let (mut log, mut peaks) = (Vec::new(), Vec::new());
        for _half in 0..2 {
            for _ in 0..volume() / BATCH_BYTES / 2 {
                let key = log.len().to_string();
                log.push(connection.publish("s", &key, BATCH_BYTES).await);
            }
            peaks.push(usage.peak());
        }

        let (log, mut readers) = (Arc::new(log), JoinSet::new());
        for mut subscriber in subscribers {
            let log = log.clone();
            readers.spawn(async move { subscriber.expect(&log).await });
        }
        readers.join_all().await;
        peaks.push(usage.peak());

        let mib: Vec<_> = peaks.iter().map(|bytes| bytes / MIB).collect();
        println!(
            "peak MiB halfway, after {} bytes, once read: {mib:?}",
            volume()
        );
        assert!(peaks[1] < peaks[0] + volume() / 4, "memory follows the log");
        assert!(peaks[2] < 200 * MIB);
    })
    .await;
}

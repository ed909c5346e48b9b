//! More publishes than the store takes. It is locked, so that this holds on any machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tokio::task::JoinSet;

use super::usage::{MIB, Usage, scaled, volume};
use crate::faults::caps::{in_time, server, until};
use crate::faults::locks::{PATIENT, lock};
use crate::faults::wire::{Batch, Connection, events};
use crate::support::{post_head, raw, until_closed};

const BATCH_BYTES: usize = 100_000;

#[derive(Default)]
struct Flood {
    refused: AtomicUsize,
    is_over: AtomicBool,
}

/// Sends one new batch after another, until one is taken or the flood is over.
async fn publish(mut connection: Connection, number: usize, flood: Arc<Flood>) -> Option<Batch> {
    for attempt in (0u64..).take_while(|_| !flood.is_over.load(Relaxed)) {
        let key = format!("{number}-{attempt}");
        let events = events(&key, BATCH_BYTES);
        let answer = connection.try_publish("s", &key, &events).await.unwrap();
        if answer.status != 503 {
            return Some(answer.batch(&events));
        }
        assert_eq!(answer.problem(), (503, "overloaded"));
        flood.refused.fetch_add(1, Relaxed);
    }
    None
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flood_gets_overloaded_and_not_a_growing_queue() {
    in_time(async {
        let queue_bytes = scaled(32 * MIB);
        let config = format!("queue_bytes = {queue_bytes}\n{PATIENT}");
        let mut server = server().config(config).start().await;
        let usage = Usage::of(&mut server);
        let mut connection = Connection::open(server.address()).await;
        let mut log = vec![connection.publish("s", "before", 0).await];

        let lock = lock(&server);
        let (flood, mut publishers) = (Arc::<Flood>::default(), JoinSet::new());
        let fitting = queue_bytes / BATCH_BYTES;
        for number in 0..fitting + 8 {
            let connection = Connection::open(server.address()).await;
            publishers.spawn(publish(connection, number, flood.clone()));
        }
        let refused = || flood.refused.load(Relaxed) * BATCH_BYTES;
        until(|| refused() >= volume() / 2).await;
        let halfway = usage.peak();
        until(|| refused() >= volume()).await;
        let peak = usage.peak();
        assert_eq!(connection.log("s").await, log, "reads go on");

        // Those who are not in the queue leave first, or they might get in.
        flood.is_over.store(true, Relaxed);
        while publishers.len() > fitting {
            assert_eq!(publishers.join_next().await.unwrap().unwrap(), None);
        }
        drop(lock);
        log.extend(publishers.join_all().await.into_iter().flatten());
        log.sort_by_key(|batch| batch.seq);
        let (taken, mib) = (log.len() - 1, [halfway / MIB, peak / MIB]);
        println!(
            "{taken} taken, {} bytes refused, peak MiB {mib:?}",
            refused()
        );
        assert!(taken > fitting / 2);
        assert!(peak < halfway + volume() / 4, "memory follows the flood");
        assert!(peak < 200 * MIB);
        log.push(connection.publish("s", "after", 0).await);
        assert!(
            connection.log("s").await == log,
            "a refused batch is stored"
        );
    })
    .await;
}

#[tokio::test]
async fn uploads_under_way_are_bounded_too() {
    in_time(async {
        let config = "queue_bytes = '4MiB'\nbody_timeout = '1h'";
        let mut server = server().config(config).start().await;
        let usage = Usage::of(&mut server);
        let (idle, sockets) = (usage.peak(), usage.sockets());

        let all_but_a_byte = post_head(MIB) + &" ".repeat(MIB - 1);
        let mut answers = JoinSet::new();
        for _ in 0..100 {
            let mut socket = raw(&server, &all_but_a_byte).await;
            answers.spawn(async move { until_closed(&mut socket).await });
        }
        for _ in 0..90 {
            let answer = answers.join_next().await.unwrap().unwrap();
            assert!(answer.contains(r#""code":"overloaded""#), "{answer}");
        }
        let grown = usage.peak().saturating_sub(idle) / MIB;
        println!("100 MiB of uploads took {grown} MiB");
        assert!(grown < 50);

        answers.shutdown().await;
        until(|| usage.sockets() == sockets).await;
        let mut connection = Connection::open(server.address()).await;
        assert_eq!(connection.publish("a", "after", 1_000_000).await.seq, 1);
    })
    .await;
}

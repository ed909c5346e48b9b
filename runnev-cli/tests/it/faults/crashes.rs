//! `kill -9` under load, alone on an SQLite file and beside a second process.

use std::sync::atomic::Ordering::Relaxed;

use runnev_testbed::server::Server;

use super::caps::{in_time, server, size};
use super::load::Load;
use super::wire::{Connection, Subscriber};

fn assert_intact(server: &Server) {
    let db = rusqlite::Connection::open(server.folder().join("runnev.db")).unwrap();
    let verdict = db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
    assert_eq!(verdict.unwrap(), "ok");
}

/// Neither of them polls, so only the store's hints tell one of the other's batches.
async fn two_on_one_file() -> [Server; 2] {
    let config = r#"poll_interval = "1h""#;
    let first = server().config(config).start().await;
    let store = format!("sqlite:{}", first.folder().join("runnev.db").display());
    [first, server().config(config).store(store).start().await]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kill_9_under_load_leaves_exactly_what_was_acknowledged() {
    in_time(async {
        let rounds = size("RUNNEV_TEST_KILLS", 20);
        let mut server = server().start().await;
        let load = Load::start(&[server.address()]);
        for _ in 0..rounds {
            load.advance(fastrand::usize(1..200)).await;
            server.restart().await;
        }
        load.advance(50).await;
        let counts = load.check().await;
        println!("{rounds} kills: {counts:?}");
        assert!(counts.resumed.load(Relaxed) > 0);
        assert_intact(&server);
    })
    .await;
}

#[tokio::test]
async fn two_processes_on_one_file_see_each_others_batches_and_keys() {
    in_time(async {
        let servers = two_on_one_file().await;
        let (mut connections, mut subscribers) = (Vec::new(), Vec::new());
        for server in &servers {
            connections.push(Connection::open(server.address()).await);
            subscribers.push(Subscriber::open(server.address(), "s", 0).await);
        }
        for turn in 0..10 {
            let key = turn.to_string();
            let batch = connections[turn % 2].publish("s", &key, 0).await;
            assert_eq!(batch.seq, turn as u64 + 1);
            let again = connections[1 - turn % 2].try_publish("s", &key, &batch.events);
            let again = again.await.unwrap();
            assert_eq!((again.status, &again.batch(&batch.events)), (200, &batch));
            for subscriber in &mut subscribers {
                assert_eq!(subscriber.next().await.as_ref(), Some(&batch));
            }
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_processes_on_one_file_lose_nothing_when_killed_in_turn() {
    in_time(async {
        let rounds = size("RUNNEV_TEST_KILLS", 20).div_ceil(2);
        let mut servers = two_on_one_file().await;
        let load = Load::start(&[servers[0].address(), servers[1].address()]);
        for round in 0..rounds {
            load.advance(fastrand::usize(1..200)).await;
            servers[round % 2].restart().await;
        }
        load.advance(50).await;
        println!("{rounds} kills: {:?}", load.check().await);
        assert_intact(&servers[0]);
    })
    .await;
}

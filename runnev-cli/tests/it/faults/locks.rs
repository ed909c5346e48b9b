//! Another process, the test's own, holds the database's write lock.

use std::pin::pin;
use std::time::Duration;

use runnev_testbed::server::Server;
use tokio::time::timeout;

use super::caps::{in_time, server};
use super::wire::{Connection, Subscriber, events};

/// Settings under which a publish waits for the lock for as long as a test may hold it.
pub(crate) const PATIENT: &str = "store_timeout = '1h'\nsqlite.lock_timeout = '1h'";

/// Holds the lock until it is dropped.
pub(crate) fn lock(server: &Server) -> rusqlite::Connection {
    let db = rusqlite::Connection::open(server.folder().join("runnev.db")).unwrap();
    db.execute_batch("BEGIN EXCLUSIVE").unwrap();
    db
}

#[tokio::test]
async fn a_long_lock_refuses_publishes_serves_reads_and_recovers() {
    in_time(async {
        let server = server().config("sqlite.lock_timeout = '100ms'");
        let server = server.start().await;
        let mut connection = Connection::open(server.address()).await;
        let mut log = vec![connection.publish("s", "before", 0).await];

        let lock = lock(&server);
        let events = events("refused", 0);
        let answer = connection.try_publish("s", "refused", &events).await;
        assert_eq!(answer.unwrap().problem(), (503, "store_unavailable"));
        server.await_log("locked by another connection", 1).await;
        assert_eq!(connection.log("s").await, log);
        let mut subscriber = Subscriber::open(server.address(), "s", 0).await;
        subscriber.expect(&log).await;

        drop(lock);
        log.push(connection.publish("s", "refused", 0).await);
        assert_eq!(log[1].seq, 2);
        assert_eq!(connection.log("s").await, log);
        subscriber.expect(&log[1..]).await;
    })
    .await;
}

#[tokio::test]
async fn a_short_lock_only_delays_a_publish_and_no_read() {
    in_time(async {
        let server = server().config(PATIENT).start().await;
        let mut publisher = Connection::open(server.address()).await;
        let mut reader = Connection::open(server.address()).await;
        let mut log = vec![publisher.publish("s", "before", 0).await];

        let lock = lock(&server);
        let mut delayed = pin!(publisher.publish("s", "delayed", 0));
        let pause = Duration::from_millis(300);
        assert!(timeout(pause, &mut delayed).await.is_err());
        assert_eq!(reader.log("s").await, log);

        drop(lock);
        log.push(delayed.await);
        assert_eq!(reader.log("s").await, log);
    })
    .await;
}

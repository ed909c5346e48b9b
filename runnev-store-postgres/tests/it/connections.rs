//! The store's own pool and the host's.

use std::convert::Infallible;
use std::sync::Arc;

use runnev_core::store::{Outcome, Store};
use runnev_store_postgres::PostgresStore;
use tokio_postgres::{Client, NoTls};

use crate::support::*;

const BLOCKED: &str = "pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'";

/// Drops a call for the state of `a` once it waits for a lock in the server.
async fn drop_a_blocked_call(store: &PostgresStore, observer: &Client) {
    let streams = [id("a")];
    let blocked = async || count(observer, BLOCKED).await == 1;
    tokio::select! {
        state = store.state(&streams) => panic!("it did not wait: {state:?}"),
        () = until("the call waits", blocked) => {}
    }
}

async fn lock_the_streams(url: &str) -> Client {
    let holder = host(url).await;
    let lock = holder.batch_execute("BEGIN; LOCK runnev_streams").await;
    lock.unwrap();
    holder
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_dropped_call_holds_up_no_other_and_is_cancelled() {
    let direct = database().await;
    for url in [direct.clone(), bounced(&direct).await] {
        let store = PostgresStore::builder(&url).max_connections(1);
        let store = store.connect().await.unwrap();
        let (holder, observer) = (lock_the_streams(&direct).await, host(&direct).await);
        drop_a_blocked_call(&store, &observer).await;

        let rows = tokio::time::timeout(SOON, store.outbox(1, 1)).await;
        assert_eq!(rows.unwrap().unwrap(), []);
        until("none waits", async || count(&observer, BLOCKED).await == 0).await;
        holder.batch_execute("COMMIT").await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_hosts_pool_gets_a_connection_back_only_when_it_is_idle() {
    let url = database().await;
    let manager = deadpool_postgres::Manager::new(url.parse().unwrap(), NoTls);
    let pool = deadpool_postgres::Pool::builder(manager).max_size(1);
    let pool = pool.build().unwrap();
    let lent = pool.clone();
    let store = PostgresStore::builder_on_pool(move || {
        let pool = lent.clone();
        async move { pool.get().await }
    });
    let store = store.connect().await.unwrap();
    apply(&store, append("a", 1)).await;

    let (holder, observer) = (lock_the_streams(&url).await, host(&url).await);
    drop_a_blocked_call(&store, &observer).await;
    assert_eq!(count(&observer, BLOCKED).await, 1);
    assert_eq!(pool.status().available, 0);
    holder.batch_execute("COMMIT").await.unwrap();
    assert_eq!(count(&pool.get().await.unwrap(), "runnev_batches").await, 1);

    pool.close();
    let outcomes = store.commit(vec![append("a", 2)]).await.unwrap();
    assert!(matches!(outcomes[..], [Outcome::Refused(_)]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_bare_client_serves_as_a_pool_and_a_listener_gives_it_hints() {
    let url = database().await;
    let client = Arc::new(host(&url).await);
    let lent = Arc::clone(&client);
    let get = move || std::future::ready(Ok::<_, Infallible>(Arc::clone(&lent)));
    let store = PostgresStore::builder_on_pool(get).listener_url(&url);
    let hub = runnev_core::Hub::builder(store.connect().await.unwrap());
    let hub = hub.poll_interval(NEVER).build();
    let mut items = follow(&hub, "a").await;
    until_listening(&client, 1).await;

    let other = hinted_hub(&url).await;
    other.stream("a").unwrap().publish([1]).await.unwrap();
    assert_eq!(next(&mut items).await, (1, "[1]".into()));
}

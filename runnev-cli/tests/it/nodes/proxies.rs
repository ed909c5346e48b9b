//! Two nodes behind a real proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use runnev_client::{Start, Stream};

use super::database::Database;
use super::load::Load;
use super::proxy::{Kind, Proxy};
use super::support::*;

macro_rules! behind_each_proxy {
    ($($scenario:ident),+) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs nginx"]
            async fn nginx() {
                super::$scenario(super::Kind::Nginx).await;
            }

            #[tokio::test]
            #[ignore = "needs Caddy"]
            async fn caddy() {
                super::$scenario(super::Kind::Caddy).await;
            }
        }
    )+};
}

behind_each_proxy!(
    a_batch_passes_at_once,
    keepalives_carry_an_idle_stream_past_the_read_timeout,
    a_rolling_restart_loses_nothing
);

/// A stream through `proxy`, and the count of its broken connections and other retries.
fn watched(proxy: &Proxy, name: &str) -> (Stream, Arc<AtomicUsize>) {
    let retries = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&retries);
    let client = client(&proxy.address).on_retry(move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    (client.build().unwrap().stream(name).unwrap(), retries)
}

/// Nothing follows a batch and no timer fires, so one that a buffer held would never arrive.
async fn a_batch_passes_at_once(kind: Kind) {
    let database = Database::sqlite().await;
    let nodes = database.nodes(2, "keepalive = '1h'").await;
    let proxy = Proxy::start(kind, &nodes, "1h").await;
    let name = "50%2F é?#;+";
    let (stream, retries) = watched(&proxy, name);
    let mut batches = stream.subscribe(Start::After(0));
    let nearly_the_largest = "x".repeat((1 << 20) - 100);
    for (seq, event) in (1..).zip(["first", "second", &nearly_the_largest, "last"]) {
        stream.publish([event]).await.unwrap();
        assert!(next(&mut batches).await == (seq, event.to_owned()));
    }
    assert_eq!(stream.metadata().await.unwrap().name(), name);
    assert_eq!(retries.load(Ordering::Relaxed), 0);
}

async fn keepalives_carry_an_idle_stream_past_the_read_timeout(kind: Kind) {
    let database = Database::sqlite().await;
    let lively = database.nodes(2, "keepalive = '100ms'").await;
    let silent = database.nodes(2, "keepalive = '1h'").await;
    let proxies = tokio::join!(
        Proxy::start(kind, &lively, "3s"),
        Proxy::start(kind, &silent, "3s")
    );
    let (stream, retries) = watched(&proxies.0, "orders");
    let mut batches = stream.subscribe(Start::After(0));
    orders(&lively[0]).publish(["before"]).await.unwrap();
    assert_eq!(next(&mut batches).await.0, 1);

    // A later subscriber that gets no keepalives shows that the timeout has passed, and that it cuts.
    let (control, cuts) = watched(&proxies.1, "orders");
    let mut control = control.subscribe(Start::Head);
    tokio::select! {
        batch = next(&mut control) => panic!("nothing was published: {batch:?}"),
        () = until("it is cut", async || cuts.load(Ordering::Relaxed) > 0) => {}
    }
    orders(&lively[0]).publish(["after"]).await.unwrap();
    assert_eq!(next(&mut batches).await.0, 2);
    assert_eq!(retries.load(Ordering::Relaxed), 0);
}

async fn a_rolling_restart_loses_nothing(kind: Kind) {
    let database = Database::sqlite().await;
    let mut nodes = database.nodes(2, "").await;
    let proxy = Proxy::start(kind, &nodes, "90s").await;
    let load = Load::new([proxy.address.as_str()]);
    load.run(async {
        for node in [0, 1, 0, 1] {
            load.progress(20).await;
            assert!(nodes[node].stop().await.success());
            load.progress(20).await;
            nodes[node].restart().await;
        }
        load.progress(20).await;
    })
    .await;
    assert_eq!(load.refused_subscriptions(), 0);
}

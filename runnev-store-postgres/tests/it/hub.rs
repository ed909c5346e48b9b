//! Several nodes on one database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use runnev_core::Hub;
use runnev_core::store::{Hint, Hints, Store};
use runnev_store_postgres::PostgresStore;
use runnev_testbed::postgres::{Postgres, psql};
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn three_nodes_write_one_log_and_each_sees_all_of_it() {
    let url = database().await;
    let behind = PostgresStore::builder(bounced(&url).await).listener_url(&url);
    let behind = Hub::builder(behind.connect().await.unwrap()).poll_interval(NEVER);
    let hubs = [
        hinted_hub(&url).await,
        hinted_hub(&url).await,
        behind.build(),
    ];
    let followers = join_all(hubs.iter().map(|hub| follow(hub, "log"))).await;

    let write = async |writer: usize| {
        let stream = hubs[writer % 3].stream("log").unwrap();
        let mut answered = Vec::new();
        for key in (0..30).map(|n| format!("{writer}-{n}")) {
            let receipt = stream.publish([&key]).idempotency_key(&key).await.unwrap();
            answered.push((receipt.seq(), format!("[{key:?}]")));
        }
        answered
    };
    let mut log = join_all((0..6).map(write)).await.concat();
    log.sort();
    assert!(log.iter().map(|batch| batch.0).eq(1..=180));
    for mut items in followers {
        for batch in &log {
            assert_eq!(&next(&mut items).await, batch);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_handle_hears_others_and_not_itself() {
    let url = database().await;
    let (ours, theirs) = (open(&url).await, open(&url).await);
    let (send, mut hints) = mpsc::unbounded_channel();
    let test = async {
        assert_eq!(hints.recv().await, Some(Hint::Anything));
        // Notifications arrive in the order of their commits, and this one has been sent.
        apply(&ours, append("ours", 1)).await;
        let sent = "pg_stat_activity WHERE datname = current_database() AND state = 'idle'
                    AND query LIKE 'SELECT pg_notify%'";
        let host = host(&url).await;
        until("it is sent", async || count(&host, sent).await > 0).await;
        apply(&theirs, append("theirs", 1)).await;
        assert_eq!(hints.recv().await, Some(Hint::Stream(id("theirs"))));

        let crowd = (0..4100).map(|name| append(&name.to_string(), 1));
        theirs.commit(crowd.collect()).await.unwrap();
        assert_eq!(hints.recv().await, Some(Hint::Anything));
    };
    tokio::select! {
        end = ours.watch(Hints::new(move |hint| _ = send.send(hint))) => panic!("{end:?}"),
        done = tokio::time::timeout(SOON, test) => done.unwrap(),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_hubs_on_one_handle_hear_each_other() {
    let url = database().await;
    let store = Arc::new(open(&url).await);
    let hubs = [(); 2].map(|()| {
        Hub::builder(Arc::clone(&store))
            .poll_interval(NEVER)
            .build()
    });
    until_listening(&host(&url).await, 2).await;
    let mut items = follow(&hubs[1], "a").await;
    for seq in 1..=3 {
        hubs[0].stream("a").unwrap().publish([seq]).await.unwrap();
        assert_eq!(next(&mut items).await.0, seq);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_the_hint_connection_cut_a_batch_arrives_within_two_seconds() {
    let url = database().await;
    psql(&url, "CREATE ROLE ear LOGIN PASSWORD 'sesame-4f9c'").await;
    let store = PostgresStore::builder(&url).listener_url(url.replace("runnev:", "ear:"));
    let (reader, host) = (Hub::new(store.connect().await.unwrap()), host(&url).await);
    let mut items = follow(&reader, "a").await;
    until_listening(&host, 1).await;
    let cut = "ALTER ROLE ear NOLOGIN;
               SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ear'";
    psql(&url, cut).await;
    until_listening(&host, 0).await;

    // A loaded machine may stall once or twice, but each batch must arrive.
    let (writer, mut delays) = (hinted_hub(&url).await, Vec::new());
    while delays
        .last()
        .is_none_or(|&last| last > Duration::from_secs(2))
    {
        assert!(delays.len() < 3, "{delays:?}");
        let receipt = writer.stream("a").unwrap().publish([1]).await.unwrap();
        let published = Instant::now();
        assert_eq!(next(&mut items).await.0, receipt.seq());
        delays.push(published.elapsed());
    }
    psql(&url, "ALTER ROLE ear LOGIN").await;
    until_listening(&host, 2).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn behind_pgbouncer_without_a_listener_the_poll_delivers() {
    let url = bounced(&database().await).await;
    let builders = [
        PostgresStore::builder(&url).poll_only(),
        PostgresStore::builder(format!("{url}?pgbouncer=true")),
        PostgresStore::builder(&url),
    ];
    let mut nodes = Vec::new();
    for builder in builders {
        let hub = Hub::builder(builder.connect().await.unwrap());
        let hub = hub.poll_interval(Duration::from_millis(50)).build();
        nodes.push((follow(&hub, "a").await, hub));
    }
    for (seq, writer) in (1..=6).zip([0, 1, 2, 0, 1, 2]) {
        let stream = nodes[writer].1.stream("a").unwrap();
        stream.publish([seq]).await.unwrap();
        for (items, _) in &mut nodes {
            assert_eq!(next(items).await, (seq, format!("[{seq}]")));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn ten_thousand_idle_streams_cost_a_few_statements_a_second() {
    let (postgres, url) = (Postgres::shared().await, database().await);
    let logged = "options=-clog_statement%3Dall%20-clog_parameter_max_length%3D0";
    let hub = Hub::new(open(&format!("{url}?{logged}")).await);
    let names = Vec::from_iter((0..10_000).map(|name| name.to_string()));
    let mut followers = Vec::new();
    for names in names.chunks(1000) {
        let publishes = names
            .iter()
            .map(|name| hub.stream(name).unwrap().publish([1]));
        for receipt in join_all(publishes.map(IntoFuture::into_future)).await {
            receipt.unwrap();
        }
        let streams = Vec::from_iter(names.iter().map(|name| hub.stream(name).unwrap()));
        let head = streams
            .iter()
            .map(|it| it.subscribe(runnev_core::Start::Head));
        followers.extend(join_all(head.map(IntoFuture::into_future)).await);
    }
    assert!(followers.iter().all(Result::is_ok));

    let mark = format!("\n{} LOG:", name_of(&url));
    let statements = || postgres.log().matches(&mark).count();
    let (began, before) = (Instant::now(), statements());
    until("it has polled", async || statements() >= before + 12).await;
    // Four statements a poll, and twelve can span as few as three polls.
    assert!(
        began.elapsed() > Duration::from_millis(1500),
        "{:?}",
        began.elapsed()
    );
}

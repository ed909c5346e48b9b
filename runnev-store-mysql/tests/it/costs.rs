//! What a call costs the server does not grow with the tables.

use runnev_core::store::{Bound, Hint, Hints, Listing, Range, Store};
use runnev_core::{MAX_SEQ, Name, Timestamp};
use tokio::sync::mpsc;

use crate::support::*;

on_both!(no_call_scans_a_long_stream_or_a_full_outbox);

/// A stream of 10,000 batches, of which half await a trim, and as many streams and outbox rows.
const FILL: &str = "CREATE TABLE digits (n INT);
    INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE numbers SELECT 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n
        FROM digits a, digits b, digits c, digits d;
    INSERT INTO runnev_streams VALUES ('default/a', 10000, 10000, 5000, FALSE, NULL, '');
    INSERT INTO runnev_streams SELECT CONCAT('default/', n), 1, 0, 0, FALSE, n, '' FROM numbers;
    INSERT INTO runnev_batches SELECT 'default/a', n, 0, n, 3, x'0100030000', '[1]' FROM numbers;
    INSERT INTO runnev_keys SELECT 'default/a', n, n FROM numbers;
    INSERT INTO runnev_outbox (stream, events) SELECT 'a', '[1]' FROM numbers;
    ANALYZE TABLE runnev_streams, runnev_batches, runnev_keys, runnev_outbox";

async fn rows_read(url: &str) -> usize {
    // The others count scans of temporary tables too, such as the one that answers this question.
    let counters = "SHOW GLOBAL STATUS
        WHERE Variable_name IN ('Handler_read_key', 'Handler_read_next', 'Handler_read_prev')";
    let counters = sql(url, counters).await;
    let count = |line: &str| line.split_once('|').unwrap().1.parse::<usize>().unwrap();
    counters.lines().map(count).sum()
}

async fn is_cheap<T>(url: &str, what: &str, call: impl Future<Output = T>) -> T {
    let before = rows_read(url).await;
    let answer = call.await;
    let rows = rows_read(url).await - before;
    assert!(rows < 2000, "{what} read {rows} rows");
    answer
}

async fn no_call_scans_a_long_stream_or_a_full_outbox(flavor: Flavor) {
    // The counters are the whole server's.
    let server = Mysql::start(flavor).await;
    let url = &server.url();
    let store = open(url).await;
    sql(url, FILL).await;

    let a = id("a");
    for (from, first) in [
        (Bound::After(0), 5001),
        (Bound::After(9900), 9901),
        (Bound::Before(MAX_SEQ + 1), 10_000),
        (Bound::Before(5003), 5002),
    ] {
        let read = store.read(&a, Range::new(from, 10, 999));
        let slice = is_cheap(url, &format!("{from:?}"), read).await;
        assert_eq!(slice.unwrap().records[0].seq, first);
    }
    let calls = async {
        store.find_keys(&[(id("a"), "7000".into())]).await.unwrap();
        store.due(Timestamp::from_millis(9000), 10).await.unwrap();
        store.scan(Some("default/5"), 10).await.unwrap();
        let mut listing = Listing::new(Name::default_project(), 10);
        listing.after = Name::new("5").ok();
        store.list(&listing).await.unwrap();
        let mut relayed = append("a", 10_001);
        relayed.receipts = vec![5000];
        apply(&store, relayed).await;
    };
    is_cheap(url, "a look-up or a commit", calls).await;
    sql(
        url,
        "UPDATE runnev_streams SET floor = 5 WHERE stream = 'default/a'",
    )
    .await;
    is_cheap(url, "a short trim", store.trim(&a)).await.unwrap();
    let rows = is_cheap(url, "outbox", store.outbox(10, 999)).await;
    assert_eq!(rows.unwrap().len(), 10);

    let (send, mut hints) = mpsc::unbounded_channel();
    let first_look = async {
        tokio::select! {
            end = store.watch(Hints::new(move |hint| _ = send.send(hint))) => panic!("{end:?}"),
            () = async { while hints.recv().await != Some(Hint::Outbox) {} } => {}
        }
    };
    is_cheap(url, "watch", first_look).await;
}

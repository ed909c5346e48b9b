//! Clients of the nodes, and waiting for what they get.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use runnev_client::{Batch, Client, ClientBuilder, Stream, Subscription};
use runnev_testbed::server::{KEY, Server};

/// Long enough for a loaded machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(50);

/// A client of `HOST:PORT` that is quick to retry.
pub(super) fn client(address: &str) -> ClientBuilder {
    Client::builder(format!("http://{address}/v1"))
        .credential(KEY)
        .retry_delay(Duration::from_millis(5))
        .idle_timeout(PATIENCE * 2)
}

/// The stream `orders`, through `node`.
pub(super) fn orders(node: &Server) -> Stream {
    let client = client(node.address()).build().unwrap();
    client.stream("orders").unwrap()
}

pub(super) async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| panic!("waited in vain until {what}"))
}

pub(super) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A batch's sequence, and its one event.
pub(super) type Entry = (u64, String);

pub(super) fn entry(batch: &Batch) -> Entry {
    let [event] = batch.events() else {
        panic!("not one event: {batch:?}");
    };
    (batch.seq(), event.parse().unwrap())
}

pub(super) async fn next(batches: &mut Subscription<Batch>) -> Entry {
    let batch = soon("a batch comes", batches.next()).await;
    entry(&batch.expect("the stream has ended").unwrap())
}

/// All that is stored. Unlike a subscription, this would show a repeat.
pub(super) async fn history(stream: &Stream) -> Vec<Entry> {
    let (mut log, mut cursor) = (Vec::new(), 0);
    loop {
        let page = stream.history().start(runnev_client::Start::After(cursor));
        let page = page.limit(1000).await.unwrap();
        log.extend(page.batches().iter().map(entry));
        cursor = page.cursor();
        if !page.has_more() {
            return log;
        }
    }
}

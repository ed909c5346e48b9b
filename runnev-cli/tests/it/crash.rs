//! The promise itself: `kill -9` in the middle of publishing loses nothing that was acknowledged.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::BodyExt;
use runnev_testbed::server::KEY;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::support::{Frames, head, runnev, soon, subscription, try_send};

const WRITERS: u64 = 4;
const BATCHES_EACH: u64 = 100;

/// Publishes until it is acknowledged, and returns the sequence.
async fn publish_surely(address: &str, key: &str, events: &Value) -> u64 {
    loop {
        let head = head("POST /v1/streams/a/batches", KEY).header("idempotency-key", key);
        if let Ok(answer) = try_send(address, head, &events.to_string()).await
            && let Ok(body) = answer.into_body().collect().await
        {
            let receipt: Value = serde_json::from_slice(&body.to_bytes()).unwrap();
            return receipt["seq"]
                .as_u64()
                .unwrap_or_else(|| panic!("{receipt}"));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_subscriber_resumes_across_kills_with_every_acknowledged_batch() {
    let mut server = runnev().start().await;
    let path = "/v1/streams/a?start=oldest";
    let mut frames = Frames::open(&server, subscription(path, KEY)).await;
    let mut writers = JoinSet::new();
    for writer in 0..WRITERS {
        let address = server.address().to_owned();
        writers.spawn(async move {
            let mut acknowledged = Vec::new();
            for number in 0..BATCHES_EACH {
                let events = json!([{"writer": writer, "number": number}]);
                let key = format!("{writer}-{number}");
                acknowledged.push((publish_surely(&address, &key, &events).await, events));
            }
            acknowledged
        });
    }

    let mut received: Vec<(u64, Value)> = Vec::new();
    while (received.len() as u64) < WRITERS * BATCHES_EACH {
        let Some(batch) = frames.next_batch().await else {
            let resume =
                subscription(path, KEY).header("last-event-id", received.last().unwrap().0);
            frames = Frames::open(&server, resume).await;
            continue;
        };
        received.push((batch["seq"].as_u64().unwrap(), batch["events"].clone()));
        if [50, 200].contains(&received.len()) {
            server.restart().await;
        }
    }
    let acknowledged: BTreeMap<_, _> = soon(writers.join_all())
        .await
        .into_iter()
        .flatten()
        .collect();
    assert!(acknowledged.keys().copied().eq(1..=WRITERS * BATCHES_EACH));
    assert_eq!(received, Vec::from_iter(acknowledged));
}

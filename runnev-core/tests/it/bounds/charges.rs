//! What a request is charged is near what it costs, whatever shape its text has.

use futures_util::future::join_all;
use runnev_core::testing::Operation;
use serde_json::{Value, json};

use crate::support::{Answer, Rig};

async fn subscribe(rig: &Rig, entries: impl Iterator<Item = Value>) -> Answer {
    let list = json!({"streams": Value::from_iter(entries)}).to_string();
    (rig.send("POST /subscribe", &[("authorization", "Bearer x")], &list)).await
}

#[tokio::test(start_paused = true)]
async fn commas_inside_an_event_reserve_no_room_for_events() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(8 << 20));
    for _ in 0..3 {
        let large = ["x".repeat(900_000)];
        rig.stream("page").publish(large).await.unwrap();
    }
    let _unread = rig.send("GET /streams/page/batches", &[], "").await;
    rig.stream("s").publish([vec![0; 150_000]]).await.unwrap();
    let mut answer = rig.follow("/streams/s?cursor=0&format=events", "").await;
    assert!(answer.text().await.len() > 300_000);
}

#[tokio::test(start_paused = true)]
async fn a_path_of_many_names_holds_no_more_than_its_text() {
    let rig = Rig::new();
    let entry = json!({"name": "s", "where": {["a"; 30_000].join("."): 1}});
    let _open = subscribe(&rig, [entry].into_iter()).await;
    assert_eq!(rig.hub.stats().subscriptions, 30);
}

#[tokio::test(start_paused = true)]
async fn a_long_query_string_opens_fewer_entries_in_each_turn() {
    let streams = String::from_iter((0..32).map(|n| format!("stream={n}&")));
    for (padding, reads) in [(0, 1..=2), (15_000, 16..=16)] {
        let rig = Rig::new();
        let target = format!("/subscribe?{streams}{}", "a=1&".repeat(padding));
        assert_eq!(rig.follow(&target, "").await.status, 200);
        assert!(reads.contains(&rig.store.calls(Operation::State)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_filters_of_a_list_count_while_it_waits_to_be_opened() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(4 << 20));
    let entry = |n: usize| json!({"name": n.to_string(), "where": {"a": 1}});
    let mut served = 0;
    for mut answer in join_all((0..20).map(|_| subscribe(&rig, (0..1000).map(entry)))).await {
        served += usize::from(!answer.text().await.contains(": unavailable overloaded"));
    }
    assert!((1..10).contains(&served), "{served}");
    assert_eq!(rig.hub.stats().send_buffer_bytes, 0);
}

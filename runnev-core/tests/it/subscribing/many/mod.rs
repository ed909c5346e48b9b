//! Many streams on one connection.

mod cuts;
mod own_route;

use futures_util::StreamExt;
use http::Request;
use http_body_util::BodyExt;
use runnev_core::access::{Action, AllowAll, Grant, Key, Keys};
use runnev_core::http::Api;
use runnev_core::testing::{Fault, Operation};
use runnev_core::{Item, Merged, Pattern, Settings, Start};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{Answer, Rig, SECOND, frames};

async fn post(rig: &Rig, streams: Value) -> Answer {
    let headers = [
        ("content-type", "application/json"),
        ("authorization", "Bearer k"),
    ];
    let body = json!({ "streams": streams }).to_string();
    rig.send("POST /subscribe", &headers, &body).await
}

/// Each message as `LABEL EVENT DETAIL`.
pub(crate) fn told(text: &str) -> Vec<String> {
    let tell = |frame: crate::support::Frame| {
        let data: Value = serde_json::from_str(&frame.data?).unwrap();
        let mut details = ["state", "seq", "code", "reason", "cursor"].into_iter();
        let detail = details
            .find_map(|name| data.get(name))
            .unwrap_or(&Value::Null);
        let label = data["stream"].as_str().unwrap_or("-");
        Some(format!("{label} {} {detail}", frame.event?).replace('"', ""))
    };
    frames(text).into_iter().filter_map(tell).collect()
}

fn of<'a>(label: &str, told: &'a [String]) -> Vec<&'a str> {
    let own = told
        .iter()
        .filter_map(|it| it.strip_prefix(label)?.strip_prefix(' '));
    own.collect()
}

#[tokio::test(start_paused = true)]
async fn frames_have_the_label_first_and_a_post_gets_no_ids() {
    let rig = Rig::new();
    rig.fill("s", 1).await;
    let mut answer = post(
        &rig,
        json!([{"name": "s", "as": "\"\n\u{2028}", "cursor": 0}]),
    )
    .await;
    let expected = r#": runnev

event: position
data: {"stream":"\"\n\u2028","cursor":0}

event: batch
data: {"stream":"\"\n\u2028","seq":1,"ts":"2026-01-01T00:00:00.000Z","events":[1]}

"#;
    assert_eq!(answer.text().await, expected);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_cannot_be_served_is_refused_and_the_others_go_on() {
    let rig = Rig::new();
    let grant = Grant::new([Pattern::prefix("s").unwrap()], [Action::Read]);
    let api = Api::builder(rig.hub.clone(), Keys::new([Key::new("k", grant)]));
    let rig = Rig {
        api: api.max_subscriptions_per_credential(3).build(),
        ..rig
    };
    rig.fill("s", 1).await;
    let streams = json!([
        {"name": "other"},
        {"name": "s", "as": "ahead", "cursor": 9, "on_gap": "fail"},
        {"name": "s2", "as": "missing", "must_exist": true},
        {"name": "s", "as": "wrong", "cursor": 1, "cursor_ts": "2020-01-01T00:00:00Z"},
        {"name": "s", "as": "fourth"},
    ]);
    let mut answer = post(&rig, streams).await;
    let told = told(&answer.text().await);
    assert_eq!(of("other", &told), ["refused forbidden"]);
    assert_eq!(of("ahead", &told), ["refused cursor_ahead"]);
    assert_eq!(of("missing", &told), ["refused stream_not_found"]);
    assert_eq!(of("wrong", &told), ["gap ahead", "batch 1"]);
    assert_eq!(of("fourth", &told), ["refused too_many_subscriptions"]);
    assert_eq!(
        (answer.has_ended, rig.hub.stats().subscriptions),
        (false, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_entry_over_the_quota_is_tried_again_when_an_event_source_reconnects() {
    let rig = Rig::new();
    let api = Api::builder(rig.hub.clone(), Keys::new([Key::new("k", Grant::all())]));
    let api = api.max_subscriptions_per_credential(1).build();
    let rig = Rig { api, ..rig };
    rig.fill("a", 1).await;
    rig.fill("b", 1).await;
    rig.stream("a").close().await.unwrap();
    let follow = async |id: &str| {
        let headers = [("authorization", "Bearer k"), ("last-event-id", id)];
        let line = "GET /subscribe?stream=a&stream=b&start=oldest";
        rig.send(line, &headers, "").await.text().await
    };
    let first = follow("").await;
    assert_eq!(of("b", &told(&first)), ["refused too_many_subscriptions"]);
    let id = frames(&first).into_iter().rev().find_map(|frame| frame.id);
    let second = told(&follow(&id.unwrap()).await);
    assert_eq!(second, ["b position 0", "b batch 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_moves_on_while_live_entries_have_more_to_filter_than_they_can() {
    let rig = Rig::new();
    let large = "x".repeat(30_000);
    for _ in 0..5 {
        rig.stream("old").publish([&large]).await.unwrap();
    }
    let live =
        (0..200).map(|n| json!({"name": "s", "as": n.to_string(), "where": {n.to_string(): [1]}}));
    let streams = live.chain([json!({"name": "old", "cursor": 0})]);
    let mut body = post(&rig, streams.collect()).await;
    let keeps_publishing = async {
        for _ in 0..2000 {
            rig.stream("s")
                .publish([json!({"a": &large[..9000]})])
                .await
                .unwrap();
        }
    };
    let replay = async {
        let mut text = String::new();
        while !text.contains(r#""stream":"old","seq":5"#) {
            text += &body.next_text().await;
        }
    };
    tokio::select! {
        () = keeps_publishing => panic!("the replay did not finish"),
        () = replay => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_malformed_or_overlong_request_is_refused_whole() {
    let rig = Rig::new();
    let many = |count| Vec::from_iter((0..count).map(|n| json!({ "name": format!("s{n}") })));
    for (streams, code) in [
        (json!(many(1001)), "invalid_request"),
        (json!([{"name": "s"}, {"name": "s"}]), "invalid_request"),
        (json!([{"name": "s", "were": {}}]), "invalid_request"),
        (
            json!([{"name": "s", "as": "x".repeat(256)}]),
            "invalid_request",
        ),
        (json!([{"name": "s", "cursor": 1.5}]), "invalid_cursor"),
    ] {
        assert_eq!(
            post(&rig, streams).await.problem().await,
            (400, code.into())
        );
    }
    let query = |count| String::from_iter((0..count).map(|n| format!("stream=s{n}&")));
    let get = async |count, id| {
        rig.follow(&format!("/subscribe?{}", query(count)), id)
            .await
            .status
    };
    assert_eq!(
        [get(50, "").await, get(51, "").await, get(0, "").await],
        [200, 400, 400]
    );
    for id in ["7", "c7", "m_", "m_123", "m_0123456789abq", "mm"] {
        assert_eq!(get(1, id).await, 400, "{id}");
    }
    let all_refused = rig.follow("/subscribe?stream=a/b&start=x", "").await;
    assert_eq!(all_refused.problem().await, (400, "invalid_cursor".into()));
    let with_cursor = rig.follow("/subscribe?stream=s&cursor=oldest", "").await;
    assert_eq!(with_cursor.problem().await, (400, "invalid_request".into()));

    let before = rig.store.calls(Operation::State);
    assert_eq!(
        told(&post(&rig, json!(many(1000))).await.text().await).len(),
        1000
    );
    assert_eq!(rig.store.calls(Operation::State) - before, 32);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_does_not_hold_up_a_live_batch() {
    let rig = Rig::new();
    for _ in 0..20 {
        rig.stream("old")
            .publish(["x".repeat(40_000)])
            .await
            .unwrap();
    }
    let mut streams =
        Vec::from_iter((0..30).map(|n| json!({"name": "old", "as": n.to_string(), "cursor": 0})));
    streams.push(json!({"name": "live"}));
    let request = Request::post("/subscribe").header("content-type", "application/json");
    let request = request.body(json!({ "streams": streams }).to_string());
    let mut body = rig.api.handle(request.unwrap()).await.into_body();
    let mut bytes_until = async |wanted: &str| {
        let mut text = Vec::new();
        while !String::from_utf8_lossy(&text).contains(wanted) {
            text.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
        }
        text.len()
    };
    bytes_until(r#""stream":"0","seq":3"#).await;
    rig.stream("live").publish([1]).await.unwrap();
    let waited = bytes_until(r#""stream":"live","seq":1"#).await;
    // One batch for each of the jobs that the connection may have.
    assert!(waited < 3 * 41_000, "{waited} bytes of backlog came first");
}

#[tokio::test(start_paused = true)]
async fn few_entries_wait_for_the_store_at_once_and_all_are_served() {
    let rig = Rig::with(|hub| hub.cache_bytes(0));
    let mut streams = Vec::new();
    for name in (0..40).map(|n| format!("s{n}")) {
        rig.fill(&name, 2).await;
        streams.push(json!({"name": name, "cursor": 0}));
    }
    rig.store.inject(Operation::Read, Fault::hang());
    let mut answer = post(&rig, json!(streams)).await;
    answer.text().await;
    assert!(rig.store.calls(Operation::Read) <= 6);
    rig.store.heal();
    let told = told(&answer.text_for(SECOND).await);
    assert_eq!(told.iter().filter(|it| it.contains("batch")).count(), 80);
}

#[tokio::test(start_paused = true)]
async fn a_filtered_entry_gets_its_position_while_another_is_busy() {
    let rig = Rig::new();
    let streams =
        json!([{"name": "s", "as": "all"}, {"name": "s", "as": "none", "where": {"a": [1]}}]);
    let (mut answer, mut text) = (post(&rig, streams).await, String::new());
    for _ in 0..4 {
        rig.fill("s", 1).await;
        text += &answer.text_for(6 * SECOND).await;
    }
    assert_eq!(of("none", &told(&text)), ["position 0", "position 4"]);
}

#[tokio::test(start_paused = true)]
async fn a_gap_concerns_one_entry_and_trouble_the_whole_connection() {
    let rig = Rig::new();
    let mut answer = rig
        .follow("/subscribe?stream=a&stream=b&heartbeat=true", "")
        .await;
    answer.text().await;
    rig.stream("a")
        .configure(Settings::new().with_max_batches(1))
        .await
        .unwrap();
    rig.fill("a", 3).await;
    rig.fill("b", 1).await;
    sleep(5 * SECOND).await;
    let told = told(&answer.text_for(16 * SECOND).await);
    assert_eq!(of("a", &told), ["gap expired", "batch 3"]);
    assert_eq!(of("b", &told), ["batch 1"]);
    assert_eq!(of("-", &told), ["heartbeat null"]);

    rig.store.go_down();
    let text = rig.follow("/subscribe?stream=a", "").await.text().await;
    assert!(
        text.contains(": unavailable store_unavailable\n\nretry: "),
        "{text}"
    );
    rig.hub.drain();
    assert!(answer.text().await.starts_with("retry: ") && answer.has_ended);
}

#[tokio::test(start_paused = true)]
async fn the_apis_limit_on_entries_can_be_set() {
    let rig = Rig::new();
    let api = Api::builder(rig.hub.clone(), AllowAll).max_streams_per_connection(1);
    let rig = Rig {
        api: api.build(),
        ..rig
    };
    assert_eq!(
        rig.follow("/subscribe?stream=a&stream=a", "").await.status,
        200
    );
    assert_eq!(
        rig.follow("/subscribe?stream=a&stream=b", "").await.status,
        400
    );
}

#[tokio::test(start_paused = true)]
async fn rust_subscriptions_merge_and_can_come_and_go() {
    let rig = Rig::new();
    let mut merged = Merged::new();
    for name in ["a", "b"] {
        merged.insert(name, rig.stream(name).subscribe(Start::Head).await.unwrap());
    }
    for name in ["b", "a"] {
        rig.fill(name, 1).await;
        let (label, item) = merged.next().await.unwrap();
        assert!(label == name && matches!(item, Ok(Item::Batch(_))));
    }
    assert_eq!(merged.remove(&"a").unwrap().checkpoint().seq(), 1);
    rig.fill("a", 1).await;
    rig.stream("b").close().await.unwrap();
    assert!(matches!(merged.next().await, Some(("b", Ok(Item::End(_))))));
    assert!(merged.next().await.is_none());
}

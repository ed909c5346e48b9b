//! Responses that wait to be sent share one budget.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Version};
use http_body_util::BodyExt;
use runnev_core::access::AllowAll;
use runnev_core::http::Api;
use runnev_core::http::{Body, Feed, Subscribe, SubscribeBuilder};
use runnev_core::testing::{Fault, Operation};
use runnev_core::{Error, ErrorKind, Message, Start};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::support::{Answer, Rig, SECOND, frames};

const BUDGET: usize = 1 << 20;
/// Too large for the quarter of the budget that servers get without a copy.
const BATCH_BYTES: usize = 300_000;

/// The stream `s` has a large batch in each of the projects `a` and `b`.
async fn rig() -> Rig {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(BUDGET));
    for project in ["a", "b", "default"] {
        publish(&rig, project, "s", BATCH_BYTES).await;
    }
    let feed = Feed::new("rows").unwrap().stream("s").unwrap();
    let api = Api::builder(rig.hub.clone(), AllowAll).feed(feed).build();
    Rig { api, ..rig }
}

async fn publish(rig: &Rig, project: &str, name: &str, bytes: usize) {
    let stream = rig.hub.project(project).unwrap().stream(name).unwrap();
    stream.publish(["x".repeat(bytes)]).await.unwrap();
}

async fn get_over(rig: &Rig, version: Version, project: &str, target: &str) -> Body {
    let request = Request::get(target)
        .version(version)
        .header("accept", "text/event-stream")
        .header("x-project-id", project);
    let answer = rig.api.handle(request.body(String::new()).unwrap()).await;
    assert_eq!(answer.status(), 200, "{target}");
    answer.into_body()
}

async fn get(rig: &Rig, project: &str, target: &str) -> Body {
    get_over(rig, Version::HTTP_11, project, target).await
}

/// Takes up to `count` frames and keeps them, as a server does for a peer that is not reading.
async fn take(body: &mut Body, count: usize) -> Vec<Bytes> {
    let mut taken = Vec::new();
    while taken.len() < count
        && let Ok(Some(frame)) = tokio::time::timeout(SECOND / 100, body.frame()).await
    {
        taken.push(frame.unwrap().into_data().unwrap());
    }
    taken
}

async fn whole(body: Body) -> Result<Value, Error> {
    let bytes = body.collect().await?.to_bytes();
    Ok(serde_json::from_slice(&bytes).unwrap())
}

fn own_route(rig: &Rig) -> SubscribeBuilder {
    Subscribe::from_parts(&Request::new(()).into_parts().0).to(rig.stream("s"))
}

fn rendered(rig: &Rig) -> SubscribeBuilder {
    let route = own_route(rig).start(Start::Oldest);
    route.render(|item| {
        let is_batch = matches!(item, runnev_core::Item::Batch(_));
        is_batch.then(|| Message::new("x".repeat(BATCH_BYTES)))
    })
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_response_counts_and_stalled_ones_keep_nobody_out() {
    for target in [
        "/streams/s/batches",
        "/streams/s/batches?cursor=0&wait=5",
        "/streams/s/batches?before=head",
        "/streams/s/batches/1",
        "/rows",
        "/streams?limit=1000",
        "rendered",
        "snapshot",
    ] {
        let rig = rig().await;
        if target.starts_with("/streams?") {
            let names = (0..250).map(|n| rig.stream(&n.to_string()));
            join_all(names.map(async |it| it.close_with_note("x".repeat(1000)).await)).await;
        }
        let mut stalled = Vec::new();
        for _ in 0..12 {
            let state = || async { Ok::<_, Error>("x".repeat(BATCH_BYTES)) };
            let mut body = match target {
                "rendered" => rendered(&rig).await.unwrap().into_body(),
                "snapshot" => own_route(&rig).snapshot(state).await.unwrap().into_body(),
                _ => get(&rig, "default", target).await,
            };
            stalled.push((take(&mut body, 4).await, body));
            let held = rig.hub.stats().send_buffer_bytes;
            assert!(
                (BATCH_BYTES / 2..BUDGET).contains(&held),
                "{target}: {held}"
            );
        }
        // The subscriptions that found no room are still waiting for it, and stall in their turn.
        sleep(60 * SECOND).await;
        let page = whole(get(&rig, "default", "/streams/s/batches").await).await;
        assert_eq!(page.unwrap()["cursor"], 1);

        let (_, first) = stalled.remove(0);
        let error = first.collect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Overloaded, "{target}");
        drop(stalled);
        assert!(rig.hub.stats().send_buffer_bytes < 10_000, "{target}");
    }
}

/// Reads a body at `rate` bytes a second.
async fn read_slowly(mut body: Body, rate: u64) -> Value {
    let mut text = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.unwrap().into_data().unwrap();
        text.extend_from_slice(&frame);
        sleep(Duration::from_micros(frame.len() as u64 * 1_000_000 / rate)).await;
    }
    serde_json::from_slice(&text).unwrap()
}

#[tokio::test(start_paused = true)]
async fn clients_that_keep_reading_wait_or_get_shorter_pages_and_are_never_cut() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(4 * BUDGET));
    for _ in 0..5 {
        publish(&rig, "a", "s", 50_000).await;
    }
    let read = async |_| {
        let mut cursor = 0;
        while cursor < 5 {
            let body = get(&rig, "a", &format!("/streams/s/batches?cursor={cursor}")).await;
            assert!(rig.hub.stats().send_buffer_bytes <= 4 * BUDGET + 50_000);
            let page = read_slowly(body, 100_000).await;
            let batches = page["batches"].as_array().unwrap().len() as u64;
            assert!(batches > 0 && page["cursor"] == cursor + batches);
            cursor += batches;
        }
    };
    join_all((0..30).map(read)).await;
}

#[tokio::test(start_paused = true)]
async fn stalled_users_leave_room_for_a_healthy_one_and_for_other_projects() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(64 * 10_000 * 4));
    for project in ["a", "b"] {
        publish(&rig, project, "s", 40_000).await;
    }
    let mut stalled = Vec::new();
    for _ in 0..50 {
        stalled.push(get(&rig, "a", "/streams/s/batches").await);
    }
    let began = Instant::now();
    for _ in 0..10 {
        assert!(
            whole(get(&rig, "a", "/streams/s/batches").await)
                .await
                .is_ok()
        );
    }
    for _ in 0..100 {
        let request = Request::get("/streams/s/batches").header("x-project-id", "a");
        let (api, request) = (rig.api.clone(), request.body(String::new()).unwrap());
        tokio::spawn(async move {
            let _unread = api.handle(request).await;
            sleep(60 * SECOND).await;
        });
    }
    sleep(SECOND).await;
    assert!(
        whole(get(&rig, "b", "/streams/s/batches").await)
            .await
            .is_ok()
    );
    assert_eq!(began.elapsed(), SECOND, "nobody else had to wait");
}

#[tokio::test(start_paused = true)]
async fn small_holders_that_have_stalled_go_before_a_large_one_that_reads() {
    let rig = rig().await;
    let mut stalled = Vec::new();
    for project in (0..40).map(|n| n.to_string()) {
        publish(&rig, &project, "s", 20_000).await;
        stalled.push(get(&rig, &project, "/streams/s/batches").await);
    }
    sleep(11 * SECOND).await;
    let large = get(&rig, "a", "/streams/s/batches").await;
    let _later = get(&rig, "1", "/streams/s/batches").await;
    assert!(whole(large).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn frames_that_subscribers_share_count_once() {
    for target in ["/streams/s?cursor=0", "/subscribe?stream=s&start=oldest"] {
        let rig = rig().await;
        let mut slow = Vec::new();
        for _ in 0..30 {
            let mut body = get(&rig, "a", target).await;
            slow.push((take(&mut body, 4).await.concat(), body));
        }
        assert!(rig.hub.stats().send_buffer_bytes < 2 * BATCH_BYTES);
        for (begun, body) in slow {
            let rest = Answer::from(http::Response::new(body)).text().await;
            let text = String::from_utf8(begun).unwrap() + &rest;
            let batch = frames(&text).pop().unwrap().data.unwrap();
            let batch: Value = batch.parse().unwrap();
            assert_eq!(batch["events"][0].as_str().unwrap().len(), BATCH_BYTES);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_reconnects_is_told_of_a_cut() {
    let rig = rig().await;
    rig.stream("s").close().await.unwrap();
    let route = rendered(&rig).if_cut_short(Message::new("sorry"));
    let mut body = route.await.unwrap().into_body();
    assert_eq!(take(&mut body, 4).await.len(), 4);
    let _newer = join_all((0..3).map(|_| get(&rig, "a", "/streams/s/batches"))).await;
    let rest = body.collect().await.unwrap().to_bytes();
    assert_eq!(rest, ":\nevent: cut\nid: cut\n\ndata: sorry\n\n");
}

#[tokio::test(start_paused = true)]
async fn over_http2_a_server_gets_few_frames_at_a_time_once_memory_is_short() {
    let rig = rig().await;
    let page = async || get_over(&rig, Version::HTTP_2, "a", "/streams/s/batches").await;
    let mut first = page().await;
    let _filling = take(&mut first, usize::MAX).await;

    let mut body = page().await;
    let mut taken = take(&mut body, usize::MAX).await;
    assert_eq!(taken.len(), 4);
    let mut next = body.frame();
    assert!((&mut next).now_or_never().is_none());
    taken.pop();
    let _fifth = next.await.unwrap();
    assert!(whole(body).await.is_err(), "it must not wait forever");
}

#[tokio::test(start_paused = true)]
async fn pages_that_are_read_at_once_stop_early_and_say_so() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(16 * BUDGET));
    for _ in 0..8 {
        publish(&rig, "default", "s", BATCH_BYTES).await;
    }
    rig.store.inject(Operation::Read, Fault::delay(SECOND));
    let asking = (0..12).map(|_| rig.get("/streams/s/batches?before=head"));
    let pages = join_all(asking).await;
    let counts = pages
        .iter()
        .map(|it| it["batches"].as_array().unwrap().len());
    assert!(counts.clone().any(|count| count < 8));
    for (page, count) in pages.iter().zip(counts) {
        assert_eq!(page["more"], count < 8);
        assert_eq!(page["cursor"], 9 - count);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_loaded_for_a_connection_that_has_stalled_counts_and_is_loaded_again() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(BUDGET).cache_bytes(0));
    for name in ["x", "y", "z"] {
        publish(&rig, "a", name, BATCH_BYTES).await;
    }
    let target = "/subscribe?stream=x&stream=y&stream=z&start=oldest";
    let mut body = get(&rig, "a", target).await;
    // The first jobs check the entries' starts, and the next ones load their batches.
    for _ in 0..2 {
        while body.frame().now_or_never().is_some() {}
        sleep(SECOND).await;
    }
    let held = rig.hub.stats().send_buffer_bytes;
    assert!((BATCH_BYTES..BUDGET).contains(&held), "{held}");
    let others = join_all((0..3).map(|_| get(&rig, "a", "/streams/x/batches"))).await;
    drop(others);

    let text = Answer::from(http::Response::new(body))
        .text_for(SECOND)
        .await;
    assert_eq!(text.matches("event: batch").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_cannot_keep_a_huge_filter() {
    let rig = Rig::new();
    for (bytes, status) in [(60_000, 200), (100_000, 400)] {
        let entry = serde_json::json!({"name": "s", "where": {"a": "x".repeat(bytes)}});
        let list = format!(r#"{{"streams":[{entry}]}}"#);
        let headers = [("authorization", "Bearer x")];
        assert_eq!(
            rig.send("POST /subscribe", &headers, &list).await.status,
            status
        );
    }
}

#[tokio::test(start_paused = true)]
async fn with_room_to_spare_a_batch_is_one_frame_that_counts_until_it_is_dropped() {
    let rig = Rig::new();
    publish(&rig, "a", "s", BATCH_BYTES).await;
    for target in ["/streams/s/batches", "/streams/s?cursor=0"] {
        let taken = take(&mut get(&rig, "a", target).await, usize::MAX).await;
        assert!(taken.iter().map(Bytes::len).max() > Some(BATCH_BYTES));
        assert!(rig.hub.stats().send_buffer_bytes > BATCH_BYTES);
        drop(taken);
        assert_eq!(rig.hub.stats().send_buffer_bytes, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn middleware_that_keeps_every_frame_gets_the_whole_body_while_there_is_room() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(BUDGET));
    publish(&rig, "a", "s", 200_000).await;
    let page = get_over(&rig, Version::HTTP_2, "a", "/streams/s/batches").await;
    assert!(whole(page).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_costly_reads_leaves_turns_to_others() {
    let turns = 4 * std::thread::available_parallelism().unwrap().get().min(2) as u64;
    for (call, target) in [
        (Operation::List, "/streams"),
        (Operation::Read, "/streams/s/batches?before=head"),
        (Operation::Read, "/streams/s/batches/1"),
        (Operation::Read, "/streams/s/batches?before=head&where.x=1"),
    ] {
        let rig = Rig::new();
        for project in ["a", "b", "default"] {
            publish(&rig, project, "s", 10).await;
        }
        rig.store.inject(call, Fault::delay(SECOND));
        let before = rig.store.calls(call);
        let flood = |project: &str| {
            for _ in 0..100 {
                let request = Request::get(target).header("x-project-id", project);
                let (api, request) = (rig.api.clone(), request.body(String::new()).unwrap());
                tokio::spawn(async move { api.handle(request).await });
            }
        };
        flood("a");
        sleep(SECOND / 10).await;
        assert_eq!(rig.store.calls(call) - before, turns, "{target}");
        flood("default");
        sleep(SECOND / 10).await;
        assert_eq!(rig.store.calls(call) - before, 2 * turns, "{target}");

        let began = Instant::now();
        get(&rig, "b", target).await;
        assert!(began.elapsed() < 2 * SECOND, "{target}");
    }
}

#[tokio::test(start_paused = true)]
async fn many_tiny_events_count_for_the_messages_that_they_become() {
    let rig = Rig::with(|hub| hub.send_buffer_bytes(BUDGET));
    rig.stream("e").publish(vec![1; 8000]).await.unwrap();
    let mut stalled = Vec::new();
    for _ in 0..10 {
        let mut body = get(&rig, "default", "/streams/e?cursor=0&format=events").await;
        stalled.push((take(&mut body, 4).await, body));
    }
    let held = rig.hub.stats().send_buffer_bytes;
    assert!((BUDGET / 4..BUDGET).contains(&held), "{held}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_http2_reader_is_not_cut_while_its_server_catches_up() {
    let rig = rig().await;
    let mut body = get_over(&rig, Version::HTTP_2, "a", "/streams/s/batches").await;
    let mut taken = take(&mut body, usize::MAX).await;
    let mut other = get_over(&rig, Version::HTTP_2, "b", "/streams/s/batches").await;
    let _filling = take(&mut other, usize::MAX).await;
    assert!(taken.len() > 50);
    for _ in 0..10 {
        sleep(5 * SECOND).await;
        taken.pop();
        taken.extend(take(&mut body, usize::MAX).await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_with_a_large_filter_takes_more_slots() {
    let rig = Rig::new();
    for (conditions, slots) in [(2, 1), (32, 8)] {
        let paths = (0..conditions).map(|n| (format!("k{n}"), Value::from(1)));
        let entry = serde_json::json!({"name": "s", "where": Value::from_iter(paths)});
        let list = format!(r#"{{"streams":[{entry}]}}"#);
        let headers = [("authorization", "Bearer x")];
        let mut answer = rig.send("POST /subscribe", &headers, &list).await;
        answer.text().await;
        assert_eq!(rig.hub.stats().subscriptions, slots);
    }
}

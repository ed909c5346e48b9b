//! When a budget runs out, whoever holds the most of it is refused. Until then, projects take turns.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use runnev_core::access::{Action, Grant, Key, Keys};
use runnev_core::http::Api;
use runnev_core::testing::{Fault, Operation};
use runnev_core::{HubBuilder, Pattern};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::support::{Answer, Rig, SECOND};

const BUDGET: usize = 2 << 20;

/// The keys `a0` to `a49` are for the project `a`, and `b0` is for `b`.
fn tenants(configure: impl FnOnce(HubBuilder) -> HubBuilder) -> Rig {
    let rig = Rig::with(configure);
    let key = |project: &str, n: usize| {
        let grant = Grant::new([Pattern::all()], [Action::Read, Action::Publish]);
        let grant = grant.projects([Pattern::exact(project).unwrap()]);
        Key::new(format!("{project}{n}"), grant)
    };
    let keys = (0..50).map(|n| key("a", n)).chain([key("b", 0)]);
    Rig {
        api: Api::new(rig.hub.clone(), Keys::new(keys)),
        ..rig
    }
}

/// The key of a flood's request, by its number.
type Flooder = fn(usize) -> String;

/// Who floods, and who must still be served.
const CASES: [(Flooder, &str); 3] = [
    (|_| "a0".into(), "b0"),
    (|n| format!("a{}", n % 50), "b0"),
    (|_| "a0".into(), "a1"),
];

/// Publishes `bytes` to a stream of its own. A body that is not `whole` never ends.
fn post(rig: &Rig, key: &str, bytes: usize, is_whole: bool) -> JoinHandle<u16> {
    let events = Bytes::from(format!("[\"{}\"]", "x".repeat(bytes)));
    let rest = stream::pending().take(usize::from(!is_whole));
    let frames = stream::iter([Ok::<_, Infallible>(Frame::data(events))]).chain(rest);
    let request = http::Request::post(format!("/streams/{}/batches", fastrand::u64(..)))
        .header("authorization", format!("Bearer {key}"));
    let (api, request) = (rig.api.clone(), request.body(StreamBody::new(frames)));
    tokio::spawn(async move { api.handle(request.unwrap()).await.status().as_u16() })
}

#[tokio::test(start_paused = true)]
async fn stalled_uploads_make_way() {
    for (flooder, other) in CASES {
        let rig = tenants(|hub| hub.queue_bytes(BUDGET));
        let flood = Vec::from_iter((0..200).map(|n| post(&rig, &flooder(n), 50_000, false)));
        sleep(SECOND).await;
        let held = || flood.iter().filter(|upload| !upload.is_finished()).count();
        let before = held();
        assert!((55..=BUDGET / (50_000 - (16 << 10))).contains(&before));
        assert_eq!(post(&rig, other, 100_000, true).await.unwrap(), 201);
        sleep(SECOND).await;
        assert!((before - 3..before).contains(&held()));
    }
}

#[tokio::test(start_paused = true)]
async fn lists_of_streams_count_as_uploads_until_they_are_parsed() {
    let rig = tenants(|hub| hub.queue_bytes(BUDGET));
    let list = format!(r#"{{"streams":[{{"name":"s"}}]{}}}"#, " ".repeat(100_000));
    let subscribe = async |key: &str| {
        let headers = [("authorization", key)];
        let mut answer = rig.send("POST /subscribe", &headers, &list).await;
        assert_eq!(answer.status, 200);
        answer.text().await.contains(": unavailable overloaded")
    };
    let flood = join_all((0..100).map(|_| subscribe("Bearer a0")));
    let (flood, other) = tokio::join!(biased; flood, subscribe("Bearer b0"));
    let served = flood.iter().filter(|&&is_refused| !is_refused).count();
    assert!((20..30).contains(&served) && !other, "{served}");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_publishes_makes_way_and_what_is_refused_is_not_stored() {
    // The flood is still in the queue, or all of it is with the store.
    for (is_queued, (flooder, other)) in CASES.into_iter().flat_map(|c| [(true, c), (false, c)]) {
        let rig = tenants(|hub| hub.queue_bytes(BUDGET));
        rig.store.inject(Operation::Commit, Fault::hang());
        let mut flood = vec![post(&rig, "a0", 1, true)];
        if is_queued {
            sleep(SECOND).await;
        }
        flood.extend((0..300).map(|n| post(&rig, &flooder(n), 10_000, true)));
        sleep(SECOND).await;
        let served = [(); 3].map(|()| post(&rig, other, 100_000, true));
        sleep(SECOND).await;
        assert!(rig.hub.stats().queued_bytes <= if is_queued { BUDGET } else { 2 * BUDGET });
        rig.store.heal();
        for publish in served {
            assert_eq!(publish.await.unwrap(), 201);
        }
        let mut stored = if other == "a1" { 3 } else { 0 };
        for publish in flood {
            stored += usize::from(publish.await.unwrap() == 201);
        }
        let streams = rig.hub.project("a").unwrap().streams().limit(1000).await;
        assert_eq!(streams.unwrap().len(), stored);
        assert!((150..250).contains(&stored), "{stored}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_to_many_streams_delays_another_project_by_two_commits_at_most() {
    let rig = tenants(|hub| hub);
    rig.store.inject(Operation::Commit, Fault::delay(SECOND));
    let flood = Vec::from_iter((0..20).map(|_| post(&rig, "a0", 600_000, true)));
    sleep(SECOND / 2).await;
    let began = tokio::time::Instant::now();
    assert_eq!(post(&rig, "b0", 1, true).await.unwrap(), 201);
    assert!(began.elapsed() < 3 * SECOND, "{:?}", began.elapsed());
    assert!(flood.iter().filter(|it| it.is_finished()).count() <= 6);
}

#[tokio::test(start_paused = true)]
async fn every_project_gets_all_its_streams_into_a_commit_beside_a_flood() {
    for flooder in 0..5 {
        let rig = Rig::new();
        rig.store.inject(Operation::Commit, Fault::delay(SECOND));
        let publish = async |project: usize, stream: usize| {
            let bytes = if project == flooder { (1 << 20) - 4 } else { 1 };
            let stream = rig
                .hub
                .project(project.to_string())?
                .stream(stream.to_string())?;
            for _ in 0..3 {
                let began = tokio::time::Instant::now();
                stream.publish(["x".repeat(bytes)]).await?;
                assert!(
                    project == flooder || began.elapsed() <= 3 * SECOND,
                    "{project}"
                );
            }
            Ok::<_, runnev_core::Error>(())
        };
        let streams = |project| {
            0..if project == flooder {
                6
            } else {
                1 + 5 * project
            }
        };
        let all = (0..5).flat_map(|project| streams(project).map(move |it| (project, it)));
        try_join_all(all.map(|(project, it)| publish(project, it)))
            .await
            .unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_project_with_very_many_streams_leaves_room_in_the_first_commit() {
    let rig = Rig::new();
    rig.store.inject(Operation::Commit, Fault::delay(SECOND));
    let began = tokio::time::Instant::now();
    let publish = async |project: &str, count: usize| {
        let names = (0..count).map(|n| n.to_string());
        let project = rig.hub.project(project).unwrap();
        assert!(
            project
                .publish_to(names, [1])
                .await
                .iter()
                .all(Result::is_ok)
        );
        began.elapsed()
    };
    let (many, few) = tokio::join!(biased; publish("a", 900), publish("b", 10));
    assert!(few < 2 * SECOND && many > 3 * SECOND, "{few:?} {many:?}");
}

#[tokio::test(start_paused = true)]
async fn large_bodies_and_long_lists_of_batches_wait_for_their_turns() {
    let batch = r#"{"stream":"s","events":[1]}"#;
    let list = format!(r#"{{"batches":[{}]}}"#, [batch; 200].join(","));
    let large = format!("[\"{}\"]", "x".repeat(100_000));
    for (path, body) in [("/batches", list), ("/streams/s/batches", large)] {
        let rig = tenants(|hub| hub);
        rig.store.inject(Operation::Commit, Fault::hang());
        for _ in 0..200 {
            let request = http::Request::post(path).header("authorization", "Bearer a0");
            let (api, request) = (rig.api.clone(), request.body(body.clone()).unwrap());
            tokio::spawn(async move { api.handle(request).await.status() });
        }
        while rig.hub.stats().queued_bytes == 0 {
            tokio::task::yield_now().await;
        }
        let at_first = rig.hub.stats().queued_bytes;
        sleep(SECOND).await;
        assert!(at_first * 10 < rig.hub.stats().queued_bytes, "{path}");
    }
}

async fn subscribe(rig: &Rig, key: &str) -> Answer {
    let key = format!("Bearer {key}");
    let headers = [("authorization", &*key), ("accept", "text/event-stream")];
    let mut answer = rig.send("GET /streams/s", &headers, "").await;
    answer.text().await;
    answer
}

#[tokio::test(start_paused = true)]
async fn whoever_has_the_most_subscriptions_is_told_to_come_back() {
    for (flooder, other) in CASES {
        let rig = tenants(|hub| hub.max_subscriptions(10));
        let mut answers = Vec::new();
        for key in (0..15).map(flooder).chain([other; 8].map(String::from)) {
            answers.push(subscribe(&rig, &key).await);
        }
        for answer in &mut answers {
            answer.text_for(2 * SECOND).await;
        }
        let open = |answers: &[Answer]| answers.iter().filter(|a| !a.has_ended).count();
        assert_eq!((open(&answers[..15]), open(&answers[15..])), (5, 5));
        assert_eq!(rig.hub.stats().subscriptions, 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_poll_or_subscription_that_loses_its_slot_ends_at_once() {
    let rig = tenants(|hub| hub.max_subscriptions(4));
    let _held = [subscribe(&rig, "a0").await, subscribe(&rig, "a0").await];
    let mut subscription = subscribe(&rig, "a0").await;
    let (line, key) = ("GET /streams/s/batches?cursor=0&wait=60", "Bearer a0");
    let began = tokio::time::Instant::now();
    let others = async {
        sleep(SECOND).await;
        [subscribe(&rig, "b0").await, subscribe(&rig, "b0").await]
    };
    let headers = [("authorization", key)];
    let (poll, text, _others) = tokio::join!(
        rig.send(line, &headers, ""),
        subscription.text_for(60 * SECOND),
        others
    );
    assert_eq!(poll.problem().await, (503, "overloaded".into()));
    assert!(text.contains("retry:") && began.elapsed() < 2 * SECOND);
}

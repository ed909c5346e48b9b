//! Requests that wait are bounded too: long polls, and bodies that are still arriving.

mod capped;
mod charges;
mod filters;
mod sending;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use runnev_core::access::AllowAll;
use runnev_core::http::Api;
use runnev_core::testing::Operation;
use tokio::time::{Instant, sleep};

use crate::support::{Rig, SECOND, outline};

const POLL: &str = "GET /streams/s/batches?cursor=0&wait=60";

#[tokio::test(start_paused = true)]
async fn a_long_poll_takes_a_subscriptions_place_for_as_long_as_it_waits() {
    let rig = Rig::with(|hub| hub.max_subscriptions(1));
    let late = async {
        sleep(55 * SECOND).await;
        rig.send(POLL, &[], "").await
    };
    let (first, second) = tokio::join!(rig.send(POLL, &[], ""), late);
    assert_eq!(first.status, 200);
    assert_eq!(second.problem().await, (503, "overloaded".into()));
    assert_eq!(rig.hub.stats().subscriptions, 0);
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_cut_down_to_the_hosts_limit() {
    let rig = Rig::new();
    let api = Api::builder(rig.hub.clone(), AllowAll).max_wait(5 * SECOND);
    let rig = Rig {
        api: api.build(),
        ..rig
    };
    let began = Instant::now();
    assert_eq!(rig.send(POLL, &[], "").await.status, 200);
    assert_eq!(began.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_sends_pollers_away_unless_it_has_something_for_them() {
    let rig = Rig::new();
    rig.hub.drain();
    let answer = rig.send(POLL, &[], "").await;
    assert_eq!(answer.problem().await, (503, "draining".into()));
    rig.fill("s", 1).await;
    assert_eq!(rig.send(POLL, &[], "").await.json().await["cursor"], 1);
}

#[tokio::test(start_paused = true)]
async fn large_bodies_that_are_still_arriving_share_a_budget() {
    let rig = Rig::with(|hub| hub.queue_bytes(150_000));
    let large = format!("[\"{}\"]", "x".repeat(100_000));
    let frame = Ok::<_, std::io::Error>(Frame::data(Bytes::from(large.clone())));
    let endless = StreamBody::new(stream::iter([frame]).chain(stream::pending()));
    let request = http::Request::post("/streams/s/batches").header("authorization", "Bearer x");
    let mut upload = Box::pin(rig.api.handle(request.body(endless).unwrap()));
    assert!(upload.as_mut().now_or_never().is_none());

    let post = async |body| {
        let headers = [("authorization", "Bearer x")];
        rig.send("POST /streams/s/batches", &headers, body)
            .await
            .status
    };
    assert_eq!((post(&large).await, post("[1]").await), (503, 201));
    drop(upload);
    assert_eq!(post(&large).await, 201);
}

#[tokio::test(start_paused = true)]
async fn identical_connects_by_count_or_time_share_their_reads() {
    let rig = Rig::new();
    let mut times = Vec::new();
    for event in 0..2000 {
        times.push(rig.stream("s").publish([event]).await.unwrap().ts());
        sleep(SECOND / 100).await;
    }
    for start in ["last=700".to_owned(), format!("after={}", times[1299])] {
        let node = rig.second_node();
        let target = format!("/streams/s?{start}");
        let mut answers = join_all((0..500).map(|_| node.follow(&target, ""))).await;
        for _ in 0..500 {
            answers.push(node.follow(&target, "").await);
        }
        for answer in answers.iter_mut().step_by(333) {
            assert_eq!(outline(&answer.text().await)[0], "position 1300");
        }
        let reads = node.store.calls(Operation::Read);
        assert!(reads <= 12, "{reads} reads for {start}");
    }
}

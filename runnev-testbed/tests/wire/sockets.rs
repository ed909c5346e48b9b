//! What only a bare socket shows: the head as it is sent, bodies that never finish, peers that
//! stop reading, and the stop.

use std::time::{Duration, Instant};

use futures_util::future::join;
use futures_util::{StreamExt, stream};
use runnev_core::testing::{Fault, Operation};
use sse_core::{SseDecoder, SseEvent};

use crate::live::assert_retry;
use crate::raw::Raw;
use crate::site::{Site, until};

const ACCEPT: &str = "accept: text/event-stream";

pub(crate) async fn the_head_has_fixed_lines(site: Site) {
    site.close("s").await;
    let head_of = async |version: &str, extra: &str| {
        let line = format!("GET /streams/s?cursor=0 {version}");
        let mut raw = Raw::send(&site, &line, &[ACCEPT, "x-request-id: r1", extra]).await;
        let head = raw.head().await;
        assert!(head[0].ends_with(" 200 OK"), "{head:?}");
        for fixed in [
            "content-type: text/event-stream; charset=utf-8",
            "cache-control: no-store",
            "x-accel-buffering: no",
            "x-request-id: r1",
        ] {
            assert_eq!(
                head.iter().filter(|line| *line == fixed).count(),
                1,
                "{head:?}"
            );
        }
        let connection = head
            .into_iter()
            .filter_map(|it| Some(it.strip_prefix("connection: ")?.to_owned()));
        (Vec::from_iter(connection), raw)
    };
    let body = ": runnev\n\nid: 0\nevent: end\ndata: {\"reason\":\"closed\",\"cursor\":0,\"note\":null}\n\n";

    let (connection, raw) = head_of("HTTP/1.1", "accept-encoding: gzip").await;
    assert_eq!(connection, ["keep-alive"]);
    assert_eq!(raw.chunks().await, (body.into(), true));
    let (connection, _) = head_of("HTTP/1.1", "connection: close").await;
    assert_eq!(connection, ["close"]);
    let (connection, raw) = head_of("HTTP/1.0", "accept-encoding: gzip").await;
    assert!(!connection.contains(&"keep-alive".into()));
    assert_eq!(raw.until_closed().await, body);
}

pub(crate) async fn too_large_is_refused_unread(site: Site) {
    const LINE: &str = "POST /streams/s/batches HTTP/1.1";
    let mut declared = Raw::send(&site, LINE, &["content-length: 1048577"]).await;
    assert!(declared.head().await[0].starts_with("HTTP/1.1 413"));

    let small = site
        .world
        .node_with(|hub| hub.max_batch_bytes(16), |api| api);
    let mut endless = Raw::send(&small, LINE, &["transfer-encoding: chunked"]).await;
    endless.write("9\r\n[1,2,3,4,\r\n8\r\n5,6,7,8,\r\n").await;
    assert!(endless.head().await[0].starts_with("HTTP/1.1 413"));

    // What has come would be a whole batch, had the sender not promised more.
    let impatient = site
        .world
        .node_with(|hub| hub, |api| api.body_timeout(Duration::from_millis(50)));
    let mut stuck = Raw::send(&impatient, LINE, &["content-length: 9"]).await;
    stuck.write("[1]").await;
    assert!(stuck.head().await[0].starts_with("HTTP/1.1 408"));
    site.get("/streams/s")
        .await
        .problem(404, "stream_not_found");

    // The framework's own limit on bodies, 2 MiB at most, has no say.
    let large = site
        .world
        .node_with(|hub| hub.max_batch_bytes(3 << 20), |api| api);
    large
        .publish("s", format!("[1{}]", " ".repeat(2 << 20)))
        .await
        .json(201);
}

/// More batches of 256 KiB than a loopback socket's buffers hold.
const FLOOD: u64 = 48;

async fn flood(site: &Site, name: &str) {
    let (stream, event) = (site.hub.stream(name).unwrap(), "x".repeat(256 * 1024));
    for _ in 0..FLOOD {
        stream.publish([&event]).await.unwrap();
    }
}

/// The name and the id of each whole message.
fn messages(mut body: &[u8]) -> Vec<(String, u64)> {
    let (mut decoder, mut found) = (SseDecoder::new(), Vec::new());
    while let Some(event) = decoder.next(&mut body) {
        if let SseEvent::Message(message) = event.unwrap() {
            found.push((
                message.event.into(),
                message.last_event_id.unwrap().parse().unwrap(),
            ));
        }
    }
    found
}

fn batches(seqs: impl Iterator<Item = u64>) -> Vec<(String, u64)> {
    seqs.map(|seq| ("batch".to_owned(), seq)).collect()
}

pub(crate) async fn an_overtaken_reader_is_told(site: Site) {
    let site = site
        .world
        .node_with(|hub| hub.cache_bytes(1 << 20), |api| api);
    let told = Raw::subscribe(&site, "s?cursor=0").await;
    let failing = Raw::subscribe(&site, "s?cursor=0&on_gap=fail").await;
    flood(&site, "s").await;
    site.put("/streams/s", r#"{"max_batches":1}"#)
        .await
        .json(200);
    let is_trimmed = async || site.get("/streams/s").await.json(200)["oldest"] == FLOOD;
    until("the stream is trimmed", is_trimmed).await;
    site.close("s").await;

    for (raw, goes_on) in [(told, true), (failing, false)] {
        let (body, is_whole) = raw.chunks().await;
        let found = messages(&body);
        let got = found.iter().position(|(name, _)| name == "gap").unwrap() as u64;
        let mut expected = batches(1..=got);
        if goes_on {
            let rest = [("gap", FLOOD - 1), ("batch", FLOOD), ("end", FLOOD)];
            expected.extend(rest.map(|(name, id)| (name.to_owned(), id)));
        } else {
            // With no id of its own, the gap leaves the client's where it was.
            expected.push(("gap".into(), got));
        }
        assert_eq!((found, is_whole), (expected, true));
    }
}

pub(crate) async fn a_stop_answers_the_publish_under_way(site: Site) {
    let world = site.world.clone();
    let live = site.subscribe("s?cursor=0").live().await;
    world.store.inject(Operation::Commit, Fault::hang());
    let line = "POST /streams/s/batches HTTP/1.1";
    let mut publisher = Raw::send(&site, line, &["content-length: 3"]).await;
    publisher.write("[1]").await;
    until("the commit has begun", async || {
        world.store.calls(Operation::Commit) == 1
    })
    .await;

    let finish = async {
        assert_retry(&live.text().await);
        world.store.heal();
        assert_eq!(publisher.head().await[0], "HTTP/1.1 201 Created");
    };
    join(site.stop(), finish).await;
    assert_eq!(world.node().get("/streams/s").await.json(200)["cursor"], 1);
}

pub(crate) async fn a_stop_waits_for_no_subscriber(site: Site) {
    const IDLE: usize = 1000;
    let world = site.world.clone();
    let stalled = Raw::subscribe(&site, "busy?cursor=0").await;
    flood(&site, "busy").await;
    site.fill("quiet", 1).await;
    let join = |_| Raw::subscribe(&site, "quiet");
    let idle: Vec<_> = stream::iter(0..IDLE).map(join).buffered(50).collect().await;
    assert_eq!(site.hub.stats().subscriptions, IDLE + 1);

    let started = Instant::now();
    site.stop().await;
    let took = started.elapsed();
    assert!(took < Duration::from_secs(5), "{took:?}");

    let site = world.node();
    site.publish("quiet", r#"{"events":[2],"close":true}"#)
        .await
        .json(201);
    let resume = async |raw: Raw| {
        let (body, is_whole) = raw.chunks().await;
        assert_eq!(
            (messages(&body), is_whole),
            (vec![("position".into(), 1)], true)
        );
        let text = String::from_utf8(body).unwrap();
        assert_retry(&text[text.find("retry").unwrap()..]);
        assert_eq!(
            site.subscribe("quiet").resume("1").all().await,
            ["batch 2 [2]", "end closed 2"]
        );
    };
    stream::iter(idle).for_each_concurrent(50, resume).await;

    site.close("busy").await;
    let mut found = messages(&stalled.chunks().await.0);
    let got = found.len() as u64;
    assert!(got < FLOOD, "the reader never stalled");
    found.extend(messages(
        &Raw::subscribe(&site, &format!("busy?cursor={got}"))
            .await
            .chunks()
            .await
            .0,
    ));
    assert_eq!(found.pop(), Some(("end".into(), FLOOD)));
    assert_eq!(found, batches(1..=FLOOD));
}

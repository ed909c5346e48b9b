//! A database of format 1 with every kind of stream in it, which every later release must open.
//!
//! `format-1.redis` is never written again. A new format gets a file of its own, from a run with
//! `RUNNEV_SAVE_FIXTURE=PATH`.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use runnev_core::store::{Store, Trim};
use runnev_core::{Clock, EndReason, ErrorKind, Hub, HubBuilder, Seq, Settings, Timestamp};
use runnev_testbed::redis::Redis;

use crate::support::*;

const WRITTEN: i64 = 1_785_841_333_418;
const MICROS: Seq = WRITTEN as Seq * 1000;
const DAY: Duration = Duration::from_secs(86_400);
const SPELLED: &str = r#"[{"z":1.10,"a":"é \u0000"},12345678901234567890123]"#;

/// A node whose clock stands still, `later` after the fixture was written.
async fn node(redis: &Redis, later: Duration) -> HubBuilder {
    let now = SystemTime::from(Timestamp::from_millis(WRITTEN)) + later;
    let hub = Hub::builder(open(redis).await).time_source(move || now);
    hub.poll_interval(Duration::from_millis(20))
}

fn settings() -> Settings {
    let sizes = Settings::new().with_max_batches(10).with_max_bytes(1000);
    let times = sizes.with_max_age(DAY * 3).with_ttl(DAY * 2);
    times.with_close_after_idle(DAY)
}

async fn write(redis: &Redis) {
    let hub = node(redis, Duration::ZERO).await.build();
    let stream = |name| hub.stream(name).unwrap();
    let keep_two = Settings::new().with_max_batches(2);
    for (name, settings) in [
        ("empty", Settings::new()),
        ("settings", settings()),
        ("trimmed", keep_two),
    ] {
        stream(name).configure(settings).await.unwrap();
    }
    for (name, count) in [
        ("open {é}", 3),
        ("closed", 1),
        ("trimmed", 5),
        ("deleted", 1),
        ("again", 2),
    ] {
        for n in 1..=count {
            stream(name)
                .publish([n])
                .idempotency_key(format!("k{n}"))
                .await
                .unwrap();
        }
    }
    stream("closed").close_with_note("done ✓").await.unwrap();
    stream("deleted").delete().await.unwrap();
    stream("again").delete().await.unwrap();
    stream("again").configure(Settings::new()).await.unwrap();
    stream("again").publish([3]).await.unwrap();
    stream("keys")
        .publish_json(SPELLED)
        .idempotency_key("k")
        .await
        .unwrap();
    let acme = hub.project("acme").unwrap();
    acme.stream("keys").unwrap().publish([1]).await.unwrap();

    let writer = stream("abandoned").writer();
    writer.send(1).await.unwrap();
    writer.flush().await.unwrap();
    drop(writer);
    stream("abandoned").closed().await.unwrap();

    let store = open(redis).await;
    let now = Timestamp::from_millis(WRITTEN);
    eventually("the sweep", async || {
        store.due(now, 1).await.unwrap().is_empty()
    })
    .await;
    assert_eq!(store.trim(&id("trimmed")).await.unwrap(), Trim::Done);
    hub.shutdown().await;

    for later in [Duration::ZERO, Duration::from_secs(1)] {
        let hub = node(redis, later).await.sequencer(Clock).build();
        let seq = MICROS + later.as_micros() as Seq;
        hub.stream("sparse").unwrap().publish([seq]).await.unwrap();
        hub.shutdown().await;
    }
}

async fn load(redis: &Redis, fixture: &Path) {
    let port = redis.servers()[0].port().to_string();
    let mut cli = tokio::process::Command::new("redis-cli");
    cli.args(["-c", "-h", "127.0.0.1", "-p", &port]);
    let output = cli.stdin(File::open(fixture).unwrap()).output().await;
    assert!(output.unwrap().status.success());
}

async fn check(redis: &Redis) {
    let hub = node(redis, Duration::ZERO).await.build();
    let stream = |name| hub.stream(name).unwrap();
    let written = Timestamp::from_millis(WRITTEN);

    // Each batch but that of `keys` has its sequence for its only event.
    let expected: [(&str, &[Seq], _, _); 9] = [
        ("abandoned", &[1], Some(EndReason::Abandoned), None),
        ("again", &[3], None, None),
        ("closed", &[1], Some(EndReason::Closed), Some("done ✓")),
        ("empty", &[], None, None),
        ("keys", &[1], None, None),
        ("open {é}", &[1, 2, 3], None, None),
        ("settings", &[], None, None),
        ("sparse", &[MICROS, MICROS + 1_000_000], None, None),
        ("trimmed", &[4, 5], None, None),
    ];
    let project = hub.default_project();
    let listed = project.streams().await.unwrap();
    assert_eq!(listed.len(), expected.len());
    for (found, (name, seqs, reason, note)) in listed.iter().zip(expected) {
        assert_eq!((found.name().as_str(), found.created_at()), (name, written));
        assert_eq!((found.reason(), found.note()), (reason, note), "{name}");
        assert_eq!(found.oldest(), seqs.first().copied(), "{name}");
        assert_eq!(found.cursor(), seqs.last().copied().unwrap_or(0), "{name}");
        let batches = stream(name).history().await.unwrap().batches;
        assert_eq!(batches.len(), seqs.len(), "{name}");
        for (batch, &seq) in batches.iter().zip(seqs) {
            let events = if name == "keys" {
                SPELLED.to_owned()
            } else {
                format!("[{seq}]")
            };
            assert_eq!((batch.seq(), batch.json()), (seq, &*events));
        }
    }
    assert_eq!(listed[6].settings(), &settings());
    let elsewhere = hub.project("acme").unwrap().stream("keys").unwrap();
    assert_eq!(elsewhere.batch(1).await.unwrap().json(), "[1]");

    let repeat = stream("keys")
        .publish_json(SPELLED)
        .idempotency_key("k")
        .await
        .unwrap();
    assert_eq!(
        (repeat.seq(), repeat.ts(), repeat.is_duplicate()),
        (1, written, true)
    );
    for (name, next) in [("again", 4), ("trimmed", 6)] {
        let receipt = stream(name)
            .publish([1])
            .idempotency_key("k1")
            .await
            .unwrap();
        assert_eq!((receipt.seq(), receipt.is_duplicate()), (next, false));
    }
    let late = stream("deleted").publish([2]).await.unwrap_err();
    assert_eq!(late.kind(), ErrorKind::StreamDeleted);
    hub.shutdown().await;

    // Only the index of what is due can lead a node to this stream.
    let hub = node(redis, DAY).await.build();
    let idle = hub.stream("settings").unwrap();
    eventually("the idle close", async || {
        idle.metadata().await.unwrap().is_closed()
    })
    .await;
    hub.shutdown().await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn format_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/format-1.redis");
    // No other test uses the shared servers' default prefix.
    for redis in [Redis::shared().await, Redis::shared_cluster().await] {
        load(redis, &fixture).await;
        check(redis).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_present_format_opens_whole() {
    let redis = Redis::start().await;
    write(&redis).await;
    let dump = redis.run(&["EVAL", include_str!("dump.lua"), "0"]).await;
    let temporary = tempfile::NamedTempFile::new().unwrap();
    let path = std::env::var_os("RUNNEV_SAVE_FIXTURE");
    let path = path.as_ref().map_or(temporary.path(), Path::new);
    fs::write(path, dump + "\n").unwrap();

    redis.run(&["FLUSHALL"]).await;
    load(&redis, path).await;
    check(&redis).await;
}

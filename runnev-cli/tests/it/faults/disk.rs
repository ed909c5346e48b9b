//! A disk with no room left.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use runnev_testbed::server::Server;

use super::caps::{binary, capped, in_time, until};
use super::load::Load;
use super::wire::{Connection, Subscriber, events};

const LAUNCHER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/it/faults/on-small-disk.sh"
);

/// The server, and the path of a file on its disk.
async fn on_small_disk() -> (Server, PathBuf) {
    let server = capped(LAUNCHER).env("PROGRAM", binary());
    let mut server = server.store("sqlite:disk/runnev.db").start().await;
    let id = server.process().child().id();
    (server, format!("/proc/{id}/cwd/disk/ballast").into())
}

fn fill(ballast: &Path) {
    let mut more_than_fits = io::repeat(1).take(32 << 20);
    let filled = io::copy(&mut more_than_fits, &mut File::create(ballast).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
}

#[tokio::test]
#[ignore = "needs Linux, and the right to mount a tmpfs in a namespace (`unshare -rm`)"]
async fn a_full_disk_refuses_publishes_serves_reads_and_recovers() {
    in_time(async {
        let (server, ballast) = on_small_disk().await;
        let mut connection = Connection::open(server.address()).await;
        let mut early = Subscriber::open(server.address(), "s", 0).await;
        let mut log = vec![connection.publish("s", "before", 0).await];

        fill(&ballast);
        for stream in ["s", "new", "s"] {
            let events = events("refused", 20_000);
            let answer = connection.try_publish(stream, "refused", &events).await;
            assert_eq!(answer.unwrap().problem(), (503, "overloaded"));
        }
        server.await_log("the disk is full", 1).await;
        assert_eq!(connection.log("s").await, log);
        assert_eq!(connection.get("").await["streams"][0]["cursor"], 1);
        let again = connection.try_publish("s", "before", &log[0].events).await;
        assert_eq!(again.unwrap().batch(&log[0].events), log[0]);
        let mut late = Subscriber::open(server.address(), "s", 0).await;
        late.expect(&log).await;

        fs::remove_file(ballast).unwrap();
        log.push(connection.publish("s", "refused", 20_000).await);
        assert_eq!(log[1].seq, 2);
        assert_eq!(connection.log("s").await, log);
        early.expect(&log).await;
        late.expect(&log[1..]).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Linux, and the right to mount a tmpfs in a namespace (`unshare -rm`)"]
async fn a_disk_that_fills_under_load_loses_nothing() {
    in_time(async {
        let (server, ballast) = on_small_disk().await;
        let load = Load::start(&[server.address()]);
        let refused = || load.counts().refused.load(Relaxed);
        for _ in 0..3 {
            load.advance(100).await;
            let goal = refused() + 50;
            fill(&ballast);
            until(|| refused() >= goal).await;
            fs::remove_file(&ballast).unwrap();
        }
        load.advance(100).await;
        let counts = load.check().await;
        println!("{counts:?}");
        assert_eq!(counts.resumed.load(Relaxed), 0, "a subscriber was cut off");
        let stored_anyway = counts.duplicates.load(Relaxed);
        assert_eq!(stored_anyway, 0, "a refused publish was stored");
    })
    .await;
}

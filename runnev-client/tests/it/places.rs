//! Where a subscription starts and ends.

use std::sync::mpsc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use runnev_client::{Batch, ErrorKind, Gap, Start, Subscription};
use tokio::task::JoinHandle;

use crate::script::{END, PAUSE, Script, answer, batch, position, sse};
use crate::server::{Server, both_ways, client_at, seqs};

fn parts(gap: &Gap) -> (&str, u64, u64) {
    (gap.reason(), gap.cursor(), gap.resumed_after())
}

/// Reads to the end in a task, and returns once the subscription is open.
async fn read_in_background(batches: Subscription<Batch>) -> JoinHandle<Vec<u64>> {
    let (opened, mut open) = tokio::sync::mpsc::unbounded_channel();
    let mut batches = batches.on_open(move || opened.send(()).unwrap());
    let reader = tokio::spawn(async move { seqs(&mut batches).await });
    open.recv().await.unwrap();
    reader
}

#[tokio::test]
async fn a_deletion_is_a_gap_for_those_who_had_not_read_everything() {
    let stream = Server::start().await.stream("s");
    for n in 1..=3 {
        stream.publish([n]).await.unwrap();
    }
    stream.delete().await.unwrap();
    for start in [Start::Head, Start::Oldest, Start::After(3)] {
        for mut batches in both_ways(&stream, start) {
            assert!(batches.next().await.is_none(), "{start}");
            let end = batches.end().unwrap();
            assert_eq!(end.reason(), "deleted");
        }
    }

    for mut batches in both_ways(&stream, Start::After(1)) {
        let error = batches.try_next().await.unwrap_err();
        assert_eq!(parts(error.gap().unwrap()), ("expired", 1, 3));
    }
    for batches in both_ways(&stream, Start::After(1)) {
        let (seen, gaps) = mpsc::channel();
        let mut batches = batches.on_gap(move |gap| seen.send(gap.clone()).unwrap());
        assert!(batches.next().await.is_none());
        let gaps = Vec::from_iter(gaps.try_iter());
        assert_eq!(Vec::from_iter(gaps.iter().map(parts)), [("expired", 1, 3)]);
        assert_eq!(batches.end().unwrap().cursor(), Some(3));
    }
}

#[tokio::test]
async fn what_a_filter_passed_over_before_a_deletion_is_no_gap() {
    let stream = Server::start().await.stream("s");
    let mut readers = Vec::new();
    for batches in both_ways(&stream, Start::After(0)) {
        readers.push(read_in_background(batches.filter("kind", "wanted")).await);
    }
    stream.publish(["unwanted"]).await.unwrap();
    // Nothing tells when the readers have passed it.
    tokio::time::sleep(Duration::from_millis(300)).await;
    stream.delete().await.unwrap();
    for reader in readers {
        assert!(reader.await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_feed_that_is_only_told_to_stop_does_not_claim_a_close() {
    let client = Script::start([answer(204, "x: y", "")]).await.client();
    let feed = client.build().unwrap().feed("deliveries").unwrap();
    let mut rows = feed.subscribe(Some("e1"));
    assert!(rows.next().await.is_none());
    assert_eq!(rows.end().unwrap().reason(), "ended");
}

#[tokio::test]
async fn a_keepalive_ends_the_backoff() {
    let quiet = sse(&[&position(4), PAUSE, ": keepalive\n\n"]);
    let mut answers = vec![sse(&[]); 6];
    answers.extend([quiet, sse(&[END])]);
    let (paused, pauses) = mpsc::channel();
    let client = Script::start(answers).await.client();
    let client = client.on_retry(move |_, pause| paused.send(pause).unwrap());
    let stream = client.build().unwrap().stream("s").unwrap();
    assert!(
        seqs(&mut stream.subscribe(Start::After(4)))
            .await
            .is_empty()
    );
    assert!(pauses.try_iter().last().unwrap() < Duration::from_millis(3));
}

#[tokio::test]
async fn only_a_first_position_that_was_not_asked_for_is_a_gap() {
    for (chosen, reason) in [(9, "skipped"), (2, "ahead")] {
        let filtered = sse(&[&position(4), &position(6)]);
        let script = Script::start([filtered, sse(&[&position(chosen), END])]).await;
        let mut batches = script.stream().subscribe(Start::Oldest);
        let error = batches.try_next().await.unwrap_err();
        assert_eq!(parts(error.gap().unwrap()), (reason, 6, chosen));
    }
}

#[tokio::test]
async fn a_position_alone_does_not_end_the_backoff() {
    let mut answers = vec![sse(&[&position(4)]); 4];
    answers.push(sse(&[&position(4), &batch(5), END]));
    let (paused, pauses) = mpsc::channel();
    let client = Script::start(answers).await.client();
    let client = client.on_retry(move |_, pause| paused.send(pause).unwrap());
    let stream = client.build().unwrap().stream("s").unwrap();
    assert_eq!(seqs(&mut stream.subscribe(Start::After(4))).await, [5]);
    assert!(pauses.try_iter().last().unwrap() > Duration::from_millis(7));
}

#[tokio::test]
async fn misses_nothing_once_it_is_open_and_takes_a_short_hold_for_no_trouble() {
    let server = Server::start().await;
    let client = client_at(server.address).on_retry(|error, _| panic!("{error}"));
    let stream = client.build().unwrap().stream("s").unwrap();
    stream.publish([1]).await.unwrap();
    let mut readers = Vec::new();
    for batches in both_ways(&stream, Start::Head) {
        readers.push(read_in_background(batches).await);
    }
    // Longer than this server holds a poll.
    tokio::time::sleep(Duration::from_millis(1300)).await;
    stream.publish([2]).close().await.unwrap();
    for reader in readers {
        assert_eq!(reader.await.unwrap(), [2]);
    }
}

#[tokio::test]
async fn an_option_that_comes_too_late_is_an_error() {
    let mut batches = Script::start([]).await.stream().subscribe(Start::Head);
    assert!(batches.next().now_or_never().is_none());
    let error = batches.filter("a", "b").try_next().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

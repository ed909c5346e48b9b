use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use runnev_core::store::{MemoryStore, StoreErrorKind};
use runnev_core::testing::{Fault, Operation, TestClock};
use runnev_core::{Error, ErrorKind, Item, MAX_SEQ, Next, Seq, Sequencer, Start, Timestamp};
use serde::{Deserialize, Serialize};

use crate::support::{Rig, SECOND, next, next_seq};

#[tokio::test(start_paused = true)]
async fn events_are_typed_both_ways() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Paid {
        id: u64,
    }
    let rig = Rig::new();
    let mut items = rig.stream("s").subscribe(Start::Head).await.unwrap();
    rig.stream("s")
        .publish([Paid { id: u64::MAX }])
        .await
        .unwrap();
    rig.stream("s")
        .publish_json(r#"["odd", {"id": 2}]"#)
        .await
        .unwrap();

    let Item::Batch(first) = next(&mut items).await else {
        panic!()
    };
    assert_eq!(first.parse::<Paid>().unwrap(), [Paid { id: u64::MAX }]);
    let Item::Batch(second) = next(&mut items).await else {
        panic!()
    };
    let parsed: Vec<_> = second
        .events()
        .map(|e| e.parse::<Paid>().map_err(|e| e.kind()))
        .collect();
    assert_eq!(parsed, [Err(ErrorKind::InvalidJson), Ok(Paid { id: 2 })]);
}

#[tokio::test(start_paused = true)]
async fn bad_input_uses_up_no_number() {
    let rig = Rig::with(|hub| {
        hub.max_batch_bytes(100)
            .max_batch_events(3)
            .max_event_depth(2)
    });
    let s = rig.stream("s");
    let refused = [
        (s.publish([0; 0]), ErrorKind::InvalidRequest),
        (s.publish(0..), ErrorKind::InvalidRequest),
        (s.publish([[[[1]]]]), ErrorKind::InvalidRequest),
        (s.publish(["x".repeat(97)]), ErrorKind::TooLarge),
        (
            s.publish([BTreeMap::from([((1, 2), 3)])]),
            ErrorKind::InvalidJson,
        ),
        (s.publish_json("[1,"), ErrorKind::InvalidJson),
        (s.publish_json("{}"), ErrorKind::InvalidRequest),
        (
            s.publish([1]).idempotency_key("two words"),
            ErrorKind::InvalidRequest,
        ),
        (
            s.publish([1]).idempotency_key(""),
            ErrorKind::InvalidRequest,
        ),
        (s.publish([1]).expected_cursor(4), ErrorKind::CursorConflict),
    ];
    for (index, (publish, kind)) in refused.into_iter().enumerate() {
        assert_eq!(publish.await.unwrap_err().kind(), kind, "case {index}");
    }
    assert_eq!(
        s.metadata().await.unwrap_err().kind(),
        ErrorKind::StreamNotFound
    );
    assert_eq!(s.publish([[[1]]; 3]).await.unwrap().seq(), 1);
    assert_eq!(s.publish(["x".repeat(96)]).await.unwrap().seq(), 2);
}

#[tokio::test(start_paused = true)]
async fn what_gathers_shares_a_commit_and_a_bad_publish_spares_its_neighbours() {
    let rig = Rig::new();
    let (a, b) = (rig.stream("a"), rig.stream("b"));
    let publishes = [
        a.publish([1]).idempotency_key("k"),
        b.publish([2]),
        a.publish([3]).expected_cursor(0),
        a.publish([1]).idempotency_key("k"),
        a.publish([4]).idempotency_key("k"),
        a.publish([5]).close(),
        a.publish([6]),
    ];
    let verdicts = join_all(publishes.map(IntoFuture::into_future)).await;
    let verdicts: Vec<_> = verdicts
        .into_iter()
        .map(|verdict| {
            verdict
                .map(|r| (r.seq(), r.is_duplicate()))
                .map_err(|e| e.kind())
        })
        .collect();
    let expected = [
        Ok((1, false)),
        Ok((1, false)),
        Err(ErrorKind::CursorConflict),
        Ok((1, true)),
        Err(ErrorKind::IdempotencyMismatch),
        Ok((2, false)),
        Err(ErrorKind::StreamClosed),
    ];
    assert_eq!(verdicts, expected);
    assert_eq!(rig.store.calls(Operation::Commit), 1);
}

#[tokio::test(start_paused = true)]
async fn a_publisher_that_hangs_up_cancels_nothing() {
    let rig = Rig::new();
    assert!(
        rig.stream("s")
            .publish([1])
            .into_future()
            .now_or_never()
            .is_none()
    );
    assert_eq!(rig.stream("s").publish([2]).await.unwrap().seq(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_told_and_a_retry_under_its_key_stores_nothing() {
    for fault in [Fault::lose_reply(), Fault::hang_reply()] {
        let rig = Rig::new();
        let mut items = rig.stream("s").subscribe(Start::Head).await.unwrap();
        rig.store.inject(Operation::Commit, fault.once());
        let error = rig
            .stream("s")
            .publish([1])
            .idempotency_key("k")
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StoreUnavailable);

        let receipt = rig
            .stream("s")
            .publish([1])
            .idempotency_key("k")
            .await
            .unwrap();
        assert_eq!((receipt.seq(), receipt.is_duplicate()), (1, true));
        assert_eq!(next_seq(&mut items).await, 1);
        assert_eq!(rig.stream("s").metadata().await.unwrap().cursor(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_never_rests_on_cached_state() {
    let rig = Rig::new();
    rig.store.drop_hints();
    rig.fill("s", 1).await;
    rig.second_node().fill("s", 2).await;
    assert_eq!(
        rig.stream("s")
            .publish([0])
            .expected_cursor(3)
            .await
            .unwrap()
            .seq(),
        4
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_refused_and_the_queue_does_not_grow() {
    let rig = Rig::with(|hub| hub.queue_bytes(100_000));
    rig.store.inject(Operation::Commit, Fault::delay(SECOND));
    let flood = (0..1000).map(|_| rig.stream("s").publish(["x".repeat(1000)]).into_future());
    let watch = async {
        tokio::time::sleep(SECOND / 2).await;
        rig.hub.stats().queued_bytes
    };
    let (verdicts, queued) = tokio::join!(join_all(flood), watch);
    assert!((50_000..=100_000).contains(&queued), "{queued}");

    let (stored, refused): (Vec<_>, Vec<_>) = verdicts.into_iter().partition(Result::is_ok);
    assert!(refused.len() > 900);
    assert!(
        refused
            .into_iter()
            .all(|e| e.unwrap_err().kind() == ErrorKind::Overloaded)
    );
    assert_eq!(
        rig.stream("s").metadata().await.unwrap().cursor(),
        stored.len() as u64
    );
    assert_eq!(rig.hub.stats().queued_bytes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_full_store_refuses_and_keeps_what_it_has() {
    let rig = Rig::new();
    rig.fill("s", 1).await;
    rig.store.inject(
        Operation::Commit,
        Fault::refuse(StoreErrorKind::Full).once(),
    );
    assert_eq!(
        rig.stream("s").publish([2]).await.unwrap_err().kind(),
        ErrorKind::Overloaded
    );
    assert_eq!(rig.fill("s", 1).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_drops_its_oldest_tells_readers_and_metadata() {
    let store = MemoryStore::builder()
        .max_bytes(20_000)
        .drop_oldest()
        .build();
    let rig = Rig::on(store, TestClock::new(), |hub| hub);
    rig.fill("s", 1000).await;
    let oldest = rig.stream("s").metadata().await.unwrap().oldest().unwrap();
    assert!(oldest > 1);

    let mut items = rig.stream("s").subscribe(Start::After(0)).await.unwrap();
    let Item::Gap(gap) = next(&mut items).await else {
        panic!()
    };
    assert_eq!(
        (gap.resumed_after(), next_seq(&mut items).await),
        (oldest - 1, oldest)
    );
}

#[tokio::test(start_paused = true)]
async fn neither_times_nor_clock_sequences_fall_when_the_clock_steps_back() {
    let rig = Rig::with(|hub| hub.sequencer(runnev_core::Clock));
    let first = rig.stream("s").publish([1]).await.unwrap();
    assert_eq!(first.seq() / 1000, first.ts().as_millis() as u64);
    rig.clock
        .set(Timestamp::from_millis(first.ts().as_millis() - 3_600_000));
    let second = rig.stream("s").publish([2]).await.unwrap();
    assert_eq!((second.seq(), second.ts()), (first.seq() + 1, first.ts()));
}

#[tokio::test(start_paused = true)]
async fn a_faulty_sequencer_fails_only_its_own_publish() {
    struct ByName;
    impl Sequencer for ByName {
        fn next(&self, at: &Next<'_>) -> Result<Seq, Error> {
            match at.stream().name().as_str() {
                "panics" => panic!("on purpose"),
                "stands" => Ok(at.head()),
                "overflows" => Ok(MAX_SEQ + 1),
                _ => Ok(MAX_SEQ),
            }
        }
    }
    let rig = Rig::with(|hub| hub.sequencer(ByName));
    let names = ["panics", "stands", "overflows", "fine"];
    let verdicts = join_all(names.map(|name| rig.stream(name).publish([1]).into_future())).await;
    let verdicts: Vec<_> = verdicts
        .into_iter()
        .map(|v| v.map(|r| r.seq()).map_err(|e| e.kind()))
        .collect();
    let internal = Err(ErrorKind::Internal);
    assert_eq!(verdicts, [internal, internal, internal, Ok(MAX_SEQ)]);
    assert_eq!(
        rig.stream("stands").metadata().await.unwrap_err().kind(),
        ErrorKind::StreamNotFound
    );
}

#[tokio::test(start_paused = true)]
async fn shutdown_commits_what_is_queued_and_takes_no_more() {
    let rig = Rig::new();
    rig.store
        .inject(Operation::Commit, Fault::delay(Duration::from_millis(300)));
    for event in 0..5 {
        assert!(
            rig.stream("s")
                .publish([event])
                .into_future()
                .now_or_never()
                .is_none()
        );
    }
    rig.hub.shutdown().await;
    assert_eq!(
        rig.second_node()
            .stream("s")
            .metadata()
            .await
            .unwrap()
            .cursor(),
        5
    );
    assert_eq!(
        rig.stream("s").publish([0]).await.unwrap_err().kind(),
        ErrorKind::Overloaded
    );
}

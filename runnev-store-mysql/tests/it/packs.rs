//! Records that share a row are still read, found, rewritten and freed one by one.

use runnev_core::store::{
    Bound, Change, Range, Record, Rewrite, State, Store, StoreErrorKind, Trim,
};
use runnev_core::{Seq, Timestamp};

use crate::support::*;

on_both!(
    every_range_gives_exactly_its_records,
    a_trim_inside_a_row_leaves_only_the_later_records_and_their_keys,
    a_rewrite_changes_only_its_record,
    a_row_with_unreadable_heads_gives_damaged_records,
);

fn record(seq: Seq) -> Record {
    let ts = Timestamp::from_millis(seq as i64);
    let mut record = Record::new(seq, ts, format!("[\"<{seq}>\"]"), format!("blob {seq}"));
    record.key = Some(format!("key-{seq}"));
    record
}

fn change(version: i64, floor: Seq, records: Vec<Record>) -> Change {
    let mut state = State::new(version);
    (state.head, state.floor) = (70, floor);
    let mut change = Change::new(id("a"), (version > 1).then_some(version - 1), Some(state));
    change.records = records;
    change
}

async fn every_range_gives_exactly_its_records(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    let all = Vec::from_iter((1..=70).filter(|&seq| seq != 40).map(record));
    apply(&store, change(1, 3, all.clone())).await;
    assert_eq!(count(&url, "runnev_batches").await, 3);

    let kept = &all[3..];
    for seq in [0, 3, 4, 31, 32, 33, 39, 40, 41, 69, 70, 71] {
        for (limit, max_bytes) in [(1, 999), (5, 999), (40, 999), (99, 1), (99, 300)] {
            let later = Vec::from_iter(kept.iter().filter(|it| it.seq > seq));
            let earlier = Vec::from_iter(kept.iter().rev().filter(|it| it.seq < seq));
            for (from, records) in [(Bound::After(seq), later), (Bound::Before(seq), earlier)] {
                let range = Range::new(from, limit, max_bytes);
                let expected = range.collect(records.into_iter().cloned().map(Ok::<_, ()>));
                let read = store.read(&id("a"), range).await.unwrap();
                assert_eq!(read.records, expected.unwrap(), "{range:?}");
            }
        }
    }
}

async fn a_trim_inside_a_row_leaves_only_the_later_records_and_their_keys(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    let mut all = Vec::from_iter((1..=70).map(record));
    // One key comes back in the same row, and one in the next.
    all[40].key = all[33].key.clone();
    all[69].key = all[34].key.clone();
    apply(&store, change(1, 0, all.clone())).await;
    apply(&store, change(2, 36, Vec::new())).await;
    assert_eq!(store.trim(&id("a")).await.unwrap(), Trim::Done);

    let events = sql(&url, "SELECT events FROM runnev_batches ORDER BY seq").await;
    let kept = (37..=70).map(|seq| format!("[\"<{seq}>\"]"));
    assert_eq!(events.replace('\n', ""), String::from_iter(kept));
    assert_eq!(count(&url, "runnev_keys").await, 34);
    let keys = [34, 35, 36, 37].map(|seq| (id("a"), format!("key-{seq}")));
    let found = store.find_keys(&keys).await.unwrap();
    let expected = [Some(40), Some(69), None, Some(36)];
    assert_eq!(found, expected.map(|at| Some(all[at?].clone())));

    apply(&store, Change::new(id("a"), Some(2), None)).await;
    assert_eq!(count(&url, "runnev_keys").await, 0);
}

async fn a_rewrite_changes_only_its_record(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    let mut all = Vec::from_iter((1..=70).map(record));
    apply(&store, change(1, 0, all.clone())).await;
    let mut outdated = Rewrite::new(&all[1], "[]");
    outdated.expected = "[0]".into();
    let [first, last] = [0, 63].map(|at| Rewrite::new(&all[at], "[]"));
    let applied = store.rewrite(&id("a"), vec![first, outdated, last]).await;
    assert_eq!(applied.unwrap(), [true, false, true]);

    (all[0].events, all[63].events) = ("[]".into(), "[]".into());
    let range = Range::new(Bound::After(0), 99, 9999);
    assert_eq!(store.read(&id("a"), range).await.unwrap().records, all);
    let found = store.find_keys(&[(id("a"), "key-64".into())]).await;
    assert_eq!(found.unwrap(), [Some(all[63].clone())]);
}

async fn a_row_with_unreadable_heads_gives_damaged_records(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    apply(&store, change(1, 0, (1..=70).map(record).collect())).await;
    sql(
        &url,
        "UPDATE runnev_batches SET heads = x'ff' WHERE stream = 'default/a' AND seq = 64",
    )
    .await;

    let range = Range::new(Bound::After(0), 99, 9999);
    let records = store.read(&id("a"), range).await.unwrap().records;
    let is_damaged = Vec::from_iter(records.iter().map(|it| it.blob.is_empty()));
    assert_eq!(
        is_damaged,
        Vec::from_iter((1..=70).map(|seq| (33..=64).contains(&seq)))
    );

    // Neither an erase nor a trim may make it look sound.
    let rewrites = vec![Rewrite::new(&records[39], "[]")];
    let error = store.rewrite(&id("a"), rewrites).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Corrupt);
    apply(&store, change(2, 35, Vec::new())).await;
    assert_eq!(store.trim(&id("a")).await.unwrap(), Trim::Done);
    let found = store.find_keys(&[(id("a"), "key-40".into())]).await;
    assert!(
        found.unwrap()[0]
            .as_ref()
            .is_some_and(|it| it.blob.is_empty())
    );
}

//! Every value comes back as it went in.

use std::time::SystemTime;

use bytes::Bytes;

use super::Place;
use super::fail::or_fail;
use super::model::{Stream, at, keyed, name, record, with_key};
use crate::store::{Bound, Listing, Range, State};
use crate::testing::StoreFactory;
use crate::vocabulary::{MAX_SEQ, Timestamp};

/// Every byte value, in a cycle that lines up with no page or chunk.
pub(super) fn pattern(size: usize) -> Bytes {
    let cycle = Vec::from_iter((0..=255).chain([0x5a]));
    Bytes::from(cycle.repeat(size / cycle.len() + 1)).slice(..size)
}

/// What a text column, a JSON column or a C string would change.
fn awkward_bytes() -> [Bytes; 7] {
    let json = br#"[ {"b":1.0,"a":1e400,"a":"\u0000\ud800"} ]"#;
    [
        pattern(60_000),
        Bytes::from_static(b"\0"),
        Bytes::from_static(b"\xff\xfe\xc3"),
        Bytes::from_static(b" \\x00'\r\n "),
        Bytes::from_static(b"007"),
        Bytes::from_static(b"null"),
        Bytes::from_static(json),
    ]
}

pub async fn every_field_of_a_state_comes_back(place: Place<impl StoreFactory>) {
    let store = place.store();
    let edits: [fn(&mut State); 6] = [
        |state| state.blob = Bytes::new(),
        |state| state.due_at = Some(at(0)),
        |state| state.due_at = Some(at(i64::MAX)),
        |state| state.due_at = Some(at(1_800_000_000_001)),
        |state| state.deleted = true,
        |state| (state.head, state.floor) = (MAX_SEQ, MAX_SEQ),
    ];
    let blobs = awkward_bytes();
    let streams = (0..edits.len() + blobs.len()).map(|n| Stream::new(&n.to_string()));
    let mut streams = Vec::from_iter(streams);
    // The second round writes each value over another.
    for round in 0..2 {
        let changes = streams.iter_mut().enumerate().map(|(index, stream)| {
            stream.edit(|state| {
                (state.due_at, state.deleted) = (None, false);
                match (index + round) % (edits.len() + blobs.len()) {
                    turn if turn < edits.len() => edits[turn](state),
                    turn => state.blob = blobs[turn - edits.len()].clone(),
                }
            })
        });
        store.apply(Vec::from_iter(changes)).await;
        store.holds_all(&streams).await;
        store.lists(&Listing::new(name("kit"), 100), &streams).await;
    }
}

pub async fn a_version_may_be_any_i64(place: Place<impl StoreFactory>) {
    let store = place.store();
    let versions = [0, -1, i64::MIN, i64::MAX, 1 << 53, -(1 << 53), 1 << 32];
    let mut streams = versions.map(|version| Stream::new(&version.to_string()));
    let changes = streams.iter_mut().zip(versions);
    let changes = changes.map(|(stream, version)| stream.edit(|state| state.version = version));
    store.apply(Vec::from_iter(changes)).await;

    // Near misses, as a float or a 32-bit integer would see them, and "no version" for 0 or -1.
    let misses: [fn(i64) -> Option<i64>; 3] = [|v| Some(v ^ 1), |v| Some(v ^ (1 << 40)), |_| None];
    for miss in misses {
        let changes = streams.iter().map(|stream| {
            let mut change = stream.clone().grow(1);
            change.expected = change.expected.and_then(miss);
            change
        });
        for (outcome, stream) in store.commit(changes.collect()).await.iter().zip(&streams) {
            store.is_conflict(outcome, stream);
        }
    }
    store.holds_all(&streams).await;
    store
        .apply(streams.each_mut().map(|stream| stream.grow(1)))
        .await;
    store.holds_all(&streams).await;
}

pub async fn records_come_back_byte_for_byte(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let mut records = Vec::from_iter((1..=9).map(keyed));
    for (record, bytes) in records[1..].iter_mut().zip(awkward_bytes()) {
        record.blob = bytes.slice(..bytes.len().min(127));
        record.events = bytes;
    }
    (records[0].ts, records[0].blob) = (at(0), Bytes::new());
    records[8].ts = at(i64::MAX);
    store.add(&mut stream, records).await;
    store.holds(&stream).await;
}

pub async fn sequences_may_be_sparse_up_to_the_highest(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    // These sort wrongly as text or as little-endian bytes, or round as floats of 14 digits.
    let low = [2, 9, 10, 255, 256, 1 << 31, (1 << 32) + 1];
    let high = [
        1_800_000_000_000_001,
        1_800_000_000_000_002,
        MAX_SEQ - 1,
        MAX_SEQ,
    ];
    store.add(&mut stream, low.map(keyed)).await;
    store.add(&mut stream, high.map(keyed)).await;
    store.holds(&stream).await;
    for seq in low.into_iter().chain(high) {
        for from in [
            Bound::After(seq - 1),
            Bound::After(seq),
            Bound::Before(seq + 1),
        ] {
            store.reads(&stream, Range::new(from, 2, 1 << 20)).await;
        }
    }
    for floor in [1 << 40, high[0], MAX_SEQ - 1] {
        store
            .apply([stream.edit(|state| state.floor = floor)])
            .await;
        store.trim(&stream.id).await;
        store.holds(&stream).await;
    }
}

pub async fn a_large_record_comes_back(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let mut large = keyed(2);
    large.events = pattern(store.raw.limits().max_bytes.min(5 << 20));
    for record in [record(1), large, record(3)] {
        store.apply([stream.append([record])]).await;
    }
    store.holds(&stream).await;
    store
        .pages(&stream, Range::new(Bound::After(0), 10, 100))
        .await;
}

pub async fn a_change_as_large_as_the_limits_is_stored(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let limits = store.raw.limits();
    check!(
        limits.max_records > 0 && limits.max_bytes > 0,
        "`limits` should allow at least one record and one byte, but returned {limits:?}"
    );
    // A store may say that it has no limit, so these stop at what a test can afford.
    let bytes = limits.max_bytes.min(64 << 20);
    let count = limits.max_records.min(10_000).min(bytes);
    let events = pattern(bytes);
    let records = (0..count).map(|index| {
        let mut record = with_key(index as u64 + 1, &format!("{index:x<255}"));
        let size = bytes / count + if index + 1 == count { bytes % count } else { 0 };
        record.events = events.slice(index * (bytes / count)..).slice(..size);
        record
    });
    store.apply([stream.append(records)]).await;
    store
        .pages(&stream, Range::new(Bound::After(0), 1000, 8 << 20))
        .await;
    let keys = stream.keys().into_iter().step_by(37);
    let keys = keys.map(|(key, record)| (&stream.id, key, Some(record)));
    store.finds(&Vec::from_iter(keys)).await;
}

pub async fn the_time_is_in_milliseconds_since_1970_utc(place: Place<impl StoreFactory>) {
    // Less than any time zone's offset.
    const TOLERANCE_MILLIS: u64 = 10 * 60 * 1000;
    if let Some(time) = or_fail("`time`", place.store().raw.time().await) {
        let now = Timestamp::from(SystemTime::now());
        check!(
            time.as_millis().abs_diff(now.as_millis()) < TOLERANCE_MILLIS,
            "`time` should be about {now:?}, but is {time:?}"
        );
    }
}

//! Ranges, budgets and the floor.

use super::Place;
use super::model::{Stream, keyed, record};
use crate::store::{Bound, Range};
use crate::testing::StoreFactory;
use crate::vocabulary::{MAX_SEQ, Seq};

fn both_ways(seq: Seq) -> [Range; 2] {
    [Bound::After(seq), Bound::Before(seq)].map(|from| Range::new(from, 100, 1 << 20))
}

pub async fn reads_run_both_ways_from_any_bound(place: Place<impl StoreFactory>) {
    let store = place.store();
    let [mut before, mut stream, mut after] = ["a", "b", "c"].map(Stream::new);
    for seqs in [[1, 2], [3, 6], [7, 11]] {
        store.add(&mut stream, seqs.map(record)).await;
        store.apply([before.grow(1), after.grow(1)]).await;
    }
    for range in (0..=13).chain([MAX_SEQ]).flat_map(both_ways) {
        store.pages(&stream, range).await;
    }
}

pub async fn reads_keep_to_their_limit_and_byte_budget(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let records = (1..).zip([10, 10, 500, 10, 10, 10]).map(|(seq, size)| {
        let mut record = record(seq);
        record.events = vec![b'0' + seq as u8; size].into();
        record
    });
    store.add(&mut stream, records).await;
    for from in [Bound::After(0), Bound::Before(MAX_SEQ + 1)] {
        for limit in [1, 2, 5, 6, 7, usize::MAX] {
            store
                .pages(&stream, Range::new(from, limit, usize::MAX))
                .await;
        }
        for max_bytes in [0, 1, 10, 11, 20, 21, 520] {
            store.pages(&stream, Range::new(from, 100, max_bytes)).await;
        }
    }
}

pub async fn reads_stay_above_the_floor(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    store.add(&mut stream, [1, 2, 3, 6, 7].map(record)).await;
    // On a record, in a hole, under a new record, and over a record of the same change.
    for (new, floor) in [
        (None, 2),
        (None, 4),
        (Some(8), 7),
        (Some(9), 9),
        (Some(10), 9),
    ] {
        let change = stream.change(new.map(record), |state| state.floor = floor);
        store.apply([change]).await;
        for range in [0, floor - 1, floor, floor + 1, 11]
            .into_iter()
            .flat_map(both_ways)
        {
            store.reads(&stream, range).await;
        }
    }
}

pub async fn a_trim_frees_only_what_is_at_or_below_the_floor(place: Place<impl StoreFactory>) {
    let store = place.store();
    let mut streams = [
        Stream::new("a"),
        Stream::new("ab"),
        Stream::of("other", "a"),
    ];
    store
        .apply(streams.each_mut().map(|stream| stream.grow(1)))
        .await;
    // Enough that most stores need more than one step.
    let head = store.up_to(1000) * 3 + 1;
    store.add(&mut streams[0], (2..=head).map(keyed)).await;
    store.trim(&streams[0].id).await;
    store
        .reads(&streams[0], Range::new(Bound::After(0), 2, 1 << 20))
        .await;

    for floor in [head - 2, head] {
        let stream = &mut streams[0];
        store
            .apply([stream.edit(|state| state.floor = floor)])
            .await;
        store.trim(&stream.id).await;
        let gone = stream
            .keys()
            .into_iter()
            .filter(|(_, one)| one.seq <= floor);
        let gone = gone.filter(|(_, one)| one.seq % 50 == 1 || one.seq == floor);
        store
            .finds(&Vec::from_iter(
                gone.map(|(key, _)| (&stream.id, key, None)),
            ))
            .await;
        store.holds_all(&streams).await;
    }
    store.apply([streams[0].grow(1)]).await;
    store.holds(&streams[0]).await;
}

//! Rewriting records, for a store that supports erasing.

use bytes::Bytes;
use futures_util::future::join_all;

use super::Place;
use super::fail::or_fail;
use super::handle::Handle;
use super::model::{Stream, keyed, record};
use super::overlap::{parallel, stepwise};
use super::values::pattern;
use crate::store::{Bound, Range, Rewrite, Trim};
use crate::testing::StoreFactory;
use crate::vocabulary::{MAX_SEQ, Seq};

impl Stream {
    /// Gives record `seq` these events and a new blob, on the assumption that it will be applied.
    fn rewrite(&mut self, seq: Seq, events: impl Into<Bytes>) -> Rewrite {
        let old = self.records.iter_mut().find(|record| record.seq == seq);
        let old = old.expect("the kit rewrites its own records");
        let mut rewrite = Rewrite::new(old, events);
        rewrite.blob = record(seq).blob.slice(..seq as usize % 9);
        (old.events, old.blob) = (rewrite.events.clone(), rewrite.blob.clone());
        rewrite
    }
}

impl Handle {
    /// Sends `rewrites` in as few calls as the store allows, and checks which of them apply.
    async fn rewrites(&self, stream: &Stream, rewrites: &[(Rewrite, bool)]) {
        for part in rewrites.chunks(self.raw.limits().max_records) {
            let (sent, wanted): (Vec<_>, Vec<_>) = part.iter().cloned().unzip();
            let seqs = Vec::from_iter(sent.iter().map(|rewrite| rewrite.seq));
            let got = or_fail("`rewrite`", self.raw.rewrite(&stream.id, sent).await);
            check_eq!(
                got,
                wanted,
                "`rewrite` returned the wrong results for records {seqs:?}"
            );
        }
    }
}

pub async fn a_rewrite_changes_only_the_events_and_the_blob(place: Place<impl StoreFactory>) {
    let store = place.store();
    let mut streams = [Stream::new("a"), Stream::of("other", "a"), Stream::new("b")];
    // The same records in each stream, so that only the stream's name tells them apart.
    let records = Vec::from_iter((1..=100).chain([MAX_SEQ]).map(keyed));
    for stream in &mut streams {
        store.add(stream, records.clone()).await;
    }
    let longer = Bytes::from(vec![b'x'; store.raw.limits().max_bytes.min(40_000) / 2]);
    let events = [
        (1, Bytes::from("[]")),
        (32, Bytes::from_static(b"\xff\0 1 \\")),
        (33, longer),
        (34, Bytes::from("[]")),
        (100, Bytes::from("[]")),
        (MAX_SEQ, Bytes::from("[1]")),
    ];
    let rewrites = events.map(|(seq, events)| (streams[0].rewrite(seq, events), true));
    store.rewrites(&streams[0], &rewrites).await;
    place.second().await.holds_all(&streams).await;

    // A rewritten record can be rewritten again.
    let again = (streams[0].rewrite(32, "[2]"), true);
    store.rewrites(&streams[0], &[again]).await;
    drop(store);
    place.reopen().await.store().holds_all(&streams).await;
}

pub async fn a_large_record_is_rewritten_whole(place: Place<impl StoreFactory>) {
    let (store, reader) = (place.store(), place.second().await);
    let large = pattern(store.raw.limits().max_bytes.min(2 << 20));
    let mut stream = Stream::new("a");
    store.add(&mut stream, (1..=2).map(keyed)).await;
    // A store that keeps a record in several parts must change their number both ways.
    for events in [large.clone(), large.slice(large.len() / 2..), "[]".into()] {
        let rewrite = stream.rewrite(1, events);
        let versions = [rewrite.expected.clone(), rewrite.events.clone()];
        let look = async || {
            let range = Range::new(Bound::After(0), 1, 1);
            let first = reader.read(&stream.id, range).await.records.pop();
            check!(
                first.is_some_and(|record| versions.contains(&record.events)),
                "a read during a rewrite returned neither the record's old events nor its new ones"
            );
        };
        stepwise(store.rewrites(&stream, &[(rewrite, true)]), look).await;
        reader.holds(&stream).await;
    }
}

pub async fn a_rewrite_applies_only_to_its_expected_events(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let mut records = [1, 2, 3, 4, 5, 8].map(keyed);
    (records[1].events, records[2].events) = ("[\"a\"]".into(), "[1]".into());
    store.add(&mut stream, records).await;
    let miss = |seq, expected: Bytes| {
        let mut rewrite = Rewrite::new(&record(seq), "[]");
        rewrite.expected = expected;
        (rewrite, false)
    };
    let last = stream.records[5].events.clone();
    let rewrites = [
        miss(1, record(1).events),
        // What a comparison of text would take for the same.
        miss(2, "[\"A\"]".into()),
        miss(3, "[1] ".into()),
        (stream.rewrite(4, "[]"), true),
        miss(5, stream.records[4].events.slice(1..)),
        // In a hole, and above the head.
        miss(7, last.clone()),
        miss(9, last),
    ];
    store.rewrites(&stream, &rewrites).await;
    store
        .rewrites(&stream, &[(rewrites[3].0.clone(), false)])
        .await;
    store.holds(&stream).await;

    let missing = Stream::new("missing");
    store.rewrites(&missing, &[miss(1, "[]".into())]).await;
    store.holds(&missing).await;
}

pub async fn a_rewrite_never_brings_back_a_trimmed_record(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    store.add(&mut stream, (1..=4).map(keyed)).await;
    store
        .rewrites(&stream.clone(), &[(stream.rewrite(1, "[]"), true)])
        .await;
    store.apply([stream.edit(|state| state.floor = 2)]).await;
    store.trim(&stream.id).await;
    let rewrites =
        [(2, false), (3, true)].map(|(seq, applies)| (stream.rewrite(seq, "[]"), applies));
    store.rewrites(&stream, &rewrites).await;
    let id = &stream.id;
    store.finds(&[(id, "k1", None), (id, "k2", None)]).await;
    store.holds(&stream).await;
}

pub async fn of_racing_rewrites_at_most_one_is_applied(place: Place<impl StoreFactory>) {
    let handles = [place.store(), place.second().await];
    let mut stream = Stream::new("a");
    handles[0].add(&mut stream, (1..=20).map(keyed)).await;
    for seq in 1..=20 {
        let mut racers = vec![stream.clone(); 4];
        let calls = racers.iter_mut().enumerate().map(|(index, racer)| {
            let (store, id) = (handles[index % 2].raw.clone(), racer.id.clone());
            let rewrite = racer.rewrite(seq, format!("[{index}]"));
            // In a race a store may fail a call.
            parallel(async move { store.rewrite(&id, vec![rewrite]).await.ok() })
        });
        let answers = join_all(calls).await;
        let range = Range::new(Bound::After(seq - 1), 1, 1);
        let stored = handles[0].read(&stream.id, range).await.records.pop();
        let stored = stored.map(|record| record.events);
        let mut winner = None;
        for (racer, answer) in racers.into_iter().zip(answers) {
            let won = stored.as_ref() == Some(&racer.records[seq as usize - 1].events);
            check!(
                answer.as_ref().is_none_or(|answer| *answer == [won]),
                "record {seq} ended as {stored:?}, so a racing rewrite should return [{won}], but \
                 it returned {answer:?}"
            );
            winner = winner.or(won.then_some(racer));
        }
        stream = winner.unwrap_or_else(|| {
            fail!("record {seq} should have the events of one of the rewrites, but has {stored:?}")
        });
    }
    handles[1].holds(&stream).await;
}

pub async fn a_scrub_ends_and_changes_no_answer(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    store.add(&mut stream, (1..=3).map(keyed)).await;
    let rewrite = (stream.rewrite(2, "[]"), true);
    store.rewrites(&stream, &[rewrite]).await;
    // An erase asks this of every store, with an outbox or without.
    let rows = store.raw.outbox_of(&stream.id, i64::MIN, 10, 1 << 20).await;
    check_eq!(
        or_fail("`outbox_of`", rows).len(),
        0,
        "`outbox_of` should return no rows from an empty outbox"
    );
    while or_fail("`scrub`", store.raw.scrub().await) == Trim::More {
        tokio::task::yield_now().await;
    }
    store.apply([stream.grow(1)]).await;
    place.second().await.holds(&stream).await;
}

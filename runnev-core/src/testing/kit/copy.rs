//! Scanning every stream and reading keys, for a store that can be copied.

use std::collections::BTreeSet;

use super::Place;
use super::fail::or_fail;
use super::handle::{Handle, same};
use super::model::{Stream, keyed, record, with_key};
use super::names::awkward_names;
use crate::store::{Bound, Range, Slice};
use crate::testing::StoreFactory;
use crate::vocabulary::{MAX_SEQ, StreamId};

/// Scans to the end through `handles` in turn, and runs `between` after each page.
async fn scan(
    handles: &[Handle; 2],
    limit: usize,
    mut between: impl AsyncFnMut(&[StreamId]),
) -> BTreeSet<StreamId> {
    let (mut seen, mut from) = (BTreeSet::new(), None);
    for handle in handles.iter().cycle() {
        let page = or_fail("`scan`", handle.raw.scan(from.as_deref(), limit).await);
        between(&page.streams).await;
        seen.extend(page.streams);
        from = page.next;
        if from.is_none() {
            break;
        }
        tokio::task::yield_now().await;
    }
    seen
}

fn has_all<'a>(seen: &BTreeSet<StreamId>, wanted: impl IntoIterator<Item = &'a Stream>) {
    for Stream { id, .. } in wanted {
        check!(
            seen.contains(id),
            "a scan should include `{id}`, but returned {} streams without it",
            seen.len()
        );
    }
}

pub async fn a_scan_gives_every_stream_of_every_project(place: Place<impl StoreFactory>) {
    let handles = [place.store(), place.second().await];
    check_eq!(
        scan(&handles, 5, async |_| {}).await.len(),
        0,
        "a scan of an empty store should return no streams"
    );

    let mut streams = Vec::from_iter(awkward_names().iter().map(|name| Stream::new(name)));
    // As pairs these sort in another order than as `project/name`.
    for project in ["ki", "kit ", "kit-", "kit0", "Kit"] {
        streams.extend(["a", "z"].map(|name| Stream::of(project, name)));
    }
    let changes = streams
        .iter_mut()
        .enumerate()
        .map(|(index, stream)| stream.edit(|state| state.deleted = index % 3 == 0));
    handles[0].apply(Vec::from_iter(changes)).await;
    let mut removed = Stream::new("removed");
    handles[0].apply([removed.delete()]).await;
    handles[0].apply([removed.remove()]).await;
    for limit in [1, 7, streams.len(), usize::MAX] {
        let seen = scan(&handles, limit, async |_| {}).await;
        has_all(&seen, &streams);
        check_eq!(
            seen.len(),
            streams.len(),
            "a scan returned the wrong number of streams"
        );
    }
}

pub async fn a_scan_misses_no_stream_while_others_come_and_go(place: Place<impl StoreFactory>) {
    let handles = [place.store(), place.second().await];
    let mut streams = Vec::from_iter((0..60).map(|n| Stream::new(&format!("s{n:02}"))));
    let changes = streams.iter_mut().map(Stream::delete);
    handles[0].apply(Vec::from_iter(changes)).await;
    let mut added = 0;
    // Removing what was just seen shifts an offset, and changing the rest moves them in a heap.
    let seen = scan(&handles, 7, async |page| {
        let present = streams.iter_mut().filter(|stream| stream.state.is_some());
        let mut changes = Vec::from_iter(present.map(|stream| match page.contains(&stream.id) {
            true => stream.remove(),
            false => stream.edit(|_| {}),
        }));
        if added < 5 {
            added += 1;
            changes.push(Stream::new(&format!("new{added}")).grow(1));
        }
        handles[0].apply(changes).await;
    })
    .await;
    has_all(&seen, &streams);
}

pub async fn records_can_be_read_with_their_keys(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let long = "~".repeat(255);
    let first = [keyed(1), keyed(2), record(3), with_key(5, "a/b:\"'\\%")];
    store.add(&mut stream, first).await;
    let later = [
        with_key(6, "k2"),
        with_key(9, &long),
        with_key(MAX_SEQ, "7"),
    ];
    store.add(&mut stream, later).await;
    store.apply([stream.edit(|state| state.floor = 1)]).await;
    let claims = stream.keys();
    let all = usize::MAX;
    for from in [0, 3, 4, MAX_SEQ]
        .map(Bound::After)
        .into_iter()
        .chain([Bound::Before(9)])
    {
        for (limit, max_bytes, most) in [(all, all, all), (2, all, 2), (9, 1, 1)] {
            let range = Range::new(from, limit, max_bytes);
            let what = format!("`read_with_keys` in {range:?}");
            let slice = or_fail(&what, store.raw.read_with_keys(&stream.id, range).await);
            check_eq!(slice.state, stream.state, "{what} returned the wrong state");
            let count = slice.records.len();
            check!(
                count <= most,
                "{what} should return at most {most} records, but returned {count}"
            );
            let wanted = stream.beyond(from);
            for index in 0..count.max(1) {
                let (got, wanted) = (slice.records.get(index), wanted.get(index).copied());
                same(got, wanted, || what.clone());
                let Some((got, wanted)) = got.zip(wanted) else {
                    continue;
                };
                let is_retaken =
                    (wanted.key.as_deref()).is_some_and(|key| claims[key].seq != got.seq);
                if !(is_retaken && got.key.is_none()) {
                    check_eq!(
                        got.key,
                        wanted.key,
                        "{what} returned record {} with the wrong key",
                        got.seq
                    );
                }
            }
        }
    }
    let range = Range::new(Bound::After(0), 1, 1);
    let missing = store.raw.read_with_keys(&Stream::new("b").id, range).await;
    check_eq!(
        or_fail("`read_with_keys`", missing),
        Slice::default(),
        "a read of a missing stream should return nothing"
    );
}

//! `list` and `due`.

use super::Place;
use super::handle::Handle;
use super::model::{Stream, at, name};
use super::names::awkward_names;
use crate::store::Listing;
use crate::testing::StoreFactory;

fn listing(prefix: &str, after: Option<&str>, limit: usize) -> Listing {
    let mut listing = Listing::new(name("kit"), limit);
    (listing.prefix, listing.after) = (prefix.to_owned(), after.map(name));
    listing
}

/// Makes the awkward names, between projects that sort right before and after theirs.
async fn awkward_streams(store: &Handle) -> Vec<Stream> {
    let mut streams = Vec::from_iter(awkward_names().iter().map(|name| Stream::new(name)));
    streams.extend(["ki", "kit ", "kit0", "kits"].map(|project| Stream::of(project, "a")));
    let changes = streams.iter_mut().map(|stream| stream.edit(|_| {}));
    store.apply(Vec::from_iter(changes)).await;
    streams
}

pub async fn lists_run_in_byte_order_of_name(place: Place<impl StoreFactory>) {
    let store = place.store();
    let streams = awkward_streams(&store).await;
    for limit in [1, 7, 1000, usize::MAX] {
        store.lists(&listing("", None, limit), &streams).await;
    }
    for after in awkward_names()
        .iter()
        .map(String::as_str)
        .chain(["!", "aa", "zz"])
    {
        store.lists(&listing("", Some(after), 3), &streams).await;
    }
}

pub async fn no_character_of_a_prefix_is_special(place: Place<impl StoreFactory>) {
    let store = place.store();
    let streams = awkward_streams(&store).await;
    for prefix in awkward_names()
        .iter()
        .map(String::as_str)
        .chain([".", "..", "[", "none"])
    {
        store.lists(&listing(prefix, None, 1000), &streams).await;
    }
    // Below the prefix, the prefix itself, within it, missing, and above it.
    for after in ["0", "a", "a%", "a%a", "b"] {
        store.lists(&listing("a", Some(after), 4), &streams).await;
        store.lists(&listing("a%", Some(after), 4), &streams).await;
    }
}

pub async fn lists_fill_their_limit_without_tombstones(place: Place<impl StoreFactory>) {
    let store = place.store();
    let mut streams = Vec::from_iter((0..40).map(|n| Stream::new(&format!("s{n:02}"))));
    let changes = streams.iter_mut().map(|stream| stream.edit(|_| {}));
    store.apply(Vec::from_iter(changes)).await;
    let changes = streams
        .iter_mut()
        .enumerate()
        .map(|(index, stream)| match index {
            12 | 13 | 30 | 38 => stream.grow(1),
            _ => stream.delete(),
        });
    store.apply(Vec::from_iter(changes)).await;
    for limit in 1..=5 {
        store.lists(&listing("", None, limit), &streams).await;
        store
            .lists(&listing("s", Some("s14"), limit), &streams)
            .await;
    }
}

pub async fn due_streams_come_earliest_first(place: Place<impl StoreFactory>) {
    let store = place.store();
    let times = [
        100,
        0,
        1 << 41,
        9,
        256,
        i64::MAX,
        10,
        (1 << 41) + 1,
        255,
        99,
    ];
    let streams = (0..=times.len()).map(|n| Stream::of(["kit", "other"][n % 2], &format!("s{n}")));
    let mut streams = Vec::from_iter(streams);
    let changes = streams.iter_mut().enumerate().map(|(index, stream)| {
        let due_at = times.get(index).copied().map(at);
        stream.edit(|state| (state.due_at, state.deleted) = (due_at, index % 3 == 0))
    });
    store.apply(Vec::from_iter(changes)).await;
    for now in times.into_iter().chain([8, 101]) {
        for limit in [1, 3, 100, usize::MAX] {
            store.has_due(now, limit, &streams).await;
        }
    }
}

pub async fn due_streams_follow_each_change(place: Place<impl StoreFactory>) {
    let store = place.store();
    let mut streams = ["later", "sooner", "never", "newly", "same"].map(Stream::new);
    let first = [Some(10), Some(20), Some(30), None, Some(40)];
    let second = [Some(50), Some(5), None, Some(15), Some(40)];
    for times in [first, second] {
        let changes = streams.iter_mut().zip(times);
        let changes = changes.map(|(one, time)| one.edit(|state| state.due_at = time.map(at)));
        store.apply(Vec::from_iter(changes)).await;
        for now in [4, 10, 30, 100] {
            store.has_due(now, 10, &streams).await;
        }
    }
    let stale = Stream::new("never").edit(|state| state.due_at = Some(at(1)));
    store.conflicts(stale, &streams[2]).await;
    store.has_due(100, 10, &streams).await;
}

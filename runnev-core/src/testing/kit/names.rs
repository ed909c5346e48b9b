//! Streams that a careless store would take for one another.

use super::Place;
use super::handle::Handle;
use super::model::{Stream, at, with_key};
use crate::store::Listing;
use crate::testing::StoreFactory;

/// Names that are special to SQL, patterns, hash tags, paths, collations or normalization.
pub(super) fn awkward_names() -> Vec<String> {
    let short = "a|A|a | a|a b|ab|aB|a%|a%b|%|%25|a_|a_b|_|a-b|a.b|..a|a?|[a]|a[b]|{}|{a}|a{b}c|}{|\
        a:|a:b|:|a,b|a\\|a\\b|a\\%|\\|a'b|a\"b|'|\"|$1|1|01|1.0|10|9|null|NULL|~|z|\
        e|\u{e9}|e\u{301}|\u{c9}|\u{e9}a|\u{ea}|ss|\u{df}|\u{ff}|\u{100}|\u{65e5}\u{672c}|\
        \u{d7ff}|\u{ff5e}|\u{1f600}|a\u{10ffff}|a\u{10ffff}b|\u{10ffff}";
    let mut names = Vec::from_iter(short.split('|').map(str::to_owned));
    names.extend(["a", "b"].map(|last| format!("{last:n>255}")));
    names.push("\u{65e5}".repeat(85));
    names
}

/// Fills `streams` under `keys`, then empties every other one, and checks each at both points.
async fn are_apart(store: &Handle, mut streams: Vec<Stream>, keys: &[&str]) {
    let keys = keys.iter().cycle();
    let changes = (1..)
        .zip(&mut streams)
        .zip(keys)
        .map(|((due, stream), key)| {
            stream.change([with_key(1, key)], |state| state.due_at = Some(at(due)))
        });
    store.apply(Vec::from_iter(changes)).await;
    store.holds_all(&streams).await;
    store.has_due(i64::MAX, 1000, &streams).await;

    let deletions = streams.iter_mut().step_by(2).map(Stream::delete);
    store.apply(Vec::from_iter(deletions)).await;
    for stream in streams.iter().step_by(2) {
        store.trim(&stream.id).await;
    }
    let removals = streams.iter_mut().step_by(2).map(Stream::remove);
    store.apply(Vec::from_iter(removals)).await;
    store.holds_all(&streams).await;

    let projects = streams.iter().map(|stream| stream.id.project().clone());
    for project in std::collections::BTreeSet::from_iter(projects) {
        store.lists(&Listing::new(project, 1000), &streams).await;
    }
}

pub async fn one_name_in_two_projects_is_two_streams(place: Place<impl StoreFactory>) {
    let long = "p".repeat(255);
    let projects = [
        "p", "P", "p ", "pq", "p%", "p_", "{p}", "p'\"\\", "\u{e9}", "e", &long,
    ];
    let streams = projects.map(|project| Stream::of(project, &long));
    are_apart(&place.store(), streams.into(), &[&long]).await;
}

pub async fn names_are_compared_byte_for_byte(place: Place<impl StoreFactory>) {
    let streams = awkward_names().into_iter().map(|name| Stream::new(&name));
    are_apart(&place.store(), streams.collect(), &["k"]).await;
}

pub async fn projects_names_and_keys_never_run_together(place: Place<impl StoreFactory>) {
    let (mut streams, mut keys) = (Vec::new(), Vec::new());
    for (index, glue) in ["", ":", "|", "_", "-", ".", "#", "\\"].iter().enumerate() {
        // Each of these reads p, s, t, k when its parts are joined with `glue`.
        let p = format!("p{index}");
        streams.push(Stream::of(&format!("{p}{glue}s"), "t"));
        streams.push(Stream::of(&p, &format!("s{glue}t")));
        streams.push(Stream::of(&p, "s"));
        keys.extend(["k".to_owned(), "k".to_owned(), format!("t{glue}k")]);
    }
    // What a store may add to a name, to make the names of its own parts.
    for name in [
        "s", "s:1", "s1", "s:k", "s:keys", "s:log", "s:state", "s:meta",
    ] {
        streams.push(Stream::new(name));
        keys.push("k".to_owned());
    }
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    are_apart(&place.store(), streams, &keys).await;
}

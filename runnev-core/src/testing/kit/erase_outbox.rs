//! Rewriting outbox rows, for a store that has an outbox and supports erasing.

use bytes::Bytes;

use super::Place;
use super::fail::or_fail;
use super::handle::Handle;
use super::model::Stream;
use super::outbox::{has_rows, insert, publish, reject, row};
use super::overlap::{holding_points, interrupted};
use crate::store::{OutboxRow, StoreErrorKind};
use crate::testing::OutboxFactory;

async fn rows_of(store: &Handle, after: i64, limit: usize, max_bytes: usize) -> Vec<OutboxRow> {
    let id = Stream::new("a").id;
    or_fail(
        "`outbox_of`",
        store.raw.outbox_of(&id, after, limit, max_bytes).await,
    )
}

/// Inserts four rows of 10 bytes for `kit/a` among others, rejects the second, and gives the four.
async fn fill(place: &Place<impl OutboxFactory>, others: &[(&str, &str)]) -> Vec<OutboxRow> {
    for close in [false, false, true, false] {
        for (project, stream) in others {
            insert(place, &row(project, stream, "[0]")).await;
        }
        let mut row = row("kit", "a", "[\"secret\"]");
        row.close = close;
        insert(place, &row).await;
    }
    let mut rows = or_fail("`outbox`", place.store().raw.outbox(100, 1 << 20).await);
    rows.retain(|row| row.events != "[0]");
    check_eq!(rows.len(), 4, "`outbox` returned the wrong number of rows");
    reject(&place.store(), rows[1].id, "no").await;
    rows
}

async fn rewrites(store: &Handle, row: &OutboxRow, events: Option<&'static str>, wanted: bool) {
    let answer = store.raw.rewrite_outbox_row(row, events.map(Bytes::from));
    let got = or_fail("`rewrite_outbox_row`", answer.await);
    check_eq!(
        got,
        wanted,
        "rewriting {row:?} to {events:?} returned the wrong result"
    );
}

pub async fn the_rows_of_one_stream_include_the_rejected(place: Place<impl OutboxFactory>) {
    let others = [("kit", "A"), ("kit", "a "), ("kit", "ab"), ("other", "a")];
    let rows = fill(&place, &others).await;
    for (after, limit, max_bytes, wanted) in [
        (i64::MIN, usize::MAX, usize::MAX, 0..4),
        (i64::MIN, 2, 1000, 0..2),
        (i64::MIN, 9, 1, 0..1),
        (rows[0].id, 9, 11, 1..3),
        (rows[2].id, 1, 1000, 3..4),
        (rows[3].id, 9, 1000, 4..4),
    ] {
        check_eq!(
            rows_of(&place.store(), after, limit, max_bytes).await,
            rows[wanted],
            "`outbox_of` returned the wrong rows after {after}, for limit {limit} and {max_bytes} bytes"
        );
    }
}

pub async fn the_rows_of_a_project_include_all_its_streams(place: Place<impl OutboxFactory>) {
    let rows = fill(&place, &[("kit", "b"), ("Kit", "a"), ("kit ", "a")]).await;
    let store = place.store();
    let id = Stream::new("a").id;
    let got = store
        .raw
        .outbox_of_project(id.project(), rows[0].id, 4, 1000);
    let got = match got.await {
        Err(error) if error.kind() == StoreErrorKind::Unsupported => return,
        answer => or_fail("`outbox_of_project`", answer),
    };
    let streams = Vec::from_iter(got.iter().map(|row| row.stream.as_str()));
    check_eq!(
        streams,
        ["b", "a", "b", "a"],
        "`outbox_of_project` returned the wrong rows"
    );
    check_eq!(
        got[1],
        rows[1],
        "`outbox_of_project` changed a rejected row"
    );
}

pub async fn an_outbox_row_is_rewritten_only_as_it_was_read(place: Place<impl OutboxFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let old = fill(&place, &[]).await;
    let mut new = old[..3].to_vec();
    for row in &mut new {
        rewrites(&store, row, Some("[\"\u{e9}\"]"), true).await;
        rewrites(&store, row, Some("[2]"), false).await;
        rewrites(&store, row, None, false).await;
        row.events = "[\"\u{e9}\"]".into();
    }
    rewrites(&store, &old[3], None, true).await;
    rewrites(&store, &old[3], Some("[2]"), false).await;
    let left = rows_of(&place.second().await, i64::MIN, 9, 1000).await;
    check_eq!(left, new, "`outbox_of` returned the wrong rows");
    // The rejected row stays rejected.
    has_rows(&store, &[new[0].id, new[2].id]).await;

    let of_deleted = publish(&mut stream.clone(), &[old[3].id]);
    store.conflicts(of_deleted, &stream).await;
    store.apply([publish(&mut stream, &[new[0].id])]).await;
    rewrites(&store, &new[0], Some("[2]"), false).await;
    rewrites(&store, &new[1], None, true).await;
    let left = rows_of(&store, i64::MIN, 9, 1000).await;
    check_eq!(left, new[2..], "`outbox_of` returned the wrong rows");
}

pub async fn of_racing_row_rewrites_at_most_one_is_applied(place: Place<impl OutboxFactory>) {
    let (store, second) = (place.store(), place.second().await);
    insert(&place, &row("kit", "a", "[0]")).await;
    for waits in holding_points() {
        let old = rows_of(&store, i64::MIN, 1, 1).await.remove(0);
        let rewrite = async |handle: &Handle, events: String| {
            let answer = handle.raw.rewrite_outbox_row(&old, Some(events.into()));
            // In a race a store may fail a call.
            answer.await.unwrap_or(false)
        };
        let held = rewrite(&store, format!("[{waits}]"));
        let other = rewrite(&second, format!("[-{waits}]"));
        let (held, Some(other)) = interrupted(held, waits, other).await else {
            break;
        };
        check!(
            !(held && other),
            "two rewrites expected the same events of an outbox row, but both were applied"
        );
    }
}

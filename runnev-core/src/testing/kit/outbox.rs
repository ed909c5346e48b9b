//! The outbox, for a store that has one.

use super::Place;
use super::fail::or_fail;
use super::handle::Handle;
use super::model::Stream;
use super::overlap::{holding_points, interrupted, race};
use crate::store::{Backlog, Change, OutboxRow, Outcome};
use crate::testing::OutboxFactory;

pub(super) fn row(project: &str, stream: &str, events: &str) -> OutboxRow {
    OutboxRow::new(0, project.into(), stream.into(), events.to_owned())
}

async fn rows(store: &Handle, limit: usize, max_bytes: usize) -> Vec<OutboxRow> {
    or_fail("`outbox`", store.raw.outbox(limit, max_bytes).await)
}

pub(super) async fn has_rows(store: &Handle, wanted: &[i64]) {
    let ids = Vec::from_iter(rows(store, 100, 1 << 20).await.iter().map(|row| row.id));
    check_eq!(ids, wanted, "`outbox` returned the wrong rows");
}

pub(super) async fn insert(place: &Place<impl OutboxFactory>, row: &OutboxRow) {
    or_fail(
        "the factory's `insert_outbox_row`",
        place.factory.insert_outbox_row(row).await,
    );
}

/// Puts `N` rows of 10 bytes in an empty outbox, and gives their ids.
async fn fill<const N: usize>(place: &Place<impl OutboxFactory>) -> [i64; N] {
    for _ in 0..N {
        insert(place, &row("kit", "a", "[12345678]")).await;
    }
    let rows = rows(&place.store(), 100, 1 << 20).await;
    let ids = Vec::from_iter(rows.iter().map(|row| row.id)).try_into();
    ids.unwrap_or_else(|ids| fail!("{N} rows were inserted, but `outbox` returned the ids {ids:?}"))
}

/// The change that publishes `receipts`.
pub(super) fn publish(stream: &mut Stream, receipts: &[i64]) -> Change {
    let mut change = stream.grow(receipts.len() as u64);
    change.receipts = receipts.into();
    change
}

pub(super) async fn reject(store: &Handle, id: i64, reason: &str) {
    or_fail(
        "`reject_outbox_row`",
        store.raw.reject_outbox_row(id, reason).await,
    );
}

pub async fn outbox_rows_come_back_as_written_in_order(place: Place<impl OutboxFactory>) {
    has_rows(&place.store(), &[]).await;
    let mut written = vec![
        row("kit", "z", r#"[ {"b":1.0, "a":"\u00e9"} ]"#),
        row("other", "a%_'\"\\ \u{65e5}", "[\"\u{1f600}\"]"),
        row("kit", "z", "[2]"),
    ];
    written[2].close = true;
    for row in &written {
        insert(&place, row).await;
    }
    // A bad row is either refused at once, or reaches the hub, which tells the stream's readers.
    for bad in [row("kit", "a", "[]"), row("k/t", "a/*", "not JSON")] {
        if place.factory.insert_outbox_row(&bad).await.is_ok() {
            written.push(bad);
        }
    }
    let read = rows(&place.reopen().await.store(), 100, 1 << 20).await;
    check!(
        read.is_sorted_by(|a, b| a.id < b.id),
        "the rows' ids should increase, but `outbox` returned: {read:?}"
    );
    for (written, read) in written.iter_mut().zip(&read) {
        written.id = read.id;
    }
    check_eq!(read, written, "`outbox` returned the wrong rows");
}

pub async fn outbox_reads_keep_to_their_limit_and_byte_budget(place: Place<impl OutboxFactory>) {
    let ids: [_; 4] = fill(&place).await;
    let all = usize::MAX;
    let cases = [
        (1, all, 1),
        (3, all, 3),
        (all, all, 4),
        (9, 1, 1),
        (9, 10, 1),
        (9, 11, 2),
        (9, 30, 3),
    ];
    for (limit, max_bytes, count) in cases {
        let rows = rows(&place.store(), limit, max_bytes).await;
        let got = Vec::from_iter(rows.iter().map(|row| row.id));
        check_eq!(
            got,
            ids[..count],
            "`outbox` returned the wrong rows for limit {limit} and {max_bytes} bytes"
        );
    }
}

pub async fn a_stream_is_left_out_whole_or_not_at_all(place: Place<impl OutboxFactory>) {
    let names = [
        ("kit", "a"),
        ("kit", "A"),
        ("kit", "a "),
        ("other", "a"),
        ("kit", "a"),
    ];
    for (project, stream) in names {
        insert(&place, &row(project, stream, "[1]")).await;
    }
    let store = place.store();
    let all = rows(&store, 9, 999).await;
    let left_out = [Stream::new("a").id, Stream::new("missing").id];
    let got = store.raw.outbox_except(&left_out, 9, 999).await;
    let got = or_fail("`outbox_except`", got);
    check!(
        got == all || Some(&got[..]) == all.get(1..4),
        "`outbox_except` should leave out exactly the rows of `kit/a`, or none, but returned {got:?}"
    );
}

pub async fn a_backlog_counts_waiting_and_rejected_rows(place: Place<impl OutboxFactory>) {
    let store = place.store();
    let backlog = async || or_fail("`outbox_backlog`", store.raw.outbox_backlog().await);
    let empty = backlog().await.unwrap_or_default();
    check_eq!(
        empty,
        Backlog::default(),
        "an empty outbox should have no backlog"
    );
    let [first, _, _] = fill(&place).await;
    reject(&store, first, "no").await;
    if let Some(got) = backlog().await {
        check_eq!(
            (got.waiting, got.rejected),
            (2, 1),
            "`outbox_backlog` returned the wrong numbers of waiting and rejected rows"
        );
    }
}

pub async fn receipts_delete_their_rows_with_the_change(place: Place<impl OutboxFactory>) {
    let (store, second) = (place.store(), place.second().await);
    let ids: [_; 5] = fill(&place).await;
    let [mut a, mut b] = ["a", "b"].map(Stream::new);
    store.apply([publish(&mut a, &[ids[0], ids[2]])]).await;
    has_rows(&second, &[ids[1], ids[3], ids[4]]).await;

    let stale = publish(&mut Stream::new("a"), &[ids[1]]);
    let outcomes = store.commit(vec![stale, publish(&mut b, &[ids[3]])]).await;
    store.is_conflict(&outcomes[0], &a);
    has_rows(&second, &[ids[1], ids[4]]).await;

    // A row that only closes its stream gives a change with a receipt and no record.
    let mut close = a.edit(|_| {});
    close.receipts = vec![ids[1]];
    store.apply([close]).await;
    has_rows(&second, &[ids[4]]).await;
    second.holds_all(&[a, b]).await;
}

pub async fn a_change_and_its_receipts_are_seen_together(place: Place<impl OutboxFactory>) {
    let (store, second) = (place.store(), place.second().await);
    for waits in holding_points() {
        let [row] = fill(&place).await;
        let mut stream = Stream::new(&format!("s{waits}"));
        let commit = store.apply([publish(&mut stream, &[row])]);
        let is_stored = async || second.state(&stream.id).await.is_some();
        let look = async {
            let was_stored = is_stored().await;
            if rows(&second, 1, 1).await.is_empty() {
                check!(
                    is_stored().await,
                    "outbox row {row} is gone, but its change is not stored"
                );
            } else {
                check!(
                    !was_stored,
                    "a change is stored, but its outbox row {row} is still waiting"
                );
            }
        };
        if interrupted(commit, waits, look).await.1.is_none() {
            break;
        }
    }
}

pub async fn a_change_with_a_gone_receipt_is_a_conflict(place: Place<impl OutboxFactory>) {
    let store = place.store();
    let ids: [_; 3] = fill(&place).await;
    let [mut a, missing] = ["a", "b"].map(Stream::new);
    store.apply([publish(&mut a, &[ids[1]])]).await;
    for stream in [&a, &missing] {
        for receipts in [&ids[1..2], &ids[..2], &ids[1..]] {
            store
                .conflicts(publish(&mut stream.clone(), receipts), stream)
                .await;
            has_rows(&store, &[ids[0], ids[2]]).await;
        }
    }
}

pub async fn of_racing_receipts_at_most_one_is_honoured(place: Place<impl OutboxFactory>) {
    let handles = [place.store(), place.second().await];
    for id in fill::<5>(&place).await {
        // Each racer has a stream of its own, so that only the receipt can stop it.
        let mut racers = [0, 1, 2, 3].map(|racer| Stream::new(&format!("{id}-{racer}")));
        let commits = racers.iter_mut().map(|racer| vec![publish(racer, &[id])]);
        let outcomes = race(&handles, commits.collect()).await;
        let mut stored = 0;
        for (racer, outcome) in racers.iter().zip(outcomes.iter().flatten()) {
            let exists = handles[0].state(&racer.id).await.is_some();
            let told = matches!(outcome, Outcome::Unknown(_))
                || matches!(outcome, Outcome::Applied) == exists;
            check!(
                told,
                "the change to `{}` is {}, but `commit` returned {outcome:?}",
                racer.id,
                if exists { "stored" } else { "not stored" }
            );
            stored += usize::from(exists);
        }
        check_eq!(
            stored,
            1,
            "outbox row {id} should be published exactly once"
        );
    }
    has_rows(&handles[1], &[]).await;
}

pub async fn a_rejected_row_is_kept_and_counts_as_gone(place: Place<impl OutboxFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let ids: [_; 3] = fill(&place).await;
    let reason = "it's not \"JSON\": 100% \\ \u{e9}";
    reject(&store, ids[0], reason).await;
    let first = rows(&store, 1, 1).await;
    check_eq!(
        first.first().map(|row| row.id),
        Some(ids[1]),
        "`outbox` should skip a rejected row"
    );
    store
        .conflicts(publish(&mut stream.clone(), &ids[..2]), &stream)
        .await;

    store.apply([publish(&mut stream, &[ids[1]])]).await;
    reject(&store, ids[1], "too late").await;
    has_rows(&store, &[ids[2]]).await;
    for (id, wanted) in ids.into_iter().zip([Some(reason), None, None]) {
        let kept = place.factory.outbox_rejection(id).await;
        let kept = or_fail("the factory's `outbox_rejection`", kept);
        check_eq!(
            kept.as_deref(),
            wanted,
            "outbox row {id} has the wrong reason for its rejection"
        );
    }
}

pub async fn outbox_ids_are_never_used_again(place: Place<impl OutboxFactory>) {
    let [old] = fill(&place).await;
    place
        .store()
        .apply([publish(&mut Stream::new("a"), &[old])])
        .await;
    let [new] = fill(&place.reopen().await).await;
    check!(
        new > old,
        "a new outbox row should have an id above {old}, but has {new}"
    );
}

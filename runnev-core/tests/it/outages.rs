//! Stores that forget or are damaged, and runtimes that end.

use futures_util::future::join_all;
use runnev_core::store::{Bound, Change, MemoryStore, Range, Slice, Store};
use runnev_core::{ErrorKind, GapReason, Hub, Item, Start};

use crate::support::{HOUR, Rig, SECOND, next, next_seq, outline};

async fn wipe(rig: &Rig) {
    let id = rig.stream("s").id().clone();
    let state = rig.store.state(std::slice::from_ref(&id)).await.unwrap();
    let version = state[0].as_ref().map(|state| state.version);
    let removal = Change::new(id, version, None);
    rig.store.commit(vec![removal]).await.unwrap();
}

fn everything() -> Range {
    Range::new(Bound::After(0), 9, 999)
}

async fn restore(rig: &Rig, backup: Slice) {
    wipe(rig).await;
    let mut change = Change::new(rig.stream("s").id().clone(), None, backup.state);
    change.records = backup.records;
    rig.store.commit(vec![change]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reader_hears_of_a_rollback_even_if_new_batches_have_taken_the_old_numbers() {
    let rig = Rig::with(|hub| hub.poll_interval(HOUR));
    let stream = rig.stream("s");
    rig.fill("s", 1).await;
    let backup = rig.store.read(stream.id(), everything()).await.unwrap();
    let mut behind = stream.subscribe(Start::Head).await.unwrap();
    stream.publish(["forgotten"]).await.unwrap();
    let mut ahead = stream.subscribe(Start::Head).await.unwrap();

    restore(&rig, backup).await;
    assert_eq!(stream.publish(["new"]).await.unwrap().seq(), 2);

    let gap = next(&mut ahead).await;
    assert!(matches!(gap, Item::Gap(gap) if gap.reason() == GapReason::Ahead));
    assert_eq!(next_seq(&mut ahead).await, 1);
    for items in [&mut ahead, &mut behind] {
        let batch = next(items).await;
        assert!(matches!(batch, Item::Batch(batch) if batch.json() == r#"["new"]"#));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_hears_of_a_rollback_after_which_another_node_has_passed_it() {
    let rig = Rig::new();
    let stream = rig.stream("s");
    rig.fill("s", 1).await;
    let backup = rig.store.read(stream.id(), everything()).await.unwrap();
    rig.fill("s", 3).await;
    let mut items = stream.subscribe(Start::Head).await.unwrap();

    rig.store.drop_hints();
    restore(&rig, backup).await;
    let other = rig.second_node().stream("s");
    join_all((0..5).map(|n| other.publish([n]).into_future())).await;
    assert!(matches!(next(&mut items).await, Item::Gap(_)));
}

#[tokio::test(start_paused = true)]
async fn a_reader_of_bare_events_is_refused_after_a_wipe_however_late_it_comes_back() {
    let rig = Rig::new();
    rig.fill("s", 2).await;
    let mut answer = rig.follow("/streams/s?format=events", "e2").await;
    answer.text().await;
    wipe(&rig).await;
    let last = outline(&answer.text_for(5 * SECOND).await).remove(0);
    assert!(answer.has_ended);

    rig.fill("s", 5).await;
    let answer = rig.follow("/streams/s?format=events", &last[2..]).await;
    assert_eq!(answer.problem().await, (409, "cursor_ahead".into()));
}

#[test]
fn a_hub_whose_runtime_has_ended_fails_and_does_not_hang() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let hub = runtime().block_on(async { Hub::new(MemoryStore::new()) });
    let stream = hub.stream("s").unwrap();
    let errors = runtime().block_on(async {
        let both = async { (stream.publish([1]).await, stream.metadata().await) };
        tokio::time::timeout(HOUR, both).await.unwrap()
    });
    assert_eq!(errors.0.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(errors.1.unwrap_err().kind(), ErrorKind::Draining);
}

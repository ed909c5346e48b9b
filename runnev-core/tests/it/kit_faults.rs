//! The test clock, and the store that fails on demand.

use std::time::{Duration, SystemTime};

use runnev_core::store::{Hint, Hints, MemoryStore, Outcome, Store, StoreErrorKind};
use runnev_core::testing::{Fault, FaultyStore, Operation, TestClock};
use runnev_core::{TimeSource, Timestamp};
use tokio::time::{Instant, sleep};

use crate::kit_memory::append;

const SECOND: Duration = Duration::from_secs(1);

async fn head(store: &FaultyStore<MemoryStore>) -> u64 {
    let change = append(store.inner(), "a", &[]).await;
    change.state.unwrap().head
}

async fn publish(store: FaultyStore<MemoryStore>) -> Result<Outcome, StoreErrorKind> {
    let change = append(store.inner(), "a", &[1]).await;
    let answer = store.commit(vec![change]).await;
    Ok(answer.map_err(|error| error.kind())?.remove(0))
}

#[tokio::test(start_paused = true)]
async fn the_clock_runs_with_paused_time_and_can_be_set() {
    let clock = TestClock::new();
    sleep(SECOND * 60).await;
    clock.clone().advance(SECOND);
    assert_eq!(clock.now().to_string(), "2026-01-01T00:01:01.000Z");
    clock.set(Timestamp::from_millis(0));
    sleep(SECOND).await;
    assert_eq!(TimeSource::now(&clock), SystemTime::UNIX_EPOCH + SECOND);
}

#[tokio::test(start_paused = true)]
async fn faults_strike_in_order_and_are_used_up() {
    use StoreErrorKind::{Corrupt, Full, Unavailable};
    let store = FaultyStore::new(MemoryStore::new());
    store.inject(Operation::Read, Fault::hang());
    store.inject(Operation::Commit, Fault::fail(Corrupt).times(2));
    store.inject(Operation::Commit, Fault::refuse(Full).once());
    store.inject(Operation::Commit, Fault::lose_reply().once());
    store.inject(Operation::Commit, Fault::delay(SECOND).once());

    assert!(matches!(publish(store.clone()).await, Err(Corrupt)));
    assert!(matches!(publish(store.clone()).await, Err(Corrupt)));
    let refused = publish(store.clone()).await;
    assert!(matches!(refused, Ok(Outcome::Refused(error)) if error.kind() == Full));
    assert_eq!(head(&store).await, 0);
    assert!(matches!(publish(store.clone()).await, Err(Unavailable)));
    assert_eq!(head(&store).await, 1);
    let start = Instant::now();
    for _ in 0..2 {
        assert!(matches!(publish(store.clone()).await, Ok(Outcome::Applied)));
    }
    assert_eq!(start.elapsed(), SECOND);
    assert_eq!(store.calls(Operation::Commit), 6);
    assert_eq!(store.calls(Operation::State), 0);
}

#[tokio::test(start_paused = true)]
async fn a_held_call_has_done_its_work_only_if_the_reply_is_held() {
    let late = Fault::delay_reply(SECOND * 2);
    for (fault, stored) in [(Fault::hang(), 0), (Fault::hang_reply(), 1), (late, 1)] {
        let store = FaultyStore::new(MemoryStore::new());
        store.inject(Operation::Commit, fault);
        let call = tokio::spawn(publish(store.clone()));
        sleep(SECOND).await;
        assert!(!call.is_finished());
        assert_eq!(head(&store).await, stored);
        store.heal();
        assert!(matches!(call.await.unwrap(), Ok(Outcome::Applied)));
    }
}

#[tokio::test(start_paused = true)]
async fn hints_can_be_dropped_and_going_down_ends_the_watch() {
    let store = FaultyStore::new(MemoryStore::new());
    let (send, mut hints) = tokio::sync::mpsc::channel(8);
    let sink = Hints::new(move |hint| send.try_send(hint).unwrap());
    let watcher = store.clone();
    let watch = tokio::spawn(async move { watcher.watch(sink).await });
    assert_eq!(hints.recv().await, Some(Hint::Anything));

    store.drop_hints();
    publish(store.clone()).await.unwrap();
    assert!(hints.is_empty());
    store.heal();
    publish(store.clone()).await.unwrap();
    assert!(matches!(hints.try_recv(), Ok(Hint::Stream(_))));

    store.go_down();
    assert!(watch.await.unwrap().is_err());
    assert_eq!(hints.recv().await, None);
    assert!(publish(store.clone()).await.is_err());
    store.come_up();
    assert!(publish(store.clone()).await.is_ok());
}

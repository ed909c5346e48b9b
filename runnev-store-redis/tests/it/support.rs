use std::error::Error;
use std::time::{Duration, Instant};

use runnev_core::store::{
    Bound, Change, Outcome, Range, Record, State, Store, StoreError, StoreErrorKind,
};
use runnev_core::{Name, Seq, StreamId, Timestamp};
use runnev_store_redis::RedisStore;
use runnev_testbed::redis::Redis;

pub(crate) async fn open(redis: &Redis) -> RedisStore {
    RedisStore::connect(redis.url()).await.unwrap()
}

pub(crate) fn new_prefix() -> String {
    format!("test-{:x}:", fastrand::u64(..))
}

pub(crate) fn id(name: &str) -> StreamId {
    StreamId::new(Name::default_project(), Name::new(name).unwrap())
}

/// Enough streams to have some in every bucket.
pub(crate) fn many_ids() -> Vec<StreamId> {
    (0..100).map(|n| id(&format!("s{n}"))).collect()
}

/// A state whose version is its head.
pub(crate) fn state_at(head: Seq) -> State {
    let mut state = State::new(head as i64);
    state.head = head;
    state
}

/// The change that adds record `seq` to a stream at [`state_at`] the one before.
pub(crate) fn append(stream: &StreamId, seq: Seq) -> Change {
    let expected = (seq > 1).then_some(seq as i64 - 1);
    let mut change = Change::new(stream.clone(), expected, Some(state_at(seq)));
    let mut record = Record::new(seq, Timestamp::from_millis(1), format!("[{seq}]"), "");
    record.key = Some(format!("key-{seq}"));
    change.records.push(record);
    change
}

pub(crate) async fn commit(store: &RedisStore, change: Change) -> Outcome {
    store.commit(vec![change]).await.unwrap().remove(0)
}

pub(crate) async fn apply(store: &RedisStore, changes: impl IntoIterator<Item = Change>) {
    for outcome in store.commit(Vec::from_iter(changes)).await.unwrap() {
        assert!(matches!(outcome, Outcome::Applied), "{outcome:?}");
    }
}

/// Adds record `seq` to each of [`many_ids`].
pub(crate) async fn append_to_many(store: &RedisStore, seq: Seq) {
    apply(store, many_ids().iter().map(|stream| append(stream, seq))).await;
}

/// Checks that each of [`many_ids`] holds the records from 1 to `head`.
pub(crate) async fn assert_many_hold(store: &RedisStore, head: Seq) {
    for stream in many_ids() {
        assert_eq!(seqs(store, &stream).await, Vec::from_iter(1..=head));
    }
}

pub(crate) async fn seqs(store: &RedisStore, stream: &StreamId) -> Vec<Seq> {
    let range = Range::new(Bound::After(0), 1000, usize::MAX);
    let slice = store.read(stream, range).await.unwrap();
    slice.records.iter().map(|record| record.seq).collect()
}

#[track_caller]
pub(crate) fn assert_refused(outcome: &Outcome, kind: StoreErrorKind) {
    let refused = matches!(outcome, Outcome::Refused(error) if error.kind() == kind);
    assert!(refused, "{outcome:?}");
}

/// All that a host could print of `error`.
pub(crate) fn everything_in(error: &StoreError) -> String {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
        .map(|error| format!("{error} {error:?}\n"))
        .collect()
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

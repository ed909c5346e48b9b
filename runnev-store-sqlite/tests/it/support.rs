use std::path::PathBuf;
use std::time::Duration;

use runnev_core::store::{Bound, Change, Outcome, Range, Record, State, Store, StoreError, Trim};
use runnev_core::{Name, Seq, StreamId, Timestamp};
use runnev_store_sqlite::{SqliteStore, SqliteStoreBuilder, Synchronous};
use rusqlite::Connection;
use rusqlite::types::FromSql;
use tempfile::TempDir;

/// How long to wait for what should happen at once, on a machine that may be busy.
pub(crate) const SOON: Duration = Duration::from_secs(20);

/// A path for a database, in a folder that goes when this does.
pub(crate) struct File {
    pub(crate) folder: TempDir,
    pub(crate) path: PathBuf,
}

impl File {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("app.db");
        Self { folder, path }
    }

    pub(crate) async fn open(&self) -> SqliteStore {
        SqliteStore::open(&self.path).await.unwrap()
    }

    /// For tests that commit often, and would spend their time waiting for the disk.
    pub(crate) fn unflushed(&self) -> SqliteStoreBuilder {
        SqliteStore::builder(&self.path).synchronous(Synchronous::Normal)
    }

    /// A connection such as the host's own.
    pub(crate) fn host(&self) -> Connection {
        let db = Connection::open(&self.path).unwrap();
        db.busy_timeout(SOON).unwrap();
        db
    }

    pub(crate) fn ask<T: FromSql>(&self, sql: &str) -> T {
        self.host().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    pub(crate) fn log_bytes(&self) -> u64 {
        self.path.with_extension("db-wal").metadata().unwrap().len()
    }
}

pub(crate) fn id(name: impl AsRef<str>) -> StreamId {
    StreamId::new(Name::default_project(), Name::new(name).unwrap())
}

/// A stream and the state that it was last given.
pub(crate) struct Log {
    pub(crate) id: StreamId,
    pub(crate) state: Option<State>,
}

impl Log {
    pub(crate) fn new(name: impl AsRef<str>) -> Self {
        let id = id(name);
        Self { id, state: None }
    }

    pub(crate) fn head(&self) -> Seq {
        self.state.as_ref().map_or(0, |state| state.head)
    }

    /// The next change, which it takes to be applied.
    pub(crate) fn change(&mut self, edit: impl FnOnce(&mut State)) -> Change {
        let expected = self.state.as_ref().map(|state| state.version);
        let state = self.state.get_or_insert(State::new(0));
        state.version = fastrand::i64(..);
        state.blob = state.version.to_le_bytes().repeat(15).into();
        edit(state);
        Change::new(self.id.clone(), expected, self.state.clone())
    }

    /// A change that adds one record of `bytes`, and keeps the newest `keep`.
    pub(crate) fn push(&mut self, bytes: usize, keep: Seq) -> Change {
        let mut change = self.change(|state| {
            state.head += 1;
            state.floor = state.floor.max(state.head.saturating_sub(keep));
        });
        change.records.push(record(self.head(), bytes));
        change
    }
}

pub(crate) const ALL: Seq = Seq::MAX;

pub(crate) fn record(seq: Seq, bytes: usize) -> Record {
    let ts = Timestamp::from_millis(seq as i64);
    Record::new(seq, ts, vec![seq as u8; bytes], seq.to_string())
}

pub(crate) async fn outcome(store: &SqliteStore, change: Change) -> Outcome {
    store.commit(vec![change]).await.unwrap().remove(0)
}

pub(crate) async fn apply(store: &SqliteStore, changes: impl IntoIterator<Item = Change>) {
    for outcome in store.commit(Vec::from_iter(changes)).await.unwrap() {
        assert!(matches!(outcome, Outcome::Applied), "{outcome:?}");
    }
}

pub(crate) fn refusal(outcome: Outcome) -> StoreError {
    match outcome {
        Outcome::Refused(error) => error,
        other => panic!("not refused: {other:?}"),
    }
}

pub(crate) async fn seqs(store: &SqliteStore, stream: &StreamId) -> Vec<Seq> {
    let everything = Range::new(Bound::After(0), usize::MAX, usize::MAX);
    let slice = store.read(stream, everything).await.unwrap();
    slice.records.iter().map(|record| record.seq).collect()
}

pub(crate) async fn trim_all(store: &SqliteStore, stream: &StreamId) {
    while store.trim(stream).await.unwrap() == Trim::More {}
}

/// Waits for something that the hub does in the background.
pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(SOON, waiting).await;
    assert!(waited.is_ok(), "waited in vain until {what}");
}

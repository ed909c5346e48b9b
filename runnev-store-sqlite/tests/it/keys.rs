//! The order of the idempotency keys in the file, and which connection looks them up.

use std::time::Duration;

use runnev_core::Seq;
use runnev_core::store::{Change, Store};
use runnev_store_sqlite::SqliteStore;
use tokio::time::timeout;

use crate::support::*;

const FIRST_KEY_COLUMN: &str = "SELECT name FROM pragma_table_info('runnev_keys') WHERE pk = 1";

fn keyed(log: &mut Log, key: &str) -> Change {
    let mut change = log.push(1, ALL);
    change.records[0].key = Some(key.into());
    change
}

async fn find(store: &SqliteStore, stream: &str, key: &str) -> Option<Seq> {
    let found = store.find_keys(&[(id(stream), key.into())]).await.unwrap();
    found[0].as_ref().map(|record| record.seq)
}

fn released_file() -> File {
    let file = File::new();
    std::fs::write(&file.path, include_bytes!("format-1.sqlite")).unwrap();
    assert_eq!(file.ask::<String>(FIRST_KEY_COLUMN), "stream");
    file
}

#[tokio::test]
async fn new_and_small_files_get_their_keys_sorted_by_text_once() {
    for (file, first) in [(File::new(), None), (released_file(), Some(1))] {
        let store = file.open().await;
        assert_eq!(file.ask::<String>(FIRST_KEY_COLUMN), "key");
        assert_eq!(find(&store, "keys", "first").await, first);
        let schema: i64 = file.ask("PRAGMA schema_version");
        file.open().await;
        assert_eq!(file.ask::<i64>("PRAGMA schema_version"), schema);
    }
}

#[tokio::test]
async fn a_file_opens_whole_if_its_keys_cannot_be_sorted() {
    let file = released_file();
    // This fails the sort halfway, as a full disk would.
    let hold = "CREATE TABLE held (stream, key, FOREIGN KEY (stream, key) REFERENCES runnev_keys);
                INSERT INTO held SELECT stream, key FROM runnev_keys";
    file.host().execute_batch(hold).unwrap();
    let store = file.open().await;
    assert_eq!(file.ask::<String>(FIRST_KEY_COLUMN), "stream");
    assert_eq!(find(&store, "keys", "first").await, Some(1));
    apply(&store, [keyed(&mut Log::new("orders"), "new")]).await;
}

#[tokio::test]
async fn a_file_with_many_keys_works_as_it_is_and_can_be_sorted_while_it_is_open() {
    let file = released_file();
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100000)
                INSERT INTO runnev_keys SELECT -1, i, i, i FROM n";
    file.host().execute_batch(fill).unwrap();
    let (store, mut log) = (file.open().await, Log::new("orders"));
    apply(&store, [keyed(&mut log, "before")]).await;
    assert_eq!(file.ask::<String>(FIRST_KEY_COLUMN), "stream");
    assert_eq!(find(&store, "orders", "before").await, Some(1));

    let count: i64 = file.ask("SELECT count(*) FROM runnev_keys");
    let sort = include_str!("../../src/keys_by_text.sql");
    let sort = format!("BEGIN IMMEDIATE; {sort} COMMIT");
    file.host().execute_batch(&sort).unwrap();
    apply(&store, [keyed(&mut log, "after")]).await;
    assert_eq!(
        file.ask::<i64>("SELECT count(*) FROM runnev_keys"),
        count + 1
    );
    assert_eq!(find(&store, "orders", "before").await, Some(1));
    assert_eq!(find(&store, "orders", "after").await, Some(2));
    assert_eq!(find(&store, "keys", "after").await, None);
}

#[tokio::test]
async fn keys_are_found_at_once_after_another_stores_commit_and_while_a_write_waits() {
    let file = File::new();
    let patient = file.unflushed().lock_timeout(Duration::MAX);
    let (store, other) = (patient.open().await.unwrap(), file.open().await);
    let mut log = Log::new("orders");
    apply(&store, [keyed(&mut log, "ours")]).await;
    assert_eq!(find(&store, "orders", "theirs").await, None);
    apply(&other, [keyed(&mut log, "theirs")]).await;
    assert_eq!(find(&store, "orders", "theirs").await, Some(2));

    let host = file.host();
    host.execute_batch("BEGIN IMMEDIATE").unwrap();
    let look_up = async {
        let found = timeout(SOON, find(&store, "orders", "ours")).await;
        host.execute_batch("COMMIT").unwrap();
        assert_eq!(found, Ok(Some(1)));
    };
    tokio::join!(biased; apply(&store, [log.push(1, ALL)]), look_up);
}

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use runnev_core::store::{Change, Outcome, Record, State, Store, StoreError};
use runnev_core::{Hub, Item, Name, Start, StreamId, Subscription, Timestamp};
use runnev_store_postgres::PostgresStore;
use runnev_testbed::postgres::{PgBouncer, Postgres};
use tokio::sync::OnceCell;
use tokio_postgres::{Client, NoTls};

/// Long enough for a loaded machine.
pub(crate) const SOON: Duration = Duration::from_secs(30);

/// So long that only a hint can make a hub look at its store.
pub(crate) const NEVER: Duration = Duration::from_secs(3600);

/// The URL of a new, empty database.
pub(crate) async fn database() -> String {
    Postgres::shared().await.database().await
}

/// The URL that leads to the same [`database`] through PgBouncer in transaction mode.
pub(crate) async fn bounced(direct: &str) -> String {
    static BOUNCER: OnceCell<PgBouncer> = OnceCell::const_new();
    let start = async || PgBouncer::start(Postgres::shared().await).await;
    BOUNCER.get_or_init(start).await.url(direct)
}

/// A connection of the host application's.
pub(crate) async fn host(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub(crate) async fn count(client: &Client, from: &str) -> i64 {
    let sql = format!("SELECT count(*) FROM {from}");
    client.query_one(&sql, &[]).await.unwrap().get(0)
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + SOON;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The name of the database that `url` leads to.
pub(crate) fn name_of(url: &str) -> &str {
    url.rsplit_once('/').unwrap().1
}

/// A [`database`] whose sessions start with `setting`.
pub(crate) async fn database_with(setting: &str) -> String {
    let url = database().await;
    let sql = format!("ALTER DATABASE {} SET {setting}", name_of(&url));
    host(&url).await.batch_execute(&sql).await.unwrap();
    url
}

pub(crate) async fn open(url: &str) -> PostgresStore {
    PostgresStore::connect(url).await.unwrap()
}

/// The error of connecting to `url`, which must say `cause`.
pub(crate) async fn refusal(url: &str, cause: &str) -> StoreError {
    let error = PostgresStore::connect(url).await.unwrap_err();
    assert!(error.to_string().contains(cause), "{url}: {error}");
    error
}

pub(crate) fn id(name: &str) -> StreamId {
    StreamId::new(Name::default_project(), Name::new(name).unwrap())
}

/// The change that gives a stream its batch `seq`, which is also its version from then on.
pub(crate) fn append(name: &str, seq: u32) -> Change {
    let mut state = State::new(seq.into());
    state.head = seq.into();
    let expected = (seq > 1).then(|| i64::from(seq) - 1);
    let mut change = Change::new(id(name), expected, Some(state));
    change.records = vec![Record::new(seq.into(), Timestamp::default(), "[1]", "")];
    change
}

pub(crate) async fn apply(store: &PostgresStore, change: Change) {
    let outcomes = store.commit(vec![change]).await.unwrap();
    assert!(matches!(outcomes[..], [Outcome::Applied]), "{outcomes:?}");
}

/// A hub that learns of others' work by hints alone.
pub(crate) async fn hinted_hub(url: &str) -> Hub {
    Hub::builder(open(url).await).poll_interval(NEVER).build()
}

/// Waits until `nodes` listen in the database of `host`.
pub(crate) async fn until_listening(host: &Client, nodes: i64) {
    let listeners = "pg_stat_activity
        WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'";
    until("the nodes listen", async || {
        count(host, listeners).await == nodes
    })
    .await;
}

pub(crate) async fn follow(hub: &Hub, name: &str) -> Subscription {
    let stream = hub.stream(name).unwrap();
    stream.subscribe(Start::After(0)).await.unwrap()
}

/// The sequence and the events of the next item, which must be a batch.
pub(crate) async fn next(items: &mut Subscription) -> (u64, String) {
    match tokio::time::timeout(SOON, items.next()).await {
        Ok(Some(Ok(Item::Batch(batch)))) => (batch.seq(), batch.json().to_owned()),
        other => panic!("no batch came: {other:?}"),
    }
}

/// The SQL block that holds `word` on a page of the manual.
pub(crate) fn sql_in_manual(page: &str, word: &str) -> String {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(path).unwrap();
    let mut blocks = page.split("```").filter_map(|it| it.strip_prefix("sql\n"));
    blocks.find(|sql| sql.contains(word)).unwrap().to_owned()
}

use runnev_testbed::postgres::{PgBouncer, Postgres};
use tokio::sync::OnceCell;
use tokio_postgres::{Client, NoTls};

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

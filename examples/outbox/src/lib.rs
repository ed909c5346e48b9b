//! A shop on sqlx that writes an order and its event in one transaction.

use std::error::Error;

use runnev_core::Hub;
use runnev_store_postgres::PostgresStore;
use serde_json::json;
use sqlx::PgPool;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, item text NOT NULL);
    CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, count int CHECK (count >= 0));
    INSERT INTO stock VALUES ('tea', 2) ON CONFLICT DO NOTHING";

/// Opens the shop's database. The store makes `runnev_outbox`, and the hub relays its rows.
pub async fn open(url: &str) -> Result<(PgPool, Hub), Box<dyn Error>> {
    let hub = Hub::new(PostgresStore::connect(url).await?);
    let pool = PgPool::connect(url).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;
    Ok((pool, hub))
}

/// Orders one `item`. If it is sold out, there is neither an order nor an event.
pub async fn place_order(pool: &PgPool, item: &str) -> sqlx::Result<i64> {
    let mut transaction = pool.begin().await?;
    let id: i64 = sqlx::query_scalar("INSERT INTO orders (item) VALUES ($1) RETURNING id")
        .bind(item)
        .fetch_one(&mut *transaction)
        .await?;
    sqlx::query("INSERT INTO runnev_outbox (stream, events) VALUES ('orders', $1)")
        .bind(json!([{ "type": "order.placed", "id": id, "item": item }]).to_string())
        .execute(&mut *transaction)
        .await?;
    sqlx::query("UPDATE stock SET count = count - 1 WHERE item = $1 RETURNING count")
        .bind(item)
        .fetch_one(&mut *transaction)
        .await?;
    transaction.commit().await?;
    Ok(id)
}

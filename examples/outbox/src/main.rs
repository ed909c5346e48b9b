//! Orders tea three times with two in stock, and prints the events that subscribers get.
//!
//! `DATABASE_URL=postgres://… cargo run -p outbox`

use futures_util::StreamExt;
use runnev_core::{Item, Start};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to postgres://…")?;
    let (pool, hub) = outbox::open(&url).await?;
    let mut orders = hub.stream("orders")?.subscribe(Start::Head).await?;

    for _ in 0..3 {
        if let Err(error) = outbox::place_order(&pool, "tea").await {
            println!("no order, and no event: {error}");
            continue;
        }
        while let Some(item) = orders.next().await {
            if let Item::Batch(batch) = item? {
                println!("batch {}: {}", batch.seq(), batch.json());
                break;
            }
        }
    }
    hub.shutdown().await;
    Ok(())
}

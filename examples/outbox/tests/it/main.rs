//! The shop against a real database.

use std::time::Duration;

use runnev_testbed::postgres::{Postgres, psql};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn there_is_an_event_for_each_order_and_none_for_a_rollback() {
    let postgres = Postgres::start().await;
    let mut shop = tokio::process::Command::new(env!("CARGO_BIN_EXE_outbox"));
    let run = shop.env("DATABASE_URL", postgres.url()).kill_on_drop(true);
    let run = tokio::time::timeout(Duration::from_secs(60), run.output());
    let output = run.await.unwrap().unwrap();
    assert!(output.status.success(), "{output:?}");

    let printed = String::from_utf8(output.stdout).unwrap();
    let [first, second, third] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("not three lines: {printed}");
    };
    for (id, line) in [(1, first), (2, second)] {
        let events = line.strip_prefix(&format!("batch {id}: ")).unwrap();
        let expected = json!([{ "type": "order.placed", "id": id, "item": "tea" }]);
        assert_eq!(serde_json::from_str::<Value>(events).unwrap(), expected);
    }
    assert!(third.contains("stock_count_check"), "{third}");

    let counts = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM runnev_batches),
                         (SELECT count(*) FROM runnev_outbox)";
    assert_eq!(psql(&postgres.url(), counts).await, "2|2|0");
}

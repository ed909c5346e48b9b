use serde_json::Value;

use super::program::run;
use crate::support::{call, publish, serve};

#[tokio::test]
async fn lists_every_page_as_a_table_or_as_json() {
    let server = serve("default_page_size = 2").await;
    for name in ["chat:1", "chat:2", "chat:%C3%A9%20&", "orders", "orders"] {
        publish(&server, name, "[1]").await;
    }
    let (_, orders) = call(&server, "POST /v1/streams/orders/close", "").await;
    let updated = orders["updated_at"].as_str().unwrap();

    let table = run(&server, "streams").await.success();
    let rows: Vec<_> = table.lines().collect();
    assert_eq!(rows.len(), 5);
    assert_eq!(
        rows[0],
        "    CURSOR  STATE      UPDATED                   NAME"
    );
    assert_eq!(rows[4], format!("         2  closed     {updated}  orders"));

    let json = run(&server, "streams --json ord").await.success();
    assert_eq!(json.parse::<Value>().unwrap(), orders);
    let chats = run(&server, "streams --json chat:*").await.success();
    let names = chats
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["name"].take());
    assert_eq!(names.collect::<Vec<_>>(), ["chat:1", "chat:2", "chat:é &"]);
}

#[tokio::test]
async fn gives_up_on_a_server_that_is_down() {
    let mut server = serve("").await;
    server.kill();
    let outcome = run(&server, "streams").await;
    outcome.fails_with(&[&server.url("/v1"), "Connection refused"]);
    assert_eq!(outcome.stdout, "");
}

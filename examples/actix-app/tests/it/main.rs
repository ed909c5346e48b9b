//! The example's binary, as its users meet it.

use std::process::Command;

use harness::App;
use serde_json::json;

const BINARY: &str = env!("CARGO_BIN_EXE_actix-app");
const KEY: (&str, &str) = ("authorization", "Bearer secret");
const GZIP: (&str, &str) = ("accept-encoding", "gzip");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

#[test]
fn orders_from_the_form_and_the_protocol_arrive_as_rows_under_compression() {
    let mut command = Command::new(BINARY);
    let app = App::start(
        command
            .env("RUNNEV_API_KEY", "secret")
            .env("RUNNEV_STORE", "sqlite://a.db\r\n"),
    );
    assert!(app.directory().join("a.db").exists());
    assert_eq!(app.get("/", &[GZIP]).header("content-encoding"), "gzip");
    let mut rows = app
        .get("/orders/rows", &[GZIP])
        .data()
        .filter(|data| !data.is_empty());

    let form = "customer=Ada&item=%3Cscript%3E&quantity=2";
    assert_eq!(app.send("POST", "/orders", &[FORM], form).status(), 204);
    let row = rows.next().unwrap();
    assert!(
        row.ends_with("<td>Ada</td><td>&lt;script&gt;</td><td>2</td></tr>"),
        "{row}"
    );

    let events = json!(["<b>", { "customer": "Bob", "item": "Tea", "quantity": 1 }]);
    let path = "/v1/streams/orders/batches";
    assert_eq!(app.post(path, &[], events.clone()).status(), 401);
    assert_eq!(app.post(path, &[KEY], events).json()["seq"], 2);
    let row = rows.next().unwrap();
    assert!(
        row.contains("does not fit") && row.contains("&lt;b&gt;"),
        "{row}"
    );
    assert!(rows.next().unwrap().contains("<td>Bob</td>"));
}

#[test]
#[ignore = "needs Node, Chromium, and `npm ci` in examples/harness"]
fn the_page_works_in_a_browser() {
    harness::run_browser_tests(BINARY);
}

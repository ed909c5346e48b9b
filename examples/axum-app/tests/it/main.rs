//! The example's binary, as its users meet it.

use std::process::Command;

use harness::App;
use serde_json::json;

const BINARY: &str = env!("CARGO_BIN_EXE_axum-app");

fn log_in(app: &App, name: &str) -> String {
    let answer = app.post("/session", &[], json!({ "name": name }));
    answer
        .header("set-cookie")
        .split(';')
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn an_inbox_is_private_and_ends_at_logout() {
    let app = App::start(&mut Command::new(BINARY));
    assert_eq!(app.get("/inbox", &[]).status(), 401);
    assert_eq!(
        app.post("/session", &[], json!({ "name": "a*" })).status(),
        422
    );
    let (ada, bob) = (log_in(&app, "ada"), log_in(&app, "bob"));
    let (ada, bob) = ([("cookie", &*ada)], [("cookie", &*bob)]);

    let mut inbox = app.get("/inbox", &ada).json_data();
    assert_eq!(inbox.next().unwrap(), json!({ "cursor": 0 }));
    for (to, text) in [("bob", "a note to self"), (" Ada ", "hello")] {
        let answer = app.post("/messages", &bob, json!({ "to": to, "text": text }));
        assert_eq!(answer.status(), 204);
    }
    assert_eq!(
        inbox.next().unwrap()["events"],
        json!([{ "from": "bob", "text": "hello" }])
    );

    assert_eq!(app.send("DELETE", "/session", &ada, "").status(), 200);
    assert_eq!(Vec::from_iter(inbox), [json!({ "reason": "revoked" })]);
    assert_eq!(app.get("/inbox", &ada).status(), 401);
    assert_eq!(app.get("/inbox", &bob).status(), 200);
}

#[test]
#[ignore = "needs Node, Chromium, and `npm ci` in examples/harness"]
fn the_page_works_in_a_browser() {
    harness::run_browser_tests(BINARY);
}

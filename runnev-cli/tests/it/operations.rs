//! What an operator sees: the metrics and the log.

use runnev_testbed::server::{KEY, Server};
use sha2::{Digest, Sha256};

use crate::support::{
    Frames, call_as, head, make_token, publish, reload, runnev, send, serve, soon, subscription,
    text,
};

/// Waits until a scrape has all of `lines`, and returns it.
async fn scrape_with(server: &Server, lines: &[&str]) -> String {
    soon(async {
        loop {
            let answer = send(server, head("GET /metrics", KEY), "").await;
            let kind = answer.headers()["content-type"].to_str().unwrap();
            assert!(kind.starts_with("text/plain; version=0.0.4"), "{kind}");
            let page = text(answer).await;
            let has = |wanted: &&str| page.lines().any(|line| line == *wanted);
            match lines.iter().find(|line| !has(line)) {
                None => return page,
                Some(line) => println!("no {line} yet"),
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    })
    .await
}

#[tokio::test]
async fn metrics_count_what_happened_and_name_no_stream() {
    let server = serve("").await;
    let mut frames = Frames::open(&server, subscription("/v1/streams/orders", KEY)).await;
    for seq in 1..=3 {
        publish(&server, "orders", "[1]").await;
        assert_eq!(frames.next_batch().await.unwrap()["seq"], seq);
    }
    let mut ahead = Frames::open(&server, subscription("/v1/streams/orders?cursor=9", KEY)).await;
    assert!(ahead.next().await.unwrap().contains("event: gap"));
    call_as(&server, "wrong", "GET /v1/streams/orders", "").await;

    let lines = [
        "runnev_subscribers 2",
        "runnev_batches_published_total 3",
        "runnev_commit_seconds_count 3",
        r#"runnev_commit_seconds_bucket{le="10"} 3"#,
        r#"runnev_commit_group_size_bucket{le="1"} 3"#,
        r#"runnev_gaps_total{reason="ahead"} 1"#,
        r#"runnev_refusals_total{code="unauthorized"} 1"#,
    ];
    let page = scrape_with(&server, &lines).await;
    assert!(!page.contains("orders"), "{page}");
    drop((frames, ahead));
    scrape_with(&server, &["runnev_subscribers 0"]).await;
}

#[tokio::test]
async fn only_the_servers_key_and_keys_marked_for_it_read_the_metrics() {
    let mut server = serve(&format!(
        "[[keys]]\nkey = 'scraper'\nactions = []\nmetrics = true\n\
         [[keys]]\nkey_sha256 = '{}'\nmetrics = true\n\
         [[keys]]\nkey = 'wide'\nprojects = ['*']\nactions = ['read', 'publish', 'manage']",
        hex::encode(Sha256::digest("hashed"))
    ))
    .await;
    let token = make_token(&server).await;
    for (credential, line, status) in [
        (KEY, "GET /metrics", 200),
        ("scraper", "GET /metrics", 200),
        ("hashed", "GET /metrics", 200),
        ("scraper", "GET /v1/streams/a", 403),
        ("wide", "GET /metrics", 401),
        ("wrong", "GET /metrics", 401),
        ("", "GET /metrics", 401),
        (&token, "GET /metrics", 401),
        ("", &format!("GET /metrics?token={token}"), 401),
        ("", "GET /metrics?token=scraper", 401),
    ] {
        let answer = call_as(&server, credential, line, "").await;
        assert_eq!(answer.0, status, "{credential}: {line}");
    }

    reload(&mut server, "[[keys]]\nkey = 'wide'\nmetrics = true");
    server.await_log("reread the keys", 1).await;
    for (key, status) in [("scraper", 401), ("wide", 200), (KEY, 200)] {
        assert_eq!(call_as(&server, key, "GET /metrics", "").await.0, status);
    }
}

#[tokio::test]
async fn each_requests_line_has_its_id_and_no_level_logs_a_key_or_token() {
    let server = runnev().store("memory").args(["--log-level", "trace"]);
    let mut server = server.start().await;
    publish(&server, "a", "[1]").await;
    let token = make_token(&server).await;
    let in_query = |credential| head(&format!("GET /v1/streams/a?token={credential}"), "");
    let own_id = head("GET /v1/streams/a", KEY).header("x-request-id", "mine-1");
    for (request, status) in [
        (own_id, 200),
        (subscription("/v1/streams/a", &token), 200),
        (head("GET /v1/streams/a", "hunter2"), 401),
        (in_query(token.as_str()), 200),
        (in_query(KEY), 401),
    ] {
        let answer = send(&server, request, "").await;
        let id = &answer.headers()["x-request-id"];
        let line = format!(r#"GET "/v1/streams/a" status={status} request_id={id:?}"#);
        server.await_log(&line, 1).await;
    }
    assert_eq!(call_as(&server, KEY, "GET /metrics", "").await.0, 200);
    assert!(server.stop().await.success());

    let listening = format!("listening on {}\n", server.url(""));
    assert_eq!(server.stdout(), listening);
    let log = server.log();
    assert!(log.contains(r#"request_id="mine-1""#), "{log}");
    for secret in [KEY, &token, "hunter2"] {
        assert!(!log.contains(secret), "{log}");
    }
}

#[tokio::test]
async fn requests_are_not_logged_by_default() {
    let server = serve("").await;
    publish(&server, "a", "[1]").await;
    assert_eq!(server.log(), "");
}

//! URLs as hosted databases hand them out, and as people get them wrong.

use std::error::Error;

use runnev_core::store::{StoreError, StoreErrorKind};
use runnev_store_postgres::PostgresStore;
use runnev_testbed::postgres::{PASSWORD, Postgres};
use tokio::net::TcpListener;

use crate::support::*;

fn assert_hides(error: &StoreError, secret: &str) {
    for cause in std::iter::successors(Some(error as &dyn Error), |&error| error.source()) {
        let shown = format!("{cause} {cause:?}");
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[tokio::test]
async fn a_malformed_url_is_refused_without_showing_the_password() {
    // If one of these passed, it would lead to this socket and to nothing else.
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let at = socket.local_addr().unwrap().to_string();
    for (url, cause) in [
        ("mysql://u:hush@AT/db", "must begin with postgres://"),
        ("\"postgres://u:hush@AT/db\"", "must begin with postgres://"),
        ("host=AT password=a hush", "must begin with postgres://"),
        ("postgres://u:hush/hush@AT/db", "%2F"),
        ("postgres://u:hush?hush@AT/db", "%3F"),
        ("postgres://u:hush?hush=hush@AT/db", "%3F"),
        ("postgres://u:x@hush/hush@AT/db", "%2F"),
        ("postgres://u:hush/db", "`port`"),
        ("postgres://u:hush@/db", "names no host"),
        ("postgres://AT/db?password=x&hush", "%26"),
        ("postgres://u:hush@AT/db?sslmod=require", "\"sslmod\""),
        ("postgres://u:hush@AT/db?sslmode=on", "verify-full"),
        ("postgres://u:hush@AT/db?gssencmode=require", "gssencmode"),
        (
            "postgres://u:hush@AT/db?connect_timeout=soon",
            "connect_timeout",
        ),
        (
            "postgres://u:hush@AT/db?sslrootcert=missing.pem",
            "missing.pem",
        ),
        ("postgres://u:hush@AT/db?sslcert=alone.pem", "sslkey"),
    ] {
        let url = url.replace("AT", &at);
        let error = refusal(&url, cause).await;
        assert_eq!(error.kind(), StoreErrorKind::Misconfigured, "{url}");
        assert_hides(&error, "hush");
        let builder = PostgresStore::builder(&url).listener_url(&url);
        assert!(!format!("{builder:?}").contains("hush"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_is_given_up() {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let at = socket.local_addr().unwrap();
    for (query, limit) in [("", "10s"), ("?connect_timeout=3", "3s")] {
        let began = tokio::time::Instant::now();
        let error = refusal(
            &format!("postgres://u:hush@{at}/db{query}"),
            &at.to_string(),
        )
        .await;
        assert_eq!(error.kind(), StoreErrorKind::Unavailable);
        assert_eq!(format!("{}s", began.elapsed().as_secs()), limit);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_wrong_password_or_database_is_named() {
    let url = database().await;
    let wrong = url.replace(PASSWORD, "sesame-0000");
    for (url, cause) in [
        (wrong.clone(), "password authentication failed"),
        (
            bounced(&url).await.replace("4f9c", "0000"),
            "authentication failed",
        ),
        (url.replace(&format!(":{PASSWORD}"), ""), "password missing"),
        (format!("{url}_not"), "_not\" does not exist"),
    ] {
        let error = refusal(&url, cause).await;
        assert_eq!(error.kind(), StoreErrorKind::Misconfigured, "{error}");
        assert_hides(&error, "sesame");
    }
    let store = PostgresStore::builder(&url).listener_url(wrong).connect();
    let error = store.await.unwrap_err();
    assert!(error.to_string().contains("listener"), "{error}");
    assert_hides(&error, "sesame");
    assert!(!format!("{:?}", open(&url).await).contains("sesame"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn urls_from_other_clients_lead_to_the_same_store() {
    let (postgres, url) = (Postgres::shared().await, database().await);
    let (port, name) = (postgres.port(), name_of(&url));
    let role = r#"CREATE ROLE "me@corp" SUPERUSER LOGIN PASSWORD 'p@s:s#+/'"#;
    host(&url).await.batch_execute(role).await.unwrap();
    let folder = postgres.folder().display();
    let urls = [
        format!(" {url}\r\n"),
        url.replace("postgres://", "postgresql://"),
        format!("{url}?"),
        format!("{url}?pgbouncer=true&connection_limit=1&schema=public&supa=base-pooler.x"),
        format!("{url}?gssencmode=disable&target_session_attrs=read-write&keepalives_count=5"),
        format!("{url}?ssl=false&options=-c%20work_mem%3D8MB&application_name=shop"),
        format!("postgres://me@corp:p@s:s#+%2F@127.0.0.1:{port}/{name}"),
        format!("postgres://127.0.0.1:{port}/{name}?user=me@corp&password=p@s:s#+/"),
        format!("postgres://runnev@/{name}?host={folder}&port={port}&sslmode=require"),
    ];
    for (seq, url) in (1..).zip(urls) {
        apply(&open(&url).await, append("a", seq)).await;
    }
}

//! Servers that would lose commits, lag behind, or log erased text.

use runnev_core::store::{Bound, Outcome, Range, Rewrite, Store, StoreErrorKind};
use runnev_store_mysql::MysqlStore;

use crate::support::*;

on_both!(
    an_unsafe_server_is_refused_also_after_a_restart,
    a_replica_is_never_read,
    the_query_log_gets_no_erased_text,
);

const LOGGED: [&str; 3] = ["--log-bin=binlog", "--sync-binlog=1", "--server-id=1"];

async fn an_unsafe_server_is_refused_also_after_a_restart(flavor: Flavor) {
    let mut server = Mysql::start_with(flavor, &LOGGED).await;
    let url = server.url();
    let store = open(&url).await;
    for (name, unsafe_value, safe_value) in [
        ("innodb_flush_log_at_trx_commit", "2", "1"),
        ("sync_binlog", "0", "1"),
        ("binlog_format", "STATEMENT", "ROW"),
    ] {
        sql(&url, &format!("SET GLOBAL {name} = {unsafe_value}")).await;
        let error = refusal(&url, &format!("{name}={unsafe_value}")).await;
        assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
        let allowed = MysqlStore::builder(&url).allow_data_loss().connect().await;
        assert_eq!(allowed.is_ok(), name != "binlog_format", "{allowed:?}");
        sql(&url, &format!("SET GLOBAL {name} = {safe_value}")).await;
    }

    apply(&store, append("a", 1)).await;
    server.set_options(&[&LOGGED[..], &["--innodb-flush-log-at-trx-commit=0"]].concat());
    server.restart().await;
    let outcomes = store.commit(vec![append("a", 2)]).await.unwrap();
    let [Outcome::Refused(error)] = &outcomes[..] else {
        panic!("{outcomes:?}");
    };
    assert!(error.to_string().contains("allow_data_loss"), "{error}");
    sql(&url, "SET GLOBAL innodb_flush_log_at_trx_commit = 1").await;
    apply(&store, append("a", 2)).await;
}

async fn a_replica_is_never_read(flavor: Flavor) {
    let primary = Mysql::shared(flavor).await;
    let server = Mysql::start_with(flavor, &["--server-id=2"]).await;
    let url = server.url();
    let store = open(&url).await;
    apply(&store, append("a", 1)).await;

    // A primary is demoted while the store's connections stay open, and this user may still write.
    sql(&url, "SET GLOBAL read_only = 1").await;
    refusal(&url, "read-only or a replica").await;
    let all = Range::new(Bound::After(0), 9, 99);
    store.read(&id("a"), all).await.unwrap_err();
    store.state(&[id("a")]).await.unwrap_err();
    let outcomes = store.commit(vec![append("a", 2)]).await.unwrap();
    assert!(
        matches!(outcomes[..], [Outcome::Refused(_)]),
        "{outcomes:?}"
    );
    sql(&url, "SET GLOBAL read_only = 0").await;
    apply(&store, append("a", 2)).await;

    // This replica accepts writes, and its primary does not even let it log in.
    let follow = match flavor {
        Flavor::Mariadb => "MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'u', MASTER_PORT",
        Flavor::Mysql => {
            "REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'u', SOURCE_PORT"
        }
    };
    let port = primary.port();
    sql(&url, &format!("CHANGE {follow} = {port}; START REPLICA")).await;
    refusal(&url, "read-only or a replica").await;
    sql(&url, "STOP REPLICA; RESET REPLICA ALL").await;
    apply(&open(&url).await, append("a", 3)).await;
}

async fn the_query_log_gets_no_erased_text(flavor: Flavor) {
    let server = Mysql::start(flavor).await;
    let url = server.url();
    let store = open(&url).await;
    let mut change = append("a", 1);
    change.records[0].events = r#"["secret","kept"]"#.into();
    let rewrite = Rewrite::new(&change.records[0], r#"["kept"]"#);
    // It shares the row, and is for the next step of the erase.
    let mut neighbour = change.records[0].clone();
    neighbour.seq = 2;
    change.records.push(neighbour);
    apply(&store, change).await;
    let log = server.folder().join("queries.log");
    let setup = format!(
        r#"INSERT INTO runnev_outbox (stream, events)
            VALUES ('a', '["secret",1]'), ('a', '["secret"]');
        SET GLOBAL general_log_file = '{}', GLOBAL general_log = 1"#,
        log.display()
    );
    sql(&url, &setup).await;

    assert_eq!(
        store.rewrite(&id("a"), vec![rewrite]).await.unwrap(),
        [true]
    );
    let rows = store.outbox_of(&id("a"), 0, 9, 999).await.unwrap();
    for (row, rest) in rows.iter().zip([Some("[1]".into()), None]) {
        assert!(store.rewrite_outbox_row(row, rest).await.unwrap());
    }
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("kept") && !log.contains("secret"), "{log}");
}

//! Each server's dump of format 1, which every later release must open whole.
//!
//! A dump is never written again. A new migration gets dumps of its own: run these tests with
//! `RUNNEV_SAVE_FIXTURE=PREFIX`.

use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use runnev_core::{Error, ErrorKind, Hub, Settings};

use crate::support::*;

on_both!(
    format_1_opens_whole,
    a_dump_of_the_present_format_opens_whole
);

const KEYED: &str = r#"[{"b":1.10,"a":"ü\u0000'"}]"#;
const STREAMS: &str = r#"default/closed at 1, Some("bye ✓"): 1 [1]
default/empty at 0, None:
default/keyed at 1, None: 1 [{"b":1.10,"a":"ü\u0000'"}]
default/open at 2, None: 1 [1] 2 [2]
default/trimmed at 5, None: 4 [4] 5 [5]
acme/open at 2, None: 1 [1] 2 ["relayed ✓"]
"#;

/// Gives one batch two parts, as a large one has, and leaves a waiting and a rejected outbox row.
const FINISH: &str = r#"INSERT INTO runnev_batches
        SELECT stream, seq, 1, first_seq, size, '', SUBSTRING(events, 9)
        FROM runnev_batches WHERE stream = 'default/keyed';
    UPDATE runnev_batches SET events = LEFT(events, 8) WHERE stream = 'default/keyed' AND part = 0;
    INSERT INTO runnev_outbox (project, stream, events, close)
        VALUES ('acme', 'open', '["relayed ✓"]', TRUE);
    INSERT INTO runnev_outbox (stream, events, error, unchecked)
        VALUES ('open', '[oops', 'invalid_json', TRUE)"#;

fn time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn settings() -> Settings {
    let age = Duration::from_secs(86_400);
    Settings::new().with_max_batches(2).with_max_age(age)
}

async fn hub_at(url: &str) -> Hub {
    let hub = Hub::builder(open(url).await).time_source(time);
    hub.poll_interval(Duration::from_millis(20)).build()
}

/// A server with its usual defaults, which the dump programs expect, and a new database there.
async fn plain(flavor: Flavor) -> (&'static Mysql, String) {
    let server = Mysql::shared(flavor).await;
    (server, server.database().await)
}

async fn write(url: &str) -> Result<(), Error> {
    let hub = hub_at(url).await;
    hub.stream("empty")?.configure(Settings::new()).await?;
    hub.stream("trimmed")?.configure(settings()).await?;
    // These share a row.
    let trimmed = hub.stream("trimmed")?;
    try_join_all((1..=5).map(|seq| trimmed.publish([seq]).into_future())).await?;
    for (name, head) in [("open", 2), ("closed", 1), ("deleted", 1)] {
        for seq in 1..=head {
            hub.stream(name)?.publish([seq]).await?;
        }
    }
    hub.stream("closed")?.close_with_note("bye ✓").await?;
    hub.stream("deleted")?.delete().await?;
    let keyed = hub.stream("keyed")?;
    keyed.publish_json(KEYED).idempotency_key("k").await?;
    hub.project("acme")?.stream("open")?.publish([1]).await?;
    let is_swept = async || {
        let rows = sql(
            url,
            "SELECT COUNT(*), SUM(seq - first_seq + 1) FROM runnev_batches",
        );
        rows.await == "6|7"
    };
    until("all is swept", is_swept).await;
    hub.shutdown().await;
    sql(url, FINISH).await;
    Ok(())
}

async fn check(flavor: Flavor, dump: &str) -> Result<(), Error> {
    let (server, url) = plain(flavor).await;
    server.restore(&url, dump).await;
    let hub = hub_at(&url).await;
    let relayed = hub.project("acme")?.stream("open")?;
    let closed = tokio::time::timeout(SOON, relayed.closed()).await;
    closed.unwrap()?;
    let errors = sql(&url, "SELECT error FROM runnev_outbox").await;
    assert_eq!(errors, "invalid_json");

    let mut found = String::new();
    for project in [hub.default_project(), hub.project("acme")?] {
        for it in project.streams().await? {
            assert_eq!(it.created_at(), time().into());
            let stream = project.stream(it.name().as_str())?;
            found += &format!("{} at {}, {:?}:", stream.id(), it.cursor(), it.note());
            for batch in stream.history().await?.batches {
                found += &format!(" {} {}", batch.seq(), batch.json());
            }
            found += "\n";
        }
    }
    assert_eq!(found, STREAMS);

    let metadata = hub.stream("trimmed")?.metadata().await?;
    assert_eq!(metadata.settings(), &settings());
    let keyed = hub.stream("keyed")?;
    let again = keyed.publish_json(KEYED).idempotency_key("k").await?;
    assert!(again.is_duplicate());
    let late = hub.stream("deleted")?.publish([2]).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::StreamDeleted);
    assert_eq!(hub.stream("open")?.publish([3]).await?.seq(), 3);
    crate::outbox::check_constraints(&url).await;
    Ok(())
}

async fn format_1_opens_whole(flavor: Flavor) {
    let dump = match flavor {
        Flavor::Mariadb => include_str!("format-1-mariadb.sql"),
        Flavor::Mysql => include_str!("format-1-mysql.sql"),
    };
    check(flavor, dump).await.unwrap();
}

async fn a_dump_of_the_present_format_opens_whole(flavor: Flavor) {
    let (server, url) = plain(flavor).await;
    write(&url).await.unwrap();
    let dump = server.dump(&url).await;
    if let Ok(prefix) = std::env::var("RUNNEV_SAVE_FIXTURE") {
        let name = format!("{flavor:?}").to_lowercase();
        std::fs::write(format!("{prefix}-{name}.sql"), &dump).unwrap();
    }
    check(flavor, &dump).await.unwrap();
}

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use runnev_testbed::redis::Redis;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};

use crate::support::open;

/// Keeps the messages of warnings.
struct Warnings(Arc<Mutex<Vec<String>>>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                self.0.lock().push(format!("{value:?}"));
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

async fn assert_warns(redis: &Redis, expected: &[&str]) {
    // With only one subscriber, tracing lets a thread that has none switch a warning off for all.
    let _second = Dispatch::new(Warnings(Arc::default()));
    let warnings = Arc::default();
    open(redis)
        .with_subscriber(Warnings(Arc::clone(&warnings)))
        .await;
    let warnings = warnings.lock();
    assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
    for (warning, expected) in warnings.iter().zip(expected) {
        assert!(warning.contains(expected), "{warning}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_setting_that_can_lose_batches_is_named() {
    let no_config = "rename-command CONFIG \"\"";
    let cases: [(&[&str], &[&str]); 7] = [
        (&["maxmemory-policy volatile-lru"], &[]),
        (&["appendonly no"], &["append-only file is off"]),
        (&["appendfsync everysec"], &["set `appendfsync always`"]),
        (&["no-appendfsync-on-rewrite yes"], &["while it saves"]),
        (&[no_config], &["read its settings"]),
        (
            &[no_config, "rename-command INFO \"\""],
            &["read its settings"],
        ),
        (
            &[no_config, "appendonly no", "maxmemory-policy allkeys-lru"],
            &["append-only file is off", "evicts streams"],
        ),
    ];
    for (settings, expected) in cases {
        assert_warns(&Redis::start_with(settings).await, expected).await;
    }

    let master = Redis::start().await;
    let setting = format!("replicaof 127.0.0.1 {}", master.servers()[0].port());
    let _replica = Redis::start_with(&[&setting]).await;
    master.servers()[0]
        .wait_for(&["INFO"], "connected_slaves:1")
        .await;
    assert_warns(&master, &["failover"]).await;
}

//! Notices what others commit. SQLite tells no other process of a commit, so a thread polls.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use runnev_core::store::{Hint, Hints};
use rusqlite::{Connection, params};
use tokio::sync::oneshot;

use crate::error::Result;
use crate::pool::{self, Threads, Transaction};
use crate::{SqliteStoreBuilder, outbox, read, states};

/// The pause until there has been something to tell. Most files have one writer and no outbox
/// rows, and waking up 200 times a second for nothing takes about a hundredth of a core.
const LONE_PAUSE: Duration = Duration::from_millis(50);

/// Sends hints until it fails or is dropped. `writer` is the store's own, whose commits need none.
pub(crate) async fn watch(options: SqliteStoreBuilder, writer: i32, hints: Hints) -> Result<()> {
    let mut threads = Threads::default();
    // Declared after the thread, so dropped before it is joined.
    let (_running, stop) = mpsc::channel();
    let (report, ended) = oneshot::channel();
    threads.spawn("runnev-watch", move || {
        let _ = report.send(poll(&options, writer, &hints, &stop));
    })?;
    ended.await.map_err(|_| pool::stopped())?
}

fn poll(
    options: &SqliteStoreBuilder,
    writer: i32,
    hints: &Hints,
    stop: &Receiver<()>,
) -> Result<()> {
    let db = options.reader()?;
    let mut version = data_version(&db)?;
    let mut entry = states::last_entry(&db)?;
    let mut outbox_row = outbox::last_pending(&db)?;
    hints.send(Hint::Anything);
    let mut pause = options.poll_interval.max(LONE_PAUSE);
    while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let seen = std::mem::replace(&mut version, data_version(&db)?);
        if seen == version {
            continue;
        }
        let _snapshot = Transaction::read(&db)?;
        let mut news = changed_since(&db, entry, writer)?;
        entry = states::last_entry(&db)?;
        let seen = std::mem::replace(&mut outbox_row, outbox::last_pending(&db)?);
        if outbox_row > seen {
            news.push(Hint::Outbox);
        }
        for hint in news {
            pause = options.poll_interval;
            hints.send(hint);
        }
    }
    Ok(())
}

/// A number that moves when any connection but `db` commits.
pub(crate) fn data_version(db: &Connection) -> Result<i64> {
    let mut select = db.prepare_cached("PRAGMA data_version")?;
    Ok(select.query_row([], |row| row.get(0))?)
}

/// Names the streams that other writers have changed since the journal's row `entry`.
fn changed_since(db: &Connection, entry: i64, writer: i32) -> Result<Vec<Hint>> {
    let mut dropped =
        db.prepare_cached("SELECT 1 WHERE (SELECT min(id) FROM runnev_journal) > ?1")?;
    if dropped.exists([entry + 1])? {
        return Ok(vec![Hint::Anything]);
    }
    let mut select = db.prepare_cached(
        "SELECT project, name FROM runnev_streams
         WHERE id IN (SELECT stream FROM runnev_journal WHERE id > ?1 AND writer <> ?2)",
    )?;
    let streams = select.query_and_then(params![entry, writer], read::stream_id)?;
    streams.map(|stream| stream.map(Hint::Stream)).collect()
}

//! A tenant that tries to use up a node's memory, CPU time, queues and subscriptions all at once.

mod clients;
mod habits;

use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, LocalSet};

use self::clients::Clients;
use self::habits::Preparation;
use super::{Run, insert_notify};
use crate::habit::Habit;
use crate::load::{Endpoint, PATIENCE};
use crate::servers::Site;
use crate::system;

pub(super) const PROJECT: &str = "abuser";
const KEY: &str = "abuser-0123456789abcdef0123456789abcdef";

/// The server's settings. A crowd gets few enough subscription slots to fill them.
pub(super) fn settings(run: &Run<'_>) -> String {
    let slots = match run.options.has_habit(Habit::Crowd) {
        true => format!("max_subscriptions = {}", run.size(3000)),
        false => String::new(),
    };
    format!(
        r#"{slots}
[defaults."flood*"]
max_batches = 10
[[keys]]
key = "{KEY}"
projects = ["{PROJECT}"]
actions = ["read", "publish", "close", "manage"]
"#
    )
}

/// A batch of one event, of about so many bytes.
pub(super) fn text_batch(bytes: usize) -> String {
    format!(r#"["{}"]"#, "x".repeat(bytes))
}

/// It has a thread of its own, so that the other tenant's requests do not queue behind its tasks.
pub(super) struct Abuser {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<usize>>,
    _row_lock: Option<tokio_postgres::Client>,
}

impl Abuser {
    /// Stores what the abuse reads, and returns once the abuse is under way.
    pub(super) async fn start(run: &Run<'_>, to: Endpoint, site: &Site) -> Result<Self> {
        let mut preparation = Preparation::new(run, to).await?;
        let mut groups = Vec::new();
        for &habit in Habit::value_variants() {
            if run.options.has_habit(habit) {
                groups.extend(preparation.clients(habit).await?);
            }
        }
        let row_lock = lock_row(site).await?;

        let ((stop, stopped), (begin, begun)) = (oneshot::channel(), oneshot::channel());
        let thread = std::thread::spawn(move || {
            LocalSet::new().block_on(&system::runtime()?, abuse(to, groups, begin, stopped))
        });
        // If the thread has failed already, `stop` reports why.
        let _ = begun.await;
        Ok(Self {
            stop,
            thread,
            _row_lock: row_lock,
        })
    }

    /// Gives the number of requests that it sent.
    pub(super) async fn stop(self) -> Result<usize> {
        drop(self.stop);
        let outcome = tokio::task::spawn_blocking(|| self.thread.join()).await?;
        outcome.map_err(|_| anyhow!("the abuser panicked"))?
    }
}

/// On PostgreSQL, holds the row of the stream `locked` in an open transaction.
async fn lock_row(site: &Site) -> Result<Option<tokio_postgres::Client>> {
    let Some(database) = site.database() else {
        return Ok(None);
    };
    let client = insert_notify::connect(&database.url).await?;
    client.batch_execute("BEGIN").await?;
    let lock = "SELECT 1 FROM runnev_streams WHERE name = 'locked' FOR UPDATE";
    ensure!(client.execute(lock, &[]).await? == 1, "no row was locked");
    Ok(Some(client))
}

async fn abuse(
    to: Endpoint,
    groups: Vec<Clients>,
    begin: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
) -> Result<usize> {
    let (mut tasks, sent) = (JoinSet::new(), Rc::new(std::cell::Cell::new(0)));
    let mut clients = 0;
    for group in groups.into_iter().map(Rc::new) {
        for client in 0..group.count {
            tasks.spawn_local(Rc::clone(&group).repeat(to, client, Rc::clone(&sent)));
        }
        clients += group.count;
        // Each group gets its connections before the next, or the server's backlog would overflow.
        let began = Instant::now();
        while sent.get() < clients && began.elapsed() < PATIENCE / 10 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    let _ = begin.send(());
    tokio::select! {
        biased;
        Some(failure) = tasks.join_next() => Err(failure?),
        _ = stopped => Ok(sent.get()),
    }
}

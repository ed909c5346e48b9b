//! Writers and subscribers on one stream, and the check that all agree on its log.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use runnev_client::{ErrorKind, Start, Stream};

use super::support::*;

const WRITERS_EACH: usize = 3;
const HOPPERS: usize = 3;
const LONGEST_STAY: Duration = Duration::from_millis(300);

pub(super) struct Load {
    /// The stream through each address. A request through these is tried once.
    ways: Vec<Stream>,
    /// What was acknowledged through each address.
    acknowledged: RefCell<Vec<Vec<Entry>>>,
    failed_publishes: Cell<usize>,
    refused_subscriptions: Arc<AtomicUsize>,
    stopped: Cell<bool>,
}

impl Load {
    pub(super) fn new<'a>(addresses: impl IntoIterator<Item = &'a str>) -> Self {
        let refused_subscriptions = Arc::new(AtomicUsize::new(0));
        let way = |address| {
            let refused = Arc::clone(&refused_subscriptions);
            let client = client(address).retry_for(Duration::ZERO);
            let client = client.on_retry(move |error, _| {
                refused.fetch_add(error.status().is_some().into(), Ordering::Relaxed);
            });
            client.build().unwrap().stream("orders").unwrap()
        };
        let ways = Vec::from_iter(addresses.into_iter().map(way));
        Self {
            acknowledged: RefCell::new(vec![Vec::new(); ways.len()]),
            ways,
            failed_publishes: Cell::new(0),
            refused_subscriptions,
            stopped: Cell::new(false),
        }
    }

    /// Publishes and subscribes during `trouble`. Then the acknowledged batches must be numbered
    /// from 1, and be just what is stored and what each subscriber has seen.
    pub(super) async fn run(&self, trouble: impl Future<Output = ()>) {
        let writers = join_all((0..self.ways.len() * WRITERS_EACH).map(|n| self.write(n)));
        let writing = async {
            tokio::join!(writers, async {
                trouble.await;
                self.stopped.set(true);
            });
            let close = async || self.ways[0].close().await.is_ok();
            until("the stream is closed", close).await;
        };
        let reading = async {
            let hoppers = join_all((0..HOPPERS).map(|_| self.hop()));
            let (hoppers, stayers) = tokio::join!(hoppers, join_all(self.ways.iter().map(stay)));
            [hoppers, stayers].concat()
        };
        let overdue = async {
            writing.await;
            tokio::time::sleep(PATIENCE).await;
        };
        let seen = tokio::select! {
            seen = reading => seen,
            () = overdue => panic!("a subscriber has not reached the end"),
        };

        let mut log = self.acknowledged.borrow().concat();
        log.sort();
        let numbers = log.iter().map(|entry| entry.0);
        assert_eq!(numbers.zip(1..).find(|(seq, place)| seq != place), None);
        for seen in seen {
            assert_eq!(seen, log);
        }
        for way in &self.ways {
            assert_eq!(history(way).await, log);
        }
    }

    /// How many batches were acknowledged through each address.
    pub(super) fn counts(&self) -> Vec<usize> {
        self.acknowledged.borrow().iter().map(Vec::len).collect()
    }

    /// Waits until each address has acknowledged `more` batches.
    pub(super) async fn progress(&self, more: usize) {
        let before = self.counts();
        until("every node acknowledges batches", async || {
            let mut counts = self.counts().into_iter().zip(&before);
            counts.all(|(now, before)| now >= before + more)
        })
        .await;
    }

    pub(super) fn failed_publishes(&self) -> usize {
        self.failed_publishes.get()
    }

    /// How often a subscriber got an error's status, which ends an `EventSource` for good.
    pub(super) fn refused_subscriptions(&self) -> usize {
        self.refused_subscriptions.load(Ordering::Relaxed)
    }

    /// Publishes through the writer's own address, and after a failure through the next one.
    async fn write(&self, writer: usize) {
        let keys = (0..).map(|n| format!("{writer}-{n}"));
        for key in keys.take_while(|_| !self.stopped.get()) {
            let mut way = writer % self.ways.len();
            let publish = async {
                loop {
                    match self.ways[way].publish([&key]).idempotency_key(&key).await {
                        Ok(receipt) => return receipt.seq(),
                        Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
                    }
                    self.failed_publishes.update(|count| count + 1);
                    way = (way + 1) % self.ways.len();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            let seq = soon("a publish is acknowledged", publish).await;
            self.acknowledged.borrow_mut()[way].push((seq, key));
        }
    }

    /// Reads the stream to its end, a few batches through each new connection to any address.
    async fn hop(&self) -> Vec<Entry> {
        let mut seen = Vec::<Entry>::new();
        loop {
            let way = fastrand::choice(&self.ways).unwrap();
            let mut batches = way.subscribe(Start::After(seen.last().map_or(0, |last| last.0)));
            // On a slow machine, a subscriber that always left in time would never finish.
            let stay = if self.stopped.get() {
                PATIENCE
            } else {
                LONGEST_STAY
            };
            for _ in 0..fastrand::usize(1..30) {
                match tokio::time::timeout(stay, batches.next()).await {
                    Ok(Some(batch)) => seen.push(entry(&batch.unwrap())),
                    Ok(None) => return seen,
                    Err(_) => break,
                }
            }
        }
    }
}

/// Reads the stream to its end, and always reconnects to the same address.
async fn stay(way: &Stream) -> Vec<Entry> {
    let entries = way.subscribe(Start::After(0)).map_ok(|batch| entry(&batch));
    entries.try_collect().await.unwrap()
}

//! Connections that subscribe, and check what they get.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::event::micros;
use super::{Acknowledged, Connection, Endpoint, PATIENCE, Tally};
use crate::metric::percentile;
use crate::plan::Contender;

/// Few enough for every server's backlog.
pub(super) const CONNECTING_AT_ONCE: usize = 64;
const READ_BYTES: usize = 256 * 1024;
const MAX_DELAYS: usize = 2_000_000;

/// Subscribers, of which number `n` reads stream `n % streams`.
pub(crate) struct Subscribers {
    pub(super) shared: Rc<RefCell<Shared>>,
    streams: usize,
    /// Each ends only by failing.
    pub(super) tasks: JoinSet<anyhow::Error>,
}

pub(super) struct Shared {
    /// One for all, so that it stays in the processor's cache.
    buffer: Vec<u8>,
    tallies: Vec<Tally>,
    delivered: u64,
    last_delivery: Instant,
    /// In microseconds. It holds as many as were made room for, so it never grows during a run.
    delays: Vec<u32>,
}

impl Subscribers {
    /// Connects `count` subscribers to `streams`, from their start.
    pub(crate) async fn connect(to: Endpoint, count: usize, streams: &[String]) -> Result<Self> {
        let request = |n: usize| to.subscribe(&streams[n % streams.len()], 0);
        Self::connect_with(to, count, streams.len(), request).await
    }

    /// Subscribers that have no connections yet.
    pub(super) fn new(count: usize, streams: usize) -> Self {
        let shared = Shared {
            buffer: vec![0; READ_BYTES],
            tallies: (0..count).map(|_| Tally::default()).collect(),
            delivered: 0,
            last_delivery: Instant::now(),
            delays: Vec::new(),
        };
        Self {
            shared: Rc::new(RefCell::new(shared)),
            streams,
            tasks: JoinSet::new(),
        }
    }

    /// Connects each subscriber with the `request` for its number.
    pub(crate) async fn connect_with(
        to: Endpoint,
        count: usize,
        streams: usize,
        request: impl Fn(usize) -> String,
    ) -> Result<Self> {
        let mut subscribers = Self::new(count, streams);
        let shared = Rc::clone(&subscribers.shared);
        let connect = async |subscriber: usize| {
            let mut connection = Connection::open(to).await?;
            if to.contender == Contender::Nchan {
                // nginx turns Nagle's algorithm off only after a connection's first answer.
                connection.probe().await?;
            }
            let first = connection.begin(request(subscriber).as_bytes()).await?;
            shared.borrow_mut().receive(subscriber, first)?;
            anyhow::Ok((subscriber, connection.into_socket()))
        };
        let mut connected = stream::iter(0..count)
            .map(connect)
            .buffer_unordered(CONNECTING_AT_ONCE);
        while let Some((subscriber, socket)) = connected.try_next().await? {
            subscribers
                .tasks
                .spawn_local(follow(socket, subscriber, Rc::clone(&shared)));
        }
        Ok(subscribers)
    }

    /// From now on, keeps the time that each event took from its writer.
    pub(crate) fn record_delays(&self) {
        self.shared.borrow_mut().delays.reserve_exact(MAX_DELAYS);
    }

    /// Waits until all have everything that was acknowledged, and gives the time of the last delivery.
    pub(crate) async fn catch_up(&mut self, acknowledged: &Acknowledged) -> Result<Instant> {
        let each = self.shared.borrow().tallies.len() / self.streams;
        let (due, began) = (acknowledged.total() * each as u64, Instant::now());
        loop {
            if let Some(failure) = self.tasks.try_join_next() {
                return Err(failure?);
            }
            let (delivered, last) = (self.delivered(), self.shared.borrow().last_delivery);
            if delivered >= due {
                return Ok(last);
            }
            let hopeful = last.max(began).elapsed() < PATIENCE;
            ensure!(hopeful, "only {delivered} of {due} deliveries came");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Fails unless each got exactly its stream's events, and in the same order as the others.
    pub(crate) fn check(&self, acknowledged: &Acknowledged) -> Result<()> {
        let tallies = &self.shared.borrow().tallies;
        for (subscriber, tally) in tallies.iter().enumerate() {
            let stream = subscriber % self.streams;
            let complete = tally.check(acknowledged.of(stream));
            complete.with_context(|| format!("subscriber {subscriber}"))?;
            let agrees = tally.has_order_of(&tallies[stream]);
            ensure!(agrees, "subscriber {subscriber} got another order");
        }
        Ok(())
    }

    /// Closes the connections now, since Durable Streams does not stop while one is kept alive.
    pub(crate) async fn disconnect(&mut self) {
        self.tasks.shutdown().await;
    }

    pub(crate) fn delivered(&self) -> u64 {
        self.shared.borrow().delivered
    }

    /// The delay, in milliseconds, that `percent` of the deliveries stayed within.
    pub(crate) fn delay(&self, percent: usize) -> Result<f64> {
        let delay = percentile(&mut self.shared.borrow_mut().delays, percent);
        Ok(f64::from(delay.context("nothing was delivered")?) / 1000.0)
    }
}

impl Shared {
    pub(super) fn receive(&mut self, subscriber: usize, bytes: &[u8]) -> Result<()> {
        let time = Instant::now();
        let now = micros(time);
        self.tallies[subscriber].scan(bytes, |sent| {
            self.delivered += 1;
            self.last_delivery = time;
            if self.delays.len() < self.delays.capacity() {
                self.delays.push(now.wrapping_sub(sent));
            }
        })
    }
}

async fn follow(
    mut socket: TcpStream,
    subscriber: usize,
    shared: Rc<RefCell<Shared>>,
) -> anyhow::Error {
    // Unlike `try_read`, `poll_read` takes a short read for an empty socket, which saves a call.
    let mut read = |cx: &mut std::task::Context<'_>, shared: &mut Shared, buffer: &mut [u8]| {
        let mut buffer = ReadBuf::new(buffer);
        ready!(Pin::new(&mut socket).poll_read(cx, &mut buffer))?;
        Poll::Ready(match buffer.filled() {
            [] => Err(anyhow!("the server closed the connection")),
            bytes => shared.receive(subscriber, bytes),
        })
    };
    loop {
        let outcome = poll_fn(|cx| {
            let shared = &mut *shared.borrow_mut();
            let mut buffer = std::mem::take(&mut shared.buffer);
            let outcome = read(cx, shared, &mut buffer);
            shared.buffer = buffer;
            outcome
        });
        if let Err(error) = outcome.await {
            return error.context(format!("subscriber {subscriber}"));
        }
    }
}

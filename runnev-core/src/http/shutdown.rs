use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::hub::Hub;
use crate::vocabulary::timer_safe;

/// Shuts down a server and its [`Hub`] together. With the default settings this takes under 5
/// seconds.
///
/// When the signal arrives, it [drains](Hub::drain) the hub and starts the server's graceful
/// shutdown. Once the server has stopped, or its grace period is over, it
/// [shuts the hub down](Hub::shutdown).
///
/// The adapters' `serve` functions accept a `Shutdown`. For any other server, use
/// [`run`](Self::run).
#[must_use = "the server does not start or stop until `run` is awaited"]
pub struct Shutdown {
    hub: Hub,
    signal: io::Result<BoxFuture<'static, ()>>,
    grace: Duration,
    waits_for_writers: bool,
    flush_timeout: Duration,
}

impl Shutdown {
    /// Shuts down when `signal` completes. No handlers for process signals are installed.
    pub fn on(hub: &Hub, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::new(hub, Ok(signal.boxed()))
    }

    /// Shuts down on SIGTERM or Ctrl-C. On Unix the handlers are installed by this call, so a
    /// signal that arrives before the server runs still shuts it down gracefully.
    ///
    /// # Panics
    ///
    /// Panics if called outside a Tokio runtime.
    pub fn on_signals(hub: &Hub) -> Self {
        Self::new(hub, process_signals())
    }

    fn new(hub: &Hub, signal: io::Result<BoxFuture<'static, ()>>) -> Self {
        Self {
            hub: hub.clone(),
            signal,
            grace: Duration::from_secs(3),
            waits_for_writers: false,
            flush_timeout: Duration::from_millis(1500),
        }
    }

    /// Sets how long requests in progress may take to finish. The default is 3 seconds. If a client
    /// has stopped reading, the shutdown waits for the whole period.
    pub fn grace(mut self, period: Duration) -> Self {
        self.grace = period;
        self
    }

    /// Also gives running [`Writer`](crate::Writer)s the [grace period](Self::grace) to finish. By
    /// default they are closed as abandoned as soon as the server has stopped.
    pub fn wait_for_writers(mut self) -> Self {
        self.waits_for_writers = true;
        self
    }

    /// Returns the value set by [`grace`](Self::grace), for a server that has a similar setting of
    /// its own.
    pub fn grace_period(&self) -> Duration {
        self.grace
    }

    /// Sets how long the store may take, after the server has stopped, to commit the publishes that
    /// are still queued. None of them has been acknowledged. The default is 1.5 seconds.
    pub fn flush_timeout(mut self, timeout: Duration) -> Self {
        self.flush_timeout = timeout;
        self
    }

    /// Runs the server that `start` creates. `start` receives a future that completes when the
    /// server must begin its graceful shutdown. If the server stops by itself, the hub is shut down
    /// too.
    pub async fn run<S>(
        self,
        start: impl FnOnce(Pin<Box<dyn Future<Output = ()> + Send>>) -> S,
    ) -> io::Result<()>
    where
        S: IntoFuture<Output = io::Result<()>>,
    {
        let signal = self.signal?;
        let stopping = CancellationToken::new();
        let _stop_if_dropped = stopping.clone().drop_guard();
        let mut server = pin!(start(stopping.clone().cancelled_owned().boxed()).into_future());
        let served = tokio::select! {
            served = &mut server => served,
            () = signal => {
                self.hub.drain();
                stopping.cancel();
                // A server would wait for ever on a peer that has stopped reading.
                let deadline = Instant::now() + timer_safe(self.grace);
                let grace = self.grace;
                let warn = |next| tracing::warn!(?grace, "the grace period is over; {next}");
                let served = timeout_at(deadline, server).await.unwrap_or_else(|_| {
                    warn("closing the requests that are still open");
                    Ok(())
                });
                let writers = timeout_at(deadline, self.hub.writers_finished());
                if self.waits_for_writers && writers.await.is_err() {
                    warn("abandoning the writers that are still running");
                }
                let _ = timeout_at(deadline, self.hub.running.delays.wait()).await;
                served
            }
        };
        let flushed = timeout(self.flush_timeout, self.hub.shutdown()).await;
        if flushed.is_err() {
            tracing::warn!("stopping before the store has committed all unacknowledged publishes");
        }
        served
    }
}

/// The same as [`Shutdown::on_signals`].
impl From<&Hub> for Shutdown {
    fn from(hub: &Hub) -> Self {
        Self::on_signals(hub)
    }
}

opaque_debug!(Shutdown);

#[cfg(unix)]
fn process_signals() -> io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }))
}

#[cfg(not(unix))]
fn process_signals() -> io::Result<BoxFuture<'static, ()>> {
    Ok(Box::pin(async {
        if let Err(error) = tokio::signal::ctrl_c().await {
            tracing::warn!(%error, "cannot install a handler for Ctrl-C");
            std::future::pending().await
        }
    }))
}

//! The open connections: a task for each, with its timeouts and its part in a stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::refusal::MAX_REFUSALS;
use super::routes::Routes;
use super::seats::Seats;
use super::settings::Settings;
use super::socket::Socket;
use super::{http1, http2};

pub(super) const MAX_HEAD_BYTES: u16 = u16::MAX;
/// The hub's default for `max_subscriptions`.
const SUBSCRIPTIONS: usize = 100_000;
/// Unless it is set, the cap leaves room for this many connections besides subscribers.
const OTHER_CONNECTIONS: usize = 10_000;
/// For the store, the log and the connections that are being refused.
const SPARE_DESCRIPTORS: usize = 64 + MAX_REFUSALS;

pub(super) struct Connections {
    pub(super) routes: Routes,
    /// The routes for a request that there is no room for.
    pub(super) refusing: Routes,
    /// An HTTP/2 request costs about as much memory as a connection, so the cap holds for those too.
    pub(super) http2_requests: Arc<Semaphore>,
    seats: Arc<Seats>,
    pub(super) head_timeout: Duration,
    pub(super) stall_timeout: Duration,
    stop_timeout: Duration,
    stopping: CancellationToken,
    /// Says the same without a lock.
    is_stopping: AtomicBool,
    tasks: TaskTracker,
}

impl Connections {
    pub(super) fn new(routes: Routes, refusing: Routes, settings: &Settings) -> Self {
        let or_seconds =
            |set: Option<_>, default| set.map_or(Duration::from_secs(default), From::from);
        let subscriptions = settings.max_subscriptions.map_or(SUBSCRIPTIONS, From::from);
        let usual = subscriptions.saturating_add(OTHER_CONNECTIONS);
        let cap = settings.max_connections.map(usize::from);
        let requests = cap.unwrap_or(usual).min(Semaphore::MAX_PERMITS);
        Self {
            routes,
            refusing,
            http2_requests: Arc::new(Semaphore::new(requests)),
            seats: Seats::new(cap.unwrap_or_else(|| usual.min(descriptors_for_clients()))),
            // Longer than the 60 s for which proxies keep an idle connection, so that they close it.
            head_timeout: or_seconds(settings.head_timeout, 75),
            stall_timeout: or_seconds(settings.stall_timeout, 120),
            stop_timeout: or_seconds(settings.stop_timeout, 3),
            stopping: CancellationToken::new(),
            is_stopping: AtomicBool::new(false),
            tasks: TaskTracker::new(),
        }
    }

    /// Serves `stream`, or gives it back if the server is full.
    pub(super) fn spawn(self: &Arc<Self>, stream: TcpStream) -> Result<(), TcpStream> {
        let Some(taken) = self.seats.take() else {
            return Err(stream);
        };
        let (this, seat) = (Arc::clone(self), Arc::clone(&taken));
        let task = self.tasks.spawn(async move {
            let open = Socket::open(stream, this.stall_timeout, Some(Arc::clone(&seat)));
            let open = timeout(this.head_timeout, open);
            // Boxed, so that no HTTP/1 subscriber pays for the size of what it does not run.
            let open = Box::pin(this.stop_signal().run_until_cancelled_owned(open));
            let Some(Ok(Ok(socket))) = open.await else {
                return;
            };
            if socket.is_http2() {
                Box::pin(http2::serve(&this, socket, seat)).await;
            } else {
                http1::serve(&this, socket, seat).await;
            }
        });
        taken.served_by(task.abort_handle());
        Ok(())
    }

    /// Every poll locks a token, so each connection has its own.
    pub(super) fn stop_signal(&self) -> CancellationToken {
        self.stopping.child_token()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Lets the requests under way finish, but does not wait long for any client.
    pub(super) async fn close(&self) {
        self.is_stopping.store(true, SeqCst);
        self.stopping.cancel();
        self.tasks.close();
        if timeout(self.stop_timeout, self.tasks.wait()).await.is_err() {
            let connections = self.tasks.len();
            tracing::info!(connections, "cutting off the clients that are left");
        }
    }
}

/// A server that is out of descriptors cannot accept a client, even to refuse it or to close an
/// idle connection in its favour.
fn descriptors_for_clients() -> usize {
    // Asking for no more than the present limit only reads it.
    let limit = rlimit::increase_nofile_limit(0).ok().filter(|_| cfg!(unix));
    let limit = limit.and_then(|limit| limit.try_into().ok());
    let limit = limit.unwrap_or(usize::MAX);
    limit - SPARE_DESCRIPTORS.min(limit / 2)
}

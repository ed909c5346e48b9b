//! The open connections: a task for each, with its timeouts and its part in a stop.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::http2;
use super::routes::Routes;
use super::settings::Settings;
use super::socket::Socket;

pub(super) const MAX_HEAD_BYTES: u16 = u16::MAX;

pub(super) struct Connections {
    pub(super) routes: Routes,
    pub(super) head_timeout: Duration,
    pub(super) stall_timeout: Duration,
    stop_timeout: Duration,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Connections {
    pub(super) fn new(routes: Routes, settings: &Settings) -> Self {
        let or_seconds =
            |set: Option<_>, default| set.map_or(Duration::from_secs(default), From::from);
        Self {
            routes,
            // Longer than the 60 s for which proxies keep an idle connection, so that they close it.
            head_timeout: or_seconds(settings.head_timeout, 75),
            stall_timeout: or_seconds(settings.stall_timeout, 120),
            stop_timeout: or_seconds(settings.stop_timeout, 3),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn spawn(self: &Arc<Self>, stream: TcpStream) {
        let this = Arc::clone(self);
        self.tasks.spawn(async move {
            // Every poll locks the token, so each connection has its own.
            let stopping = this.stopping.child_token();
            let open = timeout(this.head_timeout, Socket::open(stream, this.stall_timeout));
            let Some(Ok(Ok(socket))) = stopping.run_until_cancelled(open).await else {
                return;
            };
            if socket.is_http2() {
                // Boxed, so that no HTTP/1 subscriber pays for its size.
                Box::pin(http2::serve(&this, socket, &stopping)).await;
            } else {
                this.serve_http1(socket, &stopping).await;
            }
        });
    }

    async fn serve_http1(&self, socket: Socket, stopping: &CancellationToken) {
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.head_timeout)
            .max_header_size(MAX_HEAD_BYTES.into())
            .serve_connection(TokioIo::new(socket), self.routes.clone());
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = stopping.cancelled() => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        if ended.err().is_none_or(|error| error.is_parse()) {
            // On a line of its own, so that hyper's buffers are freed before the wait.
            let socket = connection.into_parts().io.into_inner();
            Box::pin(socket.linger()).await;
        }
    }

    /// Lets the requests under way finish, but does not wait long for any client.
    pub(super) async fn close(&self) {
        self.stopping.cancel();
        self.tasks.close();
        if timeout(self.stop_timeout, self.tasks.wait()).await.is_err() {
            let connections = self.tasks.len();
            tracing::info!(connections, "cutting off the clients that are left");
        }
    }
}

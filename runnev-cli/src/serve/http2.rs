//! HTTP/2 without TLS, and the two timeouts that hyper leaves to its host there.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use http_body::{Body, Frame, SizeHint};
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::connection::{Connections, MAX_HEAD_BYTES};
use super::seats::Seat;
use super::socket::Socket;

/// A proxy puts many subscribers on one connection.
const MAX_REQUESTS: u32 = 1000;

tokio::task_local! {
    /// Since when the last frame of this task's answer has been waiting for the peer's window.
    static WAITING_SINCE: Cell<Option<Instant>>;
}

pub(super) async fn serve(shared: &Connections, socket: Box<Socket>, seat: Arc<Seat>) {
    let stopping = shared.stop_signal();
    let activity = Arc::new(AtomicBool::new(false));
    let requests = Requests {
        activity: Arc::downgrade(&activity),
        stall_timeout: shared.stall_timeout,
        seat,
        room: Arc::clone(&shared.http2_requests),
    };
    let service = service_fn(|request| {
        let answer = match shared.http2_requests.available_permits() {
            0 => shared.refusing.call(request),
            _ => shared.routes.call(request),
        };
        answer.map_ok(|answer| answer.map(Watched))
    });
    let mut connection = pin!(
        http2::Builder::new(requests)
            .max_concurrent_streams(MAX_REQUESTS)
            .max_header_list_size(MAX_HEAD_BYTES.into())
            .serve_connection(TokioIo::new(socket), service)
    );
    let idle = || async {
        loop {
            sleep(shared.head_timeout).await;
            if Arc::strong_count(&activity) == 1 && !activity.swap(false, Ordering::Relaxed) {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = stopping.cancelled() => {}
        () = idle() => {}
    }
    connection.as_mut().graceful_shutdown();
    // A graceful end needs the peer's help.
    tokio::select! {
        biased;
        _ = connection => {}
        () = idle() => {}
    }
}

/// Runs each request of a connection as a task, and cancels one whose answer is not being read.
#[derive(Clone)]
struct Requests {
    /// Held by each open request, and set by each that ends.
    activity: Weak<AtomicBool>,
    stall_timeout: Duration,
    seat: Arc<Seat>,
    room: Arc<Semaphore>,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Requests {
    fn execute(&self, request: F) {
        let (activity, limit) = (self.activity.upgrade(), self.stall_timeout);
        // hyper has just called the service, which refuses the request if there is no permit.
        let permit = Arc::clone(&self.room).try_acquire_owned().ok();
        let busy = self.seat.busy();
        tokio::spawn(WAITING_SINCE.scope(Cell::new(None), async move {
            tokio::select! {
                biased;
                () = request => {}
                () = stalled(limit) => tracing::debug!("dropped a client that has stopped reading"),
            }
            drop((permit, busy));
            if let Some(activity) = activity {
                activity.store(true, Ordering::Relaxed);
            }
        }));
    }
}

async fn stalled(limit: Duration) {
    loop {
        let now = Instant::now();
        let deadline = WAITING_SINCE.with(Cell::get).unwrap_or(now) + limit;
        if deadline <= now {
            break;
        }
        sleep_until(deadline).await;
    }
}

/// An answer's body. hyper asks it for the next frame only once the last is on its way.
struct Watched<B>(B);

impl<B: Body + Unpin> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.0).poll_frame(cx);
        let _ = WAITING_SINCE.try_with(|since| since.set(frame.is_ready().then(Instant::now)));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

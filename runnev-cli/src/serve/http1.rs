//! An HTTP/1 connection, which hyper serves except while an event stream waits on it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use futures_util::{FutureExt, TryFutureExt};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;

use super::connection::{Connections, MAX_HEAD_BYTES};
use super::handover::{Asked, Handover, Rest};
use super::seats::Seat;
use super::socket::Socket;
use super::streaming::Streaming;

/// Everything large is boxed, so that a waiting subscriber does not pay for its size.
pub(super) async fn serve(shared: &Connections, mut socket: Box<Socket>, seat: Arc<Seat>) {
    loop {
        let rest;
        (socket, rest) = match Box::pin(answer_requests(shared, socket, &seat)).await {
            Some(left) => left,
            None => return,
        };
        let Some(rest) = rest else { break };
        let (keeps_alive, mut streaming) = (rest.keeps_alive, Streaming::new(rest));
        // Out of its box, it is one cache miss fewer for each delivery.
        let mut near = *{ socket };
        // A stop needs no watching here: the hub drains first, which ends every event stream.
        let sent = poll_fn(|cx| streaming.poll(cx, &mut near)).await;
        if sent.is_err() {
            return;
        }
        socket = Box::new(near);
        if !keeps_alive || shared.is_stopping() {
            let _ = socket.shutdown().await;
            break;
        }
    }
    Box::pin(socket.linger()).await;
}

/// Lets hyper serve the connection until it ends, or until an event stream can be taken over.
/// `None` if it broke.
async fn answer_requests(
    shared: &Connections,
    mut socket: Box<Socket>,
    seat: &Arc<Seat>,
) -> Option<(Box<Socket>, Option<Rest>)> {
    let handover = Arc::new(Handover::default());
    socket.report_flushes_to(Some(Arc::clone(&handover)));
    let service = service_fn(|request| {
        let (busy, asked, handover) = (seat.busy(), Asked::of(&request), Arc::clone(&handover));
        let answer = shared.routes.call(request);
        answer.map_ok(move |answer| handover.lend(asked, answer.map(|body| busy.carried_by(body))))
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(shared.head_timeout)
        .max_header_size(MAX_HEAD_BYTES.into())
        .serve_connection(TokioIo::new(*{ socket }), service);
    let mut stop = pin!(shared.stop_signal().cancelled_owned().fuse());
    let mut awaits_stop = false;
    let ended = poll_fn(|cx| {
        // A request that has arrived is read first, or the stop would close its connection as idle.
        let mut polled = connection.poll_unpin(cx);
        // One poll is enough to have this task woken by the stop.
        let may_stop = polled.is_pending()
            && (!std::mem::replace(&mut awaits_stop, true) || shared.is_stopping());
        if may_stop && stop.poll_unpin(cx).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
            polled = connection.poll_unpin(cx);
        }
        match polled {
            Poll::Ready(ended) => Poll::Ready(ended.map(|()| None)),
            Poll::Pending => handover
                .take()
                .map_or(Poll::Pending, |rest| Poll::Ready(Ok(Some(rest)))),
        }
    });
    let rest = match ended.await {
        Ok(rest) => rest,
        Err(error) if error.is_parse() => None,
        Err(_) => return None,
    };
    let parts = connection.into_parts();
    let mut socket = parts.io.into_inner();
    socket.report_flushes_to(None);
    socket.put_back(&parts.read_buf);
    Some((Box::new(socket), rest))
}

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

use super::connection::Connection;
use super::refusal::write_unavailable;
use crate::frame::Frames;
use crate::hub::{Hub, Outflow};
use crate::vocabulary::{Error, ErrorKind};

/// Keeps a client that ignores `retry:` from reconnecting in a tight loop.
const UNAVAILABLE_PAUSE: Duration = Duration::from_secs(1);
/// Ends a message that was cut at any byte, under a name and an id that no client takes for its own.
const BROKEN_MESSAGE_END: &[u8] = b":\nevent: cut\nid: cut\n\n";

/// It fails only if the send budget cuts it, since an error can make a server discard frames that it
/// has not flushed.
pub(crate) struct SseBody {
    /// `None` once all that is left is in the outflow.
    connection: Option<Connection>,
    outflow: Outflow,
    /// What a client that never reconnects gets after a cut. A broken response would not do, since a
    /// proxy that speaks HTTP/1.0 passes that on as a clean end.
    if_cut: Option<Box<[u8]>>,
    /// Whether to wait for the timer before ending.
    lingers: bool,
    timer: Pin<Box<Sleep>>,
    /// When the timer fires, and whom it wakes.
    alarm: Option<(Instant, Waker)>,
}

impl SseBody {
    pub(crate) async fn open(
        mut connection: Connection,
        mut outflow: Outflow,
        is_reconnect: bool,
    ) -> Result<Self, Error> {
        outflow.push(connection.begin(is_reconnect).await?);
        let if_cut = connection.terms.if_cut_short.as_ref().map(|errors| {
            let mut frames = Frames::from(BROKEN_MESSAGE_END.to_vec());
            frames.message(None, &errors.interrupted);
            frames.bytes().into()
        });
        connection.touch(Instant::now());
        Ok(Self {
            timer: Box::pin(sleep(Duration::ZERO)),
            alarm: None,
            connection: Some(connection),
            outflow,
            if_cut,
            lingers: false,
        })
    }

    /// The body that tells a client to come back, if `error` is temporary. Any status but 200 would
    /// stop a browser permanently.
    pub(crate) fn for_trouble(
        hub: &Hub,
        error: Error,
        request_id: &str,
        has_control_events: bool,
    ) -> Result<Self, Error> {
        if error.kind().status() != 503 {
            return Err(error);
        }
        let mut frames = Frames::default();
        frames.comment("runnev");
        match error.damage() {
            Some(damage) if has_control_events => {
                frames.object(None, "damaged", serde_json::json!({"reason": damage}));
            }
            Some(damage) => frames.comment(format_args!("damaged {}", damage.code())),
            None => {}
        }
        write_unavailable(&mut frames, hub, &error, request_id);
        let mut outflow = Outflow::default();
        outflow.push(frames);
        Ok(Self {
            connection: None,
            outflow,
            if_cut: None,
            lingers: !matches!(error.kind(), ErrorKind::Draining | ErrorKind::RightsChanged),
            timer: Box::pin(sleep(UNAVAILABLE_PAUSE)),
            alarm: None,
        })
    }

    /// The next bytes, which are never empty, since that would end the response in actix-web.
    pub(crate) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let next = ready!(self.poll_uncut(cx));
        let Some(last_frames) = self.if_cut.take_if(|_| next.is_err()) else {
            return Poll::Ready(next);
        };
        self.connection = None;
        self.outflow = Outflow::default();
        Poll::Ready(Ok(Some(last_frames.into())))
    }

    fn poll_uncut(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let now = Instant::now();
        self.connection.as_ref().inspect(|it| it.touch(now));
        loop {
            if let Some(bytes) = ready!(self.outflow.poll_next(cx))? {
                return Poll::Ready(Ok(Some(bytes)));
            }
            let Some(connection) = &mut self.connection else {
                if self.lingers {
                    ready!(self.timer.poll_unpin(cx));
                }
                return Poll::Ready(Ok(None));
            };
            match connection.poll(cx, now, &mut self.outflow)? {
                Poll::Ready(true) => self.connection = None,
                Poll::Ready(false) => {}
                Poll::Pending => {
                    // The timer is touched only if it has fired or is too late. Doing so at every
                    // delivery would cost more than the one needless poll when it fires too early.
                    let wake_at = connection.wake_at(now);
                    let is_set = |(at, waker): &(Instant, Waker)| {
                        now < *at && *at <= wake_at && waker.will_wake(cx.waker())
                    };
                    if !self.alarm.as_ref().is_some_and(is_set) {
                        self.alarm = Some((wake_at, cx.waker().clone()));
                        self.timer.as_mut().reset(wake_at);
                        if unconstrained(&mut self.timer).poll_unpin(cx).is_ready() {
                            cx.waker().wake_by_ref();
                        }
                    }
                    return Poll::Pending;
                }
            }
        }
    }
}

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep};

use super::frame::{OPENING, write_comment, write_retry};
use super::live::{Live, Output};
use crate::hub::Hub;
use crate::vocabulary::ErrorKind;

/// Keeps a client that ignores `retry:` from reconnecting in a tight loop.
const UNAVAILABLE_PAUSE: Duration = Duration::from_secs(1);

pin_project! {
    /// It never fails, since an error can make a server discard frames that it has not flushed.
    /// And it never yields an empty frame, which would end the response in actix-web.
    pub(crate) struct SseBody {
        opening: Option<Bytes>,
        live: Option<Live>,
        // Whether to wait for the timer before ending.
        lingers: bool,
        #[pin]
        timer: Sleep,
    }
}

impl SseBody {
    pub(super) fn new(opening: Vec<u8>, live: Live) -> Self {
        let timer = tokio::time::sleep_until(live.keepalive_at);
        Self {
            opening: Some(opening.into()),
            live: Some(live),
            lingers: false,
            timer,
        }
    }

    /// The answer to a passing trouble. Any status but 200 would stop a browser for good.
    pub(super) fn unavailable(hub: &Hub, trouble: ErrorKind) -> Self {
        let mut out = OPENING.to_vec();
        write_comment(&mut out, format_args!("unavailable {}", trouble.code()));
        write_retry(&mut out, &hub.config().reconnect_delay);
        let lingers = trouble != ErrorKind::Draining;
        Self {
            opening: Some(out.into()),
            live: None,
            lingers,
            timer: sleep(UNAVAILABLE_PAUSE),
        }
    }
}

impl http_body::Body for SseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let mut this = self.project();
        let data = |bytes: Bytes| Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))));
        if let Some(opening) = this.opening.take() {
            return data(opening);
        }
        let Some(live) = this.live else {
            if *this.lingers {
                ready!(this.timer.poll(cx));
            }
            return Poll::Ready(None);
        };
        let now = Instant::now();
        // The host's hooks run in here. After a panic the client resumes from its last id.
        let output = catch_unwind(AssertUnwindSafe(|| live.poll_output(cx, now)));
        match output.unwrap_or_else(|_| Poll::Ready(Output::Last(after_panic(live)))) {
            Poll::Ready(Output::More(frames)) => data(frames),
            Poll::Ready(Output::Last(frames)) => {
                *this.live = None;
                data(frames.into())
            }
            Poll::Pending => {
                // A timer that is set too early costs one poll, so a busy stream leaves it be.
                let wake_at = live.wake_at(now);
                if this.timer.is_elapsed() || wake_at < this.timer.deadline() {
                    this.timer.as_mut().reset(wake_at);
                }
                if this.timer.poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
                Poll::Pending
            }
        }
    }
}

fn after_panic(live: &Live) -> Vec<u8> {
    tracing::error!(
        request_id = live.request_id,
        "a subscription's hook panicked, so its response ends"
    );
    let mut out = Vec::new();
    write_retry(&mut out, &live.reader.hub().config().reconnect_delay);
    out
}

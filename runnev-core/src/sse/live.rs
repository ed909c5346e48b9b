//! An open subscription: what to send next, and when to end.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::encoder::Encoder;
use super::frame::{KEEPALIVE, write_retry};
use crate::hub::{Reader, Seat, Step};
use crate::resume::{OnGap, Position};
use crate::vocabulary::{End, Gap, GapReason, Item, MAX_SEQ, Timestamp, UnauthorizedReason};

pub(crate) type Signal = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(super) enum Output {
    More(Bytes),
    Last(Vec<u8>),
}

pub(super) struct Live {
    pub(super) reader: Reader,
    pub(super) encoder: Encoder,
    pub(super) seat: Seat,
    pub(super) request_id: Box<str>,
    pub(super) on_gap: OnGap,
    pub(super) heartbeat: bool,
    pub(super) wants_position: bool,
    pub(super) revocations: Vec<Signal>,
    pub(super) expires_at: Option<Timestamp>,
    pub(super) ends_at: Option<Instant>,
    pub(super) keepalive_at: Instant,
}

impl Live {
    /// When this is pending, the caller must poll it again by [`Live::wake_at`].
    pub(super) fn poll_output(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<Output> {
        if let Some(last) = self.interruption(cx, now) {
            return Poll::Ready(Output::Last(last));
        }
        let output = match self.reader.poll_step(cx) {
            Poll::Ready(Step::Batches(piece)) => {
                let frames = self.encoder.batches(&self.reader, &piece);
                (!frames.is_empty())
                    .then_some(Output::More(frames))
                    .or_else(|| again(cx))
            }
            Poll::Ready(Step::Gap(gap)) => Some(self.gap(gap)),
            Poll::Ready(Step::End(end)) => Some(Output::Last(self.end(end))),
            // Subscribers sit out an outage on keepalives.
            Poll::Ready(Step::Failed(_)) => again(cx),
            // A drain that began since the check above may have found no waker to wake.
            Poll::Pending if self.reader.hub().is_draining() => again(cx),
            Poll::Pending => None,
        };
        match output.or_else(|| (now >= self.keepalive_at).then(|| self.keepalive())) {
            Some(output) => {
                self.keepalive_at = now + self.reader.hub().config().keepalive;
                Poll::Ready(output)
            }
            None => Poll::Pending,
        }
    }

    pub(super) fn wake_at(&self, now: Instant) -> Instant {
        let hub = self.reader.hub();
        let expiry = self
            .expires_at
            .map(|at| now + at.since(hub.now()).min(hub.config().keepalive));
        [expiry, self.ends_at]
            .into_iter()
            .flatten()
            .fold(self.keepalive_at, Instant::min)
    }

    /// The last frames, if the response must end for a reason that is not the stream's.
    fn interruption(&mut self, cx: &mut Context<'_>, now: Instant) -> Option<Vec<u8>> {
        let hub = self.reader.hub();
        let unauthorized = if self.expires_at.is_some_and(|at| at <= hub.now()) {
            Some(UnauthorizedReason::Expired)
        } else {
            let is_revoked = self
                .revocations
                .iter_mut()
                .any(|signal| signal.poll_unpin(cx).is_ready());
            is_revoked.then_some(UnauthorizedReason::Revoked)
        };
        let is_sent_away = !self.seat.keep(now) || hub.is_draining();
        if unauthorized.is_none() && !is_sent_away && self.ends_at.is_none_or(|at| now < at) {
            return None;
        }
        let mut out = Vec::new();
        if let Some(reason) = unauthorized {
            self.encoder
                .control(&mut out, &Item::Unauthorized(reason), None);
            return Some(out);
        }
        if self.encoder.is_id_behind() {
            self.write_position(&mut out);
        }
        if is_sent_away {
            write_retry(&mut out, &self.reader.hub().config().reconnect_delay);
        }
        Some(out)
    }

    fn gap(&mut self, gap: Gap) -> Output {
        tracing::debug!(
            request_id = self.request_id,
            ?gap,
            "a subscription met a gap"
        );
        let mut out = Vec::new();
        if self.on_gap == OnGap::Fail {
            // Without an id the client comes back with its old one, and is refused.
            // But a log that began anew may reach that id meanwhile, so a client that cannot be
            // told gets one that stays ahead.
            let is_unsaid = gap.reason == GapReason::Ahead && !self.encoder.has_control_events();
            let id = is_unsaid.then_some(Position::after(MAX_SEQ));
            self.encoder.control(&mut out, &Item::Gap(gap), id);
            return Output::Last(out);
        }
        self.encoder
            .control(&mut out, &Item::Gap(gap), Some(self.reader.position()));
        Output::More(out.into())
    }

    fn end(&mut self, end: End) -> Vec<u8> {
        // Where the end goes unsaid, its id must not carry the client past deleted batches.
        let id = if self.encoder.has_control_events() {
            Some(Position::after(end.cursor))
        } else {
            // A client without any id would come back for ever, and never get its 204.
            Some(self.reader.position()).filter(|_| self.encoder.owes_id())
        };
        let mut out = Vec::new();
        // Or what a filter has passed over would look like batches that the deletion took.
        if self.wants_position && self.encoder.has_control_events() && self.encoder.is_id_behind() {
            self.write_position(&mut out);
        }
        self.encoder.control(&mut out, &Item::End(end), id);
        out
    }

    fn keepalive(&mut self) -> Output {
        if !self.heartbeat && !self.encoder.is_id_behind() {
            return Output::More(Bytes::from_static(KEEPALIVE));
        }
        let mut out = Vec::new();
        self.write_position(&mut out);
        Output::More(out.into())
    }

    pub(super) fn write_position(&mut self, out: &mut Vec<u8>) {
        let position = self.reader.position();
        self.encoder
            .control(out, &Item::Position(position.cursor()), Some(position));
    }
}

/// Nothing to send yet, but more to do: comes back after other tasks have had their turn.
fn again(cx: &Context<'_>) -> Option<Output> {
    cx.waker().wake_by_ref();
    None
}

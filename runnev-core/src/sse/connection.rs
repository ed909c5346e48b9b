//! An open event stream: it sends what its followers give, keeps the line alive, and knows every
//! reason to end that is not a stream's own.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use smallvec::SmallVec;
use tokio::time::Instant;

use super::follower::Follower;
use super::multiplex::Multiplex;
use super::output::{Output, Stop};
use super::refusal::{QUICK_RETRY, report_refusal, write_unavailable};
use crate::frame::{Frames, Message};
use crate::hub::{Hub, Lease, Outflow, Parcel};
use crate::vocabulary::{EndReason, Error, ErrorKind, Timestamp, UnauthorizedReason};

/// One write gathers the frames of many entries until it has this many bytes.
const WRITE_BYTES: usize = 32 << 10;

/// Whose connection it is, and what ends their right to it.
#[derive(Default)]
pub(crate) struct Terms {
    pub(crate) request_id: Arc<str>,
    pub(crate) revocations: SmallVec<[BoxFuture<'static, ()>; 1]>,
    pub(crate) expires_at: Option<Timestamp>,
    /// When the client must come back, so that its login is checked again.
    pub(crate) recheck_at: Option<Instant>,
    /// Whether the client is let in again right after a revocation, if its login still holds.
    pub(crate) has_user: bool,
    pub(crate) heartbeat: bool,
    pub(crate) if_cut_short: Option<Box<CutShort>>,
}

/// For a client that never reconnects: the last message of a response that is cut short.
pub(crate) struct CutShort {
    /// The response ends before the stream does, so another request may get the rest.
    pub(crate) interrupted: Message,
    /// The stream was abandoned or deleted, so there is no more to get.
    pub(crate) unfinished: Message,
}

#[expect(
    clippy::large_enum_variant,
    reason = "most connections have one stream, so a box would only add to them"
)]
pub(crate) enum Followers {
    One(Follower),
    Many(Box<Multiplex>),
}

impl Followers {
    /// Those that have not stopped, each with its entry's index.
    fn all(&mut self) -> impl Iterator<Item = (usize, &mut Follower)> {
        let (one, many) = match self {
            Self::One(follower) => (Some((0, follower)), None),
            Self::Many(many) => (None, Some(many.entries.iter_mut())),
        };
        let many = many.into_iter().flatten();
        (one.into_iter()).chain(many.filter_map(|it| Some((it.index, it.follower.as_deref_mut()?))))
    }
}

pub(crate) struct Connection {
    hub: Hub,
    /// One for each follower, and the spare ones.
    slots: Lease,
    /// The slots that large filters have taken.
    spare_slots: usize,
    pub(super) terms: Terms,
    followers: Followers,
    /// What is sent before any follower is polled again, each with its entry's index.
    pending: VecDeque<(usize, Output)>,
    /// The response ends with these, after what is pending.
    closing: Option<Box<Frames>>,
    ends_at: Option<Instant>,
    keepalive_at: Instant,
    /// When many entries' positions are next sent. That cannot be left to keepalives, since one busy
    /// entry keeps the connection from ever being silent.
    progress_at: Instant,
}

impl Connection {
    pub(crate) fn new(hub: Hub, slots: Lease, terms: Terms, mut followers: Followers) -> Self {
        let keepalive_at = Instant::now() + hub.config().keepalive;
        let pending = match &mut followers {
            Followers::One(_) => VecDeque::new(),
            Followers::Many(many) => std::mem::take(&mut many.refused).into(),
        };
        let spare_slots = followers.all().map(|(_, it)| it.spare_slots).sum();
        let ends_at = followers.all().map(|(_, it)| it.ends_at).min();
        Self {
            hub,
            slots,
            spare_slots,
            terms,
            followers,
            pending,
            closing: None,
            ends_at,
            keepalive_at,
            progress_at: keepalive_at,
        }
    }

    /// The response's first bytes. A lone stream's start is checked first, so that its refusal can
    /// have a status of its own.
    pub(super) async fn begin(&mut self, is_reconnect: bool) -> Result<Vec<u8>, Error> {
        let mut opening = Frames::default();
        opening.comment("runnev");
        // A browser keeps the last delay that it was given, which may have been the quick one.
        if is_reconnect && self.terms.has_user {
            opening.retry(&self.hub.config().reconnect_delay);
        }
        let Followers::One(follower) = &mut self.followers else {
            return Ok(opening.bytes().to_vec());
        };
        let first = poll_fn(|cx| follower.poll(cx)).await;
        match first.stop {
            Some(Stop::Refused(error) | Stop::Trouble(error)) => Err(error),
            _ => Ok([opening.bytes(), first.parcel.open()?.bytes()].concat()),
        }
    }

    /// Notes that the client is reading.
    pub(super) fn touch(&self, now: Instant) {
        self.slots.touch(now);
    }

    /// Queues the next bytes, and says whether they are the last. When it is pending, the caller must
    /// poll it again by [`Connection::wake_at`].
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        outflow: &mut Outflow,
    ) -> Poll<Result<bool, Error>> {
        if self.pending.is_empty() && self.closing.is_none() {
            self.check_terms(cx, now);
        }
        let mut out = Vec::new();
        while outflow.is_empty()
            && out.len() < WRITE_BYTES
            && let Some((index, output)) = self.next_output(cx)
        {
            self.send(index, output, &mut out, outflow)?;
        }
        outflow.push_own(out, self.hub.send_budget(), self.slots.owner());
        if let Some(closing) = self.closing.take_if(|_| self.pending.is_empty()) {
            outflow.push(*closing);
            return Poll::Ready(Ok(true));
        }
        if outflow.is_empty() {
            if now < self.keepalive_at {
                return Poll::Pending;
            }
            self.keep_alive(outflow);
        } else if now >= self.progress_at && matches!(self.followers, Followers::Many(_)) {
            self.progress_at = now + self.hub.config().keepalive;
            self.for_each(|follower| follower.progress(false));
        }
        self.keepalive_at = now + self.hub.config().keepalive;
        Poll::Ready(Ok(false))
    }

    pub(super) fn wake_at(&self, now: Instant) -> Instant {
        let until = |at: Timestamp| at.since(self.hub.now()).min(self.hub.config().keepalive);
        let expiry = self.terms.expires_at.map(|at| now + until(at));
        let ends = [expiry, self.terms.recheck_at, self.ends_at];
        ends.into_iter()
            .flatten()
            .fold(self.keepalive_at, Instant::min)
    }

    fn next_output(&mut self, cx: &mut Context<'_>) -> Option<(usize, Output)> {
        if !self.pending.is_empty() || self.closing.is_some() {
            return self.pending.pop_front();
        }
        let polled = match &mut self.followers {
            Followers::One(follower) => follower.poll(cx).map(|output| Some((0, output))),
            Followers::Many(many) => {
                let polled = many.entries.poll_next_unpin(cx);
                let needed = many.entries.len() + self.spare_slots;
                if needed < self.slots.amount() {
                    self.slots.set(needed);
                }
                polled
            }
        };
        match polled {
            Poll::Ready(Some(output)) => return Some(output),
            Poll::Ready(None) => self.close(Frames::default(), None),
            Poll::Pending => {}
        }
        None
    }

    fn send(
        &mut self,
        index: usize,
        mut output: Output,
        out: &mut Vec<u8>,
        outflow: &mut Outflow,
    ) -> Result<(), Error> {
        let Followers::Many(many) = &mut self.followers else {
            let bytes = output.parcel.open()?.tail(output.first);
            outflow.push_parcel(output.parcel, bytes);
            output.stop.into_iter().for_each(|stop| self.stop(stop));
            return Ok(());
        };
        if let Some(Stop::Refused(error)) = &output.stop {
            report_refusal(error, &self.terms.request_id);
        }
        let view = output.parcel.open()?;
        let count = view.list().len();
        // Labels and ids can be many times the size of the frames, so they are added bit by bit.
        let may_pause = matches!(output.parcel, Parcel::Large(_));
        // Growing it frame by frame would copy everything several times.
        out.reserve((view.tail(output.first).len() * 5 / 4).min(WRITE_BYTES * 9 / 8));
        for frame in output.first..count {
            if may_pause && (out.len() >= WRITE_BYTES || !outflow.is_empty()) {
                output.first = frame;
                self.pending.push_front((index, output));
                return Ok(());
            }
            let stop = output.stop.as_ref().filter(|_| frame + 1 == count);
            many.write(out, (index, stop), (&view, frame), &mut |out, data| {
                let before = std::mem::take(out);
                outflow.push_own(before, self.hub.send_budget(), self.slots.owner());
                outflow.push_parcel(output.parcel.clone(), data);
            });
        }
        if let Some(stop @ Stop::Trouble(_)) = output.stop {
            self.stop(stop);
        }
        Ok(())
    }

    fn stop(&mut self, stop: Stop) {
        let mut frames = Frames::default();
        match stop {
            Stop::Ended(reason) => return self.close(frames, Some(reason)),
            Stop::Trouble(error) | Stop::Refused(error) => {
                write_unavailable(&mut frames, &self.hub, &error, &self.terms.request_id);
            }
            Stop::AtGap | Stop::Reload(_) => {}
        }
        self.close(frames, None);
    }

    /// Ends the response, with the application's error unless it has carried a whole stream.
    fn close(&mut self, mut frames: Frames, reason: Option<EndReason>) {
        match (&self.terms.if_cut_short, reason) {
            (None, _) | (_, Some(EndReason::Closed)) => {}
            (Some(errors), Some(_)) => frames.message(None, &errors.unfinished),
            (Some(errors), None) => frames.message(None, &errors.interrupted),
        }
        self.closing.get_or_insert(Box::new(frames));
    }

    /// Begins to close if there is a reason that is not a stream's.
    fn check_terms(&mut self, cx: &mut Context<'_>, now: Instant) {
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        // The slots' waker is also woken by a drain, so it must be set before that is checked.
        let is_evicted = self.slots.poll_revoked(cx).is_ready();
        let mut frames = Frames::default();
        if let Some(reason) = self.lapse(cx) {
            self.for_each(|follower| Some(follower.unauthorized(reason)));
            if matches!(self.followers, Followers::Many(_)) {
                frames.object(None, "unauthorized", serde_json::json!({"reason": reason}));
            }
            if self.terms.has_user && reason == UnauthorizedReason::Revoked {
                frames.retry(&QUICK_RETRY);
            }
            return self.close(frames, None);
        }
        if is_due(self.terms.recheck_at) {
            let error = Error::new(ErrorKind::RightsChanged, "the login must be checked again");
            write_unavailable(&mut frames, &self.hub, &error, &self.terms.request_id);
        } else if is_evicted || self.hub.is_draining() {
            frames.retry(&self.hub.config().reconnect_delay);
        } else if !is_due(self.ends_at) {
            return;
        }
        self.for_each(|follower| follower.progress(false));
        self.close(frames, None);
    }

    fn lapse(&mut self, cx: &mut Context<'_>) -> Option<UnauthorizedReason> {
        if self.terms.expires_at.is_some_and(|at| at <= self.hub.now()) {
            return Some(UnauthorizedReason::Expired);
        }
        let mut revocations = self.terms.revocations.iter_mut();
        let is_revoked = revocations.any(|signal| signal.poll_unpin(cx).is_ready());
        is_revoked.then_some(UnauthorizedReason::Revoked)
    }

    fn keep_alive(&mut self, outflow: &mut Outflow) {
        let is_single = matches!(self.followers, Followers::One(_));
        let heartbeat = self.terms.heartbeat;
        self.for_each(|follower| follower.progress(heartbeat && is_single));
        let mut frames = Frames::default();
        if heartbeat && !is_single {
            frames.object(None, "heartbeat", "{}");
        } else if self.pending.is_empty() {
            frames.comment("keepalive");
        }
        outflow.push(frames);
    }

    /// Sends what `output` gives for each follower.
    fn for_each(&mut self, mut output: impl FnMut(&mut Follower) -> Option<Output>) {
        let outputs = (self.followers.all()).filter_map(|(index, it)| Some((index, output(it)?)));
        self.pending.extend(outputs);
    }
}

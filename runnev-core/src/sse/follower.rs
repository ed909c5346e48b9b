//! Follows one stream for a client, and turns a reader's steps into frames.
//!
//! A server stops polling a body whose client has stopped reading, so a body must hold nothing that
//! others need. A follower therefore does only cheap steps itself. A read of the store, a long or
//! costly delivery, and a snapshot are each a job: a task that passes the gate, and leaves its result
//! in the send budget, where it can be revoked.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

use super::encoder::{Encoder, always_ahead};
use super::options::{OnEnd, Options, RequestContext};
use super::output::{Output, Stop};
use super::snapshot::{self, Basis, Taken};
use crate::frame::Frames;
use crate::hub::{Check, QUANTUM, Reader, Step, Stream, detach, stored};
use crate::resume::{Origin, Position};
use crate::vocabulary::{End, Error, GapReason, Item, Seq, UnauthorizedReason, timer_safe};

/// Every publish renews every follower's allowance. So encoding that no other follower has done counts
/// this many times, and is left to the gate unless it takes less time than a job would.
const OWN_WORK_FACTOR: usize = 16;

/// Bounds the jobs of one connection with many streams, since each result waits until it is sent.
/// Each [`Lane`] has its own, so that neither a backlog nor a slow hook delays live batches.
pub(super) type Lanes = [Arc<Semaphore>; 3];

#[derive(Clone, Copy)]
enum Lane {
    Live,
    Replay,
    Snapshot,
}

/// How a follower's request was decided.
pub(crate) struct Opening<'a> {
    pub(crate) origin: Origin,
    /// Whether a route with a snapshot may go on from the client's own position.
    pub(crate) may_resume: bool,
    pub(crate) is_labelled: bool,
    /// Whether the client takes any end of the response for the end of the stream.
    pub(crate) never_reconnects: bool,
    pub(crate) context: &'a RequestContext,
}

pub(crate) struct Follower {
    stream: Stream,
    encoder: Arc<Encoder>,
    /// `None` while a job has it.
    reader: Option<Reader>,
    /// Where the reader stood when a job took it.
    position: Position,
    job: Option<Job>,
    pub(super) lanes: Option<Arc<Lanes>>,
    /// It is kept until the follower has nothing more to send, or needs another job.
    permit: Option<OwnedSemaphorePermit>,
    /// The cost of the steps that it may still take without a turn at the gate.
    allowance: usize,
    snapshots: Option<Box<Snapshots>>,
    /// Whether its start has yet to be checked against the log.
    is_starting: bool,
    begins_with_position: bool,
    /// Whether the client asked for its position, at the start and before the end.
    wants_position: bool,
    never_reconnects: bool,
    /// Whether the reader has moved on since the last id that the client was sent.
    is_id_behind: bool,
    has_sent_id: bool,
    /// When it wants the connection to end.
    pub(super) ends_at: Instant,
    pub(super) spare_slots: usize,
    on_end: OnEnd,
}

type Job = BoxFuture<'static, (Option<OwnedSemaphorePermit>, Result<Done, Error>)>;

enum Done {
    Checked(Reader, Result<Check, Error>),
    Stepped(Reader, Step<Output>),
    Snapshot(Result<Taken, Error>),
}

struct Snapshots {
    source: snapshot::Source,
    resume_within: Duration,
    /// If one has to be sent before anything else: the batch that it must include.
    due: Option<Seq>,
    basis: Basis,
    /// Runs after a failure.
    pause: Option<Pin<Box<Sleep>>>,
}

impl Follower {
    pub(crate) fn new(mut options: Options, reader: Reader, opening: Opening<'_>) -> Self {
        let encoder = Encoder::new(&mut options, opening.is_labelled, opening.context);
        let lifetime = options
            .policy
            .max_lifetime
            .unwrap_or(Duration::MAX)
            .min(options.max_lifetime);
        let may_resume = opening.may_resume && !options.resume_within.is_zero();
        let snapshots = options.snapshot.map(|hook| Snapshots {
            source: snapshot::Source {
                hook,
                max_bytes: options.max_snapshot_bytes,
                context: opening.context.clone(),
            },
            resume_within: options.resume_within,
            due: (!may_resume).then_some(0),
            basis: Basis::default(),
            pause: None,
        });
        Self {
            stream: options.stream,
            encoder: Arc::new(encoder),
            position: reader.position(),
            reader: Some(reader),
            job: None,
            lanes: None,
            permit: None,
            allowance: QUANTUM / if opening.is_labelled { 32 } else { 1 },
            snapshots: snapshots.map(Box::new),
            is_starting: true,
            begins_with_position: options.position || opening.origin.is_chosen_by_server(),
            wants_position: options.position,
            never_reconnects: opening.never_reconnects,
            // A browser that was cut off before a checked id gets one with the next keepalive.
            is_id_behind: matches!(opening.origin, Origin::Id(id) if id.is_unchecked()),
            has_sent_id: false,
            ends_at: Instant::now() + timer_safe(lifetime),
            spare_slots: options.spare_slots,
            on_end: options.on_end,
        }
    }

    /// Where the client stands, unless it has to get a snapshot first.
    pub(crate) fn position(&self) -> Option<Position> {
        let position = self.reader.as_ref().map_or(self.position, Reader::position);
        let is_due = self.snapshots.as_ref().is_some_and(|it| it.due.is_some());
        (!is_due).then_some(position)
    }

    /// The next frames. The first output comes as soon as the start is checked, and may have none.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Output> {
        loop {
            let coop = ready!(tokio::task::coop::poll_proceed(cx));
            let was_starting = self.is_starting;
            let polled = self.poll_once(cx);
            if polled.is_pending() {
                self.permit = None;
            }
            let output = ready!(polled);
            coop.made_progress();
            let Some(mut output) = output else { continue };
            if let Some(last_id) = output.last_id {
                self.has_sent_id = true;
                self.is_id_behind = output.reached.is_some_and(|it| it != last_id);
            }
            if let (Some(Stop::Reload(seq)), Some(snapshots)) = (&output.stop, &mut self.snapshots)
            {
                snapshots.due = Some(*seq);
                output.stop = None;
            }
            if was_starting || output.stop.is_some() || output.bytes > 0 {
                return Poll::Ready(output);
            }
        }
    }

    /// `None` if it has to be called again.
    fn poll_once(&mut self, cx: &mut Context<'_>) -> Poll<Option<Output>> {
        if let Some(job) = &mut self.job {
            let (permit, done) = ready!(job.poll_unpin(cx));
            self.job = None;
            self.permit = permit;
            self.allowance = QUANTUM;
            return Poll::Ready(match done {
                Ok(done) => self.finish(done),
                Err(error) => Some(self.write(|_, _| Err(Stop::Trouble(error)))),
            });
        }
        // No batch tells of an erase, so only a new snapshot takes the events off a page.
        if let (Some(snapshots), Some(reader)) = (&mut self.snapshots, &self.reader)
            && (snapshots.basis.erases)
                .is_some_and(|it| it < stored::erases(&reader.stream.state()))
        {
            snapshots.due.get_or_insert(0);
        }
        if let Some(snapshots) = &mut self.snapshots
            && let Some(seq) = snapshots.due
        {
            if std::mem::take(&mut self.is_starting) {
                return Poll::Ready(Some(self.write(|_, _| Ok(()))));
            }
            if let Some(pause) = &mut snapshots.pause {
                ready!(pause.poll_unpin(cx));
            }
            let source = snapshots.source.clone();
            self.start_job(Lane::Snapshot, async move |stream, encoder| {
                Done::Snapshot(source.take(&stream, encoder, seq).await)
            });
            return Poll::Ready(None);
        }
        let Some(reader) = &mut self.reader else {
            return Poll::Pending;
        };
        if self.is_starting {
            if let Some(check) = reader.check_with(None) {
                return Poll::Ready(Some(self.begin(Ok(check))));
            }
        } else if let Some(step) = ready!(reader.poll_step(cx)) {
            let delivery = match step.into_batches() {
                Ok(delivery) => delivery,
                Err(Step::Idle) => {
                    self.allowance = QUANTUM;
                    return Poll::Pending;
                }
                Err(step) => return Poll::Ready(self.take(step)),
            };
            let hub = self.stream.hub();
            let plan = self.encoder.plan(&delivery, hub.config().events.count);
            let cost = plan.cost * plan.shared.as_ref().map_or(OWN_WORK_FACTOR, |_| 1);
            let owner = || self.stream.owner();
            if cost <= self.allowance && (hub.send_budget()).has_room(owner, plan.bytes) {
                self.allowance -= cost;
                let encoded = self.encoder.encode(&delivery, plan, &reader.cache);
                let output = encoded.hold(&self.stream);
                return Poll::Ready(self.take(Step::Batches(output)));
            }
        }
        self.hand_over_reader();
        Poll::Ready(None)
    }

    fn hand_over_reader(&mut self) {
        let Some(mut reader) = self.reader.take() else {
            return;
        };
        self.position = reader.position();
        let lane = match reader.is_live {
            true => Lane::Live,
            false => Lane::Replay,
        };
        let is_starting = self.is_starting;
        self.start_job(lane, async move |stream, encoder| {
            if is_starting {
                let check = reader.check().await;
                return Done::Checked(reader, check);
            }
            let step = encode_next(&mut reader, &stream, encoder).await;
            Done::Stepped(reader, step.unwrap_or_else(Step::Failed))
        });
    }

    fn start_job<F>(
        &mut self,
        lane: Lane,
        work: impl FnOnce(Stream, Arc<Encoder>) -> F + Send + 'static,
    ) where
        F: Future<Output = Done> + Send + 'static,
    {
        self.permit = None;
        let lane = (self.lanes.as_ref()).map(|lanes| Arc::clone(&lanes[lane as usize]));
        let stream = self.stream.clone();
        let encoder = Arc::clone(&self.encoder);
        self.job = Some(Box::pin(async move {
            let permit = OptionFuture::from(lane.map(Semaphore::acquire_owned)).await;
            let task = detach(work(stream, encoder).map(Ok));
            (permit.and_then(Result::ok), task.await)
        }));
    }

    fn finish(&mut self, done: Done) -> Option<Output> {
        match done {
            Done::Checked(reader, check) => {
                self.reader = Some(reader);
                Some(self.begin(check))
            }
            Done::Stepped(reader, step) => {
                let is_outdated = self.reader.insert(reader).is_last_step_outdated();
                match &step {
                    // The frames waited so long that they were revoked, or that events were erased.
                    Step::Batches(it) if is_outdated || it.parcel.open().is_err() => {
                        // A mapping may remember what it has sent.
                        let snapshots = self.snapshots.as_mut()?;
                        snapshots.due = self.encoder.has_mapping().then_some(0);
                        None
                    }
                    _ => self.take(step),
                }
            }
            Done::Snapshot(Ok((reader, output, basis))) => {
                let snapshots = self.snapshots.as_mut()?;
                output.parcel.open().ok()?;
                snapshots.due = None;
                snapshots.basis = basis;
                self.reader = Some(reader);
                Some(output)
            }
            Done::Snapshot(Err(error)) if self.lanes.is_some() => {
                // Ending the connection would punish its other streams, again and again.
                let delay = &self.stream.hub().config().reconnect_delay;
                let millis = delay.start().as_millis()..=delay.end().as_millis();
                let pause = Duration::from_millis(fastrand::u128(millis) as u64);
                self.snapshots.as_mut()?.pause = Some(Box::pin(sleep(pause)));
                let data = serde_json::json!({"code": error.kind().code()});
                Some(self.write(|_, frames| {
                    frames.object(None, "unavailable", data);
                    Ok(())
                }))
            }
            Done::Snapshot(Err(error)) => Some(self.write(|_, _| Err(Stop::Trouble(error)))),
        }
    }

    /// Writes the stream's first frame, if it has one, or refuses a start that has a gap.
    fn begin(&mut self, check: Result<Check, Error>) -> Output {
        self.is_starting = false;
        let gap = self.reader.as_mut().and_then(Reader::take_gap);
        self.write(|this, frames| {
            let check = check.map_err(Stop::Trouble)?;
            if let Some(snapshots) = &this.snapshots {
                // Old events can show what is no longer public, and can be larger than the state.
                let is_recent = match check {
                    Check::UpToDate => true,
                    Check::Behind(ts) => {
                        this.stream.hub().now().since(ts) <= snapshots.resume_within
                    }
                    Check::Unknown => false,
                };
                if !is_recent {
                    return Err(Stop::Reload(0));
                }
            }
            let Some(gap) = gap else {
                return this.write_position(frames, this.begins_with_position);
            };
            if let Some(on_gap) = this.encoder.on_gap {
                on_gap.check(Some(&gap)).map_err(Stop::Refused)?;
            }
            let position = gap.checkpoint().into();
            this.encoder.gap(frames, gap, position, 0)
        })
    }

    fn take(&mut self, step: Step<Output>) -> Option<Output> {
        let reader = self.reader.as_mut()?;
        let position = reader.position();
        Some(match step {
            Step::Batches(output) => {
                reader.advance(output.reached?);
                self.is_id_behind = true;
                output
            }
            Step::Gap(gap) => self.write(|this, frames| {
                let is_rejected = gap.reason == GapReason::Rejected;
                let seq = if is_rejected { gap.resumed_after } else { 0 };
                this.encoder.gap(frames, gap, position, seq)
            }),
            Step::End(end) => self.write(|this, frames| this.write_end(frames, end, position)),
            // This client understands no `damaged` event, and would wait forever.
            Step::Damaged(error) if self.never_reconnects => {
                self.write(|_, _| Err(Stop::Trouble(error)))
            }
            Step::Damaged(error) => {
                let item = Item::Damaged(error.damage()?);
                self.write(|this, frames| this.encoder.control(frames, &item, position, false))
            }
            // The reader tries again after a pause, and the client gets keepalives meanwhile.
            Step::Idle | Step::Failed(_) => return None,
        })
    }

    fn write_end(&self, frames: &mut Frames, end: End, position: Position) -> Result<(), Stop> {
        let reason = end.reason;
        if self.encoder.has_control_events {
            // Without its position, a client would take the batches that its filter skipped for
            // batches that the deletion took.
            self.write_position(frames, self.wants_position && self.is_id_behind)?;
            let is_there = position.seq() == end.cursor && !position.is_inside_batch();
            let head = Some(position).filter(|_| is_there);
            let head = head.unwrap_or(Position::after(end.cursor));
            self.encoder.control(frames, &Item::End(end), head, true)?;
        } else {
            // This client gets no `end` event, so the head as an id would move it past deleted
            // batches in silence. It still needs some id: only a request with one is answered 204.
            let has_id = self.is_id_behind || !self.has_sent_id;
            (self.encoder).control(frames, &Item::End(end), position, has_id)?;
        }
        Err(Stop::Ended(reason))
    }

    fn write_position(&self, frames: &mut Frames, is_wanted: bool) -> Result<(), Stop> {
        // With a position before all that its state may include, a client would resume unchecked.
        let includes = self.snapshots.as_ref().map_or(0, |it| it.basis.includes);
        match self.position().filter(|it| it.seq() >= includes) {
            Some(at) if is_wanted && !self.is_starting => {
                (self.encoder).control(frames, &Item::Position(at.cursor()), at, true)
            }
            _ => Ok(()),
        }
    }

    /// The position, if a filter has skipped batches since the client was last told, or `always`.
    pub(super) fn progress(&mut self, always: bool) -> Option<Output> {
        let is_wanted = always || self.is_id_behind;
        let output =
            is_wanted.then(|| self.write(|this, frames| this.write_position(frames, true)))?;
        self.is_id_behind &= output.last_id.is_none();
        self.has_sent_id |= output.last_id.is_some();
        Some(output).filter(|it| it.stop.is_some() || it.bytes > 0)
    }

    /// The last frames for a client whose credential has lapsed.
    pub(super) fn unauthorized(&mut self, reason: UnauthorizedReason) -> Output {
        self.on_end.reason = Some(reason);
        self.write(|this, frames| {
            // A state that was loaded under rights that have been revoked must not be resumed.
            if this.snapshots.is_some() && reason == UnauthorizedReason::Revoked {
                frames.id(always_ahead());
            }
            match this.lanes {
                Some(_) => Ok(()),
                None => (this.encoder).control(
                    frames,
                    &Item::Unauthorized(reason),
                    this.position,
                    false,
                ),
            }
        })
    }

    fn write(&self, write: impl FnOnce(&Self, &mut Frames) -> Result<(), Stop>) -> Output {
        let mut frames = Frames::default();
        let stop = write(self, &mut frames).err();
        Output::of(frames, stop).hold(&self.stream)
    }
}

/// Reads and encodes the next delivery, once there is room for it.
async fn encode_next(
    reader: &mut Reader,
    stream: &Stream,
    encoder: Arc<Encoder>,
) -> Result<Step<Output>, Error> {
    let mut room = stream.hub().send_budget().reserve(stream.owner());
    let max_events = stream.hub().config().events.count;
    loop {
        let (delivery, mut turn) = match reader.next().await.into_batches() {
            Ok(batches) => batches,
            Err(step) => return Ok(step),
        };
        let plan = encoder.plan(&delivery, max_events);
        let bytes = plan.bytes;
        if !room.try_grow(bytes) {
            drop((delivery, turn, plan));
            room.grow(bytes).await?;
            continue;
        }
        // The turn also pays for the allowance that follows it.
        turn.charge(QUANTUM + plan.shared.as_ref().map_or(0, |_| plan.cost));
        let cost = plan.shared.as_ref().map_or(plan.cost, |_| 0);
        let cache = Arc::clone(&reader.cache);
        let encode = move || {
            // A costly one may have waited for a thread, behind a job that made the same frames or an index.
            let plan = if cost > QUANTUM {
                encoder.plan(&delivery, max_events)
            } else {
                plan
            };
            encoder.encode(&delivery, plan, &cache)
        };
        let encoded = turn.run(cost, encode).await?;
        drop(room);
        return Ok(Step::Batches(encoded.hold(stream)));
    }
}

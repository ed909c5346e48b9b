//! Says which frames an item becomes, under one subscription's format, filter and hooks.
//! Subscribers without hooks share the work and the bytes.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::options::{Format, Mapping, Options, Render, RequestContext};
use super::output::{Output, Stop};
use crate::frame::{Frames, Message, SMALL_BYTES, cursor_members};
use crate::hub::{CHUNK_BYTES, Cache, Chunk, Delivery, Selection, View, metrics};
use crate::resume::{OnGap, Position};
use crate::vocabulary::{
    Digest, Error, ErrorKind, Event, EventArray, Filter, Gap, GapReason, Item, MAX_SEQ, Seq,
    Snapshot, StreamId, json,
};

pub(super) struct Encoder {
    filter: Filter,
    /// Subscribers with equal keys are sent the same bytes.
    key: Digest,
    format: Format,
    is_numbered: bool,
    /// Whether the connection replaces the ids, so that either kind will do.
    is_labelled: bool,
    pub(super) has_control_events: bool,
    /// `None` if a snapshot is sent instead.
    pub(super) on_gap: Option<OnGap>,
    hooks: Option<Box<Hooks>>,
}

/// The application's own code. Each is locked for one call at a time, so a large batch on another
/// thread does not hold up a keepalive.
struct Hooks {
    map: Option<Mutex<Mapping>>,
    render: Option<Mutex<Render>>,
    stream: StreamId,
    context: RequestContext,
}

/// What it will take to encode a delivery.
pub(super) struct Plan {
    pub(super) cost: usize,
    /// About how much of the send budget it needs.
    pub(super) bytes: usize,
    /// The frames, if another subscriber has made them.
    pub(super) shared: Option<Arc<View>>,
    selection: Selection,
}

/// An id that shows a gap at every later request, however the log grows.
pub(super) fn always_ahead() -> Position {
    Position::after(MAX_SEQ)
}

impl Encoder {
    /// Takes the filter and the hooks out of `options`.
    pub(super) fn new(options: &mut Options, is_labelled: bool, context: &RequestContext) -> Self {
        let has_control_events = options.has_control_events();
        // A format that has no `gap` event would skip batches in silence, so a gap fails there.
        let on_gap = match has_control_events {
            true => options.policy.on_gap,
            false => OnGap::Fail,
        };
        let has_hooks = options.map.is_some() || options.render.is_some();
        let format = options.format;
        let is_numbered =
            options.is_numbered && format == Format::Batches && options.render.is_none();
        Self {
            key: Digest::of((&options.filter, format, is_numbered)),
            filter: std::mem::take(&mut options.filter),
            format,
            is_numbered,
            is_labelled,
            has_control_events,
            on_gap: options.snapshot.is_none().then_some(on_gap),
            hooks: has_hooks.then(|| {
                Box::new(Hooks {
                    map: options.map.take().map(Mutex::new),
                    render: options.render.take().map(Mutex::new),
                    stream: options.stream.id().clone(),
                    context: context.clone(),
                })
            }),
        }
    }

    pub(super) fn has_mapping(&self) -> bool {
        self.hooks.as_ref().is_some_and(|it| it.map.is_some())
    }

    fn needs_events(&self) -> bool {
        self.format == Format::Events || !self.filter.is_empty() || self.has_mapping()
    }

    fn is_shared(&self, delivery: &Delivery) -> bool {
        self.hooks.is_none() && !delivery.after.is_inside_batch()
    }

    /// It assumes at most `max_events` in a batch. Frames beyond that count once they are made.
    pub(super) fn plan(&self, delivery: &Delivery, max_events: usize) -> Plan {
        let chunk = &delivery.chunk;
        let is_usual = (self.is_numbered || self.is_labelled) && !self.needs_events();
        let shared = match self.is_shared(delivery) {
            true if is_usual => Some(Arc::clone(&chunk.view)),
            true => chunk.find_view(&self.key),
            false => None,
        };
        if let Some(view) = &shared {
            let bytes = view.tail(view.index_after(delivery.after.cursor())).len();
            return Plan {
                cost: bytes / 4,
                bytes: view.room_for(bytes),
                shared,
                selection: Selection::default(),
            };
        }
        let selection = self.needs_events().then(|| chunk.select(&self.filter));
        let max_events = max_events.max(CHUNK_BYTES / 2).min(chunk.bytes());
        let cost = selection.as_ref().map_or(chunk.bytes(), |it| it.cost);
        Plan {
            cost: if self.hooks.is_some() { 4 * cost } else { cost },
            bytes: match self.format {
                Format::Batches => chunk.bytes().min(cost),
                // An event's frame adds three times what its comma costs, but few commas are events'.
                Format::Events => (3 * cost).min(chunk.bytes() + 96 * max_events),
            },
            shared,
            selection: selection.unwrap_or_default(),
        }
    }

    pub(super) fn encode(&self, delivery: &Delivery, plan: Plan, cache: &Cache) -> Output {
        let Delivery { chunk, from, after } = delivery;
        let of_shared = |view: Arc<View>| {
            let first = view.index_after(after.cursor());
            Output::new(view, first, Some(chunk.last.into()), None)
        };
        if let Some(view) = plan.shared {
            return of_shared(view);
        }
        let is_shared = self.is_shared(delivery);
        let selection = chunk.prepare(plan.selection, &self.filter, cache);
        let mut frames = Frames::with_capacity(1, SMALL_BYTES);
        let mut reached = *after;
        let written = (if is_shared { 0 } else { *from }..chunk.len()).try_for_each(|index| {
            self.write_batch(&mut frames, (chunk, index), &selection, &mut reached)
        });
        if self.is_numbered && !frames.list().is_empty() {
            frames.trailer(reached);
        }
        let view = View::new(frames);
        if is_shared {
            chunk.share(self.key, &view, &selection, cache);
            return of_shared(view);
        }
        Output::new(view, 0, Some(reached), written.err())
    }

    /// Writes what is left of one batch of a chunk, and moves `reached` along.
    fn write_batch(
        &self,
        frames: &mut Frames,
        (chunk, index): (&Chunk, usize),
        selection: &Selection,
        reached: &mut Position,
    ) -> Result<(), Stop> {
        let (seq, ts) = chunk.seq_and_time(index);
        let end = Position::from(chunk.checkpoint(index));
        let array = match self.needs_events() {
            true => self.write_events(frames, (chunk, index), selection, reached)?,
            false => Some(chunk.events(index).into()),
        };
        match (array, self.renderer()) {
            (Some(array), None) => frames.batch(seq, ts, &array, self.is_numbered),
            (Some(array), Some(hooks)) => {
                let message = hooks.render(&Item::Batch(chunk.batch(index, &array)))?;
                message.inspect(|message| frames.message(Some(end), message));
            }
            (None, _) => {}
        }
        *reached = end;
        Ok(())
    }

    /// Filters and maps a batch's events. It writes each, or returns them as an array.
    fn write_events(
        &self,
        frames: &mut Frames,
        (chunk, index): (&Chunk, usize),
        selection: &Selection,
        reached: &mut Position,
    ) -> Result<Option<Cow<'static, [u8]>>, Stop> {
        let (seq, ts) = chunk.seq_and_time(index);
        let first = reached.part_of(seq).unwrap_or(0);
        let events = chunk.kept(index, selection, &self.filter);
        let mut events = events.filter(|(place, _)| *place >= first).peekable();
        let mut array = EventArray::default();
        let mut is_gap_told = false;
        while let Some((place, event)) = events.next() {
            let mapped = match &self.hooks {
                Some(hooks) => hooks.map(event)?,
                None => Ok(Some(event.into())),
            };
            if let (Err(error), Some(hooks)) = (&mapped, &self.hooks)
                && !std::mem::replace(&mut is_gap_told, true)
            {
                let (request_id, stream) = (&*hooks.context.request_id, &hooks.stream);
                tracing::warn!(request_id, %stream, seq, %error, "an event is unreadable");
                metrics::gap(GapReason::Unreadable);
                let mut gap = reached.jump(GapReason::Unreadable, reached.cursor());
                gap.resumed_after_ts = reached.checkpoint().ts();
                self.gap(frames, gap, *reached, seq)?;
            }
            let Ok(Some(event)) = mapped else { continue };
            if self.format == Format::Batches {
                array.push(&event);
                continue;
            }
            // The last event's id stands for the whole batch. With an id inside the batch, the client
            // would get a gap once that batch is trimmed, though it has missed nothing.
            let id = match events.peek() {
                Some(_) => Position::within(seq, place + 1).at(ts),
                None => Position::after(seq).at(ts),
            };
            if let Some(hooks) = self.renderer() {
                let message = hooks.render(&Item::Event(Event::new(seq, ts, &event).at(place)))?;
                message.inspect(|message| frames.message(Some(id), message));
            } else {
                frames.event(id, &event);
            }
            *reached = id;
        }
        Ok(array.finish().map(|array| array.into_bytes().into()))
    }

    /// Tells of a gap that leads to `position`. A snapshot in its place must include batch `seq`.
    pub(super) fn gap(
        &self,
        frames: &mut Frames,
        gap: Gap,
        position: Position,
        seq: Seq,
    ) -> Result<(), Stop> {
        tracing::debug!(?gap, "a subscription reached a gap");
        if self
            .on_gap
            .ok_or(Stop::Reload(seq))?
            .check(Some(&gap))
            .is_ok()
        {
            return self.control(frames, &Item::Gap(gap), position, true);
        }
        // The client comes back and is refused, if its id leads straight to the gap.
        let id = match gap.reason {
            // These may not show again, so a client that is not sent the event gets an id that does.
            GapReason::Ahead | GapReason::Unreadable if !self.has_control_events => {
                Some(always_ahead())
            }
            // Its own id may lie before batches that its filter has skipped.
            GapReason::Rejected => Some(Position::after(gap.cursor())),
            _ => None,
        };
        self.control(
            frames,
            &Item::Gap(gap),
            id.unwrap_or(position),
            id.is_some(),
        )?;
        Err(Stop::AtGap)
    }

    /// Writes anything but a batch or an event, for a reader at `position`.
    pub(super) fn control(
        &self,
        frames: &mut Frames,
        item: &Item,
        position: Position,
        has_id: bool,
    ) -> Result<(), Stop> {
        let id = has_id.then_some(position);
        // A hook that only knows batches gives `None` here, and must not hide a gap or an end.
        if let Some(message) = self.renderer().map_or(Ok(None), |it| it.render(item))? {
            frames.message(id, &message);
            return Ok(());
        }
        let cursor = position.cursor();
        // None of these can fail to serialize.
        let mut object = |name, data: serde_json::Result<String>| {
            frames.object(id, name, data.unwrap_or_default());
        };
        match item {
            Item::Damaged(damage) if !self.has_control_events => {
                frames.comment(format_args!("damaged {}", damage.code()));
            }
            _ if !self.has_control_events => id.into_iter().for_each(|id| frames.id(id)),
            Item::Position(_) => frames.position(position, has_id),
            Item::Snapshot(Snapshot { checkpoint, json }) => {
                let cursor = cursor_members(*checkpoint);
                frames.object(
                    id,
                    "snapshot",
                    format_args!(r#"{{{cursor},"state":{json}}}"#),
                );
            }
            Item::Gap(gap) => object("gap", json::to_line(gap)),
            Item::End(end) => object("end", json::to_line(end)),
            Item::Damaged(reason) => {
                let data = json!({"cursor": cursor, "reason": reason});
                object("damaged", json::to_line(&data));
            }
            Item::Unauthorized(why) => {
                object("unauthorized", json::to_line(&json!({"reason": why})));
            }
            Item::Batch(_) | Item::Event(_) => {}
        }
        Ok(())
    }

    fn renderer(&self) -> Option<&Hooks> {
        self.hooks.as_deref().filter(|it| it.render.is_some())
    }
}

impl Hooks {
    fn map<'a>(&self, event: &'a str) -> Result<Result<Option<Cow<'a, str>>, Error>, Stop> {
        match &self.map {
            Some(map) => self.call(|| Ok(map.lock()(event)?.map(Cow::Owned))),
            None => Ok(Ok(Some(event.into()))),
        }
    }

    fn render(&self, item: &Item) -> Result<Option<Message>, Stop> {
        self.call(|| self.render.as_ref()?.lock()(item))
    }

    /// After a panic, the frames before it are still sent, and the client resumes from its last id.
    fn call<T>(&self, hook: impl FnOnce() -> T) -> Result<T, Stop> {
        let _entered = self.context.span.enter();
        catch_unwind(AssertUnwindSafe(hook)).map_err(|_| {
            let detail = "the subscription's hook panicked";
            Stop::Trouble(Error::new(ErrorKind::Internal, detail))
        })
    }
}

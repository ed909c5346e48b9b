use std::sync::Arc;

use serde::Deserialize;

use crate::frames::{Frames, Step};
use crate::subscription::{OnGap, Reader};
use crate::transport::{Call, Transport};
use crate::{Error, Event, Gap, Subscription, wire};

/// A feed: a route of the host's that gives one row at a time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feed {
    transport: Arc<Transport>,
    call: Call,
    on_gap: OnGap,
}

impl Feed {
    pub(crate) fn new(transport: Arc<Transport>, call: Call) -> Self {
        Self {
            transport,
            call,
            on_gap: OnGap::default(),
        }
    }

    /// Sets one of the filters that the feed declares.
    pub fn filter(mut self, name: &str, value: &str) -> Self {
        self.call = self.call.query(name, value);
        self
    }

    /// Tells `handler` of a gap and goes on, instead of failing.
    pub fn on_gap(mut self, handler: impl Fn(&Gap) + Send + Sync + 'static) -> Self {
        self.on_gap = OnGap::new(handler);
        self
    }

    /// Yields each row once and in order: those after `last_event_id`, or else from now on.
    pub fn subscribe(&self, last_event_id: Option<&str>) -> Subscription<Row> {
        self.follow(self.call.clone(), last_event_id)
    }

    /// Yields the rows after an RFC 3339 `time`. One over a day ago counts as now.
    pub fn subscribe_after(&self, time: &str) -> Subscription<Row> {
        self.follow(self.call.clone().query("after", time), None)
    }

    /// Up to `limit` past rows, newest first: from an earlier page's `next`, or else from now.
    pub async fn history(&self, before: Option<&str>, limit: u32) -> Result<FeedPage, Error> {
        let call = self
            .call
            .clone()
            .query("before", before.unwrap_or_default());
        self.transport.json(&call.query("limit", limit)).await
    }

    fn follow(&self, call: Call, last_id: Option<&str>) -> Subscription<Row> {
        Subscription::new(Rows {
            frames: Frames::new(self.transport.clone()),
            // Without `control`, a position has no data and a gap has no frame.
            call: call.join("stream").query("control", true),
            last_id: last_id.map(Into::into),
            on_gap: self.on_gap.clone(),
        })
    }
}

struct Rows {
    frames: Frames,
    call: Call,
    last_id: Option<Arc<str>>,
    on_gap: OnGap,
}

impl Reader for Rows {
    type Item = Row;

    async fn next(&mut self) -> Result<Step<Row>, Error> {
        loop {
            let resume = || match &self.last_id {
                Some(id) => self.call.clone().header("last-event-id", id),
                None => Ok(self.call.clone()),
            };
            let frame = match self.frames.next(resume).await? {
                Step::Item(frame) => frame,
                Step::End(end) => return Ok(Step::End(end)),
            };
            if frame.event == "gap" {
                self.on_gap.accept(&wire::parse(frame.data.as_bytes())?)?;
            }
            let Some(id) = frame.last_event_id else {
                continue;
            };
            let is_new = self
                .last_id
                .replace(id.clone())
                .is_none_or(|last| last != id);
            if is_new && frame.event == "message" {
                let event = wire::parse(frame.data.as_bytes())?;
                return Ok(Step::Item(Row { id, event }));
            }
        }
    }
}

/// One row of a feed.
#[derive(Clone, Debug)]
pub struct Row {
    id: Arc<str>,
    event: Event,
}

impl Row {
    /// The opaque id to save once the row is dealt with, for [`Feed::subscribe`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the row holds.
    pub fn event(&self) -> &Event {
        &self.event
    }
}

/// A page of a feed's past.
#[derive(Clone, Debug, Deserialize)]
pub struct FeedPage {
    data: Vec<Event>,
    next: Option<String>,
    last_event_id: String,
}

impl FeedPage {
    /// The rows, newest first.
    pub fn events(&self) -> &[Event] {
        &self.data
    }

    /// The next page's `before`, if there is one.
    pub fn next(&self) -> Option<&str> {
        self.next.as_deref()
    }

    /// From the first page, the id that continues live with no hole and no repeat.
    pub fn last_event_id(&self) -> &str {
        &self.last_event_id
    }
}

mod array;
mod erased;

use std::fmt;
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

pub(crate) use self::array::EventArray;
use super::{Checkpoint, Error, ErrorKind, Filter, Seq, Timestamp, scan};

/// The events of one publish, which are stored atomically. A batch has at least one event, unless
/// its events were erased.
///
/// It displays and, with `serde_json`, serializes as the protocol's JSON, `{"seq":7,"ts":"…","events":[…]}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Batch {
    seq: Seq,
    ts: Timestamp,
    #[serde(serialize_with = "verbatim")]
    events: Arc<str>,
    #[serde(skip)]
    traceparent: Option<Arc<str>>,
}

impl Batch {
    pub(crate) fn new(seq: Seq, ts: Timestamp, events: &[u8]) -> Self {
        Self {
            seq,
            ts,
            // The hub has checked them, and the strict conversion is several times as fast.
            events: str::from_utf8(events).unwrap_or_default().into(),
            traceparent: None,
        }
    }

    pub(crate) fn with_traceparent(mut self, traceparent: Option<Arc<str>>) -> Self {
        self.traceparent = traceparent;
        self
    }

    /// The W3C `traceparent` of the span that published the batch, if the publishing hub has a
    /// [trace context](crate::HubBuilder::trace_context) or the outbox row had one.
    pub fn traceparent(&self) -> Option<&str> {
        self.traceparent.as_deref()
    }

    /// The batch's sequence number.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// When it was published.
    pub fn ts(&self) -> Timestamp {
        self.ts
    }

    /// The position to save after you have processed the batch.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(self.seq, self.ts)
    }

    /// The batch's events as one JSON array, written as they were published.
    pub fn json(&self) -> &str {
        &self.events
    }

    /// Deserializes all of the batch's events. To continue past an event that does not match the
    /// type, use [`Batch::events`].
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<Vec<T>, Error> {
        convert(&self.events, self.seq)
    }

    /// Iterates over the batch's events.
    pub fn events(&self) -> impl Iterator<Item = Event> + '_ {
        scan(&self.events).map(|(index, json)| Event::new(self.seq, self.ts, json).at(index))
    }

    /// The batch with only the events that `filter` keeps, if there are any. With
    /// `keeps_indexes`, the others leave spaces as erased events do.
    pub(crate) fn filtered(self, filter: &Filter, keeps_indexes: bool) -> Option<Self> {
        if filter.is_empty() {
            return Some(self);
        }
        let mut array = EventArray::default();
        for (index, event) in filter.kept_in(&self.events) {
            match keeps_indexes {
                true => array.push_at(index, event),
                false => array.push(event),
            }
        }
        let events = array.finish()?.into();
        Some(Self { events, ..self })
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}{}}}", BatchOpening(self.seq, self.ts), self.events)
    }
}

/// The members of a batch's JSON up to its events, which can then be copied in without parsing.
pub(crate) struct BatchOpening(pub(crate) Seq, pub(crate) Timestamp);

impl fmt::Display for BatchOpening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""seq":{},"ts":"{}","events":"#, self.0, self.1)
    }
}

/// Serializes JSON text as it is spelled.
fn verbatim<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let raw: &RawValue = serde_json::from_str(json).map_err(S::Error::custom)?;
    raw.serialize(serializer)
}

/// One event of a [`Batch`]. With `serde_json`, it serializes as it was published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    seq: Seq,
    ts: Timestamp,
    index: usize,
    json: Box<str>,
}

impl Event {
    pub(crate) fn new(seq: Seq, ts: Timestamp, json: &str) -> Self {
        Self {
            seq,
            ts,
            index: 0,
            json: json.into(),
        }
    }

    pub(crate) fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// The event's place in its batch as it was published, from 0. Erasing other events does not
    /// change it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The sequence number of the event's batch.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// When its batch was published.
    pub fn ts(&self) -> Timestamp {
        self.ts
    }

    /// The event as JSON, written as it was published.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Deserializes the event. Fails with [`ErrorKind::InvalidJson`] if it does not match the type.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        convert(&self.json, self.seq)
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        verbatim(&self.json, serializer)
    }
}

fn convert<'a, T: Deserialize<'a>>(json: &'a str, seq: Seq) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        let detail = format!("an event of batch {seq} does not fit the type: {error}");
        Error::new(ErrorKind::InvalidJson, detail)
    })
}

/// Confirms that a batch is committed. It serializes as the protocol's response to a publish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Receipt {
    pub(crate) seq: Seq,
    pub(crate) ts: Timestamp,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) duplicate: bool,
}

impl Receipt {
    /// The batch's sequence number.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// The batch's timestamp.
    pub fn ts(&self) -> Timestamp {
        self.ts
    }

    /// The position after the batch. Subscribe from it with [`Start::At`](crate::Start::At).
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(self.seq, self.ts)
    }

    /// Whether an earlier publish with the same idempotency key had already stored the batch, so
    /// that this one stored nothing.
    pub fn is_duplicate(&self) -> bool {
        self.duplicate
    }
}

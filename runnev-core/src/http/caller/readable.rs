//! What a route gets for a caller who reads.
//!
//! The stream itself is private to this file, and every way to its events applies the filter of the
//! caller's grant. So a route has no way to forget that filter.

use std::future::ready;

use http::StatusCode;

use super::Caller;
use crate::access::Action;
use crate::http::request::decode_name;
use crate::http::response::{self, Response};
use crate::http::subscription::{Subscriber, Wanted};
use crate::http::{Body, Entry};
use crate::hub::{History, Lease, Outflow, Project, Reservation, Stream, Streams, Turn, cost_of};
use crate::vocabulary::{Batch, Error, ErrorKind, Filter, Metadata, Name, Seq};

/// The part of a stream that a caller may see.
pub(in crate::http) struct Readable {
    stream: Stream,
    filter: Filter,
}

impl Caller<'_> {
    fn stream(&self, name: Name) -> Result<Stream, Error> {
        let stream = Project::new(self.hub.clone(), self.project()?).named(name);
        Ok(stream.on_behalf_of(self.grant.terms().holder.clone()))
    }

    /// The stream that a path's segment names, if the grant allows reading it.
    pub(in crate::http) fn readable(&self, segment: &str) -> Result<Readable, Error> {
        self.readable_named(decode_name(segment.as_bytes())?)
    }

    pub(in crate::http) fn readable_named(&self, name: Name) -> Result<Readable, Error> {
        let stream = self.stream(name)?;
        let filter = self.grant.read_filter(stream.id())?.clone();
        Ok(Readable { stream, filter })
    }

    /// An entry for [`Caller::subscribe`], which holds it to the grant.
    pub(in crate::http) fn entry(&self, name: Name) -> Result<Entry, Error> {
        let mut entry = Entry::new(self.stream(name)?).allow_options();
        entry.plugins.clone_from(&self.api.plugins);
        Ok(entry.resume_policy(self.api.policy.clone()))
    }

    /// `ignored` are the parameters that mean nothing on this route.
    pub(in crate::http) async fn subscribe(
        &self,
        ignored: &[&str],
        wanted: Wanted,
    ) -> Result<Response, Error> {
        let mut subscriber = Subscriber::new(self.parts, self.request_id.clone());
        subscriber.query.ignore(ignored);
        subscriber.arrived = self.arrived;
        subscriber.grants = vec![self.grant.clone()];
        subscriber.owner = Some(self.owner());
        subscriber.quota = self.api.max_subscriptions_per_credential;
        subscriber.max_conditions = self.api.max_filter_conditions;
        (subscriber.answer(self.hub, Default::default(), ready(Ok(wanted)))).await
    }

    /// A slot for a long poll.
    pub(in crate::http) fn take_slot(&self) -> Result<Lease, Error> {
        let mut slot = self.hub.slots(self.owner());
        (self.hub).take_slots(&mut slot, 1, self.api.max_subscriptions_per_credential)?;
        Ok(slot)
    }

    /// The project's streams, if the grant allows reading anything in it.
    pub(in crate::http) fn listable(&self) -> Result<impl Fn() -> Streams, Error> {
        let project = self.project()?;
        if !self.grant.allows_in(Action::Read, &project) {
            let detail = format!("the credential may not read in the project `{project}`");
            return Err(Error::new(ErrorKind::Forbidden, detail));
        }
        let project = Project::new(self.hub.clone(), project);
        Ok(move || project.streams())
    }

    pub(in crate::http) fn room(&self) -> Reservation {
        self.hub.send_budget().reserve(self.owner())
    }

    /// A 200 with the JSON that `read` gives in a turn at the gate. If there is no room to send
    /// that, it waits for room, and reads again.
    pub(in crate::http) async fn read_json<F>(
        &self,
        read: impl Fn(Turn) -> F,
    ) -> Result<Response, Error>
    where
        F: Future<Output = Result<Vec<u8>, Error>>,
    {
        let mut room = self.room();
        loop {
            let text = read(self.hub.gate().turn(&self.owner()).await?).await?;
            let bytes = text.len();
            if room.try_grow(bytes) {
                return Ok(self.large_json(text, Some(room)));
            }
            drop(text);
            room.grow(bytes).await?;
        }
    }

    /// A 200 whose JSON can be large. It counts against the send budget until it is sent, in
    /// place of `room`.
    pub(in crate::http) fn large_json(
        &self,
        text: impl Into<Vec<u8>>,
        room: Option<Reservation>,
    ) -> Response {
        drop(room);
        let text = text.into();
        let length = text.len();
        let mut outflow = Outflow::new(self.hub.send_budget(), self.parts.version);
        outflow.push_own(text, self.hub.send_budget(), &self.owner());
        response::json_with(StatusCode::OK, Body::budgeted(outflow, length))
    }
}

impl Readable {
    pub(in crate::http) async fn metadata(&self) -> Result<Metadata, Error> {
        self.stream.metadata().await
    }

    /// The batch `seq` as JSON. It has no events if all of them are hidden.
    pub(in crate::http) async fn batch(&self, seq: Seq, mut turn: Turn) -> Result<Vec<u8>, Error> {
        let batch = self.stream.batch(seq).await?;
        let empty = Batch::new(seq, batch.ts(), b"[]");
        let filter = self.filter.clone();
        let cost = cost_of(batch.json().as_bytes());
        let visible = move || batch.filtered(&filter, false).unwrap_or(empty);
        turn.run(cost, || visible().to_string().into()).await
    }

    /// Further filters can only narrow what it gives.
    pub(in crate::http) fn history(self) -> History {
        self.stream.history().filter(self.filter)
    }
}

//! From a request to an event stream. Every route that subscribes ends up in [`Subscriber::answer`],
//! with one entry that has no label, or with many that do.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, Method, StatusCode, Version};
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::choices::{Choices, parse_id};
use super::config::MAX_FILTER_CONDITIONS;
use super::query::Query;
use super::request::{self, LAST_EVENT_ID};
use super::response::{self, RequestId, Response, set};
use super::{Body, Entry};
use crate::access::Grant;
use crate::hub::{Hub, Lease, Outflow, Owner, QUANTUM, Started, Turn};
use crate::resume::{OnGap, Origin, Position, Start};
use crate::sse::{
    Connection, Follower, Followers, Format, Key, LastId, Multiplex, Opening, Place,
    RequestContext, SseBody, Terms,
};
use crate::vocabulary::{Error, ErrorKind, Filter, Name};

/// A list opens this many entries at a time, or fewer under a long query string, which each entry
/// reads. One that is longer needs a turn at the gate for each.
const ENTRIES_PER_TURN: usize = 32;
const FILTER_BYTES_PER_SLOT: usize = 2 << 10;

/// A request to subscribe, and what its route says about the whole connection.
#[derive(Clone)]
pub(super) struct Subscriber {
    pub(super) query: Query,
    /// With the question mark, so it is never 0.
    query_bytes: usize,
    pub(super) request_id: RequestId,
    pub(super) method: Method,
    version: Version,
    closes: bool,
    last_event_id: Result<Option<String>, Error>,
    pub(super) arrived: Instant,
    /// All of them must allow an entry.
    pub(super) grants: Vec<Grant>,
    /// Whom it counts against, if not the project of its first stream.
    pub(super) owner: Option<Owner>,
    pub(super) quota: Option<usize>,
    pub(super) max_conditions: usize,
    /// Whether a client that reconnects to a stream that is over is sent the end, in place of 204.
    pub(super) repeats_end: bool,
    pub(super) is_for_ai_sdk: bool,
}

/// What a request is to be sent.
pub(super) enum Wanted {
    One(Box<Entry>),
    Many {
        entries: Vec<Labelled>,
        /// A client that has listed its cursors in a body needs no ids.
        sends_ids: bool,
    },
}

pub(super) struct Labelled {
    pub(super) label: String,
    pub(super) own: Option<(Query, Filter)>,
    /// What the label stands for, or why the client may not have it.
    pub(super) entry: Result<Entry, Error>,
}

/// What the entries of one request share while they open.
struct Opener<'a> {
    subscriber: &'a Subscriber,
    hub: &'a Hub,
    context: RequestContext,
    is_labelled: bool,
    never_reconnects: bool,
}

impl Subscriber {
    pub(super) fn new(parts: &Parts, request_id: RequestId) -> Self {
        let values = parts.headers.get_all(CONNECTION).into_iter();
        let mut words = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        let id = request::header(&parts.headers, LAST_EVENT_ID, ErrorKind::InvalidCursor);
        let text = |id: &[u8]| (!id.is_empty()).then(|| String::from_utf8_lossy(id).into_owned());
        Self {
            query: Query::parse(parts.uri.query()),
            query_bytes: 1 + parts.uri.query().map_or(0, str::len),
            request_id,
            method: parts.method.clone(),
            version: parts.version,
            closes: words.any(|word| word.trim_ascii().eq_ignore_ascii_case(b"close")),
            last_event_id: id.map(|id| id.and_then(text)),
            arrived: Instant::now(),
            grants: Vec::new(),
            owner: None,
            quota: None,
            max_conditions: MAX_FILTER_CONDITIONS,
            repeats_end: false,
            is_for_ai_sdk: false,
        }
    }

    /// Authorizes and opens what is `wanted`.
    pub(super) async fn answer(
        &self,
        hub: &Hub,
        terms: Terms,
        wanted: impl Future<Output = Result<Wanted, Error>>,
    ) -> Result<Response, Error> {
        let request_id = self.request_id.as_str();
        let context = RequestContext {
            request_id: request_id.into(),
            span: Span::current(),
        };
        let never_reconnects = terms.if_cut_short.is_some();
        let mut has_control_events = true;
        let opening = async {
            let valid = |grant: &Grant| grant.check_valid(hub.now());
            self.grants.iter().try_for_each(valid)?;
            let wanted = wanted.await?;
            let opener = Opener {
                subscriber: self,
                hub,
                context,
                is_labelled: matches!(wanted, Wanted::Many { .. }),
                never_reconnects,
            };
            opener.open(wanted, terms, &mut has_control_events).await
        };
        let stream = tracing::field::Empty;
        let span = tracing::debug_span!("runnev.subscribe", request_id, stream);
        let body = match opening.instrument(span).await {
            Ok(_) if self.method == Method::HEAD => Body::default(),
            Ok(Some(body)) => Body::stream(body),
            Ok(None) => return Ok(response::empty(StatusCode::NO_CONTENT)),
            // This client takes any 200 for the answer.
            Err(error) if never_reconnects => return Err(error),
            Err(error) => Body::stream(SseBody::for_trouble(
                hub,
                error,
                request_id,
                has_control_events,
            )?),
        };
        Ok(self.respond(body))
    }

    pub(super) fn respond(&self, body: Body) -> Response {
        let mut response = Response::new(body);
        let buffering = HeaderName::from_static("x-accel-buffering");
        set(
            &mut response,
            CONTENT_TYPE,
            "text/event-stream; charset=utf-8",
        );
        set(&mut response, buffering, "no");
        if self.version == Version::HTTP_11 && !self.closes {
            set(&mut response, CONNECTION, "keep-alive");
        }
        response
    }

    /// Whom the request counts against, if its first stream is in `project`.
    pub(super) fn owner(&self, project: Option<&Name>) -> Owner {
        self.owner.clone().unwrap_or_else(|| Owner {
            project: project.cloned().unwrap_or_else(Name::default_project),
            party: (self.grants.iter()).find_map(|grant| grant.terms().holder.clone()),
        })
    }
}

impl Opener<'_> {
    /// `None` is the 204 that stops a browser which has had everything.
    async fn open(
        &self,
        wanted: Wanted,
        mut terms: Terms,
        has_control_events: &mut bool,
    ) -> Result<Option<SseBody>, Error> {
        let Self {
            subscriber, hub, ..
        } = *self;
        let mut projects = match &wanted {
            Wanted::One(entry) => BTreeSet::from([entry.stream().id().project().clone()]),
            Wanted::Many { entries, .. } => (entries.iter().flat_map(|it| &it.entry))
                .map(|entry| entry.stream().id().project().clone())
                .collect(),
        };
        let mut slots = hub.slots(subscriber.owner(projects.first()));
        projects.insert(slots.owner().project.clone());
        for project in &projects {
            for grant in &subscriber.grants {
                end_with(
                    &grant.watched(hub, project, subscriber.arrived).await?,
                    &mut terms,
                );
            }
        }
        let id = subscriber.last_event_id.clone();
        let is_reconnect = matches!(id, Ok(Some(_)));
        let followers = match wanted {
            Wanted::One(entry) => {
                let mut entry = self.restrict(*entry)?;
                Span::current().record("stream", tracing::field::display(entry.stream().id()));
                terms.heartbeat |= entry.allows_options && subscriber.query.flag("heartbeat")?;
                let id =
                    id.and_then(|id| id.as_deref().map(parse_id).transpose().map_err(invalid_id));
                let origins = self.choices(None, id).apply(&mut entry)?;
                *has_control_events = entry.options.has_control_events();
                let entry = self.admit(entry, &mut slots)?;
                let Some(follower) = self.start(entry, origins, None).await? else {
                    return Ok(None);
                };
                Followers::One(follower)
            }
            Wanted::Many { entries, sends_ids } => {
                terms.heartbeat = subscriber.query.flag("heartbeat")?;
                let id = id?
                    .map(|id| LastId::parse(&id).map_err(invalid_id))
                    .transpose()?;
                let mut many = Box::new(Multiplex::new(sends_ids));
                self.open_many(entries, id, &mut slots, &mut many).await?;
                if many.is_spent() {
                    return Ok(None);
                }
                Followers::Many(many)
            }
        };
        terms.request_id = Arc::clone(&self.context.request_id);
        let connection = Connection::new(hub.clone(), slots, terms, followers);
        let outflow = Outflow::new(hub.send_budget(), subscriber.version);
        let body = SseBody::open(connection, outflow, is_reconnect).await?;
        Ok(Some(body))
    }

    /// Adds `entries` to `many`. It fails only for what is not one
    /// entry's fault. A refusal is final, since a client whose connection stays open never asks again.
    async fn open_many(
        &self,
        entries: Vec<Labelled>,
        id: Option<LastId>,
        slots: &mut Lease,
        many: &mut Multiplex,
    ) -> Result<(), Error> {
        // The filters have no slots yet, and can be many times the size of their text.
        let filters = entries.iter().flat_map(|it| &it.own);
        let mut room = self.hub.send_budget().reserve(slots.owner().clone());
        if !room.try_grow(filters.map(|(_, it)| it.weight()).sum()) {
            let detail = "the send buffer has no room for these filters; try again";
            return Err(Error::new(ErrorKind::Overloaded, detail));
        }
        let per_turn = (2 * QUANTUM / self.subscriber.query_bytes).clamp(1, ENTRIES_PER_TURN);
        let needs_turns = entries.len() > per_turn;
        let mut entries = entries.into_iter();
        while entries.len() > 0 {
            let mut turn = None;
            if needs_turns {
                let mut taken = self.hub.gate().turn(slots.owner()).await?;
                taken.charge(2 * QUANTUM);
                turn = Some(Arc::new(taken));
            }
            let mut group = Vec::new();
            for Labelled { label, own, entry } in entries.by_ref().take(per_turn) {
                let mut entry = entry.and_then(|entry| self.restrict(entry));
                let key = Key::new(&label, entry.as_ref().ok().map(|it| it.stream().id()));
                let place = id.as_ref().and_then(|id| id.place(key));
                let choices = self.choices(own, Ok(place.and_then(Place::position)));
                let origins = entry
                    .as_mut()
                    .map_or(Ok(Vec::new()), |it| choices.apply(it))?;
                let is_over = matches!(place, Some(Place::Over));
                let entry = (!is_over).then(|| self.admit(entry?, slots));
                let turn = turn.clone();
                group.push(async move {
                    let opened = match entry {
                        Some(Ok(entry)) => self.start(entry, origins, turn).await,
                        other => other.transpose().map(|_| None),
                    };
                    (label, (key, place), opened)
                });
            }
            drop(turn);
            // All entries ask at once, so that their states come in one read.
            for (label, place, opened) in join_all(group).await {
                match opened {
                    Err(error) if error.kind().status() == 503 && error.damage().is_none() => {
                        return Err(error);
                    }
                    follower => many.add(&label, place, follower),
                }
            }
        }
        Ok(())
    }

    fn choices(
        &self,
        own: Option<(Query, Filter)>,
        id: Result<Option<Position>, Error>,
    ) -> Choices<'_> {
        Choices {
            query: &self.subscriber.query,
            own,
            last_event_id: id,
            is_labelled: self.is_labelled,
            max_conditions: self.subscriber.max_conditions,
        }
    }

    /// Holds `entry` to the grants.
    fn restrict(&self, mut entry: Entry) -> Result<Entry, Error> {
        for grant in &self.subscriber.grants {
            let filter = grant.read_filter(entry.stream().id())?;
            entry = entry.filter(filter.clone());
        }
        Ok(entry)
    }

    /// Gives `entry` a slot, and charges its reads to the owner of that.
    fn admit(&self, mut entry: Entry, slots: &mut Lease) -> Result<Entry, Error> {
        entry.options.stream = (entry.options.stream).on_behalf_of(slots.owner().party.clone());
        if self.subscriber.method != Method::HEAD {
            if self.hub.is_draining() {
                return Err(Error::draining());
            }
            // A request's own allowance of memory covers one filter, but not one for each entry.
            let weight = entry.options.filter.weight() * usize::from(self.is_labelled);
            entry.options.spare_slots = weight / FILTER_BYTES_PER_SLOT;
            let count = 1 + entry.options.spare_slots;
            self.hub.take_slots(slots, count, self.subscriber.quota)?;
        }
        Ok(entry)
    }

    /// `None` if there is nothing to send. `turn` is held until the stream's state is read.
    /// A crowd that reconnects has one of these futures for each entry, so its rare parts are boxed.
    async fn start(
        &self,
        mut entry: Entry,
        origins: Vec<Origin>,
        turn: Option<Arc<Turn>>,
    ) -> Result<Option<Follower>, Error> {
        let Self {
            subscriber, hub, ..
        } = *self;
        let is_inside_batch = |it: &Origin| it.position().is_some_and(Position::is_inside_batch);
        if entry.options.format == Format::Batches && origins.iter().any(is_inside_batch) {
            return Err(invalid_id(
                "it must be an id that was sent in the same format",
            ));
        }
        if subscriber.method == Method::HEAD {
            return Ok(None);
        }
        let stream = entry.stream().clone();
        let mut started = stream.open_reader().await?;
        drop(turn);
        let with_claims = (subscriber.grants.iter()).find(|it| !it.terms().claims.is_empty());
        for plugin in std::mem::take(&mut entry.plugins) {
            let opening = plugin.open(entry, with_claims.or(subscriber.grants.first()));
            let opening = guarded(hub, &self.context.request_id, "a plug-in", opening);
            entry = Box::pin(opening).await?;
        }
        let mut options = entry.options;
        options.stream = stream.sharing_name_with(&started.reader);
        if let Some(start) = entry.start {
            options.policy = options.policy.default_start(start);
        }
        // A client that never reconnects must get all of the stream, or an error.
        if self.never_reconnects {
            options.policy.on_gap = OnGap::Fail;
        }
        let mut choice = options.policy.decide(&origins, hub.now());
        let resumed = choice
            .origin
            .position()
            .filter(|_| origins.contains(&choice.origin));
        if subscriber.is_for_ai_sdk && choice.origin == Origin::Start(Start::After(0)) {
            choice.origin = Origin::Start(Start::After(started.beginning()));
        }
        started.seek(choice).await?;
        let is_reconnect = origins.iter().any(|it| matches!(it, Origin::Id(_)));
        if !self.is_labelled && self.has_nothing_to_send(&mut started, is_reconnect) {
            return Ok(None);
        }
        if entry.must_exist && !started.exists() {
            return Err(Error::stream_not_found());
        }
        let project = options.stream.id().project();
        let opening = Opening {
            origin: choice.origin,
            may_resume: options.snapshot.is_some()
                && Box::pin(self.may_resume(resumed, project)).await,
            is_labelled: self.is_labelled,
            never_reconnects: self.never_reconnects,
            context: &self.context,
        };
        Ok(Some(Follower::new(options, started.reader, opening)))
    }

    fn has_nothing_to_send(&self, started: &mut Started, is_reconnect: bool) -> bool {
        if is_reconnect {
            // A 204 does not say how a stream ended, so a client that has to know is sent the end.
            return !self.never_reconnects && !self.subscriber.repeats_end && started.is_spent();
        }
        let is_absent = !started.exists() || started.deleted_at().is_some();
        is_absent && self.subscriber.is_for_ai_sdk && self.subscriber.method == Method::GET
    }

    /// Whether the state that a client has at `position` was loaded under today's rights. At cursor
    /// 0 there is no batch whose time could show that, or that the store has not gone back.
    async fn may_resume(&self, position: Option<Position>, project: &Name) -> bool {
        let Some(position) = position.filter(|it| it.seq() > 0) else {
            return false;
        };
        let since = position.ts().unwrap_or_default();
        for grant in &self.subscriber.grants {
            if grant.may_be_revoked_since(self.hub, project, since).await {
                return false;
            }
        }
        true
    }
}

/// Makes a connection end when `grant` does, unless it ends sooner already.
fn end_with(grant: &Grant, connection: &mut Terms) {
    connection.has_user |= grant.needs_watching(true);
    let grant = grant.terms();
    let signals = grant.revocations.iter().map(|it| it.signal());
    connection.revocations.extend(signals);
    let ends = connection.expires_at.into_iter().chain(grant.expires_at);
    connection.expires_at = ends.min();
    connection.recheck_at = connection.recheck_at.or(grant.recheck_at);
}

fn invalid_id(why: &str) -> Error {
    let detail = format!("`Last-Event-ID` is not valid: {why}");
    Error::new(ErrorKind::InvalidCursor, detail)
}

/// Awaits the application's code, which often asks its database. If that panics, hangs or has an
/// internal error, the client is told to try again.
pub(super) async fn guarded<T>(
    hub: &Hub,
    request_id: &str,
    what: &'static str,
    asking: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let asking = AssertUnwindSafe(asking).catch_unwind();
    let cause = match tokio::time::timeout(hub.config().store_timeout, asking).await {
        Ok(Ok(Err(error))) if error.kind() == ErrorKind::Internal => error,
        Ok(Ok(answer)) => return answer,
        _ => Error::internal("it panicked or did not answer in time"),
    };
    tracing::error!(request_id, ?cause, "{what} failed");
    let detail = "the request cannot be authorized right now; try again";
    Err(Error::new(ErrorKind::StoreUnavailable, detail))
}

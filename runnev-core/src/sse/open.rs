//! Decides what a request to subscribe gets.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::time::Instant;

use super::encoder::{Encoder, Format, Render};
use super::frame::OPENING;
use super::live::{Live, Signal};
use super::{SseBody, report_refusal};
use crate::hub::{Hub, Quota, Stream};
use crate::resume::{OnGap, Origin, ResumePolicy};
use crate::vocabulary::{Error, ErrorKind, Filter, Item, Timestamp};

/// Everything about a subscription but its stream and its start.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) policy: ResumePolicy,
    pub(crate) format: Format,
    pub(crate) filter: Filter,
    pub(crate) control: bool,
    pub(crate) heartbeat: bool,
    /// Whether to begin with a position even if the client named it.
    pub(crate) position: bool,
    pub(crate) must_exist: bool,
    pub(crate) render: Option<Render>,
    pub(crate) revocations: Vec<Signal>,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) quota: Option<Quota>,
    pub(crate) request_id: Box<str>,
}

/// `asked` is what the request says about its start, in the order of the policy's sources.
/// `None` is the 204 that stops a browser which has had everything.
pub(crate) async fn open(
    stream: &Stream,
    options: Options,
    asked: &[Origin],
) -> Result<Option<SseBody>, Error> {
    let request_id = options.request_id.clone();
    let opened = connect(stream, options, asked).await;
    opened.or_else(|error| SseBody::for_trouble(stream.hub(), error, &request_id).map(Some))
}

impl SseBody {
    /// The body that tells a client to come back, if `error` is one that passes.
    pub(crate) fn for_trouble(hub: &Hub, error: Error, request_id: &str) -> Result<Self, Error> {
        match error.kind() {
            kind @ (ErrorKind::Draining | ErrorKind::StoreUnavailable | ErrorKind::Overloaded) => {
                report_refusal(&error, request_id);
                Ok(Self::unavailable(hub, kind))
            }
            _ => Err(error),
        }
    }
}

async fn connect(
    stream: &Stream,
    options: Options,
    asked: &[Origin],
) -> Result<Option<SseBody>, Error> {
    let hub = stream.hub();
    if hub.is_draining() {
        return Err(Error::draining());
    }
    let seat = hub.take_seat(options.quota)?;
    let choice = options.policy.decide(asked, hub.now());
    let connection = stream.connect(choice).await?;

    let is_reconnect = asked.iter().any(|origin| matches!(origin, Origin::Id(_)));
    if is_reconnect && connection.is_spent() {
        return Ok(None);
    }
    if options.must_exist && !connection.exists {
        return Err(Error::stream_not_found());
    }
    let encoder = Encoder::new(
        options.format,
        options.filter,
        options.control,
        options.render,
    );
    // Where a gap cannot be said, it must not be jumped.
    let on_gap = if encoder.has_control_events() {
        options.policy.on_gap
    } else {
        OnGap::Fail
    };
    on_gap.check(connection.gap.as_ref())?;

    tracing::debug!(
        request_id = options.request_id,
        stream = %stream.id(),
        cursor = connection.reader.position().cursor(),
        gap = connection.gap.as_ref().map(tracing::field::debug),
        "a subscription began"
    );
    let now = Instant::now();
    let mut live = Live {
        reader: connection.reader,
        encoder,
        seat,
        request_id: options.request_id,
        on_gap,
        heartbeat: options.heartbeat,
        wants_position: options.position,
        revocations: options.revocations,
        expires_at: options.expires_at,
        ends_at: options.policy.max_lifetime.map(|lifetime| now + lifetime),
        keepalive_at: now + hub.config().keepalive,
    };
    let mut opening = OPENING.to_vec();
    catch_unwind(AssertUnwindSafe(|| match connection.gap {
        Some(gap) => {
            live.encoder
                .control(&mut opening, &Item::Gap(gap), Some(live.reader.position()))
        }
        None if options.position || choice.origin.is_chosen_by_server() => {
            live.write_position(&mut opening)
        }
        None => {}
    }))
    .map_err(|_| Error::new(ErrorKind::Internal, "the subscription's hook panicked"))?;
    Ok(Some(SseBody::new(opening, live)))
}

//! `POST /batches`: many publishes in one request, each with its own result.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::caller::{Caller, Writable};
use super::problem::Document;
use super::request::IDEMPOTENCY_KEY;
use super::response::{self, Response};
use super::writes::{self, PublishBody};
use crate::access::Action;
use crate::hub::{Publish, cost_of};
use crate::sse::report_refusal;
use crate::vocabulary::{Error, Name, Receipt, Seq, json};

const MAX_BATCHES: usize = 1000;
/// What it costs to queue and answer a batch, however small it is.
const BATCH_COST: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request<'a> {
    /// Each is parsed by itself, so that one caller's mistake does not fail the others.
    #[serde(borrow)]
    batches: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Addressed<'a> {
    stream: String,
    #[serde(borrow)]
    events: &'a RawValue,
    idempotency_key: Option<String>,
    expected_cursor: Option<Seq>,
    close: Option<bool>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<'a> {
    Stored {
        status: u16,
        #[serde(flatten)]
        receipt: &'a Receipt,
    },
    Refused(Document<'a>),
}

pub(super) async fn publish<B: http_body::Body>(
    caller: &Caller<'_>,
    body: B,
) -> Result<Response, Error> {
    // A bad project is a fault of the whole request.
    let streams = caller.all_writable()?;
    // Ignoring it would store a retry twice.
    if caller.parts.headers.contains_key(IDEMPOTENCY_KEY) {
        let detail = "put `idempotency_key` in each entry, in place of the Idempotency-Key header";
        return Err(Error::invalid_request(detail));
    }
    let parse = move |body: Vec<u8>| parse(&streams, &body);
    // Every entry is an object, so this bounds their number before they are parsed.
    let cost = |body: &[u8]| {
        cost_of(body) + BATCH_COST * memchr::memchr_iter(b'{', body).take(MAX_BATCHES).count()
    };
    let publishes = (caller.body(body, (caller.body_limit(), cost), parse)).await?;
    // They enter the queue together and in order.
    let sent = Vec::from_iter(publishes.into_iter().map(|publish| publish?.send()));
    let mut answers = Vec::with_capacity(sent.len());
    for publish in sent {
        answers.push(async { publish?.await }.await);
    }
    let results = Vec::from_iter(answers.iter().map(|it| outcome(caller, it)));
    let answer = HashMap::from([("results", results)]);
    Ok(caller.large_json(response::to_json(&answer), None))
}

fn parse(streams: &Writable, body: &[u8]) -> Result<Vec<Result<Publish, Error>>, Error> {
    let Request { batches } = json::parse_object(body)?;
    if batches.len() > MAX_BATCHES {
        let detail = format!("a request can have at most {MAX_BATCHES} batches; send several");
        return Err(Error::invalid_request(detail));
    }
    // Once an entry has failed for now, its stream's later entries must not pass its retry.
    let mut chains = HashMap::<Name, Arc<_>>::with_capacity(batches.len());
    let parse_one = |batch: &RawValue| {
        let batch: Addressed = json::parse_object(batch.get().as_bytes())?;
        let name = Name::new(batch.stream)?;
        let stream = streams.stream(name.clone(), &[Action::Publish])?;
        let body = PublishBody {
            events: batch.events,
            expected_cursor: batch.expected_cursor,
            close: batch.close,
        };
        let publish = body.into_publish(stream, batch.idempotency_key)?;
        Ok(publish.chained(Arc::clone(chains.entry(name).or_default())))
    };
    Ok(batches.into_iter().map(parse_one).collect())
}

fn outcome<'a>(caller: &Caller<'_>, answer: &'a Result<Receipt, Error>) -> Outcome<'a> {
    match answer {
        Ok(receipt) => Outcome::Stored {
            status: writes::status_of(receipt).as_u16(),
            receipt,
        },
        Err(error) => {
            report_refusal(error, caller.request_id.as_str());
            Outcome::Refused(Document::of(error))
        }
    }
}

//! The routes that change a stream.

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::caller::Caller;
use super::request::{self, IDEMPOTENCY_KEY};
use super::response::{self, Response};
use crate::access::Action;
use crate::hub::{Publish, Stream, cost_of};
use crate::vocabulary::{Error, ErrorKind, Events, MAX_SEQ, Receipt, Seq, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PublishBody<'a> {
    #[serde(borrow)]
    pub(super) events: &'a RawValue,
    pub(super) expected_cursor: Option<Seq>,
    pub(super) close: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloseBody {
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TrimBody {
    through: Seq,
}

pub(super) async fn publish<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let stream = caller.writable(name, &[Action::Publish])?;
    let headers = &caller.parts.headers;
    let key = request::header(headers, IDEMPOTENCY_KEY, ErrorKind::InvalidRequest)?;
    let key = key.map(|key| String::from_utf8_lossy(key).into_owned());
    let parse = |body: Vec<u8>| PublishBody::parse(&body)?.into_publish(stream, key);
    let publish = caller.body(body, (caller.max_batch_bytes(), cost_of), parse);
    let receipt = publish.await?.send()?.await?;
    Ok(response::json(status_of(&receipt), &receipt))
}

pub(super) fn status_of(receipt: &Receipt) -> StatusCode {
    if receipt.is_duplicate() {
        StatusCode::OK
    } else {
        StatusCode::CREATED
    }
}

impl<'a> PublishBody<'a> {
    fn parse(body: &'a [u8]) -> Result<Self, Error> {
        let text = json::text(body)?;
        if text.trim_start().starts_with('{') {
            return json::parse(text);
        }
        Ok(Self {
            events: json::parse(text)?,
            expected_cursor: None,
            close: None,
        })
    }

    pub(super) fn into_publish(
        self,
        stream: Stream,
        key: Option<String>,
    ) -> Result<Publish, Error> {
        let limits = stream.hub().config().events;
        if self.events.get().len() > limits.bytes {
            return Err(limits.too_large());
        }
        let events = Events::compact(self.events, limits)?;
        let mut publish = Publish::new(stream, Ok(events));
        if let Some(cursor) = self.expected_cursor {
            if cursor > MAX_SEQ {
                return Err(Error::invalid_request(format!(
                    "`expected_cursor` can be at most {MAX_SEQ}"
                )));
            }
            publish = publish.expected_cursor(cursor);
        }
        if let Some(key) = key {
            publish = publish.idempotency_key(key);
        }
        if self.close == Some(true) {
            publish = publish.close();
        }
        Ok(publish)
    }
}

pub(super) async fn close<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let stream = caller.writable(name, &[Action::Close, Action::Publish])?;
    let CloseBody { note } = caller.object(body).await?;
    let mut creators = [Action::Publish, Action::Manage].into_iter();
    let may_create = creators.any(|action| caller.grant.allows(action, stream.id()));
    let metadata = match note {
        note if !may_create => stream.stop(note).await?,
        Some(note) => stream.close_with_note(note).await?,
        None => stream.close().await?,
    };
    Ok(response::json(StatusCode::OK, &metadata))
}

pub(super) async fn put<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let stream = caller.writable(name, &[Action::Manage])?;
    let settings = caller.object(body).await?;
    let (metadata, created) = stream.put(settings).await?;
    let status = match created {
        true => StatusCode::CREATED,
        false => StatusCode::OK,
    };
    Ok(response::json(status, &metadata))
}

pub(super) async fn trim<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let stream = caller.writable(name, &[Action::Manage])?;
    let TrimBody { through } = caller.object(body).await?;
    Ok(response::json(StatusCode::OK, &stream.trim(through).await?))
}

pub(super) async fn delete(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    caller.writable(name, &[Action::Manage])?.delete().await?;
    Ok(response::empty(StatusCode::NO_CONTENT))
}

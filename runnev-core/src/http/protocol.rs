//! The protocol's own routes that subscribe.

use http::Method;

use super::caller::Caller;
use super::choices::Choices;
use super::list::Listed;
use super::request::decode_name;
use super::response::Response;
use super::subscription::{Labelled, Wanted};
use super::{Feed, list};
use crate::sse::Format;
use crate::vocabulary::{Error, Name};

pub(super) async fn stream(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    let mut entry = caller.entry(decode_name(name.as_bytes())?)?.allow_filters();
    entry.options.is_numbered = !caller.query.flag("checked_ids")?;
    caller.subscribe(&[], Wanted::One(Box::new(entry))).await
}

pub(super) async fn feed(caller: &Caller<'_>, feed: &Feed) -> Result<Response, Error> {
    let entry = caller.entry(feed.stream.clone())?.format(Format::Events);
    let entry = entry.filter(feed.filter_of(&caller.query, caller.api.max_filter_conditions)?);
    let entry = entry.resume_policy(feed.policy.clone());
    let wanted = Wanted::One(Box::new(entry));
    caller.subscribe(&["format", "must_exist"], wanted).await
}

pub(super) async fn many<B: http_body::Body>(
    caller: &Caller<'_>,
    body: B,
) -> Result<Response, Error> {
    let (query, max_conditions) = (caller.query.clone(), caller.api.max_filter_conditions);
    let parse = move |body: Vec<u8>| list::parse(&query, &body, max_conditions);
    let listed = match caller.parts.method {
        Method::POST => (caller.body(body, (caller.body_limit(), list::cost), parse)).await?,
        _ => parse(Vec::new())?,
    };
    // Ignoring it would start at the head, and so skip the batches that the client asked for.
    if caller.query.has("cursor") {
        return Err(Error::invalid_request(
            "one `cursor` cannot apply to many streams; use `start`, or give each entry of a POST \
             its own",
        ));
    }
    // A bad project or parameter is the request's fault, even if every entry is refused.
    let choices = Choices {
        query: &caller.query,
        own: None,
        last_event_id: Ok(None),
        is_labelled: true,
        max_conditions,
    };
    choices.apply(&mut caller.entry(Name::default_project())?.allow_filters())?;
    list::check_length(&listed, caller.api.max_streams_per_connection)?;
    let sends_ids = listed.iter().all(|it| it.own.is_none());
    let labelled = |Listed { name, label, own }| {
        let entry = Name::new(name).and_then(|name| Ok(caller.entry(name)?.allow_filters()));
        Labelled { label, own, entry }
    };
    let entries = listed.into_iter().map(labelled).collect();
    let wanted = Wanted::Many { entries, sends_ids };
    caller.subscribe(&[], wanted).await
}

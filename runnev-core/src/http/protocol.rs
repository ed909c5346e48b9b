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
    let wanted = std::future::ready(Ok(Wanted::One(Box::new(entry))));
    caller.subscribe(&[], wanted).await
}

pub(super) async fn feed(caller: &Caller<'_>, feed: &Feed) -> Result<Response, Error> {
    let entry = caller.entry(feed.stream.clone())?.format(Format::Events);
    let entry = entry.filter(feed.filter_of(&caller.query, caller.api.max_filter_conditions)?);
    let entry = entry.resume_policy(feed.policy.clone());
    let wanted = std::future::ready(Ok(Wanted::One(Box::new(entry))));
    caller.subscribe(&["format", "must_exist"], wanted).await
}

pub(super) async fn many<B: http_body::Body>(
    caller: &Caller<'_>,
    body: B,
) -> Result<Response, Error> {
    let body = match caller.parts.method {
        // The list takes its own turn.
        Method::POST => caller.body(body, (caller.body_limit(), |_| 0), Ok).await?,
        _ => Vec::new(),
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
        max_conditions: caller.api.max_filter_conditions,
    };
    choices.apply(&mut caller.entry(Name::default_project())?.allow_filters())?;
    let wanted = async {
        let sends_ids = body.is_empty();
        let by = (caller.gate(), &caller.owner());
        let max_conditions = caller.api.max_filter_conditions;
        let listed = list::parse(by, &caller.query, body.into(), max_conditions).await?;
        list::check_length(&listed, caller.api.max_streams_per_connection)?;
        let labelled = |Listed { name, label, own }| {
            let entry = Name::new(name).and_then(|name| Ok(caller.entry(name)?.allow_filters()));
            Labelled { label, own, entry }
        };
        let entries = listed.into_iter().map(labelled).collect();
        Ok(Wanted::Many { entries, sends_ids })
    };
    caller.subscribe(&[], wanted).await
}

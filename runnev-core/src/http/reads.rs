//! The routes that read without subscribing.

use std::future::poll_fn;
use std::io::Write;
use std::time::Duration;

use futures_util::future::OptionFuture;
use http::StatusCode;
use serde::Serialize;
use serde_json::json;

use super::Feed;
use super::caller::Caller;
use super::choices::checked_start;
use super::config::MAX_WAIT;
use super::response::{self, Response, to_json};
use crate::access::Action;
use crate::hub::{Page, Stream, Turn};
use crate::resume::{Position, Start, parse_seq};
use crate::vocabulary::{Error, ErrorKind, MAX_SEQ, Metadata, Name, Pattern, Seq, scan};

#[derive(Serialize)]
struct Listing<'a> {
    streams: &'a [Metadata],
    next: Option<&'a Name>,
}

pub(super) async fn metadata(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    let metadata = caller.readable(name)?.metadata().await?;
    Ok(response::json(StatusCode::OK, &metadata))
}

pub(super) async fn cursor(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    let metadata = caller.readable(name)?.metadata().await?;
    let cursor = json!({"cursor": metadata.cursor, "updated_at": metadata.updated_at});
    Ok(response::json(StatusCode::OK, &cursor))
}

pub(super) async fn batch(caller: &Caller<'_>, name: &str, seq: &str) -> Result<Response, Error> {
    let stream = caller.readable(name)?;
    let detail = "a batch is identified by its sequence number, which is a whole number";
    let seq = parse_seq(seq).ok_or_else(|| Error::new(ErrorKind::InvalidCursor, detail))?;
    caller.read_json(|turn| stream.batch(seq, turn)).await
}

pub(super) async fn history(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    let (stream, query) = (caller.readable(name)?, &caller.query);
    let start = checked_start(query, "cursor")?;
    let before = query.get("before", ErrorKind::InvalidCursor, |text| match text {
        "head" => Ok(Seq::MAX),
        _ => parse_seq(text).ok_or("it must be `head` or a sequence number"),
    })?;
    let limit = caller.limit()?;
    let filter = query.where_filter(caller.api.max_filter_conditions)?;
    let on_gap = query.on_gap(caller.api.policy.on_gap)?;
    // Clients cannot know the host's limit, so whatever the protocol allows is cut down to it.
    let longest = caller.api.max_wait;
    let wait = query.number("wait", 0, longest.max(MAX_WAIT).as_secs() as usize)?;
    if start.is_some() && before.is_some() {
        return Err(Error::invalid_request(
            "give `cursor` or `before`, not both",
        ));
    }
    let mut history = stream.history().filter(filter).limit(limit).on_gap(on_gap);
    if let Some(seconds) = wait {
        history = history.wait(Duration::from_secs(seconds as u64).min(longest));
    }
    let history = match before {
        Some(before) => history.before(before),
        None => history.start(start.unwrap_or(Start::Oldest)),
    };
    let is_held = wait.is_some_and(|seconds| seconds > 0) && before.is_none();
    let slot = is_held.then(|| caller.take_slot()).transpose()?;
    let eviction = slot
        .as_ref()
        .map(|slot| poll_fn(|cx| slot.poll_revoked(cx)));
    tokio::select! {
        biased;
        error = caller.lapsed() => Err(error),
        read = history.read(Some(caller.room())) => {
            read.map(|(page, room)| caller.large_json(page_json(page), room))
        }
        Some(()) = OptionFuture::from(eviction) => Err(Error::no_slot()),
    }
}

/// Serializing the batches would parse their events again, so they are copied in.
fn page_json(mut page: Page) -> Vec<u8> {
    const OPENING: &[u8] = br#"{"batches":["#;
    let batches = std::mem::take(&mut page.batches);
    let bytes = batches.iter().map(|batch| batch.json().len() + 64);
    let mut text = Vec::with_capacity(256 + bytes.sum::<usize>());
    text.extend(OPENING);
    for (index, batch) in batches.into_iter().enumerate() {
        // Writing to a Vec cannot fail.
        let _ = write!(text, "{}{batch}", if index == 0 { "" } else { "," });
    }
    text.extend(to_json(&page).strip_prefix(OPENING).unwrap_or_default());
    text
}

pub(super) async fn list(caller: &Caller<'_>) -> Result<Response, Error> {
    let listing = caller.listable()?;
    let query = &caller.query;
    let wanted = query.get("prefix", ErrorKind::InvalidRequest, Pattern::prefix)?;
    let wanted = wanted.unwrap_or_else(Pattern::all);
    let after = query.get("after", ErrorKind::InvalidCursor, Name::new)?;
    let limit = caller.limit()?;

    let read = async |mut turn: Turn| {
        // One more than the limit tells whether there is a next page.
        let mut streams = Vec::new();
        for pattern in granted_parts(&caller.grant.terms().streams, &wanted) {
            let missing = limit.saturating_add(1) - streams.len();
            let matching = listing().matching(pattern.clone());
            streams.extend(matching.after(after.clone()).limit(missing).await?);
        }
        let has_more = streams.len() > limit;
        streams.truncate(limit);
        let next = streams.last().filter(|_| has_more).map(Metadata::name);
        let streams = &streams;
        let text = to_json(&Listing { streams, next });
        turn.charge(8 * text.len());
        Ok(text)
    };
    caller.read_json(read).await
}

/// The parts of `wanted` that are granted, in byte order and without overlap.
fn granted_parts<'a>(granted: &'a [Pattern], wanted: &'a Pattern) -> Vec<&'a Pattern> {
    let mut parts: Vec<&Pattern> = granted
        .iter()
        .filter_map(|part| part.intersect(wanted))
        .collect();
    parts.sort_by_key(|part| (part.text(), !part.is_prefix()));
    parts.dedup_by(|later, earlier| earlier.covers(later));
    parts
}

/// A feed's past rows, newest first. `before` is a position like any id: the page has the rows that a reader there has had.
pub(super) async fn feed(caller: &Caller<'_>, feed: &Feed) -> Result<Response, Error> {
    let stream = caller.readable_named(feed.stream.clone())?;
    let before = caller.query.get("before", ErrorKind::InvalidCursor, |id| {
        Position::parse_opaque(id).ok_or("it must be the `next` value from an earlier page")
    })?;
    let limit = caller.limit()?;
    let filter = feed.filter_of(&caller.query, caller.api.max_filter_conditions)?;

    let through = before.unwrap_or(Position::after(MAX_SEQ));
    let mut history = stream.history().filter(filter).limit(limit);
    // A feed's ids are made of each event's index in its batch.
    history.keeps_indexes = true;
    let history = history.before(through.seq() + 1);
    let (page, room) = match history.read(Some(caller.room())).await {
        Err(error) if error.kind() == ErrorKind::StreamNotFound => (Page::default(), None),
        read => read?,
    };
    let mut older = page.batches.iter().flat_map(|batch| {
        let end = through.part_of(batch.seq()).unwrap_or(usize::MAX);
        let rows = Vec::from_iter(scan(batch.json())).into_iter().rev();
        let rows = rows.filter(move |(index, _)| *index < end);
        rows.map(|(index, row)| (Position::within(batch.seq(), index + 1).at(batch.ts()), row))
    });
    let rows: Vec<&str> = older.by_ref().take(limit).map(|(_, row)| row).collect();
    let unscanned = page.more.then(|| Position::within(page.cursor, 0));
    let next = older.next().map(|(position, _)| position).or(unscanned);

    let next = next.map_or_else(|| "null".to_owned(), |at| format!(r#""{at}""#));
    let live = before.unwrap_or(page.head.into());
    let rows = rows.join(",");
    let text = format!(r#"{{"data":[{rows}],"next":{next},"last_event_id":"{live}"}}"#);
    Ok(caller.large_json(text, room))
}

/// What a console needs beside a stream's metadata. It never asks the store about the stream.
pub(super) fn status(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    caller.readable(name)?;
    let changes = [Action::Publish, Action::Close, Action::Manage].into_iter();
    let granted = changes.filter(|&action| caller.writable(name, &[action]).is_ok());
    // The count shows who is online, which a mere reader of someone's inbox must not learn.
    let managed = caller.writable(name, &[Action::Manage]).ok();
    let actions = Vec::from_iter([Action::Read].into_iter().chain(granted));
    let status =
        json!({"actions": actions, "subscribers": managed.as_ref().map(Stream::reader_count)});
    Ok(response::json(StatusCode::OK, &status))
}

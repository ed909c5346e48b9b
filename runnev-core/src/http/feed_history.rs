//! A feed's past rows, newest first.

use http::StatusCode;

use super::Feed;
use super::caller::Caller;
use super::response::{self, Response};
use crate::access::Action;
use crate::hub::Page;
use crate::resume::Position;
use crate::sse::matching_events;
use crate::vocabulary::{Error, ErrorKind, MAX_SEQ};

/// `before` is a position like any id: the page has the rows that a reader there has had.
pub(super) async fn page(caller: &Caller<'_>, feed: &Feed) -> Result<Response, Error> {
    let stream = caller.stream_named(feed.stream.clone(), &[Action::Read])?;
    let before = caller.query.get("before", ErrorKind::InvalidCursor, |id| {
        Position::parse_opaque(id).ok_or("it must be the `next` of an earlier page")
    })?;
    let limit = caller.limit()?;
    let filter = caller
        .query
        .filter(caller.api.max_filter_conditions, |name| feed.path_of(name))?;

    let through = before.unwrap_or(Position::after(MAX_SEQ));
    let history = stream
        .history()
        .before(through.seq() + 1)
        .limit(limit)
        .containing(filter.clone());
    let page = match history.await {
        Err(error) if error.kind() == ErrorKind::StreamNotFound => Page::default(),
        page => page?,
    };
    let mut older = page.batches.iter().flat_map(|batch| {
        let (seq, end) = (
            batch.seq(),
            through.part_of(batch.seq()).unwrap_or(usize::MAX),
        );
        let rows = matching_events(batch, &filter)
            .rev()
            .filter(move |(index, _)| *index < end);
        rows.map(move |(index, row)| (Position::within(seq, index + 1), row))
    });
    let rows: Vec<&str> = older.by_ref().take(limit).map(|(_, row)| row).collect();
    let unscanned = page.more.then(|| Position::within(page.cursor, 0));
    let next = older.next().map(|(position, _)| position).or(unscanned);

    let next = next.map_or_else(|| "null".to_owned(), |position| format!(r#""{position}""#));
    let (rows, live) = (rows.join(","), before.unwrap_or(Position::after(page.head)));
    let text = format!(r#"{{"data":[{rows}],"next":{next},"last_event_id":"{live}"}}"#);
    Ok(response::json_text(StatusCode::OK, text))
}

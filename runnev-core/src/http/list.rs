//! The streams that a request for many names, in its query or in its body.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::query::Query;
use crate::hub::cost_of;
use crate::vocabulary::{Conditions, Error, Filter, MAX_SEQ, Timestamp, json};

pub(super) const MAX_ENTRIES: usize = 1000;
/// Each message's id has a part for every entry, and has to fit into a request's headers.
pub(super) const MAX_ENTRIES_WITH_IDS: usize = 50;
const MAX_LABEL_BYTES: usize = 255;

pub(super) struct Listed {
    pub(super) name: String,
    pub(super) label: String,
    /// Its members in a body: its filter, and the others as parameters.
    pub(super) own: Option<(Query, Filter)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    streams: Vec<ListEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListEntry {
    name: String,
    #[serde(rename = "as")]
    label: Option<String>,
    cursor: Option<Value>,
    cursor_ts: Option<Timestamp>,
    last: Option<u64>,
    after: Option<Timestamp>,
    r#where: Option<Conditions>,
    has: Option<Conditions>,
    on_gap: Option<String>,
    must_exist: Option<bool>,
}

/// Building the entries takes much longer than parsing them.
pub(super) fn cost(body: &[u8]) -> usize {
    8 * cost_of(body)
}

/// `body` is empty unless the request is a POST.
pub(super) fn parse(
    query: &Query,
    body: &[u8],
    max_conditions: usize,
) -> Result<Vec<Listed>, Error> {
    // Copying the query's filter into a thousand entries would multiply the request's size.
    if !body.is_empty() && !query.where_filter(max_conditions)?.is_empty() {
        return Err(Error::invalid_request(
            "in a POST, put the filters in each entry, not in the query string",
        ));
    }
    let listed = match body {
        [] => from_query(query),
        _ => from_body(body, max_conditions)?,
    };
    if listed.iter().any(|it| it.label.len() > MAX_LABEL_BYTES) {
        let detail = format!("a name or a label can be at most {MAX_LABEL_BYTES} bytes long");
        return Err(Error::invalid_request(detail));
    }
    Ok(listed)
}

pub(super) fn check_length(listed: &[Listed], max_entries: usize) -> Result<(), Error> {
    let Some(first) = listed.first() else {
        return Err(Error::invalid_request(
            "name a stream, with `stream=NAME` in the query or in a POST's `streams`",
        ));
    };
    let (max, remedy) = match first.own.is_none() && max_entries > MAX_ENTRIES_WITH_IDS {
        true => (MAX_ENTRIES_WITH_IDS, "list more in the body of a POST"),
        false => (max_entries, "open another connection for more"),
    };
    if listed.len() > max {
        let detail = format!("this request can follow at most {max} streams; {remedy}");
        return Err(Error::invalid_request(detail));
    }
    Ok(())
}

fn from_query(query: &Query) -> Vec<Listed> {
    let mut seen = HashSet::new();
    let names = query.all("stream").filter(|&name| seen.insert(name));
    // One more than can be served is enough to refuse the request.
    let listed = names.take(MAX_ENTRIES_WITH_IDS + 1).map(|name| Listed {
        name: name.to_owned(),
        label: name.to_owned(),
        own: None,
    });
    listed.collect()
}

fn from_body(body: &[u8], max_conditions: usize) -> Result<Vec<Listed>, Error> {
    let list: List = json::parse_object(body)?;
    let mut labels = HashSet::new();
    let listed = list.streams.into_iter().map(|entry| {
        let label = entry.label.unwrap_or_else(|| entry.name.clone());
        if !labels.insert(label.clone()) {
            let detail =
                "two entries have the same label; use `as` to give one of them a different label";
            return Err(Error::invalid_request(detail));
        }
        let cursor = entry.cursor.map(|cursor| match cursor {
            Value::String(word) if !word.is_empty() => word,
            other => other.to_string(),
        });
        let members = [
            ("cursor", cursor),
            ("cursor_ts", entry.cursor_ts.map(|it| it.to_string())),
            ("last", entry.last.map(|it| it.min(MAX_SEQ).to_string())),
            ("after", entry.after.map(|it| it.to_string())),
            ("on_gap", entry.on_gap),
            ("must_exist", entry.must_exist.map(|it| it.to_string())),
        ];
        let filter = Filter::from_json(entry.r#where, entry.has, max_conditions)?;
        Ok(Listed {
            name: entry.name,
            label,
            own: Some((Query::of(members), filter)),
        })
    });
    listed.collect()
}

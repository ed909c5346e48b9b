//! The events of one publish, checked and put in the form in which they are stored.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Error, ErrorKind, json};

#[derive(Clone, Copy, Debug)]
pub(crate) struct EventLimits {
    pub(crate) bytes: usize,
    pub(crate) count: usize,
    pub(crate) depth: usize,
}

impl EventLimits {
    pub(crate) fn too_large(&self) -> Error {
        let detail = format!(
            "a batch can be at most {} bytes; split it into smaller batches",
            self.bytes
        );
        Error::new(ErrorKind::TooLarge, detail)
    }
}

/// A JSON array of one or more events, on one line and with no white space outside its strings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Events(Bytes);

impl Events {
    /// What an erase leaves in an outbox row that has no other events and closes its stream. It
    /// differs from an application's own `[]`, which is a mistake and is rejected.
    pub(crate) const EMPTIED_ROW: &[u8] = b"[ ]";

    /// The batch for such a row.
    pub(crate) fn erased() -> Self {
        Self(Bytes::from_static(b"[]"))
    }

    /// The batch that stands in for a rejected outbox row. No publish can store these bytes, so a
    /// reader knows it from any other.
    pub(crate) fn rejected() -> Self {
        Self(Bytes::from_static(b"[ ]"))
    }

    pub(crate) fn parse(body: &[u8], limits: EventLimits) -> Result<Self, Error> {
        if body.len() > limits.bytes {
            return Err(limits.too_large());
        }
        Self::compact(json::parse(json::text(body)?)?, limits)
    }

    pub(crate) fn serialize<T: Serialize>(
        events: impl IntoIterator<Item = T>,
        limits: EventLimits,
    ) -> Result<Self, Error> {
        // One more than the limit is enough to refuse, even if the iterator never ends.
        let events: Vec<T> = events
            .into_iter()
            .take(limits.count.saturating_add(1))
            .collect();
        let text = serde_json::to_string(&events).map_err(|error| {
            let detail = format!("an event cannot be serialized as JSON: {error}");
            Error::new(ErrorKind::InvalidJson, detail)
        })?;
        if text.len() > limits.bytes {
            return Err(limits.too_large());
        }
        Self::compact_valid(&text, limits)
    }

    pub(crate) fn compact(array: &RawValue, limits: EventLimits) -> Result<Self, Error> {
        Self::compact_valid(array.get(), limits)
    }

    /// One pass over text that is known to be JSON.
    fn compact_valid(text: &str, limits: EventLimits) -> Result<Self, Error> {
        if !text.starts_with('[') {
            return Err(Error::invalid_request("the events must be a JSON array"));
        }
        let mut out = String::with_capacity(text.len());
        let (mut depth, mut count) = (0usize, 1usize);
        let (mut at, mut copied) = (0, 0);
        while let Some(byte) = text.as_bytes().get(at) {
            at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => {
                    out.push_str(&text[copied..at - 1]);
                    copied = at;
                }
                b'"' => at = end_of_string(text.as_bytes(), at),
                b'[' | b'{' if depth > limits.depth => {
                    let limit = limits.depth;
                    let detail =
                        format!("an event can be nested at most {limit} levels deep; flatten it");
                    return Err(Error::invalid_request(detail));
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' if depth == 1 => count += 1,
                _ => {}
            }
        }
        out.push_str(&text[copied..]);
        if out == "[]" {
            return Err(Error::invalid_request("a batch needs at least one event"));
        }
        if count > limits.count {
            let detail = format!(
                "a batch can have at most {} events; split it into smaller batches",
                limits.count
            );
            return Err(Error::invalid_request(detail));
        }
        let mut out = json::without_line_breaks(out);
        // A body that is mostly white space must not keep its size while it waits in the queue.
        out.shrink_to_fit();
        Ok(Self(out.into()))
    }

    /// The events of all `parts` as one batch. The caller sees to the limits.
    pub(crate) fn join(parts: &[Self]) -> Self {
        let inner: Vec<&[u8]> = parts
            .iter()
            .map(|part| &part.0[1..part.len() - 1])
            .collect();
        Self([b"[", inner.join(&b',').as_slice(), b"]"].concat().into())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.0
    }
}

/// The index after the closing quote of the string whose content begins at `at`.
fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(plain) = memchr::memchr2(b'"', b'\\', &json[at.min(json.len())..]) {
        if json[at + plain] == b'"' {
            return at + plain + 1;
        }
        at += plain + 2;
    }
    json.len()
}

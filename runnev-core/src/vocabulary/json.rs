//! Reading JSON text without respelling it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Error, ErrorKind};

/// The text of a body, without its byte-order mark.
pub(crate) fn text(body: &[u8]) -> Result<&str, Error> {
    let text = std::str::from_utf8(body).map_err(|error| {
        let at = error.valid_up_to();
        let detail = format!("the JSON is not UTF-8 at byte {at}; encode it as UTF-8");
        Error::new(ErrorKind::InvalidJson, detail)
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Parses `text`. Bad syntax is `invalid_json`, and a wrong shape is `invalid_request`.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| {
        if error.is_data() {
            // The message quotes the offending value, which can be as long as the body.
            let place = format!(" at line {} column {}", error.line(), error.column());
            let message = error.to_string();
            let message = message
                .trim_end_matches(&place)
                .replace("a nonzero u64", "a positive whole number")
                .replace("expected u64", "expected a whole number");
            Error::invalid_request(format!("{message:.400}{place}"))
        } else {
            Error::new(
                ErrorKind::InvalidJson,
                format!("the JSON is malformed: {error}"),
            )
        }
    })
}

/// Parses a body that must be one object, and that counts as `{}` when it is empty.
pub(crate) fn parse_object<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    let text = text(body)?;
    match text.trim_start().bytes().next() {
        None => parse("{}"),
        Some(b'{') => parse(text),
        // Left to serde, an array would fill the struct's fields in order.
        Some(_) => {
            parse::<&RawValue>(text)?;
            Err(Error::invalid_request("the body must be a JSON object"))
        }
    }
}

/// The elements of an array, each as it is spelled.
pub(crate) fn elements(array: &str) -> Vec<&str> {
    let elements: Vec<&RawValue> = serde_json::from_str(array).unwrap_or_default();
    elements.into_iter().map(RawValue::get).collect()
}

/// The content of a JSON string.
pub(crate) fn string(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"')?.strip_suffix('"')? {
        content if content.contains('\\') => serde_json::from_str(value).ok().map(Cow::Owned),
        content => Some(content.into()),
    }
}

/// `value` as JSON that no client takes for more than one line.
pub(crate) fn to_line(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value).map(without_line_breaks)
}

/// The same JSON, on one line. A `RawValue` keeps its white space, and a line break in that would
/// cut a frame. Some clients also break lines at U+0085, U+2028 and U+2029.
pub(crate) fn without_line_breaks(json: String) -> String {
    let bytes = json.as_bytes();
    let mut last_bytes = memchr::memchr3_iter(0x85, 0xa8, 0xa9, bytes);
    let ends_separator = |at| {
        matches!(
            bytes[..=at],
            [.., 0xc2, 0x85] | [.., 0xe2, 0x80, 0xa8 | 0xa9]
        )
    };
    if memchr::memchr2(b'\n', b'\r', bytes).is_none() && !last_bytes.any(ends_separator) {
        return json;
    }
    json.replace(['\n', '\r'], " ")
        .replace('\u{85}', r"\u0085")
        .replace('\u{2028}', r"\u2028")
        .replace('\u{2029}', r"\u2029")
}

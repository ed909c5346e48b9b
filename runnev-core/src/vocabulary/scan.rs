//! Goes through the events of a batch without building a list of them.

use serde::Deserialize;
use serde_json::value::RawValue;

/// Gives each event of `array`, with its index among those that were published.
pub(crate) fn scan(array: &str) -> impl Iterator<Item = (usize, &str)> {
    scan_with(array, |_| ((), None)).map(|(index, event, ())| (index, event))
}

/// The same, with what `read` makes of each event. It is given the text from that event on, and
/// also returns the event's length if it has found it, which saves a second pass.
pub(crate) fn scan_with<'a, T>(
    mut array: &'a str,
    read: impl Fn(&'a str) -> (T, Option<usize>),
) -> impl Iterator<Item = (usize, &'a str, T)> {
    let mut next_index = 0;
    std::iter::from_fn(move || {
        let spaced = array.strip_prefix(['[', ','])?;
        let text = spaced.trim_ascii_start();
        let (made, length) = read(text);
        let skip = || <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text));
        let length = length.or_else(|| Some(skip().ok()?.get().len()))?;
        let (event, rest) = text.split_at_checked(length)?;
        // Each erased event has left one space.
        let index = next_index + spaced.len() - text.len();
        array = rest.trim_ascii_start();
        next_index = index + 1;
        Some((index, event, made))
    })
}

//! The bytes of SSE frames.

use std::fmt::Display;
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use crate::resume::Position;
use crate::vocabulary::{BatchOpening, Checkpoint, Seq, Timestamp};

/// Room for one small batch and its trailer.
pub(crate) const SMALL_BYTES: usize = 512;

/// A custom SSE message returned by a [`render`](crate::http::SubscribeBuilder::render) hook, with
/// any text and any event name.
///
/// Neither the text nor the name can inject an SSE field or frame. Runnev always sets the ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    event: Option<String>,
    text: String,
    /// The messages that follow it, for the same item.
    more: Vec<Message>,
}

impl Message {
    /// Creates a message for `onmessage`. The text may have several lines; each line break arrives
    /// as LF.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            event: None,
            text: text.into(),
            more: Vec::new(),
        }
    }

    /// Sets the event name that listeners subscribe to. Control characters and other line breaks in
    /// the name become U+FFFD. Browsers have events of their own called `open` and `error`.
    #[must_use]
    pub fn event(self, name: impl AsRef<str>) -> Self {
        let is_unsafe = |c: char| c.is_control() || breaks_some_lines(c);
        Self {
            event: Some(name.as_ref().replace(is_unsafe, "\u{fffd}")),
            ..self
        }
    }

    /// Sends `next` after this message, for the same item.
    ///
    /// Only the last message carries the id, so a client that disconnects between them receives
    /// them all again. If one of them must not be repeated, such as one that appends a row, put it
    /// last.
    /// Datastar saves an id before it acts on the message, so for it add an empty last message, and
    /// make the others safe to repeat.
    #[must_use]
    pub fn and(mut self, next: Self) -> Self {
        self.more.push(next);
        self
    }

    /// Writes its frames without the blank line that ends the last one, so that an id can follow.
    fn write_fields(&self, out: &mut Vec<u8>) {
        if let Some(event) = &self.event {
            write_field(out, "event", event);
        }
        let text = self.text.replace("\r\n", "\n");
        for line in text.split(|c| matches!(c, '\r' | '\n') || breaks_some_lines(c)) {
            write_field(out, "data", line);
        }
        for next in &self.more {
            out.push(b'\n');
            next.write_fields(out);
        }
    }
}

/// Not line breaks in SSE, but some clients take them for such, so they could forge a field there.
fn breaks_some_lines(c: char) -> bool {
    matches!(
        c,
        '\u{b}' | '\u{c}' | '\u{1c}'..='\u{1e}' | '\u{85}' | '\u{2028}' | '\u{2029}'
    )
}

/// Frames as a connection with one stream sends them, and where each lies. A connection with many
/// streams needs that to add its labels and its own ids.
#[derive(Default)]
pub(crate) struct Frames {
    bytes: Vec<u8>,
    list: Vec<Frame>,
    /// The length of the [trailer](Self::trailer), which is not in the list.
    trailer_bytes: usize,
    last_id: Option<Position>,
}

#[derive(Clone, Copy)]
pub(crate) struct Frame {
    start: usize,
    pub(crate) kind: Kind,
    pub(crate) id: Option<Position>,
    /// The length of its `id` line.
    id_bytes: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One of the protocol's own, whose data is a JSON object.
    Object,
    /// One event, with no name.
    Event,
    /// What a render hook gave.
    Rendered,
    /// Only an id, or a comment.
    NoData,
}

impl Frames {
    pub(crate) fn with_capacity(frames: usize, bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            list: Vec::with_capacity(frames),
            ..Self::default()
        }
    }

    /// With `is_numbered`, the id is only the sequence number, and a trailer must follow.
    pub(crate) fn batch(&mut self, seq: Seq, ts: Timestamp, events: &[u8], is_numbered: bool) {
        let position = Position::after(seq).at(ts);
        self.begin(Kind::Object, Some(position));
        match is_numbered {
            true => self.write_id(seq),
            false => self.write_id(position),
        }
        let opening = BatchOpening(seq, ts);
        // Writing to a Vec cannot fail.
        let _ = write!(self.bytes, "event: batch\ndata: {{{opening}");
        self.bytes.extend_from_slice(events);
        self.bytes.extend_from_slice(b"}\n\n");
    }

    /// Ends numbered batches with a `position` event. A browser reconnects with its checked id, so a
    /// restore cannot go unnoticed. An id alone would not do, because Firefox ignores it.
    pub(crate) fn trailer(&mut self, position: Position) {
        let before = self.bytes.len();
        let members = cursor_members(position.checkpoint());
        let _ = write!(
            self.bytes,
            "id: {position}\nevent: position\ndata: {{{members}}}\n\n"
        );
        self.last_id = Some(position);
        self.trailer_bytes = self.bytes.len() - before;
    }

    pub(crate) fn position(&mut self, position: Position, has_id: bool) {
        let data = format_args!("{{{}}}", cursor_members(position.checkpoint()));
        self.object(has_id.then_some(position), "position", data);
    }

    pub(crate) fn object(&mut self, id: Option<Position>, event: &str, data: impl Display) {
        self.begin(Kind::Object, id);
        self.end(id, format_args!("event: {event}\ndata: {data}\n"));
    }

    pub(crate) fn event(&mut self, id: Position, json: &str) {
        self.begin(Kind::Event, Some(id));
        self.end(Some(id), format_args!("data: {json}\n"));
    }

    pub(crate) fn id(&mut self, id: Position) {
        self.begin(Kind::NoData, Some(id));
        self.end(Some(id), "");
    }

    pub(crate) fn comment(&mut self, text: impl Display) {
        self.begin(Kind::NoData, None);
        self.end(None, format_args!(": {text}\n"));
    }

    /// Browsers add no jitter of their own, so with a fixed delay all would reconnect at once.
    pub(crate) fn retry(&mut self, range: &RangeInclusive<Duration>) {
        let millis = fastrand::u128(range.start().as_millis()..=range.end().as_millis());
        self.begin(Kind::NoData, None);
        self.end(None, format_args!("retry: {millis}\n"));
    }

    /// The id comes last, because some clients save an id as soon as they read its line, and a cut
    /// inside the data after it would make them skip the message.
    pub(crate) fn message(&mut self, id: Option<Position>, message: &Message) {
        self.begin(Kind::Rendered, id);
        message.write_fields(&mut self.bytes);
        self.end(id, "");
    }

    fn begin(&mut self, kind: Kind, id: Option<Position>) {
        let start = self.bytes.len();
        let id_bytes = 0;
        self.list.push(Frame {
            start,
            kind,
            id,
            id_bytes,
        });
        self.last_id = id.or(self.last_id);
    }

    fn write_id(&mut self, id: impl Display) {
        let before = self.bytes.len();
        write_field(&mut self.bytes, "id", id);
        if let Some(frame) = self.list.last_mut() {
            frame.id_bytes = (self.bytes.len() - before) as u8;
        }
    }

    fn end(&mut self, id: Option<Position>, fields: impl Display) {
        id.inspect(|id| self.write_id(id));
        let _ = writeln!(self.bytes, "{fields}");
    }

    /// The frames of all `parts`, with the last one's trailer.
    pub(crate) fn join<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let frames = parts.clone().map(|it| it.list.len()).sum();
        let mut all = Self::with_capacity(frames, parts.clone().map(|it| it.bytes.len()).sum());
        for part in parts {
            all.bytes.truncate(all.bytes.len() - all.trailer_bytes);
            all.list.extend(part.list.iter().map(|frame| Frame {
                start: frame.start + all.bytes.len(),
                ..*frame
            }));
            all.bytes.extend_from_slice(&part.bytes);
            (all.trailer_bytes, all.last_id) = (part.trailer_bytes, part.last_id);
        }
        all
    }

    /// A small buffer stays as it is, since the allocator is slow to reuse the scraps.
    pub(crate) fn shrink(&mut self) {
        self.bytes.shrink_to(SMALL_BYTES);
        self.list.shrink_to_fit();
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn list(&self) -> &[Frame] {
        &self.list
    }

    pub(crate) fn last_id(&self) -> Option<Position> {
        self.last_id
    }

    /// About how much memory they hold.
    pub(crate) fn weight(&self) -> usize {
        192 + self.bytes.capacity() + size_of_val(&self.list[..])
    }

    /// The index of the first frame after `cursor`, where every frame has an id.
    pub(crate) fn index_after(&self, cursor: Seq) -> usize {
        let is_before = |frame: &Frame| frame.id.is_some_and(|id| id.seq() <= cursor);
        self.list.partition_point(is_before)
    }

    /// Where the frames from `index` on lie, with the trailer if there are any.
    pub(crate) fn tail(&self, index: usize) -> Range<usize> {
        let end = self.bytes.len();
        self.list.get(index).map_or(end, |frame| frame.start)..end
    }

    /// Where the lines of frame `index` lie, without its id and the blank line.
    pub(crate) fn fields(&self, index: usize) -> Range<usize> {
        let frame = &self.list[index];
        let next = self.list.get(index + 1).map(|next| next.start);
        let end = next.unwrap_or(self.bytes.len() - self.trailer_bytes) - 1;
        match frame.kind {
            Kind::Rendered => frame.start..end - usize::from(frame.id_bytes),
            _ => frame.start + usize::from(frame.id_bytes)..end,
        }
    }
}

/// Text that is not frames, such as a page of history.
impl From<Vec<u8>> for Frames {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }
}

impl From<Frames> for bytes::Bytes {
    fn from(frames: Frames) -> Self {
        frames.bytes.into()
    }
}

/// `"cursor":7,"cursor_ts":"…"`, without the time if that is not known.
pub(crate) fn cursor_members(checkpoint: Checkpoint) -> impl Display {
    std::fmt::from_fn(move |f| match checkpoint.ts() {
        Some(ts) => write!(f, r#""cursor":{},"cursor_ts":"{ts}""#, checkpoint.seq()),
        None => write!(f, r#""cursor":{}"#, checkpoint.seq()),
    })
}

/// One line of a frame. The value must not hold a line break.
fn write_field(out: &mut Vec<u8>, name: &str, value: impl Display) {
    // Writing to a Vec cannot fail.
    let _ = writeln!(out, "{name}: {value}");
}

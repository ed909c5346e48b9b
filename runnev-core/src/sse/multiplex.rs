//! Many streams on one connection. Each is an entry with a label, and has a follower of its own.
//!
//! The server keeps nothing between connections. A client resumes with its own cursors, or with an
//! id that holds the position of every entry.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::stream::SelectAll;
use serde_json::json;
use tokio::sync::Semaphore;

use super::follower::{Follower, Lanes};
use super::ids::{Ids, Key, Place};
use super::output::{Output, Stop};
use crate::frame::{Frames, Kind};
use crate::hub::View;
use crate::vocabulary::{Error, ErrorKind, json};

/// Data of this size is not copied for each connection.
const SHARED_BYTES: usize = 16 << 10;

pub(crate) struct Multiplex {
    /// Each has a waker of its own, so a publish costs one poll however many entries are idle.
    pub(super) entries: SelectAll<Entry>,
    /// The first member of each entry's data: `"stream":"LABEL",`.
    members: Vec<Box<str>>,
    ids: Option<Ids>,
    lanes: Arc<Lanes>,
    /// The entries that were refused, until the connection takes them.
    pub(super) refused: Vec<(usize, Output)>,
}

pub(super) struct Entry {
    pub(super) index: usize,
    /// `None` once it has stopped.
    pub(super) follower: Option<Box<Follower>>,
}

impl Multiplex {
    pub(crate) fn new(sends_ids: bool) -> Self {
        Self {
            entries: SelectAll::new(),
            members: Vec::new(),
            ids: sends_ids.then(Ids::default),
            lanes: Arc::new([3, 3, 8].map(|jobs| Arc::new(Semaphore::new(jobs)))),
            refused: Vec::new(),
        }
    }

    /// Adds an entry, which the client's id has at `place`. Its follower is `None` if it is over.
    pub(crate) fn add(
        &mut self,
        label: &str,
        (key, mut place): (Key, Option<Place>),
        follower: Result<Option<Follower>, Error>,
    ) {
        let index = self.members.len();
        // A string cannot fail to serialize.
        let label = json::to_line(&label).unwrap_or_default();
        self.members.push(format!(r#""stream":{label},"#).into());
        match follower {
            Ok(Some(mut follower)) => {
                // The first id has every entry's start, or a cut after it would start the others
                // afresh. An entry that begins with a snapshot has no position until that is sent.
                place = place.or(follower.position().map(Place::At));
                follower.lanes = Some(Arc::clone(&self.lanes));
                let follower = Some(Box::new(follower));
                self.entries.push(Entry { index, follower });
            }
            Ok(None) => {}
            Err(error) => self.refused.push((index, Self::refusal(error))),
        }
        if let Some(ids) = &mut self.ids {
            ids.push(key, place);
        }
    }

    /// Whether the client has had all that there is.
    pub(crate) fn is_spent(&self) -> bool {
        self.entries.is_empty() && self.refused.is_empty()
    }

    /// The frames that tell of an entry's refusal.
    fn refusal(error: Error) -> Output {
        let mut frames = Frames::default();
        if let Some(damage) = error.damage() {
            frames.object(None, "damaged", json!({"reason": damage}));
        }
        let (kind, detail) = (error.kind(), error.http_detail());
        let refusal = json!({"code": kind.code(), "status": kind.status(), "detail": detail});
        frames.object(None, "refused", json::to_line(&refusal).unwrap_or_default());
        Output::of(frames, Some(Stop::Refused(error)))
    }

    /// Writes frame `frame` of entry `index` with its label and the connection's id. `stop` follows
    /// if it is the entry's last. Large data goes to `share`, as a range of `view`.
    pub(super) fn write(
        &mut self,
        out: &mut Vec<u8>,
        (index, stop): (usize, Option<&Stop>),
        (view, frame): (&View, usize),
        share: &mut dyn FnMut(&mut Vec<u8>, Range<usize>),
    ) {
        let (kind, id) = (view.list()[frame].kind, view.list()[frame].id);
        let place = match stop {
            // The id keeps its position, so that a reconnect goes on after a repair or with more room.
            Some(Stop::Refused(error))
                if error.damage().is_some() || error.kind() == ErrorKind::TooManySubscriptions =>
            {
                None
            }
            Some(Stop::Ended(_) | Stop::Refused(_)) => Some(Place::Over),
            _ => id.map(Place::At),
        };
        let mut write_id = |out: &mut Vec<u8>| {
            if let (Some(ids), Some(place)) = (&mut self.ids, place) {
                ids.write(out, index, place);
            }
        };
        let member = self.members[index].as_bytes();
        let Range { start, end } = view.fields(frame);
        let mut copy = |out: &mut Vec<u8>, data: Range<usize>| match data.len() >= SHARED_BYTES {
            true => share(out, data),
            false => out.extend_from_slice(&view.bytes()[data]),
        };
        if kind == Kind::Rendered {
            copy(out, start..end);
        }
        write_id(out);
        match kind {
            Kind::Object => {
                let text = &view.bytes()[start..end];
                let opened = text
                    .iter()
                    .position(|&it| it == b'{')
                    .map_or(0, |at| at + 1);
                out.extend_from_slice(&text[..opened]);
                out.extend_from_slice(member);
                copy(out, start + opened..end);
            }
            Kind::Event => {
                out.extend_from_slice(b"data: {");
                out.extend_from_slice(member);
                out.extend_from_slice(br#""event":"#);
                copy(out, start + "data: ".len()..end - 1);
                out.extend_from_slice(b"}\n");
            }
            Kind::Rendered => {}
            Kind::NoData => return out.push(b'\n'),
        }
        out.push(b'\n');
        // This client keeps its cursors from the data, and these kinds have none there.
        let has_no_cursor = self.ids.is_none() && kind != Kind::Object;
        if let Some(position) = id.filter(|id| has_no_cursor && !id.is_inside_batch()) {
            let mut frames = Frames::default();
            frames.position(position, false);
            self.write(out, (index, None), (&View::new(frames), 0), share);
        }
    }
}

impl futures_util::Stream for Entry {
    type Item = (usize, Output);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(follower) = &mut self.follower else {
            return Poll::Ready(None);
        };
        let output = ready!(follower.poll(cx));
        let output = match output.stop {
            Some(Stop::Refused(error)) => Multiplex::refusal(error),
            _ => output,
        };
        if output.stop.is_some() {
            self.follower = None;
        }
        Poll::Ready(Some((self.index, output)))
    }
}

//! A state's blob.

use std::io::Write;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hub::stored::corrupt;
use crate::hub::stored::record::{BatchInfo, Totals};
use crate::store::{State, StoreError, StoreErrorKind};
use crate::vocabulary::{Seq, Settings};

/// A node refuses a state with a higher one, and with it the stream's records.
const FORMAT: u64 = 2;
const USUAL_BYTES: usize = 256;

/// A state's blob, as JSON. It is written with every change, hence the short names. Times are in
/// milliseconds since 1970. Stored blobs may have the members `k` and `j`, which mean nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateBlob {
    /// Rises with each change, so that two states of a stream can be put in order.
    #[serde(rename = "r")]
    pub(crate) revision: u64,
    /// Random, and new when the stream is created again.
    #[serde(rename = "i")]
    pub(crate) incarnation: u64,
    /// The head of the deleted stream that this one goes on from.
    #[serde(rename = "h", default, skip_serializing_if = "is_default")]
    pub(crate) inherited_head: Option<Seq>,
    #[serde(rename = "c")]
    pub(crate) created_at: i64,
    /// The time of the newest batch.
    #[serde(rename = "p", default, skip_serializing_if = "is_default")]
    pub(crate) published_at: i64,
    /// What the clock showed then, if that time was far ahead of it.
    #[serde(rename = "q", default, skip_serializing_if = "is_default")]
    pub(crate) clock_at_publish: i64,
    /// When it was last configured, closed or deleted.
    #[serde(rename = "m", default, skip_serializing_if = "is_default")]
    pub(crate) managed_at: i64,
    /// When a writer last said that it is alive.
    #[serde(rename = "w", default, skip_serializing_if = "is_default")]
    pub(crate) writer_seen_at: i64,
    /// The first sequence that it ever had.
    #[serde(rename = "f", default, skip_serializing_if = "is_default")]
    pub(crate) first: Seq,
    /// Everything that was ever published to it.
    #[serde(rename = "t", default, skip_serializing_if = "is_default")]
    pub(crate) total: Totals,
    /// The oldest batch that is kept. It is out of date, and older, if it is not above the floor.
    #[serde(rename = "o", default, skip_serializing_if = "is_default")]
    pub(crate) oldest: Option<BatchInfo>,
    /// The floor through which the store has freed its records.
    #[serde(rename = "x", default, skip_serializing_if = "is_default")]
    pub(crate) freed: Seq,
    #[serde(rename = "e", default, skip_serializing_if = "is_default")]
    pub(crate) closing: Option<Closing>,
    #[serde(rename = "s", default, skip_serializing_if = "is_default")]
    pub(crate) settings: Settings,
    /// Random, and written before a cut is worked out. While it is there, the store has not gone
    /// back to a time before it.
    #[serde(rename = "u", default, skip_serializing_if = "is_default")]
    pub(crate) cut_mark: Option<u32>,
    #[serde(rename = "l", default, skip_serializing_if = "is_default")]
    pub(crate) lease: Option<Lease>,
    /// Rises before and after events are erased. Whatever was read at a lower count may hold them.
    #[serde(rename = "g", default, skip_serializing_if = "is_default")]
    pub(crate) erases: u64,
    /// Whether it was created by a close that may not create lasting streams.
    #[serde(rename = "y", default, skip_serializing_if = "is_default")]
    pub(crate) is_temporary: bool,
    /// Whether it is the tombstone of an expired stream that the next publish brings back. Such a
    /// stream has not ended, and it keeps its incarnation.
    #[serde(rename = "d", default, skip_serializing_if = "is_default")]
    pub(crate) is_dormant: bool,
    /// The floor and the version that it was written with. A store may raise the floor, but only
    /// together with the version.
    #[serde(rename = "b", default, skip_serializing)]
    written_with: Option<(Seq, i64)>,
    /// This and the checksum are the last members. A stored blob has all three or none.
    #[serde(rename = "v", default, skip_serializing)]
    format: u64,
    #[serde(rename = "z", default, skip_serializing)]
    checksum: Option<u32>,
}

/// The claim of an exclusive writer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// Random, and different for each writer.
    #[serde(rename = "i")]
    pub(crate) id: u64,
    #[serde(rename = "r")]
    pub(crate) renewed_at: i64,
    /// How long after that another writer may start.
    #[serde(rename = "d")]
    pub(crate) millis: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Closing {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) abandoned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) note: Option<String>,
}

impl Closing {
    pub(crate) const ABANDONED: Self = Self {
        abandoned: true,
        note: None,
    };

    pub(crate) fn closed(note: Option<String>) -> Self {
        let abandoned = false;
        Self { abandoned, note }
    }
}

impl StateBlob {
    /// It does not check the checksum, which covers more than the blob.
    pub(crate) fn decode(blob: &[u8]) -> Result<Self, StoreError> {
        let decoded = serde_json::from_slice::<Self>(blob);
        // A newer format may have other fields. It must not pass for damage, which can be deleted.
        let format = match &decoded {
            Ok(decoded) => Some(decoded.format),
            Err(_) => serde_json::from_slice(blob).map_or(None, |json: Value| json["v"].as_u64()),
        };
        if format > Some(FORMAT) {
            let message = "a stream was written by a newer release of Runnev; upgrade this node";
            return Err(StoreError::new(StoreErrorKind::NewerFormat, message));
        }
        decoded.map_err(|error| corrupt("a stream's state is unreadable").with_source(error))
    }

    fn note(&self) -> Option<&str> {
        self.closing.as_ref()?.note.as_deref()
    }

    /// Whether it has a closing note that `next`, which replaces it, lacks.
    pub(crate) fn loses_note_in(&self, next: Option<&Self>) -> bool {
        self.note().is_some() && self.note() != next.and_then(Self::note)
    }

    /// Whether `state`, whose blob this is, is what was stored.
    pub(super) fn is_intact(&self, state: &State) -> bool {
        let Some((floor, version)) = self.written_with else {
            return self.format == 0 && self.checksum.is_none();
        };
        let is_raised = state.floor > floor && state.version != version;
        let has_ending = self.format == FORMAT && self.checksum.is_some();
        (state.floor == floor || is_raised) && has_ending && has_own_checksum(state)
    }

    pub(super) fn encode(&self, state: &State) -> Bytes {
        let mut json = Vec::with_capacity(USUAL_BYTES);
        // Writing to a Vec cannot fail, and neither can serializing this: it has no maps.
        let _ = serde_json::to_writer(&mut json, self);
        json.pop();
        json.extend_from_slice(br#","b":"#);
        let _ = serde_json::to_writer(&mut json, &(state.floor, state.version));
        let sum = checksum(state, &json);
        let _ = write!(json, r#","v":{FORMAT},"z":{sum}}}"#);
        json.into()
    }
}

/// Whether the blob has the checksum that this format gives it, whichever format it names.
pub(super) fn has_own_checksum(state: &State) -> bool {
    memchr::memmem::rfind(&state.blob, br#","v":"#).is_some_and(|end| {
        let sum = checksum(state, &state.blob[..end]);
        state.blob.ends_with(format!(r#","z":{sum}}}"#).as_bytes())
    })
}

fn checksum(state: &State, members: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&state.head.to_le_bytes());
    crc.update(&[u8::from(state.deleted), FORMAT as u8]);
    crc.update(members);
    crc.finalize()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! The words that every other module uses. Nothing here does I/O.

/// Serializes a type as it displays, and deserializes it as it parses.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(input)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

mod batch;
mod checkpoint;
mod digest;
mod error;
mod events;
mod filter;
mod item;
pub(crate) mod json;
mod metadata;
mod name;
mod pattern;
mod scan;
mod seq;
mod settings;
mod snapshot;
mod time;

pub use batch::{Batch, Event, Receipt};
pub(crate) use batch::{BatchOpening, EventArray};
pub use checkpoint::Checkpoint;
pub(crate) use digest::Digest;
pub(crate) use error::write_with_causes;
pub use error::{Error, ErrorKind};
pub(crate) use events::{EventLimits, Events};
pub use filter::Filter;
pub(crate) use filter::{Condition, Conditions, Test};
pub use item::{Damage, End, EndReason, Gap, GapReason, Item, UnauthorizedReason};
pub use metadata::Metadata;
pub use name::{Name, StreamId};
pub use pattern::Pattern;
pub(crate) use scan::{scan, scan_with};
pub use seq::{MAX_SEQ, Seq};
pub use settings::Settings;
pub use snapshot::Snapshot;
pub(crate) use time::timer_safe;
pub use time::{TimeSource, Timestamp};

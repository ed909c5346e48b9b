//! The words that every other module uses. Nothing here does I/O.

mod error;
mod name;
mod time;

pub use error::{Error, ErrorKind};
pub use name::{Name, StreamId};
pub use time::{TimeSource, Timestamp};

/// A batch's number within its stream. As a cursor, 0 stands before the first batch.
pub type Seq = u64;

/// The highest sequence, 2<sup>53</sup> − 1: the last integer that JavaScript holds exactly.
pub const MAX_SEQ: Seq = (1 << 53) - 1;

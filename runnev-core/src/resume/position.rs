use std::fmt;
use std::num::NonZeroUsize;

use crate::vocabulary::{Checkpoint, Gap, GapReason, MAX_SEQ, Seq, Timestamp};

/// Which sequences a stream has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    /// The first sequence that it ever had, or 0.
    pub(crate) first: Seq,
    pub(crate) floor: Seq,
    pub(crate) head: Seq,
}

/// How far a reader has got: through batch `seq`, or through its first `part` events.
///
/// It displays as an SSE id: `c7`, or `c7.2` inside a batch, and then the time in milliseconds if
/// that is known: `c7-1785841333418`. Clients keep ids, so no spelling can ever change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    seq: Seq,
    part: Option<NonZeroUsize>,
    /// The time of batch `seq`, which tells it from another log's batch of the same number.
    ts: Option<Timestamp>,
}

impl Position {
    pub(crate) fn after(seq: Seq) -> Self {
        Self {
            seq,
            part: None,
            ts: None,
        }
    }

    /// Past the first `events` events of batch `seq`.
    pub(crate) fn within(seq: Seq, events: usize) -> Self {
        match NonZeroUsize::new(events) {
            None => Self::after(seq.saturating_sub(1)),
            part => Self {
                part,
                ..Self::after(seq)
            },
        }
    }

    /// The same position, where batch `seq` has the time `ts`.
    pub(crate) fn at(self, ts: impl Into<Option<Timestamp>>) -> Self {
        let ts = ts.into().filter(|_| self.seq > 0);
        Self { ts, ..self }
    }

    /// Reads an id that is not a plain number. One that begins with `e` has no time.
    pub(crate) fn parse_opaque(id: &str) -> Option<Self> {
        let Some(id) = id.strip_prefix('c') else {
            return Self::parse_place(id.strip_prefix('e')?);
        };
        let Some((place, millis)) = id.split_once('-') else {
            return Self::parse_place(id);
        };
        let ts = Timestamp::from_millis(i64::try_from(parse_seq(millis)?).ok()?);
        Some(Self::parse_place(place)?.at(ts))
    }

    fn parse_place(place: &str) -> Option<Self> {
        let Some((seq, part)) = place.split_once('.') else {
            return parse_seq(place).map(Self::after);
        };
        let (seq, part) = (parse_seq(seq)?, usize::try_from(parse_seq(part)?).ok()?);
        (seq > 0 && part > 0).then(|| Self::within(seq, part))
    }

    /// The last batch that is dealt with, in whole or in part.
    pub(crate) fn seq(self) -> Seq {
        self.seq
    }

    /// The time of that batch, if it is known.
    pub(crate) fn ts(self) -> Option<Timestamp> {
        self.ts
    }

    /// The sequence to read on after.
    pub(crate) fn cursor(self) -> Seq {
        self.seq.saturating_sub(Seq::from(self.is_inside_batch()))
    }

    /// The cursor with its time. Inside a batch there is none, since `ts` is not the cursor's.
    pub(crate) fn checkpoint(self) -> Checkpoint {
        Checkpoint::new(self.cursor(), self.ts.filter(|_| !self.is_inside_batch()))
    }

    /// Whether it names a batch without that batch's time.
    pub(crate) fn is_unchecked(self) -> bool {
        self.seq > 0 && self.ts.is_none()
    }

    pub(crate) fn is_inside_batch(self) -> bool {
        self.part.is_some()
    }

    /// How many events of batch `seq` are dealt with, if the position lies inside that batch.
    pub(crate) fn part_of(self, seq: Seq) -> Option<usize> {
        self.part.filter(|_| self.seq == seq).map(usize::from)
    }

    /// The gap that a reader here must be told of, if the sequences alone show one.
    pub(crate) fn gap(self, bounds: Bounds) -> Option<Gap> {
        // A number below the first that the stream ever had is from a log that has been wiped.
        let predates_stream = bounds.floor < self.seq && self.seq < bounds.first;
        // A time says that the reader had that batch, so it must drop what it built from it.
        if self.seq > bounds.head || (predates_stream && self.ts.is_some()) {
            Some(self.jump(GapReason::Ahead, bounds.floor))
        } else if self.cursor() < bounds.floor || predates_stream {
            Some(self.jump(GapReason::Expired, bounds.floor))
        } else {
            None
        }
    }

    pub(crate) fn jump(self, reason: GapReason, resumed_after: Seq) -> Gap {
        Gap {
            reason,
            cursor: self.cursor(),
            resumed_after,
            resumed_after_ts: None,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}", self.seq)?;
        if let Some(part) = self.part {
            write!(f, ".{part}")?;
        }
        self.ts
            .map_or(Ok(()), |ts| write!(f, "-{}", ts.as_millis()))
    }
}

impl From<Checkpoint> for Position {
    fn from(checkpoint: Checkpoint) -> Self {
        Self::after(checkpoint.seq()).at(checkpoint.ts())
    }
}

/// Digits only: `str::parse` alone would take a leading `+`.
pub(crate) fn parse_seq(text: &str) -> Option<Seq> {
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|&seq| is_digits && seq <= MAX_SEQ)
}

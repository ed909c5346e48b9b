use std::fmt;

use super::parse_seq;
use crate::vocabulary::{Gap, GapReason, Seq};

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
/// It displays as the opaque id of `format=events`, `e7` or `e7.2`. Clients keep those, so the
/// spelling can never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    seq: Seq,
    part: Option<usize>,
}

impl Position {
    pub(crate) fn after(seq: Seq) -> Self {
        Self { seq, part: None }
    }

    /// Past the first `events` events of batch `seq`.
    pub(crate) fn within(seq: Seq, events: usize) -> Self {
        match events {
            0 => Self::after(seq.saturating_sub(1)),
            _ => Self {
                seq,
                part: Some(events),
            },
        }
    }

    pub(crate) fn parse_opaque(id: &str) -> Option<Self> {
        let id = id.strip_prefix('e')?;
        let Some((seq, part)) = id.split_once('.') else {
            return parse_seq(id).map(Self::after);
        };
        let (seq, part) = (parse_seq(seq)?, usize::try_from(parse_seq(part)?).ok()?);
        (seq > 0 && part > 0).then(|| Self::within(seq, part))
    }

    /// The last batch that is dealt with, in whole or in part.
    pub(crate) fn seq(self) -> Seq {
        self.seq
    }

    /// The sequence to read on after.
    pub(crate) fn cursor(self) -> Seq {
        self.seq.saturating_sub(Seq::from(self.part.is_some()))
    }

    /// How many events of batch `seq` are dealt with, if the position lies inside that batch.
    pub(crate) fn part_of(self, seq: Seq) -> Option<usize> {
        self.part.filter(|_| self.seq == seq)
    }

    /// The gap that a reader here must be told of, if it cannot simply go on.
    pub(crate) fn gap(self, bounds: Bounds) -> Option<Gap> {
        // A number below the first that the stream ever had is from a log that has been wiped.
        let predates_stream = bounds.floor < self.seq && self.seq < bounds.first;
        if self.seq > bounds.head {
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
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            Some(part) => write!(f, "e{}.{part}", self.seq),
            None => write!(f, "e{}", self.seq),
        }
    }
}

//! What can be asked of the committer, and what it answers.

use super::ledger::{Closing, Mark};
use super::snapshot::Found;
use crate::vocabulary::{Error, ErrorKind, Events, Receipt, Seq, Settings};

/// A batch that has no number yet.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    pub(super) events: Events,
    pub(super) key: Option<String>,
    pub(super) expected_cursor: Option<Seq>,
    pub(super) close: bool,
    pub(super) fence: Fence,
    /// An earlier attempt may have been stored after this sequence. Its key must still be kept, or
    /// nothing can tell whether this one would repeat it.
    pub(super) tried_after: Option<Seq>,
}

/// The incarnation that a writer began in. It must not touch a stream that was made again since.
pub(super) type Fence = Option<u64>;

impl Draft {
    pub(super) fn new(events: Events) -> Self {
        Self {
            events,
            key: None,
            expected_cursor: None,
            close: false,
            fence: None,
            tried_after: None,
        }
    }
}

#[derive(Debug)]
pub(super) enum Op {
    Publish(Draft),
    /// Outbox rows by id. They share one change, or a later row could pass an earlier one.
    Relay(Vec<(i64, Draft)>),
    Close(Closing, Fence),
    Configure(Settings),
    Delete,
    /// A writer is alive.
    Heartbeat(Fence),
    Sweep(Sweep),
}

/// What the sweeper found out by reading. It holds however much has been published since, so it
/// can ride in the publishers' own change.
#[derive(Debug)]
pub(super) struct Sweep {
    pub(super) incarnation: u64,
    /// The floor through which the store has freed its records.
    pub(super) freed: Seq,
    pub(super) cut: Option<Cut>,
    /// Not just after an outage, in which a living writer could not make itself heard.
    pub(super) may_close_idle: bool,
}

#[derive(Debug)]
pub(super) struct Cut {
    /// The settings that called for it.
    pub(super) settings: Settings,
    pub(super) floor: Seq,
    pub(super) oldest: Option<Mark>,
}

#[derive(Debug)]
pub(super) enum Done {
    Published(Receipt),
    /// The rows that cannot be published, and why.
    Relayed(Vec<(i64, Error)>),
    Changed {
        stream: Found,
        created: bool,
    },
}

impl Op {
    pub(super) fn drafts(&self) -> impl Iterator<Item = &Draft> {
        let (one, rows) = match self {
            Self::Publish(draft) => (Some(draft), &[][..]),
            Self::Relay(rows) => (None, &rows[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(rows.iter().map(|(_, draft)| draft))
    }

    pub(super) fn bytes(&self) -> usize {
        self.drafts().map(|draft| draft.events.len()).sum()
    }

    pub(super) fn fence(&self) -> Fence {
        match self {
            Self::Publish(draft) => draft.fence,
            Self::Close(_, fence) | Self::Heartbeat(fence) => *fence,
            _ => None,
        }
    }

    /// Whether it can begin or end an incarnation, which a change does not mix with batches.
    pub(super) fn needs_own_change(&self) -> bool {
        matches!(self, Self::Configure(_) | Self::Delete)
    }
}

impl Done {
    /// Each op has one kind of answer, so this would be a fault of the hub's own.
    pub(super) fn unexpected(&self) -> Error {
        Error::new(ErrorKind::Internal, "the hub gave the wrong kind of answer")
    }
}

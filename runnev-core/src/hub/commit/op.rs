//! What can be asked of the committer, and what it answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tracing::Span;

use crate::hub::budget::Party;
use crate::hub::stored::{BatchInfo, Boundary, Closing, MaybeState, StreamState};
use crate::store::Record;
use crate::vocabulary::{Error, ErrorKind, Events, Receipt, Seq, Settings};

/// A batch that has no number yet.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(crate) events: Events,
    pub(crate) key: Option<String>,
    pub(crate) expected_cursor: Option<Seq>,
    pub(crate) close: bool,
    pub(crate) fence: Fence,
    /// An earlier attempt may have been stored after this sequence. Its key must still be kept, or
    /// nothing can tell whether this one would repeat it.
    pub(crate) tried_after: Option<Seq>,
    /// Whom it counts against in the queue.
    pub(crate) holder: Party,
    pub(crate) link: Option<Link>,
    pub(crate) traceparent: Option<Arc<str>>,
    /// What its commit follows from.
    pub(crate) span: Span,
}

/// Drafts for one stream that their sender retries in order. Once one of them has failed for a
/// passing reason, the later ones must not overtake it. The earlier ones still go ahead, or a request
/// that is too large for the queue would never make progress.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    length: AtomicUsize,
    /// The rank of the earliest draft that has failed, or 0.
    failed: AtomicUsize,
}

/// A draft's place in a chain. Earlier drafts have higher ranks.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    chain: Arc<Chain>,
    rank: usize,
}

impl Link {
    pub(crate) fn last_of(chain: Arc<Chain>) -> Self {
        let rank = usize::MAX - chain.length.fetch_add(1, SeqCst);
        Self { chain, rank }
    }

    pub(super) fn note<T>(&self, answer: &Result<T, Error>) {
        if is_passing_failure(answer) {
            self.chain.failed.fetch_max(self.rank, SeqCst);
        }
    }

    pub(super) fn follows_failure(&self) -> bool {
        self.chain.failed.load(SeqCst) > self.rank
    }
}

pub(super) fn is_passing_failure<T>(answer: &Result<T, Error>) -> bool {
    (answer.as_ref())
        .is_err_and(|error| error.is_retryable() || error.kind() == ErrorKind::Internal)
}

pub(super) fn overloaded(cause: &str) -> Error {
    let detail = format!("{cause}, so nothing was stored; try again");
    Error::new(ErrorKind::Overloaded, detail)
}

/// What a stream's requests are planned on.
#[derive(Default)]
pub(crate) struct Basis {
    pub(super) state: MaybeState,
    /// Whether the state was read for these requests. It always is if the stream has to be created.
    pub(super) is_fresh: bool,
    pub(super) is_project_deleted: bool,
    /// What the store has under the requests' idempotency keys.
    pub(super) keyed: HashMap<String, Record>,
}

/// What must still hold for a writer's request to go ahead. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Fence {
    /// The incarnation that it began in. It must not touch a stream that was created again since.
    pub(crate) incarnation: Option<u64>,
    /// The id of its lease, if it is exclusive.
    pub(crate) lease: Option<u64>,
}

/// An exclusive writer's request for a stream's lease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) id: u64,
    pub(crate) lease: Duration,
    pub(crate) takes_over: bool,
}

impl Draft {
    pub(crate) fn new(events: Events) -> Self {
        Self {
            events,
            key: None,
            expected_cursor: None,
            close: false,
            fence: Fence::default(),
            tried_after: None,
            holder: None,
            link: None,
            traceparent: None,
            span: Span::none(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Publish(Draft),
    /// Outbox rows by id. They share one change, or a later row could pass an earlier one.
    Relay {
        rows: Vec<(i64, Draft)>,
        /// The stream's count of erases, as it was known before the rows were read.
        erases: u64,
    },
    Close(Closing, Fence),
    /// A close by someone who may do nothing else, so a stream that it creates is temporary.
    Stop(Closing, Party),
    Configure(Settings),
    /// Replaces the first settings with the second, if the stream has them.
    Reconfigure(Box<[Settings; 2]>),
    Delete,
    /// A writer is alive.
    Heartbeat(Fence),
    Claim(Claim),
    /// An exclusive writer has ended, and leaves the stream open.
    Release(Fence),
    /// Asks for a fresh state. Unlike a reader's, this read cannot be held up by a slow stream.
    Look,
    Sweep(Sweep),
    Trim(Cut),
    CountErase {
        creates: bool,
    },
}

/// What the sweeper found out by reading. Later publishes cannot make it untrue, so it can share
/// a change with them.
#[derive(Clone, Debug)]
pub(crate) struct Sweep {
    pub(crate) incarnation: u64,
    /// The floor through which the store has freed its records.
    pub(crate) freed: Seq,
    /// A cut, and the settings that called for it.
    pub(crate) cut: Option<(Cut, Settings)>,
    /// False just after an outage, during which a writer that is alive could send no heartbeat.
    pub(crate) may_close_idle: bool,
}

/// A new floor, and the batch after it.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub(crate) proof: Proof,
    pub(crate) floor: Seq,
    pub(crate) oldest: Option<BatchInfo>,
}

impl Cut {
    /// The cut at a `boundary` that was searched for in `stream`.
    pub(crate) fn new(proof: Proof, stream: &StreamState, boundary: &Boundary) -> Self {
        Self {
            proof,
            floor: boundary.cursor,
            // The proof says nothing about batches that came after that state.
            oldest: boundary.next.filter(|next| next.seq <= stream.head),
        }
    }
}

/// What shows that a cut was worked out on the log that it is applied to. After a failover, the same
/// numbers can belong to other batches.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Proof {
    /// The stream has not changed at all. If it has, the planner leaves a mark for a second try.
    Version(i64),
    /// The state still has this `cut_mark`.
    Mark(u32),
}

#[derive(Debug)]
pub(crate) enum Done {
    Published(Receipt),
    /// The row that could not be published, if any, and why. Those after it were not tried.
    Relayed(Vec<(i64, Error)>),
    /// Nothing was relayed, since an erase may have rewritten the rows. This is the present count.
    RowsOutdated(u64),
    Changed {
        stream: MaybeState,
        created: bool,
    },
}

impl Op {
    pub(crate) fn drafts(&self) -> impl Iterator<Item = &Draft> {
        let (one, rows) = match self {
            Self::Publish(draft) => (Some(draft), &[][..]),
            Self::Relay { rows, .. } => (None, &rows[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(rows.iter().map(|(_, draft)| draft))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.drafts().map(|draft| draft.events.len()).sum()
    }

    pub(crate) fn fence(&self) -> Fence {
        match self {
            Self::Publish(draft) => draft.fence,
            Self::Close(_, fence) | Self::Heartbeat(fence) | Self::Release(fence) => *fence,
            _ => Fence::default(),
        }
    }

    pub(crate) fn holder(&self) -> Party {
        match self {
            Self::Publish(Draft { holder, .. }) | Self::Stop(_, holder) => holder.clone(),
            _ => None,
        }
    }

    /// The bytes of the texts that a caller chose: events, keys and a note.
    pub(crate) fn text_bytes(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Self::Close(closing, _) | Self::Stop(closing, _) => length(&closing.note),
            _ => self.bytes() + self.drafts().map(|it| length(&it.key)).sum::<usize>(),
        }
    }
}

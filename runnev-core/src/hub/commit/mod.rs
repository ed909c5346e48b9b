//! Every change to a stream: requests wait in the `queue`, `dispatch` decides when a group of them
//! starts, `basis` reads what they are planned on, the `planner` folds each stream's requests into
//! one change, and `group` commits many changes in one call and answers.

// Imports go one way: each of these uses only those below it.
mod dispatch;

mod basis;
mod group;

mod committer;

mod lanes;
mod planner;
mod queue;

mod line;
mod op;

pub(super) use committer::{Committer, too_large_for_store};
pub(super) use dispatch::commit_until_closed;
pub(super) use op::{Chain, Claim, Cut, Done, Draft, Fence, Link, Op, Proof, Sweep};

//! The ways in which one tenant abuses a node.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Habit {
    /// 100,000 streams are all due when the server starts
    Overdue,
    /// Five batches of 1,000 events a second go to 2,000 subscribers with a filter each
    Inboxes,
    /// 44 uploads of 1 MB lack their last byte
    Unfinished,
    /// 200 history pages and 50 subscriptions are never read
    Unread,
    /// 50 users stall on a batch of 1 MB, and one more reads pages
    StalledUsers,
    /// 30 clients read pages of 4 MB at 2 MB a second
    SlowPages,
    /// One writer publishes to a stream, whose row is locked on PostgreSQL
    Locked,
    /// A token that may only close creates streams
    Closing,
    /// 32 writers publish batches of 1 MB
    Flood,
    /// The same, to a stream each
    WideFlood,
    /// 100 writers send `POST /batches`, with 1,000 streams in each request
    GatheredFlood,
    /// Four clients filter an event of 1 MB, nested 30 deep, by 32 conditions, and hang up
    DeepEvent,
    /// 200 subscribers with a filter each replay 30 batches of 10,000 events
    Replays,
    /// 25 connections replay five such batches, through 1,000 entries with a filter path each
    FilterPaths,
    /// 90 connections open 1,000 entries each, with different times and counts to start from
    LongLists,
    /// 1,000 subscribers come and go, on a node that has only 3,000 slots
    Crowd,
}

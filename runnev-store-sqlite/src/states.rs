//! Where a stream's state is kept.
//!
//! Updating it in place would dirty a page for nearly every stream of a commit. So a new state is
//! appended to `runnev_journal`, and the narrow `runnev_latest` points to it. It is copied to the
//! stream's own row only if it is still the latest when the journal drops it.

use runnev_core::store::State;
use runnev_core::{StreamId, Timestamp};
use rusqlite::{CachedStatement, Connection, OptionalExtension, params};

use crate::chain::{self, Chain, Link};
use crate::error::Result;
use crate::recent::Summary;

/// How many states the journal keeps. A stream that changes once in so many is never copied.
const JOURNAL_ROWS: i64 = 8192;
/// How many are dropped at once. It bounds the pause that copying them can cause.
const FOLD_ROWS: i64 = 512;

pub(crate) struct Stream {
    pub(crate) state: State,
    pub(crate) chain: Chain,
}

pub(crate) fn find(db: &Connection, id: &StreamId) -> Result<Option<Stream>> {
    let mut select = db.prepare_cached(
        "SELECT version, head, floor, deleted, due_at, blob, id, newest_id, newest_seq, unmarked
         FROM runnev_states WHERE project = ?1 AND name = ?2",
    )?;
    let found = select.query_row([id.project().as_str(), id.name().as_str()], |row| {
        let mut state = State::new(row.get(0)?);
        state.head = chain::seq_at(row, 1)?;
        state.floor = chain::seq_at(row, 2)?;
        state.deleted = row.get(3)?;
        state.due_at = row.get::<_, Option<i64>>(4)?.map(Timestamp::from_millis);
        state.blob = row.get::<_, Vec<u8>>(5)?.into();
        let chain = Chain {
            stream: row.get(6)?,
            newest: Link::at(row, 7)?,
            unmarked: row.get(9)?,
        };
        Ok(Stream { state, chain })
    });
    Ok(found.optional()?)
}

pub(crate) fn row_of(db: &Connection, id: &StreamId) -> Result<Option<i64>> {
    let mut select =
        db.prepare_cached("SELECT id FROM runnev_streams WHERE project = ?1 AND name = ?2")?;
    let found = select.query_row([id.project().as_str(), id.name().as_str()], |row| {
        row.get(0)
    });
    Ok(found.optional()?)
}

/// Makes the row of a stream whose first state is about to be saved.
pub(crate) fn create(db: &Connection, id: &StreamId, state: &State) -> Result<Chain> {
    db.prepare_cached(
        "INSERT INTO runnev_streams (project, name, deleted, due_at,
             version, head, floor, newest_id, newest_seq, unmarked, blob)
         VALUES (?1, ?2, ?3, ?4, ?5, 0, 0, 0, 0, 0, ?6)",
    )?
    .execute(params![
        id.project().as_str(),
        id.name().as_str(),
        state.deleted,
        state.due_at.map(Timestamp::as_millis),
        // These two only take up the room that the state will need, so that pages need not split.
        state.version,
        &state.blob[..],
    ])?;
    Ok(Chain::new(db.last_insert_rowid()))
}

/// Updates the two fields that are indexed, and so stay in the stream's row. They seldom change.
pub(crate) fn reindex(db: &Connection, old: &Summary, new: &State) -> Result<()> {
    let stream = old.chain.stream;
    if old.deleted != new.deleted {
        db.prepare_cached("UPDATE runnev_streams SET deleted = ?2 WHERE id = ?1")?
            .execute(params![stream, new.deleted])?;
    }
    if old.due_at != new.due_at {
        db.prepare_cached("UPDATE runnev_streams SET due_at = ?2 WHERE id = ?1")?
            .execute(params![stream, new.due_at.map(Timestamp::as_millis)])?;
    }
    Ok(())
}

/// Saves states. Like an [`Appender`](crate::rows::Appender), it holds its statements.
pub(crate) struct Journal<'a> {
    db: &'a Connection,
    writer: i32,
    insert: CachedStatement<'a>,
    /// The ids of the first and the last row that it has added.
    added: Option<(i64, i64)>,
    /// The streams whose earlier states are to be overwritten.
    outdated: Vec<i64>,
}

impl<'a> Journal<'a> {
    pub(crate) fn new(db: &'a Connection, writer: i32) -> Result<Self> {
        Ok(Self {
            db,
            writer,
            outdated: Vec::new(),
            insert: db.prepare_cached(
                "INSERT INTO runnev_journal
                     (writer, stream, version, head, floor, newest_id, newest_seq, unmarked, blob)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            )?,
            added: None,
        })
    }

    pub(crate) fn save(&mut self, chain: &Chain, state: &State) -> Result<()> {
        self.insert.execute(params![
            self.writer,
            chain.stream,
            state.version,
            chain::signed(state.head),
            chain::signed(state.floor),
            chain.newest.id,
            chain::signed(chain.newest.seq),
            chain.unmarked,
            &state.blob[..],
        ])?;
        let entry = self.db.last_insert_rowid();
        self.added.get_or_insert((entry, entry)).1 = entry;
        Ok(())
    }

    /// Has [`finish`](Self::finish) overwrite the stream's earlier states.
    pub(crate) fn forget_past_of(&mut self, stream: i64) {
        self.outdated.push(stream);
    }

    /// Makes the saved states the latest, and returns whether it overwrote earlier ones. The journal
    /// has no index by stream, so one pass over it serves the whole commit.
    pub(crate) fn finish(self) -> Result<bool> {
        if let Some((first, last)) = self.added {
            let set_latest = "REPLACE INTO runnev_latest (stream, entry)
                SELECT stream, id FROM runnev_journal WHERE id >= ?1";
            self.db.prepare_cached(set_latest)?.execute([first])?;
            let boundary = last - last % FOLD_ROWS;
            if boundary >= first && boundary > JOURNAL_ROWS {
                fold(self.db, boundary - JOURNAL_ROWS)?;
            }
        }
        if self.outdated.is_empty() {
            return Ok(false);
        }
        let streams = serde_json::Value::from(self.outdated).to_string();
        for sql in [
            "UPDATE runnev_journal SET blob = x''
             WHERE stream IN (SELECT value FROM json_each(?1)) AND NOT EXISTS (
                 SELECT 1 FROM runnev_latest l
                 WHERE l.stream = runnev_journal.stream AND l.entry = runnev_journal.id
             )",
            "UPDATE runnev_streams SET blob = zeroblob(length(blob))
             WHERE id IN (SELECT l.stream FROM json_each(?1) JOIN runnev_latest l ON l.stream = value)",
        ] {
            self.db.prepare_cached(sql)?.execute([&streams])?;
        }
        Ok(true)
    }
}

pub(crate) fn remove(db: &Connection, stream: i64) -> Result<()> {
    db.prepare_cached("DELETE FROM runnev_streams WHERE id = ?1")?
        .execute([stream])?;
    db.prepare_cached("DELETE FROM runnev_latest WHERE stream = ?1")?
        .execute([stream])?;
    Ok(())
}

/// The id of the journal's last row, or 0. That row is never dropped, so ids only rise.
pub(crate) fn last_entry(db: &Connection) -> Result<i64> {
    let mut select = db.prepare_cached("SELECT coalesce(max(id), 0) FROM runnev_journal")?;
    Ok(select.query_row([], |row| row.get(0))?)
}

/// Drops the journal's rows up to `entry`, after copying those that are still a stream's latest.
pub(crate) fn fold(db: &Connection, entry: i64) -> Result<()> {
    for sql in [
        "UPDATE runnev_streams SET (version, head, floor, newest_id, newest_seq, unmarked, blob) =
             (SELECT version, head, floor, newest_id, newest_seq, unmarked, blob
              FROM runnev_journal
              WHERE id = (SELECT entry FROM runnev_latest WHERE stream = runnev_streams.id))
         WHERE id IN (SELECT stream FROM runnev_latest WHERE entry <= ?1)",
        "DELETE FROM runnev_latest WHERE entry <= ?1",
        "DELETE FROM runnev_journal WHERE id <= ?1",
    ] {
        db.prepare_cached(sql)?.execute([entry])?;
    }
    Ok(())
}

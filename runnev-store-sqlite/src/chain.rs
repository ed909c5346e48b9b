//! Where a stream's batches are kept.
//!
//! An index of every batch by stream would dirty a page for each stream of a commit. So batches
//! lie in the order of arrival, each links to its stream's previous one, and only every 32nd is
//! indexed: a mark. Any batch is one look-up and a short walk away.
//!
//! A row that was deleted by hand breaks its chain. A walk goes on at the row before it, as a read
//! of an index would, and the hub notices the hole. Failing instead would hide the batches around it.

use runnev_core::Seq;
use rusqlite::{Connection, OptionalExtension, Row};

use crate::error::Result;
use crate::rows::Links;

/// A batch's row, or with sequence 0, none.
///
/// SQLite may give a trimmed batch's id to another, so a link is followed only to a row whose
/// stream and sequence match too.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    pub(crate) id: i64,
    pub(crate) seq: Seq,
}

impl Link {
    /// From the columns `first` (the id) and the next (the sequence).
    pub(crate) fn at(row: &Row<'_>, first: usize) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(first)?,
            seq: seq_at(row, first + 1)?,
        })
    }
}

pub(crate) fn seq_at(row: &Row<'_>, column: usize) -> rusqlite::Result<Seq> {
    let value: i64 = row.get(column)?;
    Seq::try_from(value).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, value))
}

/// A sequence as SQLite takes it. Only a cursor can be too large, and it stays above every batch.
pub(crate) fn signed(seq: Seq) -> i64 {
    i64::try_from(seq).unwrap_or(i64::MAX)
}

/// The batches of one stream.
#[derive(Clone, Copy)]
pub(crate) struct Chain {
    /// The stream's row.
    pub(crate) stream: i64,
    pub(crate) newest: Link,
    /// How many batches have come since the last mark.
    pub(crate) unmarked: i64,
}

impl Chain {
    pub(crate) fn new(stream: i64) -> Self {
        Self {
            stream,
            newest: Link::default(),
            unmarked: 0,
        }
    }

    /// Where to walk back from to find the first batch above `seq`: the next mark, or the newest.
    pub(crate) fn entry_above(&self, db: &Connection, seq: Seq) -> Result<Link> {
        let mut select = db.prepare_cached(
            "SELECT batch, seq FROM runnev_marks WHERE stream = ?1 AND seq > ?2
             ORDER BY seq LIMIT 1",
        )?;
        let mark = select.query_row([self.stream, signed(seq)], |row| Link::at(row, 0));
        Ok(mark.optional()?.unwrap_or(self.newest))
    }

    /// Where a walk back to `above` goes on if the batch at `lost` is gone.
    pub(crate) fn bridge(&self, db: &Connection, lost: Link, above: Seq) -> Result<Link> {
        if lost.seq <= above.saturating_add(1) {
            return Ok(Link::default());
        }
        self.search_before(db, lost, i64::MAX)
    }

    /// The stream's last batch among the `rows` rows before `link`. No index helps with that.
    pub(crate) fn search_before(&self, db: &Connection, link: Link, rows: i64) -> Result<Link> {
        let mut select = db.prepare_cached(
            "SELECT id, seq FROM runnev_batches
             WHERE id < ?1 AND id >= ?1 - ?4 AND stream = ?2 AND seq < ?3 ORDER BY id DESC LIMIT 1",
        )?;
        let [id, stream, seq] = self.address(link);
        let found = select.query_row([id, stream, seq, rows], |row| Link::at(row, 0));
        Ok(found.optional()?.unwrap_or_default())
    }

    /// The batches from `from` back to the first above `seq`, newest first.
    pub(crate) fn walk(&self, db: &Connection, from: Link, seq: Seq) -> Result<Vec<Link>> {
        let (mut links, mut rows) = (Vec::new(), Links::new(db)?);
        let mut link = from;
        while link.seq > seq {
            link = match rows.previous(self, link)? {
                Some(previous) => {
                    links.push(link);
                    previous
                }
                None => self.bridge(db, link, seq)?,
            };
        }
        Ok(links)
    }

    /// The idempotency key that the batch at `link` was stored under.
    pub(crate) fn key(&self, db: &Connection, link: Link) -> Result<Option<String>> {
        let mut select = db.prepare_cached("SELECT key FROM runnev_batches WHERE id = ?1")?;
        Ok(select.query_row([link.id], |row| row.get(0))?)
    }

    pub(crate) fn address(&self, link: Link) -> [i64; 3] {
        [link.id, self.stream, signed(link.seq)]
    }
}

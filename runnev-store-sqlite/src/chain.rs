//! Where a stream's batches are kept.
//!
//! An index of every batch by stream would dirty a page for each stream of a commit. So batches
//! lie in the order of arrival, each links to its stream's previous one, and only every 32nd is
//! indexed: a mark. Any batch is one look-up and a short walk away.
//!
//! A row that was deleted by hand breaks its chain. A walk goes on at the row before it, as a read
//! of an index would, and the hub notices the hole. Failing instead would hide the batches around it.

use runnev_core::store::Record;
use runnev_core::{Seq, Timestamp};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Row, params};

use crate::error::Result;

/// No reader relies on this number, so it can change without a new format.
const MARK_EVERY: i64 = 32;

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

/// Adds batches to chains. It holds its statements, since looking one up costs a third as much as
/// running it.
pub(crate) struct Appender<'a> {
    db: &'a Connection,
    insert_batch: CachedStatement<'a>,
    insert_key: CachedStatement<'a>,
}

impl<'a> Appender<'a> {
    pub(crate) fn new(db: &'a Connection) -> Result<Self> {
        Ok(Self {
            db,
            insert_batch: db.prepare_cached(
                "INSERT INTO runnev_batches
                     (stream, seq, previous_id, previous_seq, ts, key, blob, events)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            )?,
            insert_key: db.prepare_cached(
                "REPLACE INTO runnev_keys (stream, key, seq, batch) VALUES (?1, ?2, ?3, ?4)",
            )?,
        })
    }

    pub(crate) fn append(&mut self, chain: &mut Chain, record: &Record) -> Result<()> {
        let seq = signed(record.seq);
        self.insert_batch.execute(params![
            chain.stream,
            seq,
            chain.newest.id,
            signed(chain.newest.seq),
            record.ts.as_millis(),
            record.key,
            &record.blob[..],
            &record.events[..],
        ])?;
        let id = self.db.last_insert_rowid();
        chain.newest = Link {
            id,
            seq: record.seq,
        };
        chain.unmarked += 1;
        if chain.unmarked >= MARK_EVERY {
            chain.unmarked = 0;
            let mark = "INSERT INTO runnev_marks (stream, seq, batch) VALUES (?1, ?2, ?3)";
            self.db
                .prepare_cached(mark)?
                .execute([chain.stream, seq, id])?;
        }
        if let Some(key) = &record.key {
            self.insert_key
                .execute(params![chain.stream, key, seq, id])?;
        }
        Ok(())
    }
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

    /// The link that the batch at `link` holds, or `None` if that batch is gone.
    pub(crate) fn previous(&self, db: &Connection, link: Link) -> Result<Option<Link>> {
        // The last condition ends every walk, even in a damaged file.
        let mut select = db.prepare_cached(
            "SELECT previous_id, previous_seq FROM runnev_batches
             WHERE id = ?1 AND stream = ?2 AND seq = ?3 AND previous_seq < seq",
        )?;
        let previous = select.query_row(self.address(link), |row| Link::at(row, 0));
        Ok(previous.optional()?)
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
        let mut links = Vec::new();
        let mut link = from;
        while link.seq > seq {
            link = match self.previous(db, link)? {
                Some(previous) => {
                    links.push(link);
                    previous
                }
                None => self.bridge(db, link, seq)?,
            };
        }
        Ok(links)
    }

    /// The batch at `link` and the link that it holds, or `None` if that batch is gone.
    pub(crate) fn fetch(&self, db: &Connection, link: Link) -> Result<Option<(Record, Link)>> {
        let mut select = db.prepare_cached(
            "SELECT ts, events, blob, previous_id, previous_seq FROM runnev_batches
             WHERE id = ?1 AND stream = ?2 AND seq = ?3 AND previous_seq < seq",
        )?;
        let found = select.query_row(self.address(link), |row| {
            let ts = Timestamp::from_millis(row.get(0)?);
            let (events, blob): (Vec<u8>, Vec<u8>) = (row.get(1)?, row.get(2)?);
            Ok((Record::new(link.seq, ts, events, blob), Link::at(row, 3)?))
        });
        Ok(found.optional()?)
    }

    /// The idempotency key that the batch at `link` was stored under.
    pub(crate) fn key(&self, db: &Connection, link: Link) -> Result<Option<String>> {
        let mut select = db.prepare_cached("SELECT key FROM runnev_batches WHERE id = ?1")?;
        Ok(select.query_row([link.id], |row| row.get(0))?)
    }

    fn address(&self, link: Link) -> [i64; 3] {
        [link.id, self.stream, signed(link.seq)]
    }
}

//! Writes and reads the rows of a chain. Each type holds its statements for many rows, since looking
//! a statement up costs a third as much as running it.

use runnev_core::Timestamp;
use runnev_core::store::Record;
use rusqlite::{CachedStatement, Connection, OptionalExtension, params};

use crate::chain::{Chain, Link, signed};
use crate::error::Result;

/// No reader relies on this number, so it can change without a new format.
const MARK_EVERY: i64 = 32;

/// Adds batches to chains.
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

/// Follows links.
pub(crate) struct Links<'a>(CachedStatement<'a>);

impl<'a> Links<'a> {
    pub(crate) fn new(db: &'a Connection) -> Result<Self> {
        // The last condition ends every walk, even in a damaged file.
        Ok(Self(db.prepare_cached(
            "SELECT previous_id, previous_seq FROM runnev_batches
             WHERE id = ?1 AND stream = ?2 AND seq = ?3 AND previous_seq < seq",
        )?))
    }

    /// The link that the batch at `link` holds, or `None` if that batch is gone.
    pub(crate) fn previous(&mut self, chain: &Chain, link: Link) -> Result<Option<Link>> {
        let previous = self
            .0
            .query_row(chain.address(link), |row| Link::at(row, 0));
        Ok(previous.optional()?)
    }
}

/// Reads batches.
pub(crate) struct Batches<'a>(CachedStatement<'a>);

impl<'a> Batches<'a> {
    pub(crate) fn new(db: &'a Connection) -> Result<Self> {
        Ok(Self(db.prepare_cached(
            "SELECT ts, events, blob, previous_id, previous_seq FROM runnev_batches
             WHERE id = ?1 AND stream = ?2 AND seq = ?3 AND previous_seq < seq",
        )?))
    }

    /// The batch at `link` and the link that it holds, or `None` if that batch is gone.
    pub(crate) fn fetch(&mut self, chain: &Chain, link: Link) -> Result<Option<(Record, Link)>> {
        let found = self.0.query_row(chain.address(link), |row| {
            let ts = Timestamp::from_millis(row.get(0)?);
            let (events, blob): (Vec<u8>, Vec<u8>) = (row.get(1)?, row.get(2)?);
            Ok((Record::new(link.seq, ts, events, blob), Link::at(row, 3)?))
        });
        Ok(found.optional()?)
    }
}

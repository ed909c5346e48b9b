//! Consecutive small records of one change share a row, since a row costs the server far more than
//! its bytes do. A large record is a pack by itself, and takes one row for each of its parts.

use runnev_core::store::{Bytes, Record, StoreError};
use runnev_core::{Seq, StreamId, Timestamp};

use crate::rows::Row;
use crate::sql::{Sql, sql};

/// Queries rely on this to find the pack that has a record, so raising it needs a new format.
pub(crate) const MAX_RECORDS: Seq = 32;
/// InnoDB moves a row of over 8 KB to pages of its own.
const MAX_BYTES: usize = 7000;

/// A record's time, the length of its events, its key and its blob.
type Head<'a> = (i64, usize, Option<&'a str>, &'a [u8]);

/// A pack as it is stored.
pub(crate) struct Pack {
    pub(crate) stream: StreamId,
    /// The number of its last record, which no trim or erase changes.
    pub(crate) seq: Seq,
    pub(crate) records: Vec<Record>,
    /// Its heads are unreadable. The records then have no blob, so the hub takes them for damaged.
    /// It can only be deleted whole, since nothing says where each record's events are.
    pub(crate) is_damaged: bool,
    has_parts: bool,
}

pub(crate) fn packs_of(records: &[Record]) -> impl Iterator<Item = &[Record]> + Send {
    let size =
        |it: &Record| 16 + it.events.len() + it.blob.len() + it.key.as_ref().map_or(0, String::len);
    let (mut count, mut bytes) = (0, 0);
    records.chunk_by(move |before, record| {
        count += 1;
        bytes += size(before);
        let fits = count < MAX_RECORDS && bytes + size(record) <= MAX_BYTES;
        let joins = fits && before.seq.checked_add(1) == Some(record.seq);
        if !joins {
            (count, bytes) = (0, 0);
        }
        joins
    })
}

fn heads(records: &[Record]) -> Vec<u8> {
    fn head(it: &Record) -> Head<'_> {
        (
            it.ts.as_millis(),
            it.events.len(),
            it.key.as_deref(),
            &it.blob,
        )
    }
    // Nothing in them can fail to serialize.
    postcard::to_allocvec(&Vec::from_iter(records.iter().map(head))).unwrap_or_default()
}

/// The values of a pack's rows, each with at most `part_bytes` of events.
pub(crate) fn rows(
    stream: &StreamId,
    pack: &[Record],
    part_bytes: usize,
) -> impl Iterator<Item = Sql> + Send {
    let mut heads = heads(pack);
    let events = match pack {
        [only] => only.events.clone(),
        _ => Vec::from_iter(pack.iter().map(|it| &it.events[..]))
            .concat()
            .into(),
    };
    (0..events.len().div_ceil(part_bytes).max(1)).map(move |part| {
        sql!(
            "(?,?,?,?,?,?,?)",
            stream,
            pack.last().map(|record| record.seq),
            part,
            pack.first().map(|record| record.seq),
            events.len(),
            std::mem::take(&mut heads).as_slice(),
            events.chunks(part_bytes).nth(part).unwrap_or_default(),
        )
    })
}

impl Pack {
    /// If it is a shared row, the statement that leaves `records`, its last ones, in it. The events
    /// that stay are not sent: the server may log them, and the next step of an erase may want them gone.
    pub(crate) fn splice(&self, records: &[Record]) -> Option<Sql> {
        const UPDATE: &str = "UPDATE runnev_batches FORCE INDEX (PRIMARY)
            SET first_seq = ?, size = ?, heads = ?, events = CONCAT(?)
            WHERE stream = ? AND seq = ? AND part = 0";
        let size = |records: &[Record]| records.iter().map(|it| it.events.len()).sum::<usize>();
        if self.has_parts || self.records.len() < 2 || size(records) > MAX_BYTES {
            return None;
        }
        let first = records.first()?.seq;
        let (gone, old) = self
            .records
            .split_at_checked(self.records.len().checked_sub(records.len())?)?;
        let mut end = size(gone);
        let pieces = old.iter().zip(records).map(|(old, new)| {
            let length = old.events.len();
            end += length;
            match old.events == new.events {
                true => sql!("SUBSTRING(events, ?, ?)", end - length + 1, length),
                false => sql!("?", new.events),
            }
        });
        let (events, heads) = (Sql::join(pieces), heads(records));
        Some(sql!(
            UPDATE,
            first,
            size(records),
            heads.as_slice(),
            events,
            self.stream,
            self.seq
        ))
    }
}

/// Joins the parts of each pack. The rows have `stream, seq, part, first_seq, heads, events`, and
/// are in the order of the primary key.
///
/// A missing or edited part is left for the hub to find, by the records' checksums and links. An
/// error here would also withhold the sound records around it.
pub(crate) fn assemble(rows: Vec<Row>) -> Result<Vec<Pack>, StoreError> {
    let mut packs = Vec::<Part>::new();
    for mut row in rows {
        let mut part = Part {
            stream: row.get()?,
            seq: row.get()?,
            number: row.get()?,
            first_seq: row.get()?,
            heads: row.bytes()?,
            events: row.bytes()?,
        };
        if part.number == 0 {
            packs.push(part);
        } else if let Some(first) = packs.last_mut()
            && (&first.stream, first.seq) == (&part.stream, part.seq)
        {
            first.events.append(&mut part.events);
            first.number = part.number;
        }
    }
    Ok(packs.into_iter().map(Part::into_pack).collect())
}

struct Part {
    stream: StreamId,
    seq: Seq,
    /// Once the parts are joined, that of the last.
    number: usize,
    first_seq: Seq,
    heads: Vec<u8>,
    events: Vec<u8>,
}

impl Part {
    fn into_pack(self) -> Pack {
        let heads = postcard::from_bytes::<Vec<Head<'_>>>(&self.heads).ok();
        let heads = heads.filter(|heads| (1..=MAX_RECORDS).contains(&(heads.len() as Seq)));
        let earlier = match &heads {
            Some(heads) => heads.len() as Seq - 1,
            None => self.seq.saturating_sub(self.first_seq).min(MAX_RECORDS - 1),
        };
        let first = self.seq.saturating_sub(earlier);
        let is_damaged = heads.is_none();
        let mut heads = heads.into_iter().flatten();
        let mut events = Bytes::from(self.events);
        let record = |seq| {
            let (millis, length, key, blob) = heads.next().unwrap_or_default();
            // The last takes all that is left, so that added bytes show too.
            let length = if seq < self.seq { length } else { usize::MAX };
            let events = events.split_to(length.min(events.len()));
            let mut record =
                Record::new(seq, Timestamp::from_millis(millis), events, blob.to_vec());
            record.key = key.map(str::to_owned);
            record
        };
        Pack {
            records: (first..=self.seq).map(record).collect(),
            stream: self.stream,
            seq: self.seq,
            is_damaged,
            has_parts: self.number > 0,
        }
    }
}

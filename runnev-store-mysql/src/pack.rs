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

/// The number of its last record names a pack. A trim or an erase does not change that.
pub(crate) fn seq_of(pack: &[Record]) -> Seq {
    pack.last().map_or(0, |record| record.seq)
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

/// The values of a pack's rows, each with at most `part_bytes` of events.
pub(crate) fn rows(
    stream: &StreamId,
    pack: &[Record],
    part_bytes: usize,
) -> impl Iterator<Item = Sql> + Send {
    let heads = pack.iter().map(|it| {
        (
            it.ts.as_millis(),
            it.events.len(),
            it.key.as_deref(),
            &it.blob[..],
        )
    });
    // Nothing in them can fail to serialize.
    let mut heads = postcard::to_allocvec(&heads.collect::<Vec<Head<'_>>>()).unwrap_or_default();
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
            seq_of(pack),
            part,
            pack.first().map(|record| record.seq),
            events.len(),
            std::mem::take(&mut heads).as_slice(),
            events.chunks(part_bytes).nth(part).unwrap_or_default(),
        )
    })
}

/// Joins the parts of each pack. The rows have `stream, seq, part, first_seq, heads, events`, and
/// are in the order of the primary key.
///
/// A missing or edited part is left for the hub to find, by the records' checksums and links. An
/// error here would also withhold the sound records around it.
pub(crate) fn assemble(rows: Vec<Row>) -> Result<Vec<(StreamId, Vec<Record>)>, StoreError> {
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
        }
    }
    Ok(packs.into_iter().map(Part::into_records).collect())
}

struct Part {
    stream: StreamId,
    seq: Seq,
    number: usize,
    first_seq: Seq,
    heads: Vec<u8>,
    events: Vec<u8>,
}

impl Part {
    fn into_records(self) -> (StreamId, Vec<Record>) {
        let heads: Vec<Head<'_>> = postcard::from_bytes(&self.heads).unwrap_or_default();
        let mut events = Bytes::from(self.events);
        let record = |(seq, (millis, length, key, blob)): (Seq, Head<'_>)| {
            // The last takes all that is left, so that added bytes show too.
            let length = if seq < self.seq { length } else { usize::MAX };
            let events = events.split_to(length.min(events.len()));
            let mut record =
                Record::new(seq, Timestamp::from_millis(millis), events, blob.to_vec());
            record.key = key.map(str::to_owned);
            record
        };
        let records = (self.first_seq..=self.seq).zip(heads).map(record).collect();
        (self.stream, records)
    }
}

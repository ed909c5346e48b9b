//! Commits and trims. redb runs one write transaction at a time, so none of this can race.

use redb::{ReadableTable, Table, WriteTransaction};
use runnev_core::Seq;
use runnev_core::store::{Change, Outcome, Trim};

use crate::Fallible;
use crate::tables::{self, DUE, KEYS, RECORDS, RecordRow, STATES, StateRow};

const TRIM_STEP: usize = 1000;

pub(crate) struct Tables<'tx> {
    states: Table<'tx, &'static str, StateRow<'static>>,
    records: Table<'tx, (&'static str, Seq), RecordRow<'static>>,
    keys: Table<'tx, (&'static str, &'static str), Seq>,
    due: Table<'tx, (i64, &'static str), ()>,
}

impl<'tx> Tables<'tx> {
    pub(crate) fn open(tx: &'tx WriteTransaction) -> Fallible<Self> {
        Ok(Self {
            states: tx.open_table(STATES)?,
            records: tx.open_table(RECORDS)?,
            keys: tx.open_table(KEYS)?,
            due: tx.open_table(DUE)?,
        })
    }

    pub(crate) fn apply(&mut self, change: &Change) -> Fallible<Outcome> {
        let stream: &str = &change.stream.to_string();
        let present = tables::state_of(&self.states, stream)?;
        if present.as_ref().map(|state| state.version) != change.expected {
            return Ok(Outcome::Conflict(present));
        }
        if let Some(due_at) = present.and_then(|state| state.due_at) {
            self.due.remove((due_at.as_millis(), stream))?;
        }
        let Some(state) = &change.state else {
            self.states.remove(stream)?;
            return Ok(Outcome::Applied);
        };
        self.states.insert(stream, tables::state_row(state))?;
        if let Some(due_at) = state.due_at {
            self.due.insert((due_at.as_millis(), stream), ())?;
        }
        for record in &change.records {
            let row = tables::record_row(record);
            self.records.insert((stream, record.seq), row)?;
            if let Some(key) = record.key.as_deref() {
                self.keys.insert((stream, key), record.seq)?;
            }
        }
        Ok(Outcome::Applied)
    }

    pub(crate) fn trim(&mut self, stream: &str) -> Fallible<Trim> {
        let floor = tables::state_of(&self.states, stream)?.map_or(0, |state| state.floor);
        let gone = (stream, 0)..=(stream, floor);
        let mut freed = 0;
        for entry in self.records.extract_if(gone, |_, _| true)?.take(TRIM_STEP) {
            let (at, row) = entry?;
            // A newer record may have taken the key.
            if let Some(key) = row.value().3
                && self.keys.get((stream, key))?.map(|seq| seq.value()) == Some(at.value().1)
            {
                self.keys.remove((stream, key))?;
            }
            freed += 1;
        }
        Ok(if freed < TRIM_STEP {
            Trim::Done
        } else {
            Trim::More
        })
    }
}

use std::cmp::Ordering;

use super::Options;
use crate::transport::Call;
use crate::{Batch, End, Error, Gap, Start};

/// Where a reader of batches is, and what it asks for.
pub(super) struct Place {
    pub(super) cursor: Start,
    pub(super) options: Options,
}

impl Place {
    // Not Last-Event-ID: at a closed stream's end that gets a 204 in place of the reason.
    pub(super) fn resume(&self, call: Call) -> Call {
        let filters = self.options.filters.iter();
        filters.fold(call.query("cursor", self.cursor), |call, (path, value)| {
            call.filter(path, value)
        })
    }

    /// Moves past `batch`, unless it is a repeat.
    pub(super) fn advance(&mut self, batch: &Batch) -> bool {
        let is_new = !matches!(self.cursor, Start::After(seq) if batch.seq() <= seq);
        if is_new {
            self.cursor = Start::After(batch.seq());
        }
        is_new
    }

    pub(super) fn cross(&mut self, gap: &Gap) -> Result<(), Error> {
        self.cursor = Start::After(self.options.on_gap.accept(gap)?);
        Ok(())
    }

    /// Takes the start that the server chose. A host's resume policy may have ignored the cursor.
    pub(super) fn open_at(&mut self, position: u64) -> Result<(), Error> {
        let Start::After(asked) = self.cursor else {
            self.cursor = Start::After(position);
            return Ok(());
        };
        match position.cmp(&asked) {
            Ordering::Equal => Ok(()),
            Ordering::Greater => self.cross(&Gap::new("skipped", asked, position)),
            Ordering::Less => self.cross(&Gap::new("ahead", asked, position)),
        }
    }

    /// A deletion takes the unread batches with it, and that is a gap.
    pub(super) fn finish(&mut self, end: &End) -> Result<(), Error> {
        match (self.cursor, end.cursor()) {
            (Start::After(cursor), Some(last)) if end.reason() == "deleted" && last > cursor => {
                self.cross(&Gap::new("expired", cursor, last))
            }
            _ => Ok(()),
        }
    }
}

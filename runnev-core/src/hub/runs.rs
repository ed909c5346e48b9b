//! One stream's cache: ranges that are proven whole, of one incarnation.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::run::{RUN_BYTES, Run};
use crate::vocabulary::Seq;

/// Runs by their last sequence. They may overlap, but none lies within another, so their first
/// sequences are in the same order.
#[derive(Default)]
pub(super) struct Runs(BTreeMap<Seq, Arc<Run>>);

impl Runs {
    /// The run with the batch that follows `cursor`.
    pub(super) fn after(&self, cursor: Seq) -> Option<&Arc<Run>> {
        let (_, run) = self.0.range((Excluded(cursor), Unbounded)).next()?;
        (run.after <= cursor).then_some(run)
    }

    pub(super) fn insert(&mut self, run: Arc<Run>) {
        let next = self.0.range(run.through..).next();
        if next.is_some_and(|(_, next)| next.after <= run.after) {
            return;
        }
        let ending_inside = (Excluded(run.after), Included(run.through));
        self.0
            .extract_if(ending_inside, |_, other| other.after >= run.after)
            .for_each(drop);
        // The new run stays as it is, so that filters at the head parse each batch only once.
        self.join_small_runs(run.after);
        self.0.insert(run.through, run);
    }

    /// Joins the run that ends at `through` with those before it, as a binary counter carries:
    /// each frame is copied a few times, and a reader that is behind gets few pieces.
    fn join_small_runs(&mut self, through: Seq) {
        loop {
            let mut older = self.0.range(..=through).rev().map(|(_, run)| run);
            let (Some(second), Some(first)) = (older.next(), older.next()) else {
                return;
            };
            let (left, right) = (first.frame_bytes(), second.frame_bytes());
            // Another node may have written between two runs that do not touch.
            if first.through != second.after || left > 2 * right || left + right > RUN_BYTES {
                return;
            }
            let (gone, joined) = (first.through, first.join(second));
            self.0.remove(&gone);
            self.0.insert(joined.through, Arc::new(joined));
        }
    }

    pub(super) fn drop_through(&mut self, floor: Seq) {
        self.0.extract_if(..=floor, |_, _| true).for_each(drop);
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Run) -> bool) {
        self.0.retain(|_, run| keep(run));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.0.values()
    }
}

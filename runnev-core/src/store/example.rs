use std::collections::BTreeMap;
use std::convert::Infallible;

use runnev_core::store::{
    Bound, Change, Listing, Outcome, Range, Record, Slice, State, Store, StoreError, Trim,
};
use runnev_core::{Name, StreamId, Timestamp, async_trait};
use tokio::sync::Mutex;

/// Right, but slow: it scans where a real store has an index.
#[derive(Default)]
struct SmallStore(Mutex<BTreeMap<StreamId, (State, Vec<Record>)>>);

#[async_trait]
impl Store for SmallStore {
    async fn commit(&self, changes: Vec<Change>) -> Result<Vec<Outcome>, StoreError> {
        let mut streams = self.0.lock().await;
        let apply = |change: Change| {
            let present = streams.get(&change.stream).map(|(state, _)| state);
            if present.map(|state| state.version) != change.expected {
                return Outcome::Conflict(present.cloned());
            }
            let old = streams.remove(&change.stream);
            if let Some(state) = change.state {
                let mut records = old.map_or(Vec::new(), |(_, records)| records);
                records.extend(change.records);
                streams.insert(change.stream, (state, records));
            }
            Outcome::Applied
        };
        Ok(changes.into_iter().map(apply).collect())
    }

    async fn state(&self, ids: &[StreamId]) -> Result<Vec<Option<State>>, StoreError> {
        let streams = self.0.lock().await;
        let state = |id| streams.get(id).map(|(state, _)| state.clone());
        Ok(ids.iter().map(state).collect())
    }

    async fn read(&self, id: &StreamId, range: Range) -> Result<Slice, StoreError> {
        let streams = self.0.lock().await;
        let Some((state, records)) = streams.get(id) else {
            return Ok(Slice::default());
        };
        let kept = records.iter().filter(|record| record.seq > state.floor);
        let copy = |record: &Record| Ok::<_, Infallible>(record.clone());
        let Ok(records) = match range.from {
            Bound::After(seq) => range.collect(kept.filter(|r| r.seq > seq).map(copy)),
            Bound::Before(seq) => range.collect(kept.rev().filter(|r| r.seq < seq).map(copy)),
        };
        Ok(Slice::new(Some(state.clone()), records))
    }

    async fn find_keys(
        &self,
        keys: &[(StreamId, String)],
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let streams = self.0.lock().await;
        let find = |(id, key): &(StreamId, String)| {
            let mut records = streams.get(id)?.1.iter();
            records.rfind(|r| r.key.as_ref() == Some(key)).cloned()
        };
        Ok(keys.iter().map(find).collect())
    }

    async fn trim(&self, id: &StreamId) -> Result<Trim, StoreError> {
        if let Some((state, records)) = self.0.lock().await.get_mut(id) {
            records.retain(|record| record.seq > state.floor);
        }
        Ok(Trim::Done)
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<(Name, State)>, StoreError> {
        let streams = self.0.lock().await;
        let listed = streams
            .iter()
            .filter(|(id, (state, _))| *id.project() == listing.project && !state.deleted)
            .filter(|(id, _)| id.name().as_str().starts_with(&listing.prefix))
            .filter(|(id, _)| Some(id.name()) > listing.after.as_ref())
            .map(|(id, (state, _))| (id.name().clone(), state.clone()));
        Ok(listed.take(listing.limit).collect())
    }

    async fn due(&self, now: Timestamp, limit: usize) -> Result<Vec<StreamId>, StoreError> {
        let streams = self.0.lock().await;
        let mut due: Vec<_> = streams
            .iter()
            .filter_map(|(id, (state, _))| Some((state.due_at?, id.clone())))
            .filter(|(at, _)| *at <= now)
            .collect();
        due.sort();
        Ok(due.into_iter().take(limit).map(|(_, id)| id).collect())
    }
}

//! The store test kit, run on the redb store.

use custom_store::RedbStore;
use runnev_core::testing::{FactoryError, StoreFactory};
use tempfile::TempDir;

struct Directory(TempDir);

#[runnev_core::async_trait]
impl StoreFactory for Directory {
    type Store = RedbStore;

    async fn open(&self) -> Result<RedbStore, FactoryError> {
        Ok(RedbStore::open(self.0.path().join("streams.redb")).await?)
    }

    // redb locks its file, so it cannot be opened twice.
    async fn open_second(&self, first: &RedbStore) -> Result<RedbStore, FactoryError> {
        Ok(first.clone())
    }
}

runnev_core::store_tests!(factory: Directory(TempDir::new()?));

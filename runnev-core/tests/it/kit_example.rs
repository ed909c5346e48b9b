//! The store in the docs of `Store` passes the kit, as they say.

use std::sync::Arc;

use runnev_core::testing::{FactoryError, StoreFactory};

include!("../../src/store/example.rs");

struct Place(Arc<SmallStore>);

#[async_trait]
impl StoreFactory for Place {
    type Store = Arc<SmallStore>;

    async fn open(&self) -> Result<Self::Store, FactoryError> {
        Ok(self.0.clone())
    }
}

runnev_core::store_tests!(factory: Place(Arc::default()));

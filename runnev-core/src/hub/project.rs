use super::snapshot::Snapshot;
use super::{Hub, Stream};
use crate::store::Listing;
use crate::vocabulary::{Error, Metadata, Name, Pattern, StreamId};

/// The most streams that one call to the store lists.
const LIST_LIMIT: usize = 2000;

/// One tenant's streams. Nothing is stored for the project itself.
#[derive(Clone, Debug)]
pub struct Project {
    hub: Hub,
    name: Name,
}

impl Project {
    pub(crate) fn new(hub: Hub, name: Name) -> Self {
        Self { hub, name }
    }

    /// The project's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The stream `name`, whether or not it exists. This only checks the name.
    pub fn stream(&self, name: impl AsRef<str>) -> Result<Stream, Error> {
        Ok(self.named(Name::new(name)?))
    }

    pub(crate) fn named(&self, name: Name) -> Stream {
        Stream::new(self.hub.clone(), StreamId::new(self.name.clone(), name))
    }

    /// Up to `limit` of the streams that match, in byte order of name. For the next ones, pass the
    /// last name as `after`. Fewer than `limit` means that there are no more.
    pub async fn list(
        &self,
        streams: &Pattern,
        after: Option<&Name>,
        limit: usize,
    ) -> Result<Vec<Metadata>, Error> {
        // An exact name sorts before every other name that begins with it.
        let limit = if streams.is_prefix() {
            limit
        } else {
            limit.min(1)
        };
        let mut listing = Listing::new(self.name.clone(), 0);
        listing.prefix = streams.text().to_owned();
        listing.after = after.cloned();
        let mut listed = Vec::new();
        while listed.len() < limit {
            listing.limit = (limit - listed.len()).min(LIST_LIMIT);
            let mut states = self.hub.node.store.list(&listing).await?;
            states.retain(|(name, _)| streams.matches(name));
            for (name, state) in &states {
                listed.push(
                    self.named(name.clone())
                        .describe(&Snapshot::decode(state)?)
                        .await?,
                );
            }
            if states.len() < listing.limit {
                break;
            }
            listing.after = states.pop().map(|(name, _)| name);
        }
        Ok(listed)
    }
}

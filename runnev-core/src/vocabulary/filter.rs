use std::collections::BTreeSet;

use super::{Error, json};

/// Keeps the events that have given values at given paths.
///
/// ```
/// # use runnev_core::Filter;
/// let filter = Filter::new()
///     .require("type", ["order.paid", "order.refunded"])?
///     .require("data.customer.id", ["42"])?;
/// # Ok::<(), runnev_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    // Sorted, so that filters which mean the same are equal and share their encoded frames.
    conditions: BTreeSet<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Condition {
    path: String,
    values: BTreeSet<String>,
}

impl Filter {
    /// A filter that keeps every event.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the events that also have one of `values` at `path`: names of object members,
    /// joined by dots. A string counts by its content, and a number, boolean or null by its JSON.
    ///
    /// Each call narrows the filter, even for a path that it has already.
    pub fn require(
        mut self,
        path: &str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        if path.split('.').any(str::is_empty) {
            let detail = "a filter's path is names joined by dots, as in `data.status`";
            return Err(Error::invalid_request(detail));
        }
        let values = values.into_iter().map(Into::into).collect();
        self.conditions.insert(Condition {
            path: path.to_owned(),
            values,
        });
        Ok(self)
    }

    /// Keeps what both keep.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.conditions.extend(other.conditions);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// About how much memory the filter holds.
    pub(crate) fn weight(&self) -> usize {
        let texts = self
            .conditions
            .iter()
            .flat_map(|c| c.values.iter().chain([&c.path]));
        texts.map(|text| text.len() + 256).sum()
    }

    pub(crate) fn keeps(&self, event: &str) -> bool {
        self.conditions.iter().all(|Condition { path, values }| {
            let found = path.split('.').try_fold(event, json::member);
            found.is_some_and(|found| values.iter().any(|value| json::scalar_is(found, value)))
        })
    }
}

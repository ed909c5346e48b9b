mod conditions;
mod path;
mod scalar;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

pub(crate) use self::conditions::Conditions;
use self::path::{Found, Path};
use self::scalar::Scalar;
use super::{Digest, Error, scan, scan_with};

/// Selects the events that have given values at given paths.
///
/// ```
/// # use runnev_core::Filter;
/// let filter = Filter::new()
///     .require("type", ["order.paid", "order.refunded"])?
///     .require("data.customer.id", [42])?
///     .require("data.test", [false])?
///     .has("data.labels", ["urgent"])?;
/// assert!(!filter.matches(r#"{"type":"order.paid"}"#));
/// # Ok::<(), runnev_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "Vec<Stored>", try_from = "Vec<Stored>")]
pub struct Filter {
    // Sorted, so that filters which mean the same are equal and share their encoded frames.
    conditions: SmallVec<[Arc<Condition>; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Condition {
    path: Path,
    test: Test,
    /// Stands for those two, which say where it looks in an event.
    pub(crate) field: Digest,
    /// The values as JSON, sorted.
    values: Box<[String]>,
    /// Every [`Scalar`] that matches one of them, sorted.
    pub(crate) wanted: Box<[Digest]>,
}

/// How a condition compares what is at its path with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Test {
    /// `where`: it is one of them.
    Equals,
    /// `has`: it is an array that holds one of them.
    Has,
}

/// A condition as tokens carry it: a path and its values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Where(String, Vec<Box<RawValue>>),
    Has(String, Vec<Box<RawValue>>),
}

impl Filter {
    /// Creates a filter that matches every event.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a condition: the event must have one of `values` at `path`. Each call narrows the
    /// filter, even if it already has a condition on the same path.
    ///
    /// A path is a list of field names joined by dots. Write `\.` for a dot inside a name, and `\\`
    /// for a backslash.
    ///
    /// A value is a string, a number, a boolean, or `None` for null. Numbers are compared by value,
    /// and a number matches its digits, so `42` and `"42"` both find the id 42. A string never
    /// matches a boolean or null.
    pub fn require(
        self,
        path: &str,
        values: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Self, Error> {
        self.with(Test::Equals, path, to_json(values)?)
    }

    /// Adds a condition: the event must have an array at `path` that contains one of `values`.
    /// Paths and values work as in [`require`](Self::require), and each call narrows the filter.
    pub fn has(
        self,
        path: &str,
        values: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Self, Error> {
        self.with(Test::Has, path, to_json(values)?)
    }

    /// Returns whether the filter keeps `event`, which is JSON. It reads the event once, however
    /// many conditions there are.
    pub fn matches(&self, event: &str) -> bool {
        self.accepts(path::find(event, &self.conditions).0)
    }

    /// The events of `array` that it keeps, each with its index among those that were published.
    pub(crate) fn kept_in<'a>(&self, array: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
        let events = scan_with(array, |text| path::find(text, &self.conditions));
        events.filter_map(|(index, event, found)| self.accepts(found).then_some((index, event)))
    }

    /// A long array is read once, however many conditions are on it.
    fn accepts(&self, found: Found<'_>) -> bool {
        let mut found = found.into_iter();
        let mut by_field = (self.conditions).chunk_by(|a, b| a.field == b.field);
        by_field.all(|group| {
            let mut unmet = SmallVec::<[_; 2]>::from_iter(group);
            let found = found.nth(group.len() - 1).flatten();
            group[0].scalars(found).any(|value| {
                unmet.retain(|it| it.wanted.binary_search(&value).is_err());
                unmet.is_empty()
            })
        })
    }

    /// `values` are JSON.
    fn with(self, test: Test, path: &str, values: BTreeSet<String>) -> Result<Self, Error> {
        let mut wanted = BTreeSet::new();
        for value in &values {
            wanted.extend(Scalar::matching(value).ok_or_else(not_a_scalar)?);
        }
        let path = Path::parse(path)?;
        let conditions = smallvec![Arc::new(Condition {
            field: Digest::of((&path, test)),
            path,
            test,
            values: values.into_iter().collect(),
            wanted: wanted.into_iter().collect(),
        })];
        Ok(self.and(Self { conditions }))
    }

    /// Keeps what both keep.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.conditions.extend(other.conditions);
        self.conditions.sort();
        self.conditions.dedup();
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    pub(crate) fn conditions(&self) -> &[Arc<Condition>] {
        &self.conditions
    }

    /// Whether it is sure to keep every event that `other` keeps.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.conditions.iter().all(|wide| {
            let is_wanted = |value| wide.wanted.binary_search(value).is_ok();
            let mut others = other.conditions.iter();
            others.any(|it| it.field == wide.field && it.wanted.iter().all(is_wanted))
        })
    }

    /// About how much memory the filter holds, apart from what it shares with others.
    pub(crate) fn weight(&self) -> usize {
        let own = (self.conditions.iter()).filter(|it| Arc::strong_count(it) == 1);
        let weigh = |condition: &Arc<Condition>| {
            let values = condition.values.iter().map(|value| value.len() + 192);
            condition.path.weight() + values.sum::<usize>()
        };
        own.map(weigh).sum::<usize>() + size_of_val(&*self.conditions)
    }
}

impl Condition {
    /// Each scalar that an event of `array` has in its field, after the event's index and the event.
    pub(crate) fn values_in<'a>(
        self: &Arc<Self>,
        array: &'a str,
    ) -> impl Iterator<Item = (usize, &'a str, Digest)> {
        scan_with(array, |text| path::find(text, std::slice::from_ref(self))).flat_map(
            |(index, event, found)| {
                (self.scalars(found[0])).map(move |value| (index, event, value))
            },
        )
    }

    fn scalars(&self, found: Option<&str>) -> impl Iterator<Item = Digest> {
        let (one, array) = match self.test {
            Test::Equals => (found, None),
            Test::Has => (None, found.filter(|found| found.starts_with('['))),
        };
        let elements = array.into_iter().flat_map(scan);
        let values = one.into_iter().chain(elements.map(|(_, element)| element));
        values.filter_map(Scalar::parse).map(Digest::of)
    }
}

impl AsRef<Path> for Arc<Condition> {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

fn to_json(values: impl IntoIterator<Item = impl Serialize>) -> Result<BTreeSet<String>, Error> {
    let values = values.into_iter().map(|it| serde_json::to_string(&it));
    values.collect::<Result<_, _>>().map_err(|_| not_a_scalar())
}

fn not_a_scalar() -> Error {
    Error::invalid_request("a filter's values must be strings, numbers, booleans or null")
}

impl From<Filter> for Vec<Stored> {
    fn from(filter: Filter) -> Self {
        let store = |condition: Arc<Condition>| {
            let Condition { path, values, .. } = &*condition;
            let values = values.iter().cloned().flat_map(RawValue::from_string);
            match condition.test {
                Test::Equals => Stored::Where(path.to_string(), values.collect()),
                Test::Has => Stored::Has(path.to_string(), values.collect()),
            }
        };
        filter.conditions.into_iter().map(store).collect()
    }
}

impl TryFrom<Vec<Stored>> for Filter {
    type Error = Error;

    fn try_from(conditions: Vec<Stored>) -> Result<Self, Error> {
        let narrow = |filter: Self, condition| match condition {
            Stored::Where(path, values) => filter.require(&path, values),
            Stored::Has(path, values) => filter.has(&path, values),
        };
        conditions.into_iter().try_fold(Self::new(), narrow)
    }
}

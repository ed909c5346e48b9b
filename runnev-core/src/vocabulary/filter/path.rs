//! Paths, and finding the values at many of them in one pass over an event.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::vocabulary::{Error, json};

/// The names of the members that lead to a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Path(Vec<String>);

impl Path {
    pub(super) fn parse(path: &str) -> Result<Self, Error> {
        let mut names = Vec::new();
        let mut name = String::new();
        let mut chars = path.chars().peekable();
        while let Some(char) = chars.next() {
            match char {
                '.' => names.push(std::mem::take(&mut name)),
                '\\' => name.push(chars.next_if(|it| matches!(it, '.' | '\\')).unwrap_or(char)),
                _ => name.push(char),
            }
        }
        names.push(name);
        if names.iter().any(String::is_empty) {
            let detail =
                "a filter's path must be field names joined by dots, such as `data.status`";
            return Err(Error::invalid_request(detail));
        }
        Ok(Self(names))
    }

    pub(super) fn weight(&self) -> usize {
        256 + self.0.iter().map(|name| name.len() + 48).sum::<usize>()
    }
}

impl AsRef<Self> for Path {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |name: &String| name.replace('\\', r"\\").replace('.', r"\.");
        f.write_str(&Vec::from_iter(self.0.iter().map(escape)).join("."))
    }
}

/// The JSON that an event has at each of several paths.
pub(super) type Found<'a> = SmallVec<[Option<&'a str>; 2]>;

/// Reads the event at the start of `text`, and gives its length too unless that fails. `paths` must
/// be sorted. Of several members with one name, the last counts. A path that continues another one
/// finds nothing: no value can be both an object and what a condition wants, so such a filter matches
/// nothing anyway.
pub(super) fn find<'a>(text: &'a str, paths: &[impl AsRef<Path>]) -> (Found<'a>, Option<usize>) {
    let mut found = smallvec![None; paths.len()];
    let mut parser = serde_json::Deserializer::from_str(text);
    let walk = Walk {
        paths,
        found: &mut found,
        depth: 0,
    };
    if paths.is_empty() || walk.deserialize(&mut parser).is_err() {
        return (smallvec![None; paths.len()], None);
    }
    (found, Some(parser.into_iter::<IgnoredAny>().byte_offset()))
}

/// Looks for paths whose first `depth` names have led to this value.
struct Walk<'a, 'de, P> {
    paths: &'a [P],
    found: &'a mut [Option<&'de str>],
    depth: usize,
}

impl<'de, P: AsRef<Path>> DeserializeSeed<'de> for Walk<'_, 'de, P> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! no_members {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de, P: AsRef<Path>> Visitor<'de> for Walk<'_, 'de, P> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    no_members!(visit_unit(), visit_bool(bool), visit_str(&str));
    no_members!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(array).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let depth = self.depth;
        // Names stay raw: one with half a surrogate pair must not hide its neighbours.
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = json::string(name.get()).unwrap_or_default();
            let first = (self.paths).partition_point(|it| *it.as_ref().0[depth] < *name);
            let end = (self.paths).partition_point(|it| *it.as_ref().0[depth] <= *name);
            let paths = &self.paths[first..end];
            let found = &mut self.found[first..end];
            let ending_here = paths.partition_point(|it| it.as_ref().0.len() == depth + 1);
            found.fill(None);
            if paths.is_empty() {
                map.next_value::<IgnoredAny>()?;
            } else if ending_here > 0 {
                found[..ending_here].fill(Some(map.next_value::<&RawValue>()?.get()));
            } else {
                map.next_value_seed(Walk {
                    paths,
                    found,
                    depth: depth + 1,
                })?;
            }
        }
        Ok(())
    }
}

//! Paths, and finding the values at many of them in one pass over an event.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::vocabulary::{Error, json};

/// No UTF-8 has this byte.
const END: u8 = 0xff;

/// The names of the members that lead to a value, each followed by [`END`]. A string for each would
/// take many times the memory of the request that has them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Path(bytes::Bytes);

impl Path {
    pub(super) fn parse(path: &str) -> Result<Self, Error> {
        let mut bytes = path.bytes().peekable();
        let names = std::iter::from_fn(|| match bytes.next()? {
            b'.' => Some(END),
            b'\\' => bytes.next_if(|it| b".\\".contains(it)).or(Some(b'\\')),
            other => Some(other),
        });
        let path = Self(names.chain([END]).collect());
        if path.names().any(<[u8]>::is_empty) {
            let detail =
                "a filter's path must be field names joined by dots, such as `data.status`";
            return Err(Error::invalid_request(detail));
        }
        Ok(path)
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0[..self.0.len() - 1].split(|&it| it == END)
    }

    pub(super) fn weight(&self) -> usize {
        304 + self.0.len()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |name: Cow<'_, str>| name.replace('\\', r"\\").replace('.', r"\.");
        let names = self.names().map(String::from_utf8_lossy);
        f.write_str(&Vec::from_iter(names.map(escape)).join("."))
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
        offset: 0,
    };
    if paths.is_empty() || walk.deserialize(&mut parser).is_err() {
        return (smallvec![None; paths.len()], None);
    }
    (found, Some(parser.into_iter::<IgnoredAny>().byte_offset()))
}

/// Looks for paths whose first `offset` bytes have led to this value.
struct Walk<'a, 'de, P> {
    paths: &'a [P],
    found: &'a mut [Option<&'de str>],
    offset: usize,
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
        // Names stay raw: one with half a surrogate pair must not hide its neighbours.
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = json::string(name.get()).unwrap_or_default();
            let offset = self.offset + name.len() + 1;
            let order = |path: &P| {
                let next = path.as_ref().0[self.offset..].iter().take(name.len() + 1);
                next.copied().cmp(name.bytes().chain([END]))
            };
            let first = self.paths.partition_point(|it| order(it).is_lt());
            let end = self.paths.partition_point(|it| order(it).is_le());
            let paths = &self.paths[first..end];
            let found = &mut self.found[first..end];
            let ending_here = paths.partition_point(|it| it.as_ref().0.len() == offset);
            found.fill(None);
            if paths.is_empty() {
                map.next_value::<IgnoredAny>()?;
            } else if ending_here > 0 {
                found[..ending_here].fill(Some(map.next_value::<&RawValue>()?.get()));
            } else {
                map.next_value_seed(Walk {
                    paths,
                    found,
                    offset,
                })?;
            }
        }
        Ok(())
    }
}

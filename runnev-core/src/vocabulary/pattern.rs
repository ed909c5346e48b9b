use std::fmt;
use std::str::FromStr;

use super::name::check_fragment;
use super::{Error, Name};

/// Matches either one name, or all names with a prefix.
///
/// As text, a prefix ends in `*`, as in `chat:*`. Parse only text that you trust. For a name that a
/// user chose, use [`Pattern::exact`], which never treats it as a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    text: Box<str>,
    is_prefix: bool,
}

impl Pattern {
    /// Matches only this name.
    pub fn exact(name: impl AsRef<str>) -> Result<Self, Error> {
        Name::new(name).map(Self::from)
    }

    /// Matches every name that begins with `prefix`, which is given without a `*`.
    pub fn prefix(prefix: impl AsRef<str>) -> Result<Self, Error> {
        check_fragment(prefix.as_ref())?;
        Ok(Self {
            text: prefix.as_ref().into(),
            is_prefix: true,
        })
    }

    /// Matches every name.
    pub fn all() -> Self {
        Self {
            text: "".into(),
            is_prefix: true,
        }
    }

    /// Returns whether `name` matches the pattern.
    pub fn matches(&self, name: &Name) -> bool {
        self.matches_text(name.as_str())
    }

    fn matches_text(&self, text: &str) -> bool {
        if self.is_prefix {
            // An empty box points nowhere, and on such a pointer `memcmp` is slow on some CPUs.
            self.text.is_empty() || text.starts_with(&*self.text)
        } else {
            text == &*self.text
        }
    }

    /// Whether every name of `other` is among these.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        (self.is_prefix || !other.is_prefix) && self.matches_text(&other.text)
    }

    /// The names that are in both. Two patterns either nest or have nothing in common.
    pub(crate) fn intersect<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        (self.covers(other).then_some(other)).or_else(|| other.covers(self).then_some(self))
    }

    /// The name, or the prefix without its `*`.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The one name, unless this is a prefix.
    pub(crate) fn name(&self) -> Option<Name> {
        (!self.is_prefix).then(|| Name::new(&self.text).ok())?
    }

    pub(crate) fn is_prefix(&self) -> bool {
        self.is_prefix
    }
}

impl From<Name> for Pattern {
    fn from(name: Name) -> Self {
        Self {
            text: name.as_str().into(),
            is_prefix: false,
        }
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.strip_suffix('*')
            .map_or_else(|| Self::exact(text), Self::prefix)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text, if self.is_prefix { "*" } else { "" })
    }
}

serde_as_text!(Pattern);

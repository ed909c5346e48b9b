use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, ErrorKind};

const MAX_BYTES: usize = 255;

/// The name of a stream or a project.
///
/// It is 1 to 255 bytes of UTF-8 with no control character, `/` or `*`, and is not `.` or `..`.
/// Names are case-sensitive, and sort by their bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    /// Validates `name`. Fails with [`ErrorKind::InvalidName`], whose message says which rule the
    /// name breaks.
    pub fn new(name: impl AsRef<str>) -> Result<Self, Error> {
        let name = name.as_ref();
        if matches!(name, "" | "." | "..") {
            return Err(invalid("a name cannot be empty, `.` or `..`"));
        }
        check_fragment(name)?;
        Ok(Self(name.into()))
    }

    /// A name that Runnev chose itself, and knows to be valid.
    pub(crate) fn trusted(name: &str) -> Self {
        Self(name.into())
    }

    /// The name `default`, which is the project used when none is specified.
    pub fn default_project() -> Self {
        static DEFAULT: LazyLock<Name> = LazyLock::new(|| Name("default".into()));
        DEFAULT.clone()
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Checks the rules that hold for every part of a name, and so for a prefix too.
pub(crate) fn check_fragment(text: &str) -> Result<(), Error> {
    if text.len() > MAX_BYTES {
        return Err(invalid(format!(
            "a name can be at most {MAX_BYTES} bytes long, and this one has {}",
            text.len()
        )));
    }
    match text
        .chars()
        .find(|&c| c.is_control() || c == '/' || c == '*')
    {
        Some(c) => Err(invalid(format!(
            "a name cannot contain {c:?}; control characters, `/` and `*` are not allowed"
        ))),
        None => Ok(()),
    }
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidName, detail)
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::new(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Identifies a stream by a name within a project. It is cheap to clone.
///
/// It displays as `project/name`, which is unambiguous because no name contains a `/`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(Arc<(Name, Name, u64)>);

impl StreamId {
    /// The stream `name` of `project`.
    pub fn new(project: Name, name: Name) -> Self {
        // A publish looks its stream up many times, so the names are hashed only here. The key is
        // fixed, so that a store's own hashes agree between processes. A map adds its own secret.
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&project, &name));
        Self(Arc::new((project, name, hash)))
    }

    /// The project that the stream belongs to.
    pub fn project(&self) -> &Name {
        &self.0.0
    }

    /// The stream's name within its project.
    pub fn name(&self) -> &Name {
        &self.0.1
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.project(), self.name())
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

impl Hash for StreamId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.2);
    }
}

impl FromStr for StreamId {
    type Err = Error;

    /// Reads the `project/name` that [`Display`](fmt::Display) writes.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (project, name) = text
            .split_once('/')
            .ok_or_else(|| invalid("a stream id must look like `project/name`"))?;
        Ok(Self::new(Name::new(project)?, Name::new(name)?))
    }
}

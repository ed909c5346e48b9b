use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, ErrorKind};

const MAX_BYTES: usize = 255;

/// The name of a stream or a project.
///
/// It is 1 to 255 bytes of UTF-8 with no control character, `/` or `*`, and is not `.` or `..`.
/// Case counts, and names sort by their bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    /// Checks `name`. The error is [`ErrorKind::InvalidName`] and says which rule it breaks.
    pub fn new(name: impl AsRef<str>) -> Result<Self, Error> {
        let name = name.as_ref();
        if matches!(name, "" | "." | "..") {
            return Err(invalid("a name cannot be empty, `.` or `..`"));
        }
        check_fragment(name)?;
        Ok(Self(name.into()))
    }

    /// `default`: the project of whoever names none.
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
            "a name can have {MAX_BYTES} bytes, and this one has {}",
            text.len()
        )));
    }
    match text
        .chars()
        .find(|&c| c.is_control() || c == '/' || c == '*')
    {
        Some(c) => Err(invalid(format!(
            "a name cannot hold {c:?}; leave out control characters, `/` and `*`"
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

/// Which stream: a name within a project. It is cheap to clone.
///
/// It displays as `project/name`, which is unambiguous because no name holds a `/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    project: Name,
    name: Name,
}

impl StreamId {
    /// The stream `name` of `project`.
    pub fn new(project: Name, name: Name) -> Self {
        Self { project, name }
    }

    /// The project that the stream belongs to.
    pub fn project(&self) -> &Name {
        &self.project
    }

    /// The stream's name within its project.
    pub fn name(&self) -> &Name {
        &self.name
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.project, self.name)
    }
}

impl FromStr for StreamId {
    type Err = Error;

    /// Reads the `project/name` that [`Display`](fmt::Display) writes.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (project, name) = text
            .split_once('/')
            .ok_or_else(|| invalid("a stream's id is written `project/name`"))?;
        Ok(Self::new(Name::new(project)?, Name::new(name)?))
    }
}

//! Times and sizes, as people write them.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// Adding a much longer time to the clock could overflow it.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
const A_TIME: &str = r#"write a time with its unit, in quotes, such as "500ms", "15s", "30m" or "7d", above 0 and up to 100 years"#;

#[derive(Clone, Copy)]
pub(crate) struct Time(Duration);

impl Time {
    pub(crate) fn seconds(self) -> u64 {
        self.0.as_secs()
    }
}

fn parse_time(text: &str) -> Option<Duration> {
    let time = humantime::parse_duration(text.trim()).ok()?;
    (!time.is_zero() && time <= LONGEST).then_some(time)
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        parse_time(&text).map(Self).ok_or(Error::custom(A_TIME))
    }
}

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        time.0
    }
}

/// A time, or `"none"` to lift a limit that is there by default.
#[derive(Clone, Copy)]
pub(super) struct TimeLimit(pub(super) Option<Duration>);

impl<'de> Deserialize<'de> for TimeLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        match parse_time(&text) {
            None if text != "none" => Err(Error::custom(format!(r#"{A_TIME}, or "none""#))),
            time => Ok(Self(time)),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Size(u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ByteSize::deserialize(deserializer) {
            Ok(ByteSize(bytes @ 1..=0x7fff_ffff_ffff_ffff)) => Ok(Self(bytes)),
            _ => Err(Error::custom(
                r#"write a number of bytes above 0, or a size in quotes, such as "64KiB" or "1MiB""#,
            )),
        }
    }
}

impl From<Size> for u64 {
    fn from(size: Size) -> Self {
        size.0
    }
}

impl From<Size> for usize {
    fn from(size: Size) -> Self {
        size.0.try_into().unwrap_or(Self::MAX)
    }
}

//! Reads JSON values one after another, however they are laid out, and knows the line of each.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::value::RawValue;

/// Bounds memory when a bracket or a quote is never closed.
const MAX_VALUE_BYTES: usize = 16 << 20;
const UNREADABLE: &str = "cannot read the input";
pub(super) const ARRAY_HINT: &str =
    "an array is one event, and `jq -c '.[]'` makes one of each item";

/// One value, spelled as in the input.
pub(super) struct Value {
    pub(super) json: Box<RawValue>,
    /// Where it starts.
    pub(super) line: u64,
}

impl Value {
    pub(super) fn is_array(&self) -> bool {
        self.json.get().starts_with('[')
    }
}

/// Hands each value to `take` as soon as it is complete, until `take` returns false.
pub(super) fn read(input: impl Read, mut take: impl FnMut(Value) -> bool) -> anyhow::Result<()> {
    let current = Cell::new(None);
    let meter = Meter {
        text: BufReader::new(decode(input).context(UNREADABLE)?),
        line: 1,
        current: &current,
    };
    for parsed in serde_json::Deserializer::from_reader(meter).into_iter() {
        let Extent { line, bytes } = current.take().unwrap_or_default();
        let json = match parsed {
            Ok(json) => json,
            Err(_) if bytes > MAX_VALUE_BYTES => {
                bail!("the value at line {line} is over 16 MiB; {ARRAY_HINT}")
            }
            Err(error) if error.is_io() => return Err(anyhow!(error).context(UNREADABLE)),
            // The only thing that a raw value checks beyond its syntax.
            Err(error) if error.to_string().starts_with("invalid unicode") => {
                bail!("the value at line {line} is not UTF-8; save the file as UTF-8")
            }
            Err(error) => bail!("the value at line {line} is not JSON: {error}"),
        };
        if !take(Value { json, line }) {
            break;
        }
    }
    Ok(())
}

/// UTF-8 without a byte-order mark. Bytes that are not UTF-8 pass, to be refused with their line.
fn decode(input: impl Read) -> io::Result<impl Read> {
    let mut input = BufReader::new(input);
    // Looking for a mark waits for three bytes, which would hold back a pipe's first `1`.
    let may_have_mark = input
        .fill_buf()?
        .first()
        .is_some_and(|byte| !byte.is_ascii());
    Ok(DecodeReaderBytesBuilder::new()
        .bom_sniffing(may_have_mark)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input))
}

/// Of the value being read.
#[derive(Clone, Copy, Default)]
struct Extent {
    line: u64,
    bytes: usize,
}

/// Watches the bytes that the parser takes, which it does one at a time.
struct Meter<'a, R> {
    text: BufReader<R>,
    line: u64,
    current: &'a Cell<Option<Extent>>,
}

impl<R: Read> Read for Meter<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        for &byte in &buffer[..count] {
            let extent = match self.current.get() {
                None if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') => None,
                None => Some(Extent {
                    line: self.line,
                    bytes: 1,
                }),
                Some(Extent { line, bytes }) => Some(Extent {
                    line,
                    bytes: bytes + 1,
                }),
            };
            self.current.set(extent);
            if extent.is_some_and(|extent| extent.bytes > MAX_VALUE_BYTES) {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.line += u64::from(byte == b'\n');
        }
        Ok(count)
    }
}

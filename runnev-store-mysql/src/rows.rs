//! Turns rows into values.

use std::str::FromStr;

use mysql_async::Value;
use runnev_core::store::StoreError;

use crate::error::corrupt;

/// A row of a result, whose columns are taken from left to right.
pub(crate) struct Row(std::vec::IntoIter<Value>);

impl From<mysql_async::Row> for Row {
    fn from(row: mysql_async::Row) -> Self {
        Self(row.unwrap().into_iter())
    }
}

impl Row {
    pub(crate) fn optional_bytes(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(Some(bytes)),
            Some(Value::NULL) => Ok(None),
            _ => Err(corrupt("a column is missing")),
        }
    }

    pub(crate) fn bytes(&mut self) -> Result<Vec<u8>, StoreError> {
        self.optional_bytes()?.ok_or_else(unexpected_null)
    }

    /// Reads a number, a name or other text. The server sends them all as text.
    pub(crate) fn optional<T: FromStr>(&mut self) -> Result<Option<T>, StoreError> {
        let parse = |bytes: Vec<u8>| str::from_utf8(&bytes).ok()?.parse().ok();
        let parse = |bytes| parse(bytes).ok_or_else(|| corrupt("a column has an invalid value"));
        self.optional_bytes()?.map(parse).transpose()
    }

    pub(crate) fn get<T: FromStr>(&mut self) -> Result<T, StoreError> {
        self.optional()?.ok_or_else(unexpected_null)
    }

    pub(crate) fn flag(&mut self) -> Result<bool, StoreError> {
        Ok(self.get::<i64>()? != 0)
    }
}

fn unexpected_null() -> StoreError {
    corrupt("a column is NULL")
}

/// The first column of each row.
pub(crate) fn column<T: FromStr>(rows: Vec<Row>) -> Result<Vec<T>, StoreError> {
    rows.into_iter().map(|mut row| row.get()).collect()
}

//! One open connection, which sends several statements in each round trip.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::error::Failure;
use crate::rows::Row;
use crate::server;
use crate::sql::Statement;

/// A larger packet would save nothing, and take longer to write without yielding.
const MAX_PACKET_BYTES: usize = 1 << 20;
/// Room for all of a statement but its longest value.
const STATEMENT_BYTES: usize = 20 << 10;

pub(crate) struct Connection {
    driver: Conn,
    packet_bytes: usize,
}

impl Connection {
    pub(crate) fn new(driver: Conn, max_allowed_packet: usize) -> Self {
        Self {
            driver,
            packet_bytes: max_allowed_packet.min(MAX_PACKET_BYTES).saturating_sub(64),
        }
    }

    /// The longest value that fits into a statement, even if each of its bytes must be escaped.
    pub(crate) fn value_bytes(&self) -> usize {
        (self.packet_bytes.saturating_sub(STATEMENT_BYTES) / 2).max(1)
    }

    /// Runs `statements` in order, up to the first that fails, and gives the rows of each.
    pub(crate) async fn run<const N: usize>(
        &mut self,
        statements: &[Statement; N],
    ) -> Result<[Vec<Row>; N], Failure> {
        let mut results = self.send(statements.iter().collect()).await?.into_iter();
        Ok(std::array::from_fn(|_| results.next().unwrap_or_default()))
    }

    /// Like [`run`](Self::run), but fails on a replica. A server can become one while its
    /// connections stay open, and a proxy can swap the server, so a check at login is not enough.
    pub(crate) async fn run_on_primary<const N: usize>(
        &mut self,
        statements: &[Statement; N],
    ) -> Result<[Vec<Row>; N], Failure> {
        let check = Statement::from(server::IS_READ_ONLY);
        let statements = statements.iter().chain([&check]).collect();
        let mut results = self.send(statements).await?;
        server::refuse_read_only(results.pop().unwrap_or_default())?;
        let mut results = results.into_iter();
        Ok(std::array::from_fn(|_| results.next().unwrap_or_default()))
    }

    /// Runs text that may hold any number of statements.
    pub(crate) async fn script(&mut self, text: &str) -> Result<(), Failure> {
        let mut result = self.driver.query_iter(text).await?;
        // The driver's own way to drop a result overlooks a later statement's error.
        loop {
            let is_last = result.is_empty();
            while result.next().await?.is_some() {}
            if is_last {
                return Ok(());
            }
        }
    }

    /// Like [`run`](Self::run), for any number of statements.
    pub(crate) async fn send(
        &mut self,
        statements: Vec<&Statement>,
    ) -> Result<Vec<Vec<Row>>, Failure> {
        let mut results = Vec::from_iter(statements.iter().map(|_| Vec::new()));
        let mut packet = Packet::default();
        for (index, statement) in statements.into_iter().enumerate() {
            for text in statement.texts(self.packet_bytes) {
                if packet.text.len() + text.len() >= self.packet_bytes {
                    let full = std::mem::take(&mut packet);
                    self.exchange(full, &mut results).await?;
                }
                packet.add(index, &text);
            }
        }
        self.exchange(packet, &mut results).await?;
        Ok(results)
    }

    async fn exchange(&mut self, packet: Packet, results: &mut [Vec<Row>]) -> Result<(), Failure> {
        if packet.owners.is_empty() {
            return Ok(());
        }
        let mut result = self.driver.query_iter(packet.text).await?;
        for owner in packet.owners {
            while let Some(row) = result.next().await? {
                results[owner].push(row.into());
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Packet {
    text: Vec<u8>,
    /// For each statement in `text`, whose result its rows belong to.
    owners: Vec<usize>,
}

impl Packet {
    fn add(&mut self, owner: usize, statement: &[u8]) {
        if !self.owners.is_empty() {
            self.text.push(b';');
        }
        self.text.extend_from_slice(statement);
        self.owners.push(owner);
    }
}

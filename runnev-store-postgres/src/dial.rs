//! Opens connections.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use runnev_core::store::{StoreError, StoreErrorKind};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::Host;
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::describe;
use crate::url::{CONNECT_TIMEOUT, Url};

#[derive(Clone)]
pub(crate) struct Dialer {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
    pooled: bool,
    /// A socket dies with the runtime that opened it, and a caller's may be a web worker's.
    runtime: Handle,
}

/// A connection, which is closed when this is dropped.
pub(crate) struct Connection {
    pub(crate) client: Client,
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Dialer {
    pub(crate) async fn new(url: &str) -> Result<Self, StoreError> {
        let url = Url::parse(url)?;
        let tls = tokio::task::spawn_blocking(move || url.tls.load()).await;
        Ok(Self {
            config: Arc::new(url.config),
            tls: tls.map_err(StoreError::unavailable)??,
            pooled: url.pooled,
            runtime: Handle::current(),
        })
    }

    pub(crate) fn can_listen(&self) -> bool {
        !self.pooled
    }

    pub(crate) async fn dial(&self) -> Result<Connection, StoreError> {
        self.dial_with(|_| {}).await
    }

    pub(crate) async fn dial_with(
        &self,
        notified: impl FnMut(Notification) + Send + 'static,
    ) -> Result<Connection, StoreError> {
        let opening = self.runtime.spawn(self.clone().open(notified));
        opening.await.map_err(StoreError::unavailable)?
    }

    async fn open(
        self,
        mut notified: impl FnMut(Notification) + Send + 'static,
    ) -> Result<Connection, StoreError> {
        // The driver's own timeout covers neither the name lookup nor TLS nor logging in.
        let each = *self
            .config
            .get_connect_timeout()
            .unwrap_or(&CONNECT_TIMEOUT);
        let hosts = u32::try_from(self.config.get_hosts().len()).unwrap_or(u32::MAX);
        let limit = each.saturating_mul(hosts.max(1));
        let failed = || format!("cannot connect to PostgreSQL at {}", self.address());
        let (client, mut connection) = timeout(limit, self.config.connect(self.tls.clone()))
            .await
            .map_err(|_| {
                let message = format!("{}: no answer within {limit:?}", failed());
                StoreError::new(StoreErrorKind::Unavailable, message)
            })?
            .map_err(|error| describe(&failed(), error))?;

        let task = tokio::spawn(async move {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    notified(notification);
                }
            }
            Ok(())
        });
        Ok(Connection { client, task })
    }

    fn address(&self) -> String {
        let names = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        });
        let numbers = self.config.get_hostaddrs().iter().map(ToString::to_string);
        let ports = self.config.get_ports().iter().chain([&5432]).cycle();
        let hosts = names.chain(numbers).zip(ports);
        let hosts: Vec<_> = hosts.map(|(host, port)| format!("{host}:{port}")).collect();
        hosts.join(", ")
    }
}

impl Manager for Dialer {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection, StoreError> {
        self.dial().await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        if connection.client.is_closed() {
            return Err(RecycleError::message("closed"));
        }
        Ok(())
    }
}

impl Connection {
    /// Waits until the server or the network ends the connection, and tells why.
    pub(crate) async fn lost(&mut self) -> StoreError {
        let what = "lost a connection to PostgreSQL";
        match (&mut self.task).await {
            Ok(Err(error)) => describe(what, error),
            _ => StoreError::new(StoreErrorKind::Unavailable, what),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Without its client the task says goodbye and ends, unless the server has gone silent.
        let task = self.task.abort_handle();
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                task.abort();
            })),
            Err(_) => task.abort(),
        }
    }
}

//! The store against real MariaDB and MySQL servers.

/// Makes a test of each `scenario(Flavor)` for each server.
macro_rules! on_both {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs MariaDB"]
            async fn mariadb() {
                super::$scenario(super::Flavor::Mariadb).await;
            }

            #[tokio::test]
            #[ignore = "needs MySQL"]
            async fn mysql() {
                super::$scenario(super::Flavor::Mysql).await;
            }
        }
    )+};
}

mod costs;
mod damage;
mod fixture;
mod hints;
mod kit;
mod locks;
mod migrating;
mod outbox;
mod packs;
mod servers;
mod support;
mod tls;
mod urls;
